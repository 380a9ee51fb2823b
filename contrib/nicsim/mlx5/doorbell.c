/* SPDX-License-Identifier: BSD-3-Clause */

#include "doorbell.h"
#include "blueflame.h"
#include "cq.h"
#include "sq.h"
#include "wqe.h"
#include "../core/engine.h"
#include "../core/faults.h"
#include "../core/qp.h"
#include "../core/uverbs.h"
#include "../core/watch.h"

#include <errno.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SEVERAL_QPS UINT32_MAX

/* Long enough for a thread that was preempted just before its store. */
#define MAX_OVERDUE_SWEEPS 20

int method_alloc_uar(context_t *context, method_call_t *call)
{
    uint64_t offset;
    uar_t *uar;

    /* libmlx5 crashes later if it gets no page for arming CQs. */
    if ((attr_value(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) !=
         MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC) &&
        faults_fail_call(context)) {
        return ENOMEM;
    }

    uar = object_create(KIND_UAR, context);
    if (uar == NULL) {
        return ENOMEM;
    }

    offset    = (uint64_t)uar->object.index * getpagesize();
    uar->page = map_pages(getpagesize(), PROT_READ | PROT_WRITE, context->fd,
                          offset);
    if (uar->page == NULL) {
        return uverbs_finish(&uar->object, ENOMEM);
    }

    memset(uar->page, 0, getpagesize());
    attr_set_handle(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, uar->object.index);
    attr_set_value(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, offset);
    attr_set_value(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, getpagesize());
    attr_set_value(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uar->object.index);
    return 0;
}

/* Closing a context frees its pages before the QPs that were left in it. */
int method_destroy_uar(context_t *context, method_call_t *call)
{
    uint32_t handle  = attr_value(call, MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);
    const uar_t *uar = object_lookup(KIND_UAR, handle, context);

    return ((uar != NULL) && (uar->object.users > 0)) ?
                   EBUSY :
                   uverbs_destroy(context, KIND_UAR, handle);
}

static uint16_t read_record(const qp_t *qp)
{
    const uint32_t *record = POINTER(mlx5_qp(qp)->record);

    return be32toh(__atomic_load_n(&record[MLX5_SND_DBR], __ATOMIC_ACQUIRE));
}

/* After a reset, the library clears the record only when the call is over. */
static bool is_ahead_of_doorbell(const qp_t *qp)
{
    return (qp->sq_size > 0) && (qp->state != IBV_QPS_RESET) &&
           (read_record(qp) != mlx5_qp(qp)->rung);
}

qp_t *doorbell_ring(const uar_t *uar, uint64_t value)
{
    struct mlx5_wqe_ctrl_seg ctrl = {0};
    uint16_t index, end, ahead, recorded;
    qp_t *qp;

    memcpy(&ctrl, &value, sizeof(value));
    qp = qp_find(be32toh(ctrl.qpn_ds) >> 8);
    if ((qp == NULL) || (qp->uar != uar->object.index) || (qp->sq_size == 0)) {
        violation(&uar->object, "doorbell-register",
                  "%016lx was written to a register of no QP with that number",
                  be64toh(value));
        return NULL;
    }

    index    = be32toh(ctrl.opmod_idx_opcode) >> 8;
    end      = index + wqe_blocks(wqe_size(&ctrl));
    ahead    = end - mlx5_qp(qp)->rung;
    recorded = read_record(qp) - mlx5_qp(qp)->rung;
    if ((ahead == 0) || ((ahead > recorded) && (ahead > INT16_MAX))) {
        return qp; /* the model has been there already */
    } else if (ahead > recorded) {
        violation(&qp->object, "doorbell-record",
                  "the doorbell for WQE 0x%x rang while the record said 0x%x",
                  index, read_record(qp));
        return qp;
    }

    if (memcmp(&value, wqe_byte(qp, index, 0), sizeof(value)) != 0) {
        violation(&qp->object, "doorbell-value",
                  "the doorbell %016lx is not the start of WQE 0x%x",
                  be64toh(value), index);
    }
    watch_doorbell(qp, mlx5_qp(qp)->sq, mlx5_qp(qp)->rung, end);
    sq_ring(qp, end);
    return qp;
}

static uint64_t take(char *address)
{
    uint64_t *word = (uint64_t *)address;

    return __atomic_load_n(word, __ATOMIC_RELAXED) ?
                   __atomic_exchange_n(word, 0, __ATOMIC_ACQ_REL) :
                   0;
}

