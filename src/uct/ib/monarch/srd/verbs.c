/* SPDX-License-Identifier: BSD-3-Clause */

/* The data queue pair through libefa, where its rings are out of reach. */

#include "srd/queues.h"

#include <endian.h>

static void uct_monarch_srd_verbs_add_send(struct ibv_qp_ex *qp,
                                           const uct_monarch_efa_wqe_t *wqe)
{
    struct ibv_sge list[ucs_static_array_size(wqe->buffers)];
    unsigned i;

    ibv_wr_send_imm(qp, htobe32(wqe->immediate));
    if (wqe->flags & UCT_MONARCH_EFA_INLINE) {
        ibv_wr_set_inline_data(qp, (void *)wqe->bytes, wqe->count);
        return;
    }

    for (i = 0; i < wqe->count; ++i) {
        list[i] = (struct ibv_sge){.addr   = wqe->buffers[i].address,
                                   .length = wqe->buffers[i].length,
                                   .lkey   = wqe->buffers[i].key};
    }

    ibv_wr_set_sge_list(qp, wqe->count, list);
}

static void uct_monarch_srd_verbs_add_rdma(struct ibv_qp_ex *qp,
                                           const uct_monarch_efa_wqe_t *wqe)
{
    if ((wqe->flags & UCT_MONARCH_EFA_OPCODE) == UCT_MONARCH_EFA_READ) {
        ibv_wr_rdma_read(qp, wqe->remote.key, wqe->remote.address);
    } else {
        ibv_wr_rdma_write(qp, wqe->remote.key, wqe->remote.address);
    }

    ibv_wr_set_sge(qp, wqe->local.key, wqe->local.address, wqe->local.length);
}

int uct_monarch_srd_verbs_post(uct_monarch_srd_iface_t *iface,
                               const uct_monarch_srd_op_t *op)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(iface->qp);
    const uct_monarch_srd_path_t *path;

    ibv_wr_start(qp);
    for (; op != NULL; op = uct_monarch_srd_op_of(op->super.link.next)) {
        path      = (op->channel != NULL) ? &op->channel->path : &op->ep->path;
        qp->wr_id = op->wqe.id;
        if ((op->wqe.flags & UCT_MONARCH_EFA_OPCODE) == UCT_MONARCH_EFA_SEND) {
            uct_monarch_srd_verbs_add_send(qp, &op->wqe);
        } else {
            uct_monarch_srd_verbs_add_rdma(qp, &op->wqe);
        }

        ibv_wr_set_ud_addr(qp, path->ah->verbs, path->qpn, path->qkey);
    }

    return ibv_wr_complete(qp);
}

int uct_monarch_srd_verbs_receive(uct_monarch_srd_iface_t *iface,
                                  const uct_monarch_efa_receive_t *receive)
{
    struct ibv_sge sge    = {.addr   = (uintptr_t)receive->message,
                             .length = receive->length,
                             .lkey   = receive->key & UCT_MONARCH_EFA_LKEY_MASK};
    struct ibv_recv_wr wr = {
            .wr_id = receive->id, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *bad;

    return ibv_post_recv(iface->qp, &wr, &bad);
}

const uct_monarch_efa_cqe_t *
uct_monarch_srd_verbs_peek(uct_monarch_srd_cq_t *cq)
{
    uct_monarch_efa_cqe_t *cqe = &cq->entry;
    struct ibv_wc wc;

    if (cq->has_entry) {
        return cqe;
    } else if (ibv_poll_cq(cq->verbs, 1, &wc) <= 0) {
        return NULL;
    }

    cq->has_entry = 1;
    cqe->id       = wc.wr_id;
    cqe->status   = wc.vendor_err;
    cqe->flags    = 0;
    cqe->label    = 0;
    if ((wc.opcode == IBV_WC_RECV) && (wc.wc_flags & IBV_WC_WITH_IMM)) {
        cqe->flags  = UCT_MONARCH_EFA_CQE_IMMEDIATE;
        cqe->length = wc.byte_len;
        cqe->label =
                uct_monarch_efa_label(wc.slid, wc.src_qp, be32toh(wc.imm_data));
    }

    return cqe;
}
