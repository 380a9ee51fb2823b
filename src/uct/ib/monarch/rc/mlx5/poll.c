/* SPDX-License-Identifier: BSD-3-Clause */

/* Completions and receives, on the rings. */

#include "rc/conn/credits.h"
#include "rc/mlx5/mlx5.h"
#include "rc/uct/progress.h"

#define UCT_MONARCH_MLX5_QPN_MASK    0xffffff
#define UCT_MONARCH_MLX5_OPCODE_MASK 0xf0

/* The words of a CQ's doorbell record. */
enum {
    UCT_MONARCH_MLX5_RECORD_CI,
    UCT_MONARCH_MLX5_RECORD_ARM
};

/* The entries that one poll may take, which never wrap. */
typedef struct {
    struct mlx5_cqe64 *cqe;
    struct mlx5_cqe64 *stop;
    uint8_t owner;
} uct_monarch_mlx5_cursor_t;

/* The opcode and the format, with the owner bit clear if the entry is new. */
static UCS_F_ALWAYS_INLINE uint8_t
uct_monarch_mlx5_cqe_state(const struct mlx5_cqe64 *cqe, uint8_t owner)
{
    return *(const volatile uint8_t *)&cqe->op_own ^ owner;
}

/* An entry that was never written has the wrong owner too, from the start. */
static UCS_F_ALWAYS_INLINE int uct_monarch_mlx5_is_new(uint8_t state)
{
    return !(state & MLX5_CQE_OWNER_MASK);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_mlx5_is_new_with(uint8_t state, uint8_t opcode)
{
    return (state & (UCT_MONARCH_MLX5_OPCODE_MASK | MLX5_CQE_OWNER_MASK)) ==
           ((unsigned)opcode << 4);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_mlx5_cq_is_ready(const uct_monarch_mlx5_cq_t *cq)
{
    return uct_monarch_mlx5_is_new(
            uct_monarch_mlx5_cqe_state(cq->next, cq->owner));
}

static UCS_F_ALWAYS_INLINE uct_monarch_mlx5_cursor_t uct_monarch_mlx5_cq_begin(
        const uct_monarch_mlx5_cq_t *cq, unsigned max, size_t cqe_size)
{
    struct mlx5_cqe64 *stop = UCS_PTR_BYTE_OFFSET(cq->next, max * cqe_size);

    return (uct_monarch_mlx5_cursor_t){cq->next, ucs_min(stop, cq->end),
                                       cq->owner};
}

/* Returns whether the poll may go on. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_mlx5_cq_advance(uct_monarch_mlx5_cursor_t *cursor, size_t cqe_size)
{
    cursor->cqe = UCS_PTR_BYTE_OFFSET(cursor->cqe, cqe_size);
    return cursor->cqe != cursor->stop;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_cq_return(uct_monarch_mlx5_cq_t *cq, unsigned count)
{
    volatile __be32 *record = &cq->record[UCT_MONARCH_MLX5_RECORD_CI];
    uint32_t ci             = (cq->ci + count) & UCS_MASK(24);

    cq->ci = ci;
    uct_monarch_barrier_before_reuse();
    *record = htobe32(ci);
}

/* Gives the entries before the cursor back to the NIC, and counts them. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_cq_end(uct_monarch_mlx5_cq_t *cq,
                        const uct_monarch_mlx5_cursor_t *cursor,
                        size_t cqe_size)
{
    unsigned count = UCS_PTR_BYTE_DIFF(cq->next, cursor->cqe) / cqe_size;

    cq->next = cursor->cqe;
    if (ucs_unlikely(cq->next == cq->end)) {
        cq->next = cq->first;
        cq->owner ^= MLX5_CQE_OWNER_MASK;
    }

    uct_monarch_mlx5_cq_return(cq, count);
    return count;
}

static UCS_F_ALWAYS_INLINE uint32_t
uct_monarch_mlx5_cqe_qpn(const struct mlx5_cqe64 *cqe)
{
    return be32toh(cqe->sop_drop_qpn) & UCT_MONARCH_MLX5_QPN_MASK;
}

static enum ibv_wc_status
uct_monarch_mlx5_status(const struct mlx5_err_cqe *cqe)
{
    static const uint8_t statuses[UINT8_MAX + 1] = {
            [MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR]     = IBV_WC_LOC_LEN_ERR,
            [MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR]      = IBV_WC_LOC_QP_OP_ERR,
            [MLX5_CQE_SYNDROME_LOCAL_PROT_ERR]       = IBV_WC_LOC_PROT_ERR,
            [MLX5_CQE_SYNDROME_WR_FLUSH_ERR]         = IBV_WC_WR_FLUSH_ERR,
            [MLX5_CQE_SYNDROME_MW_BIND_ERR]          = IBV_WC_MW_BIND_ERR,
            [MLX5_CQE_SYNDROME_BAD_RESP_ERR]         = IBV_WC_BAD_RESP_ERR,
            [MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR]     = IBV_WC_LOC_ACCESS_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR]    = IBV_WC_REM_ACCESS_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_OP_ERR]        = IBV_WC_REM_OP_ERR,
            [MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
            [MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR]  = IBV_WC_RNR_RETRY_EXC_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR};

    return (statuses[cqe->syndrome] != IBV_WC_SUCCESS) ?
                   statuses[cqe->syndrome] :
                   IBV_WC_GENERAL_ERR;
}

static UCS_F_ALWAYS_INLINE const struct mlx5_wqe_ctrl_seg *
uct_monarch_mlx5_request(uct_monarch_rc_conn_t *conn,
                         const struct mlx5_cqe64 *cqe)
{
    return uct_monarch_mlx5_block(uct_monarch_mlx5_txq(&conn->txq),
                                  be16toh(cqe->wqe_counter));
}

/* The CQE names a request's first block, and that has its size. */
static UCS_F_ALWAYS_INLINE uint16_t uct_monarch_mlx5_request_end(
        uct_monarch_rc_conn_t *conn, const struct mlx5_cqe64 *cqe)
{
    uint8_t segments = be32toh(uct_monarch_mlx5_request(conn, cqe)->qpn_ds);

    return be16toh(cqe->wqe_counter) + uct_monarch_mlx5_blocks(segments);
}

static UCT_MONARCH_COLD void
uct_monarch_mlx5_send_failed(uct_monarch_rc_iface_t *iface,
                             const struct mlx5_cqe64 *cqe)
{
    const struct mlx5_err_cqe *error = (const void *)cqe;
    uct_monarch_rc_conn_t *conn =
            uct_monarch_rc_conn_find(iface, uct_monarch_mlx5_cqe_qpn(cqe));
    uct_monarch_rc_entry_t request;

    if (conn == NULL) {
        return;
    }

    request = uct_monarch_mlx5_identify(uct_monarch_mlx5_request(conn, cqe));
    uct_monarch_rc_send_failed(
            conn, &(uct_monarch_rc_error_t){
                          .start    = be16toh(cqe->wqe_counter),
                          .end      = uct_monarch_mlx5_request_end(conn, cqe),
                          .opcode   = request.opcode,
                          .is_grant = uct_monarch_rc_entry_is_grant(&request),
                          .status   = uct_monarch_mlx5_status(error),
                          .vendor_code = error->vendor_err_synd});
}

/* Its sender, counter, opcode and owner, in one load. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_monarch_mlx5_cqe_tail(const struct mlx5_cqe64 *cqe)
{
    typedef uint64_t tail_t __attribute__((may_alias));

    return le64toh(*((const volatile tail_t *)(cqe + 1) - 1));
}

/* A success says all that earlier ones of its queue pair do: skips those. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_skip_run(uct_monarch_mlx5_cursor_t *cursor)
{
    const uint64_t same =
            UINT32_MAX |
            ((uint64_t)(UCT_MONARCH_MLX5_OPCODE_MASK | MLX5_CQE_OWNER_MASK)
             << 56);
    uint64_t first          = uct_monarch_mlx5_cqe_tail(cursor->cqe);
    struct mlx5_cqe64 *next = cursor->cqe;

    do {
        ++next;
    } while (ucs_likely(next != cursor->stop) &&
             !((uct_monarch_mlx5_cqe_tail(next) ^ first) & same));

    uct_monarch_barrier_after_owner();
    cursor->cqe = next - 1;
}

/* Takes the success at the cursor, and moves that to the last of its run. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_sent(uct_monarch_rc_iface_t *iface,
                      uct_monarch_mlx5_cursor_t *cursor)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_find(
            iface, uct_monarch_mlx5_cqe_qpn(cursor->cqe));
    uint16_t end = be16toh(cursor->cqe->wqe_counter) + 1;
    uct_monarch_rc_op_t *op;

    /* A queue pair that never drained was destroyed all the same. */
    if (ucs_unlikely(conn == NULL)) {
        return;
    }

    /* With many peers, most have one operation. It saves a look at the ring. */
    op = uct_monarch_rc_op_of(conn->ops.head);
    if (uct_monarch_rc_ends_alone(conn, op, end) &&
        ucs_likely(op->kind != UCT_MONARCH_RC_OP_BUFFER)) {
        uct_monarch_rc_retire_alone(iface, conn, end);
        op->conn = conn;
        uct_monarch_rc_op_push(&iface->tx.completed, op);
        return;
    }

    uct_monarch_mlx5_skip_run(cursor);
    uct_monarch_rc_retire(iface, conn,
                          uct_monarch_mlx5_request_end(conn, cursor->cqe),
                          UCS_OK);
}

/* The CQ is ready. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_take_sends(uct_monarch_mlx5_iface_t *iface)
{
    const size_t size                = UCT_MONARCH_MLX5_TX_CQE;
    uct_monarch_mlx5_cursor_t cursor = uct_monarch_mlx5_cq_begin(
            &iface->tx_cq, iface->super.settings.tx_max_poll, size);
    unsigned count;
    uint8_t state;

    do {
        state = uct_monarch_mlx5_cqe_state(cursor.cqe, cursor.owner);
        if (ucs_likely(uct_monarch_mlx5_is_new_with(state, MLX5_CQE_REQ))) {
            uct_monarch_barrier_after_owner();
            uct_monarch_mlx5_sent(&iface->super, &cursor);
        } else if (uct_monarch_mlx5_is_new(state)) {
            uct_monarch_barrier_after_owner();
            uct_monarch_mlx5_send_failed(&iface->super, cursor.cqe);
        } else {
            break;
        }
    } while (uct_monarch_mlx5_cq_advance(&cursor, size));

    count = uct_monarch_mlx5_cq_end(&iface->tx_cq, &cursor, size);
    uct_monarch_rc_polled(&iface->super);
    return count;
}

unsigned uct_monarch_mlx5_poll_tx(uct_monarch_rc_iface_t *rc_iface)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(rc_iface);

    return uct_monarch_mlx5_cq_is_ready(&iface->tx_cq) ?
                   uct_monarch_mlx5_take_sends(iface) :
                   0;
}

static void uct_monarch_mlx5_srq_fill(uct_monarch_mlx5_iface_t *iface,
                                      unsigned index, void *message)
{
    const uct_monarch_receiver_t *receiver = &iface->super.super.receiver;

    iface->srq.messages[index] = message;
    mlx5dv_set_data_seg(&iface->srq.entries[index].data,
                        uct_monarch_rc_iface_receive_size(&iface->super),
                        uct_monarch_receiver_buffer(receiver, message)->lkey,
                        (uintptr_t)message);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_srq_link(uct_monarch_mlx5_srq_t *srq, uint16_t index)
{
    srq->entries[srq->tail].link.next_wqe_index = htobe16(index);
    srq->tail                                   = index;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_srq_post(uct_monarch_mlx5_srq_t *srq, unsigned count)
{
    uint16_t counter = srq->counter + count;

    srq->counter = counter;
    uct_monarch_barrier_before_reuse();
    *srq->record = htobe16(counter);
}

unsigned uct_monarch_mlx5_post_receives(uct_monarch_rc_iface_t *rc_iface,
                                        uct_monarch_rc_qp_t *qp, unsigned count)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(rc_iface);
    uct_monarch_mlx5_srq_t *srq     = &iface->srq;
    unsigned posted                 = 0;
    void *message;

    for (; (posted < count) && (srq->fresh <= srq->last); ++srq->fresh) {
        message = uct_monarch_receiver_get(&rc_iface->super.receiver);
        if (message == NULL) {
            break;
        }

        /* The very first entry is the whole chain. */
        uct_monarch_mlx5_srq_fill(iface, srq->fresh, message);
        if (srq->fresh != srq->tail) {
            uct_monarch_mlx5_srq_link(srq, srq->fresh);
            ++posted;
        }
    }

    /*
     * Entries that a poll has linked, and not yet counted, come before these.
     */
    uct_monarch_mlx5_srq_post(srq, posted);
    return posted;
}

