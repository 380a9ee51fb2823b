/* SPDX-License-Identifier: BSD-3-Clause */

#include "loopback.h"
#include "device/address.h"

#include <endian.h>
#include <sched.h>

/* Seconds: longer than the NIC retries, since its failure tells more. */
#define LOOPBACK_TIME_LIMIT 20.0

static ucs_status_t
loopback_on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ((loopback_t *)arg)->failure = status;
    return UCS_OK;
}

static ucs_status_t loopback_on_eager(void *arg, void *data, size_t length,
                                      unsigned flags, uct_tag_t tag,
                                      uint64_t imm, void **context)
{
    ++((loopback_t *)arg)->unexpected;
    return UCS_OK;
}

static ucs_status_t loopback_on_rndv(void *arg, unsigned flags, uint64_t tag,
                                     const void *header, unsigned header_length,
                                     uint64_t address, size_t length,
                                     const void *rkey)
{
    ++((loopback_t *)arg)->unexpected;
    return UCS_OK;
}

static ucs_status_t loopback_query(loopback_t *loop)
{
    uct_iface_attr_v2_t more = {
            .field_mask = UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT};
    ucs_status_t status = uct_iface_query(loop->iface, &loop->attr);

    if ((status == UCS_OK) && (UCT_API >= UCT_VERSION(1, 22))) {
        status =
                loopback_internal_ops(loop)->iface_query_v2(loop->iface, &more);
    }

    loop->max_list = more.max_put_sgl_zcopy_count;
    if (loop->max_list > 0) {
        loop->attr.cap.flags |= LOOPBACK_FLAG_PUT_LIST;
    }

    return status;
}

static ucs_status_t
loopback_open_iface(loopback_t *loop, const char *transport, const char *port)
{
    uct_iface_params_t params = {.field_mask =
                                         UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                         UCT_IFACE_PARAM_FIELD_DEVICE |
                                         UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                                         UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG |
                                         UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB |
                                         UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG |
                                         UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB |
                                         UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG,
                                 .open_mode       = UCT_IFACE_OPEN_MODE_DEVICE,
                                 .mode.device     = {transport, port},
                                 .err_handler     = loopback_on_error,
                                 .err_handler_arg = loop,
                                 .eager_cb        = loopback_on_eager,
                                 .eager_arg       = loop,
                                 .rndv_cb         = loopback_on_rndv,
                                 .rndv_arg        = loop};
    uct_iface_config_t *config;
    ucs_status_t status;

    status = uct_md_iface_config_read(loop->md, transport, NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_iface_open(loop->md, loop->worker, &params, config,
                            &loop->iface);
    uct_config_release(config);
    if (status != UCS_OK) {
        return status;
    }

    uct_iface_progress_enable(loop->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    return loopback_query(loop);
}

ucs_status_t loopback_open(loopback_t *loop, uct_md_h md, const char *transport,
                           const char *port)
{
    ucs_status_t status;

    *loop = (loopback_t){.md = md};
    status =
            ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &loop->async);
    if (status == UCS_OK) {
        status = uct_worker_create(loop->async, UCS_THREAD_MODE_SINGLE,
                                   &loop->worker);
    }

    if (status == UCS_OK) {
        status = loopback_open_iface(loop, transport, port);
    }

    if (status != UCS_OK) {
        loopback_close(loop);
    }

    return status;
}

void loopback_close(loopback_t *loop)
{
    if (loop->iface != NULL) {
        uct_iface_close(loop->iface);
    }

    if (loop->worker != NULL) {
        uct_worker_destroy(loop->worker);
    }

    if (loop->async != NULL) {
        ucs_async_context_destroy(loop->async);
    }
}

static ucs_status_t loopback_join(const loopback_t *loop, uct_ep_h ep,
                                  const uct_device_addr_t *device, uct_ep_h to)
{
    uct_ep_addr_t *address = alloca(loop->attr.ep_addr_len);
    ucs_status_t status    = uct_ep_get_address(to, address);

    return (status != UCS_OK) ? status :
                                uct_ep_connect_to_ep(ep, device, address);
}

int loopback_is_limited_member(const loopback_t *loop)
{
    void *device = alloca(loop->attr.device_addr_len);

    /* Only RC has partitions, and its device address starts with the port's. */
    return (loop->attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP) &&
           (uct_iface_get_device_address(loop->iface, device) == UCS_OK) &&
           !(le16toh(((const uct_monarch_address_t *)device)->pkey) & 0x8000);
}

ucs_status_t loopback_connect(loopback_t *loop, uint64_t mode)
{
    uct_device_addr_t *device = alloca(loop->attr.device_addr_len);
    uct_iface_addr_t *iface   = alloca(loop->attr.iface_addr_len);
    uct_ep_params_t params    = {.field_mask = UCT_EP_PARAM_FIELD_IFACE,
                                 .iface      = loop->iface,
                                 .dev_addr   = device,
                                 .iface_addr = iface};
    ucs_status_t status;

    loop->failure = UCS_OK;
    if ((uct_iface_get_device_address(loop->iface, device) != UCS_OK) ||
        (uct_iface_get_address(loop->iface, iface) != UCS_OK) ||
        !uct_iface_is_reachable(loop->iface, device, iface)) {
        return UCS_ERR_UNREACHABLE;
    }

    if (mode == UCT_IFACE_FLAG_CONNECT_TO_IFACE) {
        params.field_mask |=
                UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
        return uct_ep_create(&params, &loop->ep);
    }

    status = uct_ep_create(&params, &loop->ep);
    if (status == UCS_OK) {
        status = uct_ep_create(&params, &loop->other_ep);
    }

    if (status == UCS_OK) {
        status = loopback_join(loop, loop->ep, device, loop->other_ep);
    }

    return (status != UCS_OK) ?
                   status :
                   loopback_join(loop, loop->other_ep, device, loop->ep);
}

static void loopback_drop_pending(uct_pending_req_t *request, void *arg)
{
}

void loopback_disconnect(loopback_t *loop)
{
    if (loop->ep != NULL) {
        uct_ep_pending_purge(loop->ep, loopback_drop_pending, NULL);
        uct_ep_destroy(loop->ep);
    }

    if (loop->other_ep != NULL) {
        uct_ep_destroy(loop->other_ep);
    }

    loop->ep       = NULL;
    loop->other_ep = NULL;
}

void loopback_start_clock(loopback_t *loop)
{
    loop->deadline = uct_monarch_now() + LOOPBACK_TIME_LIMIT;
}

ucs_status_t loopback_progress(loopback_t *loop)
{
    /* The async thread, or a software device, may need this processor. */
    if (uct_worker_progress(loop->worker) == 0) {
        sched_yield();
    }

    if (loop->failure != UCS_OK) {
        return loop->failure;
    }

    return (uct_monarch_now() < loop->deadline) ? UCS_OK : UCS_ERR_TIMED_OUT;
}

ucs_status_t loopback_flush(loopback_t *loop, unsigned flags)
{
    ucs_status_t status;

    do {
        status = uct_ep_flush(loop->ep, flags, NULL);
        if ((status != UCS_INPROGRESS) && (status != UCS_ERR_NO_RESOURCE)) {
            return status;
        }

        status = loopback_progress(loop);
    } while (status == UCS_OK);

    return status;
}
