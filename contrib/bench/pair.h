/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT ifaces with default settings, and endpoints between them. */

#ifndef MONARCH_BENCH_PAIR_H_
#define MONARCH_BENCH_PAIR_H_

#include "cost.h"

#include <uct/api/uct.h>

#define COST_AM_ID 1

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

/* Two sides, with a link for each endpoint of a case. */
typedef struct {
    const cost_case_t *test;
    cost_domain_t domain;
    cost_side_t initiator, target;
    cost_link_t *links;
    uct_mem_h memh, remote_memh;
    uct_rkey_bundle_t key;
} cost_pair_t;

cost_domain_t cost_domain_open(const cost_case_t *test);

void cost_side_open(cost_side_t *side, const cost_domain_t *domain,
                    const cost_case_t *test);

void cost_side_close(const cost_side_t *side);

/* To the iface where the transport can, as UCP would. */
cost_link_t cost_link_create(const cost_side_t *from, const cost_side_t *to);

void cost_link_destroy(const cost_link_t *link);

/* Runs the model and both sides until `from` has nothing outstanding. */
void cost_side_flush(const cost_side_t *from, const cost_side_t *to);

/* `handler` gets the target's messages. */
void cost_pair_open(cost_pair_t *pair, const cost_case_t *test,
                    uct_am_callback_t handler);

/* Also registers the two buffers, unless `length` is 0. */
void cost_pair_connect(cost_pair_t *pair, void *local, void *remote,
                       size_t length);

void cost_pair_disconnect(cost_pair_t *pair);

void cost_pair_close(const cost_pair_t *pair);

#endif
