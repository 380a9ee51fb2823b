/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/device.h"
#include "device/connectx.h"
#include "device/error.h"
#include "device/smi.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#define UCT_MONARCH_VENDOR_SOFT_ROCE 0xffffff

uct_monarch_obstacle_t
uct_monarch_device_obstacle(const struct ibv_device *device)
{
    char path[PATH_MAX];

    if (device->transport_type == IBV_TRANSPORT_IWARP) {
        return UCT_MONARCH_OBSTACLE_IWARP;
    } else if (uct_monarch_device_is_smi(device)) {
        return UCT_MONARCH_OBSTACLE_SMI;
    } else if (strlen(device->name) >= UCT_MD_NAME_MAX) {
        return UCT_MONARCH_OBSTACLE_NAME;
    }

    /* A container often sees more devices than it was given. */
    snprintf(path, sizeof(path), UCT_MONARCH_DEVICE_NODES "/%s",
             device->dev_name);
    return (access(path, R_OK | W_OK) == 0) ? UCT_MONARCH_OBSTACLE_NONE :
                                              UCT_MONARCH_OBSTACLE_ACCESS;
}

ucs_status_t
uct_monarch_device_list(uct_md_resource_desc_t **resources_p, unsigned *count_p)
{
    uct_md_resource_desc_t *resources;
    struct ibv_device **devices;
    int i, total;

    *resources_p = NULL;
    *count_p     = 0;

    devices = ibv_get_device_list(&total);
    if (devices == NULL) {
        ucs_debug("no RDMA devices: %m");
        return UCS_OK;
    }

    resources = ucs_calloc(total + 1, sizeof(*resources), "monarch devices");
    for (i = 0; (resources != NULL) && (i < total); ++i) {
        if (uct_monarch_device_obstacle(devices[i]) ==
            UCT_MONARCH_OBSTACLE_NONE) {
            ucs_strncpy_safe(resources[(*count_p)++].md_name, devices[i]->name,
                             sizeof(resources->md_name));
        }
    }

    ibv_free_device_list(devices);
    *resources_p = resources;
    return (resources == NULL) ? UCS_ERR_NO_MEMORY : UCS_OK;
}

static uct_monarch_listener_t *
uct_monarch_device_event_listener(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        return event->element.qp->qp_context;
    case IBV_EVENT_CQ_ERR:
        return event->element.cq->cq_context;
    case IBV_EVENT_SRQ_ERR:
        return event->element.srq->srq_context;
    default:
        return NULL;
    }
}

/* The descriptor of a device that was removed stays readable for ever. */
void uct_monarch_async_drained(int fd)
{
    if (errno == EIO) {
        ucs_async_modify_handler(fd, UCS_EVENT_SET_EDGE_TRIGGERED);
    }
}

static void
uct_monarch_device_on_event(int fd, ucs_event_set_types_t events, void *arg)
{
    uct_monarch_device_t *device = arg;
    uct_monarch_listener_t *listener;
    uct_monarch_watcher_t *watcher;
    struct ibv_async_event event;

    while (ibv_get_async_event(device->context, &event) == 0) {
        ucs_debug("%s: %s", device->name, ibv_event_type_str(event.event_type));

        listener = uct_monarch_device_event_listener(&event);
        if (listener != NULL) {
            __atomic_load_n(&listener->cb, __ATOMIC_ACQUIRE)(listener,
                                                             event.event_type);
        } else if (event.event_type == IBV_EVENT_DEVICE_FATAL) {
            pthread_mutex_lock(&device->lock);
            ucs_list_for_each(watcher, &device->watchers, list) {
                watcher->listener.cb(&watcher->listener, event.event_type);
            }
            pthread_mutex_unlock(&device->lock);
        }

        ibv_ack_async_event(&event);
    }

    uct_monarch_async_drained(fd);
}

ucs_status_t uct_monarch_async_add(int fd, ucs_async_event_cb_t cb, void *arg)
{
    if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) {
        ucs_error("cannot make descriptor %d non-blocking: %m", fd);
        return UCS_ERR_IO_ERROR;
    }

    return ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK, fd,
                                       UCS_EVENT_SET_EVREAD, cb, arg, NULL);
}

void uct_monarch_async_remove(int fd, pthread_mutex_t *lock)
{
    ucs_async_remove_handler(fd, 1);

    /* UCS waits for a running handler by polling, which orders no memory. */
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
}

void uct_monarch_device_read(const uct_monarch_device_t *device,
                             const char *file, char *text, size_t size)
{
    if (ucs_read_file(text, size, 1, "%s/%s",
                      device->context->device->ibdev_path, file) < 0) {
        *text = '\0';
    }
}