/* Returns whether there is a message to deliver. */
static int uct_monarch_mlx5_inspect(uct_monarch_rc_iface_t *iface,
                                    const struct mlx5_cqe64 *cqe)
{
    const struct mlx5_err_cqe *error = (const void *)cqe;
    uint32_t qpn                     = uct_monarch_mlx5_cqe_qpn(cqe);

    switch (cqe->op_own >> 4) {
    case MLX5_CQE_RESP_SEND_IMM:
        return uct_monarch_rc_credits_receive(iface, qpn,
                                              le32toh(cqe->imm_inval_pkey),
                                              be32toh(cqe->byte_cnt));
    case MLX5_CQE_RESP_ERR:
        uct_monarch_rc_receive_failed(iface, qpn,
                                      uct_monarch_mlx5_status(error),
                                      error->vendor_err_synd);
        return 0;
    default:
        uct_monarch_rc_drop(iface, qpn, "its id is unknown");
        return 0;
    }
}

/* The handler has kept the buffer. */
static UCS_F_NOINLINE void
uct_monarch_mlx5_replace(uct_monarch_mlx5_iface_t *iface,
                         const struct mlx5_cqe64 *cqe)
{
    uint16_t index = be16toh(cqe->wqe_counter);

    uct_monarch_mlx5_srq_fill(
            iface, index,
            uct_monarch_receiver_replace(&iface->super.super.receiver,
                                         iface->srq.messages[index]));
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_deliver(uct_monarch_mlx5_iface_t *iface,
                         struct mlx5_cqe64 *cqe, uint8_t state, unsigned id)
{
    uct_monarch_receiver_t *receiver = &iface->super.super.receiver;
    const uct_am_handler_t *handler  = &receiver->handlers[id];
    size_t length                    = be32toh(cqe->byte_cnt);

    if (state & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)) {
        handler->cb(handler->arg,
                    (state & MLX5_INLINE_SCATTER_32) ? cqe : (cqe - 1), length,
                    0);
    } else if (ucs_unlikely(uct_monarch_receiver_deliver(
                       receiver, handler,
                       iface->srq.messages[be16toh(cqe->wqe_counter)],
                       length))) {
        uct_monarch_mlx5_replace(iface, cqe);
    }
}

