/* SPDX-License-Identifier: BSD-3-Clause */

/* Two-sided cases: tags, active messages, streams, sleeping and threads. */

#include "cases.h"

#include <poll.h>
#include <pthread.h>

#define THREADS 4
#define AM_ID   7

/* What a side sends depends on the size and on the side. */
static uint64_t sent_seed(const peer_t *peer, size_t size)
{
    return (size * 2) + peer->is_leader;
}

static uint64_t received_seed(const peer_t *peer, size_t size)
{
    return (size * 2) + !peer->is_leader;
}

static void prepare_buffers(peer_t *peer, size_t size)
{
    check_fill(peer->out, size, sent_seed(peer, size));
    check_clear(peer->in, size);
}

static ucs_status_ptr_t post_send(peer_t *peer, size_t size, ucp_tag_t tag)
{
    return ucp_tag_send_nbx(peer->ep, peer->out, size, tag, &peer_no_param);
}

static ucs_status_ptr_t post_receive(peer_t *peer, size_t size, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(peer->worker, peer->in, size, tag, UINT64_MAX,
                            &peer_no_param);
}

static void trade_tagged(peer_t *peer, size_t size, ucp_tag_t tag)
{
    ucs_status_ptr_t receive;

    check_fill(peer->out, size, sent_seed(peer, size) + tag);
    check_clear(peer->in, size);
    receive = post_receive(peer, size, tag);
    CHECK_DONE(peer, post_send(peer, size, tag));
    CHECK_DONE(peer, receive);
    CHECK_MESSAGE(peer->in, size, received_seed(peer, size) + tag);
}

void trade_message(peer_t *peer, size_t size)
{
    trade_tagged(peer, size, 0);
}

/* Sends a list of three pieces, which arrives before its receive is posted. */
static void trade_unexpected(peer_t *peer, size_t size)
{
    const size_t third          = size / 3;
    const ucp_dt_iov_t pieces[] = {
            {peer->out, third},
            {peer->out + third, third},
            {peer->out + (2 * third), size - (2 * third)}};
    const ucp_request_param_t param = {.op_attr_mask =
                                               UCP_OP_ATTR_FIELD_DATATYPE,
                                       .datatype = ucp_dt_make_iov()};
    ucp_tag_recv_info_t info;
    ucs_status_ptr_t send;

    prepare_buffers(peer, size);
    send = ucp_tag_send_sync_nbx(peer->ep, pieces, 3, 1, &param);
    while (ucp_tag_probe_nb(peer->worker, 1, UINT64_MAX, 0, &info) == NULL) {
        peer_progress(peer);
    }
    CHECK_EQUAL(info.length, size);
    CHECK_DONE(peer, post_receive(peer, size, 1));
    CHECK_DONE(peer, send);
    CHECK_MESSAGE(peer->in, size, received_seed(peer, size));
}

/* More messages at once than any queue or window holds, in order. */
static void trade_burst(peer_t *peer)
{
    const size_t count      = peer->options->rounds * 100;
    ucs_status_ptr_t *sends = check_alloc(count * sizeof(*sends));
    size_t *numbers         = check_alloc(count * sizeof(*numbers));
    size_t number;

    for (size_t i = 0; i < count; ++i) {
        numbers[i] = i;
        sends[i]   = ucp_tag_send_nbx(peer->ep, &numbers[i], sizeof(number), 2,
                                      &peer_no_param);
    }
    for (size_t i = 0; i < count; ++i) {
        CHECK_DONE(peer, ucp_tag_recv_nbx(peer->worker, &number, sizeof(number),
                                          2, UINT64_MAX, &peer_no_param));
        CHECK_EQUAL(number, i);
    }
    for (size_t i = 0; i < count; ++i) {
        CHECK_DONE(peer, sends[i]);
    }
    free(numbers);
    free(sends);
}

void case_tag(peer_t *peer)
{
    check_for_each_size(size, peer->options->max_size) {
        trade_message(peer, size);
        trade_unexpected(peer, size);
    }
    trade_burst(peer);
}

/* Nothing but the largest message, for tests that count how it travelled. */
void case_large(peer_t *peer)
{
    trade_message(peer, peer->options->max_size);
}

/* An active message that has arrived; its header is its size. */
typedef struct {
    peer_t *peer;
    size_t count;
    size_t size;
    void *held; /* its data, if UCP lets us keep that */
    bool is_rendezvous;
} arrival_t;

