/* SPDX-License-Identifier: BSD-3-Clause */

/* Control calls for CQs, SRQs and address handles. */

#ifndef NICSIM_QUEUES_H_
#define NICSIM_QUEUES_H_

#include "model.h"

int command_create_ah(const command_t *command);
int command_destroy_ah(const command_t *command);
int command_create_cq(const command_t *command);
int command_create_cq_ex(const command_t *command);
int command_destroy_cq(const command_t *command);
int command_create_srq(const command_t *command);
int command_create_xsrq(const command_t *command);
int command_query_srq(const command_t *command);
int command_destroy_srq(const command_t *command);

static inline uint32_t round_up_to_power_of_2(uint32_t value)
{
    return (value <= 1) ? 1 : (2u << (31 - __builtin_clz(value - 1)));
}

#endif
