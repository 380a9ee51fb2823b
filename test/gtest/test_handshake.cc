/* SPDX-License-Identifier: BSD-3-Clause */

/* How connections are made, and how their passive ends go away. */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/sleeper.h"
#include "harness/stream.h"

#include <ucs/async/async_fwd.h>

#include <atomic>
#include <sys/eventfd.h>
#include <unistd.h>

namespace
{

const unsigned HANDSHAKE = RC | TO_IFACE;

/* Run it on a clean network and, on a model, on one that mangles datagrams. */
void on_both_networks(const std::function<void()> &body)
{
    body();
    release_owned();
    if (model::present() && current().is(HANDSHAKE)) {
        note context("datagrams lost, repeated and reordered");
        model::set("ud_loss=20,ud_repeat=30,ud_reorder=30");
        body();
    }
}

void check_qp_count(size_t expected)
{
    if (model::present() && current().is(RC)) {
        WAIT_FOR(model::rc_qps().size() == expected);
    }
}

/* Keeps UCS's async thread from all other work, until it is released. */
class async_hold : public owned
{
public:
    async_hold() : m_fd(eventfd(1, EFD_CLOEXEC))
    {
        CHECK_OK(ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                             m_fd, UCS_EVENT_SET_EVREAD, hold,
                                             this, nullptr));
    }

    void tear_down(stage) override
    {
        release();
    }

    void release()
    {
        if (!m_is_released.exchange(true)) {
            ucs_async_remove_handler(m_fd, 1);
            close(m_fd);
        }
    }

    std::atomic<bool> is_holding{false};

private:
    static void hold(int fd, ucs_event_set_types_t, void *arg)
    {
        auto *self = static_cast<async_hold *>(arg);
        eventfd_t count;

        eventfd_read(fd, &count);
        self->is_holding = true;
        while (!self->m_is_released) {
            usleep(100);
        }
    }

    int m_fd;
    std::atomic<bool> m_is_released{false};
};

} // namespace

UCT_TEST(connect, both_sides_at_once, ALL)
{
    on_both_networks([] {
        stream &forward = open_stream();
        stream &back    = open_stream_back(forward);

        forward.load();
        back.load();
        forward.finish();
        back.finish();
        check_qp_count(current().is(TO_EP) ? 2 : 4);
    });
}

UCT_TEST(connect, to_oneself, ALL)
{
    on_both_networks([] {
        entity &side = open_entity();

        exercise(open_stream(side, side));
        check_qp_count(2);
    });
}

UCT_TEST(connect, many_endpoints_and_paths_to_one_peer, ALL)
{
    on_both_networks([] {
        entity &sender = open_entity("NUM_PATHS=4");
        entity &target = open_entity("NUM_PATHS=4");
        std::vector<stream *> streams(std::max(scaled(30), size_t(8)));

        for (size_t i = 0; i < streams.size(); ++i) {
            streams[i] =
                    &make<stream>(connect(sender, target, i % 4), target, 4096);
            streams[i]->load();
        }
        for (stream *traffic : streams) {
            traffic->finish();
        }
        check_qp_count(2 * streams.size());
    });
}

/* More than the datagram queues hold, as at the start of a large job */
UCT_TEST(connect, storm, TO_IFACE)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    size_t count   = scaled(500);

    for (size_t i = 0; i < count; ++i) {
        endpoint &ep = connect_to_iface(sender, target);
        auto action  = [&ep] { return try_send(ep, {}); };

        if (action() != UCS_OK) {
            ucs_status_t status = make<pending_request>(action).add_to(ep);
            CHECK_OK((status == UCS_ERR_BUSY) ? action() : status);
        }
    }
    WAIT_FOR(target.inbox[0].size() == count);
}

UCT_TEST(connect, target_that_never_progresses, ALL)
{
    on_both_networks([] {
        stream &traffic = open_stream();

        require(traffic.ep.owner, GET_ZCOPY);
        traffic.target.progressing = false;
        for (const shape &form : all_shapes(traffic.ep.owner)) {
            traffic.post(form, form.is_am() ? 0 : scaled(40));
        }
        traffic.finish();
    });
}

UCT_TEST(connect, both_sides_asleep, ALL)
{
    on_both_networks([] {
        stream &traffic = open_stream();
        sleeper &sender = make<sleeper>(traffic.ep.owner);

        make<sleeper>(traffic.target);
        traffic.post_or_queue(AM_BCOPY);
        sender.fall_asleep();
        WAIT_FOR(traffic.arrived() == 1);
        traffic.finish();
    });
}

