/* SPDX-License-Identifier: BSD-3-Clause */

/* The event descriptor. A lost wake-up shows as a wait that times out. */

#include "harness/sleeper.h"
#include "harness/stream.h"

#include <sched.h>

namespace
{

/* With no progress, which would wake a sleeper. */
void spin_until(const std::function<bool()> &condition, where at = {})
{
    for (waiter limit("the condition", at); !condition(); sched_yield()) {
        limit.remaining_ms();
    }
}

} // namespace

UCT_TEST(events, advertised, ONE_MODE)
{
    const uint64_t NEEDED = UCT_IFACE_FLAG_EVENT_FD |
                            UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_RECV;

    CHECK_EQ(open_entity().attr.cap.event_flags & NEEDED, NEEDED);
}

UCT_TEST(events, idle_iface_stays_asleep, ALL)
{
    stream &traffic = open_stream();

    exercise(traffic);
    settle();
    sleeper &sender = make<sleeper>(traffic.ep.owner);
    sleeper &target = make<sleeper>(traffic.target);
    settle();
    CHECK_EQ(sender.wake_ups, 0);
    CHECK_EQ(target.wake_ups, 0);
}

/* The first message finds an iface that has only ever been armed */
UCT_TEST(events, each_message_wakes_the_receiver, ALL)
{
    stream &traffic = open_stream();
    sleeper &target = make<sleeper>(traffic.target, UCT_EVENT_RECV);

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        for (size_t i = 0; form.is_am() && (i < scaled(20)); ++i) {
            unsigned before = target.wake_ups;
            traffic.post(form);
            traffic.finish();
            CHECK_GE(target.wake_ups, before + 1);
        }
    }
}

UCT_TEST(events, each_completion_wakes_the_sender, ALL)
{
    stream &traffic = open_stream();
    sleeper &sender = make<sleeper>(traffic.ep.owner);

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        note context(form.name());
        traffic.post_or_queue(form);
        sender.fall_asleep();
        WAIT_FOR((traffic.queued() == 0) && (traffic.outstanding() == 0));
        traffic.finish();
    }
}

/* It is either refused, or the descriptor fires: the message is never missed */
UCT_TEST(events, arming_with_a_message_waiting, ALL)
{
    stream &traffic = open_stream().warm_up();
    entity &target  = traffic.target;
    sleeper &asleep = make<sleeper>(target, UCT_EVENT_RECV);

    for (size_t i = 0; i < scaled(20); ++i) {
        send(traffic.ep, pattern(8, i));
        spin_until([&] {
            traffic.ep.owner.progress();
            return uct_ep_flush(traffic.ep.handle, 0, nullptr) == UCS_OK;
        });

        if (uct_iface_event_arm(target.iface, UCT_EVENT_RECV) != UCS_ERR_BUSY) {
            spin_until([&] { return asleep.has_fired(); });
        }
        asleep.fall_asleep();
        CHECK_BYTES(receive(target), pattern(8, i));
    }
}

/* Connecting, credits and the pending queue all move on wake-ups alone */
UCT_TEST(events, both_sides_asleep, ALL)
{
    stream &forward = open_stream("FC_WND_SIZE=16 TX_QUEUE_LEN=32");
    stream &back    = open_stream_back(forward);
    sleeper &near   = make<sleeper>(forward.ep.owner);
    sleeper &far    = make<sleeper>(forward.target);

    for (const shape &form : all_shapes(forward.target)) {
        forward.post_or_queue(form, scaled(40));
        back.post_or_queue(form, scaled(40));
    }
    near.fall_asleep();
    far.fall_asleep();
    forward.finish();
    back.finish();
}

UCT_TEST(events, ping_pong_asleep, ALL)
{
    stream &forward = open_stream();
    stream &back    = open_stream_back(forward);

    make<sleeper>(forward.ep.owner);
    make<sleeper>(forward.target);
    for (size_t i = 0; i < scaled(100); ++i) {
        for (stream *traffic : {&forward, &back}) {
            send(traffic->ep, pattern(i, i));
            CHECK_BYTES(receive(traffic->target), pattern(i, i));
        }
    }
}
