/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/failure.h"
#include "device/error.h"
#include "srd/ep.h"
#include "srd/handshake.h"
#include "srd/queues.h"

const uct_monarch_srd_failure_t uct_monarch_srd_broken = {
        .status = UCS_ERR_IO_ERROR,
        .cause =
                "the device, or the iface's queue pair, has failed (see dmesg)"};

static const char *uct_monarch_srd_cause(unsigned code, ucs_status_t *status_p)
{
    *status_p = UCS_ERR_ENDPOINT_TIMEOUT;
    switch (code) {
    case UCT_MONARCH_EFA_BAD_QP:
    case UCT_MONARCH_EFA_ABORTED:
        return "the peer has exited, or closed its iface";
    case UCT_MONARCH_EFA_UNRESPONSIVE:
        return "the peer's host or the network is down";
    case UCT_MONARCH_EFA_UNREACHABLE:
        return "the peer has never answered; both hosts must be in one "
               "availability zone, and in a security group that allows all "
               "traffic to and from itself";
    case UCT_MONARCH_EFA_NOT_READY:
        return "the peer posts no receives";
    }

    *status_p = UCS_ERR_CONNECTION_RESET;
    switch (code) {
    case UCT_MONARCH_EFA_BAD_RKEY:
        return uct_monarch_wc_cause(IBV_WC_REM_ACCESS_ERR);
    case UCT_MONARCH_EFA_UNKNOWN_PEER:
        return "the peer has given this connection up (see "
               "UCX_MONARCH_E_PROBE_TIMEOUT)";
    case UCT_MONARCH_EFA_TOO_LONG:
        return "the message is too long for the peer";
    case UCT_MONARCH_EFA_NO_FEATURE:
        return "the peer's device or queue pair lacks a feature that this needs";
    }

    *status_p = UCS_ERR_IO_ERROR;
    switch (code) {
    case UCT_MONARCH_EFA_BAD_LKEY:
        return uct_monarch_wc_cause(IBV_WC_LOC_PROT_ERR);
    case UCT_MONARCH_EFA_BAD_RESPONSE:
        return "the peer's device gave an unexpected answer";
    }

    return uct_monarch_srd_broken.cause;
}

uct_monarch_srd_failure_t
uct_monarch_srd_failure_of(const char *operation, unsigned code)
{
    uct_monarch_srd_failure_t failure = {.operation = operation, .code = code};

    failure.cause = uct_monarch_srd_cause(code, &failure.status);
    return failure;
}

void uct_monarch_srd_ep_enlist_if_drained(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    if ((uct_monarch_srd_in_flight(ep) == 0) &&
        ucs_list_is_empty(&ep->stopped)) {
        ucs_list_add_tail(&iface->stopped, &ep->stopped);
        uct_monarch_iface_attend(&iface->super);
    }
}

void uct_monarch_srd_ep_fail(uct_monarch_srd_ep_t *ep,
                             const uct_monarch_srd_failure_t *failure)
{
    if (!uct_monarch_srd_has_failed(ep)) {
        ep->failure = *failure;
        uct_monarch_unlink(&ep->starved);
        uct_monarch_srd_ep_update_gate(ep);
        uct_monarch_srd_ep_enlist_if_drained(ep);
    }
}

void uct_monarch_srd_ep_cancel(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_ep_fail(
            ep, &(uct_monarch_srd_failure_t){.status = UCS_ERR_CANCELED,
                                             .cause  = "it was invalidated"});
}

void uct_monarch_srd_iface_break(uct_monarch_srd_iface_t *iface)
{
    if (!__atomic_exchange_n(&iface->is_broken, 1, __ATOMIC_SEQ_CST)) {
        uct_monarch_iface_wake(&iface->super);
    }
}

void uct_monarch_srd_iface_write_off(uct_monarch_srd_iface_t *iface)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    uct_monarch_srd_op_t *op;
    uct_monarch_srd_ep_t *ep;
    unsigned id;

    uct_monarch_srd_iface_break(iface);
    if (iface->is_written_off) {
        return;
    }

    iface->is_written_off = 1;
    if (ibv_modify_qp(iface->qp, &attr, IBV_QP_STATE) != 0) {
        ucs_debug("%s: QP 0x%x would not stop", iface->super.port.name,
                  iface->qpn);
    }

    ucs_list_for_each(ep, &iface->started, started) {
        uct_monarch_srd_ep_fail(ep, &uct_monarch_srd_broken);
    }

    uct_monarch_srd_list_init(&iface->tx.batch);
    uct_monarch_srd_list_init(&iface->tx.put_off);
    for (id = 0; id < iface->settings.tx_queue_len; ++id) {
        op = iface->tx.ops[id];
        if ((op->ep != &iface->nobody) || (op->channel != NULL)) {
            uct_monarch_srd_put_off(iface, op, UCT_MONARCH_EFA_FLUSHED);
        }
    }
}

static void uct_monarch_srd_ep_report(uct_monarch_srd_ep_t *ep)
{
    const uct_monarch_srd_failure_t *failure = &ep->failure;
    uct_monarch_srd_iface_t *iface           = uct_monarch_srd_ep_iface(ep);
    char here[INET6_ADDRSTRLEN], there[INET6_ADDRSTRLEN];
    UCS_STRING_BUFFER_ONSTACK(text, 640);

    ucs_string_buffer_appendf(
            &text, "%s: connection from %s QP 0x%x to %s QP 0x%x failed: ",
            iface->super.port.name, uct_monarch_gid_str(iface->self.gid, here),
            iface->qpn, uct_monarch_gid_str(ep->peer.gid, there),
            ep->is_connected ? ep->path.qpn : ep->peer.iface.control_qpn);
    if (failure->operation != NULL) {
        ucs_string_buffer_appendf(&text, "%s ended with vendor code 0x%x: ",
                                  failure->operation, failure->code);
    } else if (failure->error != 0) {
        ucs_string_buffer_appendf(&text, "%s: ", strerror(failure->error));
    }

    ucs_string_buffer_appendf(&text, "%s", failure->cause);
    ++iface->counters.failures;
    ep->status = failure->status;
    uct_monarch_ep_report(&ep->super, ep->status,
                          ucs_string_buffer_cstr(&text));
}

unsigned uct_monarch_srd_settle(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_ep_t *ep;
    unsigned count = 0;

    /* A callback that destroys an endpoint puts it into the list again. */
    for (; !ucs_list_is_empty(&iface->stopped); ++count) {
        ep = ucs_list_head(&iface->stopped, uct_monarch_srd_ep_t, stopped);
        uct_monarch_unlink(&ep->stopped);
        if (ep->is_destroyed) {
            uct_monarch_srd_ep_free(ep);
            continue;
        }

        uct_monarch_srd_handshake_end(ep);
        uct_monarch_srd_checks_run(ep);
        if (ep->status == UCS_OK) {
            uct_monarch_srd_ep_report(ep);
        }
    }

    return count;
}
