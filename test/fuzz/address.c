/* SPDX-License-Identifier: BSD-3-Clause */

/* Any bytes as a peer's device, iface and endpoint addresses. */

#include "fuzz.h"
#include "rc/proto/wire.h"

/* Longer than any address, ours or rdmacm's. */
#define MAX_DEVICE_ADDR 40

/* The local port is one that the plugin could have opened. */
static void make_local(fuzz_input_t *input, uct_monarch_address_t *local)
{
    uct_monarch_address_t *raw = fuzz_block(input, sizeof(*raw));

    *local = *raw;
    local->flags |= UCT_MONARCH_ADDRESS_OURS;
    local->mtu = IBV_MTU_256 + (raw->mtu % IBV_MTU_4096);
    if (raw->mtu & 0x80) {
        memcpy(local->ipv4, (uint8_t[]){169, 254}, 2);
    }

    free(raw);
}

static int is_same_gid(const union ibv_gid *a, const union ibv_gid *b)
{
    return !memcmp(a->raw, b->raw, sizeof(a->raw));
}

static int has_global_ipv6(const uct_monarch_address_t *address)
{
    return (address->flags & UCT_MONARCH_ADDRESS_GID_V2) &&
           !uct_monarch_gid_is_link_local(address->gid);
}

/* Two ends that chose differently would drop each other's packets. */
static void check_route(const uct_monarch_address_t *local,
                        const uct_monarch_address_t *remote)
{
    uct_monarch_route_t there, back;

    if (uct_monarch_address_route(local, remote, &there) != NULL) {
        return;
    }

    REQUIRE((remote->mtu >= IBV_MTU_256) && (remote->mtu <= IBV_MTU_4096));
    REQUIRE(uct_monarch_address_route(remote, local, &back) == NULL);
    REQUIRE((there.type == back.type) && (there.is_global == back.is_global));
    REQUIRE(is_same_gid(&there.source, &back.target));
    REQUIRE(is_same_gid(&there.target, &back.source));

    /* 169.254/16, which a host gives itself unasked, is the last resort. */
    if (has_global_ipv6(local) && has_global_ipv6(remote)) {
        REQUIRE(!memcmp(there.source.raw, local->gid, sizeof(local->gid)) ||
                (there.source.raw[12] != 169) || (there.source.raw[13] != 254));
    }
}

static void check_text(const uct_monarch_address_t *address)
{
    char text[UCT_MONARCH_ADDRESS_TEXT];
    size_t length = strlen(uct_monarch_address_str(address, text));

    /* One that fills the buffer may have been cut. */
    REQUIRE((length > 0) && (length < sizeof(text) - 1));
}

static void check_device(const uct_monarch_address_t *local, const void *device,
                         const void *iface)
{
    const uct_monarch_rc_device_addr_t *ours = device;
    int is_ours = *(const uint8_t *)device & UCT_MONARCH_ADDRESS_OURS;
    uct_monarch_peer_t peer;

    if (uct_monarch_rc_unpack_peer(&peer, local, device, iface) == NULL) {
        REQUIRE(!is_ours || (ours->version == UCT_MONARCH_RC_VERSION));
        check_route(local, &peer.port);
    }

    /* A handshake goes only to a peer whose iface address was read. */
    REQUIRE((is_ours && (iface != NULL)) || (peer.control_qpn == 0));
    check_text(&peer.port);
}

static void check_offer(const uct_monarch_rc_offer_t *offer)
{
    if (uct_monarch_rc_check_offer(offer) == NULL) {
        REQUIRE(offer->version_depth >> UCT_MONARCH_RC_DEPTH_BITS ==
                UCT_MONARCH_RC_VERSION);
        REQUIRE(offer->version_depth & UCS_MASK(UCT_MONARCH_RC_DEPTH_BITS));
        REQUIRE(uct_monarch_rc_unpack_qpn(offer->qpn) != 0);
    }
}

static void
check_neighbour(fuzz_input_t *input, const uct_monarch_address_t *local)
{
    uct_monarch_rc_device_addr_t device = {.port    = *local,
                                           .version = UCT_MONARCH_RC_VERSION};

    fuzz_spoil(input, &device, sizeof(device));
    check_device(local, &device, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input_t input = {data, size};
    size_t length      = fuzz_byte(&input) % MAX_DEVICE_ADDR;
    int has_iface      = fuzz_byte(&input) % 2;
    void *device       = fuzz_block(&input, length);
    uct_monarch_address_t local;
    void *iface, *offer;

    make_local(&input, &local);
    iface = fuzz_block(&input, sizeof(uct_monarch_rc_iface_addr_t));
    offer = fuzz_block(&input, sizeof(uct_monarch_rc_offer_t));
    if (uct_monarch_rc_device_addr_fits(device, length)) {
        check_device(&local, device, has_iface ? iface : NULL);
    }

    check_neighbour(&input, &local);
    check_offer(offer);
    free(offer);
    free(iface);
    free(device);
    return 0;
}
