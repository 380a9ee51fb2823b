/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/queues.h"
#include "device/error.h"

/* Its CQs have several rings each, of which libefa shows only one. */
#define UCT_MONARCH_EFA_FIRST_GENERATION 0xefa0

/* A queue key with the top bit set is for privileged users. */
#define UCT_MONARCH_SRD_QKEY_MASK 0x7fffffff

/*
 * Twice as long as its queue: callbacks post before entries are returned, and
 * one progress call takes up to a queue's length of them.
 */
static ucs_status_t uct_monarch_srd_cq_open(uct_monarch_srd_iface_t *iface,
                                            uct_monarch_srd_cq_t *cq,
                                            unsigned queue_len)
{
    uct_monarch_device_t *device = iface->super.port.device;

    cq->verbs = ibv_create_cq(
            device->context, 2 * (int)queue_len, &iface->super.watcher.listener,
            iface->has_events ? iface->super.channel : NULL, 0);
    return (cq->verbs != NULL) ?
                   UCS_OK :
                   uct_monarch_call_failed(device, "ibv_create_cq");
}

#ifdef HAVE_EFA_DIRECT
static int uct_monarch_srd_cq_query(const uct_monarch_srd_cq_t *cq,
                                    struct efadv_cq_attr *attr)
{
    return !efadv_query_cq(cq->verbs, attr, sizeof(*attr)) &&
           (attr->entry_size == sizeof(uct_monarch_efa_cqe_t));
}

static void uct_monarch_srd_cq_adopt(uct_monarch_srd_cq_t *cq,
                                     const struct efadv_cq_attr *attr)
{
    cq->ring     = (const void *)attr->buffer;
    cq->end      = cq->ring + attr->num_entries;
    cq->next     = cq->ring;
    cq->phase    = UCT_MONARCH_EFA_CQE_PHASE;
    cq->doorbell = attr->doorbell;
}

/* Takes the rings over from libefa. Returns NULL, or why it cannot. */
static const char *uct_monarch_srd_adopt_rings(uct_monarch_srd_iface_t *iface)
{
    struct efadv_cq_attr send_cq = {0}, recv_cq = {0};
    struct efadv_wq_attr sq = {0}, rq = {0};

    if (iface->super.port.device->attr.vendor_part_id ==
        UCT_MONARCH_EFA_FIRST_GENERATION) {
        return "the device is of the first generation";
    }

    if (efadv_query_qp_wqs(iface->qp, &sq, &rq, sizeof(sq)) ||
        (sq.entry_size != sizeof(uct_monarch_efa_wqe_t)) ||
        (rq.entry_size != sizeof(uct_monarch_efa_receive_t)) ||
        !uct_monarch_srd_cq_query(&iface->tx.cq, &send_cq) ||
        !uct_monarch_srd_cq_query(&iface->rx.cq, &recv_cq) ||
        (iface->has_events && (send_cq.doorbell == NULL))) {
        return "the rings have a format that the plugin does not know";
    }

    uct_monarch_srd_cq_adopt(&iface->tx.cq, &send_cq);
    uct_monarch_srd_cq_adopt(&iface->rx.cq, &recv_cq);
    iface->tx.ring      = (void *)sq.buffer;
    iface->tx.size      = sq.num_entries;
    iface->tx.max_batch = sq.max_batch;
    iface->tx.doorbell  = sq.doorbell;
    iface->rx.ring      = (void *)rq.buffer;
    iface->rx.mask      = rq.num_entries - 1;
    iface->rx.doorbell  = rq.doorbell;
    return NULL;
}
#else
static const char *uct_monarch_srd_adopt_rings(uct_monarch_srd_iface_t *iface)
{
    return "the plugin was built with a libefa that hides the rings";
}
#endif

/*
 * Stores to the device's ring may linger in their own CPU, where the backstop's
 * barrier would not reach them. So a burst waits in the operations, and whoever
 * rings writes it.
 */
static void uct_monarch_srd_ring_held(uct_monarch_share_t *share)
{
    uct_monarch_srd_tx_t *tx =
            &ucs_container_of(share, uct_monarch_srd_iface_t, super.share)->tx;
    unsigned pi    = __atomic_load_n(&tx->burst_pi, __ATOMIC_ACQUIRE);
    unsigned ci    = tx->burst_ci;
    uint32_t index = tx->index;
    unsigned count, offset, end;
    uct_monarch_efa_wqe_t *slot;
    uct_monarch_srd_words_t phase;

    /* The end of the ring gets a doorbell too, so that a lap has one phase. */
    for (; ci != pi; index += count) {
        offset = index & (tx->size - 1);
        count  = ucs_min(ucs_min(pi - ci, tx->max_batch), tx->size - offset);
        slot   = &tx->ring[offset];
        phase  = uct_monarch_srd_phase(tx, index);
        uct_monarch_barrier_before_ring();
        for (end = ci + count; ci != end; ++ci) {
            uct_monarch_srd_write_wqe(
                    slot++, tx->burst[ci % UCT_MONARCH_SHARE_COUNT], phase);
        }

        uct_monarch_srd_announce_sends(tx, index + count);
    }

    tx->burst_ci = ci;
}

