/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A line at the log level "data" for each operation and each message. It is a
 * layer over an iface's operations and handlers; without it, none of this runs.
 */

#ifndef UCT_MONARCH_BASE_TRACE_H_
#define UCT_MONARCH_BASE_TRACE_H_

#include "base/iface.h"

/* UCX's own transports, if they can log data, follow a level raised later. */
static inline int uct_monarch_trace_is_wanted(void)
{
    return UCT_MONARCH_UCX_LOGS_DATA ||
           ucs_log_is_enabled(UCS_LOG_LEVEL_TRACE_DATA);
}

/* Sets iface->trace if one is wanted. The data operations must be final. */
ucs_status_t uct_monarch_trace_start(uct_monarch_iface_t *iface);

#endif
