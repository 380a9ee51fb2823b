/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucx/offer.h"

#include <net/if.h>
#include <pthread.h>

/* What a UCP context holds. */
#define UCT_MONARCH_UCP_MAX_RESOURCES 128
#define UCT_MONARCH_UCP_MAX_MDS       64

/* Upper bounds: stock's and ours on an RDMA device; shared memory and GPUs. */
#define UCT_MONARCH_RESOURCES_PER_DEVICE 10
#define UCT_MONARCH_RESOURCES_PER_HOST   24

typedef enum {
    UCT_MONARCH_ROOM_UNKNOWN,
    UCT_MONARCH_ROOM_FOR_ALL,
    UCT_MONARCH_ROOM_FOR_BEST, /* the transport `monarch` on each port */
    UCT_MONARCH_ROOM_FOR_NONE
} uct_monarch_room_t;

/* UCP's settings. What a program changes in its own copy cannot be seen. */
typedef struct {
    ucs_config_allow_list_t tls;
    ucs_config_allow_list_t net_devices;
    unsigned long max_mds;
} uct_monarch_ucp_config_t;

typedef struct {
    unsigned mds;
    unsigned others;
    unsigned best;
    unsigned paths;
} uct_monarch_census_t;

static ucs_config_field_t uct_monarch_ucp_table[] = {
        {"TLS", "all", "", offsetof(uct_monarch_ucp_config_t, tls),
         UCS_CONFIG_TYPE_ALLOW_LIST},
        {"NET_DEVICES", "all", "",
         offsetof(uct_monarch_ucp_config_t, net_devices),
         UCT_MONARCH_CONFIG_TYPE_DEVICES},
        {"MAX_COMPONENT_MDS", UCT_MONARCH_MAX_COMPONENT_MDS, "",
         offsetof(uct_monarch_ucp_config_t, max_mds), UCS_CONFIG_TYPE_ULUNITS},
        {NULL}};

/* While this thread counts resources, it is shown all of ours. */
static __thread int uct_monarch_is_counting;

static ucs_status_t uct_monarch_ucp_read(uct_monarch_ucp_config_t *config)
{
    ucs_config_global_list_entry_t entry = {.name  = "UCP context",
                                            .table = uct_monarch_ucp_table,
                                            .size  = sizeof(*config)};

    memset(config, 0, sizeof(*config));
    return ucs_config_parser_fill_opts(config, &entry, UCS_DEFAULT_ENV_PREFIX,
                                       1);
}

/* A backslash before a name tells UCP that it is no alias. */
static int uct_monarch_lists(const ucs_config_allow_list_t *list,
                             const char *name, size_t length)
{
    const char *item;
    unsigned i;

    for (i = 0; (list->mode != UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) &&
                (i < list->array.count);
         ++i) {
        item = list->array.names[i] + (list->array.names[i][0] == '\\');
        if (!strncmp(item, name, length) && (item[length] == '\0')) {
            return 1;
        }
    }

    return 0;
}

static int
uct_monarch_denies(const uct_monarch_ucp_config_t *config, const char *name)
{
    return (config->tls.mode == UCS_CONFIG_ALLOW_LIST_NEGATE) &&
           uct_monarch_lists(&config->tls, name, strlen(name));
}

static int uct_monarch_excludes(const uct_monarch_ucp_config_t *config,
                                uct_monarch_stock_t stock)
{
    static const char *const names[][5] = {
            [UCT_MONARCH_STOCK_RC_VERBS] = {"monarch_v", "rc", "rc_v",
                                            "rc_verbs"},
            [UCT_MONARCH_STOCK_RC_MLX5]  = {"monarch_x", "rc", "rc_x",
                                            "rc_mlx5"},
            [UCT_MONARCH_STOCK_SRD]      = {"monarch_e", "srd"}};
    const char *const *name;

    for (name = names[stock]; *name != NULL; ++name) {
        if (uct_monarch_denies(config, *name)) {
            return 1;
        }
    }

    return uct_monarch_denies(config, "ib") ||
           uct_monarch_denies(config, UCT_MONARCH_NAME);
}

/* May err, but only towards yes: UCP keeps a denied UD for wire-up. */
static int uct_monarch_ucp_takes(const uct_monarch_ucp_config_t *config,
                                 const uct_tl_resource_desc_t *resource)
{
    const ucs_config_allow_list_t *devices = &config->net_devices;
    const char *device                     = resource->dev_name;
    int is_listed = uct_monarch_lists(devices, device, strlen(device)) ||
                    uct_monarch_lists(devices, device, strcspn(device, ":"));

    if (uct_monarch_denies(config, resource->tl_name) &&
        (strncmp(resource->tl_name, "ud_", 3) != 0)) {
        return 0;
    }

    return (resource->dev_type != UCT_DEVICE_TYPE_NET) ||
           (is_listed == (devices->mode == UCS_CONFIG_ALLOW_LIST_ALLOW));
}

/* Returns whether UCP would keep the domain. */
static int uct_monarch_count_md(uct_monarch_census_t *census,
                                const uct_monarch_ucp_config_t *config,
                                uct_component_h component, const char *name)
{
    uct_tl_resource_desc_t *resources = NULL, *resource;
    uct_md_config_t *md_config;
    unsigned count = 0;
    ucs_status_t status;
    int is_kept = 0;
    uct_md_h md;

    if (uct_md_config_read(component, NULL, NULL, &md_config) != UCS_OK) {
        return 0;
    }

    status = uct_md_open(component, name, md_config, &md);
    uct_config_release(md_config);
    if (status != UCS_OK) {
        return 0;
    }

    uct_md_query_tl_resources(md, &resources, &count);
    ucs_carray_for_each(resource, resources, count)
    {
        if (!uct_monarch_ucp_takes(config, resource)) {
            continue;
        }

        is_kept = 1;
        if (strcmp(component->name, UCT_MONARCH_NAME) != 0) {
            ++census->others;
        } else if (!strcmp(resource->tl_name, UCT_MONARCH_NAME)) {
            ++census->best;
        } else {
            ++census->paths;
        }
    }

    uct_release_tl_resource_list(resources);
    uct_md_close(md);
    return is_kept;
}

