/* SPDX-License-Identifier: BSD-3-Clause */

/* What monarch_e puts into addresses and on the wire; see docs/efa.md. */

#ifndef UCT_MONARCH_SRD_WIRE_H_
#define UCT_MONARCH_SRD_WIRE_H_

#include "base/origin.h"
#include "base/types.h"

/* Far from RC's versions, since `monarch` can be either. */
#define UCT_MONARCH_SRD_VERSION 0xe1

#define UCT_MONARCH_SRD_CONTROL_QKEY 0x6d6f6e45

/* The immediate of a message, from its low bits. That of a grant is 0. */
#define UCT_MONARCH_SRD_CHANNEL_BITS   16
#define UCT_MONARCH_SRD_ID_SHIFT       UCT_MONARCH_SRD_CHANNEL_BITS
#define UCT_MONARCH_SRD_SEQUENCE_SHIFT 21

/* Half of the sequence numbers, so that late and early ones differ. */
#define UCT_MONARCH_SRD_MAX_WINDOW 1024

/* A connection's first message. Counts wrap soon, and so in every test. */
#define UCT_MONARCH_SRD_FIRST_COUNT 0xfffffff0u

typedef struct {
    uct_monarch_address_t port;
    uint8_t resumes; /* 0 in the first release */
    uint8_t unused[3];
    uint8_t version; /* where RC has its own */
} UCS_S_PACKED uct_monarch_srd_device_addr_t;

typedef struct {
    uint64_t cookie;
    uint16_t control_qpn;
} UCS_S_PACKED uct_monarch_srd_iface_addr_t;

typedef struct {
    uint32_t ep_id;
    uint32_t limit; /* messages before this count may be sent */
} uct_monarch_srd_grant_t;

typedef enum {
    /* From an endpoint to its channel. */
    UCT_MONARCH_SRD_HELLO,
    UCT_MONARCH_SRD_PROBE,
    UCT_MONARCH_SRD_PRESENT,
    UCT_MONARCH_SRD_BYE,
    /* From a channel to its endpoint. */
    UCT_MONARCH_SRD_WELCOME,
    UCT_MONARCH_SRD_REFUSE,
    UCT_MONARCH_SRD_ALIVE,
    UCT_MONARCH_SRD_GONE,
    UCT_MONARCH_SRD_QUERY,
    UCT_MONARCH_SRD_CLOSING /* its iface; the first release ignores this */
} uct_monarch_srd_ctl_type_t;

/* A control message. From `limit` on, it describes the sender's data QP. */
typedef struct {
    uint8_t version;
    uint8_t type;
    uint16_t channel;
    uint32_t ep_id;
    uint64_t target_cookie;
    uint8_t source_gid[16];
    uct_monarch_srd_iface_addr_t source;
    uint32_t limit; /* from an endpoint: not 0 if it begins with RDMA */
    uint32_t qkey;
    uint16_t qpn;
    uint16_t segment;
} UCS_S_PACKED uct_monarch_srd_ctl_t;

/* A hello or a welcome, unless the peer is of the first release. */
typedef struct {
    uct_monarch_srd_ctl_t super;
    uct_monarch_origin_t origin;
} UCS_S_PACKED uct_monarch_srd_long_ctl_t;

/* Of a port's address, only the GID tells one EFA from another. */
static inline uct_monarch_peer_t
uct_monarch_srd_peer(const uint8_t *gid, uct_monarch_srd_iface_addr_t iface)
{
    uct_monarch_peer_t peer = {.cookie      = iface.cookie,
                               .control_qpn = iface.control_qpn,
                               .port.flags  = UCT_MONARCH_ADDRESS_OURS |
                                             UCT_MONARCH_ADDRESS_GRH};

    memcpy(peer.port.gid, gid, sizeof(peer.port.gid));
    return peer;
}

#endif
