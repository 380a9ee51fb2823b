/* SPDX-License-Identifier: BSD-3-Clause */

/* Registers the component and its transports with UCX. */

#include "rc/iface.h"
#include "rc/verbs/verbs.h"
#ifdef HAVE_MLX5
#include "rc/mlx5/mlx5.h"
#endif
#ifdef HAVE_EFA
#include "srd/iface.h"
#endif

#define UCT_MONARCH_NAME "monarch"

/* The `monarch` transport reads the settings of all that it may choose. */
typedef struct {
    uct_monarch_verbs_config_t verbs;
#ifdef HAVE_MLX5
    uct_monarch_mlx5_config_t mlx5;
#endif
#ifdef HAVE_EFA
    uct_monarch_srd_config_t srd;
#endif
} uct_monarch_best_config_t;

static ucs_config_field_t uct_monarch_best_config_table[] = {
        {"MONARCH_V_", "", NULL, offsetof(uct_monarch_best_config_t, verbs),
         UCS_CONFIG_TYPE_TABLE(uct_monarch_verbs_config_table)},
#ifdef HAVE_MLX5
        {"MONARCH_X_", "", NULL, offsetof(uct_monarch_best_config_t, mlx5),
         UCS_CONFIG_TYPE_TABLE(uct_monarch_mlx5_config_table)},
#endif
#ifdef HAVE_EFA
        {"MONARCH_E_", "", NULL, offsetof(uct_monarch_best_config_t, srd),
         UCS_CONFIG_TYPE_TABLE(uct_monarch_srd_config_table)},
#endif
        {NULL}};

static ucs_status_t
uct_monarch_best_query_devices(uct_md_h md,
                               uct_tl_device_resource_t **devices_p,
                               unsigned *count_p)
{
#ifdef HAVE_EFA
    if (uct_monarch_md_is_efa(uct_monarch_md(md))) {
        return uct_monarch_srd_query_devices(md, devices_p, count_p);
    }
#endif

    return uct_monarch_rc_query_devices(md, devices_p, count_p);
}

static ucs_status_t uct_monarch_best_open(uct_md_h md, uct_worker_h worker,
                                          const uct_iface_params_t *params,
                                          const uct_iface_config_t *tl_config,
                                          uct_iface_h *iface_p)
{
    const uct_monarch_best_config_t *config = (const void *)tl_config;

#ifdef HAVE_EFA
    if (uct_monarch_md_is_efa(uct_monarch_md(md))) {
        return uct_monarch_srd_iface_open(md, worker, params,
                                          &config->srd.super.super, iface_p);
    }
#endif

#ifdef HAVE_MLX5
    ucs_status_t status = uct_monarch_mlx5_iface_open(
            md, worker, params, &config->mlx5.super.super.super, iface_p);

    if (status != UCS_ERR_UNSUPPORTED) {
        return status;
    }
#endif

    return uct_monarch_verbs_iface_open(
            md, worker, params, &config->verbs.super.super.super, iface_p);
}

#ifdef HAVE_MLX5
static ucs_status_t
uct_monarch_query_nothing(uct_iface_h iface, uct_iface_attr_t *attr)
{
    ucs_status_t status = uct_monarch_rc_iface_query(iface, attr);

    memset(&attr->cap, 0, sizeof(attr->cap));
    attr->cap.flags = UCT_IFACE_FLAG_CB_SYNC; /* handlers can still be set */
    return status;
}

/*
 * UCP makes no worker if an iface does not open, but passes by one that has no
 * capabilities. So such a one stands in where the direct path cannot work.
 */
static ucs_status_t uct_monarch_direct_open(uct_md_h md, uct_worker_h worker,
                                            const uct_iface_params_t *params,
                                            const uct_iface_config_t *tl_config,
                                            uct_iface_h *iface_p)
{
    const uct_monarch_mlx5_config_t *config = (const void *)tl_config;
    uct_monarch_verbs_config_t stand_in     = {.super = config->super};
    ucs_status_t status;

    status =
            uct_monarch_mlx5_iface_open(md, worker, params, tl_config, iface_p);
    if (status != UCS_ERR_UNSUPPORTED) {
        return status;
    }

    stand_in.super.rc.connect   = UCT_MONARCH_RC_CONNECT_EP;
    stand_in.super.rc.tm_enable = 0;
    status = uct_monarch_verbs_iface_open(md, worker, params,
                                          &stand_in.super.super.super, iface_p);
    if (status == UCS_OK) {
        (*iface_p)->ops.iface_query                 = uct_monarch_query_nothing;
        uct_monarch_rc_iface(*iface_p)->tx.max_list = 0;
    }

    return status;
}
#endif

