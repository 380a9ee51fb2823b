/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/receive.h"

/*
 * Without a spare buffer, handlers have to copy. The receive queue thus never
 * shrinks, however many messages the user holds.
 */
static void uct_monarch_receiver_restock(uct_monarch_receiver_t *receiver)
{
    uct_monarch_pool_t *pool = &receiver->pool;

    if (ucs_unlikely(pool->free == NULL)) {
        if ((receiver->allowance == 0) || !uct_monarch_pool_fill(pool)) {
            receiver->spare = NULL;
            receiver->flags = 0;
            return;
        }

        --receiver->allowance;
    }

    receiver->spare =
            uct_monarch_receiver_message(receiver, uct_monarch_pool_take(pool));
    receiver->flags = UCT_CB_PARAM_FLAG_DESC;
}

static void uct_monarch_receiver_release(uct_recv_desc_t *self, void *headroom)
{
    uct_monarch_receiver_t *receiver =
            ucs_container_of(self, uct_monarch_receiver_t, release);

    uct_monarch_pool_put(uct_monarch_receiver_buffer(
            receiver, (char *)headroom + receiver->headroom));
    if (ucs_unlikely(receiver->spare == NULL)) {
        uct_monarch_receiver_restock(receiver);
    }
}

void *
uct_monarch_receiver_replace(uct_monarch_receiver_t *receiver, void *message)
{
    uct_recv_desc_t *release = &receiver->release;
    void *spare              = receiver->spare;

    /* The handler claims a buffer that it was not offered. */
    if (spare == NULL) {
        return message;
    }

    /* The headroom may have any size, and so the pointer any alignment. */
    memcpy((char *)message - receiver->headroom - sizeof(uct_recv_desc_t *),
           &release, sizeof(uct_recv_desc_t *));
    uct_monarch_receiver_restock(receiver);
    return spare;
}

ucs_status_t uct_monarch_receiver_init(uct_monarch_receiver_t *receiver,
                                       uct_base_iface_t *iface,
                                       const uct_iface_params_t *params,
                                       uct_monarch_pool_params_t pool,
                                       unsigned count)
{
    ucs_status_t status;
    size_t padding;

    receiver->allowance  = SIZE_MAX;
    receiver->release.cb = uct_monarch_receiver_release;
    receiver->headroom   = UCS_PARAM_VALUE(UCT_IFACE_PARAM_FIELD, params,
                                           rx_headroom, RX_HEADROOM, 0);
    receiver->offset     = sizeof(uct_monarch_buffer_t) + receiver->lead +
                       sizeof(uct_recv_desc_t *) + receiver->headroom;

    status = uct_iface_param_am_alignment(params, pool.size, receiver->offset,
                                          receiver->offset, &pool.alignment,
                                          &pool.align_offset);
    if (status != UCS_OK) {
        return status;
    }

    if (!ucs_is_pow2(pool.alignment)) {
        ucs_error("invalid active message alignment %zu: not a power of two",
                  pool.alignment);
        return UCS_ERR_INVALID_PARAM;
    }

    /* Whatever the message's alignment, the buffer's head keeps its own. */
    padding = -pool.align_offset % sizeof(void *);
    receiver->offset += padding;
    pool.align_offset += padding;
    pool.alignment = ucs_max(pool.alignment, sizeof(void *));

    pool.size += receiver->offset;
    status = uct_monarch_pool_init(&receiver->pool, iface, &pool, count + 1);
    if (status == UCS_OK) {
        uct_monarch_receiver_restock(receiver);
    }

    return status;
}
