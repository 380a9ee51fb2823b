/* SPDX-License-Identifier: BSD-3-Clause */

/* A small UD queue pair for control messages, served on the async thread. */

#ifndef UCT_MONARCH_DEVICE_DATAGRAM_H_
#define UCT_MONARCH_DEVICE_DATAGRAM_H_

#include "device/port.h"

#define UCT_MONARCH_DATAGRAM_MAX 88

typedef struct uct_monarch_datagram uct_monarch_datagram_t;

/* A NULL message asks for a call of uct_monarch_datagram_mend. */
typedef void (*uct_monarch_datagram_cb_t)(void *arg, const void *message,
                                          size_t length);

/*
 * `cb` runs with `lock` held. Returns UCS_ERR_UNSUPPORTED, and logs nothing, if
 * the device has no UD.
 */
ucs_status_t uct_monarch_datagram_open(uct_monarch_port_t *port,
                                       struct ibv_pd *pd, pthread_mutex_t *lock,
                                       uct_monarch_datagram_cb_t cb, void *arg,
                                       uct_monarch_datagram_t **datagram_p);

/* Without the lock. Gives what was sent a moment to leave. */
void uct_monarch_datagram_close(uct_monarch_datagram_t *datagram);

uint32_t uct_monarch_datagram_qpn(const uct_monarch_datagram_t *datagram);

/* With the lock. Like the network, this may lose the message without a word. */
void uct_monarch_datagram_send(uct_monarch_datagram_t *datagram,
                               const uct_monarch_address_t *port, uint32_t qpn,
                               const void *message, size_t length);

/* With the lock: whether the kernel finds the way to a port. It may block. */
int uct_monarch_datagram_reaches(uct_monarch_datagram_t *datagram,
                                 const uct_monarch_address_t *port);

/*
 * With the lock, and never on the async thread: restarts it after an error.
 * Returns 0 if that is to be tried again.
 */
int uct_monarch_datagram_mend(uct_monarch_datagram_t *datagram);

/* With the lock: whether messages are waiting for the send queue. */
int uct_monarch_datagram_is_congested(const uct_monarch_datagram_t *datagram);

#endif
