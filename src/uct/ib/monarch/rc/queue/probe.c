/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/queue/probe.h"
#include "device/error.h"
#include "rc/queue/qp.h"

int uct_monarch_rc_probe_device(uct_monarch_md_t *md)
{
    struct ibv_qp_init_attr attr = {.cap     = {1, 1, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp            = NULL;
    int error;

    if (md->has_rc != 0) {
        return md->has_rc > 0;
    }

    attr.send_cq = ibv_create_cq(md->device.context, 1, NULL, NULL, 0);
    attr.recv_cq = attr.send_cq;
    if (attr.send_cq != NULL) {
        qp = ibv_create_qp(md->pd, &attr);
    }

    error = errno;
    if (qp != NULL) {
        ibv_destroy_qp(qp);
    }

    if (attr.send_cq != NULL) {
        ibv_destroy_cq(attr.send_cq);
    }

    /* Under a low limit the device is listed, so that opening it can say so. */
    md->has_rc = ((qp != NULL) || (((error == ENOMEM) || (error == EPERM)) &&
                                   (uct_monarch_memlock_limit() < UCS_MBYTE))) ?
                         1 :
                         -1;
    if (md->has_rc < 0) {
        ucs_debug("%s: no RC queue pair: %s", md->device.name, strerror(error));
    }

    return md->has_rc > 0;
}

static int uct_monarch_rc_probe_works(uct_monarch_rc_iface_t *iface)
{
    struct ibv_qp_cap cap = iface->tx.cap;
    struct ibv_qp *qp     = uct_monarch_rc_qp_create(iface, &cap, 0, NULL);

    if (qp != NULL) {
        ibv_destroy_qp(qp);
    }

    return qp != NULL;
}

/* Raises a field of tx.cap from a value that works, at most to `wanted`. */
static void uct_monarch_rc_probe_raise(uct_monarch_rc_iface_t *iface,
                                       uint32_t *field, uint32_t wanted)
{
    uint32_t good = *field, bad = wanted + 1;

    for (*field = wanted; good + 1 < bad; *field = (good + bad) / 2) {
        if (uct_monarch_rc_probe_works(iface)) {
            good = *field;
        } else {
            bad = *field;
        }
    }

    *field = good;
}

struct ibv_qp *
uct_monarch_rc_probe_queue(uct_monarch_rc_iface_t *iface, unsigned requests)
{
    const struct ibv_device_attr *attr = &iface->super.port.device->attr;
    struct ibv_qp_cap *ask             = &iface->tx.cap;
    struct ibv_qp_cap wanted           = {
                      .max_send_wr     = requests,
                      .max_send_sge    = ucs_min(iface->settings.tx_min_sge,
                                                 (unsigned)attr->max_sge),
                      .max_inline_data = iface->settings.tx_min_inline};
    struct ibv_qp_cap got = wanted;
    struct ibv_qp *qp;

    *ask = wanted;
    qp   = uct_monarch_rc_qp_create(iface, &got, 0, NULL);
    if (qp == NULL) {
        ask->max_send_sge    = 1;
        ask->max_inline_data = 0;
        if (!uct_monarch_rc_probe_works(iface)) {
            return NULL;
        }

        uct_monarch_rc_probe_raise(iface, &ask->max_send_sge,
                                   wanted.max_send_sge);
        uct_monarch_rc_probe_raise(iface, &ask->max_inline_data,
                                   wanted.max_inline_data);
        got = *ask;
        qp  = uct_monarch_rc_qp_create(iface, &got, 0, NULL);
    }

    /* libmlx5 answers the query on any device. */
    if ((qp == NULL) || ibv_query_ece(qp, &iface->ece) ||
        ibv_set_ece(qp, &iface->ece)) {
        iface->ece = (struct ibv_ece){0};
    }

    /* Providers round up, some beyond what their device then takes. */
    iface->tx.max_inline =
            ucs_min(ask->max_inline_data, iface->settings.seg_size);
    iface->tx.max_iov = ask->max_send_sge;
    iface->tx.max_read_iov =
            (attr->max_sge_rd > 0) ?
                    ucs_min(ask->max_send_sge, (unsigned)attr->max_sge_rd) :
                    1;
    return qp;
}
