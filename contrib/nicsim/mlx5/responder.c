/* SPDX-License-Identifier: BSD-3-Clause */

#include "responder.h"
#include "atomic.h"
#include "recv.h"
#include "sq.h"
#include "tags.h"
#include "writes.h"
#include "../core/faults.h"
#include "../core/memory.h"
#include "../core/port.h"

#include <sys/param.h>

outcome_t responder_refuse(qp_t *qp, uint8_t syndrome)
{
    qp_fail_with_event(qp, (syndrome == SYNDROME(REMOTE_ACCESS)) ?
                                   IBV_EVENT_QP_ACCESS_ERR :
                                   IBV_EVENT_QP_REQ_ERR);
    return syndrome;
}

bool responder_translate(const qp_t *qp, uint32_t rkey, uint64_t address,
                         uint64_t length, uint32_t access, span_t *span)
{
    span_init(span, &qp->object);
    return (qp->attr.qp_access_flags & access) &&
           mr_translate(span, qp->pd, rkey, address, length, access);
}

/* The half of all PSNs before a given one is its past. */
static int32_t psn_distance(uint32_t from, uint32_t to)
{
    return (int32_t)((to - from) << 8) / (1 << 8);
}

static void advance(qp_t *qp, uint32_t packets)
{
    qp->expected_psn         = (qp->expected_psn + packets) & PSN_MASK;
    mlx5_qp(qp)->has_dropped = false;
}

/* A request counts once, however often the model tries it again. */
static outcome_t drop(const arrival_t *arrival, int64_t *counter)
{
    mlx5_qp_t *state = mlx5_qp(arrival->qp);

    *counter += !state->has_dropped;
    state->has_dropped = true;
    return WAIT_FOR_ANSWER;
}

static bool check_mtu(const arrival_t *arrival)
{
    const qp_t *sender = arrival->sender, *qp = arrival->qp;

    if ((sender->attr.path_mtu != qp->attr.path_mtu) &&
        (arrival->wqe->length > MIN(qp_mtu(sender), qp_mtu(qp)))) {
        violation(&sender->object, "path-mtu", "its MTU is %u, its peer's %u",
                  qp_mtu(sender), qp_mtu(qp));
        return false;
    }
    return true;
}

static layout_entry_t remote_range(const wqe_t *wqe)
{
    return (layout_entry_t){be64toh(wqe->remote->raddr), wqe->length,
                            be32toh(wqe->remote->rkey)};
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
                    .byte_cnt       = htobe32(wqe->length),
                    .op_own = (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_SOLICITED) ?
                                      CQE_SOLICITED :
                                      0}};
}

static bool is_whole(const arrival_t *arrival)
{
    return arrival->packets == arrival->wqe->packets;
}

/* The payload of the packets that arrived, after the first `known`. */
static const span_t *new_payload(const arrival_t *arrival, uint32_t known)
{
    if ((known != 0) || !is_whole(arrival)) {
        span_keep_packets(&arrival->wqe->local, known, arrival->packets,
                          qp_mtu(arrival->sender));
    }
    return &arrival->wqe->local;
}

static outcome_t do_send(const arrival_t *arrival, uint32_t known)
{
    qp_t *qp         = arrival->qp;
    const wqe_t *wqe = arrival->wqe;
    uint8_t opcode   = (wqe->opcode == MLX5_OPCODE_SEND) ? MLX5_CQE_RESP_SEND :
                                                           MLX5_CQE_RESP_SEND_IMM;
    cqe_t cqe        = begin_receive_cqe(arrival->sender, wqe);

    writes_push(qp->object.device);
    if ((qp->srq != 0) && (fabric->srqs[qp->srq].tag_cq != 0)) {
        sq_run_list_operations(arrival->sender, &fabric->srqs[qp->srq]);
        return is_whole(arrival) ? tags_deliver(arrival->sender, qp, &cqe,
                                                opcode, &wqe->local) :
                                   SUCCESS;
    } else if ((known == 0) && is_whole(arrival)) {
        return recv_deliver(qp, &cqe, opcode, &wqe->local);
    }

    return recv_deliver_part(qp, &cqe, opcode, new_payload(arrival, known),
                             (uint64_t)qp->cut_packets * qp_mtu(qp),
                             is_whole(arrival));
}

