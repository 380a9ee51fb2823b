/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/control.h"
#include "device/error.h"
#include "srd/failure.h"

#include <poll.h>

#define UCT_MONARCH_SRD_CONTROL_SENDS    512
#define UCT_MONARCH_SRD_CONTROL_RECEIVES 192
#define UCT_MONARCH_SRD_CONTROL_SLOTS \
    (UCT_MONARCH_SRD_CONTROL_SENDS + UCT_MONARCH_SRD_CONTROL_RECEIVES)

/*
 * Most slots that notes to one iface take. A dead one keeps them until the
 * device gives up, and notes to the others must not wait for that.
 */
#define UCT_MONARCH_SRD_CONTROL_SHARE 4

/* Few, so that a peer that is stopped does not keep the slots for long. */
#define UCT_MONARCH_SRD_CONTROL_RNR_RETRY 3

/* Seconds between polls of a device that has no events: busy, and idle. */
#define UCT_MONARCH_SRD_MIN_POLL 0.5e-3
#define UCT_MONARCH_SRD_MAX_POLL 20e-3

/* Milliseconds for the last notes. Peers find out by a probe otherwise. */
#define UCT_MONARCH_SRD_FAREWELL 10

typedef struct {
    uct_monarch_srd_note_t note;
    uct_monarch_efa_ah_t *ah;
    uint16_t qpn;
    double expires; /* from then on, a full receive queue loses it */
    ucs_list_link_t list;
    ucs_list_link_t behind; /* letters to the same iface that await its end */
} uct_monarch_srd_letter_t;

/* A request's id is its slot; the first are for sending. */
struct uct_monarch_srd_control {
    uct_monarch_srd_iface_t *iface;
    const uct_monarch_srd_control_ops_t *ops;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    int is_served;
    uct_monarch_alarm_t alarm;
    double poll_interval;
    ucs_list_link_t outbox;
    ucs_list_link_t in_flight;
    unsigned num_free;
    uint16_t free_slots[UCT_MONARCH_SRD_CONTROL_SENDS];
    uct_monarch_srd_letter_t *sent[UCT_MONARCH_SRD_CONTROL_SENDS];
    uct_monarch_srd_note_t slots[UCT_MONARCH_SRD_CONTROL_SLOTS];
};

static struct ibv_sge
uct_monarch_srd_control_sge(const uct_monarch_srd_control_t *control,
                            unsigned slot)
{
    return (struct ibv_sge){.addr   = (uintptr_t)&control->slots[slot],
                            .length = sizeof(control->slots[slot]),
                            .lkey   = control->mr->lkey};
}

static int uct_monarch_srd_control_receive(uct_monarch_srd_control_t *control,
                                           unsigned slot)
{
    struct ibv_sge sge = uct_monarch_srd_control_sge(control, slot);
    struct ibv_recv_wr *bad,
            wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1};

    return ibv_post_recv(control->qp, &wr, &bad);
}

static void uct_monarch_srd_letter_free(uct_monarch_srd_control_t *control,
                                        uct_monarch_srd_letter_t *letter)
{
    uct_monarch_efa_ah_put(uct_monarch_srd_md(control->iface), letter->ah);
    free(letter);
}

/* Moves the letters that wait behind it to the end of `list`. */
static void uct_monarch_srd_letter_pass_on(uct_monarch_srd_letter_t *letter,
                                           ucs_list_link_t *list)
{
    ucs_list_splice_tail(list, &letter->behind);
    ucs_list_head_init(&letter->behind);
}

/* The letter in flight behind which another has to wait, or NULL. */
static uct_monarch_srd_letter_t *
uct_monarch_srd_control_blocker(uct_monarch_srd_control_t *control,
                                const uct_monarch_srd_letter_t *letter)
{
    uct_monarch_srd_letter_t *other, *first = NULL;
    unsigned count = 0;

    ucs_list_for_each(other, &control->in_flight, list) {
        if ((other->ah == letter->ah) && (other->qpn == letter->qpn) &&
            (count++ == 0)) {
            first = other;
        }
    }

    return (count < UCT_MONARCH_SRD_CONTROL_SHARE) ? NULL : first;
}

