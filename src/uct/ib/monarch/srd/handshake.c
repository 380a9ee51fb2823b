/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/handshake.h"
#include "device/error.h"
#include "srd/channel.h"

#include <search.h>

/* Seconds after which the answer to a probe may have been lost. */
#define UCT_MONARCH_SRD_ASK_AGAIN 0.5

/* The tree holds pointers to the ids of endpoints. */
static int uct_monarch_srd_compare_ids(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

    return (first > second) - (first < second);
}

uct_monarch_srd_ep_t *
uct_monarch_srd_ep_find(const uct_monarch_srd_iface_t *iface, uint32_t id)
{
    uint32_t **found =
            tfind(&id, &iface->eps_by_id, uct_monarch_srd_compare_ids);

    return (found != NULL) ?
                   ucs_container_of(*found, uct_monarch_srd_ep_t, id) :
                   NULL;
}

void uct_monarch_srd_wake_at(uct_monarch_srd_iface_t *iface, double when)
{
    iface->wake_at = ucs_min(iface->wake_at, when);
    uct_monarch_alarm_set(&iface->alarm, when);
}

static void uct_monarch_srd_schedule_probes(uct_monarch_srd_iface_t *iface)
{
    if (isinf(iface->probe_at)) {
        iface->probe_at = uct_monarch_now() + iface->settings.probe_interval;
        uct_monarch_alarm_set(&iface->alarm, iface->probe_at);
    }
}

static uct_monarch_srd_note_t
uct_monarch_srd_note(const uct_monarch_srd_iface_t *iface,
                     uct_monarch_srd_note_type_t type,
                     const uct_monarch_srd_peer_t *to, uint32_t ep_id,
                     uint16_t channel)
{
    return (uct_monarch_srd_note_t){.version       = UCT_MONARCH_SRD_VERSION,
                                    .type          = type,
                                    .channel       = channel,
                                    .ep_id         = ep_id,
                                    .target_cookie = to->iface.cookie,
                                    .source        = iface->self,
                                    .qkey          = iface->qkey,
                                    .qpn           = iface->qpn,
                                    .segment       = iface->settings.seg_size};
}

static int uct_monarch_srd_ep_say(uct_monarch_srd_ep_t *ep,
                                  uct_monarch_srd_note_type_t type)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    uct_monarch_srd_note_t note =
            uct_monarch_srd_note(iface, type, &ep->peer, ep->id, ep->channel);

    return uct_monarch_srd_control_send(iface->control, &ep->peer, &note);
}

static void
uct_monarch_srd_channel_say(uct_monarch_srd_iface_t *iface,
                            const uct_monarch_srd_channel_t *channel,
                            uct_monarch_srd_note_type_t type)
{
    uct_monarch_srd_note_t note = uct_monarch_srd_note(
            iface, type, &channel->peer, channel->ep_id, channel->number);

    note.limit = __atomic_load_n(&channel->limit, __ATOMIC_RELAXED);
    uct_monarch_srd_control_send(iface->control, &channel->peer, &note);
}

/* In the name of the iface that was asked, and with no secret of this one. */
static void uct_monarch_srd_decline(uct_monarch_srd_iface_t *iface,
                                    const uct_monarch_srd_note_t *asked,
                                    uct_monarch_srd_note_type_t type)
{
    uct_monarch_srd_note_t note = uct_monarch_srd_note(
            iface, type, &asked->source, asked->ep_id, asked->channel);

    note.source.iface.cookie = asked->target_cookie;
    note.qkey                = 0;
    uct_monarch_srd_control_send(iface->control, &asked->source, &note);
}

static void uct_monarch_srd_ep_mail(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    ep->is_asking = 0;
    if (ucs_list_is_empty(&ep->mail.list)) {
        ucs_list_add_tail(&iface->mailbox, &ep->mail.list);
        uct_monarch_iface_wake(&iface->super);
    }
}

/* The peer is told when the endpoint's requests have run out. */
static void uct_monarch_srd_ep_mail_failure(uct_monarch_srd_ep_t *ep,
                                            uct_monarch_srd_failure_t failure)
{
    if (ep->mail.failure.status == UCS_OK) {
        ep->mail.failure = failure;
        ep->deadline     = INFINITY;
        uct_monarch_srd_ep_mail(ep);
    }
}

static void uct_monarch_srd_ep_give_up(uct_monarch_srd_ep_t *ep,
                                       ucs_status_t status, const char *cause)
{
    uct_monarch_srd_ep_mail_failure(
            ep, (uct_monarch_srd_failure_t){.status = status, .cause = cause});
}

