/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/datagram.h"
#include "device/error.h"

#include <poll.h>
#include <sched.h>

#define UCT_MONARCH_DATAGRAM_QKEY     0x4d4f4e41
#define UCT_MONARCH_DATAGRAM_SENDS    32
#define UCT_MONARCH_DATAGRAM_RECEIVES 224
#define UCT_MONARCH_DATAGRAM_BACKLOG  65536

/* Seconds that closing waits for the next send to complete. */
#define UCT_MONARCH_DATAGRAM_LINGER 0.05

/* A longer message would put the queue pair into the error state. */
#define UCT_MONARCH_DATAGRAM_SLOT 256

/*
 * On RoCE the kernel waits about a second for a host that does not answer ARP.
 * Such a port is remembered, and nothing is sent to it for some seconds.
 */
#define UCT_MONARCH_DATAGRAM_SILENT_PORTS 64
#define UCT_MONARCH_DATAGRAM_SLOW         0.1
#define UCT_MONARCH_DATAGRAM_SHUN         3.0

/* Completions that are served before the lock and the thread go to others. */
#define UCT_MONARCH_DATAGRAM_BATCH 16

typedef struct {
    ucs_list_link_t list;
    uct_monarch_address_t port;
    uint32_t qpn;
    size_t length;
    char message[UCT_MONARCH_DATAGRAM_MAX];
} uct_monarch_letter_t;

struct uct_monarch_datagram {
    uct_monarch_port_t *port;
    pthread_mutex_t *lock;
    uct_monarch_datagram_cb_t cb;
    void *arg;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    int is_served;
    int is_stalled; /* in the error state, or not yet restarted */
    int said_stalled;
    unsigned sent;
    unsigned completed;
    struct ibv_ah *ahs[UCT_MONARCH_DATAGRAM_SENDS];
    ucs_list_link_t backlog;
    unsigned backlog_length;
    struct {
        uct_monarch_address_t port;
        double until;
    } silent[UCT_MONARCH_DATAGRAM_SILENT_PORTS];
    unsigned num_silent;
    /* A request's id is its slot: first the sends, then the receives. */
    char slots[UCT_MONARCH_DATAGRAM_SENDS + UCT_MONARCH_DATAGRAM_RECEIVES]
              [UCT_MONARCH_DATAGRAM_SLOT];
};

