/* SPDX-License-Identifier: BSD-3-Clause */

/* What is particular to monarch_e; see docs/efa.md. */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/sleeper.h"
#include "harness/stream.h"
#include "harness/vfs.h"

namespace
{

const unsigned EFA = MODEL | SRD;

void check_refusal(entity &sender, entity &target, const char *setting)
{
    CHECK_STATUS(connect(sender, target).first_error(), UCS_ERR_REJECTED);

    std::vector<std::string> lines = take_log(UCS_LOG_LEVEL_DIAG);
    CHECK_EQ(lines.size(), 2);
    for (const std::string &line : lines) {
        CHECK_HAS(line, setting);
    }
}

uint32_t data_qpn(const entity &side)
{
    return vfs_number(side, "qp_num");
}

/* Of the network to other_device() alone. */
void set_far_outage(const char *kind)
{
    model::set(format("outage@%c=%s", other_device().md_name.back(), kind));
}

} // namespace

UCT_TEST(efa, advertises_what_the_device_has, EFA)
{
    const uint64_t GET = UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY;
    const uint64_t PUT = UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                         UCT_IFACE_FLAG_PUT_ZCOPY;
    const std::pair<const char *, uint64_t> cases[] = {
            {"rdma=none", 0}, {"rdma=read", GET}, {"rdma=write", GET | PUT}};

    for (const auto &next : cases) {
        model::set(next.first);
        stream &traffic = open_stream();
        const auto &cap = traffic.ep.owner.attr.cap;

        CHECK_EQ(cap.flags & (GET | PUT), next.second);
        CHECK(!traffic.target.has(UCT_IFACE_FLAG_PUT_AM_ORDER));
        CHECK_EQ(atomic_shapes(traffic.target).size(), 0);
        CHECK_EQ(cap.am.max_bcopy, 8928);
        CHECK_EQ(cap.am.max_zcopy, 8928);
        exercise(traffic);
        for (op_kind kind :
             {PUT_SHORT, PUT_BCOPY, PUT_ZCOPY, GET_BCOPY, GET_ZCOPY}) {
            if (!supports(traffic.target, kind)) {
                CHECK_STATUS(traffic.try_post(kind), UCS_ERR_UNSUPPORTED);
            }
        }
    }
}

/* More than two rounds of the sequence numbers each time */
UCT_TEST(efa, messages_are_put_in_order, EFA)
{
    model::set_pace(model::pace::stepped);
    for (int seed = 0; seed < 4; ++seed) {
        model::set(format("reorder=%d,stragglers=%d", seed, 10 * seed));
        stream &traffic = open_stream();

        for (size_t round = 0; round < 25; ++round) {
            traffic.post(shape(AM_BCOPY, round), 100);
            traffic.post(AM_SHORT, 100);
        }
        traffic.finish();
        CHECK_EQ(vfs_number(traffic.target, "reordered") > 0, seed != 0);
        CHECK_EQ(vfs_number(traffic.target, "dropped"), 0);
    }
}

UCT_TEST(efa, early_messages_outnumber_the_buffers, EFA)
{
    stream &traffic =
            open_stream(open_entity(), open_entity("RX_MAX_BUFS=16")).warm_up();

    model::set("stragglers=20");
    model::set_pace(model::pace::stepped);
    traffic.post(shape(AM_BCOPY, 100), 1000);
    traffic.finish();
    CHECK_GE(vfs_number(traffic.target, "reordered"), 100);
}

UCT_TEST(efa, send_is_repeated_until_there_is_a_receive, EFA)
{
    entity &sender = open_entity("RNR_RETRY_COUNT=1");
    stream &traffic =
            open_stream(sender, open_entity("RX_QUEUE_LEN=4")).warm_up();

    traffic.target.progressing = false;
    traffic.post(AM_ZCOPY, 20);
    make<sleeper>(sender, UCT_EVENT_RECV);
    WAIT_FOR(vfs_number(sender, "resent") >= 50);
    CHECK_GE(traffic.outstanding(), 16);

    traffic.target.progressing = true;
    traffic.finish();
}

