/* SPDX-License-Identifier: BSD-3-Clause */

/* SPLIT_READS: gets as reads of one packet each. */

#include "harness/model.h"
#include "harness/stream.h"

namespace
{

constexpr size_t PACKET = 256;
const char *const SPLIT = "SPLIT_READS=y PATH_MTU=256 TX_QUEUE_LEN=16";

} // namespace

UCT_TEST(split_reads, one_for_each_packet, MODEL | RC)
{
    stream &traffic = open_stream(open_entity("SPLIT_READS=y"),
                                  open_entity("PATH_MTU=256"))
                              .warm_up();

    for (op_kind kind : {GET_BCOPY, GET_ZCOPY}) {
        for (size_t length : {0, 1, 256, 257, 8000}) {
            model::delta reads("wqes_read");

            traffic.post(shape(kind, length));
            WAIT_FOR(traffic.outstanding() == 0);
            CHECK_EQ(reads(), ucs_div_round_up(length, PACKET));
            traffic.finish();
        }
    }
}

UCT_TEST(split_reads, longer_than_the_queue, RC)
{
    stream &traffic = open_stream(SPLIT);

    for (size_t pieces : {size_t(1), traffic.target.attr.cap.get.max_iov}) {
        traffic.post(shape(GET_ZCOPY, 100 * PACKET).in_pieces(pieces), 2);
        traffic.post(shape(GET_ZCOPY, 50 * PACKET).without_completion());
        traffic.post_or_queue(shape(GET_BCOPY, 30 * PACKET), 2);
        traffic.post_or_queue(shape(AM_SHORT));
        traffic.finish();
    }
}

/* A read that the device puts off must not see a put behind the fence */
UCT_TEST(split_reads, fence_covers_the_last, MODEL | RC)
{
    const size_t length = 100 * PACKET;

    model::set("defer_reads=1");
    entity &sender = open_entity(SPLIT), &target = open_entity(SPLIT);
    endpoint &ep  = connect(sender, target);
    buffer &local = sender.alloc(length), &remote = target.alloc(length);
    operation get(shape(GET_ZCOPY, length), local, remote.remote());
    operation put(shape(PUT_BCOPY), sender.alloc(length), remote.remote(),
                  length - 8);
    uint64_t &last = remote.word((length / 8) - 1);

    model::set_pace(model::pace::stepped);
    last = 77;
    post(ep, get);
    CHECK_OK(uct_ep_fence(ep.handle, 0));
    post(ep, put);
    flush(ep);
    CHECK_EQ(local.word((length / 8) - 1), 77);
    CHECK_NE(last, 77);
}

UCT_TEST(split_reads, cancel_in_the_middle, MODEL | RC)
{
    stream &traffic = open_fragile(SPLIT);

    model::set_pace(model::pace::stepped);
    traffic.post(shape(GET_ZCOPY, 100 * PACKET));
    try_flush(traffic.ep, UCT_FLUSH_FLAG_CANCEL);
    CHECK_EQ(traffic.finish_broken(), 1);
}
