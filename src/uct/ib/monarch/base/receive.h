/* SPDX-License-Identifier: BSD-3-Clause */

/* Receive buffers, which a message's handler may keep. */

#ifndef UCT_MONARCH_BASE_RECEIVE_H_
#define UCT_MONARCH_BASE_RECEIVE_H_

#include "base/ledger.h"
#include "base/pool.h"

/*
 * An element is its head, `lead` bytes, a pointer that uct_iface_release_desc
 * reads, the user's headroom, and the message.
 */
typedef struct {
    const uct_am_handler_t *handlers; /* by id: the user's, or the trace's */
    unsigned flags; /* offers the buffer to the handler if `spare` is there */
    size_t offset;  /* of the message in an element */
    void *spare;    /* takes the place of the next buffer that is kept */
    size_t headroom;
    size_t allowance; /* how many more spares may leave the shared pool */
    size_t lead; /* the NIC writes this much in front of a message; set first */
    uct_recv_desc_t release;
    uct_monarch_pool_t pool;
    uct_monarch_ledger_t ledger;
    int is_lent; /* to a borrower, who must leave `pool.free` to the user */
} uct_monarch_receiver_t;

/* `pool` gives the size of a message, not of an element, and no alignment. */
ucs_status_t uct_monarch_receiver_init(uct_monarch_receiver_t *receiver,
                                       uct_base_iface_t *iface,
                                       const uct_iface_params_t *params,
                                       uct_monarch_pool_params_t pool,
                                       unsigned count);

/* Gives `message` to the user for good, and returns a buffer in its place. */
void *
uct_monarch_receiver_replace(uct_monarch_receiver_t *receiver, void *message);

/* Outside this file a buffer is known by the address of its message. */
static UCS_F_ALWAYS_INLINE uct_monarch_buffer_t *
uct_monarch_receiver_buffer(const uct_monarch_receiver_t *receiver,
                            void *message)
{
    return (uct_monarch_buffer_t *)((char *)message - receiver->offset);
}

static UCS_F_ALWAYS_INLINE void *
uct_monarch_receiver_message(const uct_monarch_receiver_t *receiver,
                             uct_monarch_buffer_t *buffer)
{
    return (buffer == NULL) ? NULL : ((char *)buffer + receiver->offset);
}

/* Returns NULL if the pool is exhausted. */
static inline void *uct_monarch_receiver_get(uct_monarch_receiver_t *receiver)
{
    return uct_monarch_receiver_message(
            receiver, receiver->is_lent ?
                              uct_monarch_pool_get_shared(&receiver->pool) :
                              uct_monarch_pool_get(&receiver->pool));
}

/* Runs the handler on a message in a buffer. Returns whether it kept that. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_receiver_deliver(uct_monarch_receiver_t *receiver,
                             const uct_am_handler_t *handler, void *message,
                             size_t length)
{
    return handler->cb(handler->arg, message, length, receiver->flags) ==
           UCS_INPROGRESS;
}

#endif
