/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc.h"
#include "atomic.h"
#include "responder.h"
#include "../core/outage.h"
#include "../core/port.h"

#include <sys/param.h>

static path_t path_to(const qp_t *qp, int device)
{
    return (path_t){qp->object.device,
                    (device != NO_DEVICE) ? device : qp->object.device};
}

static outcome_t find_peer(const qp_t *qp, int device, qp_t **peer_p)
{
    qp_t *peer = qp_find(qp->attr.dest_qp_num);

    if ((peer == NULL) || (peer->object.device != device) ||
        (peer->type != IBV_QPT_RC) || (peer->state == IBV_QPS_ERR)) {
        return WAIT_FOR_ANSWER;
    } else if (peer->state < IBV_QPS_RTR) {
        return WAIT_FOR_PEER;
    }

    *peer_p = peer;
    return port_pkeys_match(qp, peer) ? SUCCESS : WAIT_FOR_ANSWER;
}

/* A responder takes any request with the right PSN, from whatever QP. */
static bool answers_reach(const qp_t *qp, const qp_t *peer)
{
    return !OWNER(peer)->is_gone && (peer->attr.dest_qp_num == qp->qpn) &&
           (port_route(peer->object.device, &peer->attr.dest) ==
            qp->object.device);
}

bool rc_is_clear(const qp_t *qp)
{
    int device = port_route(qp->object.device, &qp->attr.dest);
    qp_t *peer = NULL;

    return !outage_is_set(path_to(qp, device)) &&
           (find_peer(qp, device, &peer) == SUCCESS) &&
           answers_reach(qp, peer) && (peer->expected_psn == qp->send_psn);
}

static outcome_t lose_answer(const arrival_t *arrival)
{
    COUNTERS(arrival->sender)->lost_answers += arrival->is_passed;
    return WAIT_FOR_ANSWER;
}

/* Bring back an acknowledgement, good or bad. */
static outcome_t acknowledge(const arrival_t *arrival, path_t path,
                             outcome_t outcome, attempt_t *attempt)
{
    if (outcome == WAIT_FOR_ANSWER) {
        return outcome;
    } else if (!answers_reach(arrival->sender, arrival->qp)) {
        return lose_answer(arrival);
    } else if (outcome == SYNDROME(LOCAL_PROT)) {
        return outcome;
    }

    attempt->is_answered = outage_pass(path, WAY_BACK, 1);
    return attempt->is_answered ? outcome : lose_answer(arrival);
}

/* The kernel lets a reply go into the CQE only if every WQE may have one. */
static bool scatters_replies(const qp_t *qp, const wqe_t *wqe)
{
    uint32_t flags = mlx5_qp(qp)->flags;

    return (flags & MLX5_QP_FLAG_SCATTER_CQE) &&
           (qp->signals_all || (flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE)) &&
           (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE);
}

/* Place the packets of a reply from `first` to before `end`. */
static dma_status_t place_reply(const qp_t *qp, wqe_t *wqe, cqe_t *cqe,
                                span_t *reply, uint64_t first, uint64_t end)
{
    cqe->fields.byte_cnt = htobe32(reply->length);
    if (scatters_replies(qp, wqe)) {
        cq_scatter_target(&fabric->cqs[qp->send_cq], cqe, reply->length,
                          &wqe->local);
    }

    if (end - first < wqe->packets) {
        span_keep_packets(reply, first, end, qp_mtu(qp));
        span_keep_packets(&wqe->local, first, end, qp_mtu(qp));
    }
    return dma_copy(&wqe->local, reply);
}

