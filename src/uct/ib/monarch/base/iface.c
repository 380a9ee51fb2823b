/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/iface.h"
#include "base/handshake.h"
#include "base/inspect.h"
#include "base/progress.h"
#include "base/quota.h"
#include "device/error.h"
#include "device/notifier.h"
#include "ucx/number.h"

#include <fcntl.h>
#include <limits.h>

/* clang-format off */
ucs_config_field_t uct_monarch_iface_config_table[] = {
  {"", "ALLOC=thp,mmap,heap", NULL,
   offsetof(uct_monarch_iface_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_iface_config_table)},

  {"", "", NULL,
   offsetof(uct_monarch_iface_config_t, port),
   UCS_CONFIG_TYPE_TABLE(uct_monarch_port_config_table)},

  {"TX_SHARE_DOORBELL", "y",
   "Let the small operations of a burst share doorbells, on monarch_x and on the\n"
   "rings of monarch_e. Progress rings for the last of them, or else a timer does.",
   offsetof(uct_monarch_iface_config_t, tx_share_doorbell), UCS_CONFIG_TYPE_BOOL},

  {"RESUME_TIMEOUT", "auto",
   "How long a connection whose retries are exhausted tries to resume before its\n"
   "endpoint fails. 0 turns resume off. 'auto' is 120s in a process that a PMI or\n"
   "PMIx launcher has started, and 3s elsewhere.",
   offsetof(uct_monarch_iface_config_t, resume_timeout), UCT_MONARCH_CONFIG_TYPE_TIME_AUTO},

  {"TX_MAX_BUFS", "inf",
   "Most send buffers of an iface. They also stay within an eighth of the\n"
   "locked-memory limit.",
   offsetof(uct_monarch_iface_config_t, tx_max_bufs), UCS_CONFIG_TYPE_ULUNITS},

  {"TX_BUFS_GROW", "32",
   "Send buffers to add when none is free.",
   offsetof(uct_monarch_iface_config_t, tx_bufs_grow), UCS_CONFIG_TYPE_UINT},

  {"RX_MAX_BUFS", "inf",
   "Most receive buffers of an iface, with those that the user holds. They also\n"
   "stay within three eighths of the locked-memory limit.",
   offsetof(uct_monarch_iface_config_t, rx_max_bufs), UCS_CONFIG_TYPE_ULUNITS},

  {"RX_BUFS_GROW", "64",
   "Receive buffers to add when none is free; a quarter of it on RC without an SRQ.",
   offsetof(uct_monarch_iface_config_t, rx_bufs_grow), UCS_CONFIG_TYPE_UINT},

  {"ABORT_UNHANDLED", "y",
   "End the process if the program's error handler declines a failure, as UCX's\n"
   "own transports do. With 'n' the program goes on, maybe with stale data.",
   offsetof(uct_monarch_iface_config_t, abort_unhandled), UCS_CONFIG_TYPE_BOOL},

  {NULL}
};
/* clang-format on */

static void uct_monarch_iface_close_events(uct_monarch_iface_t *iface)
{
    if (iface->event_set != NULL) {
        ucs_event_set_cleanup(iface->event_set);
    }

    uct_monarch_destroy(iface->port.device, ibv_destroy_comp_channel,
                        iface->channel);
}

static ucs_status_t uct_monarch_iface_open_events(uct_monarch_iface_t *iface)
{
    ucs_status_t status = uct_monarch_notifier_open(iface->port.device);

    if (status != UCS_OK) {
        return status;
    }

    iface->channel = ibv_create_comp_channel(iface->port.device->context);
    if (iface->channel == NULL) {
        return uct_monarch_call_failed(iface->port.device,
                                       "ibv_create_comp_channel");
    }

    if (fcntl(iface->channel->fd, F_SETFL, O_NONBLOCK)) {
        status = uct_monarch_call_failed(iface->port.device,
                                         "making the event descriptor");
    } else {
        status = ucs_event_set_create(&iface->event_set);
    }

    if (status == UCS_OK) {
        status = ucs_event_set_add(iface->event_set,
                                   iface->port.device->notifier.ready_fd, 0,
                                   NULL);
    }

    if (status == UCS_OK) {
        status = ucs_event_set_add(iface->event_set, iface->channel->fd,
                                   UCS_EVENT_SET_EVREAD, NULL);
    }

    if (status != UCS_OK) {
        uct_monarch_iface_close_events(iface);
    }

    return status;
}

static double uct_monarch_keepalive_interval(const uct_iface_params_t *params)
{
    ucs_time_t second = 0;

    /* UCS installs no other way to learn the unit of its clock. */
    ucs_config_sscanf_time_units("1s", &second, NULL);
    return (params->field_mask & UCT_IFACE_PARAM_FIELD_KEEPALIVE_INTERVAL) ?
                   ((double)params->keepalive_interval / (double)second) :
                   INFINITY;
}

