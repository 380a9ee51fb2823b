/* SPDX-License-Identifier: BSD-3-Clause */

/* The rules about threads, which only a view above the provider can check. */

#ifndef NICSIM_THREADS_H_
#define NICSIM_THREADS_H_

#include <infiniband/verbs.h>

/* These stand in front of the provider's functions for a new object. */
void threads_watch_context(struct verbs_context *verbs);

/* Returns `cq`, which may be NULL. */
struct ibv_cq_ex *
threads_watch_cq(struct ibv_cq_ex *cq, const struct ibv_cq_init_attr_ex *attr);

#endif
