/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/address.h"

#include <arpa/inet.h>
#include <endian.h>
#include <stdio.h>

#define UCT_MONARCH_PKEY_MEMBER 0x8000

/* The first byte of an address in stock UCX's format. */
enum {
    UCT_MONARCH_RDMACM_MTU       = UCS_BIT(1),
    UCT_MONARCH_RDMACM_ETHERNET  = UCS_BIT(3),
    UCT_MONARCH_RDMACM_SUBNET16  = UCS_BIT(4),
    UCT_MONARCH_RDMACM_SUBNET64  = UCS_BIT(5),
    UCT_MONARCH_RDMACM_INTERFACE = UCS_BIT(6),
};

unsigned uct_monarch_address_gid_flag(const union ibv_gid *gid, int is_v2)
{
    if (uct_monarch_gid_is_ipv4(gid)) {
        return is_v2 ? UCT_MONARCH_ADDRESS_IPV4_V2 :
                       UCT_MONARCH_ADDRESS_IPV4_V1;
    }

    return is_v2 ? UCT_MONARCH_ADDRESS_GID_V2 : UCT_MONARCH_ADDRESS_GID_V1;
}

void uct_monarch_address_add_gid(uct_monarch_address_t *address,
                                 const union ibv_gid *gid, int is_v2)
{
    int is_ipv4     = uct_monarch_gid_is_ipv4(gid);
    uint8_t *field  = is_ipv4 ? address->ipv4 : address->gid;
    size_t size     = is_ipv4 ? sizeof(address->ipv4) : sizeof(address->gid);
    const void *raw = gid->raw + sizeof(gid->raw) - size;
    unsigned family = uct_monarch_address_gid_flag(gid, 0) |
                      uct_monarch_address_gid_flag(gid, 1);

    if (!(address->flags & family) || !memcmp(field, raw, size)) {
        memcpy(field, raw, size);
        address->flags |= uct_monarch_address_gid_flag(gid, is_v2);
    }
}

size_t uct_monarch_address_rdmacm_length(unsigned flags)
{
    size_t length = (flags & UCT_MONARCH_RDMACM_MTU) ? 2 : 1;

    if (flags & UCT_MONARCH_RDMACM_ETHERNET) {
        return length + sizeof(union ibv_gid);
    }

    return length + 2 + ((flags & UCT_MONARCH_RDMACM_INTERFACE) ? 8 : 0) +
           ((flags & UCT_MONARCH_RDMACM_SUBNET16) ? 2 : 0) +
           ((flags & UCT_MONARCH_RDMACM_SUBNET64) ? 8 : 0);
}

void uct_monarch_address_from_rdmacm(uct_monarch_address_t *address,
                                     const uint8_t *packed,
                                     const uct_monarch_address_t *local)
{
    unsigned flags = packed[0];
    union ibv_gid gid;

    *address = *local;
    address->flags &= ~(UCT_MONARCH_ADDRESS_ROCE | UCT_MONARCH_ADDRESS_ORDER |
                        UCT_MONARCH_ADDRESS_OURS);
    if (flags & UCT_MONARCH_RDMACM_ETHERNET) {
        /* The version is the best that the local port has for this family. */
        memcpy(&gid, packed + 1, sizeof(gid));
        uct_monarch_address_add_gid(address, &gid, 0);
        uct_monarch_address_add_gid(address, &gid, 1);
    } else {
        /* rdmacm has found a path, so the subnet is taken to be ours. */
        memcpy(&address->lid, packed + 1, sizeof(address->lid));
        if (flags & UCT_MONARCH_RDMACM_INTERFACE) {
            memcpy(address->gid + 8, packed + 3, 8);
        }
    }

    if (flags & UCT_MONARCH_RDMACM_MTU) {
        address->mtu = packed[uct_monarch_address_rdmacm_length(flags) - 1];
    }
}

static void uct_monarch_address_get_gid(const uct_monarch_address_t *address,
                                        int is_ipv4, union ibv_gid *gid)
{
    if (is_ipv4) {
        *gid = (union ibv_gid){.raw = {[10] = 0xff, [11] = 0xff}};
        memcpy(gid->raw + 12, address->ipv4, sizeof(address->ipv4));
    } else {
        memcpy(gid->raw, address->gid, sizeof(address->gid));
    }
}

