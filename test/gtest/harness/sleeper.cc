/* SPDX-License-Identifier: BSD-3-Clause */

#include "sleeper.h"

#include <poll.h>

sleeper::sleeper(entity &side, unsigned events) : m_side(side), m_events(events)
{
    side.progressing = false;
    CHECK_OK(uct_iface_event_fd_get(side.iface, &m_fd));
    fall_asleep();
    add_progress([this] {
        if ((m_side.iface == nullptr) || !has_fired()) {
            return 0;
        }
        ++wake_ups;
        fall_asleep();
        return 1;
    });
}

void sleeper::fall_asleep(where at)
{
    waiter limit("the iface to be armed", at);
    ucs_status_t status;

    do {
        while (uct_worker_progress(m_side.worker) > 0) {
            limit.remaining_ms();
        }
        limit.remaining_ms();
        status = uct_iface_event_arm(m_side.iface, m_events);
    } while (status == UCS_ERR_BUSY);
    check_status(status, UCS_OK, "arming", at);
}

bool sleeper::has_fired() const
{
    pollfd readable = {m_fd, POLLIN, 0};

    return poll(&readable, 1, 0) > 0;
}
