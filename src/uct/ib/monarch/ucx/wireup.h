/* SPDX-License-Identifier: BSD-3-Clause */

/* The one thing that the plugin reads in UCP's own messages. */

#ifndef UCT_MONARCH_UCX_WIREUP_H_
#define UCT_MONARCH_UCX_WIREUP_H_

#include "ucx/util.h"

#define UCT_MONARCH_UCP_AM_ID_WIREUP 1

/* Without these flags, a message does not ask for peer-failure handling. */
#define UCT_MONARCH_SEND_FLAGS_WATCH \
    (UCT_SEND_FLAG_SIGNALED | UCT_SEND_FLAG_PEER_CHECK)

/*
 * Whether a message is the wire-up request of a UCP endpoint that handles peer
 * failures. Such an endpoint sends no keepalive until the reply comes, and UCT
 * has no parameter for its mode. The request's second byte has it, as part of
 * UCP's wire format.
 */
static inline int uct_monarch_is_watchful_wireup(uint8_t id, unsigned flags,
                                                 const uint8_t *message,
                                                 size_t length)
{
    return (flags & UCT_SEND_FLAG_SIGNALED) &&
           (id == UCT_MONARCH_UCP_AM_ID_WIREUP) && (length >= 2) &&
           (message[1] != 0);
}

#endif
