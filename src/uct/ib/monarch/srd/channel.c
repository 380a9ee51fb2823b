/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/channel.h"
#include "base/handshake.h"
#include "srd/gate.h"

static unsigned uct_monarch_srd_grant_interval(unsigned window)
{
    return ucs_max(window / 4, 1u);
}

void uct_monarch_srd_channel_withdraw(uct_monarch_srd_channel_t *channel)
{
    uct_monarch_ledger_close(&channel->conn.iface->receiver.ledger,
                             &channel->promise, 0);
}

/* For the async thread, before a sender hears of its credits. */
static void uct_monarch_srd_keep_promises(uct_monarch_srd_iface_t *iface)
{
    if ((__atomic_load_n(&iface->rx.posted, __ATOMIC_RELAXED) <
         ucs_min(uct_monarch_ledger_promised(&iface->super.receiver.ledger),
                 iface->rx.max)) &&
        uct_monarch_iface_borrow(&iface->super)) {
        uct_monarch_srd_add_receives(iface);
        uct_monarch_iface_give_back(&iface->super);
    }
}

/* In turn, so that a stale packet finds no channel of its number. */
static uint16_t uct_monarch_srd_next_number(uct_monarch_srd_iface_t *iface)
{
    do {
        ++iface->last_channel;
    } while (
            (iface->last_channel == 0) ||
            (uct_monarch_srd_channel_find(iface, iface->last_channel) != NULL));

    return iface->last_channel;
}

uct_monarch_srd_channel_t *
uct_monarch_srd_channel_open(uct_monarch_srd_iface_t *iface,
                             const uct_monarch_peer_t *peer,
                             const uct_monarch_srd_path_t *path,
                             int expects_messages)
{
    const uint32_t first         = UCT_MONARCH_SRD_FIRST_COUNT;
    uct_monarch_ledger_t *ledger = &iface->super.receiver.ledger;
    uct_monarch_srd_channel_t *channel =
            ucs_calloc(1, sizeof(*channel), "monarch_srd_channel");

    if (channel == NULL) {
        return NULL;
    }

    channel->number        = uct_monarch_srd_next_number(iface);
    channel->conn.peer     = *peer;
    channel->conn.qpn      = iface->qpn;
    channel->conn.peer_qpn = path->qpn;
    channel->path          = *path;
    channel->expected      = uct_monarch_efa_label(
                 path->ah_number, path->qpn,
                 (first << UCT_MONARCH_SRD_SEQUENCE_SHIFT) | channel->number);
    uct_monarch_ledger_open(ledger, &channel->promise,
                            iface->settings.fc_wnd_size);
    channel->stride = uct_monarch_srd_grant_interval(channel->promise.window);
    channel->countdown = channel->stride;
    channel->delivered = first;
    channel->grant_at  = first + channel->stride;
    channel->limit     = first + channel->promise.window;
    ucs_list_head_init(&channel->granting);

    if (expects_messages || (channel->promise.window > 1)) {
        uct_monarch_ledger_promise(ledger, &channel->promise,
                                   channel->promise.window);
        uct_monarch_srd_keep_promises(iface);
    }

    __atomic_add_fetch(&iface->num_channels, 1, __ATOMIC_RELAXED);
    uct_monarch_conn_init(&channel->conn, &iface->super,
                          UCT_MONARCH_CONN_PASSIVE);
    __atomic_store_n(&iface->rx.channels[channel->number], channel,
                     __ATOMIC_RELEASE);
    return channel;
}

static void uct_monarch_srd_held_release(uct_monarch_srd_iface_t *iface,
                                         const uct_monarch_srd_held_t *held)
{
    if (held->is_copy) {
        ucs_free(held->message);
    } else {
        uct_monarch_pool_put(uct_monarch_receiver_buffer(&iface->super.receiver,
                                                         held->message));
    }
}

/* A power of two, since counts wrap. */
static unsigned uct_monarch_srd_held_size(const uct_monarch_srd_iface_t *iface)
{
    return 2u << (31 - __builtin_clz((iface->settings.fc_wnd_size - 1) | 1));
}

static uct_monarch_srd_held_t *
uct_monarch_srd_held_at(const uct_monarch_srd_iface_t *iface,
                        const uct_monarch_srd_channel_t *channel,
                        uint32_t count)
{
    return &channel->held[count & (uct_monarch_srd_held_size(iface) - 1)];
}

