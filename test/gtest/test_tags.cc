/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Tag matching by the NIC. The model is stepped, so each race has one outcome.
 */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/sleeper.h"
#include "harness/tags.h"

#include <cstring>

namespace
{

const uct_tag_t TAG = 0x0123456789abcdef;
const size_t LARGE  = 100000;

tag_pair &open_tags(const std::string &settings = "")
{
    tag_pair &pair = make<tag_pair>(settings);

    model::set_pace(model::pace::stepped);
    return pair;
}

void check_message(const tagged_message &message, uct_tag_t tag,
                   const bytes &data, uint64_t imm = 0, where at = {})
{
    check_status(message.status, UCS_OK, "its status", at);
    check_true(message.tag == tag, "it has its tag", at);
    check_true(message.imm == imm, "it has its immediate value", at);
    check_bytes(message.data, data, "its data", at);
}

/* Unexpected, then into a buffer that just fits, then into a large one. */
void check_all_ways(tag_pair &pair, const bytes &data, uint64_t imm,
                    const std::function<void()> &send_it)
{
    note context(format("%zu bytes, immediate 0x%lx", data.size(), imm));

    send_it();
    check_message(pair.take_unexpected(), TAG, data, imm);
    for (size_t length : {data.size(), LARGE}) {
        tagged_receive &posted = pair.expect(TAG, length);
        send_it();
        check_message(posted.wait(), TAG, data, imm);
    }
}

} // namespace

UCT_TEST(tags, off_by_default, RC | ONE_MODE)
{
    CHECK(!open_entity("TM_ENABLE=n").has(UCT_IFACE_FLAG_TAG_EAGER_BCOPY));
}

UCT_TEST(tags, device_without_them, RC | MODEL | ONE_MODE)
{
    model::set("tm=0");
    CHECK(!open_entity("TM_ENABLE=y").has(UCT_IFACE_FLAG_TAG_EAGER_BCOPY));
}

UCT_TEST(tags, settings, RC | MODEL | ONE_MODE)
{
    const uct_iface_attr_t &attr =
            open_tags("TM_LIST_SIZE=7 TM_SEG_SIZE=16400").sender->attr;

    CHECK_EQ(attr.cap.tag.recv.max_outstanding, 7);
    CHECK_EQ(attr.cap.tag.eager.max_bcopy, 16384);
    CHECK_STATUS(make<entity>().open("TM_ENABLE=y TM_SEG_SIZE=8"),
                 UCS_ERR_INVALID_PARAM);
    CHECK_HAS(take_log_line(), "TM_SEG_SIZE");
}

UCT_TEST(tags, too_few_receives_are_refused, RC | MODEL | ONE_MODE)
{
    open_tags("RX_QUEUE_LEN=33");
    CHECK_EQ(model::srqs().back().posted_receives, 33);

    for (std::string setting : {"RX_QUEUE_LEN=32", "RX_MAX_BUFS=40"}) {
        CHECK_STATUS(make<entity>().open("TM_ENABLE=y " + setting),
                     UCS_ERR_INVALID_PARAM);
        CHECK_HAS(take_log_line(), setting.substr(0, setting.find('=')));
    }
}

UCT_TEST(tags, eager, RC | MODEL)
{
    tag_pair &pair   = open_tags();
    const auto &caps = pair.sender->attr.cap.tag.eager;

    for (size_t length : {size_t(0), size_t(1), size_t(48), caps.max_short}) {
        bytes data = pattern(length, length);
        check_all_ways(pair, data, 0, [&] { pair.send_short(TAG, data); });
    }

    for (size_t length : {size_t(0), size_t(100), caps.max_bcopy}) {
        for (uint64_t imm : {0ul, 7ul, 1ul << 32, UINT64_MAX, 9ul}) {
            bytes data = pattern(length, imm);
            check_all_ways(pair, data, imm,
                           [&] { pair.send_bcopy(TAG, data, imm); });
            check_all_ways(pair, data, imm,
                           [&] { pair.send_zcopy(TAG, data, imm); });
        }
    }
}

