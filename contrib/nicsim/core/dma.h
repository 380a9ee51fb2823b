/* SPDX-License-Identifier: BSD-3-Clause */

/* The device's access to the memory of any process. */

#ifndef NICSIM_DMA_H_
#define NICSIM_DMA_H_

#include "fabric.h"

#include <sys/uio.h>

#define MAX_PIECES 192

/* Ranges of one process's memory. */
typedef struct {
    const object_t *owner; /* any object of that process */
    uint64_t length;
    unsigned count;
    bool is_registered; /* some of it is not the model's own */
    bool is_on_demand, is_relaxed;
    struct iovec pieces[MAX_PIECES];
} span_t;

typedef enum {
    DMA_OK,
    DMA_BAD_SOURCE,
    DMA_BAD_TARGET
} dma_status_t;

void span_init(span_t *span, const object_t *owner);
bool span_append(span_t *span, const void *address, uint64_t length);

/* Describe a buffer of the model's own. */
void span_wrap(span_t *span, const void *buffer, uint64_t length);

/* Drop the first `length` bytes. */
void span_skip(span_t *span, uint64_t length);

/* Keep no more than the first `length` bytes. */
void span_truncate(span_t *span, uint64_t length);

/* Keep the packets from `first` to before `end`. */
void span_keep_packets(span_t *span, uint64_t first, uint64_t end,
                       uint32_t mtu);

/* Copy as much as the shorter of the two holds. */
dma_status_t dma_copy(const span_t *target, const span_t *source);
bool dma_gather(void *buffer, uint64_t length, const span_t *source);
bool dma_scatter(const span_t *target, const void *buffer, uint64_t length);

/* For rings and doorbell records. A dead process's read as zeroes. */
void ring_read(const object_t *owner, uint64_t address, void *buffer,
               size_t length);
void ring_write(const object_t *owner, uint64_t address, const void *buffer,
                size_t length);

#endif
