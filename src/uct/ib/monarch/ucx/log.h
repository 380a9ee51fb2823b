/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef UCT_MONARCH_UCX_LOG_H_
#define UCT_MONARCH_UCX_LOG_H_

#include <ucs/debug/log_def.h>

/*
 * As ucs_log, for the levels beyond debug. A release build of UCX takes those
 * in UCX_LOG_LEVEL but prints no such line, so there it is marked as debug.
 */
#define uct_monarch_log(_level, _format, ...) \
    do { \
        if (ucs_log_is_enabled(_level)) { \
            ucs_log(UCT_MONARCH_UCX_LOGS_DATA ? (_level) : \
                                                UCS_LOG_LEVEL_DEBUG, \
                    _format, ##__VA_ARGS__); \
        } \
    } while (0)

#define uct_monarch_trace_data(...) \
    uct_monarch_log(UCS_LOG_LEVEL_TRACE_DATA, __VA_ARGS__)

#endif