UCT_TEST(connect, closing_one_direction_leaves_the_other, TO_IFACE)
{
    on_both_networks([] {
        stream &forward = open_stream().warm_up();
        stream &back    = open_stream_back(forward);

        back.load(3);
        forward.ep.destroy();
        back.load(3);
        back.finish();
    });
}

UCT_TEST(connect, is_connected_compares_addresses, ALL)
{
    stream &traffic = open_stream();
    entity &other   = open_entity();
    bool pairs      = current().is(TO_EP);
    address peer    = pairs ? traffic.ep.partner->get_address() :
                              traffic.target.get_address();
    address wrong   = pairs ? traffic.target.create_ep().get_address() :
                              other.get_address();

    for (int used = 0; used < 2; ++used) {
        CHECK(traffic.ep.is_connected_to(peer));
        CHECK(!traffic.ep.is_connected_to(wrong));
        traffic.warm_up();
    }
}

UCT_TEST(connect, endpoint_that_is_never_paired, TO_EP)
{
    entity &side = open_entity();
    endpoint &ep = side.create_ep();

    CHECK(!ep.is_connected_to(side.create_ep().get_address()));
    CHECK_STATUS(try_send(ep, {}), UCS_ERR_NO_RESOURCE);
    CHECK_OK(uct_ep_flush(ep.handle, 0, nullptr));
}

/* After each number of turns, so at each stage of it */
UCT_TEST(handshake, destroy_in_the_middle, HANDSHAKE)
{
    on_both_networks([] {
        entity &sender = open_entity();
        entity &target =
                open_entity(impatient() + " PASSIVE_PROBE_INTERVAL=50ms");

        for (size_t i = 0; i < scaled(40); ++i) {
            endpoint &ep = connect(sender, target);

            CHECK_STATUS(try_send(ep, {}), UCS_ERR_NO_RESOURCE);
            progress_for(20e-6 * double(i));
            ep.destroy();
        }

        exercise(open_stream(sender, target));
        CHECK_EQ(target.inbox[0].size(), 0);
        check_qp_count(2);
    });
}

UCT_TEST(handshake, target_closes_in_the_middle, HANDSHAKE)
{
    entity &sender = open_entity(impatient());
    std::vector<endpoint *> eps(8);

    for (size_t i = 0; i < eps.size(); ++i) {
        entity &target = open_entity();

        eps[i] = &connect(sender, target);
        CHECK_STATUS(try_send(*eps[i], {}), UCS_ERR_NO_RESOURCE);
        progress_for(50e-6 * double(i));
        target.close();
    }
    for (endpoint *ep : eps) {
        CHECK(UCS_STATUS_IS_ERR(ep->check_until_error()));
    }
}

UCT_TEST(handshake, time_out_wakes_a_sleeper, HANDSHAKE)
{
    stream &traffic = open_stream("CONNECT_TIMEOUT=100ms");
    sleeper &sender = make<sleeper>(traffic.ep.owner);

    traffic.target.close();
    CHECK_STATUS(try_send(traffic.ep, {}), UCS_ERR_NO_RESOURCE);
    sender.fall_asleep();
    CHECK_STATUS(traffic.ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), "CONNECT_TIMEOUT");
}

UCT_TEST(handshake, goes_on_after_all_datagrams_were_lost, MODEL | HANDSHAKE)
{
    stream &traffic = open_stream();
    model::delta dropped("ud_dropped");

    model::set("ud_loss=100");
    traffic.load();
    WAIT_FOR(dropped() >= 3);
    CHECK_EQ(traffic.posted(), 0);
    model::set("ud_loss=0");
    traffic.finish();
}

UCT_TEST(handshake, goes_on_after_its_queue_pair_has_failed, MODEL | HANDSHAKE)
{
    stream &traffic = open_stream();

    for (const nicsim_qp_info_t &qp : model::ud_qps()) {
        model::fail_qp(qp.qpn);
    }
    exercise(traffic);
}

UCT_TEST(handshake, goes_on_after_a_restart_has_failed, MODEL | HANDSHAKE)
{
    stream &traffic = open_stream();
    model::delta faults("faults");

    model::set("fail_call=1");
    model::fail_qp(model::handshake_qpn());
    WAIT_FOR(faults() == 2);
    exercise(traffic);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), "cannot restart");
}

