/* SPDX-License-Identifier: BSD-3-Clause */

#include "rings.h"
#include "../core/dma.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

uint64_t round_up_to_pages(uint64_t size)
{
    return roundup(size, (uint64_t)getpagesize());
}

int rings_create(rings_t *rings, object_t *owner, uint64_t size)
{
    context_t *context   = &fabric->contexts[owner->context];
    efa_context_t *state = efa_context(context);

    /* The file is sparse, so no place in it is used twice. */
    rings->offset = state->used ? state->used :
                                  (uint64_t)lseek(context->fd, 0, SEEK_END);
    rings->size   = getpagesize() + round_up_to_pages(size);
    state->used   = rings->offset + rings->size;
    if (ftruncate(context->fd, state->used) == 0) {
        rings->pages = map_pages(rings->size, PROT_READ | PROT_WRITE,
                                 context->fd, rings->offset);
    }
    return (rings->pages != NULL) ? 0 : ENOMEM;
}

void rings_destroy(rings_t *rings, const object_t *owner)
{
    if (rings->pages != NULL) {
        unmap_pages(rings->pages, rings->size);
        fallocate(fabric->contexts[owner->context].fd,
                  FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, rings->offset,
                  rings->size);
    }
}

uint32_t rings_doorbell(const rings_t *rings, const object_t *owner)
{
    uint32_t value;

    ring_read(owner, (uintptr_t)rings->pages, &value, sizeof(value));
    return value;
}
