/* SPDX-License-Identifier: BSD-3-Clause */

/* What an EFA's errors mean to UCX and to a person. */

#ifndef UCT_MONARCH_SRD_FAILURE_H_
#define UCT_MONARCH_SRD_FAILURE_H_

#include "srd/types.h"

uct_monarch_failure_t
uct_monarch_srd_failure_of(const char *operation, unsigned code);

#endif
