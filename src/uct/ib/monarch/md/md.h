/* SPDX-License-Identifier: BSD-3-Clause */

/* The memory domain: one device, its protection domain, and memory keys. */

#ifndef UCT_MONARCH_MD_MD_H_
#define UCT_MONARCH_MD_MD_H_

#include "device/ah.h"

/*
 * The kernel may give a new region the key of one that was invalidated. So that
 * the old key then reaches nothing, the NIC knows each region at its address
 * plus an epoch, which each invalidation advances. A remote key carries the
 * epoch in the same bits.
 */
#define UCT_MONARCH_EPOCH_STEP UCS_BIT(48)
#define UCT_MONARCH_EPOCH_MASK (UCS_MASK(15) << 48)

/*
 * In a packed key: four bytes follow, with a key that has relaxed ordering. The
 * first release, whose fences would not hold with that one, does not see it.
 */
#define UCT_MONARCH_KEY_HAS_RELAXED UCS_BIT(32)

typedef struct {
    uint64_t key;
    uint32_t relaxed;
} UCS_S_PACKED uct_monarch_packed_key_t;

typedef struct {
    uct_md_config_t super;
    double reg_overhead;
    double reg_growth;
    size_t max_region_size;
    int odp_enable;
    int odp_prefetch;
    uint64_t odp_mem_types;
    int relaxed_ordering;
    size_t mt_thresh;
    size_t mt_chunk;
} uct_monarch_md_config_t;

extern ucs_config_field_t uct_monarch_md_config_table[];

typedef struct uct_monarch_memh uct_monarch_memh_t;
typedef struct uct_monarch_md_vendor uct_monarch_md_vendor_t;

/* It has either a region, or an indirect key over parts. */
struct uct_monarch_memh {
    uint64_t epoch; /* as local requests add it */
    uint32_t lkey;
    uint32_t rkey;
    uint64_t remote_epoch;
    void *address;
    size_t length;
    unsigned access; /* IBV_ACCESS_ flags */
    unsigned num_parts;
    uint8_t is_host;        /* for certain, so the CPU can reach it */
    uint8_t may_invalidate; /* a key was packed for that, or it is local */
    struct ibv_mr *mr;
    uct_monarch_memh_t *relaxed; /* the range again; the keys are then its */
    uint32_t strict_rkey;
    void *indirect;
    uct_monarch_memh_t *parts;
};

typedef struct {
    unsigned access;    /* the IBV_ACCESS_ rights that a region can have */
    uint64_t mem_types; /* that can be registered by their addresses */
    uint64_t relaxed_mem_types;
    int has_dmabuf;
    uint64_t paged_mem_types; /* that it can page on demand */
    uint64_t local_epochs;    /* masks: what of an epoch the driver honours */
    uint64_t remote_epochs;
    int pages_any_iova; /* on-demand paging works in every epoch */
    size_t max_region;
    size_t max_part;    /* of an indirect key */
    unsigned max_parts; /* 0 if there are no indirect keys */
} uct_monarch_md_caps_t;

typedef struct {
    struct uct_md super;
    uct_monarch_device_t device;
    struct ibv_pd *pd;
    uct_monarch_md_caps_t caps;
    const uct_monarch_md_vendor_t *vendor; /* NULL if verbs say it all */
    int prefetches;                        /* each on-demand registration */
    size_t mt_thresh;
    size_t mt_chunk;
    uint64_t epoch;
    uint32_t cookie; /* tells this domain from all others, past and present */
    unsigned refcount;
    ucs_linear_func_t reg_cost;

    int has_rc; /* 0 until it is known, then 1 or -1 */
    uct_monarch_ah_cache_t ahs;
} uct_monarch_md_t;

ucs_status_t uct_monarch_md_open(uct_component_t *component, const char *name,
                                 const uct_md_config_t *config, uct_md_h *md_p);

/* Sets `caps` and `vendor`. Refuses a setting that the device cannot meet. */
ucs_status_t uct_monarch_md_find_caps(uct_monarch_md_t *md,
                                      const uct_monarch_md_config_t *config);

/* An iface that is closed from its own callback outlives the user's handle. */
void uct_monarch_md_hold(uct_monarch_md_t *md);
void uct_monarch_md_release(uct_monarch_md_t *md);

ucs_status_t uct_monarch_mem_reg(uct_md_h md, void *address, size_t length,
                                 const uct_md_mem_reg_params_t *params,
                                 uct_mem_h *memh_p);

ucs_status_t
uct_monarch_mem_dereg(uct_md_h md, const uct_md_mem_dereg_params_t *params);

ucs_status_t uct_monarch_mem_advise(uct_md_h md, uct_mem_h memh, void *address,
                                    size_t length, unsigned advice);

ucs_status_t
uct_monarch_mkey_pack(uct_md_h md, uct_mem_h memh, void *address, size_t length,
                      const uct_md_mkey_pack_params_t *params, void *buffer);

ucs_status_t uct_monarch_rkey_unpack(
        uct_component_t *component,
        const void *buffer UCT_MONARCH_AND_SINCE_1_19(const void *params),
        uct_rkey_t *rkey_p, void **handle_p);

static UCS_F_ALWAYS_INLINE uint64_t
uct_monarch_local_address(const uct_monarch_memh_t *memh, const void *buffer)
{
    return (uintptr_t)buffer + memh->epoch;
}

static UCS_F_ALWAYS_INLINE uint64_t uct_monarch_remote_address(uint64_t address,
                                                               uct_rkey_t rkey)
{
    return address + (rkey & UCT_MONARCH_EPOCH_MASK);
}

static inline uct_rkey_t uct_monarch_memh_rkey(const uct_monarch_memh_t *memh)
{
    return memh->remote_epoch | memh->rkey;
}

/* The access flag, if any, for memory that only completions tell about. */
static inline unsigned uct_monarch_md_relaxed_access(const uct_monarch_md_t *md,
                                                     ucs_memory_type_t type)
{
    return (md->caps.relaxed_mem_types & UCS_BIT(type)) ?
                   IBV_ACCESS_RELAXED_ORDERING :
                   0;
}

/* The access flag, if any, for memory that is as strict as it can be. */
static inline unsigned uct_monarch_md_strict_access(const uct_monarch_md_t *md)
{
    return md->device.features.lacks_strict ? IBV_ACCESS_RELAXED_ORDERING : 0;
}

static inline size_t uct_monarch_md_key_size(const uct_monarch_md_t *md)
{
    return md->caps.relaxed_mem_types ? sizeof(uct_monarch_packed_key_t) :
                                        sizeof(uint64_t);
}

static inline uct_monarch_md_t *uct_monarch_md(uct_md_h md)
{
    return ucs_derived_of(md, uct_monarch_md_t);
}

#endif
