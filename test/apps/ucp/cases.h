/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both sides run each case, on an endpoint that is connected before and after.
 */

#ifndef TEST_APPS_UCP_CASES_H_
#define TEST_APPS_UCP_CASES_H_

#include "peer.h"

typedef void case_func_t(peer_t *peer);

/* messages.c */
case_func_t case_tag, case_large, case_am, case_stream, case_wakeup,
        case_threads;

/* Each side sends the other one tagged message, and checks the one it gets. */
void trade_message(peer_t *peer, size_t size);

/* memory.c */
case_func_t case_rma, case_order, case_list, case_passive, case_atomics32,
        case_atomics64, case_failover;

/* faults.c */
case_func_t case_kill_busy, case_kill_idle, case_outage, case_broken;

#endif
