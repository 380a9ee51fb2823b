/* SPDX-License-Identifier: BSD-3-Clause */

#include "events.h"
#include "engine.h"
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* The kernel charges a socket far more than 128 bytes for each message. */
#define SOCKET_BUFFER (128 * 1024)
#define MAX_QUEUED    (2 * SOCKET_BUFFER / 128)

int event_file_open(event_file_t *file)
{
    int size = SOCKET_BUFFER, fds[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
        return errno;
    }

    setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
    file->read_fd  = fds[0];
    file->write_fd = fds[1];
    file->user_fd  = fcntl(fds[0], F_DUPFD_CLOEXEC, 0);
    if (file->user_fd < 0) {
        event_file_close(file);
        return EMFILE;
    }
    return 0;
}

void event_file_close(event_file_t *file)
{
    close(file->read_fd);
    close(file->write_fd);
}

static bool put(const event_file_t *file, const void *event, size_t size)
{
    return send(file->write_fd, event, size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

void events_raise(object_t *object, event_source_t *source,
                  enum ibv_event_type type)
{
    if (source->pending == 0) {
        source->since = fabric_time();
    }
    source->pending |= 1u << type;
    process_kick(&fabric->processes[object->process]);
}

/* A port that went down and up, or up and down, ends in its present state. */
static enum ibv_event_type next_event(const config_t *config, uint32_t pending)
{
    if ((pending & (1u << IBV_EVENT_PORT_ERR)) && (config->port == PORT_UP)) {
        return IBV_EVENT_PORT_ERR;
    }
    return __builtin_ctz(pending);
}

unsigned events_deliver(const object_t *object, event_source_t *source)
{
    const config_t *config = &fabric->options.device[object->device];
    unsigned count         = 0;

    while ((source->pending != 0) &&
           engine_is_due(config->late_events, source->since)) {
        struct ib_uverbs_async_event_desc event = {
                .element    = source->cookie,
                .event_type = next_event(config, source->pending)};

        if (!put(&fabric->contexts[object->context].async_file, &event,
                 sizeof(event))) {
            break;
        }

        source->pending &= ~(1u << event.event_type);
        ++source->sent;
        ++fabric->counters[object->device].async_events;
        ++count;
    }
    return count;
}

bool events_notify(cq_t *cq)
{
    struct ib_uverbs_comp_event_desc event = {.cq_handle = cq->events.cookie};

    if (!put(&fabric->channels[cq->channel].file, &event, sizeof(event))) {
        return false;
    }

    ++cq->notifications;
    ++COUNTERS(cq)->comp_events;
    return true;
}

/* Both kinds of event start with the cookie. */
static uint32_t
withdraw(const event_file_t *file, size_t size, uint64_t cookie, uint32_t sent)
{
    static struct ib_uverbs_async_event_desc kept[MAX_QUEUED];
    unsigned count = 0;

    if (sent == 0) {
        return 0;
    }

    while ((count < MAX_QUEUED) &&
           (recv(file->read_fd, &kept[count], size, MSG_DONTWAIT) > 0)) {
        if (kept[count].element == cookie) {
            --sent;
        } else {
            ++count;
        }
    }

    for (unsigned i = 0; i < count; ++i) {
        put(file, &kept[i], size);
    }
    return sent;
}

uint32_t events_withdraw(const object_t *object, const event_source_t *source)
{
    return withdraw(&fabric->contexts[object->context].async_file,
                    sizeof(struct ib_uverbs_async_event_desc), source->cookie,
                    source->sent);
}

uint32_t events_withdraw_notifications(const cq_t *cq)
{
    return withdraw(&fabric->channels[cq->channel].file,
                    sizeof(struct ib_uverbs_comp_event_desc), cq->events.cookie,
                    cq->notifications);
}
