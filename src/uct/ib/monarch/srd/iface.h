/* SPDX-License-Identifier: BSD-3-Clause */

/* The monarch_e transport: SRD on AWS EFA. docs/efa.md describes its design. */

#ifndef UCT_MONARCH_SRD_IFACE_H_
#define UCT_MONARCH_SRD_IFACE_H_

#include "srd/types.h"

ucs_status_t uct_monarch_srd_query_devices(uct_md_h md,
                                           uct_tl_device_resource_t **devices_p,
                                           unsigned *count_p);

ucs_status_t uct_monarch_srd_iface_open(uct_md_h md, uct_worker_h worker,
                                        const uct_iface_params_t *params,
                                        const uct_iface_config_t *config,
                                        uct_iface_h *iface_p);

unsigned uct_monarch_srd_progress_direct(uct_iface_h iface);
unsigned uct_monarch_srd_progress_verbs(uct_iface_h iface);
ucs_status_t
uct_monarch_srd_iface_event_arm(uct_iface_h iface, unsigned events);

ucs_status_t
uct_monarch_srd_iface_query(uct_iface_h iface, uct_iface_attr_t *attr);
ucs_status_t
uct_monarch_srd_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr);
ucs_status_t uct_monarch_srd_iface_get_device_address(uct_iface_h iface,
                                                      uct_device_addr_t *addr);
ucs_status_t
uct_monarch_srd_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr);
int uct_monarch_srd_iface_is_reachable(
        uct_iface_h iface, const uct_iface_is_reachable_params_t *params);
void uct_monarch_srd_iface_vfs_refresh(uct_iface_h iface);

/* Returns NULL, or what is wrong. `iface_addr` may be NULL. */
const char *uct_monarch_srd_unpack_peer(uct_monarch_peer_t *peer,
                                        const uct_device_addr_t *device_addr,
                                        const uct_iface_addr_t *iface_addr);

#endif
