/* SPDX-License-Identifier: BSD-3-Clause */

/* The state of an iface and its endpoints, in UCX's virtual file system. */

#include "rc/credits.h"
#include "rc/handshake.h"
#include "rc/iface.h"
#include "rc/qp.h"

#include <ucs/vfs/base/vfs_cb.h>
#include <ucs/vfs/base/vfs_obj.h>

typedef enum {
    UCT_MONARCH_RC_VFS_STATE,
    UCT_MONARCH_RC_VFS_QP_NUM,
    UCT_MONARCH_RC_VFS_PEER_QP_NUM,
    UCT_MONARCH_RC_VFS_OUTSTANDING,
    UCT_MONARCH_RC_VFS_CREDITS,
    UCT_MONARCH_RC_VFS_LAST
} uct_monarch_rc_vfs_file_t;

static const char *uct_monarch_rc_ep_state(const uct_monarch_rc_ep_t *ep)
{
    if (ep->status != UCS_OK) {
        return ep->is_canceled ? "canceled" : "failed";
    } else if (ep->qp == NULL) {
        return "unused";
    } else if (uct_monarch_rc_qp_has_failed(ep->qp)) {
        return "failing";
    }

    return uct_monarch_rc_qp_is_connected(ep->qp) ? "connected" : "connecting";
}

static void uct_monarch_rc_vfs_read_ep(void *object, ucs_string_buffer_t *strb,
                                       void *arg, uint64_t file)
{
    const uct_monarch_rc_ep_t *ep = object;
    const uct_monarch_rc_qp_t *qp = ep->qp;
    unsigned value                = 0;

    if (file == UCT_MONARCH_RC_VFS_STATE) {
        ucs_string_buffer_appendf(strb, "%s\n", uct_monarch_rc_ep_state(ep));
        return;
    }

    if ((qp != NULL) && (qp->verbs != NULL) &&
        (file == UCT_MONARCH_RC_VFS_QP_NUM)) {
        value = qp->verbs->qp_num;
    } else if ((qp != NULL) && uct_monarch_rc_qp_is_connected(qp)) {
        value = (file == UCT_MONARCH_RC_VFS_PEER_QP_NUM) ?
                        qp->peer_qpn :
                (file == UCT_MONARCH_RC_VFS_OUTSTANDING) ?
                        uct_monarch_rc_qp_in_flight(qp) :
                        (unsigned)uct_monarch_rc_credits_left(qp);
    }

    ucs_string_buffer_appendf(strb, "%u\n", value);
}

static void uct_monarch_rc_vfs_read_passives(void *object,
                                             ucs_string_buffer_t *strb,
                                             void *arg, uint64_t unused)
{
    ucs_string_buffer_appendf(strb, "%u\n",
                              uct_monarch_rc_handshake_passives(object));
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
    const struct {
        const char *name;
        void *value;
        ucs_vfs_primitive_type_t type;
    } * file,
            files[] = {
                    {"num_qps", &iface->num_qps, UCS_VFS_TYPE_U32},
                    {"posted_receives", &iface->rx.posted, UCS_VFS_TYPE_U32},
                    {"cq_available", &iface->tx.cq_room, UCS_VFS_TYPE_I32},
                    {"waiting_eps", &iface->super.scheduler.num_waiting,
                     UCS_VFS_TYPE_U32},
                    {"connections", &iface->counters.connections,
                     UCS_VFS_TYPE_SIZET},
                    {"failures", &iface->counters.failures, UCS_VFS_TYPE_SIZET},
                    {"grants", &iface->counters.grants, UCS_VFS_TYPE_SIZET},
                    {"dropped", &iface->counters.dropped, UCS_VFS_TYPE_SIZET}};
    uct_monarch_ep_t *ep;
    unsigned i;

    ucs_carray_for_each(file, files, ucs_static_array_size(files))
    {
        ucs_vfs_obj_add_ro_file(iface, ucs_vfs_show_primitive, file->value,
                                file->type, "%s", file->name);
    }

    ucs_vfs_obj_add_ro_file(iface, uct_monarch_rc_vfs_read_passives, NULL, 0,
                            "num_passive_qps");
    ucs_vfs_obj_add_ro_file(iface, uct_monarch_rc_vfs_read_address,
                            &iface->super.port.address, 0, "address");

    pthread_mutex_lock(&iface->super.lock);
    ucs_list_for_each(ep, &iface->super.eps, list) {
        ucs_vfs_obj_add_dir(iface, ep, "ep/%p", ep);
        for (i = 0; i < UCT_MONARCH_RC_VFS_LAST; ++i) {
            ucs_vfs_obj_add_ro_file(ep, uct_monarch_rc_vfs_read_ep, NULL, i,
                                    "%s", ep_files[i]);
        }
    }

    pthread_mutex_unlock(&iface->super.lock);
}
