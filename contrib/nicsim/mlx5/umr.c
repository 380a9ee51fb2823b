/* SPDX-License-Identifier: BSD-3-Clause */

#include "umr.h"
#include "firmware.h"
#include "../core/memory.h"
#include "../core/uverbs.h"

#include <errno.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#define MAX_ENTRY_LENGTH (1ul << 31)
#define CHANGES(_what)   (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_##_what)

/* Firmware commands, and the places of their fields in big-endian words. */
enum {
    COMMAND_CREATE_MKEY = 0x200,
    MKEY_IN_PD          = 7,
    MKEY_IN_ENTRIES     = 17,
    MKEY_OUT_INDEX      = 2
};

typedef struct {
    struct mlx5_wqe_ctrl_seg ctrl;
    struct mlx5_wqe_umr_ctrl_seg umr;
    struct mlx5_wqe_mkey_context_seg key;
} umr_wqe_t;

int method_devx_create(context_t *context, method_call_t *call)
{
    size_t in_size, out_size;
    const uint32_t *in =
            attr_input(call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, &in_size);
    uint32_t *out =
            attr_output(call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, &out_size);
    uint32_t pd;
    mr_t *mr;

    if (!firmware_is_command(context, in, COMMAND_CREATE_MKEY)) {
        return EOPNOTSUPP;
    } else if ((in_size <= MKEY_IN_ENTRIES * sizeof(*in)) ||
               (out_size <= MKEY_OUT_INDEX * sizeof(*out))) {
        return EINVAL;
    }

    pd = be32toh(in[MKEY_IN_PD]) & 0xffffff;
    if (object_lookup(KIND_PD, pd, context) == NULL) {
        return EINVAL;
    }

    mr = mr_create_indirect(context, pd, be32toh(in[MKEY_IN_ENTRIES]));
    if (mr == NULL) {
        return ENOMEM;
    }

    out[MKEY_OUT_INDEX] = htobe32(mr->key >> 8);
    attr_set_handle(call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
                    mr->object.index);
    return 0;
}

int method_devx_destroy(context_t *context, method_call_t *call)
{
    return uverbs_destroy(
            context, KIND_MR,
            attr_value(call, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE));
}

static uint32_t new_access(uint32_t access, uint64_t mask, uint8_t flags)
{
#define RIGHT(_verbs, _name) \
    { \
        IBV_ACCESS_##_verbs, MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_##_name, \
                MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_##_name \
    }
    static const struct {
        uint32_t access, mask, flag;
    } rights[] = {
            RIGHT(LOCAL_WRITE, LOCAL_WRITE), RIGHT(REMOTE_READ, REMOTE_READ),
            RIGHT(REMOTE_WRITE, REMOTE_WRITE), RIGHT(REMOTE_ATOMIC, ATOMIC)};

    for (unsigned i = 0; i < ARRAY_SIZE(rights); ++i) {
        if (mask & rights[i].mask) {
            access &= ~rights[i].access;
            access |= (flags & rights[i].flag) ? rights[i].access : 0;
        }
    }
    return access;
}

/* Entries of length 0 pad the list to a whole block. */
static bool set_layout(layout_t *layout,
                       const struct mlx5_wqe_umr_klm_seg *list, unsigned count)
{
    layout->count = 0;
    for (unsigned i = 0; i < count; ++i) {
        layout_entry_t entry = {be64toh(list[i].address),
                                be32toh(list[i].byte_count),
                                be32toh(list[i].mkey)};

        if (entry.length > MAX_ENTRY_LENGTH) {
            return false;
        } else if (entry.length > 0) {
            layout->entries[layout->count++] = entry;
        }
    }
    return true;
}

outcome_t umr_execute(const qp_t *qp, const wqe_t *wqe)
{
    const umr_wqe_t *in = (const void *)wqe->bytes;
    mr_t *mr            = mr_find(be32toh(wqe->ctrl.imm));
    unsigned count      = be16toh(in->umr.klm_octowords);
    uint64_t mask       = be64toh(in->umr.mkey_mask);
    layout_t *layout;

    if ((wqe->size < sizeof(*in) + (count * SEGMENT_SIZE)) ||
        !(in->umr.flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE)) {
        return wqe_reject(qp, wqe, "wqe-size",
                          "does not hold its key's layout");
    } else if ((mr == NULL) || (mr->pd != qp->pd) || (mr->layout == 0) ||
               ((in->umr.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE) &&
                !mr->is_disabled)) {
        return SYNDROME(MW_BIND);
    }

    layout = &fabric->layouts[mr->layout];
    if (count > layout->capacity) {
        return SYNDROME(MW_BIND);
    } else if ((count > 0) &&
               !set_layout(layout, (const void *)(in + 1), count)) {
        return wqe_reject(qp, wqe, "key-layout", "has an entry above 2 GiB");
    }

    mr->access = new_access(mr->access, mask, in->key.access_flags);
    if (CHANGES(LEN)) {
        mr->length = be64toh(in->key.len);
    }
    if (CHANGES(START_ADDR)) {
        mr->iova = be64toh(in->key.start_addr);
    }
    if (CHANGES(MKEY)) {
        mr->key = (mr->key & ~0xffu) | (be32toh(in->key.qpn_mkey) & 0xff);
    }
    if (CHANGES(FREE)) {
        mr->is_disabled = in->key.free & MLX5_WQE_MKEY_CONTEXT_FREE;
        layout->count   = mr->is_disabled ? 0 : layout->count;
    }
    return SUCCESS;
}
