/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/complete.h"
#include "base/resume.h"
#include "srd/channel.h"
#include "srd/failure.h"
#include "srd/flush.h"
#include "srd/gate.h"
#include "srd/resume.h"

#include <poll.h>

/* Seconds in which a working device ends any request, if only by a time-out. */
#define UCT_MONARCH_SRD_DRAIN_TIMEOUT 60.0

static void
uct_monarch_srd_repost(uct_monarch_srd_iface_t *iface, uct_monarch_srd_op_t *op)
{
    uct_monarch_srd_post(iface, op, op->wqe.flags);

    /* Its pending requests may have waited for room, which others have made. */
    uct_monarch_pending_schedule(&op->ep->super);
}

static void uct_monarch_srd_post_next_part(uct_monarch_srd_iface_t *iface,
                                           uct_monarch_srd_op_t *op)
{
    uct_monarch_efa_wqe_t *wqe = &op->wqe;
    uint32_t length            = ucs_min(op->remaining, iface->tx.max_rdma);

    wqe->local.address += wqe->local.length;
    wqe->remote.address += wqe->remote.length;
    wqe->local.length  = length;
    wqe->remote.length = length;
    op->remaining -= length;
    if (op->remaining == 0) {
        op->kind = UCT_MONARCH_SRD_OP_ZCOPY;
    }

    uct_monarch_srd_repost(iface, op);
}

/*
 * The status for the user: only the first request to fail tells why. It is
 * UCS_INPROGRESS for one that is kept for a resume.
 */
static ucs_status_t
uct_monarch_srd_op_status(uct_monarch_srd_op_t *op, unsigned code)
{
    static const char *const names[] = {[UCT_MONARCH_EFA_SEND]  = "a send",
                                        [UCT_MONARCH_EFA_READ]  = "a read",
                                        [UCT_MONARCH_EFA_WRITE] = "a write"};
    uct_monarch_failure_t failure;

    if (uct_monarch_conn_has_stopped(&op->ep->conn)) {
        return (code == UCT_MONARCH_SRD_GIVEN_UP) ?
                       op->ep->conn.failure.status :
                       UCS_ERR_CANCELED;
    } else if (code == UCT_MONARCH_EFA_OK) {
        uct_monarch_resume_succeed(&op->ep->conn);
        return UCS_OK;
    }

    failure = uct_monarch_srd_failure_of(
            names[op->wqe.flags & UCT_MONARCH_EFA_OPCODE], code);
    if (uct_monarch_srd_journal_keep(op, code, &failure)) {
        return UCS_INPROGRESS;
    }

    uct_monarch_conn_stop(&op->ep->conn, &failure);
    return failure.status;
}

static void uct_monarch_srd_end_op(uct_monarch_srd_iface_t *iface,
                                   uct_monarch_srd_op_t *op,
                                   ucs_status_t status)
{
    uct_monarch_srd_ep_t *ep     = op->ep;
    uct_monarch_buffer_t *buffer = op->buffer;
    unsigned kind                = op->kind;
    uct_completion_t *comp =
            (kind >= UCT_MONARCH_SRD_OP_ZCOPY) ? op->comp : NULL;

    ++ep->available;
    uct_monarch_srd_op_release(iface, op);
    uct_monarch_srd_flushes_count(ep, op->stamp.epoch);
    uct_monarch_srd_ep_update_gate(ep);
    uct_monarch_pending_schedule(&ep->super);
    iface->tx.num_internal -= (ep->conn.ep == NULL);
    if (uct_monarch_conn_has_stopped(&ep->conn) &&
        (uct_monarch_srd_in_flight(ep) == 0)) {
        uct_monarch_conn_notify(&ep->conn, UCT_MONARCH_CONN_EVENT_QUEUE);
    }

    /* The callbacks may take `op` for another operation. */
    if ((kind == UCT_MONARCH_SRD_OP_UNPACK) && (status == UCS_OK)) {
        op->unpack(op->arg, uct_monarch_srd_buffer_data(buffer),
                   op->wqe.local.length);
    }

    if ((kind == UCT_MONARCH_SRD_OP_UNPACK) ||
        (kind == UCT_MONARCH_SRD_OP_BUFFER)) {
        uct_monarch_pool_put(buffer);
    }

    if (comp != NULL) {
        uct_monarch_invoke_completion(comp, status);
    }

    uct_monarch_srd_flushes_run(ep);
}

