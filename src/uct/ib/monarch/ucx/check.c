/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * libuct has no call that tells its version. libucp has, but not every program
 * loads it. So the layouts are also measured: by the functions that libuct
 * exports, by the sizes of its classes, by its built-in component, and by what
 * its dispatchers and queries do to a dummy object.
 */

#include "ucx/abi.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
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

/* UCX's own answer to a query writes zero to the field that was asked for. */
static int
uct_monarch_check_field(uct_iface_h iface, uint64_t field, size_t offset)
{
    union {
        uct_iface_attr_v2_t attr;
        uint64_t words[UCT_MONARCH_CHECK_SLOTS];
    } answer, expected;

    memset(&answer, 0xff, sizeof(answer));
    answer.attr.field_mask                    = field;
    expected                                  = answer;
    expected.words[offset / sizeof(uint64_t)] = 0;
    return (uct_iface_base_query_v2(iface, &answer.attr) == UCS_OK) &&
           !memcmp(answer.words, expected.words, sizeof(answer.words));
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

    if ((UCT_API >= UCT_VERSION(1, 22)) &&
        !(uct_monarch_check_field(iface, UCT_IFACE_ATTR_FIELD_CAP_FLAGS,
                                  offsetof(uct_iface_attr_v2_t, cap.flags)) &&
          uct_monarch_check_field(
                  iface, UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT,
                  offsetof(uct_iface_attr_v2_t, max_put_sgl_zcopy_count)))) {
        return "the attributes of an iface have moved";
    }

    return NULL;
}

/* Searches that library and those that it needs, but no other UCX. */
static void *
uct_monarch_check_symbol(const struct link_map *library, const char *name)
{
    void *handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = NULL;

    if (handle != NULL) {
        symbol = dlsym(handle, name);
        dlclose(handle);
    }

    return symbol;
}

/* Asks each libucp that is loaded over this libuct. */
static const char *uct_monarch_check_version(const struct link_map *libuct)
{
    static const char link[] = "uct_query_components";
    static char verdict[32];
    void (*get_version)(unsigned *, unsigned *, unsigned *);
    const struct link_map *library = libuct;
    unsigned major, minor, patch;

    while (library->l_prev != NULL) {
        library = library->l_prev;
    }

    for (; library != NULL; library = library->l_next) {
        if ((strstr(library->l_name, "/libucp") == NULL) ||
            (uct_monarch_check_symbol(library, link) !=
             uct_monarch_check_symbol(libuct, link))) {
            continue;
        }

        get_version = uct_monarch_check_symbol(library, "ucp_get_version");
        if (get_version == NULL) {
            continue;
        }

        get_version(&major, &minor, &patch);
        if ((major != UCT_VERNO_MAJOR) || (minor != UCT_VERNO_MINOR)) {
            snprintf(verdict, sizeof(verdict), "it is %u.%u", major, minor);
            return verdict;
        }
    }

    return NULL;
}

/* Neighbouring releases can differ in nothing but a function's parameters. */
static const char *uct_monarch_check_exports(const struct link_map *libuct)
{
    static const struct {
        long api;
        const char *new_function;
        const char *verdict;
    } releases[] = {
            {UCT_VERSION(1, 23), "uct_ep_get_sgl_zcopy",
             "it is newer than 1.22"},
            {UCT_VERSION(1, 22), "uct_ep_put_sgl_zcopy", "it is 1.22"},
            {UCT_VERSION(1, 21), "uct_md_mem_elem_pack", "it is 1.21"},
            {UCT_VERSION(1, 20), "uct_ep_get_device_ep", "it is 1.20"},
            {UCT_VERSION(1, 19), "uct_rkey_unpack_v2", "it is 1.19"},
            {UCT_VERSION(1, 18), "uct_iface_fill_info_str_buf", "it is 1.18"}};
    size_t i;

    for (i = 0; i < ucs_static_array_size(releases); ++i) {
        if (uct_monarch_check_symbol(libuct, releases[i].new_function)) {
            return (releases[i].api == UCT_API) ? NULL : releases[i].verdict;
        }
    }

    return "it is older than 1.18";
}

static const char *uct_monarch_check_release(void)
{
    struct link_map *libuct;
    const char *verdict;
    Dl_info where;

    /* A program may have a copy of the class, but not of its name. */
    if (!dladdr1(uct_iface_t_class.name, &where, (void **)&libuct,
                 RTLD_DL_LINKMAP)) {
        return "a class has another layout";
    }

    verdict = uct_monarch_check_version(libuct);
    return (verdict != NULL) ? verdict : uct_monarch_check_exports(libuct);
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
