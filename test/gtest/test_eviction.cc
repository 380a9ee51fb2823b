/* SPDX-License-Identifier: BSD-3-Clause */

/* A bound on queue pairs, which the user must not notice. */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"
#include "harness/vfs.h"

#include <algorithm>
#include <map>

namespace
{

const unsigned EVICTS = RC | TO_IFACE;
const unsigned TIMED =
        RC_MLX5 | TO_IFACE; /* waits for seconds, so on one path */
const size_t SMALL     = 32 * UCS_KBYTE;
const char *const FOUR = "MAX_QPS=4";

/* The most queue pairs that an iface had, after any progress call. */
class peak : public owned
{
public:
    explicit peak(const entity &side)
    {
        /* The file is made once, and shows the number of the moment */
        std::string path = vfs_path(side) + "/num_qps";

        vfs_number(side, "num_qps");
        add_progress([this, path, &side] {
            if (side.iface != nullptr) {
                most = std::max(most, int64_t(std::stoll(vfs_read(path))));
            }
            return 0;
        });
    }

    int64_t most = 0;
};

int64_t evictions(const entity &side)
{
    return vfs_number(side, "evictions");
}

std::vector<stream *> open_streams(entity &from, entity &to, size_t count)
{
    std::vector<stream *> streams(count);

    for (stream *&each : streams) {
        each = &open_stream(from, to, SMALL);
    }
    return streams;
}

void finish_all(const std::vector<stream *> &streams)
{
    for (stream *each : streams) {
        each->finish();
    }
}

/* Random operations on random streams, most of them through pending queues. */
void mingle(const std::vector<stream *> &streams, size_t rounds,
            bool with_messages = true)
{
    random_source random;

    for (size_t round = 0; round < rounds; ++round) {
        for (size_t step = 0; step < 4 * streams.size(); ++step) {
            stream &traffic = *streams[random.below(streams.size())];
            shape form      = random_shape(traffic.ep.owner, random, 500);

            if (with_messages || !form.is_am()) {
                traffic.post_or_queue(form);
            }
            progress();
        }
        finish_all(streams);
    }
}

/* Uses other endpoints until this one has lost its queue pair. */
void evict(endpoint &ep, entity &other_target)
{
    for (waiter limit("the eviction"); vfs_text(ep, "state") != "evicted";
         limit.turn()) {
        endpoint &other = connect(ep.owner, other_target);

        send(other, pattern(8, 0));
        receive(other_target);
    }
}

void set_far_outage(const char *kind)
{
    model::set(format("outage@%c=%s", other_device().md_name.back(), kind));
}

} // namespace

UCT_TEST(eviction, by_the_initiator, EVICTS)
{
    entity &sender = open_entity(FOUR);
    peak &qps      = make<peak>(sender);

    model::reorder_if_present();
    mingle(open_streams(sender, open_entity(), 12), scaled(10));
    CHECK_GE(evictions(sender), 9);
    CHECK_LE(qps.most, 4);
}

UCT_TEST(eviction, by_the_target, EVICTS)
{
    entity &sender = open_entity();
    entity &target = open_entity(FOUR);
    peak &qps      = make<peak>(target);

    model::reorder_if_present();
    mingle(open_streams(sender, target, 12), scaled(10));
    CHECK_GE(evictions(sender), 9);
    CHECK_LE(qps.most, 4);
}

UCT_TEST(eviction, all_to_all_at_the_least_bound, EVICTS)
{
    std::vector<entity *> sides(5);
    std::vector<stream *> streams;
    std::vector<peak *> peaks;

    for (entity *&side : sides) {
        side = &open_entity("MAX_QPS=2");
        peaks.push_back(&make<peak>(*side));
    }
    for (entity *from : sides) {
        for (entity *to : sides) {
            streams.push_back(&open_stream(*from, *to, SMALL));
        }
    }

    mingle(streams, scaled(5));
    for (const peak *qps : peaks) {
        CHECK_LE(qps->most, 2);
    }
}

UCT_TEST(eviction, with_bad_datagrams, EVICTS | MODEL)
{
    entity &sender = open_entity("MAX_QPS=6");
    entity &target = open_entity(FOUR);

    model::set("ud_loss=20,ud_repeat=20,ud_reorder=20,reuse_qpn=1");
    mingle(open_streams(sender, target, 10), scaled(5));
    CHECK_GE(evictions(sender), 7);
}

UCT_TEST(eviction, keeps_the_order_of_unread_messages, EVICTS)
{
    entity &sender = open_entity("MAX_QPS=2");
    entity &target = open_entity();
    auto streams   = open_streams(sender, target, 2);

    if (model::present() && model::srqs().empty()) {
        skip("with no SRQ, a sleeper takes only a few messages");
    }

    target.progressing = false;
    for (int round = 0; round < 10; ++round) {
        streams[0]->post(AM_BCOPY, 3);
        streams[1]->post(AM_SHORT, 3);
    }
    CHECK_GE(evictions(sender), 19);
    target.progressing = true;
    finish_all(streams);
}

