/* SPDX-License-Identifier: BSD-3-Clause */

#include "trial.h"
#include "finding.h"

#include <math.h>
#include <poll.h>

size_t trial_pack(void *destination, void *arg)
{
    const trial_t *trial = arg;

    memcpy(destination, trial->source, trial->length);
    return trial->length;
}

/* A wrong length shows as wrong bytes; the target has room to spare. */
void trial_unpack(void *arg, const void *data, size_t length)
{
    const trial_t *trial = arg;

    memcpy(trial->target, data, ucs_min(length, trial->length + 1));
}

static ucs_status_t
trial_on_message(void *arg, void *data, size_t length, unsigned flags)
{
    trial_unpack(arg, data, length);
    ++((trial_t *)arg)->received;
    return UCS_OK;
}

static ucs_status_t
trial_on_piece(void *arg, void *data, size_t length, unsigned flags)
{
    trial_t *trial = arg;

    length = ucs_min(length, trial->length + 1 - trial->streamed);
    memcpy(trial->target + trial->streamed, data, length);
    trial->streamed += length;
    ++trial->received;
    return UCS_OK;
}

static ucs_status_t trial_register(trial_t *trial, uct_md_h md)
{
    uct_md_attr_t attr;
    ucs_status_t status = uct_md_query(md, &attr);

    if (status != UCS_OK) {
        return status;
    } else if (attr.rkey_packed_size > sizeof(trial->packed_rkey)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    status = uct_md_mem_reg(md, trial->memory, sizeof(*trial->memory),
                            UCT_MD_MEM_ACCESS_ALL, &trial->memh);
    if (status != UCS_OK) {
        trial->memh = UCT_MEM_HANDLE_NULL;
        return status;
    }

    return uct_md_mkey_pack(md, trial->memh, trial->packed_rkey);
}

ucs_status_t trial_open(trial_t *trial, loopback_t *loop)
{
    ucs_status_t status;

    memset(trial, 0, sizeof(*trial));
    trial->loop   = loop;
    trial->memory = or_exit(
            uct_monarch_calloc_pages(sizeof(*trial->memory), "monarch_trial"));
    trial->source = trial->memory->source + TRIAL_GUARD;
    trial->target = trial->memory->target + TRIAL_GUARD;

    status = uct_iface_set_am_handler(loop->iface, TRIAL_AM_ID,
                                      trial_on_message, trial, 0);
    if (status == UCS_OK) {
        status = uct_iface_set_am_handler(loop->iface, TRIAL_STREAM_AM_ID,
                                          trial_on_piece, trial, 0);
    }

    return (status != UCS_OK) ? status : trial_register(trial, loop->md);
}

void trial_close(trial_t *trial)
{
    tag_cancel(trial);
    if (trial->has_rkey) {
        uct_rkey_release(trial->loop->md->component, &trial->rkey);
    }

    if (trial->memh != UCT_MEM_HANDLE_NULL) {
        uct_md_mem_dereg(trial->loop->md, trial->memh);
    }

    ucs_free(trial->memory);
}

ucs_status_t
trial_aim(trial_t *trial, uintptr_t memory, const uint8_t *packed_rkey)
{
    ucs_status_t status = uct_rkey_unpack(trial->loop->md->component,
                                          packed_rkey, &trial->rkey);

    trial->has_rkey = (status == UCS_OK);
    trial->distance = memory - (uintptr_t)trial->memory;
    return status;
}

/* Both ends get the same bytes from a seed, whatever their C libraries. */
static ucs_status_t trial_fill(trial_t *trial)
{
    uint64_t state = trial->seed;
    size_t i;

    for (i = 0; i < trial->length + (2 * TRIAL_GUARD); ++i) {
        state = (state * 6364136223846793005u) + 1442695040888963407u;
        trial->memory->source[i] = state >> 56;
        trial->memory->target[i] = state >> 48;
    }

    if (trial->is_equal) {
        memcpy(trial->source + sizeof(uint64_t), trial->target,
               sizeof(uint64_t));
    }

    trial->received = 0;
    trial->streamed = 0;
    return UCS_OK;
}

static ucs_status_t trial_arm(trial_t *trial)
{
    ucs_status_t status =
            uct_iface_event_arm(trial->loop->iface, UCT_EVENT_RECV);

    return (status == UCS_ERR_BUSY) ? UCS_ERR_NO_RESOURCE : status;
}

static ucs_status_t trial_sleep(trial_t *trial)
{
    double left          = fmax(trial->loop->deadline - uct_monarch_now(), 0);
    struct pollfd wakeup = {.events = POLLIN};
    ucs_status_t status =
            uct_iface_event_fd_get(trial->loop->iface, &wakeup.fd);

    if (status != UCS_OK) {
        return status;
    }

    return (poll(&wakeup, 1, 1000 * left) > 0) ? UCS_OK : UCS_ERR_TIMED_OUT;
}

static ucs_status_t trial_await(trial_t *trial)
{
    ucs_status_t status = UCS_OK;

    while ((status == UCS_OK) && (trial->received < trial->awaited)) {
        status = loopback_progress(trial->loop);
    }

    return (trial->received > trial->awaited) ? UCS_ERR_ALREADY_EXISTS : status;
}

ucs_status_t trial_step(trial_t *trial, trial_step_t step)
{
    static const trial_post_t steps[] = {[TRIAL_STEP_FILL]       = trial_fill,
                                         [TRIAL_STEP_EXPECT_TAG] = tag_expect,
                                         [TRIAL_STEP_AWAIT_TAG]  = tag_await,
                                         [TRIAL_STEP_ARM]        = trial_arm,
                                         [TRIAL_STEP_SLEEP]      = trial_sleep,
                                         [TRIAL_STEP_AWAIT]      = trial_await};

    return (step == TRIAL_STEP_AWAIT_TAG) ? steps[step](trial) :
                                            trial_post(trial, steps[step]);
}

ucs_status_t trial_at_target(trial_t *trial, trial_step_t step)
{
    return (trial->ask != NULL) ? trial->ask(trial, step) :
                                  trial_step(trial, step);
}

ucs_status_t trial_post(trial_t *trial, trial_post_t post)
{
    ucs_status_t status;

    while ((status = post(trial)) == UCS_ERR_NO_RESOURCE) {
        status = loopback_progress(trial->loop);
        if (status != UCS_OK) {
            break;
        }
    }

    return status;
}

static void trial_on_completion(uct_completion_t *comp)
{
}

void trial_prepare(trial_t *trial, size_t length, int is_equal)
{
    trial->length   = length;
    trial->is_equal = is_equal;
    trial->awaited  = 0;
    trial->comp     = (uct_completion_t){trial_on_completion, 1, UCS_OK};
    ++trial->seed;
    trial_fill(trial);
    memcpy(trial->initial, trial->memory->target, length + (2 * TRIAL_GUARD));
    memcpy(trial->expected, trial->initial, length + (2 * TRIAL_GUARD));
}

int trial_check_status(trial_t *trial, ucs_status_t status)
{
    trial->status = status;
    if (status != UCS_OK) {
        ucs_snprintf_safe(trial->problem, sizeof(trial->problem), "%s (%s)",
                          ucs_status_string(status),
                          log_cause("nothing was logged"));
    }

    return status == UCS_OK;
}

static ucs_status_t trial_complete(trial_t *trial, trial_post_t post)
{
    ucs_status_t status, posted;

    posted = trial_post(trial, post);
    status = UCS_STATUS_IS_ERR(posted) ? posted : UCS_OK;
    if ((status == UCS_OK) && (trial->meanwhile != NULL)) {
        status = trial->meanwhile(trial);
    }

    while ((status == UCS_OK) && (posted == UCS_INPROGRESS) &&
           (trial->comp.count > 0)) {
        status = loopback_progress(trial->loop);
    }

    if (status == UCS_OK) {
        status = loopback_flush(trial->loop, UCT_FLUSH_FLAG_REMOTE);
    }

    if (status == UCS_OK) {
        status = trial_at_target(trial, TRIAL_STEP_AWAIT);
    }

    return (status != UCS_OK) ? status : trial->comp.status;
}

int trial_run(trial_t *trial, trial_post_t post)
{
    ucs_status_t status = UCS_OK;
    uint8_t byte;
    size_t i;

    loopback_start_clock(trial->loop);
    if (trial->ask != NULL) {
        status = trial->ask(trial, TRIAL_STEP_FILL);
    }

    if (!trial_check_status(trial, status) ||
        !trial_check_status(trial, trial_complete(trial, post))) {
        return 0;
    }

    for (i = 0; i < trial->length + (2 * TRIAL_GUARD); ++i) {
        /* Both targets began alike, and an operation changes a byte in one. */
        byte = trial->memory->target[i];
        if (trial->ask != NULL) {
            byte ^= trial->seen[i] ^ trial->initial[i];
        }

        if (byte != trial->expected[i]) {
            ucs_snprintf_safe(trial->problem, sizeof(trial->problem),
                              "byte %td of %zu is 0x%02x, not 0x%02x",
                              (ptrdiff_t)i - TRIAL_GUARD, trial->length, byte,
                              trial->expected[i]);
            return 0;
        }
    }

    ++trial->passed;
    return 1;
}
