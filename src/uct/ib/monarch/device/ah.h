/* SPDX-License-Identifier: BSD-3-Clause */

/* The address handles of a protection domain, shared and cached. */

#ifndef UCT_MONARCH_DEVICE_AH_H_
#define UCT_MONARCH_DEVICE_AH_H_

#include "device/device.h"

#include <ucs/datastruct/khash.h>

/* A RoCE handle holds the next hop's MAC address, which can change. Seconds. */
#define UCT_MONARCH_AH_LIFETIME 1.0

typedef struct {
    struct ibv_ah *verbs; /* NULL if the entry only remembers a failure */
    struct ibv_ah_attr attr;
    unsigned refcount;
    double expires;
    ucs_list_link_t list; /* linked to itself if it has expired while in use */
} uct_monarch_ah_t;

KHASH_TYPE(uct_monarch_ahs, const struct ibv_ah_attr *, uct_monarch_ah_t *)

typedef struct {
    uct_monarch_device_t *device;
    struct ibv_pd *pd;
    pthread_mutex_t driver_lock; /* a destination never has two handles */
    pthread_mutex_t lock;        /* over the rest; held for no driver call */
    khash_t(uct_monarch_ahs) table;
    ucs_list_link_t by_age; /* oldest first, however lately they were used */
} uct_monarch_ah_cache_t;

void uct_monarch_ah_cache_init(uct_monarch_ah_cache_t *cache,
                               uct_monarch_device_t *device, struct ibv_pd *pd);
void uct_monarch_ah_cache_cleanup(uct_monarch_ah_cache_t *cache);

/*
 * May block for a second on RoCE. Returns NULL and sets errno. The padding of
 * `attr` must be zero.
 */
uct_monarch_ah_t *uct_monarch_ah_get(uct_monarch_ah_cache_t *cache,
                                     const struct ibv_ah_attr *attr);

/* These two call no driver. */
void uct_monarch_ah_hold(uct_monarch_ah_cache_t *cache, uct_monarch_ah_t *ah);
void uct_monarch_ah_put(uct_monarch_ah_cache_t *cache, uct_monarch_ah_t *ah);

/* Destroys unused handles that expire by `now`. Returns the next expiry. */
double uct_monarch_ah_cache_trim(uct_monarch_ah_cache_t *cache, double now);

#endif
