/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/uct/iface.h"
#include "base/trace.h"
#include "device/error.h"
#include "rc/conn/conn.h"
#include "rc/conn/credits.h"
#include "rc/conn/handshake.h"
#include "rc/conn/options.h"
#include "rc/conn/pair.h"
#include "rc/queue/probe.h"
#include "rc/uct/ep.h"
#include "rc/uct/progress.h"
#include "rc/uct/split.h"

#include <limits.h>

/* Without an SRQ, the receive CQ bounds the number of connections. */
#define UCT_MONARCH_RC_OWN_QUEUES_CQ 16383

#define UCT_MONARCH_RC_OPS_GROW 128

ucs_status_t uct_monarch_rc_query_devices(uct_md_h tl_md,
                                          uct_tl_device_resource_t **devices_p,
                                          unsigned *count_p)
{
    uct_monarch_md_t *md = uct_monarch_md(tl_md);

    return uct_monarch_rc_probe_device(md) ?
                   uct_monarch_port_list(&md->device, devices_p, count_p) :
                   UCS_ERR_NO_DEVICE;
}

void uct_monarch_rc_iface_destroy(uct_monarch_iface_t *base_iface)
{
    uct_monarch_rc_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_rc_iface_t);
    uct_monarch_device_t *device = base_iface->port.device;

    /* The queues that connections share go too, so nothing needs to drain. */
    uct_monarch_iface_stop(base_iface);
    uct_monarch_rc_flush_region_close(iface);
    uct_monarch_destroy(device, ibv_destroy_srq, iface->rx.srq);
    uct_monarch_destroy(device, ibv_destroy_cq, iface->rx.cq);
    uct_monarch_destroy(device, ibv_destroy_cq, iface->tx.cq);
    if (iface->td != NULL) {
        uct_monarch_destroy(device, ibv_dealloc_pd, iface->pd);
        uct_monarch_destroy(device, ibv_dealloc_td, iface->td);
    }

    iface->path->cleanup(iface);

    uct_monarch_pool_cleanup(&iface->tx.ops);
    uct_monarch_pool_cleanup(&iface->tx.buffers);
    uct_monarch_iface_cleanup(base_iface);
    ucs_free(iface);
}

static void uct_monarch_rc_iface_close(uct_iface_h iface)
{
    uct_monarch_iface_close(uct_monarch_iface(iface),
                            uct_monarch_rc_iface_destroy);
}

/* The path adds the data operations and progress. */
static const uct_iface_ops_t uct_monarch_rc_iface_ops = {
        .ep_pending_add           = uct_monarch_ep_pending_add,
        .ep_pending_purge         = uct_monarch_ep_pending_purge,
        .ep_flush                 = uct_monarch_rc_ep_flush,
        .ep_fence                 = uct_monarch_rc_ep_fence,
        .ep_check                 = uct_monarch_rc_ep_check,
        .ep_create                = uct_monarch_rc_ep_create,
        .ep_destroy               = uct_monarch_rc_ep_destroy,
        .ep_get_address           = uct_monarch_rc_ep_get_address,
        .ep_connect_to_ep         = uct_base_ep_connect_to_ep,
        .iface_flush              = uct_monarch_rc_iface_flush,
        .iface_fence              = uct_monarch_rc_iface_fence,
        .iface_progress_enable    = uct_base_iface_progress_enable,
        .iface_progress_disable   = uct_base_iface_progress_disable,
        .iface_event_fd_get       = uct_monarch_iface_event_fd_get,
        .iface_event_arm          = uct_monarch_rc_iface_event_arm,
        .iface_close              = uct_monarch_rc_iface_close,
        .iface_query              = uct_monarch_rc_iface_query,
        .iface_get_device_address = uct_monarch_rc_iface_get_device_address,
        .iface_get_address        = uct_monarch_rc_iface_get_address,
        .iface_is_reachable       = uct_base_iface_is_reachable};

