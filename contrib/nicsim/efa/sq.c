/* SPDX-License-Identifier: BSD-3-Clause */

#include "sq.h"
#include "cq.h"
#include "srd.h"
#include "../core/dma.h"
#include "../core/engine.h"
#include "../core/faults.h"
#include "../core/process.h"
#include "../core/qp.h"
#include "../core/watch.h"

#include <string.h>

static bool check_flags(const qp_t *qp, const send_wqe_t *wqe, uint16_t index)
{
    const uint16_t needed = WQE_META | WQE_FIRST | WQE_LAST;

    if (!(wqe->flags & WQE_PHASE) != !(index & qp->sq_size)) {
        violation(&qp->object, "wqe-phase", "WQE %u has the wrong phase",
                  index);
    } else if ((wqe->flags & (needed | WQE_RESERVED)) != needed) {
        violation(&qp->object, "wqe-flags", "WQE %u has the flags 0x%x", index,
                  wqe->flags);
    } else if (!(wqe->flags & WQE_SIGNAL)) {
        violation(&qp->object, "wqe-unsignalled",
                  "WQE %u asks for no completion", index);
    } else {
        return true;
    }
    return false;
}

static bool check_request(const qp_t *qp, const send_wqe_t *wqe)
{
    unsigned op    = wqe->flags & WQE_OP_MASK;
    bool is_inline = wqe->flags & WQE_INLINE;

    /* The opcodes are in the order of the option's values. */
    if ((op > CONFIG(qp)->rdma) ||
        ((op != OP_SEND) && (qp->type == IBV_QPT_UD)) ||
        ((op == OP_READ) && (wqe->flags & WQE_IMMEDIATE))) {
        violation(&qp->object, "wqe-opcode", "it lacks opcode %u", op);
    } else if (is_inline && ((op != OP_SEND) || (wqe->count > MAX_INLINE))) {
        violation(&qp->object, "wqe-inline",
                  "opcode %u cannot have %u inline bytes", op, wqe->count);
    } else if ((op == OP_SEND) ?
                       (!is_inline && (wqe->count > MAX_SEND_BUFFERS)) :
                       (wqe->count != 1)) {
        violation(&qp->object, "wqe-limit", "opcode %u cannot have %u buffers",
                  op, wqe->count);
    } else if ((op != OP_SEND) && (wqe->local.length != wqe->remote.length)) {
        violation(&qp->object, "wqe-size",
                  "%u local bytes are to match %u remote ones",
                  wqe->local.length, wqe->remote.length);
    } else {
        return true;
    }
    return false;
}

static status_t injected_status(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_SUCCESS:
        return STATUS_OK;
    case IBV_WC_LOC_LEN_ERR:
        return STATUS_TOO_LONG;
    case IBV_WC_LOC_PROT_ERR:
        return STATUS_BAD_LKEY;
    case IBV_WC_WR_FLUSH_ERR:
        return STATUS_FLUSHED;
    case IBV_WC_BAD_RESP_ERR:
        return STATUS_BAD_RESPONSE;
    case IBV_WC_REM_INV_REQ_ERR:
        return STATUS_RECEIVE_TOO_SHORT;
    case IBV_WC_REM_ACCESS_ERR:
        return STATUS_BAD_RKEY;
    case IBV_WC_REM_OP_ERR:
        return STATUS_UNKNOWN_PEER;
    case IBV_WC_RETRY_EXC_ERR:
        return STATUS_UNRESPONSIVE;
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return STATUS_NOT_READY;
    case IBV_WC_REM_INV_RD_REQ_ERR:
        return STATUS_BAD_QP;
    case IBV_WC_REM_ABORT_ERR:
        return STATUS_ABORTED;
    default:
        return STATUS_INTERNAL;
    }
}

/* Each QP has its own sequence, so that other processes do not change it. */
static uint32_t draw(qp_t *qp, uint32_t limit)
{
    uint64_t value = (CONFIG(qp)->reorder << 32) + ++efa_qp(qp)->draws;

    for (unsigned round = 0; round < 3; ++round) {
        value = (value ^ (value >> 31)) * 6364136223846793005ul;
    }
    return ((value >> 32) * limit) >> 32;
}

static void count_request(const qp_t *qp, const send_wqe_t *wqe)
{
    counters_t *counters = COUNTERS(qp);
    unsigned op          = wqe->flags & WQE_OP_MASK;

    ++counters->wqes;
    ++counters->wqes_signalled;
    counters->wqes_ud += (qp->type == IBV_QPT_UD);
    counters->wqes_send += (op == OP_SEND) && (qp->type != IBV_QPT_UD);
    counters->wqes_read += (op == OP_READ);
    counters->wqes_write += (op == OP_WRITE);
    counters->wqes_inline += !!(wqe->flags & WQE_INLINE);
}

static void fetch(qp_t *qp)
{
    efa_qp_t *state    = efa_qp(qp);
    request_t *request = &state->requests[state->request_count++];
    uint16_t index     = state->fetched++;

    *request = (request_t){0};
    ring_read(&qp->object,
              state->sq + ((index % qp->sq_size) * sizeof(request->wqe)),
              &request->wqe, sizeof(request->wqe));
    if (!check_flags(qp, &request->wqe, index) ||
        !check_request(qp, &request->wqe)) {
        request->status = STATUS_UNSUPPORTED;
    } else if (srd_find_ah(qp->pd, request->wqe.ah) == NULL) {
        request->status = STATUS_BAD_AH;
    } else {
        count_request(qp, &request->wqe);
        if (qp->type != IBV_QPT_UD) {
            request->status = injected_status(faults_fail_wqe(qp));
        }
    }

    request->is_done = (request->status != STATUS_OK);
    if ((CONFIG(qp)->stragglers > 0) &&
        (draw(qp, 100) < CONFIG(qp)->stragglers)) {
        request->put_off_at = fabric_time();
    }
}

