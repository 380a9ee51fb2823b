/* SPDX-License-Identifier: BSD-3-Clause */

#include "interpose.h"

#include <link.h>
#include <string.h>

static int find_path(struct dl_phdr_info *info,
                     size_t size __attribute__((unused)), void *argument)
{
    const char **name_p = argument, *base = strrchr(info->dlpi_name, '/');

    if ((base == NULL) || (strncmp(base + 1, *name_p, strlen(*name_p)) != 0)) {
        return 0;
    }

    *name_p = info->dlpi_name;
    return 1;
}

/* By its path: UCX's hook on dlopen may take a bare name for another copy. */
static void *open_loaded(const char *name)
{
    dl_iterate_phdr(find_path, &name);
    return dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
}

void *library_symbol(const char *library, const char *name)
{
    void *handle = (library != NULL) ? open_loaded(library) : RTLD_NEXT;
    void *symbol = (handle != NULL) ? dlsym(handle, name) : NULL;

    if (symbol == NULL) {
        die("no library that is loaded has %s", name);
    }
    return symbol;
}
