/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/ah.h"
#include "device/error.h"
#include "ucx/queue.h"

#include <ucs/algorithm/crc.h>

/*
 * On RoCE the kernel waits about a second for a host that does not answer ARP.
 * So a failure that was slow is cached too. Both times are in seconds.
 */
#define UCT_MONARCH_AH_SLOW             0.1
#define UCT_MONARCH_AH_FAILURE_LIFETIME 3.0

#define uct_monarch_ah_hash(_attr) ucs_crc32(0, _attr, sizeof(*(_attr)))
#define uct_monarch_ah_equal(_a, _b) \
    (!memcmp((const char *)(_a), (const char *)(_b), sizeof(*(_a))))

KHASH_IMPL(uct_monarch_ahs, const struct ibv_ah_attr *, uct_monarch_ah_t *, 1,
           uct_monarch_ah_hash, uct_monarch_ah_equal)

void uct_monarch_ah_cache_init(uct_monarch_ah_cache_t *cache,
                               uct_monarch_device_t *device, struct ibv_pd *pd)
{
    cache->device = device;
    cache->pd     = pd;
    pthread_mutex_init(&cache->driver_lock, NULL);
    pthread_mutex_init(&cache->lock, NULL);
    kh_init_inplace(uct_monarch_ahs, &cache->table);
    ucs_list_head_init(&cache->by_age);
}

void uct_monarch_ah_cache_cleanup(uct_monarch_ah_cache_t *cache)
{
    uct_monarch_ah_cache_trim(cache, INFINITY);
    ucs_assert(kh_size(&cache->table) == 0);
    kh_destroy_inplace(uct_monarch_ahs, &cache->table);
    pthread_mutex_destroy(&cache->lock);
    pthread_mutex_destroy(&cache->driver_lock);
}

static void
uct_monarch_ah_destroy(uct_monarch_ah_cache_t *cache, uct_monarch_ah_t *ah)
{
    if (ah->verbs != NULL) {
        uct_monarch_destroyed(cache->device, "ibv_destroy_ah",
                              ibv_destroy_ah(ah->verbs));
    }

    ucs_free(ah);
}

static uct_monarch_ah_t *uct_monarch_ah_find(uct_monarch_ah_cache_t *cache,
                                             const struct ibv_ah_attr *attr)
{
    uct_monarch_ah_t *ah = NULL;
    khiter_t iter;

    pthread_mutex_lock(&cache->lock);
    iter = kh_get(uct_monarch_ahs, &cache->table, attr);
    if (iter != kh_end(&cache->table)) {
        ah = kh_value(&cache->table, iter);
        ++ah->refcount;
    }

    pthread_mutex_unlock(&cache->lock);
    return ah;
}

static uct_monarch_ah_t *uct_monarch_ah_create(uct_monarch_ah_cache_t *cache,
                                               const struct ibv_ah_attr *attr)
{
    uct_monarch_ah_t *ah = ucs_calloc(1, sizeof(*ah), "monarch_ah");
    double start         = uct_monarch_now();
    khiter_t iter;
    int result;

    if (ah == NULL) {
        return NULL;
    }

    memcpy(&ah->attr, attr, sizeof(*attr));
    ah->refcount = 1;
    ah->expires  = start + UCT_MONARCH_AH_LIFETIME;
    ah->verbs    = ibv_create_ah(cache->pd, &ah->attr);
    if (ah->verbs == NULL) {
        ucs_debug("%s: ibv_create_ah failed: %m", cache->device->name);
        if (uct_monarch_now() < start + UCT_MONARCH_AH_SLOW) {
            ucs_free(ah);
            return NULL;
        }

        ah->expires = start + UCT_MONARCH_AH_FAILURE_LIFETIME;
    }

    pthread_mutex_lock(&cache->lock);
    iter = kh_put(uct_monarch_ahs, &cache->table, &ah->attr, &result);
    if (result != UCS_KH_PUT_FAILED) {
        kh_value(&cache->table, iter) = ah;
        ucs_list_add_tail(&cache->by_age, &ah->list);
    }

    pthread_mutex_unlock(&cache->lock);
    if (result == UCS_KH_PUT_FAILED) {
        uct_monarch_ah_destroy(cache, ah);
        errno = ENOMEM;
        return NULL;
    }

    return ah;
}

uct_monarch_ah_t *uct_monarch_ah_get(uct_monarch_ah_cache_t *cache,
                                     const struct ibv_ah_attr *attr)
{
    uct_monarch_ah_t *ah;

    pthread_mutex_lock(&cache->driver_lock);
    ah = uct_monarch_ah_find(cache, attr);
    if (ah == NULL) {
        ah = uct_monarch_ah_create(cache, attr);
    }

    pthread_mutex_unlock(&cache->driver_lock);
    if ((ah != NULL) && (ah->verbs == NULL)) {
        uct_monarch_ah_put(cache, ah);
        errno = EHOSTUNREACH;
        return NULL;
    }

    return ah;
}

void uct_monarch_ah_hold(uct_monarch_ah_cache_t *cache, uct_monarch_ah_t *ah)
{
    pthread_mutex_lock(&cache->lock);
    ucs_assert(ah->refcount > 0);
    ++ah->refcount;
    pthread_mutex_unlock(&cache->lock);
}

void uct_monarch_ah_put(uct_monarch_ah_cache_t *cache, uct_monarch_ah_t *ah)
{
    pthread_mutex_lock(&cache->lock);
    ucs_assert(ah->refcount > 0);
    if ((--ah->refcount == 0) && ucs_list_is_empty(&ah->list)) {
        ucs_list_add_head(&cache->by_age, &ah->list);
    }

    pthread_mutex_unlock(&cache->lock);
}

double uct_monarch_ah_cache_trim(uct_monarch_ah_cache_t *cache, double now)
{
    double next = INFINITY;
    uct_monarch_ah_t *ah;

    pthread_mutex_lock(&cache->driver_lock);
    pthread_mutex_lock(&cache->lock);
    while (!ucs_list_is_empty(&cache->by_age)) {
        ah = ucs_list_head(&cache->by_age, uct_monarch_ah_t, list);
        if (ah->expires > now) {
            next = ah->expires;
            break;
        }

        uct_monarch_list_unlink(&ah->list);
        if (ah->refcount > 0) {
            continue;
        }

        kh_del(uct_monarch_ahs, &cache->table,
               kh_get(uct_monarch_ahs, &cache->table, &ah->attr));
        pthread_mutex_unlock(&cache->lock);
        uct_monarch_ah_destroy(cache, ah);
        pthread_mutex_lock(&cache->lock);
    }

    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_unlock(&cache->driver_lock);
    return next;
}