static void uct_monarch_srd_ep_ask(uct_monarch_srd_ep_t *ep,
                                   uct_monarch_srd_note_type_t type,
                                   double timeout)
{
    int error = uct_monarch_srd_ep_say(ep, type);

    if (error != 0) {
        uct_monarch_srd_ep_mail_failure(
                ep, (uct_monarch_srd_failure_t){
                            .status = uct_monarch_errno_status(error),
                            .cause  = "the peer could not be asked",
                            .error  = error});
    } else if (isinf(ep->deadline)) {
        ep->deadline = uct_monarch_now() + timeout;
        uct_monarch_alarm_set(&uct_monarch_srd_ep_iface(ep)->alarm,
                              ep->deadline);
    }
}

/* With the lock. Returns 0 or an errno. */
static int uct_monarch_srd_ep_enrol(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    ep->path.ah = uct_monarch_efa_ah_get(uct_monarch_srd_md(iface),
                                         iface->super.port.num, ep->peer.gid);
    if (ep->path.ah == NULL) {
        return errno;
    }

    do {
        ep->id = ++iface->last_ep_id;
    } while ((ep->id == 0) || (uct_monarch_srd_ep_find(iface, ep->id) != NULL));

    if (!tsearch(&ep->id, &iface->eps_by_id, uct_monarch_srd_compare_ids)) {
        return ENOMEM;
    }

    ep->state    = UCT_MONARCH_SRD_CONNECTING;
    ep->deadline = INFINITY;
    ucs_list_add_tail(&iface->started, &ep->started);
    return 0;
}

void uct_monarch_srd_handshake_begin(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    int error;

    if (iface->is_written_off) {
        uct_monarch_srd_ep_fail(ep, &uct_monarch_srd_broken);
        return;
    }

    pthread_mutex_lock(&iface->super.lock);
    error = uct_monarch_srd_ep_enrol(ep);
    if (error == 0) {
        uct_monarch_srd_ep_ask(ep, UCT_MONARCH_SRD_HELLO,
                               iface->settings.connect_timeout);
    }

    pthread_mutex_unlock(&iface->super.lock);
    if (error != 0) {
        uct_monarch_srd_ep_fail(
                ep, &(uct_monarch_srd_failure_t){
                            .status = uct_monarch_errno_status(error),
                            .cause  = "no address handle could be made",
                            .error  = error});
    }
}

void uct_monarch_srd_handshake_probe(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    double now                     = uct_monarch_now();

    pthread_mutex_lock(&iface->super.lock);
    if ((ep->state == UCT_MONARCH_SRD_CONNECTED) &&
        (!ep->is_asking || (now >= ep->asked_at + UCT_MONARCH_SRD_ASK_AGAIN))) {
        ep->is_asking = 1;
        ep->asked_at  = now;
        uct_monarch_srd_ep_ask(ep, UCT_MONARCH_SRD_PROBE,
                               iface->settings.probe_timeout);
    }

    pthread_mutex_unlock(&iface->super.lock);
}

void uct_monarch_srd_handshake_end(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    pthread_mutex_lock(&iface->super.lock);
    if (ep->state == UCT_MONARCH_SRD_CONNECTED) {
        uct_monarch_srd_ep_say(ep, UCT_MONARCH_SRD_BYE);
    }

    if (ep->state != UCT_MONARCH_SRD_IDLE) {
        tdelete(&ep->id, &iface->eps_by_id, uct_monarch_srd_compare_ids);
        ucs_list_del(&ep->started);
        uct_monarch_unlink(&ep->mail.list);
        ep->state = UCT_MONARCH_SRD_IDLE;
    }

    pthread_mutex_unlock(&iface->super.lock);
    if (ep->path.ah != NULL) {
        uct_monarch_efa_ah_put(uct_monarch_srd_md(iface), ep->path.ah);
        ep->path.ah = NULL;
    }
}

static void uct_monarch_srd_on_hello(uct_monarch_srd_iface_t *iface,
                                     const uct_monarch_srd_note_t *hello)
{
    uct_monarch_srd_channel_t *channel = NULL;
    const char *why = "it has as many as UCX_MONARCH_E_MAX_CHANNELS allows";

    if (hello->segment > iface->settings.seg_size) {
        why = "the peer's UCX_MONARCH_SEG_SIZE is larger";
    } else if (iface->num_channels < iface->settings.max_channels) {
        channel = uct_monarch_srd_channel_open(iface, hello);
        why     = strerror(errno);
    }

    if (channel == NULL) {
        ucs_diag("%s: refused a connection: %s", iface->super.port.name, why);
        uct_monarch_srd_decline(iface, hello, UCT_MONARCH_SRD_REFUSE);
    } else {
        uct_monarch_srd_channel_say(iface, channel, UCT_MONARCH_SRD_WELCOME);
        uct_monarch_srd_schedule_probes(iface);
    }
}

