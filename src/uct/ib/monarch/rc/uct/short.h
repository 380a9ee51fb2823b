/* SPDX-License-Identifier: BSD-3-Clause */

/* Operations that copy their data, and are empty, too long, or found no room.
 */

#ifndef UCT_MONARCH_RC_SHORT_H_
#define UCT_MONARCH_RC_SHORT_H_

#include "rc/queue/types.h"

ucs_status_t uct_monarch_rc_am_short_buffered(uct_ep_h ep, uint8_t id,
                                              const uct_iov_t *iov,
                                              size_t iovcnt);

ucs_status_t
uct_monarch_rc_put_short_slow(uct_ep_h ep, const void *buffer, unsigned length,
                              uint64_t remote_addr, uct_rkey_t rkey);

ssize_t uct_monarch_rc_put_bcopy_slow(uct_ep_h ep, uct_pack_callback_t pack,
                                      void *arg, uint64_t remote_addr,
                                      uct_rkey_t rkey);

ucs_status_t
uct_monarch_rc_get_bcopy_slow(uct_ep_h ep, uct_unpack_callback_t unpack,
                              void *arg, size_t length, uint64_t remote_addr,
                              uct_rkey_t rkey, uct_completion_t *comp);

#endif
