/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/control.h"
#include "base/conn.h"
#include "base/outbox.h"
#include "device/error.h"
#include "device/notifier.h"

#include <poll.h>

/*
 * Most messages in flight to one peer of a reliable device. A dead peer keeps
 * their slots until the device gives up, and the others must not wait for that.
 */
#define UCT_MONARCH_CONTROL_SHARE 4

/* With this many waiting for one peer, a repeat would only add to them. */
#define UCT_MONARCH_CONTROL_CONGESTED 256

/* Seconds for which a message is repeated to a peer that has no receive. */
#define UCT_MONARCH_CONTROL_RNR_TIME 10.0

/* Completions, and seconds of posting, before other ifaces get the thread. */
#define UCT_MONARCH_CONTROL_BATCH 16
#define UCT_MONARCH_CONTROL_SLICE 0.01

/* Seconds between polls of a device that has no events: busy, and idle. */
#define UCT_MONARCH_CONTROL_MIN_POLL 0.5e-3
#define UCT_MONARCH_CONTROL_MAX_POLL 20e-3

/* Seconds between attempts to restart the queue pair. */
#define UCT_MONARCH_CONTROL_RESTART 0.25

/* Seconds that closing waits for the next send to complete. */
#define UCT_MONARCH_CONTROL_LINGER 0.02

typedef enum {
    UCT_MONARCH_CONTROL_RUNNING,
    UCT_MONARCH_CONTROL_FAILED,  /* its queue pair is in the error state */
    UCT_MONARCH_CONTROL_RETRYING /* and has refused to restart */
} uct_monarch_control_state_t;

/* A request's id is its slot: first the sends, then the receives. */
struct uct_monarch_control {
    uct_monarch_iface_t *iface;
    const uct_monarch_control_ops_t *ops;
    uct_monarch_outbox_t outbox; /* the only field that is under the lock */
    struct ibv_comp_channel *channel; /* NULL if the device has no events */
    uct_monarch_cq_listener_t listener;
    pthread_mutex_t event_lock; /* held while an event is served */
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    char *slots;
    int is_started;
    uct_monarch_control_state_t state;
    double poll_interval;
    double drained_at; /* each unread completion has come since */
    unsigned num_sends;
    unsigned in_flight;
    unsigned next_slot;
    uct_monarch_outbox_msg_t *posted[]; /* by slot */
};

static uct_monarch_ah_cache_t *
uct_monarch_control_ahs(const uct_monarch_control_t *control)
{
    return &uct_monarch_iface_md(control->iface)->ahs;
}

static char *
uct_monarch_control_slot(const uct_monarch_control_t *control, unsigned slot)
{
    return control->slots + (slot * control->ops->slot_size);
}

static unsigned
uct_monarch_control_num_slots(const uct_monarch_control_t *control)
{
    return control->num_sends + control->ops->num_receives;
}

