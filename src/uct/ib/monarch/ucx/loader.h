/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The plugin proper, its core, names UCX's libraries. Opened in a program that
 * bundles UCX under other names, it would bring a second UCX along, and the two
 * would corrupt each other. So what UCX opens is a loader that links to no part
 * of it, and that opens only a core made for the UCX at hand.
 */

#ifndef UCT_MONARCH_UCX_LOADER_H_
#define UCT_MONARCH_UCX_LOADER_H_

#define UCT_MONARCH_CORE      "libmonarch_core."
#define UCT_MONARCH_CORE_FILE UCT_MONARCH_CORE "so"

/* Loads the core beside this library, for the libucs that has this address. */
void uct_monarch_load_core(const void *in_libucs);

/* A symbol of the library that has this address, or of one that it needs. */
void *uct_monarch_symbol_near(const void *address, const char *name);

#endif