static const uct_iface_internal_ops_t uct_monarch_rc_internal_ops = {
        .iface_query_v2        = uct_monarch_rc_iface_query_v2,
        .iface_estimate_perf   = uct_monarch_iface_estimate_perf,
        .iface_vfs_refresh     = uct_monarch_rc_iface_vfs_refresh,
        .ep_query              = uct_monarch_ep_query,
        .ep_invalidate         = uct_monarch_ep_invalidate,
        .ep_connect_to_ep_v2   = uct_monarch_rc_ep_connect,
        .iface_is_reachable_v2 = uct_monarch_rc_iface_is_reachable,
        .ep_is_connected       = uct_monarch_rc_ep_is_connected,
        .ep_get_device_ep      = uct_monarch_ep_get_device_ep,
        .ep_put_sgl_zcopy      = uct_monarch_rc_ep_put_list,
        UCT_MONARCH_RELEASE_OPS};

static unsigned
uct_monarch_rc_iface_max_receive_buffers(const uct_monarch_rc_iface_t *iface,
                                         const uct_monarch_rc_config_t *config)
{
    return uct_monarch_iface_max_bufs(uct_monarch_rc_iface_receive_size(iface),
                                      3.0 / 8, config->super.rx_max_bufs);
}

ucs_status_t uct_monarch_rc_iface_init(uct_monarch_rc_iface_t *iface,
                                       const uct_monarch_rc_path_t *path,
                                       uct_md_h tl_md, uct_worker_h worker,
                                       const uct_iface_params_t *params,
                                       const uct_monarch_rc_config_t *config)
{
    uct_monarch_md_t *md = uct_monarch_md(tl_md);
    uct_iface_ops_t ops  = uct_monarch_rc_iface_ops;
    unsigned max_buffers;
    ucs_status_t status;

    ops.iface_progress = path->progress;
    iface->settings    = config->rc;
    status = uct_monarch_rc_settings_check(&iface->settings, &md->device);

    if (status == UCS_OK) {
        status = uct_monarch_iface_init(&iface->super, &ops,
                                        &uct_monarch_rc_internal_ops,
                                        &uct_monarch_rc_conn_ops, tl_md, worker,
                                        params, &config->super);
    }

    if (status != UCS_OK) {
        ucs_free(iface);
        return status;
    }

    /* Some buffers stay out of the queue, for the user to hold. */
    max_buffers   = uct_monarch_rc_iface_max_receive_buffers(iface, config);
    iface->rx.max = ucs_min(iface->settings.rx_queue_len,
                            max_buffers - (max_buffers / 4));
    iface->rx.cq_size =
            ucs_max(iface->settings.rx_queue_len,
                    (unsigned)ucs_min(md->device.attr.max_cqe,
                                      UCT_MONARCH_RC_OWN_QUEUES_CQ));

    iface->path         = path;
    iface->pd           = md->pd;
    iface->cookie       = uct_monarch_random();
    iface->has_atomics  = (md->device.attr.atomic_cap != IBV_ATOMIC_NONE);
    iface->tx.max_zcopy = ucs_min(iface->super.port.attr.max_msg_sz, INT32_MAX);
    iface->wants_alignment =
            !!(params->field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT);
    uct_monarch_share_restart(&iface->super.share);
    if (iface->settings.tx_batch) {
        iface->batch.moderates = UINT_MAX;
        uct_monarch_share_begin_batch(&iface->super.share);
    }

    uct_monarch_queue_init(&iface->tx.completed);
    ucs_list_head_init(&iface->active);
    ucs_list_head_init(&iface->dirty);
    ucs_list_head_init(&iface->readers);
    ucs_list_head_init(&iface->blocked);
    return UCS_OK;
}

int uct_monarch_rc_iface_add_thread_domain(uct_monarch_rc_iface_t *iface)
{
    struct ibv_context *context             = iface->super.port.device->context;
    struct ibv_parent_domain_init_attr attr = {.pd = iface->pd};
    struct ibv_td_init_attr td_attr         = {0};
    struct ibv_pd *parent;
    int error;

    attr.td = ibv_alloc_td(context, &td_attr);
    if (attr.td == NULL) {
        return (errno != 0) ? errno : EIO;
    }

    parent = ibv_alloc_parent_domain(context, &attr);
    if (parent == NULL) {
        error = (errno != 0) ? errno : EIO;
        ibv_dealloc_td(attr.td);
        return error;
    }

    iface->td = attr.td;
    iface->pd = parent;
    return 0;
}

