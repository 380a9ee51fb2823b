/* SPDX-License-Identifier: BSD-3-Clause */

/* Which UCX this is, whether it loads the plugin, and if not, why. */

#include "info.h"
#include "ucx/loader.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#define PLUGIN_FILE "libuct_monarch.so.0"

#define PLUGIN_REBUILD \
    "build monarch again, with ./configure --with-ucx=PREFIX of the UCX that " \
    "your programs use"

static const char *plugin_file_of(const void *address)
{
    Dl_info where;

    return dladdr(address, &where) ? where.dli_fname : "unknown";
}

uct_component_h plugin_find_component(const char *name)
{
    uct_component_h *components, found = NULL;
    unsigned count;

    if (uct_query_components(&components, &count) != UCS_OK) {
        return NULL;
    }

    while (count-- > 0) {
        if (!strcmp(components[count]->name, name)) {
            found = components[count];
        }
    }

    uct_release_component_list(components);
    return found;
}

const void *plugin_symbol(uct_component_h component, const char *name)
{
    void *handle = dlopen(plugin_file_of(component), RTLD_LAZY | RTLD_NOLOAD);
    const void *symbol;

    if (handle == NULL) {
        return NULL;
    }

    symbol = dlsym(handle, name);
    dlclose(handle);
    return symbol;
}

static int plugin_is_in(const char *directory, char path[PATH_MAX])
{
    ucs_snprintf_safe(path, PATH_MAX, "%s/" PLUGIN_FILE, directory);
    return access(path, F_OK) == 0;
}

/* Where the user has pointed, beside this program, then where it was put. */
static int plugin_search(char path[PATH_MAX])
{
    const char *variable = getenv("UCX_PLUGIN_PATH");
    char list[PATH_MAX], *rest = list, *directory;

    ucs_strncpy_safe(list, (variable != NULL) ? variable : "", sizeof(list));
    while ((directory = strsep(&rest, ",:")) != NULL) {
        if ((*directory != '\0') && plugin_is_in(directory, path)) {
            return 1;
        }
    }

    if (realpath("/proc/self/exe", path) != NULL) {
        *strrchr(path, '/') = '\0';
        ucs_snprintf_safe(list, sizeof(list), "%s/../lib/ucx", path);
        if ((realpath(list, path) != NULL) &&
            plugin_is_in(ucs_strncpy_safe(list, path, sizeof(list)), path)) {
            return 1;
        }
    }

    return plugin_is_in(MODULE_DIRECTORY, path);
}

static void plugin_advise(char *path)
{
    const char *modules = getenv("UCX_MODULES");

    finding_add(FINDING_ERROR, "plugin-not-loaded", "UCX does not load %s",
                path);
    *strrchr(path, '/') = '\0';
    finding_remedy("%sexport " LOADER_VARIABLE "=%s" LOADER_FILE,
                   (modules != NULL) ? "unset UCX_MODULES; " : "", path);
}

/* Opens the core itself: the loader beside it serves only UCX. */
static int plugin_open(const char *path)
{
    char real[PATH_MAX], core[PATH_MAX];

    if ((dlopen(path, RTLD_LAZY) == NULL) || (realpath(path, real) == NULL)) {
        return 0;
    }

    *strrchr(real, '/') = '\0';
    ucs_snprintf_safe(core, sizeof(core), "%s/" UCT_MONARCH_CORE_FILE, real);
    return dlopen(core, RTLD_LAZY) != NULL;
}

/* UCX passes over a module that fails without a word, so try it again. */
static void plugin_diagnose(info_t *info)
{
    char path[PATH_MAX];

    if ((strstr(log_cause(""), INFO_NAME) == NULL) ||
        (strstr(log_cause(""), "cannot load the plugin") != NULL)) {
        log_forget();
        if (!plugin_search(path)) {
            finding_add(FINDING_ERROR, "plugin-not-found",
                        "UCX does not load the plugin, and " PLUGIN_FILE
                        " is not in " MODULE_DIRECTORY);
            finding_remedy("make install; or export " LOADER_VARIABLE
                           "=DIRECTORY" LOADER_FILE
                           ", with the directory that has it");
            return;
        }

        if (!plugin_open(path)) {
            finding_add(FINDING_ERROR, "plugin-broken", "%s", dlerror());
            finding_remedy("install what that names, or " PLUGIN_REBUILD);
            return;
        }

        info->component = plugin_find_component(INFO_NAME);
        if (info->component != NULL) {
            plugin_advise(path);
            return;
        }
    }

    if (strstr(log_cause(""), "ENABLE") != NULL) {
        finding_add(FINDING_ERROR, "plugin-disabled", "%s", log_cause(""));
        finding_remedy("export UCX_MONARCH_ENABLE=y");
        return;
    }

    finding_add(FINDING_ERROR, "plugin-declined", "%s",
                log_cause("the plugin loads, but registers nothing"));
    finding_remedy(PLUGIN_REBUILD);
}

int plugin_report(info_t *info)
{
    const char *difference = uct_monarch_ucx_check("monarch_info");

    report_open("ucx", REPORT_OBJECT);
    report_text("version", "%s", ucp_get_version_string());
    report_text("built_for", UCT_VERNO_STRING);
    report_text("library", "%s", plugin_file_of(uct_iface_t_class.name));
    if (difference != NULL) {
        finding_add(FINDING_ERROR, "ucx-version",
                    "monarch was built for UCX " UCT_VERNO_STRING
                    ", and this is another: %s",
                    difference);
        finding_remedy(PLUGIN_REBUILD);
    } else {
        log_forget();
        info->component = plugin_find_component(INFO_NAME);
        info->is_loaded = (info->component != NULL);
        if (!info->is_loaded) {
            plugin_diagnose(info);
        }

        report_flag("loads_plugin", info->is_loaded);
    }

    if (info->component != NULL) {
        report_text("plugin", "%s", plugin_file_of(info->component));
    }

    report_close();
    return difference == NULL;
}