static const char *
uct_monarch_address_route_roce(const uct_monarch_address_t *local,
                               const uct_monarch_address_t *remote,
                               uct_monarch_route_t *route)
{
    const unsigned ipv4 =
            UCT_MONARCH_ADDRESS_IPV4_V1 | UCT_MONARCH_ADDRESS_IPV4_V2;
    const unsigned v2 =
            UCT_MONARCH_ADDRESS_IPV4_V2 | UCT_MONARCH_ADDRESS_GID_V2;
    unsigned common = local->flags & remote->flags & UCT_MONARCH_ADDRESS_ROCE;
    unsigned choice;

    if (common == 0) {
        return "the ports share no IP family and RoCE version (see "
               "UCX_MONARCH_GID_INDEX)";
    }

    /* Between two families, a global address comes first. */
    if ((common & ipv4) && (common & ~ipv4)) {
        if (uct_monarch_gid_is_link_local(local->gid) ||
            uct_monarch_gid_is_link_local(remote->gid)) {
            common &= ipv4;
        } else if (uct_monarch_ipv4_is_link_local(local->ipv4) ||
                   uct_monarch_ipv4_is_link_local(remote->ipv4)) {
            common &= ~ipv4;
        }
    }

    /* The flags are in order of preference. */
    choice           = common & -common;
    route->is_global = 1;
    route->type = (choice & v2) ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
    uct_monarch_address_get_gid(local, choice & ipv4, &route->source);
    uct_monarch_address_get_gid(remote, choice & ipv4, &route->target);
    return NULL;
}

const char *uct_monarch_address_route(const uct_monarch_address_t *local,
                                      const uct_monarch_address_t *remote,
                                      uct_monarch_route_t *route)
{
    unsigned local_pkey  = le16toh(local->pkey);
    unsigned remote_pkey = le16toh(remote->pkey);
    int is_roce          = !!(local->flags & UCT_MONARCH_ADDRESS_ROCE);

    if ((remote->mtu < IBV_MTU_256) || (remote->mtu > IBV_MTU_4096)) {
        return "the peer's address is malformed";
    }

    if (is_roce != !!(remote->flags & UCT_MONARCH_ADDRESS_ROCE)) {
        return "one port is InfiniBand and the other Ethernet";
    }

    if ((local_pkey ^ remote_pkey) & ~UCT_MONARCH_PKEY_MEMBER) {
        return "the ports are in different partitions (see UCX_MONARCH_PKEY)";
    }

    if (!((local_pkey | remote_pkey) & UCT_MONARCH_PKEY_MEMBER)) {
        return "both ports are limited members of their partition (see "
               "UCX_MONARCH_PKEY)";
    }

    if (is_roce) {
        return uct_monarch_address_route_roce(local, remote, route);
    }

    if (memcmp(local->gid, remote->gid, 8) != 0) {
        return "the ports are in different InfiniBand subnets";
    }

    route->type = IBV_GID_TYPE_IB;
    route->is_global =
            !!((local->flags | remote->flags) & UCT_MONARCH_ADDRESS_GRH);
    uct_monarch_address_get_gid(local, 0, &route->source);
    uct_monarch_address_get_gid(remote, 0, &route->target);
    return NULL;
}

int uct_monarch_address_is_same_port(const uct_monarch_address_t *a,
                                     const uct_monarch_address_t *b)
{
    return (a->lid == b->lid) && !memcmp(a->ipv4, b->ipv4, sizeof(a->ipv4)) &&
           !memcmp(a->gid, b->gid, sizeof(a->gid));
}

const char *uct_monarch_gid_str(const uint8_t *raw, char text[INET6_ADDRSTRLEN])
{
    return inet_ntop(AF_INET6, raw, text, INET6_ADDRSTRLEN);
}

static const char *uct_monarch_address_versions(unsigned v1, unsigned v2)
{
    return !v1 ? "v2" : !v2 ? "v1" : "v1+v2";
}

const char *uct_monarch_address_str(const uct_monarch_address_t *address,
                                    char text[UCT_MONARCH_ADDRESS_TEXT])
{
    unsigned ipv4_v1 = address->flags & UCT_MONARCH_ADDRESS_IPV4_V1;
    unsigned ipv4_v2 = address->flags & UCT_MONARCH_ADDRESS_IPV4_V2;
    unsigned gid_v1  = address->flags & UCT_MONARCH_ADDRESS_GID_V1;
    unsigned gid_v2  = address->flags & UCT_MONARCH_ADDRESS_GID_V2;
    char ip[INET6_ADDRSTRLEN];
    ucs_string_buffer_t strb;

    ucs_string_buffer_init_fixed(&strb, text, UCT_MONARCH_ADDRESS_TEXT);
    if (!(address->flags & UCT_MONARCH_ADDRESS_ROCE)) {
        ucs_string_buffer_appendf(&strb, "LID %u GID %s", le16toh(address->lid),
                                  uct_monarch_gid_str(address->gid, ip));
    }

    if (ipv4_v1 || ipv4_v2) {
        ucs_string_buffer_appendf(
                &strb, "%s RoCE %s ",
                inet_ntop(AF_INET, address->ipv4, ip, sizeof(ip)),
                uct_monarch_address_versions(ipv4_v1, ipv4_v2));
    }

    if (gid_v1 || gid_v2) {
        ucs_string_buffer_appendf(&strb, "%s RoCE %s",
                                  uct_monarch_gid_str(address->gid, ip),
                                  uct_monarch_address_versions(gid_v1, gid_v2));
    }

    ucs_string_buffer_rtrim(&strb, NULL);
    return text;
}
