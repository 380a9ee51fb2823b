/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/iface.h"
#include "base/trace.h"
#include "device/error.h"
#include "srd/channel.h"
#include "srd/conn.h"
#include "srd/ep.h"
#include "srd/flush.h"
#include "srd/handshake.h"
#include "srd/send.h"

#include <limits.h>

#define UCT_MONARCH_SRD_MAX_PIECES 256u

/* Places in the send queue that operations leave to grants. */
#define UCT_MONARCH_SRD_GRANT_RESERVE 16u

static const uct_monarch_costs_t uct_monarch_srd_costs = {.post     = 10e-9,
                                                          .doorbell = 50e-9,
                                                          .buffer   = 3e-9,
                                                          .complete = 10e-9,
                                                          .receive  = 20e-9};

ucs_status_t uct_monarch_srd_query_devices(uct_md_h tl_md,
                                           uct_tl_device_resource_t **devices_p,
                                           unsigned *count_p)
{
    uct_monarch_md_t *md = uct_monarch_md(tl_md);

    return uct_monarch_md_is_efa(md) ?
                   uct_monarch_port_list(&md->device, devices_p, count_p) :
                   UCS_ERR_NO_DEVICE;
}

static void uct_monarch_srd_iface_destroy(uct_monarch_iface_t *base_iface)
{
    uct_monarch_srd_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_srd_iface_t);

    uct_monarch_iface_stop(base_iface);

    /* Before the iface's cleanup destroys the handles that its requests use. */
    uct_monarch_srd_queues_close(iface);
    if (iface->tx.flushes.data != NULL) {
        ucs_mpool_cleanup(&iface->tx.flushes, 0);
    }

    uct_monarch_pool_cleanup(&iface->tx.op_pool);
    uct_monarch_pool_cleanup(&iface->tx.buffers);
    uct_monarch_iface_cleanup(base_iface);
    while (iface->rx.num_spare_held > 0) {
        ucs_free(iface->rx.spare_held[--iface->rx.num_spare_held]);
    }

    ucs_free(iface->tx.ops);
    ucs_free(iface->rx.receives);
    ucs_free(iface->rx.channels);
    ucs_free(iface);
}

static void uct_monarch_srd_iface_close(uct_iface_h iface)
{
    uct_monarch_iface_close(uct_monarch_iface(iface),
                            uct_monarch_srd_iface_destroy);
}

/* Opening adds the data operations, and may choose the other progress. */
static const uct_iface_ops_t uct_monarch_srd_iface_ops = {
        .ep_pending_add           = uct_monarch_ep_pending_add,
        .ep_pending_purge         = uct_monarch_ep_pending_purge,
        .ep_flush                 = uct_monarch_srd_ep_flush,
        .ep_fence                 = uct_monarch_srd_ep_fence,
        .ep_check                 = uct_monarch_srd_ep_check,
        .ep_create                = uct_monarch_srd_ep_create,
        .ep_destroy               = uct_monarch_srd_ep_destroy,
        .iface_flush              = uct_monarch_srd_iface_flush,
        .iface_fence              = uct_monarch_srd_iface_fence,
        .iface_progress_enable    = uct_base_iface_progress_enable,
        .iface_progress_disable   = uct_base_iface_progress_disable,
        .iface_progress           = uct_monarch_srd_progress_verbs,
        .iface_event_fd_get       = uct_monarch_iface_event_fd_get,
        .iface_event_arm          = uct_monarch_srd_iface_event_arm,
        .iface_close              = uct_monarch_srd_iface_close,
        .iface_query              = uct_monarch_srd_iface_query,
        .iface_get_device_address = uct_monarch_srd_iface_get_device_address,
        .iface_get_address        = uct_monarch_srd_iface_get_address,
        .iface_is_reachable       = uct_base_iface_is_reachable};

static ucs_status_t
uct_monarch_srd_ep_connect_to_ep(uct_ep_h ep,
                                 const uct_device_addr_t *device_addr,
                                 const uct_ep_addr_t *ep_addr,
                                 const void *params)
{
    return UCS_ERR_UNSUPPORTED;
}

static const uct_iface_internal_ops_t uct_monarch_srd_internal_ops = {
        .iface_query_v2        = uct_monarch_srd_iface_query_v2,
        .iface_estimate_perf   = uct_monarch_iface_estimate_perf,
        .iface_vfs_refresh     = uct_monarch_srd_iface_vfs_refresh,
        .ep_query              = uct_monarch_ep_query,
        .ep_invalidate         = uct_monarch_ep_invalidate,
        .ep_connect_to_ep_v2   = uct_monarch_srd_ep_connect_to_ep,
        .iface_is_reachable_v2 = uct_monarch_srd_iface_is_reachable,
        .ep_is_connected       = uct_monarch_srd_ep_is_connected,
        .ep_get_device_ep      = uct_monarch_ep_get_device_ep,
        .ep_put_sgl_zcopy      = uct_monarch_srd_put_sgl_zcopy,
        UCT_MONARCH_RELEASE_OPS};

