/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Atomics that verbs lacks, made of compare-swap: guess the old value, and try
 * again with the one that comes back. The endpoint's gate is closed meanwhile,
 * which keeps later operations, fences and flushes in order. Only one more such
 * atomic is accepted, and starts when the first has ended.
 *
 * 32 bits are done on the 8 bytes around them. No iface advertises that, but
 * UCP looks only at what the peer advertises, and aborts on a refusal.
 */

#include "rc/uct/loop.h"
#include "rc/conn/gate.h"

typedef struct {
    unsigned opcode;
    uint8_t width; /* in bytes */
    uint64_t operand;
    uint64_t compare;
} uct_monarch_rc_atomic_t;

/* In the operation's registered memory. */
typedef struct {
    uint64_t reply;
    uct_monarch_rc_atomic_t atomic;
    uint64_t guess;
    uint64_t remote_addr;
    uct_rkey_t rkey;
    uct_monarch_rc_op_t *next; /* the one that waits for it, or NULL */
} uct_monarch_rc_loop_t;

static uint64_t
uct_monarch_rc_loop_apply(const uct_monarch_rc_atomic_t *atomic, uint64_t old)
{
    switch (atomic->opcode) {
    case UCT_ATOMIC_OP_ADD:
        return old + atomic->operand;
    case UCT_ATOMIC_OP_AND:
        return old & atomic->operand;
    case UCT_ATOMIC_OP_OR:
        return old | atomic->operand;
    case UCT_ATOMIC_OP_XOR:
        return old ^ atomic->operand;
    case UCT_ATOMIC_OP_CSWAP:
        return (old == atomic->compare) ? atomic->operand : old;
    default:
        return atomic->operand;
    }
}

/* Which half of the 8 bytes a 32-bit atomic is on. */
static size_t uct_monarch_rc_loop_offset(const uct_monarch_rc_loop_t *loop)
{
    return loop->remote_addr & (sizeof(uint64_t) - loop->atomic.width);
}

static uint64_t uct_monarch_rc_loop_new_word(const uct_monarch_rc_loop_t *loop)
{
    uint64_t word = loop->guess;
    void *place = UCS_PTR_BYTE_OFFSET(&word, uct_monarch_rc_loop_offset(loop));
    uint32_t half;

    if (loop->atomic.width == sizeof(word)) {
        return uct_monarch_rc_loop_apply(&loop->atomic, word);
    }

    memcpy(&half, place, sizeof(half));
    half = uct_monarch_rc_loop_apply(&loop->atomic, half);
    memcpy(place, &half, sizeof(half));
    return word;
}

static int
uct_monarch_rc_loop_post(uct_monarch_rc_conn_t *conn, uct_monarch_rc_op_t *op)
{
    const uct_monarch_rc_loop_t *loop      = uct_monarch_rc_op_data(op);
    const uct_monarch_rc_request_t request = {
            .opcode      = UCT_MONARCH_RC_OPCODE_CSWAP,
            .remote_addr = loop->remote_addr - uct_monarch_rc_loop_offset(loop),
            .rkey        = loop->rkey,
            .value       = uct_monarch_rc_loop_new_word(loop),
            .compare     = loop->guess};

    uct_monarch_rc_conn_iface(conn)->sender->post(conn, &request, op);
    return 1;
}

/* If it cannot start, it completes next: before any flush that waits for it. */
static void uct_monarch_rc_loop_follow(const uct_monarch_rc_op_t *op,
                                       uct_monarch_rc_op_t *next)
{
    if (!uct_monarch_conn_has_stopped(&op->conn->super)) {
        uct_monarch_rc_ctrl_defer(op->conn, next, op->kind, op->type);
        return;
    }

    next->kind   = op->kind;
    next->type   = op->type;
    next->conn   = op->conn;
    next->status = UCS_ERR_CANCELED;
    uct_monarch_queue_push_head(
            &uct_monarch_rc_conn_iface(op->conn)->tx.completed,
            &next->super.link);
}

static int uct_monarch_rc_loop_complete(uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_loop_t *loop = uct_monarch_rc_op_data(op);

    if ((op->status == UCS_OK) && (loop->reply != loop->guess)) {
        if (!uct_monarch_conn_has_stopped(&op->conn->super)) {
            loop->guess = loop->reply;
            uct_monarch_rc_ctrl_defer(op->conn, op, op->kind, op->type);
            return 0;
        }

        op->status = UCS_ERR_CANCELED;
    }

    if ((op->status == UCS_OK) && (op->arg != NULL)) {
        memcpy(op->arg,
               UCS_PTR_BYTE_OFFSET(&loop->reply,
                                   uct_monarch_rc_loop_offset(loop)),
               loop->atomic.width);
    }

    if (loop->next != NULL) {
        uct_monarch_rc_loop_follow(op, loop->next);
    }

    uct_monarch_rc_conn_unhold(op->conn);
    return 1;
}

static const uct_monarch_rc_op_type_t uct_monarch_rc_op_loop = {
        .post     = uct_monarch_rc_loop_post,
        .complete = uct_monarch_rc_loop_complete};