UCT_TEST(tags, keep_order_through_credits, RC | MODEL)
{
    tag_pair &pair = open_tags("FC_WND_SIZE=1 TX_QUEUE_LEN=16");
    std::vector<tagged_receive *> posted(100);

    for (tagged_receive *&one : posted) {
        one = &pair.expect(TAG, 64);
    }
    for (uint64_t i = 0; i < 2 * posted.size(); ++i) {
        pair.send_bcopy(TAG, pattern(64, i), i << 31);
    }
    for (uint64_t i = 0; i < 2 * posted.size(); ++i) {
        check_message((i < posted.size()) ? posted[i]->wait() :
                                            pair.take_unexpected(),
                      TAG, pattern(64, i), i << 31);
    }
}

UCT_TEST(tags, masks, RC | MODEL)
{
    tag_pair &pair        = open_tags();
    tagged_receive &exact = pair.expect(0x21, 8);
    tagged_receive &group = pair.expect(0x1f, 8, 0xf0);
    tagged_receive &any   = pair.expect(0, 8, 0);

    for (uint8_t tag : {0x13, 0x14, 0x22, 0x21}) {
        pair.send_short(tag, {tag});
    }
    check_message(group.wait(), 0x13, {0x13});
    check_message(any.wait(), 0x14, {0x14});
    check_message(pair.take_unexpected(), 0x22, {0x22});
    check_message(exact.wait(), 0x21, {0x21});
}

UCT_TEST(tags, held_descriptors, RC | MODEL)
{
    tag_pair &pair = open_tags();
    std::vector<uint8_t *> held;

    pair.on_eager = [&](void *data, unsigned flags) {
        CHECK(flags & UCT_CB_PARAM_FLAG_DESC);
        held.push_back(static_cast<uint8_t *>(data));
        memset(held.back() - 3, 0xff, 3);
        return true;
    };
    for (size_t i = 0; i < 200; ++i) {
        pair.send_bcopy(i, pattern(100, i));
    }
    WAIT_FOR(held.size() == 200);
    for (size_t i = 0; i < held.size(); ++i) {
        CHECK_BYTES(bytes(held[i], held[i] + 100), pattern(100, i));
        uct_iface_release_desc(held[i] - 3);
    }
}

UCT_TEST(tags, rendezvous, RC | MODEL)
{
    tag_pair &pair = open_tags();

    for (size_t length : {size_t(1), size_t(4096), LARGE}) {
        tagged_receive &posted = pair.expect(TAG, length);
        completion &done       = make<completion>();

        pair.send_rendezvous(TAG, {1, 2}, pattern(length, 1), done);
        check_message(posted.wait(), TAG, pattern(length, 1));
        CHECK_OK(done.wait());
    }
}

UCT_TEST(tags, unexpected_rendezvous_is_fetched_and_canceled, RC | MODEL)
{
    tag_pair &pair   = open_tags();
    bytes header     = pattern(pair.sender->attr.cap.tag.rndv.max_hdr, 1);
    completion &done = make<completion>();
    void *handle = pair.send_rendezvous(TAG, header, pattern(LARGE, 2), done);
    tagged_message message = pair.take_unexpected();
    buffer &copy           = pair.target->alloc(LARGE);
    operation get(shape(GET_ZCOPY, LARGE));

    check_message(message, TAG, header);
    CHECK_EQ(message.source_length, LARGE);
    get.iov    = {copy.iov(0, LARGE)};
    get.remote = message.source;
    perform(connect_back(*pair.ep, *pair.target), get);
    CHECK_BYTES(copy.read(0, LARGE), pattern(LARGE, 2));

    CHECK_OK(uct_ep_tag_rndv_cancel(pair.ep->handle, handle));
    pair.ep->destroy();
    CHECK_EQ(done.calls, 0);
}

UCT_TEST(tags, software_rendezvous, RC | MODEL)
{
    tag_pair &pair = open_tags();
    bytes header   = pattern(300, 1);

    pair.send_request(TAG, header);
    tagged_message message = pair.take_unexpected();
    check_message(message, TAG, header);
    CHECK(message.is_rendezvous && (message.source.address == 0));

    for (size_t length : {size_t(1), LARGE}) {
        tagged_receive &posted = pair.expect(TAG, length);
        pair.send_request(TAG, header);
        check_message(posted.wait(), TAG, header);
        CHECK(posted.wait().is_rendezvous);
    }
}

