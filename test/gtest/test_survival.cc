/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Silence is not death: what must fail no connection. The settings are in the
 * environment, so that stock's transports can run these tests as well.
 */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <future>

namespace
{

const size_t MESSAGES = 100;

void probe_every(const char *interval)
{
    set_env("UCX_MONARCH_PASSIVE_PROBE_INTERVAL", interval);
    set_env("UCX_MONARCH_E_PROBE_INTERVAL", interval);
}

void outage_for(double seconds)
{
    model::set("outage=long");
    progress_for(seconds);
    model::set("outage=0");
}

/* Stock's remote flush, which ends a put, does not work on the model. */
void carry(stream &traffic)
{
    traffic.post(AM_BCOPY, MESSAGES);
    traffic.finish();
    if (component_name() == "monarch") {
        exercise(traffic);
    }
}

/* Queue messages until the target, which takes none, has no credit to give. */
void starve(stream &traffic)
{
    traffic.target.progressing = false;
    traffic.post_or_queue(AM_BCOPY, 2000);
    settle();
    if (component_name() == "monarch") {
        CHECK_GE(traffic.queued(), 1);
    }
}

void resume(const child &process)
{
    CHECK_EQ(kill(process.pid, SIGCONT), 0);
}

/* A process that is stopped with the model's lock would stop all others. */
void suspend(const child &process)
{
    for (waiter limit("the child to stop outside the model");;
         limit.remaining_ms()) {
        int status = 0;

        CHECK_EQ(kill(process.pid, SIGSTOP), 0);
        CHECK_EQ(waitpid(process.pid, &status, WUNTRACED), process.pid);
        CHECK(WIFSTOPPED(status));
        if (!model::present()) {
            return;
        }

        auto lock_taken = std::async(std::launch::async, NICSIM_HOOK(counter),
                                     "violations");
        if (lock_taken.wait_for(std::chrono::milliseconds(100)) ==
            std::future_status::ready) {
            return;
        }
        resume(process);
    }
}

/* With no time limit, since the process may be stopped meanwhile. */
void await_go_ahead(const channel &parent)
{
    while (!parent.is_readable()) {
        progress_for(0.001);
    }
    parent.read_number();
}

void send_messages(endpoint &ep)
{
    for (size_t i = 0; i < MESSAGES; ++i) {
        send(ep, pattern(1000, i));
    }
    flush(ep, UCT_FLUSH_FLAG_LOCAL);
}

double default_connect_timeout()
{
    /* The name has the prefix of each table that it is nested in */
    std::string name = current().path_name() + "_MONARCH_CONNECT_TIMEOUT";
    uct_iface_config_t *config;
    char text[64];

    std::transform(name.begin(), name.end(), name.begin(), toupper);
    CHECK_OK(uct_md_iface_config_read(open_entity().md,
                                      current().path_name().c_str(), nullptr,
                                      nullptr, &config));
    ucs_status_t status =
            uct_config_get(config, name.c_str(), text, sizeof(text));
    uct_config_release(config);
    CHECK_OK(status);
    CHECK_HAS(text, "us");
    return std::stod(text) * 1e-6;
}

} // namespace

UCT_PEER(first_target)
{
    entity &side = open_entity();

    parent.write_address(side.get_address());
    await_go_ahead(parent);
    for (size_t i = 0; i < MESSAGES; ++i) {
        CHECK_BYTES(receive(side), pattern(1000, i));
    }
    parent.barrier();
    CHECK_EQ(side.inbox[0].size(), 0);
}

UCT_PEER(first_sender)
{
    entity &side = open_entity();

    parent.barrier();
    address target = parent.read_address();
    endpoint &ep   = side.create_ep(&target);

    /* It starts the handshake */
    operation op(AM_BCOPY, side.alloc(8), {});
    op.am_id            = 1;
    ucs_status_t status = try_post(ep, op);
    CHECK((status == UCS_OK) || (status == UCS_ERR_NO_RESOURCE));
    parent.write_number(0);

    await_go_ahead(parent);
    send_messages(ep);
}

