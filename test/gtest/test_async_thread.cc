/* SPDX-License-Identifier: BSD-3-Clause */

/* What the async thread does for a user who is away, and never to one who is
 * not. */

#include "harness/model.h"
#include "harness/stream.h"
#include "harness/vfs.h"

#include <poll.h>

#include <chrono>
#include <future>

namespace
{

int64_t accepted_connections(const entity &target)
{
    return current().is(SRD) ? vfs_number(target, "num_channels") :
                               int64_t(model::rc_qps().size());
}

/*
 * Keeps the async thread inside a kind of call to the variant's device. If the
 * test's thread comes to wait for it, a timer lets it go, and the test fails.
 */
class held_call : public owned
{
public:
    explicit held_call(const std::string &call)
    {
        model::set(format("hold_call@%c=%s", current().md_name.back(),
                          call.c_str()));
        m_timer = std::async(std::launch::async, [this] {
            m_released.get_future().wait_for(
                    std::chrono::duration<double>(timeout_seconds() / 2));
            return NICSIM_HOOK(set)("hold_call=none");
        });
    }

    static bool is_inside()
    {
        return model::counter("held_calls") > 0;
    }

    void release()
    {
        if (m_timer.valid()) {
            m_released.set_value();
            CHECK_EQ(m_timer.get(), 0);
        }
    }

    void tear_down(stage) override
    {
        release();
    }

private:
    std::promise<void> m_released;
    std::future<int> m_timer;
};

/*
 * `provoke` has the async thread make the call for the sender of `traffic`.
 * That sender's calls all return before the async thread's.
 */
void check_no_wait(stream &traffic, const std::string &call,
                   const std::function<void()> &provoke)
{
    entity &sender   = traffic.ep.owner;
    endpoint &unused = connect(sender, traffic.target);
    note context(call);

    settle();
    held_call &held    = make<held_call>(call);
    sender.progressing = false;
    provoke();
    WAIT_FOR(held.is_inside());
    sender.progressing = true;

    for (size_t i = 1; i <= 4; ++i) {
        CHECK_ACCEPTED(traffic.try_post(AM_BCOPY));
        WAIT_FOR(traffic.arrived() == i);
    }
    check_true(held.is_inside(), "messages to go during the call");

    /* Beyond the credits that it has */
    traffic.post_or_queue(AM_BCOPY, 100);
    traffic.load();
    settle();
    check_true(held.is_inside(),
               "sends and progress to return during the call");

    CHECK_STATUS(try_send(unused, {}), UCS_ERR_NO_RESOURCE);
    settle();
    check_true(held.is_inside(), "a first send to return during the call");

    held.release();
    traffic.finish();
    send(unused, pattern(8, 1));
    CHECK_BYTES(receive(traffic.target), pattern(8, 1));
}

/* On a device that the others have no address handle for yet. */
entity &open_stranger()
{
    return open_entity(entity_params().on(other_device()));
}

void check_accepting(const char *call)
{
    entity &stranger = open_stranger();
    stream &traffic  = open_stream().warm_up();
    stream &incoming = open_stream(stranger, traffic.ep.owner);

    check_no_wait(traffic, call, [&] { incoming.post_or_queue(AM_BCOPY); });
    incoming.finish();
}

} // namespace

UCT_TEST(slow_call, to_make_an_address_handle, MODEL | TO_IFACE)
{
    check_accepting("create_ah");
}

UCT_TEST(slow_call, to_make_a_queue_pair, MODEL | RC | TO_IFACE)
{
    check_accepting("create_qp");
}

UCT_TEST(slow_call, to_connect_as_the_target, MODEL | RC | TO_IFACE)
{
    check_accepting("modify_qp");
}

UCT_TEST(slow_call, to_destroy_a_queue_pair, MODEL | RC | TO_IFACE)
{
    entity &stranger = open_stranger();
    stream &traffic  = open_stream().warm_up();
    stream &incoming = open_stream(stranger, traffic.ep.owner).warm_up();

    check_no_wait(traffic, "destroy_qp", [&] { incoming.ep.destroy(); });
}

