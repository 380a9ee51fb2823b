/* SPDX-License-Identifier: BSD-3-Clause */

/* Every data operation at its boundaries, and across each wrap. */

#include "harness/model.h"
#include "harness/stream.h"

#include <set>

namespace
{

/* Covers each place in a 64-byte block, and both sizes of scatter to a CQE */
const size_t EVERY_LENGTH_UP_TO = 300;
const size_t LARGEST            = UCS_MBYTE + 1;

std::set<size_t> boundary_lengths(const limits &range)
{
    size_t top               = std::min(range.max_length, LARGEST);
    std::set<size_t> lengths = {range.min_length, top};

    for (size_t length = 0; length <= scaled(EVERY_LENGTH_UP_TO); ++length) {
        lengths.insert(length);
    }
    for (size_t edge = 8; edge <= std::min(top, size_t(65536)); edge *= 2) {
        lengths.insert({edge - 1, edge, edge + 1});
    }
    lengths.insert(top - 1);

    lengths.erase(lengths.begin(), lengths.lower_bound(range.min_length));
    lengths.erase(lengths.upper_bound(top), lengths.end());
    return lengths;
}

void check_boundaries(op_kind kind)
{
    stream &traffic = open_stream({}, 2 * LARGEST);

    require(traffic.ep.owner, kind);
    limits range(traffic.ep.owner, kind);
    for (size_t length : boundary_lengths(range)) {
        traffic.post(shape(kind, length));
    }
    traffic.finish();

    /* With fewer bytes than pieces, some of the pieces are empty */
    for (size_t pieces = 2; pieces <= range.max_pieces; ++pieces) {
        for (size_t length : {size_t(0), size_t(1), pieces - 1, pieces,
                              size_t(61), size_t(4097), size_t(20001)}) {
            length = std::min(std::max(length, range.min_length),
                              range.max_length);
            traffic.post(shape(kind, length).in_pieces(pieces));
        }
    }
    traffic.finish();
}

} // namespace

#define BOUNDARY_TEST(_name, _kind) \
    UCT_TEST(boundaries, _name, ALL) \
    { \
        check_boundaries(_kind); \
    }

BOUNDARY_TEST(am_short, AM_SHORT)
BOUNDARY_TEST(am_short_iov, AM_SHORT_IOV)
BOUNDARY_TEST(am_bcopy, AM_BCOPY)
BOUNDARY_TEST(am_zcopy, AM_ZCOPY)
BOUNDARY_TEST(put_short, PUT_SHORT)
BOUNDARY_TEST(put_bcopy, PUT_BCOPY)
BOUNDARY_TEST(put_zcopy, PUT_ZCOPY)
BOUNDARY_TEST(get_bcopy, GET_BCOPY)
BOUNDARY_TEST(get_zcopy, GET_ZCOPY)

UCT_TEST(boundaries, am_zcopy_header, ALL)
{
    stream &traffic = open_stream();
    const auto &cap = traffic.ep.owner.attr.cap.am;

    require(traffic.ep.owner, AM_ZCOPY);
    for (size_t header = 0; header <= cap.max_hdr; ++header) {
        size_t length = std::max(header + (header % 3), cap.min_zcopy);
        traffic.post(shape(AM_ZCOPY, length).with_header(header));
    }
    for (size_t header : {std::min(size_t(1), cap.max_hdr), cap.max_hdr}) {
        traffic.post(shape(AM_ZCOPY, cap.max_zcopy)
                             .with_header(header)
                             .in_pieces(cap.max_iov));
    }
    traffic.finish();
}

UCT_TEST(boundaries, no_iovs, ALL)
{
    stream &traffic = open_stream();
    entity &sender  = traffic.ep.owner;

    for (op_kind kind : {AM_SHORT_IOV, AM_ZCOPY, PUT_ZCOPY, GET_ZCOPY}) {
        if (supports(sender, kind) && (limits(sender, kind).min_length == 0)) {
            traffic.post(shape(kind, 0).in_pieces(0));
        }
    }

    size_t header = sender.attr.cap.am.max_hdr;
    if (supports(sender, AM_ZCOPY)) {
        traffic.post(shape(AM_ZCOPY, header).with_header(header).in_pieces(0));
    }
    CHECK_GE(traffic.posted(), 1);
    traffic.finish();
}

UCT_TEST(operations, without_a_completion, ALL)
{
    stream &traffic = open_stream();

    for (shape form : all_shapes(traffic.ep.owner)) {
        traffic.post(form.without_completion(), 3);
        traffic.finish();
    }
}

