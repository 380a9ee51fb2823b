/* SPDX-License-Identifier: BSD-3-Clause */

/* Completions and receives through libibverbs. */

#include "rc/conn/credits.h"
#include "rc/uct/progress.h"
#include "rc/verbs/verbs.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_verbs_sent(uct_monarch_rc_iface_t *iface, uint64_t id)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_find(
            iface, id >> UCT_MONARCH_VERBS_ID_QPN_SHIFT);

    if (ucs_likely(conn != NULL)) {
        uct_monarch_rc_retire(iface, conn, id, UCS_OK);
    }
}

static UCT_MONARCH_COLD void
uct_monarch_verbs_send_failed(uct_monarch_rc_iface_t *iface, uint64_t id,
                              enum ibv_wc_status status, unsigned vendor_code)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_find(
            iface, id >> UCT_MONARCH_VERBS_ID_QPN_SHIFT);

    if (conn != NULL) {
        uct_monarch_rc_send_failed(
                conn,
                &(uct_monarch_rc_error_t){
                        .start  = id - 1,
                        .end    = id,
                        .opcode = (uint8_t)(id >>
                                            UCT_MONARCH_VERBS_ID_OPCODE_SHIFT),
                        .is_grant =
                                (id >> UCT_MONARCH_VERBS_ID_GRANT_SHIFT) & 1,
                        .status      = status,
                        .vendor_code = vendor_code});
    }
}

/* A poll of the extended CQ has started, and found a completion. */
static UCS_F_NOINLINE unsigned
uct_monarch_verbs_take_sends(uct_monarch_verbs_iface_t *iface)
{
    struct ibv_cq_ex *cq = iface->tx_cq;
    unsigned left        = iface->super.settings.tx_max_poll;
    int has_next;
    uint64_t id;

    do {
        if (ucs_unlikely(cq->status != IBV_WC_SUCCESS)) {
            uct_monarch_verbs_send_failed(&iface->super, cq->wr_id, cq->status,
                                          ibv_wc_read_vendor_err(cq));
            has_next = (--left > 0) && (ibv_next_poll(cq) == 0);
            continue;
        }

        /* A success says all that earlier ones of its queue pair do. */
        do {
            id       = cq->wr_id;
            has_next = (--left > 0) && (ibv_next_poll(cq) == 0);
        } while (has_next && (cq->status == IBV_WC_SUCCESS) &&
                 !((cq->wr_id ^ id) >> UCT_MONARCH_VERBS_ID_QPN_SHIFT));

        uct_monarch_verbs_sent(&iface->super, id);
    } while (has_next);

    ibv_end_poll(cq);
    uct_monarch_rc_polled(&iface->super);
    return iface->super.settings.tx_max_poll - left;
}

