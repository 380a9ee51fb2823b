/* SPDX-License-Identifier: BSD-3-Clause */

#include "clock.h"
#include "base/control.h"
#include "base/progress.h"
#include "base/quota.h"
#include "fuzz.h"
#include "nicsim.h"

#define MILLI 1000

static uint64_t milliseconds = MILLI;

/* The handler of the device's events, which is the first that is added. */
static struct {
    int fd;
    ucs_async_event_cb_t cb;
    void *arg;
    int is_ours; /* to call, and no longer the async thread's */
} device_events;

__typeof__(ucs_async_set_event_handler) __real_ucs_async_set_event_handler;

/* The linker puts these two in the place of the real ones, for the plugin. */
ucs_status_t __wrap_ucs_async_set_event_handler(ucs_async_mode_t mode, int fd,
                                                ucs_event_set_types_t events,
                                                ucs_async_event_cb_t cb,
                                                void *arg,
                                                ucs_async_context_t *async)
{
    if (device_events.cb == NULL) {
        device_events.fd  = fd;
        device_events.cb  = cb;
        device_events.arg = arg;
    }

    return __real_ucs_async_set_event_handler(mode, fd, events, cb, arg, async);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    now->tv_sec  = (time_t)(milliseconds / MILLI);
    now->tv_nsec = (long)(milliseconds % MILLI) * MILLI * MILLI;
    return 0;
}

void fuzz_dismiss_async_thread(uct_monarch_iface_t *iface)
{
    uct_monarch_alarm_stop(&iface->alarm);
    uct_monarch_control_stop(iface->control);
    REQUIRE(device_events.arg == iface->port.device);
    uct_monarch_async_remove(device_events.fd, &iface->lock);
    device_events.is_ours = 1;
}

void fuzz_tick(uct_monarch_iface_t *iface)
{
    if (uct_monarch_quota_next_seated(iface) != NULL) {
        uct_monarch_iface_expire(iface, uct_monarch_now());
    } else if (iface->deadlines != NULL) {
        milliseconds = ucs_max(milliseconds,
                               (uint64_t)(iface->deadlines->when * MILLI) + 1);
        uct_monarch_iface_expire(iface, uct_monarch_now());
    }
}

void fuzz_run_until_idle(uct_monarch_iface_t *iface)
{
    unsigned work;

    do {
        work = NICSIM_HOOK(step)();
        if (device_events.is_ours) {
            device_events.cb(device_events.fd, UCS_EVENT_SET_EVREAD,
                             device_events.arg);
        }

        work += uct_iface_progress(&iface->super.super);
    } while ((work > 0) || uct_monarch_iface_needs_attention(iface));
}

void fuzz_end_connections(uct_monarch_iface_t *iface)
{
    uct_monarch_conn_t *conn;

    ucs_list_for_each(conn, &iface->conns, list) {
        uct_monarch_conn_fail(conn, UCS_ERR_CANCELED, "the input has ended", 0);
    }

    /* One that has to wait has a deadline, or has just got a seat. */
    for (fuzz_run_until_idle(iface); !ucs_list_is_empty(&iface->conns);
         fuzz_run_until_idle(iface)) {
        REQUIRE((iface->deadlines != NULL) ||
                (uct_monarch_quota_next_seated(iface) != NULL));
        fuzz_tick(iface);
    }

    REQUIRE((iface->deadlines == NULL) && (iface->num_passive == 0));
    REQUIRE(!iface->is_broken);
    uct_monarch_ah_cache_trim(&uct_monarch_iface_md(iface)->ahs, INFINITY);
}
