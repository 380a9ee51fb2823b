/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/resume.h"
#include "base/handshake.h"
#include "base/resume.h"

#include "rc/conn/connect.h"
#include "rc/conn/credits.h"
#include "rc/conn/ctrl.h"
#include "rc/conn/journal.h"
#include "rc/conn/options.h"
#include "rc/queue/batch.h"

/*
 * Timer events, up to a second apart, for which a stopped queue pair may take
 * to drain. The clock would count the time for which the user computes.
 */
#define UCT_MONARCH_RC_DRAIN_LOOKS 20

/* Seconds that a device which does not tell gets to finish its last packet. */
#define UCT_MONARCH_RC_SETTLE_TIME 0.015

const char *uct_monarch_rc_conn_why_final(const uct_monarch_conn_t *base_conn)
{
    const uct_monarch_rc_conn_t *conn   = (const void *)base_conn;
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    if (iface->tags != NULL) {
        return "tag offload sends requests of its own (see UCX_MONARCH_TM_ENABLE)";
    } else if (uct_monarch_rc_conn_may_reorder(conn)) {
        return "the NIC may place packets out of order (see UCX_MONARCH_AR_ENABLE)";
    } else if ((base_conn->role == UCT_MONARCH_CONN_PAIRED) ?
                       (base_conn->peer.control_qpn == 0) :
                       (uct_monarch_address_order(&base_conn->peer.port) ==
                        UCT_MONARCH_ORDER_UNSTATED)) {
        return "the peer has not shown that it can";
    } else if (iface->tx.max_inline >
               uct_monarch_mtu_bytes(uct_monarch_rc_conn_mtu(conn))) {
        return "UCX_MONARCH_TX_MIN_INLINE is above the MTU";
    } else if (!uct_monarch_port_reaches_itself(&iface->super.port)) {
        return "a limited member of a partition cannot run its self-test";
    } else if (iface->psn_test.result == UCT_MONARCH_RC_PSN_NOTHING) {
        return "the device's sequence numbers have failed the self-test";
    }

    return NULL;
}

/* With the lock */
static int uct_monarch_rc_needs_cuts(const uct_monarch_rc_conn_t *conn)
{
    return uct_monarch_rc_conn_iface(conn)->psn_test.result ==
           UCT_MONARCH_RC_PSN_CUT;
}

/*
 * A responder that is reset forgets the request that it was in the middle of.
 * So an end survives only if it has no such request. It may be posting one now,
 * but the peer has stopped, and so has no part of that.
 */
void uct_monarch_rc_conn_on_question(uct_monarch_rc_conn_t *conn,
                                     const uct_monarch_rc_resume_body_t *body,
                                     unsigned gid_index)
{
    static const uct_monarch_failure_t cause = {
            .status   = UCS_ERR_ENDPOINT_TIMEOUT,
            .is_vague = 1,
            .cause    = "the peer's requests have timed out"};
    int survives = !uct_monarch_conn_must_resume(&conn->super) &&
                   !uct_monarch_rc_needs_cuts(conn) &&
                   (gid_index == conn->gid_index) &&
                   ((conn->super.role == UCT_MONARCH_CONN_PASSIVE) ||
                    (uct_monarch_rc_txq_psn(&conn->txq) ==
                     uct_monarch_rc_unpack_qpn(body->cut)));

    if (uct_monarch_rc_resume_on_question(&conn->resume, body, survives)) {
        uct_monarch_conn_post_interruption(&conn->super, &cause);
        uct_monarch_conn_post(&conn->super, UCT_MONARCH_CONN_EVENT_RESUME);
    }
}

static int
uct_monarch_rc_resume_give_up(uct_monarch_rc_conn_t *conn, const char *why)
{
    uct_monarch_iface_lock(conn->super.iface);
    uct_monarch_conn_post_final(&conn->super, why);
    uct_monarch_iface_unlock(conn->super.iface);
    return 0;
}