static UCS_F_NOINLINE unsigned
uct_monarch_verbs_take_send_wcs(uct_monarch_verbs_iface_t *iface, int count)
{
    const struct ibv_wc *wc;

    ucs_carray_for_each(wc, iface->wc, count)
    {
        if (ucs_likely(wc->status == IBV_WC_SUCCESS)) {
            uct_monarch_verbs_sent(&iface->super, wc->wr_id);
        } else {
            uct_monarch_verbs_send_failed(&iface->super, wc->wr_id, wc->status,
                                          wc->vendor_err);
        }
    }

    uct_monarch_rc_polled(&iface->super);
    return count;
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_verbs_poll_sends(uct_monarch_verbs_iface_t *iface, int is_extended)
{
    int count;

    if (is_extended) {
        return (ibv_start_poll(iface->tx_cq, &iface->tx_poll_attr) == 0) ?
                       uct_monarch_verbs_take_sends(iface) :
                       0;
    }

    count = ibv_poll_cq(iface->super.tx.cq, iface->super.settings.tx_max_poll,
                        iface->wc);
    return (count > 0) ? uct_monarch_verbs_take_send_wcs(iface, count) : 0;
}

unsigned uct_monarch_verbs_poll_tx(uct_monarch_rc_iface_t *rc_iface)
{
    uct_monarch_verbs_iface_t *iface = uct_monarch_verbs_iface(rc_iface);

    return uct_monarch_verbs_poll_sends(iface, iface->tx_cq != NULL);
}

/* The same for receives. No handler may run before the poll has ended. */
static UCS_F_NOINLINE unsigned
uct_monarch_verbs_take_receives(uct_monarch_verbs_iface_t *iface)
{
    uct_monarch_verbs_arrival_t *first = iface->arrivals + iface->num_arrivals;
    uct_monarch_verbs_arrival_t *arrival = first;
    uct_monarch_verbs_arrival_t *end =
            arrival + iface->super.settings.rx_max_poll;
    struct ibv_cq_ex *cq = iface->rx_cq;

    do {
        arrival->message = (void *)(uintptr_t)cq->wr_id;
        if (ucs_unlikely(cq->status != IBV_WC_SUCCESS)) {
            arrival->status      = cq->status;
            arrival->qpn         = ibv_wc_read_qp_num(cq);
            arrival->vendor_code = ibv_wc_read_vendor_err(cq);
            arrival->word        = UCT_MONARCH_VERBS_NO_WORD;
            continue;
        }

        arrival->length = ibv_wc_read_byte_len(cq);
        arrival->word   = (ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM) ?
                                  le32toh(ibv_wc_read_imm_data(cq)) :
                                  UCT_MONARCH_VERBS_NO_WORD;
        if (ucs_unlikely(arrival->word >= iface->plain_words)) {
            arrival->qpn    = ibv_wc_read_qp_num(cq);
            arrival->status = IBV_WC_SUCCESS;
        }
    } while ((++arrival < end) && (ibv_next_poll(cq) == 0));

    ibv_end_poll(cq);
    iface->num_arrivals += arrival - first;
    return arrival - first;
}

static UCS_F_NOINLINE unsigned
uct_monarch_verbs_take_receive_wcs(uct_monarch_verbs_iface_t *iface, int count)
{
    uct_monarch_verbs_arrival_t *arrival =
            iface->arrivals + iface->num_arrivals;
    const struct ibv_wc *wc;

    ucs_carray_for_each(wc, iface->wc, count)
    {
        *arrival++ = (uct_monarch_verbs_arrival_t){
                .message     = (void *)(uintptr_t)wc->wr_id,
                .length      = wc->byte_len,
                .word        = ((wc->status == IBV_WC_SUCCESS) &&
                         (wc->wc_flags & IBV_WC_WITH_IMM)) ?
                                       le32toh(wc->imm_data) :
                                       UCT_MONARCH_VERBS_NO_WORD,
                .qpn         = wc->qp_num,
                .status      = wc->status,
                .vendor_code = wc->vendor_err};
    }

    iface->num_arrivals += count;
    return count;
}

/* Adds to the arrivals, and returns how many. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_verbs_collect(uct_monarch_verbs_iface_t *iface, int is_extended)
{
    int count;

    if (is_extended) {
        return (ibv_start_poll(iface->rx_cq, &iface->rx_poll_attr) == 0) ?
                       uct_monarch_verbs_take_receives(iface) :
                       0;
    }

    count = ibv_poll_cq(iface->super.rx.cq, iface->super.settings.rx_max_poll,
                        iface->wc);
    return (count > 0) ? uct_monarch_verbs_take_receive_wcs(iface, count) : 0;
}

unsigned uct_monarch_verbs_post_receives(uct_monarch_rc_iface_t *iface,
                                         uct_monarch_rc_qp_t *qp,
                                         unsigned count)
{
    uct_monarch_receiver_t *receiver = &iface->super.receiver;
    unsigned posted;
    void *message;

    for (posted = 0; posted < count; ++posted) {
        /* A queue pair that is still connecting may be on another thread. */
        message = (qp == NULL) ?
                          uct_monarch_receiver_get(receiver) :
                          uct_monarch_receiver_message(
                                  receiver,
                                  uct_monarch_pool_get_shared(&receiver->pool));
        if ((message == NULL) ||
            !uct_monarch_rc_post_receive(iface, qp, message)) {
            break;
        }
    }

    return posted;
}

static UCS_F_NOINLINE void
uct_monarch_verbs_post_batch(uct_monarch_verbs_iface_t *iface)
{
    struct ibv_recv_wr *bad = NULL;

    iface->vacant = iface->batch;
    if (ucs_likely(!ibv_post_srq_recv(iface->super.rx.srq, &iface->batch->wr,
                                      &bad))) {
        return;
    }

    /* The next request for credits will try to make up for these. */
    for (; bad != NULL; bad = bad->next) {
        --iface->super.rx.posted;
        uct_monarch_pool_put(uct_monarch_receiver_buffer(
                &iface->super.super.receiver, (void *)(uintptr_t)bad->wr_id));
    }
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_verbs_repost(uct_monarch_verbs_iface_t *iface, void *message)
{
    uct_monarch_verbs_receive_t *receive = iface->vacant;

    receive->wr.wr_id = (uintptr_t)message;
    receive->sge.addr = (uintptr_t)message;
    receive->sge.lkey =
            uct_monarch_receiver_buffer(&iface->super.super.receiver, message)
                    ->lkey;
    iface->vacant = (uct_monarch_verbs_receive_t *)receive->wr.next;
    if (ucs_unlikely(iface->vacant == NULL)) {
        uct_monarch_verbs_post_batch(iface);
    }
}

static UCS_F_NOINLINE void
uct_monarch_verbs_repost_own(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                             void *message)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_find(iface, qpn);

    if ((conn == NULL) || uct_monarch_conn_has_stopped(&conn->super) ||
        conn->txq.qp->is_stopped) {
        uct_monarch_pool_put_shared(
                uct_monarch_receiver_buffer(&iface->super.receiver, message));
    } else if (uct_monarch_rc_post_receive(iface, conn->txq.qp, message)) {
        return;
    } else {
        uct_monarch_rc_handle_failure(conn, "posting a receive",
                                      IBV_WC_GENERAL_ERR, 0);
    }

    __atomic_sub_fetch(&iface->rx.posted, 1, __ATOMIC_RELAXED);
    if ((conn != NULL) && (--conn->txq.qp->receives == 0)) {
        uct_monarch_conn_notify(&conn->super, UCT_MONARCH_CONN_EVENT_QUEUE);
    }
}