/* Its state, with the opcode clear too if it is a new message. */
static UCS_F_ALWAYS_INLINE uint8_t
uct_monarch_mlx5_message_state(const struct mlx5_cqe64 *cqe, uint8_t owner)
{
    return uct_monarch_mlx5_cqe_state(cqe,
                                      owner | (MLX5_CQE_RESP_SEND_IMM << 4));
}

/* Whether it is a new message that has nothing but an id in its word. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_mlx5_is_plain(const struct mlx5_cqe64 *cqe, uint8_t state)
{
    if (ucs_unlikely(!uct_monarch_mlx5_is_new_with(state, 0))) {
        return 0;
    }

    uct_monarch_barrier_after_owner();
    return ucs_likely(le32toh(cqe->imm_inval_pkey) < UCT_AM_ID_MAX);
}

static UCS_F_NOINLINE void
uct_monarch_mlx5_received_other(uct_monarch_mlx5_iface_t *iface,
                                struct mlx5_cqe64 *cqe)
{
    uct_monarch_barrier_after_owner();
    if (uct_monarch_mlx5_inspect(&iface->super, cqe)) {
        uct_monarch_mlx5_deliver(iface, cqe, cqe->op_own,
                                 le32toh(cqe->imm_inval_pkey) &
                                         UCT_MONARCH_RC_WORD_ID_MASK);
    }
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_take_receives(uct_monarch_mlx5_iface_t *iface)
{
    const size_t size                = UCT_MONARCH_MLX5_RX_CQE;
    uct_monarch_mlx5_cursor_t cursor = uct_monarch_mlx5_cq_begin(
            &iface->rx_cq, iface->super.settings.rx_max_poll, size);
    unsigned count;
    uint8_t state;

    do {
        state = uct_monarch_mlx5_message_state(cursor.cqe, cursor.owner);
        if (uct_monarch_mlx5_is_plain(cursor.cqe, state)) {
            uct_monarch_mlx5_deliver(iface, cursor.cqe, state,
                                     le32toh(cursor.cqe->imm_inval_pkey));
        } else if (uct_monarch_mlx5_is_new(state)) {
            uct_monarch_mlx5_received_other(iface, cursor.cqe);
        } else {
            break;
        }

        uct_monarch_mlx5_srq_link(&iface->srq,
                                  be16toh(cursor.cqe->wqe_counter));
    } while (uct_monarch_mlx5_cq_advance(&cursor, size));

    /* The CQ first, so that it has room for whatever the SRQ can take. */
    count = uct_monarch_mlx5_cq_end(&iface->rx_cq, &cursor, size);
    uct_monarch_mlx5_srq_post(&iface->srq, count);
    return count;
}

