/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * libuct has no call that tells its version, so its layouts are measured: by
 * the functions that it exports, by the sizes of its classes, by its built-in
 * component, and by which slot each of its dispatchers calls on a dummy object.
 */

#include "ucx/abi.h"

#include <dlfcn.h>
#include <string.h>

/* Every slot of a dummy table but the one under test holds this function. */
#define UCT_MONARCH_CHECK_SLOTS 32

typedef ucs_status_t (*uct_monarch_check_func_t)(void);

typedef union {
    uct_monarch_check_func_t slots[UCT_MONARCH_CHECK_SLOTS];
    uct_iface_internal_ops_t iface;
    uct_monarch_md_ops_t md;
} uct_monarch_check_table_t;

static ucs_status_t uct_monarch_check_miss(void)
{
    return UCS_OK;
}

static ucs_status_t uct_monarch_check_hit(void)
{
    return UCS_ERR_NO_MESSAGE;
}

static void
uct_monarch_check_aim(uct_monarch_check_table_t *table, size_t offset)
{
    unsigned i;

    for (i = 0; i < UCT_MONARCH_CHECK_SLOTS; ++i) {
        table->slots[i] = uct_monarch_check_miss;
    }

    table->slots[offset / sizeof(table->slots[0])] = uct_monarch_check_hit;
}

static ucs_status_t
uct_monarch_check_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    attr->cap.flags = UCT_IFACE_FLAG_CB_SYNC;
    return UCS_OK;
}

static ucs_status_t
uct_monarch_check_am(void *arg, void *data, size_t length, unsigned flags)
{
    return UCS_OK;
}

static const char *uct_monarch_check_dispatch(uct_component_t *self)
{
    union {
        uct_base_iface_t iface;
        char slack[2 * sizeof(uct_base_iface_t)];
    } dummy                                   = {.slack = {0}};
    uct_iface_h iface                         = &dummy.iface.super;
    uct_ep_t ep                               = {iface};
    uct_md_mem_dereg_params_t dereg           = {0};
    uct_perf_attr_t perf                      = {0};
    uct_iface_is_reachable_params_t reachable = {0};
    uct_ep_is_connected_params_t connected    = {0};
    uct_monarch_check_table_t table;
    struct uct_md md = {&table.md, self};

    dummy.iface.internal_ops = &table.iface;
    iface->ops.iface_query   = uct_monarch_check_query;
    uct_iface_set_am_handler(iface, 7, uct_monarch_check_am, &ep, 0);
    if ((dummy.iface.am[7].cb != uct_monarch_check_am) ||
        (dummy.iface.am[7].arg != &ep)) {
        return "the table of message handlers has moved";
    }

    uct_monarch_check_aim(&table, offsetof(uct_monarch_md_ops_t, mem_dereg));
    if (uct_md_mem_dereg_v2(&md, &dereg) == UCS_OK) {
        return "the operations of a memory domain have moved";
    }

    uct_monarch_check_aim(
            &table, offsetof(uct_iface_internal_ops_t, iface_estimate_perf));
    if (uct_iface_estimate_perf(iface, &perf) == UCS_OK) {
        return "iface_estimate_perf has moved";
    }

    uct_monarch_check_aim(
            &table, offsetof(uct_iface_internal_ops_t, iface_is_reachable_v2));
    if (!uct_iface_is_reachable_v2(iface, &reachable)) {
        return "iface_is_reachable_v2 has moved";
    }

    uct_monarch_check_aim(&table,
                          offsetof(uct_iface_internal_ops_t, ep_is_connected));
    if (!uct_ep_is_connected(&ep, &connected)) {
        return "ep_is_connected has moved";
    }

    return NULL;
}

/* Neighbouring releases can differ in nothing but a function's parameters. */
static const char *uct_monarch_check_release(void)
{
    static const struct {
        long api;
        const char *new_function;
        const char *verdict;
    } releases[] = {
            {UCT_VERSION(1, 22), "uct_ep_put_sgl_zcopy", "it is 1.22 or later"},
            {UCT_VERSION(1, 21), "uct_md_mem_elem_pack", "it is 1.21"},
            {UCT_VERSION(1, 20), "uct_ep_get_device_ep", "it is 1.20"},
            {UCT_VERSION(1, 19), "uct_rkey_unpack_v2", "it is 1.19"},
            {UCT_VERSION(1, 18), "uct_iface_fill_info_str_buf", "it is 1.18"}};
    size_t i;

    for (i = 0; i < ucs_static_array_size(releases); ++i) {
        if (dlsym(RTLD_DEFAULT, releases[i].new_function) != NULL) {
            return (releases[i].api == UCT_API) ? NULL : releases[i].verdict;
        }
    }

    return "it is older than 1.18";
}

const char *uct_monarch_ucx_check(const char *component_name)
{
    uct_component_t *component, *self = NULL;
    const ucs_config_field_t *field;
    const char *other_release = uct_monarch_check_release();
    const uct_tl_t *tl;

    if (other_release != NULL) {
        return other_release;
    }

    if (uct_iface_t_class.size != sizeof(uct_iface_t)) {
        return "the table of iface operations has another size";
    }

    if ((uct_base_iface_t_class.size != sizeof(uct_base_iface_t)) &&
        (uct_base_iface_t_class.size != offsetof(uct_base_iface_t, stats))) {
        return "the base iface has another size";
    }

    for (field = uct_iface_config_table; field->name != NULL; ++field) {
        if ((field->offset != UCS_CONFIG_DEPRECATED_FIELD_OFFSET) &&
            (field->offset >= sizeof(uct_iface_config_t))) {
            return "the base iface has more settings";
        }
    }

    ucs_list_for_each(component, &uct_components_list, list) {
        if (!strncmp(component->name, component_name,
                     sizeof(component->name))) {
            return "another copy of the plugin is loaded";
        } else if (!strncmp(component->name, "self", sizeof(component->name))) {
            self = component;
        }
    }

    if (self == NULL) {
        return "a component has another layout";
    }

    tl = ucs_list_head(&self->tl_list, uct_tl_t, list);
    if (strncmp(tl->name, "self", sizeof(tl->name)) != 0) {
        return "a transport has another layout";
    }

    return uct_monarch_check_dispatch(self);
}