UCT_TEST(handshake, goes_on_after_arp_has_failed, MODEL | HANDSHAKE)
{
    resource place = other_device();

    model::set(format("link=roce,gids=ip4v2,arp@%c=0", place.md_name.back()));
    entity &target  = open_entity(entity_params().on(place));
    stream &traffic = open_stream(open_entity(), target);
    model::delta requests("cqes_recv");

    /* A queue pair for each copy would cost the target a second each time */
    target.progressing = false;
    traffic.post_or_queue(AM_BCOPY);
    WAIT_FOR(requests() >= 3);
    CHECK_EQ(model::rc_qps().size(), 1);

    model::set("arp=1");
    target.progressing = true;
    traffic.finish();
}

/* Sends one message on each of a number of new endpoints. */
UCT_PEER(askers)
{
    entity &side   = open_entity();
    address target = parent.read_address();
    std::vector<endpoint *> eps(parent.read_number());

    for (endpoint *&ep : eps) {
        ep = &side.create_ep(&target);
        CHECK_STATUS(try_send(*ep, {}), UCS_ERR_NO_RESOURCE);
    }
    for (endpoint *ep : eps) {
        send(*ep, {});
    }
    parent.barrier();
}

/* As on a host with several NICs, at the start of a large job */
UCT_TEST(handshake, storm_leaves_other_ifaces_their_turn, MODEL | HANDSHAKE)
{
    const size_t STORM = 96;
    entity &busy = open_entity(), &quiet = open_entity();
    async_hold &thread = make<async_hold>();

    /* Returns once the requests wait in that iface's completion queue */
    auto ask = [](entity &target, size_t index, size_t count) -> child & {
        uint32_t cqn   = model::ud_qps().at(index).recv_cqn;
        child &process = make<child>("askers");

        process.write_address(target.get_address());
        process.write_number(count);
        WAIT_FOR(model::cq(cqn).produced >= count);
        return process;
    };

    WAIT_FOR(thread.is_holding);
    child &many = ask(busy, 0, STORM), &one = ask(quiet, 1, 1);

    /* An event comes some time after its completion */
    model::set_pace(model::pace::stepped);
    model::run_until_idle();
    model::set_pace(model::pace::free);
    thread.release();
    WAIT_FOR((busy.inbox[0].size() == STORM) && (quiet.inbox[0].size() == 1));

    /* The one that asked last is accepted before most of the others */
    std::vector<nicsim_qp_info_t> qps = model::rc_qps();
    CHECK_EQ(qps.size(), STORM + 1);
    for (size_t i = STORM / 2; i < STORM; ++i) {
        CHECK_EQ(qps[i].send_cqn, qps.back().send_cqn);
    }

    for (child *process : {&many, &one}) {
        process->barrier();
        process->join();
    }
}

/* As in a process that was stopped, or that the machine had no time for */
UCT_TEST(handshake, own_stall_is_no_time_out, MODEL | RC_VERBS | TO_IFACE)
{
    stream &traffic = open_stream("CONNECT_TIMEOUT=500ms");
    model::delta dropped("ud_dropped");

    model::set("ud_loss=100");
    traffic.post_or_queue(AM_BCOPY);
    WAIT_FOR(dropped() >= 1);

    async_hold &thread = make<async_hold>();
    WAIT_FOR(thread.is_holding);
    progress_for(0.5);

    model::set("ud_loss=0");
    thread.release();
    traffic.finish();
}

/* As in the first all-to-all of a job, with a NIC that many ranks share */
UCT_TEST(handshake, goes_on_while_the_user_starts_another,
         MODEL | RC_VERBS | TO_IFACE)
{
    entity &sender  = open_entity();
    entity &target  = open_entity(entity_params().on(other_device()));
    endpoint &first = connect(sender, target);
    endpoint &next  = connect(sender, target);
    model::delta dropped("ud_dropped");

    model::set("ud_loss=100");
    CHECK_STATUS(try_send(first, {}), UCS_ERR_NO_RESOURCE);
    WAIT_FOR(dropped() >= 1);

    model::set(format("ud_loss=0,qp_delay@%c=999", current().md_name.back()));
    CHECK_STATUS(try_send(next, {}), UCS_ERR_NO_RESOURCE);
    CHECK_OK(try_send(first, {}));
    WAIT_FOR(target.inbox[0].size() == 1);
}

UCT_TEST(handshake, nothing_is_sent_before_the_target_is_ready,
         MODEL | HANDSHAKE)
{
    model::delta early("early_sends");

    on_both_networks([] {
        entity &sender = open_entity();
        entity &target = open_entity();

        for (size_t i = 0; i < scaled(10); ++i) {
            stream &traffic = open_stream(sender, target);
            traffic.post(AM_BCOPY, 100);
            traffic.finish();
        }
    });
    CHECK_EQ(early(), 0);
}