UCT_TEST(tags, truncation_spares_the_connection, RC | MODEL)
{
    tag_pair &pair        = open_tags();
    tagged_receive &eager = pair.expect(TAG, 99);

    pair.send_bcopy(TAG, pattern(100, 1));
    CHECK_STATUS(eager.wait().status, UCS_ERR_MESSAGE_TRUNCATED);

    for (size_t length : {size_t(100), LARGE}) {
        tagged_receive &posted = pair.expect(TAG, length - 1);
        completion &done       = make<completion>();

        pair.send_rendezvous(TAG, {}, pattern(length, 1), done);
        CHECK_STATUS(posted.wait().status, UCS_ERR_MESSAGE_TRUNCATED);
        CHECK_OK(done.wait());
    }

    pair.send_short(TAG, {5});
    check_message(pair.take_unexpected(), TAG, {5});
}

UCT_TEST(tags, cancel, RC | MODEL)
{
    tag_pair &pair         = open_tags();
    tagged_receive &polite = pair.expect(TAG, 8);
    tagged_receive &forced = pair.expect(TAG, 8);

    CHECK_OK(polite.cancel(false));
    CHECK_OK(forced.cancel(true));
    CHECK_STATUS(polite.wait().status, UCS_ERR_CANCELED);
    pair.send_short(TAG, {1});
    check_message(pair.take_unexpected(), TAG, {1});
    CHECK_EQ(forced.matches + forced.completions, 0);
}

UCT_TEST(tags, cancel_that_comes_too_late, RC | MODEL)
{
    tag_pair &pair = open_tags("TM_LIST_SIZE=1");

    for (uint8_t round = 0; round < 5; ++round) {
        tagged_receive &posted = pair.expect(TAG, 8);

        pair.send_short(TAG, {round});
        model::step_if_stepped();
        CHECK_OK(posted.cancel(false));
        check_message(posted.wait(), TAG, {round});
        settle();
        CHECK_EQ(posted.completions, 1);
    }
}

UCT_TEST(tags, post_that_races_an_arrival, RC | MODEL)
{
    tag_pair &pair       = open_tags();
    tagged_receive &late = make<tagged_receive>(*pair.target, 8);
    tagged_receive &next = make<tagged_receive>(*pair.target, 8);

    /* The first message is in the CQ, unseen, when the receives are posted. */
    pair.send_short(TAG, {1});
    model::step_if_stepped();
    CHECK_OK(late.post(TAG, UINT64_MAX));
    CHECK_OK(next.post(TAG + 1, UINT64_MAX));
    model::step_if_stepped();
    pair.send_short(TAG, {2});
    model::step_if_stepped();

    /* As UCP does: it gives the message to the receive, and takes that back. */
    pair.on_eager = [&](void *, unsigned) {
        if (pair.unexpected.size() == 1) {
            CHECK_OK(late.cancel(true));
        }
        return false;
    };
    settle();
    check_message(pair.take_unexpected(), TAG, {1});
    check_message(pair.take_unexpected(), TAG, {2});
    CHECK_EQ(late.matches, 0);

    pair.on_eager = nullptr;
    pair.send_short(TAG + 1, {3});
    check_message(next.wait(), TAG + 1, {3});
}

UCT_TEST(tags, count_of_unexpected_messages_wraps, RC | MODEL | ONE_MODE)
{
    tag_pair &pair = open_tags();

    for (size_t i = 0; i < 66000; ++i) {
        pair.send_short(TAG, {});
    }
    WAIT_FOR(pair.unexpected.size() == 66000);

    tagged_receive &posted = pair.expect(TAG, 8);
    pair.send_short(TAG, {1});
    check_message(posted.wait(), TAG, {1});
}