/* Only a write's first packet says where it goes. */
static outcome_t do_write(const arrival_t *arrival, uint32_t known)
{
    qp_t *qp              = arrival->qp;
    const wqe_t *wqe      = arrival->wqe;
    layout_entry_t *write = &mlx5_qp(qp)->write;
    uint64_t mtu = qp_mtu(qp), placed = qp->cut_packets * mtu;
    bool notifies =
            (wqe->opcode == MLX5_OPCODE_RDMA_WRITE_IMM) && is_whole(arrival);
    const span_t *payload;
    span_t target;
    cqe_t cqe;

    if (known == 0) {
        *write = remote_range(wqe);
    }

    if (write->length - placed != wqe->length - (known * mtu)) {
        return responder_refuse(qp, SYNDROME(REMOTE_INVAL_REQ));
    } else if (!responder_translate(qp, write->key, write->address + placed,
                                    write->length - placed,
                                    IBV_ACCESS_REMOTE_WRITE, &target)) {
        return responder_refuse(qp, SYNDROME(REMOTE_ACCESS));
    } else if (notifies && !recv_is_ready(qp)) {
        return WAIT_FOR_RECEIVE;
    }

    payload = new_payload(arrival, known);
    span_truncate(&target, payload->length);
    switch (writes_post(qp, write->key, write->address + placed, &target,
                        payload)) {
    case DMA_BAD_SOURCE:
        return SYNDROME(LOCAL_PROT);
    case DMA_BAD_TARGET:
        return responder_refuse(qp, SYNDROME(REMOTE_ACCESS));
    case DMA_OK:
        break;
    }

    if (!notifies) {
        return SUCCESS;
    }

    writes_push(qp->object.device);
    cqe                 = begin_receive_cqe(arrival->sender, wqe);
    cqe.fields.byte_cnt = htobe32(write->length);
    return recv_deliver(qp, &cqe, MLX5_CQE_RESP_WR_IMM, NULL);
}

/* A first packet must follow a last one, and any other one of its own kind. */
static bool follows(const qp_t *qp, const wqe_t *wqe, uint32_t known)
{
    return (known == 0) ? (qp->cut_packets == 0) :
                          ((qp->cut_packets != 0) &&
                           (mlx5_qp(qp)->cut_class == wqe->class));
}

outcome_t responder_store(arrival_t *arrival)
{
    qp_t *qp          = arrival->qp;
    const wqe_t *wqe  = arrival->wqe;
    int32_t known     = psn_distance(arrival->psn, qp->expected_psn);
    outcome_t outcome = SUCCESS;

    if (known < 0) {
        return drop(arrival, &COUNTERS(qp)->out_of_sequence);
    } else if ((uint32_t)known >= arrival->packets) {
        arrival->is_passed = is_whole(arrival);
        COUNTERS(qp)->duplicates += arrival->is_passed;
        return arrival->is_passed ? SUCCESS : WAIT_FOR_ANSWER;
    } else if (!check_mtu(arrival) || !follows(qp, wqe, known)) {
        return responder_refuse(qp, SYNDROME(REMOTE_INVAL_REQ));
    }

    if ((known != 0) || !is_whole(arrival) ||
        !faults_skip_wqe(arrival->sender)) {
        outcome = (wqe->class == WQE_SEND) ? do_send(arrival, known) :
                                             do_write(arrival, known);
    }
    if (outcome != SUCCESS) {
        return outcome;
    }

    advance(qp, arrival->packets - known);
    if (!is_whole(arrival)) {
        ++COUNTERS(arrival->sender)->cuts;
        qp->cut_packets += arrival->packets - known;
        mlx5_qp(qp)->cut_class = wqe->class;
        return WAIT_FOR_ANSWER;
    }

    COUNTERS(arrival->sender)->cuts_continued += (known != 0);
    qp->cut_packets    = 0;
    arrival->is_passed = true;
    return SUCCESS;
}

/* A read may be repeated in part. */
static bool is_repeat_of(const arrival_t *arrival, const fetch_t *fetch)
{
    const wqe_t *wqe = arrival->wqe;
    uint32_t skipped = (arrival->psn - fetch->psn) & PSN_MASK;
    layout_entry_t range;

    if ((fetch->class != wqe->class) ||
        (skipped + wqe->packets > fetch->packets)) {
        return false;
    } else if (wqe->class == WQE_ATOMIC) {
        return true;
    }

    range = remote_range(wqe);
    return (range.key == fetch->key) && (range.address >= fetch->address) &&
           (range.address + range.length <= fetch->address + fetch->length);
}

/* Newest first, since PSNs come round again. */
static fetch_t *recall(const arrival_t *arrival)
{
    mlx5_qp_t *state = mlx5_qp(arrival->qp);
    unsigned depth   = arrival->qp->attr.max_dest_rd_atomic;

    for (unsigned age = 1; age <= depth; ++age) {
        fetch_t *fetch =
                &state->fetches[(state->next_fetch + depth - age) % depth];

        if (is_repeat_of(arrival, fetch)) {
            return fetch;
        }
    }
    return NULL;
}

