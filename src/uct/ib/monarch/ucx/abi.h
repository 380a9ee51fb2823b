/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The part of UCX's interface to a transport that UCX does not install: layouts
 * and exported functions, under the names that UCX gives them. check.c compares
 * them with the library that is running.
 */

#ifndef UCT_MONARCH_UCX_ABI_H_
#define UCT_MONARCH_UCX_ABI_H_

#include "ucx/abi_v2.h"

#include <ucs/config/parser.h>
#include <ucs/datastruct/list.h>
#include <ucs/type/class.h>

typedef struct uct_component uct_component_t;

typedef struct {
    void (*close)(uct_md_h md);
    ucs_status_t (*query)(uct_md_h md, uct_md_attr_v2_t *attr);
    ucs_status_t (*mem_alloc)(
            uct_md_h md, size_t *length_p, void **address_p,
            ucs_memory_type_t mem_type
                    UCT_MONARCH_AND_SINCE_1_19(ucs_sys_device_t sys_dev),
            unsigned flags, const char *name, uct_mem_h *memh_p);
    ucs_status_t (*mem_free)(uct_md_h md, uct_mem_h memh);
    ucs_status_t (*mem_advise)(uct_md_h md, uct_mem_h memh, void *address,
                               size_t length, unsigned advice);
    ucs_status_t (*mem_reg)(uct_md_h md, void *address, size_t length,
                            const uct_md_mem_reg_params_t *params,
                            uct_mem_h *memh_p);
    ucs_status_t (*mem_dereg)(uct_md_h md,
                              const uct_md_mem_dereg_params_t *params);
    ucs_status_t (*mem_query)(uct_md_h md, const void *address, size_t length,
                              void *attr);
    ucs_status_t (*mkey_pack)(uct_md_h md, uct_mem_h memh, void *address,
                              size_t length,
                              const uct_md_mkey_pack_params_t *params,
                              void *buffer);
    ucs_status_t (*mem_attach)(uct_md_h md, const void *buffer, void *params,
                               uct_mem_h *memh_p);
    ucs_status_t (*detect_memory_type)(uct_md_h md, const void *address,
                                       size_t length,
                                       ucs_memory_type_t *mem_type_p);
    ucs_status_t (*mem_elem_pack)(uct_md_h md, uct_mem_h memh, uct_rkey_t rkey,
                                  void *elem);
} uct_monarch_md_ops_t;

struct uct_md {
    const uct_monarch_md_ops_t *ops;
    uct_component_t *component;
};

struct uct_md_config {
    char unused;
};

struct uct_component {
    char name[UCT_COMPONENT_NAME_MAX];
    ucs_status_t (*query_md_resources)(uct_component_t *component,
                                       uct_md_resource_desc_t **resources_p,
                                       unsigned *count_p);
    ucs_status_t (*md_open)(uct_component_t *component, const char *name,
                            const uct_md_config_t *config, uct_md_h *md_p);
    ucs_status_t (*cm_open)(uct_component_t *component, uct_worker_h worker,
                            const uct_cm_config_t *config, uct_cm_h *cm_p);
    ucs_status_t (*rkey_unpack)(
            uct_component_t *component,
            const void *buffer UCT_MONARCH_AND_SINCE_1_19(const void *params),
            uct_rkey_t *rkey_p, void **handle_p);
    ucs_status_t (*rkey_ptr)(uct_component_t *component, uct_rkey_t rkey,
                             void *handle, uint64_t remote_addr,
                             void **address_p);
    ucs_status_t (*rkey_release)(uct_component_t *component, uct_rkey_t rkey,
                                 void *handle);
    ucs_status_t (*rkey_compare)(uct_component_t *component, uct_rkey_t rkey1,
                                 uct_rkey_t rkey2, const void *params,
                                 int *result_p);
    ucs_config_global_list_entry_t md_config;
    ucs_config_global_list_entry_t cm_config;
    ucs_list_link_t tl_list;
    ucs_list_link_t list;
    uint64_t flags;
    void (*md_vfs_init)(uct_md_h md);
};

