/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/queue/ud.h"
#include "device/error.h"

/* From the reset state to one in which it sends and receives. */
static int
uct_monarch_rc_ud_start(const uct_monarch_port_t *port, struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state   = IBV_QPS_INIT,
                               .pkey_index = port->pkey_index,
                               .port_num   = port->num,
                               .qkey       = UCT_MONARCH_RC_UD_QKEY};
    int error;

    error = ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                  IBV_QP_QKEY);
    if (error == 0) {
        attr.qp_state = IBV_QPS_RTR;
        error         = ibv_modify_qp(qp, &attr, IBV_QP_STATE);
    }

    attr.qp_state = IBV_QPS_RTS;
    return (error != 0) ?
                   error :
                   ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

ucs_status_t uct_monarch_rc_ud_create(uct_monarch_iface_t *iface,
                                      struct ibv_qp_init_attr *attr,
                                      struct ibv_qp **qp_p)
{
    uct_monarch_device_t *device = iface->port.device;

    /* The plain domain: this queue pair must not share the iface's doorbell. */
    attr->qp_type = IBV_QPT_UD;
    *qp_p         = ibv_create_qp(uct_monarch_iface_md(iface)->pd, attr);
    if (*qp_p == NULL) {
        return ((errno == EOPNOTSUPP) || (errno == EINVAL)) ?
                       UCS_ERR_UNSUPPORTED :
                       uct_monarch_locking_failed(device, "ibv_create_qp", 0);
    }

    errno = uct_monarch_rc_ud_start(&iface->port, *qp_p);
    return (errno == 0) ?
                   UCS_OK :
                   uct_monarch_call_failed(device, "starting a UD queue pair");
}

int uct_monarch_rc_ud_restart(uct_monarch_iface_t *iface, struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
    int error               = ibv_modify_qp(qp, &attr, IBV_QP_STATE);

    return (error != 0) ? error : uct_monarch_rc_ud_start(&iface->port, qp);
}

const char *uct_monarch_rc_ud_path(uct_monarch_iface_t *iface,
                                   const uct_monarch_address_t *port,
                                   struct ibv_ah_attr *attr)
{
    return uct_monarch_port_path(&iface->port, port, 0, attr);
}