/* Its prefix is one that nobody sets: a table's own prefix overrides all. */
static uct_tl_t uct_monarch_best_tl = {
        .name          = UCT_MONARCH_NAME,
        .query_devices = uct_monarch_best_query_devices,
        .iface_open    = uct_monarch_best_open,
        .config        = {.name   = "monarch transport",
                          .prefix = "MONARCH_BEST_",
                          .table  = uct_monarch_best_config_table,
                          .size   = sizeof(uct_monarch_best_config_t)}};

static uct_tl_t uct_monarch_tls[] = {
#ifdef HAVE_MLX5
        {.name          = "monarch_x",
         .query_devices = uct_monarch_mlx5_query_devices,
         .iface_open    = uct_monarch_direct_open,
         .config        = {.name   = "monarch_x transport",
                           .prefix = "MONARCH_X_",
                           .table  = uct_monarch_mlx5_config_table,
                           .size   = sizeof(uct_monarch_mlx5_config_t)}},
#endif
#ifdef HAVE_EFA
        {.name          = "monarch_e",
         .query_devices = uct_monarch_srd_query_devices,
         .iface_open    = uct_monarch_srd_iface_open,
         .config        = {.name   = "monarch_e transport",
                           .prefix = "MONARCH_E_",
                           .table  = uct_monarch_srd_config_table,
                           .size   = sizeof(uct_monarch_srd_config_t)}},
#endif
        {.name          = "monarch_v",
         .query_devices = uct_monarch_rc_query_devices,
         .iface_open    = uct_monarch_verbs_iface_open,
         .config        = {.name   = "monarch_v transport",
                           .prefix = "MONARCH_V_",
                           .table  = uct_monarch_verbs_config_table,
                           .size   = sizeof(uct_monarch_verbs_config_t)}}};

static ucs_status_t
uct_monarch_query_md_resources(uct_component_t *component,
                               uct_md_resource_desc_t **resources_p,
                               unsigned *count_p)
{
    return uct_monarch_device_list(resources_p, count_p);
}

static ucs_status_t
uct_monarch_cm_open(uct_component_t *component, uct_worker_h worker,
                    const uct_cm_config_t *config, uct_cm_h *cm_p)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_monarch_rkey_ptr(uct_component_t *component,
                                         uct_rkey_t rkey, void *handle,
                                         uint64_t remote_addr, void **address_p)
{
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_monarch_rkey_release(uct_component_t *component,
                                             uct_rkey_t rkey, void *handle)
{
    return UCS_OK;
}

static void uct_monarch_md_vfs_init(uct_md_h md)
{
}

static uct_component_t uct_monarch_component = {
        .name               = UCT_MONARCH_NAME,
        .query_md_resources = uct_monarch_query_md_resources,
        .md_open            = uct_monarch_md_open,
        .cm_open            = uct_monarch_cm_open,
        .rkey_unpack        = uct_monarch_rkey_unpack,
        .rkey_ptr           = uct_monarch_rkey_ptr,
        .rkey_release       = uct_monarch_rkey_release,
        .rkey_compare       = uct_base_rkey_compare,
        .md_config          = {.name   = "monarch memory domain",
                               .prefix = "MONARCH_",
                               .table  = uct_monarch_md_config_table,
                               .size   = sizeof(uct_monarch_md_config_t)},
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .md_vfs_init        = uct_monarch_md_vfs_init};

static void UCS_F_CTOR uct_monarch_load(void)
{
    const char *difference = uct_monarch_ucx_check(UCT_MONARCH_NAME);
    ucs_list_link_t *tls   = &uct_monarch_component.tl_list;
    uct_tl_t *tl;

    if (difference != NULL) {
        ucs_warn("monarch was built for UCX %s, and stays out: %s",
                 UCT_VERNO_STRING, difference);
        return;
    }

    ucs_list_head_init(tls);
    ucs_list_add_tail(tls, &uct_monarch_best_tl.list);
    ucs_carray_for_each(tl, uct_monarch_tls,
                        ucs_static_array_size(uct_monarch_tls))
    {
        ucs_list_add_tail(tls, &tl->list);
        ucs_list_add_tail(&ucs_config_global_list, &tl->config.list);
    }

    uct_component_register(&uct_monarch_component);
}
