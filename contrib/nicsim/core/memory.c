/* SPDX-License-Identifier: BSD-3-Clause */

#include "memory.h"
#include "maps.h"
#include "uverbs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_POPULATED_LENGTH (4ul << 20)
#define MAX_INDIRECTION      4
#define REMOTE_ACCESS        (REMOTE_CHANGE | IBV_ACCESS_REMOTE_READ)
#define REMOTE_CHANGE        (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static uint64_t page_offset(uint64_t address)
{
    return address % getpagesize();
}

/* The size of the whole pages that a range touches. */
static uint64_t page_span(uint64_t address, uint64_t length)
{
    return roundup(page_offset(address) + length, (uint64_t)getpagesize());
}

static bool is_exempt_from_memlock(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {{0}};

    if (fabric->options.all.memlock != MEMLOCK_AUTO) {
        return fabric->options.all.memlock == MEMLOCK_NEVER;
    }

    syscall(SYS_capget, &header, data);
    return data[0].effective & (1u << CAP_IPC_LOCK);
}

static int pin(object_t *object, uint64_t address, uint64_t length)
{
    uint64_t size = page_span(address, length);
    struct rlimit limit;

    if ((getrlimit(RLIMIT_MEMLOCK, &limit) == 0) &&
        (self->pinned + size > limit.rlim_cur) && !is_exempt_from_memlock()) {
        return (limit.rlim_cur == 0) ? EPERM : ENOMEM;
    }

    object->pinned += size;
    self->pinned += size;
    return 0;
}

int memory_pin_ring(object_t *object, uint64_t address, uint64_t length)
{
    int error = (length > 0) ? pin(object, address, length) : 0;

    fabric->counters[object->device].queue_bytes += object->pinned;
    return error;
}

typedef struct {
    uint64_t start, end; /* of what is not yet known to be accessible */
    bool writable;
} search_t;

static bool cover(const mapping_t *mapping, void *argument)
{
    search_t *search = argument;

    if ((mapping->start <= search->start) && (search->start < mapping->end) &&
        (search->writable ? mapping->is_writable : mapping->is_readable)) {
        search->start = mapping->end;
    }
    return search->start < search->end;
}

static bool is_mapped(uint64_t address, uint64_t length, bool writable)
{
    search_t search = {address, address + length, writable};

    maps_visit(cover, &search);
    return search.start >= search.end;
}

/* Faulting the pages in is the quick way to know, unless there are many. */
static bool is_accessible(uint64_t address, uint64_t length, bool writable)
{
    return ((length <= MAX_POPULATED_LENGTH) &&
            (syscall(SYS_madvise, address - page_offset(address),
                     page_span(address, length),
                     writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) ==
             0)) ||
           is_mapped(address, length, writable);
}

/*
 * A key is 24 bits of index and a byte that varies. The slot's generation fills
 * that byte and the index's spare bits, so that a stale key stays invalid.
 */
static mr_t *mr_create(context_t *context, uint32_t pd)
{
    mr_t *mr = object_create(KIND_MR, context);
    uint32_t generation;

    if (mr == NULL) {
        return NULL;
    }

    generation = (mr->object.generation += !CONFIG(mr)->reuse_keys);
    mr->pd     = pd;
    mr->key    = (generation << (MR_INDEX_BITS + 8)) | (mr->object.index << 8) |
              ((generation >> (24 - MR_INDEX_BITS)) & 0xff);
    object_use(KIND_PD, pd, 1);
    return mr;
}

mr_t *mr_create_indirect(context_t *context, uint32_t pd, uint32_t capacity)
{
    layout_t *layout = object_create(KIND_LAYOUT, context);
    mr_t *mr         = (layout != NULL) ? mr_create(context, pd) : NULL;

    if (mr != NULL) {
        layout->capacity = MIN(capacity, MAX_LAYOUT_ENTRIES);
        mr->layout       = layout->object.index;
        mr->is_disabled  = true;
        mr->key &= ~0xffu;
    } else if (layout != NULL) {
        object_free(&layout->object);
    }
    return mr;
}

void mr_release(mr_t *mr)
{
    object_use(KIND_PD, mr->pd, -1);
    if (mr->layout != 0) {
        object_free(&fabric->layouts[mr->layout].object);
    } else if (mr->object.pinned != 0) {
        COUNTERS(mr)->registered_bytes -= mr->length;
    } else if (mr->is_dmabuf && object_is_local(&mr->object)) {
        unmap_pages(POINTER(mr->address - page_offset(mr->address)),
                    page_span(mr->address, mr->length));
    }
}

mr_t *mr_find(uint32_t key)
{
    mr_t *mr = object_find(KIND_MR, (key >> 8) % ARRAY_SIZE(fabric->mrs));

    return ((mr != NULL) && ((mr->key >> 8) == (key >> 8))) ? mr : NULL;
}

