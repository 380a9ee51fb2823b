/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/error.h"

/* About what one iface locks when it opens. */
#define UCT_MONARCH_IFACE_LOCKED (2 * UCS_MBYTE)

size_t uct_monarch_memlock_limit(void)
{
    size_t limit;

    return (ucs_sys_get_effective_memlock_rlimit(&limit) == UCS_OK) ? limit :
                                                                      SIZE_MAX;
}

ucs_status_t uct_monarch_errno_status(int error)
{
    switch (error) {
    case ENOMEM:
        return UCS_ERR_NO_MEMORY;
    case EOPNOTSUPP:
    case EPROTONOSUPPORT:
        return UCS_ERR_UNSUPPORTED;
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ETIMEDOUT:
        return UCS_ERR_UNREACHABLE;
    default:
        return UCS_ERR_IO_ERROR;
    }
}

int uct_monarch_errno_is_shortage(int error)
{
    return (error == ENOMEM) || (error == EMFILE) || (error == ENFILE);
}

const char *uct_monarch_errno_cure(int error)
{
    return (error == EMFILE) ? " (raise 'ulimit -n')" :
           (error == ENFILE) ? " (raise the sysctl fs.file-max)" :
                               "";
}

ucs_status_t uct_monarch_locking_failed(uct_monarch_device_t *device,
                                        const char *call, size_t length)
{
    int error    = errno;
    size_t limit = uct_monarch_memlock_limit();

    if (((error != ENOMEM) && (error != EPERM)) || (limit == SIZE_MAX)) {
        ucs_error("%s: %s failed: %s", device->name, call, strerror(error));
        return uct_monarch_errno_status(error);
    }

    if (!__atomic_exchange_n(&device->said_memlock, 1, __ATOMIC_RELAXED)) {
        ucs_error("%s: %s failed: %s. The locked-memory limit is %zu KiB, and "
                  "this process needs up to %zu KiB more than it has locked; "
                  "raise the limit with 'ulimit -l unlimited'",
                  device->name, call, strerror(error), limit >> 10,
                  ucs_max(length, (size_t)UCT_MONARCH_IFACE_LOCKED) >> 10);
    }

    return UCS_ERR_NO_MEMORY;
}

ucs_status_t
uct_monarch_call_failed(uct_monarch_device_t *device, const char *call)
{
    int error = errno;

    ucs_error("%s: %s failed: %s%s", device->name, call, strerror(error),
              uct_monarch_errno_cure(error));
    return uct_monarch_errno_status(error);
}

void uct_monarch_destroyed(const uct_monarch_device_t *device, const char *call,
                           int error)
{
    /* EIO: the device is gone, and has taken its objects with it. */
    if ((error != 0) && (error != EIO)) {
        ucs_warn("%s: %s failed: %s", device->name, call, strerror(error));
    }
}

ucs_status_t uct_monarch_wc_status(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_SUCCESS:
        return UCS_OK;
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
        return UCS_ERR_CONNECTION_RESET;
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_REM_ABORT_ERR:
        return UCS_ERR_ENDPOINT_TIMEOUT;
    case IBV_WC_WR_FLUSH_ERR:
        return UCS_ERR_CANCELED;
    default:
        return UCS_ERR_IO_ERROR;
    }
}

const char *uct_monarch_wc_cause(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return "the peer has exited or the network is down (see "
               "UCX_MONARCH_TIMEOUT and UCX_MONARCH_RETRY_COUNT)";
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return "the peer posts no receives (see UCX_MONARCH_RNR_RETRY_COUNT)";
    case IBV_WC_REM_ACCESS_ERR:
        return "the remote key is stale, or does not allow this address or "
               "operation";
    case IBV_WC_REM_INV_REQ_ERR:
        return "an atomic is misaligned, or a message is longer than the "
               "peer's UCX_MONARCH_SEG_SIZE";
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_ABORT_ERR:
        return "the peer's device could not carry out the request";
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_LOC_ACCESS_ERR:
        return "a local buffer is outside its registration";
    case IBV_WC_LOC_LEN_ERR:
        return "a message is longer than its buffer";
    case IBV_WC_WR_FLUSH_ERR:
        return "the queue pair was stopped by the device or by a bad request "
               "from the peer";
    default:
        return "a fault of the device or its driver (see dmesg)";
    }
}