/* sysfs gives the mask in hexadecimal, with commas, highest CPU first. */
static void uct_monarch_device_read_cpus(uct_monarch_device_t *device,
                                         const char *directory)
{
    char path[PATH_MAX + 16], text[1024];
    unsigned cpu = 0, digit, bit;
    ssize_t length;
    int fd;

    memset(&device->local_cpus, 0xff, sizeof(device->local_cpus));
    snprintf(path, sizeof(path), "%s/local_cpus", directory);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return;
    }

    length = read(fd, text, sizeof(text));
    close(fd);
    if (length > 0) {
        UCS_CPU_ZERO(&device->local_cpus);
    }

    while (length-- > 0) {
        if (isxdigit(text[length])) {
            digit = isdigit(text[length]) ? (text[length] - '0') :
                                            (tolower(text[length]) - 'a' + 10);
            ucs_for_each_bit(bit, digit) {
                UCS_CPU_SET(cpu + bit, &device->local_cpus);
            }
            cpu += 4;
        }
    }
}

static void uct_monarch_device_locate(uct_monarch_device_t *device)
{
    const char *class_path = device->context->device->ibdev_path;
    char buffer[PATH_MAX];
    const char *path;

    path                  = ucs_topo_resolve_sysfs_path(class_path, buffer);
    device->sys_dev       = ucs_topo_get_sysfs_dev(device->name, path, 20);
    device->pci_bandwidth = ucs_topo_get_pci_bw(device->name, path);
    uct_monarch_device_read_cpus(device, (path != NULL) ? path : class_path);
}

/* A device that is closed to this process is no error: others may be open. */
static ucs_status_t
uct_monarch_device_open_context(uct_monarch_device_t *device)
{
    struct ibv_device **devices = ibv_get_device_list(NULL), **entry = devices;
    ucs_status_t status = UCS_ERR_NO_DEVICE;

    while ((entry != NULL) && (*entry != NULL) &&
           (strcmp((*entry)->name, device->name) != 0)) {
        ++entry;
    }

    /* libibverbs hides why a device is not in its list. */
    if ((entry == NULL) || (*entry == NULL)) {
        ucs_error(
                "%s: the device is gone, or there are too many open files (see 'ulimit -n')",
                device->name);
    } else if ((device->context = ibv_open_device(*entry)) != NULL) {
        status = UCS_OK;
    } else if (uct_monarch_errno_is_shortage(errno)) {
        status = uct_monarch_call_failed(device, "ibv_open_device");
    } else {
        ucs_diag("%s: cannot open the device: %m", device->name);
    }

    if (devices != NULL) {
        ibv_free_device_list(devices);
    }

    return status;
}

ucs_status_t
uct_monarch_device_open(uct_monarch_device_t *device, const char *name)
{
    ucs_status_t status;

    /* Before Linux 5.12, a fork takes registered pages from under the NIC. */
    if ((ibv_is_fork_initialized() == IBV_FORK_DISABLED) &&
        (ibv_fork_init() != 0)) {
        ucs_diag("%s: memory was registered before ibv_fork_init, so this "
                 "process must not fork",
                 name);
    }

    memset(device, 0, sizeof(*device));
    ucs_strncpy_safe(device->name, name, sizeof(device->name));
    device->owner = getpid();
    status        = uct_monarch_device_open_context(device);
    if (status != UCS_OK) {
        return status;
    }

    errno = ibv_query_device_ex(device->context, NULL, &device->attr_ex);
    if (errno != 0) {
        status = uct_monarch_call_failed(device, "ibv_query_device_ex");
        goto err_close;
    }

    device->attr = device->attr_ex.orig_attr;

    /* Nothing but its vendor id tells Soft-RoCE apart. */
    if (device->attr.vendor_id == UCT_MONARCH_VENDOR_SOFT_ROCE) {
        device->quirks = UCT_MONARCH_QUIRK_LONG_READ |
                         UCT_MONARCH_QUIRK_EMPTY_WRITE |
                         UCT_MONARCH_QUIRK_FENCE | UCT_MONARCH_QUIRK_LAST_WQE |
                         UCT_MONARCH_QUIRK_REPEAT;
    }

    uct_monarch_device_locate(device);
    uct_monarch_connectx_query(device);
    pthread_mutex_init(&device->lock, NULL);
    ucs_list_head_init(&device->watchers);

    status = uct_monarch_async_add(device->context->async_fd,
                                   uct_monarch_device_on_event, device);
    if (status != UCS_OK) {
        goto err_close;
    }

    return UCS_OK;

err_close:
    ibv_close_device(device->context);
    return status;
}

void uct_monarch_device_close(uct_monarch_device_t *device)
{
    uct_monarch_async_remove(device->context->async_fd, &device->lock);
    pthread_mutex_destroy(&device->lock);
    ibv_close_device(device->context);
}

void uct_monarch_device_watch(uct_monarch_device_t *device,
                              uct_monarch_watcher_t *watcher)
{
    pthread_mutex_lock(&device->lock);
    ucs_list_add_tail(&device->watchers, &watcher->list);
    pthread_mutex_unlock(&device->lock);
}

void uct_monarch_device_unwatch(uct_monarch_device_t *device,
                                uct_monarch_watcher_t *watcher)
{
    pthread_mutex_lock(&device->lock);
    ucs_list_del(&watcher->list);
    pthread_mutex_unlock(&device->lock);
}