static int uct_monarch_srd_control_transmit(uct_monarch_srd_control_t *control,
                                            uct_monarch_srd_letter_t *letter)
{
    unsigned slot      = control->free_slots[control->num_free - 1];
    struct ibv_sge sge = uct_monarch_srd_control_sge(control, slot);
    struct ibv_send_wr *bad, wr = {.wr_id   = slot,
                                   .sg_list = &sge,
                                   .num_sge = 1,
                                   .opcode  = IBV_WR_SEND,
                                   .wr.ud   = {letter->ah->verbs, letter->qpn,
                                               UCT_MONARCH_SRD_CONTROL_QKEY}};
    int error;

    control->slots[slot] = letter->note;
    control->sent[slot]  = letter;
    error                = ibv_post_send(control->qp, &wr, &bad);
    control->num_free -= (error == 0);
    return error;
}

static void uct_monarch_srd_control_post(uct_monarch_srd_control_t *control)
{
    uct_monarch_srd_letter_t *letter, *blocker;
    ucs_list_link_t *list;

    while (!ucs_list_is_empty(&control->outbox) && (control->num_free > 0)) {
        letter =
                ucs_list_head(&control->outbox, uct_monarch_srd_letter_t, list);
        blocker = uct_monarch_srd_control_blocker(control, letter);
        if ((blocker == NULL) &&
            (uct_monarch_srd_control_transmit(control, letter) != 0)) {
            uct_monarch_srd_iface_break(control->iface);
            return;
        }

        list = (blocker != NULL) ? &blocker->behind : &control->in_flight;
        ucs_list_del(&letter->list);
        ucs_list_add_tail(list, &letter->list);
        if (blocker != NULL) {
            uct_monarch_srd_letter_pass_on(letter, list);
            ucs_list_del(&blocker->list); /* so that all take their turn */
            ucs_list_add_tail(&control->in_flight, &blocker->list);
        }
    }
}

static void
uct_monarch_srd_control_poll_soon(uct_monarch_srd_control_t *control)
{
    if (control->is_served && (control->channel == NULL)) {
        control->poll_interval = UCT_MONARCH_SRD_MIN_POLL;
        uct_monarch_alarm_set(&control->alarm,
                              uct_monarch_now() + control->poll_interval);
    }
}

int uct_monarch_srd_control_send(uct_monarch_srd_control_t *control,
                                 const uct_monarch_srd_peer_t *to,
                                 const uct_monarch_srd_note_t *note)
{
    uct_monarch_srd_iface_t *iface   = control->iface;
    uct_monarch_srd_letter_t *letter = malloc(sizeof(*letter));
    int error;

    if (letter == NULL) {
        return ENOMEM;
    }

    letter->ah = uct_monarch_efa_ah_get(uct_monarch_srd_md(iface),
                                        iface->super.port.num, to->gid);
    if (letter->ah == NULL) {
        error = errno;
        free(letter);
        return error;
    }

    letter->note    = *note;
    letter->qpn     = to->iface.control_qpn;
    letter->expires = uct_monarch_now() + iface->settings.connect_timeout;
    ucs_list_head_init(&letter->behind);
    ucs_list_add_tail(&control->outbox, &letter->list);
    uct_monarch_srd_control_post(control);
    uct_monarch_srd_control_poll_soon(control);
    return 0;
}

/* One time-out tells of the letters behind it as well. */
static void uct_monarch_srd_letter_lose_rest(uct_monarch_srd_control_t *control,
                                             uct_monarch_srd_letter_t *first,
                                             unsigned code)
{
    uct_monarch_srd_letter_t *letter, *next;

    ucs_list_for_each_safe(letter, next, &first->behind, list) {
        control->ops->lost(control->iface, &letter->note, code);
        uct_monarch_srd_letter_free(control, letter);
    }
}

static void uct_monarch_srd_control_sent(uct_monarch_srd_control_t *control,
                                         const struct ibv_wc *wc)
{
    uct_monarch_srd_letter_t *letter = control->sent[wc->wr_id], *next;

    control->free_slots[control->num_free++] = wc->wr_id;
    ucs_list_del(&letter->list);
    if ((wc->vendor_err == UCT_MONARCH_EFA_UNRESPONSIVE) ||
        (wc->vendor_err == UCT_MONARCH_EFA_UNREACHABLE)) {
        uct_monarch_srd_letter_lose_rest(control, letter, wc->vendor_err);
    } else if (!ucs_list_is_empty(&letter->behind)) {
        next = ucs_list_extract_head(&letter->behind, uct_monarch_srd_letter_t,
                                     list);
        uct_monarch_srd_letter_pass_on(letter, &next->behind);
        ucs_list_add_tail(&control->outbox, &next->list);
    }

    if ((wc->status == IBV_WC_RNR_RETRY_EXC_ERR) &&
        (uct_monarch_now() < letter->expires)) {
        ucs_list_add_tail(&control->outbox, &letter->list);
        return;
    }

    if (wc->status != IBV_WC_SUCCESS) {
        control->ops->lost(control->iface, &letter->note, wc->vendor_err);
    }

    uct_monarch_srd_letter_free(control, letter);
}