ucs_status_t uct_monarch_srd_queues_open(uct_monarch_srd_iface_t *iface,
                                         const uct_monarch_srd_config_t *config)
{
    int direct                         = config->direct;
    uct_monarch_md_t *md               = uct_monarch_srd_md(iface);
    uct_monarch_efa_qp_params_t params = {
            .pd        = md->pd,
            .cap       = {.max_send_wr     = iface->settings.tx_queue_len,
                          .max_recv_wr     = iface->rx.max,
                          .max_send_sge    = 2,
                          .max_recv_sge    = 1,
                          .max_inline_data = iface->tx.max_inline},
            .access    = md->caps.access,
            .qkey      = uct_monarch_random() & UCT_MONARCH_SRD_QKEY_MASK,
            .port_num  = iface->super.port.num,
            .rnr_retry = iface->settings.rnr_retry_count};
    ucs_status_t status;
    const char *why;

    status = uct_monarch_srd_cq_open(iface, &iface->tx.cq,
                                     params.cap.max_send_wr);
    if (status == UCS_OK) {
        status = uct_monarch_srd_cq_open(iface, &iface->rx.cq,
                                         params.cap.max_recv_wr);
    }

    if (status == UCS_OK) {
        params.send_cq = iface->tx.cq.verbs;
        params.recv_cq = iface->rx.cq.verbs;
        iface->qkey    = params.qkey;
        status = uct_monarch_efa_create_qp(&md->device, &params, &iface->qp);
    }

    if (status != UCS_OK) {
        return status;
    }

    iface->qpn = iface->qp->qp_num;
    why        = (direct == UCS_NO) ? NULL : uct_monarch_srd_adopt_rings(iface);
    if (uct_monarch_srd_is_direct(iface)) {
        iface->super.share.ring = uct_monarch_srd_ring_held;
        uct_monarch_share_restart(&iface->super.share);
        return config->super.tx_share_doorbell ?
                       uct_monarch_share_start(&iface->super.share) :
                       UCS_OK;
    }

    /* libefa takes each request as a batch of one. */
    uct_monarch_share_begin_batch(&iface->super.share);
    return (direct != UCS_YES) ?
                   UCS_OK :
                   uct_monarch_bad_setting("DIRECT",
                                           "=yes on %s, but %s; allowed are "
                                           "try, no",
                                           md->device.name, why);
}

void uct_monarch_srd_queues_close(uct_monarch_srd_iface_t *iface)
{
    const uct_monarch_device_t *device = iface->super.port.device;

    uct_monarch_destroy(device, ibv_destroy_qp, iface->qp);
    uct_monarch_destroy(device, ibv_destroy_cq, iface->rx.cq.verbs);
    uct_monarch_destroy(device, ibv_destroy_cq, iface->tx.cq.verbs);
}

void uct_monarch_srd_defer(uct_monarch_srd_iface_t *iface,
                           uct_monarch_srd_op_t *op, unsigned code)
{
    op->code = code;
    uct_monarch_queue_push(&iface->tx.deferred, &op->super.link);
    uct_monarch_iface_attend(&iface->super);
}

void uct_monarch_srd_iface_purge(uct_monarch_srd_iface_t *iface)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    uct_monarch_conn_t *conn;
    uct_monarch_srd_op_t *op;
    unsigned id;

    uct_monarch_iface_break(&iface->super);
    if (iface->is_purged) {
        return;
    }

    iface->is_purged = 1;
    uct_monarch_srd_end_burst(iface);
    if (ibv_modify_qp(iface->qp, &attr, IBV_QP_STATE) != 0) {
        ucs_debug("%s: QP 0x%x would not stop", iface->super.port.name,
                  iface->qpn);
    }

    uct_monarch_iface_lock(&iface->super);
    ucs_list_for_each(conn, &iface->super.conns, list) {
        if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
            uct_monarch_queue_init(&uct_monarch_srd_conn_ep(conn)->journal);
        }

        if ((conn->ep != NULL) && !uct_monarch_conn_has_stopped(conn)) {
            uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_STOPPING);
        }
    }

    uct_monarch_iface_unlock(&iface->super);
    uct_monarch_queue_init(&iface->tx.batch);
    uct_monarch_queue_init(&iface->tx.deferred);
    for (id = 0; id < iface->settings.tx_queue_len; ++id) {
        op = iface->tx.ops[id];
        if ((op->ep != &iface->no_ep) || (op->channel != NULL)) {
            uct_monarch_srd_defer(iface, op, UCT_MONARCH_EFA_FLUSHED);
        }
    }
}

