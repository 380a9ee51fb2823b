/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/inspect.h"

#include <stdio.h>
#include <sys/stat.h>

/* More than the text of any connection. */
#define UCT_MONARCH_INSPECT_ROOM 2048

static struct {
    pthread_mutex_t setup; /* over the rest; the async thread never takes it */
    pthread_mutex_t lock;  /* over the list; it comes before an iface's */
    ucs_list_link_t ifaces;
    pid_t owner;
    int fd;
} uct_monarch_inspector = {.setup = PTHREAD_MUTEX_INITIALIZER,
                           .lock  = PTHREAD_MUTEX_INITIALIZER};

static void uct_monarch_inspect_number(ucs_string_buffer_t *strb,
                                       const char *name, double value)
{
    ucs_string_buffer_appendf(strb, "%c%s %.3f\n", UCT_MONARCH_INSPECT_NUMBER,
                              name, value);
}

static void
uct_monarch_inspect_flag(ucs_string_buffer_t *strb, const char *name, int value)
{
    ucs_string_buffer_appendf(strb, "%c%s %d\n", UCT_MONARCH_INSPECT_FLAG, name,
                              !!value);
}

static void uct_monarch_inspect_text(ucs_string_buffer_t *strb,
                                     const char *name, const char *value)
{
    ucs_string_buffer_appendf(strb, "%c%s %.*s\n", UCT_MONARCH_INSPECT_TEXT,
                              name, (int)strcspn(value, "\n"), value);
}

static void
uct_monarch_inspect_iface(uct_monarch_iface_t *iface, ucs_string_buffer_t *strb)
{
    char text[UCT_MONARCH_ADDRESS_TEXT];

    ucs_string_buffer_appendf(strb, "iface\n");
    uct_monarch_inspect_text(strb, "transport", iface->inspect.transport);
    uct_monarch_inspect_text(strb, "port", iface->port.name);
    uct_monarch_inspect_text(
            strb, "address",
            uct_monarch_address_str(&iface->port.address, text));
    uct_monarch_inspect_flag(strb, "broken",
                             uct_monarch_iface_is_broken(iface));
    uct_monarch_inspect_flag(strb, "awaits_progress",
                             uct_monarch_iface_needs_attention(iface));
    uct_monarch_inspect_number(strb, "endpoints", ucs_list_length(&iface->eps));
    uct_monarch_inspect_number(strb, "failures", iface->counters.failures);
    uct_monarch_inspect_number(strb, "evictions", iface->counters.evictions);
    if (*iface->report.text != '\0') {
        uct_monarch_inspect_text(strb, "last_error", iface->report.text);
        uct_monarch_inspect_number(strb, "last_error_age_s",
                                   uct_monarch_now() - iface->report.when);
    }
}

/* The data path reads no clock, so time counts from the first look. */
static void
uct_monarch_inspect_load(uct_monarch_conn_t *conn, ucs_string_buffer_t *strb)
{
    int has_pending              = uct_monarch_ep_has_pending(conn->ep);
    uct_monarch_conn_load_t load = {0};
    double now                   = uct_monarch_now();

    conn->iface->conn_ops->get_load(conn, &load);
    if ((conn->seen.when == 0) || (conn->seen.mark != load.mark)) {
        conn->seen.when = now;
        conn->seen.mark = load.mark;
    }

    uct_monarch_inspect_number(strb, "outstanding", load.outstanding);
    uct_monarch_inspect_number(strb, "unsignaled",
                               ucs_min(load.unsignaled, load.outstanding));
    uct_monarch_inspect_flag(strb, "pending", has_pending);
    if ((load.outstanding > 0) || has_pending) {
        uct_monarch_inspect_number(strb, "unchanged_s", now - conn->seen.when);
    }

    if (uct_monarch_conn_is_ready(conn) && (load.credits >= 0)) {
        uct_monarch_inspect_number(strb, "credits", load.credits);
    }
}