ucs_status_t uct_monarch_rc_refuse_atomic(uct_monarch_rc_iface_t *iface)
{
    if (!iface->refused_atomic) {
        iface->refused_atomic = 1;
        ucs_error(
                "%s: this device has no atomics. UCP asks for them if the "
                "peer's device has them; set UCX_ATOMIC_MODE=cpu on all hosts",
                iface->super.port.name);
    }

    return UCS_ERR_UNSUPPORTED;
}

/* The loop in flight, if nothing else keeps the endpoint's gate closed. */
static uct_monarch_rc_loop_t *
uct_monarch_rc_loop_find_last(const uct_monarch_rc_ep_t *ep)
{
    const uct_monarch_rc_conn_t *conn = uct_monarch_rc_ep_conn(ep);
    const uct_monarch_rc_op_t *last;

    if ((conn == NULL) || (conn->holds != 1) ||
        !uct_monarch_conn_is_ready(&conn->super) ||
        uct_monarch_pending_blocks(&ep->super) ||
        uct_monarch_queue_is_empty(&conn->ops)) {
        return NULL;
    }

    last = uct_monarch_rc_op_of(conn->ops.ptail);
    return ((last->kind == UCT_MONARCH_RC_OP_CUSTOM) &&
            (last->type == &uct_monarch_rc_op_loop)) ?
                   uct_monarch_rc_op_data(last) :
                   NULL;
}

static ucs_status_t
uct_monarch_rc_loop_start(uct_ep_h tl_ep, uct_monarch_rc_atomic_t atomic,
                          uint64_t remote_addr, uct_rkey_t rkey, void *result,
                          uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_rc_loop_t *last   = uct_monarch_rc_loop_find_last(ep);
    uct_monarch_rc_conn_t *conn;
    uct_monarch_rc_op_t *op;
    ucs_status_t status;

    UCS_STATIC_ASSERT(sizeof(uct_monarch_rc_loop_t) <=
                      UCT_MONARCH_RC_MIN_SHORT);
    if (!iface->has_atomics) {
        return uct_monarch_rc_refuse_atomic(iface);
    }

    if ((last == NULL) || !uct_monarch_rc_pool_fill(iface, &iface->tx.ops)) {
        status = uct_monarch_rc_ep_admit(ep, &iface->tx.ops);
        if (status != UCS_OK) {
            return status;
        }
    }

    op       = uct_monarch_rc_op_take(&iface->tx.ops);
    op->comp = comp;
    op->arg  = result;
    *(uct_monarch_rc_loop_t *)uct_monarch_rc_op_data(op) =
            (uct_monarch_rc_loop_t){
                    .atomic = atomic, .remote_addr = remote_addr, .rkey = rkey};

    conn           = uct_monarch_rc_ep_conn(ep);
    conn->is_dirty = 1;
    uct_monarch_rc_conn_hold(conn);
    if (last != NULL) {
        last->next = op;
    } else {
        uct_monarch_rc_ctrl_defer(conn, op, UCT_MONARCH_RC_OP_CUSTOM,
                                  &uct_monarch_rc_op_loop);
    }

    return (result != NULL) ? UCS_INPROGRESS : UCS_OK;
}

/* For the operations that have one operand. */
static ucs_status_t
uct_monarch_rc_loop_simple(uct_ep_h ep, uct_monarch_rc_atomic_t atomic,
                           uint64_t remote_addr, uct_rkey_t rkey, void *result,
                           uct_completion_t *comp)
{
    return (atomic.opcode <= UCT_ATOMIC_OP_SWAP) ?
                   uct_monarch_rc_loop_start(ep, atomic, remote_addr, rkey,
                                             result, comp) :
                   UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_monarch_rc_loop64(uct_ep_h ep, unsigned opcode, uint64_t value,
                                   uint64_t *result, uint64_t remote_addr,
                                   uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_rc_atomic_t atomic = {opcode, sizeof(value), value, 0};

    return uct_monarch_rc_loop_simple(ep, atomic, remote_addr, rkey, result,
                                      comp);
}

ucs_status_t uct_monarch_rc_loop32(uct_ep_h ep, unsigned opcode, uint32_t value,
                                   uint32_t *result, uint64_t remote_addr,
                                   uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_rc_atomic_t atomic = {opcode, sizeof(value), value, 0};

    return uct_monarch_rc_loop_simple(ep, atomic, remote_addr, rkey, result,
                                      comp);
}

ucs_status_t uct_monarch_rc_loop32_post(uct_ep_h ep, unsigned opcode,
                                        uint32_t value, uint64_t remote_addr,
                                        uct_rkey_t rkey)
{
    return uct_monarch_rc_loop32(ep, opcode, value, NULL, remote_addr, rkey,
                                 NULL);
}

ucs_status_t uct_monarch_rc_loop32_cswap(uct_ep_h ep, uint32_t compare,
                                         uint32_t swap, uint64_t remote_addr,
                                         uct_rkey_t rkey, uint32_t *result,
                                         uct_completion_t *comp)
{
    uct_monarch_rc_atomic_t atomic = {UCT_ATOMIC_OP_CSWAP, sizeof(swap), swap,
                                      compare};

    return uct_monarch_rc_loop_start(ep, atomic, remote_addr, rkey, result,
                                     comp);
}
