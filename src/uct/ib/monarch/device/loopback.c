/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/loopback.h"
#include "device/port.h"

#include <sched.h>

/* Returns 0 or an errno. */
static int uct_monarch_loopback_path(uct_monarch_device_t *device,
                                     struct ibv_qp_attr *attr)
{
    const uct_monarch_port_config_t config = {.gid_index     = UCS_ULUNITS_AUTO,
                                              .sl            = UCS_ULUNITS_AUTO,
                                              .traffic_class = UCS_ULUNITS_AUTO,
                                              .hop_limit     = 1,
                                              .pkey      = UCS_HEXUNITS_AUTO,
                                              .num_paths = 1};
    uct_tl_device_resource_t *ports;
    uct_monarch_port_t port;
    int error = ENETDOWN;
    unsigned count;

    if (uct_monarch_port_list(device, &ports, &count) != UCS_OK) {
        return ENOMEM;
    }

    if ((count > 0) && (uct_monarch_port_init(&port, device, ports->name,
                                              &config) == UCS_OK)) {
        if (!uct_monarch_port_path(&port, &port.address, 0, &attr->ah_attr)) {
            error = 0;
        }

        attr->port_num   = port.num;
        attr->pkey_index = port.pkey_index;
        attr->path_mtu   = port.address.mtu;
        uct_monarch_port_cleanup(&port);
    }

    ucs_free(ports);
    return error;
}

int uct_monarch_loopback_connect(uct_monarch_device_t *device,
                                 struct ibv_qp *qp)
{
    static const int masks[] = {
            [IBV_QPS_INIT] =
                    IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
            [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                            IBV_QP_MIN_RNR_TIMER,
            [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
    struct ibv_qp_attr attr = {.dest_qp_num = qp->qp_num};
    int error               = uct_monarch_loopback_path(device, &attr);

    for (attr.qp_state = IBV_QPS_INIT;
         (attr.qp_state <= IBV_QPS_RTS) && (error == 0); ++attr.qp_state) {
        error = ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]);
    }

    return error;
}

int uct_monarch_loopback_wait(const uct_monarch_device_t *device,
                              struct ibv_qp *qp)
{
    double deadline = uct_monarch_now() + UCT_MONARCH_LOOPBACK_TIMEOUT;
    struct ibv_wc wc;
    int count;

    while ((count = ibv_poll_cq(qp->send_cq, 1, &wc)) == 0) {
        if (uct_monarch_now() > deadline) {
            return ETIMEDOUT;
        }

        sched_yield();
    }

    if ((count > 0) && (wc.status != IBV_WC_SUCCESS)) {
        ucs_diag("%s: a request to itself failed: %s, vendor code 0x%x",
                 device->name, ibv_wc_status_str(wc.status), wc.vendor_err);
    }

    return ((count > 0) && (wc.status == IBV_WC_SUCCESS)) ? 0 : EIO;
}
