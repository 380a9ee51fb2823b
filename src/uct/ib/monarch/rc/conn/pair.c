/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/pair.h"
#include "base/handshake.h"
#include "device/error.h"
#include "rc/conn/ctrl.h"

ucs_status_t uct_monarch_rc_flush_region_open(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_md_t *md = uct_monarch_iface_md(&iface->super);
    uct_monarch_rc_card_t *card;

    if (md->caps.remote_epochs == 0) {
        return UCS_OK;
    }

    /* A region's address on the NIC and in memory agree within a page. */
    card = uct_monarch_calloc_pages(sizeof(*card), "monarch_flush_region");
    if (card == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (iface->super.handshake != NULL) {
        card->control_qpn =
                htole32(uct_monarch_control_qpn(iface->super.control));
        card->cookie = htole32(iface->cookie);
    }

    iface->flush_mr = ibv_reg_mr_iova2(
            md->pd, card, sizeof(*card), 0,
            IBV_ACCESS_REMOTE_READ | uct_monarch_md_strict_access(md));
    if (iface->flush_mr == NULL) {
        ucs_free(card);
        return uct_monarch_locking_failed(&md->device, "ibv_reg_mr",
                                          sizeof(*card));
    }

    iface->flush_key = iface->flush_mr->rkey;
    return UCS_OK;
}

void uct_monarch_rc_flush_region_close(uct_monarch_rc_iface_t *iface)
{
    void *card = (iface->flush_mr != NULL) ? iface->flush_mr->addr : NULL;

    uct_monarch_destroy(iface->super.port.device, ibv_dereg_mr,
                        iface->flush_mr);
    ucs_free(card);
}

void uct_monarch_rc_pair_init(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_iface_t *iface = conn->super.iface;

    if (iface->handshake == NULL) {
        return;
    }

    conn->is_stranger = (iface->resume.timeout > 0) &&
                        (conn->offer.flush_key != 0) && (conn->tm_qp == NULL);
    uct_monarch_iface_lock(iface);
    uct_monarch_handshake_pair(&conn->super, ((uint64_t)conn->super.qpn << 24) |
                                                     conn->super.peer_qpn);
    uct_monarch_iface_unlock(iface);
}

static int
uct_monarch_rc_card_post(uct_monarch_rc_conn_t *conn, uct_monarch_rc_op_t *op)
{
    const uct_monarch_rc_request_t request = {
            .opcode = UCT_MONARCH_RC_OPCODE_READ,
            .rkey   = le32toh(conn->offer.flush_key)};

    uct_monarch_rc_conn_iface(conn)->sender->post(conn, &request, op);
    return 1;
}

/* The first release has only zeros there. */
static int uct_monarch_rc_card_complete(uct_monarch_rc_op_t *op)
{
    const uct_monarch_rc_card_t *card = uct_monarch_rc_op_data(op);
    uct_monarch_conn_t *conn          = &op->conn->super;

    uct_monarch_iface_lock(conn->iface);
    if ((op->status == UCS_OK) && (card->control_qpn != 0) &&
        conn->handshake.is_known) {
        conn->peer.control_qpn = le32toh(card->control_qpn) & UCS_MASK(24);
        conn->peer.cookie      = le32toh(card->cookie);
        uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_RESUMED);
    }

    uct_monarch_iface_unlock(conn->iface);
    return 1;
}

static const uct_monarch_rc_op_type_t uct_monarch_rc_op_card = {
        .post     = uct_monarch_rc_card_post,
        .complete = uct_monarch_rc_card_complete};

/* Without an element for it, the connection does without resume. */
void uct_monarch_rc_pair_introduce(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_pool_t *ops = &uct_monarch_rc_conn_iface(conn)->tx.ops;
    uct_monarch_rc_op_t *op;

    conn->is_stranger = 0;
    if (uct_monarch_pool_fill(ops)) {
        op       = uct_monarch_rc_op_take(ops);
        op->comp = NULL;
        uct_monarch_rc_ctrl_defer(conn, op, UCT_MONARCH_RC_OP_CUSTOM,
                                  &uct_monarch_rc_op_card);
    }
}
