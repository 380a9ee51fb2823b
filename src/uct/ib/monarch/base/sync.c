/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/sync.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>

enum {
    UCT_MONARCH_ON_UNLOCK_WAKE  = UCS_BIT(0),
    UCT_MONARCH_ON_UNLOCK_ALARM = UCS_BIT(1)
};

/* The set has a descriptor that is always readable, and mostly ignores it. */
void uct_monarch_iface_set_readable(uct_monarch_iface_t *iface, int is_readable)
{
    ucs_event_set_mod(iface->event_set, iface->port.device->notifier.ready_fd,
                      is_readable ? UCS_EVENT_SET_EVREAD : 0, NULL);
}

void uct_monarch_iface_unlock(uct_monarch_iface_t *iface)
{
    unsigned calls = iface->on_unlock;

    iface->on_unlock = 0;
    pthread_mutex_unlock(&iface->lock);
    if (calls & UCT_MONARCH_ON_UNLOCK_WAKE) {
        uct_monarch_iface_set_readable(iface, 1);
    }

    if (calls & UCT_MONARCH_ON_UNLOCK_ALARM) {
        uct_monarch_alarm_program(&iface->alarm);
    }
}

void uct_monarch_iface_wake(uct_monarch_iface_t *iface)
{
    uct_monarch_iface_attend(iface);
    if (iface->is_armed) {
        iface->is_armed = 0;
        iface->on_unlock |= UCT_MONARCH_ON_UNLOCK_WAKE;
    }
}

void uct_monarch_iface_set_alarm(uct_monarch_iface_t *iface, double when)
{
    if (uct_monarch_alarm_set(&iface->alarm, when)) {
        iface->on_unlock |= UCT_MONARCH_ON_UNLOCK_ALARM;
    }
}

ucs_status_t
uct_monarch_iface_arm(uct_monarch_iface_t *iface, unsigned events,
                      ucs_status_t (*arm_queues)(uct_monarch_iface_t *iface,
                                                 unsigned events))
{
    ucs_status_t status;

    if (uct_monarch_iface_is_borrowed(iface)) {
        return UCS_ERR_BUSY;
    }

    uct_monarch_iface_enter(iface);
    status = arm_queues(iface, events);

    uct_monarch_iface_lock(iface);
    if ((status == UCS_OK) && uct_monarch_iface_needs_attention(iface)) {
        status = UCS_ERR_BUSY;
    }

    iface->is_armed = (status == UCS_OK);
    uct_monarch_iface_unlock(iface);
    uct_monarch_iface_leave(iface);
    return status;
}

static int uct_monarch_membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

int uct_monarch_iface_borrow(uct_monarch_iface_t *iface)
{
    /* Registering again costs nothing, and most processes never get here. */
    if (!uct_monarch_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {
        return 0;
    }

    __atomic_store_n(&iface->is_borrowed, 1, __ATOMIC_SEQ_CST);
    if (uct_monarch_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) &&
        (__atomic_load_n(&iface->depth, __ATOMIC_ACQUIRE) == 0)) {
        iface->receiver.is_lent = 1;
        return 1;
    }

    __atomic_store_n(&iface->is_borrowed, 0, __ATOMIC_RELEASE);
    return 0;
}

void uct_monarch_iface_give_back(uct_monarch_iface_t *iface)
{
    iface->receiver.is_lent = 0;
    __atomic_store_n(&iface->is_borrowed, 0, __ATOMIC_RELEASE);
}

void uct_monarch_iface_enter(uct_monarch_iface_t *iface)
{
    uct_monarch_iface_set_depth(iface, iface->depth + 1);
    ucs_compiler_fence();
    while (uct_monarch_iface_is_borrowed(iface)) {
        sched_yield();
    }
}
