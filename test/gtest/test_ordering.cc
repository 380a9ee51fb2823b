/* SPDX-License-Identifier: BSD-3-Clause */

/* NICs that place writes out of order, and what a handshake agrees on. */

#include "config.h"
#include "harness/keys.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

namespace
{

enum order_by {
    EP_FENCE,
    IFACE_FENCE,
    EP_FLUSH,
    IFACE_FLUSH,
    NOTHING
};

void keep_order(endpoint &ep, order_by way)
{
    if (way == EP_FENCE) {
        CHECK_OK(uct_ep_fence(ep.handle, 0));
    } else if (way == IFACE_FENCE) {
        CHECK_OK(uct_iface_fence(ep.owner.iface, 0));
    } else if (way == EP_FLUSH) {
        flush(ep, UCT_FLUSH_FLAG_LOCAL);
    } else if (way == IFACE_FLUSH) {
        WAIT_FOR(uct_iface_flush(ep.owner.iface, 0, nullptr) == UCS_OK);
    }
}

/* Puts data and then a flag. Returns whether the flag showed first. */
bool flag_overtakes(stream &traffic, op_kind kind, order_by way,
                    bool fills_queue = false)
{
    buffer &local  = traffic.ep.owner.alloc(16);
    buffer &remote = traffic.target.alloc(16);
    operation data(shape(kind), local, remote.remote());
    operation flag(shape(PUT_SHORT), local, remote.remote(), 8);

    /* Reads come late too, so that what does not wait for one is found. */
    model::set_pace(model::pace::stepped);
    model::set("delay_writes=hold,defer_reads=1");
    local.word(0) = local.word(1) = 1;
    post(traffic.ep, data);
    while (fills_queue && (try_post(traffic.ep, data) != UCS_ERR_NO_RESOURCE)) {
    }
    for (int i = 0; fills_queue && (i < 4); ++i) {
        CHECK_OK(uct_ep_check(traffic.ep.handle, 0, nullptr));
    }

    keep_order(traffic.ep, way);
    post(traffic.ep, flag);
    settle();
    bool has_overtaken = remote.word(1) > remote.word(0);

    flush(traffic.ep);
    model::set("delay_writes=0");
    settle();
    CHECK_EQ(remote.word(0) + remote.word(1), 2);
    return has_overtaken;
}

void check_order(stream &traffic)
{
    traffic.warm_up();
    for (order_by way : {EP_FENCE, IFACE_FENCE, EP_FLUSH, IFACE_FLUSH}) {
        for (op_kind kind : {PUT_SHORT, PUT_BCOPY, PUT_ZCOPY}) {
            note context(format("way %d, operation %d", way, kind));
            CHECK(!flag_overtakes(traffic, kind, way));
        }
    }
    CHECK(flag_overtakes(traffic, PUT_SHORT, NOTHING));
}

void require_relaxed_keys()
{
    struct rlimit limit;

    getrlimit(RLIMIT_MEMLOCK, &limit);
    if ((limit.rlim_cur != RLIM_INFINITY) && (geteuid() != 0)) {
        skip("a second key needs 'ulimit -l unlimited'");
    }
    model::set("relaxed=1");
}

void require_ooo()
{
#ifndef HAVE_MLX5_OOO
    skip("this libmlx5 has no MLX5DV_QP_CREATE_OOO_DP");
#endif
    model::set("ooo=all");
}

stream &open_between(const char *ours, const char *theirs)
{
    entity &target = open_entity(entity_params(theirs).on(other_device()));

    return open_stream(open_entity(ours), target).warm_up();
}

void check_refused(const char *settings, const char *text)
{
    CHECK_STATUS(make<entity>().open(settings), UCS_ERR_INVALID_PARAM);
    CHECK(take_log_line().find(text) != std::string::npos);
}

const char *processor;

} // namespace

/* In the place of UCX's, for the plugin. */
extern "C" const char *ucs_cpu_model_name()
{
    return (processor != nullptr) ? processor :
                                    reinterpret_cast<const char *(*)()>(
                                            dlsym(RTLD_NEXT, __func__))();
}

UCT_TEST(order, holds_under_forced_adaptive_routing, MODEL | RC)
{
    model::set("ooo=rw,ar_forced=1");
    check_order(open_stream());
}

