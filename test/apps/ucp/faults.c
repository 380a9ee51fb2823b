/* SPDX-License-Identifier: BSD-3-Clause */

/* Cases in which the peer dies or the network fails. */

#include "cases.h"

#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#define BATCH     32
#define BATCH_TAG (1ul << 40)

/* Eager and rendezvous messages in flight together, all from the leader. */
typedef struct {
    peer_t *peer;
    char *buffers[BATCH];
    ucs_status_ptr_t requests[BATCH];
    unsigned completions[BATCH];
    unsigned outstanding;
    unsigned failed;
} batch_t;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (1e-9 * (double)time.tv_nsec);
}

static void progress_for(peer_t *peer, double seconds)
{
    const double end = now() + seconds;

    while (now() < end) {
        peer_progress(peer);
    }
}

static void run_command(const char *command)
{
    CHECK(command != NULL, "this case needs --cut and --mend");
    CHECK(system(command) == 0, "'%s' failed", command);
}

static size_t batch_size(int index)
{
    return (size_t)8 << (index % 16);
}

/* The operations of one batch are told apart by their request. */
static void batch_on_send(void *request, ucs_status_t status, void *arg)
{
    batch_t *batch = arg;

    for (int i = 0; i < BATCH; ++i) {
        batch->completions[i] += (batch->requests[i] == request);
    }
    batch->failed += (status != UCS_OK);
    --batch->outstanding;
}

/* Synchronous sends, so that none succeeds unless it was received. */
static void batch_send(batch_t *batch, peer_t *peer, uint64_t seed)
{
    const ucp_request_param_t param = {.op_attr_mask =
                                               UCP_OP_ATTR_FIELD_CALLBACK |
                                               UCP_OP_ATTR_FIELD_USER_DATA,
                                       .cb.send   = batch_on_send,
                                       .user_data = batch};

    *batch = (batch_t){.peer = peer};
    for (int i = 0; i < BATCH; ++i) {
        batch->buffers[i] = check_alloc(batch_size(i));
        check_fill(batch->buffers[i], batch_size(i), seed + i);
        batch->requests[i] =
                ucp_tag_send_sync_nbx(peer->ep, batch->buffers[i],
                                      batch_size(i), BATCH_TAG + seed, &param);
        batch->outstanding += UCS_PTR_IS_PTR(batch->requests[i]);
        batch->failed += UCS_PTR_IS_ERR(batch->requests[i]);
    }
}

/* Waits until each send has completed, once, and checks how many failed. */
static void batch_finish(batch_t *batch, unsigned failures)
{
    while (batch->outstanding > 0) {
        peer_progress(batch->peer);
    }

    CHECK_EQUAL(batch->failed, failures);
    for (int i = 0; i < BATCH; ++i) {
        if (UCS_PTR_IS_PTR(batch->requests[i])) {
            CHECK_EQUAL(batch->completions[i], 1);
            ucp_request_free(batch->requests[i]);
        }
        free(batch->buffers[i]);
    }
}

static void batch_receive(peer_t *peer, uint64_t seed)
{
    char *buffer;

    for (int i = 0; i < BATCH; ++i) {
        buffer = check_alloc(batch_size(i));
        CHECK_DONE(peer, ucp_tag_recv_nbx(peer->worker, buffer, batch_size(i),
                                          BATCH_TAG + seed, UINT64_MAX,
                                          &peer_no_param));
        CHECK_MESSAGE(buffer, batch_size(i), seed + i);
        free(buffer);
    }
}

static void await_error(peer_t *peer, double start)
{
    const unsigned limit = peer->options->error_limit;

    while (peer->errors == 0) {
        CHECK((limit == 0) || ((now() - start) < limit), "no error within %u s",
              limit);
        peer_progress(peer);
    }
    printf("the error was reported after %.1f s\n", now() - start);
}

/* Leaves nothing in flight, on a connection that has carried both ways. */
static void settle(peer_t *peer)
{
    trade_message(peer, peer->options->max_size);
    CHECK_DONE(peer, ucp_ep_flush_nbx(peer->ep, &peer_no_param));
    peer_barrier(peer);
}

static void kill_follower(peer_t *peer)
{
    CHECK_EQUAL(kill(peer->follower, SIGKILL), 0);
    CHECK(WIFSIGNALED(peer_reap_follower(peer)), "the follower survived");
}

static void lose_idle_follower(peer_t *peer)
{
    kill_follower(peer);
    await_error(peer, now());
}

/* Its NIC may acknowledge all of the first batch, but none of the second. */
static void lose_busy_follower(peer_t *peer)
{
    batch_t before, after;

    batch_send(&before, peer, 0);
    kill_follower(peer);
    batch_send(&after, peer, BATCH);
    await_error(peer, now());
    batch_finish(&before, BATCH);
    batch_finish(&after, BATCH);
}

/* The same worker loses one follower in each round, and then serves another. */
static void lose_followers(peer_t *peer, case_func_t *lose_follower)
{
    bool doomed;

    if (!peer->is_leader) {
        settle(peer);
        peer_hear(peer, &doomed, sizeof(doomed));
        if (doomed) {
            progress_for(peer, INFINITY);
        }
        return;
    }

    for (size_t round = 0;; ++round) {
        settle(peer);
        doomed = round < peer->options->rounds;
        peer_tell(peer, &doomed, sizeof(doomed));
        if (!doomed) {
            return;
        }

        lose_follower(peer);
        CHECK_EQUAL(peer->errors, 1);
        peer_abandon(peer);
        peer_start_follower(peer);
        peer_connect(peer);
    }
}

void case_kill_busy(peer_t *peer)
{
    lose_followers(peer, lose_busy_follower);
}

void case_kill_idle(peer_t *peer)
{
    lose_followers(peer, lose_idle_follower);
}

/* Messages sent before and during an outage all arrive, once, in order. */
void case_outage(peer_t *peer)
{
    ucp_tag_recv_info_t info;
    batch_t before, during;

    settle(peer);
    if (peer->is_leader) {
        batch_send(&before, peer, 0);
        run_command(peer->options->cut);
        batch_send(&during, peer, BATCH);
        progress_for(peer, peer->options->outage);
        run_command(peer->options->mend);
        batch_finish(&before, 0);
        batch_finish(&during, 0);
    } else {
        batch_receive(peer, 0);
        batch_receive(peer, BATCH);
    }

    settle(peer);
    CHECK(ucp_tag_probe_nb(peer->worker, 0, 0, 0, &info) == NULL,
          "a message arrived twice");
}

/* The network stays cut until there is an error; then new endpoints work. */
void case_broken(peer_t *peer)
{
    batch_t batch;
    double start;

    settle(peer);
    if (peer->is_leader) {
        run_command(peer->options->cut);
        start = now();
        batch_send(&batch, peer, 0);
        await_error(peer, start);
        batch_finish(&batch, BATCH);
        CHECK_EQUAL(peer->errors, 1);
    }

    peer_barrier(peer);
    peer_abandon(peer);
    peer_barrier(peer);
    if (peer->is_leader) {
        run_command(peer->options->mend);
    }

    peer_barrier(peer);
    peer_connect(peer);
    settle(peer);
}
