/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/proto/fc.h"

/* The count of credits left at which a request of this kind goes out, or -1. */
static int
uct_monarch_rc_fc_threshold(const uct_monarch_rc_fc_t *fc,
                            const uct_monarch_rc_settings_t *settings,
                            uct_monarch_rc_kind_t kind)
{
    int is_soft = (kind == UCT_MONARCH_RC_AM_WISH);

    if ((fc->asked >= kind) || (is_soft && !fc->is_two_way)) {
        return -1;
    }

    return fc->window *
           (is_soft ? settings->fc_soft_thresh : settings->fc_hard_thresh);
}

/* Makes the credits available up to the next message that is not a plain one.
 */
static void uct_monarch_rc_fc_set(uct_monarch_rc_fc_t *fc,
                                  const uct_monarch_rc_settings_t *settings,
                                  int credits)
{
    int soft =
            uct_monarch_rc_fc_threshold(fc, settings, UCT_MONARCH_RC_AM_WISH);
    int hard = uct_monarch_rc_fc_threshold(fc, settings, UCT_MONARCH_RC_AM_ASK);
    int plain =
            fc->has_grant ? 0 : ucs_max(credits - 1 - ucs_max(soft, hard), 0);

    fc->reserved  = credits - plain;
    fc->available = plain - 1;
}

void uct_monarch_rc_fc_init(uct_monarch_rc_fc_t *fc,
                            const uct_monarch_rc_settings_t *settings,
                            unsigned theirs, int is_two_way)
{
    fc->is_unlimited = (theirs == 0) || (fc->first == 0);
    fc->is_two_way   = is_two_way;
    fc->window       = (int32_t)theirs;
    fc->limit        = theirs;
    fc->granted      = fc->first;
    uct_monarch_rc_fc_set(fc, settings, theirs);
}

int64_t uct_monarch_rc_fc_take(uct_monarch_rc_fc_t *fc,
                               const uct_monarch_rc_settings_t *settings)
{
    int left      = uct_monarch_rc_fc_credits(fc) - 1;
    uint16_t sent = fc->limit - left;
    uint32_t word = 0;

    if (fc->is_unlimited) {
        fc->available = INT32_MAX;
        return 0;
    } else if (left < 0) {
        fc->is_starved = 1;
        return UCS_ERR_NO_RESOURCE;
    }

    if (left <=
        uct_monarch_rc_fc_threshold(fc, settings, UCT_MONARCH_RC_AM_ASK)) {
        fc->asked = UCT_MONARCH_RC_AM_ASK;
        word      = uct_monarch_rc_word(UCT_MONARCH_RC_AM_ASK, sent);
    } else if (fc->has_grant) {
        fc->has_grant = 0;
        word = uct_monarch_rc_word(UCT_MONARCH_RC_AM_GRANT, fc->granted);
    } else if (left <= uct_monarch_rc_fc_threshold(fc, settings,
                                                   UCT_MONARCH_RC_AM_WISH)) {
        fc->asked = UCT_MONARCH_RC_AM_WISH;
        word      = uct_monarch_rc_word(UCT_MONARCH_RC_AM_WISH, sent);
    }

    uct_monarch_rc_fc_set(fc, settings, left);
    ++fc->available; /* which the message is about to take */
    return word;
}

int uct_monarch_rc_fc_gain(uct_monarch_rc_fc_t *fc,
                           const uct_monarch_rc_settings_t *settings,
                           uint16_t limit)
{
    int gain = (int16_t)(limit - fc->limit);

    if (gain > 0) {
        fc->window     = uct_monarch_rc_fc_credits(fc) + gain;
        fc->limit      = limit;
        fc->asked      = UCT_MONARCH_RC_AM;
        fc->is_starved = 0;
        uct_monarch_rc_fc_set(fc, settings, fc->window);
    }

    return gain > 0;
}

void uct_monarch_rc_fc_grant(uct_monarch_rc_fc_t *fc,
                             const uct_monarch_rc_settings_t *settings,
                             uint16_t received, unsigned window,
                             int rides_on_message)
{
    uint16_t limit = received + window;

    /* A grant that adds nothing would leave no message to ask again with. */
    fc->granted =
            ((int16_t)(limit - fc->granted) > 0) ? limit : (fc->granted + 1);
    fc->has_grant = rides_on_message;
    uct_monarch_rc_fc_set(fc, settings, uct_monarch_rc_fc_credits(fc));
}