ucs_status_t uct_monarch_rc_iface_add_srq(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_device_t *device  = iface->super.port.device;
    struct ibv_srq_init_attr attr = {
            .srq_context = &iface->super.watcher.listener,
            .attr        = {.max_wr  = ucs_min(iface->rx.max,
                                               (unsigned)device->attr.max_srq_wr),
                            .max_sge = 1}};
    unsigned size = attr.attr.max_wr;

    if ((iface->settings.srq_enable == UCS_NO) || (iface->tags != NULL)) {
        return UCS_OK;
    }

    if ((device->attr.max_srq > 0) && (size > 0)) {
        iface->rx.srq = ibv_create_srq(iface->pd, &attr);
        if (iface->rx.srq != NULL) {
            iface->rx.max     = size;
            iface->rx.cq_size = size;
            return UCS_OK;
        } else if (errno != EOPNOTSUPP) {
            return uct_monarch_locking_failed(device, "ibv_create_srq", 0);
        }
    }

    return (iface->settings.srq_enable == UCS_TRY) ?
                   UCS_OK :
                   uct_monarch_bad_setting("SRQ_ENABLE",
                                           "=yes, but %s has no SRQ; allowed "
                                           "are try, no",
                                           device->name);
}

/* Sets the counters behind the one test that each operation makes. */
static ucs_status_t
uct_monarch_rc_iface_set_limits(uct_monarch_rc_iface_t *iface)
{
    const uct_monarch_rc_settings_t *settings = &iface->settings;
    int max_units                             = iface->tx.max_units;
    int margin  = max_units + UCT_MONARCH_RC_QP_RESERVE;
    int cq_size = settings->tx_cq_len - 1; /* providers add one and round up */
    int room, moderation;

    if (uct_monarch_out_of_range("TX_QUEUE_LEN", iface->tx.queue_units, margin,
                                 INT16_MAX / 2 + 1)) {
        return UCS_ERR_INVALID_PARAM;
    }

    room = iface->tx.queue_units - margin;
    if (settings->tx_max_wr <= (size_t)room) {
        room                  = settings->tx_max_wr - 1;
        iface->tx.queue_units = room + margin;
    }

    /* A queue must not fill up with requests that never complete. */
    moderation               = ucs_min(ucs_min((int)settings->tx_cq_moderation,
                                               (int)iface->tx.queue_units / 2),
                                       room + 1 - max_units);
    iface->tx.max_unsignaled = ucs_max(moderation, 1) - 1;

    iface->tx.cq_empty     = cq_size - max_units - ucs_min(cq_size / 4, 64);
    iface->tx.cq_reserve   = cq_size - iface->tx.cq_empty;
    iface->tx.cq_low       = ucs_max(cq_size / 4, max_units);
    iface->tx.cq_available = iface->tx.cq_empty;

    /*
     * Two lists fit into a queue, so that one is sent while the next is posted.
     * Unsignalled requests leave about cq_low of the CQ, so they need no
     * signal.
     */
    iface->tx.max_list = ucs_min(ucs_max((room + 1) / 2, 1),
                                 iface->tx.cq_low - max_units + 1);
    iface->tx.max_list = ucs_min(iface->tx.max_list, iface->path->max_list);
    return UCS_OK;
}