static void uct_monarch_count(uct_monarch_census_t *census,
                              const uct_monarch_ucp_config_t *config,
                              uct_component_h component)
{
    uct_md_resource_desc_t *mds;
    unsigned i, count, kept = 0;

    if (component->query_md_resources(component, &mds, &count) != UCS_OK) {
        return;
    }

    for (i = 0; (i < count) && (kept < config->max_mds); ++i) {
        kept += uct_monarch_count_md(census, config, component, mds[i].md_name);
    }

    census->mds += kept;
    ucs_free(mds);
}

/* Opens no device. */
static unsigned uct_monarch_most_resources(uct_component_h ours)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    struct if_nameindex *interfaces = if_nameindex();
    unsigned count                  = 0;

    if (interfaces != NULL) {
        while (interfaces[count].if_index != 0) {
            ++count;
        }

        if_freenameindex(interfaces);
    }

    uct_component_query(ours, &attr);
    return count + UCT_MONARCH_RESOURCES_PER_HOST +
           (attr.md_resource_count * UCT_MONARCH_RESOURCES_PER_DEVICE);
}

static uct_monarch_room_t
uct_monarch_measure_room(const uct_monarch_ucp_config_t *config,
                         uct_component_h ours)
{
    uct_monarch_census_t census = {0};
    uct_component_t *component;

    if (uct_monarch_most_resources(ours) <= UCT_MONARCH_UCP_MAX_RESOURCES) {
        return UCT_MONARCH_ROOM_FOR_ALL;
    }

    uct_monarch_is_counting = 1;
    ucs_list_for_each(component, &uct_components_list, list) {
        uct_monarch_count(&census, config, component);
    }

    uct_monarch_is_counting = 0;
    if ((census.mds > UCT_MONARCH_UCP_MAX_MDS) ||
        (census.others + census.best > UCT_MONARCH_UCP_MAX_RESOURCES)) {
        ucs_diag("UCP has no room for monarch beside %u other resources; "
                 "narrow UCX_TLS or UCX_NET_DEVICES",
                 census.others);
        return UCT_MONARCH_ROOM_FOR_NONE;
    }

    return (census.others + census.best + census.paths >
            UCT_MONARCH_UCP_MAX_RESOURCES) ?
                   UCT_MONARCH_ROOM_FOR_BEST :
                   UCT_MONARCH_ROOM_FOR_ALL;
}

static int uct_monarch_has_room(const uct_monarch_ucp_config_t *config,
                                uct_component_h ours, const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uct_monarch_room_t room;

    pthread_mutex_lock(&lock);
    if (room == UCT_MONARCH_ROOM_UNKNOWN) {
        room = uct_monarch_measure_room(config, ours);
    }

    pthread_mutex_unlock(&lock);
    return (room == UCT_MONARCH_ROOM_FOR_ALL) ||
           ((room == UCT_MONARCH_ROOM_FOR_BEST) &&
            !strcmp(name, UCT_MONARCH_NAME));
}

int uct_monarch_is_excluded(uct_monarch_stock_t stock)
{
    uct_monarch_ucp_config_t config;
    int is_excluded;

    if (uct_monarch_ucp_read(&config) != UCS_OK) {
        return 0;
    }

    is_excluded = uct_monarch_excludes(&config, stock);
    ucs_config_parser_release_opts(&config, uct_monarch_ucp_table);
    return is_excluded;
}

int uct_monarch_is_offered(uct_component_h component, const char *name,
                           uct_monarch_stock_t stock)
{
    uct_monarch_ucp_config_t config;
    int is_offered;

    if (uct_monarch_is_counting || (uct_monarch_ucp_read(&config) != UCS_OK)) {
        return 1;
    }

    /* UCP itself picks by name, and warns of a name that nothing bears. */
    is_offered = (config.tls.mode == UCS_CONFIG_ALLOW_LIST_ALLOW) ||
                 uct_monarch_denies(&config, name) ||
                 (!uct_monarch_excludes(&config, stock) &&
                  uct_monarch_has_room(&config, component, name));
    ucs_config_parser_release_opts(&config, uct_monarch_ucp_table);
    return is_offered;
}

static int uct_monarch_has_transport(const char *name)
{
    uct_component_t *component;
    uct_tl_t *tl;

    ucs_list_for_each(component, &uct_components_list, list) {
        ucs_list_for_each(tl, &component->tl_list, list) {
            if (!strcmp(tl->name, name)) {
                return 1;
            }
        }
    }

    return 0;
}

int uct_monarch_dc_is_allowed(void)
{
    static const char *const names[] = {"dc", "dc_x", "dc_mlx5", "ib", NULL};
    uct_monarch_ucp_config_t config;
    const char *const *name;
    int is_listed = 0, is_allowed;

    if (uct_monarch_ucp_read(&config) != UCS_OK) {
        return 0;
    }

    for (name = names; *name != NULL; ++name) {
        is_listed |= uct_monarch_lists(&config.tls, *name, strlen(*name));
    }

    is_allowed =
            (is_listed == (config.tls.mode == UCS_CONFIG_ALLOW_LIST_ALLOW));
    ucs_config_parser_release_opts(&config, uct_monarch_ucp_table);
    return is_allowed && uct_monarch_has_transport("dc_mlx5");
}
