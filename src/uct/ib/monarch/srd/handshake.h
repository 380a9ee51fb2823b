/* SPDX-License-Identifier: BSD-3-Clause */

/* Making connections, watching them and ending them, by control notes. */

#ifndef UCT_MONARCH_SRD_HANDSHAKE_H_
#define UCT_MONARCH_SRD_HANDSHAKE_H_

#include "srd/control.h"

extern const uct_monarch_srd_control_ops_t uct_monarch_srd_handshake_ops;

/* These take the lock, and only progress may call them. */
void uct_monarch_srd_handshake_begin(uct_monarch_srd_ep_t *ep);
void uct_monarch_srd_handshake_probe(uct_monarch_srd_ep_t *ep);
void uct_monarch_srd_handshake_end(uct_monarch_srd_ep_t *ep);

/* From progress, or with the lock. */
uct_monarch_srd_ep_t *
uct_monarch_srd_ep_find(const uct_monarch_srd_iface_t *iface, uint32_t id);

void uct_monarch_srd_on_alarm(uct_monarch_alarm_t *alarm, double now);

/* With the lock: asks for a progress call at that time. */
void uct_monarch_srd_wake_at(uct_monarch_srd_iface_t *iface, double when);

#endif
