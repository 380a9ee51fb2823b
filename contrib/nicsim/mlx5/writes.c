/* SPDX-License-Identifier: BSD-3-Clause */

#include "writes.h"
#include "firmware.h"
#include "../core/engine.h"
#include "../core/memory.h"

#include <sys/mman.h>
#include <sys/param.h>

#define QUEUE_SIZE (64ul << 20)

typedef struct {
    uint64_t since, mr_serial, address, length;
    uint32_t key;
    char data[];
} write_t;

/* One for each target device. It starts afresh whenever it runs empty. */
static struct {
    char *buffer;
    size_t head, settled, tail;
} queues[MAX_DEVICES];

static size_t room_for(uint64_t length)
{
    return sizeof(write_t) + roundup(length, sizeof(uint64_t));
}

static void land(const write_t *write)
{
    const mr_t *mr = mr_find(write->key);
    span_t target;

    if ((mr != NULL) && (mr->object.serial == write->mr_serial)) {
        span_init(&target, &mr->object);
        if (mr_translate(&target, mr->pd, write->key, write->address,
                         write->length, IBV_ACCESS_REMOTE_WRITE)) {
            /*
             * The owner may be done with memory whose key it keeps in a cache.
             */
            target.is_on_demand = true;
            dma_scatter(&target, write->data, write->length);
        }
    }
}

static unsigned land_due(unsigned device, uint64_t delay, size_t end)
{
    unsigned count = 0;

    while ((queues[device].buffer != NULL) &&
           (queues[device].head != queues[device].tail)) {
        const write_t *write =
                (void *)(queues[device].buffer + queues[device].head);

        if ((queues[device].head >= end) ||
            !engine_is_due(delay, write->since)) {
            return count;
        }

        land(write);
        queues[device].head += room_for(write->length);
        ++count;
    }

    queues[device].head = queues[device].settled = queues[device].tail = 0;
    return count;
}

void writes_push(unsigned device)
{
    land_due(device, DELAY_NONE, QUEUE_SIZE);
}

void writes_settle(void)
{
    for (unsigned device = 0; device < fabric->options.all.devices; ++device) {
        queues[device].settled = queues[device].tail;
    }
}

unsigned writes_run(void)
{
    unsigned count = 0;

    for (unsigned device = 0; device < fabric->options.all.devices; ++device) {
        count += land_due(device, fabric->options.device[device].delay_writes,
                          QUEUE_SIZE);
    }
    return count;
}

void writes_forget(void)
{
    for (unsigned device = 0; device < MAX_DEVICES; ++device) {
        queues[device].head = queues[device].settled = queues[device].tail = 0;
    }
}

dma_status_t writes_post(const qp_t *peer, uint32_t key, uint64_t address,
                         const span_t *target, const span_t *payload)
{
    unsigned device = peer->object.device;
    size_t room     = room_for(target->length);
    bool is_delayed = (CONFIG(peer)->delay_writes != DELAY_NONE);
    write_t *write;

    if (target->length == 0) {
        return dma_copy(target, payload);
    }

    if (!target->is_relaxed && firmware_reorders(peer)) {
        land_due(device, DELAY_NONE, queues[device].settled);
    }

    if ((target->is_relaxed || firmware_reorders(peer)) &&
        (queues[device].head != queues[device].tail)) {
        ++COUNTERS(peer)->overtaking_writes;
        return dma_copy(target, payload);
    }

    if (is_delayed && (queues[device].buffer == NULL)) {
        queues[device].buffer =
                map_pages(QUEUE_SIZE, PROT_READ | PROT_WRITE, -1, 0);
    }

    if (!is_delayed || (queues[device].buffer == NULL) ||
        (room > QUEUE_SIZE - queues[device].tail)) {
        writes_push(device);
        return dma_copy(target, payload);
    }

    write            = (void *)(queues[device].buffer + queues[device].tail);
    write->since     = fabric_time();
    write->key       = key;
    write->mr_serial = mr_find(write->key)->object.serial;
    write->address   = address;
    write->length    = target->length;
    if (!dma_gather(write->data, write->length, payload)) {
        return DMA_BAD_SOURCE;
    }

    queues[device].tail += room;
    return DMA_OK;
}
