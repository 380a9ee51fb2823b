/* SPDX-License-Identifier: BSD-3-Clause */

/* Registers the component and its transports with UCX. */

#include "rc/uct/iface.h"
#include "rc/verbs/verbs.h"
#include "ucx/inherit.h"
#include "ucx/offer.h"
#ifdef HAVE_MLX5
#include "rc/mlx5/mlx5.h"
#endif
#ifdef HAVE_EFA
#include "srd/iface.h"
#endif

typedef __typeof__(((uct_tl_t *)NULL)->iface_open) uct_monarch_iface_open_t;

/* One of the transports that `monarch` chooses from. */
typedef struct {
    uct_tl_t tl;
    __typeof__(((uct_tl_t *)NULL)->query_devices) query_devices;
    uct_monarch_iface_open_t open; /* UCS_ERR_UNSUPPORTED: try the next */
    uct_monarch_iface_open_t open_by_name; /* NULL if it is the same */
    uct_monarch_heir_t heir;
} uct_monarch_path_t;

typedef struct {
    uct_monarch_iface_open_t open;
    uct_md_h md;
    uct_worker_h worker;
    const uct_iface_params_t *params;
    uct_iface_h *iface_p;
} uct_monarch_iface_args_t;

typedef struct {
    uct_component_t *component;
    const char *name;
    uct_md_h *md_p;
} uct_monarch_md_args_t;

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

static ucs_status_t
uct_monarch_named_query(const char *name, uct_md_h md,
                        uct_tl_device_resource_t **devices_p,
                        unsigned *count_p);