static void ring(qp_t *qp, uint16_t index)
{
    efa_qp_t *state = efa_qp(qp);
    uint32_t total  = state->request_count + (uint16_t)(index - state->fetched);

    ++COUNTERS(qp)->doorbells;
    ++COUNTERS(qp)->doorbells_plain;
    watch_doorbell(qp, state->sq, state->rung, index);
    state->rung = index;
    if ((qp->state != IBV_QPS_RTS) && (qp->state != IBV_QPS_ERR)) {
        violation(&qp->object, "qp-state", "a doorbell came before RTS");
    } else if (total > qp->sq_size) {
        violation(&qp->object, "sq-overrun",
                  "its queue of %u requests was given %u", qp->sq_size, total);
    } else {
        engine_wake_qp(qp);
        return;
    }

    state->fetched = index;
}

void efa_sq_read_doorbells(void)
{
    for_each_object(qp_t, qp, KIND_QP, self)
    {
        const uar_t *uar = &fabric->uars[qp->uar];
        uint32_t value;

        ring_read(&qp->object, (uintptr_t)uar->page, &value, sizeof(value));
        if (!uar->is_trapped && ((uint16_t)value != efa_qp(qp)->rung)) {
            ring(qp, value);
        }
    }
}

void efa_sq_store(uar_t *uar, const store_t *store)
{
    uint16_t index, batch;

    memcpy(&index, store->bytes, sizeof(index));
    for_each_object(qp_t, qp, KIND_QP, self)
    {
        if (qp->uar != uar->object.index) {
            continue;
        }

        batch = index - efa_qp(qp)->rung;
        if ((store->offset != 0) || (store->size != sizeof(uint32_t))) {
            violation(&qp->object, "register-store",
                      "%s wrote %u bytes at offset %u of its doorbell's page",
                      store->module, store->size, store->offset);
        } else if ((batch >= qp->sq_size) ||
                   (CONFIG(qp)->tx_batch && (batch > CONFIG(qp)->tx_batch))) {
            violation(&qp->object, "doorbell-batch",
                      "one doorbell announced %u requests", batch);
        }

        COUNTERS(qp)->register_bytes += store->size;
        ring(qp, index);
        process_kick(self);
    }
}

static void shuffle(qp_t *qp)
{
    request_t *requests = efa_qp(qp)->requests;

    for (uint32_t left = efa_qp(qp)->request_count;
         (CONFIG(qp)->reorder != 0) && (left > 1); --left) {
        request_t *chosen = &requests[draw(qp, left)], saved = *chosen;

        *chosen            = requests[left - 1];
        requests[left - 1] = saved;
    }
}

static bool may_retry(const qp_t *qp, request_t *request)
{
    unsigned limit = qp->attr.rnr_retry;

    return (limit == ENDLESS_RETRIES) || (request->retries++ < limit);
}

static bool has_timed_out(const qp_t *qp, request_t *request)
{
    uint64_t now = fabric_time();

    if (request->silent_since == 0) {
        request->silent_since = now;
    }
    return !CONFIG(qp)->timed_retries ||
           (now - request->silent_since >=
            MILLISECONDS(CONFIG(qp)->srd_timeout));
}

static void attempt(qp_t *qp, request_t *request)
{
    int outcome;

    if (qp->state == IBV_QPS_ERR) {
        outcome = STATUS_FLUSHED;
    } else if (request->put_off_at &&
               !engine_is_due(DELAY_BRIEF, request->put_off_at)) {
        return;
    } else {
        outcome = srd_execute(qp, request);
    }

    if (outcome != WAIT_FOR_ANSWER) {
        request->silent_since = 0;
    } else if (has_timed_out(qp, request)) {
        ++COUNTERS(qp)->timeouts;
        outcome = STATUS_UNRESPONSIVE;
    }

    COUNTERS(qp)->rnr += (outcome == STATUS_NOT_READY);
    if ((outcome == STATUS_NOT_READY) && may_retry(qp, request)) {
        request->put_off_at = fabric_time();
    } else if (outcome >= STATUS_OK) {
        request->status  = outcome;
        request->is_done = true;
    }
}

static void complete(qp_t *qp, const request_t *request)
{
    cqe_t cqe = {.id     = request->wqe.id,
                 .status = request->status,
                 .flags  = CQE_SEND |
                          ((request->wqe.flags & 0x7) << CQE_OP_SHIFT)};

    efa_cq_push(qp->send_cq, qp, &cqe);

    /* Only an error of the responder or the network leaves the QP usable. */
    if ((request->status >= STATUS_INTERNAL) &&
        (request->status <= STATUS_TOO_LONG)) {
        qp_fail(qp);
    }
}

bool efa_sq_run(qp_t *qp, unsigned *work_p)
{
    efa_qp_t *state = efa_qp(qp);
    uint32_t kept   = 0;

    while (state->fetched != state->rung) {
        fetch(qp);
    }

    shuffle(qp);
    for (uint32_t i = 0; i < state->request_count; ++i) {
        if (!state->requests[i].is_done) {
            attempt(qp, &state->requests[i]);
        }
    }

    shuffle(qp);
    for (uint32_t i = 0; i < state->request_count; ++i) {
        if (state->requests[i].is_done) {
            complete(qp, &state->requests[i]);
            ++*work_p;
        } else {
            state->requests[kept++] = state->requests[i];
        }
    }

    state->request_count = kept;
    if (qp->state == IBV_QPS_ERR) {
        *work_p += srd_flush_receives(qp);
    }
    return kept > 0;
}
