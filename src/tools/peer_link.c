/* SPDX-License-Identifier: BSD-3-Clause */

#include "peer_link.h"

#include <ucs/sys/sock.h>

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    uint32_t magic;
    uint32_t type;
    uint32_t length;
} link_header_t;

/* An answer is longer by its `length`. */
static const size_t link_sizes[] = {[LINK_HELLO]   = sizeof(link_hello_t),
                                    [LINK_ADDRESS] = sizeof(link_address_t),
                                    [LINK_VERDICT] = sizeof(link_verdict_t),
                                    [LINK_STEP]    = sizeof(link_step_t),
                                    [LINK_ANSWER] =
                                            offsetof(link_answer_t, target),
                                    [LINK_FIGURES] = sizeof(link_figures_t)};

static UCS_F_PRINTF(2, 3) int link_fail(link_t *link, const char *format, ...)
{
    va_list args;

    if (*link->problem == '\0') {
        va_start(args, format);
        vsnprintf(link->problem, sizeof(link->problem), format, args);
        va_end(args);
    }

    return 0;
}

static int link_set(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

/* The time limit of sends is also that of connect. */
static int link_tune(int fd)
{
    const struct timeval limit = {.tv_sec = LINK_TIME_LIMIT};

    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) ||
           link_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

static int link_connect(int fd, const struct addrinfo *address)
{
    return link_tune(fd) || connect(fd, address->ai_addr, address->ai_addrlen);
}

static int link_bind(int fd, const struct addrinfo *address)
{
    return ((address->ai_family == AF_INET6) &&
            link_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
           link_set(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
           bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, 1);
}

/* Returns a socket for the first address of `host` that `use` takes, or -1. */
static int link_open(const char *host, const char *port, const char **cause_p,
                     int (*use)(int, const struct addrinfo *))
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *addresses, *address;
    int fd = -1, error = getaddrinfo(host, port, &hints, &addresses);

    if (error != 0) {
        *cause_p = gai_strerror(error);
        return -1;
    }

    for (address = addresses; (address != NULL) && (fd < 0);
         address = address->ai_next) {
        fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0) {
            *cause_p = strerror(errno);
        } else if (use(fd, address) != 0) {
            *cause_p = strerror((errno == EINPROGRESS) ? ETIMEDOUT : errno);
            close(fd);
            fd = -1;
        }
    }

    freeaddrinfo(addresses);
    return fd;
}

static int link_name_peer(link_t *link)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof(address);

    if (getpeername(link->fd, (struct sockaddr *)&address, &length) != 0) {
        return link_fail(link, "the peer has left: %m");
    }

    ucs_sockaddr_str((struct sockaddr *)&address, link->peer,
                     sizeof(link->peer));
    return 1;
}

int link_listen(link_t *link, const char *address, const char *port)
{
    const char *cause = "";
    char name[LINK_NAME];
    int fd = link_open(address ?: "::", port, &cause, link_bind);

    if ((fd < 0) && (address == NULL)) {
        fd = link_open("0.0.0.0", port, &cause, link_bind);
    }

    link->fd = -1;
    if (fd < 0) {
        return link_fail(link, "cannot listen on %s, port %s: %s",
                         address ?: "this host", port, cause);
    }

    report_progress("listening on %s for one peer",
                    ucs_socket_getname_str(fd, name, sizeof(name)));
    link->fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    if ((link->fd < 0) || (link_tune(link->fd) != 0)) {
        link_fail(link, "cannot accept the peer: %m");
    }

    close(fd);
    return (*link->problem == '\0') && link_name_peer(link);
}

int link_join(link_t *link, const char *host, const char *port)
{
    const char *cause = "";

    link->fd = link_open(host, port, &cause, link_connect);
    return (link->fd >= 0) ? link_name_peer(link) :
                             link_fail(link, "cannot reach %s, port %s: %s",
                                       host, port, cause);
}

void link_close(link_t *link)
{
    if (link->fd >= 0) {
        close(link->fd);
    }
}

