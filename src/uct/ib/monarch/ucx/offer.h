/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which resources to offer. UCP takes all that UCX_TLS does not rule out by
 * their exact names, and fails if they are too many.
 */

#ifndef UCT_MONARCH_UCX_OFFER_H_
#define UCT_MONARCH_UCX_OFFER_H_

#include "ucx/stock.h"

#define UCT_MONARCH_NAME "monarch"

/* Whether a "^" list in UCX_TLS covers the path that stands in for `stock`. */
int uct_monarch_is_excluded(uct_monarch_stock_t stock);

/* Whether to offer the transport `name`, which here stands in for `stock`. */
int uct_monarch_is_offered(uct_component_h component, const char *name,
                           uct_monarch_stock_t stock);

/* Whether UCX_TLS leaves UCP stock's DC transport, and this UCX has it. */
int uct_monarch_dc_is_allowed(void);

#endif
