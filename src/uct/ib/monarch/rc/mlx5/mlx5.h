/* SPDX-License-Identifier: BSD-3-Clause */

/* monarch_x: RC on the rings of a ConnectX. */

#ifndef UCT_MONARCH_RC_MLX5_MLX5_H_
#define UCT_MONARCH_RC_MLX5_MLX5_H_

#include "device/barrier.h"
#include "rc/conn/types.h"

#include <infiniband/mlx5dv.h>

#define UCT_MONARCH_MLX5_BLOCK   MLX5_SEND_WQE_BB
#define UCT_MONARCH_MLX5_SEGMENT 16

/* Of a register with BlueFlame, on every ConnectX. */
#define UCT_MONARCH_MLX5_HALF 256

/* A receive CQE of 128 bytes can carry a message of 64 in its first half. */
#define UCT_MONARCH_MLX5_TX_CQE 64
#define UCT_MONARCH_MLX5_RX_CQE 128

/* A segment, for one load or store. */
typedef uint8_t uct_monarch_mlx5_bytes_t __attribute__((
        vector_size(UCT_MONARCH_MLX5_SEGMENT), may_alias, aligned(8)));

typedef enum {
    UCT_MONARCH_MLX5_MMIO_AUTO,
    UCT_MONARCH_MLX5_MMIO_BF,
    UCT_MONARCH_MLX5_MMIO_DB
} uct_monarch_mlx5_mmio_t;

typedef struct {
    uct_monarch_rc_config_t super;
    unsigned mmio_mode;
    int self_test;
    int masked_atomics;
} uct_monarch_mlx5_config_t;

typedef struct {
    int has_masked;
    int swaps[2]; /* the bytes of their 32-bit and 64-bit replies */
} uct_monarch_mlx5_atomics_t;

typedef struct {
    struct mlx5_cqe64 *next;
    unsigned owner; /* that `next` has once the NIC has written it */
    uint32_t ci;
    struct mlx5_cqe64 *first;
    struct mlx5_cqe64 *end;
    volatile __be32 *record;
    void *uar;
    uint32_t number;
    unsigned events; /* so far; an arm must quote it */
} uct_monarch_mlx5_cq_t;

typedef struct {
    struct mlx5_wqe_srq_next_seg link;
    struct mlx5_wqe_data_seg data;
} uct_monarch_mlx5_receive_t;

/*
 * The NIC follows links from entry to entry, and reads an entry's link when it
 * takes the entry. So the last entry of the chain is linked to, and has a
 * buffer, but is not yet counted.
 */
typedef struct {
    uct_monarch_mlx5_receive_t *entries;
    uint16_t tail;
    uint16_t counter;
    volatile __be16 *record; /* the half of it that has the counter */
    void **messages;         /* the buffer of each entry */
    unsigned fresh;          /* the first entry that was never used */
    unsigned last;
} uct_monarch_mlx5_srq_t;

typedef struct {
    uct_monarch_rc_txq_t super;
    char *ring;
    char *ring_end;
    volatile __be16 *record;          /* the half of it that has the counter */
    uct_monarch_mlx5_bytes_t control; /* a segment with just the QP's number */
    size_t mask;
} uct_monarch_mlx5_txq_t;

typedef struct {
    uct_monarch_rc_iface_t super;
    uct_monarch_mlx5_cq_t tx_cq;
    uct_monarch_mlx5_cq_t rx_cq;
    uct_monarch_mlx5_srq_t srq;
    /* The thread domain's register, which all queue pairs of the iface share */
    uintptr_t doorbell;
    uintptr_t doorbell_flip; /* changes it to its other half */
    int uses_blueflame;
    struct mlx5_wqe_ctrl_seg *batch_last; /* atomic */
    struct {
        uct_monarch_mlx5_txq_t *txq;
        struct mlx5_wqe_ctrl_seg *control;
        size_t length; /* of its buffers */
    } offer;           /* the request for uct_monarch_mlx5_share */
    uct_unpack_callback_t take_reply[2]; /* of a masked atomic, by its width */
} uct_monarch_mlx5_iface_t;

