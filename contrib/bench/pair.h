/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT ifaces with default settings, and endpoints between them. */

#ifndef MONARCH_BENCH_PAIR_H_
#define MONARCH_BENCH_PAIR_H_

#include "cost.h"

#include <uct/api/uct.h>

typedef struct {
    uct_component_h component;
    uct_md_h md;
} cost_domain_t;

typedef struct {
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
} cost_side_t;

typedef struct {
    uct_ep_h ep;
    uct_ep_h reverse; /* NULL if `ep` connects to an iface */
} cost_link_t;

cost_domain_t cost_domain_open(const cost_case_t *test);

void cost_side_open(cost_side_t *side, const cost_domain_t *domain,
                    const cost_case_t *test);

void cost_side_close(const cost_side_t *side);

/* To the iface where the transport can, as UCP would. */
cost_link_t cost_link_create(const cost_side_t *from, const cost_side_t *to);

void cost_link_destroy(const cost_link_t *link);

/* Runs the model and both sides until `from` has nothing outstanding. */
void cost_side_flush(const cost_side_t *from, const cost_side_t *to);

#endif
