/* SPDX-License-Identifier: BSD-3-Clause */

#include "interpose.h"

void *library_symbol(const char *library, const char *name)
{
    void *handle =
            library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : RTLD_NEXT;
    void *symbol = (handle != NULL) ? dlsym(handle, name) : NULL;

    if (symbol == NULL) {
        die("no library that is loaded has %s", name);
    }
    return symbol;
}