static uct_monarch_srd_channel_t *
uct_monarch_srd_open_channel(const uct_monarch_srd_iface_t *iface,
                             const uct_monarch_srd_note_t *note,
                             uint64_t peer_cookie)
{
    uct_monarch_srd_channel_t *channel =
            uct_monarch_srd_channel_find(iface, note->channel);

    return ((channel != NULL) && !channel->is_closed &&
            (channel->ep_id == note->ep_id) &&
            (channel->peer.iface.cookie == peer_cookie)) ?
                   channel :
                   NULL;
}

static void uct_monarch_srd_on_ep_note(uct_monarch_srd_iface_t *iface,
                                       const uct_monarch_srd_note_t *note,
                                       int is_ours)
{
    uct_monarch_srd_channel_t *channel = uct_monarch_srd_open_channel(
            iface, note, note->source.iface.cookie);

    if (is_ours && (note->type == UCT_MONARCH_SRD_HELLO)) {
        uct_monarch_srd_on_hello(iface, note);
    } else if (!is_ours || (channel == NULL)) {
        if (note->type <= UCT_MONARCH_SRD_PROBE) {
            uct_monarch_srd_decline(iface, note, UCT_MONARCH_SRD_GONE);
        }
    } else if (note->type == UCT_MONARCH_SRD_BYE) {
        uct_monarch_srd_channel_close(iface, channel);
    } else {
        channel->was_heard = 1;
        channel->deadline  = INFINITY;
        if (note->type == UCT_MONARCH_SRD_PROBE) {
            uct_monarch_srd_channel_say(iface, channel, UCT_MONARCH_SRD_ALIVE);
        }
    }
}

static void uct_monarch_srd_on_answer(uct_monarch_srd_ep_t *ep,
                                      const uct_monarch_srd_note_t *note)
{
    if (ep->state == UCT_MONARCH_SRD_CONNECTING) {
        ep->state     = UCT_MONARCH_SRD_CONNECTED;
        ep->channel   = note->channel;
        ep->is_asking = 1;
        uct_monarch_srd_schedule_probes(uct_monarch_srd_ep_iface(ep));
    }

    ep->deadline = INFINITY;
    if (ep->is_asking) {
        ep->mail.answer = *note;
        uct_monarch_srd_ep_mail(ep);
    }
}

static void uct_monarch_srd_on_channel_note(uct_monarch_srd_iface_t *iface,
                                            const uct_monarch_srd_note_t *note,
                                            int is_ours)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep_find(iface, note->ep_id);

    if (!is_ours || (ep == NULL) ||
        !uct_monarch_srd_is_same_peer(&ep->peer, &note->source)) {
        if ((note->type == UCT_MONARCH_SRD_WELCOME) ||
            (note->type == UCT_MONARCH_SRD_QUERY)) {
            uct_monarch_srd_decline(iface, note, UCT_MONARCH_SRD_BYE);
        }
    } else if (note->type == UCT_MONARCH_SRD_QUERY) {
        uct_monarch_srd_ep_say(ep, UCT_MONARCH_SRD_PRESENT);
    } else if (note->type == UCT_MONARCH_SRD_GONE) {
        uct_monarch_srd_ep_give_up(ep, UCS_ERR_ENDPOINT_TIMEOUT,
                                   "the peer has restarted, failed, or given "
                                   "this connection up");
    } else if (note->type != UCT_MONARCH_SRD_REFUSE) {
        uct_monarch_srd_on_answer(ep, note);
    } else if (note->segment < iface->settings.seg_size) {
        uct_monarch_srd_ep_give_up(
                ep, UCS_ERR_REJECTED,
                "the peer's UCX_MONARCH_SEG_SIZE is smaller");
    } else {
        uct_monarch_srd_ep_give_up(ep, UCS_ERR_REJECTED,
                                   "the peer takes no more connections (see "
                                   "UCX_MONARCH_E_MAX_CHANNELS)");
    }
}

static void uct_monarch_srd_on_note(uct_monarch_srd_iface_t *iface,
                                    const uct_monarch_srd_note_t *note)
{
    /* If not, it is for an earlier owner of this queue pair's number. */
    int is_ours = (note->target_cookie == iface->self.iface.cookie) &&
                  !__atomic_load_n(&iface->is_broken, __ATOMIC_RELAXED);

    if (note->version != UCT_MONARCH_SRD_VERSION) {
        return;
    } else if (note->type <= UCT_MONARCH_SRD_BYE) {
        uct_monarch_srd_on_ep_note(iface, note, is_ours);
    } else if (note->type <= UCT_MONARCH_SRD_QUERY) {
        uct_monarch_srd_on_channel_note(iface, note, is_ours);
    }
}

