/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Requests that share a doorbell: those of a burst, the pieces of a list,
 * pending requests, and with TX_BATCH all operations. An iface has one batch,
 * of one send queue. Its requests count as posted, so it must end before
 * anything waits for them.
 */

#ifndef UCT_MONARCH_RC_QUEUE_BATCH_H_
#define UCT_MONARCH_RC_QUEUE_BATCH_H_

#include "rc/queue/types.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_batch_end(uct_monarch_rc_iface_t *iface)
{
    if (iface->batch.txq != NULL) {
        iface->sender->ring(iface);
    }
}

/*
 * Rings for what a send queue holds. From then until its next request, the
 * backstop leaves it alone. Comes before its queue pair is stopped, reset or
 * closed: on the user's thread, and without the iface's lock.
 */
static inline void uct_monarch_rc_batch_release(uct_monarch_rc_iface_t *iface,
                                                const uct_monarch_rc_txq_t *txq)
{
    if (iface->batch.txq == txq) {
        iface->sender->ring(iface);
    }
}

/* The user is about to wait: a burst is over, and so is a lead up to one. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_end_burst(uct_monarch_rc_iface_t *iface)
{
    if (iface->super.share.mode == UCT_MONARCH_SHARE_NONE) {
        uct_monarch_share_restart(&iface->super.share);
    } else if (iface->super.share.mode == UCT_MONARCH_SHARE_BURST) {
        iface->sender->ring(iface);
    }
}

/* For a sender's `ring`: empties the batch, and returns its last request's
 * flags. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_batch_take(uct_monarch_rc_iface_t *iface)
{
    unsigned signal = iface->batch.signal;

    if (signal != 0) {
        iface->batch.txq->unsignaled = iface->tx.max_unsignaled;
    }

    iface->batch.txq    = NULL;
    iface->batch.signal = 0;
    return signal;
}

/*
 * Comes before a request is added. Returns the flags that it keeps: `signal`
 * may be left to the batch's last request. `ring` is the sender's, inlined.
 */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_batch_join(uct_monarch_rc_iface_t *iface,
                          uct_monarch_rc_txq_t *txq, unsigned flags,
                          unsigned signal,
                          void (*ring)(uct_monarch_rc_iface_t *iface))
{
    unsigned left = flags & signal & iface->batch.moderates;

    if (ucs_unlikely(iface->batch.txq != txq)) {
        if (iface->batch.txq != NULL) {
            ring(iface);
        } else if (iface->settings.tx_batch) {
            uct_monarch_iface_attend(&iface->super);
        }

        iface->batch.txq = txq;
    }

    iface->batch.signal |= left;
    return flags ^ left;
}

#endif