/* UCT does not tell a query its transport, so each has its own. */
#define UCT_MONARCH_DEFINE_QUERY(_name) \
    static ucs_status_t uct_##_name##_query( \
            uct_md_h md, uct_tl_device_resource_t **devices_p, \
            unsigned *count_p) \
    { \
        return uct_monarch_named_query(#_name, md, devices_p, count_p); \
    }

#ifdef HAVE_MLX5
UCT_MONARCH_DEFINE_QUERY(monarch_x)
#endif
#ifdef HAVE_EFA
UCT_MONARCH_DEFINE_QUERY(monarch_e)
#endif
UCT_MONARCH_DEFINE_QUERY(monarch_v)

static uct_monarch_heir_t uct_monarch_md_heir = {
        .stock = UCT_MONARCH_STOCK_MD,
        .own   = {.name   = "monarch memory domain",
                  .prefix = "MONARCH_",
                  .table  = uct_monarch_md_config_table,
                  .size   = sizeof(uct_monarch_md_config_t)}};

/* The best comes first. */
static uct_monarch_path_t uct_monarch_paths[] = {
#ifdef HAVE_MLX5
        {.tl            = {"monarch_x", uct_monarch_x_query},
         .query_devices = uct_monarch_mlx5_query_devices,
         .open          = uct_monarch_mlx5_iface_open,
         .open_by_name  = uct_monarch_direct_open,
         .heir.stock    = UCT_MONARCH_STOCK_RC_MLX5,
         .heir.own      = {.name   = "monarch_x transport",
                           .prefix = "MONARCH_X_",
                           .table  = uct_monarch_mlx5_config_table,
                           .size   = sizeof(uct_monarch_mlx5_config_t)}},
#endif
#ifdef HAVE_EFA
        {.tl            = {"monarch_e", uct_monarch_e_query},
         .query_devices = uct_monarch_srd_query_devices,
         .open          = uct_monarch_srd_iface_open,
         .heir.stock    = UCT_MONARCH_STOCK_SRD,
         .heir.own      = {.name   = "monarch_e transport",
                           .prefix = "MONARCH_E_",
                           .table  = uct_monarch_srd_config_table,
                           .size   = sizeof(uct_monarch_srd_config_t)}},
#endif
        {.tl            = {"monarch_v", uct_monarch_v_query},
         .query_devices = uct_monarch_rc_query_devices,
         .open          = uct_monarch_verbs_iface_open,
         .heir.stock    = UCT_MONARCH_STOCK_RC_VERBS,
         .heir.own      = {.name   = "monarch_v transport",
                           .prefix = "MONARCH_V_",
                           .table  = uct_monarch_verbs_config_table,
                           .size   = sizeof(uct_monarch_verbs_config_t)}}};

#define UCT_MONARCH_NUM_PATHS ucs_static_array_size(uct_monarch_paths)

/* The `monarch` transport reads the settings of each path, in their order. */
static ucs_config_field_t uct_monarch_best_table[UCT_MONARCH_NUM_PATHS + 1];

static ucs_status_t uct_monarch_iface_try(const void *config, void *arg)
{
    const uct_monarch_iface_args_t *args = arg;

    return args->open(args->md, args->worker, args->params, config,
                      args->iface_p);
}

static void uct_monarch_iface_undo(void *arg)
{
    uct_iface_h iface = *((uct_monarch_iface_args_t *)arg)->iface_p;

    iface->ops.iface_close(iface);
}

static ucs_status_t uct_monarch_path_open(const uct_monarch_path_t *path,
                                          const void *config,
                                          uct_monarch_iface_args_t args)
{
    const uct_monarch_opener_t opener = {uct_monarch_iface_try,
                                         uct_monarch_iface_undo, &args};

    return uct_monarch_heir_open(&path->heir, config, &opener);
}

/* The name is one of theirs. */
static const uct_monarch_path_t *uct_monarch_path_find(const char *name)
{
    const uct_monarch_path_t *path = uct_monarch_paths;

    while (strcmp(path->tl.name, name) != 0) {
        ++path;
    }

    return path;
}

static ucs_status_t uct_monarch_named_open(uct_md_h md, uct_worker_h worker,
                                           const uct_iface_params_t *params,
                                           const uct_iface_config_t *config,
                                           uct_iface_h *iface_p)
{
    uct_monarch_iface_args_t args = {NULL, md, worker, params, iface_p};
    const uct_monarch_path_t *path =
            uct_monarch_path_find(params->mode.device.tl_name);

    args.open = (path->open_by_name != NULL) ? path->open_by_name : path->open;
    return uct_monarch_path_open(path, config, args);
}

/* An EFA has SRD, and any other device RC. */
static int uct_monarch_path_suits(const uct_monarch_path_t *path, uct_md_h md)
{
#ifdef HAVE_EFA
    return (path->heir.stock == UCT_MONARCH_STOCK_SRD) ==
           uct_monarch_md_is_efa(uct_monarch_md(md));
#else
    return 1;
#endif
}

static ucs_status_t uct_monarch_best_open(uct_md_h md, uct_worker_h worker,
                                          const uct_iface_params_t *params,
                                          const uct_iface_config_t *config,
                                          uct_iface_h *iface_p)
{
    uct_monarch_iface_args_t args = {NULL, md, worker, params, iface_p};
    ucs_status_t status           = UCS_ERR_UNSUPPORTED;
    size_t i;

    for (i = 0; (i < UCT_MONARCH_NUM_PATHS) && (status == UCS_ERR_UNSUPPORTED);
         ++i) {
        if (uct_monarch_path_suits(&uct_monarch_paths[i], md)) {
            args.open = uct_monarch_paths[i].open;
            status    = uct_monarch_path_open(
                       &uct_monarch_paths[i],
                       UCS_PTR_BYTE_OFFSET(config,
                                           uct_monarch_best_table[i].offset),
                       args);
        }
    }

    return status;
}

static ucs_status_t uct_monarch_best_query(uct_md_h md,
                                           uct_tl_device_resource_t **devices_p,
                                           unsigned *count_p)
{
    const uct_monarch_path_t *path;

    ucs_carray_for_each(path, uct_monarch_paths, UCT_MONARCH_NUM_PATHS)
    {
        if (!uct_monarch_path_suits(path, md) ||
            (path->query_devices(md, devices_p, count_p) != UCS_OK)) {
            continue;
        }

        if (uct_monarch_is_offered(md->component, UCT_MONARCH_NAME,
                                   path->heir.stock)) {
            return UCS_OK;
        }

        ucs_free(*devices_p);
        break;
    }

    return UCS_ERR_NO_DEVICE;
}

static ucs_status_t
uct_monarch_named_query(const char *name, uct_md_h md,
                        uct_tl_device_resource_t **devices_p, unsigned *count_p)
{
    const uct_monarch_path_t *path = uct_monarch_path_find(name);

    return uct_monarch_is_offered(md->component, name, path->heir.stock) ?
                   path->query_devices(md, devices_p, count_p) :
                   UCS_ERR_NO_DEVICE;
}

/* Its prefix is one that nobody sets: a table's own prefix overrides all. */
static uct_tl_t uct_monarch_best_tl = {
        .name          = UCT_MONARCH_NAME,
        .query_devices = uct_monarch_best_query,
        .iface_open    = uct_monarch_best_open,
        .config        = {.name   = "monarch transport",
                          .prefix = "MONARCH_BEST_",
                          .table  = uct_monarch_best_table}};

static ucs_status_t uct_monarch_md_try(const void *config, void *arg)
{
    const uct_monarch_md_args_t *args = arg;

    return uct_monarch_md_open(args->component, args->name, config, args->md_p);
}

static void uct_monarch_md_undo(void *arg)
{
    uct_md_h md = *((uct_monarch_md_args_t *)arg)->md_p;

    md->ops->close(md);
}

/* A program can have set ENABLE since the plugin was loaded. */
static ucs_status_t
uct_monarch_component_md_open(uct_component_t *component, const char *name,
                              const uct_md_config_t *config, uct_md_h *md_p)
{
    uct_monarch_md_args_t args        = {component, name, md_p};
    const uct_monarch_opener_t opener = {uct_monarch_md_try,
                                         uct_monarch_md_undo, &args};

    return uct_monarch_heir_switches(&uct_monarch_md_heir, config)->enable ?
                   uct_monarch_heir_open(&uct_monarch_md_heir, config,
                                         &opener) :
                   UCS_ERR_UNSUPPORTED;
}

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
        .md_open            = uct_monarch_component_md_open,
        .cm_open            = uct_monarch_cm_open,
        .rkey_unpack        = uct_monarch_rkey_unpack,
        .rkey_ptr           = uct_monarch_rkey_ptr,
        .rkey_release       = uct_monarch_rkey_release,
        .rkey_compare       = uct_base_rkey_compare,
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .md_vfs_init        = uct_monarch_md_vfs_init};