/* The owner changes fields meanwhile, so no pointer in those is followed. */
static void
uct_monarch_inspect_conn(uct_monarch_conn_t *conn, ucs_string_buffer_t *strb)
{
    char text[UCT_MONARCH_ADDRESS_TEXT];

    ucs_string_buffer_appendf(strb, "conn\n");
    uct_monarch_inspect_text(strb, "state", uct_monarch_conn_state_name(conn));
    uct_monarch_inspect_text(strb, "role", uct_monarch_conn_role_name(conn));
    if (conn->state == UCT_MONARCH_CONN_IDLE) {
        return;
    }

    uct_monarch_inspect_number(strb, "state_age_s", uct_monarch_conn_age(conn));
    uct_monarch_inspect_number(strb, "resumes", conn->resume.count);
    uct_monarch_inspect_number(strb, "qp", conn->qpn);
    if (conn->peer.port.flags != 0) {
        uct_monarch_inspect_text(
                strb, "peer", uct_monarch_address_str(&conn->peer.port, text));
        uct_monarch_inspect_number(strb, "peer_qp", conn->peer_qpn);
    }

    if (conn->origin.pid != 0) {
        uct_monarch_inspect_text(strb, "peer_host", conn->origin.host);
        uct_monarch_inspect_number(strb, "peer_pid", le32toh(conn->origin.pid));
    }

    if (conn->ep != NULL) {
        uct_monarch_inspect_number(strb, "evictions", conn->evictions);
        uct_monarch_inspect_load(conn, strb);
    }

    if ((conn->failure.status != UCS_OK) ||
        uct_monarch_conn_is_interrupted(conn)) {
        uct_monarch_inspect_text(strb, "error", conn->failure.cause);
    }
}

static void uct_monarch_inspect_page(uct_monarch_iface_t *iface, uint32_t skip,
                                     ucs_string_buffer_t *strb)
{
    uct_monarch_conn_t *conn;

    uct_monarch_iface_lock(iface);
    if (skip == 0) {
        uct_monarch_inspect_iface(iface, strb);
    }

    ucs_list_for_each(conn, &iface->conns, list) {
        if (skip > 0) {
            --skip;
        } else if (ucs_string_buffer_length(strb) + UCT_MONARCH_INSPECT_ROOM <
                   UCT_MONARCH_INSPECT_MAX_ANSWER) {
            uct_monarch_inspect_conn(conn, strb);
        } else {
            break;
        }
    }

    uct_monarch_iface_unlock(iface);
}

static void uct_monarch_inspect_answer(uct_monarch_inspect_request_t request,
                                       ucs_string_buffer_t *strb)
{
    uct_monarch_iface_t *iface;

    pthread_mutex_lock(&uct_monarch_inspector.lock);
    ucs_list_for_each(iface, &uct_monarch_inspector.ifaces, inspect.list) {
        if (request.iface-- == 0) {
            uct_monarch_inspect_page(iface, request.first_conn, strb);
            break;
        }
    }

    pthread_mutex_unlock(&uct_monarch_inspector.lock);
}

static void
uct_monarch_inspect_serve(int fd, ucs_event_set_types_t events, void *arg)
{
    static char answer[UCT_MONARCH_INSPECT_MAX_ANSWER];
    uct_monarch_inspect_request_t request;
    ucs_string_buffer_t strb;
    struct sockaddr_un from;
    struct ucred sender;
    socklen_t length;

    if (uct_monarch_inspect_receive(fd, &request, sizeof(request), &sender,
                                    &from, &length) != sizeof(request)) {
        return;
    }

    ucs_string_buffer_init_fixed(&strb, answer, sizeof(answer));
    if ((sender.uid == 0) || (sender.uid == geteuid())) {
        uct_monarch_inspect_answer(request, &strb);
    } else {
        ucs_string_buffer_appendf(&strb, UCT_MONARCH_INSPECT_DENIED);
    }

    sendto(fd, answer, ucs_string_buffer_length(&strb),
           MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&from, length);
}