static ucs_status_t
uct_monarch_rc_iface_add_pools(uct_monarch_rc_iface_t *iface,
                               const uct_iface_params_t *params,
                               const uct_monarch_rc_config_t *config,
                               unsigned receives)
{
    const size_t head               = sizeof(uct_monarch_rc_op_t);
    uct_base_iface_t *owner         = &iface->super.super;
    uct_monarch_pool_params_t ops   = {.name = "monarch operations",
                                       .size = head +
                                               ucs_max(iface->settings.max_am_hdr,
                                                       UCT_MONARCH_RC_MIN_SHORT),
                                       .alignment = UCT_MONARCH_CACHE_LINE,
                                       .grow      = UCT_MONARCH_RC_OPS_GROW,
                                       .max       = UINT_MAX};
    uct_monarch_pool_params_t sends = {
            .name      = "monarch send buffers",
            .size      = head + iface->settings.seg_size,
            .alignment = UCT_MONARCH_CACHE_LINE,
            .grow      = config->super.tx_bufs_grow,
            .max = uct_monarch_iface_max_bufs(iface->settings.seg_size, 1.0 / 8,
                                              config->super.tx_max_bufs)};
    uct_monarch_pool_params_t messages = {
            .name = "monarch receive buffers",
            .size = uct_monarch_rc_iface_receive_size(iface),
            .grow = config->super.rx_bufs_grow,
            .max  = uct_monarch_rc_iface_max_receive_buffers(iface, config)};
    ucs_status_t status;

    UCS_STATIC_ASSERT(sizeof(uct_monarch_rc_op_t) == UCT_MONARCH_CACHE_LINE);

    /* Without an SRQ, a connection begins with only a few buffers. */
    if (receives == 0) {
        messages.grow = ucs_div_round_up(messages.grow, 4);
    }

    /* One more for the path, whose SRQ may keep an entry back. */
    status = uct_monarch_receiver_init(&iface->super.receiver, owner, params,
                                       messages, receives + 1);

    /*
     * What the user has held and what a window has grown by does not come back,
     * so each gets a quarter, and new connections the rest.
     */
    if (receives == 0) {
        iface->super.receiver.allowance = messages.max / 4;
        iface->rx.max = ucs_min(iface->rx.max, messages.max / 4);
    }

    if (status == UCS_OK) {
        status = uct_monarch_pool_init(&iface->tx.buffers, owner, &sends,
                                       UCT_MONARCH_FIRST_SEND_BUFFERS);
    }

    if (status == UCS_OK) {
        status = uct_monarch_pool_init(&iface->tx.ops, owner, &ops, ops.grow);
    }

    if (status == UCS_OK) {
        iface->tx.sink =
                uct_monarch_rc_op_of(uct_monarch_pool_get(&iface->tx.ops));
    }

    return status;
}

static void uct_monarch_rc_iface_set_data_ops(uct_monarch_rc_iface_t *iface)
{
    uct_iface_ops_t *ops = &iface->super.super.super.ops;

    iface->sender->set_ops(ops);
    if (iface->has_masked) {
        iface->sender->set_masked_ops(ops);
    }

    if (iface->settings.split_reads) {
        uct_monarch_rc_split_set_ops(ops);
    }
}

ucs_status_t uct_monarch_rc_iface_start(uct_monarch_rc_iface_t *iface,
                                        const uct_iface_params_t *params,
                                        const uct_monarch_rc_config_t *config)
{
    unsigned receives =
            (iface->rx.srq == NULL) ?
                    0 :
                    ucs_min(iface->rx.max, UCT_MONARCH_RC_FIRST_RECEIVES);
    ucs_status_t status;

    uct_monarch_rc_iface_set_data_ops(iface);

    status = uct_monarch_rc_iface_set_limits(iface);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_monarch_rc_iface_add_pools(iface, params, config, receives);
    if (status != UCS_OK) {
        return status;
    }

    if (iface->path->start != NULL) {
        iface->path->start(iface);
    }

    status = uct_monarch_trace_start(&iface->super);
    if (status != UCS_OK) {
        return status;
    }

    if (receives > 0) {
        iface->rx.posted = iface->path->post_receives(iface, NULL, receives);
        if (iface->rx.posted == 0) {
            return uct_monarch_call_failed(iface->super.port.device,
                                           "posting receives");
        }
    }

    status = uct_monarch_rc_handshake_open(iface);
    if (status == UCS_OK) {
        status = uct_monarch_rc_flush_region_open(iface);
    }

    if (status == UCS_OK) {
        status = uct_monarch_rc_options_init(iface);
    }

    return (status != UCS_OK) ? status : uct_monarch_iface_start(&iface->super);
}