/* Connecting needs the source GID, on the user's thread as on the other */
UCT_TEST(slow_call, to_read_a_gid, MODEL | RC | TO_IFACE)
{
    model::set("link=roce");
    entity &sender   = open_entity();
    entity &target   = open_entity();
    stream &incoming = open_stream(open_stranger(), sender);
    held_call &held  = make<held_call>("query_gid");

    incoming.post_or_queue(AM_BCOPY);
    WAIT_FOR(held.is_inside());
    send(connect_pair(sender, target), pattern(8, 1), 1);
    CHECK_BYTES(receive(target, 1), pattern(8, 1));
    check_true(held.is_inside(), "a connection to be made during the call");

    held.release();
    incoming.finish();
}

/* The async thread reads of the first handshake's failure after the outage */
UCT_TEST(slow_call, fails_no_handshake_for_an_earlier_outage, MODEL | SRD)
{
    entity &sender   = open_entity();
    entity &target   = open_entity();
    entity &stranger = open_stranger();
    model::delta failures("cqes_error");

    model::set("outage=1");
    endpoint &lost = connect(sender, target);
    CHECK_STATUS(try_send(lost, {}), UCS_ERR_NO_RESOURCE);
    WAIT_FOR(model::counter("live_ahs") == 1);
    held_call &held = make<held_call>("create_ah");
    CHECK_STATUS(try_send(connect(sender, stranger), {}), UCS_ERR_NO_RESOURCE);
    WAIT_FOR(held.is_inside());
    model::set("outage=long");
    WAIT_FOR(failures() > 0);
    model::set("outage=0");

    stream &traffic = open_stream(sender, target);
    traffic.post_or_queue(AM_BCOPY);
    progress_for(0.02); /* beyond its turn to post, so that it polls next */
    held.release();
    CHECK_STATUS(lost.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    traffic.finish();
}

UCT_TEST(absent_target, frees_closed_connections, MODEL | TO_IFACE)
{
    const size_t LIMIT = 16;

    set_env("UCX_MONARCH_MAX_PASSIVE_QPS", std::to_string(LIMIT));
    set_env("UCX_MONARCH_E_MAX_CHANNELS", std::to_string(LIMIT));
    entity &sender = open_entity();
    entity &target = open_entity();

    require(sender, PUT_ZCOPY);
    target.progressing = false;
    for (size_t i = 0; i < 5 * LIMIT; ++i) {
        note context(format("connection %zu", i));
        stream &traffic = open_stream(sender, target, 4096);

        traffic.post(shape(PUT_ZCOPY, 1000));
        traffic.finish();
        traffic.ep.destroy();
    }
    WAIT_FOR(accepted_connections(target) == 0);
}

/* Freeing a queue pair must not take its messages out of the completion queue
 */
UCT_TEST(absent_target, keeps_the_messages_of_closed_connections,
         MODEL | TO_IFACE)
{
    const size_t COUNT = 8;
    entity &sender     = open_entity();
    entity &target     = open_entity();

    target.progressing = false;
    for (uint8_t id = 0; id < COUNT; ++id) {
        endpoint &ep = connect(sender, target);

        send(ep, pattern(100, id), id);
        send(ep, pattern(200, id), id);
        flush(ep, UCT_FLUSH_FLAG_LOCAL);
        ep.destroy();
    }

    progress_for(0.4);
    target.progressing = true;
    for (uint8_t id = 0; id < COUNT; ++id) {
        CHECK_BYTES(receive(target, id), pattern(100, id));
        CHECK_BYTES(receive(target, id), pattern(200, id));
    }
    WAIT_FOR(accepted_connections(target) == 0);
}

UCT_TEST(events, none_for_a_connection_made_while_not_armed, ALL)
{
    stream &traffic = open_stream();

    traffic.post(AM_BCOPY);
    traffic.finish();
    settle();
    for (entity *side : {&traffic.ep.owner, &traffic.target}) {
        pollfd event = {-1, POLLIN, 0};

        CHECK_OK(uct_iface_event_fd_get(side->iface, &event.fd));
        CHECK_EQ(poll(&event, 1, 0), 0);
        CHECK_OK(uct_iface_event_arm(side->iface, UCT_EVENT_RECV));
        CHECK_EQ(poll(&event, 1, 20), 0);
    }
}
