/* SPDX-License-Identifier: BSD-3-Clause */

#include "watch.h"
#include "dma.h"

static nicsim_watcher_t *current_watcher;

void nicsim_watch(nicsim_watcher_t *watcher)
{
    __atomic_store_n(&current_watcher, watcher, __ATOMIC_RELEASE);
}

void watch_doorbell(const qp_t *qp, uint64_t ring, uint16_t first, uint16_t end)
{
    nicsim_watcher_t *watcher =
            __atomic_load_n(&current_watcher, __ATOMIC_ACQUIRE);
    char block[64];

    for (uint16_t i = first; (watcher != NULL) && (i != end); ++i) {
        ring_read(&qp->object, ring + ((i % qp->sq_size) * sizeof(block)),
                  block, sizeof(block));
        watcher(block, sizeof(block));
    }
}
