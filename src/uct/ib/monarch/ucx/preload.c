/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * libmonarch_preload.so: loads the plugin into a UCX that has no plugin loader.
 * It links to no part of UCX, so a launcher that inherits LD_PRELOAD is left
 * alone, and the plugin binds to whichever libuct the program has.
 */

#include <uct/api/uct.h>

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UCT_MONARCH_PLUGIN_FILE "libuct_monarch.so.0"

static char
        uct_monarch_preload_path[PATH_MAX + sizeof(UCT_MONARCH_PLUGIN_FILE)];
static __typeof__(uct_query_components) *uct_monarch_preload_next;

/*
 * At once, since the program may leave the directory that LD_PRELOAD implies.
 */
__attribute__((constructor)) static void uct_monarch_preload_locate(void)
{
    char *path = uct_monarch_preload_path;
    Dl_info self;

    if (dladdr(path, &self) && (realpath(self.dli_fname, path) != NULL)) {
        path = strrchr(path, '/') + 1;
    }

    memcpy(path, UCT_MONARCH_PLUGIN_FILE, sizeof(UCT_MONARCH_PLUGIN_FILE));
}

static void uct_monarch_preload_load(void)
{
    /* RTLD_NEXT would miss a libuct that came in with a module, as in MPI. */
    void *libuct = dlopen("libuct.so.0", RTLD_LAZY | RTLD_NOLOAD);

    if (libuct != NULL) {
        uct_monarch_preload_next = dlsym(libuct, "uct_query_components");
    }

    if (uct_monarch_preload_next == NULL) {
        fputs("monarch: cannot find the program's libuct.so.0\n", stderr);
    } else if (dlopen(uct_monarch_preload_path, RTLD_LAZY) == NULL) {
        fprintf(stderr, "monarch: cannot load the plugin: %s\n", dlerror());
    }
}

__attribute__((visibility("default"))) ucs_status_t
uct_query_components(uct_component_h **components_p, unsigned *count_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_monarch_preload_load);
    return (uct_monarch_preload_next != NULL) ?
                   uct_monarch_preload_next(components_p, count_p) :
                   UCS_ERR_UNSUPPORTED;
}
