/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Flow control of active messages. A sender that runs low says how many it has
 * sent; the receiver posts receives, then answers with how many it may have
 * sent. So a plain message needs no bookkeeping at the receiver.
 *
 * This is the arithmetic. It counts messages since the connection began.
 */

#ifndef UCT_MONARCH_RC_PROTO_FC_H_
#define UCT_MONARCH_RC_PROTO_FC_H_

#include "rc/proto/config.h"
#include "rc/proto/wire.h"

typedef struct {
    /* As sender */
    int32_t available; /* not negative while the next message can be a plain one
                        */
    int32_t reserved;  /* the other credits */
    int32_t window;    /* credits after the last grant */
    uint16_t limit;    /* messages that may have been sent */
    uint8_t asked;     /* the strongest kind sent since the last grant */
    uint8_t is_starved; /* a message was refused since the last grant */
    uint8_t is_unlimited;
    uint8_t is_two_way; /* a grant can ride on one of the peer's messages */
    /* As receiver */
    uint8_t has_grant; /* the next message should carry `granted` */
    uint16_t granted;
    uint8_t first; /* the peer's first window; 0 for no flow control */
    uct_monarch_promise_t promise;
} uct_monarch_rc_fc_t;

/* Once `first` is set. `theirs` is the peer's. */
void uct_monarch_rc_fc_init(uct_monarch_rc_fc_t *fc,
                            const uct_monarch_rc_settings_t *settings,
                            unsigned theirs, int is_two_way);

/*
 * For a message that is certain to be sent, when `available` is negative.
 * Returns the bits to add to its word, or UCS_ERR_NO_RESOURCE.
 */
int64_t uct_monarch_rc_fc_take(uct_monarch_rc_fc_t *fc,
                               const uct_monarch_rc_settings_t *settings);

/* Acts on the peer's grant. Returns whether that adds any credit. */
int uct_monarch_rc_fc_gain(uct_monarch_rc_fc_t *fc,
                           const uct_monarch_rc_settings_t *settings,
                           uint16_t limit);

/* Sets `granted` to `window` beyond the messages that have been received. */
void uct_monarch_rc_fc_grant(uct_monarch_rc_fc_t *fc,
                             const uct_monarch_rc_settings_t *settings,
                             uint16_t received, unsigned window,
                             int rides_on_message);

static inline int uct_monarch_rc_fc_credits(const uct_monarch_rc_fc_t *fc)
{
    return fc->is_unlimited ? INT32_MAX : (fc->reserved + fc->available + 1);
}

#endif
