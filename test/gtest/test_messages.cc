/* SPDX-License-Identifier: BSD-3-Clause */

/* The receiving side of active messages. */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

namespace
{

/*
 * Keeps the descriptor of each message with id 0, and writes to its headroom.
 */
class holder : public owned
{
public:
    holder(entity &side, size_t headroom) : m_headroom(headroom)
    {
        side.set_handler(0, [this](void *data, size_t length, unsigned flags) {
            return keep(static_cast<uint8_t *>(data), length, flags);
        });
    }

    /* Each still has the bytes of message `first`, `first` + 1 and so on. */
    void check(size_t first) const
    {
        for (const message &entry : held) {
            note context(format("message %zu", first));
            CHECK_BYTES(bytes(entry.data, entry.data + entry.length),
                        content(first++));
            CHECK_BYTES(bytes(entry.data - m_headroom, entry.data),
                        bytes(m_headroom, MARK));
        }
    }

    void release()
    {
        for (const message &entry : held) {
            uct_iface_release_desc(entry.data - m_headroom);
        }
        held.clear();
    }

    void tear_down(stage) override
    {
        release();
    }

    /* Too long for a device to deliver it in the completion entry */
    static bytes content(size_t index)
    {
        return pattern(200 + (index % 300), index);
    }

    struct message {
        uint8_t *data;
        size_t length;
    };

    std::vector<message> held;
    size_t received = 0;

private:
    static constexpr uint8_t MARK = 0x5a;

    ucs_status_t keep(uint8_t *data, size_t length, unsigned flags)
    {
        CHECK_BYTES(bytes(data, data + length), content(received++));
        if (!(flags & UCT_CB_PARAM_FLAG_DESC)) {
            return UCS_OK;
        }

        memset(data - m_headroom, MARK, m_headroom);
        held.push_back({data, length});
        return UCS_INPROGRESS;
    }

    size_t m_headroom;
};

void send_contents(endpoint &ep, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; ++i) {
        send(ep, holder::content(i));
    }
}

} // namespace

UCT_TEST(messages, every_id, ALL)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    endpoint &ep   = connect(sender, target);
    buffer &local  = sender.alloc(16);

    for (op_kind kind : {AM_SHORT, AM_SHORT_IOV, AM_BCOPY, AM_ZCOPY}) {
        for (uint8_t id = 0; supports(sender, kind) && (id < UCT_AM_ID_MAX);
             ++id) {
            operation op(shape(kind, local.length), local, {});
            op.am_id = id;
            local.write(0, pattern(local.length, id));
            perform(ep, op);
            CHECK_BYTES(receive(target, id), pattern(local.length, id));
        }
    }
}

UCT_TEST(messages, reply_from_the_handler, ALL)
{
    stream &forward = open_stream();
    stream &back    = open_stream_back(forward);
    size_t count    = scaled(600);

    forward.target.set_handler(0, [&](void *, size_t length, unsigned) {
        back.post_or_queue(shape(AM_BCOPY, length));
        return UCS_OK;
    });
    for (size_t i = 0; i < count; ++i) {
        send(forward.ep, bytes(i % 100));
    }
    WAIT_FOR(back.arrived() == count);
    back.finish();
}

UCT_TEST(messages, not_delivered_while_progress_is_disabled, ALL)
{
    const unsigned BOTH = UCT_PROGRESS_SEND | UCT_PROGRESS_RECV;
    stream &traffic     = open_stream().warm_up();

    uct_iface_progress_disable(traffic.target.iface, BOTH);
    traffic.post(AM_BCOPY, 2);
    settle();
    CHECK_EQ(traffic.arrived(), 0);

    WAIT_FOR(
            (uct_iface_progress(traffic.target.iface), traffic.arrived() == 2));
    traffic.post(AM_BCOPY);
    uct_iface_progress_enable(traffic.target.iface, BOTH);
    traffic.finish();
}

UCT_TEST(messages, unknown_id_is_dropped, ALL)
{
    stream &traffic = open_stream();

    CHECK_OK(uct_iface_set_am_handler(traffic.target.iface, 0, nullptr, nullptr,
                                      0));
    send(traffic.ep, pattern(40, 0));
    exercise(traffic);
    CHECK_HAS(take_log().at(0), "active message id 0");
}

UCT_TEST(messages, id_out_of_range_is_named, ALL)
{
    stream &traffic = open_stream().warm_up();

    CHECK_STATUS(try_send(traffic.ep, {1}, UCT_AM_ID_MAX),
                 UCS_ERR_INVALID_PARAM);
    CHECK_HAS(take_log_line(), "invalid active message id 32");
    exercise(traffic);
}

UCT_TEST(messages, many_senders, ALL)
{
    entity &target = open_entity();
    std::vector<stream *> senders(std::max(scaled(16), size_t(3)));

    for (stream *&traffic : senders) {
        traffic = &open_stream(open_entity(), target);
    }
    for (size_t round = 0; round < 10; ++round) {
        for (stream *traffic : senders) {
            traffic->post_or_queue(shape(AM_BCOPY, 30 * round), 20);
        }
        progress();
    }
    for (stream *traffic : senders) {
        traffic->finish();
    }
}

