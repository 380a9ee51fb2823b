/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc.h"
#include "atomic.h"
#include "recv.h"
#include "tags.h"
#include "writes.h"
#include "../core/faults.h"
#include "../core/memory.h"
#include "../core/port.h"
#include "../core/qp.h"

#include <sys/param.h>

#define NO_ANSWER SYNDROME(TRANSPORT_RETRY_EXC)

/* Where retrying could not help, the model does not spend the time on it. */
static outcome_t reach_peer(const qp_t *qp, qp_t **peer_p)
{
    int device = port_route(qp->object.device, &qp->attr.dest);
    qp_t *peer = qp_find(qp->attr.dest_qp_num);
    uint64_t outage =
            port_outage(qp->object.device,
                        (device != NO_DEVICE) ? device : qp->object.device);

    if (outage != OUTAGE_NONE) {
        return (outage == OUTAGE_SHORT) ? WAIT_FOR_NETWORK : NO_ANSWER;
    } else if ((peer == NULL) || (peer->object.device != device) ||
               (peer->type != IBV_QPT_RC) || (peer->state == IBV_QPS_ERR)) {
        return NO_ANSWER;
    } else if (peer->state < IBV_QPS_RTR) {
        return WAIT_FOR_PEER;
    } else if (!port_pkeys_match(qp, peer) ||
               (peer->expected_psn != qp->send_psn)) {
        return NO_ANSWER;
    }

    *peer_p = peer;
    return SUCCESS;
}

static bool answers_reach(const qp_t *qp, const qp_t *peer)
{
    return !OWNER(peer)->is_gone && (peer->attr.dest_qp_num == qp->qpn) &&
           (port_route(peer->object.device, &peer->attr.dest) ==
            qp->object.device);
}

static outcome_t refuse(qp_t *peer, uint8_t syndrome)
{
    qp_fail_with_event(peer, (syndrome == SYNDROME(REMOTE_ACCESS)) ?
                                     IBV_EVENT_QP_ACCESS_ERR :
                                     IBV_EVENT_QP_REQ_ERR);
    return syndrome;
}

bool rc_translate(const qp_t *responder, uint32_t rkey, uint64_t address,
                  uint64_t length, uint32_t access, span_t *span)
{
    span_init(span, &responder->object);
    return (responder->attr.qp_access_flags & access) &&
           mr_translate(span, responder->pd, rkey, address, length, access);
}

static bool
translate(const qp_t *peer, const wqe_t *wqe, uint32_t access, span_t *span)
{
    return rc_translate(peer, be32toh(wqe->remote->rkey),
                        be64toh(wqe->remote->raddr), wqe->local.length, access,
                        span);
}

static cqe_t begin_receive_cqe(const qp_t *qp, const wqe_t *wqe)
{
    bool has_immediate = (wqe->opcode == MLX5_OPCODE_SEND_IMM) ||
                         (wqe->opcode == MLX5_OPCODE_RDMA_WRITE_IMM);

    return (cqe_t){
            .fields = {
                    .slid       = htobe16(port_lid(qp->object.device)),
                    .flags_rqpn = htobe32((qp->attr.dest.sl << 24) | qp->qpn),
                    .imm_inval_pkey = has_immediate ? wqe->ctrl.imm : 0,
                    .byte_cnt       = htobe32(wqe->local.length),
                    .op_own = (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_SOLICITED) ?
                                      CQE_SOLICITED :
                                      0}};
}

static outcome_t do_send(qp_t *qp, qp_t *peer, wqe_t *wqe)
{
    uint8_t opcode = (wqe->opcode == MLX5_OPCODE_SEND) ? MLX5_CQE_RESP_SEND :
                                                         MLX5_CQE_RESP_SEND_IMM;
    cqe_t cqe      = begin_receive_cqe(qp, wqe);

    writes_push(peer->object.device);
    if ((peer->srq != 0) && (fabric->srqs[peer->srq].tag_cq != 0)) {
        return tags_deliver(qp, peer, &cqe, opcode, &wqe->local);
    }
    return recv_deliver(peer, &cqe, opcode, &wqe->local);
}

static outcome_t do_write(qp_t *qp, qp_t *peer, const wqe_t *wqe)
{
    bool has_immediate = (wqe->opcode == MLX5_OPCODE_RDMA_WRITE_IMM);
    span_t target;
    cqe_t cqe;

    if (!translate(peer, wqe, IBV_ACCESS_REMOTE_WRITE, &target)) {
        return refuse(peer, SYNDROME(REMOTE_ACCESS));
    } else if (has_immediate && !recv_is_ready(peer)) {
        return WAIT_FOR_RECEIVE;
    }

    switch (writes_post(peer, wqe, &target)) {
    case DMA_BAD_SOURCE:
        return SYNDROME(LOCAL_PROT);
    case DMA_BAD_TARGET:
        return refuse(peer, SYNDROME(REMOTE_ACCESS));
    case DMA_OK:
        break;
    }

    if (!has_immediate) {
        return SUCCESS;
    }

    writes_push(peer->object.device);
    cqe = begin_receive_cqe(qp, wqe);
    return recv_deliver(peer, &cqe, MLX5_CQE_RESP_WR_IMM, NULL);
}

