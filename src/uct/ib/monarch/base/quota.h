/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The bound on an iface's queue pairs: who has a seat, who waits for one, and
 * who is asked to leave. docs/scale.md has the rules.
 *
 * Neither active nor passive connections may have all seats. An initiator keeps
 * its seat while it waits for the target's, so that rule is what prevents a
 * deadlock; and it leaves a seat to the peers of a user that is away.
 *
 * All of this is called with the lock, from either thread.
 */

#ifndef UCT_MONARCH_BASE_QUOTA_H_
#define UCT_MONARCH_BASE_QUOTA_H_

#include "base/conn.h"

/* One seat for each role. */
#define UCT_MONARCH_QUOTA_LEAST 2

/* There is no bound until `quota->params` are set. */
void uct_monarch_quota_init(uct_monarch_quota_t *quota);

/*
 * Returns whether the connection has a seat. If not, it waits for one: then an
 * active one gets a SEAT event, and a passive one comes from quota_next_seated.
 */
int uct_monarch_quota_request(uct_monarch_conn_t *conn);

/* For the async thread: a passive connection that has waited, or NULL. */
uct_monarch_conn_t *uct_monarch_quota_next_seated(uct_monarch_iface_t *iface);

/* It has its queue pair, and from now on may be asked to leave. */
void uct_monarch_quota_occupy(uct_monarch_conn_t *conn);

/* For one that cannot be evicted, and never waits. Returns 0 if it may not. */
int uct_monarch_quota_pin(uct_monarch_conn_t *conn, unsigned num_qps);

/*
 * The device has no queue pair for a seat. Returns whether the connection waits
 * again, first in line, while others make room.
 */
int uct_monarch_quota_refused(uct_monarch_conn_t *conn);

/* Leaves some of a device that has run out to other ifaces. */
void uct_monarch_quota_shed(uct_monarch_iface_t *iface);

/* The target has asked an active one to leave. */
void uct_monarch_quota_dismiss(uct_monarch_conn_t *conn);

/* For an active one that is asked to leave. Returns whether it may stay. */
int uct_monarch_quota_spare(uct_monarch_conn_t *conn, int is_in_use);

/* For one that has yet to leave: sees to it that it gets another event. */
void uct_monarch_quota_look_again(uct_monarch_conn_t *conn);

/* It is ending; and then, it has no queue pair any more. */
void uct_monarch_quota_stop(uct_monarch_conn_t *conn);
void uct_monarch_quota_release(uct_monarch_conn_t *conn);

/* For the async thread, when the iface's alarm rings. */
void uct_monarch_quota_expire(uct_monarch_iface_t *iface, double now);

/* The rest is called without the lock. */

/* Whether the device, and not the setting, is what bounds the iface now. */
int uct_monarch_quota_is_shedding(const uct_monarch_iface_t *iface);

static inline int uct_monarch_quota_is_asked(const uct_monarch_conn_t *conn)
{
    return __atomic_load_n(&conn->seat.place, __ATOMIC_RELAXED) >=
           UCT_MONARCH_SEAT_GOING;
}

/* For the owner: what has kept it from leaving may be over. */
static inline void uct_monarch_quota_remind(uct_monarch_conn_t *conn)
{
    if (ucs_unlikely(uct_monarch_quota_is_asked(conn))) {
        uct_monarch_conn_notify(conn, UCT_MONARCH_CONN_EVENT_LEAVE);
    }
}

#endif
