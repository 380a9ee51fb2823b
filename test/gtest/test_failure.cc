/* SPDX-License-Identifier: BSD-3-Clause */

/* The failure contract of docs/failures.md, and requests that are refused. */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/sleeper.h"
#include "harness/stream.h"
#include "harness/uct_v2.h"
#include "harness/vfs.h"

#include <infiniband/verbs.h>

namespace
{

/* Wait for the error, check what follows it, and return its status. */
ucs_status_t see_failure(stream &traffic)
{
    endpoint &ep        = traffic.ep;
    ucs_status_t status = ep.wait_error();

    CHECK_EQ(traffic.outstanding(), 0);
    traffic.finish_broken();
    for (const shape &form : all_shapes(ep.owner)) {
        CHECK_STATUS(traffic.try_post(form), status);
    }
    CHECK_EQ(ep.errors.size(), 0);
    return status;
}

/* Each kind of one-sided operation at a place that `spoil` makes wrong. */
void check_remote_errors(const std::function<remote_memory(buffer &)> &spoil)
{
    stream &bystander = open_stream().warm_up();
    entity &sender    = bystander.ep.owner;
    buffer &local     = sender.alloc(4096);

    require(sender, GET_ZCOPY);
    for (const shape &form : all_shapes(sender)) {
        if (form.is_am() ||
            (form.is_atomic() && (form.opcode != UCT_ATOMIC_OP_ADD) &&
             (form.opcode != UCT_ATOMIC_OP_XOR))) {
            continue;
        }

        note context(form.name());
        stream &traffic = open_fragile(sender, bystander.target);
        buffer &remote  = bystander.target.alloc(4096);
        operation op(form, local, spoil(remote));

        local.write(0, pattern(local.length, 1));
        op.operand          = 1;
        op.comp             = &make<completion>();
        ucs_status_t status = post(traffic.ep, op);
        traffic.load();
        bystander.load();

        CHECK_STATUS(see_failure(traffic), UCS_ERR_CONNECTION_RESET);
        if (status == UCS_INPROGRESS) {
            CHECK_STATUS(op.comp->wait(), UCS_ERR_CONNECTION_RESET);
        }
        CHECK_BYTES(remote.read(0, remote.length), bytes(remote.length));
        bystander.finish();
    }
}

/* It is refused, with a line at most, and the device sees none of it. */
void check_refused(stream &traffic, const operation &op)
{
    note context(op.form.name());
    int64_t before = model::present() ? model::counter("wqes") : 0;

    CHECK_STATUS(try_post(traffic.ep, op), UCS_ERR_INVALID_PARAM);
    CHECK_OK(uct_ep_flush(traffic.ep.handle, 0, nullptr));
    CHECK_LE(take_log().size(), 1);
    if (model::present()) {
        settle();
        CHECK_EQ(model::counter("wqes"), before);
    }
}

} // namespace

UCT_TEST(failure, advertised, ONE_MODE)
{
    CHECK(open_entity().has(UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE |
                            UCT_IFACE_FLAG_EP_CHECK));
}

UCT_TEST(failure, deregistered_key, ALL)
{
    check_remote_errors([](buffer &remote) {
        remote_memory stale = remote.remote();
        remote.deregister();
        return stale;
    });
}

UCT_TEST(failure, address_beyond_the_region, ALL)
{
    check_remote_errors(
            [](buffer &remote) { return remote.remote() + remote.length; });
}

UCT_TEST(failure, range_across_the_end, ALL)
{
    stream &traffic = open_fragile();
    buffer &local   = traffic.ep.owner.alloc(4096);
    buffer &remote  = traffic.target.alloc(local.length);

    require(traffic.ep.owner, GET_ZCOPY);
    post(traffic.ep,
         operation(shape(GET_ZCOPY, local.length), local, remote.remote() + 1));
    CHECK_STATUS(see_failure(traffic), UCS_ERR_CONNECTION_RESET);
}

UCT_TEST(failure, misaligned_atomic, ALL)
{
    for (uct_atomic_op_t opcode : {UCT_ATOMIC_OP_ADD, UCT_ATOMIC_OP_XOR}) {
        stream &traffic = open_fragile();
        buffer &remote  = traffic.target.alloc(64);

        require(traffic.ep.owner, shape(ATOMIC_POST, opcode));
        ucs_status_t status =
                try_post(traffic.ep, atomic(opcode, remote.remote() + 4, 1));
        if (status == UCS_OK) {
            status = see_failure(traffic);
        }
        CHECK(UCS_STATUS_IS_ERR(status) && (status != UCS_ERR_NO_RESOURCE));
        CHECK_BYTES(remote.read(0, remote.length), bytes(remote.length));
    }
}