/* Returns whether there is a message to deliver. */
static UCS_F_NOINLINE int
uct_monarch_verbs_inspect(uct_monarch_rc_iface_t *iface,
                          const uct_monarch_verbs_arrival_t *arrival)
{
    if (arrival->status != IBV_WC_SUCCESS) {
        uct_monarch_rc_receive_failed(iface, arrival->qpn, arrival->status,
                                      arrival->vendor_code);
        return 0;
    }

    return uct_monarch_rc_credits_receive(iface, arrival->qpn, arrival->word,
                                          arrival->length);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_verbs_deliver(uct_monarch_verbs_iface_t *iface, unsigned count,
                          int has_srq)
{
    uct_monarch_receiver_t *receiver = &iface->super.super.receiver;
    const uct_am_handler_t *handlers = receiver->handlers;
    const uct_monarch_verbs_arrival_t *arrival;
    void *message;

    ucs_carray_for_each(arrival, iface->arrivals, count)
    {
        message = arrival->message;
        if ((ucs_likely(arrival->word < UCT_AM_ID_MAX) ||
             uct_monarch_verbs_inspect(&iface->super, arrival)) &&
            uct_monarch_receiver_deliver(
                    receiver,
                    &handlers[arrival->word & UCT_MONARCH_RC_WORD_ID_MASK],
                    message, arrival->length)) {
            message = uct_monarch_receiver_replace(receiver, message);
        }

        if (has_srq) {
            uct_monarch_verbs_repost(iface, message);
        } else {
            uct_monarch_verbs_repost_own(&iface->super, arrival->qpn, message);
        }
    }
}

/* Returns whether the arrivals can take those of another poll. */
static int uct_monarch_verbs_reserve_arrivals(uct_monarch_verbs_iface_t *iface)
{
    unsigned size = (2 * iface->num_arrivals) + UCT_MONARCH_RC_MAX_POLL;
    uct_monarch_verbs_arrival_t *arrivals;

    if (iface->num_arrivals + UCT_MONARCH_RC_MAX_POLL <= iface->max_arrivals) {
        return 1;
    }

    arrivals = ucs_realloc(iface->arrivals, size * sizeof(*arrivals),
                           "monarch_v_arrivals");
    if (arrivals != NULL) {
        iface->arrivals     = arrivals;
        iface->max_arrivals = size;
    }

    return arrivals != NULL;
}

/* The provider drops a queue pair's completions as it resets or destroys it. */
void uct_monarch_verbs_save_rx(uct_monarch_rc_iface_t *rc_iface)
{
    uct_monarch_verbs_iface_t *iface = uct_monarch_verbs_iface(rc_iface);

    while (uct_monarch_verbs_reserve_arrivals(iface) &&
           (uct_monarch_verbs_collect(iface, iface->rx_cq != NULL) > 0)) {
    }

    if ((iface->num_arrivals > 0) &&
        uct_monarch_iface_may_receive(&rc_iface->super)) {
        uct_monarch_iface_attend(&rc_iface->super);
    }
}

int uct_monarch_verbs_detach_rx(uct_monarch_rc_iface_t *rc_iface,
                                uct_monarch_rc_qp_t *qp)
{
    uct_monarch_verbs_iface_t *iface = uct_monarch_verbs_iface(rc_iface);
    uct_monarch_verbs_arrival_t *arrival, *kept;
    int has_srq = (rc_iface->rx.srq != NULL);

    uct_monarch_verbs_save_rx(rc_iface);
    if (!uct_monarch_verbs_reserve_arrivals(iface)) {
        return 0;
    }

    kept = iface->arrivals;
    ucs_carray_for_each(arrival, iface->arrivals, iface->num_arrivals)
    {
        if ((arrival->word >= iface->plain_words) &&
            (arrival->qpn == qp->verbs->qp_num)) {
            arrival->qpn = 0;
            qp->receives -= !has_srq;
            if (!has_srq && (arrival->status != IBV_WC_SUCCESS)) {
                __atomic_sub_fetch(&rc_iface->rx.posted, 1, __ATOMIC_RELAXED);
                uct_monarch_pool_put_shared(uct_monarch_receiver_buffer(
                        &rc_iface->super.receiver, arrival->message));
                continue;
            }
        }

        *kept++ = *arrival;
    }

    iface->num_arrivals = kept - iface->arrivals;
    return 1;
}

static UCS_F_NOINLINE unsigned
uct_monarch_verbs_work(uct_monarch_verbs_iface_t *iface, unsigned sends)
{
    unsigned count = uct_monarch_iface_may_receive(&iface->super.super) ?
                             iface->num_arrivals :
                             0;

    /* A handler may arm the iface, which leaves the array alone meanwhile. */
    if (count > 0) {
        if (iface->super.rx.srq != NULL) {
            uct_monarch_verbs_deliver(iface, count, 1);
        } else {
            uct_monarch_verbs_deliver(iface, count, 0);
        }

        iface->num_arrivals = 0;
    }

    return uct_monarch_rc_progress_end(&iface->super, count + sends);
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_verbs_progress(uct_iface_h tl_iface, int is_extended)
{
    uct_monarch_verbs_iface_t *iface =
            uct_monarch_verbs_iface(uct_monarch_rc_iface(tl_iface));
    unsigned sends;

    if (!uct_monarch_iface_try_enter(&iface->super.super)) {
        return 0;
    }

    if (ucs_likely(iface->num_arrivals == 0)) {
        uct_monarch_verbs_collect(iface, is_extended);
    }

    sends = uct_monarch_verbs_poll_sends(iface, is_extended);
    if (sends > 0) {
        return uct_monarch_verbs_work(iface, sends);
    } else if (iface->num_arrivals |
               uct_monarch_iface_needs_attention(&iface->super.super)) {
        return uct_monarch_verbs_work(iface, 0);
    }

    uct_monarch_iface_set_depth(&iface->super.super, 0);
    return 0;
}

static unsigned uct_monarch_verbs_progress_extended(uct_iface_h iface)
{
    return uct_monarch_verbs_progress(iface, 1);
}

unsigned uct_monarch_verbs_progress_classic(uct_iface_h iface)
{
    return uct_monarch_verbs_progress(iface, 0);
}

ucs_status_t uct_monarch_verbs_poll_init(uct_monarch_verbs_iface_t *iface)
{
    unsigned size = ucs_max(
            ucs_min(iface->super.rx.max / 4, UCT_MONARCH_VERBS_BATCH), 1);
    uct_monarch_verbs_receive_t *receive;

    ucs_carray_for_each(receive, iface->batch, size)
    {
        receive->wr.next    = &receive[1].wr;
        receive->wr.sg_list = &receive->sge;
        receive->wr.num_sge = 1;
        receive->sge.length = uct_monarch_rc_iface_receive_size(&iface->super);
    }

    iface->batch[size - 1].wr.next = NULL;
    iface->vacant                  = iface->batch;
    iface->plain_words = (iface->super.rx.srq != NULL) ? UCT_AM_ID_MAX : 0;
    if (iface->rx_cq != NULL) {
        iface->super.super.super.super.ops.iface_progress =
                uct_monarch_verbs_progress_extended;
    }

    return uct_monarch_verbs_reserve_arrivals(iface) ? UCS_OK :
                                                       UCS_ERR_NO_MEMORY;
}

ucs_status_t uct_monarch_verbs_arm(uct_monarch_rc_iface_t *rc_iface,
                                   int all_sends, int receives)
{
    uct_monarch_verbs_iface_t *iface = uct_monarch_verbs_iface(rc_iface);

    /* A device that refuses has failed, which its own event tells. */
    uct_monarch_iface_drain_events(&rc_iface->super, NULL);
    ibv_req_notify_cq(rc_iface->tx.cq, !all_sends);
    if (receives) {
        ibv_req_notify_cq(rc_iface->rx.cq, 0);
    }

    /* Verbs promises an event only for completions that come later. */
    if (uct_monarch_verbs_poll_tx(rc_iface) > 0) {
        uct_monarch_iface_attend(&rc_iface->super);
    }

    if (receives && (iface->num_arrivals == 0)) {
        uct_monarch_verbs_collect(iface, iface->rx_cq != NULL);
    }

    return (receives && (iface->num_arrivals > 0)) ? UCS_ERR_BUSY : UCS_OK;
}