/* A read whose reply was cut asks only for the rest. */
static outcome_t
fetch(arrival_t *arrival, path_t path, cqe_t *cqe, attempt_t *attempt)
{
    qp_t *qp       = arrival->sender;
    wqe_t *wqe     = arrival->wqe;
    uint32_t first = attempt->is_oldest ? mlx5_qp(qp)->replied : 0, end;
    span_t reply;
    outcome_t outcome = responder_fetch(arrival, &reply);

    if (outcome != SUCCESS) {
        return acknowledge(arrival, path, outcome, attempt);
    } else if (attempt->is_deferred) {
        return SUCCESS;
    } else if (!answers_reach(qp, arrival->qp)) {
        return lose_answer(arrival);
    }

    end = first + outage_pass(path, WAY_BACK, wqe->packets - first);
    if (end == first) {
        return lose_answer(arrival);
    }

    attempt->is_answered = true;
    if (!attempt->is_oldest) {
        return WAIT_FOR_ANSWER;
    }

    switch (place_reply(qp, wqe, cqe, &reply, first, end)) {
    case DMA_BAD_SOURCE:
        outcome = responder_refuse(arrival->qp, SYNDROME(REMOTE_ACCESS));
        return answers_reach(qp, arrival->qp) ? outcome : WAIT_FOR_ANSWER;
    case DMA_BAD_TARGET:
        return SYNDROME(LOCAL_PROT);
    case DMA_OK:
        break;
    }

    if (end < wqe->packets) {
        ++COUNTERS(qp)->cuts;
        mlx5_qp(qp)->replied = end;
        return WAIT_FOR_ANSWER;
    }

    COUNTERS(qp)->cuts_continued += (first != 0);
    return SUCCESS;
}

static outcome_t
transmit(qp_t *qp, int device, wqe_t *wqe, cqe_t *cqe, attempt_t *attempt)
{
    path_t path       = path_to(qp, device);
    uint32_t packets  = wqe_fetches(wqe) ? 1 : wqe->packets, word;
    arrival_t arrival = {.sender      = qp,
                         .wqe         = wqe,
                         .psn         = attempt->psn,
                         .is_deferred = attempt->is_deferred};
    outcome_t outcome;

    /* A repeat is only for its answer. */
    if (outage_is_set(path) && (outage_now(path, WAY_BACK) != OUTAGE_NONE)) {
        packets = attempt->is_repeat ? 0 : MIN(packets, attempt->room);
    }

    arrival.packets = outage_pass(path, WAY_OUT, packets);
    if (arrival.packets == 0) {
        return WAIT_FOR_ANSWER;
    }

    outcome = find_peer(qp, device, &arrival.qp);
    if (outcome != SUCCESS) {
        return outcome;
    }

    if (qp->is_ooo != arrival.qp->is_ooo) {
        violation(&qp->object, "ooo-mismatch",
                  "only one end was made for placement out of order");
        return responder_refuse(arrival.qp, SYNDROME(REMOTE_INVAL_REQ));
    }

    /* A request that moves no data has to find out too that the peer is dead.
     */
    if ((wqe->length == 0) || (arrival.psn != arrival.qp->expected_psn)) {
        ring_read(&arrival.qp->object, mlx5_qp(arrival.qp)->record, &word,
                  sizeof(word));
    }

    outcome            = wqe_fetches(wqe) ?
                                 fetch(&arrival, path, cqe, attempt) :
                                 acknowledge(&arrival, path, responder_store(&arrival),
                                             attempt);
    attempt->is_passed = arrival.is_passed;
    COUNTERS(arrival.qp)->stray_errors += (arrival.qp->state == IBV_QPS_ERR) &&
                                          !answers_reach(qp, arrival.qp);
    return outcome;
}

outcome_t rc_execute(qp_t *qp, wqe_t *wqe, cqe_t *cqe, attempt_t *attempt)
{
    int device = port_route(qp->object.device, &qp->attr.dest);
    outcome_t outcome;

    if ((wqe->class == WQE_ATOMIC) && !atomic_is_supported(CONFIG(qp), wqe)) {
        return SYNDROME(LOCAL_QP_OP);
    }

    outcome = transmit(qp, device, wqe, cqe, attempt);
    if ((outcome == WAIT_FOR_ANSWER) &&
        (outage_either_way(path_to(qp, device)) == OUTAGE_SHORT)) {
        return WAIT_FOR_NETWORK;
    }
    return outcome;
}