static void uct_monarch_srd_control_received(uct_monarch_srd_control_t *control,
                                             const struct ibv_wc *wc)
{
    if ((wc->status == IBV_WC_SUCCESS) &&
        (wc->byte_len == sizeof(uct_monarch_srd_note_t))) {
        control->ops->arrived(control->iface, &control->slots[wc->wr_id]);
    }

    if ((wc->status == IBV_WC_WR_FLUSH_ERR) ||
        (uct_monarch_srd_control_receive(control, wc->wr_id) != 0)) {
        uct_monarch_srd_iface_break(control->iface);
    }
}

/* With the lock. Returns whether there was anything. */
static int uct_monarch_srd_control_poll(uct_monarch_srd_control_t *control)
{
    int is_busy = 0;
    struct ibv_wc wc;

    for (; ibv_poll_cq(control->cq, 1, &wc) > 0; is_busy = 1) {
        if (wc.wr_id < UCT_MONARCH_SRD_CONTROL_SENDS) {
            uct_monarch_srd_control_sent(control, &wc);
        } else {
            uct_monarch_srd_control_received(control, &wc);
        }
    }

    uct_monarch_srd_control_post(control);
    return is_busy;
}

static void uct_monarch_srd_control_on_event(int fd,
                                             ucs_event_set_types_t events,
                                             void *arg)
{
    uct_monarch_srd_control_t *control = arg;

    uct_monarch_async_take_events(control->channel);
    pthread_mutex_lock(&control->iface->super.lock);
    ibv_req_notify_cq(control->cq, 0);
    uct_monarch_srd_control_poll(control);
    pthread_mutex_unlock(&control->iface->super.lock);
}

static void
uct_monarch_srd_control_on_alarm(uct_monarch_alarm_t *alarm, double now)
{
    uct_monarch_srd_control_t *control =
            ucs_container_of(alarm, uct_monarch_srd_control_t, alarm);

    if (uct_monarch_srd_control_poll(control)) {
        uct_monarch_srd_control_poll_soon(control);
    } else {
        control->poll_interval =
                ucs_min(2 * control->poll_interval, UCT_MONARCH_SRD_MAX_POLL);
        uct_monarch_alarm_set(alarm, now + control->poll_interval);
    }
}

static ucs_status_t
uct_monarch_srd_control_add_queues(uct_monarch_srd_control_t *control)
{
    uct_monarch_srd_iface_t *iface     = control->iface;
    uct_monarch_md_t *md               = uct_monarch_srd_md(iface);
    uct_monarch_efa_qp_params_t params = {
            .pd        = md->pd,
            .cap       = {.max_send_wr  = control->num_free,
                          .max_recv_wr  = UCT_MONARCH_SRD_CONTROL_RECEIVES,
                          .max_send_sge = 1,
                          .max_recv_sge = 1},
            .qkey      = UCT_MONARCH_SRD_CONTROL_QKEY,
            .port_num  = iface->super.port.num,
            .rnr_retry = UCT_MONARCH_SRD_CONTROL_RNR_RETRY};

    control->mr = ibv_reg_mr(md->pd, control->slots, sizeof(control->slots),
                             IBV_ACCESS_LOCAL_WRITE);
    if (control->mr == NULL) {
        return uct_monarch_locking_failed(&md->device, "ibv_reg_mr",
                                          sizeof(control->slots));
    }

    control->channel = ibv_create_comp_channel(md->device.context);
    if (control->channel == NULL) {
        return uct_monarch_call_failed(&md->device, "ibv_create_comp_channel");
    }

    /* Only by this does libefa tell whether the device has events. */
    control->cq =
            ibv_create_cq(md->device.context, UCT_MONARCH_SRD_CONTROL_SLOTS,
                          &iface->watcher.listener, control->channel, 0);
    if ((control->cq == NULL) && (errno == EOPNOTSUPP)) {
        ibv_destroy_comp_channel(control->channel);
        control->channel = NULL;
        control->cq =
                ibv_create_cq(md->device.context, UCT_MONARCH_SRD_CONTROL_SLOTS,
                              &iface->watcher.listener, NULL, 0);
    }

    if (control->cq == NULL) {
        return uct_monarch_call_failed(&md->device, "ibv_create_cq");
    }

    iface->has_events = (control->channel != NULL);
    params.send_cq    = control->cq;
    params.recv_cq    = control->cq;
    return uct_monarch_efa_create_qp(&md->device, &params, &control->qp);
}