UCT_TEST(tags, full_list, RC | MODEL)
{
    tag_pair &pair = open_tags("TM_LIST_SIZE=4");
    std::vector<tagged_receive *> posted;

    for (uct_tag_t tag = 0; tag < 4; ++tag) {
        posted.push_back(&pair.expect(tag, 8));
    }
    CHECK_STATUS(make<tagged_receive>(*pair.target, 8).post(4, UINT64_MAX),
                 UCS_ERR_EXCEEDS_LIMIT);

    pair.send_short(0, {1});
    check_message(posted[0]->wait(), 0, {1});
    posted[0] = &pair.expect(4, 8);
    for (tagged_receive *one : posted) {
        CHECK_OK(one->cancel(false));
    }
    for (tagged_receive *one : posted) {
        CHECK_STATUS(one->wait().status, UCS_ERR_CANCELED);
    }
}

UCT_TEST(tags, list_is_full_when_its_buffers_run_out, RC | MODEL | ONE_MODE)
{
    tag_pair &pair = open_tags("RX_MAX_BUFS=128");
    ucs_status_t status;
    size_t count = 0;

    while ((status = make<tagged_receive>(*pair.target, 8)
                             .post(TAG, UINT64_MAX)) == UCS_OK) {
        ++count;
    }
    CHECK_STATUS(status, UCS_ERR_EXCEEDS_LIMIT);
    CHECK((count > 0) && (count < 128));
}

UCT_TEST(tags, small_message_is_placed_in_host_memory, RC | MODEL | ONE_MODE)
{
    tag_pair &pair         = open_tags();
    tagged_receive &posted = pair.expect(TAG, 65);

    pair.send_bcopy(TAG, pattern(65, 1));
    posted.wait();
    CHECK_BYTES(posted.memory.read(0, 65), pattern(65, 1));
}

UCT_TEST(tags, buffer_takes_one_receive_at_a_time, RC | MODEL | ONE_MODE)
{
    tag_pair &pair         = open_tags();
    tagged_receive &posted = pair.expect(TAG, 8);

    CHECK_STATUS(posted.post(TAG, UINT64_MAX), UCS_ERR_ALREADY_EXISTS);
    CHECK_OK(posted.cancel(true));
    CHECK_OK(posted.post(TAG, UINT64_MAX));
    CHECK_OK(posted.cancel(false));
    CHECK_STATUS(posted.post(TAG, UINT64_MAX), UCS_ERR_ALREADY_EXISTS);
    CHECK_STATUS(posted.wait().status, UCS_ERR_CANCELED);
    CHECK_EQ(posted.wait().tag, TAG);

    CHECK_OK(posted.post(TAG, UINT64_MAX));
    settle();
    pair.send_short(TAG, {1});
    WAIT_FOR(posted.completions == 2);
    CHECK_OK(posted.post(TAG, UINT64_MAX));
}

UCT_TEST(tags, completion_makes_room_in_the_list, RC | MODEL | ONE_MODE)
{
    tag_pair &pair        = open_tags("TM_LIST_SIZE=1");
    tagged_receive &first = pair.expect(TAG, 8);
    tagged_receive &next  = make<tagged_receive>(*pair.target, 8);

    /* The second message must not land on the first while that is read. */
    first.on_completion = [&] {
        CHECK_OK(next.post(TAG, UINT64_MAX));
        model::step_if_stepped();
        pair.send_short(TAG, {2});
        model::step_if_stepped();
    };
    pair.send_short(TAG, {1});
    check_message(first.wait(), TAG, {1});
    check_message(next.wait(), TAG, {2});
}

