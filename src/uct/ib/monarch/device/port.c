/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/port.h"

#include "device/connectx.h"
#include "device/routing.h"
#include "device/error.h"

#include <ucs/sys/sock.h>

#include <ctype.h>
#include <endian.h>
#include <net/if.h>
#include <stdio.h>

/* RoCE v2 takes its UDP source port from here, or from the flow label. */
#define UCT_MONARCH_ROCE_UDP_BASE 0xc000
#define UCT_MONARCH_ROCE_FLOWS    0x3fff

/* DSCP 26 with ECN, which lossless RoCE fabrics commonly use. */
#define UCT_MONARCH_ROCE_TRAFFIC_CLASS 106

/* Values of active_speed. */
#define UCT_MONARCH_SPEED_NDR 128
#define UCT_MONARCH_SPEED_XDR 256

/* What one queue pair reads, as stock UCX has it: bytes per second, and share.
 */
#define UCT_MONARCH_NDR_READ_RATE  38e9
#define UCT_MONARCH_NDR_READ_SHARE 0.95
#define UCT_MONARCH_XDR_READ_RATE  35e9
#define UCT_MONARCH_XDR_READ_SHARE 0.4

/* In the order of enum ibv_mtu. */
static const char *uct_monarch_mtu_names[] = {"default", "256",  "512", "1024",
                                              "2048",    "4096", NULL};

static const char *uct_monarch_reachability_names[] = {"all", "route", NULL};

/* clang-format off */
ucs_config_field_t uct_monarch_port_config_table[] = {
  {"GID_INDEX", "auto",
   "Entry of the port's GID table to send from. 'auto' takes a global address\n"
   "before a link-local one, RoCE v2 before v1, and IPv4 before IPv6, among those\n"
   "that the peer can answer.",
   offsetof(uct_monarch_port_config_t, gid_index), UCS_CONFIG_TYPE_ULUNITS},

  {"SL", "auto",
   "InfiniBand service level or Ethernet priority, 0..15. 'auto' is 0.",
   offsetof(uct_monarch_port_config_t, sl), UCS_CONFIG_TYPE_ULUNITS},

  {"TRAFFIC_CLASS", "auto",
   "Traffic class of routed packets, 0..255; on RoCE v2, the DSCP and ECN bits.\n"
   "'auto' is there the port's global class in sysfs, or else 106; elsewhere it is 0.",
   offsetof(uct_monarch_port_config_t, traffic_class), UCS_CONFIG_TYPE_ULUNITS},

  {"HOP_LIMIT", "255",
   "Routers that a packet may cross, 1..255.",
   offsetof(uct_monarch_port_config_t, hop_limit), UCS_CONFIG_TYPE_UINT},

  {"PKEY", "auto",
   "Partition to join, 0x1..0x7fff, with or without the membership bit 0x8000.\n"
   "'auto' takes the first in which the port is a full member.",
   offsetof(uct_monarch_port_config_t, pkey), UCS_CONFIG_TYPE_HEX},

  {"PATH_MTU", "default",
   "Largest packet payload. 'default' is the port's. A connection uses the smaller\n"
   "value of its two ends.",
   offsetof(uct_monarch_port_config_t, path_mtu),
   UCS_CONFIG_TYPE_ENUM(uct_monarch_mtu_names)},

  {"NUM_PATHS", "auto",
   "Connections that UCP may spread over between two ports. They differ in the UDP\n"
   "source port on RoCE v2 and in the LID's path bits on InfiniBand. 'auto' is the\n"
   "number of links of a RoCE bond; otherwise 2 from NDR on, and 1 below.",
   offsetof(uct_monarch_port_config_t, num_paths), UCS_CONFIG_TYPE_ULUNITS},

  {"IS_GLOBAL", "n",
   "Send the global route header on InfiniBand also where the port does not need it.",
   offsetof(uct_monarch_port_config_t, is_global), UCS_CONFIG_TYPE_BOOL},

  {"ROCE_REACHABILITY_MODE", "route",
   "Which RoCE v2 peers count as reachable: 'route', those to which the kernel has\n"
   "a route from the port's network interface, or 'all'.",
   offsetof(uct_monarch_port_config_t, reachability),
   UCS_CONFIG_TYPE_ENUM(uct_monarch_reachability_names)},

  {NULL}
};
/* clang-format on */

