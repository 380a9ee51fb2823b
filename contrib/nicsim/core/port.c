/* SPDX-License-Identifier: BSD-3-Clause */

#include "port.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define LINK_LOCAL_PREFIX 0xfe80000000000000ul
#define PKEY_FULL_MEMBER  0x8000

static const config_t *config_of(unsigned device)
{
    return &fabric->options.device[device];
}

uint64_t port_guid(unsigned device)
{
    return 0x0002c9fffe000001ul + device;
}

/* Far enough apart for any LMC. */
uint16_t port_lid(unsigned device)
{
    return (config_of(device)->link == LINK_IB) ? ((device + 1) << 7) : 0;
}

void port_query(unsigned device, struct ib_uverbs_query_port_resp *attr)
{
    /* The codes of ibv_port_attr: width 1 is one lane, 2 is four. */
    static const struct {
        uint16_t gbps;
        uint8_t width, speed;
    } rates[] = {{10, 1, 4},  {25, 1, 32},  {40, 2, 4},   {50, 1, 64},
                 {56, 2, 16}, {100, 2, 32}, {200, 2, 64}, {400, 2, 128}};
    enum {
        PHYSICAL_DISABLED = 3,
        PHYSICAL_LINK_UP  = 5
    };
    const config_t *config = config_of(device);
    bool is_ib             = (config->link == LINK_IB);
    bool is_up             = (config->port == PORT_UP);

    *attr = (struct ib_uverbs_query_port_resp){
            .max_msg_sz   = MAX_MESSAGE_SIZE,
            .gid_tbl_len  = MAX_LIST_LENGTH,
            .pkey_tbl_len = is_ib ? MAX_LIST_LENGTH : 1,
            .lid          = port_lid(device),
            .sm_lid       = is_ib,
            .lmc          = is_ib ? config->lmc : 0,
            .state        = is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
            .phys_state   = is_up ? PHYSICAL_LINK_UP : PHYSICAL_DISABLED,
            .max_mtu      = IBV_MTU_4096,
            .active_mtu   = IBV_MTU_256 + __builtin_ctzl(config->mtu / 256),
            .max_vl_num   = 4,
            .flags        = is_ib ? 0 : IBV_QPF_GRH_REQUIRED,
            .link_layer   = is_ib ? IBV_LINK_LAYER_INFINIBAND :
                                    IBV_LINK_LAYER_ETHERNET};

    for (unsigned i = 0; i < ARRAY_SIZE(rates); ++i) {
        if (rates[i].gbps == config->speed) {
            attr->active_width = rates[i].width;
            attr->active_speed = rates[i].speed;
        }
    }
}

gid_kind_t port_gid(unsigned device, unsigned index, union ibv_gid *gid)
{
    const config_t *config = config_of(device);
    gid_kind_t kind        = GID_HOLE;
    uint64_t high = 0, low = 0;

    if (config->link == LINK_IB) {
        kind = (index == 0) ? GID_LOCAL_V1 : GID_HOLE;
    } else if (index < MAX_LIST_LENGTH) {
        kind = config->gids[index];
    }

    if (config->gids_move && (config->port == PORT_DOWN) &&
        gid_has_ip_address(kind)) {
        kind = GID_HOLE;
    }

    switch (kind) {
    case GID_LOCAL_V1:
    case GID_LOCAL_V2:
        high = LINK_LOCAL_PREFIX +
               ((config->link == LINK_IB) ? config->subnet : 0);
        low = port_guid(device);
        break;
    case GID_IP4_V1:
    case GID_IP4_V2: /* ::ffff:198.18.SUBNET.N, a range kept for tests */
        low = 0xffffc6120000ul + (config->subnet << 8) + device + 1;
        break;
    case GID_IP6_V1:
    case GID_IP6_V2: /* 2001:db8:0:SUBNET::N, a range kept for examples */
        high = 0x20010db800000000ul + config->subnet;
        low  = device + 1;
        break;
    case GID_HOLE:
        break;
    }

    gid->global.subnet_prefix = htobe64(high);
    gid->global.interface_id  = htobe64(low);
    return kind;
}

bool gid_has_ip_address(gid_kind_t kind)
{
    return kind >= GID_IP4_V1;
}

bool gid_is_v2(gid_kind_t kind)
{
    return (kind == GID_LOCAL_V2) || (kind == GID_IP4_V2) ||
           (kind == GID_IP6_V2);
}

bool gid_is_ip4(const uint8_t *gid)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};

    return !memcmp(gid, prefix, sizeof(prefix));
}

/* A packet of RoCE v1 is not taken for one of v2, nor IPv4 for IPv6. */
static bool has_gid(unsigned device, const uint8_t *wanted, gid_kind_t source)
{
    union ibv_gid gid;

    for (unsigned i = 0; (source != GID_HOLE) && (i < MAX_LIST_LENGTH); ++i) {
        if ((port_gid(device, i, &gid) == source) &&
            !memcmp(gid.raw, wanted, sizeof(gid))) {
            return true;
        }
    }
    return false;
}

static bool leads_to(unsigned device, const address_t *address,
                     gid_kind_t source, unsigned peer)
{
    const config_t *from = config_of(device), *to = config_of(peer);
    bool is_routed = (source == GID_IP4_V2) || (source == GID_IP6_V2);

    if ((from->link != to->link) ||
        ((from->subnet != to->subnet) && !is_routed)) {
        return false;
    }

    if (from->link == LINK_ROCE) {
        return has_gid(peer, address->dgid, source);
    }

    return ((address->dlid >> to->lmc) == (port_lid(peer) >> to->lmc)) &&
           (!address->is_global || has_gid(peer, address->dgid, source));
}

int port_route(unsigned device, const address_t *address)
{
    gid_kind_t source = GID_HOLE;
    union ibv_gid gid;

    if (address->is_global || (config_of(device)->link == LINK_ROCE)) {
        source = port_gid(device, address->sgid_index, &gid);
    }

    for (unsigned peer = 0; peer < fabric->options.all.devices; ++peer) {
        if (leads_to(device, address, source, peer)) {
            return peer;
        }
    }
    return NO_DEVICE;
}

int port_resolve(unsigned device, const address_t *address)
{
    union ibv_gid gid;
    gid_kind_t source = port_gid(device, address->sgid_index, &gid);
    bool is_roce      = (config_of(device)->link == LINK_ROCE);
    int target;

    if ((address->port_num != PORT_NUMBER) ||
        (is_roce && !address->is_global)) {
        return EINVAL;
    } else if (address->is_global && (source == GID_HOLE)) {
        return ENODATA;
    } else if (!is_roce) {
        return 0;
    } else if (gid_is_ip4(gid.raw) != gid_is_ip4(address->dgid)) {
        return EINVAL;
    }

    /* A link-local GID holds the MAC address; any other needs an answer. */
    if ((source == GID_LOCAL_V1) || (source == GID_LOCAL_V2)) {
        return 0;
    }

    target = port_route(device, address);
    return ((target == (int)device) ||
            ((target != NO_DEVICE) && config_of(device)->arp)) ?
                   0 :
                   ETIMEDOUT;
}

bool port_pkeys_match(const qp_t *qp, const qp_t *peer)
{
    uint16_t ours   = CONFIG(qp)->pkeys[qp->attr.pkey_index];
    uint16_t theirs = CONFIG(peer)->pkeys[peer->attr.pkey_index];

    return ((ours & ~PKEY_FULL_MEMBER) != 0) &&
           (((ours ^ theirs) & ~PKEY_FULL_MEMBER) == 0) &&
           ((ours | theirs) & PKEY_FULL_MEMBER);
}
