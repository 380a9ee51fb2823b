/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The initiator repeats a request until a reply or a rejection comes. Nothing
 * else is repeated: the target answers each copy of a request, a reply that
 * nobody waits for is answered with a disconnect, and a lost disconnect is made
 * up for by probes.
 */

#include "rc/handshake.h"
#include "device/datagram.h"
#include "rc/qp.h"

#include <ucs/datastruct/khash.h>

/* Seconds between copies of a request, doubling from the first to the last. */
#define UCT_MONARCH_RC_RETRY_FIRST 0.01
#define UCT_MONARCH_RC_RETRY_LAST  0.25

typedef struct {
    uint64_t cookie; /* the peer's */
    uint64_t id;
    int is_passive;
} uct_monarch_rc_key_t;

#define uct_monarch_rc_key_hash(_key) \
    kh_int64_hash_func((_key).cookie + (2 * (_key).id) + (_key).is_passive)

#define uct_monarch_rc_key_equal(_a, _b) \
    (((_a).cookie == (_b).cookie) && ((_a).id == (_b).id) && \
     ((_a).is_passive == (_b).is_passive))

KHASH_INIT(uct_monarch_rc_qps, uct_monarch_rc_key_t, uct_monarch_rc_qp_t *, 1,
           uct_monarch_rc_key_hash, uct_monarch_rc_key_equal)

struct uct_monarch_rc_handshake {
    uct_monarch_datagram_t *datagram;
    khash_t(uct_monarch_rc_qps) qps;
    ucs_list_link_t unanswered;
    uint64_t next_id;
    double overload_until;
    double tick_at; /* when a request is next due, or infinite */
    unsigned num_passive;
};

static uint64_t uct_monarch_rc_cookie(const uct_monarch_rc_iface_t *iface)
{
    return ((uint64_t)uct_monarch_iface_md(&iface->super)->cookie << 32) |
           iface->cookie;
}

static uct_monarch_rc_key_t uct_monarch_rc_qp_key(const uct_monarch_rc_qp_t *qp)
{
    return (uct_monarch_rc_key_t){qp->peer.cookie, qp->handshake.id,
                                  qp->role == UCT_MONARCH_RC_PASSIVE};
}

/* `message` has its type, its detail, its id and its offer. */
static void uct_monarch_rc_send(uct_monarch_rc_iface_t *iface,
                                const uct_monarch_rc_peer_t *peer,
                                uct_monarch_rc_message_t *message)
{
    uct_monarch_datagram_t *datagram = iface->handshake->datagram;

    UCS_STATIC_ASSERT(sizeof(*message) <= UCT_MONARCH_DATAGRAM_MAX);
    message->version       = UCT_MONARCH_RC_VERSION;
    message->target_cookie = htole64(peer->cookie);
    message->source_cookie = htole64(uct_monarch_rc_cookie(iface));
    message->source_port   = iface->super.port.address;
    uct_monarch_rc_pack_qpn(message->source_qpn,
                            uct_monarch_datagram_qpn(datagram));
    uct_monarch_datagram_send(datagram, &peer->port, peer->handshake_qpn,
                              message, sizeof(*message));
}

static void uct_monarch_rc_send_for(uct_monarch_rc_qp_t *qp,
                                    uct_monarch_rc_message_type_t type)
{
    uct_monarch_rc_message_t message = {.type   = type,
                                        .detail = qp->path_index,
                                        .id     = htole64(qp->handshake.id)};

    uct_monarch_rc_qp_offer(qp, &message.offer);
    uct_monarch_rc_send(qp->iface, &qp->peer, &message);
}

static void
uct_monarch_rc_decline(uct_monarch_rc_iface_t *iface,
                       const uct_monarch_rc_peer_t *peer, uint64_t id,
                       uct_monarch_rc_message_type_t type, unsigned reason)
{
    uct_monarch_rc_message_t message = {
            .type = type, .detail = reason, .id = htole64(id)};

    uct_monarch_rc_send(iface, peer, &message);
}