static int uct_monarch_datagram_post_receive(uct_monarch_datagram_t *datagram,
                                             unsigned slot)
{
    struct ibv_sge sge    = {(uintptr_t)datagram->slots[slot],
                             UCT_MONARCH_DATAGRAM_SLOT, datagram->mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *bad;

    return ibv_post_recv(datagram->qp, &wr, &bad);
}

/* From the reset state to one in which it sends and receives. */
static int uct_monarch_datagram_start(uct_monarch_datagram_t *datagram)
{
    struct ibv_qp_attr attr = {.qp_state   = IBV_QPS_INIT,
                               .pkey_index = datagram->port->pkey_index,
                               .port_num   = datagram->port->num,
                               .qkey       = UCT_MONARCH_DATAGRAM_QKEY};
    unsigned slot           = UCT_MONARCH_DATAGRAM_SENDS;
    int error;

    error = ibv_modify_qp(datagram->qp, &attr,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                  IBV_QP_QKEY);
    while (!error && (slot < ucs_static_array_size(datagram->slots))) {
        error = uct_monarch_datagram_post_receive(datagram, slot++);
    }

    if (!error) {
        attr.qp_state = IBV_QPS_RTR;
        error         = ibv_modify_qp(datagram->qp, &attr, IBV_QP_STATE);
    }

    if (!error) {
        attr.qp_state = IBV_QPS_RTS;
        error         = ibv_modify_qp(datagram->qp, &attr,
                                      IBV_QP_STATE | IBV_QP_SQ_PSN);
    }

    return error ? error : ibv_req_notify_cq(datagram->cq, 0);
}

static void uct_monarch_datagram_retire(uct_monarch_datagram_t *datagram)
{
    unsigned slot = datagram->completed++ % UCT_MONARCH_DATAGRAM_SENDS;

    uct_monarch_destroyed(datagram->port->device, "ibv_destroy_ah",
                          ibv_destroy_ah(datagram->ahs[slot]));
}

static struct ibv_ah *
uct_monarch_datagram_find_way(uct_monarch_datagram_t *datagram,
                              const uct_monarch_address_t *port)
{
    double start = uct_monarch_now();
    struct ibv_ah_attr path;
    struct ibv_ah *ah;
    unsigned i;

    for (i = 0; i < UCT_MONARCH_DATAGRAM_SILENT_PORTS; ++i) {
        if ((start < datagram->silent[i].until) &&
            uct_monarch_address_is_same_port(&datagram->silent[i].port, port)) {
            return NULL;
        }
    }

    if (uct_monarch_port_path(datagram->port, port, 0, &path) != NULL) {
        return NULL;
    }

    ah = ibv_create_ah(datagram->pd, &path);
    if (ah != NULL) {
        return ah;
    }

    ucs_debug("%s: ibv_create_ah failed: %m", datagram->port->name);
    if (uct_monarch_now() > start + UCT_MONARCH_DATAGRAM_SLOW) {
        i = datagram->num_silent++ % UCT_MONARCH_DATAGRAM_SILENT_PORTS;
        datagram->silent[i].port  = *port;
        datagram->silent[i].until = start + UCT_MONARCH_DATAGRAM_SHUN;
    }

    return NULL;
}

int uct_monarch_datagram_reaches(uct_monarch_datagram_t *datagram,
                                 const uct_monarch_address_t *port)
{
    struct ibv_ah *ah;

    if (!uct_monarch_port_is_roce(datagram->port)) {
        return 1;
    }

    ah = uct_monarch_datagram_find_way(datagram, port);
    if (ah != NULL) {
        ibv_destroy_ah(ah);
    }

    return ah != NULL;
}

static void uct_monarch_datagram_post(uct_monarch_datagram_t *datagram,
                                      const uct_monarch_letter_t *letter)
{
    unsigned slot         = datagram->sent % UCT_MONARCH_DATAGRAM_SENDS;
    struct ibv_sge sge    = {(uintptr_t)datagram->slots[slot], letter->length,
                             datagram->mr->lkey};
    struct ibv_send_wr wr = {.wr_id      = slot,
                             .sg_list    = &sge,
                             .num_sge    = 1,
                             .opcode     = IBV_WR_SEND,
                             .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr *bad;

    wr.wr.ud.remote_qpn  = letter->qpn;
    wr.wr.ud.remote_qkey = UCT_MONARCH_DATAGRAM_QKEY;
    wr.wr.ud.ah = uct_monarch_datagram_find_way(datagram, &letter->port);
    if (wr.wr.ud.ah == NULL) {
        return;
    }

    memcpy(datagram->slots[slot], letter->message, letter->length);
    if (ibv_post_send(datagram->qp, &wr, &bad) != 0) {
        ibv_destroy_ah(wr.wr.ud.ah);
        return;
    }

    datagram->ahs[slot] = wr.wr.ud.ah;
    ++datagram->sent;
}

static void uct_monarch_datagram_pump(uct_monarch_datagram_t *datagram)
{
    uct_monarch_letter_t *letter, *next;

    ucs_list_for_each_safe(letter, next, &datagram->backlog, list) {
        if (datagram->is_stalled || (datagram->sent - datagram->completed >=
                                     UCT_MONARCH_DATAGRAM_SENDS)) {
            return;
        }

        ucs_list_del(&letter->list);
        --datagram->backlog_length;
        uct_monarch_datagram_post(datagram, letter);
        free(letter);
    }
}

void uct_monarch_datagram_send(uct_monarch_datagram_t *datagram,
                               const uct_monarch_address_t *port, uint32_t qpn,
                               const void *message, size_t length)
{
    uct_monarch_letter_t *letter;

    if (datagram->backlog_length == UCT_MONARCH_DATAGRAM_BACKLOG) {
        return;
    }

    letter = malloc(sizeof(*letter));
    if (letter == NULL) {
        return;
    }

    letter->port   = *port;
    letter->qpn    = qpn;
    letter->length = length;
    memcpy(letter->message, message, length);
    ucs_list_add_tail(&datagram->backlog, &letter->list);
    ++datagram->backlog_length;
    uct_monarch_datagram_pump(datagram);
}

int uct_monarch_datagram_mend(uct_monarch_datagram_t *datagram)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
    struct ibv_wc wc;
    int error;

    if (!datagram->is_stalled) {
        return 1;
    }

    /* The queue pair keeps its number, which peers know. */
    error = ibv_modify_qp(datagram->qp, &attr, IBV_QP_STATE);
    while (ibv_poll_cq(datagram->cq, 1, &wc) > 0) {
    }

    while (datagram->completed != datagram->sent) {
        uct_monarch_datagram_retire(datagram);
    }

    error                = error ? error : uct_monarch_datagram_start(datagram);
    datagram->is_stalled = (error != 0);
    if (datagram->is_stalled && !datagram->said_stalled) {
        ucs_diag("%s: cannot restart the handshake queue pair: %s",
                 datagram->port->name, strerror(error));
    }

    datagram->said_stalled = datagram->is_stalled;
    uct_monarch_datagram_pump(datagram);
    return !datagram->is_stalled;
}

/* Returns whether there may be more. */
static int uct_monarch_datagram_poll(uct_monarch_datagram_t *datagram)
{
    const size_t grh = sizeof(struct ibv_grh);
    unsigned count   = 0;
    struct ibv_wc wc;

    while (!datagram->is_stalled && (count++ < UCT_MONARCH_DATAGRAM_BATCH) &&
           (ibv_poll_cq(datagram->cq, 1, &wc) > 0)) {
        if (wc.status != IBV_WC_SUCCESS) {
            datagram->is_stalled = 1;
            datagram->cb(datagram->arg, NULL, 0);
        } else if (wc.wr_id < UCT_MONARCH_DATAGRAM_SENDS) {
            uct_monarch_datagram_retire(datagram);
        } else {
            if (datagram->is_served && (wc.byte_len >= grh)) {
                datagram->cb(datagram->arg, datagram->slots[wc.wr_id] + grh,
                             wc.byte_len - grh);
            }

            uct_monarch_datagram_post_receive(datagram, wc.wr_id);
        }

        uct_monarch_datagram_pump(datagram);
    }

    return count > UCT_MONARCH_DATAGRAM_BATCH;
}

/* Returns whether there may be more. */
static int uct_monarch_datagram_serve(uct_monarch_datagram_t *datagram)
{
    int has_more;

    pthread_mutex_lock(datagram->lock);
    has_more = uct_monarch_datagram_poll(datagram);
    pthread_mutex_unlock(datagram->lock);
    if (has_more) {
        sched_yield();
    }

    return has_more;
}

/*
 * A large job can keep the queue full for minutes, while other ifaces and the
 * timers need this thread too. An event that is left unread calls this again.
 */
static void
uct_monarch_datagram_on_event(int fd, ucs_event_set_types_t events, void *arg)
{
    uct_monarch_datagram_t *datagram = arg;
    struct pollfd next_event         = {.fd = fd, .events = POLLIN};

    if (uct_monarch_datagram_serve(datagram)) {
        return;
    }

    uct_monarch_async_take_events(datagram->channel);

    /* Nobody reads a stalled queue, so it would raise events without end. */
    pthread_mutex_lock(datagram->lock);
    if (!datagram->is_stalled) {
        ibv_req_notify_cq(datagram->cq, 0);
    }

    pthread_mutex_unlock(datagram->lock);
    while (uct_monarch_datagram_serve(datagram) &&
           (poll(&next_event, 1, 0) <= 0)) {
    }
}

static ucs_status_t
uct_monarch_datagram_create(uct_monarch_datagram_t *datagram)
{
    uct_monarch_device_t *device = datagram->port->device;
    struct ibv_qp_init_attr attr = {
            .cap     = {.max_send_wr  = UCT_MONARCH_DATAGRAM_SENDS,
                        .max_recv_wr  = UCT_MONARCH_DATAGRAM_RECEIVES,
                        .max_send_sge = 1,
                        .max_recv_sge = 1},
            .qp_type = IBV_QPT_UD};

    datagram->channel = ibv_create_comp_channel(device->context);
    if (datagram->channel == NULL) {
        return uct_monarch_call_failed(device, "ibv_create_comp_channel");
    }

    datagram->cq = ibv_create_cq(device->context,
                                 ucs_static_array_size(datagram->slots), NULL,
                                 datagram->channel, 0);
    if (datagram->cq == NULL) {
        return uct_monarch_locking_failed(device, "ibv_create_cq", 0);
    }

    attr.send_cq = attr.recv_cq = datagram->cq;
    datagram->qp                = ibv_create_qp(datagram->pd, &attr);
    if (datagram->qp == NULL) {
        return ((errno == EOPNOTSUPP) || (errno == EINVAL)) ?
                       UCS_ERR_UNSUPPORTED :
                       uct_monarch_locking_failed(device, "ibv_create_qp", 0);
    }

    datagram->mr = ibv_reg_mr(datagram->pd, datagram->slots,
                              sizeof(datagram->slots), IBV_ACCESS_LOCAL_WRITE);
    if (datagram->mr == NULL) {
        return uct_monarch_locking_failed(device, "ibv_reg_mr", 0);
    }

    errno = uct_monarch_datagram_start(datagram);
    if (errno != 0) {
        return uct_monarch_call_failed(device, "starting a UD queue pair");
    }

    datagram->is_served = 1;
    return uct_monarch_async_add(datagram->channel->fd,
                                 uct_monarch_datagram_on_event, datagram);
}

static void uct_monarch_datagram_destroy(uct_monarch_datagram_t *datagram)
{
    const uct_monarch_device_t *device = datagram->port->device;
    uct_monarch_letter_t *letter, *next;

    if (datagram->qp != NULL) {
        uct_monarch_destroyed(device, "ibv_destroy_qp",
                              ibv_destroy_qp(datagram->qp));
    }

    while (datagram->completed != datagram->sent) {
        uct_monarch_datagram_retire(datagram);
    }

    ucs_list_for_each_safe(letter, next, &datagram->backlog, list) {
        free(letter);
    }

    if (datagram->mr != NULL) {
        uct_monarch_destroyed(device, "ibv_dereg_mr",
                              ibv_dereg_mr(datagram->mr));
    }

    if (datagram->cq != NULL) {
        uct_monarch_destroyed(device, "ibv_destroy_cq",
                              ibv_destroy_cq(datagram->cq));
    }

    if (datagram->channel != NULL) {
        uct_monarch_destroyed(device, "ibv_destroy_comp_channel",
                              ibv_destroy_comp_channel(datagram->channel));
    }

    free(datagram);
}

ucs_status_t uct_monarch_datagram_open(uct_monarch_port_t *port,
                                       struct ibv_pd *pd, pthread_mutex_t *lock,
                                       uct_monarch_datagram_cb_t cb, void *arg,
                                       uct_monarch_datagram_t **datagram_p)
{
    uct_monarch_datagram_t *datagram =
            uct_monarch_calloc_pages(sizeof(*datagram));
    ucs_status_t status;

    if (datagram == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    datagram->port = port;
    datagram->pd   = pd;
    datagram->lock = lock;
    datagram->cb   = cb;
    datagram->arg  = arg;
    ucs_list_head_init(&datagram->backlog);

    status = uct_monarch_datagram_create(datagram);
    if (status != UCS_OK) {
        uct_monarch_datagram_destroy(datagram);
        return status;
    }

    *datagram_p = datagram;
    return UCS_OK;
}

void uct_monarch_datagram_close(uct_monarch_datagram_t *datagram)
{
    double deadline = uct_monarch_now() + UCT_MONARCH_DATAGRAM_LINGER;
    unsigned completed;

    uct_monarch_async_remove(datagram->channel->fd, datagram->lock);
    datagram->is_served = 0;

    while (!datagram->is_stalled && (datagram->completed != datagram->sent) &&
           (uct_monarch_now() < deadline)) {
        completed = datagram->completed;
        uct_monarch_datagram_poll(datagram);
        if (datagram->completed == completed) {
            poll(NULL, 0, 1);
        } else {
            deadline = uct_monarch_now() + UCT_MONARCH_DATAGRAM_LINGER;
        }
    }

    uct_monarch_datagram_destroy(datagram);
}

uint32_t uct_monarch_datagram_qpn(const uct_monarch_datagram_t *datagram)
{
    return datagram->qp->qp_num;
}

int uct_monarch_datagram_is_congested(const uct_monarch_datagram_t *datagram)
{
    return datagram->backlog_length > 0;
}