/* libmlx5 leaves our ring alone, but the number may soon be another's. */
int uct_monarch_mlx5_detach_rx(uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_qp_t *qp)
{
    uct_monarch_mlx5_cq_t cq = uct_monarch_mlx5_iface(iface)->rx_cq;

    while (uct_monarch_mlx5_cq_is_ready(&cq)) {
        uct_monarch_barrier_after_owner();
        if (uct_monarch_mlx5_cqe_qpn(cq.next) == qp->verbs->qp_num) {
            cq.next->sop_drop_qpn = 0;
        }

        cq.next = UCS_PTR_BYTE_OFFSET(cq.next, UCT_MONARCH_MLX5_RX_CQE);
        if (cq.next == cq.end) {
            cq.next = cq.first;
            cq.owner ^= MLX5_CQE_OWNER_MASK;
        }
    }

    return 1;
}

/*
 * Progress enters the iface, and ends in one of the next functions. They are
 * apart, so that a lone message or completion has no loop and few registers to
 * save.
 */
static UCS_F_NOINLINE unsigned
uct_monarch_mlx5_all_sends(uct_monarch_mlx5_iface_t *iface, unsigned count)
{
    if (uct_monarch_mlx5_cq_is_ready(&iface->tx_cq)) {
        count += uct_monarch_mlx5_take_sends(iface);
    }

    return uct_monarch_rc_progress_end(&iface->super, count);
}

