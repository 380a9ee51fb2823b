/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An RC iface. A path allocates it zeroed and calls init, then creates its two
 * CQs and its SRQ, then calls probe and start. After a failure it calls
 * destroy.
 */

#ifndef UCT_MONARCH_RC_IFACE_H_
#define UCT_MONARCH_RC_IFACE_H_

#include "rc/types.h"

/* iface.c */

ucs_status_t uct_monarch_rc_query_devices(uct_md_h md,
                                          uct_tl_device_resource_t **devices_p,
                                          unsigned *count_p);

/* Frees `iface` if it fails. With tag matching it makes the receive queues. */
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

/*
 * Through libibverbs, from any thread; to the SRQ if `qp` is NULL. Returns 0,
 * and frees the buffer, if it cannot.
 */
int uct_monarch_rc_post_receive(uct_monarch_rc_iface_t *iface,
                                uct_monarch_rc_qp_t *qp, void *message);

void uct_monarch_rc_iface_destroy(uct_monarch_iface_t *iface);

/* probe.c */

/* Whether an RC queue pair can be made on the device. */
int uct_monarch_rc_probe_device(uct_monarch_md_t *md);

/*
 * Finds the inline size and the SGE count that the device allows. Returns a
 * queue pair that has them, for the caller to destroy; or NULL, with errno.
 */
struct ibv_qp *
uct_monarch_rc_probe_queue(uct_monarch_rc_iface_t *iface, unsigned requests);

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

/* progress.c */

ucs_status_t uct_monarch_rc_iface_event_arm(uct_iface_h iface, unsigned events);

/* Asks for attention at a time, by uct_monarch_now. */
void uct_monarch_rc_iface_wake_at(uct_monarch_rc_iface_t *iface, double when);

/* An endpoint is out of credits: its peer is to be probed while that lasts. */
void uct_monarch_rc_iface_watch_starved(uct_monarch_rc_iface_t *iface);

/*
 * UCP signals its wire-up request, and sends no keepalive until the reply. From
 * then on the endpoint is probed, so that a peer that dies first is noticed.
 */
void uct_monarch_rc_ep_watch(uct_monarch_rc_ep_t *ep);

void uct_monarch_rc_iface_on_alarm(uct_monarch_alarm_t *alarm, double now);

/* vfs.c */

void uct_monarch_rc_iface_vfs_refresh(uct_iface_h iface);

static inline size_t
uct_monarch_rc_iface_max_short(const uct_monarch_rc_iface_t *iface)
{
    return ucs_max(iface->tx.max_inline, UCT_MONARCH_RC_MIN_SHORT);
}

/* What a receive buffer holds. */
static inline size_t
uct_monarch_rc_iface_receive_size(const uct_monarch_rc_iface_t *iface)
{
    return uct_monarch_align_up(iface->settings.seg_size,
                                UCT_MONARCH_RC_SEGMENT_UNIT);
}

#endif
