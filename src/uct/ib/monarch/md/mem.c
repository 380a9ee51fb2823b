/* SPDX-License-Identifier: BSD-3-Clause */

/* Registration of memory, and its keys. */

#include "md/md.h"
#include "device/error.h"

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

    if ((flags & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC) &&
        (md->device.attr.atomic_cap != IBV_ATOMIC_NONE)) {
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    }

    return access;
}

ucs_status_t uct_monarch_mem_reg(uct_md_h tl_md, void *address, size_t length,
                                 const uct_md_mem_reg_params_t *params,
                                 uct_mem_h *memh_p)
{
    uct_monarch_md_t *md = uct_monarch_md(tl_md);
    uint64_t flags =
            UCS_PARAM_VALUE(UCT_MD_MEM_REG_FIELD, params, flags, FLAGS, 0);
    int is_quiet    = flags & UCT_MD_MEM_FLAG_HIDE_ERRORS;
    unsigned access = uct_monarch_mem_access(md, flags);
    uct_monarch_memh_t *memh;
    ucs_status_t status;
    uint64_t iova;

    if (length > md->device.attr.max_mr_size) {
        ucs_log(is_quiet ? UCS_LOG_LEVEL_DEBUG : UCS_LOG_LEVEL_ERROR,
                "%s: cannot register %zu bytes: its largest region has %lu",
                md->device.name, length, md->device.attr.max_mr_size);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    memh = calloc(1, sizeof(*memh));
    if (memh == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (access & UCT_MONARCH_ACCESS_REMOTE) {
        memh->epoch = __atomic_load_n(&md->epoch, __ATOMIC_RELAXED) &
                      UCT_MONARCH_EPOCH_MASK;
    }

    iova     = uct_monarch_local_address(memh, address);
    memh->mr = ibv_reg_mr_iova2(md->pd, address, length, iova, access);
    if ((memh->mr == NULL) && (errno == EFAULT)) {
        /* UCP asks for write access also to memory that is read-only. */
        memh->mr = ibv_reg_mr_iova2(md->pd, address, length, iova,
                                    access & IBV_ACCESS_REMOTE_READ);
    }

    if (memh->mr == NULL) {
        status = is_quiet ? uct_monarch_errno_status(errno) :
                            uct_monarch_locking_failed(&md->device,
                                                       "ibv_reg_mr", length);
        free(memh);
        return status;
    }

    memh->lkey = memh->mr->lkey;
    memh->rkey = memh->mr->rkey;
    *memh_p    = memh;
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

    /* Before the key is free for another thread to be given. */
    if (invalidate) {
        __atomic_add_fetch(&md->epoch, UCT_MONARCH_EPOCH_STEP,
                           __ATOMIC_SEQ_CST);
    }

    if (!uct_monarch_device_is_inherited(&md->device)) {
        errno = ibv_dereg_mr(memh->mr);
        if ((errno != 0) && (errno != EIO)) {
            return uct_monarch_call_failed(&md->device, "ibv_dereg_mr");
        }
    }

    free(memh);
    if (invalidate) {
        uct_monarch_complete(comp, UCS_OK);
    }

    return UCS_OK;
}

ucs_status_t uct_monarch_mkey_pack(uct_md_h md, uct_mem_h tl_memh,
                                   void *address, size_t length,
                                   const uct_md_mkey_pack_params_t *params,
                                   void *buffer)
{
    const uct_monarch_memh_t *memh = tl_memh;
    uint64_t packed                = htole64(memh->epoch | memh->rkey);

    if (UCS_PARAM_VALUE(UCT_MD_MKEY_PACK_FIELD, params, flags, FLAGS, 0) &
        UCT_MD_MKEY_PACK_FLAG_EXPORT) {
        return UCS_ERR_UNSUPPORTED;
    }

    memcpy(buffer, &packed, sizeof(packed));
    return UCS_OK;
}

ucs_status_t uct_monarch_rkey_unpack(
        uct_component_t *component,
        const void *buffer UCT_MONARCH_AND_SINCE_1_19(const void *params),
        uct_rkey_t *rkey_p, void **handle_p)
{
    uint64_t packed;

    memcpy(&packed, buffer, sizeof(packed));
    *rkey_p   = le64toh(packed);
    *handle_p = NULL;
    return UCS_OK;
}
