/* SPDX-License-Identifier: BSD-3-Clause */

/* What each setting does, and how a value that cannot work is refused. */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

namespace
{

const unsigned ONCE = RC | ONE_MODE;

/* Returns the one line that says why. */
std::string refusal(const std::string &settings)
{
    entity &side = make<entity>();

    CHECK_STATUS(side.open(settings), UCS_ERR_INVALID_PARAM);
    side.close();
    return take_log_line();
}

/* The model stands still but for progress(), so that counts are exact. */
stream &open_stepped(const std::string &settings)
{
    stream &traffic = open_stream(settings).warm_up();

    settle();
    model::set_pace(model::pace::stepped);
    return traffic;
}

/* How many messages are sent until the target first answers with a grant. */
size_t messages_until_a_grant(const std::string &settings)
{
    stream &traffic = open_stepped("FC_WND_SIZE=32 " + settings);
    model::delta sends("wqes_send");

    do {
        traffic.post(AM_BCOPY);
        settle();
    } while (size_t(sends()) == traffic.posted());

    size_t count = traffic.posted();
    traffic.finish();
    return count;
}

} // namespace

UCT_TEST(settings, bad_value_is_named_with_its_range, ONCE)
{
    const struct {
        const char *setting;
        const char *range;
    } cases[] = {{"SEG_SIZE=16", "256.."},
                 {"MAX_AM_HDR=9000", "0.."},
                 {"TX_MIN_INLINE=1m", "0.."},
                 {"TX_MIN_SGE=0", "1.."},
                 {"TX_QUEUE_LEN=1", ".."},
                 {"TX_QUEUE_LEN=1000000", ".."},
                 {"TX_MAX_WR=0", "1.."},
                 {"TX_CQ_LEN=1", ".."},
                 {"TX_CQ_LEN=1000000000", ".."},
                 {"TX_CQ_MODERATION=4000000000", "0.."},
                 {"TX_MAX_POLL=0", "1.."},
                 {"RX_MAX_POLL=0", "1.."},
                 {"RX_QUEUE_LEN=0", ".."},
                 {"RX_QUEUE_LEN=1000000", ".."},
                 {"FC_WND_SIZE=0", "1.."},
                 {"FC_WND_SIZE=100000", "1.."},
                 {"FC_HARD_THRESH=1", ".."},
                 {"FC_SOFT_THRESH=0.1", "0.25.."},
                 {"TIMEOUT=-1s", "0.."},
                 {"RETRY_COUNT=8", "0..7"},
                 {"RNR_TIMEOUT=-1s", "0.."},
                 {"RNR_RETRY_COUNT=8", "0..7"},
                 {"MAX_RD_ATOMIC=0", "1.."},
                 {"MAX_RD_ATOMIC=1000", "1.."},
                 {"SL=16", "0..15"},
                 {"TRAFFIC_CLASS=256", "0..255"},
                 {"HOP_LIMIT=256", "1..255"},
                 {"PKEY=0x1234", "0x7fff"},
                 {"GID_INDEX=200", "auto"},
                 {"NUM_PATHS=0", "1.."},
                 {"CONNECT_TIMEOUT=0", ".."},
                 {"PASSIVE_PROBE_INTERVAL=0", ".."},
                 {"TX_MAX_BUFS=0", "1.."},
                 {"RX_MAX_BUFS=0", ".."},
                 {"TX_BUFS_GROW=0", "1.."},
                 {"RX_BUFS_GROW=0", "1.."}};

    for (const auto &next : cases) {
        note context(next.setting);
        std::string line = refusal(next.setting);

        CHECK_HAS(line, "_" + split(next.setting, '=')[0] + "=");
        CHECK_HAS(line, next.range);
    }
}

UCT_TEST(settings, from_the_environment, ONCE)
{
    set_env("UCX_MONARCH_SEG_SIZE", "1k");
    CHECK_EQ(open_entity().attr.cap.am.max_bcopy, 1024);

    /* The path's own prefix wins, also under `monarch` */
    set_env("UCX_MONARCH_X_SEG_SIZE", "2k");
    set_env("UCX_MONARCH_V_SEG_SIZE", "3k");
    for (const char *name : {current().transport.c_str(), "monarch"}) {
        bool is_direct = (name == current().transport) ?
                                 current().is(RC_MLX5) :
                                 has_transport("monarch_x");
        CHECK_EQ(open_entity(entity_params().with_transport(name))
                         .attr.cap.am.max_bcopy,
                 is_direct ? 2048 : 3072);
    }
}

