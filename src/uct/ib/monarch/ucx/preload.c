/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * libmonarch_preload.so: loads the plugin into a UCX that has no plugin loader.
 * It links to no part of UCX, so a launcher that inherits LD_PRELOAD is left
 * alone, and the plugin binds to whichever libuct the program has.
 */

#include "ucx/loader.h"

#include <uct/api/uct.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

__attribute__((visibility("default"))) ucs_status_t
uct_query_components(uct_component_h **components_p, unsigned *count_p)
{
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    static __typeof__(uct_query_components) *served;
    __typeof__(served) next = dlsym(RTLD_NEXT, __func__);

    /* RTLD_NEXT misses a libuct that came in with a module, as in MPI. */
    if (next == NULL) {
        next = uct_monarch_symbol_near(__builtin_return_address(0), __func__);
    }

    if ((next == NULL) || (next == uct_query_components)) {
        fputs("monarch: cannot find the program's libuct\n", stderr);
        return UCS_ERR_UNSUPPORTED;
    }

    pthread_mutex_lock(&lock);
    if (served != next) {
        served = next;
        uct_monarch_load_core(
                uct_monarch_symbol_near(next, "ucs_log_dispatch"));
    }

    pthread_mutex_unlock(&lock);
    return next(components_p, count_p);
}
