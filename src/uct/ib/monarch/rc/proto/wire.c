/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/proto/wire.h"

#define UCT_MONARCH_RC_DEPTH_32 29u

static const char uct_monarch_rc_other_version[] =
        "the peer speaks another version of the wire protocol";

const char *uct_monarch_rc_unpack_peer(uct_monarch_peer_t *peer,
                                       const uct_monarch_address_t *local,
                                       const uct_device_addr_t *device_addr,
                                       const uct_iface_addr_t *iface_addr)
{
    const uct_monarch_rc_device_addr_t *device = (const void *)device_addr;
    const uct_monarch_rc_iface_addr_t *iface   = (const void *)iface_addr;
    const uint8_t *bytes                       = (const void *)device_addr;

    memset(peer, 0, sizeof(*peer));
    if (!(bytes[0] & UCT_MONARCH_ADDRESS_OURS)) {
        uct_monarch_address_from_rdmacm(&peer->port, bytes, local);
        return NULL;
    }

    peer->port = device->port;
    if (device->version != UCT_MONARCH_RC_VERSION) {
        return uct_monarch_rc_other_version;
    }

    if (iface != NULL) {
        peer->control_qpn = uct_monarch_rc_unpack_qpn(iface->handshake_qpn);
        peer->cookie      = ((uint64_t)le32toh(device->cookie) << 32) |
                       le32toh(iface->cookie);
    }

    return NULL;
}

int uct_monarch_rc_device_addr_fits(const uct_device_addr_t *device_addr,
                                    size_t length)
{
    const uint8_t *bytes = (const void *)device_addr;

    return (length > 0) &&
           (length >= ((bytes[0] & UCT_MONARCH_ADDRESS_OURS) ?
                               sizeof(uct_monarch_rc_device_addr_t) :
                               uct_monarch_address_rdmacm_length(bytes[0])));
}

const char *uct_monarch_rc_check_offer(const uct_monarch_rc_offer_t *offer)
{
    if ((offer->version_depth >> UCT_MONARCH_RC_DEPTH_BITS) !=
        UCT_MONARCH_RC_VERSION) {
        return uct_monarch_rc_other_version;
    }

    if (!(offer->version_depth & UCS_MASK(UCT_MONARCH_RC_DEPTH_BITS)) ||
        (uct_monarch_rc_unpack_qpn(offer->qpn) == 0) || (offer->segment == 0)) {
        return "the peer's endpoint address is malformed";
    }

    return NULL;
}

unsigned uct_monarch_rc_pack_depth(unsigned depth)
{
    return (depth < 32) ?
                   ucs_min(depth, UCT_MONARCH_RC_DEPTH_32 - 1) :
                   (UCT_MONARCH_RC_DEPTH_32 + (depth >= 64) + (depth >= 128));
}

unsigned uct_monarch_rc_unpack_depth(const uct_monarch_rc_offer_t *offer,
                                     const uct_monarch_address_t *peer)
{
    unsigned depth = offer->version_depth & UCS_MASK(UCT_MONARCH_RC_DEPTH_BITS);

    return ((depth < UCT_MONARCH_RC_DEPTH_32) ||
            (uct_monarch_address_order(peer) == UCT_MONARCH_ORDER_UNSTATED)) ?
                   depth :
                   (32u << (depth - UCT_MONARCH_RC_DEPTH_32));
}

int uct_monarch_rc_unpack_message(uct_monarch_rc_message_t *message,
                                  const void *data, size_t length,
                                  uint64_t cookie, int *is_ours_p)
{
    const uct_monarch_rc_message_t *header = data;

    if ((length <= offsetof(uct_monarch_rc_message_t, type)) ||
        ((length != uct_monarch_rc_message_length(header->type)) &&
         (length != uct_monarch_rc_long_length(header->type)))) {
        return 0;
    }

    memcpy(message, data, sizeof(*message));
    if (message->version != UCT_MONARCH_RC_VERSION) {
        return 0;
    } else if ((message->type >= UCT_MONARCH_RC_GOODBYE) &&
               (message->detail == UCT_MONARCH_CONN_PAIRED)) {
        cookie = (uint32_t)cookie;
    }

    *is_ours_p = (le64toh(message->target_cookie) == cookie);

    switch (message->type) {
    case UCT_MONARCH_RC_REQUEST:
        return !(le64toh(message->id) & UCT_MONARCH_RC_ID_ECHO) &&
               (uct_monarch_rc_check_offer(&message->offer) == NULL);
    case UCT_MONARCH_RC_REPLY:
        return uct_monarch_rc_check_offer(&message->offer) == NULL;
    case UCT_MONARCH_RC_REJECT:
    case UCT_MONARCH_RC_DISCONNECT:
        return 1;
    case UCT_MONARCH_RC_GOODBYE:
        return (message->detail == UCT_MONARCH_CONN_ACTIVE) ||
               (message->detail == UCT_MONARCH_CONN_PAIRED);
    case UCT_MONARCH_RC_RESUME:
    case UCT_MONARCH_RC_RESUMED:
        return (message->detail <= UCT_MONARCH_CONN_PAIRED) &&
               (message->resume.verdict <= UCT_MONARCH_RC_VERDICT_GONE);
    case UCT_MONARCH_RC_CLOSED:
    case UCT_MONARCH_RC_BUSY:
    case UCT_MONARCH_RC_EXHAUSTED:
    case UCT_MONARCH_RC_LEAVE:
    case UCT_MONARCH_RC_PONG:
        return message->detail == UCT_MONARCH_CONN_ACTIVE;
    case UCT_MONARCH_RC_LEAVING:
    case UCT_MONARCH_RC_PING:
        return message->detail == UCT_MONARCH_CONN_PASSIVE;
    default:
        return 0;
    }
}
