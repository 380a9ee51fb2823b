/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A range that is too long for one region is cut into parts behind an indirect
 * key. If there are too many parts for one key, each is such a key in turn. A
 * very long range is cut too, so that several threads can pin it.
 */

#include "md/region.h"
#include "device/error.h"
#include "md/vendor.h"

#include <sched.h>

/* The parts of one range, for the threads that register them. */
typedef struct {
    uct_monarch_md_t *md;
    uct_monarch_memh_t *memh;
    int fd;
    size_t offset;
    unsigned next;
    int error;
} uct_monarch_region_job_t;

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
    uint64_t iova = (uintptr_t)memh->address + memh->remote_epoch;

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

/* Some of a range, not yet registered. */
static uct_monarch_memh_t
uct_monarch_region_slice(const uct_monarch_memh_t *memh, size_t start,
                         size_t end)
{
    return (uct_monarch_memh_t){.epoch        = memh->epoch,
                                .remote_epoch = memh->remote_epoch,
                                .access       = memh->access,
                                .address      = (char *)memh->address + start,
                                .length       = end - start};
}

/* Cuts the range into parts of `step` bytes, which are not yet registered. */
static int uct_monarch_region_cut(uct_monarch_memh_t *memh, size_t step)
{
    size_t lead = (uintptr_t)memh->address % sysconf(_SC_PAGESIZE);
    uct_monarch_memh_t *part;
    size_t done, end;

    memh->parts = ucs_calloc(((lead + memh->length) / step) + 1,
                             sizeof(*memh->parts), "monarch_memh");
    if (memh->parts == NULL) {
        return ENOMEM;
    }

    for (done = 0; done < memh->length; done = end) {
        part  = &memh->parts[memh->num_parts++];
        end   = ucs_min((memh->num_parts * step) - lead, memh->length);
        *part = uct_monarch_region_slice(memh, done, end);
    }

    return 0;
}

static int uct_monarch_region_open_whole(uct_monarch_md_t *md,
                                         uct_monarch_memh_t *memh, int fd,
                                         size_t offset);

/* Takes parts until none is left, or one has failed. */
static void *uct_monarch_region_work(void *arg)
{
    uct_monarch_region_job_t *job  = arg;
    const uct_monarch_memh_t *memh = job->memh;
    uct_monarch_memh_t *part;
    unsigned index;
    int error;

    while (!__atomic_load_n(&job->error, __ATOMIC_RELAXED) &&
           ((index = __atomic_fetch_add(&job->next, 1, __ATOMIC_RELAXED)) <
            memh->num_parts)) {
        part  = &memh->parts[index];
        error = uct_monarch_region_open_whole(
                job->md, part, job->fd,
                job->offset + UCS_PTR_BYTE_DIFF(memh->address, part->address));
        if (error != 0) {
            __atomic_store_n(&job->error, error, __ATOMIC_RELAXED);
        }
    }

    return NULL;
}

/* The caller takes part, so the work gets done if no other thread starts. */
static int uct_monarch_region_open_parts(uct_monarch_region_job_t *job,
                                         size_t step, unsigned num_threads)
{
    int error        = uct_monarch_region_cut(job->memh, step);
    unsigned started = 0;
    pthread_t *threads;

    if (error != 0) {
        return error;
    }

    num_threads = ucs_min(num_threads, job->memh->num_parts);
    threads     = alloca(num_threads * sizeof(*threads));
    while ((started + 1 < num_threads) &&
           (pthread_create(&threads[started], NULL, uct_monarch_region_work,
                           job) == 0)) {
        ++started;
    }

    if (started > 0) {
        ucs_debug("%s: %u threads register %zu bytes in %u parts",
                  job->md->device.name, started + 1, job->memh->length,
                  job->memh->num_parts);
    }

    uct_monarch_region_work(job);
    while (started > 0) {
        pthread_join(threads[--started], NULL);
    }

    return (job->error != 0) ? job->error :
                               job->md->vendor->join(job->md, job->memh);
}

/* In as few regions as the device allows. */
static int uct_monarch_region_open_whole(uct_monarch_md_t *md,
                                         uct_monarch_memh_t *memh, int fd,
                                         size_t offset)
{
    const uct_monarch_md_caps_t *caps = &md->caps;
    size_t lead = (uintptr_t)memh->address % sysconf(_SC_PAGESIZE);
    uct_monarch_region_job_t job = {md, memh, fd, offset};
    size_t step;

    if (memh->length <= caps->max_region) {
        return uct_monarch_region_register(md, memh, fd, offset);
    }

    step = uct_monarch_region_part(caps, 1);
    if (lead + memh->length > caps->max_parts * step) {
        step = uct_monarch_region_part(caps, caps->max_parts);
    }

    return uct_monarch_region_open_parts(&job, step, 1);
}