static void uct_monarch_rc_resume_stop(uct_monarch_rc_conn_t *conn)
{
    /* A passive one has nothing in the batch, which the user's thread owns. */
    if (conn->super.role != UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_rc_batch_release(uct_monarch_rc_conn_iface(conn),
                                     &conn->txq);
    }

    conn->replay.receives   = conn->txq.qp->receives;
    conn->replay.stopped_at = uct_monarch_now();
    conn->replay.looks      = 0;
    conn->has_waiters       = 1;
    uct_monarch_rc_qp_stop(conn->txq.qp);
}

/* Whether the device is done with the queue pair, both ways. */
static int uct_monarch_rc_resume_is_drained(uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    double age = uct_monarch_now() - conn->replay.stopped_at;
    const uct_monarch_rc_txq_t *txq = &conn->txq;

    if (conn->replay.looks > UCT_MONARCH_RC_DRAIN_LOOKS) {
        return uct_monarch_rc_resume_give_up(
                conn, "the device has not stopped the queue pair");
    } else if (!uct_monarch_rc_txq_is_flushed(txq)) {
        uct_monarch_rc_ctrl_signal_stopped(conn);
        return 0;
    }

    return (txq->qp->receives == 0) &&
           (uct_monarch_rc_has_quirk(iface, UCT_MONARCH_QUIRK_LAST_WQE) ?
                    (age >= UCT_MONARCH_RC_SETTLE_TIME) :
                    !__atomic_load_n(&txq->qp->uses_srq, __ATOMIC_ACQUIRE));
}

/*
 * An attempt that got nothing through may have met a peer that is broken
 * without knowing, so the next has that stop too. As this loses the results of
 * atomics, it is put off while one is awaited.
 */
static void uct_monarch_rc_resume_ask(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_journal_t journal;
    int needs_cut;

    if (!uct_monarch_rc_journal_open(&journal, conn)) {
        return;
    }

    if ((journal.packets == 0) || (journal.psn != conn->replay.psn)) {
        uct_monarch_resume_succeed(&conn->super);
    }

    needs_cut = uct_monarch_resume_is_fruitless(
            &conn->super, (journal.safe == UINT64_MAX) ? 0 : 0.5);
    uct_monarch_iface_lock(conn->super.iface);
    conn->resume.needs_cut |= needs_cut;
    uct_monarch_iface_unlock(conn->super.iface);
    uct_monarch_resume_ask(&conn->super,
                           journal.has_user_ops && (conn->super.ep != NULL));
    uct_monarch_rc_journal_close(&journal);
}

static int uct_monarch_rc_resume_read_cut(uct_monarch_rc_conn_t *conn)
{
    uint32_t cut;
    int error = uct_monarch_rc_verbs_cut(conn->txq.qp->verbs, &cut);

    if (error != 0) {
        return uct_monarch_conn_fail(&conn->super, UCS_ERR_IO_ERROR,
                                     "the queue pair could not be queried",
                                     error);
    }

    uct_monarch_iface_lock(conn->super.iface);
    conn->resume.cut   = cut;
    conn->resume.phase = UCT_MONARCH_RC_STOPPED;
    uct_monarch_iface_unlock(conn->super.iface);
    if (!conn->super.handshake.is_resuming) {
        uct_monarch_rc_resume_ask(conn);
    }

    return 1;
}

/* If the link is gone again, the peer's next word brings another try. */
static int uct_monarch_rc_resume_listen(uct_monarch_rc_conn_t *conn,
                                        const uct_monarch_rc_resume_t *before)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_rc_qp_params_t params;

    if (iface->path->save_rx != NULL) {
        iface->path->save_rx(iface);
    }

    if (uct_monarch_rc_conn_params(conn, &params) != NULL) {
        uct_monarch_resume_count(&conn->super);
        return 0;
    }

    params.rq_psn = before->cut;
    if (uct_monarch_rc_qp_restart(conn->txq.qp, &params) != 0) {
        uct_monarch_resume_count(&conn->super);
        return 0;
    } else if (!uct_monarch_rc_credits_restore(conn, conn->replay.receives)) {
        return uct_monarch_conn_fail(&conn->super, UCS_ERR_NO_MEMORY,
                                     "no receives are left to resume with", 0);
    }

    uct_monarch_iface_lock(&iface->super);
    conn->gid_index = params.path.grh.sgid_index;
    if (uct_monarch_rc_resume_listen_at(&conn->resume, before)) {
        uct_monarch_handshake_tell(&conn->super, UCT_MONARCH_MSG_RESUMED);
    }

    uct_monarch_iface_unlock(&iface->super);
    return 1;
}