static ucs_status_t
on_active_message(void *arg, const void *header, size_t header_length,
                  void *data, size_t length, const ucp_am_recv_param_t *param)
{
    arrival_t *arrival = arg;

    CHECK_EQUAL(header_length, sizeof(arrival->size));
    memcpy(&arrival->size, header, header_length);
    CHECK_EQUAL(length, arrival->size);
    ++arrival->count;
    if (param->recv_attr &
        (UCP_AM_RECV_ATTR_FLAG_DATA | UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        arrival->held          = data;
        arrival->is_rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
        return UCS_INPROGRESS;
    }

    if (length > 0) {
        memcpy(arrival->peer->in, data, length);
    }
    return UCS_OK;
}

void case_am(peer_t *peer)
{
    arrival_t arrival              = {.peer = peer};
    ucp_am_handler_param_t handler = {.field_mask =
                                              UCP_AM_HANDLER_PARAM_FIELD_ID |
                                              UCP_AM_HANDLER_PARAM_FIELD_CB |
                                              UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .id  = AM_ID,
                                      .cb  = on_active_message,
                                      .arg = &arrival};
    ucs_status_ptr_t send;

    CHECK_UCS(ucp_worker_set_am_recv_handler(peer->worker, &handler));
    check_for_each_size(size, peer->options->max_size) {
        prepare_buffers(peer, size);
        arrival = (arrival_t){.peer = peer};
        peer_barrier(peer);

        send = ucp_am_send_nbx(peer->ep, AM_ID, &size, sizeof(size), peer->out,
                               size, &peer_no_param);
        while (arrival.count == 0) {
            peer_progress(peer);
        }
        if (arrival.is_rendezvous) {
            CHECK_DONE(peer,
                       ucp_am_recv_data_nbx(peer->worker, arrival.held,
                                            peer->in, size, &peer_no_param));
        } else if (arrival.held != NULL) {
            memcpy(peer->in, arrival.held, size);
            ucp_am_data_release(peer->worker, arrival.held);
        }
        CHECK_DONE(peer, send);
        CHECK_EQUAL(arrival.count, 1);
        CHECK_EQUAL(arrival.size, size);
        CHECK_MESSAGE(peer->in, size, received_seed(peer, size));
    }

    handler.cb = NULL;
    CHECK_UCS(ucp_worker_set_am_recv_handler(peer->worker, &handler));
}

/* The bytes are sent in two parts and received in one. */
void case_stream(peer_t *peer)
{
    const ucp_request_param_t wait_all = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
            .flags        = UCP_STREAM_RECV_FLAG_WAITALL};
    ucs_status_ptr_t receive;
    size_t length;

    check_for_each_size(size, peer->options->max_size) {
        if (size == 0) {
            continue;
        }

        prepare_buffers(peer, size);
        receive = ucp_stream_recv_nbx(peer->ep, peer->in, size, &length,
                                      &wait_all);
        CHECK_DONE(peer, ucp_stream_send_nbx(peer->ep, peer->out, size / 3,
                                             &peer_no_param));
        CHECK_DONE(peer,
                   ucp_stream_send_nbx(peer->ep, peer->out + (size / 3),
                                       size - (size / 3), &peer_no_param));
        CHECK_DONE(peer, receive);
        CHECK_MESSAGE(peer->in, size, received_seed(peer, size));
    }
}

/* Sleeps with no time-out, so that a lost wake-up hangs the test. */
static void sleep_until_done(peer_t *peer, ucs_status_ptr_t request)
{
    struct pollfd event = {.events = POLLIN};
    ucs_status_t status;

    CHECK_UCS(ucp_worker_get_efd(peer->worker, &event.fd));
    while (UCS_PTR_IS_PTR(request) &&
           (ucp_request_check_status(request) == UCS_INPROGRESS)) {
        if ((ucp_worker_progress(peer->worker) != 0) ||
            (ucp_request_check_status(request) != UCS_INPROGRESS)) {
            continue;
        }

        status = ucp_worker_arm(peer->worker);
        if (status != UCS_ERR_BUSY) {
            CHECK_UCS(status);
            poll(&event, 1, -1);
        }
    }
    CHECK_DONE(peer, request);
}

/* Run first, this has both sides asleep while they connect. */
void case_wakeup(peer_t *peer)
{
    check_for_each_size(size, peer->options->max_size) {
        prepare_buffers(peer, size);
        if (peer->is_leader) {
            sleep_until_done(peer, post_send(peer, size, 3));
        }
        sleep_until_done(peer, post_receive(peer, size, 3));
        CHECK_MESSAGE(peer->in, size, received_seed(peer, size));
        if (!peer->is_leader) {
            sleep_until_done(peer, post_send(peer, size, 3));
        }
    }
    sleep_until_done(peer, ucp_ep_flush_nbx(peer->ep, &peer_no_param));
}

/* The worker and endpoint are shared; the buffers and the tag are not. */
typedef struct {
    pthread_t id;
    peer_t peer;
    ucp_tag_t tag;
} thread_t;

static void *run_thread(void *arg)
{
    thread_t *thread      = arg;
    const size_t max_size = thread->peer.options->max_size / THREADS;

    thread->peer.out = check_alloc(max_size);
    thread->peer.in  = check_alloc(max_size);
    check_for_each_size(size, max_size) {
        trade_tagged(&thread->peer, size, thread->tag);
    }
    free(thread->peer.in);
    free(thread->peer.out);
    return NULL;
}

void case_threads(peer_t *peer)
{
    thread_t threads[THREADS];

    for (int i = 0; i < THREADS; ++i) {
        threads[i] = (thread_t){.peer = *peer, .tag = (i + 1ul) << 24};
    }
    for (int i = 0; i < THREADS; ++i) {
        CHECK_EQUAL(
                pthread_create(&threads[i].id, NULL, run_thread, &threads[i]),
                0);
    }
    for (int i = 0; i < THREADS; ++i) {
        CHECK_EQUAL(pthread_join(threads[i].id, NULL), 0);
    }
}
