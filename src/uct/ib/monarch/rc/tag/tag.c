/* SPDX-License-Identifier: BSD-3-Clause */

/* Switching tag matching on. */

#include "rc/tag/tag.h"
#include "rc/tag/types.h"
#include "base/trace.h"
#include "device/connectx.h"
#include "device/error.h"

/* Stock UCX gives a ConnectX's tag-matching SRQ no fewer. */
#define UCT_MONARCH_RC_TAG_MIN_RECEIVES 33

static ucs_status_t
uct_monarch_rc_tags_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    ucs_status_t status = iface->tags->plain.iface_query(tl_iface, attr);

    attr->cap.am.max_short -= UCT_MONARCH_RC_TAG_HEADER;
    attr->cap.am.max_bcopy -= UCT_MONARCH_RC_TAG_HEADER;
    attr->cap.flags |= UCT_IFACE_FLAG_TAG_EAGER_SHORT |
                       UCT_IFACE_FLAG_TAG_EAGER_BCOPY |
                       UCT_IFACE_FLAG_TAG_RNDV_ZCOPY;
    if (attr->cap.flags & UCT_IFACE_FLAG_AM_ZCOPY) {
        attr->cap.am.max_zcopy -= UCT_MONARCH_RC_TAG_HEADER;
        attr->cap.am.max_hdr -= UCT_MONARCH_RC_TAG_HEADER;
        attr->cap.flags |= UCT_IFACE_FLAG_TAG_EAGER_ZCOPY;
    }

    attr->cap.tag.eager.max_short = attr->cap.am.max_short;
    attr->cap.tag.eager.max_bcopy = attr->cap.am.max_bcopy;
    attr->cap.tag.eager.max_zcopy = attr->cap.am.max_zcopy;
    attr->cap.tag.eager.max_iov   = attr->cap.am.max_iov;

    attr->cap.tag.rndv.max_zcopy = iface->tx.max_zcopy;
    attr->cap.tag.rndv.max_hdr   = iface->tags->max_rndv_header;
    attr->cap.tag.rndv.max_iov   = 1;

    attr->cap.tag.recv.max_zcopy       = iface->tx.max_zcopy;
    attr->cap.tag.recv.max_iov         = 1;
    attr->cap.tag.recv.max_outstanding = iface->tags->size;
    return status;
}

static void uct_monarch_rc_tags_start(uct_monarch_rc_iface_t *iface)
{
    uct_iface_ops_t *ops = &iface->super.super.super.ops;

    iface->tags->plain = *ops;
    uct_monarch_rc_tags_set_send_ops(ops);
    ops->iface_tag_recv_zcopy  = uct_monarch_rc_tag_recv;
    ops->iface_tag_recv_cancel = uct_monarch_rc_tag_cancel;
    ops->iface_query           = uct_monarch_rc_tags_query;
    ops->iface_progress        = uct_monarch_rc_tags_progress;

    iface->tx.blank = ucs_derived_of(uct_monarch_pool_get(&iface->tx.ops),
                                     uct_monarch_rc_op_t);
    memset(uct_monarch_rc_op_data(iface->tx.blank), IBV_TMH_NO_TAG,
           sizeof(uint64_t));
}

static void uct_monarch_rc_tags_cleanup(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_tags_t *tags = iface->tags;

    iface->path = tags->plain_path;
    iface->path->cleanup(iface);

    kh_destroy_inplace(uct_monarch_rc_rndv, &tags->rendezvous);
    kh_destroy_inplace(uct_monarch_rc_posted, &tags->buffers);
    ucs_free(tags);
}

static ucs_status_t
uct_monarch_rc_tags_add_queues(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_device_t *device       = iface->super.port.device;
    uct_monarch_rc_tags_t *tags        = iface->tags;
    struct ibv_cq_init_attr_ex cq_attr = {
            .cq_context = &iface->super.watcher.listener,
            .channel    = iface->super.channel,
            .wc_flags   = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM |
                        IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_TM_INFO};
    /*
     * The plain domain: the provider posts to the list, with its own doorbell.
     */
    struct ibv_srq_init_attr_ex srq_attr = {
            .srq_context = &iface->super.watcher.listener,
            .attr        = {.max_wr = iface->rx.max, .max_sge = 1},
            .comp_mask   = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                         IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
            .srq_type = IBV_SRQT_TM,
            .pd       = uct_monarch_iface_md(&iface->super)->pd,
            .tm_cap   = {tags->size, tags->free_ops + 1}};

    /* A receive may complete twice: for its match, then for its data. */
    iface->rx.cq_size = iface->rx.max + (2 * tags->size) + tags->free_ops + 1;
    cq_attr.cqe       = iface->rx.cq_size;

    /* libmlx5 would copy from a larger entry to a receive's address on the NIC.
     */
    tags->cq = uct_monarch_connectx_create_cq(device->context, &cq_attr);
    if (tags->cq == NULL) {
        return uct_monarch_locking_failed(device, "ibv_create_cq_ex", 0);
    }

    iface->rx.cq  = ibv_cq_ex_to_cq(tags->cq);
    srq_attr.cq   = iface->rx.cq;
    iface->rx.srq = ibv_create_srq_ex(device->context, &srq_attr);
    return (iface->rx.srq != NULL) ?
                   UCS_OK :
                   uct_monarch_locking_failed(device, "ibv_create_srq_ex", 0);
}

