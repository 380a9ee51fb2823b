/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd.h"
#include "cq.h"
#include "rings.h"
#include "../core/memory.h"
#include "../core/outage.h"
#include "../core/port.h"
#include "../core/qp.h"

#include <string.h>
#include <sys/param.h>

const ah_t *srd_find_ah(uint32_t pd, uint16_t number)
{
    for_each_object(ah_t, ah, KIND_AH,
                    &fabric->processes[fabric->pds[pd].process])
    {
        if ((ah->pd == pd) && (efa_ah(ah)->number == number)) {
            return ah;
        }
    }
    return NULL;
}

const ah_t *srd_find_ah_to(uint32_t pd, const uint8_t *gid)
{
    for_each_object(ah_t, ah, KIND_AH,
                    &fabric->processes[fabric->pds[pd].process])
    {
        if ((ah->pd == pd) &&
            !memcmp(efa_ah(ah)->gid, gid, sizeof(union ibv_gid))) {
            return ah;
        }
    }
    return NULL;
}

static int route(const ah_t *ah)
{
    union ibv_gid gid;

    for (unsigned device = 0; device < fabric->options.all.devices; ++device) {
        port_gid(device, 0, &gid);
        if (!memcmp(gid.raw, efa_ah(ah)->gid, sizeof(gid))) {
            return device;
        }
    }
    return NO_DEVICE;
}

/* The responder's own handle for the requester's device. */
static uint16_t source_ah(const qp_t *qp, const qp_t *peer)
{
    union ibv_gid gid;
    const ah_t *ah;

    port_gid(qp->object.device, 0, &gid);
    ah = srd_find_ah_to(peer->pd, gid.raw);
    return (ah != NULL) ? efa_ah(ah)->number : UNKNOWN_AH;
}

uint32_t srd_posted_receives(const object_t *object)
{
    const efa_qp_t *state = efa_qp((const qp_t *)object);

    return (uint16_t)(rings_doorbell(&state->rings, object) -
                      state->rq_consumed);
}

static bool has_receive(qp_t *qp)
{
    efa_qp_t *state = efa_qp(qp);
    uint32_t count;

    if (state->rq_posted != state->rq_consumed) {
        return true;
    }

    count = srd_posted_receives(&qp->object);
    if (count > qp->rq_size) {
        violation(&qp->object, "rq-overrun",
                  "its ring of %u receives was given %u", qp->rq_size, count);
        return false;
    }

    state->rq_posted += count;
    return count > 0;
}

/* Stages the use of the next receive. False if its memory is out of reach. */
static bool take_receive(qp_t *qp, span_t *target, cqe_t *cqe)
{
    efa_qp_t *state = efa_qp(qp);
    uint16_t index  = state->rq_consumed;
    unsigned count  = 0;
    bool is_valid   = true;
    recv_wqe_t wqe;

    span_init(target, &qp->object);
    do {
        ring_read(&qp->object,
                  state->rq + ((index++ % qp->rq_size) * sizeof(wqe)), &wqe,
                  sizeof(wqe));
        if (count == 0) {
            cqe->id = wqe.id;
            if (!(wqe.key & RECV_FIRST)) {
                violation(&qp->object, "wqe-flags",
                          "a receive does not start with its first buffer");
            }
        }
        is_valid &=
                mr_translate(target, qp->pd, wqe.key & KEY_MASK, wqe.address,
                             wqe.length, IBV_ACCESS_LOCAL_WRITE);
    } while (!(wqe.key & RECV_LAST) && (++count < MAX_RECV_BUFFERS) &&
             (index != state->rq_posted));

    cqe->flags |= CQE_RECV;
    STAGE(state->rq_consumed, index);
    return is_valid;
}

unsigned srd_flush_receives(qp_t *qp)
{
    unsigned count = 0;
    span_t unused;

    for (; has_receive(qp); ++count) {
        cqe_t cqe = {.status = STATUS_FLUSHED};

        take_receive(qp, &unused, &cqe);
        efa_cq_push(qp->recv_cq, qp, &cqe);
    }
    return count;
}