/* Returns whether it has. Only memory that is to be pinned gains by it. */
static int uct_monarch_region_open_by_threads(uct_monarch_md_t *md,
                                              uct_monarch_memh_t *memh, int fd)
{
    size_t page                  = sysconf(_SC_PAGESIZE);
    uct_monarch_region_job_t job = {md, memh, fd};
    unsigned max_parts;
    cpu_set_t cpus;
    size_t step;

    if ((memh->length < md->mt_thresh) || (memh->length <= md->mt_chunk) ||
        (md->caps.max_part == 0) || (fd != UCT_DMABUF_FD_INVALID) ||
        (memh->access & IBV_ACCESS_ON_DEMAND) ||
        (sched_getaffinity(0, sizeof(cpus), &cpus) != 0) ||
        (CPU_COUNT(&cpus) < 2)) {
        return 0;
    }

    max_parts = md->vendor->max_parts(md);
    if (max_parts == 0) {
        return 0;
    }

    step = uct_monarch_align_up(
            ucs_max(md->mt_chunk, ((page + memh->length) / max_parts) + 1),
            page);
    if (step > uct_monarch_region_part(&md->caps, 1)) {
        return 0;
    } else if (uct_monarch_region_open_parts(&job, step, CPU_COUNT(&cpus)) ==
               0) {
        return 1;
    }

    /* One region may still do, as when no port is up for binding a key. */
    uct_monarch_region_close(md, memh);
    return 0;
}

int uct_monarch_region_open(uct_monarch_md_t *md, uct_monarch_memh_t *memh,
                            int fd, size_t offset)
{
    int error = uct_monarch_region_open_by_threads(md, memh, fd) ?
                        0 :
                        uct_monarch_region_open_whole(md, memh, fd, offset);

    if (error != 0) {
        uct_monarch_region_close(md, memh);
    }

    return error;
}

/* Returns NULL if the range cannot be registered again. */
static uct_monarch_memh_t *
uct_monarch_region_open_relaxed(uct_monarch_md_t *md,
                                const uct_monarch_memh_t *memh, int fd,
                                size_t offset)
{
    int is_pinned = (fd == UCT_DMABUF_FD_INVALID) &&
                    !(memh->access & IBV_ACCESS_ON_DEMAND);
    uct_monarch_memh_t *copy;

    /* The kernel would charge the pages twice, and refuse others later. */
    if (is_pinned && (uct_monarch_memlock_limit() != SIZE_MAX)) {
        return NULL;
    }

    copy = ucs_malloc(sizeof(*copy), "monarch_memh");
    if (copy == NULL) {
        return NULL;
    }

    *copy = uct_monarch_region_slice(memh, 0, memh->length);
    copy->access |= IBV_ACCESS_RELAXED_ORDERING;
    if (uct_monarch_region_open(md, copy, fd, offset) != 0) {
        ucs_free(copy);
        return NULL;
    }

    return copy;
}

void uct_monarch_region_relax(uct_monarch_md_t *md, uct_monarch_memh_t *memh,
                              int fd, size_t offset)
{
    memh->relaxed = uct_monarch_region_open_relaxed(md, memh, fd, offset);
    if (memh->relaxed == NULL) {
        ucs_diag(
                "%s: %zu bytes at %p have no relaxed ordering; see 'ulimit -l'",
                md->device.name, memh->length, memh->address);
        return;
    }

    memh->strict_rkey = memh->rkey;
    memh->lkey        = memh->relaxed->lkey;
    memh->rkey        = memh->relaxed->rkey;
}

int uct_monarch_region_close(uct_monarch_md_t *md, uct_monarch_memh_t *memh)
{
    int error = (memh->relaxed != NULL) ?
                        uct_monarch_region_close(md, memh->relaxed) :
                        0;

    if (error != 0) {
        return error;
    }

    ucs_free(memh->relaxed);
    memh->relaxed = NULL;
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

    ucs_free(memh->parts);
    memh->parts = NULL;
    return 0;
}

int uct_monarch_region_prefetch(const uct_monarch_memh_t *memh, uintptr_t start,
                                uintptr_t end)
{
    struct ibv_sge piece = {.lkey = memh->lkey};
    int error            = 0;
    unsigned i;

    if (memh->relaxed != NULL) {
        return uct_monarch_region_prefetch(memh->relaxed, start, end);
    }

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