UCT_TEST(settings, reach_the_queue_pair, MODEL | RC)
{
    using info = nicsim_qp_info_t;
    const struct {
        const char *setting;
        uint32_t info::*field;
        uint32_t expected;
    } cases[] = {{"TIMEOUT=67ms", &info::timeout, 14}, /* 4.096 us << 14 */
                 {"TIMEOUT=0", &info::timeout, 1},
                 {"TIMEOUT=inf", &info::timeout, 0},
                 {"RETRY_COUNT=inf", &info::retry_count, 7},
                 {"RNR_TIMEOUT=0", &info::min_rnr_timer, 1},
                 {"RNR_TIMEOUT=inf", &info::min_rnr_timer, 0},
                 {"SL=0x3", &info::sl, 3},
                 {"SL=010", &info::sl, 10},
                 {"PKEY=0x8022", &info::pkey_index, 2},
                 {"RETRY_COUNT=3", &info::retry_count, 3},
                 {"RNR_TIMEOUT=640us", &info::min_rnr_timer, 12},
                 {"RNR_TIMEOUT=655ms", &info::min_rnr_timer, 0},
                 {"RNR_RETRY_COUNT=5", &info::rnr_retry, 5},
                 {"MAX_RD_ATOMIC=2", &info::max_rd_atomic, 2},
                 {"MAX_RD_ATOMIC=2", &info::max_dest_rd_atomic, 2},
                 {"PATH_MTU=512", &info::mtu, 512},
                 {"SL=5", &info::sl, 5},
                 {"TRAFFIC_CLASS=96", &info::traffic_class, 96},
                 {"HOP_LIMIT=9", &info::hop_limit, 9},
                 {"PKEY=0x22", &info::pkey_index, 2}};

    model::set("link=ib,pkeys=0xffff+0x8011+0x8022");
    for (const auto &next : cases) {
        note context(next.setting);
        exercise(open_stream(format("IS_GLOBAL=y %s", next.setting)));
        CHECK_EQ(model::sender_qp().*next.field, next.expected);
        CHECK_EQ(model::target_qp().*next.field, next.expected);
        release_owned();
    }
}

UCT_TEST(settings, endless_times, ONE_MODE)
{
    stream &traffic = open_stream(
            current().is(RC) ?
                    "CONNECT_TIMEOUT=inf PASSIVE_PROBE_INTERVAL=inf" :
                    "CONNECT_TIMEOUT=inf PROBE_INTERVAL=inf "
                    "PROBE_TIMEOUT=inf");

    exercise(traffic);
    CHECK_OK(uct_ep_check(traffic.ep.handle, 0, nullptr));
    exercise(traffic);
}

UCT_TEST(settings, read_depth_is_the_smaller_of_the_two, MODEL | RC)
{
    entity &sender = open_entity("MAX_RD_ATOMIC=8");

    exercise(open_stream(sender, open_entity("MAX_RD_ATOMIC=2")));
    CHECK_EQ(model::sender_qp().max_rd_atomic, 2);
}

UCT_TEST(settings, path_mtu_above_the_port, MODEL | ONCE)
{
    model::set("mtu=1024");
    CHECK_HAS(refusal("PATH_MTU=2048"),
              "PATH_MTU=2048 is outside the allowed range, 256..1024");
}

UCT_TEST(settings, seg_size_and_max_am_hdr, ONCE)
{
    for (size_t size : {256, 1001, 65536}) {
        size_t header   = std::min(size / 2, size_t(1000));
        stream &traffic = open_stream(
                format("SEG_SIZE=%zu MAX_AM_HDR=%zu", size, header));
        const auto &cap = traffic.target.attr.cap;

        CHECK_EQ(cap.am.max_bcopy, size);
        for (op_kind kind : {AM_BCOPY, PUT_BCOPY, GET_BCOPY}) {
            traffic.post(shape(kind, size));
        }
        if (supports(traffic.target, AM_ZCOPY)) {
            CHECK_EQ(cap.am.max_hdr, header);
            traffic.post(shape(AM_ZCOPY, size).with_header(header));
        }
        exercise(traffic);
    }
}

