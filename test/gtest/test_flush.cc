/* SPDX-License-Identifier: BSD-3-Clause */

/* Flush, fence and ep_check. */

#include "harness/model.h"
#include "harness/stream.h"

namespace
{

ucs_status_t flush_iface(const entity &side)
{
    return uct_iface_flush(side.iface, 0, nullptr);
}

using fence_call = ucs_status_t (*)(endpoint &ep);

ucs_status_t fence_ep(endpoint &ep)
{
    return uct_ep_fence(ep.handle, 0);
}

ucs_status_t fence_iface(endpoint &ep)
{
    return uct_iface_fence(ep.owner.iface, 0);
}

/* What each operation leaves in a word, and finds there. */
struct word_access {
    word_access(const shape &form, buffer &local, buffer &remote, size_t index)
        : op(form, local, remote.remote()), place(local.word(index))
    {
        op.iov     = {local.iov(index * sizeof(place), sizeof(place))};
        op.result  = &place;
        op.operand = 0x0f0f0f0f0f0f0f0f << index;
        op.comp    = &make<completion>();
        place      = op.operand;
    }

    void apply(uint64_t &value)
    {
        bool reads = op.form.is_get() || (op.form.kind == ATOMIC_FETCH);

        expected   = reads ? value : op.operand;
        op.compare = value;
        if (op.form.is_put()) {
            value = op.operand;
        } else if (op.form.is_atomic()) {
            value = atomic_result(op.form, value, op.operand, op.compare);
        }
    }

    operation op;
    uint64_t &place;
    uint64_t expected = 0;
};

std::vector<shape> word_shapes(const entity &side)
{
    std::vector<shape> shapes;

    for (const shape &form :
         {shape(PUT_SHORT), shape(PUT_BCOPY), shape(PUT_ZCOPY),
          shape(GET_BCOPY), shape(GET_ZCOPY),
          shape(ATOMIC_POST, UCT_ATOMIC_OP_ADD),
          shape(ATOMIC_POST, UCT_ATOMIC_OP_XOR),
          shape(ATOMIC_FETCH, UCT_ATOMIC_OP_SWAP),
          shape(ATOMIC_FETCH, UCT_ATOMIC_OP_CSWAP)}) {
        if (supports(side, form) && (limits(side, form.kind).min_length <= 8)) {
            shapes.push_back(form);
        }
    }
    if (shapes.empty()) {
        skip("the iface has no one-sided operation");
    }
    return shapes;
}

void check_fenced_pairs(fence_call fence)
{
    stream &traffic = open_stream().warm_up();
    entity &sender  = traffic.ep.owner;
    buffer &local   = sender.alloc(16);
    buffer &remote  = traffic.target.alloc(8);

    model::reorder_if_present();
    for (const shape &before : word_shapes(sender)) {
        for (const shape &after : word_shapes(sender)) {
            note context(before.name() + ", then " + after.name());
            word_access first(before, local, remote, 0);
            word_access second(after, local, remote, 1);
            uint64_t value = remote.word(0) = 0x123456789abcdef;

            first.apply(value);
            second.apply(value);
            post(traffic.ep, first.op);
            CHECK_OK(fence(traffic.ep));
            post(traffic.ep, second.op);
            flush(traffic.ep);

            CHECK_EQ(first.place, first.expected);
            CHECK_EQ(second.place, second.expected);
            CHECK_EQ(remote.word(0), value);
        }
    }
}

} // namespace

UCT_TEST(flush, unused_endpoint, ALL)
{
    entity &sender = open_entity();
    endpoint &ep   = connect(sender, open_entity());

    for (unsigned flags : {UCT_FLUSH_FLAG_LOCAL, UCT_FLUSH_FLAG_REMOTE}) {
        CHECK_OK(uct_ep_flush(ep.handle, flags, nullptr));
    }
    CHECK_OK(flush_iface(sender));
    CHECK_OK(try_flush(ep, UCT_FLUSH_FLAG_CANCEL));
}

