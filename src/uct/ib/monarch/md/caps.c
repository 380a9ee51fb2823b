/* SPDX-License-Identifier: BSD-3-Clause */

/* What memory a device can register. */

#include "md/vendor.h"

#include <limits.h>
#include <stdio.h>

static const uct_monarch_md_vendor_t *const uct_monarch_md_vendors[] = {
#ifdef HAVE_MLX5
        &uct_monarch_md_mlx5,
#endif
#ifdef HAVE_EFA
        &uct_monarch_md_efa,
#endif
        NULL};

/* Kernel modules with which ibv_reg_mr takes a GPU's addresses. */
static const struct {
    const char *path;
    ucs_memory_type_t type;
} uct_monarch_md_peers[] = {
        {"module/nvidia_peermem/version", UCS_MEMORY_TYPE_CUDA},
        {"module/nv_peer_mem/version", UCS_MEMORY_TYPE_CUDA},
        {"kernel/mm/memory_peers/nv_mem/version", UCS_MEMORY_TYPE_CUDA},
        {"kernel/mm/memory_peers/amdkfd/version", UCS_MEMORY_TYPE_ROCM},
        {"kernel/memory_peers/amdkfd/version", UCS_MEMORY_TYPE_ROCM},
        {"memory_peers/amdkfd/version", UCS_MEMORY_TYPE_ROCM}};

/* Only a driver that takes dma-bufs gets as far as the bad descriptor. */
static int uct_monarch_md_has_dmabuf(const uct_monarch_md_t *md)
{
    return (ibv_reg_dmabuf_mr(md->pd, 0, sysconf(_SC_PAGESIZE), 0, -1,
                              IBV_ACCESS_LOCAL_WRITE |
                                      uct_monarch_md_strict_access(md)) ==
            NULL) &&
           (errno == EBADF);
}

/* A registration does not say which operations will use it. */
static int uct_monarch_md_has_paging(const uct_monarch_md_t *md)
{
    const struct ibv_odp_caps *odp = &md->device.attr_ex.odp_caps;
    unsigned needed =
            IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;

    if (md->caps.access & IBV_ACCESS_REMOTE_ATOMIC) {
        needed |= IBV_ODP_SUPPORT_ATOMIC;
    }

    /* Stock UCX has found that paging fails on a NIC that reorders messages. */
    return !md->device.features.reorders_messages &&
           (odp->general_caps & IBV_ODP_SUPPORT) &&
           ((odp->per_transport_caps.rc_odp_caps & needed) == needed);
}

/* Drivers that do not give a region the address that it asks for. */
static void uct_monarch_md_find_epochs(uct_monarch_md_t *md)
{
    static const struct {
        const char *line;
        int honours_remote;
    } drivers[] = {{"DRIVER=hfi1\n", 1},
                   {"DRIVER=hfi2\n", 1},
                   {"DRIVER=ib_qib\n", 1},
                   {"DRIVER=vmw_pvrdma\n", 0}};
    char text[256];
    size_t i;

    md->caps.local_epochs  = UCT_MONARCH_EPOCH_MASK;
    md->caps.remote_epochs = UCT_MONARCH_EPOCH_MASK;
    uct_monarch_device_read(&md->device, "device/uevent", text, sizeof(text));
    for (i = 0; i < ucs_static_array_size(drivers); ++i) {
        if (strstr(text, drivers[i].line) != NULL) {
            md->caps.local_epochs = 0;
            md->caps.remote_epochs =
                    drivers[i].honours_remote ? UCT_MONARCH_EPOCH_MASK : 0;
        }
    }
}

/* The processors for which stock UCX chooses relaxed ordering, by its names. */
static uint64_t uct_monarch_md_relaxed_by_default(void)
{
    static const char *const names[] = {"Naples",       "Rome",  "Milan",
                                        "Genoa",        "Turin", "Vera",
                                        "FUJITSU-A64FX"};
    const char *cpu                  = ucs_cpu_model_name();
    size_t i;

    for (i = 0; i < ucs_static_array_size(names); ++i) {
        if (!strcmp(cpu, names[i])) {
            return UCS_MASK(UCS_MEMORY_TYPE_LAST);
        }
    }

    return strcmp(cpu, "Emerald Rapids") ?
                   0 :
                   (UCS_BIT(UCS_MEMORY_TYPE_CUDA) |
                    UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED));
}

static ucs_status_t
uct_monarch_md_choose_relaxed(uct_monarch_md_t *md, int setting)
{
    if (md->device.features.lacks_strict) {
        md->caps.relaxed_mem_types = UCS_MASK(UCS_MEMORY_TYPE_LAST);
        if (setting == UCS_NO) {
            return uct_monarch_bad_setting(
                    "PCI_RELAXED_ORDERING",
                    "=no cannot be met, since the firmware of %s has no strict ordering; allowed are yes, try, auto",
                    md->device.name);
        }
    } else if (md->device.features.has_relaxed && (setting != UCS_NO)) {
        md->caps.relaxed_mem_types =
                (setting == UCS_AUTO) ? uct_monarch_md_relaxed_by_default() :
                                        UCS_MASK(UCS_MEMORY_TYPE_LAST);
    } else if (setting == UCS_YES) {
        return uct_monarch_bad_setting(
                "PCI_RELAXED_ORDERING",
                "=yes needs a ConnectX that reports it through DEVX, which %s is not; allowed are try, auto, no",
                md->device.name);
    }

    return UCS_OK;
}

ucs_status_t uct_monarch_md_find_caps(uct_monarch_md_t *md,
                                      const uct_monarch_md_config_t *config)
{
    uct_monarch_md_caps_t *caps = &md->caps;
    const uct_monarch_md_vendor_t *const *vendor;
    size_t i;

    caps->access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                   IBV_ACCESS_REMOTE_WRITE;
    if (md->device.attr.atomic_cap != IBV_ATOMIC_NONE) {
        caps->access |= IBV_ACCESS_REMOTE_ATOMIC;
    }

    caps->max_region =
            ucs_min(md->device.attr.max_mr_size, config->max_region_size);
    caps->has_dmabuf = uct_monarch_md_has_dmabuf(md);
    caps->paged_mem_types =
            (config->odp_enable && uct_monarch_md_has_paging(md)) ?
                    config->odp_mem_types :
                    0;
    uct_monarch_md_find_epochs(md);
    caps->mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    for (i = 0; i < ucs_static_array_size(uct_monarch_md_peers); ++i) {
        if (uct_monarch_md_sysfs_has(md, uct_monarch_md_peers[i].path)) {
            caps->mem_types |= UCS_BIT(uct_monarch_md_peers[i].type);
        }
    }

    for (vendor = uct_monarch_md_vendors; *vendor != NULL; ++vendor) {
        if ((*vendor)->claim(md)) {
            md->vendor = *vendor;
            break;
        }
    }

    return uct_monarch_md_choose_relaxed(md, config->relaxed_ordering);
}
