/* SPDX-License-Identifier: BSD-3-Clause */

/* AWS EFA: no atomics, and RDMA only on some kinds of instance. */

#include "md/efa.h"
#include "device/error.h"

static int uct_monarch_efa_claim(uct_monarch_md_t *md)
{
    struct efadv_device_attr attr;

    if (efadv_query_device(md->device.context, &attr, sizeof(attr)) != 0) {
        return 0;
    }

    /* The driver refuses a region with a right that the device lacks. */
    md->caps.access = IBV_ACCESS_LOCAL_WRITE;
    if (attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ) {
        md->caps.access |= IBV_ACCESS_REMOTE_READ;
    }

#ifdef HAVE_EFA_WRITE
    if (attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE) {
        md->caps.access |= IBV_ACCESS_REMOTE_WRITE;
    }
#endif

    /* Its driver has a peer-memory module of its own, and uses no other. */
    md->caps.mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    if (uct_monarch_md_sysfs_has(md, "module/efa_nv_peermem/version")) {
        md->caps.mem_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    }

    return 1;
}

const uct_monarch_md_vendor_t uct_monarch_md_efa = {
        .claim = uct_monarch_efa_claim};

static int uct_monarch_efa_start_qp(struct ibv_qp *qp,
                                    const uct_monarch_efa_qp_params_t *params)
{
    struct ibv_qp_attr attr = {.qp_state  = IBV_QPS_INIT,
                               .port_num  = params->port_num,
                               .qkey      = params->qkey,
                               .rnr_retry = params->rnr_retry};
    struct efadv_device_attr device;
    int error, mask;

    error = ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                  IBV_QP_QKEY);
    if (error == 0) {
        attr.qp_state = IBV_QPS_RTR;
        error         = ibv_modify_qp(qp, &attr, IBV_QP_STATE);
    }

    if (error == 0) {
        error = efadv_query_device(qp->context, &device, sizeof(device));
    }

    if (error != 0) {
        return error;
    }

    mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
    if (device.device_caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY) {
        mask |= IBV_QP_RNR_RETRY;
    }

    attr.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(qp, &attr, mask);
}

ucs_status_t
uct_monarch_efa_create_qp(uct_monarch_device_t *device,
                          const uct_monarch_efa_qp_params_t *params,
                          struct ibv_qp **qp_p)
{
    struct efadv_qp_init_attr dv_attr = {.driver_qp_type =
                                                 EFADV_QP_DRIVER_TYPE_SRD};
    struct ibv_qp_init_attr_ex attr   = {
              .send_cq    = params->send_cq,
              .recv_cq    = params->recv_cq,
              .cap        = params->cap,
              .qp_type    = IBV_QPT_DRIVER,
              .sq_sig_all = 1,
              .comp_mask  = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
              .pd         = params->pd,
              .send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM};
    ucs_status_t status;
    struct ibv_qp *qp;

    /* libefa would follow the pointer. */
    if (params->pd == NULL) {
        ucs_error("%s: a queue pair needs a protection domain", device->name);
        return UCS_ERR_INVALID_PARAM;
    }

    if (params->access & IBV_ACCESS_REMOTE_READ) {
        attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
    }

    if (params->access & IBV_ACCESS_REMOTE_WRITE) {
        attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE;
    }

    qp = efadv_create_qp_ex(device->context, &attr, &dv_attr, sizeof(dv_attr));
    if (qp == NULL) {
        return uct_monarch_call_failed(device, "efadv_create_qp_ex");
    }

    errno = uct_monarch_efa_start_qp(qp, params);
    if (errno != 0) {
        status = uct_monarch_call_failed(device, "ibv_modify_qp");
        uct_monarch_destroyed(device, "ibv_destroy_qp", ibv_destroy_qp(qp));
        return status;
    }

    *qp_p = qp;
    return UCS_OK;
}
