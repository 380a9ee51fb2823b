/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/quota.h"

#include <limits.h>

/* Seconds between looks at an iface that is short of seats. */
#define UCT_MONARCH_QUOTA_LOOK 0.01

/* Seconds after which another is asked, in place of one that has not left. */
#define UCT_MONARCH_QUOTA_LATE 0.05

/* Seconds for which requests wait in vain before the bound gives way. */
#define UCT_MONARCH_QUOTA_STALL 2.0

/* Seconds for which a device that has run out is asked for no more. */
#define UCT_MONARCH_QUOTA_CEILING 1.0

/* Seconds that an iface with nothing to evict waits for others to do so. */
#define UCT_MONARCH_QUOTA_EMPTY_PATIENCE 2.0

#define uct_monarch_quota_for_each_role(_role) \
    for ((_role) = UCT_MONARCH_CONN_ACTIVE; \
         (_role) <= UCT_MONARCH_CONN_PASSIVE; ++(_role))

void uct_monarch_quota_init(uct_monarch_quota_t *quota)
{
    unsigned role, place;

    quota->params.max_qps = INT_MAX;
    quota->ceiling        = INT_MAX;
    uct_monarch_quota_for_each_role(role)
    {
        for (place = 0; place < UCT_MONARCH_SEAT_LAST; ++place) {
            ucs_list_head_init(&quota->places[role][place].list);
        }
    }
}

static int uct_monarch_quota_count(const uct_monarch_quota_t *quota,
                                   unsigned role, unsigned place)
{
    return (int)quota->places[role][place].count;
}

static int
uct_monarch_quota_total(const uct_monarch_quota_t *quota, unsigned place)
{
    return uct_monarch_quota_count(quota, UCT_MONARCH_CONN_ACTIVE, place) +
           uct_monarch_quota_count(quota, UCT_MONARCH_CONN_PASSIVE, place);
}

static int
uct_monarch_quota_seated(const uct_monarch_quota_t *quota, unsigned role)
{
    unsigned place;
    int count = 0;

    for (place = UCT_MONARCH_SEAT_GIVEN; place < UCT_MONARCH_SEAT_LOST;
         ++place) {
        count += uct_monarch_quota_count(quota, role, place);
    }

    return count;
}

static int uct_monarch_quota_all_seated(const uct_monarch_quota_t *quota)
{
    return uct_monarch_quota_seated(quota, UCT_MONARCH_CONN_ACTIVE) +
           uct_monarch_quota_seated(quota, UCT_MONARCH_CONN_PASSIVE);
}

/* Seats for the connections that can be evicted. */
static int uct_monarch_quota_capacity(const uct_monarch_quota_t *quota)
{
    int unpinned = (int)quota->params.max_qps - (int)quota->num_pinned;

    return ucs_max(ucs_min(unpinned, (int)quota->ceiling),
                   UCT_MONARCH_QUOTA_LEAST);
}

/* The oldest, or NULL. */
static uct_monarch_conn_t *uct_monarch_quota_first(uct_monarch_quota_t *quota,
                                                   unsigned role,
                                                   unsigned place)
{
    return (uct_monarch_quota_count(quota, role, place) == 0) ?
                   NULL :
                   ucs_list_head(&quota->places[role][place].list,
                                 uct_monarch_conn_t, seat.list);
}

static void
uct_monarch_quota_move(uct_monarch_conn_t *conn, uct_monarch_seat_place_t place)
{
    uct_monarch_quota_t *quota = &conn->iface->quota;
    uct_monarch_seat_t *seat   = &conn->seat;

    if (seat->place >= UCT_MONARCH_SEAT_WAITING) {
        ucs_list_del(&seat->list);
        --quota->places[conn->role][seat->place].count;
    }

    __atomic_store_n(&seat->place, place, __ATOMIC_RELAXED);
    if (place >= UCT_MONARCH_SEAT_WAITING) {
        seat->since = uct_monarch_now();
        ucs_list_add_tail(&quota->places[conn->role][place].list, &seat->list);
        ++quota->places[conn->role][place].count;
    }
}

static int
uct_monarch_quota_has_room(const uct_monarch_quota_t *quota, unsigned role)
{
    int capacity = uct_monarch_quota_capacity(quota);

    return !quota->is_paused &&
           (uct_monarch_quota_all_seated(quota) < capacity) &&
           (uct_monarch_quota_seated(quota, role) < capacity - 1);
}

