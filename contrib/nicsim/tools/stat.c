/* SPDX-License-Identifier: BSD-3-Clause */

/* nicsim-stat: prints one counter of the fabric, or all with their names. */

#include "../core/hooks.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    int64_t value;

    if (argc > 2) {
        fputs("Usage: nicsim-stat [NAME[@DEVICE]]\n", stderr);
        return 2;
    }

    if (argc == 1) {
        for (const char *const *name = counter_names; *name != NULL; ++name) {
            printf("%s %ld\n", *name, nicsim_counter(*name));
        }
        return 0;
    }

    value = nicsim_counter(argv[1]);
    if (value < 0) {
        fprintf(stderr, "nicsim-stat: there is no counter '%s'\n", argv[1]);
        return 2;
    }

    printf("%ld\n", value);
    return 0;
}
