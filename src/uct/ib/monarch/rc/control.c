/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Requests of the protocol's own. They may use the room that operations leave,
 * and when even that is gone they wait for a completion.
 */

#include "rc/ep.h"
#include "rc/loop.h"
#include "rc/split.h"
#include "rc/tag.h"

static int uct_monarch_rc_control_fits(const uct_monarch_rc_qp_t *qp)
{
    return ((uint16_t)(qp->pi - qp->ci) < qp->size) &&
           (qp->iface->tx.cq_room + qp->iface->tx.cq_reserve > 0);
}

/*
 * A request that does nothing. A probe must reach the peer. After a write of no
 * bytes Soft-RoCE refuses to repeat an earlier read, so it gets a read instead.
 */
static void uct_monarch_rc_post_marker(uct_monarch_rc_qp_t *qp, int is_probe)
{
    const uct_monarch_rc_iface_t *iface = qp->iface;
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_WRITE};
    int is_auto = (iface->settings.flush_mode == UCT_MONARCH_RC_FLUSH_AUTO);
    const uct_monarch_rc_op_t *data = NULL;

    if (is_auto && iface->path->has_nop && !is_probe) {
        request.opcode = UCT_MONARCH_RC_OPCODE_NOP;
    } else if (iface->settings.flush_mode == UCT_MONARCH_RC_FLUSH_FC) {
        request.opcode = UCT_MONARCH_RC_OPCODE_SEND;
        request.word   = uct_monarch_rc_word(UCT_MONARCH_RC_EMPTY, 0);
        data           = iface->tx.blank;
    } else if (is_auto && (qp->role != UCT_MONARCH_RC_PASSIVE) &&
               uct_monarch_device_is_soft_roce(iface->super.port.device)) {
        request.opcode = UCT_MONARCH_RC_OPCODE_READ;
        request.rkey   = qp->flush_key;
        data           = iface->tx.sink;
    }

    iface->sender->post(qp, &request, data);
}

static void uct_monarch_rc_post_debt(uct_monarch_rc_qp_t *qp, unsigned what)
{
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_SEND};

    switch (what) {
    case UCT_MONARCH_RC_OWES_GRANT:
        request.word =
                uct_monarch_rc_word(UCT_MONARCH_RC_GRANT, qp->credits.granted);
        qp->iface->sender->post(qp, &request, qp->iface->tx.blank);
        break;
    case UCT_MONARCH_RC_OWES_PROBE:
        uct_monarch_rc_post_marker(qp, 1);
        break;
    case UCT_MONARCH_RC_OWES_FIN:
        uct_monarch_rc_rndv_post_declined(qp);
        break;
    case UCT_MONARCH_RC_OWES_ROUND:
        uct_monarch_rc_loop_post(qp);
        break;
    case UCT_MONARCH_RC_OWES_READ:
        uct_monarch_rc_split_post(qp);
        break;
    default:
        if (uct_monarch_rc_qp_is_silent(qp)) {
            uct_monarch_rc_post_marker(qp, 0);
        }
    }
}

static void uct_monarch_rc_qp_pay(uct_monarch_rc_qp_t *qp)
{
    unsigned what;

    for (;;) {
        if (uct_monarch_rc_qp_has_failed(qp)) {
            qp->owed &= (qp->lost == 0) ? UCT_MONARCH_RC_OWES_MARKER : 0;
        }

        if ((qp->owed == 0) || !uct_monarch_rc_qp_is_connected(qp) ||
            !uct_monarch_rc_control_fits(qp)) {
            break;
        }

        what = qp->owed & -qp->owed;
        qp->owed &= ~what;
        uct_monarch_rc_post_debt(qp, what);
    }

    if (qp->owed == 0) {
        uct_monarch_unlink(&qp->owing);
    } else if (ucs_list_is_empty(&qp->owing)) {
        ucs_list_add_tail(&qp->iface->owing, &qp->owing);
    }
}

void uct_monarch_rc_qp_owe(uct_monarch_rc_qp_t *qp, unsigned what)
{
    qp->owed |= what;
    uct_monarch_rc_qp_pay(qp);
}

void uct_monarch_rc_pay_debts(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_qp_t *qp, *next;

    ucs_list_for_each_safe(qp, next, &iface->owing, owing) {
        if (iface->tx.cq_room + iface->tx.cq_reserve <= 0) {
            break;
        }

        uct_monarch_rc_qp_pay(qp);
    }
}

void uct_monarch_rc_kick(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_qp_t *qp;

    /* Nothing has been freed since the last time, so nothing can be new. */
    if (iface->tx.is_kicked) {
        return;
    }

    iface->tx.is_kicked = 1;
    pthread_mutex_lock(&iface->super.lock);
    ucs_list_for_each(qp, &iface->qps, list) {
        if (uct_monarch_rc_qp_is_silent(qp)) {
            uct_monarch_rc_qp_owe(qp, UCT_MONARCH_RC_OWES_MARKER);
        }
    }

    pthread_mutex_unlock(&iface->super.lock);
}
