/* SPDX-License-Identifier: BSD-3-Clause */

/* Part of template.h: the standard atomics. */

#ifndef UCT_MONARCH_RC_TEMPLATE_ATOMIC_H_
#define UCT_MONARCH_RC_TEMPLATE_ATOMIC_H_

#include "rc/uct/loop.h"
#include "rc/uct/template_post.h"

/* A posted atomic has no `result`. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_monarch_rc_atomic(uct_ep_h ep, uct_monarch_rc_request_t request,
                      int is_fetch, uint64_t *result, uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx  = uct_monarch_rc_tx(ep);
    uct_monarch_rc_op_t *op = tx.iface->tx.sink;
    uct_monarch_rc_wqe_t wqe;
    ucs_status_t status;

    if (ucs_unlikely(!tx.iface->has_atomics)) {
        return uct_monarch_rc_refuse_atomic(tx.iface);
    }

    status = uct_monarch_rc_enter(&tx, &tx.iface->tx.ops, is_fetch);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if (is_fetch) {
        op       = uct_monarch_rc_op_take(&tx.iface->tx.ops);
        op->comp = comp;
        op->arg  = result;
    }

    tx.conn->is_dirty = 1;
    uct_monarch_rc_note_read(tx.iface, tx.conn);
    uct_monarch_rc_begin(&wqe, &tx, request);
    uct_monarch_rc_add_op(&wqe, op, sizeof(uint64_t));
    if (!is_fetch) {
        uct_monarch_rc_post(&wqe, &tx, 0);
        return UCS_OK;
    }

    uct_monarch_rc_post_op(&wqe, &tx, op, UCT_MONARCH_RC_OP_FETCH);
    return UCS_INPROGRESS;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_rc_atomic64(
        uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t remote_addr,
        uct_rkey_t rkey, int is_fetch, uint64_t *result, uct_completion_t *comp)
{
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_ADD,
                                        .remote_addr = remote_addr,
                                        .rkey        = rkey,
                                        .value       = value};

    return (opcode == UCT_ATOMIC_OP_ADD) ?
                   uct_monarch_rc_atomic(ep, request, is_fetch, result, comp) :
                   uct_monarch_rc_loop64(ep, opcode, value, result, remote_addr,
                                         rkey, comp);
}

static ucs_status_t
uct_monarch_rc_atomic64_post(uct_ep_h ep, unsigned opcode, uint64_t value,
                             uint64_t remote_addr, uct_rkey_t rkey)
{
    return uct_monarch_rc_atomic64(ep, opcode, value, remote_addr, rkey, 0,
                                   NULL, NULL);
}

static ucs_status_t
uct_monarch_rc_atomic64_fetch(uct_ep_h ep, unsigned opcode, uint64_t value,
                              uint64_t *result, uint64_t remote_addr,
                              uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_rc_atomic64(ep, opcode, value, remote_addr, rkey, 1,
                                   result, comp);
}

static ucs_status_t
uct_monarch_rc_atomic_cswap64(uct_ep_h ep, uint64_t compare, uint64_t swap,
                              uint64_t remote_addr, uct_rkey_t rkey,
                              uint64_t *result, uct_completion_t *comp)
{
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_CSWAP,
                                        .remote_addr = remote_addr,
                                        .rkey        = rkey,
                                        .value       = swap,
                                        .compare     = compare};

    return uct_monarch_rc_atomic(ep, request, 1, result, comp);
}

#endif
