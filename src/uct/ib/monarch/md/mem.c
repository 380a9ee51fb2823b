/* SPDX-License-Identifier: BSD-3-Clause */

/* Registration of memory, and its keys. */

#include "device/error.h"
#include "md/region.h"

#include <endian.h>

#define UCT_MONARCH_ACCESS_REMOTE \
    (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
     IBV_ACCESS_REMOTE_ATOMIC)

static unsigned
uct_monarch_mem_access(const uct_monarch_md_t *md, uint64_t flags)
{
    unsigned access = IBV_ACCESS_LOCAL_WRITE;

    if (!(flags & UCT_MD_MEM_ACCESS_ALL)) {
        flags = UCT_MD_MEM_ACCESS_ALL;
    }

    if (flags & UCT_MD_MEM_ACCESS_REMOTE_GET) {
        access |= IBV_ACCESS_REMOTE_READ;
    }

    if (flags & UCT_MD_MEM_ACCESS_REMOTE_PUT) {
        access |= IBV_ACCESS_REMOTE_WRITE;
    }

    if (flags & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC) {
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    }

    return access & md->caps.access;
}

/* Logs why `memh` could not be registered, and returns the status. */
static ucs_status_t uct_monarch_mem_failed(uct_monarch_md_t *md,
                                           const uct_monarch_memh_t *memh,
                                           int is_dmabuf, int error)
{
    const char *call = is_dmabuf ? "ibv_reg_dmabuf_mr" : "ibv_reg_mr";

    if (memh->length > md->caps.max_region) {
        call = "registering regions behind an indirect key";
    }

    errno = error;
    return is_dmabuf ?
                   uct_monarch_call_failed(&md->device, call) :
                   uct_monarch_locking_failed(&md->device, call, memh->length);
}

