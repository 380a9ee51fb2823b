/* SPDX-License-Identifier: BSD-3-Clause */

/* The host and process that one end of a connection names to the other. */

#ifndef UCT_MONARCH_BASE_ORIGIN_H_
#define UCT_MONARCH_BASE_ORIGIN_H_

#include <ucs/sys/compiler_def.h>

#include <stdint.h>

/* As on the wire. It is for people to read, and decides nothing. */
typedef struct {
    uint32_t pid;  /* little-endian; 0 if the origin is not known */
    char host[28]; /* up to the first dot; with a null, which may cut it short
                    */
} UCS_S_PACKED uct_monarch_origin_t;

uct_monarch_origin_t uct_monarch_origin_here(void);

/* Keeps what a peer has sent, with '?' for each byte that no host name has. */
void uct_monarch_origin_take(uct_monarch_origin_t *origin,
                             const uct_monarch_origin_t *sent);

#endif
