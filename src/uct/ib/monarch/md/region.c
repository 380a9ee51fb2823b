/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A range that is too long for one region is cut into parts behind an indirect
 * key. If there are too many parts for one key, each is such a key in turn.
 */

#include "md/region.h"
#include "md/vendor.h"

/* Whole pages, so that no atomic's word lies across a seam. */
static size_t
uct_monarch_region_part(const uct_monarch_md_caps_t *caps, unsigned regions)
{
    size_t page   = sysconf(_SC_PAGESIZE);
    size_t region = ucs_min(caps->max_region, caps->max_part) / page * page;

    return ucs_min(region * regions, caps->max_part);
}

size_t uct_monarch_region_max_length(const uct_monarch_md_caps_t *caps)
{
    size_t joined =
            caps->max_parts * uct_monarch_region_part(caps, caps->max_parts);

    /* The first part loses what lies before the range in its page. */
    return (joined > caps->max_region) ?
                   ucs_max(joined - sysconf(_SC_PAGESIZE), caps->max_region) :
                   caps->max_region;
}

static int uct_monarch_region_register(uct_monarch_md_t *md,
                                       uct_monarch_memh_t *memh, int fd,
                                       size_t offset)
{
    uint64_t iova = uct_monarch_local_address(memh, memh->address);

    memh->mr = (fd == UCT_DMABUF_FD_INVALID) ?
                       ibv_reg_mr_iova2(md->pd, memh->address, memh->length,
                                        iova, memh->access) :
                       ibv_reg_dmabuf_mr(md->pd, offset, memh->length, iova, fd,
                                         memh->access);
    if (memh->mr == NULL) {
        return (errno != 0) ? errno : EIO;
    }

    memh->lkey = memh->mr->lkey;
    memh->rkey = memh->mr->rkey;
    return 0;
}

static int uct_monarch_region_open_parts(uct_monarch_md_t *md,
                                         uct_monarch_memh_t *memh, int fd,
                                         size_t offset)
{
    const uct_monarch_md_caps_t *caps = &md->caps;
    size_t lead = (uintptr_t)memh->address % sysconf(_SC_PAGESIZE);
    size_t step = uct_monarch_region_part(caps, 1);
    uct_monarch_memh_t *part;
    size_t done, end;
    int error;

    if (lead + memh->length > caps->max_parts * step) {
        step = uct_monarch_region_part(caps, caps->max_parts);
    }

    memh->parts = calloc(caps->max_parts, sizeof(*memh->parts));
    if (memh->parts == NULL) {
        return ENOMEM;
    }

    for (done = 0; done < memh->length; done = end) {
        part  = &memh->parts[memh->num_parts++];
        end   = ucs_min((memh->num_parts * step) - lead, memh->length);
        *part = (uct_monarch_memh_t){.epoch   = memh->epoch,
                                     .access  = memh->access,
                                     .address = (char *)memh->address + done,
                                     .length  = end - done};
        error = uct_monarch_region_open(md, part, fd, offset + done);
        if (error != 0) {
            return error;
        }
    }

    return md->vendor->join(md, memh);
}

int uct_monarch_region_open(uct_monarch_md_t *md, uct_monarch_memh_t *memh,
                            int fd, size_t offset)
{
    int error = (memh->length <= md->caps.max_region) ?
                        uct_monarch_region_register(md, memh, fd, offset) :
                        uct_monarch_region_open_parts(md, memh, fd, offset);

    if (error != 0) {
        uct_monarch_region_close(md, memh);
    }

    return error;
}

int uct_monarch_region_close(uct_monarch_md_t *md, uct_monarch_memh_t *memh)
{
    int error = 0;

    if (uct_monarch_device_is_inherited(&md->device)) {
        /* The objects are the parent's. */
    } else if (memh->mr != NULL) {
        error = ibv_dereg_mr(memh->mr);
    } else if (memh->indirect != NULL) {
        error = md->vendor->unjoin(memh);
    }

    /* EIO: the device is gone, and has taken its objects with it. */
    if ((error != 0) && (error != EIO)) {
        return error;
    }

    memh->mr       = NULL;
    memh->indirect = NULL;
    for (; memh->num_parts > 0; --memh->num_parts) {
        error = uct_monarch_region_close(md, &memh->parts[memh->num_parts - 1]);
        if (error != 0) {
            return error;
        }
    }

    free(memh->parts);
    memh->parts = NULL;
    return 0;
}

int uct_monarch_region_prefetch(const uct_monarch_memh_t *memh, uintptr_t start,
                                uintptr_t end)
{
    struct ibv_sge piece = {.lkey = memh->lkey};
    int error            = 0;
    unsigned i;

    for (i = 0; (i < memh->num_parts) && (error == 0); ++i) {
        error = uct_monarch_region_prefetch(&memh->parts[i], start, end);
    }

    start = ucs_max(start, (uintptr_t)memh->address);
    end   = ucs_min(end, (uintptr_t)memh->address + memh->length);
    for (; (memh->mr != NULL) && (start < end) && (error == 0);
         start += piece.length) {
        piece.addr   = start + memh->epoch;
        piece.length = ucs_min(end - start, UCS_GBYTE);
        error = ibv_advise_mr(memh->mr->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                              0, &piece, 1);
    }

    return error;
}
