/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing CQEs, and the events that they cause. */

#ifndef NICSIM_MLX5_CQ_H_
#define NICSIM_MLX5_CQ_H_

#include "state.h"
#include "../core/dma.h"

#define CQE_SOLICITED 0x2

/* A CQE of 64 bytes is the second half. */
typedef struct {
    uint8_t data[64];
    union {
        struct mlx5_cqe64 fields;
        struct mlx5_err_cqe error;
    };
} cqe_t;

int cq_create(cq_t *cq, const command_t *command);

/* Put a payload into the CQE itself, if it fits, and say so in the CQE. */
bool cq_scatter_target(const cq_t *cq, cqe_t *cqe, uint64_t length,
                       span_t *target);

/*
 * Fills in the opcode and the owner bit, and what says whose CQE it is. What
 * the caller has staged in the journal is committed with the CQE.
 */
void cq_push(cq_t *cq, const qp_t *qp, cqe_t *cqe, uint8_t opcode);

/* The same for an error, from a CQE that has only its WQE's fields set. */
void cq_push_error(cq_t *cq, const qp_t *qp, cqe_t *cqe, uint8_t opcode,
                   uint8_t syndrome);

/* The doorbell record asks for an event, and the model has not taken that. */
bool cq_has_arm_request(const cq_t *cq);
void cq_take_arm_request(cq_t *cq);

/* Send the event, if one is due. */
bool cq_notify(cq_t *cq);

#endif