/* The one that has waited longest of those that fit, or NULL. */
static uct_monarch_conn_t *uct_monarch_quota_next(uct_monarch_quota_t *quota)
{
    uct_monarch_conn_t *next = NULL, *first;
    unsigned role;

    uct_monarch_quota_for_each_role(role)
    {
        first = uct_monarch_quota_first(quota, role, UCT_MONARCH_SEAT_WAITING);
        if ((first != NULL) && uct_monarch_quota_has_room(quota, role) &&
            ((next == NULL) || (first->seat.since < next->seat.since))) {
            next = first;
        }
    }

    return next;
}

/* Seats that a role would have once all have come and gone as planned. */
static int
uct_monarch_quota_demand(const uct_monarch_quota_t *quota, unsigned role)
{
    return uct_monarch_quota_seated(quota, role) +
           uct_monarch_quota_count(quota, role, UCT_MONARCH_SEAT_WAITING) -
           uct_monarch_quota_count(quota, role, UCT_MONARCH_SEAT_GOING);
}

/*
 * The one that has gone longest without a sign of use, or NULL. Only the user's
 * thread can evict an active one, so if that is slow, passive ones go first.
 */
static uct_monarch_conn_t *uct_monarch_quota_oldest(uct_monarch_quota_t *quota)
{
    uct_monarch_conn_t *active = uct_monarch_quota_first(
            quota, UCT_MONARCH_CONN_ACTIVE, UCT_MONARCH_SEAT_HELD);
    uct_monarch_conn_t *passive = uct_monarch_quota_first(
            quota, UCT_MONARCH_CONN_PASSIVE, UCT_MONARCH_SEAT_HELD);

    if ((active == NULL) || (passive == NULL)) {
        return (active != NULL) ? active : passive;
    }

    return ((active->seat.since < passive->seat.since) &&
            (uct_monarch_quota_count(quota, UCT_MONARCH_CONN_ACTIVE,
                                     UCT_MONARCH_SEAT_LATE) == 0)) ?
                   active :
                   passive;
}

/* The next one that has to leave, or NULL. */
static uct_monarch_conn_t *uct_monarch_quota_victim(uct_monarch_quota_t *quota)
{
    int capacity = uct_monarch_quota_capacity(quota), total = 0, demand;
    uct_monarch_conn_t *first;
    unsigned role;

    uct_monarch_quota_for_each_role(role)
    {
        demand = uct_monarch_quota_demand(quota, role);
        first  = uct_monarch_quota_first(quota, role, UCT_MONARCH_SEAT_HELD);
        if ((demand >= capacity) && (first != NULL)) {
            return first;
        }

        total += demand;
    }

    return (total > capacity) ? uct_monarch_quota_oldest(quota) : NULL;
}

/* A passive one asks its initiator, when the async thread gets to it. */
static void uct_monarch_quota_ask(uct_monarch_conn_t *conn)
{
    uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_GOING);
    if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_LEAVE);
    } else {
        uct_monarch_conn_set_deadline(conn, uct_monarch_now());
    }
}

static int uct_monarch_quota_is_short(const uct_monarch_quota_t *quota)
{
    return (uct_monarch_quota_total(quota, UCT_MONARCH_SEAT_WAITING) > 0) ||
           (ucs_max(uct_monarch_quota_all_seated(quota) - 1,
                    ucs_max(uct_monarch_quota_seated(quota,
                                                     UCT_MONARCH_CONN_ACTIVE),
                            uct_monarch_quota_seated(
                                    quota, UCT_MONARCH_CONN_PASSIVE))) >=
            uct_monarch_quota_capacity(quota));
}

/* After any change. */
static void uct_monarch_quota_balance(uct_monarch_iface_t *iface)
{
    uct_monarch_quota_t *quota = &iface->quota;
    uct_monarch_conn_t *conn;

    if (!uct_monarch_quota_is_short(quota)) {
        return;
    }

    while ((conn = uct_monarch_quota_next(quota)) != NULL) {
        uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_GIVEN);
        if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
            uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_SEAT);
        } else {
            uct_monarch_iface_set_alarm(iface, uct_monarch_now());
        }
    }

    while ((conn = uct_monarch_quota_victim(quota)) != NULL) {
        uct_monarch_quota_ask(conn);
    }

    uct_monarch_iface_set_alarm(iface,
                                uct_monarch_now() + UCT_MONARCH_QUOTA_LOOK);
}

int uct_monarch_quota_request(uct_monarch_conn_t *conn)
{
    uct_monarch_quota_t *quota = &conn->iface->quota;

    if (conn->seat.place != UCT_MONARCH_SEAT_NONE) {
        return conn->seat.place == UCT_MONARCH_SEAT_GIVEN;
    }

    /* If there is room for its role, then nobody of that role waits. */
    if (uct_monarch_quota_has_room(quota, conn->role)) {
        uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_GIVEN);
        return 1;
    }

    uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_WAITING);
    uct_monarch_quota_balance(conn->iface);
    return 0;
}