static cqe_t receive_cqe(const qp_t *qp, const qp_t *peer,
                         const send_wqe_t *wqe, uint64_t length)
{
    bool has_immediate = wqe->flags & WQE_IMMEDIATE;

    /* What a device leaves undefined must not look useful. */
    return (cqe_t){.flags = ((wqe->flags & WQE_OP_MASK) << CQE_OP_SHIFT) |
                            (has_immediate ? CQE_IMMEDIATE : 0),
                   .length      = length,
                   .length_high = length >> 16,
                   .ah          = source_ah(qp, peer),
                   .source_qpn  = qp->qpn,
                   .immediate   = has_immediate ? wqe->immediate : 0xa5a5a5a5};
}

static status_t
deliver(qp_t *qp, qp_t *peer, const send_wqe_t *wqe, const span_t *payload)
{
    size_t header = (qp->type == IBV_QPT_UD) ? sizeof(struct ibv_grh) : 0;
    cqe_t cqe     = receive_cqe(qp, peer, wqe, header + payload->length);
    span_t target;

    if (!has_receive(peer)) {
        return STATUS_NOT_READY;
    }

    if (!take_receive(peer, &target, &cqe)) {
        cqe.status = STATUS_BAD_LKEY;
    } else if (target.length < cqe.length) {
        cqe.status = STATUS_TOO_LONG;
    } else {
        span_skip(&target, header);
        cqe.status = (dma_copy(&target, payload) == DMA_OK) ? STATUS_OK :
                                                              STATUS_BAD_LKEY;
    }

    efa_cq_push(peer->recv_cq, peer, &cqe);
    if (cqe.status == STATUS_TOO_LONG) {
        return STATUS_RECEIVE_TOO_SHORT;
    }
    return (cqe.status == STATUS_OK) ? STATUS_OK : STATUS_BAD_RESPONSE;
}

/* A send is one packet. */
static uint32_t packets_left(const request_t *request)
{
    const send_wqe_t *wqe = &request->wqe;

    if (((wqe->flags & WQE_OP_MASK) == OP_SEND) || (wqe->local.length == 0)) {
        return 1;
    }
    return howmany(wqe->local.length, MAX_SEND_LENGTH) - request->moved;
}

static status_t transfer(qp_t *qp, qp_t *peer, const request_t *request,
                         span_t *local, uint32_t packets)
{
    const send_wqe_t *wqe = &request->wqe;
    bool is_read          = ((wqe->flags & WQE_OP_MASK) == OP_READ);
    uint32_t left         = packets_left(request);
    bool notifies         = (wqe->flags & WQE_IMMEDIATE) && (packets == left);
    cqe_t cqe             = receive_cqe(qp, peer, wqe, local->length);
    span_t remote;

    span_init(&remote, &peer->object);
    if (cqe.ah == UNKNOWN_AH) {
        return STATUS_UNKNOWN_PEER;
    } else if (notifies && !has_receive(peer)) {
        return STATUS_NOT_READY;
    } else if (!mr_translate(&remote, peer->pd, wqe->remote.key,
                             wqe->remote.address, wqe->remote.length,
                             is_read ? IBV_ACCESS_REMOTE_READ :
                                       IBV_ACCESS_REMOTE_WRITE)) {
        return STATUS_BAD_RKEY;
    }

    /* Packets have no order, so those that arrive first are the last ones. */
    if ((request->moved != 0) || (packets < left)) {
        span_keep_packets(local, left - packets, left, MAX_SEND_LENGTH);
        span_keep_packets(&remote, left - packets, left, MAX_SEND_LENGTH);
    }
    if ((is_read ? dma_copy(local, &remote) : dma_copy(&remote, local)) !=
        DMA_OK) {
        return STATUS_BAD_RKEY;
    }

    if (notifies) {
        take_receive(peer, &remote, &cqe);
        efa_cq_push(peer->recv_cq, peer, &cqe);
    }
    return STATUS_OK;
}

static status_t
find_payload(const qp_t *qp, const send_wqe_t *wqe, span_t *span)
{
    unsigned op             = wqe->flags & WQE_OP_MASK;
    const buffer_t *buffers = (op == OP_SEND) ? wqe->buffers : &wqe->local;
    uint64_t max = (op == OP_SEND) ? MAX_SEND_LENGTH : CONFIG(qp)->max_rdma;

    if (qp->type == IBV_QPT_UD) {
        max = MAX_MTU;
    }

    if (wqe->flags & WQE_INLINE) {
        span_wrap(span, wqe->bytes, wqe->count);
        return STATUS_OK;
    }

    span_init(span, &qp->object);
    for (unsigned i = 0; i < wqe->count; ++i) {
        if (!mr_translate(span, qp->pd, buffers[i].key, buffers[i].address,
                          buffers[i].length,
                          (op == OP_READ) ? IBV_ACCESS_LOCAL_WRITE : 0)) {
            return STATUS_BAD_LKEY;
        }
    }

    return (span->length > max) ? STATUS_TOO_LONG : STATUS_OK;
}

