/* SPDX-License-Identifier: BSD-3-Clause */

/* What an RC iface tells about itself: capabilities and addresses. */

#include "base/control.h"
#include "device/connectx.h"
#include "rc/uct/iface.h"
#include "ucx/offer.h"

/* Stock RC's MAX_NUM_EPS. */
#define UCT_MONARCH_RC_EPS_BESIDE_DC 256

/*
 * In a larger job, UCP looks at other transports first, and takes no atomics
 * from this one. That is right only where one of them is DC.
 */
static size_t uct_monarch_rc_max_num_eps(const uct_monarch_rc_iface_t *iface)
{
    size_t max = iface->super.super.config.max_num_eps;

    if (max != UCS_ULUNITS_AUTO) {
        return max;
    }

    return (uct_monarch_device_is_connectx(iface->super.port.device) &&
            uct_monarch_dc_is_allowed()) ?
                   UCT_MONARCH_RC_EPS_BESIDE_DC :
                   UCS_ULUNITS_INF;
}

static void uct_monarch_rc_query_atomics(const uct_monarch_rc_iface_t *iface,
                                         uct_iface_attr_t *attr)
{
    const uint64_t posted =
            UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) |
            UCS_BIT(UCT_ATOMIC_OP_OR) | UCS_BIT(UCT_ATOMIC_OP_XOR);

    attr->cap.flags |= UCT_IFACE_FLAG_ATOMIC_DEVICE;

    /* PCIe has only add and compare-swap, and no masked atomics. */
    if (!iface->has_masked &&
        uct_monarch_device_has_cpu_atomics(iface->super.port.device)) {
        attr->cap.flags |= UCT_IFACE_FLAG_ATOMIC_CPU;
    }

    attr->cap.atomic64.op_flags = posted;
    attr->cap.atomic64.fop_flags =
            posted | UCS_BIT(UCT_ATOMIC_OP_SWAP) | UCS_BIT(UCT_ATOMIC_OP_CSWAP);
    if (iface->has_masked) {
        attr->cap.atomic32 = attr->cap.atomic64;
    }
}

ucs_status_t
uct_monarch_rc_iface_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    size_t max_short              = uct_monarch_rc_iface_max_short(iface);
    size_t segment                = iface->settings.seg_size;

    uct_monarch_iface_query(&iface->super, attr);
    attr->max_num_eps     = uct_monarch_rc_max_num_eps(iface);
    attr->device_addr_len = sizeof(uct_monarch_rc_device_addr_t);
    attr->iface_addr_len  = sizeof(uct_monarch_rc_iface_addr_t);
    attr->ep_addr_len     = uct_monarch_rc_offer_length(iface->tags != NULL);

    attr->cap.flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                      UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                      UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_BCOPY |
                      UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_PENDING |
                      UCT_IFACE_FLAG_CONNECT_TO_EP | UCT_IFACE_FLAG_CB_SYNC |
                      UCT_IFACE_FLAG_EP_CHECK | UCT_IFACE_FLAG_INTER_NODE |
                      UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE |
                      UCT_IFACE_FLAG_PUT_AM_ORDER;
    attr->cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
    if (iface->super.handshake != NULL) {
        attr->cap.flags |= UCT_IFACE_FLAG_CONNECT_TO_IFACE;
    }

    if (iface->has_atomics) {
        uct_monarch_rc_query_atomics(iface, attr);
    }

    attr->cap.am.max_short = max_short;
    attr->cap.am.max_bcopy = segment;

    /* The header takes a piece of its own. */
    if (iface->tx.max_iov > 1) {
        attr->cap.flags |= UCT_IFACE_FLAG_AM_ZCOPY;
        attr->cap.am.max_zcopy = segment;
        attr->cap.am.max_hdr   = iface->settings.max_am_hdr;
    }

    attr->cap.am.max_iov = ucs_max(iface->tx.max_iov - 1, 1);

    attr->cap.put.max_short = max_short;
    attr->cap.put.max_bcopy = segment;
    attr->cap.put.max_zcopy = iface->tx.max_zcopy;
    attr->cap.put.max_iov   = iface->tx.max_iov;

    attr->cap.get.max_bcopy = segment;
    attr->cap.get.max_zcopy = iface->tx.max_zcopy;
    attr->cap.get.max_iov   = iface->tx.max_read_iov;

    return UCS_OK;
}

ucs_status_t
uct_monarch_rc_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr)
{
    return uct_monarch_iface_query_v2(
            iface, uct_monarch_rc_iface(iface)->tx.max_list, attr);
}

ucs_status_t uct_monarch_rc_iface_get_device_address(uct_iface_h tl_iface,
                                                     uct_device_addr_t *addr)
{
    const uct_monarch_iface_t *iface = uct_monarch_iface(tl_iface);

    *(uct_monarch_rc_device_addr_t *)addr = (uct_monarch_rc_device_addr_t){
            .port    = iface->port.address,
            .cookie  = htole32(uct_monarch_iface_md(iface)->cookie),
            .version = UCT_MONARCH_RC_VERSION};
    return UCS_OK;
}

ucs_status_t
uct_monarch_rc_iface_get_address(uct_iface_h tl_iface, uct_iface_addr_t *addr)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    uct_monarch_rc_iface_addr_t *packed = (void *)addr;

    packed->cookie = htole32(iface->cookie);
    uct_monarch_rc_pack_qpn(
            packed->handshake_qpn,
            (iface->super.control != NULL) ?
                    uct_monarch_control_qpn(iface->super.control) :
                    0);
    return UCS_OK;
}

static const char *
uct_monarch_rc_check_mode(const uct_monarch_rc_iface_t *iface,
                          const uct_monarch_peer_t *peer)
{
    if ((iface->super.handshake != NULL) && (peer->control_qpn == 0)) {
        return "the peer connects only endpoint to endpoint; set "
               "UCX_MONARCH_CONNECT=ep here too";
    } else if ((iface->super.handshake == NULL) && (peer->control_qpn != 0)) {
        return "this side connects only endpoint to endpoint; set "
               "UCX_MONARCH_CONNECT=ep on the peer too";
    }

    return NULL;
}

int uct_monarch_rc_iface_is_reachable(
        uct_iface_h tl_iface, const uct_iface_is_reachable_params_t *params)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    const uct_iface_addr_t *iface_addr;
    uct_monarch_peer_t peer;
    const char *why;

    iface_addr = UCS_PARAM_VALUE(UCT_IFACE_IS_REACHABLE_FIELD, params,
                                 iface_addr, IFACE_ADDR, NULL);
    if (!(params->field_mask & UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR) ||
        (params->device_addr == NULL)) {
        why = "the device address is missing";
    } else if ((params->field_mask &
                UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH) &&
               !uct_monarch_rc_device_addr_fits(params->device_addr,
                                                params->device_addr_length)) {
        why = "the device address is too short";
    } else if ((iface_addr != NULL) &&
               (params->field_mask &
                UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH) &&
               (params->iface_addr_length <
                sizeof(uct_monarch_rc_iface_addr_t))) {
        why = "the iface address is too short";
    } else {
        why = uct_monarch_rc_unpack_peer(&peer, &iface->super.port.address,
                                         params->device_addr, iface_addr);
    }

    /* An address from rdmacm has no cookie, and serves only for endpoints. */
    if ((why == NULL) && (peer.cookie != 0)) {
        why = uct_monarch_rc_check_mode(iface, &peer);
    }

    if (why != NULL) {
        uct_iface_fill_info_str_buf(params, "%s", why);
        return 0;
    }

    return uct_monarch_iface_reach(&iface->super, &peer.port, params);
}
