/* SPDX-License-Identifier: BSD-3-Clause */

/* Changing the options of a running fabric, and the faults among them. */

#ifndef NICSIM_FAULTS_H_
#define NICSIM_FAULTS_H_

#include "fabric.h"

/* Put new options in force, with the events that the change causes. */
void faults_apply(const options_t *options);

/* Count a control call. True for the one that fail_call names. */
bool faults_fail_call(const context_t *context);

/* Count a reliable request. An error for the one that fail_wqe names. */
enum ibv_wc_status faults_fail_wqe(const qp_t *qp);

/* Count a request that has reached its peer. True for skip_wqe's. */
bool faults_skip_wqe(const qp_t *qp);

/* True in `percent` of all calls. */
bool faults_happen(uint64_t percent);

#endif
