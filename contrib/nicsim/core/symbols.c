/* SPDX-License-Identifier: BSD-3-Clause */

#include "interpose.h"

void *library_symbol(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = (handle != NULL) ? dlsym(handle, name) : NULL;

    if (symbol == NULL) {
        die("%s is not loaded, or has no %s", library, name);
    }

    dlclose(handle);
    return symbol;
}
