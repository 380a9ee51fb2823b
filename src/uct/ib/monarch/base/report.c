/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * UCP claims every failure and says nothing, so that a job may hang, or end
 * with stale data. An iface therefore speaks of its first failure of each kind,
 * also when that is handled. The others get the level of the FAILURE setting.
 */

#include "base/report.h"
#include "device/error.h"
#include "device/rail.h"

/* All ifaces of a process may meet one cause at once. Lines, and seconds. */
#define UCT_MONARCH_REPORT_BURST  4
#define UCT_MONARCH_REPORT_PERIOD 60.0

typedef enum {
    UCT_MONARCH_REPORT_EXPECTED, /* the user, or the peer, has ended it */
    UCT_MONARCH_REPORT_SILENCE,  /* a time-out or a reset */
    UCT_MONARCH_REPORT_SHORTAGE, /* here or at the peer */
    UCT_MONARCH_REPORT_FAULT,
    UCT_MONARCH_REPORT_UNHANDLED, /* any of those, if the user is not told */
    UCT_MONARCH_REPORT_LAST
} uct_monarch_report_kind_t;

static int uct_monarch_failure_errno(const uct_monarch_failure_t *failure)
{
    return (failure->operation == NULL) ? failure->code : 0;
}

/* `origin` is NULL, or has no pid, unless the handshake has told it. */
static void uct_monarch_describe_place(const uct_monarch_iface_t *iface,
                                       const uct_monarch_peer_t *peer,
                                       const uct_monarch_origin_t *origin,
                                       ucs_string_buffer_t *strb)
{
    if ((origin != NULL) && (origin->pid != 0)) {
        ucs_string_buffer_appendf(strb, " (pid %u on %s)", le32toh(origin->pid),
                                  origin->host);
    } else if (uct_monarch_address_is_same_port(&iface->port.address,
                                                &peer->port)) {
        ucs_string_buffer_appendf(strb, " (on this host)");
    }
}

static void uct_monarch_describe_failure(const uct_monarch_failure_t *failure,
                                         ucs_string_buffer_t *strb)
{
    int error = uct_monarch_failure_errno(failure);

    if (failure->operation != NULL) {
        ucs_string_buffer_appendf(strb, "%s ended with ", failure->operation);
        if (failure->result != NULL) {
            ucs_string_buffer_appendf(strb, "'%s', ", failure->result);
        }

        ucs_string_buffer_appendf(strb, "vendor code 0x%x: ", failure->code);
    } else if (error != 0) {
        ucs_string_buffer_appendf(strb, "%s%s: ", strerror(error),
                                  uct_monarch_errno_cure(error));
    }

    ucs_string_buffer_appendf(strb, "%s", failure->cause);
    if ((failure->status == UCS_ERR_ENDPOINT_TIMEOUT) &&
        (failure->why_final != NULL) && (*failure->why_final != '\0')) {
        ucs_string_buffer_appendf(strb, "; no resume: %s", failure->why_final);
    }
}

/* A connection may fail before either side has a queue pair. */
static void uct_monarch_describe_end(const uct_monarch_address_t *address,
                                     uint32_t qpn, ucs_string_buffer_t *strb)
{
    char text[UCT_MONARCH_ADDRESS_TEXT];

    ucs_string_buffer_appendf(strb, "%s",
                              uct_monarch_address_str(address, text));
    if (qpn != 0) {
        ucs_string_buffer_appendf(strb, " QP 0x%x", qpn);
    }
}

void uct_monarch_conn_describe(const uct_monarch_conn_t *conn,
                               ucs_string_buffer_t *strb)
{
    const uct_monarch_port_t *port = &conn->iface->port;

    ucs_string_buffer_appendf(strb, "%s: connection from ", port->name);
    uct_monarch_describe_end(&port->address, conn->qpn, strb);
    if (conn->peer.port.flags != 0) {
        ucs_string_buffer_appendf(strb, " to ");
        uct_monarch_describe_end(&conn->peer.port, conn->peer_qpn, strb);
        uct_monarch_describe_place(conn->iface, &conn->peer, &conn->origin,
                                   strb);
    }

    ucs_string_buffer_appendf(strb, (conn->failure.status == UCS_OK) ?
                                            " is interrupted: " :
                                            " failed: ");
    uct_monarch_describe_failure(&conn->failure, strb);
}