static void uct_monarch_srd_iface_init_state(uct_monarch_srd_iface_t *iface)
{
    iface->super.costs       = &uct_monarch_srd_costs;
    iface->cookie            = uct_monarch_random();
    iface->last_channel      = uct_monarch_random();
    iface->no_ep.has_waiters = 1;

    uct_monarch_queue_init(&iface->tx.batch);
    uct_monarch_queue_init(&iface->tx.deferred);
    ucs_list_head_init(&iface->granting);
}

static ucs_status_t
uct_monarch_srd_iface_add_ops(uct_monarch_srd_iface_t *iface)
{
    unsigned count                   = iface->settings.tx_queue_len;
    uct_monarch_srd_tx_t *tx         = &iface->tx;
    uct_monarch_pool_params_t params = {.name = "monarch operations",
                                        .size = sizeof(uct_monarch_srd_op_t),
                                        .alignment = UCT_MONARCH_CACHE_LINE,
                                        .grow      = count,
                                        .max       = count};
    uct_monarch_buffer_t *buffer;
    uct_monarch_srd_op_t *op;
    ucs_status_t status;
    unsigned id;

    status = uct_monarch_pool_init(&tx->op_pool, &iface->super.super, &params,
                                   count);
    if (status != UCS_OK) {
        return status;
    }

    tx->ops = ucs_calloc(count, sizeof(uct_monarch_srd_op_t *),
                         "monarch_srd_ops");
    for (id = count; id-- > 0;) {
        buffer = uct_monarch_pool_get(&tx->op_pool);
        if ((tx->ops == NULL) || (buffer == NULL)) {
            return UCS_ERR_NO_MEMORY;
        }

        op          = ucs_derived_of(buffer, uct_monarch_srd_op_t);
        *op         = (uct_monarch_srd_op_t){.super = *buffer, .wqe.id = id};
        tx->ops[id] = op;
        uct_monarch_srd_op_release(iface, op);
    }

    /* The gate stays open only while any one operation fits. */
    if (uct_monarch_srd_md(iface)->caps.access & IBV_ACCESS_REMOTE_WRITE) {
        tx->max_pieces = ucs_min(count / 4, UCT_MONARCH_SRD_MAX_PIECES);
    }

    tx->grants_left = ucs_max(count / 8, 1u);
    tx->spare       = (int)count * 3 / 8;
    tx->available -= tx->spare +
                     (int)(ucs_max(tx->max_pieces, 1u) +
                           ucs_min(count / 4, UCT_MONARCH_SRD_GRANT_RESERVE));
    tx->idle_available = tx->available;
    return uct_monarch_heap_pool_init(&tx->flushes, "monarch flushes",
                                      sizeof(uct_monarch_srd_flush_t), 64,
                                      UINT_MAX);
}

static ucs_status_t
uct_monarch_srd_iface_add_buffers(uct_monarch_srd_iface_t *iface,
                                  const uct_iface_params_t *params,
                                  const uct_monarch_iface_config_t *config)
{
    size_t segment                  = iface->settings.seg_size;
    uct_monarch_pool_params_t sends = {
            .name      = "monarch send buffers",
            .size      = UCT_MONARCH_CACHE_LINE + segment,
            .alignment = UCT_MONARCH_CACHE_LINE,
            .grow      = config->tx_bufs_grow,
            .max       = uct_monarch_iface_max_bufs(segment, 1.0 / 8,
                                                    config->tx_max_bufs)};
    uct_monarch_pool_params_t receives = {
            .name = "monarch receive buffers",
            .size = segment,
            .grow = config->rx_bufs_grow,
            .max  = uct_monarch_iface_max_bufs(segment, 3.0 / 8,
                                               config->rx_max_bufs)};
    uct_monarch_srd_rx_t *rx = &iface->rx;
    ucs_status_t status;

    /* Some stay out of the queue, for the user and for messages that wait. */
    rx->max                     = ucs_min(iface->settings.rx_queue_len,
                                          receives.max - (receives.max / 4));
    iface->settings.rx_max_poll = ucs_min(iface->settings.rx_max_poll, rx->max);

    rx->receives =
            ucs_calloc(rx->max, sizeof(*rx->receives), "monarch_srd_receives");
    rx->channels = ucs_calloc(UCT_MONARCH_SRD_NUM_CHANNELS,
                              sizeof(uct_monarch_srd_channel_t *),
                              "monarch_srd_channels");
    if ((rx->receives == NULL) || (rx->channels == NULL)) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_monarch_receiver_init(
            &iface->super.receiver, &iface->super.super, params, receives,
            ucs_min(rx->max, UCT_MONARCH_LEDGER_SLACK));
    return (status != UCS_OK) ?
                   status :
                   uct_monarch_pool_init(&iface->tx.buffers,
                                         &iface->super.super, &sends,
                                         UCT_MONARCH_FIRST_SEND_BUFFERS);
}