static UCS_F_NOINLINE unsigned
uct_monarch_mlx5_all_work(uct_monarch_mlx5_iface_t *iface)
{
    unsigned count = 0;

    if (uct_monarch_mlx5_cq_is_ready(&iface->rx_cq) &&
        uct_monarch_iface_may_receive(&iface->super.super)) {
        count = uct_monarch_mlx5_take_receives(iface);
    }

    return uct_monarch_mlx5_cq_is_ready(&iface->tx_cq) ?
                   uct_monarch_mlx5_all_sends(iface, count) :
                   uct_monarch_rc_progress_end(&iface->super, count);
}

/* Whether the next entry is the only new one, and not the ring's last. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_mlx5_is_lone(const uct_monarch_mlx5_cq_t *cq, size_t cqe_size)
{
    const struct mlx5_cqe64 *after = UCS_PTR_BYTE_OFFSET(cq->next, cqe_size);

    return ucs_likely(after != cq->end) &&
           ucs_likely(!uct_monarch_mlx5_is_new(
                   uct_monarch_mlx5_cqe_state(after, cq->owner)));
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_take_lone(uct_monarch_mlx5_cq_t *cq, struct mlx5_cqe64 *cqe,
                           size_t cqe_size)
{
    cq->next = UCS_PTR_BYTE_OFFSET(cqe, cqe_size);
    uct_monarch_mlx5_cq_return(cq, 1);
}

/* For one message with no credits in it. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_lone_receive(uct_monarch_mlx5_iface_t *iface)
{
    uct_monarch_mlx5_cq_t *cq = &iface->rx_cq;
    struct mlx5_cqe64 *cqe    = cq->next;
    uint8_t state             = uct_monarch_mlx5_message_state(cqe, cq->owner);

    if (!uct_monarch_mlx5_is_lone(cq, UCT_MONARCH_MLX5_RX_CQE) ||
        ucs_unlikely(!uct_monarch_iface_may_receive(&iface->super.super)) ||
        !uct_monarch_mlx5_is_plain(cqe, state)) {
        return uct_monarch_mlx5_all_work(iface);
    }

    uct_monarch_mlx5_deliver(iface, cqe, state, le32toh(cqe->imm_inval_pkey));
    uct_monarch_mlx5_srq_link(&iface->srq, be16toh(cqe->wqe_counter));
    uct_monarch_mlx5_take_lone(&iface->rx_cq, cqe, UCT_MONARCH_MLX5_RX_CQE);
    uct_monarch_mlx5_srq_post(&iface->srq, 1);
    return uct_monarch_mlx5_cq_is_ready(&iface->tx_cq) ?
                   uct_monarch_mlx5_all_sends(iface, 1) :
                   uct_monarch_rc_progress_end_lone(&iface->super);
}

/* For a request of one block that ends the only operation of its connection. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_lone_send(uct_monarch_mlx5_iface_t *iface)
{
    uct_monarch_rc_iface_t *rc = &iface->super;
    uct_monarch_mlx5_cq_t *cq  = &iface->tx_cq;
    struct mlx5_cqe64 *cqe     = cq->next;
    uct_monarch_rc_conn_t *conn;
    uct_monarch_rc_op_t *op;
    uint16_t end;

    if (ucs_unlikely(!uct_monarch_mlx5_is_new_with(
                uct_monarch_mlx5_cqe_state(cqe, cq->owner), MLX5_CQE_REQ)) ||
        !uct_monarch_mlx5_is_lone(cq, UCT_MONARCH_MLX5_TX_CQE)) {
        return uct_monarch_mlx5_all_sends(iface, 0);
    }

    uct_monarch_barrier_after_owner();
    conn = uct_monarch_rc_conn_find(rc, uct_monarch_mlx5_cqe_qpn(cqe));
    if (ucs_unlikely(conn == NULL)) {
        return uct_monarch_mlx5_all_sends(iface, 0);
    }

    op  = uct_monarch_rc_op_of(conn->ops.head);
    end = be16toh(cqe->wqe_counter) + 1;
    if (!uct_monarch_rc_ends_alone(conn, op, end) ||
        uct_monarch_rc_lacks_room(rc)) {
        return uct_monarch_mlx5_all_sends(iface, 0);
    }

    uct_monarch_rc_retire_alone(rc, conn, end);
    uct_monarch_mlx5_take_lone(cq, cqe, UCT_MONARCH_MLX5_TX_CQE);
    rc->tx.is_signaled = 0;
    uct_monarch_rc_invoke_lone(conn, op);
    return uct_monarch_rc_progress_end_lone(rc);
}

static UCS_F_NOINLINE unsigned
uct_monarch_mlx5_sends(uct_monarch_mlx5_iface_t *iface)
{
    return uct_monarch_iface_try_enter(&iface->super.super) ?
                   uct_monarch_mlx5_lone_send(iface) :
                   0;
}

static UCS_F_NOINLINE unsigned
uct_monarch_mlx5_receives(uct_monarch_mlx5_iface_t *iface)
{
    return uct_monarch_iface_try_enter(&iface->super.super) ?
                   uct_monarch_mlx5_lone_receive(iface) :
                   0;
}

static UCS_F_NOINLINE unsigned
uct_monarch_mlx5_attend(uct_monarch_mlx5_iface_t *iface)
{
    uct_monarch_iface_t *base = &iface->super.super;
    unsigned count            = (base->share.mode == UCT_MONARCH_SHARE_BURST);

    uct_monarch_rc_end_burst(&iface->super);
    if ((count > 0) && !uct_monarch_iface_needs_attention(base)) {
        return count + uct_monarch_mlx5_progress(&base->super.super);
    }

    return uct_monarch_iface_try_enter(base) ?
                   (count + uct_monarch_mlx5_all_work(iface)) :
                   0;
}

/* `rx_state` is of the next entry of the receive CQ. */
static UCS_F_NOINLINE unsigned
uct_monarch_mlx5_work(uct_monarch_mlx5_iface_t *iface, unsigned rx_state)
{
    uct_monarch_iface_t *base = &iface->super.super;

    if (ucs_unlikely(uct_monarch_iface_needs_attention(base) |
                     base->share.mode)) {
        return uct_monarch_mlx5_attend(iface);
    }

    uct_monarch_share_restart(&base->share);
    return uct_monarch_mlx5_is_new(rx_state) ?
                   uct_monarch_mlx5_receives(iface) :
                   uct_monarch_mlx5_sends(iface);
}

