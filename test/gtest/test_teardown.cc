/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Closing at awkward moments, and control calls that fail. The harness checks
 * that no descriptor and no object of the model is left.
 */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"
#include "harness/uct_v2.h"

namespace
{

void destroy_now(stream &traffic)
{
    traffic.purge();
    traffic.ep.destroy();
    CHECK_EQ(traffic.outstanding(), 0);
}

/* Open, register, connect and send; whether all of it worked. */
bool try_life_cycle()
{
    entity &sender = make<entity>();
    entity &target = make<entity>();
    endpoint *near;
    endpoint *far;
    uint64_t word;
    uct_mem_h memh;

    if ((sender.open(impatient()) != UCS_OK) ||
        (target.open(impatient()) != UCS_OK) ||
        (uct_md_mem_reg(sender.md, &word, sizeof(word), UCT_MD_MEM_ACCESS_ALL,
                        &memh) != UCS_OK) ||
        (uct_md_mem_dereg(sender.md, memh) != UCS_OK)) {
        return false;
    }

    address peer = target.get_address();
    if (sender.try_create_ep(current().is(TO_EP) ? nullptr : &peer, 0, &near) !=
        UCS_OK) {
        return false;
    }
    if (current().is(TO_EP) &&
        ((target.try_create_ep(nullptr, 0, &far) != UCS_OK) ||
         (near->connect_to_ep(far->get_address()) != UCS_OK) ||
         (far->connect_to_ep(near->get_address()) != UCS_OK))) {
        return false;
    }

    ucs_status_t status;
    near->may_fail = true;
    WAIT_FOR((status = try_send(*near, pattern(1000, 1))) !=
             UCS_ERR_NO_RESOURCE);
    WAIT_FOR((status != UCS_OK) || !near->errors.empty() ||
             !target.inbox[0].empty());
    return !target.inbox[0].empty() && (receive(target) == pattern(1000, 1));
}

} // namespace

UCT_TEST(destroy, with_full_queues, ALL)
{
    stream &traffic = open_fragile();

    model::set_pace(model::pace::frozen);
    traffic.load(2);
    traffic.post_or_queue(small_put(traffic.target), 1000);
    size_t outstanding = traffic.outstanding();
    destroy_now(traffic);

    model::set_pace(model::pace::free);
    size_t canceled = traffic.finish_broken();
    CHECK(!model::present() || (canceled == outstanding));
    exercise(open_stream(traffic.ep.owner, traffic.target));
    CHECK_OK(uct_iface_flush(traffic.ep.owner.iface, 0, nullptr));
}

/* The room that they took in the shared queues and pools must come back */
UCT_TEST(destroy, busy_endpoints_leak_nothing, RC)
{
    const char *scarce = "TX_CQ_LEN=128 TX_MAX_BUFS=32 TX_BUFS_GROW=16 "
                         "RX_QUEUE_LEN=64 RX_MAX_BUFS=256 RX_BUFS_GROW=32";
    entity &sender     = open_entity(scarce);
    entity &target     = open_entity(scarce);

    for (size_t i = 0; i < scaled(40); ++i) {
        stream &traffic = open_fragile(sender, target);

        traffic.load();
        traffic.post_or_queue(shape(AM_BCOPY, 500), 20);
        for (size_t turns = i % 4; turns > 0; --turns) {
            progress();
        }
        destroy_now(traffic);
        close_both_ends(traffic.ep);
        traffic.finish_broken();
    }

    stream &last = open_stream(sender, target);
    last.load(10);
    last.finish();
}

UCT_TEST(destroy, with_the_peer_gone, ALL)
{
    entity &side  = open_entity();
    buffer &local = side.alloc(1000);
    echo_peer peer(side);
    operation op(zero_copy(side, local.length), local, peer.memory);

    peer.ping(1);
    peer.process.kill();
    op.comp = &make<completion>();
    CHECK_STATUS(post(peer.ep, op), UCS_INPROGRESS);
    peer.ep.destroy();
    CHECK_EQ(op.comp->calls, 1);
    CHECK(UCS_STATUS_IS_ERR(op.comp->status()));
    side.close();
}

UCT_TEST(destroy, from_the_error_handler, ALL)
{
    stream &traffic = open_fragile();
    stream &other   = open_fragile(traffic.ep.owner, traffic.target);

    /* Whichever fails first takes both */
    for (stream *each : {&traffic, &other}) {
        each->load(2);
        each->ep.may_fail = true;
        each->ep.on_error = [&](ucs_status_t) {
            destroy_now(traffic);
            destroy_now(other);
        };
        CHECK_OK(uct_ep_invalidate(each->ep.handle, nullptr));
    }
    WAIT_FOR(traffic.ep.handle == nullptr);
    traffic.finish_broken();
    other.finish_broken();
    CHECK_EQ(traffic.ep.errors.size() + other.ep.errors.size(), 1);
}

