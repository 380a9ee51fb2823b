/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/notifier.h"
#include "device/error.h"

#include <sys/eventfd.h>

/* One event at a time, so that the thread's other descriptors get a turn. */
static void
uct_monarch_notifier_on_event(int fd, ucs_event_set_types_t events, void *arg)
{
    uct_monarch_cq_listener_t *listener;
    struct ibv_cq *cq;

    if (ibv_get_cq_event(arg, &cq, (void **)&listener) != 0) {
        uct_monarch_async_drained(fd);
        return;
    }

    __atomic_load_n(&listener->on_completion, __ATOMIC_ACQUIRE)(listener);
    ibv_ack_cq_events(cq, 1);
}

static ucs_status_t uct_monarch_notifier_create(uct_monarch_device_t *device)
{
    struct ibv_comp_channel *channel;
    ucs_status_t status;
    int fd;

    fd = eventfd(1, EFD_CLOEXEC);
    if (fd < 0) {
        return uct_monarch_call_failed(device, "eventfd");
    }

    channel = ibv_create_comp_channel(device->context);
    status =
            (channel == NULL) ?
                    uct_monarch_call_failed(device, "ibv_create_comp_channel") :
                    uct_monarch_async_add(channel->fd,
                                          uct_monarch_notifier_on_event,
                                          channel);
    if (status != UCS_OK) {
        uct_monarch_destroy(device, ibv_destroy_comp_channel, channel);
        close(fd);
        return status;
    }

    device->notifier.channel  = channel;
    device->notifier.ready_fd = fd;
    return UCS_OK;
}

ucs_status_t uct_monarch_notifier_open(uct_monarch_device_t *device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    ucs_status_t status         = UCS_OK;

    pthread_mutex_lock(&lock);
    if (device->notifier.channel == NULL) {
        status = uct_monarch_notifier_create(device);
    }

    pthread_mutex_unlock(&lock);
    return status;
}

void uct_monarch_notifier_close(uct_monarch_device_t *device)
{
    if (device->notifier.channel != NULL) {
        uct_monarch_async_remove(device->notifier.channel->fd, &device->lock);
        uct_monarch_destroy(device, ibv_destroy_comp_channel,
                            device->notifier.channel);
        close(device->notifier.ready_fd);
    }
}
