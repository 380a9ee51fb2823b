/* SPDX-License-Identifier: BSD-3-Clause */

/* Making and destroying endpoints. */

#ifndef UCT_MONARCH_SRD_EP_H_
#define UCT_MONARCH_SRD_EP_H_

#include "base/ep.h"
#include "srd/types.h"

ucs_status_t
uct_monarch_srd_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);
void uct_monarch_srd_ep_destroy(uct_ep_h ep);
int uct_monarch_srd_ep_is_connected(uct_ep_h ep,
                                    const uct_ep_is_connected_params_t *params);

#endif
