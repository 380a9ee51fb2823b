/* SPDX-License-Identifier: BSD-3-Clause */

/* Resume after a link flap: what goes on, what fails, and what the log says. */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

#include <algorithm>

namespace
{

const char *const PATIENT = "RESUME_TIMEOUT=60s";

/* Streams between two devices, so that each direction can be cut by itself. */
struct flap_pair {
    explicit flap_pair(const std::string &settings     = PATIENT,
                       const std::string &far_settings = "")
        : near(open_entity(settings)),
          far(open_entity(
                  entity_params(far_settings.empty() ? settings : far_settings)
                          .on(other_device()))),
          traffic(open_stream(near, far, 2 * UCS_MBYTE))
    {
        traffic.warm_up();
        settle();
    }

    entity &near;
    entity &far;
    stream &traffic;
};

void cut(const std::string &loses = "all", size_t after = 0)
{
    model::set(format("outage_loses=%s,outage_after@0=%zu,outage@0=long",
                      loses.c_str(), after));
}

void mend()
{
    model::set("outage=0,outage_after=0");
}

/*
 * Until a request has exhausted its retries. While only answers are lost, one
 * attempt follows another, so that settle() might never return.
 */
void await_timeout(const model::delta &timeouts)
{
    WAIT_FOR(timeouts() > 0);
    progress_for(0.01);
}

size_t count_lines(const std::vector<std::string> &lines, const char *text)
{
    return std::count_if(lines.begin(), lines.end(),
                         [&](const std::string &line) {
                             return line.find(text) != std::string::npos;
                         });
}

/* Only the two kinds of line that a resume is allowed. */
void check_resumed()
{
    std::vector<std::string> lines = take_log();

    CHECK_GE(count_lines(lines, "is interrupted"), 1);
    CHECK_EQ(count_lines(lines, "is interrupted") +
                     count_lines(lines, "resumed after"),
             lines.size());
}

std::string await_log_line()
{
    std::vector<std::string> lines;

    WAIT_FOR(!(lines = take_log()).empty());
    CHECK_EQ(lines.size(), 1);
    return lines[0];
}

/* The endpoint must fail, and one line say why it did not resume. */
void check_final(endpoint &ep, const char *why)
{
    CHECK_EQ(ep.wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    std::string all;
    for (const std::string &line : take_log(UCS_LOG_LEVEL_DIAG)) {
        all += line + "\n";
    }
    CHECK_HAS(all, why);
}

void make_fragile(stream &traffic)
{
    traffic.ep.on_error = [&traffic](ucs_status_t) { traffic.purge(); };
    if (traffic.ep.partner != nullptr) {
        traffic.ep.partner->may_fail = true;
    }
}

bool needs_result(const shape &form)
{
    return form.is_atomic() &&
           ((form.kind == ATOMIC_FETCH) || (form.opcode != UCT_ATOMIC_OP_ADD) ||
            (form.length != 8));
}

void load_without_results(stream &traffic)
{
    for (const shape &form : all_shapes(traffic.ep.owner)) {
        if (!needs_result(form)) {
            traffic.post_or_queue(form, 2);
        }
    }
    traffic.post_or_queue(zero_copy(traffic.ep.owner, 6000));
    traffic.post_or_queue(shape(AM_BCOPY, 6000));
}

} // namespace

UCT_TEST(resume, every_operation_through_each_loss, MODEL)
{
    flap_pair pair;

    for (const char *loses : {"all", "tx", "rx", "answers"}) {
        note context(loses);
        model::delta timeouts("timeouts");

        cut(loses);
        pair.traffic.load(2);
        pair.traffic.post_or_queue(zero_copy(pair.near, 100));
        await_timeout(timeouts);
        mend();
        pair.traffic.finish();
    }
    CHECK_EQ(pair.traffic.ep.errors.size(), 0);
    check_resumed();
}

UCT_TEST(resume, cut_at_every_packet_both_ways, MODEL)
{
    flap_pair pair(std::string(PATIENT) +
                   (current().is(RC) ? " PATH_MTU=1024" : ""));
    stream &back = open_stream_back(pair.traffic);

    model::set(current().is(RC) ? "old_reads=drop" : "reorder=3");
    back.warm_up();
    for (size_t after = 0; after < 40; after += 1 + (after / 8)) {
        note context(format("after %zu packets", after));
        model::delta timeouts("timeouts");

        cut((after % 2) ? "all" : "answers", after);
        for (size_t i = 0; i < 4; ++i) {
            load_without_results(pair.traffic);
            load_without_results(back);
        }
        await_timeout(timeouts);
        mend();
        pair.traffic.finish();
        back.finish();
    }
    check_resumed();
}

/* The target reuses what it has got; a repeat would overwrite that. */
UCT_TEST(resume, an_executed_put_is_not_repeated, MODEL | RC)
{
    flap_pair pair;
    buffer &source = pair.near.alloc(20000), &target = pair.far.alloc(20000);

    for (bool stops_target : {false, true}) {
        note context(stops_target ? "with the peer's cut" :
                                    "with the same numbers");
        model::delta timeouts("timeouts"), duplicates("duplicates");
        operation put(shape(PUT_ZCOPY, source.length), source, target.remote());
        completion &done = make<completion>();

        source.write(0, pattern(source.length, 1));
        put.comp = &done;
        model::set("outage_loses=answers,outage=long");
        pair.near.progressing = false;
        CHECK_EQ(try_post(pair.traffic.ep, put), UCS_INPROGRESS);
        await_timeout(timeouts);
        CHECK_BYTES(target.read(0, target.length), pattern(source.length, 1));

        target.write(0, pattern(target.length, 2));
        if (stops_target) {
            for (const nicsim_qp_info_t &qp : model::rc_qps()) {
                model::fail_qp(qp.qpn);
            }
        }
        mend();
        pair.near.progressing = true;
        CHECK_OK(done.wait());
        flush(pair.traffic.ep);
        CHECK_BYTES(target.read(0, target.length), pattern(target.length, 2));
        CHECK(stops_target || (duplicates() > 0));
    }
    take_log();
}

UCT_TEST(resume, an_atomic_keeps_its_result, MODEL | RC)
{
    flap_pair pair;
    buffer &target = pair.far.alloc(8);
    model::delta timeouts("timeouts"), replayed("replayed_atomics");
    completion &done = make<completion>(8);
    uint64_t results[8];

    cut("answers");
    model::set_pace(model::pace::frozen);
    for (uint64_t &result : results) {
        operation add = atomic(UCT_ATOMIC_OP_ADD, target.remote(), 1, &result);
        add.comp      = &done;
        CHECK_EQ(try_post(pair.traffic.ep, add), UCS_INPROGRESS);
    }
    model::set_pace(model::pace::free);
    await_timeout(timeouts);
    CHECK_EQ(target.word(0), 8);
    mend();
    CHECK_OK(done.wait());
    CHECK_EQ(target.word(0), 8);
    for (uint64_t i = 0; i < 8; ++i) {
        CHECK_EQ(results[i], i);
    }
    CHECK_GE(replayed(), 8);
    check_resumed();
}

UCT_TEST(resume, a_lost_result_is_not_guessed, MODEL | RC)
{
    flap_pair pair;
    buffer &target = pair.far.alloc(8);
    model::delta timeouts("timeouts");
    uint64_t result = 77;
    operation add   = atomic(UCT_ATOMIC_OP_ADD, target.remote(), 1, &result);

    make_fragile(pair.traffic);
    add.comp              = &make<completion>();
    pair.near.progressing = false;
    cut("answers");
    CHECK_EQ(try_post(pair.traffic.ep, add), UCS_INPROGRESS);
    await_timeout(timeouts);
    for (const nicsim_qp_info_t &qp : model::rc_qps()) {
        model::fail_qp(qp.qpn);
    }
    settle();
    mend();
    pair.near.progressing = true;
    CHECK_EQ(add.comp->wait(), UCS_ERR_ENDPOINT_TIMEOUT);
    check_final(pair.traffic.ep, "its result was lost");
    CHECK_EQ(target.word(0), 1);
    CHECK_EQ(result, 77);
}

UCT_TEST(resume, a_fence_and_a_flush_wait, MODEL)
{
    flap_pair pair;
    buffer &local = pair.near.alloc(16), &target = pair.far.alloc(8);
    model::delta timeouts("timeouts");
    completion &got = make<completion>(), &flushed = make<completion>();
    operation get(GET_ZCOPY, local, target.remote());
    operation put(PUT_ZCOPY, local, target.remote());

    require(pair.near, PUT_ZCOPY);
    model::set(current().is(RC) ? "defer_reads=1" : "reorder=2");
    target.word(0) = 1;
    local.word(1)  = 2;
    get.comp       = &got;
    put.iov        = {local.iov(8, 8)};
    cut();
    CHECK_EQ(try_post(pair.traffic.ep, get), UCS_INPROGRESS);
    await_timeout(timeouts);
    CHECK_HAS(await_log_line(), "is interrupted");
    CHECK_OK(uct_ep_fence(pair.traffic.ep.handle, 0));
    CHECK_EQ(uct_ep_flush(pair.traffic.ep.handle, 0, flushed.handle()),
             UCS_INPROGRESS);
    CHECK_EQ(uct_iface_flush(pair.near.iface, 0, nullptr), UCS_INPROGRESS);
    CHECK_EQ(try_post(pair.traffic.ep, put), UCS_ERR_NO_RESOURCE);
    settle();
    CHECK_EQ(got.calls + flushed.calls, 0);

    mend();
    perform(pair.traffic.ep, put);
    CHECK_OK(got.wait());
    CHECK_OK(flushed.wait());
    flush(pair.traffic.ep);
    CHECK_EQ(local.word(0), 1);
    CHECK_EQ(target.word(0), 2);
    CHECK_HAS(take_log_line(), "resumed after");
}

UCT_TEST(resume, a_target_that_never_calls_progress, MODEL)
{
    entity &near = open_entity(PATIENT);
    entity &far  = open_entity(entity_params(PATIENT).on(other_device()));

    require(near, PUT_ZCOPY);
    far.progressing = false;
    stream &traffic = open_stream(near, far);
    traffic.post(PUT_ZCOPY);
    traffic.finish();

    /* The async thread also stands in for a passive end that has to stop */
    for (bool stops :
         {false, current().is(RC | TO_IFACE) && !model::srqs().empty()}) {
        model::delta timeouts("timeouts");

        cut("all", 2);
        traffic.post_or_queue(shape(PUT_ZCOPY, 20000), 3);
        traffic.post_or_queue(shape(GET_ZCOPY, 20000));
        await_timeout(timeouts);
        for (const nicsim_qp_info_t &qp :
             stops ? model::rc_qps() : decltype(model::rc_qps())()) {
            model::fail_qp(qp.qpn);
        }
        mend();
        traffic.finish();
    }
    check_resumed();
}

UCT_TEST(resume, a_port_goes_down_and_up, MODEL)
{
    flap_pair pair;

    for (int device : {0, 1}) {
        model::delta timeouts("timeouts");

        model::set(format("port@%d=down", device));
        load_without_results(pair.traffic);
        await_timeout(timeouts);
        model::set("port=up");
        pair.traffic.finish();
    }
    check_resumed();
}

UCT_TEST(resume, a_gid_returns_in_another_slot, MODEL | RC)
{
    model::set("link=roce,gids_move=1");
    flap_pair pair;

    for (int device : {0, 1}) {
        model::delta timeouts("timeouts");

        model::set(format("port@%d=down", device));
        load_without_results(pair.traffic);
        await_timeout(timeouts);
        model::set("port=up");
        pair.traffic.finish();
    }
    check_resumed();
}

UCT_TEST(resume, without_an_srq, MODEL | RC_VERBS)
{
    flap_pair pair(std::string(PATIENT) + " SRQ_ENABLE=no");
    stream &back = open_stream_back(pair.traffic);

    back.warm_up();
    for (size_t after : {0, 3, 7}) {
        model::delta timeouts("timeouts");

        cut("all", after);
        pair.traffic.post_or_queue(shape(AM_BCOPY, 6000), 30);
        back.post_or_queue(shape(AM_BCOPY, 6000), 30);
        await_timeout(timeouts);
        mend();
        pair.traffic.finish();
        back.finish();
    }
    check_resumed();
}

UCT_TEST(resume, a_thousand_connections_make_two_lines, MODEL | TO_IFACE)
{
    const size_t count = scaled(1000);
    flap_pair pair;
    std::vector<endpoint *> eps;

    for (size_t i = 0; i < count; ++i) {
        eps.push_back(&connect(pair.near, pair.far));
        send(*eps.back(), pattern(8, i));
        flush(*eps.back(), UCT_FLUSH_FLAG_LOCAL);
        CHECK_BYTES(receive(pair.far), pattern(8, i));
    }

    model::delta timeouts("timeouts");
    size_t sent = 0;
    cut();
    for (endpoint *ep : eps) {
        sent += (try_send(*ep, pattern(8, 0)) == UCS_OK);
    }
    WAIT_FOR(size_t(timeouts()) >= sent);
    CHECK_HAS(await_log_line(), "is interrupted");
    progress_for(0.1);
    mend();
    for (endpoint *ep : eps) {
        flush(*ep, UCT_FLUSH_FLAG_LOCAL);
    }
    settle();
    CHECK_EQ(pair.far.inbox[0].size(), sent);
    CHECK_HAS(take_log_line(), "connections resumed after");
}

UCT_TEST(resume, the_timeout_ends_it, MODEL)
{
    flap_pair pair("RESUME_TIMEOUT=200ms");

    make_fragile(pair.traffic);
    cut();
    pair.traffic.post_or_queue(zero_copy(pair.near, 100), 5);
    check_final(pair.traffic.ep,
                "did not answer within UCX_MONARCH_RESUME_TIMEOUT");
    CHECK_EQ(pair.traffic.finish_broken(), 5);
}

UCT_TEST(resume, a_cancel_or_a_destroy_ends_it, MODEL)
{
    flap_pair pair;

    for (bool destroys : {false, true}) {
        mend();
        stream &traffic = open_fragile(pair.near, pair.far);
        model::delta timeouts("timeouts");

        cut();
        traffic.post_or_queue(zero_copy(pair.near, 100), 5);
        await_timeout(timeouts);
        CHECK_EQ(traffic.outstanding(), 5);
        if (destroys) {
            traffic.ep.destroy();
        } else {
            try_flush(traffic.ep, UCT_FLUSH_FLAG_CANCEL);
        }
        CHECK_EQ(traffic.outstanding(), 0);
        CHECK_EQ(traffic.finish_broken(), 5);
    }
    CHECK_EQ(count_lines(take_log(), "resumed"), 0);
}

/* The test's own limit is far below the time-out. */
UCT_TEST(resume, a_peer_that_has_closed_ends_it_at_once, MODEL)
{
    flap_pair pair("RESUME_TIMEOUT=1000s");

    make_fragile(pair.traffic);
    pair.far.close();
    CHECK_EQ(pair.traffic.ep.check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_EQ(count_lines(take_log(), "resumed"), 0);
}

UCT_TEST(resume, a_restarted_peer_ends_it_at_once, MODEL)
{
    flap_pair pair("RESUME_TIMEOUT=1000s");
    model::delta timeouts("timeouts");

    make_fragile(pair.traffic);
    model::set(current().is(RC) ? "reuse_qpn=1" : "reorder=1");
    cut();
    pair.traffic.post_or_queue(zero_copy(pair.near, 100));
    await_timeout(timeouts);
    pair.far.close();
    open_entity(entity_params(PATIENT).on(other_device()));
    mend();
    check_final(pair.traffic.ep, "the peer has restarted");
    CHECK_EQ(pair.traffic.finish_broken(), 1);
}

/* It takes the read for a repeat if the PSN is in its past: one time in two */
UCT_TEST(resume, outlives_a_read_for_the_last_owner_of_its_number, MODEL | RC)
{
    entity_params far = entity_params(PATIENT).on(other_device());
    model::delta errors("stray_errors");

    model::set("reuse_qpn=1");
    while (errors() == 0) {
        restart_watchdog();
        entity &sender = open_entity(far), &target = open_entity(far);
        entity &gone  = open_entity(far);
        stream &stale = open_stream(open_entity("RESUME_TIMEOUT=0"), gone);

        stale.warm_up();
        stale.ep.may_fail = true;
        model::set("outage@0=1");
        stale.post(shape(GET_ZCOPY, 100));
        gone.close();

        stream &traffic = open_stream(sender, target);
        traffic.warm_up();
        settle();
        model::set("outage@0=0");
        WAIT_FOR(stale.outstanding() == 0);

        traffic.post(shape(AM_BCOPY, 100), 10);
        traffic.post(shape(PUT_ZCOPY, 1000), 10);
        traffic.finish();
        take_log();
        release_owned();
    }
}

UCT_TEST(resume, a_bad_request_of_its_own_ends_it_on_both_sides, MODEL | RC)
{
    flap_pair pair("RESUME_TIMEOUT=1000s");
    endpoint &ep  = pair.traffic.ep;
    buffer &small = pair.far.alloc(8);
    operation op(GET_ZCOPY, pair.near.alloc(8), small.remote() + UCS_MBYTE);

    make_fragile(pair.traffic);
    post(ep, op);
    CHECK_STATUS(ep.wait_error(), UCS_ERR_CONNECTION_RESET);
    if (ep.partner != nullptr) {
        CHECK_STATUS(ep.partner->wait_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    } else {
        WAIT_FOR(model::rc_qps().size() <= 1);
    }
    CHECK_EQ(count_lines(take_log(), "resumed"), 0);
}

UCT_TEST(resume, a_peer_that_has_it_off_declines, MODEL | RC)
{
    flap_pair pair("RESUME_TIMEOUT=1000s", "RESUME_TIMEOUT=0");
    model::delta timeouts("timeouts");

    make_fragile(pair.traffic);
    cut();
    pair.traffic.post_or_queue(zero_copy(pair.near, 100));
    await_timeout(timeouts);
    mend();
    check_final(pair.traffic.ep, "or cannot resume");
}

UCT_TEST(resume, a_device_that_fails_the_self_test_declines, MODEL | RC)
{
    for (const char *psn : {"zero", "initial"}) {
        note context(psn);
        model::set(format("error_psn@0=%s", psn));
        flap_pair pair;
        model::delta timeouts("timeouts");

        make_fragile(pair.traffic);
        cut();
        pair.traffic.post_or_queue(zero_copy(pair.near, 100));
        await_timeout(timeouts);
        mend();
        check_final(pair.traffic.ep, "have failed the self-test");
        CHECK_EQ(pair.traffic.finish_broken(), 1);
    }
}

UCT_TEST(resume, a_nic_that_reorders_declines, MODEL | RC)
{
    model::set("ooo=rw,ar_forced=1");
    flap_pair pair;

    make_fragile(pair.traffic);
    cut();
    pair.traffic.post_or_queue(zero_copy(pair.near, 100));
    check_final(pair.traffic.ep, "out of order");
}

UCT_TEST(resume, an_iface_without_ud_declines, MODEL | RC | TO_EP)
{
    flap_pair pair(std::string(PATIENT) + " CONNECT=ep");

    make_fragile(pair.traffic);
    cut();
    pair.traffic.post_or_queue(zero_copy(pair.near, 100));
    check_final(pair.traffic.ep, "needs UD");
}

/* Datagrams pass and acknowledgements do not, for good. */
UCT_TEST(resume, fruitless_attempts_end, MODEL)
{
    flap_pair pair("RESUME_TIMEOUT=300ms");

    require(pair.near, GET_ZCOPY);
    make_fragile(pair.traffic);
    cut("answers");
    pair.traffic.post_or_queue(GET_ZCOPY);
    check_final(pair.traffic.ep, "no resume: ");
    CHECK_EQ(pair.traffic.finish_broken(), 1);
}

UCT_TEST(resume, a_first_connection_waits_as_long, MODEL | TO_IFACE)
{
    const std::string settings = std::string(PATIENT) + " CONNECT_TIMEOUT=50ms";
    entity &near               = open_entity(settings);
    entity &far     = open_entity(entity_params(settings).on(other_device()));
    stream &traffic = open_stream(near, far);

    cut();
    traffic.post_or_queue(AM_BCOPY, 3);
    progress_for(0.3);
    CHECK_EQ(traffic.ep.errors.size(), 0);
    mend();
    traffic.finish();
}

UCT_TEST(resume, auto_is_long_under_a_launcher, MODEL | ONE_MODE)
{
    for (const char *name : {"MONARCH_NO_LAUNCHER", "PMIX_RANK"}) {
        set_env(name, "0");
        mend();
        flap_pair pair("RESUME_TIMEOUT=auto");
        model::delta timeouts("timeouts");

        cut();
        pair.traffic.post_or_queue(zero_copy(pair.near, 100));
        await_timeout(timeouts);
        CHECK_HAS(await_log_line(), (name[0] == 'P') ? "for 120 s" : "for 3 s");
        mend();
        pair.traffic.finish();
        CHECK_HAS(take_log_line(), "1 connection resumed after");
    }
}

/* The sender has nothing in flight, so only the target meets the outage. */
UCT_TEST(resume, a_grant_outlives_the_timeout, MODEL | RC | TO_IFACE)
{
    flap_pair pair("RESUME_TIMEOUT=50ms");
    model::delta timeouts("timeouts");

    pair.far.progressing = false;
    pair.traffic.post_or_queue(AM_BCOPY, 2000);
    settle();
    CHECK_GE(pair.traffic.queued(), 1);
    cut();
    pair.far.progressing = true;
    await_timeout(timeouts);
    progress_for(0.3);
    mend();
    pair.traffic.finish();
}
