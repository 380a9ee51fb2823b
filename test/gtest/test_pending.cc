/* SPDX-License-Identifier: BSD-3-Clause */

/* Running out of each resource, and recovering through the pending queue. */

#include "harness/model.h"
#include "harness/stream.h"

#include <unistd.h>

namespace
{

/* Take all there is with `form`, queue more, and see it all arrive. */
size_t exhaust_and_recover(stream &traffic, const shape &form)
{
    note context(form.name());
    size_t accepted = traffic.fill(form);

    traffic.post_or_queue(form, 40);
    CHECK_EQ(traffic.queued(), 40);
    traffic.finish();
    return accepted;
}

stream &open_full_stream(const entity_params &params = {})
{
    stream &traffic = open_stream(params).warm_up();

    traffic.fill(small_put(traffic.ep.owner));
    return traffic;
}

pending_request &
queue(endpoint &ep, const std::function<ucs_status_t()> &action)
{
    pending_request &request = make<pending_request>(action);

    CHECK_OK(request.add_to(ep));
    return request;
}

ucs_status_t done()
{
    return UCS_OK;
}

} // namespace

UCT_TEST(exhaustion, send_queue, ALL)
{
    stream &traffic = open_stream("TX_QUEUE_LEN=32").warm_up();

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        settle();
        CHECK_GE(exhaust_and_recover(traffic, form), 1);
    }
}

UCT_TEST(exhaustion, completion_queue, RC)
{
    const size_t LENGTH = 128;
    entity &sender      = open_entity(format("TX_CQ_LEN=%zu", LENGTH));
    entity &target      = open_entity();
    std::vector<stream *> streams(8);

    for (stream *&traffic : streams) {
        traffic = &open_stream(sender, target).warm_up();
    }

    for (const shape &form : {small_put(sender), shape(GET_ZCOPY, 100)}) {
        size_t accepted = 0;
        for (stream *traffic : streams) {
            accepted += traffic->fill(form);
            traffic->post_or_queue(form, 30);
        }
        CHECK_LE(accepted, LENGTH);
        CHECK_EQ(streams.back()->posted(), 0);
        for (size_t i = streams.size(); i-- > 0;) {
            streams[i]->finish();
        }
    }
}

/* Each takes too little to ask for a completion, and together they take all */
UCT_TEST(exhaustion, completion_queue_by_unsignalled_requests, RC)
{
    entity &sender = open_entity("TX_CQ_LEN=128");
    entity &target = open_entity();
    std::vector<stream *> streams(20);

    for (stream *&traffic : streams) {
        traffic = &open_stream(sender, target).warm_up();
    }
    for (stream *traffic : streams) {
        traffic->post(small_put(sender), 15);
    }
    for (stream *traffic : streams) {
        traffic->finish();
    }
}

UCT_TEST(exhaustion, send_buffers, ALL)
{
    stream &traffic = open_stream("TX_MAX_BUFS=16 TX_BUFS_GROW=16").warm_up();

    for (op_kind kind : {AM_BCOPY, PUT_BCOPY, GET_BCOPY}) {
        if (supports(traffic.ep.owner, kind)) {
            CHECK_LE(exhaust_and_recover(traffic, shape(kind, 2000)), 16);
        }
    }
}

UCT_TEST(exhaustion, send_buffers_held_by_another_endpoint, ALL)
{
    stream &first  = open_stream("TX_MAX_BUFS=16 TX_BUFS_GROW=16").warm_up();
    stream &second = open_stream(first.ep.owner, first.target).warm_up();
    shape form(AM_BCOPY, 2000);

    first.fill(form);
    second.post_or_queue(form, 40);
    second.finish();
    first.finish();
}

/* No completion follows this refusal: the only buffer is the get's own */
UCT_TEST(exhaustion, send_buffer_refused_in_a_callback, ALL)
{
    stream &traffic = open_stream("TX_MAX_BUFS=1").warm_up();
    entity &sender  = traffic.ep.owner;

    require(sender, GET_BCOPY);
    require(sender, PUT_ZCOPY);
    buffer &local        = sender.alloc(2000);
    remote_memory remote = traffic.target.alloc(2000).remote();
    operation put(shape(PUT_ZCOPY, 8), local, remote);
    operation get(shape(GET_BCOPY, 8), local, remote, 8);

    put.comp          = &make<completion>();
    get.comp          = &make<completion>();
    put.comp->on_done = [&] { traffic.try_post(shape(AM_BCOPY, 2000)); };
    CHECK_ACCEPTED(try_post(traffic.ep, put));
    CHECK_ACCEPTED(try_post(traffic.ep, get));
    sender.progressing = false;
    progress_for(0.05);
    sender.progressing = true;
    CHECK_OK(put.comp->wait());
    CHECK_OK(get.comp->wait());

    traffic.post(shape(AM_BCOPY, 2000), 4);
    traffic.finish();
}