ssize_t uct_monarch_inspect_receive(int fd, void *data, size_t size,
                                    struct ucred *sender,
                                    struct sockaddr_un *from,
                                    socklen_t *length_p)
{
    /* The credentials come first, and leave no room for descriptors. */
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(*sender))];
    } control;
    struct iovec iov      = {data, size};
    struct msghdr message = {.msg_name       = from,
                             .msg_namelen    = sizeof(*from),
                             .msg_iov        = &iov,
                             .msg_iovlen     = 1,
                             .msg_control    = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t length        = recvmsg(fd, &message, MSG_DONTWAIT);

    if ((length < 0) || (message.msg_flags & MSG_TRUNC) ||
        (CMSG_FIRSTHDR(&message) == NULL) ||
        (control.header.cmsg_type != SCM_CREDENTIALS)) {
        return -1;
    }

    memcpy(sender, CMSG_DATA(&control.header), sizeof(*sender));
    *length_p = message.msg_namelen;
    return length;
}

/* Containers that share a network have processes of the same number. */
socklen_t uct_monarch_inspect_address(pid_t pid, struct sockaddr_un *address)
{
    struct stat space = {0};

    stat("/proc/self/ns/pid", &space);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                    "monarch/%ju/%d", (uintmax_t)space.st_ino, pid);
}

int uct_monarch_inspect_socket(const struct sockaddr_un *address,
                               socklen_t length)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const int on = 1;

    if ((fd >= 0) &&
        (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) ||
         bind(fd, (const struct sockaddr *)address, length))) {
        close(fd);
        return -1;
    }

    return fd;
}

static int uct_monarch_inspect_listen(void)
{
    struct sockaddr_un address;
    socklen_t length = uct_monarch_inspect_address(getpid(), &address);
    int fd           = uct_monarch_inspect_socket(&address, length);

    if (fd < 0) {
        ucs_debug("monarch_info --pid will not see this process: %m");
    } else if (uct_monarch_async_add(fd, uct_monarch_inspect_serve, NULL) !=
               UCS_OK) {
        close(fd);
        return -1;
    }

    return fd;
}

void uct_monarch_inspect_add(uct_monarch_iface_t *iface)
{
    pthread_mutex_lock(&uct_monarch_inspector.setup);

    /* What a child has inherited stays its parent's. */
    if (uct_monarch_inspector.owner != getpid()) {
        uct_monarch_inspector.owner = getpid();
        uct_monarch_inspector.fd    = -1;
        pthread_mutex_init(&uct_monarch_inspector.lock, NULL);
        ucs_list_head_init(&uct_monarch_inspector.ifaces);
    }

    pthread_mutex_lock(&uct_monarch_inspector.lock);
    ucs_list_add_tail(&uct_monarch_inspector.ifaces, &iface->inspect.list);
    pthread_mutex_unlock(&uct_monarch_inspector.lock);
    if (uct_monarch_inspector.fd < 0) {
        uct_monarch_inspector.fd = uct_monarch_inspect_listen();
    }

    pthread_mutex_unlock(&uct_monarch_inspector.setup);
}

void uct_monarch_inspect_remove(uct_monarch_iface_t *iface)
{
    pthread_mutex_lock(&uct_monarch_inspector.setup);
    if (iface->inspect.list.next != NULL) {
        pthread_mutex_lock(&uct_monarch_inspector.lock);
        ucs_list_del(&iface->inspect.list);
        pthread_mutex_unlock(&uct_monarch_inspector.lock);
        if (ucs_list_is_empty(&uct_monarch_inspector.ifaces) &&
            (uct_monarch_inspector.fd >= 0)) {
            uct_monarch_async_remove(uct_monarch_inspector.fd,
                                     &uct_monarch_inspector.lock);
            close(uct_monarch_inspector.fd);
            uct_monarch_inspector.fd = -1;
        }
    }

    pthread_mutex_unlock(&uct_monarch_inspector.setup);
}