UCT_TEST(tags, cancel_on_a_failed_device, RC | MODEL)
{
    tag_pair &pair         = open_tags();
    tagged_receive &served = pair.expect(TAG, 8);
    tagged_receive &early  = pair.expect(TAG + 1, 8);
    tagged_receive &late   = pair.expect(TAG + 2, LARGE);
    tagged_receive &forced = pair.expect(TAG + 3, 8);
    tagged_receive &kept   = pair.expect(TAG + 4, 8);

    pair.ep->may_fail = true;
    if (pair.ep->partner != nullptr) {
        pair.ep->partner->may_fail = true;
    }

    /* The device takes one message, but fails before it sees a removal. */
    pair.send_short(TAG, {1});
    model::step_if_stepped();
    CHECK_OK(served.cancel(false));
    CHECK_OK(early.cancel(false));
    model::set("fatal=1");
    sleeper &target = make<sleeper>(*pair.target, UCT_EVENT_RECV);
    check_message(served.wait(), TAG, {1});
    CHECK_STATUS(early.wait().status, UCS_ERR_CANCELED);

    CHECK_OK(late.cancel(false));
    CHECK_OK(forced.cancel(true));
    target.fall_asleep();
    CHECK_STATUS(late.wait().status, UCS_ERR_CANCELED);

    CHECK(UCS_STATUS_IS_ERR(pair.ep->wait_error()));
    target.fall_asleep();
    CHECK_EQ(served.completions + early.completions + late.completions, 3);
    CHECK_EQ(forced.completions + kept.completions, 0);
    CHECK_HAS(take_log(UCS_LOG_LEVEL_DIAG).at(0), current().md_name);
}

UCT_TEST(tags, peer_failure_ends_a_rendezvous, RC | MODEL)
{
    tag_pair &pair   = open_tags(impatient());
    completion &done = make<completion>();

    pair.send_rendezvous(TAG, {}, pattern(LARGE, 1), done);
    CHECK(pair.take_unexpected().is_rendezvous);
    pair.target->close();
    model::set_pace(model::pace::free);
    CHECK_STATUS(pair.ep->check_until_error(), UCS_ERR_ENDPOINT_TIMEOUT);
    CHECK_EQ(done.calls, 1);
    CHECK_STATUS(done.status(), UCS_ERR_CANCELED);
}

UCT_TEST(tags, destroy_ends_a_rendezvous, RC | MODEL)
{
    tag_pair &pair   = open_tags();
    completion &done = make<completion>();

    pair.send_rendezvous(TAG, {}, pattern(LARGE, 1), done);
    settle();
    pair.ep->destroy();
    CHECK_EQ(done.calls, 1);
    CHECK_STATUS(done.status(), UCS_ERR_CANCELED);
}

UCT_TEST(tags, sender_that_is_gone_fails_its_receive, RC | MODEL)
{
    tag_pair &pair         = open_tags();
    tagged_receive &posted = pair.expect(TAG, LARGE);
    completion &done       = make<completion>();
    buffer &source         = pair.sender->alloc(LARGE);
    uct_iov_t iov          = source.iov(0, LARGE);

    CHECK(UCS_PTR_IS_PTR(uct_ep_tag_rndv_zcopy(pair.ep->handle, TAG, nullptr, 0,
                                               &iov, 1, 0, done.handle())));
    source.deregister();
    if (pair.ep->partner != nullptr) {
        pair.ep->partner->may_fail = true;
    }
    CHECK_STATUS(posted.wait().status, UCS_ERR_CONNECTION_RESET);
    CHECK_STATUS(pair.ep->wait_error(), UCS_ERR_CONNECTION_RESET);
    CHECK_STATUS(done.wait(), UCS_ERR_CANCELED);
}

UCT_TEST(tags, wake_a_sleeper, RC | MODEL)
{
    tag_pair &pair         = open_tags();
    tagged_receive &posted = pair.expect(TAG, LARGE);
    completion &done       = make<completion>();
    sleeper &sending       = make<sleeper>(*pair.sender, UCT_EVENT_SEND_COMP);

    make<sleeper>(*pair.target, UCT_EVENT_RECV).fall_asleep();
    pair.send_rendezvous(TAG, {}, pattern(LARGE, 1), done);
    sending.fall_asleep();
    check_message(posted.wait(), TAG, pattern(LARGE, 1));
    CHECK_OK(done.wait());
}

UCT_TEST(tags, peer_without_them_is_named, RC | MODEL | TO_IFACE)
{
    endpoint &ep = connect(*open_tags().sender, open_entity("TM_ENABLE=n"));

    CHECK_STATUS(ep.first_error(), UCS_ERR_REJECTED);
    CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), "UCX_MONARCH_TM_ENABLE");
}