extern ucs_config_field_t uct_monarch_mlx5_config_table[];
extern const uct_monarch_rc_sender_t uct_monarch_mlx5_blueflame_sender;
extern const uct_monarch_rc_sender_t uct_monarch_mlx5_serialized_sender;
extern const uct_monarch_rc_sender_t uct_monarch_mlx5_doorbell_sender;

ucs_status_t
uct_monarch_mlx5_query_devices(uct_md_h md,
                               uct_tl_device_resource_t **devices_p,
                               unsigned *count_p);

/* Add masked atomics to a sender's operations. */
void uct_monarch_mlx5_blueflame_masked(uct_iface_ops_t *ops);
void uct_monarch_mlx5_serialized_masked(uct_iface_ops_t *ops);
void uct_monarch_mlx5_doorbell_masked(uct_iface_ops_t *ops);

/* Opens an iface with no self-test. */
ucs_status_t
uct_monarch_mlx5_iface_make(uct_md_h md, uct_worker_h worker,
                            const uct_iface_params_t *params,
                            const uct_monarch_mlx5_config_t *config,
                            const uct_monarch_mlx5_atomics_t *atomics,
                            uct_iface_h *iface_p);

/* batch.c */

/* For the offer, if it neither rings alone nor simply waits. Returns its
 * length. */
size_t uct_monarch_mlx5_share(uct_monarch_mlx5_iface_t *iface);

void uct_monarch_mlx5_ring_held(uct_monarch_share_t *share);
void uct_monarch_mlx5_batch_ring(uct_monarch_rc_iface_t *iface);

/* selftest.c */

/* Returns UCS_ERR_UNSUPPORTED if monarch_v may still work. */
ucs_status_t uct_monarch_mlx5_iface_open(uct_md_h md, uct_worker_h worker,
                                         const uct_iface_params_t *params,
                                         const uct_iface_config_t *config,
                                         uct_iface_h *iface_p);

/* ring.c */

const void *
uct_monarch_mlx5_unit(const uct_monarch_rc_txq_t *txq, uint16_t index);

/* All but the length, for which its first segment is not enough. */
uct_monarch_rc_entry_t
uct_monarch_mlx5_identify(const struct mlx5_wqe_ctrl_seg *control);

uct_monarch_rc_entry_t uct_monarch_mlx5_describe(const void *copy);

/* poll.c */

unsigned uct_monarch_mlx5_post_receives(uct_monarch_rc_iface_t *iface,
                                        uct_monarch_rc_qp_t *qp,
                                        unsigned count);

int uct_monarch_mlx5_detach_rx(uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_qp_t *qp);
unsigned uct_monarch_mlx5_poll_tx(uct_monarch_rc_iface_t *iface);
unsigned uct_monarch_mlx5_progress(uct_iface_h iface);
unsigned uct_monarch_mlx5_progress_tx_batch(uct_iface_h iface);

ucs_status_t uct_monarch_mlx5_arm(uct_monarch_rc_iface_t *iface, int all_sends,
                                  int receives);

static UCS_F_ALWAYS_INLINE uct_monarch_mlx5_iface_t *
uct_monarch_mlx5_iface(uct_monarch_rc_iface_t *iface)
{
    return ucs_derived_of(iface, uct_monarch_mlx5_iface_t);
}

static UCS_F_ALWAYS_INLINE uct_monarch_mlx5_txq_t *
uct_monarch_mlx5_txq(uct_monarch_rc_txq_t *txq)
{
    return ucs_derived_of(txq, uct_monarch_mlx5_txq_t);
}

static UCS_F_ALWAYS_INLINE struct mlx5_wqe_ctrl_seg *
uct_monarch_mlx5_block(const uct_monarch_mlx5_txq_t *txq, size_t counter)
{
    return (void *)(txq->ring +
                    ((counter & txq->mask) * UCT_MONARCH_MLX5_BLOCK));
}

static UCS_F_ALWAYS_INLINE unsigned uct_monarch_mlx5_blocks(unsigned segments)
{
    return ucs_div_round_up(segments,
                            UCT_MONARCH_MLX5_BLOCK / UCT_MONARCH_MLX5_SEGMENT);
}

/* Of inline data, with the length in front of it. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_mlx5_inline_segments(size_t length)
{
    return ucs_div_round_up(sizeof(__be32) + length, UCT_MONARCH_MLX5_SEGMENT);
}

#endif
