/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An RC iface. A path allocates it zeroed and calls init, then creates its two
 * CQs and its SRQ, then calls probe and start. After a failure it calls
 * destroy.
 */

#ifndef UCT_MONARCH_RC_IFACE_H_
#define UCT_MONARCH_RC_IFACE_H_

#include "rc/conn/types.h"

/* iface.c */

ucs_status_t uct_monarch_rc_query_devices(uct_md_h md,
                                          uct_tl_device_resource_t **devices_p,
                                          unsigned *count_p);

/* Frees `iface` if it fails. */
ucs_status_t uct_monarch_rc_iface_init(uct_monarch_rc_iface_t *iface,
                                       const uct_monarch_rc_path_t *path,
                                       uct_md_h md, uct_worker_h worker,
                                       const uct_iface_params_t *params,
                                       const uct_monarch_rc_config_t *config);

/* Gives the iface a doorbell of its own and no locks. Returns 0 or an errno. */
int uct_monarch_rc_iface_add_thread_domain(uct_monarch_rc_iface_t *iface);

/* Leaves rx.srq NULL if the device has none, or the user wants none. */
ucs_status_t uct_monarch_rc_iface_add_srq(uct_monarch_rc_iface_t *iface);

/* The path has set `sender`, and tx.max_units and tx.queue_units. */
ucs_status_t uct_monarch_rc_iface_start(uct_monarch_rc_iface_t *iface,
                                        const uct_iface_params_t *params,
                                        const uct_monarch_rc_config_t *config);

void uct_monarch_rc_iface_destroy(uct_monarch_iface_t *iface);

/* query.c */

ucs_status_t
uct_monarch_rc_iface_query(uct_iface_h iface, uct_iface_attr_t *attr);

ucs_status_t
uct_monarch_rc_iface_query_v2(uct_iface_h iface, uct_iface_attr_v2_t *attr);

ucs_status_t uct_monarch_rc_iface_get_device_address(uct_iface_h iface,
                                                     uct_device_addr_t *addr);

ucs_status_t
uct_monarch_rc_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr);

int uct_monarch_rc_iface_is_reachable(
        uct_iface_h iface, const uct_iface_is_reachable_params_t *params);

/* vfs.c */

void uct_monarch_rc_iface_vfs_refresh(uct_iface_h iface);

#endif