/* As wide as an argument, to which it then needs no extending. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_cq_state(const uct_monarch_mlx5_cq_t *cq)
{
    return *(const volatile uint8_t *)&cq->next->op_own ^ cq->owner;
}

/* With TX_BATCH a batch is always open, and one in use asks for attention. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_poll(uct_iface_h tl_iface, int tx_batch)
{
    uct_monarch_iface_t *base = uct_monarch_iface(tl_iface);
    uct_monarch_mlx5_iface_t *iface =
            uct_monarch_mlx5_iface(uct_monarch_rc_iface(tl_iface));
    uct_monarch_mlx5_cq_t *rx = &iface->rx_cq, *tx = &iface->tx_cq;
    unsigned rx_state = uct_monarch_mlx5_cq_state(rx);
    unsigned is_idle  = rx_state & uct_monarch_mlx5_cq_state(tx) &
                       (tx_batch ? MLX5_CQE_OWNER_MASK : base->share.is_clear);

    UCS_STATIC_ASSERT(MLX5_CQE_OWNER_MASK == 1);
    if (is_idle && !tx_batch) {
        uct_monarch_share_restart(&base->share);
    }

    return (!is_idle || uct_monarch_iface_needs_attention(base)) ?
                   uct_monarch_mlx5_work(iface, rx_state) :
                   0;
}

unsigned uct_monarch_mlx5_progress(uct_iface_h iface)
{
    return uct_monarch_mlx5_poll(iface, 0);
}

unsigned uct_monarch_mlx5_progress_tx_batch(uct_iface_h iface)
{
    return uct_monarch_mlx5_poll(iface, 1);
}

static void
uct_monarch_mlx5_count_event(uct_monarch_iface_t *base, struct ibv_cq *cq)
{
    uct_monarch_mlx5_iface_t *iface = (uct_monarch_mlx5_iface_t *)base;

    ++((cq == iface->super.tx.cq) ? &iface->tx_cq : &iface->rx_cq)->events;
}

/* The NIC sends an event at once if the CQ has entries beyond `ci`. */
static void uct_monarch_mlx5_cq_arm(uct_monarch_mlx5_cq_t *cq, uint32_t command)
{
    uint32_t word = ((cq->events % 4) << 28) | command | cq->ci;

    cq->record[UCT_MONARCH_MLX5_RECORD_ARM] = htobe32(word);
    uct_monarch_barrier_register();
    *(volatile __be64 *)UCS_PTR_BYTE_OFFSET(cq->uar, MLX5_CQ_DOORBELL) =
            htobe64(((uint64_t)word << 32) | cq->number);
    uct_monarch_barrier_register();
}

ucs_status_t uct_monarch_mlx5_arm(uct_monarch_rc_iface_t *rc_iface,
                                  int all_sends, int receives)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(rc_iface);

    uct_monarch_iface_drain_events(&rc_iface->super,
                                   uct_monarch_mlx5_count_event);
    if (uct_monarch_mlx5_cq_is_ready(&iface->tx_cq) ||
        (receives && uct_monarch_mlx5_cq_is_ready(&iface->rx_cq))) {
        return UCS_ERR_BUSY;
    }

    uct_monarch_mlx5_cq_arm(&iface->tx_cq, all_sends ? MLX5_CQ_DB_REQ_NOT :
                                                       MLX5_CQ_DB_REQ_NOT_SOL);
    if (receives) {
        uct_monarch_mlx5_cq_arm(&iface->rx_cq, MLX5_CQ_DB_REQ_NOT);
    }

    return UCS_OK;
}