/*
 * A launcher ends the job when a rank dies, so waiting costs nothing there.
 * Elsewhere, with the default retries, a killed peer is reported within 12 s.
 */
static void
uct_monarch_iface_set_resume(uct_monarch_iface_t *iface, double timeout)
{
    int is_launched =
            getenv("PMIX_RANK") || getenv("PMI_RANK") || getenv("PMI_PORT");

    iface->resume.timeout = !isnan(timeout) ? timeout : is_launched ? 120 : 3;
    iface->resume.least_wait = !isnan(timeout) ? timeout : 0;
}

static void uct_monarch_iface_on_fatal(uct_monarch_listener_t *listener,
                                       enum ibv_event_type event)
{
    uct_monarch_iface_break(
            ucs_container_of(listener, uct_monarch_iface_t, watcher.listener));
}

ucs_status_t
uct_monarch_iface_init(uct_monarch_iface_t *iface, const uct_iface_ops_t *ops,
                       const uct_iface_internal_ops_t *internal_ops,
                       const uct_monarch_conn_ops_t *conn_ops, uct_md_h md,
                       uct_worker_h worker, const uct_iface_params_t *params,
                       const uct_monarch_iface_config_t *config)
{
    int init_count = 1;
    ucs_status_t status;

    if (!(params->field_mask & UCT_IFACE_PARAM_FIELD_OPEN_MODE) ||
        !(params->open_mode & UCT_IFACE_OPEN_MODE_DEVICE)) {
        ucs_error("monarch opens an iface only on a device");
        return UCS_ERR_UNSUPPORTED;
    }

    if ((!isnan(config->resume_timeout) && (config->resume_timeout != 0) &&
         uct_monarch_bad_interval("RESUME_TIMEOUT", config->resume_timeout,
                                  86400)) ||
        uct_monarch_out_of_range("TX_BUFS_GROW", config->tx_bufs_grow, 1,
                                 65536) ||
        uct_monarch_out_of_range("RX_BUFS_GROW", config->rx_bufs_grow, 1,
                                 65536) ||
        uct_monarch_out_of_range("TX_MAX_BUFS",
                                 ucs_min(config->tx_max_bufs, UINT_MAX), 1,
                                 UINT_MAX) ||
        uct_monarch_out_of_range("RX_MAX_BUFS",
                                 ucs_min(config->rx_max_bufs, UINT_MAX), 8,
                                 UINT_MAX)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_base_iface_t_init(&iface->super, &uct_base_iface_t_class,
                                   &init_count, ops, internal_ops, md, worker,
                                   params, &config->super, NULL,
                                   params->mode.device.dev_name);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_monarch_port_init(&iface->port, &uct_monarch_md(md)->device,
                                   params->mode.device.dev_name, &config->port);
    if (status != UCS_OK) {
        goto err_base;
    }

    status = uct_monarch_iface_open_events(iface);
    if (status != UCS_OK) {
        goto err_port;
    }

    iface->receiver.handlers   = iface->super.am;
    iface->untraced            = &iface->super.super.ops;
    iface->conn_ops            = conn_ops;
    iface->keepalive_interval  = uct_monarch_keepalive_interval(params);
    iface->watcher.listener.cb = uct_monarch_iface_on_fatal;
    iface->report.aborts       = config->abort_unhandled;
    ucs_strncpy_safe(iface->inspect.transport, params->mode.device.tl_name,
                     sizeof(iface->inspect.transport));
    uct_monarch_iface_set_resume(iface, config->resume_timeout);
    pthread_mutex_init(&iface->lock, NULL);
    uct_monarch_quota_init(&iface->quota);
    ucs_list_head_init(&iface->conns);
    ucs_list_head_init(&iface->mailbox);
    ucs_list_head_init(&iface->eps);
    ucs_list_head_init(&iface->scheduler.ready);
    uct_monarch_device_watch(iface->port.device, &iface->watcher);
    uct_monarch_md_hold(uct_monarch_md(md));
    return UCS_OK;

err_port:
    uct_monarch_port_cleanup(&iface->port);
err_base:
    ucs_class_call_cleanup_chain(&uct_base_iface_t_class, iface, -1);
    return status;
}

static void uct_monarch_iface_on_alarm(uct_monarch_alarm_t *alarm)
{
    uct_monarch_iface_t *iface =
            ucs_container_of(alarm, uct_monarch_iface_t, alarm);

    /* Answers that have come are read before their questions are given up. */
    if (iface->control != NULL) {
        uct_monarch_control_progress(iface->control);
    }

    uct_monarch_iface_expire(iface, uct_monarch_now());
}

ucs_status_t uct_monarch_iface_start(uct_monarch_iface_t *iface)
{
    ucs_status_t status = uct_monarch_alarm_init(&iface->alarm, &iface->lock,
                                                 uct_monarch_iface_on_alarm);

    uct_monarch_inspect_add(iface);
    if ((status == UCS_OK) && (iface->control != NULL)) {
        uct_monarch_control_start(iface->control);
    }

    return status;
}

void uct_monarch_iface_stop(uct_monarch_iface_t *iface)
{
    uct_monarch_conn_t *conn, *next;

    uct_monarch_inspect_remove(iface);
    uct_monarch_device_unwatch(iface->port.device, &iface->watcher);
    uct_monarch_share_stop(&iface->share);
    uct_monarch_alarm_stop(&iface->alarm);
    if (iface->handshake != NULL) {
        uct_monarch_control_stop(iface->control);
        uct_monarch_handshake_close(iface);
    }

    ucs_list_for_each_safe(conn, next, &iface->conns, list) {
        iface->conn_ops->destroy(conn);
    }
}

void uct_monarch_iface_cleanup(uct_monarch_iface_t *iface)
{
    uct_monarch_ah_cache_trim(&uct_monarch_iface_md(iface)->ahs, INFINITY);
    uct_monarch_alarm_cleanup(&iface->alarm);
    uct_monarch_pool_cleanup(&iface->receiver.pool);
    pthread_mutex_destroy(&iface->lock);
    uct_monarch_iface_close_events(iface);
    uct_monarch_port_cleanup(&iface->port);
    ucs_class_call_cleanup_chain(&uct_base_iface_t_class, iface, -1);
    ucs_free(iface->trace);
    uct_monarch_md_release(uct_monarch_iface_md(iface));
}

static ucs_status_t
uct_monarch_iface_drop(void *arg, void *data, size_t length, unsigned flags)
{
    return UCS_OK;
}

void uct_monarch_iface_close(uct_monarch_iface_t *iface,
                             void (*destroy)(uct_monarch_iface_t *iface))
{
    unsigned id;

    uct_base_iface_progress_disable(&iface->super.super,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    if (uct_monarch_device_is_inherited(iface->port.device)) {
        return;
    }

    for (id = 0; id < UCT_AM_ID_MAX; ++id) {
        iface->super.am[id].cb = uct_monarch_iface_drop;
    }

    iface->super.err_handler = NULL;
    uct_monarch_iface_enter(iface);
    iface->destroy = destroy;
    uct_monarch_iface_leave(iface);
}

unsigned uct_monarch_iface_max_bufs(size_t size, double part, size_t max)
{
    /* Below this an iface cannot work, and had better fail as it opens. */
    const double least = 16;
    double count = (double)uct_monarch_memlock_limit() * part / (double)size;

    return ucs_min(ucs_max(count, least), (double)ucs_min(max, UINT_MAX));
}

void uct_monarch_iface_query(uct_monarch_iface_t *iface, uct_iface_attr_t *attr)
{
    const uct_monarch_costs_t *costs = iface->costs;
    size_t mtu = uct_monarch_mtu_bytes(iface->port.address.mtu);

    uct_base_iface_query(&iface->super, attr);
    attr->cap.am.align_mtu        = mtu;
    attr->cap.put.align_mtu       = mtu;
    attr->cap.get.align_mtu       = mtu;
    attr->cap.am.opt_zcopy_align  = UCT_MONARCH_CACHE_LINE;
    attr->cap.put.opt_zcopy_align = UCT_MONARCH_CACHE_LINE;
    attr->cap.get.opt_zcopy_align = UCT_MONARCH_CACHE_LINE;
    attr->overhead                = costs->post + costs->doorbell;
    attr->bandwidth.shared        = uct_monarch_port_bandwidth(&iface->port);
    attr->latency =
            ucs_linear_func_make(uct_monarch_port_latency(&iface->port), 0);
    attr->dev_num_paths = iface->port.num_paths;
}

ucs_status_t uct_monarch_iface_query_v2(uct_iface_h iface, size_t max_pieces,
                                        uct_iface_attr_v2_t *attr)
{
    ucs_status_t status = uct_iface_base_query_v2(iface, attr);

    if (attr->field_mask & UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT) {
        attr->max_put_sgl_zcopy_count = max_pieces;
    }

    if (attr->field_mask & UCT_IFACE_ATTR_FIELD_CAP_FLAGS) {
        attr->cap.flags =
                (max_pieces > 0) ? UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY : 0;
    }

    return status;
}

ucs_status_t
uct_monarch_iface_estimate_perf(uct_iface_h tl_iface, uct_perf_attr_t *attr)
{
    const unsigned buffered =
            UCS_BIT(UCT_EP_OP_AM_BCOPY) | UCS_BIT(UCT_EP_OP_PUT_BCOPY) |
            UCS_BIT(UCT_EP_OP_GET_BCOPY) | UCS_BIT(UCT_EP_OP_EAGER_BCOPY);
    const unsigned zero_copy =
            UCS_BIT(UCT_EP_OP_AM_ZCOPY) | UCS_BIT(UCT_EP_OP_PUT_ZCOPY) |
            UCS_BIT(UCT_EP_OP_GET_ZCOPY) | UCS_BIT(UCT_EP_OP_EAGER_ZCOPY) |
            UCS_BIT(UCT_EP_OP_RNDV_ZCOPY);
    const uct_monarch_iface_t *iface = uct_monarch_iface(tl_iface);
    const uct_monarch_costs_t *costs = iface->costs;
    unsigned op = UCS_BIT(UCS_PARAM_VALUE(UCT_PERF_ATTR_FIELD, attr, operation,
                                          OPERATION, UCT_EP_OP_LAST));
    int is_get  = !!(op & (UCS_BIT(UCT_EP_OP_GET_SHORT) |
                          UCS_BIT(UCT_EP_OP_GET_BCOPY) |
                          UCS_BIT(UCT_EP_OP_GET_ZCOPY)));

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD) {
        attr->send_pre_overhead =
                costs->post + ((op & buffered) ? costs->buffer : 0);
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD) {
        attr->send_post_overhead =
                costs->doorbell + ((op & zero_copy) ? costs->complete : 0);
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_RECV_OVERHEAD) {
        attr->recv_overhead = costs->receive;
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_BANDWIDTH) {
        attr->bandwidth = (uct_ppn_bandwidth_t){
                .shared = uct_monarch_port_op_bandwidth(&iface->port, is_get)};
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH) {
        attr->path_bandwidth =
                (uct_ppn_bandwidth_t){.shared = uct_monarch_port_path_bandwidth(
                                              &iface->port, is_get)};
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_LATENCY) {
        attr->latency =
                ucs_linear_func_make(uct_monarch_port_latency(&iface->port), 0);
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_MAX_INFLIGHT_EPS) {
        attr->max_inflight_eps = SIZE_MAX;
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_FLAGS) {
        attr->flags = 0;
    }

    return UCS_OK;
}

int uct_monarch_iface_reach(uct_monarch_iface_t *iface,
                            const uct_monarch_address_t *remote,
                            const uct_iface_is_reachable_params_t *params)
{
    char here[UCT_MONARCH_ADDRESS_TEXT], there[UCT_MONARCH_ADDRESS_TEXT];
    const char *why = uct_monarch_port_reach(&iface->port, remote);

    if ((why == NULL) &&
        (params->field_mask & UCT_IFACE_IS_REACHABLE_FIELD_SCOPE) &&
        (params->scope == UCT_IFACE_REACHABILITY_SCOPE_DEVICE) &&
        !uct_monarch_address_is_same_port(&iface->port.address, remote)) {
        why = "it is another device";
    }

    if (why != NULL) {
        uct_iface_fill_info_str_buf(
                params, "%s (%s) cannot reach %s: %s", iface->port.name,
                uct_monarch_address_str(&iface->port.address, here),
                uct_monarch_address_str(remote, there), why);
    }

    return why == NULL;
}

ucs_status_t uct_monarch_iface_event_fd_get(uct_iface_h iface, int *fd_p)
{
    return ucs_event_set_fd_get(uct_monarch_iface(iface)->event_set, fd_p);
}

void uct_monarch_iface_drain_events(uct_monarch_iface_t *iface,
                                    void (*cb)(uct_monarch_iface_t *iface,
                                               struct ibv_cq *cq))
{
    struct ibv_cq *cq;
    void *context;

    uct_monarch_iface_set_readable(iface, 0);
    while (ibv_get_cq_event(iface->channel, &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
        if (cb != NULL) {
            cb(iface, cq);
        }
    }
}

void uct_monarch_iface_vfs_refresh(uct_monarch_iface_t *iface)
{
    uct_monarch_vfs_add(iface, "waiting_eps", &iface->scheduler.num_waiting,
                        UCS_VFS_TYPE_U32);
    uct_monarch_vfs_add(iface, "connections", &iface->counters.connections,
                        UCS_VFS_TYPE_SIZET);
    uct_monarch_vfs_add(iface, "failures", &iface->counters.failures,
                        UCS_VFS_TYPE_SIZET);
    uct_monarch_vfs_add(iface, "grants", &iface->counters.grants,
                        UCS_VFS_TYPE_SIZET);
    uct_monarch_vfs_add(iface, "evictions", &iface->counters.evictions,
                        UCS_VFS_TYPE_SIZET);
    uct_monarch_vfs_add(iface, "dropped", &iface->counters.dropped,
                        UCS_VFS_TYPE_SIZET);
}
