/* SPDX-License-Identifier: BSD-3-Clause */

/* Pools of registered buffers. */

#ifndef UCT_MONARCH_BASE_POOL_H_
#define UCT_MONARCH_BASE_POOL_H_

#include "md/md.h"
#include "ucx/queue.h"

#include <ucs/datastruct/mpool.h>

typedef struct uct_monarch_pool uct_monarch_pool_t;

/* The head of every element. */
typedef struct uct_monarch_buffer {
    ucs_queue_elem_t link;
    uct_monarch_pool_t *pool;
    uint32_t lkey;
} uct_monarch_buffer_t;

typedef struct {
    const char *name;
    size_t size; /* of an element, with its head */
    size_t alignment;
    size_t align_offset;
    unsigned grow; /* elements in a chunk */
    unsigned max;
} uct_monarch_pool_params_t;

/*
 * The data path takes from and returns to `free`, with no call and no lock.
 * Behind it is a UCS pool, which the async thread may use too.
 */
struct uct_monarch_pool {
    uct_monarch_buffer_t *free;
    uct_base_iface_t *iface;
    pthread_mutex_t lock;
    ucs_mpool_t mpool;
    double retry_at; /* no growth before this, as the last one failed */
    int is_open;     /* from now on, a failure to grow is no error */
};

/* The pool starts with `count` elements, or its most. */
ucs_status_t
uct_monarch_pool_init(uct_monarch_pool_t *pool, uct_base_iface_t *iface,
                      const uct_monarch_pool_params_t *params, unsigned count);

/* Frees the elements that are in use as well. A zeroed pool is left alone. */
void uct_monarch_pool_cleanup(uct_monarch_pool_t *pool);

/* A UCS pool of objects that the NIC never sees. */
ucs_status_t uct_monarch_heap_pool_init(ucs_mpool_t *mpool, const char *name,
                                        size_t size, unsigned grow,
                                        unsigned max);

/* For any thread. */
uct_monarch_buffer_t *uct_monarch_pool_get_shared(uct_monarch_pool_t *pool);
void uct_monarch_pool_put_shared(uct_monarch_buffer_t *buffer);

static UCS_F_ALWAYS_INLINE void
uct_monarch_pool_put(uct_monarch_buffer_t *buffer)
{
    uct_monarch_pool_t *pool = buffer->pool;

    buffer->link.next = (ucs_queue_elem_t *)pool->free;
    pool->free        = buffer;
}

/* Returns whether uct_monarch_pool_take will find an element. */
static inline int uct_monarch_pool_fill(uct_monarch_pool_t *pool)
{
    if (pool->free == NULL) {
        pool->free = uct_monarch_pool_get_shared(pool);
    }

    return pool->free != NULL;
}

static UCS_F_ALWAYS_INLINE uct_monarch_buffer_t *
uct_monarch_pool_take(uct_monarch_pool_t *pool)
{
    uct_monarch_buffer_t *buffer = pool->free;

    pool->free = (uct_monarch_buffer_t *)buffer->link.next;
    return buffer;
}

static inline uct_monarch_buffer_t *
uct_monarch_pool_get(uct_monarch_pool_t *pool)
{
    return uct_monarch_pool_fill(pool) ? uct_monarch_pool_take(pool) : NULL;
}

#endif
