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
    cq->size     = attr->num_entries;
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
    iface->tx.ring          = (void *)sq.buffer;
    iface->tx.size          = sq.num_entries;
    iface->tx.max_batch     = sq.max_batch;
    iface->tx.ring_doorbell = sq.doorbell;
    iface->tx.doorbell      = sq.doorbell;
    iface->rx.ring          = (void *)rq.buffer;
    iface->rx.mask          = rq.num_entries - 1;
    iface->rx.doorbell      = rq.doorbell;
    return NULL;
}
#else
static const char *uct_monarch_srd_adopt_rings(uct_monarch_srd_iface_t *iface)
{
    return "the plugin was built with a libefa that hides the rings";
}
#endif

ucs_status_t
uct_monarch_srd_queues_open(uct_monarch_srd_iface_t *iface, int direct)
{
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
    return ((why == NULL) || (direct != UCS_YES)) ?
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
    if (ibv_modify_qp(iface->qp, &attr, IBV_QP_STATE) != 0) {
        ucs_debug("%s: QP 0x%x would not stop", iface->super.port.name,
                  iface->qpn);
    }

    uct_monarch_iface_lock(&iface->super);
    ucs_list_for_each(conn, &iface->super.conns, list) {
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
    const uct_monarch_efa_cqe_t *cqe;

    /* libefa shows only the next one. */
    if (!uct_monarch_srd_is_direct(iface)) {
        return uct_monarch_srd_cq_peek(&iface->rx.cq, 0) != NULL;
    }

    while (((cqe = uct_monarch_srd_cq_peek(&ahead, 1)) != NULL) &&
           ((uint16_t)(cqe->label >> 32) != channel)) {
        uct_monarch_srd_cq_pop(&ahead, 1);
    }

    return cqe != NULL;
}

void uct_monarch_srd_batch_post(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_tx_t *tx = &iface->tx;
    uct_monarch_srd_op_t *op = uct_monarch_srd_op_of(tx->batch.head);
    unsigned count;

    uct_monarch_queue_init(&tx->batch);
    if ((op != NULL) && !uct_monarch_srd_is_direct(iface)) {
        if (uct_monarch_srd_verbs_post(iface, op) != 0) {
            uct_monarch_iface_break(&iface->super);
        }

        return;
    }

    while (op != NULL) {
        uct_monarch_barrier_register();
        for (count = 0; (op != NULL) && (count < tx->max_batch); ++count) {
            uct_monarch_srd_write_wqe(tx, &op->wqe);
            op = uct_monarch_srd_op_of(op->super.link.next);
        }

        uct_monarch_barrier_register();
        uct_monarch_srd_ring(tx->ring_doorbell, (uint16_t)tx->index);
    }
}

ssize_t uct_monarch_srd_batch_add(uct_monarch_srd_iface_t *iface,
                                  uct_monarch_srd_op_t *op, ssize_t result)
{
    uct_monarch_queue_push(&iface->tx.batch, &op->super.link);
    if (iface->tx.batchers == 0) {
        uct_monarch_srd_batch_post(iface);
    }

    return result;
}

void uct_monarch_srd_batch_begin(uct_monarch_srd_iface_t *iface)
{
    ++iface->tx.batchers;
    iface->tx.doorbell = NULL;
}

void uct_monarch_srd_batch_end(uct_monarch_srd_iface_t *iface)
{
    if (--iface->tx.batchers == 0) {
        iface->tx.doorbell = iface->tx.ring_doorbell;
        uct_monarch_srd_batch_post(iface);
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

    return (uct_monarch_srd_cq_peek(cq, is_direct) != NULL) ? UCS_ERR_BUSY :
                                                              UCS_OK;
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
