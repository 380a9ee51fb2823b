/* SPDX-License-Identifier: BSD-3-Clause */

/* nicsim-set: changes options of the running fabric. */

#include "../core/hooks.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: nicsim-set OPTION[@DEVICE]=VALUE[,...]\n", stderr);
        return 2;
    }
    return (nicsim_set(argv[1]) == 0) ? 0 : 2;
}
