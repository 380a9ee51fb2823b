/* SPDX-License-Identifier: BSD-3-Clause */

#include "fabric.h"

#include <stddef.h>
#include <string.h>

/* Leaves out what cannot be a QP number or the index of a key. */
#define FIRST_INDEX 2

#define POOL(_array, _counter) \
    { \
        offsetof(fabric_t, _array), sizeof(fabric->_array[0]), \
                ARRAY_SIZE(fabric->_array), _counter \
    }
#define LIVE(_name) (int)offsetof(counters_t, live_##_name)

static const struct {
    size_t offset, size;
    uint32_t capacity;
    int counter;
} kinds[KIND_COUNT] = {[KIND_CONTEXT] = POOL(contexts, LIVE(contexts)),
                       [KIND_CHANNEL] = POOL(channels, LIVE(channels)),
                       [KIND_UAR]     = POOL(uars, LIVE(uars)),
                       [KIND_PD]      = POOL(pds, LIVE(pds)),
                       [KIND_LAYOUT]  = POOL(layouts, -1),
                       [KIND_MR]      = POOL(mrs, LIVE(mrs)),
                       [KIND_AH]      = POOL(ahs, LIVE(ahs)),
                       [KIND_CQ]      = POOL(cqs, LIVE(cqs)),
                       [KIND_TAG]     = POOL(tags, LIVE(tags)),
                       [KIND_SRQ]     = POOL(srqs, LIVE(srqs)),
                       [KIND_QP]      = POOL(qps, LIVE(qps))};

static object_t *slot(kind_t kind, uint32_t index)
{
    return (object_t *)((char *)fabric + kinds[kind].offset +
                        (index * kinds[kind].size));
}

static uint32_t *link_after(process_t *owner, kind_t kind, uint32_t index)
{
    return index ? &slot(kind, index)->next : &owner->first[kind];
}

static uint32_t *link_before(process_t *owner, kind_t kind, uint32_t index)
{
    return index ? &slot(kind, index)->prev : &owner->last[kind];
}

static void count_live(const object_t *object, int change)
{
    char *counters = (char *)&fabric->counters[object->device];

    if (kinds[object->kind].counter >= 0) {
        int64_t *live = (int64_t *)(counters + kinds[object->kind].counter);

        STAGE(*live, *live + change);
    }
}

/* The lowest free one, so that a program that restarts gets the same again. */
static uint32_t take_index(kind_t kind)
{
    pool_t *pool = &fabric->pools[kind];

    for (uint32_t word = pool->lowest_free / 64;
         word < kinds[kind].capacity / 64; ++word) {
        uint64_t free = ~pool->taken[word] & (~0ul << (word ? 0 : FIRST_INDEX));

        if (free != 0) {
            STAGE(pool->taken[word], pool->taken[word] | (free & -free));
            pool->lowest_free = (word * 64) + __builtin_ctzl(free);
            return pool->lowest_free;
        }
    }
    return 0;
}

void *object_create(kind_t kind, const context_t *context)
{
    uint32_t index = take_index(kind);
    object_t *object;
    uint32_t generation;

    if (index == 0) {
        return NULL;
    }

    object     = slot(kind, index);
    generation = object->generation;
    memset(object, 0, kinds[kind].size);
    *object = (object_t){

            .generation = generation,
            .index      = index,
            .prev       = self->last[kind],
            .context = (kind == KIND_CONTEXT) ? index : context->object.index,
            .process = self - fabric->processes,
            .kind    = kind,
            .device  = context->object.device};

    STAGE(object->serial, ++fabric->serial);
    STAGE(*link_after(self, kind, object->prev), index);
    STAGE(self->last[kind], index);
    count_live(object, 1);
    journal_commit();
    return object;
}

void object_free(object_t *object)
{
    process_t *owner = &fabric->processes[object->process];
    kind_t kind      = object->kind;
    pool_t *pool     = &fabric->pools[kind];
    uint64_t *taken  = &pool->taken[object->index / 64];

    if (object->index < pool->lowest_free) {
        pool->lowest_free = object->index;
    }

    STAGE(*link_after(owner, kind, object->prev), object->next);
    STAGE(*link_before(owner, kind, object->next), object->prev);
    STAGE(owner->pinned, owner->pinned - object->pinned);
    STAGE(object->serial, 0);
    STAGE(*taken, *taken & ~(1ul << (object->index % 64)));
    count_live(object, -1);
    journal_commit();
}

void *object_find(kind_t kind, uint32_t index)
{
    return ((index != 0) && (index < kinds[kind].capacity) &&
            (slot(kind, index)->serial != 0)) ?
                   slot(kind, index) :
                   NULL;
}

void *object_lookup(kind_t kind, uint32_t index, const context_t *context)
{
    object_t *object = object_find(kind, index);

    return ((object != NULL) && (object->context == context->object.index)) ?
                   object :
                   NULL;
}

void object_use(kind_t kind, uint32_t index, int change)
{
    if (index != 0) {
        slot(kind, index)->users += change;
    }
}

bool object_is_local(const object_t *object)
{
    return &fabric->processes[object->process] == self;
}
