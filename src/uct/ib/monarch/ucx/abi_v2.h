/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Arguments of UCT's second-generation calls, whose header UCX does not
 * install. UCX allocates them, so each ends at the last field that the plugin
 * uses.
 */

#ifndef UCT_MONARCH_UCX_ABI_V2_H_
#define UCT_MONARCH_UCX_ABI_V2_H_

#include "ucx/release.h"

#include <uct/api/uct.h>
#include <ucs/sys/topo/base/topo.h>

typedef enum {
    UCT_EP_OP_AM_SHORT,
    UCT_EP_OP_AM_BCOPY,
    UCT_EP_OP_AM_ZCOPY,
    UCT_EP_OP_PUT_SHORT,
    UCT_EP_OP_PUT_BCOPY,
    UCT_EP_OP_PUT_ZCOPY,
    UCT_EP_OP_GET_SHORT,
    UCT_EP_OP_GET_BCOPY,
    UCT_EP_OP_GET_ZCOPY,
    UCT_EP_OP_EAGER_SHORT,
    UCT_EP_OP_EAGER_BCOPY,
    UCT_EP_OP_EAGER_ZCOPY,
    UCT_EP_OP_RNDV_ZCOPY,
    UCT_EP_OP_ATOMIC_POST,
    UCT_EP_OP_ATOMIC_FETCH,
    UCT_EP_OP_LAST
} uct_ep_operation_t;

enum {
    UCT_PERF_ATTR_FIELD_OPERATION          = UCS_BIT(0),
    UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD  = UCS_BIT(5),
    UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD = UCS_BIT(6),
    UCT_PERF_ATTR_FIELD_RECV_OVERHEAD      = UCS_BIT(7),
    UCT_PERF_ATTR_FIELD_BANDWIDTH          = UCS_BIT(8),
#if UCT_API >= UCT_VERSION(1, 19)
    UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH = UCS_BIT(9),
    UCT_PERF_ATTR_FIELD_LATENCY        = UCS_BIT(10),
#else
    UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH = 0,
    UCT_PERF_ATTR_FIELD_LATENCY        = UCS_BIT(9),
#endif
    UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS = UCT_PERF_ATTR_FIELD_LATENCY << 1,
    UCT_PERF_ATTR_FIELD_FLAGS            = UCT_PERF_ATTR_FIELD_LATENCY << 2
};

typedef struct {
    uint64_t field_mask;
    uct_ep_operation_t operation;
    ucs_memory_type_t local_memory_type;
    ucs_memory_type_t remote_memory_type;
    ucs_sys_device_t local_sys_device;
    ucs_sys_device_t remote_sys_device;
    double send_pre_overhead;
    double send_post_overhead;
    double recv_overhead;
    uct_ppn_bandwidth_t bandwidth;
#if UCT_API >= UCT_VERSION(1, 19)
    uct_ppn_bandwidth_t path_bandwidth;
#endif
    ucs_linear_func_t latency;
    size_t max_inflight_eps;
    uint64_t flags;
#if UCT_API < UCT_VERSION(1, 19)
    uct_ppn_bandwidth_t path_bandwidth; /* never asked for, so never touched */
#endif
} uct_perf_attr_t;

enum {
    UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT = UCS_BIT(0),
    UCT_IFACE_ATTR_FIELD_CAP_FLAGS               = UCS_BIT(1)
};

#define UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY UCS_BIT(0)

typedef struct {
    uint64_t field_mask;
    size_t max_put_sgl_zcopy_count;
    struct {
        uint64_t flags;
    } cap;
} uct_iface_attr_v2_t;

enum {
    UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR        = UCS_BIT(0),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR         = UCS_BIT(1),
    UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING        = UCS_BIT(2),
    UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH = UCS_BIT(3),
    UCT_IFACE_IS_REACHABLE_FIELD_SCOPE              = UCS_BIT(4),
    UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH = UCS_BIT(5),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH  = UCS_BIT(6)
};

typedef enum {
    UCT_IFACE_REACHABILITY_SCOPE_DEVICE,
    UCT_IFACE_REACHABILITY_SCOPE_NETWORK
} uct_iface_reachability_scope_t;

typedef struct {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
    char *info_string;
    size_t info_string_length;
    uct_iface_reachability_scope_t scope;
    size_t device_addr_length;
    size_t iface_addr_length;
} uct_iface_is_reachable_params_t;