/* Returns 0, and fails the queue pair, if it cannot be remembered. */
static int uct_monarch_rc_remember(uct_monarch_rc_qp_t *qp, uint64_t id)
{
    uct_monarch_rc_handshake_t *handshake = qp->iface->handshake;
    khiter_t iter;
    int result;

    if (qp->mail_failure.status != UCS_OK) {
        return 0;
    }

    qp->handshake.id = id;
    iter             = kh_put(uct_monarch_rc_qps, &handshake->qps,
                              uct_monarch_rc_qp_key(qp), &result);
    if (result == UCS_KH_PUT_FAILED) {
        uct_monarch_rc_qp_mail_failure(qp, UCS_ERR_NO_MEMORY, "out of memory",
                                       0);
        return 0;
    }

    kh_value(&handshake->qps, iter) = qp;
    qp->handshake.is_known          = 1;
    handshake->num_passive += (qp->role == UCT_MONARCH_RC_PASSIVE);
    return 1;
}

void uct_monarch_rc_handshake_forget(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_handshake_t *handshake = qp->iface->handshake;

    if (!qp->handshake.is_known) {
        return;
    }

    qp->handshake.is_known = 0;
    uct_monarch_unlink(&qp->handshake.unanswered);
    kh_del(uct_monarch_rc_qps, &handshake->qps,
           kh_get(uct_monarch_rc_qps, &handshake->qps,
                  uct_monarch_rc_qp_key(qp)));

    /* Finding the way to a host that is gone can block for seconds. */
    if (qp->role == UCT_MONARCH_RC_PASSIVE) {
        --handshake->num_passive;
    } else if (qp->failure.status != UCS_ERR_ENDPOINT_TIMEOUT) {
        uct_monarch_rc_send_for(qp, UCT_MONARCH_RC_DISCONNECT);
    }
}

static void uct_monarch_rc_tick_at(uct_monarch_rc_iface_t *iface, double when)
{
    iface->handshake->tick_at = fmin(iface->handshake->tick_at, when);
    uct_monarch_alarm_set(&iface->alarm, when);
}

void uct_monarch_rc_handshake_begin(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    double now                    = uct_monarch_now();

    if (uct_monarch_rc_remember(qp, iface->handshake->next_id++)) {
        qp->handshake.interval = UCT_MONARCH_RC_RETRY_FIRST;
        qp->handshake.retry_at = now + qp->handshake.interval;
        qp->handshake.deadline = now + iface->settings.connect_timeout;
        ucs_list_add_tail(&iface->handshake->unanswered,
                          &qp->handshake.unanswered);
        uct_monarch_rc_tick_at(iface, qp->handshake.retry_at);
        uct_monarch_rc_send_for(qp, UCT_MONARCH_RC_REQUEST);
    }
}

void uct_monarch_rc_handshake_tick(uct_monarch_rc_iface_t *iface, double now)
{
    uct_monarch_rc_handshake_t *handshake = iface->handshake;
    uct_monarch_rc_qp_t *qp, *next;
    double when = INFINITY;

    if (handshake == NULL) {
        return;
    }

    /* This thread was held up: it has neither asked again nor read answers. */
    if (now - handshake->tick_at > iface->settings.connect_timeout / 2) {
        handshake->overload_until = now + iface->settings.connect_timeout;
    }

    handshake->tick_at = INFINITY;
    ucs_list_for_each_safe(qp, next, &handshake->unanswered,
                           handshake.unanswered) {
        if ((now >= qp->handshake.deadline) &&
            (now >= handshake->overload_until)) {
            uct_monarch_unlink(&qp->handshake.unanswered);
            uct_monarch_rc_qp_mail_failure(
                    qp, UCS_ERR_ENDPOINT_TIMEOUT,
                    "the handshake was not answered: the peer has exited or "
                    "the network is down (see UCX_MONARCH_CONNECT_TIMEOUT)",
                    0);
            continue;
        }

        /* Sending may block, and the async thread has others to serve. */
        if ((now >= qp->handshake.retry_at) &&
            (uct_monarch_now() < now + UCT_MONARCH_RC_RETRY_FIRST)) {
            qp->handshake.interval = ucs_min(2 * qp->handshake.interval,
                                             UCT_MONARCH_RC_RETRY_LAST);
            qp->handshake.retry_at = now + qp->handshake.interval;
            if (!uct_monarch_datagram_is_congested(handshake->datagram)) {
                uct_monarch_rc_send_for(qp, UCT_MONARCH_RC_REQUEST);
            }
        }

        when = ucs_min(when, qp->handshake.retry_at);
    }

    /* Thousands of handshakes share their rings. */
    uct_monarch_rc_tick_at(
            iface, fmax(when, uct_monarch_now() + UCT_MONARCH_RC_RETRY_FIRST));
}

