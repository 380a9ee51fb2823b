/* SPDX-License-Identifier: BSD-3-Clause */

/* A port's table of GIDs, and the choice among them. */

#ifndef UCT_MONARCH_DEVICE_GID_H_
#define UCT_MONARCH_DEVICE_GID_H_

#include "device/address.h"
#include "device/device.h"

typedef struct {
    struct ibv_gid_entry *entries; /* without the holes, best first */
    unsigned count;
} uct_monarch_gid_table_t;

/* Logs nothing: errno tells why it failed. */
ucs_status_t uct_monarch_gid_table_read(uct_monarch_gid_table_t *table,
                                        uct_monarch_device_t *device,
                                        unsigned port_num, unsigned length);

void uct_monarch_gid_table_free(uct_monarch_gid_table_t *table);

/* Puts the entry at `index`, or the best ones, into an address. */
ucs_status_t uct_monarch_gid_table_choose(const uct_monarch_gid_table_t *table,
                                          const char *port_name, size_t index,
                                          uct_monarch_address_t *address);

/* The entry that a route starts from, or NULL. */
const struct ibv_gid_entry *
uct_monarch_gid_table_find(const uct_monarch_gid_table_t *table,
                           const uct_monarch_route_t *route);

int uct_monarch_gid_is_source(const struct ibv_gid_entry *entry,
                              const uct_monarch_route_t *route);

/* Whether it is not link-local, in either IP family. */
int uct_monarch_gid_is_global(const union ibv_gid *gid);

const char *uct_monarch_gid_type_name(const struct ibv_gid_entry *entry);

#endif
