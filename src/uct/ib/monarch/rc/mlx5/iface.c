/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening a monarch_x iface: libmlx5 makes the queues and shows their rings. */

#include "rc/uct/iface.h"
#include "device/error.h"
#include "rc/mlx5/mlx5.h"
#include "rc/queue/probe.h"
#include "rc/tag/tag.h"

#include <limits.h>

/* The control and address segments. */
#define UCT_MONARCH_MLX5_RMA_SEGMENTS 2

/* The operands and the reply of the largest masked atomic. */
#define UCT_MONARCH_MLX5_MASKED_SEGMENTS 3

static const char *uct_monarch_mlx5_mmio_names[] = {"auto", "bf", "db", NULL};

/* clang-format off */
ucs_config_field_t uct_monarch_mlx5_config_table[] = {
  {"MONARCH_", "TX_QUEUE_LEN=256;TX_MIN_INLINE=204", NULL,
   offsetof(uct_monarch_mlx5_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_monarch_rc_config_table)},

  {"MMIO_MODE", "auto",
   "How a request reaches the NIC.\n"
   " bf   - BlueFlame: the CPU writes it there, which saves a read over PCI.\n"
   " db   - the CPU rings a doorbell, and the NIC fetches it.\n"
   " auto - 'bf' where the device has it.",
   offsetof(uct_monarch_mlx5_config_t, mmio_mode),
   UCS_CONFIG_TYPE_ENUM(uct_monarch_mlx5_mmio_names)},

  {"SELF_TEST", "y",
   "Confirm the direct path with a few loopback operations, once for each device\n"
   "and process. If they fail, the transport 'monarch' uses verbs.",
   offsetof(uct_monarch_mlx5_config_t, self_test), UCS_CONFIG_TYPE_BOOL},

  {"MASKED_ATOMICS", "y",
   "Use masked atomics if they pass a loopback trial. They add 32-bit atomics,\n"
   "and do a 64-bit swap, and, or or xor in one request.",
   offsetof(uct_monarch_mlx5_config_t, masked_atomics), UCS_CONFIG_TYPE_BOOL},

  {NULL}
};
/* clang-format on */

static const uct_monarch_costs_t uct_monarch_mlx5_costs = {
        .post     = 90 * UCT_MONARCH_INSTRUCTION,
        .doorbell = UCT_MONARCH_DOORBELL,
        .buffer   = 25 * UCT_MONARCH_INSTRUCTION,
        .complete = 50 * UCT_MONARCH_INSTRUCTION,
        .receive  = 45 * UCT_MONARCH_INSTRUCTION};

ucs_status_t
uct_monarch_mlx5_query_devices(uct_md_h md,
                               uct_tl_device_resource_t **devices_p,
                               unsigned *count_p)
{
    const uct_monarch_device_t *device = &uct_monarch_md(md)->device;

    return (mlx5dv_is_supported(device->context->device) &&
            (device->attr.max_srq > 0)) ?
                   uct_monarch_rc_query_devices(md, devices_p, count_p) :
                   UCS_ERR_NO_DEVICE;
}

static struct ibv_qp *
uct_monarch_mlx5_qp_create(uct_monarch_rc_iface_t *iface,
                           struct ibv_qp_init_attr_ex *attr, unsigned flags)
{
    /* A message in a CQE cannot have the alignment that the user wants. */
    if (iface->wants_alignment) {
        flags |= UCT_MONARCH_QP_NO_SCATTER;
    }

    /*
     * With these flags libmlx5 leaves no room for requests that we never post.
     */
    attr->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    return uct_monarch_connectx_create_qp(attr, flags);
}

static int uct_monarch_mlx5_qp_rings(struct ibv_qp *qp, struct mlx5dv_qp *rings)
{
    struct mlx5dv_obj object = {.qp = {qp, rings}};

    memset(rings, 0, sizeof(*rings));
    return mlx5dv_init_obj(&object, MLX5DV_OBJ_QP);
}

static unsigned uct_monarch_mlx5_txq_init(uct_monarch_rc_txq_t *rc_txq,
                                          const struct ibv_qp_cap *cap)
{
    uct_monarch_mlx5_txq_t *txq      = uct_monarch_mlx5_txq(rc_txq);
    struct mlx5_wqe_ctrl_seg control = {
            .qpn_ds = htobe32(rc_txq->qp->verbs->qp_num << 8)};
    struct mlx5dv_qp rings;

    if (uct_monarch_mlx5_qp_rings(rc_txq->qp->verbs, &rings) != 0) {
        return 0;
    }

    txq->ring     = rings.sq.buf;
    txq->ring_end = txq->ring + ((size_t)rings.sq.wqe_cnt * rings.sq.stride);
    txq->mask     = rings.sq.wqe_cnt - 1;
    txq->record   = (__be16 *)&rings.dbrec[MLX5_SND_DBR] + 1;
    memcpy(&txq->control, &control, sizeof(control));
    return rings.sq.wqe_cnt;
}

