/* SPDX-License-Identifier: BSD-3-Clause */

/* What a memory domain leaves to one vendor's library. md/caps.c lists them. */

#ifndef UCT_MONARCH_MD_VENDOR_H_
#define UCT_MONARCH_MD_VENDOR_H_

#include "md/md.h"

#include <limits.h>
#include <stdio.h>

struct uct_monarch_md_vendor {
    /*
     * Returns 0 if the device is another vendor's. Otherwise it corrects
     * md->caps, which hold what libibverbs tells. It is cheap and silent.
     */
    int (*claim)(uct_monarch_md_t *md);

    /* If it sets caps.max_part: tries how many parts one key takes. */
    unsigned (*max_parts)(const uct_monarch_md_t *md);

    /*
     * If that is not 0: puts memh->parts behind one key, which has
     * their addresses, and destroys that key. Both return 0 or an errno.
     */
    int (*join)(uct_monarch_md_t *md, uct_monarch_memh_t *memh);
    int (*unjoin)(uct_monarch_memh_t *memh);
};

extern const uct_monarch_md_vendor_t uct_monarch_md_mlx5;
extern const uct_monarch_md_vendor_t uct_monarch_md_efa;

/* Whether a path, relative to /sys, exists. */
static inline int
uct_monarch_md_sysfs_has(const uct_monarch_md_t *md, const char *path)
{
    /* The tree in which libibverbs has found the device. */
    const char *root = md->device.context->device->ibdev_path;
    const char *end  = strstr(root, "/class/infiniband/");
    char full[PATH_MAX];

    if (end == NULL) {
        return 0;
    }

    snprintf(full, sizeof(full), "%.*s/%s", (int)(end - root), root, path);
    return access(full, F_OK) == 0;
}

#endif