UCT_TEST(order, holds_where_only_the_target_reorders, MODEL | RC)
{
    model::set("ooo@1=rw,ar_forced@1=1");
    check_order(open_between("", ""));
}

UCT_TEST(order, holds_without_devx, MODEL | RC | ONE_MODE)
{
    model::set("devx=0,ooo=rw,ar_forced=1");
    check_order(open_stream());
}

UCT_TEST(order, holds_with_relaxed_keys, MODEL | RC)
{
    require_relaxed_keys();
    check_order(
            open_between("PCI_RELAXED_ORDERING=n", "PCI_RELAXED_ORDERING=y"));
}

UCT_TEST(order, holds_when_the_queue_is_full, MODEL | RC)
{
    model::set("ooo=rw,ar_forced=1");
    stream &traffic = open_stream("TX_QUEUE_LEN=32").warm_up();

    for (order_by way : {EP_FENCE, IFACE_FENCE}) {
        CHECK(!flag_overtakes(traffic, PUT_SHORT, way, true));
    }
}

/* UCP queues what finds no connection yet, and then fences the iface. */
UCT_TEST(order, holds_for_pending_requests, MODEL | RC | TO_IFACE)
{
    model::set("ooo=rw,ar_forced=1");
    for (bool is_flag_queued : {false, true}) {
        for (order_by way : {EP_FENCE, IFACE_FENCE, NOTHING}) {
            note context(format("way %d, queued %d", way, is_flag_queued));
            stream &traffic = open_stream();
            buffer &local   = traffic.ep.owner.alloc(16);
            buffer &remote  = traffic.target.alloc(16);
            operation data(shape(PUT_SHORT), local, remote.remote());
            operation flag(shape(PUT_SHORT), local, remote.remote(), 8);
            auto &put_data = make<pending_request>(
                    [&] { return try_post(traffic.ep, data); });
            auto &put_flag = make<pending_request>(
                    [&] { return try_post(traffic.ep, flag); });

            local.word(0) = local.word(1) = 1;
            model::set_pace(model::pace::frozen);
            model::set("delay_writes=hold,defer_reads=1");
            CHECK_OK(put_data.add_to(traffic.ep));
            keep_order(traffic.ep, way);
            if (is_flag_queued) {
                CHECK_OK(put_flag.add_to(traffic.ep));
            }

            model::set_pace(model::pace::stepped);
            WAIT_FOR(put_data.done);
            if (!is_flag_queued) {
                post(traffic.ep, flag);
            }

            WAIT_FOR(put_flag.done || !is_flag_queued);
            settle();
            CHECK_EQ(remote.word(1) > remote.word(0), way == NOTHING);
            flush(traffic.ep);
            model::set("delay_writes=0");
            settle();
            CHECK_EQ(remote.word(0) + remote.word(1), 2);
            release_owned();
        }
    }
}

UCT_TEST(fence, follows_pending_requests, TO_IFACE)
{
    for (order_by way : {EP_FENCE, IFACE_FENCE}) {
        stream &traffic       = open_stream();
        buffer &local         = traffic.ep.owner.alloc(8 * 16);
        buffer &remote        = traffic.target.alloc(8);
        pending_request *last = nullptr;

        require(traffic.ep.owner, shape(PUT_ZCOPY));
        model::reorder_if_present();
        for (size_t i = 0; i < 16; ++i) {
            operation op(shape((i % 2) ? GET_ZCOPY : PUT_ZCOPY), local,
                         remote.remote());

            op.iov[0].buffer = &local.word(i);
            local.word(i)    = i;
            last             = &make<pending_request>([&traffic, op] {
                ucs_status_t status = try_post(traffic.ep, op);

                return (status == UCS_INPROGRESS) ? UCS_OK : status;
            });
            CHECK_OK(last->add_to(traffic.ep));
            keep_order(traffic.ep, way);
        }

        WAIT_FOR(last->done);
        flush(traffic.ep);
        for (size_t i = 1; i < 16; i += 2) {
            CHECK_EQ(local.word(i), i - 1);
        }
        release_owned();
    }
}