uct_monarch_conn_t *uct_monarch_quota_next_seated(uct_monarch_iface_t *iface)
{
    return uct_monarch_quota_first(&iface->quota, UCT_MONARCH_CONN_PASSIVE,
                                   UCT_MONARCH_SEAT_GIVEN);
}

void uct_monarch_quota_occupy(uct_monarch_conn_t *conn)
{
    if (conn->seat.place == UCT_MONARCH_SEAT_GIVEN) {
        conn->iface->quota.refused_since = 0;
        uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_HELD);
        uct_monarch_quota_balance(conn->iface);
    }
}

int uct_monarch_quota_pin(uct_monarch_conn_t *conn, unsigned num_qps)
{
    uct_monarch_quota_t *quota = &conn->iface->quota;
    unsigned kept = quota->params.can_evict ? UCT_MONARCH_QUOTA_LEAST : 0;

    if (quota->params.is_strict &&
        (quota->num_pinned + num_qps + kept > quota->params.max_qps)) {
        return 0;
    }

    uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_PINNED);
    conn->seat.num_pinned = num_qps;
    quota->num_pinned += num_qps;
    uct_monarch_quota_balance(conn->iface);
    return 1;
}

int uct_monarch_quota_is_shedding(const uct_monarch_iface_t *iface)
{
    return __atomic_load_n(&iface->quota.ceiling, __ATOMIC_RELAXED) != INT_MAX;
}

/* A quarter, so that a neighbour with nothing to evict finds some too. */
void uct_monarch_quota_shed(uct_monarch_iface_t *iface)
{
    uct_monarch_quota_t *quota = &iface->quota;
    unsigned seated            = uct_monarch_quota_all_seated(quota);
    double now                 = uct_monarch_now();

    if (now >= quota->shed_at + UCT_MONARCH_QUOTA_LATE) {
        quota->shed_at = now;
        __atomic_store_n(
                &quota->ceiling,
                ucs_min(quota->ceiling, seated - ucs_div_round_up(seated, 4)),
                __ATOMIC_RELAXED);
    }

    uct_monarch_quota_balance(iface);
}

int uct_monarch_quota_refused(uct_monarch_conn_t *conn)
{
    uct_monarch_quota_t *quota = &conn->iface->quota;
    double now = uct_monarch_now(), time_left = quota->params.time_left;
    uct_monarch_conn_t *oldest;

    if (conn->seat.place != UCT_MONARCH_SEAT_GIVEN) {
        return 0;
    } else if (quota->refused_since == 0) {
        quota->refused_since = now;
    }

    if (uct_monarch_quota_all_seated(quota) ==
        uct_monarch_quota_total(quota, UCT_MONARCH_SEAT_GIVEN)) {
        time_left = fmin(time_left, UCT_MONARCH_QUOTA_EMPTY_PATIENCE);
    }

    if (now - quota->refused_since >= time_left) {
        return 0;
    }

    uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_WAITING);
    conn->seat.since = 0;
    ucs_list_del(&conn->seat.list);
    ucs_list_add_head(&quota->places[conn->role][UCT_MONARCH_SEAT_WAITING].list,
                      &conn->seat.list);
    quota->is_paused = 1;
    uct_monarch_quota_shed(conn->iface);

    /* The ceiling asks for nothing of an iface that has only a seat or two. */
    oldest = uct_monarch_quota_oldest(quota);
    if ((oldest != NULL) &&
        (uct_monarch_quota_total(quota, UCT_MONARCH_SEAT_GOING) == 0)) {
        uct_monarch_quota_ask(oldest);
    }

    return 1;
}

void uct_monarch_quota_dismiss(uct_monarch_conn_t *conn)
{
    if (conn->seat.place == UCT_MONARCH_SEAT_HELD) {
        uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_GOING);
    }

    if (uct_monarch_quota_is_asked(conn)) {
        conn->seat.is_dismissed = 1;
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_LEAVE);
    }
}

int uct_monarch_quota_spare(uct_monarch_conn_t *conn, int is_in_use)
{
    uct_monarch_quota_t *quota = &conn->iface->quota;

    /* The target's wish may overtake its reply. */
    if (conn->seat.is_dismissed && (conn->state == UCT_MONARCH_CONN_READY)) {
        return 0;
    }

    if (uct_monarch_quota_is_short(quota) &&
        (!is_in_use ||
         ((int)++quota->num_spared >
          uct_monarch_quota_seated(quota, UCT_MONARCH_CONN_ACTIVE)))) {
        return 0;
    }

    uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_HELD);
    uct_monarch_quota_balance(conn->iface);
    return 1;
}

