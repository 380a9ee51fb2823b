/* SPDX-License-Identifier: BSD-3-Clause */

/* Queue pairs: their life and their state machine. */

#ifndef NICSIM_QP_H_
#define NICSIM_QP_H_

#include "model.h"

#define MAX_READ_DEPTH 32
#define PSN_MASK       0xffffff
#define QPN_MASK       0xffffff

/*
 * What the caller of the library asked for, while it creates a QP. A provider
 * tells the kernel only what it rounded that up to.
 */
extern __thread const struct ibv_qp_cap *qp_requested_cap;

qp_t *qp_find(uint32_t qpn);
void qp_release(qp_t *qp);

/* In bytes. */
uint32_t qp_mtu(const qp_t *qp);

/* Move a QP of any process to the error state. */
void qp_fail(qp_t *qp);
void qp_fail_with_event(qp_t *qp, enum ibv_event_type type);

int command_create_qp(const command_t *command);
int command_create_qp_ex(const command_t *command);
int command_modify_qp(const command_t *command);
int command_query_qp(const command_t *command);
int command_destroy_qp(const command_t *command);

#endif