UCT_TEST(flush, of_a_lone_put_needs_no_request_of_its_own, MODEL | RC)
{
    stream &traffic = open_stream().warm_up();

    settle();
    model::set_pace(model::pace::stepped);
    model::delta requests("wqes");
    for (int i = 0; i < 10; ++i) {
        traffic.post(small_put(traffic.target));
        flush(traffic.ep, UCT_FLUSH_FLAG_LOCAL);
    }
    CHECK_EQ(requests(), 10);
    traffic.finish();
}

UCT_TEST(flush, local_waits_for_each_operation, ALL)
{
    stream &traffic = open_stream();

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        note context(form.name());
        traffic.post(form, 3);
        flush(traffic.ep, UCT_FLUSH_FLAG_LOCAL);
        CHECK_EQ(traffic.outstanding(), 0);
        CHECK_OK(uct_ep_flush(traffic.ep.handle, 0, nullptr));
        traffic.finish();
    }
}

UCT_TEST(flush, polled_with_no_completion, ALL)
{
    stream &traffic = open_stream();

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        note context(form.name());
        traffic.post(form, 3);
        WAIT_FOR(uct_ep_flush(traffic.ep.handle, UCT_FLUSH_FLAG_REMOTE,
                              nullptr) == UCS_OK);
        traffic.verify();
    }
}

UCT_TEST(flush, not_done_before_the_device_is, MODEL)
{
    stream &traffic = open_stream().warm_up();
    entity &sender  = traffic.ep.owner;

    for (const shape &form : all_shapes(sender)) {
        note context(form.name());
        completion &comp = make<completion>();

        model::set_pace(model::pace::frozen);
        CHECK_ACCEPTED(traffic.try_post(form));
        ucs_status_t status = uct_ep_flush(traffic.ep.handle, 0, comp.handle());
        CHECK_NE(status, UCS_OK);
        for (int i = 0; i < 10; ++i) {
            progress();
            CHECK_NE(flush_iface(sender), UCS_OK);
        }
        CHECK_EQ(comp.calls, 0);

        model::set_pace(model::pace::stepped);
        if (status != UCS_ERR_NO_RESOURCE) {
            CHECK_OK(comp.wait());
        }
        traffic.finish();
    }
}

/* An acknowledged write is not yet in memory */
UCT_TEST(flush, remote_makes_puts_visible, MODEL | RC)
{
    stream &traffic = open_stream().warm_up();

    model::set("delay_writes=hold");
    for (const shape &form : all_shapes(traffic.ep.owner)) {
        if (form.is_put()) {
            traffic.post(form, 2);
            traffic.finish();

            /* A local flush leaves the need for a remote one */
            traffic.post(form, 2);
            flush(traffic.ep, UCT_FLUSH_FLAG_LOCAL);
            traffic.finish();
        }
    }
}

UCT_TEST(flush, several_complete_in_order, ALL)
{
    stream &traffic = open_stream().warm_up();
    size_t started  = 0;
    size_t done     = 0;

    for (size_t i = 0; i < 40; ++i) {
        completion &comp = make<completion>();
        ucs_status_t status;

        comp.on_done = [&done, turn = started] { CHECK_EQ(done++, turn); };
        traffic.post(small_put(traffic.ep.owner), i % 3);
        WAIT_FOR((status = uct_ep_flush(traffic.ep.handle, 0, comp.handle())) !=
                 UCS_ERR_NO_RESOURCE);
        CHECK_ACCEPTED(status);
        started += status == UCS_INPROGRESS;
    }
    CHECK_GE(started, 1);
    WAIT_FOR(done == started);
    traffic.finish();
}

UCT_TEST(flush, with_a_full_send_queue, ALL)
{
    stream &traffic = open_stream().warm_up();

    for (unsigned flags : {UCT_FLUSH_FLAG_LOCAL, UCT_FLUSH_FLAG_REMOTE}) {
        traffic.fill(small_put(traffic.ep.owner));
        flush(traffic.ep, flags);
        traffic.finish();
    }
}