/* Selective signalling must not hold back a completion that is awaited */
UCT_TEST(operations, each_completes_with_no_flush, ALL)
{
    stream &traffic = open_stream();

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        note context(form.name());
        traffic.post(form);
        WAIT_FOR(traffic.outstanding() == 0);
        WAIT_FOR(traffic.arrived() == size_t(form.is_am()));
        traffic.finish();
    }
}

UCT_TEST(operations, one_completion_for_many, ALL)
{
    const int COUNT  = 20;
    entity &sender   = open_entity();
    entity &target   = open_entity();
    endpoint &ep     = connect(sender, target);
    buffer &local    = sender.alloc(size_t(COUNT) * 1000);
    buffer &remote   = target.alloc(local.length);
    completion &comp = make<completion>(COUNT);

    require(sender, GET_ZCOPY);
    remote.write(0, pattern(remote.length, 1));
    comp.on_done = [&] {
        CHECK_BYTES(local.read(0, local.length), pattern(remote.length, 1));
    };
    for (size_t i = 0; i < COUNT; ++i) {
        operation op(shape(GET_ZCOPY, 1000), local, remote.remote(), i * 1000);
        op.comp = &comp;
        CHECK_STATUS(post(ep, op), UCS_INPROGRESS);
    }
    CHECK_OK(comp.wait());
}

UCT_TEST(operations, post_from_a_completion, ALL)
{
    stream &traffic = open_stream().warm_up();
    entity &sender  = traffic.ep.owner;
    buffer &local   = sender.alloc(64);
    operation op(shape(AM_ZCOPY, 64), local, {});

    require(sender, AM_ZCOPY);
    op.comp          = &make<completion>();
    op.comp->on_done = [&] {
        for (const shape &form : all_shapes(sender)) {
            traffic.post_or_queue(form);
        }
    };
    CHECK_STATUS(post(traffic.ep, op), UCS_INPROGRESS);
    CHECK_OK(op.comp->wait());
    CHECK_EQ(traffic.posted() + traffic.queued(), all_shapes(sender).size());
    traffic.finish();
}

UCT_TEST(operations, both_directions, ALL)
{
    stream &forward = open_stream();
    stream &back    = open_stream_back(forward);

    for (const shape &form : all_shapes(forward.ep.owner)) {
        forward.post_or_queue(form, scaled(60));
        back.post_or_queue(form, scaled(60));
    }
    forward.finish();
    back.finish();
}

/*
 * Requests of each size start at each block of a small ring, and so straddle
 * its end
 */
UCT_TEST(wrap, send_ring, ALL)
{
    stream &traffic = open_stream("TX_QUEUE_LEN=32");
    entity &sender  = traffic.ep.owner;

    model::set_pace(model::pace::stepped);
    for (shape form : all_shapes(sender)) {
        if (!form.is_atomic()) {
            limits range(sender, form.kind);
            form.length = std::min(range.max_length, size_t(1000));
            form.pieces = range.max_pieces;
            form.header =
                    (form.kind == AM_ZCOPY) ? sender.attr.cap.am.max_hdr : 0;
        }

        random_source random(form.kind);
        for (size_t i = 0; i < scaled(150); ++i) {
            traffic.post(form);
            traffic.post(small_put(sender), random.below(2));
        }
        traffic.finish();
    }
}

/* The counters of the send queue, the receive queue and the credits */
UCT_TEST(wrap, counters_of_16_bits, MODEL | ONE_MODE)
{
    const uint64_t COUNT = 65536 + 5000;
    stream &traffic      = open_stream().warm_up();
    entity &sender       = traffic.ep.owner;
    bytes message(sizeof(uint64_t));
    uint64_t received = 0;

    traffic.target.set_handler(0, [&](void *data, size_t length, unsigned) {
        CHECK_EQ(length, sizeof(uint64_t));
        CHECK_EQ(load_word(data), received++);
        return UCS_OK;
    });

    model::set_pace(model::pace::stepped);
    for (uint64_t i = 0; i < COUNT; ++i) {
        memcpy(message.data(), &i, sizeof(i));
        send(traffic.ep, message);

        /* Completions and flushes are outstanding wherever the wrap falls */
        if ((i > 60000) && (i % 100 == 0)) {
            for (const shape &form : all_shapes(sender)) {
                traffic.post(form);
            }
            traffic.finish();
        }
    }
    WAIT_FOR(received == COUNT);
    exercise(traffic);
}

UCT_TEST(wrap, receive_and_completion_queues, ALL)
{
    stream &traffic = open_stream(short_queues());
    random_source random;

    for (size_t i = 0; i < scaled(1500); ++i) {
        traffic.post(shape(AM_BCOPY, random.below(200)));
    }
    traffic.finish();
}
