/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucx/loader.h"

#include <ucs/debug/log_def.h>
#include <uct/api/version.h>

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char uct_monarch_directory[PATH_MAX];

/* At once, since the program may leave the directory that a path implies. */
__attribute__((constructor)) static void uct_monarch_locate(void)
{
    char *path = uct_monarch_directory;
    Dl_info self;

    if (dladdr(path, &self) && (realpath(self.dli_fname, path) != NULL)) {
        *strrchr(path, '/') = '\0';
    }
}

static const struct link_map *uct_monarch_library_at(const void *address)
{
    struct link_map *library;
    Dl_info where;

    return dladdr1(address, &where, (void **)&library, RTLD_DL_LINKMAP) ?
                   library :
                   NULL;
}

void *uct_monarch_symbol_near(const void *address, const char *name)
{
    const struct link_map *library = uct_monarch_library_at(address);
    void *handle, *symbol;

    handle = (library != NULL) ?
                     dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD) :
                     NULL;
    if (handle == NULL) {
        return NULL;
    }

    symbol = dlsym(handle, name);
    dlclose(handle);
    return symbol;
}

/* The name by which the dynamic linker knows it, whatever its file's is. */
static const char *uct_monarch_soname(const struct link_map *library)
{
    const ElfW(Dyn) * entry;
    ElfW(Addr) name = 0;

    for (entry = library->l_ld; entry->d_tag != DT_NULL; ++entry) {
        if ((entry->d_tag == DT_STRTAB) || (entry->d_tag == DT_SONAME)) {
            name += entry->d_un.d_ptr;
        }
    }

    /* Only a dynamic section that can be written has been relocated. */
    return (const char *)((name < library->l_addr) ? name + library->l_addr :
                                                     name);
}

static void uct_monarch_say(const void *in_libucs, ucs_log_level_t level,
                            const char *what, const char *detail)
{
    __typeof__(ucs_log_dispatch) *dispatch =
            uct_monarch_symbol_near(in_libucs, "ucs_log_dispatch");
    ucs_global_opts_t *options =
            uct_monarch_symbol_near(in_libucs, "ucs_global_opts");
    ucs_global_opts_t *first = dlsym(RTLD_DEFAULT, "ucs_global_opts");

    /* A program has its own copy of a variable that it uses. */
    if ((first != NULL) && (*uct_monarch_library_at(first)->l_name == '\0')) {
        options = first;
    }

    if ((dispatch != NULL) && (options != NULL) &&
        (level <= options->log_component.log_level)) {
        dispatch(__FILE__, __LINE__, __func__, level, &options->log_component,
                 "monarch was built for UCX %s, and stays out: %s%s",
                 UCT_VERNO_STRING, what, detail);
    }
}

void uct_monarch_load_core(const void *in_libucs)
{
    const struct link_map *libucs = uct_monarch_library_at(in_libucs);
    const void *global_libucs     = dlsym(RTLD_DEFAULT, "ucs_log_dispatch");
    char path[sizeof(uct_monarch_directory) + NAME_MAX], *error;
    int mode = RTLD_LAZY, is_bundled;
    const char *soname;

    if (libucs == NULL) {
        return;
    }

    soname     = uct_monarch_soname(libucs);
    is_bundled = (strcmp(soname, UCT_MONARCH_UCS_SONAME) != 0);
    snprintf(path, sizeof(path), "%s/" UCT_MONARCH_CORE "%s",
             uct_monarch_directory, is_bundled ? soname : "so");
    if (is_bundled && (access(path, F_OK) != 0)) {
        uct_monarch_say(in_libucs, UCS_LOG_LEVEL_WARN,
                        "the program has a UCX of its own. Run monarch_bundle "
                        "on the directory of ",
                        libucs->l_name);
        return;
    }

    /* A UCX that keeps apart from another in the process loads its own so. */
    if (is_bundled && (global_libucs != NULL) &&
        (uct_monarch_library_at(global_libucs) != libucs)) {
        mode |= RTLD_DEEPBIND;
    }

    /* A host without rdma-core has no use for the plugin. */
    if (dlopen(path, mode) == NULL) {
        error = strdupa(dlerror());
        uct_monarch_say(in_libucs,
                        strstr(error, "libibverbs.so.1: cannot open") ?
                                UCS_LOG_LEVEL_DIAG :
                                UCS_LOG_LEVEL_WARN,
                        "cannot load the plugin: ", error);
    }
}