UCT_TEST(settings, tx_min_inline_and_sge, MODEL | ONCE)
{
    model::set("inline=1024,sge=30");
    for (size_t size : {64, 400}) {
        stream &traffic = open_stepped(format(
                "TX_MIN_INLINE=%zu TX_MIN_SGE=%zu", size, size / 50 + 2));
        model::delta inlined("wqes_inline");

        CHECK_GE(traffic.target.attr.cap.put.max_iov, size / 50 + 2);
        traffic.post(shape(PUT_SHORT, size));
        traffic.finish();
        CHECK_EQ(inlined(), 1);
        exercise(traffic);
    }
}

UCT_TEST(settings, tx_queue_len, ONCE)
{
    for (size_t length : {32, 1024}) {
        stream &traffic =
                open_stream(format("TX_QUEUE_LEN=%zu", length)).warm_up();
        size_t accepted = traffic.fill(PUT_BCOPY);

        CHECK_LE(accepted, length);
        CHECK_GE(accepted, length / 2);
        traffic.finish();
    }
}

UCT_TEST(settings, tx_max_wr, ONCE)
{
    for (size_t most : {1, 5}) {
        stream &traffic = open_stream(format("TX_MAX_WR=%zu", most)).warm_up();

        CHECK_EQ(traffic.fill(PUT_BCOPY), most);
        traffic.load(3);
        traffic.finish();
    }
}

UCT_TEST(settings, tx_cq_moderation, MODEL | ONCE)
{
    const size_t COUNT = 320;

    for (size_t one_in : {1, 4, 32}) {
        stream &traffic = open_stepped(format("TX_CQ_MODERATION=%zu", one_in));
        model::delta completions("cqes_send");

        traffic.post(PUT_BCOPY, COUNT);
        settle();
        CHECK_EQ(completions(), COUNT / one_in);
        traffic.finish();
    }
}

UCT_TEST(settings, max_poll, MODEL | ONCE)
{
    for (size_t most : {1, 3}) {
        stream &traffic = open_stepped(
                format("TX_MAX_POLL=%zu RX_MAX_POLL=%zu TX_SHARE_DOORBELL=n",
                       most, most));

        traffic.post(PUT_ZCOPY, 10);
        traffic.post(AM_BCOPY, 4);
        model::run_until_idle();
        traffic.ep.owner.progress();
        traffic.target.progress();
        CHECK_EQ(traffic.outstanding(), 10 - most);
        CHECK_EQ(traffic.arrived(), most);
        traffic.finish();
    }
}

UCT_TEST(settings, rx_queue_len, MODEL | ONCE)
{
    for (size_t length : {20, 200}) {
        stream &traffic = open_stream(format("RX_QUEUE_LEN=%zu", length));

        if (model::srqs().empty()) {
            skip("the iface has no SRQ");
        }
        traffic.post(AM_BCOPY, 2000);
        traffic.finish();
        CHECK_LE(model::srqs().back().posted_receives, length);
        CHECK_GE(model::srqs().back().posted_receives, length / 2);
        release_owned();
    }
}

UCT_TEST(settings, srq_enable, MODEL | RC_VERBS)
{
    exercise(open_stream("SRQ_ENABLE=no"));
    CHECK_EQ(model::srqs().size(), 0);
    model::set("srq=0");
    CHECK_HAS(refusal("SRQ_ENABLE=yes"), "SRQ_ENABLE");
}

UCT_TEST(settings, fc_enable_off, MODEL | RC)
{
    stream &traffic = open_stepped("FC_ENABLE=n FC_WND_SIZE=8");
    model::delta sends("wqes_send");

    CHECK_GE(traffic.fill(AM_BCOPY), 64);
    traffic.post(AM_BCOPY, 500);
    size_t count = traffic.posted();
    traffic.finish();
    CHECK_EQ(sends(), count);
}

UCT_TEST(settings, fc_window_is_reached_and_kept, ONCE)
{
    const size_t WINDOW = 48;
    stream &traffic     = open_stream(format("FC_WND_SIZE=%zu", WINDOW));
    size_t largest      = 0;

    for (int round = 0; round < 8; ++round) {
        largest = std::max(largest, traffic.fill(AM_BCOPY));
        traffic.post(AM_BCOPY);
        traffic.finish();
        settle();
    }
    CHECK_LE(largest, WINDOW);
    CHECK_GE(largest, 33);
}

UCT_TEST(settings, fc_hard_thresh, MODEL | RC)
{
    model::set("srq=1");
    CHECK_EQ(messages_until_a_grant("FC_HARD_THRESH=0.25"), 24);
    CHECK_EQ(messages_until_a_grant("FC_HARD_THRESH=0.5"), 16);
}

/*
 * In a ping-pong, grants travel on the answers if they are wished for in time
 */