void uct_monarch_srd_channel_free(uct_monarch_srd_channel_t *channel)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_conn_iface(&channel->conn);
    const uct_monarch_srd_held_t *held;

    for (held = channel->held; channel->num_held > 0; ++held) {
        if (held->message != NULL) {
            uct_monarch_srd_held_release(iface, held);
            --channel->num_held;
        }
    }

    ucs_list_del(&channel->granting);
    __atomic_store_n(&iface->rx.channels[channel->number], NULL,
                     __ATOMIC_RELAXED);
    __atomic_sub_fetch(&iface->num_channels, 1, __ATOMIC_RELEASE);
    uct_monarch_srd_channel_withdraw(channel);
    uct_monarch_ah_put(&uct_monarch_srd_md(iface)->ahs, channel->path.ah);
    uct_monarch_conn_cleanup(&channel->conn);
    ucs_free(channel->held);
    ucs_free(channel);
}

void uct_monarch_srd_receive_set(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_efa_receive_t *receive,
                                 void *message)
{
    uint32_t lkey =
            uct_monarch_receiver_buffer(&iface->super.receiver, message)->lkey;

    receive->message = message;
    receive->key =
            (lkey & UCT_MONARCH_EFA_LKEY_MASK) | UCT_MONARCH_EFA_ONLY_BUFFER;
}

void uct_monarch_srd_add_receives(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_rx_t *rx = &iface->rx;
    int is_direct            = uct_monarch_srd_is_direct(iface);
    unsigned before          = rx->posted;
    unsigned wanted = uct_monarch_ledger_wanted(&iface->super.receiver.ledger);
    uct_monarch_efa_receive_t *receive;
    void *message;

    while ((rx->posted < ucs_min(wanted, rx->max)) && !iface->is_purged &&
           ((message = uct_monarch_receiver_get(&iface->super.receiver)) !=
            NULL)) {
        receive         = &rx->receives[rx->posted];
        receive->id     = __atomic_fetch_add(&rx->posted, 1, __ATOMIC_RELAXED);
        receive->length = iface->settings.seg_size;
        uct_monarch_srd_receive_set(iface, receive, message);
        uct_monarch_srd_post_receive(iface, receive, is_direct);
    }

    if (rx->posted != before) {
        uct_monarch_srd_announce_receives(iface, is_direct);
    }
}

void uct_monarch_srd_expect_grant(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    uct_monarch_ledger_promise(&iface->super.receiver.ledger, &ep->promise, 1);

    /* A send must not wait for a borrower, who may be in the kernel. */
    if (uct_monarch_iface_is_borrowed(&iface->super)) {
        uct_monarch_iface_attend(&iface->super);
        return;
    }

    uct_monarch_iface_enter(&iface->super);
    uct_monarch_srd_add_receives(iface);
    uct_monarch_iface_leave(&iface->super);
}

void uct_monarch_srd_send_grants(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_channel_t *channel;
    uct_monarch_srd_grant_t grant;
    uct_monarch_srd_op_t *op;

    while (!ucs_list_is_empty(&iface->granting) && (iface->tx.free != NULL) &&
           (iface->tx.grants_left > 0) && !iface->is_purged) {
        channel = ucs_list_head(&iface->granting, uct_monarch_srd_channel_t,
                                granting);
        uct_monarch_list_unlink(&channel->granting);
        --iface->tx.grants_left;
        ++iface->tx.num_internal;
        ++channel->num_grants;
        ++iface->super.counters.grants;

        grant       = (uct_monarch_srd_grant_t){channel->conn.handshake.id,
                                                channel->limit};
        op          = uct_monarch_srd_op_take(iface, &channel->path);
        op->channel = channel;
        op->wqe.immediate = 0;
        op->wqe.count     = sizeof(grant);
        memcpy(op->wqe.bytes, &grant, sizeof(grant));
        uct_monarch_srd_post(iface, op,
                             UCT_MONARCH_EFA_SEND | UCT_MONARCH_EFA_IMMEDIATE |
                                     UCT_MONARCH_EFA_INLINE);
    }
}

/* Progress sends it, after the receives that it stands for are back. */
static void uct_monarch_srd_schedule_grant(uct_monarch_srd_iface_t *iface,
                                           uct_monarch_srd_channel_t *channel)
{
    if (!uct_monarch_conn_has_stopped(&channel->conn)) {
        uct_monarch_list_add_once(&iface->granting, &channel->granting);
    }
}