UCT_TEST(order, of_a_flush_costs_a_read_only_with_relaxed_keys,
         MODEL | RC | TO_IFACE)
{
    require_relaxed_keys();
    model::set("ooo=rw,ar_forced=1");
    for (bool is_relaxed : {false, true}) {
        stream &traffic =
                open_between("", is_relaxed ? "PCI_RELAXED_ORDERING=y" :
                                              "PCI_RELAXED_ORDERING=n");
        model::delta reads("wqes_read");

        for (order_by way : {EP_FLUSH, IFACE_FLUSH}) {
            traffic.post(shape(PUT_SHORT));
            keep_order(traffic.ep, way);
        }
        CHECK_EQ(reads(), is_relaxed ? 2 : 0);
        traffic.finish();
        release_owned();
    }
}

UCT_TEST(order, costs_one_read_and_only_where_it_must, MODEL | RC)
{
    for (bool may_reorder : {false, true}) {
        model::set(may_reorder ? "ooo=rw" : "ooo=0");
        stream &traffic = open_stream().warm_up();
        model::delta reads("wqes_read"), fenced("wqes_fenced");

        for (order_by way : {EP_FENCE, IFACE_FENCE, EP_FENCE}) {
            traffic.post(shape(PUT_SHORT), 3);
            keep_order(traffic.ep, way);
            keep_order(traffic.ep, way);
        }
        flush(traffic.ep, UCT_FLUSH_FLAG_LOCAL);
        CHECK_EQ(reads(), may_reorder ? 3 : 0);
        CHECK_EQ(fenced(), may_reorder ? 2 : 0);
        traffic.finish();
        release_owned();
    }
}

UCT_TEST(relaxed, keys_start_with_a_strict_one, MODEL | RC | ONE_MODE)
{
    require_relaxed_keys();
    stream &traffic = open_stream("PCI_RELAXED_ORDERING=try").warm_up();
    buffer &remote  = traffic.target.alloc(8);
    bytes whole     = remote.pack_key();
    /* What the first release makes of it. */
    remote_memory strict = {uintptr_t(remote.data), load_word(whole.data())};
    operation put(shape(PUT_SHORT), traffic.ep.owner.alloc(8), strict);
    model::delta overtaking("overtaking_writes");

    model::set("delay_writes=hold");
    post(traffic.ep, put);
    post(traffic.ep, put);
    flush(traffic.ep);
    CHECK_EQ(overtaking(), 0);

    remote_memory relaxed = remote.remote();
    CHECK(uint32_t(relaxed.rkey) != uint32_t(strict.rkey));
    model::set("delay_writes=0");
    exercise(traffic);
    invalidate(remote);
    CHECK_OK(remote.try_register());
    check_write_refused(traffic.ep.owner, remote, relaxed);
}

UCT_TEST(relaxed, by_default_on_stocks_processors, MODEL | RC_VERBS | ONE_MODE)
{
    const std::pair<const char *, int> cases[] = {
            {"Naples", 1},        {"Rome", 1},           {"Milan", 1},
            {"Genoa", 1},         {"Turin", 1},          {"Vera", 1},
            {"FUJITSU-A64FX", 1}, {"Emerald Rapids", 0}, {"Icelake", 0},
            {"Grace", 0}};

    require_relaxed_keys();
    for (const auto &each : cases) {
        note context(each.first);
        processor    = each.first;
        entity &side = open_entity();
        processor    = nullptr;

        model::delta relaxed("relaxed_mrs");
        side.alloc(8);
        CHECK_EQ(relaxed(), each.second);
        release_owned();
    }
}

UCT_TEST(relaxed, also_behind_an_indirect_key, MODEL | RC_MLX5 | ONE_MODE)
{
    require_relaxed_keys();
    stream &traffic = open_stream("PCI_RELAXED_ORDERING=y MAX_REGION_SIZE=1M",
                                  4 * UCS_MBYTE);
    model::delta relaxed("relaxed_mrs");

    traffic.target.alloc((5 * UCS_MBYTE) / 2);
    CHECK_EQ(relaxed(), 3);
    traffic.post(shape(PUT_ZCOPY, 3 * UCS_MBYTE));
    traffic.post(shape(GET_ZCOPY, 3 * UCS_MBYTE));
    traffic.finish();
}