static int
uct_monarch_control_post_receive(uct_monarch_control_t *control, unsigned slot)
{
    struct ibv_sge sge    = {(uintptr_t)uct_monarch_control_slot(control, slot),
                             control->ops->slot_size, control->mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *bad;

    return ibv_post_recv(control->qp, &wr, &bad);
}

/* Posts all receives, and arms the completion queue. Returns an errno. */
static int uct_monarch_control_listen(uct_monarch_control_t *control)
{
    unsigned slot = control->num_sends;
    int error     = 0;

    while ((error == 0) && (slot < uct_monarch_control_num_slots(control))) {
        error = uct_monarch_control_post_receive(control, slot++);
    }

    return ((error != 0) || (control->channel == NULL)) ?
                   error :
                   ibv_req_notify_cq(control->cq, 0);
}

uct_monarch_ah_t *uct_monarch_control_get_ah(uct_monarch_control_t *control,
                                             const uct_monarch_address_t *port)
{
    struct ibv_ah_attr attr;

    if (control->ops->get_path(control->iface, port, &attr) != NULL) {
        errno = ENETUNREACH;
        return NULL;
    }

    return uct_monarch_ah_get(uct_monarch_control_ahs(control), &attr);
}

/* Returns whether the message is in flight. */
static int uct_monarch_control_post(uct_monarch_control_t *control,
                                    uct_monarch_outbox_msg_t *msg)
{
    struct ibv_sge sge    = {.length = msg->length, .lkey = control->mr->lkey};
    struct ibv_send_wr wr = {.sg_list    = &sge,
                             .num_sge    = 1,
                             .opcode     = IBV_WR_SEND,
                             .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr *bad;
    char *slot;

    msg->ah = uct_monarch_control_get_ah(control, &msg->dest->peer.port);
    if (msg->ah == NULL) {
        if ((control->ops->no_path != NULL) && control->is_started) {
            control->ops->no_path(control->iface, msg->data, &msg->dest->peer,
                                  errno);
        }

        return 0;
    }

    while (control->posted[control->next_slot] != NULL) {
        control->next_slot = (control->next_slot + 1) % control->num_sends;
    }

    slot                = uct_monarch_control_slot(control, control->next_slot);
    sge.addr            = (uintptr_t)memcpy(slot, msg->data, msg->length);
    wr.wr_id            = control->next_slot;
    wr.wr.ud.ah         = msg->ah->verbs;
    wr.wr.ud.remote_qpn = msg->dest->peer.control_qpn;
    wr.wr.ud.remote_qkey = control->ops->qkey;
    if (ibv_post_send(control->qp, &wr, &bad) != 0) {
        uct_monarch_ah_put(uct_monarch_control_ahs(control), msg->ah);
        control->state = UCT_MONARCH_CONTROL_FAILED;
        return 0;
    }

    control->posted[wr.wr_id] = msg;
    ++control->in_flight;
    return 1;
}

/* Returns whether it has left messages that it could have posted. */
static int uct_monarch_control_post_all(uct_monarch_control_t *control)
{
    double end = uct_monarch_now() + UCT_MONARCH_CONTROL_SLICE;
    uct_monarch_outbox_msg_t *msg;
    int is_late = 0, is_posted;

    uct_monarch_iface_lock(control->iface);
    while (!is_late && (control->state == UCT_MONARCH_CONTROL_RUNNING) &&
           (control->in_flight < control->num_sends) &&
           ((msg = uct_monarch_outbox_take(&control->outbox)) != NULL)) {
        uct_monarch_iface_unlock(control->iface);
        is_posted = uct_monarch_control_post(control, msg);
        is_late   = uct_monarch_now() > end;
        uct_monarch_iface_lock(control->iface);
        if (!is_posted) {
            uct_monarch_outbox_done(&control->outbox, msg);
        }
    }

    uct_monarch_iface_unlock(control->iface);
    return is_late;
}

static uct_monarch_outbox_msg_t *
uct_monarch_control_free_slot(uct_monarch_control_t *control, unsigned slot)
{
    uct_monarch_outbox_msg_t *msg = control->posted[slot];

    uct_monarch_ah_put(uct_monarch_control_ahs(control), msg->ah);
    control->posted[slot] = NULL;
    --control->in_flight;
    return msg;
}

static void uct_monarch_control_sent(uct_monarch_control_t *control,
                                     const struct ibv_wc *wc)
{
    uct_monarch_outbox_msg_t *msg =
            uct_monarch_control_free_slot(control, wc->wr_id);
    uct_monarch_outbox_msg_t *next;

    for (; msg != NULL; msg = next) {
        if ((control->ops->completed != NULL) && control->is_started) {
            control->ops->completed(control->iface, msg->data, &msg->dest->peer,
                                    wc);
        }

        /*
         * Messages that waited behind it would only meet the same time-out. One
         * that may have been added since it failed gets a try of its own.
         */
        uct_monarch_iface_lock(control->iface);
        next = ((wc->status != IBV_WC_SUCCESS) &&
                (wc->status != IBV_WC_RNR_RETRY_EXC_ERR)) ?
                       uct_monarch_outbox_take_older(&control->outbox,
                                                     msg->dest,
                                                     control->drained_at) :
                       NULL;
        if ((wc->status == IBV_WC_RNR_RETRY_EXC_ERR) && control->is_started &&
            (uct_monarch_now() < msg->added + UCT_MONARCH_CONTROL_RNR_TIME)) {
            uct_monarch_outbox_retry(&control->outbox, msg);
        } else {
            uct_monarch_outbox_done(&control->outbox, msg);
        }

        uct_monarch_iface_unlock(control->iface);
    }
}

/* Returns how many completions it has served. */
static unsigned uct_monarch_control_poll(uct_monarch_control_t *control)
{
    const uct_monarch_control_ops_t *ops = control->ops;
    double start                         = uct_monarch_now();
    unsigned count                       = 0;
    struct ibv_wc wc;

    for (; (control->state == UCT_MONARCH_CONTROL_RUNNING) &&
           (count < UCT_MONARCH_CONTROL_BATCH) &&
           (ibv_poll_cq(control->cq, 1, &wc) > 0);
         ++count) {
        /* Only a reliable queue pair outlives the error of one request. */
        if ((wc.status == IBV_WC_WR_FLUSH_ERR) ||
            ((wc.status != IBV_WC_SUCCESS) && (ops->completed == NULL))) {
            control->state = UCT_MONARCH_CONTROL_FAILED;
        } else if (wc.wr_id < control->num_sends) {
            uct_monarch_control_sent(control, &wc);
        } else {
            if (control->is_started && (wc.status == IBV_WC_SUCCESS) &&
                (wc.byte_len >= ops->header)) {
                ops->arrived(control->iface,
                             uct_monarch_control_slot(control, wc.wr_id) +
                                     ops->header,
                             wc.byte_len - ops->header);
            }

            if (uct_monarch_control_post_receive(control, wc.wr_id) != 0) {
                control->state = UCT_MONARCH_CONTROL_FAILED;
            }
        }
    }

    if (count < UCT_MONARCH_CONTROL_BATCH) {
        control->drained_at = start;
    }

    return count;
}

/* The queue pair has been reset or destroyed. */
static void uct_monarch_control_drop_posted(uct_monarch_control_t *control)
{
    unsigned slot;

    uct_monarch_iface_lock(control->iface);
    for (slot = 0; control->in_flight > 0; ++slot) {
        if (control->posted[slot] != NULL) {
            uct_monarch_outbox_done(
                    &control->outbox,
                    uct_monarch_control_free_slot(control, slot));
        }
    }

    uct_monarch_iface_unlock(control->iface);
}

/* The queue pair keeps its number, which peers know. */
static void uct_monarch_control_restart(uct_monarch_control_t *control)
{
    struct ibv_wc wc;
    int error;

    error = control->ops->restart_qp(control->iface, control->qp);
    while (ibv_poll_cq(control->cq, 1, &wc) > 0) {
    }

    uct_monarch_control_drop_posted(control);
    error = (error != 0) ? error : uct_monarch_control_listen(control);
    if ((error != 0) && (control->state == UCT_MONARCH_CONTROL_FAILED)) {
        ucs_diag("%s: cannot restart the control queue pair: %s",
                 control->iface->port.name, strerror(error));
    }

    control->state = (error == 0) ? UCT_MONARCH_CONTROL_RUNNING :
                                    UCT_MONARCH_CONTROL_RETRYING;
}

/* Returns the seconds until there is more to do that no event announces. */
static double uct_monarch_control_work(uct_monarch_control_t *control)
{
    unsigned count = uct_monarch_control_poll(control);

    if (control->state != UCT_MONARCH_CONTROL_RUNNING) {
        if (control->ops->restart_qp == NULL) {
            uct_monarch_iface_break(control->iface);
            return INFINITY;
        } else if (uct_monarch_iface_is_broken(control->iface)) {
            return INFINITY;
        }

        uct_monarch_control_restart(control);
    }

    if (uct_monarch_control_post_all(control) ||
        (count == UCT_MONARCH_CONTROL_BATCH)) {
        return 0;
    } else if (control->state != UCT_MONARCH_CONTROL_RUNNING) {
        return UCT_MONARCH_CONTROL_RESTART;
    } else if (control->channel != NULL) {
        return INFINITY;
    }

    control->poll_interval = (count + control->in_flight > 0) ?
                                     UCT_MONARCH_CONTROL_MIN_POLL :
                                     fmin(2 * control->poll_interval,
                                          UCT_MONARCH_CONTROL_MAX_POLL);
    return control->poll_interval;
}

void uct_monarch_control_progress(uct_monarch_control_t *control)
{
    double delay = uct_monarch_control_work(control);
    double now   = uct_monarch_now();
    double trim_at =
            uct_monarch_ah_cache_trim(uct_monarch_control_ahs(control), now);

    uct_monarch_iface_lock(control->iface);
    uct_monarch_iface_set_alarm(control->iface, fmin(now + delay, trim_at));
    uct_monarch_iface_unlock(control->iface);
}

static void uct_monarch_control_on_event(uct_monarch_cq_listener_t *listener)
{
    uct_monarch_control_t *control =
            ucs_container_of(listener, uct_monarch_control_t, listener);

    /* Nobody reads a failed queue, so it would raise events without end. */
    pthread_mutex_lock(&control->event_lock);
    if (control->is_started &&
        (control->state == UCT_MONARCH_CONTROL_RUNNING)) {
        ibv_req_notify_cq(control->cq, 0);
        uct_monarch_control_progress(control);
    }

    pthread_mutex_unlock(&control->event_lock);
}

static void uct_monarch_control_on_error(uct_monarch_listener_t *listener,
                                         enum ibv_event_type event)
{
    uct_monarch_iface_break(
            ucs_container_of(listener, uct_monarch_control_t, listener.errors)
                    ->iface);
}

void uct_monarch_control_send(uct_monarch_control_t *control,
                              const uct_monarch_peer_t *peer,
                              const void *message, size_t length)
{
    uct_monarch_outbox_add(&control->outbox, peer, message, length);
    uct_monarch_iface_set_alarm(control->iface, uct_monarch_now());
}

int uct_monarch_control_is_congested(uct_monarch_control_t *control,
                                     const uct_monarch_peer_t *peer)
{
    return uct_monarch_outbox_waiting(&control->outbox, peer) >=
           UCT_MONARCH_CONTROL_CONGESTED;
}

uint32_t uct_monarch_control_qpn(const uct_monarch_control_t *control)
{
    return control->qp->qp_num;
}

int uct_monarch_control_has_events(const uct_monarch_control_t *control)
{
    return control->channel != NULL;
}

static ucs_status_t uct_monarch_control_add_cq(uct_monarch_control_t *control)
{
    uct_monarch_device_t *device = control->iface->port.device;
    int size                     = (int)uct_monarch_control_num_slots(control);

    control->channel = device->notifier.channel;
    uct_monarch_listener_publish(&control->listener.errors,
                                 uct_monarch_control_on_error);
    __atomic_store_n(&control->listener.on_completion,
                     uct_monarch_control_on_event, __ATOMIC_RELEASE);

    /* Only by this does libefa tell whether the device has events. */
    control->cq = ibv_create_cq(device->context, size, &control->listener,
                                control->channel, 0);
    if ((control->cq == NULL) && (errno == EOPNOTSUPP)) {
        control->channel = NULL;
        control->cq      = ibv_create_cq(device->context, size, NULL, NULL, 0);
    }

    return (control->cq != NULL) ?
                   UCS_OK :
                   uct_monarch_locking_failed(device, "ibv_create_cq", 0);
}

static ucs_status_t
uct_monarch_control_add_queues(uct_monarch_control_t *control)
{
    uct_monarch_md_t *md = uct_monarch_iface_md(control->iface);
    size_t size =
            uct_monarch_control_num_slots(control) * control->ops->slot_size;
    struct ibv_qp_init_attr attr = {
            .cap = {.max_send_wr  = control->num_sends,
                    .max_recv_wr  = control->ops->num_receives,
                    .max_send_sge = 1,
                    .max_recv_sge = 1}};
    ucs_status_t status;

    status = uct_monarch_control_add_cq(control);
    if (status != UCS_OK) {
        return status;
    }

    attr.send_cq = control->cq;
    attr.recv_cq = control->cq;
    status       = control->ops->create_qp(control->iface, &attr, &control->qp);
    if (status != UCS_OK) {
        return status;
    }

    control->slots = uct_monarch_calloc_pages(size, "monarch_control_slots");
    if (control->slots == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    control->mr = ibv_reg_mr(md->pd, control->slots, size,
                             IBV_ACCESS_LOCAL_WRITE |
                                     uct_monarch_md_strict_access(md));
    if (control->mr == NULL) {
        return uct_monarch_locking_failed(&md->device, "ibv_reg_mr", size);
    }

    errno = uct_monarch_control_listen(control);
    return (errno == 0) ? UCS_OK :
                          uct_monarch_call_failed(&md->device, "ibv_post_recv");
}

static void uct_monarch_control_destroy(uct_monarch_control_t *control)
{
    const uct_monarch_device_t *device = control->iface->port.device;

    uct_monarch_destroy(device, ibv_destroy_qp, control->qp);
    uct_monarch_control_drop_posted(control);
    uct_monarch_destroy(device, ibv_dereg_mr, control->mr);
    uct_monarch_destroy(device, ibv_destroy_cq, control->cq);
    pthread_mutex_destroy(&control->event_lock);
    uct_monarch_outbox_cleanup(&control->outbox);
    ucs_free(control->slots);
    ucs_free(control);
}

ucs_status_t uct_monarch_control_open(uct_monarch_iface_t *iface,
                                      const uct_monarch_control_ops_t *ops)
{
    unsigned num_sends = ucs_min(ops->num_sends,
                                 (unsigned)iface->port.device->attr.max_qp_wr);
    uct_monarch_control_t *control;
    ucs_status_t status;

    control = ucs_calloc(1, sizeof(*control) + (num_sends * sizeof(void *)),
                         "monarch_control");
    if (control == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    control->iface         = iface;
    control->ops           = ops;
    control->num_sends     = num_sends;
    control->poll_interval = UCT_MONARCH_CONTROL_MIN_POLL;
    status                 = uct_monarch_outbox_init(
                            &control->outbox,
            (ops->completed != NULL) ? UCT_MONARCH_CONTROL_SHARE : num_sends);
    if (status != UCS_OK) {
        ucs_free(control);
        return status;
    }

    pthread_mutex_init(&control->event_lock, NULL);
    status = uct_monarch_control_add_queues(control);
    if (status != UCS_OK) {
        uct_monarch_control_destroy(control);
        return status;
    }

    iface->control = control;
    return UCS_OK;
}

void uct_monarch_control_start(uct_monarch_control_t *control)
{
    /* An earlier event has been ignored. */
    pthread_mutex_lock(&control->event_lock);
    control->is_started = 1;
    if (control->channel != NULL) {
        ibv_req_notify_cq(control->cq, 0);
    }

    pthread_mutex_unlock(&control->event_lock);

    if (control->channel == NULL) {
        uct_monarch_iface_lock(control->iface);
        uct_monarch_iface_set_alarm(control->iface, uct_monarch_now());
        uct_monarch_iface_unlock(control->iface);
    }
}

void uct_monarch_control_stop(uct_monarch_control_t *control)
{
    pthread_mutex_lock(&control->event_lock);
    control->is_started = 0;
    pthread_mutex_unlock(&control->event_lock);
}

void uct_monarch_control_close(uct_monarch_control_t *control)
{
    double deadline = uct_monarch_now() + UCT_MONARCH_CONTROL_LINGER;
    unsigned in_flight;

    do {
        uct_monarch_control_post_all(control);
        in_flight = control->in_flight;
        if ((uct_monarch_control_poll(control) == 0) && (in_flight > 0)) {
            poll(NULL, 0, 1);
        } else if (control->in_flight < in_flight) {
            deadline = uct_monarch_now() + UCT_MONARCH_CONTROL_LINGER;
        }
    } while ((kh_size(&control->outbox.dests) > 0) &&
             (control->state == UCT_MONARCH_CONTROL_RUNNING) &&
             (uct_monarch_now() < deadline));

    uct_monarch_control_destroy(control);
}