int uct_monarch_srd_has_unread(uct_monarch_srd_iface_t *iface, uint16_t channel)
{
    uct_monarch_srd_cq_t ahead = iface->rx.cq;

    /* libefa shows only the next one. */
    if (!uct_monarch_srd_is_direct(iface)) {
        return uct_monarch_srd_cq_is_ready(&iface->rx.cq, 0);
    }

    while (uct_monarch_srd_cq_is_ready(&ahead, 1)) {
        if ((uint16_t)(uct_monarch_srd_cq_pop(&ahead, 1)->label >> 32) ==
            channel) {
            return 1;
        }
    }

    return 0;
}

void uct_monarch_srd_batch_post(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_tx_t *tx = &iface->tx;
    uct_monarch_srd_op_t *op = uct_monarch_srd_op_of(tx->batch.head);
    uint32_t index, end;

    if (op == NULL) {
        uct_monarch_srd_end_burst(iface);
        return;
    }

    uct_monarch_queue_init(&tx->batch);
    iface->super.share.countdown = 0;
    if (!uct_monarch_srd_is_direct(iface)) {
        if (uct_monarch_srd_verbs_post(iface, op) != 0) {
            uct_monarch_iface_break(&iface->super);
        }

        return;
    }

    for (index = tx->index; op != NULL;) {
        uct_monarch_barrier_before_ring();
        for (end = index + tx->max_batch; (op != NULL) && (index != end);
             ++index) {
            uct_monarch_srd_write_at(tx, index, &op->wqe);
            op = uct_monarch_srd_op_of(op->super.link.next);
        }

        uct_monarch_srd_announce_sends(tx, index);
    }
}

UCS_F_NOINLINE void
uct_monarch_srd_share(uct_monarch_srd_iface_t *iface, size_t length)
{
    uct_monarch_iface_share(&iface->super, &iface->tx, length);
}

void uct_monarch_srd_hold(uct_monarch_srd_iface_t *iface,
                          uct_monarch_srd_op_t *op, size_t length)
{
    if (iface->super.share.mode == UCT_MONARCH_SHARE_NONE) {
        uct_monarch_srd_burst_add(&iface->tx, op);
        uct_monarch_srd_share(iface, length);
        return;
    }

    uct_monarch_queue_push(&iface->tx.batch, &op->super.link);
    if (iface->tx.batchers == 0) {
        uct_monarch_srd_batch_post(iface);
    }
}

void uct_monarch_srd_batch_begin(uct_monarch_srd_iface_t *iface)
{
    ++iface->tx.batchers;
    uct_monarch_srd_end_burst(iface);
    uct_monarch_share_begin_batch(&iface->super.share);
}

void uct_monarch_srd_batch_end(uct_monarch_srd_iface_t *iface)
{
    if (--iface->tx.batchers == 0) {
        uct_monarch_srd_batch_post(iface);
        if (uct_monarch_srd_is_direct(iface)) {
            uct_monarch_share_end_batch(&iface->super.share);
        }
    }
}

ucs_status_t uct_monarch_srd_cq_arm(uct_monarch_srd_cq_t *cq)
{
    int is_direct = (cq->ring != NULL);

    if (is_direct) {
        uct_monarch_srd_ring(cq->doorbell, UCT_MONARCH_EFA_CQ_ARM | cq->events |
                                                   (uint16_t)cq->index);
    } else if (ibv_req_notify_cq(cq->verbs, 0) != 0) {
        return UCS_ERR_IO_ERROR;
    }

    return uct_monarch_srd_cq_is_ready(cq, is_direct) ? UCS_ERR_BUSY : UCS_OK;
}

void uct_monarch_srd_cq_count_event(uct_monarch_iface_t *base_iface,
                                    struct ibv_cq *verbs)
{
    uct_monarch_srd_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_srd_iface_t);
    uct_monarch_srd_cq_t *cq =
            (verbs == iface->tx.cq.verbs) ? &iface->tx.cq : &iface->rx.cq;

    cq->events += 1u << UCT_MONARCH_EFA_CQ_EVENTS_SHIFT;
    cq->events &= ~UCT_MONARCH_EFA_CQ_ARM;
}