UCT_TEST(relaxed, is_all_that_some_firmware_has, MODEL | RC)
{
    model::set("relaxed=only");
    check_refused("PCI_RELAXED_ORDERING=n", "no strict ordering");
    stream &traffic = open_stream();

    exercise(traffic);
    check_order(traffic);
}

UCT_TEST(relaxed, is_refused_where_it_is_lacking, MODEL | PER_DEVICE)
{
    model::delta relaxed("relaxed_mrs");

    open_entity("PCI_RELAXED_ORDERING=try").alloc(8);
    CHECK_EQ(relaxed(), 0);
    check_refused("PCI_RELAXED_ORDERING=y", "PCI_RELAXED_ORDERING=yes needs");
}

UCT_TEST(adaptive, routing_is_agreed, MODEL | RC | TO_IFACE)
{
    require_ooo();
    stream &traffic = open_between("AR_ENABLE=y", "AR_ENABLE=try");

    CHECK(model::sender_qp().is_ooo && model::target_qp().is_ooo);
    exercise(traffic);
    check_order(traffic);
}

UCT_TEST(adaptive, routing_needs_both_ends, MODEL | RC | TO_IFACE)
{
    const char *pairs[][3] = {{"ooo=all", "", ""},
                              {"ooo=all", "AR_ENABLE=y", ""},
                              {"ooo=all", "AR_ENABLE=n", "AR_ENABLE=y"},
                              {"ooo@1=rw", "AR_ENABLE=y", "AR_ENABLE=try"}};

    require_ooo();
    for (const auto &pair : pairs) {
        model::set(pair[0]);
        open_between(pair[1], pair[2]);
        CHECK(!model::sender_qp().is_ooo && !model::target_qp().is_ooo);
        release_owned();
    }
}

UCT_TEST(adaptive, routing_is_refused, MODEL | RC | TO_IFACE)
{
    check_refused("AR_ENABLE=y", "lacks it");
    require_ooo();
    check_refused("AR_ENABLE=y CONNECT=ep", "only the handshake");
    check_refused("AR_ENABLE=y TM_ENABLE=y", "no tag matching");
}

UCT_TEST(adaptive, routing_of_messages_rules_out_paging, MODEL | RC | ONE_MODE)
{
    for (bool is_paged : {true, false}) {
        model::set(is_paged ? "ooo=rw" : "ooo=all");
        entity &side = open_entity();
        model::delta pinned("registered_bytes");

        side.alloc(8, UCT_MD_MEM_ACCESS_ALL | UCT_MD_MEM_FLAG_NONBLOCK);
        CHECK_EQ(pinned() == 0, is_paged);
    }
}

UCT_TEST(ece, is_agreed, MODEL | RC | TO_IFACE)
{
    const struct {
        const char *model, *ours, *theirs;
        uint32_t agreed;
    } cases[] = {{"ece@0=7,ece@1=14", "", "", 6},
                 {"ece=7", "ECE=inf", "ECE=5", 5},
                 {"ece=7", "ECE=3", "", 3},
                 {"ece=7", "", "ECE=0", 0},
                 {"ece@0=7,ece@1=0", "ECE=inf", "", 0},
                 {"ece@0=0,ece@1=7", "", "ECE=inf", 0}};

    for (const auto &each : cases) {
        note context(
                format("%s, '%s' to '%s'", each.model, each.ours, each.theirs));
        model::set(each.model);
        open_between(each.ours, each.theirs);
        CHECK_EQ(model::sender_qp().ece, each.agreed);
        CHECK_EQ(model::target_qp().ece, each.agreed);
        release_owned();
    }
}

UCT_TEST(ece, of_a_pair_goes_by_the_setting, MODEL | RC | TO_EP)
{
    check_refused("ECE=inf", "has no ECE");
    model::set("ece=7");
    for (uint32_t expected : {0, 5}) {
        open_stream(expected ? "ECE=13" : "").warm_up();
        CHECK_EQ(model::sender_qp().ece, expected);
        release_owned();
    }
}

UCT_TEST(depth, is_the_most_that_both_devices_have, MODEL | RC)
{
    for (unsigned theirs : {32, 16}) {
        model::set(format("read_depth@0=32,read_depth@1=%u", theirs));
        exercise(open_between("", ""));
        CHECK_EQ(model::sender_qp().max_rd_atomic, theirs);
        release_owned();
    }
}