UCT_TEST(exhaustion, read_depth, RC)
{
    stream &traffic = open_stream("MAX_RD_ATOMIC=1").warm_up();

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        if (form.is_get() || form.is_atomic()) {
            traffic.post_or_queue(form, 10);
        }
    }
    traffic.finish();
}

UCT_TEST(credits, stop_messages_and_come_back, ALL)
{
    const size_t WINDOW = 16;
    stream &traffic = open_stream(format("FC_WND_SIZE=%zu", WINDOW)).warm_up();

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        if (!form.is_am()) {
            continue;
        }

        note context(form.name());
        traffic.target.progressing = false;
        traffic.post_or_queue(form, 5 * WINDOW);
        settle();
        CHECK_LE(traffic.posted(), WINDOW);

        traffic.target.progressing = true;
        traffic.finish();
    }
}

UCT_TEST(credits, do_not_hold_up_one_sided_operations, ALL)
{
    stream &messages = open_stream("FC_WND_SIZE=16").warm_up();
    stream &direct   = make<stream>(messages.ep, messages.target);

    require(messages.ep.owner, GET_ZCOPY);
    messages.target.progressing = false;
    CHECK_LE(messages.fill(AM_BCOPY), 16);
    for (const shape &form : all_shapes(messages.ep.owner)) {
        if (!form.is_am()) {
            direct.post(form, scaled(50));
        }
    }
    direct.finish();

    messages.target.progressing = true;
    messages.finish();
}

/* A grant has to get through a send queue that the user keeps full */
UCT_TEST(credits, granted_while_both_sides_are_full, ALL)
{
    stream &forward = open_stream("FC_WND_SIZE=8 TX_QUEUE_LEN=32").warm_up();
    stream &back    = open_stream_back(forward).warm_up();

    for (size_t i = 0; i < scaled(100); ++i) {
        for (stream *traffic : {&forward, &back}) {
            traffic->post_or_queue(AM_BCOPY, 3);
            traffic->post_or_queue(small_put(forward.target), 10);
        }
    }
    forward.finish();
    back.finish();
}

UCT_TEST(credits, unequal_windows, ALL)
{
    entity &narrow  = open_entity("FC_WND_SIZE=8");
    stream &forward = open_stream(narrow, open_entity("FC_WND_SIZE=256"));
    stream &back    = open_stream_back(forward);

    for (stream *traffic : {&forward, &back}) {
        traffic->post(AM_BCOPY, scaled(1000));
        traffic->finish();
    }
}

UCT_TEST(pending, busy_when_a_send_could_go, ALL)
{
    stream &traffic = open_stream().warm_up();

    CHECK_STATUS(make<pending_request>(done).add_to(traffic.ep), UCS_ERR_BUSY);
    CHECK_EQ(purge_pending(traffic.ep).size(), 0);
}

UCT_TEST(pending, taken_after_a_refusal_though_the_reply_has_come, TO_IFACE)
{
    stream &traffic = open_stream();

    CHECK_STATUS(traffic.try_post(AM_BCOPY), UCS_ERR_NO_RESOURCE);
    usleep(100000);
    pending_request &request = queue(traffic.ep, done);
    WAIT_FOR(request.calls == 1);
}

UCT_TEST(pending, no_send_overtakes, ALL)
{
    stream &traffic = open_full_stream();
    entity &sender  = traffic.ep.owner;

    traffic.post_or_queue(small_put(sender), 1000);
    for (waiter waiting("the queue to drain"); traffic.queued() > 0;
         waiting.turn()) {
        for (const shape &form : all_shapes(sender)) {
            CHECK_STATUS(traffic.try_post(form), UCS_ERR_NO_RESOURCE);
        }
    }
    traffic.finish();
}