static uct_monarch_report_kind_t
uct_monarch_report_kind(const uct_monarch_failure_t *failure)
{
    if (uct_monarch_errno_is_shortage(uct_monarch_failure_errno(failure))) {
        return UCT_MONARCH_REPORT_SHORTAGE;
    }

    switch (failure->status) {
    case UCS_ERR_CANCELED:
        return UCT_MONARCH_REPORT_EXPECTED;
    case UCS_ERR_ENDPOINT_TIMEOUT:
    case UCS_ERR_CONNECTION_RESET:
    case UCS_ERR_UNREACHABLE:
        return UCT_MONARCH_REPORT_SILENCE;
    case UCS_ERR_NO_MEMORY:
    case UCS_ERR_REJECTED:
        return UCT_MONARCH_REPORT_SHORTAGE;
    default:
        return UCT_MONARCH_REPORT_FAULT;
    }
}

static int uct_monarch_report_has_room(uct_monarch_report_kind_t kind)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        double end;
        unsigned lines;
    } periods[UCT_MONARCH_REPORT_LAST];
    double now = uct_monarch_now();
    int has_room;

    pthread_mutex_lock(&lock);
    if (now >= periods[kind].end) {
        periods[kind].end   = now + UCT_MONARCH_REPORT_PERIOD;
        periods[kind].lines = 0;
    }

    has_room = (periods[kind].lines < UCT_MONARCH_REPORT_BURST);
    periods[kind].lines += has_room;
    pthread_mutex_unlock(&lock);
    return has_room;
}

static int uct_monarch_report_is_first(uct_monarch_iface_t *iface,
                                       uct_monarch_report_kind_t kind)
{
    int is_first;

    uct_monarch_iface_lock(iface);
    is_first = !(iface->report.kinds & UCS_BIT(kind));
    iface->report.kinds |= UCS_BIT(kind);
    uct_monarch_iface_unlock(iface);
    return is_first;
}

/* Keeps the line for monarch_info, and returns the level to log it at. */
static ucs_log_level_t uct_monarch_report_note(uct_monarch_iface_t *iface,
                                               uct_monarch_report_kind_t kind,
                                               const ucs_string_buffer_t *text)
{
    ucs_log_level_t level = iface->super.config.failure_level;

    if (kind == UCT_MONARCH_REPORT_EXPECTED) {
        return level;
    }

    uct_monarch_iface_lock(iface);
    iface->report.when = uct_monarch_now();
    ucs_strncpy_safe(iface->report.text, ucs_string_buffer_cstr(text),
                     sizeof(iface->report.text));
    uct_monarch_iface_unlock(iface);

    /* A setting that asks for less than its default is obeyed. */
    if (!uct_monarch_report_is_first(iface, kind) ||
        (level > UCS_LOG_LEVEL_DIAG) ||
        ((kind < UCT_MONARCH_REPORT_FAULT) &&
         !uct_monarch_report_has_room(kind))) {
        return level;
    }

    return ucs_min(level, (kind == UCT_MONARCH_REPORT_SILENCE) ?
                                  UCS_LOG_LEVEL_WARN :
                                  UCS_LOG_LEVEL_ERROR);
}

/* Whether the peer may be silent because no packet has ever got through. */
static int uct_monarch_conn_may_be_unroutable(const uct_monarch_conn_t *conn)
{
    return uct_monarch_port_is_roce(&conn->iface->port) &&
           ((conn->failure.status == UCS_ERR_ENDPOINT_TIMEOUT) ||
            (conn->failure.status == UCS_ERR_UNREACHABLE)) &&
           ((conn->peer_qpn == 0) || (conn->role == UCT_MONARCH_CONN_PAIRED));
}

