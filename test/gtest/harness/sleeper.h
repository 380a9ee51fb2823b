/* SPDX-License-Identifier: BSD-3-Clause */

/* Waiting as UCP does: progress only after the event descriptor has fired. */

#ifndef MONARCH_TEST_SLEEPER_H_
#define MONARCH_TEST_SLEEPER_H_

#include "entity.h"

class sleeper : public owned
{
public:
    /* From now on progress() passes `side` by while it sleeps. */
    explicit sleeper(entity &side,
                     unsigned events = UCT_EVENT_SEND_COMP | UCT_EVENT_RECV);

    /* Progress until it is idle and armed. Call it after each send. */
    void fall_asleep(where at = {});
    bool has_fired() const;

    unsigned wake_ups = 0;

private:
    entity &m_side;
    unsigned m_events;
    int m_fd = -1;
};

#endif