/* Returns the passive queue pair, or NULL if there is none yet or ever. */
static uct_monarch_rc_qp_t *
uct_monarch_rc_accept(uct_monarch_rc_iface_t *iface,
                      const uct_monarch_rc_peer_t *peer,
                      const uct_monarch_rc_message_t *message)
{
    uct_monarch_rc_reject_t reason = UCT_MONARCH_RC_REJECT_LIMIT;
    uint64_t id                    = le64toh(message->id);
    uct_monarch_rc_qp_t *qp;

    /* ARP may fail only this time: the next copy of the request tries again. */
    if (!uct_monarch_datagram_reaches(iface->handshake->datagram,
                                      &peer->port)) {
        return NULL;
    }

    if (uct_monarch_rc_check_tags(iface, &message->offer) != NULL) {
        reason = UCT_MONARCH_RC_REJECT_TAGS;
    } else if (iface->handshake->num_passive <
               iface->settings.max_passive_qps) {
        reason = UCT_MONARCH_RC_REJECT_DEVICE;
        qp     = uct_monarch_rc_qp_create(iface, UCT_MONARCH_RC_PASSIVE,
                                          message->detail);
        if (qp != NULL) {
            qp->peer = *peer;
            if (uct_monarch_rc_remember(qp, id) &&
                (uct_monarch_rc_qp_connect(qp, &message->offer) == UCS_OK)) {
                return qp;
            }
        }
    }

    uct_monarch_rc_decline(iface, peer, id, UCT_MONARCH_RC_REJECT, reason);
    return NULL;
}

static const char *uct_monarch_rc_rejection(unsigned reason)
{
    switch (reason) {
    case UCT_MONARCH_RC_REJECT_LIMIT:
        return "the peer has as many connections as its "
               "UCX_MONARCH_MAX_PASSIVE_QPS allows";
    case UCT_MONARCH_RC_REJECT_TAGS:
        return UCT_MONARCH_RC_TAGS_DIFFER;
    default:
        return "the peer could not make a queue pair (see its max_qp in "
               "'ibv_devinfo -v', and its 'ulimit -l')";
    }
}

static void uct_monarch_rc_on_answer(uct_monarch_rc_qp_t *qp,
                                     const uct_monarch_rc_message_t *message)
{
    double timeout = qp->iface->settings.connect_timeout;
    double now     = uct_monarch_now();

    if (ucs_list_is_empty(&qp->handshake.unanswered)) {
        return;
    }

    /* While a large job connects all at once, live peers are slow to answer. */
    if (qp->handshake.deadline - now < timeout / 2) {
        qp->iface->handshake->overload_until = now + timeout;
    }

    uct_monarch_unlink(&qp->handshake.unanswered);
    if (message->type == UCT_MONARCH_RC_REPLY) {
        uct_monarch_rc_qp_connect(qp, &message->offer);
    } else {
        uct_monarch_rc_qp_mail_failure(
                qp, UCS_ERR_REJECTED, uct_monarch_rc_rejection(message->detail),
                0);
    }
}

void uct_monarch_rc_handshake_receive(void *arg, const void *data,
                                      size_t length)
{
    uct_monarch_rc_iface_t *iface         = arg;
    uct_monarch_rc_handshake_t *handshake = iface->handshake;
    uct_monarch_rc_message_t message;
    uct_monarch_rc_peer_t peer;
    uct_monarch_route_t route;
    uct_monarch_rc_key_t key;
    uct_monarch_rc_qp_t *qp;
    khiter_t iter;

    if (data == NULL) {
        uct_monarch_iface_wake(&iface->super);
        return;
    }

    if ((handshake == NULL) ||
        !uct_monarch_rc_unpack_message(&message, data, length,
                                       uct_monarch_rc_cookie(iface))) {
        return;
    }

    peer.port          = message.source_port;
    peer.handshake_qpn = uct_monarch_rc_unpack_qpn(message.source_qpn);
    peer.cookie        = le64toh(message.source_cookie);
    if (uct_monarch_address_route(&iface->super.port.address, &peer.port,
                                  &route) != NULL) {
        return;
    }

    key.cookie     = peer.cookie;
    key.id         = le64toh(message.id);
    key.is_passive = (message.type == UCT_MONARCH_RC_REQUEST) ||
                     (message.type == UCT_MONARCH_RC_DISCONNECT);
    iter = kh_get(uct_monarch_rc_qps, &handshake->qps, key);
    qp   = (iter != kh_end(&handshake->qps)) ? kh_value(&handshake->qps, iter) :
                                               NULL;

    if (message.type == UCT_MONARCH_RC_REQUEST) {
        qp = (qp != NULL) ? qp : uct_monarch_rc_accept(iface, &peer, &message);
        if ((qp != NULL) && qp->is_connected) {
            uct_monarch_rc_send_for(qp, UCT_MONARCH_RC_REPLY);
        }
    } else if (qp == NULL) {
        if (message.type == UCT_MONARCH_RC_REPLY) {
            uct_monarch_rc_decline(iface, &peer, key.id,
                                   UCT_MONARCH_RC_DISCONNECT, 0);
        }
    } else if (message.type == UCT_MONARCH_RC_DISCONNECT) {
        /* Its place is free at once, though only progress can destroy it. */
        uct_monarch_rc_handshake_forget(qp);
        uct_monarch_rc_qp_mail_failure(qp, UCS_ERR_CANCELED,
                                       "the peer has disconnected", 0);
    } else if (message.type == UCT_MONARCH_RC_GOODBYE) {
        qp->handshake.heard_goodbye = 1;
    } else {
        uct_monarch_rc_on_answer(qp, &message);
    }
}

