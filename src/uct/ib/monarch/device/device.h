/* SPDX-License-Identifier: BSD-3-Clause */

/* An open RDMA device and its asynchronous events. */

#ifndef UCT_MONARCH_DEVICE_DEVICE_H_
#define UCT_MONARCH_DEVICE_DEVICE_H_

#include "ucx/util.h"

#include <ucs/async/async_fwd.h>

#include <infiniband/verbs.h>
#include <pthread.h>
#include <unistd.h>

#define UCT_MONARCH_DEVICE_NODES "/dev/infiniband"

typedef struct uct_monarch_listener uct_monarch_listener_t;

/*
 * Hears events on the async thread. It is the context of a QP, CQ or SRQ, whose
 * destruction waits for the callback: do not destroy one under a lock that the
 * callback takes.
 */
struct uct_monarch_listener {
    void (*cb)(uct_monarch_listener_t *listener, enum ibv_event_type event);
};

/* Hears that the whole device has failed. */
typedef struct {
    uct_monarch_listener_t listener;
    ucs_list_link_t list;
} uct_monarch_watcher_t;

/* What libibverbs does not tell of a device. */
typedef struct {
    int may_reorder; /* it can place writes out of order, even if not asked */
    int reorders_messages; /* it can do so with messages too */
    int has_ooo;           /* a queue pair can ask for both */
    int has_relaxed;       /* PCI ordering */
    int lacks_strict;      /* a region must have relaxed ordering */
    unsigned num_links; /* of its bond: 1 without one, 0 if it does not say */
} uct_monarch_device_features_t;

/* Where a device departs from what InfiniBand specifies. */
enum {
    /* It fails at repeating a read of more than one packet. */
    UCT_MONARCH_QUIRK_LONG_READ = UCS_BIT(0),
    /* After a write of no bytes, it refuses to repeat an earlier read. */
    UCT_MONARCH_QUIRK_EMPTY_WRITE = UCS_BIT(1),
    /* A fenced request that it repeats waits for later reads: for ever. */
    UCT_MONARCH_QUIRK_FENCE = UCS_BIT(2),
    /* It may not report a stopped queue pair's last receive. */
    UCT_MONARCH_QUIRK_LAST_WQE = UCS_BIT(3),
    /* The answer to a repeated write can end a later read, without its data. */
    UCT_MONARCH_QUIRK_REPEAT = UCS_BIT(4)
};

typedef struct {
    struct ibv_context *context;
    struct ibv_device_attr_ex attr_ex;
    struct ibv_device_attr attr;
    uct_monarch_device_features_t features;
    char name[IBV_SYSFS_NAME_MAX];
    ucs_sys_device_t sys_dev;
    double pci_bandwidth;
    ucs_cpu_set_t local_cpus;
    unsigned quirks;
    pid_t owner;
    int said_memlock; /* the locked-memory message was logged */
    pthread_mutex_t lock;
    ucs_list_link_t watchers;

    struct {
        struct ibv_comp_channel *channel; /* the async thread serves it */
        int ready_fd;                     /* is always readable */
    } notifier;
} uct_monarch_device_t;

/* Why a device is passed over. */
typedef enum {
    UCT_MONARCH_OBSTACLE_NONE,
    UCT_MONARCH_OBSTACLE_IWARP,
    UCT_MONARCH_OBSTACLE_SMI,
    UCT_MONARCH_OBSTACLE_NAME, /* too long for UCX */
    UCT_MONARCH_OBSTACLE_ACCESS
} uct_monarch_obstacle_t;

uct_monarch_obstacle_t
uct_monarch_device_obstacle(const struct ibv_device *device);

/* Lists the devices that have no obstacle. */
ucs_status_t uct_monarch_device_list(uct_md_resource_desc_t **resources_p,
                                     unsigned *count_p);

ucs_status_t
uct_monarch_device_open(uct_monarch_device_t *device, const char *name);

/* The start of a file in its sysfs directory, or "" if there is none. */
void uct_monarch_device_read(const uct_monarch_device_t *device,
                             const char *file, char *text, size_t size);

void uct_monarch_device_close(uct_monarch_device_t *device);

void uct_monarch_device_watch(uct_monarch_device_t *device,
                              uct_monarch_watcher_t *watcher);

void uct_monarch_device_unwatch(uct_monarch_device_t *device,
                                uct_monarch_watcher_t *watcher);

/* Whether its 64-bit add and compare-swap are atomic to the processor too. */
static inline int
uct_monarch_device_has_cpu_atomics(const uct_monarch_device_t *device)
{
    const struct ibv_pci_atomic_caps *pci = &device->attr_ex.pci_atomic_caps;

    return (device->attr.atomic_cap == IBV_ATOMIC_GLOB) ||
           (pci->fetch_add & pci->compare_swap &
            IBV_PCI_ATOMIC_OPERATION_8_BYTE_SIZE_SUP);
}

/* A forked child shares the kernel's objects, and must not tear them down. */
static inline int
uct_monarch_device_is_inherited(const uct_monarch_device_t *device)
{
    return device->owner != getpid();
}

/* Makes a descriptor non-blocking and serves it on the async thread. */
ucs_status_t uct_monarch_async_add(int fd, ucs_async_event_cb_t cb, void *arg);

/* For a handler whose descriptor had nothing to read, with its errno. */
void uct_monarch_async_drained(int fd);

/*
 * Returns once the handler, which takes `lock`, has run for the last time.
 */
void uct_monarch_async_remove(int fd, pthread_mutex_t *lock);

/* Makes what has been written so far visible to the callback's thread. */
static inline void
uct_monarch_listener_publish(uct_monarch_listener_t *listener,
                             __typeof__(listener->cb) cb)
{
    __atomic_store_n(&listener->cb, cb, __ATOMIC_RELEASE);
}

#endif
