/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/failure.h"
#include "device/error.h"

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
        return "the message is longer than the peer's UCX_MONARCH_SEG_SIZE";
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

    return uct_monarch_failure_device.cause;
}

uct_monarch_failure_t
uct_monarch_srd_failure_of(const char *operation, unsigned code)
{
    uct_monarch_failure_t failure = {.operation = operation, .code = code};

    failure.cause = uct_monarch_srd_cause(code, &failure.status);
    return failure;
}