UCT_TEST(efa, cancel_needs_no_receive, EFA)
{
    stream &traffic =
            open_fragile(open_entity(), open_entity("RX_QUEUE_LEN=4"));

    traffic.target.progressing = false;
    traffic.post(AM_ZCOPY, 20);
    CHECK_STATUS(try_flush(traffic.ep, UCT_FLUSH_FLAG_CANCEL),
                 UCS_ERR_CANCELED);
    CHECK_EQ(traffic.finish_broken(), 20);
}

UCT_TEST(efa, cancel_waits_for_the_device, EFA)
{
    stream &traffic  = open_fragile();
    completion &comp = make<completion>();

    model::set("outage=1");
    traffic.load();
    size_t outstanding = traffic.outstanding();
    CHECK_STATUS(uct_ep_flush(traffic.ep.handle, UCT_FLUSH_FLAG_CANCEL,
                              comp.handle()),
                 UCS_INPROGRESS);
    settle();
    CHECK_EQ(traffic.outstanding(), outstanding);
    CHECK_EQ(comp.calls, 0);

    model::set("outage=0");
    comp.wait();
    CHECK_EQ(traffic.finish_broken(), outstanding);
}

UCT_TEST(efa, destroy_runs_no_callback_of_another_endpoint, EFA)
{
    stream &traffic = open_fragile();
    stream &other   = open_stream(traffic.ep.owner, traffic.target).warm_up();

    model::set_pace(model::pace::frozen);
    other.post(AM_ZCOPY, 5);
    traffic.post(AM_ZCOPY, 5);
    traffic.ep.destroy();
    CHECK_EQ(traffic.outstanding(), 0);
    CHECK_EQ(other.outstanding(), 5);

    model::set_pace(model::pace::free);
    other.finish();
}

/* Each completion is followed by the next before progress has returned */
UCT_TEST(efa, fast_device_does_not_overrun_a_short_queue, EFA)
{
    const unsigned COUNT = 20;
    stream &traffic      = open_stream("TX_QUEUE_LEN=4").warm_up();
    buffer &local        = traffic.ep.owner.alloc(8);
    operation op(shape(AM_ZCOPY, local.length), local, {});
    unsigned posted = 0;

    std::function<void()> post_next = [&] {
        if (posted++ < COUNT) {
            op.comp          = &make<completion>();
            op.comp->on_done = post_next;
            CHECK_STATUS(try_post(traffic.ep, op), UCS_INPROGRESS);
            model::run_until_idle();
        }
    };

    model::set_pace(model::pace::stepped);
    post_next();
    WAIT_FOR((posted > COUNT) && (traffic.target.inbox[0].size() == COUNT));
}

UCT_TEST(efa, transfers_beyond_the_limit_are_split, EFA)
{
    const size_t PART = 4096;

    model::set(format("rdma=write,max_rdma=%zu", PART));
    stream &traffic = open_stream().warm_up();
    for (op_kind kind : {PUT_ZCOPY, GET_ZCOPY}) {
        for (size_t length : {PART, PART + 1, 2 * PART, (20 * PART) - 1}) {
            model::delta requests((kind == PUT_ZCOPY) ? "wqes_write" :
                                                        "wqes_read");
            traffic.post(shape(kind, length), 2);
            traffic.finish();
            CHECK_EQ(requests(), 2 * ((length + PART - 1) / PART));
        }
    }
    exercise(traffic);
}

#ifdef __x86_64__
UCT_TEST(efa, pending_requests_share_doorbells, EFA)
{
    /* The model refuses a doorbell for more than the limit */
    for (int limit : {0, 8}) {
        model::set(format("rdma=write,doorbell=trap,tx_batch=%d", limit));
        stream &traffic = open_stream("TX_MAX_WR=64 TX_MAX_POLL=64").warm_up();

        model::set_pace(model::pace::stepped);
        CHECK_EQ(traffic.fill(PUT_SHORT), 64);
        traffic.post_or_queue(PUT_SHORT, 64);
        model::delta doorbells("doorbells");
        traffic.finish();
        CHECK_EQ(doorbells(), limit ? (64 / limit) : 1);
        release_owned();
    }
}
#endif