void uct_monarch_quota_look_again(uct_monarch_conn_t *conn)
{
    conn->iface->quota.must_remind = 1;
    uct_monarch_iface_set_alarm(conn->iface,
                                uct_monarch_now() + UCT_MONARCH_QUOTA_LOOK);
}

void uct_monarch_quota_stop(uct_monarch_conn_t *conn)
{
    if ((conn->seat.place >= UCT_MONARCH_SEAT_WAITING) &&
        !uct_monarch_quota_is_asked(conn)) {
        uct_monarch_quota_move(conn,
                               (conn->seat.place == UCT_MONARCH_SEAT_WAITING) ?
                                       UCT_MONARCH_SEAT_NONE :
                                       UCT_MONARCH_SEAT_GOING);
    }
}

void uct_monarch_quota_release(uct_monarch_conn_t *conn)
{
    uct_monarch_quota_t *quota = &conn->iface->quota;

    if (conn->seat.place != UCT_MONARCH_SEAT_NONE) {
        quota->num_pinned -= conn->seat.num_pinned;
        quota->num_spared = 0;
        quota->is_paused  = 0;
        if (conn->role == UCT_MONARCH_CONN_PASSIVE) {
            quota->passive_left_at = uct_monarch_now();
        }

        uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_NONE);
        uct_monarch_quota_balance(conn->iface);
    }
}

/*
 * Only an initiator's own thread can tell that nothing is in flight. It may be
 * waiting, outside UCX, for the very peer that needs its seat.
 */
static void uct_monarch_quota_end_stall(uct_monarch_iface_t *iface, double now)
{
    const unsigned role        = UCT_MONARCH_CONN_PASSIVE;
    uct_monarch_quota_t *quota = &iface->quota;
    double long_ago            = now - UCT_MONARCH_QUOTA_STALL;
    int count = uct_monarch_quota_count(quota, role, UCT_MONARCH_SEAT_WAITING);
    uct_monarch_conn_t *conn;

    if (uct_monarch_quota_has_room(quota, role) ||
        (quota->passive_left_at > long_ago)) {
        return;
    }

    while ((count-- > 0) &&
           ((conn = uct_monarch_quota_first(quota, role,
                                            UCT_MONARCH_SEAT_LATE)) != NULL) &&
           (conn->seat.since <= long_ago)) {
        uct_monarch_conn_log(
                UCS_LOG_LEVEL_DIAG, conn,
                "stays beyond UCX_MONARCH_MAX_QPS, since its initiator does not leave");
        uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_LOST);
    }
}

static void uct_monarch_quota_remind_all(uct_monarch_quota_t *quota)
{
    uct_monarch_conn_t *conn;
    unsigned place;

    quota->must_remind = 0;
    for (place = UCT_MONARCH_SEAT_GOING; place < UCT_MONARCH_SEAT_LAST;
         ++place) {
        ucs_list_for_each(conn,
                          &quota->places[UCT_MONARCH_CONN_ACTIVE][place].list,
                          seat.list) {
            uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_LEAVE);
        }
    }
}

void uct_monarch_quota_expire(uct_monarch_iface_t *iface, double now)
{
    uct_monarch_quota_t *quota = &iface->quota;
    uct_monarch_conn_t *conn;
    unsigned role;

    if (now < quota->next_look) {
        if (quota->must_remind || uct_monarch_quota_is_short(quota)) {
            uct_monarch_iface_set_alarm(iface, quota->next_look);
        }

        return;
    } else if (quota->must_remind) {
        uct_monarch_quota_remind_all(quota);
    }

    quota->next_look = now + UCT_MONARCH_QUOTA_LOOK;
    quota->is_paused = 0;
    if (now >= quota->shed_at + UCT_MONARCH_QUOTA_CEILING) {
        __atomic_store_n(&quota->ceiling, INT_MAX, __ATOMIC_RELAXED);
        quota->refused_since = 0;
    }

    uct_monarch_quota_for_each_role(role)
    {
        while (((conn = uct_monarch_quota_first(
                         quota, role, UCT_MONARCH_SEAT_GOING)) != NULL) &&
               (now >= conn->seat.since + UCT_MONARCH_QUOTA_LATE)) {
            uct_monarch_quota_move(conn, UCT_MONARCH_SEAT_LATE);
        }
    }

    uct_monarch_quota_end_stall(iface, now);
    uct_monarch_quota_balance(iface);
}