static ucs_status_t
uct_monarch_srd_iface_configure(uct_monarch_srd_iface_t *iface,
                                const uct_monarch_srd_config_t *config)
{
    uct_monarch_device_t *device = iface->super.port.device;
    struct efadv_device_attr efa;

    errno = efadv_query_device(device->context, &efa, sizeof(efa));
    if (errno != 0) {
        return uct_monarch_call_failed(device, "efadv_query_device");
    }

    iface->settings    = config->srd;
    iface->tx.max_rdma = efa.max_rdma_size;
    iface->tx.max_inline =
            ucs_min(efa.inline_buf_size, UCT_MONARCH_EFA_MAX_INLINE);
    return uct_monarch_srd_settings_check(&iface->settings, &iface->super.port,
                                          &efa);
}

static ucs_status_t
uct_monarch_srd_iface_start(uct_monarch_srd_iface_t *iface,
                            const uct_iface_params_t *params,
                            const uct_monarch_srd_config_t *config)
{
    uct_monarch_handshake_times_t times = {
            .connect_timeout = config->srd.connect_timeout,
            .probe_interval  = config->srd.probe_interval,
            .probe_timeout   = config->srd.probe_timeout};
    ucs_status_t status = uct_monarch_srd_iface_configure(iface, config);

    if (status == UCS_OK) {
        status = uct_monarch_srd_iface_add_buffers(iface, params,
                                                   &config->super);
    }

    if (status == UCS_OK) {
        status = uct_monarch_srd_iface_add_ops(iface);
    }

    if (status == UCS_OK) {
        status = uct_monarch_handshake_open(
                &iface->super, &uct_monarch_srd_handshake_ops, &times);
    }

    if (status == UCS_OK) {
        iface->has_events =
                uct_monarch_control_has_events(iface->super.control);
        status = uct_monarch_srd_queues_open(iface, config);
    }

    if (status != UCS_OK) {
        return status;
    }

    uct_monarch_srd_add_receives(iface);
    return uct_monarch_iface_start(&iface->super);
}

ucs_status_t uct_monarch_srd_iface_open(uct_md_h md, uct_worker_h worker,
                                        const uct_iface_params_t *params,
                                        const uct_iface_config_t *tl_config,
                                        uct_iface_h *iface_p)
{
    const uct_monarch_srd_config_t *config = (const void *)tl_config;
    uct_iface_ops_t ops                    = uct_monarch_srd_iface_ops;
    uct_monarch_srd_iface_t *iface;
    ucs_status_t status;

    if (!uct_monarch_md_is_efa(uct_monarch_md(md))) {
        return UCS_ERR_UNSUPPORTED;
    }

    iface = ucs_calloc(1, sizeof(*iface), "monarch_e_iface");
    if (iface == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_monarch_srd_set_data_ops(&ops, uct_monarch_md(md)->caps.access);
    status = uct_monarch_iface_init(
            &iface->super, &ops, &uct_monarch_srd_internal_ops,
            &uct_monarch_srd_conn_ops, md, worker, params, &config->super);
    if (status != UCS_OK) {
        ucs_free(iface);
        return status;
    }

    uct_monarch_srd_iface_init_state(iface);
    status = uct_monarch_srd_iface_start(iface, params, config);
    if (status == UCS_OK) {
        status = uct_monarch_trace_start(&iface->super);
    }

    if (status != UCS_OK) {
        uct_monarch_srd_iface_destroy(&iface->super);
        return status;
    }

    if (iface->settings.tx_batch) {
        uct_monarch_srd_batch_begin(iface);
    }

    *iface_p = &iface->super.super.super;
    if (uct_monarch_srd_is_direct(iface)) {
        (*iface_p)->ops.iface_progress = uct_monarch_srd_progress_direct;
    }

    return UCS_OK;
}
