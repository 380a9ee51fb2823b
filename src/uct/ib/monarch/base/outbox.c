/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/outbox.h"

#define UCT_MONARCH_OUTBOX_GROW 16
#define UCT_MONARCH_OUTBOX_MAX  65536

#define uct_monarch_outbox_hash(_peer) kh_int64_hash_func((_peer)->cookie)

KHASH_IMPL(uct_monarch_outbox, const uct_monarch_peer_t *,
           uct_monarch_outbox_dest_t *, 1, uct_monarch_outbox_hash,
           uct_monarch_peer_is_same)

ucs_status_t
uct_monarch_outbox_init(uct_monarch_outbox_t *outbox, unsigned share)
{
    outbox->share = share;
    kh_init_inplace(uct_monarch_outbox, &outbox->dests);
    ucs_list_head_init(&outbox->ready);
    return uct_monarch_heap_pool_init(
            &outbox->mpool, "monarch_control_messages",
            sizeof(uct_monarch_outbox_msg_t), UCT_MONARCH_OUTBOX_GROW,
            UCT_MONARCH_OUTBOX_MAX);
}

void uct_monarch_outbox_cleanup(uct_monarch_outbox_t *outbox)
{
    uct_monarch_outbox_dest_t *dest;

    kh_foreach_value(&outbox->dests, dest, ucs_free(dest));
    kh_destroy_inplace(uct_monarch_outbox, &outbox->dests);
    ucs_mpool_cleanup(&outbox->mpool, 0);
}

static uct_monarch_outbox_dest_t *
uct_monarch_outbox_find(const uct_monarch_outbox_t *outbox,
                        const uct_monarch_peer_t *peer)
{
    khiter_t iter = kh_get(uct_monarch_outbox, &outbox->dests, peer);

    return (iter != kh_end(&outbox->dests)) ? kh_value(&outbox->dests, iter) :
                                              NULL;
}

static uct_monarch_outbox_dest_t *
uct_monarch_outbox_add_dest(uct_monarch_outbox_t *outbox,
                            const uct_monarch_peer_t *peer)
{
    uct_monarch_outbox_dest_t *dest =
            ucs_calloc(1, sizeof(*dest), "monarch_control_dest");
    khiter_t iter;
    int result;

    if (dest == NULL) {
        return NULL;
    }

    dest->peer = *peer;
    uct_monarch_queue_init(&dest->waiting);
    ucs_list_head_init(&dest->turn);
    iter = kh_put(uct_monarch_outbox, &outbox->dests, &dest->peer, &result);
    if (result == UCS_KH_PUT_FAILED) {
        ucs_free(dest);
        return NULL;
    }

    kh_value(&outbox->dests, iter) = dest;
    return dest;
}

/* After any change to its counts. */
static void uct_monarch_outbox_update(uct_monarch_outbox_t *outbox,
                                      uct_monarch_outbox_dest_t *dest)
{
    if ((dest->num_waiting > 0) && (dest->in_flight < outbox->share)) {
        uct_monarch_list_add_once(&outbox->ready, &dest->turn);
    } else if ((dest->num_waiting == 0) && (dest->in_flight == 0)) {
        kh_del(uct_monarch_outbox, &outbox->dests,
               kh_get(uct_monarch_outbox, &outbox->dests, &dest->peer));
        ucs_free(dest);
    }
}

static void uct_monarch_outbox_push(uct_monarch_outbox_t *outbox,
                                    uct_monarch_outbox_msg_t *msg)
{
    ++msg->dest->num_waiting;
    uct_monarch_queue_push(&msg->dest->waiting, &msg->link);
    uct_monarch_outbox_update(outbox, msg->dest);
}

void uct_monarch_outbox_add(uct_monarch_outbox_t *outbox,
                            const uct_monarch_peer_t *peer, const void *data,
                            size_t length)
{
    uct_monarch_outbox_msg_t *msg = ucs_mpool_get(&outbox->mpool);

    ucs_assert(length <= sizeof(msg->data));
    if (msg == NULL) {
        return;
    }

    msg->dest = uct_monarch_outbox_find(outbox, peer);
    if (msg->dest == NULL) {
        msg->dest = uct_monarch_outbox_add_dest(outbox, peer);
    }

    if (msg->dest == NULL) {
        ucs_mpool_put(msg);
        return;
    }

    msg->added  = uct_monarch_now();
    msg->length = length;
    memcpy(msg->data, data, length);
    uct_monarch_outbox_push(outbox, msg);
}

unsigned uct_monarch_outbox_waiting(const uct_monarch_outbox_t *outbox,
                                    const uct_monarch_peer_t *peer)
{
    const uct_monarch_outbox_dest_t *dest =
            uct_monarch_outbox_find(outbox, peer);

    return (dest != NULL) ? dest->num_waiting : 0;
}

uct_monarch_outbox_msg_t *
uct_monarch_outbox_take_older(uct_monarch_outbox_t *outbox,
                              uct_monarch_outbox_dest_t *dest, double when)
{
    uct_monarch_outbox_msg_t *msg =
            (uct_monarch_outbox_msg_t *)dest->waiting.head;

    if ((msg == NULL) || (msg->added >= when)) {
        return NULL;
    }

    uct_monarch_queue_pull(&dest->waiting);
    --dest->num_waiting;
    ++dest->in_flight;
    uct_monarch_list_unlink(&dest->turn);
    uct_monarch_outbox_update(outbox, dest);
    return msg;
}

uct_monarch_outbox_msg_t *uct_monarch_outbox_take(uct_monarch_outbox_t *outbox)
{
    if (ucs_list_is_empty(&outbox->ready)) {
        return NULL;
    }

    return uct_monarch_outbox_take_older(
            outbox,
            ucs_list_head(&outbox->ready, uct_monarch_outbox_dest_t, turn),
            INFINITY);
}

void uct_monarch_outbox_retry(uct_monarch_outbox_t *outbox,
                              uct_monarch_outbox_msg_t *msg)
{
    --msg->dest->in_flight;
    uct_monarch_outbox_push(outbox, msg);
}

void uct_monarch_outbox_done(uct_monarch_outbox_t *outbox,
                             uct_monarch_outbox_msg_t *msg)
{
    --msg->dest->in_flight;
    uct_monarch_outbox_update(outbox, msg->dest);
    ucs_mpool_put(msg);
}
