/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/channel.h"
#include "srd/ep.h"
#include "srd/handshake.h"

#define UCT_MONARCH_SRD_FIRST_WINDOW 32u

/*
 * Most connections carry a few messages, or only RDMA. So until its first grant
 * a channel adds just these, and a burst draws on the iface's other receives.
 */
#define UCT_MONARCH_SRD_FIRST_RECEIVES 2u

/*
 * Seconds for which a closed channel stays. The device has acknowledged its
 * last messages, but the goodbye comes by another queue pair, and may overtake
 * them.
 */
#define UCT_MONARCH_SRD_LINGER 0.2

static unsigned uct_monarch_srd_grant_interval(unsigned window)
{
    return ucs_max(window / 4, 1u);
}

static void uct_monarch_srd_promise(uct_monarch_srd_iface_t *iface,
                                    uct_monarch_srd_channel_t *channel,
                                    unsigned receives)
{
    __atomic_add_fetch(&iface->rx.promised, receives, __ATOMIC_RELAXED);
    __atomic_add_fetch(&channel->promised, receives, __ATOMIC_RELEASE);
}

static void uct_monarch_srd_withdraw(uct_monarch_srd_iface_t *iface,
                                     uct_monarch_srd_channel_t *channel)
{
    __atomic_sub_fetch(
            &iface->rx.promised,
            __atomic_exchange_n(&channel->promised, 0, __ATOMIC_ACQUIRE),
            __ATOMIC_RELAXED);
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
                             const uct_monarch_srd_note_t *hello)
{
    const uint32_t first               = UCT_MONARCH_SRD_FIRST_COUNT;
    uct_monarch_srd_channel_t *channel = calloc(1, sizeof(*channel));
    uct_monarch_efa_ah_t *ah;

    if (channel == NULL) {
        return NULL;
    }

    ah = uct_monarch_efa_ah_get(uct_monarch_srd_md(iface),
                                iface->super.port.num, hello->source.gid);
    if (ah == NULL) {
        free(channel);
        return NULL;
    }

    channel->number = uct_monarch_srd_next_number(iface);
    channel->peer   = hello->source;
    channel->ep_id  = hello->ep_id;
    channel->path =
            (uct_monarch_srd_path_t){hello->qpn, ah->number, hello->qkey, ah};
    channel->expected = uct_monarch_efa_label(
            ah->number, hello->qpn,
            (first << UCT_MONARCH_SRD_SEQUENCE_SHIFT) | channel->number);
    channel->window =
            ucs_min(iface->settings.fc_wnd_size, UCT_MONARCH_SRD_FIRST_WINDOW);
    channel->stride    = uct_monarch_srd_grant_interval(channel->window);
    channel->countdown = channel->stride;
    channel->delivered = first;
    channel->grant_at  = first + channel->stride;
    channel->limit     = first + channel->window;
    channel->deadline  = INFINITY;
    ucs_list_head_init(&channel->owing);

    uct_monarch_srd_promise(
            iface, channel,
            ucs_min(channel->window, UCT_MONARCH_SRD_FIRST_RECEIVES));
    ++iface->num_channels;
    ucs_list_add_tail(&iface->channels, &channel->list);
    __atomic_store_n(&iface->rx.channels[channel->number], channel,
                     __ATOMIC_RELEASE);
    uct_monarch_iface_attend(&iface->super);
    return channel;
}

void uct_monarch_srd_channel_close(uct_monarch_srd_iface_t *iface,
                                   uct_monarch_srd_channel_t *channel)
{
    if (!channel->is_closed) {
        __atomic_store_n(&channel->is_closed, 1, __ATOMIC_RELAXED);
        uct_monarch_srd_withdraw(iface, channel);
        channel->deadline = uct_monarch_now() + UCT_MONARCH_SRD_LINGER;
        ucs_list_del(&channel->list);
        ucs_list_add_tail(&iface->closed_channels, &channel->list);
        uct_monarch_srd_wake_at(iface, channel->deadline);
    }
}