static void uct_monarch_mlx5_cleanup(uct_monarch_rc_iface_t *iface)
{
    ucs_free(uct_monarch_mlx5_iface(iface)->srq.messages);
}

static const uct_monarch_rc_path_t uct_monarch_mlx5_path = {
        .txq_size      = sizeof(uct_monarch_mlx5_txq_t),
        .max_list      = UINT_MAX,
        .fence_flag    = MLX5_WQE_CTRL_FENCE,
        .has_nop       = 1,
        .progress      = uct_monarch_mlx5_progress,
        .qp_create     = uct_monarch_mlx5_qp_create,
        .txq_init      = uct_monarch_mlx5_txq_init,
        .unit          = uct_monarch_mlx5_unit,
        .describe      = uct_monarch_mlx5_describe,
        .post_receives = uct_monarch_mlx5_post_receives,
        .detach_rx     = uct_monarch_mlx5_detach_rx,
        .poll_tx       = uct_monarch_mlx5_poll_tx,
        .arm           = uct_monarch_mlx5_arm,
        .cleanup       = uct_monarch_mlx5_cleanup};

static ucs_status_t uct_monarch_mlx5_add_cq(uct_monarch_rc_iface_t *iface,
                                            unsigned size, unsigned cqe_size,
                                            struct ibv_cq **verbs_p,
                                            uct_monarch_mlx5_cq_t *cq)
{
    struct ibv_cq_init_attr_ex attr    = {.cqe = size,
                                          .cq_context =
                                                  &iface->super.watcher.listener,
                                          .channel = iface->super.channel};
    struct mlx5dv_cq_init_attr dv_attr = {
            .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
            .cqe_size  = cqe_size};
    struct mlx5dv_cq ring    = {0};
    struct mlx5dv_obj object = {.cq.out = &ring};
    struct mlx5_cqe64 *cqe;

    *verbs_p = ibv_cq_ex_to_cq(
            mlx5dv_create_cq(iface->pd->context, &attr, &dv_attr));
    if (*verbs_p == NULL) {
        return uct_monarch_locking_failed(iface->super.port.device,
                                          "mlx5dv_create_cq", 0);
    }

    object.cq.in = *verbs_p;
    errno        = mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ);
    if (errno != 0) {
        return uct_monarch_call_failed(iface->super.port.device,
                                       "mlx5dv_init_obj");
    }

    cq->first = UCS_PTR_BYTE_OFFSET(ring.buf, cqe_size - sizeof(*cqe));
    cq->end   = UCS_PTR_BYTE_OFFSET(cq->first, (size_t)ring.cqe_cnt * cqe_size);
    cq->next  = cq->first;
    cq->record = ring.dbrec;
    cq->uar    = ring.cq_uar;
    cq->number = ring.cqn;

    /* The NIC's first round clears this bit, so no opcode needs checking. */
    for (cqe = cq->first; cqe != cq->end;
         cqe = UCS_PTR_BYTE_OFFSET(cqe, cqe_size)) {
        cqe->op_own |= MLX5_CQE_OWNER_MASK;
    }

    return UCS_OK;
}

