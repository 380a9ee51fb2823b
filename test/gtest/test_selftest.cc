/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The loopback trials of the direct path and of masked atomics. A process runs
 * them once, so each test has a new one do it.
 */

#include "harness/child.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

namespace
{

/* Three sends; then a write, a read and an add, of which two need a flush. */
constexpr unsigned SELF_TEST_REQUESTS = 8;
constexpr unsigned MASKED_TRIES       = 10;

entity_params direct(const std::string &settings = "")
{
    return entity_params(settings).with_transport("monarch_x");
}

void run_in_child(const char *peer, const std::string &options,
                  const std::string &text = "")
{
    note context(options);

    model::set(options);
    child &process = make<child>(peer);
    process.write(bytes(text.begin(), text.end()));
    process.join();
}

std::string read_text(const channel &parent)
{
    bytes text = parent.read();

    return {text.begin(), text.end()};
}

bool has_masked(const entity &side)
{
    return side.attr.cap.atomic32.fop_flags != 0;
}

bool is_on_verbs(const entity &side)
{
    return side.attr.overhead ==
           open_entity(entity_params().with_transport("monarch_v"))
                   .attr.overhead;
}

/* How many requests one fetching xor takes, which must give the right result */
int64_t xor_requests(entity &sender, entity &target)
{
    endpoint &ep   = connect(sender, target);
    buffer &memory = target.alloc(8);
    uint64_t old   = 0;

    memory.word(0) = 0x1234;
    model::delta requests("wqes_atomic");
    perform(ep, atomic(UCT_ATOMIC_OP_XOR, memory.remote(), 0xff, &old));
    CHECK_EQ(old, 0x1234);
    CHECK_EQ(memory.word(0), 0x12cb);
    return requests();
}

UCT_PEER(tries_once)
{
    model::delta requests("wqes"), atomics("wqes_atomic");
    entity &first = open_entity(direct(read_text(parent)));

    CHECK(has_masked(first) && !is_on_verbs(first));
    CHECK_EQ(atomics(), 1 + MASKED_TRIES);
    CHECK_EQ(take_log(UCS_LOG_LEVEL_DIAG).size(), 0);

    int64_t so_far = requests();
    CHECK(has_masked(open_entity(direct())));
    CHECK_EQ(requests(), so_far);
    exercise(open_stream(direct()));
}

UCT_PEER(believes_the_firmware)
{
    model::delta requests("wqes");
    entity &sender = open_entity(direct(read_text(parent)));

    CHECK(has_masked(sender) && !is_on_verbs(sender));
    CHECK_EQ(requests(), 0);
    exercise(open_stream(sender, open_entity(direct().on(other_device()))));
}

UCT_PEER(skips_trials)
{
    model::delta requests("wqes"), sends("wqes_send"), atomics("wqes_atomic");
    entity &plain = open_entity(direct(read_text(parent)));

    CHECK(!has_masked(plain) && !is_on_verbs(plain));
    CHECK_EQ(requests(), 0);

    CHECK(has_masked(open_entity(direct("SELF_TEST=n"))));
    CHECK_EQ(atomics(), MASKED_TRIES);
    CHECK_EQ(sends(), 0);

    CHECK(!has_masked(open_entity(direct("MASKED_ATOMICS=n"))));
    CHECK_EQ(sends(), 3);
}

UCT_PEER(falls_back)
{
    std::string cause = read_text(parent);
    entity &side      = open_entity(entity_params().with_transport("monarch"));
    std::string line  = take_log_line();

    CHECK_HAS(line, current().md_name);
    CHECK_HAS(line, cause);
    CHECK_HAS(line, "UCX_MONARCH_X_SELF_TEST");
    CHECK(is_on_verbs(side));
    exercise(open_stream(
            side, open_entity(entity_params().with_transport("monarch"))));

    CHECK_EQ(open_entity(direct()).attr.cap.flags, UCT_IFACE_FLAG_CB_SYNC);
    exercise(open_stream(direct("SELF_TEST=n")));
}

UCT_PEER(keeps_to_standard_atomics)
{
    std::string cause = read_text(parent);
    entity &side      = open_entity(direct());

    CHECK_HAS(take_log(UCS_LOG_LEVEL_DIAG).back(), cause);
    CHECK(!has_masked(side) && !is_on_verbs(side));
    CHECK_EQ(xor_requests(side, open_entity(direct())), 2);
    exercise(open_stream(direct()));
}

UCT_PEER(has_no_atomics)
{
    model::delta atomics("wqes_atomic");
    entity &side = open_entity(direct(read_text(parent)));

    CHECK(!side.has(UCT_IFACE_FLAG_ATOMIC_DEVICE) && !has_masked(side));
    CHECK(!is_on_verbs(side));
    CHECK_EQ(atomics(), 0);
}

} // namespace

