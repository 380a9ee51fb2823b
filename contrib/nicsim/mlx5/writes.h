/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * RDMA writes on their way from the responder's device to its memory. With
 * delay_writes they are acknowledged first, and land later: in order, unless a
 * relaxed key or adaptive routing lets one overtake those that wait.
 */

#ifndef NICSIM_MLX5_WRITES_H_
#define NICSIM_MLX5_WRITES_H_

#include "wqe.h"

/* `target` is what the key and the address name. */
dma_status_t writes_post(const qp_t *peer, uint32_t key, uint64_t address,
                         const span_t *target, const span_t *payload);

/* Land all that this process has sent to a device, as a read or a CQE does. */
void writes_push(unsigned device);

/*
 * This process's writes so far have left the network, as a completion or a
 * request in strong order shows. Only a relaxed key overtakes them now.
 */
void writes_settle(void);

/* Land those that are due, and return how many that was. */
unsigned writes_run(void);

void writes_forget(void);

#endif
