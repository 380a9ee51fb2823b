/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The calls that libuct exports for UCP, and for which it installs no header.
 * Structures are declared up to the last field that the tests select in
 * field_mask. They are kept apart from the plugin's own declarations, so that
 * a wrong layout there does not cancel out.
 */

#ifndef MONARCH_TEST_UCT_V2_H_
#define MONARCH_TEST_UCT_V2_H_

#include <uct/api/uct.h>

extern "C" {

enum {
    UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR        = UCS_BIT(0),
    UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR         = UCS_BIT(1),
    UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING        = UCS_BIT(2),
    UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH = UCS_BIT(3),
    UCT_IFACE_IS_REACHABLE_FIELD_SCOPE              = UCS_BIT(4)
};

enum uct_iface_reachability_scope_t {
    UCT_IFACE_REACHABILITY_SCOPE_DEVICE,
    UCT_IFACE_REACHABILITY_SCOPE_NETWORK
};

struct uct_iface_is_reachable_params_t {
    uint64_t field_mask;
    const void *device_addr;
    const void *iface_addr;
    char *info_string;
    size_t info_string_length;
    uct_iface_reachability_scope_t scope;
};

int uct_iface_is_reachable_v2(uct_iface_h iface,
                              const uct_iface_is_reachable_params_t *params);

enum {
    UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR = UCS_BIT(0),
    UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR  = UCS_BIT(1),
    UCT_EP_IS_CONNECTED_FIELD_EP_ADDR     = UCS_BIT(2)
};

struct uct_ep_is_connected_params_t {
    uint64_t field_mask;
    const void *device_addr;
    const void *iface_addr;
    const void *ep_addr;
};

int uct_ep_is_connected(uct_ep_h ep,
                        const uct_ep_is_connected_params_t *params);

/* Older versions take flags in place of params: NULL suits both. */
struct uct_ep_invalidate_params_t;
ucs_status_t
uct_ep_invalidate(uct_ep_h ep, const uct_ep_invalidate_params_t *params);

enum {
    UCT_MD_FLAG_INVALIDATE_RMA           = UCS_BIT(11),
    UCT_MD_FLAG_INVALIDATE_AMO           = UCS_BIT(12),
    UCT_MD_MKEY_PACK_FIELD_FLAGS         = UCS_BIT(0),
    UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA = UCS_BIT(0),
    UCT_MD_MKEY_PACK_FLAG_INVALIDATE_AMO = UCS_BIT(1),
    UCT_MD_MEM_DEREG_FIELD_MEMH          = UCS_BIT(0),
    UCT_MD_MEM_DEREG_FIELD_FLAGS         = UCS_BIT(1),
    UCT_MD_MEM_DEREG_FIELD_COMPLETION    = UCS_BIT(2),
    UCT_MD_MEM_DEREG_FLAG_INVALIDATE     = UCS_BIT(0)
};

struct uct_md_mkey_pack_params_t {
    uint64_t field_mask;
    unsigned flags;
};

ucs_status_t
uct_md_mkey_pack_v2(uct_md_h md, uct_mem_h memh, void *address, size_t length,
                    const uct_md_mkey_pack_params_t *params, void *mkey_buffer);

enum {
    UCT_MD_MEM_REG_FIELD_FLAGS         = UCS_BIT(0),
    UCT_MD_MEM_REG_FIELD_DMABUF_FD     = UCS_BIT(1),
    UCT_MD_MEM_REG_FIELD_DMABUF_OFFSET = UCS_BIT(2),
    UCT_MD_MEM_REG_FIELD_MEM_TYPE      = UCS_BIT(3)
};

struct uct_md_mem_reg_params_t {
    uint64_t field_mask;
    uint64_t flags;
    int dmabuf_fd;
    size_t dmabuf_offset;
    ucs_memory_type_t mem_type;
};

enum {
    UCT_MD_ATTR_FIELD_REG_NONBLOCK_MEM_TYPES = UCS_BIT(4),
    UCT_MD_ATTR_FIELD_REQUIRED_MEM_FLAGS     = UCS_BIT(18)
};

/* As UCX 1.22 has it. */
struct uct_md_attr_v2_t {
    uint64_t field_mask, max_alloc, max_reg, flags, reg_mem_types;
    uint64_t reg_nonblock_mem_types, other_mem_types[6];
    ucs_linear_func_t reg_cost;
    char component_name[UCT_COMPONENT_NAME_MAX];
    size_t rkey_packed_size;
    ucs_cpu_set_t local_cpus;
    size_t exported_mkey_packed_size;
    char global_id[UCT_MD_GLOBAL_ID_MAX];
    size_t reg_alignment;
    uint8_t required_mem_flags;
};

ucs_status_t uct_md_query_v2(uct_md_h md, uct_md_attr_v2_t *attr);

ucs_status_t uct_md_mem_reg_v2(uct_md_h md, void *address, size_t length,
                               const uct_md_mem_reg_params_t *params,
                               uct_mem_h *memh_p);

struct uct_md_mem_dereg_params_t {
    uint64_t field_mask;
    unsigned flags;
    uct_mem_h memh;
    uct_completion_t *comp;
};

ucs_status_t
uct_md_mem_dereg_v2(uct_md_h md, const uct_md_mem_dereg_params_t *params);

enum uct_ep_operation_t {
    UCT_EP_OP_AM_SHORT,
    UCT_EP_OP_AM_BCOPY,
    UCT_EP_OP_AM_ZCOPY,
    UCT_EP_OP_PUT_SHORT,
    UCT_EP_OP_PUT_BCOPY,
    UCT_EP_OP_PUT_ZCOPY,
    UCT_EP_OP_GET_SHORT,
    UCT_EP_OP_GET_BCOPY,
    UCT_EP_OP_GET_ZCOPY
};

enum {
    UCT_PERF_ATTR_FIELD_OPERATION          = UCS_BIT(0),
    UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD  = UCS_BIT(5),
    UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD = UCS_BIT(6),
    UCT_PERF_ATTR_FIELD_RECV_OVERHEAD      = UCS_BIT(7),
    UCT_PERF_ATTR_FIELD_BANDWIDTH          = UCS_BIT(8),
#if UCT_API >= UCT_VERSION(1, 19)
    UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH = UCS_BIT(9),
    UCT_PERF_ATTR_FIELD_LATENCY        = UCS_BIT(10)
#else
    UCT_PERF_ATTR_FIELD_LATENCY = UCS_BIT(9)
#endif
};

struct uct_perf_attr_t {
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
};

ucs_status_t
uct_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *perf_attr);

enum {
    UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT = UCS_BIT(0),
    UCT_IFACE_ATTR_FIELD_CAP_FLAGS               = UCS_BIT(1),
    UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY              = UCS_BIT(0)
};

struct uct_iface_attr_v2_t {
    uint64_t field_mask;
    size_t max_put_sgl_zcopy_count;
    uint64_t flags;
};

ucs_status_t uct_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr);

ucs_status_t uct_ep_put_sgl_zcopy(uct_ep_h ep, void *const *buffers,
                                  const size_t *lengths, uct_mem_h const *memhs,
                                  const uint64_t *remote_addrs,
                                  uct_rkey_t const *rkeys, const size_t *counts,
                                  const size_t *strides, size_t count,
                                  uct_completion_t *comp);
}

#endif