#define TRIAL (MODEL | RC_MLX5 | PER_DEVICE)

UCT_TEST(selftest, passes_once_in_a_process, TRIAL)
{
    run_in_child("tries_once", "atomic_reply=host");
    run_in_child("tries_once", "atomic_reply=be");
    run_in_child("tries_once", "delay_writes=1,defer_reads=1,srq_shuffle=1",
                 "MMIO_MODE=db TX_MIN_INLINE=0 TX_MIN_SGE=1 SEG_SIZE=256");
}

UCT_TEST(selftest, cannot_run_on_a_limited_member, TRIAL)
{
    other_device();
    for (const char *order : {"host", "be"}) {
        run_in_child(
                "believes_the_firmware",
                format("link=ib,pkeys@0=0x0005,pkeys@1=0x8005,atomic_reply@0=%s",
                       order));
    }
}

UCT_TEST(selftest, can_be_skipped, TRIAL)
{
    run_in_child("skips_trials", "", "SELF_TEST=n MASKED_ATOMICS=n");
}

UCT_TEST(selftest, failed_request_leads_to_verbs, TRIAL)
{
    for (unsigned request = 1; request <= SELF_TEST_REQUESTS; ++request) {
        run_in_child("falls_back", format("fail_wqe=%u", request),
                     ucs_status_string(UCS_ERR_ENDPOINT_TIMEOUT));
    }
}

UCT_TEST(selftest, wrong_result_leads_to_verbs, TRIAL)
{
    run_in_child("falls_back", "skip_wqe=4", "write of 256 bytes: the data");
    run_in_child("falls_back", "skip_wqe=6", "read of 256 bytes: the data");
    run_in_child("falls_back", "skip_wqe=7", "64-bit add: the word");
}

UCT_TEST(selftest, lost_message_leads_to_verbs, TRIAL)
{
    run_in_child("falls_back", "skip_wqe=1", "send of 32 bytes: nothing");
}

UCT_TEST(masked, absent_from_the_device, TRIAL)
{
    run_in_child("keeps_to_standard_atomics", "masked_atomics=0",
                 "masked atomics failed their trial at a 32-bit add");
    run_in_child("has_no_atomics", "atomics=0");
}

/* Each try is followed by a flush */
UCT_TEST(masked, last_one_has_no_effect, TRIAL)
{
    run_in_child(
            "keeps_to_standard_atomics",
            format("skip_wqe=%u", SELF_TEST_REQUESTS + (2 * MASKED_TRIES) - 1),
            "64-bit swap: the word is wrong");
}

UCT_TEST(masked, only_to_a_peer_that_has_them, MODEL | RC_MLX5)
{
    entity &sender = open_entity(direct());

    if (!has_masked(sender)) {
        skip("the device has no masked atomics");
    }
    CHECK_EQ(xor_requests(sender, open_entity(direct())), 1);

    entity &plain = open_entity(direct("MASKED_ATOMICS=n"));
    CHECK_EQ(xor_requests(sender, plain), 2);
    CHECK_EQ(xor_requests(plain, sender), 2);

    endpoint &ep = connect(sender, plain);
    buffer &word = plain.alloc(8);
    operation add(shape(ATOMIC_POST, UCT_ATOMIC_OP_ADD, 4), sender.alloc(8),
                  word.remote());
    perform(ep, atomic(UCT_ATOMIC_OP_ADD, word.remote(), 1));
    flush(ep);
    add.operand = 1;
    model::delta requests("wqes_atomic");
    perform(ep, add);
    flush(ep);
    CHECK_EQ(word.word(0), 2);
    CHECK_EQ(requests(), 2);
}

/* The widest takes two blocks, which here no other request does */
UCT_TEST(masked, fill_the_smallest_queue, RC_MLX5 | ONE_MODE)
{
    stream &traffic =
            open_stream(direct("TX_MIN_INLINE=0 TX_MIN_SGE=1 TX_QUEUE_LEN=8"));

    model::set_pace(model::pace::stepped);
    for (const shape &form : atomic_shapes(traffic.ep.owner)) {
        traffic.post(form, 9);
    }
    traffic.finish();
}
