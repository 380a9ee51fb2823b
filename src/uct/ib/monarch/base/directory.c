/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/directory.h"

static uct_monarch_handshake_key_t
uct_monarch_handshake_key(uct_monarch_conn_role_t role,
                          const uct_monarch_peer_t *peer, uint64_t id)
{
    return (uct_monarch_handshake_key_t){
            (role == UCT_MONARCH_CONN_PASSIVE) ? peer->cookie : 0, id, role};
}

uct_monarch_conn_t *uct_monarch_handshake_find(const uct_monarch_iface_t *iface,
                                               const uct_monarch_msg_t *msg)
{
    const khash_t(uct_monarch_conns) *conns = &iface->handshake->conns;
    khiter_t iter =
            kh_get(uct_monarch_conns, conns,
                   uct_monarch_handshake_key(msg->role, &msg->peer, msg->id));
    uct_monarch_conn_t *conn;

    if (iter == kh_end(conns)) {
        return NULL;
    }

    /* An endpoint address has no room for these. */
    conn = kh_value(conns, iter);
    if ((conn->role == UCT_MONARCH_CONN_PAIRED) &&
        (conn->peer.control_qpn == 0)) {
        conn->peer.control_qpn = msg->peer.control_qpn;
        conn->peer.cookie      = msg->peer.cookie;
    }

    return (conn->peer.cookie == msg->peer.cookie) ? conn : NULL;
}

uct_monarch_conn_t *
uct_monarch_handshake_find_active(uct_monarch_iface_t *iface, uint64_t id)
{
    const khash_t(uct_monarch_conns) *conns = &iface->handshake->conns;
    uct_monarch_conn_t *conn;
    khiter_t iter;

    uct_monarch_iface_lock(iface);
    iter = kh_get(uct_monarch_conns, conns,
                  (uct_monarch_handshake_key_t){.id = id});
    conn = (iter != kh_end(conns)) ? kh_value(conns, iter) : NULL;
    uct_monarch_iface_unlock(iface);
    return conn;
}

int uct_monarch_handshake_add(uct_monarch_conn_t *conn, uint64_t id)
{
    uct_monarch_handshake_t *handshake = conn->iface->handshake;
    khiter_t iter;
    int result;

    iter = kh_put(uct_monarch_conns, &handshake->conns,
                  uct_monarch_handshake_key(conn->role, &conn->peer, id),
                  &result);
    if (result == UCS_KH_PUT_FAILED) {
        uct_monarch_conn_post_failure(
                conn, &(uct_monarch_failure_t){.status = UCS_ERR_NO_MEMORY,
                                               .cause  = "out of memory"});
    } else if (result != UCS_KH_PUT_KEY_PRESENT) {
        kh_value(&handshake->conns, iter) = conn;
        conn->handshake.id                = id;
        conn->handshake.is_known          = 1;
        handshake->num_accepted += (conn->role == UCT_MONARCH_CONN_PASSIVE);
    }

    return result;
}

void uct_monarch_handshake_remove(uct_monarch_conn_t *conn)
{
    uct_monarch_handshake_t *handshake = conn->iface->handshake;

    kh_del(uct_monarch_conns, &handshake->conns,
           kh_get(uct_monarch_conns, &handshake->conns,
                  uct_monarch_handshake_key(conn->role, &conn->peer,
                                            conn->handshake.id)));
    conn->handshake.is_known    = 0;
    conn->handshake.is_resuming = 0;
    conn->handshake.question    = UCT_MONARCH_MSG_NONE;
    handshake->num_accepted -= (conn->role == UCT_MONARCH_CONN_PASSIVE);
}

unsigned uct_monarch_handshake_num_accepted(const uct_monarch_iface_t *iface)
{
    return (iface->handshake != NULL) ? iface->handshake->num_accepted : 0;
}