static status_t respond(qp_t *qp, unsigned device, request_t *request,
                        span_t *local, uint32_t packets)
{
    const send_wqe_t *wqe = &request->wqe;
    bool is_send          = ((wqe->flags & WQE_OP_MASK) == OP_SEND);
    qp_t *peer            = qp_find(wqe->qpn);
    status_t status;

    if ((peer == NULL) || (peer->object.device != device) ||
        (peer->type != qp->type) ||
        ((peer->state != IBV_QPS_RTR) && (peer->state != IBV_QPS_RTS))) {
        return STATUS_BAD_QP;
    } else if (peer->attr.qkey != wqe->qkey) {
        COUNTERS(qp)->ud_dropped += is_send;
        request->is_dropped = true;
        return is_send ? STATUS_OK : STATUS_BAD_QP;
    }

    status = is_send ? deliver(qp, peer, wqe, local) :
                       transfer(qp, peer, request, local, packets);
    return OWNER(peer)->is_gone ? STATUS_BAD_QP : status;
}

/* For a request whose repeats the responder knows, or that changes nothing. */
static uint32_t ask(path_t path, uint32_t answers)
{
    if ((outage_is_set(path) && (outage_either_way(path) != OUTAGE_NONE)) ||
        !outage_pass(path, WAY_OUT, 1)) {
        return 0;
    }
    return outage_pass(path, WAY_BACK, answers);
}

static int transmit(qp_t *qp, path_t path, request_t *request, span_t *local)
{
    bool is_read  = ((request->wqe.flags & WQE_OP_MASK) == OP_READ);
    uint32_t left = packets_left(request), packets;
    status_t status;

    if (request->has_run) {
        return ask(path, 1) ? request->status : WAIT_FOR_ANSWER;
    }

    packets = is_read ? ask(path, left) : outage_pass(path, WAY_OUT, left);
    if (packets == 0) {
        return WAIT_FOR_ANSWER;
    }

    status = respond(qp, path.responder, request, local, packets);
    if ((status == STATUS_OK) && (packets < left)) {
        ++COUNTERS(qp)->cuts;
        request->moved += packets;
        return WAIT_FOR_ANSWER;
    }

    COUNTERS(qp)->cuts_continued += (status == STATUS_OK) && request->moved;
    if (is_read || (qp->type == IBV_QPT_UD) || outage_pass(path, WAY_BACK, 1)) {
        return status;
    }

    if (status != STATUS_NOT_READY) {
        ++COUNTERS(qp)->lost_answers;
        request->has_run = true;
        request->status  = status;
    }
    return WAIT_FOR_ANSWER;
}

int srd_execute(qp_t *qp, request_t *request)
{
    const ah_t *ah = srd_find_ah(qp->pd, request->wqe.ah);
    int outcome, device;
    uint64_t length;
    span_t local;
    path_t path;

    /* It was there when the request was fetched. */
    if (ah == NULL) {
        return STATUS_FLUSHED;
    }

    outcome = find_payload(qp, &request->wqe, &local);
    if (outcome != STATUS_OK) {
        return outcome;
    }

    length  = local.length;
    device  = route(ah);
    path    = (path_t){qp->object.device, device};
    outcome = (device == NO_DEVICE) ? STATUS_UNREACHABLE :
                                      transmit(qp, path, request, &local);
    if ((outcome == STATUS_OK) && !request->is_dropped) {
        COUNTERS(qp)->bytes += length;
    }

    if (qp->type == IBV_QPT_UD) {
        COUNTERS(qp)->ud_dropped += (outcome != STATUS_OK);
        return STATUS_OK;
    } else if ((outcome == WAIT_FOR_ANSWER) &&
               (outage_either_way(path) == OUTAGE_SHORT)) {
        return WAIT_FOR_NETWORK;
    }
    return outcome;
}