static ucs_config_global_list_entry_t uct_monarch_switches_entry = {
        .name   = "monarch plugin",
        .prefix = "MONARCH_",
        .table  = uct_monarch_switches_table,
        .size   = sizeof(uct_monarch_switches_t)};

static ucs_status_t uct_monarch_add_transports(ucs_list_link_t *tls)
{
    size_t i, *best_size = &uct_monarch_best_tl.config.size;
    uct_monarch_path_t *path;
    ucs_status_t status;

    ucs_list_head_init(tls);
    ucs_list_add_tail(tls, &uct_monarch_best_tl.list);
    for (i = 0; i < UCT_MONARCH_NUM_PATHS; ++i) {
        path          = &uct_monarch_paths[i];
        path->heir.md = &uct_monarch_md_heir;
        status        = uct_monarch_heir_init(&path->heir, &path->tl.config);
        if (status != UCS_OK) {
            return status;
        }

        path->tl.iface_open = uct_monarch_named_open;
        ucs_list_add_tail(tls, &path->tl.list);

        uct_monarch_best_table[i] = (ucs_config_field_t){
                path->tl.config.prefix, "", NULL, *best_size,
                UCS_CONFIG_TYPE_TABLE(path->tl.config.table)};
        *best_size += path->tl.config.size;
    }

    return UCS_OK;
}

/* UCX's list of settings gets ours, and not the copies of stock's. */
static void uct_monarch_register(void)
{
    uct_monarch_path_t *path;

    uct_component_register(&uct_monarch_component);
    ucs_list_del(&uct_monarch_component.md_config.list);
    ucs_list_add_tail(&ucs_config_global_list,
                      &uct_monarch_switches_entry.list);
    ucs_carray_for_each(path, uct_monarch_paths, UCT_MONARCH_NUM_PATHS)
    {
        ucs_list_add_tail(&ucs_config_global_list, &path->heir.own.list);
    }

    ucs_list_add_tail(&ucs_config_global_list, &uct_monarch_md_heir.own.list);
}

static void UCS_F_CTOR uct_monarch_load(void)
{
    const char *difference = uct_monarch_ucx_check(UCT_MONARCH_NAME);
    uct_monarch_switches_t switches;

    if (difference != NULL) {
        ucs_warn("monarch was built for UCX %s, and stays out: %s",
                 UCT_VERNO_STRING, difference);
    } else if (ucs_config_parser_fill_opts(
                       &switches, &uct_monarch_switches_entry,
                       UCS_DEFAULT_ENV_PREFIX, 0) != UCS_OK) {
        ucs_warn("monarch stays out: UCX_MONARCH_ENABLE and "
                 "UCX_MONARCH_INHERIT take y or n");
    } else if (!switches.enable) {
        ucs_diag("monarch stays out: UCX_MONARCH_ENABLE is n");
    } else if ((uct_monarch_heir_init(&uct_monarch_md_heir,
                                      &uct_monarch_component.md_config) !=
                UCS_OK) ||
               (uct_monarch_add_transports(&uct_monarch_component.tl_list) !=
                UCS_OK)) {
        ucs_warn("monarch stays out: there is no memory for its settings");
    } else {
        uct_monarch_register();
    }
}