UCT_TEST(messages, one_sender_to_many, ALL)
{
    entity &sender = open_entity();
    std::vector<stream *> targets(std::max(scaled(8), size_t(3)));

    for (stream *&traffic : targets) {
        traffic = &open_stream(sender, open_entity());
    }
    for (const shape &form : all_shapes(sender)) {
        for (stream *traffic : targets) {
            traffic->post_or_queue(form, 5);
        }
    }
    for (stream *traffic : targets) {
        traffic->finish();
    }
}

UCT_TEST(descriptors, held_beyond_the_receive_queue, ALL)
{
    for (size_t headroom : {0, 1, 8, 100}) {
        note context(format("a headroom of %zu", headroom));
        entity_params params("RX_QUEUE_LEN=64");
        params.rx_headroom = headroom;

        stream &traffic = open_stream(params);
        holder &kept    = make<holder>(traffic.target, headroom);
        for (size_t first : {0, 150}) {
            send_contents(traffic.ep, first, 150);
            WAIT_FOR(kept.held.size() == 150);
            exercise(traffic);
            kept.check(first);
            kept.release();
        }
    }
}

UCT_TEST(descriptors, outlive_their_sender, ALL)
{
    stream &traffic = open_stream();
    holder &kept    = make<holder>(traffic.target, 0);

    send_contents(traffic.ep, 0, 20);
    WAIT_FOR(kept.held.size() == 20);
    close_both_ends(traffic.ep);
    traffic.ep.owner.close();

    exercise(open_stream(open_entity(), traffic.target));
    kept.check(0);
}

UCT_TEST(descriptors, released_from_a_later_handler, ALL)
{
    stream &traffic = open_stream("RX_QUEUE_LEN=64");
    holder &kept    = make<holder>(traffic.target, 0);
    size_t checked  = 0;

    traffic.target.set_handler(1, [&](void *, size_t, unsigned) {
        CHECK_EQ(kept.held.size(), 1);
        kept.check(checked++);
        kept.release();
        return UCS_OK;
    });
    for (size_t i = 0; i < 200; ++i) {
        send_contents(traffic.ep, i, 1);
        send(traffic.ep, {}, 1);
    }
    WAIT_FOR(checked == 200);
}

UCT_TEST(descriptors, alignment_is_a_power_of_two, ALL | ONE_MODE)
{
    for (size_t alignment : {0, 3, 24}) {
        entity_params params;

        params.adjust = [=](uct_iface_params_t &asked) {
            asked.field_mask |= UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT;
            asked.am_alignment = alignment;
        };
        CHECK_STATUS(make<entity>().open(params), UCS_ERR_INVALID_PARAM);
        CHECK_HAS(take_log_line(), format("alignment %zu", alignment));
    }
}

UCT_TEST(descriptors, aligned_as_asked, ALL)
{
    const size_t cases[][3] = {{64, 0, 0}, {256, 8, 24}, {4096, 40, 100}};

    for (const size_t *asked : cases) {
        entity_params params;
        params.am_alignment    = asked[0];
        params.am_align_offset = asked[1];
        params.rx_headroom     = asked[2];

        stream &traffic = open_stream(params);
        holder &kept    = make<holder>(traffic.target, params.rx_headroom);
        send_contents(traffic.ep, 0, 10);
        WAIT_FOR(kept.held.size() == 10);
        kept.check(0);
        for (const holder::message &entry : kept.held) {
            CHECK_EQ(uintptr_t(entry.data + params.am_align_offset) %
                             params.am_alignment,
                     0);
        }
    }
}

/* With no buffer to spare, messages still come, but may not be kept */
UCT_TEST(descriptors, all_held_then_released, RC)
{
    const size_t MOST = 128;
    entity &sender    = open_entity();
    entity &target    = open_entity(
               format("RX_QUEUE_LEN=64 RX_MAX_BUFS=%zu RX_BUFS_GROW=32", MOST));
    endpoint &ep = connect(sender, target);
    holder &kept = make<holder>(target, 0);

    for (int round = 0; round < 2; ++round) {
        size_t first = kept.received;

        send_contents(ep, first, 3 * MOST);
        WAIT_FOR(kept.received == first + (3 * MOST));
        CHECK_GE(kept.held.size(), MOST / 4);
        CHECK_LE(kept.held.size(), MOST);
        kept.check(first);
        kept.release();
    }
}

/* Without an SRQ, a new connection needs buffers from the same pool */
UCT_TEST(descriptors, all_held_leaves_room_to_connect, RC_VERBS)
{
    const size_t MOST = 128;
    entity &sender    = open_entity("TM_ENABLE=n");
    entity &target    = open_entity(
               format("TM_ENABLE=n SRQ_ENABLE=no RX_MAX_BUFS=%zu", MOST));
    holder &kept = make<holder>(target, 0);

    for (int peer = 0; peer < 10; ++peer) {
        size_t first = kept.received;

        send_contents(connect(sender, target), first, MOST);
        WAIT_FOR(kept.received == first + MOST);
        CHECK_GE(kept.held.size(), MOST / 4);
        if (peer % 2 == 1) {
            kept.release();
        }
    }
}
