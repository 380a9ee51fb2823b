/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The connections that messages can find. This is private to the handshake, and
 * under the iface's lock.
 */

#ifndef UCT_MONARCH_BASE_DIRECTORY_H_
#define UCT_MONARCH_BASE_DIRECTORY_H_

#include "base/handshake.h"

/* Only a passive end has a cookie here. The others go by their ids alone. */
typedef struct {
    uint64_t cookie;
    uint64_t id;
    uct_monarch_conn_role_t role;
} uct_monarch_handshake_key_t;

#define uct_monarch_handshake_hash(_key) \
    kh_int64_hash_func((_key).cookie + (_key).id)

#define uct_monarch_handshake_equal(_a, _b) \
    (((_a).cookie == (_b).cookie) && ((_a).id == (_b).id) && \
     ((_a).role == (_b).role))

KHASH_INIT(uct_monarch_conns, uct_monarch_handshake_key_t, uct_monarch_conn_t *,
           1, uct_monarch_handshake_hash, uct_monarch_handshake_equal)

struct uct_monarch_handshake {
    const uct_monarch_handshake_ops_t *ops;
    uct_monarch_handshake_times_t times;
    khash_t(uct_monarch_conns) conns;
    uint64_t last_id;
    unsigned num_accepted;
};

uct_monarch_conn_t *uct_monarch_handshake_find(const uct_monarch_iface_t *iface,
                                               const uct_monarch_msg_t *msg);

/* Returns what kh_put says. If memory is short, the connection fails. */
int uct_monarch_handshake_add(uct_monarch_conn_t *conn, uint64_t id);

void uct_monarch_handshake_remove(uct_monarch_conn_t *conn);

#endif