UCT_TEST(destroy, from_a_completion, ALL)
{
    stream &bystander = open_stream();
    entity &sender    = bystander.ep.owner;
    buffer &local     = sender.alloc(64);
    buffer &remote    = bystander.target.alloc(local.length);

    /*
     * It succeeds, it fails, it is a flush, and it is the cancel that UCP uses
     */
    for (int way = 0; way < 4; ++way) {
        note context(format("way %d", way));
        stream &traffic = open_fragile(sender, bystander.target);
        operation op(zero_copy(sender, local.length), local, remote.remote());

        model::set_pace(model::pace::stepped);
        traffic.ep.may_fail = way == 1;
        op.comp             = &make<completion>();
        op.comp->on_done    = [&] { destroy_now(traffic); };
        traffic.post(op.form, 2);
        CHECK_STATUS(
                (way < 2) ? try_post(traffic.ep, op) :
                            uct_ep_flush(traffic.ep.handle,
                                         (way == 3) ? UCT_FLUSH_FLAG_CANCEL : 0,
                                         op.comp->handle()),
                UCS_INPROGRESS);
        if (way < 3) {
            traffic.load();
        }
        if (way == 1) {
            CHECK_OK(uct_ep_invalidate(traffic.ep.handle, nullptr));
        }

        bystander.load();
        op.comp->wait();
        traffic.finish_broken();
        bystander.finish();
    }
}

UCT_TEST(destroy, from_a_message_handler, ALL)
{
    stream &forward = open_fragile();
    stream &back    = open_stream_back(forward).warm_up();

    forward.ep.may_fail = true;
    forward.target.set_handler(0, [&](void *, size_t, unsigned) {
        if (back.ep.handle != nullptr) {
            back.load();
            destroy_now(back);
        }
        return UCS_OK;
    });
    for (int i = 0; i < 3; ++i) {
        CHECK_OK(try_send(forward.ep, {}));
    }
    WAIT_FOR(back.ep.handle == nullptr);
    back.finish_broken();
    exercise(open_stream(forward.ep.owner, forward.target));
}

UCT_TEST(destroy, from_a_pending_request, ALL)
{
    stream &traffic = open_fragile();
    stream &other   = open_fragile(traffic.ep.owner, traffic.target);

    traffic.fill(small_put(traffic.target));
    pending_request &request = make<pending_request>([&] {
        destroy_now(other);
        traffic.ep.destroy();
        return UCS_OK;
    });
    CHECK_OK(request.add_to(traffic.ep));
    other.post_or_queue(small_put(traffic.target), 1000);

    WAIT_FOR(request.done);
    traffic.finish_broken();
    other.finish_broken();
}

UCT_TEST(close, with_messages_unread, ALL)
{
    stream &traffic = open_fragile();

    traffic.target.progressing = false;
    CHECK_GE(traffic.fill(AM_BCOPY), 1);
    flush(traffic.ep, UCT_FLUSH_FLAG_LOCAL);
    traffic.ep.may_fail = true;
    traffic.target.close();
    CHECK_EQ(traffic.arrived(), 0);
}

UCT_TEST(close, while_the_peer_sends, ALL)
{
    stream &traffic = open_fragile(open_entity(impatient()), open_entity());

    traffic.load(3);
    traffic.target.close_iface();
    CHECK(UCS_STATUS_IS_ERR(traffic.ep.check_until_error()));
    traffic.finish_broken();
}

/* Nothing waits for the device, for an event or for a peer */
UCT_TEST(close, on_a_device_that_stands_still, MODEL | RC)
{
    stream &traffic = open_fragile();

    model::set("outage=1,late_events=hold");
    traffic.load(3);
    destroy_now(traffic);
    traffic.ep.owner.close();
    traffic.target.close();
}

UCT_TEST(control_calls, each_fails_in_turn, MODEL)
{
    const std::string before = holdings();
    size_t refusals          = 0;

    for (size_t nth = 1;; ++nth) {
        note context(format("call %zu failing", nth));
        model::delta faults("faults");

        model::set(format("fail_call=%zu", nth));
        bool worked = try_life_cycle();
        release_owned();
        model::set("fail_call=0");

        std::vector<std::string> lines = take_log(UCS_LOG_LEVEL_DIAG);
        CHECK(worked || !lines.empty());
        CHECK_LE(lines.size(), 4);
        CHECK_TEXT(holdings(), before);
        refusals += !worked;
        if (faults() == 0) {
            CHECK(worked);
            break;
        }
    }
    CHECK_GE(refusals, 10);
}

UCT_TEST(control_calls, out_of_queue_pairs, MODEL | RC)
{
    stream &first = open_stream().warm_up();

    /* These two have no connection to evict */
    entity &sender = open_entity(impatient());
    entity &target = open_entity(impatient());
    address peer   = target.get_address();

    /* With one to spare, it is the target that has none */
    for (int spare = 0; spare <= int(current().is(TO_IFACE)); ++spare) {
        note context(format("%d to spare", spare));
        model::set(format("max_qp=%ld", model::counter("live_qps") + spare));

        endpoint *ep;
        ucs_status_t status = sender.try_create_ep(
                current().is(TO_EP) ? nullptr : &peer, 0, &ep);
        if (status == UCS_OK) {
            status = ep->first_error();
            ep->destroy();
        }
        CHECK(UCS_STATUS_IS_ERR(status));
        CHECK_HAS(take_log(UCS_LOG_LEVEL_DIAG).at(0), current().md_name);
        exercise(first);
    }

    model::set("max_qp=1000");
    exercise(open_stream(sender, target));
}
