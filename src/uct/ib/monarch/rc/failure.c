/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How a queue pair ends, by failure or by its user's wish. It goes to the error
 * state; its requests drain; its endpoint hears of it; and once the NIC is done
 * with its receives too, it is destroyed.
 */

#include "device/error.h"
#include "rc/batch.h"
#include "rc/complete.h"
#include "rc/handshake.h"
#include "rc/iface.h"
#include "rc/loop.h"
#include "rc/split.h"

#include <poll.h>

/* Seconds to wait for completions and events that a sick device never sends. */
#define UCT_MONARCH_RC_DRAIN_TIMEOUT   10.0
#define UCT_MONARCH_RC_RELEASE_TIMEOUT 0.1

static void uct_monarch_rc_qp_enlist(uct_monarch_rc_qp_t *qp)
{
    if (ucs_list_is_empty(&qp->stopping)) {
        ucs_list_add_tail(&qp->iface->stopping, &qp->stopping);
    }

    uct_monarch_iface_attend(&qp->iface->super);
}

void uct_monarch_rc_qp_fail(uct_monarch_rc_qp_t *qp,
                            const uct_monarch_rc_failure_t *failure)
{
    if (!uct_monarch_rc_qp_has_failed(qp)) {
        qp->failure = *failure;
        uct_monarch_rc_qp_enlist(qp);
        if (qp->ep != NULL) {
            uct_monarch_rc_ep_update_gate(qp->ep);
        }
    }
}

void uct_monarch_rc_qp_blame(uct_monarch_rc_qp_t *qp, const char *operation,
                             enum ibv_wc_status status, unsigned vendor_code)
{
    uct_monarch_rc_failure_t failure = {.status = uct_monarch_wc_status(status),
                                        .cause  = uct_monarch_wc_cause(status),
                                        .operation   = operation,
                                        .wc_status   = status,
                                        .vendor_code = vendor_code};

    if (status == IBV_WC_WR_FLUSH_ERR) {
        failure.status = UCS_ERR_IO_ERROR;
    } else if (qp->failure.cause == uct_monarch_wc_cause(IBV_WC_WR_FLUSH_ERR)) {
        /* An event or a flushed receive came first, and told less. */
        qp->failure = failure;
    }

    uct_monarch_rc_qp_fail(qp, &failure);
    uct_monarch_iface_attend(&qp->iface->super);
}

void uct_monarch_rc_qp_refused(uct_monarch_rc_qp_t *qp, int error)
{
    ++qp->lost;
    uct_monarch_rc_qp_fail(qp, &(uct_monarch_rc_failure_t){
                                       .status = UCS_ERR_IO_ERROR,
                                       .cause = "a request could not be posted",
                                       .error = error});
}

static void uct_monarch_rc_qp_set_deadline(uct_monarch_rc_qp_t *qp)
{
    qp->deadline = uct_monarch_now() + UCT_MONARCH_RC_DRAIN_TIMEOUT;
}

/* Buffers are handed back on the strength of this, so it is tried twice. */
static void
uct_monarch_rc_qp_to_error(const uct_monarch_rc_qp_t *qp, struct ibv_qp *verbs)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    unsigned tries =
            ((verbs != NULL) && (verbs->state != IBV_QPS_RESET)) ? 2 : 0;

    while ((tries-- > 0) && ibv_modify_qp(verbs, &attr, IBV_QP_STATE)) {
        ucs_debug("%s: QP 0x%x would not stop", qp->iface->super.port.name,
                  verbs->qp_num);
    }
}

static void uct_monarch_rc_qp_halt(uct_monarch_rc_qp_t *qp)
{
    if (qp->is_halted) {
        return;
    }

    uct_monarch_rc_batch_end(qp->iface);
    qp->is_halted = 1;
    uct_monarch_rc_qp_set_deadline(qp);

    /* The peer must not close its end while this one is still sending. */
    pthread_mutex_lock(&qp->iface->super.lock);
    uct_monarch_rc_qp_to_error(qp, qp->verbs);
    uct_monarch_rc_qp_to_error(qp, qp->twin.verbs);
    uct_monarch_rc_handshake_forget(qp);
    pthread_mutex_unlock(&qp->iface->super.lock);

    uct_monarch_rc_loop_abort(qp);
    uct_monarch_rc_split_abort(qp);
    uct_monarch_rc_qp_owe(qp, uct_monarch_rc_qp_is_silent(qp) ?
                                      UCT_MONARCH_RC_OWES_MARKER :
                                      0);
}

void uct_monarch_rc_qp_cancel(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_qp_fail(
            qp, &(uct_monarch_rc_failure_t){.status = UCS_ERR_CANCELED,
                                            .cause  = "it was invalidated"});
    uct_monarch_rc_qp_halt(qp);
}

static int uct_monarch_rc_qp_has_callbacks(const uct_monarch_rc_qp_t *qp)
{
    uct_monarch_buffer_t *op = qp->ops;

    while ((op != NULL) &&
           (uct_monarch_rc_op_of(op)->kind == UCT_MONARCH_RC_OP_BUFFER)) {
        op = op->next;
    }

    return op != NULL;
}