UCT_TEST(pending, first_send_of_each_kind, ALL)
{
    entity &sender = open_entity();
    entity &target = open_entity();

    for (const shape &form : all_shapes(sender)) {
        stream &traffic = open_stream(sender, target, 4096);
        traffic.post_or_queue(form, 2);
        traffic.finish();
    }
}

UCT_TEST(pending, purge_returns_all_in_order, ALL)
{
    stream &traffic = open_full_stream();
    std::vector<pending_request *> added(10);

    for (pending_request *&request : added) {
        request = &queue(traffic.ep, done);
    }
    CHECK(purge_pending(traffic.ep) == added);
    CHECK_EQ(purge_pending(traffic.ep).size(), 0);

    exercise(traffic);
    for (const pending_request *request : added) {
        CHECK_EQ(request->calls, 0);
    }
}

UCT_TEST(pending, purge_leaves_other_endpoints, ALL)
{
    stream &first  = open_full_stream();
    stream &second = open_stream(first.ep.owner, first.target);

    first.fill(small_put(first.target));
    queue(first.ep, done);
    second.post_or_queue(AM_BCOPY, 500);
    CHECK_EQ(purge_pending(first.ep).size(), 1);
    second.finish();
    first.finish();
}

/* UCP sends a long message as one request, a fragment on each call */
UCT_TEST(pending, in_progress_is_called_again, ALL)
{
    stream &traffic = open_full_stream();
    size_t left     = 700;

    pending_request &fragments = queue(traffic.ep, [&] {
        ucs_status_t status = traffic.try_post(AM_BCOPY);
        return ((status == UCS_OK) && (--left > 0)) ? UCS_INPROGRESS : status;
    });
    pending_request &next      = queue(traffic.ep, [&] {
        CHECK(fragments.done);
        return UCS_OK;
    });

    WAIT_FOR(next.done);
    CHECK_EQ(left, 0);
    traffic.finish();
}

UCT_TEST(pending, flush_from_the_queue, ALL)
{
    stream &traffic  = open_full_stream();
    completion &comp = make<completion>();

    traffic.post_or_queue(small_put(traffic.target), 300);
    queue(traffic.ep, [&] {
        ucs_status_t status = uct_ep_flush(
                traffic.ep.handle, UCT_FLUSH_FLAG_REMOTE, comp.handle());
        if (status == UCS_ERR_NO_RESOURCE) {
            return status;
        }
        CHECK_STATUS(status, UCS_INPROGRESS);
        return UCS_OK;
    });
    CHECK_OK(comp.wait());
    traffic.verify();
}

UCT_TEST(pending, added_from_the_queue, ALL)
{
    stream &traffic = open_full_stream();
    stream &other   = open_stream(traffic.ep.owner, traffic.target);

    traffic.fill(small_put(traffic.target));
    pending_request &request = queue(traffic.ep, [&] {
        other.post_or_queue(AM_BCOPY, 600);
        return UCS_OK;
    });
    WAIT_FOR(request.done);
    other.finish();
    traffic.finish();
}

/* They share the completion queue, and none may finish far ahead of the rest */
UCT_TEST(pending, fair_between_endpoints, RC)
{
    const size_t COUNT = 600;
    entity &sender     = open_entity("TX_CQ_LEN=128");
    entity &target     = open_entity();
    std::vector<stream *> streams(4);

    for (stream *&traffic : streams) {
        traffic = &open_stream(sender, target).warm_up();
    }
    model::set_pace(model::pace::stepped);
    for (stream *traffic : streams) {
        traffic->post_or_queue(small_put(sender), COUNT);
    }

    WAIT_FOR(streams[0]->queued() == 0);
    for (stream *traffic : streams) {
        CHECK_LE(traffic->queued(), COUNT / 2);
    }
    for (stream *traffic : streams) {
        traffic->finish();
    }
}

UCT_TEST(pending, stuck_endpoint_blocks_no_other, ALL)
{
    entity &sender = open_entity("FC_WND_SIZE=16");
    stream &stuck =
            open_stream(sender, open_entity("FC_WND_SIZE=16")).warm_up();
    stream &lively = open_stream(sender, open_entity("FC_WND_SIZE=16"));

    stuck.target.progressing = false;
    stuck.post_or_queue(AM_BCOPY, 100);
    lively.post_or_queue(AM_BCOPY, 300);
    lively.finish();
    CHECK_GE(stuck.queued(), 1);

    stuck.target.progressing = true;
    stuck.finish();
}
