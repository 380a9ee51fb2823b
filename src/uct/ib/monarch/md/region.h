/* SPDX-License-Identifier: BSD-3-Clause */

/* The regions behind a memory handle. The calls return 0 or an errno. */

#ifndef UCT_MONARCH_MD_REGION_H_
#define UCT_MONARCH_MD_REGION_H_

#include "md/md.h"

/* The longest range that can be registered, wherever it starts. */
size_t uct_monarch_region_max_length(const uct_monarch_md_caps_t *caps);

/*
 * Registers the range of `memh`, with its epoch and access. It is at `offset`
 * in a dma-buf, unless `fd` is UCT_DMABUF_FD_INVALID.
 */
int uct_monarch_region_open(uct_monarch_md_t *md, uct_monarch_memh_t *memh,
                            int fd, size_t offset);

/*
 * Registers an open range once more, with relaxed ordering, and gives `memh`
 * those keys. It does without if that cannot be had.
 */
void uct_monarch_region_relax(uct_monarch_md_t *md, uct_monarch_memh_t *memh,
                              int fd, size_t offset);

/* After a failure it can be called again. */
int uct_monarch_region_close(uct_monarch_md_t *md, uct_monarch_memh_t *memh);

/* Has the device fetch the pages of an on-demand range, in the background. */
int uct_monarch_region_prefetch(const uct_monarch_memh_t *memh, uintptr_t start,
                                uintptr_t end);

#endif