UCT_TEST(efa, status_of_each_remote_error, EFA)
{
    const std::pair<const char *, ucs_status_t> cases[] = {
            {"retry_exc", UCS_ERR_ENDPOINT_TIMEOUT},
            {"bad_qp", UCS_ERR_ENDPOINT_TIMEOUT},
            {"rem_abort", UCS_ERR_ENDPOINT_TIMEOUT},
            {"rem_access", UCS_ERR_CONNECTION_RESET},
            {"rem_op", UCS_ERR_CONNECTION_RESET},
            {"rem_inv_req", UCS_ERR_CONNECTION_RESET},
            {"bad_resp", UCS_ERR_IO_ERROR}};
    stream &bystander = open_stream().warm_up();
    entity &sender    = bystander.ep.owner;

    for (const auto &next : cases) {
        note context(next.first);
        stream &traffic = open_fragile(sender, bystander.target);

        settle();
        model::set(format("fail_wqe=1,fail_status=%s", next.first));
        traffic.post(AM_ZCOPY);
        CHECK_STATUS(traffic.ep.wait_error(), next.second);
        CHECK_EQ(traffic.finish_broken(), 1);

        std::string line = take_log_line(UCS_LOG_LEVEL_DIAG);
        CHECK_HAS(line, current().device);
        CHECK_HAS(line, format("QP %#x", data_qpn(bystander.target)));
        CHECK(line.find("dmesg") == std::string::npos);
        exercise(bystander);
    }

    model::set("fail_wqe=1,fail_status=rnr_retry_exc");
    exercise(bystander);
}