UCT_TEST(restart, old_address_does_not_reach_the_new_peer, MODEL | TO_IFACE)
{
    model::set("reuse_qpn=1");
    entity &sender   = open_entity(impatient());
    entity &old      = open_entity();
    endpoint &unused = connect(sender, old);
    uint32_t number  = model::handshake_qpn();

    old.close();
    entity &reborn = open_entity();
    CHECK_EQ(model::handshake_qpn(), number);
    CHECK(!unused.is_connected_to(reborn.get_address()));
    CHECK(UCS_STATUS_IS_ERR(unused.first_error()));
    CHECK_EQ(reborn.inbox[0].size(), 0);
    exercise(open_stream(sender, reborn));
}

/* It asks with the numbers of a connection that the target still has */
UCT_TEST(restart, initiator_with_the_same_numbers, MODEL | HANDSHAKE)
{
    entity &target  = open_entity();
    uint32_t number = 0;

    model::set("reuse_qpn=1");
    for (int life = 0; life < 3; ++life) {
        stream &traffic = open_stream(open_entity(), target);

        exercise(traffic);
        CHECK((life == 0) || (model::rc_qps().back().dest_qpn == number));
        number = model::rc_qps().back().dest_qpn;

        model::set("ud_loss=100");
        traffic.ep.owner.close();
        model::set("ud_loss=0");
    }
}

UCT_TEST(passive, reclaimed_after_a_close, MODEL | HANDSHAKE)
{
    stream &traffic = open_stream().warm_up();

    traffic.ep.destroy();
    check_qp_count(0);

    open_stream(traffic.ep.owner, traffic.target).warm_up();
    traffic.ep.owner.close();
    check_qp_count(0);
}

UCT_TEST(passive, reclaimed_while_the_target_sleeps, MODEL | HANDSHAKE)
{
    stream &traffic = open_stream().warm_up();

    make<sleeper>(traffic.target);
    traffic.ep.destroy();
    check_qp_count(0);
}

UCT_TEST(passive, reclaimed_after_a_crash, HANDSHAKE)
{
    entity &side = open_entity(
            impatient() + " PASSIVE_PROBE_INTERVAL=20ms MAX_PASSIVE_QPS=1");
    echo_peer peer(side);

    /* Probes do no harm to a connection that is only idle */
    peer.ping(1);
    progress_for(0.1);
    peer.ping(2);

    peer.process.kill();
    peer.ep.destroy();
    check_qp_count(0);

    /* Its place is free again */
    entity &next = open_entity();
    for (waiter waiting("a free place"); side.inbox[0].empty();) {
        endpoint &ep = connect(next, side);
        ep.may_fail  = true;
        WAIT_FOR(try_send(ep, {}) != UCS_ERR_NO_RESOURCE);
        waiting.remaining_ms();
        progress_for(0.02);
    }
    take_log();
}

UCT_TEST(passive, limit_is_a_clear_refusal, HANDSHAKE)
{
    entity &sender = open_entity();
    entity &target = open_entity("MAX_PASSIVE_QPS=2");
    stream &first  = open_stream(sender, target).warm_up();
    stream &second = open_stream(sender, target).warm_up();

    CHECK_STATUS(connect(sender, target).first_error(), UCS_ERR_REJECTED);
    std::vector<std::string> lines = take_log(UCS_LOG_LEVEL_DIAG);
    CHECK_GE(lines.size(), 1);
    for (const std::string &line : lines) {
        CHECK_HAS(line, "MAX_PASSIVE_QPS");
    }
    exercise(first);
    exercise(second);
}

UCT_TEST(no_ud, offers_pairs_only, MODEL | RC | TO_EP)
{
    bool has_ud     = open_entity().has(UCT_IFACE_FLAG_CONNECT_TO_IFACE);
    size_t before   = model::ud_qps().size();
    stream &by_wish = open_stream("CONNECT=ep");

    model::set("ud=0");
    stream &by_need = open_stream();
    for (stream *traffic : {&by_wish, &by_need}) {
        CHECK(!traffic->target.has(UCT_IFACE_FLAG_CONNECT_TO_IFACE));
        exercise(*traffic);
    }
    CHECK_EQ(before, has_ud);
    CHECK_EQ(model::ud_qps().size(), before);

    CHECK(make<entity>().open("CONNECT=iface") != UCS_OK);
    CHECK_HAS(take_log_line(), "CONNECT");
}
