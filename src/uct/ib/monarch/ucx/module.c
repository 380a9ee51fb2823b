/* SPDX-License-Identifier: BSD-3-Clause */

/* libuct_monarch.so: what UCX's plugin loader opens. */

#include "ucx/loader.h"

#include <ucs/type/status.h>

/* Each libucs in the process calls this, after it has opened the library. */
__attribute__((visibility("default"))) ucs_status_t ucs_module_global_init(void)
{
    uct_monarch_load_core(__builtin_return_address(0));
    return UCS_OK;
}