UCT_TEST(efa, local_error_fails_the_whole_iface, EFA)
{
    stream &traffic = open_fragile();
    entity &sender  = traffic.ep.owner;
    stream &idle    = open_fragile(sender, traffic.target);
    stream &back    = open_fragile(traffic.target, sender);

    settle();
    model::set("fail_wqe=1,fail_status=loc_prot");
    traffic.load();
    for (stream *each : {&traffic, &idle}) {
        CHECK_STATUS(each->ep.wait_error(), UCS_ERR_IO_ERROR);
        each->finish_broken();
    }
    CHECK_STATUS(connect(sender, traffic.target).first_error(),
                 UCS_ERR_IO_ERROR);
    CHECK_STATUS(back.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
}

UCT_TEST(efa, lost_grant_is_made_up_for, EFA)
{
    stream &traffic = open_stream("FC_WND_SIZE=1").warm_up();

    settle();
    model::set("fail_wqe=2");
    model::delta faults("faults");
    traffic.post_or_queue(AM_BCOPY, 3);
    make<sleeper>(traffic.ep.owner);
    traffic.finish();
    CHECK_EQ(faults(), 1);
}

UCT_TEST(efa, check_completes_with_the_answer, EFA)
{
    stream &traffic = open_stream();

    traffic.target.progressing = false;
    for (ucs_status_t expected : {UCS_OK, UCS_OK, UCS_ERR_ENDPOINT_TIMEOUT}) {
        completion &comp = make<completion>();

        if (expected != UCS_OK) {
            traffic.target.close();
        }
        CHECK_STATUS(uct_ep_check(traffic.ep.handle, 0, comp.handle()),
                     UCS_INPROGRESS);
        CHECK_STATUS(comp.wait(), expected);
    }
    traffic.ep.wait_error();
}

UCT_TEST(efa, checks_complete_before_a_destroy_returns, EFA)
{
    stream &traffic      = open_stream().warm_up();
    completion *checks[] = {&make<completion>(), &make<completion>(),
                            &make<completion>()};
    unsigned completed   = 0;

    for (completion *each : checks) {
        each->on_done = [&] {
            if (completed++ == 0) {
                traffic.ep.destroy();
                CHECK_EQ(completed, 3);
            }
        };
        CHECK_STATUS(uct_ep_check(traffic.ep.handle, 0, each->handle()),
                     UCS_INPROGRESS);
    }
    WAIT_FOR(completed == 3);
}

UCT_TEST(efa, no_check_outlasts_the_error_handler, EFA)
{
    stream &traffic   = open_fragile();
    completion &first = make<completion>();
    completion &next  = make<completion>();

    first.on_done = [&] {
        CHECK_STATUS(uct_ep_check(traffic.ep.handle, 0, next.handle()),
                     UCS_ERR_NO_RESOURCE);
    };
    traffic.target.close();
    CHECK_STATUS(uct_ep_check(traffic.ep.handle, 0, first.handle()),
                 UCS_INPROGRESS);
    CHECK_STATUS(traffic.ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_EQ(first.calls, 1);
}

UCT_TEST(efa, silent_host_does_not_hold_up_handshakes, EFA)
{
    const unsigned RANKS = 100, OF_ONE_RANK = 600;
    entity &sender = open_entity("CONNECT_TIMEOUT=1000s");
    address peer =
            open_entity(entity_params().on(other_device())).get_address();
    std::vector<endpoint *> lost;

    set_far_outage("1");
    for (unsigned i = 0; i < RANKS + OF_ONE_RANK; ++i) {
        peer.iface.back() += (i < RANKS); /* its queue pair's number */
        lost.push_back(&sender.create_ep(&peer));
        CHECK_STATUS(try_send(*lost.back(), {}), UCS_ERR_NO_RESOURCE);
    }
    exercise(open_stream(sender, open_entity()));

    /* The device's time-out is not waited out again for each of them */
    model::delta time_outs("cqes_error");
    set_far_outage("long");
    for (endpoint *ep : lost) {
        CHECK_STATUS(ep->wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    }
    CHECK_LE(time_outs(), RANKS + 10);
}

UCT_TEST(efa, close_frees_the_control_messages_that_wait, EFA)
{
    entity &sender = open_entity();
    entity &target = open_entity();

    model::set("outage=1");
    for (int i = 0; i < 20; ++i) {
        CHECK_STATUS(try_send(connect(sender, target), {}),
                     UCS_ERR_NO_RESOURCE);
    }
    WAIT_FOR(model::counter("live_ahs") == 1);
    sender.close();
    CHECK_EQ(model::counter("live_ahs"), 0);
}

UCT_TEST(efa, silent_host_does_not_take_the_whole_queue, EFA)
{
    stream &live = open_stream("TX_QUEUE_LEN=64").warm_up();
    entity &far  = open_entity(entity_params().on(other_device()));
    std::vector<stream *> stuck(5);

    for (stream *&each : stuck) {
        each = &open_stream(live.ep.owner, far).warm_up();
    }
    set_far_outage("1");
    for (stream *each : stuck) {
        each->post_or_queue(AM_BCOPY, 20);
    }

    exercise(live);
    live.post_or_queue(AM_BCOPY, 100);
    live.finish();

    set_far_outage("0");
    for (stream *each : stuck) {
        each->finish();
    }
}

UCT_TEST(efa, unread_grants_do_not_take_the_whole_queue, EFA)
{
    stream &live = open_stream("TX_QUEUE_LEN=32").warm_up();
    stream &back = open_stream_back(live).warm_up();
    entity &deaf = open_entity("RX_QUEUE_LEN=4");
    std::vector<stream *> senders(24);

    for (stream *&each : senders) {
        each = &open_stream(deaf, live.ep.owner).warm_up();
    }
    deaf.progressing = false;
    for (stream *each : senders) {
        size_t count = each->fill(AM_SHORT);
        WAIT_FOR(each->arrived() == count);
    }

    exercise(live);
    back.post(AM_BCOPY, 500);
    back.finish();

    deaf.progressing = true;
    for (stream *each : senders) {
        each->post(AM_SHORT, 50);
        each->finish();
    }
}

/* Beyond the first few senders, which have large windows */
UCT_TEST(efa, quiet_connection_costs_no_receive, EFA)
{
    const int64_t FIRST = 50, QUIET = 100;
    stream &busy   = open_stream().warm_up();
    entity &sender = busy.ep.owner;
    auto posted    = [&] {
        return vfs_number(busy.target, "posted_receives") +
               vfs_number(sender, "posted_receives");
    };
    auto greet = [&](int64_t count) {
        for (int64_t i = 0; i < count; ++i) {
            send(connect(sender, busy.target), pattern(8, i));
            CHECK(receive(busy.target) == pattern(8, i));
            settle();
        }
    };

    greet(FIRST);
    const int64_t before = posted();
    greet(QUIET);
    for (int64_t i = 0; (i < QUIET) && supports(sender, PUT_BCOPY); ++i) {
        stream &puts = open_stream(sender, busy.target, 4 * UCS_KBYTE);
        puts.post(PUT_BCOPY);
        puts.finish();
    }
    CHECK_LE(posted() - before, 4);

    /* A busy sender still finds a receive for each credit */
    model::set_pace(model::pace::stepped);
    model::delta not_ready("rnr");
    busy.post(AM_SHORT, 1000);
    busy.finish();
    CHECK_EQ(not_ready(), 0);
}

UCT_TEST(efa, many_silent_peers_leave_room_for_a_live_one, EFA)
{
    const size_t SILENT = 200;
    stream &live        = open_stream().warm_up();
    entity &far         = open_entity(entity_params().on(other_device()));
    std::vector<stream *> stuck(SILENT);

    require(far, PUT_BCOPY);
    for (stream *&each : stuck) {
        each = &open_stream(live.ep.owner, far, 64 * UCS_KBYTE);
        each->post(PUT_BCOPY);
        each->finish();
    }
    set_far_outage("1");
    for (stream *each : stuck) {
        CHECK_GE(each->fill(PUT_BCOPY), 1);
    }

    exercise(live);
    set_far_outage("0");
    for (stream *each : stuck) {
        each->finish();
    }
}

/* The device reports success for each send, and nobody calls ep_check */
UCT_TEST(efa, target_restarts_with_the_same_numbers, EFA)
{
    model::delta dropped("ud_dropped");

    for (const char *settings : {"", "PROBE_INTERVAL=100ms"}) {
        stream &traffic = open_fragile(open_entity(settings), open_entity());
        uint32_t number = data_qpn(traffic.target);

        traffic.ep.may_fail = true;
        traffic.target.close();
        entity &reborn = open_entity();
        CHECK_EQ(data_qpn(reborn), number);

        while ((*settings == '\0') && (try_send(traffic.ep, {}) == UCS_OK)) {
        }
        if (*settings != '\0') {
            CHECK_OK(uct_ep_check(traffic.ep.handle, 0, nullptr));
        }
        CHECK_STATUS(traffic.ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
        CHECK_EQ(reborn.inbox[0].size(), 0);
        exercise(open_stream(traffic.ep.owner, reborn));
        release_owned();
    }
    CHECK_GE(dropped(), 1);
}

UCT_TEST(efa, sender_restarts_with_the_same_numbers, EFA)
{
    entity &target  = open_entity("PROBE_INTERVAL=20ms");
    uint32_t number = 0;

    for (int life = 0; life < 3; ++life) {
        stream &traffic = open_stream(open_entity(), target);

        exercise(traffic);
        CHECK((life == 0) || (data_qpn(traffic.ep.owner) == number));
        number = data_qpn(traffic.ep.owner);

        model::set("outage=1");
        traffic.ep.owner.close();
        model::set("outage=0");
    }

    exercise(open_stream(open_entity(), target));
    WAIT_FOR(vfs_number(target, "num_channels") == 1);
}

UCT_TEST(efa, packets_for_a_channel_that_is_gone_are_dropped, EFA)
{
    entity &target = open_entity(
            "PROBE_INTERVAL=20ms PROBE_TIMEOUT=200ms MAX_CHANNELS=1");
    stream &old = open_fragile(open_entity(), target);

    model::set("outage=long");
    WAIT_FOR(vfs_number(target, "num_channels") == 0);
    model::set("outage=0");

    stream &fresh = open_stream(old.ep.owner, target).warm_up();
    send(old.ep, {});
    WAIT_FOR(vfs_number(target, "dropped") == 1);
    exercise(fresh);
    CHECK_EQ(target.inbox[0].size(), 0);
    CHECK_STATUS(old.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
}

UCT_TEST(efa, idle_connection_outlasts_an_outage, EFA)
{
    stream &traffic = open_stream("PROBE_INTERVAL=5ms").warm_up();

    model::set("outage=long");
    model::delta errors("cqes_error");
    WAIT_FOR(errors() >= 6);
    model::set("outage=0");
    exercise(traffic);
}

UCT_TEST(efa, silent_peer_is_a_time_out, EFA)
{
    stream &traffic = open_fragile("PROBE_TIMEOUT=50ms");
    entity &hasty   = open_entity("CONNECT_TIMEOUT=50ms");

    model::set("outage=1");
    CHECK_STATUS(traffic.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), "PROBE_TIMEOUT");
    CHECK_STATUS(connect(hasty, traffic.target).first_error(),
                 UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), "CONNECT_TIMEOUT");

    /* The answers come late, to endpoints that have ended */
    model::set("outage=0");
    settle();
    WAIT_FOR(model::counter("live_ahs") == 0);
}

UCT_TEST(efa, handles_are_shared_and_reclaimed, EFA)
{
    stream &first  = open_stream().warm_up();
    stream &second = open_stream(first.ep.owner, first.target).warm_up();

    make<sleeper>(first.target);
    CHECK_EQ(model::counter("live_ahs"), 2);
    first.ep.destroy();
    WAIT_FOR(vfs_number(first.target, "num_channels") == 1);
    exercise(second);
    second.ep.destroy();
    WAIT_FOR(model::counter("live_ahs") == 0);
}

UCT_TEST(efa, crashed_peer_is_reclaimed, EFA)
{
    entity &side = open_entity("PROBE_INTERVAL=20ms");
    echo_peer peer(side);

    peer.ping(1);
    CHECK_EQ(vfs_number(side, "num_channels"), 1);
    peer.process.kill();
    CHECK_STATUS(peer.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    peer.ep.destroy();
    WAIT_FOR(model::counter("live_ahs") == 0);
    CHECK_EQ(vfs_number(side, "num_channels"), 0);
}

UCT_TEST(efa, refusals_name_their_setting, EFA)
{
    stream &traffic =
            open_stream(open_entity(), open_entity("MAX_CHANNELS=1")).warm_up();

    check_refusal(traffic.ep.owner, traffic.target, "MAX_CHANNELS");
    exercise(traffic);
}

UCT_TEST(efa, bad_settings_are_named, EFA)
{
    model::set("generation=0");
    for (std::string setting :
         {"SEG_SIZE=255", "TX_QUEUE_LEN=3", "TX_MAX_WR=0", "TX_MAX_POLL=0",
          "RX_QUEUE_LEN=3", "RX_MAX_POLL=0", "FC_WND_SIZE=1025",
          "RNR_RETRY_COUNT=8", "MAX_CHANNELS=65536", "CONNECT_TIMEOUT=0",
          "PROBE_INTERVAL=0", "PROBE_TIMEOUT=0", "DIRECT=yes"}) {
        note context(setting);
        CHECK_STATUS(make<entity>().open(setting), UCS_ERR_INVALID_PARAM);
        CHECK_HAS(take_log_line(), setting.substr(0, setting.find('=')));
    }
}

UCT_TEST(efa, rings_talk_to_libefa, EFA)
{
    stream &forward = open_stream(open_entity("DIRECT=no"), open_entity());

    exercise(forward);
    exercise(open_stream_back(forward));
}

UCT_TEST(efa, device_without_events, EFA)
{
    model::set("notify=0,rdma=read");
    stream &traffic = open_stream();

    CHECK_EQ(traffic.target.attr.cap.event_flags, 0);
    traffic.target.progressing = false;
    traffic.post(GET_ZCOPY);
    traffic.finish();
    traffic.target.progressing = true;
    exercise(traffic);
}