ucs_status_t uct_monarch_rc_handshake_open(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_handshake_t *handshake;
    ucs_status_t status;

    if (iface->settings.connect == UCT_MONARCH_RC_CONNECT_EP) {
        return UCS_OK;
    }

    handshake = calloc(1, sizeof(*handshake));
    if (handshake == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    /* The plain domain: this queue pair must not share the iface's doorbell. */
    status = uct_monarch_datagram_open(
            &iface->super.port, uct_monarch_iface_md(&iface->super)->pd,
            &iface->super.lock, uct_monarch_rc_handshake_receive, iface,
            &handshake->datagram);
    if (status != UCS_OK) {
        free(handshake);
        if (status != UCS_ERR_UNSUPPORTED) {
            return status;
        }

        return (iface->settings.connect == UCT_MONARCH_RC_CONNECT_AUTO) ?
                       UCS_OK :
                       uct_monarch_bad_setting("CONNECT",
                                               "=iface needs UD, which %s "
                                               "lacks; allowed are auto, ep",
                                               iface->super.port.name);
    }

    handshake->tick_at = INFINITY;
    ucs_list_head_init(&handshake->unanswered);
    pthread_mutex_lock(&iface->super.lock);
    iface->handshake = handshake;
    pthread_mutex_unlock(&iface->super.lock);
    return UCS_OK;
}

void uct_monarch_rc_handshake_close(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_handshake_t *handshake = iface->handshake;
    uct_monarch_rc_qp_t *qp;

    if (handshake == NULL) {
        return;
    }

    pthread_mutex_lock(&iface->super.lock);
    ucs_list_for_each(qp, &iface->qps, list) {
        if (qp->handshake.is_known && (qp->role == UCT_MONARCH_RC_PASSIVE)) {
            uct_monarch_rc_send_for(qp, UCT_MONARCH_RC_GOODBYE);
        }

        uct_monarch_rc_handshake_forget(qp);
    }

    iface->handshake = NULL;
    pthread_mutex_unlock(&iface->super.lock);

    uct_monarch_datagram_close(handshake->datagram);
    kh_destroy_inplace(uct_monarch_rc_qps, &handshake->qps);
    free(handshake);
}

void uct_monarch_rc_handshake_attend(uct_monarch_rc_iface_t *iface)
{
    if ((iface->handshake != NULL) &&
        !uct_monarch_datagram_mend(iface->handshake->datagram)) {
        iface->wake_at = fmin(iface->wake_at,
                              uct_monarch_now() + UCT_MONARCH_RC_RETRY_LAST);
        uct_monarch_alarm_set(&iface->alarm, iface->wake_at);
    }
}

uint32_t uct_monarch_rc_handshake_qpn(const uct_monarch_rc_iface_t *iface)
{
    return (iface->handshake != NULL) ?
                   uct_monarch_datagram_qpn(iface->handshake->datagram) :
                   0;
}

unsigned uct_monarch_rc_handshake_passives(const uct_monarch_rc_iface_t *iface)
{
    return (iface->handshake != NULL) ? iface->handshake->num_passive : 0;
}