/* After any other error, the sender's probe gets it its credits. */
void uct_monarch_srd_grant_ended(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_srd_channel_t *channel,
                                 unsigned code)
{
    ++iface->tx.grants_left;
    --iface->tx.num_internal;
    --channel->num_grants;
    if (code == UCT_MONARCH_EFA_NOT_READY) {
        /* After those of other channels, and as one with any later grant. */
        ++iface->counters.resent;
        uct_monarch_srd_schedule_grant(iface, channel);
    } else if (code == UCT_MONARCH_EFA_BAD_QP) {
        uct_monarch_conn_fail(&channel->conn, UCS_ERR_ENDPOINT_TIMEOUT,
                              "the peer has exited", 0);
    }
}

/*
 * A channel that has carried one message may never carry another. Its one
 * credit draws on the iface's slack, so that a quiet connection costs no
 * buffer.
 */
static void uct_monarch_srd_channel_grant(uct_monarch_srd_iface_t *iface,
                                          uct_monarch_srd_channel_t *channel)
{
    uct_monarch_ledger_t *ledger   = &iface->super.receiver.ledger;
    uct_monarch_promise_t *promise = &channel->promise;
    int can_borrow   = (promise->window == 1) && !promise->was_renewed;
    unsigned credits = channel->limit - channel->delivered;

    if (uct_monarch_conn_has_stopped(&channel->conn)) {
        channel->grant_at = channel->delivered + UCT_MONARCH_SRD_MAX_WINDOW;
        return;
    }

    uct_monarch_ledger_renew(ledger, promise, iface->rx.max,
                             iface->settings.fc_wnd_size);
    if ((int)credits < promise->window) {
        credits = promise->window;
        __atomic_store_n(&channel->limit, channel->delivered + credits,
                         __ATOMIC_RELAXED);
        uct_monarch_srd_schedule_grant(iface, channel);
    }

    /* A window that has shrunk takes effect once the old credits are spent. */
    channel->grant_at = channel->limit - promise->window +
                        uct_monarch_srd_grant_interval(promise->window);
    uct_monarch_ledger_promise(ledger, promise, can_borrow ? 0 : credits);
    uct_monarch_srd_add_receives(iface);
}

/* Returns whether it has a table for early messages now. */
static int uct_monarch_srd_get_held(uct_monarch_srd_iface_t *iface,
                                    uct_monarch_srd_channel_t *channel)
{
    uct_monarch_srd_rx_t *rx = &iface->rx;

    if (channel->held == NULL) {
        channel->held = (rx->num_spare_held > 0) ?
                                rx->spare_held[--rx->num_spare_held] :
                                ucs_calloc(uct_monarch_srd_held_size(iface),
                                           sizeof(*channel->held),
                                           "monarch_early_messages");
    }

    return channel->held != NULL;
}

static void uct_monarch_srd_put_held(uct_monarch_srd_rx_t *rx,
                                     uct_monarch_srd_channel_t *channel)
{
    if (rx->num_spare_held < UCT_MONARCH_SRD_SPARE_HELD) {
        rx->spare_held[rx->num_spare_held++] = channel->held;
    } else {
        ucs_free(channel->held);
    }

    channel->held = NULL;
}

static void uct_monarch_srd_deliver_held(uct_monarch_srd_iface_t *iface,
                                         uct_monarch_srd_held_t held)
{
    uct_monarch_receiver_t *receiver = &iface->super.receiver;
    const uct_am_handler_t *handler  = &receiver->handlers[held.id];

    if (held.is_copy) {
        handler->cb(handler->arg, held.message, held.length, 0);
    } else if (uct_monarch_receiver_deliver(receiver, handler, held.message,
                                            held.length)) {
        held.message = uct_monarch_receiver_replace(receiver, held.message);
    }

    uct_monarch_srd_held_release(iface, &held);
}

void uct_monarch_srd_channel_catch_up(uct_monarch_srd_iface_t *iface,
                                      uct_monarch_srd_channel_t *channel)
{
    uct_monarch_srd_held_t *held;

    channel->delivered += channel->stride - channel->countdown;
    while (channel->num_held > 0) {
        held = uct_monarch_srd_held_at(iface, channel, channel->delivered);
        if (held->message == NULL) {
            break;
        }

        uct_monarch_srd_deliver_held(iface, *held);
        held->message = NULL;
        ++channel->delivered;
        channel->expected += UCS_BIT(UCT_MONARCH_SRD_LABEL_SEQUENCE);
        if (--channel->num_held == 0) {
            uct_monarch_srd_put_held(&iface->rx, channel);
        }
    }

    if ((int32_t)(channel->delivered - channel->grant_at) >= 0) {
        uct_monarch_srd_channel_grant(iface, channel);
    }

    channel->stride    = (channel->num_held > 0) ?
                                 1 :
                                 (channel->grant_at - channel->delivered);
    channel->countdown = channel->stride;
}