static int uct_monarch_rc_resume_replay(uct_monarch_rc_conn_t *conn,
                                        const uct_monarch_rc_journal_t *journal,
                                        uct_monarch_rc_verdict_t verdict)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_rc_qp_params_t params;
    uint32_t executed;

    uct_monarch_rc_conn_params(conn, &params);
    params.sq_psn = (verdict.kind == UCT_MONARCH_RC_VERDICT_CUT) ? verdict.cut :
                                                                   journal->psn;
    executed      = (params.sq_psn - journal->psn) & UCT_MONARCH_RC_PSN_MASK;
    if (executed > journal->packets) {
        return uct_monarch_rc_resume_give_up(
                conn, "the two ends disagree on what was sent");
    } else if (executed > journal->safe) {
        return uct_monarch_rc_resume_give_up(
                conn,
                "an atomic was executed, and its result was lost with the peer's queue pair");
    }

    if (uct_monarch_rc_verbs_start(iface, conn->txq.qp->verbs, &params) != 0) {
        uct_monarch_rc_resume_stop(conn);
        uct_monarch_iface_lock(&iface->super);
        uct_monarch_rc_resume_restart(&conn->resume);
        uct_monarch_iface_unlock(&iface->super);
        uct_monarch_resume_count(&conn->super);
        return 0;
    }

    uct_monarch_conn_log(
            UCS_LOG_LEVEL_DEBUG, &conn->super,
            "resumes at PSN 0x%x, %s: %u of %lu packets are skipped",
            params.sq_psn,
            (verdict.kind == UCT_MONARCH_RC_VERDICT_CUT) ? "the peer's cut" :
                                                           "as before",
            executed, journal->packets);
    uct_monarch_port_tie(&iface->super.port, conn->txq.qp->verbs,
                         conn->path_index);
    conn->replay.psn = params.sq_psn;
    uct_monarch_rc_journal_replay(journal, conn, executed, params.sq_psn);

    uct_monarch_iface_lock(&iface->super);
    conn->resume.phase = UCT_MONARCH_RC_RUNNING;
    uct_monarch_iface_unlock(&iface->super);
    return 1;
}

int uct_monarch_rc_conn_resume(uct_monarch_conn_t *base_conn, unsigned events)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn(base_conn);
    uct_monarch_rc_journal_t journal;
    uct_monarch_rc_resume_t known;
    int must_stop, has_resumed;

    uct_monarch_iface_lock(base_conn->iface);
    must_stop = uct_monarch_rc_resume_begin(&conn->resume);
    conn->resume.needs_cut |= uct_monarch_rc_needs_cuts(conn);
    uct_monarch_rc_resume_review(&conn->resume);
    known = conn->resume;
    uct_monarch_iface_unlock(base_conn->iface);
    if (must_stop) {
        uct_monarch_rc_resume_stop(conn);
    }

    if (known.phase == UCT_MONARCH_RC_DRAINING) {
        conn->replay.looks += !!(events & UCT_MONARCH_CONN_EVENT_TIMER);
        if (!uct_monarch_rc_resume_is_drained(conn) ||
            !uct_monarch_rc_resume_read_cut(conn)) {
            return 0;
        }

        known.phase = UCT_MONARCH_RC_STOPPED;
        known.cut   = conn->resume.cut;
    }

    /* Until the peer has spoken, it may be sending the rest of a request. */
    if ((known.phase == UCT_MONARCH_RC_STOPPED) &&
        ((!uct_monarch_rc_resume_is_asked(&known) &&
          (known.received.kind == UCT_MONARCH_RC_VERDICT_NONE)) ||
         !uct_monarch_rc_resume_listen(conn, &known))) {
        return 0;
    } else if ((known.received.kind == UCT_MONARCH_RC_VERDICT_NONE) ||
               !uct_monarch_rc_journal_open(&journal, conn)) {
        return 0;
    }

    has_resumed = uct_monarch_rc_resume_replay(conn, &journal, known.received);
    uct_monarch_rc_journal_close(&journal);
    return has_resumed;
}