/* The kernel lets a reply go into the CQE only if every WQE may have one. */
static bool scatters_replies(const qp_t *qp, const wqe_t *wqe)
{
    uint32_t flags = mlx5_qp(qp)->flags;

    return (flags & MLX5_QP_FLAG_SCATTER_CQE) &&
           (qp->signals_all || (flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE)) &&
           (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE);
}

static outcome_t do_fetch(qp_t *qp, qp_t *peer, wqe_t *wqe, cqe_t *cqe)
{
    bool is_atomic = (wqe->class == WQE_ATOMIC);
    uint64_t reply;
    span_t source;

    if ((qp->attr.max_rd_atomic == 0) ||
        (qp->attr.max_rd_atomic > peer->attr.max_dest_rd_atomic)) {
        violation(&qp->object, "read-depth",
                  "it may have %u reads and atomics out, and its peer takes %u",
                  qp->attr.max_rd_atomic, peer->attr.max_dest_rd_atomic);
        return refuse(peer, SYNDROME(REMOTE_INVAL_REQ));
    } else if (is_atomic &&
               (!atomic_is_supported(CONFIG(peer), wqe) ||
                (be64toh(wqe->remote->raddr) % wqe->atomic_size != 0))) {
        return refuse(peer, SYNDROME(REMOTE_INVAL_REQ));
    } else if (!translate(peer, wqe,
                          is_atomic ? IBV_ACCESS_REMOTE_ATOMIC :
                                      IBV_ACCESS_REMOTE_READ,
                          &source)) {
        return refuse(peer, SYNDROME(REMOTE_ACCESS));
    }

    if (source.length > 0) {
        writes_push(peer->object.device);
    }

    if (is_atomic) {
        if (!atomic_apply(CONFIG(qp), wqe, &source, &reply)) {
            return refuse(peer, SYNDROME(REMOTE_ACCESS));
        }
        span_wrap(&source, &reply, wqe->atomic_size);
    }

    cqe->fields.byte_cnt = htobe32(source.length);
    if (scatters_replies(qp, wqe)) {
        cq_scatter_target(&fabric->cqs[qp->send_cq], cqe, source.length,
                          &wqe->local);
    }

    switch (dma_copy(&wqe->local, &source)) {
    case DMA_BAD_SOURCE:
        return refuse(peer, SYNDROME(REMOTE_ACCESS));
    case DMA_BAD_TARGET:
        return SYNDROME(LOCAL_PROT);
    default:
        return SUCCESS;
    }
}

outcome_t rc_execute(qp_t *qp, wqe_t *wqe, cqe_t *cqe)
{
    uint64_t length = wqe->local.length;
    qp_t *peer      = NULL;
    outcome_t outcome;
    uint32_t word;

    if ((wqe->class == WQE_ATOMIC) && !atomic_is_supported(CONFIG(qp), wqe)) {
        return SYNDROME(LOCAL_QP_OP);
    }

    outcome = reach_peer(qp, &peer);
    if ((outcome != SUCCESS) || faults_skip_wqe(qp)) {
        return outcome;
    }

    if ((qp_mtu(qp) != qp_mtu(peer)) &&
        (length > MIN(qp_mtu(qp), qp_mtu(peer)))) {
        violation(&qp->object, "path-mtu", "its MTU is %u, its peer's %u",
                  qp_mtu(qp), qp_mtu(peer));
        return refuse(peer, SYNDROME(REMOTE_INVAL_REQ));
    }

    /* Even an empty request has to find out that the peer's process is dead. */
    if (length == 0) {
        ring_read(&peer->object, mlx5_qp(peer)->record, &word, sizeof(word));
    }

    if (wqe->class == WQE_SEND) {
        outcome = do_send(qp, peer, wqe);
    } else if (wqe->class == WQE_WRITE) {
        outcome = do_write(qp, peer, wqe);
    } else {
        outcome = do_fetch(qp, peer, wqe, cqe);
    }

    if (outcome == SUCCESS) {
        qp->send_psn += length ? howmany(length, qp_mtu(qp)) : 1;
        peer->expected_psn = (qp->send_psn &= PSN_MASK);
    }

    /* A responder takes any request with the right PSN, from whatever QP. */
    return answers_reach(qp, peer) ? outcome : NO_ANSWER;
}
