/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Control requests, which are the protocol's own, and deferred operations. They
 * may use the room that operations leave, and when even that is gone they wait
 * for a completion.
 */

#ifndef UCT_MONARCH_RC_CONN_CTRL_H_
#define UCT_MONARCH_RC_CONN_CTRL_H_

#include "rc/conn/types.h"

enum {
    UCT_MONARCH_RC_CTRL_GRANT = UCS_BIT(0),
    UCT_MONARCH_RC_CTRL_PROBE = UCS_BIT(1), /* fails unless the peer is there */
    UCT_MONARCH_RC_CTRL_DRAIN =
            UCS_BIT(6), /* a remote flush, for an eviction */
    UCT_MONARCH_RC_CTRL_SIGNAL =
            UCS_BIT(2), /* makes the last request complete */
    UCT_MONARCH_RC_CTRL_FENCE =
            UCS_BIT(3) /* later requests follow the writes */
};

/* Posts these, and all that has waited: now, or as soon as they fit. */
void uct_monarch_rc_ctrl_post(uct_monarch_rc_conn_t *conn, unsigned requests);

/* The same for an operation of a connection that has not stopped. */
void uct_monarch_rc_ctrl_defer(uct_monarch_rc_conn_t *conn,
                               uct_monarch_rc_op_t *op,
                               uct_monarch_rc_op_kind_t kind,
                               const uct_monarch_rc_op_type_t *type);

/* Whether a read of the peer's flush key would make any write visible. */
static inline int
uct_monarch_rc_conn_needs_read(const uct_monarch_rc_conn_t *conn)
{
    return conn->is_dirty && (conn->offer.flush_key != 0);
}

/* Posts that read, for which there must be room. */
void uct_monarch_rc_post_flush_read(uct_monarch_rc_conn_t *conn);

/* Makes the last request of an interrupted connection end, if there is room. */
void uct_monarch_rc_ctrl_signal_stopped(uct_monarch_rc_conn_t *conn);

/* The type of an operation that is a probe. */
extern const uct_monarch_rc_op_type_t uct_monarch_rc_op_probe;

/* Posts what has waited for room in the completion queue. */
void uct_monarch_rc_ctrl_dispatch(uct_monarch_rc_iface_t *iface);

/* Takes a connection off the active list if it has nothing outstanding. */
void uct_monarch_rc_conn_deactivate(uct_monarch_rc_conn_t *conn);

/* Makes every unsignaled request complete, to get its resources back. */
void uct_monarch_rc_signal_all(uct_monarch_rc_iface_t *iface);

/* Returns whether a pool has an element; if not, sees to it that it will. */
int uct_monarch_rc_pool_fill(uct_monarch_rc_iface_t *iface,
                             uct_monarch_pool_t *pool);

#endif