typedef struct {
    char name[UCT_DEVICE_NAME_MAX];
    uct_device_type_t type;
    ucs_sys_device_t sys_device;
} uct_tl_device_resource_t;

typedef struct {
    char name[UCT_TL_NAME_MAX];
    ucs_status_t (*query_devices)(uct_md_h md,
                                  uct_tl_device_resource_t **devices_p,
                                  unsigned *count_p);
    ucs_status_t (*iface_open)(uct_md_h md, uct_worker_h worker,
                               const uct_iface_params_t *params,
                               const uct_iface_config_t *config,
                               uct_iface_h *iface_p);
    ucs_config_global_list_entry_t config;
    ucs_list_link_t list;
} uct_tl_t;

struct uct_iface_config {
    UCS_CONFIG_ARRAY_FIELD(uct_alloc_method_t, methods) alloc_methods;
    int failure;
    size_t max_num_eps;
};

typedef ucs_status_t (*uct_iface_query_v2_func_t)(uct_iface_h iface,
                                                  uct_iface_attr_v2_t *attr);

/* What a release lacks comes last, where that release does not look. */
typedef struct {
#if UCT_API >= UCT_VERSION(1, 22)
    uct_iface_query_v2_func_t iface_query_v2;
#elif UCT_API == UCT_VERSION(1, 20)
    uct_iface_query_v2_func_t iface_query_device; /* with other attributes */
#endif
    ucs_status_t (*iface_estimate_perf)(uct_iface_h iface,
                                        uct_perf_attr_t *attr);
    void (*iface_vfs_refresh)(uct_iface_h iface);
#if UCT_API == UCT_VERSION(1, 20)
    ucs_status_t (*iface_mem_element_pack)(uct_iface_h iface, uct_mem_h memh,
                                           uct_rkey_t rkey, void *element);
#endif
    ucs_status_t (*ep_query)(uct_ep_h ep, uct_ep_attr_t *attr);
    ucs_status_t (*ep_invalidate)(uct_ep_h ep,
                                  uct_monarch_invalidate_arg_t arg);
    ucs_status_t (*ep_connect_to_ep_v2)(uct_ep_h ep,
                                        const uct_device_addr_t *device_addr,
                                        const uct_ep_addr_t *ep_addr,
                                        const void *params);
    int (*iface_is_reachable_v2)(uct_iface_h iface,
                                 const uct_iface_is_reachable_params_t *params);
    int (*ep_is_connected)(uct_ep_h ep,
                           const uct_ep_is_connected_params_t *params);
    ucs_status_t (*ep_get_device_ep)(uct_ep_h ep, void *device_ep_p);
    ucs_status_t (*ep_put_sgl_zcopy)(
            uct_ep_h ep, void *const *buffers, const size_t *lengths,
            uct_mem_h const *memhs, const uint64_t *remote_addrs,
            uct_rkey_t const *rkeys, const size_t *counts,
            const size_t *strides, size_t count, uct_completion_t *comp);
#if UCT_API < UCT_VERSION(1, 22)
    uct_iface_query_v2_func_t iface_query_v2;
#endif
} uct_iface_internal_ops_t;

/* Ends the initializer of each such table: the slots that only 1.20 has. */
#if UCT_API == UCT_VERSION(1, 20)
static inline ucs_status_t
uct_monarch_no_mem_element(uct_iface_h iface, uct_mem_h memh, uct_rkey_t rkey,
                           void *element)
{
    return UCS_ERR_UNSUPPORTED;
}

#define UCT_MONARCH_RELEASE_OPS \
    .iface_query_device     = uct_iface_base_query_v2, \
    .iface_mem_element_pack = uct_monarch_no_mem_element
#else
#define UCT_MONARCH_RELEASE_OPS
#endif

typedef struct {
    uct_am_callback_t cb;
    void *arg;
    uint32_t flags;
} uct_am_handler_t;

/* Only its beginning. */
typedef struct {
    uct_worker_t super;
    ucs_async_context_t *async;
    ucs_thread_mode_t thread_mode;
} uct_priv_worker_t;