UCT_TEST(flush, does_not_pass_pending_requests, ALL)
{
    stream &traffic = open_stream().warm_up();
    shape form      = small_put(traffic.ep.owner);

    traffic.fill(form);
    traffic.post_or_queue(form, 500);
    WAIT_FOR(uct_ep_flush(traffic.ep.handle, 0, nullptr) == UCS_OK);
    CHECK_EQ(traffic.queued(), 0);
    traffic.finish();
}

UCT_TEST(flush, iface_covers_all_endpoints, ALL)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    std::vector<stream *> streams(5);

    for (stream *&traffic : streams) {
        traffic = &open_stream(sender, target);
    }
    for (const shape &form : all_shapes(sender)) {
        for (stream *traffic : streams) {
            traffic->post(form, 2);
        }
        WAIT_FOR(flush_iface(sender) == UCS_OK);
        for (stream *traffic : streams) {
            CHECK_EQ(traffic->outstanding(), 0);
            CHECK_OK(uct_ep_flush(traffic->ep.handle, 0, nullptr));
        }
    }
    for (stream *traffic : streams) {
        traffic->finish();
    }
}

UCT_TEST(flush, iface_takes_no_completion, ONE_MODE)
{
    CHECK_STATUS(uct_iface_flush(open_entity().iface, 0,
                                 make<completion>().handle()),
                 UCS_ERR_UNSUPPORTED);
}

UCT_TEST(fence, endpoint_orders_each_pair, ALL)
{
    check_fenced_pairs(fence_ep);
}

UCT_TEST(fence, iface_orders_each_pair, ALL)
{
    check_fenced_pairs(fence_iface);
}

/* As a flag that says "the data is there", or "the buffer is free again" */
UCT_TEST(fence, message_follows_each_operation, ALL)
{
    stream &traffic = open_stream().warm_up();
    buffer &local   = traffic.ep.owner.alloc(8);
    buffer &remote  = traffic.target.alloc(8);

    model::reorder_if_present();
    for (const shape &form : word_shapes(traffic.ep.owner)) {
        note context(form.name());
        word_access access(form, local, remote, 0);
        uint64_t value = remote.word(0) = 0x123456789abcdef;

        access.apply(value);
        post(traffic.ep, access.op);
        CHECK_OK(fence_ep(traffic.ep));
        send(traffic.ep, {});
        receive(traffic.target);
        CHECK_EQ(remote.word(0), value);

        remote.word(0) = 0;
        flush(traffic.ep);
        CHECK_EQ(access.place, access.expected);
    }
}

UCT_TEST(fence, before_first_use_and_repeated, ALL)
{
    stream &traffic = open_stream();

    for (int round = 0; round < 2; ++round) {
        for (int i = 0; i < 300; ++i) {
            CHECK_OK(fence_ep(traffic.ep));
            CHECK_OK(fence_iface(traffic.ep));
        }
        exercise(traffic);
    }
}

UCT_TEST(ep_check, completes_unused_idle_and_full, RC)
{
    stream &traffic = open_stream();

    for (int round = 0; round < 3; ++round) {
        completion &comp = make<completion>();

        if (round == 2) {
            traffic.fill(small_put(traffic.target));
        }
        CHECK_STATUS(uct_ep_check(traffic.ep.handle, 0, comp.handle()),
                     UCS_INPROGRESS);
        CHECK_OK(comp.wait());
    }
    traffic.finish();
}

UCT_TEST(ep_check, disturbs_nothing, ALL)
{
    stream &traffic = open_stream();
    entity &sender  = traffic.ep.owner;

    sender.require(UCT_IFACE_FLAG_EP_CHECK, "ep_check");
    CHECK_OK(uct_ep_check(traffic.ep.handle, 0, nullptr));
    traffic.warm_up();

    /* More often than the queue has room, idle and then full */
    for (bool full : {false, true}) {
        if (full) {
            traffic.fill(small_put(sender));
        }
        for (int i = 0; i < 1000; ++i) {
            CHECK_OK(uct_ep_check(traffic.ep.handle, 0, nullptr));
        }
        traffic.finish();
    }
    for (const std::vector<bytes> &inbox : traffic.target.inbox) {
        CHECK_EQ(inbox.size(), 0);
    }
}