static int link_write(link_t *link, const void *data, size_t length, int flags)
{
    ssize_t sent;

    while ((length > 0) && (*link->problem == '\0')) {
        sent = send(link->fd, data, length, flags | MSG_NOSIGNAL);
        if (sent >= 0) {
            data = UCS_PTR_BYTE_OFFSET(data, sent);
            length -= sent;
        } else if (errno != EINTR) {
            link_fail(link, "the peer has left: %m");
        }
    }

    return *link->problem == '\0';
}

int link_send(link_t *link, link_type_t type, const void *body)
{
    link_header_t header = {LINK_MAGIC, type, link_sizes[type]};

    if (type == LINK_ANSWER) {
        header.length += ((const link_answer_t *)body)->length;
    }

    return link_write(link, &header, sizeof(header), MSG_MORE) &&
           link_write(link, body, header.length, 0);
}

static int link_poll(link_t *link, double deadline, int milliseconds)
{
    struct pollfd event = {.fd = link->fd, .events = POLLIN};

    if (poll(&event, 1, milliseconds) > 0) {
        return 1;
    }

    return (uct_monarch_now() > deadline) &&
           link_fail(link, "the peer has been silent for %d s",
                     LINK_TIME_LIMIT);
}

int link_has_news(link_t *link, double deadline)
{
    return link_poll(link, deadline, 0) || (*link->problem != '\0');
}

static int link_read(link_t *link, void *data, size_t length, double deadline)
{
    ssize_t got;

    while ((length > 0) && (*link->problem == '\0')) {
        if (!link_poll(link, deadline, 100)) {
            continue;
        }

        got = recv(link->fd, data, length, 0);
        if (got <= 0) {
            return link_fail(link, "the peer has left");
        }

        data = UCS_PTR_BYTE_OFFSET(data, got);
        length -= got;
    }

    return *link->problem == '\0';
}

#define link_make_plain(_text) report_make_plain(_text, sizeof(_text))

static int link_is_status(int32_t status)
{
    return (status <= UCS_OK) && (status > UCS_ERR_LAST);
}

static int link_check_hello(link_hello_t *hello)
{
    info_port_t *port;

    link_make_plain(hello->host);
    link_make_plain(hello->version);
    for (port = hello->ports; port < hello->ports + LINK_MAX_PORTS; ++port) {
        link_make_plain(port->name);
        link_make_plain(port->path);
    }

    return hello->num_ports <= LINK_MAX_PORTS;
}

static int link_check(link_message_t *message, size_t extra)
{
    switch (message->type) {
    case LINK_HELLO:
        return link_check_hello(&message->hello);
    case LINK_VERDICT:
        link_make_plain(message->verdict.problem);
        return link_is_status(message->verdict.status);
    case LINK_STEP:
        return (message->step.step < TRIAL_STEP_LAST) &&
               (message->step.length <= TRIAL_MAX_LENGTH);
    case LINK_ANSWER:
        return link_is_status(message->answer.status) &&
               (message->answer.length == extra);
    default:
        return 1;
    }
}

int link_receive(link_t *link, unsigned types)
{
    double deadline      = uct_monarch_now() + LINK_TIME_LIMIT;
    link_header_t header = {0};
    size_t extra;

    if (!link_read(link, &header, sizeof(header), deadline)) {
        return 0;
    } else if (header.magic != LINK_MAGIC) {
        return link_fail(link, "the peer is no monarch_info of this version");
    } else if ((header.type >= LINK_TYPE_LAST) ||
               !(types & UCS_BIT(header.type))) {
        return link_fail(link, "the peer sent a message out of turn");
    }

    link->in.type = header.type;
    extra         = header.length - link_sizes[header.type];
    if ((extra > ((header.type == LINK_ANSWER) ? TRIAL_AREA : 0)) ||
        !link_read(link, &link->in.answer, header.length, deadline) ||
        !link_check(&link->in, extra)) {
        return link_fail(link, "the peer sent a malformed message");
    }

    return 1;
}
