/* SPDX-License-Identifier: BSD-3-Clause */

/* The hooks of nicsim.h, which the tools call directly. */

#ifndef NICSIM_HOOKS_H_
#define NICSIM_HOOKS_H_

#include "fabric.h"

EXPORT nicsim_step_t nicsim_step;
EXPORT nicsim_resume_t nicsim_resume;
EXPORT nicsim_counter_t nicsim_counter;
EXPORT nicsim_take_violation_t nicsim_take_violation;
EXPORT nicsim_list_qps_t nicsim_list_qps;
EXPORT nicsim_list_cqs_t nicsim_list_cqs;
EXPORT nicsim_list_srqs_t nicsim_list_srqs;
EXPORT nicsim_set_t nicsim_set;
EXPORT nicsim_reset_t nicsim_reset;
EXPORT nicsim_fail_qp_t nicsim_fail_qp;

/* In the order of counters_t; ends with NULL. */
extern const char *const counter_names[];

#endif
