/* SPDX-License-Identifier: BSD-3-Clause */

#include "md/md.h"
#include "device/error.h"
#include "device/notifier.h"
#include "md/region.h"

/* clang-format off */
ucs_config_field_t uct_monarch_md_config_table[] = {
  {"MEM_REG_OVERHEAD", "16us",
   "Time that UCP should expect one memory registration to take.",
   offsetof(uct_monarch_md_config_t, reg_overhead), UCS_CONFIG_TYPE_TIME},

  {"MEM_REG_GROWTH", "0.06ns",
   "Time that UCP should expect each byte to add to a registration.",
   offsetof(uct_monarch_md_config_t, reg_growth), UCS_CONFIG_TYPE_TIME},

  {"MAX_REGION_SIZE", "inf",
   "Largest memory region to ask the device for. On a ConnectX a longer range\n"
   "becomes several regions behind one key; elsewhere it is refused.",
   offsetof(uct_monarch_md_config_t, max_region_size), UCS_CONFIG_TYPE_MEMUNITS},

  {"ODP_ENABLE", "y",
   "Leave non-blocking registrations of host memory unpinned, on a device with\n"
   "on-demand paging.",
   offsetof(uct_monarch_md_config_t, odp_enable), UCS_CONFIG_TYPE_BOOL},

  {"ODP_PREFETCH", "n",
   "Have the device start to fetch the pages of such a registration at once.",
   offsetof(uct_monarch_md_config_t, odp_prefetch), UCS_CONFIG_TYPE_BOOL},

  {"ODP_MEM_TYPES", "host",
   "Memory types to offer such registrations for.",
   offsetof(uct_monarch_md_config_t, odp_mem_types),
   UCS_CONFIG_TYPE_BITMAP(ucs_memory_type_names)},

  {"PCI_RELAXED_ORDERING", "auto",
   "Let a ConnectX write to memory in any order, which some processors need for full\n"
   "bandwidth. Fences and flushes then cost a read. 'auto' does so on AMD EPYC from\n"
   "Naples to Turin, on Vera and A64FX, and for CUDA memory on Emerald Rapids.",
   offsetof(uct_monarch_md_config_t, relaxed_ordering), UCS_CONFIG_TYPE_TERNARY_AUTO},

  {"REG_MT_THRESH", "4G",
   "On a ConnectX, register a range of this size or more in pieces, with a thread\n"
   "for each processor that the caller may run on.",
   offsetof(uct_monarch_md_config_t, mt_thresh), UCS_CONFIG_TYPE_MEMUNITS},

  {"REG_MT_CHUNK", "2G",
   "Size of those pieces, 1M to 2G. They are larger if one key cannot join so many.",
   offsetof(uct_monarch_md_config_t, mt_chunk), UCS_CONFIG_TYPE_MEMUNITS},

  {NULL}
};
/* clang-format on */

static ucs_status_t uct_monarch_md_query(uct_md_h tl_md, uct_md_attr_v2_t *attr)
{
    const uct_monarch_md_t *md = uct_monarch_md(tl_md);

    uct_md_base_md_query(attr);
    attr->flags =
            UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH | UCT_MD_FLAG_NEED_RKEY;
    attr->max_reg          = uct_monarch_region_max_length(&md->caps);
    attr->reg_mem_types    = md->caps.mem_types;
    attr->cache_mem_types  = md->caps.mem_types;
    attr->access_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    attr->reg_cost         = md->reg_cost;
    attr->rkey_packed_size = uct_monarch_md_key_size(md);
    attr->local_cpus       = md->device.local_cpus;
    uct_monarch_md_attr_require_registrable(attr);
    if (md->caps.remote_epochs != 0) {
        attr->flags |= UCT_MD_FLAG_INVALIDATE | UCT_MD_FLAG_INVALIDATE_RMA |
                       UCT_MD_FLAG_INVALIDATE_AMO;
    }

    /*
     * UCP then adds each type whose driver exports dma-bufs. Naming one here
     * would claim that its addresses alone will do.
     */
    if (md->caps.has_dmabuf) {
        attr->flags |= UCT_MD_FLAG_REG_DMABUF;
        attr->cache_mem_types = UCS_MASK(UCS_MEMORY_TYPE_LAST);
    }

    if (md->caps.paged_mem_types != 0) {
        attr->flags |= UCT_MD_FLAG_ADVISE;
        attr->reg_nonblock_mem_types = md->caps.paged_mem_types;
        attr->cache_mem_types |= md->caps.paged_mem_types;
    }

    return UCS_OK;
}

