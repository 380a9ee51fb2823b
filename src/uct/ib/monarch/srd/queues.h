/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The data queue pair. Requests and completions always have the device's own
 * format: they go to and from its rings directly or, by verbs.c, through
 * libefa.
 */

#ifndef UCT_MONARCH_SRD_QUEUES_H_
#define UCT_MONARCH_SRD_QUEUES_H_

#include "device/barrier.h"
#include "srd/types.h"

ucs_status_t
uct_monarch_srd_queues_open(uct_monarch_srd_iface_t *iface,
                            const uct_monarch_srd_config_t *config);
void uct_monarch_srd_queues_close(uct_monarch_srd_iface_t *iface);

/* Requests that are posted between these two share a doorbell. They nest. */
void uct_monarch_srd_batch_begin(uct_monarch_srd_iface_t *iface);
void uct_monarch_srd_batch_end(uct_monarch_srd_iface_t *iface);

/* Hands over the batch so far, or ends a burst. */
void uct_monarch_srd_batch_post(uct_monarch_srd_iface_t *iface);

/* uct_monarch_iface_share, for the request that was added last. */
void uct_monarch_srd_share(uct_monarch_srd_iface_t *iface, size_t length);

/* For a request that does not ring alone, outside a burst. */
void uct_monarch_srd_hold(uct_monarch_srd_iface_t *iface,
                          uct_monarch_srd_op_t *op, size_t length);

/* Leaves an operation's completion to a later part of progress. */
void uct_monarch_srd_defer(uct_monarch_srd_iface_t *iface,
                           uct_monarch_srd_op_t *op, unsigned code);

/* Stops the queue pair and all connections, and ends all that is in flight. */
void uct_monarch_srd_iface_purge(uct_monarch_srd_iface_t *iface);

/* Whether a packet of this channel may be waiting in the completion queue. */
int uct_monarch_srd_has_unread(uct_monarch_srd_iface_t *iface,
                               uint16_t channel);

/* Returns UCS_ERR_BUSY if there is a completion already. */
ucs_status_t uct_monarch_srd_cq_arm(uct_monarch_srd_cq_t *cq);
void uct_monarch_srd_cq_count_event(uct_monarch_iface_t *iface,
                                    struct ibv_cq *cq);

/* These return 0 or an errno. */
int uct_monarch_srd_verbs_post(uct_monarch_srd_iface_t *iface,
                               const uct_monarch_srd_op_t *first);
int uct_monarch_srd_verbs_receive(uct_monarch_srd_iface_t *iface,
                                  const uct_monarch_efa_receive_t *receive);

const uct_monarch_efa_cqe_t *
uct_monarch_srd_verbs_peek(uct_monarch_srd_cq_t *cq);