/* Refuses what the device is known not to take. */
static ucs_status_t uct_monarch_mem_check(const uct_monarch_md_t *md,
                                          size_t length, int is_dmabuf,
                                          ucs_log_level_t level)
{
    const uct_monarch_md_caps_t *caps = &md->caps;
    size_t max_length                 = uct_monarch_region_max_length(caps);

    if (is_dmabuf && !caps->has_dmabuf) {
        ucs_log(level, "%s: its driver cannot register a dma-buf",
                md->device.name);
        return UCS_ERR_UNSUPPORTED;
    }

    if (length > max_length) {
        ucs_log(level, "%s: cannot register %zu bytes: the most is %zu%s",
                md->device.name, length, max_length,
                (caps->max_parts == 0) ?
                        ", without the indirect keys of a ConnectX with DEVX" :
                        "");
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    return UCS_OK;
}

ucs_status_t uct_monarch_mem_reg(uct_md_h tl_md, void *address, size_t length,
                                 const uct_md_mem_reg_params_t *params,
                                 uct_mem_h *memh_p)
{
    uct_monarch_md_t *md = uct_monarch_md(tl_md);
    uint64_t flags =
            UCS_PARAM_VALUE(UCT_MD_MEM_REG_FIELD, params, flags, FLAGS, 0);
    int fd = UCS_PARAM_VALUE(UCT_MD_MEM_REG_FIELD, params, dmabuf_fd, DMABUF_FD,
                             UCT_DMABUF_FD_INVALID);
    size_t offset = UCS_PARAM_VALUE(UCT_MD_MEM_REG_FIELD, params, dmabuf_offset,
                                    DMABUF_OFFSET, 0);
    int can_borrow = flags & UCT_MD_MEM_FLAG_HIDE_ERRORS;
    int is_dmabuf  = (fd != UCT_DMABUF_FD_INVALID);
    uint64_t type  = UCS_BIT(uct_monarch_reg_mem_type(params));
    unsigned relaxed =
            uct_monarch_md_relaxed_access(md, uct_monarch_reg_mem_type(params));
    uint64_t host = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    uct_monarch_memh_t *memh;
    ucs_status_t status;
    int error;

    status = uct_monarch_mem_check(md, length, is_dmabuf,
                                   can_borrow ? UCS_LOG_LEVEL_DEBUG :
                                                UCS_LOG_LEVEL_ERROR);
    if (status != UCS_OK) {
        return status;
    }

    memh = ucs_calloc(1, sizeof(*memh), "monarch_memh");
    if (memh == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    memh->address = address;
    memh->length  = length;
    memh->access  = uct_monarch_mem_access(md, flags);
    memh->is_host = !is_dmabuf && (type == host) &&
                    ((params->field_mask & UCT_MD_MEM_REG_FIELD_MEM_TYPE) ||
                     ((md->caps.mem_types | md->caps.paged_mem_types) == host));
    memh->may_invalidate = !(flags & (UCT_MD_MEM_ACCESS_REMOTE_PUT |
                                      UCT_MD_MEM_ACCESS_REMOTE_GET |
                                      UCT_MD_MEM_ACCESS_REMOTE_ATOMIC));
    if (memh->access & UCT_MONARCH_ACCESS_REMOTE) {
        memh->remote_epoch = __atomic_load_n(&md->epoch, __ATOMIC_RELAXED) &
                             md->caps.remote_epochs;
        memh->epoch = memh->remote_epoch & md->caps.local_epochs;
    }

    if ((flags & UCT_MD_MEM_FLAG_NONBLOCK) &&
        (md->caps.paged_mem_types & type) &&
        ((memh->remote_epoch == 0) || md->caps.pages_any_iova) && !is_dmabuf) {
        memh->access |= IBV_ACCESS_ON_DEMAND;
    }

    /* What peers can write to needs a strict key too. */
    memh->access |= (memh->access &
                     (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) ?
                            uct_monarch_md_strict_access(md) :
                            relaxed;

    error = uct_monarch_region_open(md, memh, fd, offset);
    if (error == EFAULT) {
        /* UCP asks for write access also to memory that is read-only. */
        memh->access = (memh->access & IBV_ACCESS_REMOTE_READ) | relaxed;
        error        = uct_monarch_region_open(md, memh, fd, offset);
    }

    if (error != 0) {
        status = can_borrow ?
                         uct_monarch_errno_status(error) :
                         uct_monarch_mem_failed(md, memh, is_dmabuf, error);
        ucs_free(memh);
        return status;
    }

    if (relaxed & ~memh->access) {
        uct_monarch_region_relax(md, memh, fd, offset);
    }

    if (md->prefetches) {
        uct_monarch_mem_advise(tl_md, memh, address, length, UCT_MADV_WILLNEED);
    }

    *memh_p = memh;
    return UCS_OK;
}

ucs_status_t uct_monarch_mem_advise(uct_md_h md, uct_mem_h tl_memh,
                                    void *address, size_t length,
                                    unsigned advice)
{
    const uct_monarch_memh_t *memh = tl_memh;
    int error;

    if ((advice != UCT_MADV_WILLNEED) ||
        !(memh->access & IBV_ACCESS_ON_DEMAND)) {
        return UCS_OK;
    }

    /* Pages that were not fetched now are fetched when they are used. */
    error = uct_monarch_region_prefetch(memh, (uintptr_t)address,
                                        (uintptr_t)address + length);
    if (error != 0) {
        ucs_diag("%s: ibv_advise_mr failed: %s",
                 uct_monarch_md(md)->device.name, strerror(error));
    }

    return UCS_OK;
}

ucs_status_t
uct_monarch_mem_dereg(uct_md_h tl_md, const uct_md_mem_dereg_params_t *params)
{
    uct_monarch_md_t *md = uct_monarch_md(tl_md);
    uct_monarch_memh_t *memh =
            UCS_PARAM_VALUE(UCT_MD_MEM_DEREG_FIELD, params, memh, MEMH, NULL);
    uct_completion_t *comp = UCS_PARAM_VALUE(UCT_MD_MEM_DEREG_FIELD, params,
                                             comp, COMPLETION, NULL);
    int invalidate =
            UCS_PARAM_VALUE(UCT_MD_MEM_DEREG_FIELD, params, flags, FLAGS, 0) &
            UCT_MD_MEM_DEREG_FLAG_INVALIDATE;

    if ((memh == NULL) || (invalidate && (comp == NULL))) {
        return UCS_ERR_INVALID_PARAM;
    }

    if (invalidate && (md->caps.remote_epochs == 0)) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* It would work here, but not on stock. */
    if (UCT_MONARCH_UCX_CHECKS_PARAMS && invalidate && !memh->may_invalidate) {
        ucs_debug("%s: no key of memh %p was packed for invalidation",
                  md->device.name, (void *)memh);
        return UCS_ERR_INVALID_PARAM;
    }

    /* Before the key is free for another thread to be given. */
    if (invalidate) {
        __atomic_add_fetch(&md->epoch, UCT_MONARCH_EPOCH_STEP,
                           __ATOMIC_SEQ_CST);
    }

    errno = uct_monarch_region_close(md, memh);
    if (errno != 0) {
        return uct_monarch_call_failed(&md->device, "ibv_dereg_mr");
    }

    ucs_free(memh);
    if (invalidate) {
        uct_monarch_invoke_completion(comp, UCS_OK);
    }

    return UCS_OK;
}

ucs_status_t uct_monarch_mkey_pack(uct_md_h md, uct_mem_h tl_memh,
                                   void *address, size_t length,
                                   const uct_md_mkey_pack_params_t *params,
                                   void *buffer)
{
    uct_monarch_memh_t *memh        = tl_memh;
    uct_monarch_packed_key_t packed = {htole64(uct_monarch_memh_rkey(memh))};
    unsigned flags =
            UCS_PARAM_VALUE(UCT_MD_MKEY_PACK_FIELD, params, flags, FLAGS, 0);

    if (flags & UCT_MD_MKEY_PACK_FLAG_EXPORT) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (UCT_MONARCH_UCX_CHECKS_PARAMS &&
        (flags & (UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA |
                  UCT_MD_MKEY_PACK_FLAG_INVALIDATE_AMO))) {
        __atomic_store_n(&memh->may_invalidate, 1, __ATOMIC_RELAXED);
    }

    if (memh->relaxed != NULL) {
        packed.key = htole64(memh->remote_epoch | UCT_MONARCH_KEY_HAS_RELAXED |
                             memh->strict_rkey);
        packed.relaxed = htole32(memh->rkey);
    }

    memcpy(buffer, &packed, uct_monarch_md_key_size(uct_monarch_md(md)));
    return UCS_OK;
}

ucs_status_t uct_monarch_rkey_unpack(
        uct_component_t *component,
        const void *buffer UCT_MONARCH_AND_SINCE_1_19(const void *params),
        uct_rkey_t *rkey_p, void **handle_p)
{
    uct_monarch_packed_key_t packed;

    memcpy(&packed, buffer, sizeof(packed.key));
    *rkey_p = le64toh(packed.key);
    if (*rkey_p & UCT_MONARCH_KEY_HAS_RELAXED) {
        memcpy(&packed, buffer, sizeof(packed));
        *rkey_p = (*rkey_p & UCT_MONARCH_EPOCH_MASK) | le32toh(packed.relaxed);
    }

    *handle_p = NULL;
    return UCS_OK;
}
