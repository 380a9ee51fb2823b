/* SPDX-License-Identifier: BSD-3-Clause */

/* What a device's errors mean to UCX and to a person. */

#ifndef UCT_MONARCH_DEVICE_ERROR_H_
#define UCT_MONARCH_DEVICE_ERROR_H_

#include "device/device.h"

/* Logs a failed libibverbs call from errno, and returns its status. */
ucs_status_t
uct_monarch_call_failed(uct_monarch_device_t *device, const char *call);

/* The same for a call that had to lock about `length` more bytes. */
ucs_status_t uct_monarch_locking_failed(uct_monarch_device_t *device,
                                        const char *call, size_t length);

ucs_status_t uct_monarch_errno_status(int error);

/* Whether this process, or its host, has run out of something. */
int uct_monarch_errno_is_shortage(int error);

/* What to put behind its text: the remedy in parentheses, or "". */
const char *uct_monarch_errno_cure(int error);

/* Reports the result of a call that destroys an object. */
void uct_monarch_destroyed(const uct_monarch_device_t *device, const char *call,
                           int error);

/* Destroys a verbs object, unless it is NULL. */
#define uct_monarch_destroy(_device, _call, _object) \
    uct_monarch_destroyed(_device, #_call, \
                          ((_object) != NULL) ? _call(_object) : 0)

/* The locked-memory limit that binds this process, or SIZE_MAX. */
size_t uct_monarch_memlock_limit(void);

ucs_status_t uct_monarch_wc_status(enum ibv_wc_status status);

/* The likely cause of a failed request, with the remedy if there is one. */
const char *uct_monarch_wc_cause(enum ibv_wc_status status);

#endif
