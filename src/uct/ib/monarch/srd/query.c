/* SPDX-License-Identifier: BSD-3-Clause */

/* What an iface tells about itself: capabilities, addresses and state. */

#include "srd/iface.h"
#include "base/control.h"
#include "srd/send.h"

ucs_status_t
uct_monarch_srd_iface_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);
    unsigned access                = uct_monarch_srd_md(iface)->caps.access;

    uct_monarch_iface_query(&iface->super, attr);
    attr->device_addr_len = sizeof(uct_monarch_srd_device_addr_t);
    attr->iface_addr_len  = sizeof(uct_monarch_srd_iface_addr_t);

    attr->cap.flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                      UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PENDING |
                      UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_CB_SYNC |
                      UCT_IFACE_FLAG_EP_CHECK | UCT_IFACE_FLAG_INTER_NODE |
                      UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
    if (iface->has_events) {
        attr->cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                                UCT_IFACE_FLAG_EVENT_RECV |
                                UCT_IFACE_FLAG_EVENT_FD;
    }

    attr->cap.am.max_short = UCT_MONARCH_SRD_MAX_SHORT;
    attr->cap.am.max_bcopy = iface->settings.seg_size;
    attr->cap.am.max_zcopy = iface->settings.seg_size;
    attr->cap.am.max_hdr   = UCT_MONARCH_SRD_MAX_SHORT;
    attr->cap.am.max_iov   = 1;

    if (access & IBV_ACCESS_REMOTE_WRITE) {
        attr->cap.flags |= UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                           UCT_IFACE_FLAG_PUT_ZCOPY;
        attr->cap.put.max_short = UCT_MONARCH_SRD_MAX_SHORT;
        attr->cap.put.max_bcopy = uct_monarch_srd_max_rdma_bcopy(iface);
        attr->cap.put.max_zcopy = UCT_MONARCH_SRD_MAX_ZCOPY;
        attr->cap.put.max_iov   = 1;
    }

    if (access & IBV_ACCESS_REMOTE_READ) {
        attr->cap.flags |= UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY;
        attr->cap.get.max_bcopy = uct_monarch_srd_max_rdma_bcopy(iface);
        attr->cap.get.max_zcopy = UCT_MONARCH_SRD_MAX_ZCOPY;
        attr->cap.get.max_iov   = 1;
    }

    return UCS_OK;
}

ucs_status_t
uct_monarch_srd_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr)
{
    return uct_monarch_iface_query_v2(
            iface, uct_monarch_srd_iface(iface)->tx.max_pieces, attr);
}

ucs_status_t uct_monarch_srd_iface_get_device_address(uct_iface_h iface,
                                                      uct_device_addr_t *addr)
{
    *(uct_monarch_srd_device_addr_t *)addr = (uct_monarch_srd_device_addr_t){
            .port    = uct_monarch_iface(iface)->port.address,
            .resumes = 1,
            .version = UCT_MONARCH_SRD_VERSION};
    return UCS_OK;
}

ucs_status_t
uct_monarch_srd_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr)
{
    *(uct_monarch_srd_iface_addr_t *)addr = (uct_monarch_srd_iface_addr_t){
            uct_monarch_srd_iface(iface)->cookie,
            uct_monarch_control_qpn(uct_monarch_iface(iface)->control)};
    return UCS_OK;
}

const char *uct_monarch_srd_unpack_peer(uct_monarch_peer_t *peer,
                                        const uct_device_addr_t *device_addr,
                                        const uct_iface_addr_t *iface_addr)
{
    const uct_monarch_srd_device_addr_t *device = (const void *)device_addr;
    uct_monarch_srd_iface_addr_t packed         = {0};

    if (!(device->port.flags & UCT_MONARCH_ADDRESS_OURS) ||
        (device->version != UCT_MONARCH_SRD_VERSION)) {
        return "the peer is no EFA, or speaks another version of the wire "
               "protocol";
    }

    if (iface_addr != NULL) {
        memcpy(&packed, iface_addr, sizeof(packed));
    }

    *peer = uct_monarch_srd_peer(device->port.gid, packed);

    return NULL;
}

int uct_monarch_srd_iface_is_reachable(
        uct_iface_h iface, const uct_iface_is_reachable_params_t *params)
{
    const uct_monarch_srd_device_addr_t *device =
            (const void *)UCS_PARAM_VALUE(UCT_IFACE_IS_REACHABLE_FIELD, params,
                                          device_addr, DEVICE_ADDR, NULL);
    const uct_iface_addr_t *iface_addr = UCS_PARAM_VALUE(
            UCT_IFACE_IS_REACHABLE_FIELD, params, iface_addr, IFACE_ADDR, NULL);
    uct_monarch_peer_t peer;
    const char *why;

    if (device == NULL) {
        why = "the device address is missing";
    } else if (UCS_PARAM_VALUE(UCT_IFACE_IS_REACHABLE_FIELD, params,
                               device_addr_length, DEVICE_ADDR_LENGTH,
                               sizeof(*device)) < sizeof(*device)) {
        why = "the device address is too short";
    } else if ((iface_addr != NULL) &&
               (UCS_PARAM_VALUE(UCT_IFACE_IS_REACHABLE_FIELD, params,
                                iface_addr_length, IFACE_ADDR_LENGTH,
                                sizeof(uct_monarch_srd_iface_addr_t)) <
                sizeof(uct_monarch_srd_iface_addr_t))) {
        why = "the iface address is too short";
    } else {
        why = uct_monarch_srd_unpack_peer(&peer, params->device_addr, NULL);
    }

    if (why != NULL) {
        uct_iface_fill_info_str_buf(params, "%s", why);
        return 0;
    }

    return uct_monarch_iface_reach(uct_monarch_iface(iface), &device->port,
                                   params);
}

void uct_monarch_srd_iface_vfs_refresh(uct_iface_h tl_iface)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);

    uct_monarch_iface_vfs_refresh(&iface->super);
    uct_monarch_vfs_add(iface, "qp_num", &iface->qpn, UCS_VFS_TYPE_U32);
    uct_monarch_vfs_add(iface, "num_channels", &iface->num_channels,
                        UCS_VFS_TYPE_U32);
    uct_monarch_vfs_add(iface, "posted_receives", &iface->rx.posted,
                        UCS_VFS_TYPE_U32);
    uct_monarch_vfs_add(iface, "reordered", &iface->counters.reordered,
                        UCS_VFS_TYPE_SIZET);
    uct_monarch_vfs_add(iface, "resent", &iface->counters.resent,
                        UCS_VFS_TYPE_SIZET);
}
