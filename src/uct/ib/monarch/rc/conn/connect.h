/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From IDLE to READY. Any thread that has the connection to itself may call
 * these, without the lock. Those that return 0 have posted why.
 */

#ifndef UCT_MONARCH_RC_CONN_CONNECT_H_
#define UCT_MONARCH_RC_CONN_CONNECT_H_

#include "rc/conn/types.h"

#define UCT_MONARCH_RC_TAGS_DIFFER \
    "only one side matches tags (see UCX_MONARCH_TM_ENABLE)"

/* Returns NULL if memory is short. */
uct_monarch_rc_conn_t *
uct_monarch_rc_conn_create(uct_monarch_rc_iface_t *iface,
                           uct_monarch_conn_role_t role,
                           const uct_monarch_peer_t *peer, unsigned path_index);

/* Makes its queue pairs. If the device has none, it may wait for its seat
 * again. */
int uct_monarch_rc_conn_open(uct_monarch_conn_t *conn);

/* Fills in what its peer has to know of them. */
void uct_monarch_rc_conn_offer(const uct_monarch_rc_conn_t *conn,
                               uct_monarch_rc_offer_t *offer);

/* Describes the way to the peer's. Returns NULL, or why there is none. */
const char *uct_monarch_rc_conn_params(const uct_monarch_rc_conn_t *conn,
                                       uct_monarch_rc_qp_params_t *params);

/* Connects them to those of `conn->offer`. */
int uct_monarch_rc_conn_connect(uct_monarch_rc_conn_t *conn);

/* Whether both sides match tags, or neither. */
static inline int uct_monarch_rc_tags_agree(const uct_monarch_rc_iface_t *iface,
                                            const uct_monarch_rc_offer_t *offer)
{
    return !(offer->credits & UCT_MONARCH_RC_OFFER_TAGS) ==
           (iface->tags == NULL);
}

#endif