typedef struct {
    uct_iface_t super;
    const uct_iface_internal_ops_t *internal_ops;
    uct_md_h md;
    uct_priv_worker_t *worker;
    uct_am_handler_t am[UCT_AM_ID_MAX];
    uct_am_tracer_t am_tracer;
    void *am_tracer_arg;
    uct_error_handler_t err_handler;
    void *err_handler_arg;
    uint32_t err_handler_flags;
    int progress_id;
    uint32_t progress_refcount;
    unsigned progress_flags;
    struct {
        unsigned num_alloc_methods;
        uct_alloc_method_t alloc_methods[UCT_ALLOC_METHOD_LAST];
        ucs_log_level_t failure_level;
        size_t max_num_eps;
    } config;
    void *stats; /* only in a UCX that was built with statistics */
} uct_base_iface_t;

extern ucs_list_link_t uct_components_list;
extern ucs_config_field_t uct_iface_config_table[];
extern ucs_class_t uct_iface_t_class;
extern ucs_class_t uct_base_iface_t_class;

/* A UCX without statistics ignores the last two arguments. */
ucs_status_t uct_base_iface_t_init(uct_base_iface_t *iface, ucs_class_t *cls,
                                   int *init_count, const uct_iface_ops_t *ops,
                                   const uct_iface_internal_ops_t *internal_ops,
                                   uct_md_h md, uct_worker_h worker,
                                   const uct_iface_params_t *params,
                                   const uct_iface_config_t *config,
                                   void *stats_parent, const char *name);

void uct_component_register(uct_component_t *component);
void uct_md_base_md_query(uct_md_attr_v2_t *attr);
void uct_base_iface_query(uct_base_iface_t *iface, uct_iface_attr_t *attr);
void uct_base_iface_progress_enable(uct_iface_h iface, unsigned flags);
void uct_base_iface_progress_disable(uct_iface_h iface, unsigned flags);
int uct_base_iface_is_reachable(uct_iface_h iface,
                                const uct_device_addr_t *device_addr,
                                const uct_iface_addr_t *iface_addr);
ucs_status_t uct_base_ep_connect_to_ep(uct_ep_h ep,
                                       const uct_device_addr_t *device_addr,
                                       const uct_ep_addr_t *ep_addr);
ucs_status_t uct_base_rkey_compare(uct_component_t *component, uct_rkey_t rkey1,
                                   uct_rkey_t rkey2, const void *params,
                                   int *result_p);
/* Weak, so that the plugin loads, and can decline, where UCX lacks it. */
__attribute__((weak)) ucs_status_t
uct_iface_base_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr);
void uct_iface_fill_info_str_buf(const uct_iface_is_reachable_params_t *params,
                                 const char *format, ...) UCS_F_PRINTF(2, 3);
ucs_status_t uct_iface_param_am_alignment(const uct_iface_params_t *params,
                                          size_t elem_size, size_t base_offset,
                                          size_t payload_offset,
                                          size_t *align_p, size_t *offset_p);

void *ucs_malloc(size_t size, const char *name);
void *ucs_calloc(size_t count, size_t size, const char *name);
void *ucs_realloc(void *pointer, size_t size, const char *name);
int ucs_posix_memalign(void **pointer_p, size_t alignment, size_t size,
                       const char *name);
void ucs_free(void *pointer);
const char *ucs_cpu_model_name(void);
ssize_t ucs_read_file(char *buffer, size_t max, int silent, const char *format,
                      ...) UCS_F_PRINTF(4, 5);

void ucs_fatal_error_format(const char *file, unsigned line,
                            const char *function, const char *format,
                            ...) UCS_F_NORETURN UCS_F_PRINTF(4, 5);
uint64_t ucs_generate_uuid(uint64_t seed);
ucs_status_t ucs_sys_get_effective_memlock_rlimit(size_t *limit_p);

/* Returns NULL if the running UCX has these layouts, else what differs. */
const char *uct_monarch_ucx_check(const char *component_name);

#endif