/*
 * The receive queue must not shrink: the missing message needs a place in it.
 */
static int uct_monarch_srd_take_message(uct_monarch_srd_iface_t *iface,
                                        uct_monarch_efa_receive_t *receive,
                                        uct_monarch_srd_held_t *held)
{
    void *spare = uct_monarch_receiver_get(&iface->super.receiver);

    held->is_copy = (spare == NULL);
    if (!held->is_copy) {
        held->message = receive->message;
        uct_monarch_srd_receive_set(iface, receive, spare);
    } else if ((held->message = ucs_malloc(held->length + 1,
                                           "monarch_early_message")) != NULL) {
        memcpy(held->message, receive->message, held->length);
    }

    return held->message != NULL;
}

/* Returns 0 for a message that has no place in the window. */
static int uct_monarch_srd_channel_hold(uct_monarch_srd_iface_t *iface,
                                        uct_monarch_srd_channel_t *channel,
                                        uct_monarch_efa_receive_t *receive,
                                        const uct_monarch_efa_cqe_t *cqe)
{
    const unsigned shift = UCT_MONARCH_SRD_LABEL_SEQUENCE;
    uint32_t next  = channel->delivered + channel->stride - channel->countdown;
    uint32_t ahead = ((cqe->label >> shift) - (channel->expected >> shift)) &
                     UCS_MASK(64 - shift);
    uct_monarch_srd_held_t *held;

    if ((uct_monarch_srd_mismatch(channel, cqe->label) & UCS_MASK(shift)) ||
        ((int32_t)(channel->limit - next - ahead) <= 0)) {
        return 0;
    }

    if (uct_monarch_srd_get_held(iface, channel)) {
        held = uct_monarch_srd_held_at(iface, channel, next + ahead);
        if (held->message != NULL) {
            return 0;
        }

        held->length = cqe->length;
        held->id     = uct_monarch_srd_label_id(cqe->label);
        if (uct_monarch_srd_take_message(iface, receive, held)) {
            ++iface->counters.reordered;
            ++channel->num_held;
            uct_monarch_srd_channel_catch_up(iface, channel);
            return 1;
        }
    }

    /* The sender's next probe finds the connection gone. */
    ucs_error("%s: no memory for a message that came early",
              iface->super.port.name);
    return uct_monarch_conn_fail(&channel->conn, UCS_ERR_NO_MEMORY,
                                 "out of memory", 0);
}

static int uct_monarch_srd_take_grant(uct_monarch_srd_iface_t *iface,
                                      const void *message,
                                      const uct_monarch_efa_cqe_t *cqe)
{
    uct_monarch_srd_grant_t grant;
    uct_monarch_conn_t *conn;
    uct_monarch_srd_ep_t *ep;

    if (cqe->length != sizeof(grant)) {
        return 0;
    }

    memcpy(&grant, message, sizeof(grant));
    conn = uct_monarch_handshake_find_active(&iface->super, grant.ep_id);
    if ((conn == NULL) || !uct_monarch_conn_is_ready(conn)) {
        return 0;
    }

    ep = uct_monarch_srd_conn_ep(conn);
    if (cqe->label !=
        uct_monarch_efa_label(ep->path.ah_number, ep->path.qpn, 0)) {
        return 0;
    }

    uct_monarch_srd_ep_take_grant(ep, grant.limit);

    /* Like its channel, it is quiet after a first window of one message. */
    uct_monarch_ledger_promise(&iface->super.receiver.ledger, &ep->promise,
                               ep->stamp.limit !=
                                       UCT_MONARCH_SRD_FIRST_COUNT + 2);
    uct_monarch_srd_add_receives(iface);
    return 1;
}

int uct_monarch_srd_receive_slow(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_efa_receive_t *receive,
                                 const uct_monarch_efa_cqe_t *cqe)
{
    uct_monarch_srd_channel_t *channel =
            uct_monarch_srd_channel_find(iface, cqe->label >> 32);

    if (cqe->status == UCT_MONARCH_EFA_FLUSHED) {
        uct_monarch_iface_break(&iface->super);
        return 0;
    }

    if (!uct_monarch_srd_is_packet(cqe) ||
        !((channel != NULL) ?
                  uct_monarch_srd_channel_hold(iface, channel, receive, cqe) :
                  uct_monarch_srd_take_grant(iface, receive->message, cqe))) {
        ++iface->super.counters.dropped;
    }

    return 1;
}