static UCS_F_ALWAYS_INLINE int
uct_monarch_srd_is_direct(const uct_monarch_srd_iface_t *iface)
{
    return iface->tx.ring != NULL;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_ring(uint32_t *doorbell, uint32_t value)
{
    *(volatile uint32_t *)doorbell = value;
}

typedef uint16_t uct_monarch_srd_words_t
        __attribute__((vector_size(16), may_alias));

/* What the first words of a request at `index` have to add. */
static UCS_F_ALWAYS_INLINE uct_monarch_srd_words_t
uct_monarch_srd_phase(const uct_monarch_srd_tx_t *tx, uint32_t index)
{
    if (index & tx->size) {
        return (uct_monarch_srd_words_t){0, UCT_MONARCH_EFA_PHASE};
    }

    return (uct_monarch_srd_words_t){0};
}

/* The send ring is the device's memory: each word once, and in order. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_write_wqe(uct_monarch_efa_wqe_t *slot,
                          const uct_monarch_efa_wqe_t *wqe,
                          uct_monarch_srd_words_t phase)
{
    volatile uct_monarch_srd_words_t *to = (uct_monarch_srd_words_t *)slot;
    const uct_monarch_srd_words_t *from  = (const uct_monarch_srd_words_t *)wqe;

    to[0] = from[0] | phase;
    to[1] = from[1];
    to[2] = from[2];
    to[3] = from[3];
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_write_at(const uct_monarch_srd_tx_t *tx, uint32_t index,
                         const uct_monarch_efa_wqe_t *wqe)
{
    uct_monarch_srd_write_wqe(&tx->ring[index & (tx->size - 1)], wqe,
                              uct_monarch_srd_phase(tx, index));
}

/* The ring has requests up to `index`. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_announce_sends(uct_monarch_srd_tx_t *tx, uint32_t index)
{
    tx->index = index;
    uct_monarch_barrier_after_ring();
    uct_monarch_srd_ring(tx->doorbell, (uint16_t)index);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_burst_add(uct_monarch_srd_tx_t *tx,
                          const uct_monarch_srd_op_t *op)
{
    unsigned pi = tx->burst_pi;

    tx->burst[pi % UCT_MONARCH_SHARE_COUNT] = &op->wqe;
    __atomic_store_n(&tx->burst_pi, pi + 1, __ATOMIC_RELEASE);
}

/* `length` is of its buffers. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_post_sized(uct_monarch_srd_iface_t *iface,
                           uct_monarch_srd_op_t *op, unsigned flags,
                           size_t length)
{
    uct_monarch_share_t *share = &iface->super.share;
    uint32_t index;

    op->wqe.flags = flags | UCT_MONARCH_EFA_WHOLE;
    if (!uct_monarch_share_rings_alone(share)) {
        if (ucs_unlikely(share->mode != UCT_MONARCH_SHARE_BURST)) {
            uct_monarch_srd_hold(iface, op, length);
            return;
        }

        uct_monarch_srd_burst_add(&iface->tx, op);
        if (!uct_monarch_share_may_wait(
                    share, !ucs_is_constant(length) || (length > 0), length)) {
            uct_monarch_srd_share(iface, length);
        }

        return;
    }

    index = iface->tx.index;
    uct_monarch_barrier_before_ring();
    uct_monarch_srd_write_at(&iface->tx, index, &op->wqe);
    uct_monarch_srd_announce_sends(&iface->tx, index + 1);
}

/* For a request of the protocol's own, which waits in no burst. */
static inline void uct_monarch_srd_post(uct_monarch_srd_iface_t *iface,
                                        uct_monarch_srd_op_t *op,
                                        unsigned flags)
{
    uct_monarch_srd_post_sized(iface, op, flags, SIZE_MAX);
}

/* The user is about to wait: a burst is over, and so is a lead up to one. */
static inline void uct_monarch_srd_end_burst(uct_monarch_srd_iface_t *iface)
{
    if (ucs_likely(iface->super.share.mode == UCT_MONARCH_SHARE_NONE)) {
        uct_monarch_share_restart(&iface->super.share);
    } else if (iface->super.share.mode == UCT_MONARCH_SHARE_BURST) {
        uct_monarch_share_end_burst(&iface->super.share);
    }
}

/* Takes a place in the send queue, which must have one. */
static UCS_F_ALWAYS_INLINE uct_monarch_srd_op_t *
uct_monarch_srd_op_take(uct_monarch_srd_iface_t *iface,
                        const uct_monarch_srd_path_t *path)
{
    uct_monarch_srd_op_t *op = iface->tx.free;

    iface->tx.free = op->next;
    --iface->tx.available;
    op->wqe.qpn  = path->qpn;
    op->wqe.ah   = path->ah_number;
    op->wqe.qkey = path->qkey;
    return op;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_op_release(uct_monarch_srd_iface_t *iface,
                           uct_monarch_srd_op_t *op)
{
    op->ep         = &iface->no_ep;
    op->next       = iface->tx.free;
    iface->tx.free = op;
    ++iface->tx.available;
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_srd_cq_is_ready(uct_monarch_srd_cq_t *cq, int is_direct)
{
    if (!is_direct) {
        return uct_monarch_srd_verbs_peek(cq) != NULL;
    }

    return !((*(const volatile uint8_t *)&cq->next->flags ^ cq->phase) &
             UCT_MONARCH_EFA_CQE_PHASE);
}

/* The queue is ready. */
static UCS_F_ALWAYS_INLINE const uct_monarch_efa_cqe_t *
uct_monarch_srd_cq_pop(uct_monarch_srd_cq_t *cq, int is_direct)
{
    const uct_monarch_efa_cqe_t *cqe = cq->next;

    if (!is_direct) {
        cq->has_entry = 0;
        return &cq->entry;
    }

    ++cq->index;
    if (ucs_unlikely(++cq->next == cq->end)) {
        cq->next = cq->ring;
        cq->phase ^= UCT_MONARCH_EFA_CQE_PHASE;
    }

    uct_monarch_barrier_after_owner();
    return cqe;
}

/* Pops a completion, if there is one. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_srd_cq_take(uct_monarch_srd_cq_t *cq, int is_direct,
                        const uct_monarch_efa_cqe_t **cqe_p)
{
    if (!uct_monarch_srd_cq_is_ready(cq, is_direct)) {
        return 0;
    }

    *cqe_p = uct_monarch_srd_cq_pop(cq, is_direct);
    return 1;
}

/* Gives the entries that were popped back to the device. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_cq_return(uct_monarch_srd_cq_t *cq)
{
    if (cq->doorbell != NULL) {
        uct_monarch_barrier_before_reuse();
        uct_monarch_srd_ring(cq->doorbell, cq->events | (uint16_t)cq->index);
    }
}

/* On the rings, the device hears of it at uct_monarch_srd_announce_receives. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_post_receive(uct_monarch_srd_iface_t *iface,
                             const uct_monarch_efa_receive_t *receive,
                             int is_direct)
{
    if (is_direct) {
        iface->rx.ring[iface->rx.index++ & iface->rx.mask] = *receive;
    } else if (uct_monarch_srd_verbs_receive(iface, receive) != 0) {
        uct_monarch_iface_break(&iface->super);
    }
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_announce_receives(uct_monarch_srd_iface_t *iface, int is_direct)
{
    if (is_direct) {
        uct_monarch_barrier_before_reuse();
        uct_monarch_srd_ring(iface->rx.doorbell, (uint16_t)iface->rx.index);
    }
}

#endif
