/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/resume.h"
#include "base/handshake.h"
#include "base/report.h"

/* Attempts that a connection gets, however long each takes to fail. */
#define UCT_MONARCH_RESUME_ATTEMPTS 3

/* Seconds after one warning in which further interruptions get none. */
#define UCT_MONARCH_RESUME_QUIET 10.0

int uct_monarch_resume_is_fruitless(const uct_monarch_conn_t *conn, double part)
{
    return (conn->resume.attempts > 0) &&
           (uct_monarch_now() - conn->resume.since >=
            part * conn->iface->resume.timeout);
}

static void uct_monarch_resume_count_locked(uct_monarch_conn_t *conn)
{
    if (conn->resume.attempts == 0) {
        conn->resume.since = uct_monarch_now();
    }

    if (conn->resume.attempts < UCT_MONARCH_RESUME_ATTEMPTS) {
        ++conn->resume.attempts;
    } else if (uct_monarch_resume_is_fruitless(conn, 1)) {
        uct_monarch_conn_post_final(
                conn, "the peer answers the handshake, but no request gets "
                      "through; are large packets lost?");
    }
}

void uct_monarch_resume_count(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_lock(conn->iface);
    uct_monarch_resume_count_locked(conn);
    uct_monarch_iface_unlock(conn->iface);
}

/* With the lock. Returns whether it is the first that a warning stands for. */
static int uct_monarch_resume_announce(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_t *iface = conn->iface;
    ucs_log_level_t level      = iface->super.config.failure_level;
    double now                 = uct_monarch_now();

    conn->resume.is_announced = 1;
    if (iface->resume.num_announced++ > 0) {
        return 0;
    }

    /* A setting that asks for less than its default is obeyed. */
    iface->resume.since = now;
    iface->resume.level = ucs_max(level, UCS_LOG_LEVEL_DIAG);
    if ((level <= UCS_LOG_LEVEL_DIAG) && (now >= iface->resume.quiet_until)) {
        iface->resume.level       = UCS_LOG_LEVEL_WARN;
        iface->resume.quiet_until = now + UCT_MONARCH_RESUME_QUIET;
    }

    return 1;
}

void uct_monarch_resume_ask(uct_monarch_conn_t *conn, int is_noticeable)
{
    uct_monarch_iface_t *iface = conn->iface;
    UCS_STRING_BUFFER_ONSTACK(text, UCT_MONARCH_REPORT_TEXT);
    int must_warn = 0;

    uct_monarch_iface_lock(iface);
    uct_monarch_resume_count_locked(conn);
    if (conn->failure.status == UCS_OK) {
        uct_monarch_handshake_resume(conn);
        must_warn = is_noticeable && uct_monarch_resume_announce(conn);
    }

    if (must_warn) {
        uct_monarch_conn_describe(conn, &text);
    }

    uct_monarch_iface_unlock(iface);
    if (must_warn) {
        ucs_log(iface->resume.level,
                "%s. Trying for %g s to resume it, and any others (see "
                "UCX_MONARCH_RESUME_TIMEOUT)",
                ucs_string_buffer_cstr(&text), iface->resume.timeout);
    }
}

void uct_monarch_resume_end(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_t *iface = conn->iface;
    unsigned count;

    if (!conn->resume.is_announced) {
        return;
    }

    conn->resume.is_announced = 0;
    iface->resume.num_resumed += uct_monarch_conn_is_ready(conn);
    count = iface->resume.num_resumed;
    if ((--iface->resume.num_announced > 0) || (count == 0)) {
        return;
    }

    iface->resume.num_resumed = 0;
    uct_monarch_iface_unlock(iface);
    ucs_log(iface->resume.level, "%s: %u connection%s resumed after %.1f s",
            iface->port.name, count, (count == 1) ? "" : "s",
            uct_monarch_now() - iface->resume.since);
    uct_monarch_iface_lock(iface);
}