static bool translate(span_t *span, uint32_t pd, layout_entry_t range,
                      uint32_t access, unsigned depth)
{
    const mr_t *mr = mr_find(range.key);
    const layout_t *layout;
    uint64_t offset;

    if ((mr == NULL) || (mr->key != range.key) || (mr->pd != pd) ||
        mr->is_disabled || ((mr->access & access) != access) ||
        (depth > MAX_INDIRECTION)) {
        return false;
    }

    /* Omni-Path's driver takes the iova only for a peer's accesses. */
    offset = range.address - (((CONFIG(mr)->driver == DRIVER_HFI1) &&
                               !(access & REMOTE_ACCESS)) ?
                                      mr->address :
                                      mr->iova);
    if ((offset > mr->length) || (range.length > mr->length - offset)) {
        return false;
    }

    span->is_relaxed |= !!(mr->access & IBV_ACCESS_RELAXED_ORDERING);
    if (mr->layout == 0) {
        span->is_registered = true;
        span->is_on_demand |= !!(mr->access & IBV_ACCESS_ON_DEMAND);
        return span_append(span, POINTER(mr->address + offset), range.length);
    }

    /*
     * Remote rights are the outer key's alone, but its parts must be writable.
     */
    access = (access & (REMOTE_CHANGE | IBV_ACCESS_LOCAL_WRITE)) ?
                     IBV_ACCESS_LOCAL_WRITE :
                     0;
    layout = &fabric->layouts[mr->layout];
    for (unsigned i = 0; (i < layout->count) && (range.length > 0); ++i) {
        layout_entry_t part = layout->entries[i];

        if (offset >= part.length) {
            offset -= part.length;
            continue;
        }

        part.address += offset;
        part.length = MIN(part.length - offset, range.length);
        if (!translate(span, pd, part, access, depth + 1)) {
            return false;
        }
        range.length -= part.length;
        offset = 0;
    }
    return range.length == 0;
}

bool mr_translate(span_t *span, uint32_t pd, uint32_t key, uint64_t iova,
                  uint64_t length, uint32_t access)
{
    return (length == 0) ||
           translate(span, pd, (layout_entry_t){iova, length, key}, access, 0);
}

static int
check_request(const context_t *context, uint32_t pd, const mr_t *request)
{
    uint32_t known = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                     REMOTE_CHANGE | IBV_ACCESS_MW_BIND |
                     IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
                     IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;
    bool is_on_demand = request->access & IBV_ACCESS_ON_DEMAND;
    bool is_implicit  = is_on_demand && (request->address == 0) &&
                       (request->length == UINT64_MAX);

    if ((object_lookup(KIND_PD, pd, context) == NULL) ||
        (request->access & ~known) ||
        ((request->access & REMOTE_CHANGE) &&
         !(request->access & IBV_ACCESS_LOCAL_WRITE)) ||
        (page_offset(request->address) != page_offset(request->iova))) {
        return EINVAL;
    } else if ((is_on_demand && !CONFIG(context)->odp) ||
               ((CONFIG(context)->relaxed == RELAXED_ONLY) &&
                !(request->access & IBV_ACCESS_RELAXED_ORDERING))) {
        return EOPNOTSUPP;
    } else if (!is_implicit &&
               ((request->length == 0) ||
                (request->length > CONFIG(context)->max_mr) ||
                (request->length > INT64_MAX) ||
                (request->address + request->length < request->address))) {
        return EINVAL;
    }
    return 0;
}

static mr_t *
mr_create_direct(context_t *context, uint32_t pd, const mr_t *request)
{
    mr_t *mr = mr_create(context, pd);

    if (mr != NULL) {
        mr->access  = request->access;
        mr->iova    = (CONFIG(mr)->driver == DRIVER_PVRDMA) ? request->address :
                                                              request->iova;
        mr->address = request->address;
        mr->length  = request->length;
    }
    return mr;
}

static int mr_ask_model(mr_t *mr)
{
    return (model->create_mr != NULL) ? model->create_mr(mr) : 0;
}

int command_reg_mr(const command_t *command)
{
    const struct ib_uverbs_reg_mr *in = command->in;
    struct ib_uverbs_reg_mr_resp *out = command->out;
    mr_t *mr, request = {.access  = in->access_flags,
                         .iova    = in->hca_va,
                         .address = in->start,
                         .length  = in->length};
    int error = check_request(command->context, in->pd_handle, &request);

    if (error != 0) {
        return error;
    }

    mr = mr_create_direct(command->context, in->pd_handle, &request);
    if (mr == NULL) {
        return ENOMEM;
    }

    error = mr_ask_model(mr);
    if ((error == 0) && !(mr->access & IBV_ACCESS_ON_DEMAND)) {
        error = pin(&mr->object, mr->address, mr->length);
        if (error == 0) {
            COUNTERS(mr)->registered_bytes += mr->length;
            error = is_accessible(mr->address, mr->length,
                                  mr->access & IBV_ACCESS_LOCAL_WRITE) ?
                            0 :
                            EFAULT;
        }
    }

    COUNTERS(mr)->relaxed_mrs +=
            (error == 0) && (mr->access & IBV_ACCESS_RELAXED_ORDERING);
    out->mr_handle = mr->object.index;
    out->lkey = out->rkey = mr->key;
    return uverbs_finish(&mr->object, error);
}

