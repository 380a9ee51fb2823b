/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A queue pair's life: opened, connected, stopped, closed. Any thread that has
 * the connection to itself may open and connect one. Nothing here is called
 * with the iface's lock.
 */

#ifndef UCT_MONARCH_RC_QUEUE_QP_H_
#define UCT_MONARCH_RC_QUEUE_QP_H_

#include "device/connectx.h"
#include "rc/queue/table.h"

/* Units of each send queue that operations leave to control requests. */
#define UCT_MONARCH_RC_QP_RESERVE 2

#define UCT_MONARCH_RC_PSN_MASK 0xffffffu

/* Most receives of a queue pair without an SRQ. */
#define UCT_MONARCH_RC_QP_MAX_RECEIVES 64

typedef struct {
    struct ibv_ah_attr path;
    enum ibv_mtu mtu;
    uint32_t peer_qpn;
    uint32_t rq_psn;
    uint32_t sq_psn;
    unsigned peer_depth; /* reads and atomics that the peer can answer */
    double timeout;      /* seconds until a request is repeated */
    struct ibv_ece ece;  /* none if its options are 0 */
} uct_monarch_rc_qp_params_t;

/* Asks the device for an RC queue pair. Returns NULL and sets errno. */
struct ibv_qp *uct_monarch_rc_qp_create(uct_monarch_rc_iface_t *iface,
                                        struct ibv_qp_cap *cap, unsigned flags,
                                        void *context);

/*
 * It has no send queue if `cap` is NULL. Returns 0 or an errno. Even then it
 * may set `*qp_p`, since only the iface's owner may close a queue pair.
 */
int uct_monarch_rc_qp_open(uct_monarch_conn_t *conn, struct ibv_qp_cap *cap,
                           unsigned flags, uct_monarch_rc_qp_t **qp_p);

/* Returns 0 or an errno. */
int uct_monarch_rc_qp_connect(uct_monarch_rc_qp_t *qp,
                              const uct_monarch_rc_qp_params_t *params);

/* Resets a stopped one, and has it receive. Returns 0 or an errno. */
int uct_monarch_rc_qp_restart(uct_monarch_rc_qp_t *qp,
                              const uct_monarch_rc_qp_params_t *params);

/* The steps: to INIT from any state, to RTR, to RTS. They return an errno. */
int uct_monarch_rc_verbs_reset(const uct_monarch_rc_iface_t *iface,
                               struct ibv_qp *qp);
int uct_monarch_rc_verbs_listen(const uct_monarch_rc_iface_t *iface,
                                struct ibv_qp *qp,
                                const uct_monarch_rc_qp_params_t *params);
int uct_monarch_rc_verbs_start(const uct_monarch_rc_iface_t *iface,
                               struct ibv_qp *qp,
                               const uct_monarch_rc_qp_params_t *params);

/* The sequence number that its responder expects. Returns 0 or an errno. */
int uct_monarch_rc_verbs_cut(struct ibv_qp *qp, uint32_t *psn_p);

/* Puts it into the error state. These three do nothing if `qp` is NULL. */
void uct_monarch_rc_qp_stop(uct_monarch_rc_qp_t *qp);

/* Returns whether closing a stopped one would lose no message and no buffer. */
int uct_monarch_rc_qp_detach(uct_monarch_rc_qp_t *qp);

void uct_monarch_rc_qp_close(uct_monarch_rc_qp_t *qp);

/*
 * Through libibverbs, from any thread; to the SRQ if `qp` is NULL. Returns 0,
 * and frees the buffer, if it cannot.
 */
int uct_monarch_rc_post_receive(uct_monarch_rc_iface_t *iface,
                                uct_monarch_rc_qp_t *qp, void *message);

/* The provider would not post a request. */
void uct_monarch_rc_txq_refused(uct_monarch_rc_txq_t *txq, int error);

static inline uint16_t uct_monarch_rc_txq_used(const uct_monarch_rc_txq_t *txq)
{
    return txq->pi - txq->ci;
}

/*
 * Counts the packets of a request that is not a NOP. One with no buffers has
 * only one, since a connection whose inline data could need more cannot resume.
 */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_txq_count(uct_monarch_rc_txq_t *txq, int has_buffers,
                         size_t length)
{
    if (!has_buffers ||
        (ucs_is_constant(length) && (length <= sizeof(uint64_t)))) {
        ++txq->packets;
    } else {
        txq->bytes -= -length & txq->mtu_mask;
    }
}

/* Of the next request. */
static inline uint32_t uct_monarch_rc_txq_psn(const uct_monarch_rc_txq_t *txq)
{
    return (txq->packets + (txq->bytes / -txq->mtu_mask)) &
           UCT_MONARCH_RC_PSN_MASK;
}

static inline void uct_monarch_rc_txq_set_psn(uct_monarch_rc_txq_t *txq,
                                              uint32_t psn, enum ibv_mtu mtu)
{
    txq->packets  = psn;
    txq->bytes    = 0;
    txq->mtu_mask = -uct_monarch_mtu_bytes(mtu);
}

/* Whether all requests of a stopped one have ended, though not all are retired.
 */
static inline int uct_monarch_rc_txq_is_flushed(const uct_monarch_rc_txq_t *txq)
{
    return txq->pi == (txq->has_error ? txq->flushed : txq->ci);
}

/* What peers may do through the iface's queue pairs. */
static inline unsigned
uct_monarch_rc_access(const uct_monarch_rc_iface_t *iface)
{
    return IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
           (iface->has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

/* Whether its last request would leave no completion. */
static inline int
uct_monarch_rc_txq_is_unsignaled(const uct_monarch_rc_iface_t *iface,
                                 const uct_monarch_rc_txq_t *txq)
{
    return (txq->pi != txq->ci) &&
           (txq->unsignaled != iface->tx.max_unsignaled);
}

#endif