UCT_TEST(survival, outage_while_idle, MODEL)
{
    probe_every("150ms");
    stream &forward = open_stream();
    stream &back    = open_stream_back(forward);

    carry(forward);
    carry(back);
    settle();
    model::delta qps("live_qps");

    outage_for(0.5);
    progress_for(0.2);
    CHECK_EQ(forward.ep.errors.size() + back.ep.errors.size(), 0);
    CHECK_EQ(qps(), 0);
    carry(forward);
    carry(back);
}

/* A sender that lacks credits asks about its peer after a second */
UCT_TEST(survival, outage_while_waiting_for_credits, MODEL)
{
    probe_every("300ms");
    stream &traffic = open_stream();

    carry(traffic);
    starve(traffic);
    outage_for(1.3);
    CHECK_EQ(traffic.ep.errors.size(), 0);
    traffic.target.progressing = true;
    traffic.finish();
    carry(traffic);
}

/* As in a debugger. With MONARCH_GTEST_SCALE=50 it is stopped for a minute. */
UCT_TEST(survival, first_contact_with_a_stopped_process, TO_IFACE)
{
    const double MINUTE = 60;
    entity &side        = open_entity();
    child &target       = make<child>("first_target");
    address peer        = target.read_address();

    suspend(target);
    endpoint &ep = side.create_ep(&peer);
    operation op(AM_BCOPY, side.alloc(8), {});
    op.am_id            = 1;
    ucs_status_t status = try_post(ep, op);
    CHECK((status == UCS_OK) || (status == UCS_ERR_NO_RESOURCE));

    progress_for((scaled(1) >= 50) ? MINUTE : 0.5);
    CHECK_EQ(ep.errors.size(), 0);
    resume(target);
    target.write_number(0);
    send_messages(ep);
    target.barrier();
    target.join();
    if (component_name() == "monarch") {
        CHECK_GE(default_connect_timeout(), MINUTE + 1);
    }
}

/* As a scheduler does to a job. The sender is the first to run again. */
UCT_TEST(survival, both_suspended_during_a_handshake, TO_IFACE)
{
    set_env("UCX_MONARCH_CONNECT_TIMEOUT", "1s");
    child &target = make<child>("first_target");
    child &sender = make<child>("first_sender");
    address peer  = target.read_address();

    sender.barrier();
    suspend(target);
    sender.write_address(peer);
    sender.read_number();
    suspend(sender);

    progress_for(1.2);
    resume(sender);
    progress_for(0.05);
    resume(target);
    target.write_number(0);
    sender.write_number(0);
    sender.join();
    target.barrier();
    target.join();
}

/* The target's grant then goes to a queue pair that is gone */
UCT_TEST(survival, orderly_close_ahead_of_a_grant, ALL)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    endpoint &ep   = connect(sender, target);
    size_t count   = 1;

    send(ep, pattern(8, 0));
    flush(ep, UCT_FLUSH_FLAG_LOCAL);
    settle();
    target.progressing = false;
    while ((count < 40) && (try_send(ep, pattern(8, count)) == UCS_OK)) {
        ++count;
    }
    flush(ep, UCT_FLUSH_FLAG_LOCAL);
    sender.close_iface();

    target.progressing = true;
    for (size_t i = 0; i < count; ++i) {
        CHECK_BYTES(receive(target), pattern(8, i));
    }
    progress_for(0.05);
    settle();
    CHECK_EQ(take_log().size(), 0);
    if (ep.partner != nullptr) {
        CHECK_EQ(ep.partner->errors.size(), 0);

        /* Its user learns of the close by using it */
        if (model::present()) {
            ep.partner->may_fail = true;
            CHECK(UCS_STATUS_IS_ERR(ep.partner->first_error()));
        }
    }
}
