/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/resume.h"
#include "base/resume.h"
#include "srd/queues.h"

const char *uct_monarch_srd_conn_why_final(const uct_monarch_conn_t *conn)
{
    return ((conn->role == UCT_MONARCH_CONN_ACTIVE) &&
            uct_monarch_srd_conn_ep(conn)->peer_resumes) ?
                   NULL :
                   "the peer has not shown that it can";
}

int uct_monarch_srd_journal_keep(uct_monarch_srd_op_t *op, unsigned code,
                                 const uct_monarch_failure_t *failure)
{
    uct_monarch_conn_t *conn = &op->ep->conn;

    if ((code != UCT_MONARCH_EFA_UNRESPONSIVE) &&
        (code != UCT_MONARCH_EFA_UNREACHABLE)) {
        return 0;
    }

    uct_monarch_conn_interrupt(conn, failure);
    if (uct_monarch_conn_is_interrupted(conn)) {
        uct_monarch_queue_push(&op->ep->journal, &op->super.link);
    }

    return uct_monarch_conn_is_interrupted(conn);
}

static uct_monarch_srd_op_t *
uct_monarch_srd_journal_pull(uct_monarch_srd_ep_t *ep)
{
    return uct_monarch_srd_op_of(uct_monarch_queue_pull(&ep->journal));
}

/*
 * Whether it is a message that is so old that the channel could take it for a
 * new one. No credit would have gone that far unless it had been delivered.
 */
static int uct_monarch_srd_op_is_delivered(const uct_monarch_srd_op_t *op)
{
    const unsigned shift = UCT_MONARCH_SRD_SEQUENCE_SHIFT;
    uint32_t sent        = op->ep->stamp.limit - op->ep->credits - 1;
    uint32_t behind      = (op->stamp.limit - (op->wqe.immediate >> shift)) &
                      UCS_MASK(32 - shift);
    uint32_t count = op->stamp.limit - behind;

    return ((op->wqe.flags & UCT_MONARCH_EFA_OPCODE) == UCT_MONARCH_EFA_SEND) &&
           (sent - count > UCT_MONARCH_SRD_MAX_WINDOW);
}

int uct_monarch_srd_conn_resume(uct_monarch_conn_t *conn, unsigned events)
{
    uct_monarch_srd_ep_t *ep       = uct_monarch_srd_conn_ep(conn);
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    uct_monarch_srd_op_t *op;

    if (!conn->handshake.is_resuming) {
        if (uct_monarch_queue_is_empty(&ep->journal)) {
            uct_monarch_resume_succeed(conn);
        }

        uct_monarch_resume_ask(conn, 1);
        return 0;
    } else if (!(events & UCT_MONARCH_CONN_EVENT_RESUME)) {
        return 0;
    }

    /* Later messages wait, or these could become too old on their way. */
    ep->is_fenced = 1;
    while ((op = uct_monarch_srd_journal_pull(ep)) != NULL) {
        if (uct_monarch_srd_op_is_delivered(op)) {
            uct_monarch_srd_defer(iface, op, UCT_MONARCH_EFA_OK);
        } else {
            uct_monarch_srd_post(iface, op, op->wqe.flags);
        }
    }

    return 1;
}

void uct_monarch_srd_journal_cancel(uct_monarch_srd_ep_t *ep)
{
    unsigned code = UCT_MONARCH_SRD_GIVEN_UP;
    uct_monarch_srd_op_t *op;

    for (; (op = uct_monarch_srd_journal_pull(ep)) != NULL;
         code = UCT_MONARCH_EFA_FLUSHED) {
        uct_monarch_srd_defer(uct_monarch_srd_ep_iface(ep), op, code);
    }
}