static int uct_monarch_rc_tags_are_offered(const uct_monarch_rc_iface_t *iface)
{
    const struct ibv_tm_caps *caps = &iface->super.port.device->attr_ex.tm_caps;

    /* libmlx5 reaches the list through a loopback that needs a LID. */
    return (caps->flags & IBV_TM_CAP_RC) && (caps->max_num_tags > 0) &&
           (caps->max_ops > 2) &&
           (caps->max_rndv_hdr_size >
            UCT_MONARCH_RC_TAG_HEADER + sizeof(struct ibv_rvh)) &&
           (iface->settings.srq_enable != UCS_NO) &&
           !uct_monarch_port_is_roce(&iface->super.port);
}

ucs_status_t uct_monarch_rc_tags_open(uct_monarch_rc_iface_t *iface,
                                      const uct_iface_params_t *params)
{
    const struct ibv_tm_caps *caps = &iface->super.port.device->attr_ex.tm_caps;
    uct_monarch_rc_tags_t *tags;
    unsigned size, i;

    if (!iface->settings.tm_enable) {
        return UCS_OK;
    }

    if (!uct_monarch_rc_tags_are_offered(iface)) {
        ucs_diag("%s cannot match tags: UCX_MONARCH_TM_ENABLE has no effect",
                 iface->super.port.name);
        return UCS_OK;
    }

    if (iface->rx.max < UCT_MONARCH_RC_TAG_MIN_RECEIVES) {
        return uct_monarch_bad_setting(
                "TM_ENABLE",
                " needs %d receives, but RX_QUEUE_LEN, RX_MAX_BUFS and "
                "'ulimit -l' allow only %u",
                UCT_MONARCH_RC_TAG_MIN_RECEIVES, iface->rx.max);
    }

    /* Each receive keeps back an operation, for its removal. */
    size = ucs_min(iface->settings.tm_list_size, caps->max_num_tags);
    size = ucs_min(size, caps->max_ops - 2);
    tags = ucs_calloc(1, sizeof(*tags) + (size * sizeof(*tags->list)),
                      "monarch_tags");
    if (tags == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (i = 0; i < size; ++i) {
        tags->list[i].next = tags->free;
        tags->free         = &tags->list[i];
    }

    /* One operation is kept back, to report the count. */
    tags->size     = size;
    tags->free_ops = ucs_min(2 * size, caps->max_ops - 1);
    tags->max_rndv_header =
            ucs_min(caps->max_rndv_hdr_size, UCT_MONARCH_RC_MIN_SHORT) -
            UCT_MONARCH_RC_TAG_HEADER - sizeof(struct ibv_rvh);
    tags->eager_cb  = UCS_PARAM_VALUE(UCT_IFACE_PARAM_FIELD, params, eager_cb,
                                      HW_TM_EAGER_CB, NULL);
    tags->eager_arg = UCS_PARAM_VALUE(UCT_IFACE_PARAM_FIELD, params, eager_arg,
                                      HW_TM_EAGER_ARG, NULL);
    tags->rndv_cb   = UCS_PARAM_VALUE(UCT_IFACE_PARAM_FIELD, params, rndv_cb,
                                      HW_TM_RNDV_CB, NULL);
    tags->rndv_arg  = UCS_PARAM_VALUE(UCT_IFACE_PARAM_FIELD, params, rndv_arg,
                                      HW_TM_RNDV_ARG, NULL);

    tags->plain_path         = iface->path;
    tags->path               = *iface->path;
    tags->path.post_receives = uct_monarch_rc_tags_post_receives;
    tags->path.detach_rx     = uct_monarch_rc_tags_detach_rx;
    tags->path.start         = uct_monarch_rc_tags_start;
    tags->path.purge         = uct_monarch_rc_rndv_purge;
    tags->path.arm           = uct_monarch_rc_tags_arm;
    tags->path.cleanup       = uct_monarch_rc_tags_cleanup;

    tags->path.txq_size += sizeof(uct_monarch_rc_tag_conn_t);
    tags->is_traced = uct_monarch_trace_is_wanted();

    iface->tags = tags;
    iface->path = &tags->path;
    iface->settings.max_am_hdr += UCT_MONARCH_RC_TAG_HEADER;
    iface->super.receiver.lead = UCT_MONARCH_RC_TAG_HEADER;
    iface->rx.max              = ucs_min(
                         iface->rx.max, (unsigned)iface->super.port.device->attr.max_srq_wr);
    return uct_monarch_rc_tags_add_queues(iface);
}
