/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/pool.h"
#include "device/error.h"

/* Seconds between attempts to grow once the locked-memory limit is reached. */
#define UCT_MONARCH_POOL_RETRY 1.0

typedef struct {
    uct_allocated_memory_t memory;
    struct ibv_mr *mr;
} uct_monarch_chunk_t;

static uct_monarch_pool_t *uct_monarch_pool_of(ucs_mpool_t *mpool)
{
    return ucs_container_of(mpool, uct_monarch_pool_t, mpool);
}

static ucs_status_t uct_monarch_pool_add_chunk(uct_monarch_pool_t *pool,
                                               size_t *size_p, void **chunk_p)
{
    uct_monarch_md_t *md          = uct_monarch_md(pool->iface->md);
    size_t length                 = sizeof(uct_monarch_chunk_t) + *size_p;
    uct_mem_alloc_params_t params = {
            .field_mask = UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE |
                          UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                          UCT_MEM_ALLOC_PARAM_FIELD_NAME,
            .mem_type = UCS_MEMORY_TYPE_HOST,
            .mds      = {&pool->iface->md, 1},
            .name     = ucs_mpool_name(&pool->mpool)};
    uct_monarch_chunk_t chunk;
    ucs_status_t status;

    status = uct_mem_alloc(length, pool->iface->config.alloc_methods,
                           pool->iface->config.num_alloc_methods, &params,
                           &chunk.memory);
    if (status != UCS_OK) {
        return status;
    }

    chunk.mr = ibv_reg_mr(
            md->pd, chunk.memory.address, length,
            IBV_ACCESS_LOCAL_WRITE |
                    uct_monarch_md_relaxed_access(md, UCS_MEMORY_TYPE_HOST));
    if (chunk.mr == NULL) {
        if (pool->is_open) {
            ucs_diag("%s: the pool of %s cannot grow: %m", md->device.name,
                     params.name);
            status = UCS_ERR_NO_MEMORY;
        } else {
            status = uct_monarch_locking_failed(&md->device, "ibv_reg_mr",
                                                length);
        }

        uct_mem_free(&chunk.memory);
        return status;
    }

    memcpy(chunk.memory.address, &chunk, sizeof(chunk));
    *chunk_p = (uct_monarch_chunk_t *)chunk.memory.address + 1;
    return UCS_OK;
}

static ucs_status_t
uct_monarch_pool_chunk_alloc(ucs_mpool_t *mpool, size_t *size_p, void **chunk_p)
{
    uct_monarch_pool_t *pool = uct_monarch_pool_of(mpool);
    ucs_status_t status;

    if (uct_monarch_now() < pool->retry_at) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_monarch_pool_add_chunk(pool, size_p, chunk_p);
    if (status != UCS_OK) {
        pool->retry_at = uct_monarch_now() + UCT_MONARCH_POOL_RETRY;
    }

    return status;
}

static void uct_monarch_pool_chunk_release(ucs_mpool_t *mpool, void *start)
{
    uct_monarch_md_t *md =
            uct_monarch_md(uct_monarch_pool_of(mpool)->iface->md);
    uct_monarch_chunk_t chunk = ((uct_monarch_chunk_t *)start)[-1];

    uct_monarch_destroyed(&md->device, "ibv_dereg_mr", ibv_dereg_mr(chunk.mr));
    uct_mem_free(&chunk.memory);
}

static void
uct_monarch_pool_obj_init(ucs_mpool_t *mpool, void *object, void *start)
{
    uct_monarch_buffer_t *buffer = object;

    buffer->pool = uct_monarch_pool_of(mpool);
    buffer->lkey = ((uct_monarch_chunk_t *)start)[-1].mr->lkey;
}

ucs_status_t
uct_monarch_pool_init(uct_monarch_pool_t *pool, uct_base_iface_t *iface,
                      const uct_monarch_pool_params_t *params, unsigned count)
{
    static ucs_mpool_ops_t ops = {.chunk_alloc = uct_monarch_pool_chunk_alloc,
                                  .chunk_release =
                                          uct_monarch_pool_chunk_release,
                                  .obj_init = uct_monarch_pool_obj_init};
    ucs_mpool_params_t mpool_params;
    ucs_status_t status;

    ucs_mpool_params_reset(&mpool_params);
    mpool_params.elem_size       = params->size;
    mpool_params.alignment       = params->alignment;
    mpool_params.align_offset    = params->align_offset;
    mpool_params.malloc_safe     = 1; /* keeps UCS from logging each failure */
    mpool_params.elems_per_chunk = ucs_min(params->grow, params->max);
    mpool_params.max_elems       = params->max;
    mpool_params.ops             = &ops;
    mpool_params.name            = params->name;

    status = ucs_mpool_init(&mpool_params, &pool->mpool);
    if (status != UCS_OK) {
        return status;
    }

    pthread_mutex_init(&pool->lock, NULL);
    pool->iface = iface;
    ucs_mpool_grow(&pool->mpool, ucs_min(count, params->max));
    pool->is_open = 1;
    return (pool->mpool.freelist != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void uct_monarch_pool_cleanup(uct_monarch_pool_t *pool)
{
    if (pool->iface != NULL) {
        ucs_mpool_cleanup(&pool->mpool, 0);
        pthread_mutex_destroy(&pool->lock);
    }
}

uct_monarch_buffer_t *uct_monarch_pool_get_shared(uct_monarch_pool_t *pool)
{
    uct_monarch_buffer_t *buffer;

    pthread_mutex_lock(&pool->lock);
    buffer = ucs_mpool_get(&pool->mpool);
    pthread_mutex_unlock(&pool->lock);
    if (buffer != NULL) {
        buffer->link.next = NULL;
    }

    return buffer;
}

void uct_monarch_pool_put_shared(uct_monarch_buffer_t *buffer)
{
    uct_monarch_pool_t *pool = buffer->pool;

    pthread_mutex_lock(&pool->lock);
    ucs_mpool_put(buffer);
    pthread_mutex_unlock(&pool->lock);
}

ucs_status_t uct_monarch_heap_pool_init(ucs_mpool_t *mpool, const char *name,
                                        size_t size, unsigned grow,
                                        unsigned max)
{
    static ucs_mpool_ops_t ops = {.chunk_alloc   = ucs_mpool_chunk_malloc,
                                  .chunk_release = ucs_mpool_chunk_free};
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size       = size;
    params.alignment       = sizeof(void *);
    params.elems_per_chunk = grow;
    params.max_elems       = max;
    params.ops             = &ops;
    params.name            = name;
    return ucs_mpool_init(&params, mpool);
}
