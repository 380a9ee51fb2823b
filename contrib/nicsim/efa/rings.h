/* SPDX-License-Identifier: BSD-3-Clause */

/* EFA's driver owns the rings, and libefa maps them from the device's file. */

#ifndef NICSIM_EFA_RINGS_H_
#define NICSIM_EFA_RINGS_H_

#include "state.h"

/* A doorbell's page, and then `size` bytes. 0 or ENOMEM. */
int rings_create(rings_t *rings, object_t *owner, uint64_t size);
void rings_destroy(rings_t *rings, const object_t *owner);

/* From any process. */
uint32_t rings_doorbell(const rings_t *rings, const object_t *owner);

uint64_t round_up_to_pages(uint64_t size);

#endif
