/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/journal.h"
#include "rc/conn/complete.h"

static const void *
uct_monarch_rc_journal_at(const uct_monarch_rc_journal_t *journal,
                          const uct_monarch_rc_iface_t *iface, size_t unit)
{
    return journal->copy + (unit * iface->tx.unit_size);
}

static uint64_t
uct_monarch_rc_entry_packets(const uct_monarch_rc_entry_t *entry,
                             const uct_monarch_rc_conn_t *conn)
{
    size_t mtu = uct_monarch_mtu_bytes(uct_monarch_rc_conn_mtu(conn));

    return (entry->opcode == UCT_MONARCH_RC_OPCODE_NOP) ?
                   0 :
                   ucs_max(ucs_div_round_up(entry->length, mtu), 1);
}

static int uct_monarch_rc_op_is_due(const uct_monarch_rc_op_t *op, uint16_t end)
{
    return (op != NULL) && ((int16_t)(end - op->end) >= 0);
}

static uct_monarch_rc_op_t *
uct_monarch_rc_op_next(const uct_monarch_rc_op_t *op)
{
    return uct_monarch_rc_op_of(op->super.link.next);
}

int uct_monarch_rc_journal_open(uct_monarch_rc_journal_t *journal,
                                uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    const uct_monarch_rc_op_t *op       = uct_monarch_rc_op_of(conn->ops.head);
    const uct_monarch_rc_txq_t *txq     = &conn->txq;
    size_t size                         = iface->tx.unit_size, unit;
    uct_monarch_rc_entry_t entry;

    *journal = (uct_monarch_rc_journal_t){.units = uct_monarch_rc_txq_used(txq),
                                          .safe  = UINT64_MAX,
                                          .has_user_ops = (op != NULL)};
    journal->copy = ucs_malloc((journal->units + 1) * size, "monarch_journal");
    if (journal->copy == NULL) {
        return uct_monarch_conn_fail(&conn->super, UCS_ERR_NO_MEMORY,
                                     "out of memory", 0);
    }

    for (unit = 0; unit < journal->units; ++unit) {
        memcpy(journal->copy + (unit * size),
               iface->path->unit(txq, txq->ci + unit), size);
    }

    for (unit = 0; unit < journal->units;) {
        entry = iface->path->describe(
                uct_monarch_rc_journal_at(journal, iface, unit));
        unit += entry.units;
        for (; uct_monarch_rc_op_is_due(op, txq->ci + unit);
             op = uct_monarch_rc_op_next(op)) {
            if ((entry.opcode >= UCT_MONARCH_RC_OPCODE_ADD) &&
                (op->kind >= UCT_MONARCH_RC_OP_UNPACK)) {
                journal->safe = ucs_min(journal->safe, journal->packets);
            }
        }

        journal->packets += uct_monarch_rc_entry_packets(&entry, conn);
        journal->has_user_ops |= !uct_monarch_rc_entry_is_grant(&entry);
    }

    journal->psn = (uct_monarch_rc_txq_psn(txq) - journal->packets) &
                   UCT_MONARCH_RC_PSN_MASK;
    return 1;
}

void uct_monarch_rc_journal_close(uct_monarch_rc_journal_t *journal)
{
    ucs_free(journal->copy);
}

/* A queue pair that was reset counts its units from 0. */
static void uct_monarch_rc_journal_rewind(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_txq_t *txq = &conn->txq;

    txq->available += uct_monarch_rc_txq_used(txq);
    txq->pi        = 0;
    txq->ci        = 0;
    txq->flushed   = 0;
    txq->has_error = 0;
}

void uct_monarch_rc_journal_replay(const uct_monarch_rc_journal_t *journal,
                                   uct_monarch_rc_conn_t *conn,
                                   uint64_t executed, uint32_t psn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_rc_op_t *op       = uct_monarch_rc_op_of(conn->ops.head);
    uint16_t first = conn->txq.ci, fence_end = conn->fence_end;
    int was_fencing = conn->is_fencing;
    uint64_t offset = 0, packets;
    uct_monarch_rc_entry_t entry;
    const void *request;
    unsigned unit;

    uct_monarch_rc_journal_rewind(conn);
    conn->is_fencing = 0;
    for (unit = 0; unit < journal->units;) {
        request = uct_monarch_rc_journal_at(journal, iface, unit);
        entry   = iface->path->describe(request);
        packets = uct_monarch_rc_entry_packets(&entry, conn);
        unit += entry.units;
        offset += packets;
        iface->tx.cq_available += (int32_t)entry.units;
        if ((offset > executed) ||
            (entry.opcode == UCT_MONARCH_RC_OPCODE_READ)) {
            iface->sender->repost(conn, request);
            psn += packets;
        }

        /* What was executed completes with the last read before it. */
        for (; uct_monarch_rc_op_is_due(op, first + unit);
             op = uct_monarch_rc_op_next(op)) {
            op->end = conn->txq.pi;
        }

        if (was_fencing && (fence_end == (uint16_t)(first + unit))) {
            conn->is_fencing = 1;
            conn->fence_end  = conn->txq.pi;
        }
    }

    uct_monarch_rc_txq_set_psn(&conn->txq, psn, uct_monarch_rc_conn_mtu(conn));

    /* With none, this may be the async thread, which must leave the rest alone.
     */
    if (journal->units > 0) {
        conn->txq.unsignaled = iface->tx.max_unsignaled;
        uct_monarch_rc_end_ops(iface, conn, 0, UCS_OK);
        uct_monarch_rc_polled(iface);
    }
}

void uct_monarch_rc_journal_cancel(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface  = uct_monarch_rc_conn_iface(conn);
    uct_monarch_failure_t *failure = &conn->super.failure;
    uct_monarch_rc_txq_t *txq      = &conn->txq;
    uct_monarch_rc_journal_t journal;

    if (!txq->has_error || ((int16_t)(txq->flushed - txq->ci) <= 0) ||
        !uct_monarch_rc_journal_open(&journal, conn)) {
        return;
    }

    /* A peer that closes in good order leaves its last grants unanswered. */
    failure->is_harmless = !journal.has_user_ops &&
                           (failure->status == UCS_ERR_ENDPOINT_TIMEOUT);

    /* As without a resume, only the first request tells why. */
    uct_monarch_rc_end_ops(iface, conn,
                           txq->ci + iface->path->describe(journal.copy).units,
                           failure->status);
    uct_monarch_rc_retire(iface, conn, txq->flushed, UCS_ERR_CANCELED);
    uct_monarch_rc_journal_close(&journal);
}
