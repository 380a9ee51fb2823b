/* SPDX-License-Identifier: BSD-3-Clause */

#include "blueflame.h"
#include "doorbell.h"
#include "wqe.h"
#include "../core/process.h"
#include "../core/qp.h"

#include <string.h>
#include <unistd.h>

static bool is_blueflame(const burst_t *burst)
{
    return burst->written > DOORBELL_SIZE;
}

static unsigned full_size(const burst_t *burst)
{
    return wqe_blocks(burst->wqe_size) * MLX5_SEND_WQE_BB;
}

static qp_t *burst_qp(const burst_t *burst)
{
    qp_t *qp = qp_find(burst->qpn);

    return ((qp != NULL) && (qp->object.serial == burst->qp_serial)) ? qp :
                                                                       NULL;
}

static void end_burst(const uar_t *uar, burst_t *burst)
{
    if (burst->is_open && is_blueflame(burst) &&
        (burst->written != full_size(burst))) {
        violation(&uar->object, "blueflame-size",
                  "%u bytes were written for WQE 0x%x of QP 0x%x, not 8 or %u",
                  burst->written, burst->index, burst->qpn, full_size(burst));
    }
    burst->is_open = false;
}

void blueflame_end_own_bursts(uar_t *uar)
{
    for (unsigned i = 0; i < REGISTERS_PER_PAGE; ++i) {
        burst_t *burst = &mlx5_uar(uar)->bursts[i];

        if (burst->is_open && (burst->thread == gettid())) {
            end_burst(uar, burst);
        }
    }
}

static void reuse_half(const uar_t *uar, const burst_t *burst)
{
    violation(
            &uar->object, "blueflame-alternate",
            "WQE 0x%x of QP 0x%x went to the same half of the register as the "
            "one before",
            burst->index, burst->qpn);
}

static void begin_burst(const uar_t *uar, burst_t *burst, unsigned half,
                        const store_t *store)
{
    const burst_t before = *burst;
    bool follows         = (burst_qp(&before) != NULL);
    struct mlx5_wqe_ctrl_seg ctrl;
    const qp_t *qp;
    uint64_t value;

    end_burst(uar, burst);
    memcpy(&ctrl, store->bytes, sizeof(ctrl));
    memcpy(&value, store->bytes, sizeof(value));
    ++COUNTERS(uar)->doorbells;
    ++COUNTERS(uar)->doorbells_plain;

    qp = doorbell_ring(uar, value);
    if (qp == NULL) {
        return;
    }

    *burst = (burst_t){.qp_serial = qp->object.serial,
                       .qpn       = qp->qpn,
                       .thread    = gettid(),
                       .half      = half,
                       .index     = be32toh(ctrl.opmod_idx_opcode) >> 8,
                       .wqe_size  = wqe_size(&ctrl),
                       .is_open   = true,
                       .is_by_library =
                               (strstr(store->module, "libmlx5") != NULL),
                       .reuses_half = follows && (before.half == half)};

    /* libmlx5 keeps its own note of which half is next, and its own lock. */
    if (follows && CONFIG(uar)->bf &&
        (before.is_by_library != burst->is_by_library)) {
        violation(
                &uar->object, "blueflame-shared",
                "QPs 0x%x and 0x%x share a register, and libmlx5 posts to one",
                before.qpn, burst->qpn);
        burst->reuses_half = false;
    } else if (burst->reuses_half && is_blueflame(&before)) {
        reuse_half(uar, burst);
        burst->reuses_half = false;
    }
}

/* Bytes past the WQE's end only fill the block, and may be anything. */
static bool matches_ring(const burst_t *burst, const store_t *store)
{
    const qp_t *qp = burst_qp(burst);

    for (unsigned i = 0; (qp != NULL) && (i < store->size); ++i) {
        unsigned offset = burst->written + i;

        if ((offset >= DOORBELL_SIZE) && (offset < burst->wqe_size) &&
            (*wqe_byte(qp, burst->index, offset) != store->bytes[i])) {
            return false;
        }
    }
    return true;
}

static void extend_burst(const uar_t *uar, burst_t *burst, const store_t *store)
{
    if (!is_blueflame(burst) &&
        (burst->written + store->size > DOORBELL_SIZE)) {
        --COUNTERS(uar)->doorbells_plain;
        ++COUNTERS(uar)->doorbells_bf;
        if (!CONFIG(uar)->bf || (full_size(burst) > REGISTER_HALF_SIZE)) {
            violation(&uar->object, "blueflame-size",
                      "WQE 0x%x of QP 0x%x does not fit BlueFlame's %u bytes",
                      burst->index, burst->qpn,
                      CONFIG(uar)->bf ? REGISTER_HALF_SIZE : 0);
            burst->is_open = false;
        } else if (burst->reuses_half) {
            reuse_half(uar, burst);
        }
    }

    if (burst->is_open && !matches_ring(burst, store)) {
        violation(&uar->object, "blueflame-content",
                  "from byte %u on, WQE 0x%x of QP 0x%x differs from its copy",
                  burst->written, burst->index, burst->qpn);
        burst->is_open = false;
    }
    burst->written += store->size;
}

void blueflame_store(uar_t *uar, const store_t *store)
{
    unsigned offset = store->offset % REGISTER_HALF_SIZE;
    unsigned half   = (store->offset - REGISTER_OFFSET) / REGISTER_HALF_SIZE;
    burst_t *burst  = &mlx5_uar(uar)->bursts[(half / 2) % REGISTERS_PER_PAGE];

    if (self->is_dozing) {
        process_kick(self);
    }

    if ((store->offset == MLX5_CQ_DOORBELL) && (store->size == DOORBELL_SIZE)) {
        memcpy(uar->page + store->offset, store->bytes, store->size);
        return;
    }

    COUNTERS(uar)->register_bytes += store->size;
    if ((half >= 2 * REGISTERS_PER_PAGE) || (store->size < DOORBELL_SIZE)) {
        violation(&uar->object, "register-store",
                  "%u bytes at 0x%x of the page are no part of a doorbell",
                  store->size, store->offset);
        return;
    }

    if (offset == 0) {
        begin_burst(uar, burst, half, store);
    } else if ((half != burst->half) || (offset != burst->written)) {
        violation(&uar->object, "register-store",
                  "a store at 0x%x of the page does not follow the one before",
                  store->offset);
        burst->is_open = false;
    }

    extend_burst(uar, burst, store);
}