int command_dereg_mr(const command_t *command)
{
    const struct ib_uverbs_dereg_mr *in = command->in;
    const mr_t *mr = object_lookup(KIND_MR, in->mr_handle, command->context);

    for_each_object(layout_t, layout, KIND_LAYOUT, self)
    {
        for (unsigned i = 0; (mr != NULL) && (i < layout->count); ++i) {
            if (layout->entries[i].key == mr->key) {
                violation(&mr->object, "key-order",
                          "key 0x%x was released before an indirect key that "
                          "uses it",
                          mr->key);
                break;
            }
        }
    }
    return uverbs_destroy(command->context, KIND_MR, in->mr_handle);
}

/* Any file that can be mapped stands for a dma-buf; a memfd will do. */
int method_reg_dmabuf_mr(context_t *context, method_call_t *call)
{
    int fd      = attr_value(call, UVERBS_ATTR_REG_DMABUF_MR_FD);
    uint32_t pd = attr_value(call, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE);
    mr_t *mr,
            request = {.access = attr_value(
                               call, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS),
                       .iova = attr_value(call, UVERBS_ATTR_REG_DMABUF_MR_IOVA),
                       .address = attr_value(call,
                                             UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
                       .length  = attr_value(call,
                                             UVERBS_ATTR_REG_DMABUF_MR_LENGTH)};
    uint64_t size   = page_span(request.address, request.length);
    int error       = check_request(context, pd, &request);
    off_t file_size;
    char *pages;

    if (!CONFIG(context)->dmabuf) {
        return EOPNOTSUPP;
    } else if (fcntl(fd, F_GETFD) < 0) {
        return EBADF;
    } else if (error != 0) {
        return error;
    }

    file_size = lseek(fd, 0, SEEK_END);
    if ((file_size < 0) ||
        (request.address + request.length > (uint64_t)file_size) ||
        (request.access & IBV_ACCESS_ON_DEMAND)) {
        return EINVAL;
    }

    pages = map_pages(size,
                      (request.access & IBV_ACCESS_LOCAL_WRITE) ?
                              (PROT_READ | PROT_WRITE) :
                              PROT_READ,
                      fd, request.address - page_offset(request.address));
    if (pages == NULL) {
        return EINVAL;
    }

    request.address = (uintptr_t)pages + page_offset(request.address);
    mr              = mr_create_direct(context, pd, &request);
    if (mr == NULL) {
        unmap_pages(pages, size);
        return ENOMEM;
    }

    mr->is_dmabuf = true;
    error         = mr_ask_model(mr);
    attr_set_handle(call, UVERBS_ATTR_REG_DMABUF_MR_HANDLE, mr->object.index);
    attr_set_value(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, mr->key);
    attr_set_value(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, mr->key);
    return uverbs_finish(&mr->object, error);
}

int method_advise_mr(context_t *context, method_call_t *call)
{
    uint32_t pd     = attr_value(call, UVERBS_ATTR_ADVISE_MR_PD_HANDLE);
    uint32_t advice = attr_value(call, UVERBS_ATTR_ADVISE_MR_ADVICE);
    uint32_t flags  = attr_value(call, UVERBS_ATTR_ADVISE_MR_FLAGS);
    bool writes     = (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE);
    size_t size;
    const struct ibv_sge *list =
            attr_input(call, UVERBS_ATTR_ADVISE_MR_SGE_LIST, &size);

    if (!CONFIG(context)->odp ||
        (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)) {
        return EOPNOTSUPP;
    }

    for (const struct ibv_sge *sge = list; sge < list + (size / sizeof(*sge));
         ++sge) {
        const mr_t *mr = mr_find(sge->lkey);
        span_t span;

        span_init(&span, &context->object);
        if ((mr == NULL) || (mr->key != sge->lkey)) {
            return ENOENT;
        } else if (!(mr->access & IBV_ACCESS_ON_DEMAND)) {
            return EINVAL;
        } else if ((mr->pd != pd) ||
                   (writes && !(mr->access & IBV_ACCESS_LOCAL_WRITE))) {
            return EPERM;
        }

        /*
         * Without FLUSH the work is left to the background, and so its errors.
         */
        if (mr_translate(&span, pd, sge->lkey, sge->addr, sge->length, 0) &&
            ((advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) ||
             is_accessible(mr->address + (sge->addr - mr->iova), sge->length,
                           writes))) {
            COUNTERS(mr)->prefetched_bytes += sge->length;
        } else if (flags & IBV_ADVISE_MR_FLAG_FLUSH) {
            return EFAULT;
        }
    }
    return 0;
}
