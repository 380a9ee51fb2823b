/* SPDX-License-Identifier: BSD-3-Clause */

/* A port as one iface uses it: its address, and the way from it to a peer. */

#ifndef UCT_MONARCH_DEVICE_PORT_H_
#define UCT_MONARCH_DEVICE_PORT_H_

#include "device/gid.h"

#define UCT_MONARCH_PORT_MAX_PATHS 255

typedef struct {
    size_t gid_index;
    size_t sl;
    size_t traffic_class;
    unsigned hop_limit;
    unsigned pkey;
    unsigned path_mtu;
    size_t num_paths;
    int is_global;
    unsigned reachability;
} uct_monarch_port_config_t;

extern ucs_config_field_t uct_monarch_port_config_table[];

typedef struct {
    uct_monarch_device_t *device;
    char name[UCT_DEVICE_NAME_MAX];
    uint8_t num;
    uint8_t sl;
    uint8_t traffic_class;
    uint8_t hop_limit;
    uint16_t pkey_index;
    unsigned num_paths;
    unsigned num_links;  /* of a RoCE bond, or 1 */
    unsigned first_flow; /* random, so that processes spread over the links */
    int check_route;
    size_t gid_index; /* as configured */
    struct ibv_port_attr attr;
    uct_monarch_address_t address;
    pthread_mutex_t lock; /* over `gids`; held for no driver call */
    uct_monarch_gid_table_t gids;
} uct_monarch_port_t;

void uct_monarch_port_name(const uct_monarch_device_t *device, unsigned num,
                           char name[UCT_DEVICE_NAME_MAX]);

/* Lists the active ports of a device, for UCT to free. */
ucs_status_t uct_monarch_port_list(uct_monarch_device_t *device,
                                   uct_tl_device_resource_t **ports_p,
                                   unsigned *count_p);

ucs_status_t uct_monarch_port_init(uct_monarch_port_t *port,
                                   uct_monarch_device_t *device,
                                   const char *name,
                                   const uct_monarch_port_config_t *config);

void uct_monarch_port_cleanup(uct_monarch_port_t *port);

/* Returns NULL if the port can reach `remote`, else why not. */
const char *uct_monarch_port_reach(uct_monarch_port_t *port,
                                   const uct_monarch_address_t *remote);

/*
 * Describes one of the paths to `remote`. Returns NULL, or why there is none.
 */
const char *uct_monarch_port_path(uct_monarch_port_t *port,
                                  const uct_monarch_address_t *remote,
                                  unsigned path_index,
                                  struct ibv_ah_attr *attr);

/* Ties a queue pair in RTS to its path's link, if the port is a bond. */
void uct_monarch_port_tie(const uct_monarch_port_t *port, struct ibv_qp *qp,
                          unsigned path_index);

/* Bytes per second on the wire, of one link. */
double uct_monarch_port_rate(const uct_monarch_port_t *port);

/* Bytes of payload per second. */
double uct_monarch_port_bandwidth(const uct_monarch_port_t *port);

/* The same for gets or for other operations, on all paths and on one. */
double
uct_monarch_port_op_bandwidth(const uct_monarch_port_t *port, int is_get);
double
uct_monarch_port_path_bandwidth(const uct_monarch_port_t *port, int is_get);

/* Seconds for a small message, one way. */
double uct_monarch_port_latency(const uct_monarch_port_t *port);

static inline int uct_monarch_port_is_roce(const uct_monarch_port_t *port)
{
    return port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
}

/* A limited member of a partition talks only to full members, so not to itself.
 */
static inline int
uct_monarch_port_reaches_itself(const uct_monarch_port_t *port)
{
    return le16toh(port->address.pkey) & 0x8000;
}

static inline size_t uct_monarch_mtu_bytes(unsigned mtu)
{
    return 128ul << mtu;
}

#endif