static void uct_monarch_srd_held_release(uct_monarch_srd_iface_t *iface,
                                         const uct_monarch_srd_held_t *held)
{
    if (held->is_copy) {
        free(held->message);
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

void uct_monarch_srd_channel_free(uct_monarch_srd_iface_t *iface,
                                  uct_monarch_srd_channel_t *channel)
{
    const uct_monarch_srd_held_t *held;

    for (held = channel->held; channel->num_held > 0; ++held) {
        if (held->message != NULL) {
            uct_monarch_srd_held_release(iface, held);
            --channel->num_held;
        }
    }

    --iface->num_channels;
    ucs_list_del(&channel->list);
    ucs_list_del(&channel->owing);
    __atomic_store_n(&iface->rx.channels[channel->number], NULL,
                     __ATOMIC_RELAXED);
    uct_monarch_srd_withdraw(iface, channel);
    uct_monarch_efa_ah_put(uct_monarch_srd_md(iface), channel->path.ah);
    free(channel->held);
    free(channel);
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
    unsigned wanted          = UCT_MONARCH_SRD_BASE_RECEIVES +
                      __atomic_load_n(&rx->promised, __ATOMIC_RELAXED);
    uct_monarch_efa_receive_t *receive;
    void *message;

    while ((rx->posted < ucs_min(wanted, rx->max)) && !iface->is_written_off &&
           ((message = uct_monarch_receiver_get(&iface->super.receiver)) !=
            NULL)) {
        receive         = &rx->receives[rx->posted];
        receive->id     = rx->posted++;
        receive->length = iface->settings.seg_size;
        uct_monarch_srd_receive_set(iface, receive, message);
        uct_monarch_srd_post_receive(iface, receive, is_direct);
    }

    if (rx->posted != before) {
        uct_monarch_srd_announce_receives(iface, is_direct);
    }
}

void uct_monarch_srd_pay_grants(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_channel_t *channel;
    uct_monarch_srd_grant_t grant;
    uct_monarch_srd_op_t *op;

    while (!ucs_list_is_empty(&iface->owing) && (iface->tx.free != NULL) &&
           (iface->tx.grants_left > 0) && !iface->is_written_off) {
        channel =
                ucs_list_head(&iface->owing, uct_monarch_srd_channel_t, owing);
        uct_monarch_unlink(&channel->owing);
        --iface->tx.grants_left;
        ++channel->num_grants;
        ++iface->counters.grants;

        grant       = (uct_monarch_srd_grant_t){channel->ep_id, channel->limit};
        op          = uct_monarch_srd_op_take(iface, &channel->path);
        op->channel = channel;
        op->wqe.immediate = 0;
        op->wqe.count     = sizeof(grant);
        memcpy(op->wqe.bytes, &grant, sizeof(grant));
        uct_monarch_srd_post(iface, op,
                             UCT_MONARCH_EFA_SEND | UCT_MONARCH_EFA_IMMEDIATE |
                                     UCT_MONARCH_EFA_INLINE,
                             0);
    }
}

/* Progress pays it, after the receives that it stands for are back. */
static void uct_monarch_srd_owe_grant(uct_monarch_srd_iface_t *iface,
                                      uct_monarch_srd_channel_t *channel)
{
    if (ucs_list_is_empty(&channel->owing)) {
        ucs_list_add_tail(&iface->owing, &channel->owing);
    }
}

/* After any other error, the sender's probe gets it its credits. */
void uct_monarch_srd_grant_ended(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_srd_channel_t *channel,
                                 unsigned code)
{
    ++iface->tx.grants_left;
    --channel->num_grants;
    if ((code == UCT_MONARCH_EFA_NOT_READY) &&
        !__atomic_load_n(&channel->is_closed, __ATOMIC_RELAXED)) {
        /* After those of other channels, and as one with any later grant. */
        ++iface->counters.resent;
        uct_monarch_srd_owe_grant(iface, channel);
    } else if (code == UCT_MONARCH_EFA_BAD_QP) {
        pthread_mutex_lock(&iface->super.lock);
        uct_monarch_srd_channel_close(iface, channel);
        pthread_mutex_unlock(&iface->super.lock);
    }
}

static void uct_monarch_srd_channel_grant(uct_monarch_srd_iface_t *iface,
                                          uct_monarch_srd_channel_t *channel)
{
    unsigned promised = __atomic_load_n(&channel->promised, __ATOMIC_RELAXED);

    channel->window = ucs_min(2 * channel->window, iface->settings.fc_wnd_size);
    if (promised < channel->window) {
        uct_monarch_srd_promise(iface, channel, channel->window - promised);
        uct_monarch_srd_add_receives(iface);
    }

    channel->grant_at = channel->delivered +
                        uct_monarch_srd_grant_interval(channel->window);
    __atomic_store_n(&channel->limit, channel->delivered + channel->window,
                     __ATOMIC_RELAXED);
    uct_monarch_srd_owe_grant(iface, channel);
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
        --channel->num_held;
        ++channel->delivered;
        channel->expected += UCS_BIT(UCT_MONARCH_SRD_LABEL_SEQUENCE);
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
    } else if ((held->message = malloc(held->length + 1)) != NULL) {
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

    if (channel->held == NULL) {
        channel->held = calloc(uct_monarch_srd_held_size(iface), sizeof(*held));
    }

    if (channel->held != NULL) {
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
    pthread_mutex_lock(&iface->super.lock);
    uct_monarch_srd_channel_close(iface, channel);
    pthread_mutex_unlock(&iface->super.lock);
    return 0;
}

static int uct_monarch_srd_take_grant(uct_monarch_srd_iface_t *iface,
                                      const void *message,
                                      const uct_monarch_efa_cqe_t *cqe)
{
    uct_monarch_srd_grant_t grant;
    uct_monarch_srd_ep_t *ep;

    if (cqe->length != sizeof(grant)) {
        return 0;
    }

    memcpy(&grant, message, sizeof(grant));
    ep = uct_monarch_srd_ep_find(iface, grant.ep_id);
    if ((ep == NULL) || !ep->is_connected ||
        (cqe->label !=
         uct_monarch_efa_label(ep->path.ah_number, ep->path.qpn, 0))) {
        return 0;
    }

    uct_monarch_srd_ep_take_grant(ep, grant.limit);
    return 1;
}

int uct_monarch_srd_receive_slow(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_efa_receive_t *receive,
                                 const uct_monarch_efa_cqe_t *cqe)
{
    uct_monarch_srd_channel_t *channel =
            uct_monarch_srd_channel_find(iface, cqe->label >> 32);

    if (cqe->status == UCT_MONARCH_EFA_FLUSHED) {
        uct_monarch_srd_iface_break(iface);
        return 0;
    }

    if (!uct_monarch_srd_is_packet(cqe) ||
        !((channel != NULL) ?
                  uct_monarch_srd_channel_hold(iface, channel, receive, cqe) :
                  uct_monarch_srd_take_grant(iface, receive->message, cqe))) {
        ++iface->counters.dropped;
    }

    return 1;
}
