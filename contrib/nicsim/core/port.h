/* SPDX-License-Identifier: BSD-3-Clause */

/* Each device has one port: its addresses, and whom it can reach. */

#ifndef NICSIM_PORT_H_
#define NICSIM_PORT_H_

#include "fabric.h"

#define PORT_NUMBER      1
#define MIN_MTU          256
#define MAX_MTU          4096
#define MAX_MESSAGE_SIZE (1u << 30)
#define FLOW_LABEL_MASK  0xfffff
#define NO_DEVICE        (-1)

uint64_t port_guid(unsigned device);
uint16_t port_lid(unsigned device);
void port_query(unsigned device, struct ib_uverbs_query_port_resp *attr);

/* GID_HOLE, and zeroes, for an index that has none. */
gid_kind_t port_gid(unsigned device, unsigned index, union ibv_gid *gid);
bool gid_has_ip_address(gid_kind_t kind);
bool gid_is_v2(gid_kind_t kind);
bool gid_is_ip4(const uint8_t *gid);

/* The device that an address leads to, whether or not the links are up. */
int port_route(unsigned device, const address_t *address);

/*
 * What the kernel answers when a QP or an address handle is given an address.
 */
int port_resolve(unsigned device, const address_t *address);

bool port_pkeys_match(const qp_t *qp, const qp_t *peer);

/* Write what libibverbs and UCX read about a device in sysfs. */
bool sysfs_write(unsigned device);

#endif
