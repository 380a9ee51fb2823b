/* SPDX-License-Identifier: BSD-3-Clause */

/* Send queues: requests are fetched in order, and run and complete in none. */

#ifndef NICSIM_EFA_SQ_H_
#define NICSIM_EFA_SQ_H_

#include "state.h"
#include "../core/trap.h"

/* Of this process's QPs. */
void efa_sq_read_doorbells(void);

/* The handler for a doorbell's page under doorbell=trap. */
void efa_sq_store(uar_t *uar, const store_t *store);

/* See model_t.run_qp. */
bool efa_sq_run(qp_t *qp, unsigned *work_p);

#endif