UCT_TEST(failure, status_of_each_completion_error, MODEL | RC)
{
    const struct {
        ibv_wc_status injected;
        ucs_status_t expected;
    } cases[]      = {{IBV_WC_REM_ACCESS_ERR, UCS_ERR_CONNECTION_RESET},
                      {IBV_WC_REM_OP_ERR, UCS_ERR_CONNECTION_RESET},
                      {IBV_WC_RETRY_EXC_ERR, UCS_ERR_ENDPOINT_TIMEOUT},
                      {IBV_WC_RNR_RETRY_EXC_ERR, UCS_ERR_ENDPOINT_TIMEOUT},
                      {IBV_WC_REM_ABORT_ERR, UCS_ERR_ENDPOINT_TIMEOUT},
                      {IBV_WC_LOC_PROT_ERR, UCS_ERR_IO_ERROR},
                      {IBV_WC_LOC_QP_OP_ERR, UCS_ERR_IO_ERROR},
                      {IBV_WC_BAD_RESP_ERR, UCS_ERR_IO_ERROR}};
    entity &sender = open_entity();
    entity &target = open_entity();
    buffer &local  = sender.alloc(64);
    buffer &remote = target.alloc(64);

    for (const auto &next : cases) {
        note context(ibv_wc_status_str(next.injected));
        stream &traffic = open_fragile(sender, target);
        operation op(PUT_ZCOPY, local, remote.remote());
        completion *comps[] = {&make<completion>(), &make<completion>()};

        settle();
        model::set(format("fail_wqe=1,fail_status=%d", next.injected));
        for (completion *comp : comps) {
            op.comp = comp;
            CHECK_STATUS(try_post(traffic.ep, op), UCS_INPROGRESS);
        }
        CHECK_STATUS(see_failure(traffic), next.expected);
        CHECK_STATUS(comps[0]->wait(), next.expected);
        CHECK_STATUS(comps[1]->wait(), UCS_ERR_CANCELED);
    }
}

/* Also those that asked for no completion, and those that the plugin adds */
UCT_TEST(failure, at_each_request_in_turn, MODEL)
{
    stream &bystander = open_stream().warm_up();
    entity &sender    = bystander.ep.owner;

    model::reorder_if_present();
    for (size_t nth = 1; nth <= all_shapes(sender).size(); ++nth) {
        note context(format("request %zu failing", nth));
        stream &traffic = open_fragile(sender, bystander.target);

        settle();
        model::set(format("fail_wqe=%zu", nth));
        traffic.load(2);
        CHECK(UCS_STATUS_IS_ERR(see_failure(traffic)));
        close_both_ends(traffic.ep);
        bystander.load();
        bystander.finish();
    }
}

UCT_TEST(failure, flush_gets_the_error, MODEL)
{
    for (unsigned flags : {UCT_FLUSH_FLAG_LOCAL, UCT_FLUSH_FLAG_REMOTE}) {
        stream &traffic = open_fragile();

        settle();
        model::set("fail_wqe=1");
        traffic.post(small_put(traffic.target), 3);
        CHECK(UCS_STATUS_IS_ERR(try_flush(traffic.ep, flags)));
        see_failure(traffic);
        CHECK_OK(uct_iface_flush(traffic.ep.owner.iface, 0, nullptr));
    }
}

UCT_TEST(failure, one_line_tells_it_all, MODEL | RC)
{
    stream &traffic     = open_fragile();
    buffer &local       = traffic.ep.owner.alloc(64);
    nicsim_qp_info_t qp = model::sender_qp();
    std::string place   = vfs_text(traffic.target, "address");

    post(traffic.ep,
         operation(GET_ZCOPY, local, traffic.target.alloc(64).remote() + 8192));
    traffic.load();
    see_failure(traffic);

    /* The far end of a pair has a line of its own */
    std::vector<std::string> lines = take_log(UCS_LOG_LEVEL_DIAG);
    size_t count                   = 0;
    CHECK_LE(lines.size(), 1 + current().is(TO_EP));
    for (const std::string &line : lines) {
        if (line.find(format("QP %#x to ", qp.qpn)) != std::string::npos) {
            ++count;
            CHECK_HAS(line, format("from %s QP %#x to %s QP %#x", place.c_str(),
                                   qp.qpn, place.c_str(), qp.dest_qpn));
            for (const char *part : {current().device.c_str(), "read",
                                     "vendor code 0x", "remote key"}) {
                CHECK_HAS(line, part);
            }
        }
    }
    CHECK_EQ(count, 1);
}