/* A connection that nobody waits for outlasts a network that is down. */
static void uct_monarch_srd_on_lost(uct_monarch_srd_iface_t *iface,
                                    const uct_monarch_srd_note_t *note,
                                    unsigned code)
{
    int is_gone = (code == UCT_MONARCH_EFA_BAD_QP);
    uct_monarch_srd_channel_t *channel;
    uct_monarch_srd_ep_t *ep;

    if (note->type == UCT_MONARCH_SRD_HELLO) {
        ep = uct_monarch_srd_ep_find(iface, note->ep_id);
        if ((ep != NULL) && (ep->state == UCT_MONARCH_SRD_CONNECTING)) {
            uct_monarch_srd_ep_mail_failure(
                    ep, uct_monarch_srd_failure_of("the handshake", code));
        }
    } else if (note->type == UCT_MONARCH_SRD_PROBE) {
        ep = uct_monarch_srd_ep_find(iface, note->ep_id);
        if ((ep != NULL) &&
            (is_gone ||
             (ep->is_asking && (code != UCT_MONARCH_EFA_NOT_READY)))) {
            uct_monarch_srd_ep_mail_failure(
                    ep, uct_monarch_srd_failure_of("a probe", code));
        }
    } else if (is_gone && (note->type >= UCT_MONARCH_SRD_WELCOME)) {
        channel =
                uct_monarch_srd_open_channel(iface, note, note->target_cookie);
        if (channel != NULL) {
            uct_monarch_srd_channel_close(iface, channel);
        }
    }
}

const uct_monarch_srd_control_ops_t uct_monarch_srd_handshake_ops = {
        .arrived = uct_monarch_srd_on_note,
        .lost    = uct_monarch_srd_on_lost};

static void uct_monarch_srd_watch_eps(uct_monarch_srd_iface_t *iface,
                                      double now, int probes)
{
    uct_monarch_srd_ep_t *ep;

    ucs_list_for_each(ep, &iface->started, started) {
        if (now >= ep->deadline) {
            ep->deadline = INFINITY;
            uct_monarch_srd_ep_give_up(
                    ep, UCS_ERR_ENDPOINT_TIMEOUT,
                    (ep->state == UCT_MONARCH_SRD_CONNECTING) ?
                            "the peer does not answer (see "
                            "UCX_MONARCH_CONNECT_TIMEOUT)" :
                            "the peer no longer answers (see "
                            "UCX_MONARCH_E_PROBE_TIMEOUT)");
        } else if (probes && (ep->state == UCT_MONARCH_SRD_CONNECTED)) {
            uct_monarch_srd_ep_ask(ep, UCT_MONARCH_SRD_PROBE,
                                   iface->settings.probe_timeout);
            uct_monarch_srd_schedule_probes(iface);
        }

        uct_monarch_alarm_set(&iface->alarm, ep->deadline);
    }
}

static void uct_monarch_srd_watch_channels(uct_monarch_srd_iface_t *iface,
                                           double now, int probes)
{
    uct_monarch_srd_channel_t *channel, *next;

    ucs_list_for_each_safe(channel, next, &iface->channels, list) {
        if (now >= channel->deadline) {
            uct_monarch_srd_channel_close(iface, channel);
            continue;
        }

        if (probes && !channel->was_heard) {
            channel->deadline = ucs_min(channel->deadline,
                                        now + iface->settings.probe_timeout);
            uct_monarch_srd_channel_say(iface, channel, UCT_MONARCH_SRD_QUERY);
        }

        channel->was_heard &= !probes;
        uct_monarch_srd_schedule_probes(iface);
        uct_monarch_alarm_set(&iface->alarm, channel->deadline);
    }
}

void uct_monarch_srd_on_alarm(uct_monarch_alarm_t *alarm, double now)
{
    uct_monarch_srd_iface_t *iface =
            ucs_container_of(alarm, uct_monarch_srd_iface_t, alarm);
    int probes = (now >= iface->probe_at);

    if (probes) {
        iface->probe_at = INFINITY;
    }

    if (now >= iface->wake_at) {
        iface->wake_at = INFINITY;
        uct_monarch_iface_wake(&iface->super);
    }

    uct_monarch_srd_watch_eps(iface, now, probes);
    uct_monarch_srd_watch_channels(iface, now, probes);
    uct_monarch_alarm_set(alarm, ucs_min(iface->probe_at, iface->wake_at));
}