void uct_monarch_conn_report(uct_monarch_conn_t *conn)
{
    uct_monarch_report_kind_t kind = uct_monarch_report_kind(&conn->failure);
    uct_monarch_iface_t *iface     = conn->iface;
    uct_error_handler_t handler    = iface->super.err_handler;
    ucs_status_t status            = conn->failure.status;
    UCS_STRING_BUFFER_ONSTACK(text, 2 * UCT_MONARCH_REPORT_TEXT);
    ucs_log_level_t level;

    ++iface->counters.failures;
    uct_monarch_ep_set_status(conn->ep, status);
    uct_monarch_conn_describe(conn, &text);
    if ((kind == UCT_MONARCH_REPORT_SILENCE) &&
        __atomic_load_n(&conn->peer_has_left, __ATOMIC_RELAXED)) {
        ucs_string_buffer_appendf(&text, "; the peer had closed its iface");
        kind = UCT_MONARCH_REPORT_EXPECTED;
    } else if ((status == UCS_ERR_ENDPOINT_TIMEOUT) && conn->is_watched &&
               (conn->role == UCT_MONARCH_CONN_PAIRED)) {
        /* A pair hears no goodbye: this is how its user asks about a close. */
        kind = UCT_MONARCH_REPORT_EXPECTED;
    }

    level = uct_monarch_report_note(iface, kind, &text);
    if ((level <= UCS_LOG_LEVEL_WARN) && (kind == UCT_MONARCH_REPORT_SILENCE) &&
        uct_monarch_conn_may_be_unroutable(conn)) {
        uct_monarch_rail_advise(&iface->port, &conn->peer.port, &text);
    }

    if ((handler == NULL) || (handler(iface->super.err_handler_arg,
                                      &conn->ep->super, status) != UCS_OK)) {
        if ((handler != NULL) && iface->report.aborts) {
            ucs_string_buffer_appendf(
                    &text,
                    ". The program does not handle this, and so ends (see "
                    "UCX_MONARCH_ABORT_UNHANDLED)");
            level = UCS_LOG_LEVEL_FATAL;
        } else if (uct_monarch_report_is_first(iface,
                                               UCT_MONARCH_REPORT_UNHANDLED)) {
            level = ucs_min(level, UCS_LOG_LEVEL_ERROR);
        }
    }

    ucs_log(level, "%s", ucs_string_buffer_cstr(&text));
}

static void uct_monarch_iface_report(uct_monarch_iface_t *iface,
                                     const uct_monarch_peer_t *peer,
                                     const uct_monarch_origin_t *origin,
                                     const uct_monarch_failure_t *failure)
{
    UCS_STRING_BUFFER_ONSTACK(text, UCT_MONARCH_REPORT_TEXT);
    char address[UCT_MONARCH_ADDRESS_TEXT];
    ucs_log_level_t level;

    ucs_string_buffer_appendf(&text, "%s: cannot make a connection",
                              iface->port.name);
    if (peer != NULL) {
        ucs_string_buffer_appendf(
                &text, " with %s",
                uct_monarch_address_str(&peer->port, address));
        uct_monarch_describe_place(iface, peer, origin, &text);
    }

    ucs_string_buffer_appendf(&text, ": ");
    uct_monarch_describe_failure(failure, &text);
    level = uct_monarch_report_note(iface, uct_monarch_report_kind(failure),
                                    &text);
    ucs_log(level, "%s", ucs_string_buffer_cstr(&text));
}

void uct_monarch_iface_report_no_memory(uct_monarch_iface_t *iface)
{
    uct_monarch_iface_report(
            iface, NULL, NULL,
            &(uct_monarch_failure_t){.status = UCS_ERR_NO_MEMORY,
                                     .cause  = "out of memory"});
}

uct_monarch_failure_t uct_monarch_failure_no_path(int error)
{
    return (uct_monarch_failure_t){.status = uct_monarch_errno_status(error),
                                   .cause  = "no address handle could be made",
                                   .code   = error};
}

void uct_monarch_iface_report_no_path(uct_monarch_iface_t *iface,
                                      const uct_monarch_peer_t *peer, int error)
{
    const uct_monarch_failure_t failure = uct_monarch_failure_no_path(error);

    if (uct_monarch_errno_is_shortage(error)) {
        uct_monarch_iface_report(iface, peer, NULL, &failure);
    }
}

void uct_monarch_conn_report_refusal(const uct_monarch_conn_t *conn)
{
    uct_monarch_failure_t failure;
    uct_monarch_iface_t *iface;
    uct_monarch_origin_t origin;
    uct_monarch_peer_t peer;

    if ((conn == NULL) || (uct_monarch_report_kind(&conn->failure) !=
                           UCT_MONARCH_REPORT_SHORTAGE)) {
        return;
    }

    /* The owner may free it from now on. */
    iface   = conn->iface;
    peer    = conn->peer;
    origin  = conn->origin;
    failure = conn->failure;
    uct_monarch_iface_unlock(iface);
    uct_monarch_iface_report(iface, &peer, &origin, &failure);
    uct_monarch_iface_lock(iface);
}
