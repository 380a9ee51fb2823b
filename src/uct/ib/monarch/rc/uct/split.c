/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A get is deferred, so its reads are posted as room allows. If they do not all
 * fit at once, the endpoint's gate is closed until the last has completed.
 */

#include "rc/uct/split.h"
#include "base/copy.h"
#include "rc/conn/gate.h"

typedef struct {
    uint64_t remote_addr;
    uct_rkey_t rkey;
    uct_unpack_callback_t unpack; /* NULL unless the operation has the data */
    void *arg;
    int holds_gate;
    unsigned next, count;
    struct ibv_sge pieces[UCT_MONARCH_RC_MAX_IOV]; /* none is empty */
} uct_monarch_rc_split_t;

static int
uct_monarch_rc_split_post(uct_monarch_rc_conn_t *conn, uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_split_t *split = op->arg;
    struct ibv_sge *rest          = &split->pieces[split->next];
    struct ibv_sge packet         = *rest;

    packet.length = ucs_min(
            rest->length, uct_monarch_mtu_bytes(uct_monarch_rc_conn_mtu(conn)));
    rest->addr += packet.length;
    rest->length -= packet.length;
    split->next += (rest->length == 0);
    uct_monarch_rc_conn_iface(conn)->sender->read(
            conn, &packet, split->remote_addr, split->rkey,
            split->next == split->count);
    split->remote_addr += packet.length;
    return split->next == split->count;
}

static int uct_monarch_rc_split_complete(uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_split_t *split = op->arg;

    if (split->holds_gate) {
        uct_monarch_rc_conn_unhold(op->conn);
    }

    /* The read that failed may have been an earlier one. */
    if (op->status != UCS_OK) {
        op->status = op->conn->super.failure.status;
    } else if (split->unpack != NULL) {
        split->unpack(split->arg, uct_monarch_rc_op_data(op), op->length);
    }

    ucs_free(split);
    return 1;
}

static const uct_monarch_rc_op_type_t uct_monarch_rc_op_split = {
        .post     = uct_monarch_rc_split_post,
        .complete = uct_monarch_rc_split_complete};

/* For an admitted get that is not empty. Without pieces it goes to the
 * operation. */
static ucs_status_t
uct_monarch_rc_split_start(uct_monarch_rc_conn_t *conn,
                           uct_monarch_pool_t *pool,
                           const uct_monarch_rc_split_t *get, size_t length,
                           uct_completion_t *comp)
{
    uct_monarch_rc_split_t *split =
            ucs_malloc(sizeof(*split), "monarch_split_get");
    uct_monarch_rc_op_t *op;

    if (split == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *split     = *get;
    op         = uct_monarch_rc_op_take(pool);
    op->comp   = comp;
    op->arg    = split;
    op->length = length;
    if (split->count == 0) {
        split->pieces[split->count++] = (struct ibv_sge){
                (uintptr_t)uct_monarch_rc_op_data(op), length, op->super.lkey};
    }

    uct_monarch_rc_ctrl_defer(conn, op, UCT_MONARCH_RC_OP_CUSTOM,
                              &uct_monarch_rc_op_split);
    if (split->next < split->count) {
        split->holds_gate = 1;
        uct_monarch_rc_conn_hold(conn);
    }

    return UCS_INPROGRESS;
}

static ucs_status_t
uct_monarch_rc_split_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov, size_t iovcnt,
                           uint64_t remote_addr, uct_rkey_t rkey,
                           uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_rc_split_t get    = {.remote_addr = remote_addr, .rkey = rkey};
    const uct_monarch_memh_t *memh;
    ucs_status_t status;
    size_t length;

    if (iovcnt > iface->tx.max_read_iov) {
        return uct_monarch_refuse("iov count", iovcnt, iface->tx.max_read_iov);
    }

    length = uct_monarch_iov_length(iov, iovcnt);
    if (length > iface->tx.max_zcopy) {
        return uct_monarch_refuse("length", length, iface->tx.max_zcopy);
    }

    status = uct_monarch_rc_ep_admit(ep, &iface->tx.ops);
    if ((status != UCS_OK) || (length == 0)) {
        return status;
    }

    for (; iovcnt > 0; --iovcnt, ++iov) {
        memh = iov->memh;
        if (uct_monarch_piece_length(iov) > 0) {
            get.pieces[get.count++] = (struct ibv_sge){
                    uct_monarch_local_address(memh, iov->buffer),
                    uct_monarch_piece_length(iov), memh->lkey};
        }
    }

    return uct_monarch_rc_split_start(ep->tx, &iface->tx.ops, &get, length,
                                      comp);
}

static ucs_status_t
uct_monarch_rc_split_bcopy(uct_ep_h tl_ep, uct_unpack_callback_t unpack,
                           void *arg, size_t length, uint64_t remote_addr,
                           uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_rc_split_t get    = {.remote_addr = remote_addr,
                                     .rkey        = rkey,
                                     .unpack      = unpack,
                                     .arg         = arg};
    ucs_status_t status;

    if (length > iface->settings.seg_size) {
        return uct_monarch_refuse("length", length, iface->settings.seg_size);
    }

    status = uct_monarch_rc_ep_admit(ep, &iface->tx.buffers);
    return ((status != UCS_OK) || (length == 0)) ?
                   status :
                   uct_monarch_rc_split_start(ep->tx, &iface->tx.buffers, &get,
                                              length, comp);
}

void uct_monarch_rc_split_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_get_zcopy = uct_monarch_rc_split_zcopy;
    ops->ep_get_bcopy = uct_monarch_rc_split_bcopy;
}