enum {
    UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR = UCS_BIT(0),
    UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR  = UCS_BIT(1),
    UCT_EP_IS_CONNECTED_FIELD_EP_ADDR     = UCS_BIT(2)
};

typedef struct {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
    const uct_ep_addr_t *ep_addr;
} uct_ep_is_connected_params_t;

#define UCT_MD_FLAG_INVALIDATE_RMA UCS_BIT(11)
#define UCT_MD_FLAG_INVALIDATE_AMO UCS_BIT(12)

typedef struct {
    uint64_t field_mask;
    uint64_t max_alloc;
    size_t max_reg;
    uint64_t flags;
    uint64_t reg_mem_types;
    uint64_t reg_nonblock_mem_types;
    uint64_t cache_mem_types;
    uint64_t gva_mem_types;
    uint64_t detect_mem_types;
    uint64_t alloc_mem_types;
    uint64_t access_mem_types;
    uint64_t dmabuf_mem_types;
    ucs_linear_func_t reg_cost;
    char component_name[UCT_COMPONENT_NAME_MAX];
    size_t rkey_packed_size;
    ucs_cpu_set_t local_cpus;
#if UCT_API >= UCT_VERSION(1, 22)
    size_t exported_mkey_packed_size;
    char global_id[UCT_MD_GLOBAL_ID_MAX];
    size_t reg_alignment;
    uint8_t required_mem_flags;
#endif
} uct_md_attr_v2_t;

enum {
    UCT_MD_MEM_REG_FIELD_FLAGS         = UCS_BIT(0),
    UCT_MD_MEM_REG_FIELD_DMABUF_FD     = UCS_BIT(1),
    UCT_MD_MEM_REG_FIELD_DMABUF_OFFSET = UCS_BIT(2)
};

typedef struct {
    uint64_t field_mask;
    uint64_t flags;
    int dmabuf_fd;
    size_t dmabuf_offset;
#if UCT_API >= UCT_VERSION(1, 22)
    ucs_memory_type_t mem_type;
#endif
} uct_md_mem_reg_params_t;

#define UCT_MD_MEM_REG_FIELD_MEM_TYPE UCS_BIT(3)

/* Memory is the host's unless UCX says otherwise, as older releases cannot. */
static inline ucs_memory_type_t
uct_monarch_reg_mem_type(const uct_md_mem_reg_params_t *params)
{
#if UCT_API >= UCT_VERSION(1, 22)
    if (params->field_mask & UCT_MD_MEM_REG_FIELD_MEM_TYPE) {
        return params->mem_type;
    }
#endif

    return UCS_MEMORY_TYPE_HOST;
}

/* UCP then copies through the host what a GPU does not let a NIC register. */
static inline void
uct_monarch_md_attr_require_registrable(uct_md_attr_v2_t *attr)
{
#if UCT_API >= UCT_VERSION(1, 22)
    attr->required_mem_flags = UCS_MEM_FLAG_REGISTRABLE;
#endif
}

enum {
    UCT_MD_MEM_DEREG_FIELD_MEMH       = UCS_BIT(0),
    UCT_MD_MEM_DEREG_FIELD_FLAGS      = UCS_BIT(1),
    UCT_MD_MEM_DEREG_FIELD_COMPLETION = UCS_BIT(2)
};

#define UCT_MD_MEM_DEREG_FLAG_INVALIDATE UCS_BIT(0)

typedef struct {
    uint64_t field_mask;
    unsigned flags;
    uct_mem_h memh;
    uct_completion_t *comp;
} uct_md_mem_dereg_params_t;

#define UCT_MD_MKEY_PACK_FIELD_FLAGS         UCS_BIT(0)
#define UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA UCS_BIT(0)
#define UCT_MD_MKEY_PACK_FLAG_INVALIDATE_AMO UCS_BIT(1)
#define UCT_MD_MKEY_PACK_FLAG_EXPORT         UCS_BIT(2)

typedef struct {
    uint64_t field_mask;
    unsigned flags;
} uct_md_mkey_pack_params_t;

ucs_status_t uct_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr);
int uct_iface_is_reachable_v2(uct_iface_h iface,
                              const uct_iface_is_reachable_params_t *params);
int uct_ep_is_connected(uct_ep_h ep,
                        const uct_ep_is_connected_params_t *params);
ucs_status_t
uct_md_mem_dereg_v2(uct_md_h md, const uct_md_mem_dereg_params_t *params);

#endif