void uct_monarch_md_hold(uct_monarch_md_t *md)
{
    __atomic_add_fetch(&md->refcount, 1, __ATOMIC_RELAXED);
}

void uct_monarch_md_release(uct_monarch_md_t *md)
{

    if ((__atomic_sub_fetch(&md->refcount, 1, __ATOMIC_ACQ_REL) > 0) ||
        uct_monarch_device_is_inherited(&md->device)) {
        return;
    }

    uct_monarch_ah_cache_cleanup(&md->ahs);
    uct_monarch_destroy(&md->device, ibv_dealloc_pd, md->pd);
    uct_monarch_notifier_close(&md->device);
    uct_monarch_device_close(&md->device);
    ucs_free(md);
}

static void uct_monarch_md_close(uct_md_h md)
{
    uct_monarch_md_release(uct_monarch_md(md));
}

static ucs_status_t
uct_monarch_md_mem_alloc(uct_md_h md, size_t *length_p, void **address_p,
                         ucs_memory_type_t mem_type UCT_MONARCH_AND_SINCE_1_19(
                                 ucs_sys_device_t sys_dev),
                         unsigned flags, const char *name, uct_mem_h *memh_p)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_monarch_md_mem_free(uct_md_h md, uct_mem_h memh)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_monarch_md_mem_query(uct_md_h md, const void *address,
                                             size_t length, void *attr)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_monarch_md_mem_attach(uct_md_h md, const void *buffer,
                                              void *params, uct_mem_h *memh_p)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_monarch_md_detect(uct_md_h md, const void *address,
                                          size_t length,
                                          ucs_memory_type_t *mem_type_p)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_monarch_md_mem_elem_pack(uct_md_h md, uct_mem_h memh,
                                                 uct_rkey_t rkey, void *elem)
{
    return UCS_ERR_UNSUPPORTED;
}

static const uct_monarch_md_ops_t uct_monarch_md_ops = {
        .close              = uct_monarch_md_close,
        .query              = uct_monarch_md_query,
        .mem_alloc          = uct_monarch_md_mem_alloc,
        .mem_free           = uct_monarch_md_mem_free,
        .mem_advise         = uct_monarch_mem_advise,
        .mem_reg            = uct_monarch_mem_reg,
        .mem_dereg          = uct_monarch_mem_dereg,
        .mem_query          = uct_monarch_md_mem_query,
        .mkey_pack          = uct_monarch_mkey_pack,
        .mem_attach         = uct_monarch_md_mem_attach,
        .detect_memory_type = uct_monarch_md_detect,
        .mem_elem_pack      = uct_monarch_md_mem_elem_pack};

ucs_status_t uct_monarch_md_open(uct_component_t *component, const char *name,
                                 const uct_md_config_t *tl_config,
                                 uct_md_h *md_p)
{
    const uct_monarch_md_config_t *config =
            ucs_derived_of(tl_config, const uct_monarch_md_config_t);
    uct_monarch_md_t *md;
    ucs_status_t status;

    if (config->max_region_size < UCS_MBYTE) {
        return uct_monarch_bad_setting("MAX_REGION_SIZE",
                                       "=%zu is too small; allowed are 1M to "
                                       "inf",
                                       config->max_region_size);
    }

    if (uct_monarch_out_of_range("REG_MT_CHUNK", config->mt_chunk, UCS_MBYTE,
                                 2 * UCS_GBYTE)) {
        return UCS_ERR_INVALID_PARAM;
    }

    md = ucs_calloc(1, sizeof(*md), "monarch_md");
    if (md == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_monarch_device_open(&md->device, name);
    if (status != UCS_OK) {
        goto err_free;
    }

    md->pd = ibv_alloc_pd(md->device.context);
    if (md->pd == NULL) {
        status = uct_monarch_call_failed(&md->device, "ibv_alloc_pd");
        goto err_close;
    }

    md->super.ops       = &uct_monarch_md_ops;
    md->super.component = component;
    md->cookie          = uct_monarch_random();
    md->refcount        = 1;
    md->reg_cost =
            ucs_linear_func_make(config->reg_overhead, config->reg_growth);
    uct_monarch_ah_cache_init(&md->ahs, &md->device, md->pd);
    md->prefetches = config->odp_prefetch;
    md->mt_thresh  = config->mt_thresh;
    md->mt_chunk   = config->mt_chunk;
    status         = uct_monarch_md_find_caps(md, config);
    if (status != UCS_OK) {
        uct_monarch_md_release(md);
        return status;
    }

    *md_p = &md->super;
    return UCS_OK;

err_close:
    uct_monarch_device_close(&md->device);
err_free:
    ucs_free(md);
    return status;
}
