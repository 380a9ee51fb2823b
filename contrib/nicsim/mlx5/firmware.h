/* SPDX-License-Identifier: BSD-3-Clause */

/* What the firmware says of itself and of a QP, and what it keeps for one. */

#ifndef NICSIM_MLX5_FIRMWARE_H_
#define NICSIM_MLX5_FIRMWARE_H_

#include "state.h"

bool firmware_is_command(const context_t *context, const uint32_t *in,
                         uint16_t opcode);

int method_devx_command(context_t *context, method_call_t *call);
int method_devx_query(context_t *context, method_call_t *call);
int method_devx_modify(context_t *context, method_call_t *call);

/* The model_t functions of these names. */
void firmware_amend_device(const command_t *command);
int firmware_modify_qp(qp_t *qp, uint32_t state, const command_t *command);

/* Whether it places the data of writes out of order. */
bool firmware_reorders(const qp_t *qp);

#endif
