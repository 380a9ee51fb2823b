/* SPDX-License-Identifier: BSD-3-Clause */

/* Peers that die, and networks, ports and devices that fail. */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

#include <ucs/config/parser.h>

namespace
{

/* Keep it busy until it fails; each operation must then complete. */
ucs_status_t send_until_error(echo_peer &peer, buffer &local)
{
    operation op(zero_copy(local.owner, local.length), local, peer.memory);
    completion &comp = make<completion>();

    op.comp  = &comp;
    op.am_id = 1;
    for (waiter waiting("the error"); peer.ep.errors.empty(); waiting.turn()) {
        comp.handle()->count += try_post(peer.ep, op) == UCS_INPROGRESS;
    }
    WAIT_FOR(comp.count() == 1);
    return peer.ep.wait_error();
}

} // namespace

UCT_TEST(peer_death, while_busy, ALL)
{
    entity &side      = open_entity(impatient());
    stream &bystander = open_stream(side, open_entity()).warm_up();
    echo_peer peer(side);

    peer.ping(1);
    peer.process.kill();
    bystander.load();
    CHECK_STATUS(send_until_error(peer, side.alloc(1000)),
                 UCS_ERR_ENDPOINT_TIMEOUT);
    bystander.finish();

    echo_peer next(side);
    next.ping(2);
    next.quit();
}