/* In place of the oldest. */
static fetch_t *remember(const arrival_t *arrival)
{
    mlx5_qp_t *state     = mlx5_qp(arrival->qp);
    fetch_t *fetch       = &state->fetches[state->next_fetch];
    layout_entry_t range = remote_range(arrival->wqe);

    state->next_fetch =
            (state->next_fetch + 1) % arrival->qp->attr.max_dest_rd_atomic;
    *fetch = (fetch_t){.address = range.address,
                       .length  = range.length,
                       .key     = range.key,
                       .psn     = arrival->psn,
                       .packets = arrival->wqe->packets,
                       .class   = arrival->wqe->class};
    return fetch;
}

static bool check_depth(const arrival_t *arrival)
{
    unsigned theirs = arrival->sender->attr.max_rd_atomic;
    unsigned ours   = arrival->qp->attr.max_dest_rd_atomic;

    if ((theirs == 0) || (theirs > ours)) {
        violation(&arrival->sender->object, "read-depth",
                  "it may have %u reads and atomics out, and its peer takes %u",
                  theirs, ours);
        return false;
    }
    return true;
}

static outcome_t do_fetch(arrival_t *arrival, span_t *reply)
{
    qp_t *qp             = arrival->qp;
    const wqe_t *wqe     = arrival->wqe;
    bool is_atomic       = (wqe->class == WQE_ATOMIC);
    layout_entry_t range = remote_range(wqe);

    if (is_atomic && (!atomic_is_supported(CONFIG(qp), wqe) ||
                      (range.address % wqe->atomic_size != 0))) {
        return responder_refuse(qp, SYNDROME(REMOTE_INVAL_REQ));
    } else if (!responder_translate(qp, range.key, range.address, range.length,
                                    is_atomic ? IBV_ACCESS_REMOTE_ATOMIC :
                                                IBV_ACCESS_REMOTE_READ,
                                    reply)) {
        return responder_refuse(qp, SYNDROME(REMOTE_ACCESS));
    }

    if (reply->length > 0) {
        writes_push(qp->object.device);
    }

    if (is_atomic) {
        if (!atomic_apply(CONFIG(arrival->sender), wqe, reply,
                          &arrival->result)) {
            return responder_refuse(qp, SYNDROME(REMOTE_ACCESS));
        }
        span_wrap(reply, &arrival->result, wqe->atomic_size);
    }
    return SUCCESS;
}

/* `fetch` is NULL for a read that the responder no longer remembers. */
static outcome_t replay(arrival_t *arrival, const fetch_t *fetch, span_t *reply)
{
    if ((fetch == NULL) || (fetch->class == WQE_READ)) {
        ++COUNTERS(arrival->qp)->replayed_reads;
        return do_fetch(arrival, reply);
    }

    ++COUNTERS(arrival->qp)->replayed_atomics;
    span_wrap(reply, &fetch->result, arrival->wqe->atomic_size);
    return SUCCESS;
}

outcome_t responder_fetch(arrival_t *arrival, span_t *reply)
{
    qp_t *qp          = arrival->qp;
    const wqe_t *wqe  = arrival->wqe;
    int32_t known     = psn_distance(arrival->psn, qp->expected_psn);
    fetch_t *fetch    = (known > 0) ? recall(arrival) : NULL;
    outcome_t outcome = SUCCESS;

    span_init(reply, &qp->object);
    if (known < 0) {
        return drop(arrival, &COUNTERS(qp)->out_of_sequence);
    } else if (!check_mtu(arrival) || !check_depth(arrival) ||
               ((known == 0) && !follows(qp, wqe, 0))) {
        return responder_refuse(qp, SYNDROME(REMOTE_INVAL_REQ));
    }

    arrival->is_passed = ((uint32_t)known >= wqe->packets);
    if ((known > 0) && (fetch == NULL) &&
        ((wqe->class == WQE_ATOMIC) || !arrival->is_passed ||
         (CONFIG(qp)->old_reads == OLD_READS_DROP))) {
        return drop(arrival, &COUNTERS(qp)->forgotten);
    }

    if (!arrival->is_deferred) {
        if ((known > 0) && ((fetch == NULL) || fetch->has_run)) {
            return replay(arrival, fetch, reply);
        } else if (!faults_skip_wqe(arrival->sender)) {
            outcome = do_fetch(arrival, reply);
        }
    }
    if (outcome != SUCCESS) {
        return outcome;
    }

    if (known == 0) {
        fetch              = remember(arrival);
        arrival->is_passed = true;
        advance(qp, wqe->packets);
    }
    if ((fetch != NULL) && !arrival->is_deferred) {
        fetch->has_run = true;
        if (wqe->class == WQE_ATOMIC) {
            fetch->result = arrival->result;
        }
    }
    return SUCCESS;
}