void uct_monarch_rc_qp_release(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    double deadline;

    qp->ep        = NULL;
    qp->is_waited = 0;
    uct_monarch_rc_qp_cancel(qp);
    uct_monarch_rc_qp_enlist(qp);
    uct_monarch_rc_qp_set_deadline(qp);

    /* The error state flushes requests at once, unless the device is sick. */
    deadline = uct_monarch_now() + UCT_MONARCH_RC_RELEASE_TIMEOUT;
    while (uct_monarch_rc_qp_has_callbacks(qp) &&
           (uct_monarch_rc_qp_in_flight(qp) > 0) &&
           (uct_monarch_now() < deadline)) {
        if (iface->path->poll_tx(iface) == 0) {
            poll(NULL, 0, 1);
        }
    }

    if (uct_monarch_rc_qp_has_callbacks(qp) || (qp->twin.verbs != NULL)) {
        uct_monarch_rc_abandon(qp);
    }

    uct_monarch_rc_tell_of(qp);
}

void uct_monarch_rc_qp_describe(const uct_monarch_rc_qp_t *qp,
                                const uct_monarch_rc_failure_t *failure,
                                ucs_string_buffer_t *strb)
{
    const uct_monarch_port_t *port = &qp->iface->super.port;
    char text[UCT_MONARCH_ADDRESS_TEXT];

    ucs_string_buffer_appendf(strb, "%s: connection from %s QP 0x%x",
                              port->name,
                              uct_monarch_address_str(&port->address, text),
                              (qp->verbs != NULL) ? qp->verbs->qp_num : 0);
    if (qp->peer.port.flags != 0) {
        ucs_string_buffer_appendf(strb, " to %s QP 0x%x",
                                  uct_monarch_address_str(&qp->peer.port, text),
                                  qp->peer_qpn);
    }

    ucs_string_buffer_appendf(strb, " failed: ");
    if (failure->operation != NULL) {
        ucs_string_buffer_appendf(
                strb,
                "%s ended with '%s', vendor code 0x%x: ", failure->operation,
                ibv_wc_status_str(failure->wc_status), failure->vendor_code);
    } else if (failure->error != 0) {
        ucs_string_buffer_appendf(strb, "%s: ", strerror(failure->error));
    }

    ucs_string_buffer_appendf(strb, "%s", failure->cause);
}

static void uct_monarch_rc_qp_report(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_ep_t *ep = qp->ep;
    UCS_STRING_BUFFER_ONSTACK(text, 640);

    if ((ep != NULL) && (ep->status == UCS_OK)) {
        ep->status = qp->failure.status;
        ++qp->iface->counters.failures;
        uct_monarch_rc_qp_describe(qp, &qp->failure, &text);
        uct_monarch_ep_report(&ep->super, ep->status,
                              ucs_string_buffer_cstr(&text));
    }
}

static int uct_monarch_rc_qp_has_receives(const uct_monarch_rc_qp_t *qp)
{
    return (qp->iface->rx.srq != NULL) ?
                   ((qp->awaited_mail & ~qp->seen_mail) != 0) :
                   (qp->receives > 0);
}

/* Their receive completions may still be queued, and must not outlive them. */
static void
uct_monarch_rc_bury(uct_monarch_rc_iface_t *iface, ucs_list_link_t *dead)
{
    uct_monarch_rc_qp_t *qp, *next;
    unsigned count, total = 0;

    do {
        count = iface->path->poll_rx(iface);
        total += count;
    } while ((count > 0) && (total < iface->rx.cq_size));

    ucs_list_for_each_safe(qp, next, dead, stopping) {
        uct_monarch_rc_qp_destroy(qp);
    }
}

unsigned uct_monarch_rc_settle(uct_monarch_rc_iface_t *iface, int is_broken)
{
    double now = uct_monarch_now(), wake_at = INFINITY;
    ucs_list_link_t todo, dead;
    uct_monarch_rc_qp_t *qp;
    unsigned count = 0;
    int is_overdue;

    /* Callbacks may add to the iface's list, but take nothing out of any. */
    ucs_list_head_init(&dead);
    ucs_list_head_init(&todo);
    ucs_list_splice_tail(&todo, &iface->stopping);
    ucs_list_head_init(&iface->stopping);

    while (!ucs_list_is_empty(&todo)) {
        qp = ucs_list_head(&todo, uct_monarch_rc_qp_t, stopping);
        uct_monarch_rc_qp_halt(qp);
        is_overdue = is_broken || (now >= qp->deadline);
        qp->is_written_off |= is_overdue;
        if (uct_monarch_rc_qp_in_flight(qp) == 0) {
            uct_monarch_rc_abandon(qp);
            uct_monarch_rc_tell_all(iface);
            uct_monarch_rc_qp_report(qp);
        }

        uct_monarch_unlink(&qp->stopping);
        if (!is_overdue &&
            ((uct_monarch_rc_qp_in_flight(qp) > 0) ||
             ((qp->ep == NULL) && uct_monarch_rc_qp_has_receives(qp)))) {
            ucs_list_add_tail(&iface->stopping, &qp->stopping);
            wake_at = ucs_min(wake_at, qp->deadline);
        } else if (qp->ep != NULL) {
            ++count; /* it waits for its endpoint to be destroyed */
        } else if (uct_monarch_iface_may_receive(&iface->super)) {
            ucs_list_add_tail(&dead, &qp->stopping);
            ++count;
        } else {
            ucs_list_add_tail(&iface->stopping, &qp->stopping);
        }
    }

    if (!ucs_list_is_empty(&dead)) {
        uct_monarch_rc_bury(iface, &dead);
    }

    uct_monarch_rc_iface_wake_at(iface, wake_at);
    return count;
}
