/* SPDX-License-Identifier: BSD-3-Clause */

/* What one request does at its responder. */

#ifndef NICSIM_EFA_SRD_H_
#define NICSIM_EFA_SRD_H_

#include "state.h"

enum {
    WAIT_FOR_NETWORK = -1, /* as long as it takes */
    WAIT_FOR_ANSWER  = -2  /* until the peer counts as unresponsive */
};

/* Returns a status, or one of the above. */
int srd_execute(qp_t *qp, request_t *request);

/* A domain's address handle with that number or GID, or NULL. */
const ah_t *srd_find_ah(uint32_t pd, uint16_t number);
const ah_t *srd_find_ah_to(uint32_t pd, const uint8_t *gid);

/* Complete a failed QP's receives, and return how many there were. */
unsigned srd_flush_receives(qp_t *qp);

uint32_t srd_posted_receives(const object_t *object);

#endif