/* A flush of an evicted endpoint has no queue pair to ask the target with */
UCT_TEST(eviction, makes_writes_visible, EVICTS | MODEL)
{
    entity &sender = open_entity("MAX_QPS=2");
    entity &far    = open_entity(entity_params().on(other_device()));
    stream &writer = open_stream(sender, far);

    model::set("delay_writes=hold");
    writer.post(PUT_BCOPY, 3);
    evict(writer.ep, open_entity());
    writer.verify();
}

UCT_TEST(eviction, target_never_calls_progress, EVICTS)
{
    entity &sender = open_entity();
    entity &target = open_entity(FOUR);
    entity &third  = open_entity();
    peak &qps      = make<peak>(target);

    /* Its own connections have all the seats that they may, and stay */
    auto own = open_streams(target, third, 5);
    mingle(own, 1);
    target.progressing = false;

    mingle(open_streams(sender, target, 8), scaled(5), false);
    CHECK_LE(qps.most, 4);
    target.progressing = true;
    mingle(own, 1);
}

UCT_TEST(eviction, initiator_that_is_away_blocks_nobody, TIMED)
{
    entity &target = open_entity("MAX_QPS=2");
    stream &away   = open_stream(open_entity(), target).warm_up();

    away.ep.owner.progressing = false;
    exercise(open_stream(open_entity(), target));
    CHECK_EQ(evictions(away.ep.owner), 0);

    away.ep.owner.progressing = true;
    WAIT_FOR(vfs_number(target, "num_qps") <= 1);
    exercise(away);
}

UCT_TEST(eviction, busy_endpoint_starves_no_other, EVICTS)
{
    entity &sender = open_entity("MAX_QPS=2");
    entity &target = open_entity();
    endpoint &hog  = connect(sender, target);
    bool is_over   = false;

    target.set_handler(0, [](void *, size_t, unsigned) { return UCS_OK; });
    auto &flood = make<pending_request>([&] {
        ucs_status_t status = is_over ? UCS_OK : try_send(hog, bytes(8));
        return ((status == UCS_OK) && !is_over) ? UCS_INPROGRESS : status;
    });
    CHECK_OK(flood.add_to(hog));
    WAIT_FOR(flood.calls > 100);

    mingle(open_streams(sender, target, 3), 2);
    unsigned calls = flood.calls;
    WAIT_FOR(flood.calls > calls + 100);
    is_over = true;
    WAIT_FOR(flood.done);
}

UCT_TEST(eviction, spares_what_is_in_use, EVICTS)
{
    entity &sender = open_entity("MAX_QPS=6");
    entity &target = open_entity();
    stream &hot    = open_stream(sender, target).warm_up();

    for (stream *cold : open_streams(sender, target, 4)) {
        cold->warm_up();
    }
    for (stream *cold : open_streams(sender, target, 20)) {
        hot.post(AM_SHORT);
        cold->warm_up();
    }
    hot.finish();

    /* Only the first look at all of them finds each in use */
    CHECK_GE(evictions(sender), 20);
    CHECK_LE(evictions(sender), 22);
}

UCT_TEST(eviction, working_set_replaces_idle_connections, EVICTS)
{
    entity &side  = open_entity("MAX_QPS=8");
    entity &other = open_entity();
    auto sets = {open_streams(other, side, 7), open_streams(side, other, 7)};

    for (const auto &working : sets) {
        for (int round = 0; round < 4; ++round) {
            for (stream *each : working) {
                each->warm_up();
            }
        }

        int64_t before = evictions(side) + evictions(other);
        mingle(working, 2);
        CHECK_EQ(evictions(side) + evictions(other), before);
    }
}

UCT_TEST(eviction, when_the_device_refuses, EVICTS | MODEL)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    auto streams   = open_streams(sender, target, 16);

    model::set(format("max_qp=%ld", model::counter("live_qps") + 9));
    mingle(streams, scaled(5));
    CHECK_GE(evictions(sender), 12);
}

UCT_TEST(eviction, keepalive_makes_no_queue_pair, EVICTS)
{
    entity &sender = open_entity("MAX_QPS=2");
    stream &idle   = open_stream(sender, open_entity()).warm_up();

    evict(idle.ep, open_entity());
    WAIT_FOR(vfs_number(idle.target, "num_qps") == 0);

    int64_t before = vfs_number(sender, "connections");
    for (int i = 0; i < 5; ++i) {
        CHECK_OK(uct_ep_check(idle.ep.handle, 0, nullptr));
        progress_for(0.02);
    }
    CHECK_OK(uct_ep_flush(idle.ep.handle, UCT_FLUSH_FLAG_REMOTE, nullptr));
    CHECK_EQ(vfs_number(sender, "connections"), before);
    CHECK(vfs_text(idle.ep, "state") == "evicted");
    exercise(idle);
}

