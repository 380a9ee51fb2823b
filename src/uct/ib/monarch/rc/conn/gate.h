/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An endpoint's gate: the one test that each operation makes. While it is open,
 * only room and credits can be lacking. The rest is sorted out here.
 */

#ifndef UCT_MONARCH_RC_CONN_GATE_H_
#define UCT_MONARCH_RC_CONN_GATE_H_

#include "rc/conn/ctrl.h"

/* Opens or closes the gate of a connection that has an endpoint. */
void uct_monarch_rc_update_gate(uct_monarch_conn_t *conn);

/*
 * The fast test has failed. Returns UCS_OK if the operation may go all the
 * same, through `ep->tx`, and with an element of `pool` unless that is NULL.
 */
ucs_status_t
uct_monarch_rc_ep_admit(uct_monarch_rc_ep_t *ep, uct_monarch_pool_t *pool);

/* The same for an active message: returns bits for its word, or a status. */
int64_t uct_monarch_rc_ep_admit_message(uct_monarch_rc_ep_t *ep,
                                        uct_monarch_pool_t *pool);

uct_monarch_verdict_t
uct_monarch_rc_ep_verdict(uct_monarch_ep_t *ep, int was_refused);

/* Between these two, a deferred operation keeps later ones waiting. */
void uct_monarch_rc_conn_hold(uct_monarch_rc_conn_t *conn);
void uct_monarch_rc_conn_unhold(uct_monarch_rc_conn_t *conn);

/* Whether an operation fits even after `units` more. */
static inline int
uct_monarch_rc_conn_fits(const uct_monarch_rc_conn_t *conn, int32_t units)
{
    return (conn->txq.available >= units) &&
           (uct_monarch_rc_conn_iface(conn)->tx.cq_available >= units);
}

/* A later fence may have a read or an atomic of this connection to wait for. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_note_read(uct_monarch_rc_iface_t *iface,
                         uct_monarch_rc_conn_t *conn)
{
    if (ucs_unlikely(!conn->is_reader)) {
        conn->is_reader = 1;
        ucs_list_add_tail(&iface->readers, &conn->readers);
    }
}

#endif