void uct_monarch_srd_complete_slow(uct_monarch_srd_iface_t *iface,
                                   uct_monarch_srd_op_t *op, unsigned code)
{
    uct_monarch_srd_channel_t *channel = op->channel;
    int is_wanted = !uct_monarch_conn_has_stopped(&op->ep->conn);
    ucs_status_t status;

    if (channel != NULL) {
        op->channel = NULL;
        uct_monarch_srd_op_release(iface, op);
        uct_monarch_srd_grant_ended(iface, channel, code);
    } else if (is_wanted && (code == UCT_MONARCH_EFA_NOT_READY)) {
        ++iface->counters.resent;
        uct_monarch_srd_repost(iface, op);
    } else if (is_wanted && (code == UCT_MONARCH_EFA_OK) &&
               (op->kind == UCT_MONARCH_SRD_OP_PART)) {
        uct_monarch_srd_post_next_part(iface, op);
    } else if ((status = uct_monarch_srd_op_status(op, code)) !=
               UCS_INPROGRESS) {
        uct_monarch_srd_end_op(iface, op, status);
    }
}

unsigned uct_monarch_srd_complete_deferred(uct_monarch_srd_iface_t *iface,
                                           const uct_monarch_srd_ep_t *ep)
{
    ucs_queue_head_t *queue = &iface->tx.deferred;
    uct_monarch_srd_op_t *op;
    ucs_queue_iter_t iter;
    unsigned count;

    /* From the head each time, since a callback may get here too. */
    for (count = 0;; ++count) {
        iter = &queue->head;
        while ((*iter != NULL) && (ep != NULL) &&
               (uct_monarch_srd_op_of(*iter)->ep != ep)) {
            iter = &(*iter)->next;
        }

        if (*iter == NULL) {
            return count;
        }

        op = uct_monarch_srd_op_of(uct_monarch_queue_del(queue, iter));
        uct_monarch_srd_complete_slow(iface, op, op->code);
    }
}

static int uct_monarch_srd_has_user_ops(const uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_op_t **op = uct_monarch_srd_ep_iface(ep)->tx.ops;
    unsigned left;

    for (left = uct_monarch_srd_in_flight(ep); left > 0; ++op) {
        if ((*op)->ep != ep) {
            continue;
        } else if ((*op)->kind >= UCT_MONARCH_SRD_OP_ZCOPY) {
            return 1;
        }

        --left;
    }

    return 0;
}

/* The callbacks of other endpoints are not for this caller to run. */
static void uct_monarch_srd_defer_all(uct_monarch_srd_iface_t *iface)
{
    int is_direct = uct_monarch_srd_is_direct(iface);
    const uct_monarch_efa_cqe_t *cqe;

    while (uct_monarch_srd_cq_is_ready(&iface->tx.cq, is_direct)) {
        cqe = uct_monarch_srd_cq_pop(&iface->tx.cq, is_direct);
        uct_monarch_srd_defer(iface, iface->tx.ops[cqe->id], cqe->status);
        uct_monarch_srd_cq_return(&iface->tx.cq);
    }
}

void uct_monarch_srd_await_user_ops(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    double deadline = uct_monarch_now() + UCT_MONARCH_SRD_DRAIN_TIMEOUT;

    while (uct_monarch_srd_has_user_ops(ep)) {
        if (uct_monarch_iface_is_broken(&iface->super) ||
            (uct_monarch_now() >= deadline)) {
            uct_monarch_srd_iface_purge(iface);
        } else {
            uct_monarch_srd_batch_post(iface);
            uct_monarch_srd_defer_all(iface);
        }

        if (uct_monarch_srd_complete_deferred(iface, ep) == 0) {
            poll(NULL, 0, 1);
        }
    }
}