void uct_monarch_port_name(const uct_monarch_device_t *device, unsigned num,
                           char name[UCT_DEVICE_NAME_MAX])
{
    ucs_snprintf_safe(name, UCT_DEVICE_NAME_MAX, "%s:%u", device->name, num);
}

static int uct_monarch_port_has_gid(uct_monarch_device_t *device, unsigned num,
                                    unsigned length)
{
    struct ibv_gid_entry entry;
    unsigned index;

    /* A shortage hides no port: opening it will tell of that. */
    for (index = 0; index < length; ++index) {
        errno = 0;
        if (!ibv_query_gid_ex(device->context, num, index, &entry, 0) ||
            uct_monarch_errno_is_shortage(errno)) {
            return 1;
        }
    }

    return 0;
}

ucs_status_t uct_monarch_port_list(uct_monarch_device_t *device,
                                   uct_tl_device_resource_t **ports_p,
                                   unsigned *count_p)
{
    uct_tl_device_resource_t *ports, *port;
    struct ibv_port_attr attr;
    unsigned num;

    ports = ucs_calloc(device->attr.phys_port_cnt + 1, sizeof(*ports),
                       "monarch ports");
    if (ports == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (port = ports, num = 1; num <= device->attr.phys_port_cnt; ++num) {
        if (ibv_query_port(device->context, num, &attr) ||
            (attr.state != IBV_PORT_ACTIVE) ||
            !uct_monarch_port_has_gid(device, num, attr.gid_tbl_len)) {
            ucs_debug("%s:%u is down or has no GID", device->name, num);
            continue;
        }

        uct_monarch_port_name(device, num, port->name);
        port->type       = UCT_DEVICE_TYPE_NET;
        port->sys_device = device->sys_dev;
        ++port;
    }

    *ports_p = ports;
    *count_p = port - ports;
    return UCS_OK;
}

static unsigned uct_monarch_port_speed(const struct ibv_port_attr *attr)
{
#ifdef HAVE_ACTIVE_SPEED_EX
    /* The older field stops at NDR. */
    if (attr->active_speed_ex != 0) {
        return attr->active_speed_ex;
    }
#endif

    return attr->active_speed;
}

double uct_monarch_port_rate(const uct_monarch_port_t *port)
{
    /* By the bit that is set. Ethernet's rates are net of the line code. */
    static const double lane_gbits[][2] = {{2, 2.5}, {4, 5},      {8, 10},
                                           {10, 10}, {13.64, 14}, {25, 25},
                                           {50, 50}, {100, 100},  {200, 200}};
    static const unsigned lanes[]       = {1, 4, 8, 12, 2};
    size_t speed = __builtin_ffs(uct_monarch_port_speed(&port->attr));
    size_t width = __builtin_ffs(port->attr.active_width);

    /* A speed that this table lacks is a newer one. */
    if ((speed == 0) || (speed > ucs_static_array_size(lane_gbits))) {
        speed = ucs_static_array_size(lane_gbits);
    }

    if ((width == 0) || (width > ucs_static_array_size(lanes))) {
        width = 1;
    }

    return lane_gbits[speed - 1][uct_monarch_port_is_roce(port)] *
           lanes[width - 1] * 1e9 / 8;
}

double uct_monarch_port_bandwidth(const uct_monarch_port_t *port)
{
    /* Link, network and transport headers, and checksums, of one packet. */
    double headers = uct_monarch_port_is_roce(port) ? 82 : 26;
    double mtu     = uct_monarch_mtu_bytes(port->address.mtu);

    return ucs_min(port->num_links * uct_monarch_port_rate(port) * mtu /
                           (mtu + headers),
                   port->device->pci_bandwidth);
}

double uct_monarch_port_op_bandwidth(const uct_monarch_port_t *port, int is_get)
{
    int is_short = is_get && (uct_monarch_port_speed(&port->attr) ==
                              UCT_MONARCH_SPEED_XDR);

    return uct_monarch_port_bandwidth(port) *
           (is_short ?
                    ucs_min(1, port->num_paths * UCT_MONARCH_XDR_READ_SHARE) :
                    1);
}

double
uct_monarch_port_path_bandwidth(const uct_monarch_port_t *port, int is_get)
{
    unsigned speed = uct_monarch_port_speed(&port->attr);
    double total   = uct_monarch_port_bandwidth(port);

    if (port->num_links > 1) {
        return total / port->num_paths;
    } else if (is_get && (speed == UCT_MONARCH_SPEED_NDR)) {
        return ucs_min(total * UCT_MONARCH_NDR_READ_SHARE,
                       UCT_MONARCH_NDR_READ_RATE);
    } else if (is_get && (speed == UCT_MONARCH_SPEED_XDR)) {
        return ucs_min(total * UCT_MONARCH_XDR_READ_SHARE,
                       UCT_MONARCH_XDR_READ_RATE);
    }

    return total;
}

/* The kernel deals out links in turn, so two paths might get the same one. */
void uct_monarch_port_tie(const uct_monarch_port_t *port, struct ibv_qp *qp,
                          unsigned path_index)
{
    int error;

    if ((port->num_links == 1) || (port->num_paths == 1)) {
        return;
    }

    error = uct_monarch_connectx_set_link(qp, path_index % port->num_links);
    if (error != 0) {
        ucs_debug("%s: QP 0x%x keeps the link that the kernel chose: %s",
                  port->name, qp->qp_num, strerror(error));
    }
}

double uct_monarch_port_latency(const uct_monarch_port_t *port)
{
    return uct_monarch_port_is_roce(port) ? 800e-9 : 600e-9;
}

static ucs_status_t
uct_monarch_port_choose_pkey(uct_monarch_port_t *port, unsigned wanted)
{
    UCS_STRING_BUFFER_ONSTACK(usable, 256);
    unsigned index, pkey, best = 0;
    __be16 entry;

    for (index = 0; (index < port->attr.pkey_tbl_len) && !(best & 0x8000);
         ++index) {
        if (ibv_query_pkey(port->device->context, port->num, index, &entry) ||
            !(be16toh(entry) & 0x7fff)) {
            continue;
        }

        pkey = be16toh(entry);
        ucs_string_buffer_appendf(&usable, "0x%x, ", pkey & 0x7fff);
        if (((wanted == UCS_HEXUNITS_AUTO) ||
             ((wanted | 0x8000) == (pkey | 0x8000))) &&
            ((best == 0) || (pkey & 0x8000))) {
            best             = pkey;
            port->pkey_index = index;
        }
    }

    if ((best == 0) && (wanted != UCS_HEXUNITS_AUTO)) {
        return uct_monarch_bad_setting(
                "PKEY", "=0x%x is not a partition of %s; allowed are %sauto",
                wanted, port->name, ucs_string_buffer_cstr(&usable));
    }

    /* A port without a table is in the default partition. */
    port->address.pkey = htole16((best != 0) ? best : 0xffff);
    return UCS_OK;
}

static unsigned uct_monarch_port_count_links(uct_monarch_port_t *port)
{
    const struct ibv_gid_entry *entry = NULL;
    uct_monarch_route_t route;
    char name[IF_NAMESIZE];

    if (!uct_monarch_port_is_roce(port)) {
        return 1;
    } else if (port->device->features.num_links > 0) {
        return port->device->features.num_links;
    }

    if (uct_monarch_address_route(&port->address, &port->address, &route) ==
        NULL) {
        entry = uct_monarch_gid_table_find(&port->gids, &route);
    }

    return ((entry != NULL) && (entry->ndev_ifindex != 0) &&
            if_indextoname(entry->ndev_ifindex, name)) ?
                   ucs_netif_bond_ad_num_ports(name) :
                   1;
}

static size_t uct_monarch_port_roce_class(const uct_monarch_port_t *port)
{
    static const char label[] = "Global tclass=";
    char file[32], text[64];

    snprintf(file, sizeof(file), "tc/%u/traffic_class", port->num);
    uct_monarch_device_read(port->device, file, text, sizeof(text));
    return (!strncmp(text, label, strlen(label)) &&
            isdigit(text[strlen(label)])) ?
                   strtoul(text + strlen(label), NULL, 10) :
                   UCT_MONARCH_ROCE_TRAFFIC_CLASS;
}

static size_t uct_monarch_or_auto(size_t value, size_t automatic)
{
    return (value == UCS_ULUNITS_AUTO) ? automatic : value;
}

static ucs_status_t
uct_monarch_port_configure(uct_monarch_port_t *port,
                           const uct_monarch_port_config_t *config)
{
    int is_v2 = port->address.flags &
                (UCT_MONARCH_ADDRESS_IPV4_V2 | UCT_MONARCH_ADDRESS_GID_V2);
    size_t sl = uct_monarch_or_auto(config->sl, 0);
    size_t traffic_class =
            uct_monarch_or_auto(config->traffic_class,
                                is_v2 ? uct_monarch_port_roce_class(port) : 0);
    unsigned mtu = config->path_mtu ? config->path_mtu : port->attr.active_mtu;
    ucs_status_t status;

    if (uct_monarch_out_of_range("SL", sl, 0, 15) ||
        uct_monarch_out_of_range("TRAFFIC_CLASS", traffic_class, 0, 255) ||
        uct_monarch_out_of_range("HOP_LIMIT", config->hop_limit, 1, 255) ||
        uct_monarch_out_of_range("NUM_PATHS",
                                 uct_monarch_or_auto(config->num_paths, 1), 1,
                                 UCT_MONARCH_PORT_MAX_PATHS) ||
        uct_monarch_out_of_range(
                "PATH_MTU", uct_monarch_mtu_bytes(mtu), 256,
                uct_monarch_mtu_bytes(port->attr.active_mtu))) {
        return UCS_ERR_INVALID_PARAM;
    }

    port->sl            = sl;
    port->traffic_class = traffic_class;
    port->hop_limit     = config->hop_limit;
    port->first_flow    = uct_monarch_random() % UCT_MONARCH_ROCE_FLOWS;
    port->check_route   = config->reachability;
    port->address.mtu   = mtu;
    if (!uct_monarch_port_is_roce(port)) {
        port->address.lid = htole16(port->attr.lid);
        if (config->is_global || (port->attr.flags & IBV_QPF_GRH_REQUIRED)) {
            port->address.flags |= UCT_MONARCH_ADDRESS_GRH;
        }
    }

    status = uct_monarch_port_choose_pkey(port, config->pkey);
    if (status != UCS_OK) {
        return status;
    }

    port->num_links = uct_monarch_port_count_links(port);
    port->num_paths = uct_monarch_or_auto(
            config->num_paths,
            ucs_max(port->num_links, (uct_monarch_port_speed(&port->attr) >=
                                      UCT_MONARCH_SPEED_NDR) ?
                                             2u :
                                             1u));
    return UCS_OK;
}

ucs_status_t
uct_monarch_port_init(uct_monarch_port_t *port, uct_monarch_device_t *device,
                      const char *name, const uct_monarch_port_config_t *config)
{
    ucs_status_t status;

    memset(port, 0, sizeof(*port));
    port->device        = device;
    port->gid_index     = config->gid_index;
    port->address.flags = UCT_MONARCH_ADDRESS_OURS;
    do {
        if (port->num++ == device->attr.phys_port_cnt) {
            ucs_error("%s has no port called %s", device->name, name);
            return UCS_ERR_NO_DEVICE;
        }

        uct_monarch_port_name(device, port->num, port->name);
    } while (strcmp(port->name, name) != 0);

    errno = ibv_query_port(device->context, port->num, &port->attr);
    if (errno != 0) {
        return uct_monarch_call_failed(device, "ibv_query_port");
    }

    status = uct_monarch_gid_table_read(&port->gids, device, port->num,
                                        port->attr.gid_tbl_len);
    if (status != UCS_OK) {
        return uct_monarch_call_failed(device, "reading the GID table");
    }

    status = uct_monarch_gid_table_choose(&port->gids, port->name,
                                          config->gid_index, &port->address);
    if (status == UCS_OK) {
        status = uct_monarch_port_configure(port, config);
    }

    if (status != UCS_OK) {
        uct_monarch_gid_table_free(&port->gids);
        return status;
    }

    pthread_mutex_init(&port->lock, NULL);
    return UCS_OK;
}

void uct_monarch_port_cleanup(uct_monarch_port_t *port)
{
    pthread_mutex_destroy(&port->lock);
    uct_monarch_gid_table_free(&port->gids);
}

/* Copies the entry that a route leaves by. Returns 0 if the table has none. */
static int uct_monarch_port_lookup(uct_monarch_port_t *port,
                                   const uct_monarch_route_t *route,
                                   struct ibv_gid_entry *entry)
{
    const struct ibv_gid_entry *found;

    pthread_mutex_lock(&port->lock);
    found = uct_monarch_gid_table_find(&port->gids, route);
    if (found != NULL) {
        *entry = *found;
    }

    pthread_mutex_unlock(&port->lock);
    return found != NULL;
}

const char *uct_monarch_port_reach(uct_monarch_port_t *port,
                                   const uct_monarch_address_t *remote)
{
    struct ibv_gid_entry source;
    uct_monarch_route_t route;
    const char *why;

    why = uct_monarch_address_route(&port->address, remote, &route);
    if ((why != NULL) || !port->check_route ||
        (route.type != IBV_GID_TYPE_ROCE_V2) ||
        uct_monarch_gid_is_link_local(route.target.raw) ||
        uct_monarch_address_is_same_port(&port->address, remote)) {
        return why;
    }

    if (uct_monarch_port_lookup(port, &route, &source) &&
        (source.ndev_ifindex != 0) &&
        !uct_monarch_routing_reaches(&source, &route.target)) {
        return "the kernel has no route from this port's network interface "
               "(see 'ip route' and UCX_MONARCH_ROCE_REACHABILITY_MODE)";
    }

    return NULL;
}

static void uct_monarch_port_reread_gids(uct_monarch_port_t *port)
{
    uct_monarch_gid_table_t fresh;

    if (uct_monarch_gid_table_read(&fresh, port->device, port->num,
                                   port->attr.gid_tbl_len) == UCS_OK) {
        pthread_mutex_lock(&port->lock);
        uct_monarch_gid_table_free(&port->gids);
        port->gids = fresh;
        pthread_mutex_unlock(&port->lock);
    }
}

/*
 * Returns the index of a route's source GID, or -1. A GID can move to another
 * entry when a link goes down and comes back, so the driver has the last word.
 */
static int uct_monarch_port_find_source(uct_monarch_port_t *port,
                                        const uct_monarch_route_t *route)
{
    struct ibv_gid_entry entry = {.gid_index = 0};
    unsigned index;

    uct_monarch_port_lookup(port, route, &entry);
    index = uct_monarch_or_auto(port->gid_index, entry.gid_index);
    if (!ibv_query_gid_ex(port->device->context, port->num, index, &entry, 0) &&
        uct_monarch_gid_is_source(&entry, route)) {
        return (int)index;
    }

    uct_monarch_port_reread_gids(port);
    return uct_monarch_port_lookup(port, route, &entry) ? (int)entry.gid_index :
                                                          -1;
}

const char *uct_monarch_port_path(uct_monarch_port_t *port,
                                  const uct_monarch_address_t *remote,
                                  unsigned path_index, struct ibv_ah_attr *attr)
{
    uct_monarch_route_t route;
    const char *why;
    int source;

    why = uct_monarch_address_route(&port->address, remote, &route);
    if (why != NULL) {
        return why;
    }

    /* Its padding too, since it is the key of an address handle. */
    memset(attr, 0, sizeof(*attr));
    attr->sl       = port->sl;
    attr->port_num = port->num;
    if (uct_monarch_port_is_roce(port)) {
        /* The kernel's own label is a hash, so two paths might meet. */
        attr->grh.flow_label =
                1 + ((port->first_flow + path_index) % UCT_MONARCH_ROCE_FLOWS);
        attr->dlid = UCT_MONARCH_ROCE_UDP_BASE | attr->grh.flow_label;
    } else {
        attr->src_path_bits = path_index & UCS_MASK(port->attr.lmc);
        attr->dlid          = le16toh(remote->lid) | attr->src_path_bits;
    }

    if (route.is_global) {
        source = uct_monarch_port_find_source(port, &route);
        if (source < 0) {
            return "the local port has lost its address; is the link down?";
        }

        attr->is_global         = 1;
        attr->grh.dgid          = route.target;
        attr->grh.sgid_index    = source;
        attr->grh.hop_limit     = port->hop_limit;
        attr->grh.traffic_class = port->traffic_class;
    }

    return NULL;
}