UCT_TEST(eviction, keepalive_finds_a_dead_peer, TIMED)
{
    entity &sender = open_entity("MAX_QPS=2 " + impatient());
    echo_peer peer(sender);

    peer.ping(1);
    peer.process.kill();
    evict(peer.ep, open_entity());
    CHECK_EQ(peer.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
}

UCT_TEST(eviction, during_an_outage_fails_nothing, EVICTS | MODEL)
{
    entity &sender = open_entity("MAX_QPS=2");
    entity &far    = open_entity(entity_params().on(other_device()));
    stream &cut    = open_stream(sender, far);

    /* The write leaves a read for the eviction to make */
    cut.post(PUT_BCOPY);
    flush(cut.ep, UCT_FLUSH_FLAG_LOCAL);
    progress_for(0.05);
    set_far_outage("long");
    evict(cut.ep, open_entity());
    set_far_outage("0");

    cut.finish();
    exercise(cut);
}

UCT_TEST(eviction, dead_peers_do_not_keep_the_seats, TIMED)
{
    entity &sender = open_entity("MAX_QPS=3");
    entity &gone   = open_entity();
    auto stuck     = open_streams(sender, gone, 2);

    gone.close_iface();
    for (stream *each : stuck) {
        each->post_or_queue(AM_SHORT);
    }
    exercise(open_stream(sender, open_entity()));
    for (stream *each : stuck) {
        each->purge();
    }
}

UCT_TEST(eviction, crashed_initiator_does_not_keep_its_seat, TIMED)
{
    entity &target = open_entity("MAX_QPS=2 " + impatient());
    echo_peer peer(target);

    peer.ping(1);
    peer.ep.destroy();
    peer.process.kill();
    exercise(open_stream(open_entity(), target));
    WAIT_FOR(vfs_number(target, "num_qps") <= 1);
}

UCT_TEST(eviction, endpoints_end_in_any_state, EVICTS)
{
    entity &sender = open_entity("MAX_QPS=3");
    entity &target = open_entity("MAX_QPS=2");
    random_source random;

    target.set_handler(0, [](void *, size_t, unsigned) { return UCS_OK; });
    for (size_t round = 0; round < scaled(100); ++round) {
        std::vector<endpoint *> eps(6);

        for (endpoint *&ep : eps) {
            ep = &connect(sender, target);
        }
        for (size_t steps = random.below(300); steps > 0; --steps) {
            try_send(*eps[random.below(eps.size())], bytes(8));
            progress();
        }
        for (endpoint *ep : eps) {
            if (random.below(2) == 0) {
                uct_ep_flush(ep->handle, UCT_FLUSH_FLAG_CANCEL, nullptr);
            }
            ep->destroy();
        }
    }

    WAIT_FOR(vfs_number(sender, "num_qps") + vfs_number(target, "num_qps") ==
             0);
    exercise(open_stream(sender, target));
}

UCT_TEST(eviction, impossible_between_endpoints, RC | TO_EP)
{
    entity &side   = open_entity("MAX_QPS=4 CONNECT=ep");
    endpoint *last = nullptr, *refused;

    for (int i = 0; i < 4; ++i) {
        last = &side.create_ep();
    }
    CHECK_EQ(side.try_create_ep(nullptr, 0, &refused), UCS_ERR_EXCEEDS_LIMIT);
    CHECK_HAS(take_log_line(), "UCX_MONARCH_MAX_QPS is reached");

    last->destroy();
    WAIT_FOR(vfs_number(side, "num_qps") == 3);
    side.create_ep();
}

UCT_TEST(eviction, impossible_with_tag_offload, RC_MLX5 | TO_IFACE | MODEL)
{
    entity &sender = open_entity("TM_ENABLE=y");
    entity &target = open_entity("TM_ENABLE=y MAX_QPS=4");

    sender.require(UCT_IFACE_FLAG_TAG_EAGER_BCOPY, "tag offload");
    auto streams = open_streams(sender, target, 2);
    mingle(streams, 1);
    CHECK_EQ(connect(sender, target).first_error(), UCS_ERR_REJECTED);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), "UCX_MONARCH_MAX_QPS");
    mingle(streams, 1);
}

UCT_TEST(eviction, closed_endpoints_leave_nothing_behind, EVICTS | MODEL)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    std::vector<endpoint *> eps(scaled(200));

    for (endpoint *&ep : eps) {
        ep = &connect(sender, target);
        send(*ep, bytes(8));
    }

    target.progressing = false;
    model::set("ud_loss=40");
    for (endpoint *ep : eps) {
        ep->destroy();
    }
    target.progressing = true;
    WAIT_FOR(model::rc_qps().empty());
}