ucs_status_t
uct_monarch_srd_control_open(uct_monarch_srd_iface_t *iface,
                             const uct_monarch_srd_control_ops_t *ops)
{
    uct_monarch_srd_control_t *control =
            uct_monarch_calloc_pages(sizeof(*control));
    ucs_status_t status;
    unsigned slot;

    if (control == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    iface->control = control;
    control->iface = iface;
    control->ops   = ops;
    ucs_list_head_init(&control->outbox);
    ucs_list_head_init(&control->in_flight);
    control->num_free = ucs_min(UCT_MONARCH_SRD_CONTROL_SENDS,
                                iface->super.port.device->attr.max_qp_wr);
    for (slot = 0; slot < control->num_free; ++slot) {
        control->free_slots[slot] = slot;
    }

    status = uct_monarch_srd_control_add_queues(control);
    if (status != UCS_OK) {
        return status;
    }

    iface->self.iface.control_qpn = control->qp->qp_num;
    for (slot = UCT_MONARCH_SRD_CONTROL_SENDS;
         slot < UCT_MONARCH_SRD_CONTROL_SLOTS; ++slot) {
        errno = uct_monarch_srd_control_receive(control, slot);
        if (errno != 0) {
            return uct_monarch_call_failed(iface->super.port.device,
                                           "ibv_post_recv");
        }
    }

    return UCS_OK;
}

ucs_status_t uct_monarch_srd_control_serve(uct_monarch_srd_control_t *control)
{
    pthread_mutex_t *lock = &control->iface->super.lock;
    ucs_status_t status;

    if (control->channel != NULL) {
        ibv_req_notify_cq(control->cq, 0);
        status = uct_monarch_async_add(control->channel->fd,
                                       uct_monarch_srd_control_on_event,
                                       control);
    } else {
        status = uct_monarch_alarm_init(&control->alarm, lock,
                                        uct_monarch_srd_control_on_alarm);
    }

    if (status == UCS_OK) {
        pthread_mutex_lock(lock);
        control->is_served = 1;
        uct_monarch_srd_control_poll_soon(control);
        pthread_mutex_unlock(lock);
    }

    return status;
}

void uct_monarch_srd_control_stop(uct_monarch_srd_control_t *control)
{
    pthread_mutex_t *lock = &control->iface->super.lock;
    unsigned waited       = 0;

    if (!control->is_served) {
        return;
    }

    pthread_mutex_lock(lock);
    while (!ucs_list_is_empty(&control->in_flight) &&
           (waited++ < UCT_MONARCH_SRD_FAREWELL)) {
        pthread_mutex_unlock(lock);
        poll(NULL, 0, 1);
        pthread_mutex_lock(lock);
    }

    control->is_served = 0;
    pthread_mutex_unlock(lock);
    if (control->channel != NULL) {
        uct_monarch_async_remove(control->channel->fd, lock);
    }

    uct_monarch_alarm_cleanup(&control->alarm);
}

void uct_monarch_srd_control_close(uct_monarch_srd_control_t *control)
{
    const uct_monarch_device_t *device = control->iface->super.port.device;
    uct_monarch_srd_letter_t *letter, *next;

    if (control->qp != NULL) {
        uct_monarch_destroyed(device, "ibv_destroy_qp",
                              ibv_destroy_qp(control->qp));
    }

    if (control->cq != NULL) {
        uct_monarch_destroyed(device, "ibv_destroy_cq",
                              ibv_destroy_cq(control->cq));
    }

    if (control->channel != NULL) {
        uct_monarch_destroyed(device, "ibv_destroy_comp_channel",
                              ibv_destroy_comp_channel(control->channel));
    }

    if (control->mr != NULL) {
        uct_monarch_destroyed(device, "ibv_dereg_mr",
                              ibv_dereg_mr(control->mr));
    }

    /* The first loop also passes the letters that it appends. */
    ucs_list_splice_tail(&control->outbox, &control->in_flight);
    ucs_list_for_each(letter, &control->outbox, list) {
        uct_monarch_srd_letter_pass_on(letter, &control->outbox);
    }

    ucs_list_for_each_safe(letter, next, &control->outbox, list) {
        uct_monarch_srd_letter_free(control, letter);
    }

    free(control);
}