/* UCP claims to handle every failure, also in a program that cannot */
UCT_TEST(failure, of_this_side_is_logged_as_an_error, MODEL | RC | ONE_MODE)
{
    stream &traffic = open_fragile();

    traffic.ep.excuses_io_error = false;
    settle();
    model::set(format("fail_wqe=1,fail_status=%d", IBV_WC_LOC_PROT_ERR));
    traffic.post(PUT_ZCOPY);
    CHECK_STATUS(see_failure(traffic), UCS_ERR_IO_ERROR);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_ERROR), "write ended with");
}

UCT_TEST(failure, pending_requests_wait_for_the_purge, ALL)
{
    stream &traffic     = open_fragile();
    traffic.ep.on_error = nullptr;

    traffic.fill(small_put(traffic.target));
    CHECK_OK(uct_ep_invalidate(traffic.ep.handle, nullptr));
    traffic.post_or_queue(AM_BCOPY, 10);
    traffic.ep.wait_error();
    settle();
    CHECK_EQ(traffic.queued(), 10);
    traffic.purge();
    traffic.finish_broken();
}

UCT_TEST(failure, invalidate_busy_or_idle, ALL)
{
    for (size_t load : {0, 3}) {
        stream &traffic = open_fragile();

        traffic.load(load);
        CHECK_OK(uct_ep_invalidate(traffic.ep.handle, nullptr));
        CHECK_EQ(traffic.ep.errors.size(), 0);
        CHECK(UCS_STATUS_IS_ERR(see_failure(traffic)));
        exercise(open_stream(traffic.ep.owner, traffic.target));
    }
}

UCT_TEST(failure, only_an_empty_put_passes_before_the_handler, ALL)
{
    stream &traffic = open_fragile();

    require(traffic.ep.owner, PUT_SHORT);
    CHECK_OK(uct_ep_invalidate(traffic.ep.handle, nullptr));
    CHECK_OK(uct_ep_put_short(traffic.ep.handle, nullptr, 0, 0, 0));
    CHECK_STATUS(traffic.try_post(PUT_SHORT), UCS_ERR_NO_RESOURCE);
    ucs_status_t status = traffic.ep.wait_error();
    CHECK_STATUS(uct_ep_put_short(traffic.ep.handle, nullptr, 0, 0, 0), status);
}

UCT_TEST(failure, an_empty_put_overtakes_no_pending_request, ALL)
{
    stream &traffic = open_fragile();

    require(traffic.ep.owner, PUT_SHORT);
    CHECK_OK(uct_ep_invalidate(traffic.ep.handle, nullptr));
    traffic.post_or_queue(PUT_SHORT);
    CHECK_EQ(traffic.queued(), 1);
    CHECK_STATUS(uct_ep_put_short(traffic.ep.handle, nullptr, 0, 0, 0),
                 UCS_ERR_NO_RESOURCE);
    CHECK(UCS_STATUS_IS_ERR(see_failure(traffic)));
}

UCT_TEST(failure, invalidate_before_first_use, ALL)
{
    stream &traffic = open_stream();

    CHECK_OK(uct_ep_invalidate(traffic.ep.handle, nullptr));
    CHECK(UCS_STATUS_IS_ERR(see_failure(traffic)));
}

UCT_TEST(failure, queue_pair_error_wakes_an_idle_sleeper, MODEL | RC)
{
    stream &traffic = open_fragile();

    make<sleeper>(traffic.ep.owner);
    model::fail_qp(model::sender_qp().qpn);
    CHECK(UCS_STATUS_IS_ERR(see_failure(traffic)));
}

/*
 * The target's user has no endpoint, so any call of its handler fails the test
 */
UCT_TEST(failure, of_the_far_queue_pair, MODEL | RC)
{
    stream &traffic = open_fragile(impatient());

    model::fail_qp(model::target_qp().qpn);
    traffic.load();
    CHECK_STATUS(see_failure(traffic), UCS_ERR_ENDPOINT_TIMEOUT);
    exercise(open_stream(traffic.ep.owner, traffic.target));
}

/* Every request then gives a completion, signalled or not */
UCT_TEST(failure, of_many_full_endpoints_at_once, MODEL | RC)
{
    entity &sender = open_entity("TX_CQ_LEN=128");
    entity &target = open_entity();
    std::vector<stream *> streams(8);

    for (stream *&traffic : streams) {
        traffic = &open_fragile(sender, target);
    }
    model::set_pace(model::pace::frozen);
    for (stream *traffic : streams) {
        traffic->post_or_queue(small_put(sender), 20);
        traffic->load();
    }
    for (const nicsim_qp_info_t &qp : model::rc_qps()) {
        model::fail_qp(qp.qpn);
    }
    model::set_pace(model::pace::stepped);
    for (stream *traffic : streams) {
        see_failure(*traffic);
    }

    /* All the room in the completion queue has come back */
    stream &fresh = open_stream(sender, target).warm_up();
    CHECK_GE(fresh.fill(small_put(sender)), 64);
    fresh.finish();
}

