/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Every data operation of RC, written once. A file of verbs/ or mlx5/ defines
 * the following, then includes this one.
 *
 *   UCT_MONARCH_RC_SENDER       the name under which to export the result
 *   UCT_MONARCH_RC_MASKED       if it has masked atomics, what installs them
 *   uct_monarch_rc_wqe_t        a work request while it is being written
 *   uct_monarch_rc_wqe_begin    starts one; nothing shows before it is posted
 *   uct_monarch_rc_txq_is_straight, uct_monarch_rc_wqe_set_straight
 *                               find, and promise, that one does not wrap
 *   uct_monarch_rc_wqe_inline   copies a head and a tail, not both empty
 *   uct_monarch_rc_wqe_buffer   adds a registered piece, which is not empty
 *   uct_monarch_rc_wqe_units    its size in the send queue
 *   uct_monarch_rc_wqe_end      what `pi` will be after it
 *   uct_monarch_rc_wqe_post     advances `pi`, and rings or joins the batch;
 *                               returns the length of a request's buffers
 *   uct_monarch_rc_wqe_add      the same, into a batch that it need not join
 *   uct_monarch_rc_batch_ring   hands the batch to the NIC
 *   UCT_MONARCH_RC_WQE_SIGNAL   the flag that asks for a completion
 *   UCT_MONARCH_RC_WQE_MIXES    whether buffers may follow inline data
 *   UCT_MONARCH_RC_NOW          whether the *_now functions are inlined
 *   UCT_MONARCH_RC_WQE_SMALL    inline bytes that are sure to take one unit
 *
 * A frequent operation first tests for the common case, in which the compiler
 * knows the request's size, and leaves the rest to a function named *_any.
 * Where keeping the arguments for that would make it save registers, the common
 * case is a function too, named *_now. For the same reason an operation ends
 * with uct_monarch_rc_wqe_post, which may make a call.
 */

#ifndef UCT_MONARCH_RC_TEMPLATE_H_
#define UCT_MONARCH_RC_TEMPLATE_H_

#include "rc/uct/template_am.h"
#include "rc/uct/template_atomic.h"
#include "rc/uct/template_list.h"
#include "rc/uct/template_rma.h"

#ifndef UCT_MONARCH_RC_MASKED
#define UCT_MONARCH_RC_MASKED NULL
#endif

static void uct_monarch_rc_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_am_short       = uct_monarch_rc_am_short;
    ops->ep_am_short_iov   = uct_monarch_rc_am_short_iov;
    ops->ep_am_bcopy       = uct_monarch_rc_am_bcopy;
    ops->ep_am_zcopy       = uct_monarch_rc_am_zcopy;
    ops->ep_put_short      = uct_monarch_rc_put_short;
    ops->ep_put_bcopy      = uct_monarch_rc_put_bcopy;
    ops->ep_put_zcopy      = uct_monarch_rc_put_zcopy;
    ops->ep_get_bcopy      = uct_monarch_rc_get_bcopy;
    ops->ep_get_zcopy      = uct_monarch_rc_get_zcopy;
    ops->ep_atomic32_post  = uct_monarch_rc_loop32_post;
    ops->ep_atomic32_fetch = uct_monarch_rc_loop32;
    ops->ep_atomic_cswap32 = uct_monarch_rc_loop32_cswap;
    ops->ep_atomic64_post  = uct_monarch_rc_atomic64_post;
    ops->ep_atomic64_fetch = uct_monarch_rc_atomic64_fetch;
    ops->ep_atomic_cswap64 = uct_monarch_rc_atomic_cswap64;
}

const uct_monarch_rc_sender_t UCT_MONARCH_RC_SENDER = {
        .set_ops        = uct_monarch_rc_set_ops,
        .set_masked_ops = UCT_MONARCH_RC_MASKED,
        .post           = uct_monarch_rc_post_control,
        .read           = uct_monarch_rc_post_read,
        .put_list       = uct_monarch_rc_put_list,
        .repost         = uct_monarch_rc_repost,
        .ring           = uct_monarch_rc_batch_ring};

#endif
