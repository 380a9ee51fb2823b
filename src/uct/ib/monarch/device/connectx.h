/* SPDX-License-Identifier: BSD-3-Clause */

/* What only a ConnectX has. On any other device most of these do nothing. */

#ifndef UCT_MONARCH_DEVICE_CONNECTX_H_
#define UCT_MONARCH_DEVICE_CONNECTX_H_

#include "device/device.h"

enum {
    UCT_MONARCH_QP_OOO        = UCS_BIT(0), /* if features.has_ooo */
    UCT_MONARCH_QP_NO_SCATTER = UCS_BIT(1)  /* of short messages into a CQE */
};

int uct_monarch_device_is_connectx(const uct_monarch_device_t *device);

/* Sets device->features. */
void uct_monarch_connectx_query(uct_monarch_device_t *device);

/*
 * Whether the firmware claims masked atomics on 32 and 64 bits. A reply of 32
 * bits is big-endian; *is_wide_be_p says whether one of 64 bits is.
 */
int uct_monarch_connectx_has_masked(const uct_monarch_device_t *device,
                                    int *is_wide_be_p);

/* Has a queue pair in RTS send on a link of the bond, from 0. Returns an errno.
 */
int uct_monarch_connectx_set_link(struct ibv_qp *qp, unsigned link);

/* Only on a ConnectX, with the flags above. Returns NULL and sets errno. */
struct ibv_qp *uct_monarch_connectx_create_qp(struct ibv_qp_init_attr_ex *attr,
                                              unsigned flags);

/* On any device: a CQ with entries of 64 bytes, despite MLX5_CQE_SIZE. */
struct ibv_cq_ex *
uct_monarch_connectx_create_cq(struct ibv_context *context,
                               struct ibv_cq_init_attr_ex *attr);

#endif