/*
 * An event or a completion of the old QP must not hit the new one of its number
 */
UCT_TEST(failure, late_events_and_reused_numbers, MODEL | RC)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    model::delta lost_receives("srq_leaks");

    model::set("reuse_qpn=1,late_events=1");
    for (size_t i = 0; i < scaled(20); ++i) {
        stream &old = open_fragile(sender, target);

        old.load();
        old.ep.may_fail = true;
        CHECK_OK(uct_ep_invalidate(old.ep.handle, nullptr));
        old.purge();
        close_both_ends(old.ep);
        old.finish_broken();

        stream &fresh = open_stream(sender, target);
        fresh.load();
        fresh.finish();
        close_both_ends(fresh.ep);
    }
    WAIT_FOR(model::rc_qps().empty());
    CHECK_EQ(lost_receives(), 0);
}

UCT_TEST(cancel, completes_all_and_calls_no_handler, ALL)
{
    stream &traffic   = open_fragile();
    stream &bystander = open_stream(traffic.ep.owner, traffic.target).warm_up();

    model::set_pace(model::pace::frozen);
    traffic.load(3);
    bystander.load();
    traffic.purge();
    size_t outstanding = traffic.outstanding();
    completion &comp   = make<completion>();
    comp.on_done       = [&] { CHECK_EQ(traffic.outstanding(), 0); };
    CHECK_STATUS(uct_ep_flush(traffic.ep.handle, UCT_FLUSH_FLAG_CANCEL,
                              comp.handle()),
                 UCS_INPROGRESS);

    model::set_pace(model::pace::free);
    comp.wait();
    size_t canceled = traffic.finish_broken();
    CHECK(!model::present() || (canceled == outstanding));
    bystander.finish();
}

/* UCP cancels from its error handler, and whatever is left in the queue */
UCT_TEST(cancel, full_and_failed_endpoints, ALL)
{
    for (bool failed : {false, true}) {
        stream &traffic = open_fragile();

        traffic.fill(small_put(traffic.target));
        if (failed) {
            CHECK_OK(uct_ep_invalidate(traffic.ep.handle, nullptr));
            traffic.ep.wait_error();
        }
        for (int again = 0; again < 2; ++again) {
            ucs_status_t status = try_flush(traffic.ep, UCT_FLUSH_FLAG_CANCEL);
            CHECK((status == UCS_OK) || (status == UCS_ERR_CANCELED));
        }
        traffic.finish_broken();
    }
}

UCT_TEST(cancel, hides_an_error_that_is_on_its_way, MODEL)
{
    stream &traffic = open_fragile();

    settle();
    model::set("fail_wqe=1");
    model::set_pace(model::pace::stepped);
    traffic.load();
    model::run_until_idle();
    traffic.purge();
    try_flush(traffic.ep, UCT_FLUSH_FLAG_CANCEL);
    traffic.finish_broken();
    CHECK_EQ(traffic.ep.errors.size(), 0);
}

UCT_TEST(refused, too_long, ALL)
{
    stream &traffic = open_stream().warm_up();
    entity &sender  = traffic.ep.owner;
    buffer &local   = sender.alloc(256 * UCS_KBYTE);

    /* A bcopy's length is known only once the pack callback has written it */
    for (op_kind kind : {AM_SHORT, AM_SHORT_IOV, AM_ZCOPY, PUT_SHORT, PUT_ZCOPY,
                         GET_BCOPY, GET_ZCOPY}) {
        size_t most = limits(sender, kind).max_length;
        for (size_t length : {most + 1, size_t(UINT32_MAX) - 3}) {
            if (supports(sender, kind) && (length > most)) {
                check_refused(traffic, operation(shape(kind, length), local,
                                                 local.remote()));
            }
        }
    }

    operation op(shape(AM_ZCOPY, 1), local, {});
    op.header.resize(sender.attr.cap.am.max_hdr + 1);
    check_refused(traffic, op);
    exercise(traffic);
}

UCT_TEST(refused, too_many_iovs, ALL)
{
    stream &traffic = open_stream().warm_up();
    entity &sender  = traffic.ep.owner;
    buffer &local   = sender.alloc(4096);

    for (op_kind kind : {AM_ZCOPY, PUT_ZCOPY, GET_ZCOPY}) {
        if (supports(sender, kind)) {
            operation op(shape(kind, 100), local, local.remote());
            op.iov.resize(limits(sender, kind).max_pieces + 1, op.iov[0]);
            check_refused(traffic, op);
        }
    }
    exercise(traffic);
}
