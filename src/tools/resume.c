/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Interrupts a connection while operations are under way. Those that the peer
 * has already run are then sent again, and a message or an addition that took
 * effect twice, or never, leaves wrong bytes.
 */

#include "base/drill.h"
#include "info.h"
#include "operations.h"

#include <poll.h>

/* Milliseconds */
#define RESUME_PAUSE 5

static const uct_monarch_drill_t *resume_drill(const trial_t *trial)
{
    return plugin_symbol(trial->loop->md->component, "uct_monarch_drill");
}

const char *resume_why_not(const trial_t *trial)
{
    const uct_monarch_drill_t *drill = resume_drill(trial);

    return (drill != NULL) ? drill->why_final(trial->loop->ep) :
                             "the plugin is older than monarch_info";
}

static ucs_status_t resume_interrupt(trial_t *trial)
{
    const uct_monarch_drill_t *drill = resume_drill(trial);
    unsigned count                   = drill->count(trial->loop->ep);
    ucs_status_t status              = UCS_OK;
    const char *why;

    /* Every other time, the NIC may first run what was posted. */
    poll(NULL, 0, (trial->interruptions++ % 2) * RESUME_PAUSE);
    drill->interrupt(trial->loop->ep);
    while ((status == UCS_OK) && (drill->count(trial->loop->ep) == count)) {
        status = loopback_progress(trial->loop);
    }

    /* The warning about the interruption explains no failure. */
    log_forget();
    if ((status != UCS_OK) &&
        ((why = drill->why_final(trial->loop->ep)) != NULL)) {
        ucs_diag("%s", why);
    }

    return status;
}

unsigned resume_count_unplanned(const trial_t *trial)
{
    const uct_monarch_drill_t *drill = resume_drill(trial);

    return (drill != NULL) ?
                   (drill->count(trial->loop->ep) - trial->interruptions) :
                   0;
}

static int resume_try_operation(trial_t *trial, const operation_t *operation,
                                const char *name)
{
    unsigned i;

    while (strcmp(operation->name, name) != 0) {
        ++operation;
    }

    /* Twice, as for an atomic: with the pause and without. */
    for (i = 0;
         (i < 2) && operation_is_advertised(operation, &trial->loop->attr);
         ++i) {
        if (!operation_try_longest(trial, operation)) {
            return 0;
        }
    }

    return 1;
}

static int resume_try_atomic(trial_t *trial, const char *name)
{
    const atomic_t *atomic = atomics;

    while (strcmp(atomic->name, name) != 0) {
        ++atomic;
    }

    return !atomic_is_advertised(atomic, &trial->loop->attr) ||
           atomic_try(trial, atomic);
}

/* No atomic that fetches: on some devices its result is rightly lost. */
int resume_try(trial_t *trial)
{
    int is_good;

    trial->meanwhile = resume_interrupt;
    is_good          = resume_try_operation(trial, orderings, "am_stream") &&
              resume_try_operation(trial, operations, "put_zcopy") &&
              resume_try_operation(trial, operations, "get_zcopy") &&
              resume_try_atomic(trial, "add64");
    trial->meanwhile = NULL;
    return is_good;
}