UCT_TEST(settings, fc_soft_thresh, MODEL | RC | TO_EP)
{
    const size_t COUNT = 200;

    model::set("srq=1");
    for (bool is_early : {false, true}) {
        stream &forward = open_stepped(
                format("FC_WND_SIZE=32 FC_HARD_THRESH=0.25 FC_SOFT_THRESH=%s",
                       is_early ? "0.6" : "0.25"));
        stream &back = open_stream_back(forward);
        model::delta sends("wqes_send");

        for (size_t i = 0; i < COUNT; ++i) {
            for (stream *traffic : {&forward, &back}) {
                send(traffic->ep, {});
                receive(traffic->target);
            }
        }
        CHECK_EQ(sends() == 2 * COUNT, is_early);
    }
}

UCT_TEST(settings, flush_mode, MODEL | ONCE)
{
    const char *const cases[][2] = {
            {"write0", "wqes_write"},
            {"fc", "wqes_send"},
            {"auto", current().is(RC_MLX5) ? "wqes_nop" : "wqes_write"}};

    for (const char *const *next : cases) {
        note context(next[0]);
        stream &traffic = open_stepped(format("FLUSH_MODE=%s", next[0]));

        /* The first after a flush is signalled, and so needs no marker */
        traffic.post(PUT_BCOPY, 2);
        settle();
        model::delta markers(next[1]);
        model::delta requests("wqes");
        flush(traffic.ep, UCT_FLUSH_FLAG_LOCAL);
        CHECK_EQ(markers(), 1);
        CHECK_EQ(requests(), 1);

        /* More flushes than the target has receives */
        for (int i = 0; i < 200; ++i) {
            traffic.post(PUT_BCOPY, 2);
            flush(traffic.ep, UCT_FLUSH_FLAG_LOCAL);
        }
        traffic.finish();
        CHECK_EQ(traffic.target.inbox[0].size(), 0);
    }
}

UCT_TEST(settings, fence, MODEL | ONCE)
{
    for (const std::string mode : {"none", "weak", "auto"}) {
        stream &traffic = open_stepped("FENCE=" + mode);
        model::delta fenced("wqes_fenced");

        traffic.post(GET_ZCOPY);
        CHECK_OK(uct_ep_fence(traffic.ep.handle, 0));
        traffic.post(PUT_BCOPY, 3);
        traffic.finish();
        CHECK_EQ(fenced(), mode != "none");
    }
}

UCT_TEST(settings, rnr_retry_count_gives_up, MODEL | RC)
{
    stream &traffic = open_fragile(
            "FC_ENABLE=n RX_QUEUE_LEN=16 RNR_RETRY_COUNT=1 RNR_TIMEOUT=10us");

    traffic.target.progressing = false;
    traffic.post_or_queue(AM_BCOPY, 200);
    CHECK_STATUS(traffic.ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), "RNR_RETRY_COUNT");
}

UCT_TEST(settings, mmio_mode, MODEL | RC_MLX5 | ONE_MODE)
{
    const struct {
        const char *device;
        const char *mode;
        const char *counter;
    } cases[] = {{"bf=1", "auto", "doorbells_bf"},
                 {"bf=1", "bf", "doorbells_bf"},
                 {"bf=1", "db", "doorbells_plain"},
                 {"bf=0", "auto", "doorbells_plain"}};

    model::trap_doorbells();
    for (const auto &next : cases) {
        note context(format("%s on %s", next.mode, next.device));
        model::set(next.device);
        stream &traffic = open_stepped(format("MMIO_MODE=%s", next.mode));
        model::delta rung(next.counter);

        for (int i = 0; i < 10; ++i) {
            traffic.post(PUT_SHORT);
            model::run_until_idle();
            traffic.ep.owner.progress();
        }
        CHECK_EQ(rung(), 10);
        exercise(traffic);
        release_owned();
    }
    CHECK_HAS(refusal("MMIO_MODE=bf"), "X_MMIO_MODE=bf");
}

UCT_TEST(settings, post_api, MODEL | RC_VERBS | ONE_MODE)
{
    model::set("wr_api=1");
    entity &classic = open_entity("POST_API=classic");
    stream &forward = open_stream(classic, open_entity("POST_API=extended"));

    exercise(forward);
    exercise(open_stream_back(forward));

    model::set("wr_api=0");
    exercise(open_stream("POST_API=auto"));
    CHECK_HAS(refusal("POST_API=extended"), "V_POST_API=extended");
}
