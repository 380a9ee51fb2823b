/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A line at the log level "data" for each operation and each message. It is a
 * layer over an iface's operations and handlers; without it, none of this runs.
 */

#ifndef UCT_MONARCH_BASE_TRACE_H_
#define UCT_MONARCH_BASE_TRACE_H_

#include "base/iface.h"

/*
 * Sets iface->trace if the level is on, or if UCX's own transports would follow
 * a level that is raised later. The data operations must be final.
 */
ucs_status_t uct_monarch_trace_start(uct_monarch_iface_t *iface);

#endif
