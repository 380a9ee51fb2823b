/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory regions, their keys, and the limit on locked memory. */

#ifndef NICSIM_MEMORY_H_
#define NICSIM_MEMORY_H_

#include "dma.h"
#include "model.h"

/* Charge a ring of a queue to its process. 0 or ENOMEM. */
int memory_pin_ring(object_t *object, uint64_t address, uint64_t length);

/* A disabled region with room for a layout; its key ends in a zero byte. */
mr_t *mr_create_indirect(context_t *context, uint32_t pd, uint32_t capacity);
void mr_release(mr_t *mr);

/* The region with the index that is in a key, whatever the key's last byte. */
mr_t *mr_find(uint32_t key);

/* Append what a key names to a span, if the domain and `access` allow it. */
bool mr_translate(span_t *span, uint32_t pd, uint32_t key, uint64_t iova,
                  uint64_t length, uint32_t access);

int command_reg_mr(const command_t *command);
int command_dereg_mr(const command_t *command);
int method_reg_dmabuf_mr(context_t *context, method_call_t *call);
int method_advise_mr(context_t *context, method_call_t *call);

#endif
