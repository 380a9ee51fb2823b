/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/mlx5/register.h"
#include "rc/queue/batch.h"

/*
 * The record tells what the NIC has, whichever thread rang for it. The other
 * thread may ring next, so this ends with a barrier even after BlueFlame. That
 * holds for the last doorbell before a burst too, which always comes here.
 */
void uct_monarch_mlx5_ring_held(uct_monarch_share_t *share)
{
    uct_monarch_mlx5_iface_t *iface = ucs_container_of(
            share, uct_monarch_mlx5_iface_t, super.super.share);
    uct_monarch_rc_wqe_t last = {
            .iface   = iface,
            .txq     = uct_monarch_mlx5_txq(iface->super.batch.txq),
            .control = __atomic_load_n(&iface->batch_last, __ATOMIC_ACQUIRE)};
    uint16_t rung = be16toh(*last.txq->record);

    last.index    = (uint16_t)(be32toh(last.control->opmod_idx_opcode) >> 8);
    last.segments = (uint8_t)be32toh(last.control->qpn_ds);
    if (rung == uct_monarch_rc_wqe_end(&last)) {
        return;
    }

    uct_monarch_mlx5_publish(last.txq, uct_monarch_rc_wqe_end(&last));
    if ((rung != last.index) || !iface->uses_blueflame) {
        uct_monarch_mlx5_ring(last.control, uct_monarch_mlx5_doorbell(iface));
    } else {
        uct_monarch_mlx5_blueflame(&last);
        uct_monarch_barrier_register();
    }
}

void uct_monarch_mlx5_batch_ring(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_share_t *share = &iface->super.share;

    if (share->mode == UCT_MONARCH_SHARE_BURST) {
        uct_monarch_share_end_burst(share);
    } else {
        uct_monarch_mlx5_iface(iface)->batch_last->fm_ce_se |=
                iface->batch.signal;
        uct_monarch_mlx5_ring_held(share);
        share->countdown = ucs_max(share->countdown, 0);
    }

    uct_monarch_rc_batch_take(iface);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_decide(uct_monarch_mlx5_iface_t *iface)
{
    if (!uct_monarch_iface_share(&iface->super.super, iface->super.batch.txq,
                                 iface->offer.length)) {
        iface->super.batch.txq = NULL;
    }
}

/* The request is the first of its queue to be held. */
static UCS_F_NOINLINE void
uct_monarch_mlx5_turn(uct_monarch_mlx5_iface_t *iface)
{
    struct mlx5_wqe_ctrl_seg *control = iface->offer.control;
    uct_monarch_share_t *share        = &iface->super.super.share;
    uct_monarch_rc_txq_t *txq         = &iface->offer.txq->super;

    if (share->mode == UCT_MONARCH_SHARE_BATCH) {
        control->fm_ce_se = uct_monarch_rc_batch_join(
                &iface->super, txq, control->fm_ce_se,
                UCT_MONARCH_RC_WQE_SIGNAL, uct_monarch_mlx5_batch_ring);
        iface->batch_last = control;
        return;
    }

    uct_monarch_share_turn_to(share, txq);
    iface->super.batch.txq = txq;
    iface->batch_last      = control;
    uct_monarch_mlx5_decide(iface);
}

/* In a batch, only a request of another queue comes here. */
size_t uct_monarch_mlx5_share(uct_monarch_mlx5_iface_t *iface)
{
    if (iface->super.super.share.mode == UCT_MONARCH_SHARE_NONE) {
        iface->super.batch.txq = &iface->offer.txq->super;
        iface->batch_last      = iface->offer.control;
    } else if (iface->super.batch.txq != &iface->offer.txq->super) {
        uct_monarch_mlx5_turn(iface);
        return iface->offer.length;
    }

    uct_monarch_mlx5_decide(iface);
    return iface->offer.length;
}