static ucs_status_t uct_monarch_mlx5_add_srq(uct_monarch_mlx5_iface_t *iface)
{
    uct_monarch_mlx5_srq_t *srq = &iface->srq;
    struct mlx5dv_srq ring      = {0};
    struct mlx5dv_obj object    = {.srq.out = &ring};
    ucs_status_t status;

    status = uct_monarch_rc_iface_add_srq(&iface->super);
    if (status != UCS_OK) {
        return status;
    }

    /* With one SGE an entry has 32 bytes, and no list to end. */
    object.srq.in = iface->super.rx.srq;
    if ((object.srq.in == NULL) || mlx5dv_init_obj(&object, MLX5DV_OBJ_SRQ) ||
        (ring.stride != sizeof(*srq->entries))) {
        ucs_diag("%s: monarch_x needs an SRQ", iface->super.super.port.name);
        return UCS_ERR_UNSUPPORTED;
    }

    srq->entries = ring.buf;
    srq->record  = (__be16 *)ring.dbrec + 1;
    srq->tail    = ring.head;
    srq->fresh   = ring.head;
    srq->last    = ring.tail;
    srq->messages =
            ucs_calloc(ring.tail + 1, sizeof(*srq->messages), "monarch_x_srq");
    return (srq->messages != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

/* Sizes the send queues, once tx.max_inline and tx.max_iov are known. */
static void uct_monarch_mlx5_size_queue(uct_monarch_rc_iface_t *iface)
{
    unsigned data =
            ucs_max(uct_monarch_mlx5_inline_segments(iface->tx.max_inline),
                    iface->tx.max_iov);
    /* What libmlx5 sets aside for each request that it is asked for. */
    unsigned lib_blocks = uct_monarch_mlx5_blocks(
            UCT_MONARCH_MLX5_RMA_SEGMENTS + iface->has_atomics + data);
    unsigned message;

    iface->tx.max_inline_header =
            ucs_min(iface->tx.max_inline, ucs_min(iface->settings.max_am_hdr,
                                                  UCT_MONARCH_RC_MIN_SHORT));
    message = uct_monarch_mlx5_inline_segments(iface->tx.max_inline_header) +
              iface->tx.max_iov;

    if (iface->has_masked) {
        data = ucs_max(data, UCT_MONARCH_MLX5_MASKED_SEGMENTS);
    }

    iface->tx.max_units = uct_monarch_mlx5_blocks(
            ucs_max(UCT_MONARCH_MLX5_RMA_SEGMENTS + data, message));
    iface->tx.queue_units = iface->settings.tx_queue_len;
    iface->tx.unit_size   = UCT_MONARCH_MLX5_BLOCK;
    iface->tx.cap.max_send_wr =
            ucs_div_round_up(iface->tx.queue_units, lib_blocks);
}

static ucs_status_t uct_monarch_mlx5_probe(uct_monarch_mlx5_iface_t *iface,
                                           uct_monarch_mlx5_mmio_t mode)
{
    uct_monarch_rc_iface_t *rc = &iface->super;
    struct mlx5dv_qp rings;
    struct ibv_qp *qp;
    int error, has_blueflame;

    qp = uct_monarch_rc_probe_queue(rc, 1);
    if ((qp == NULL) && (errno == EOPNOTSUPP)) {
        ucs_diag("%s: monarch_x needs mlx5dv_create_qp, which is not supported",
                 rc->super.port.name);
        return UCS_ERR_UNSUPPORTED;
    } else if (qp == NULL) {
        return uct_monarch_locking_failed(rc->super.port.device,
                                          "mlx5dv_create_qp", 0);
    }

    error = uct_monarch_mlx5_qp_rings(qp, &rings);
    ibv_destroy_qp(qp);
    if (error != 0) {
        errno = error;
        return uct_monarch_call_failed(rc->super.port.device,
                                       "mlx5dv_init_obj");
    }

    iface->doorbell      = (uintptr_t)rings.bf.reg;
    iface->doorbell_flip = iface->doorbell ^ (iface->doorbell + rings.bf.size);
    iface->doorbell ^= iface->doorbell_flip; /* the first write flips it back */
    has_blueflame = (iface->doorbell_flip == UCT_MONARCH_MLX5_HALF);
    if ((mode == UCT_MONARCH_MLX5_MMIO_BF) && !has_blueflame) {
        return uct_monarch_bad_setting("X_MMIO_MODE",
                                       "=bf, but %s has no BlueFlame; allowed "
                                       "are auto, db",
                                       rc->super.port.name);
    }

    iface->uses_blueflame = has_blueflame && (mode != UCT_MONARCH_MLX5_MMIO_DB);
    if (!iface->uses_blueflame) {
        rc->sender = &uct_monarch_mlx5_doorbell_sender;
    } else if (rc->super.super.worker->thread_mode == UCS_THREAD_MODE_SINGLE) {
        rc->sender = &uct_monarch_mlx5_blueflame_sender;
    } else {
        rc->sender = &uct_monarch_mlx5_serialized_sender;
    }

    uct_monarch_mlx5_size_queue(rc);
    return UCS_OK;
}

static ucs_status_t
uct_monarch_mlx5_add_receive_queues(uct_monarch_mlx5_iface_t *iface)
{
    uct_monarch_rc_iface_t *rc = &iface->super;
    ucs_status_t status        = uct_monarch_mlx5_add_srq(iface);

    return (status != UCS_OK) ?
                   status :
                   uct_monarch_mlx5_add_cq(rc, rc->rx.cq_size,
                                           UCT_MONARCH_MLX5_RX_CQE, &rc->rx.cq,
                                           &iface->rx_cq);
}

static ucs_status_t uct_monarch_mlx5_add_queues(uct_monarch_mlx5_iface_t *iface)
{
    uct_monarch_rc_iface_t *rc = &iface->super;
    ucs_status_t status;
    int error;

    /* libmlx5 writes to every other register, under a lock that we lack. */
    error = uct_monarch_rc_iface_add_thread_domain(rc);
    if (error != 0) {
        ucs_diag("%s: monarch_x needs a doorbell register of its own: %s",
                 rc->super.port.name, strerror(error));
        return UCS_ERR_UNSUPPORTED;
    }

    status = (rc->tags == NULL) ? uct_monarch_mlx5_add_receive_queues(iface) :
                                  UCS_OK;
    if (status != UCS_OK) {
        return status;
    }

    return uct_monarch_mlx5_add_cq(rc, rc->settings.tx_cq_len - 1,
                                   UCT_MONARCH_MLX5_TX_CQE, &rc->tx.cq,
                                   &iface->tx_cq);
}

static void
uct_monarch_mlx5_copy_reply(void *result, const void *reply, size_t width)
{
    memcpy(result, reply, width);
}

static void
uct_monarch_mlx5_swap_reply32(void *result, const void *reply, size_t width)
{
    uint32_t value = be32toh(*(const __be32 *)reply);

    memcpy(result, &value, sizeof(value));
}

static void
uct_monarch_mlx5_swap_reply64(void *result, const void *reply, size_t width)
{
    uint64_t value = be64toh(*(const __be64 *)reply);

    memcpy(result, &value, sizeof(value));
}

static void
uct_monarch_mlx5_choose_replies(uct_monarch_mlx5_iface_t *iface,
                                const uct_monarch_mlx5_atomics_t *atomics)
{
    iface->take_reply[0] = atomics->swaps[0] ? uct_monarch_mlx5_swap_reply32 :
                                               uct_monarch_mlx5_copy_reply;
    iface->take_reply[1] = atomics->swaps[1] ? uct_monarch_mlx5_swap_reply64 :
                                               uct_monarch_mlx5_copy_reply;
}

ucs_status_t
uct_monarch_mlx5_iface_make(uct_md_h md, uct_worker_h worker,
                            const uct_iface_params_t *params,
                            const uct_monarch_mlx5_config_t *config,
                            const uct_monarch_mlx5_atomics_t *atomics,
                            uct_iface_h *iface_p)
{
    uct_monarch_mlx5_iface_t *iface;
    uct_monarch_rc_iface_t *rc;
    ucs_status_t status;

    iface = ucs_calloc(1, sizeof(*iface), "monarch_x_iface");
    if (iface == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    rc     = &iface->super;
    status = uct_monarch_rc_iface_init(rc, &uct_monarch_mlx5_path, md, worker,
                                       params, &config->super);
    if (status != UCS_OK) {
        return status;
    }

    if (rc->settings.tx_batch) {
        rc->super.super.super.ops.iface_progress =
                uct_monarch_mlx5_progress_tx_batch;
    } else {
        uct_monarch_share_end_batch(&rc->super.share);
    }

    rc->super.share.ring = uct_monarch_mlx5_ring_held;
    rc->super.costs      = &uct_monarch_mlx5_costs;
    rc->has_masked       = rc->has_atomics && atomics->has_masked;
    status               = uct_monarch_rc_tags_open(rc, params);
    if (status == UCS_OK) {
        status = uct_monarch_mlx5_add_queues(iface);
    }

    if (status == UCS_OK) {
        status = uct_monarch_mlx5_probe(iface, config->mmio_mode);
    }

    if ((status == UCS_OK) && config->super.super.tx_share_doorbell) {
        status = uct_monarch_share_start(&rc->super.share);
    }

    if (status == UCS_OK) {
        status = uct_monarch_rc_iface_start(rc, params, &config->super);
    }

    if (status != UCS_OK) {
        uct_monarch_rc_iface_destroy(&rc->super);
        return status;
    }

    uct_monarch_mlx5_choose_replies(iface, atomics);
    *iface_p = &rc->super.super.super;
    return UCS_OK;
}