/* Anything after the first eight bytes is taken for BlueFlame. */
static void count_sample(const uar_t *uar, char *half, uint64_t value)
{
    static const char zeroes[MLX5_SEND_WQE_BB - DOORBELL_SIZE];
    bool is_blueflame =
            (memcmp(half + DOORBELL_SIZE, zeroes, sizeof(zeroes)) != 0);
    struct mlx5_wqe_ctrl_seg ctrl = {0};

    memcpy(&ctrl, &value, sizeof(value));
    memset(half + DOORBELL_SIZE, 0, sizeof(zeroes));
    ++COUNTERS(uar)->doorbells;
    COUNTERS(uar)->doorbells_bf += is_blueflame;
    COUNTERS(uar)->doorbells_plain += !is_blueflame;
    COUNTERS(uar)->register_bytes +=
            is_blueflame ? (wqe_blocks(wqe_size(&ctrl)) * MLX5_SEND_WQE_BB) :
                           DOORBELL_SIZE;
}

static void sample(uar_t *uar)
{
    mlx5_uar_t *state = mlx5_uar(uar);

    state->has_armed_cq = (take(uar->page + MLX5_CQ_DOORBELL) != 0);
    state->ringing_qpn  = 0;
    for (unsigned i = 0; i < 2 * REGISTERS_PER_PAGE; ++i) {
        char *half     = uar->page + REGISTER_OFFSET + (i * REGISTER_HALF_SIZE);
        uint64_t value = take(half);
        const qp_t *qp;

        if (value == 0) {
            continue;
        }

        count_sample(uar, half, value);
        qp = doorbell_ring(uar, value);
        if ((qp != NULL) && (uar->object.users > 1)) {
            state->ringing_qpn = ((state->ringing_qpn == 0) ||
                                  (state->ringing_qpn == qp->qpn)) ?
                                         qp->qpn :
                                         SEVERAL_QPS;
        }
    }
}

/*
 * One queue's doorbell may have overwritten another's. So when one has rung,
 * the records of the others on its page are believed without a doorbell.
 */
void doorbell_read_all(void)
{
    bool has_rung = false, has_armed = false;

    for_each_object(uar_t, uar, KIND_UAR, self)
    {
        sample(uar);
        has_rung |= (mlx5_uar(uar)->ringing_qpn != 0);
        has_armed |= mlx5_uar(uar)->has_armed_cq;
    }

    if (has_rung) {
        for_each_object(qp_t, qp, KIND_QP, self)
        {
            uint32_t qpn = mlx5_uar(&fabric->uars[qp->uar])->ringing_qpn;

            if ((qpn != 0) && (qpn != qp->qpn) && is_ahead_of_doorbell(qp)) {
                sq_ring(qp, read_record(qp));
            }
        }
    }

    if (has_armed) {
        for_each_object(cq_t, cq, KIND_CQ, self)
        {
            if (mlx5_uar(&fabric->uars[mlx5_cq(cq)->uar])->has_armed_cq &&
                cq_has_arm_request(cq)) {
                cq_take_arm_request(cq);
            }
        }
    }
}

bool doorbell_sweep(void)
{
    bool is_overdue = false;

    doorbell_read_all();
    for_each_object(uar_t, uar, KIND_UAR, self)
    {
        blueflame_end_own_bursts(uar);
    }

    for_each_object(qp_t, qp, KIND_QP, self)
    {
        /* A receive has no doorbell, yet one that is posted now is flushed. */
        if ((qp->state == IBV_QPS_ERR) && (qp->rq_size > 0)) {
            engine_wake_qp(qp);
        }

        if (!is_ahead_of_doorbell(qp)) {
            continue;
        } else if (++mlx5_qp(qp)->overdue_sweeps < MAX_OVERDUE_SWEEPS) {
            is_overdue = true;
        } else {
            violation(&qp->object, "doorbell-missing",
                      "its record says 0x%x, and doorbells have covered 0x%x",
                      read_record(qp), mlx5_qp(qp)->rung);
            sq_ring(qp, read_record(qp));
        }
    }

    for_each_object(cq_t, cq, KIND_CQ, self)
    {
        if (!cq_has_arm_request(cq)) {
            continue;
        } else if (++mlx5_cq(cq)->overdue_sweeps < MAX_OVERDUE_SWEEPS) {
            is_overdue = true;
        } else {
            violation(&cq->object, "doorbell-missing",
                      "CQ 0x%x was armed in its record alone",
                      cq->object.index);
            cq_take_arm_request(cq);
        }
    }
    return is_overdue;
}
