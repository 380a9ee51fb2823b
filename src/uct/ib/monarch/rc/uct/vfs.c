/* SPDX-License-Identifier: BSD-3-Clause */

/* The state of an iface and its endpoints, in UCX's virtual file system. */

#include "base/handshake.h"
#include "rc/uct/iface.h"

typedef enum {
    UCT_MONARCH_RC_VFS_STATE,
    UCT_MONARCH_RC_VFS_QP_NUM,
    UCT_MONARCH_RC_VFS_PEER_QP_NUM,
    UCT_MONARCH_RC_VFS_OUTSTANDING,
    UCT_MONARCH_RC_VFS_CREDITS,
    UCT_MONARCH_RC_VFS_LAST
} uct_monarch_rc_vfs_file_t;

static const char *uct_monarch_rc_ep_state(const uct_monarch_ep_t *ep)
{
    if (ep->status != UCS_OK) {
        return ep->is_canceled ? "canceled" : "failed";
    } else if ((ep->conn == NULL) ||
               (ep->conn->state == UCT_MONARCH_CONN_IDLE)) {
        return (ep->evictions > 0) ? "evicted" : "unused";
    } else if (uct_monarch_conn_has_stopped(ep->conn)) {
        return "failing";
    }

    return (ep->conn->peer_qpn != 0) ? "connected" : "connecting";
}

static void uct_monarch_rc_vfs_read_ep(void *object, ucs_string_buffer_t *strb,
                                       void *arg, uint64_t file)
{
    const uct_monarch_ep_t *ep        = object;
    const uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn(ep->conn);
    unsigned value                    = 0;

    if (file == UCT_MONARCH_RC_VFS_STATE) {
        ucs_string_buffer_appendf(strb, "%s\n", uct_monarch_rc_ep_state(ep));
        return;
    }

    if ((conn != NULL) && (file == UCT_MONARCH_RC_VFS_QP_NUM)) {
        value = conn->super.qpn;
    } else if ((conn != NULL) && (conn->super.peer_qpn != 0)) {
        value = (file == UCT_MONARCH_RC_VFS_PEER_QP_NUM) ?
                        conn->super.peer_qpn :
                (file == UCT_MONARCH_RC_VFS_OUTSTANDING) ?
                        uct_monarch_rc_conn_outstanding(conn) :
                        (unsigned)uct_monarch_rc_fc_credits(&conn->fc);
    }

    ucs_string_buffer_appendf(strb, "%u\n", value);
}

static void uct_monarch_rc_vfs_read_passives(void *object,
                                             ucs_string_buffer_t *strb,
                                             void *arg, uint64_t unused)
{
    ucs_string_buffer_appendf(strb, "%u\n",
                              uct_monarch_handshake_num_accepted(object));
}

static void uct_monarch_rc_vfs_read_address(void *object,
                                            ucs_string_buffer_t *strb,
                                            void *address, uint64_t unused)
{
    char text[UCT_MONARCH_ADDRESS_TEXT];

    ucs_string_buffer_appendf(strb, "%s\n",
                              uct_monarch_address_str(address, text));
}

void uct_monarch_rc_iface_vfs_refresh(uct_iface_h tl_iface)
{
    static const char *const ep_files[UCT_MONARCH_RC_VFS_LAST] = {
            "state", "qp_num", "peer_qp_num", "outstanding", "credits"};
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    uct_monarch_ep_t *ep;
    unsigned i;

    uct_monarch_iface_vfs_refresh(&iface->super);
    uct_monarch_vfs_add(iface, "num_qps", &iface->num_qps, UCS_VFS_TYPE_U32);
    uct_monarch_vfs_add(iface, "posted_receives", &iface->rx.posted,
                        UCS_VFS_TYPE_U32);
    uct_monarch_vfs_add(iface, "cq_available", &iface->tx.cq_available,
                        UCS_VFS_TYPE_I32);

    ucs_vfs_obj_add_ro_file(iface, uct_monarch_rc_vfs_read_passives, NULL, 0,
                            "num_passive_qps");
    ucs_vfs_obj_add_ro_file(iface, uct_monarch_rc_vfs_read_address,
                            &iface->super.port.address, 0, "address");

    uct_monarch_iface_lock(&iface->super);
    ucs_list_for_each(ep, &iface->super.eps, list) {
        ucs_vfs_obj_add_dir(iface, ep, "ep/%p", ep);
        for (i = 0; i < UCT_MONARCH_RC_VFS_LAST; ++i) {
            ucs_vfs_obj_add_ro_file(ep, uct_monarch_rc_vfs_read_ep, NULL, i,
                                    "%s", ep_files[i]);
        }
    }

    uct_monarch_iface_unlock(&iface->super);
}
