/* SPDX-License-Identifier: BSD-3-Clause */

/* The address of a port, as peers see it, and the way between two of them. */

#ifndef UCT_MONARCH_DEVICE_ADDRESS_H_
#define UCT_MONARCH_DEVICE_ADDRESS_H_

#include "ucx/util.h"

#include <infiniband/verbs.h>
#include <netinet/in.h>

#define UCT_MONARCH_ADDRESS_TEXT 112

/*
 * A RoCE port has up to two GIDs in its address, one of each IP family, with a
 * flag for each version of RoCE that it speaks on them.
 */
enum {
    UCT_MONARCH_ADDRESS_IPV4_V2 = UCS_BIT(0),
    UCT_MONARCH_ADDRESS_GID_V2  = UCS_BIT(1),
    UCT_MONARCH_ADDRESS_IPV4_V1 = UCS_BIT(2),
    UCT_MONARCH_ADDRESS_GID_V1  = UCS_BIT(3),
    UCT_MONARCH_ADDRESS_ROCE    = UCS_MASK(4),
    UCT_MONARCH_ADDRESS_GRH     = UCS_BIT(4), /* InfiniBand: needs the header */
    UCT_MONARCH_ADDRESS_ORDER   = 3 << 5,     /* uct_monarch_order_t */
    UCT_MONARCH_ADDRESS_OURS    = UCS_BIT(7)  /* never set by stock UCX */
};

/* How writes reach a port's memory. Each implies what those before it allow. */
typedef enum {
    UCT_MONARCH_ORDER_UNSTATED = 0 << 5, /* by the first release: in order */
    UCT_MONARCH_ORDER_STRICT   = 1 << 5,
    UCT_MONARCH_ORDER_LOOSE    = 2 << 5, /* maybe out of order */
    UCT_MONARCH_ORDER_ADAPTIVE = 3 << 5  /* and it asks for adaptive routing */
} uct_monarch_order_t;

typedef struct {
    uint8_t flags;
    uint8_t mtu;  /* enum ibv_mtu */
    uint16_t lid; /* these two are little-endian */
    uint16_t pkey;
    uint8_t ipv4[4];
    uint8_t gid[16];
} UCS_S_PACKED uct_monarch_address_t;

typedef struct {
    enum ibv_gid_type type;
    int is_global;
    union ibv_gid source;
    union ibv_gid target;
} uct_monarch_route_t;

static inline uct_monarch_order_t
uct_monarch_address_order(const uct_monarch_address_t *address)
{
    return (uct_monarch_order_t)(address->flags & UCT_MONARCH_ADDRESS_ORDER);
}

/* An address from rdmacm does not say, so it may. */
static inline int
uct_monarch_address_may_reorder(const uct_monarch_address_t *address)
{
    return !(address->flags & UCT_MONARCH_ADDRESS_OURS) ||
           (uct_monarch_address_order(address) >= UCT_MONARCH_ORDER_LOOSE);
}

static inline int uct_monarch_gid_is_ipv4(const union ibv_gid *gid)
{
    return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid->raw);
}

static inline int uct_monarch_gid_is_link_local(const uint8_t *raw)
{
    return (raw[0] == 0xfe) && ((raw[1] & 0xc0) == 0x80);
}

static inline int uct_monarch_ipv4_is_link_local(const uint8_t *raw)
{
    return (raw[0] == 169) && (raw[1] == 254);
}

/* The flag that stands for a RoCE GID of this family and version. */
unsigned uct_monarch_address_gid_flag(const union ibv_gid *gid, int is_v2);

/* Adds a RoCE GID, or a second version of the one that the address has. */
void uct_monarch_address_add_gid(uct_monarch_address_t *address,
                                 const union ibv_gid *gid, int is_v2);

/*
 * Reads the device address that UCX's rdmacm connection manager makes up.
 * `local` supplies what that leaves out.
 */
void uct_monarch_address_from_rdmacm(uct_monarch_address_t *address,
                                     const uint8_t *packed,
                                     const uct_monarch_address_t *local);

/* The bytes that it reads of an address that starts with `flags`. */
size_t uct_monarch_address_rdmacm_length(unsigned flags);

/*
 * Chooses how to reach `remote`; the peer, doing the same, picks the same pair
 * of GIDs. Returns NULL, or why there is no way.
 */
const char *uct_monarch_address_route(const uct_monarch_address_t *local,
                                      const uct_monarch_address_t *remote,
                                      uct_monarch_route_t *route);

int uct_monarch_address_is_same_port(const uct_monarch_address_t *a,
                                     const uct_monarch_address_t *b);

const char *uct_monarch_address_str(const uct_monarch_address_t *address,
                                    char text[UCT_MONARCH_ADDRESS_TEXT]);

const char *
uct_monarch_gid_str(const uint8_t *raw, char text[INET6_ADDRSTRLEN]);

#endif