UCT_TEST(peer_death, while_idle, ALL)
{
    entity &side = open_entity(impatient());
    echo_peer peer(side);

    peer.ping(1);
    flush(peer.ep);
    peer.process.kill();
    CHECK_STATUS(peer.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
}

UCT_TEST(peer_death, while_credits_are_awaited, ALL)
{
    entity &side = open_entity(impatient() + " FC_WND_SIZE=8");
    echo_peer peer(side, "FC_WND_SIZE=8");

    peer.ping(1);
    peer.stop_progress();
    while (try_send(peer.ep, {}, 1) == UCS_OK) {
        settle();
    }
    pending_request &request =
            make<pending_request>([&] { return try_send(peer.ep, {}, 1); });
    CHECK_OK(request.add_to(peer.ep));

    peer.process.kill();
    CHECK_STATUS(peer.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_EQ(purge_pending(peer.ep).size(), 1);
}

/*
 * Soft-RoCE never repeats a fenced read: it takes it to be waiting for itself
 */
UCT_TEST(peer_death, with_a_read_behind_a_fence, ALL)
{
    entity &side = open_entity(impatient());

    require(side, GET_ZCOPY);
    echo_peer peer(side);
    operation op(GET_ZCOPY, side.alloc(8), peer.memory);

    /* The first read is done, but nobody has looked */
    post(peer.ep, op);
    side.progressing = false;
    progress_for(0.05);
    peer.process.kill();
    CHECK_OK(uct_ep_fence(peer.ep.handle, 0));

    side.progressing = true;
    WAIT_FOR(try_post(peer.ep, op) != UCS_ERR_NO_RESOURCE);
    CHECK_STATUS(peer.ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
}

UCT_TEST(peer_death, before_first_use, ALL)
{
    entity &side = open_entity(impatient());
    echo_peer peer(side);

    peer.process.kill();
    CHECK_STATUS(send_until_error(peer, side.alloc(1000)),
                 UCS_ERR_ENDPOINT_TIMEOUT);
}

/* The endpoints fail one after the other, and the memory stays as it is */
UCT_TEST(peer_death, many_times_over, MODEL)
{
    const size_t WARM_UP = 10;
    /* More than this test keeps of each peer, and less than a connection */
    const size_t RECORDS = 512;
    const size_t count   = scaled(200);
    entity &side =
            open_entity(current().is(RC) ? "PASSIVE_PROBE_INTERVAL=10ms" :
                                           "PROBE_INTERVAL=10ms");
    buffer &local = side.alloc(1000);
    int64_t heap = 0, queues = 0, registered = 0;

    for (size_t i = 0; i < WARM_UP + count; ++i) {
        echo_peer peer(side);

        peer.ping(i);
        peer.process.kill();
        CHECK_STATUS((i % 2) ? send_until_error(peer, local) :
                               peer.ep.check_until_error(),
                     UCS_ERR_ENDPOINT_TIMEOUT);
        peer.ep.destroy();
        take_log();
        if ((i % WARM_UP) == WARM_UP - 1) {
            WAIT_FOR(model::rc_qps().empty());
        }
        if (i == WARM_UP - 1) {
            heap       = heap_bytes();
            queues     = model::counter("queue_bytes");
            registered = model::counter("registered_bytes");
        }
    }

    WAIT_FOR(model::rc_qps().empty());
    CHECK_EQ(model::counter("queue_bytes"), queues);

    /*
     * Up to WARM_UP peers overlap, each with 32 receives of 8 KiB, and the pool
     * grows in steps. Credits that stayed promised would take 32 MiB.
     */
    CHECK_LE(model::counter("registered_bytes"), registered + (4 * UCS_MBYTE));

    /* A connection stays for as long as it repeats its disconnect */
    WAIT_FOR(heap_bytes() - heap <=
             int64_t((count * RECORDS) + (32 * UCS_KBYTE)));
}

/* What the default settings make the device wait, in all */
UCT_TEST(peer_death, defaults_outlast_5_s_and_give_up_within_12, MODEL | RC)
{
    open_stream().warm_up();

    nicsim_qp_info_t qp = model::sender_qp();
    int64_t try_ns      = int64_t(4096) << qp.timeout;
    CHECK_GE(qp.timeout, 1);
    CHECK_GE(try_ns * qp.retry_count, 5e9);
    CHECK_LE(try_ns * (qp.retry_count + 1), 12e9);
    /* Soft-RoCE takes 7 to mean for ever */
    CHECK_LE(qp.retry_count, 6);
}

UCT_TEST(outage, short_one_loses_and_repeats_nothing, MODEL)
{
    stream &forward    = open_stream().warm_up();
    stream &back       = open_stream_back(forward).warm_up();
    stream &connecting = open_stream(forward.ep.owner, forward.target);

    for (const char *state : {"outage=1", "outage=0"}) {
        for (stream *traffic : {&forward, &back, &connecting}) {
            traffic->load(5);
        }
        model::set(state);
        progress_for(0.02);
    }
    for (stream *traffic : {&forward, &back, &connecting}) {
        traffic->finish();
    }
}

UCT_TEST(outage, long_one_is_a_time_out, MODEL)
{
    stream &traffic = open_fragile(impatient());

    model::set("outage=long");
    traffic.load(2);
    CHECK_STATUS(traffic.ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_GE(traffic.finish_broken(), 1);

    model::set("outage=0");
    exercise(open_stream(traffic.ep.owner, traffic.target));
}

UCT_TEST(port, down_and_up_again, MODEL)
{
    stream &traffic = open_fragile(impatient());

    model::set("port=down");
    traffic.load(2);
    CHECK(UCS_STATUS_IS_ERR(traffic.ep.wait_error()));
    traffic.finish_broken();

    model::set("port=up");
    settle();
    exercise(open_stream(traffic.ep.owner, traffic.target));
    take_log();
}

UCT_TEST(port, back_with_its_gid_at_another_index, MODEL | RC)
{
    model::set("link=roce,gids=ll1+ll2+ip4v1+ip4v2");
    stream &traffic = open_fragile(impatient());
    address before  = traffic.target.get_address();

    model::set("port=down,gids=ll1+ll2");
    CHECK(UCS_STATUS_IS_ERR(traffic.ep.check_until_error()));
    close_both_ends(traffic.ep);

    model::set("gids=ll1+ll2+hole+hole+ip4v1+ip4v2,port=up");
    settle();
    exercise(open_stream(traffic.ep.owner, traffic.target));
    CHECK_EQ(model::rc_qps().back().sgid_index, 5);
    CHECK_BYTES(traffic.target.get_address().device, before.device);
    take_log();
}

UCT_TEST(device, fatal_error_fails_every_endpoint, MODEL)
{
    stream &busy = open_fragile(impatient());
    stream &idle = open_fragile(busy.ep.owner, busy.target);

    model::set_pace(model::pace::frozen);
    busy.load(2);
    model::set("fatal=1");
    model::set_pace(model::pace::free);

    for (stream *traffic : {&busy, &idle}) {
        CHECK(UCS_STATUS_IS_ERR(traffic->ep.wait_error()));
        traffic->finish_broken();
    }
    busy.ep.owner.close();
    busy.target.close();
    CHECK_HAS(take_log(UCS_LOG_LEVEL_DIAG).at(0), current().md_name);
}

UCT_TEST(device, fatal_error_leaves_the_async_thread_idle,
         MODEL | RC | TO_IFACE)
{
    open_entity();
    model::delta events("comp_events");

    model::set("fatal=1");
    progress_for(0.1);
    CHECK_LE(events(), 4);
}

/* From then on it is probed, unless its peer takes leave */
UCT_TEST(peer_death, after_a_message_that_checks_the_peer,
         MODEL | RC | TO_IFACE)
{
    entity_params params(impatient());
    operation request(shape(AM_BCOPY, 8));

    params.adjust = [](uct_iface_params_t &args) {
        args.field_mask |= UCT_IFACE_PARAM_FIELD_KEEPALIVE_INTERVAL;
        ucs_config_sscanf_time_units("50ms", &args.keepalive_interval, nullptr);
    };
    request.am_flags = UCT_SEND_FLAG_PEER_CHECK;

    entity &sender = open_entity(params), &leaving = open_entity();
    endpoint &quiet = connect(sender, leaving);

    request.iov = {sender.alloc(8).iov(0, 8)};
    post(quiet, request);
    flush(quiet);
    leaving.close();
    progress_for(0.3);
    CHECK(quiet.errors.empty());

    endpoint &ep = connect(sender, open_entity());
    post(ep, request);
    flush(ep);
    model::set("outage=long");
    CHECK_STATUS(ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
}
