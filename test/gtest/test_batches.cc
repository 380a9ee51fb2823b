/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests that share a doorbell: lists, pending requests, and TX_BATCH. */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/sleeper.h"
#include "harness/stream.h"
#include "harness/uct_v2.h"

namespace
{

const size_t SLOT = 64;

size_t max_pieces(const entity &side)
{
    uct_iface_attr_v2_t attr = {};

    require(side, PUT_ZCOPY);
    attr.field_mask = UCT_IFACE_ATTR_FIELD_MAX_PUT_SGL_ZCOPY_COUNT |
                      UCT_IFACE_ATTR_FIELD_CAP_FLAGS;
    CHECK_OK(uct_iface_query_v2(side.iface, &attr));
    CHECK(attr.flags & UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY);
    return attr.max_put_sgl_zcopy_count;
}

/* Pieces of all lengths up to SLOT, which arrive in the reverse order. */
class piece_list : public owned
{
public:
    piece_list(stream &traffic, size_t count)
        : target(traffic.target.alloc(count * SLOT)), m_ep(traffic.ep),
          m_source(m_ep.owner.alloc(count * SLOT))
    {
        remote_memory remote = target.remote();

        require(m_ep.owner, PUT_ZCOPY);
        m_source.write(0, pattern(m_source.length, count));
        for (size_t i = 0; i < count; ++i) {
            lengths.push_back(1 + (i % SLOT));
            m_buffers.push_back(m_source.data + (i * SLOT));
            m_memhs.push_back(m_source.memh);
            m_addresses.push_back(remote.address + place(i));
            rkeys.push_back(remote.rkey);
        }
    }

    ucs_status_t try_put(completion *comp, const size_t *counts = nullptr)
    {
        return uct_ep_put_sgl_zcopy(
                m_ep.handle, m_buffers.data(), lengths.data(), m_memhs.data(),
                m_addresses.data(), rkeys.data(), counts, counts,
                lengths.size(), (comp != nullptr) ? comp->handle() : nullptr);
    }

    completion &put()
    {
        completion &comp = make<completion>();

        CHECK_STATUS(try_put(&comp), UCS_INPROGRESS);
        return comp;
    }

    void verify() const
    {
        for (size_t i = 0; i < lengths.size(); ++i) {
            bytes expected = m_source.read(i * SLOT, lengths[i]);

            expected.resize(SLOT);
            CHECK_BYTES(target.read(place(i), SLOT), expected);
        }
    }

    std::vector<size_t> lengths;
    std::vector<uct_rkey_t> rkeys;
    buffer &target;

private:
    size_t place(size_t index) const
    {
        return target.length - ((index + 1) * SLOT);
    }

    endpoint &m_ep;
    buffer &m_source;
    std::vector<void *> m_buffers;
    std::vector<uct_mem_h> m_memhs;
    std::vector<uint64_t> m_addresses;
};

piece_list &longest_list(stream &traffic)
{
    return make<piece_list>(traffic, max_pieces(traffic.ep.owner));
}

/* Connected and idle, on a model that counts each doorbell. */
stream &open_counted(const char *settings = "")
{
    model::trap_doorbells();
    stream &traffic = open_stream(settings).warm_up();

    settle();
    model::set_pace(model::pace::stepped);
    return traffic;
}

/* EFA completes every request. */
int64_t completions_for(size_t requests)
{
    return current().is(SRD) ? int64_t(requests) : 1;
}

/* The setting that bounds the requests of a whole iface. */
std::string room_for(size_t requests)
{
    return format("%s=%zu", current().is(SRD) ? "TX_QUEUE_LEN" : "TX_CQ_LEN",
                  requests);
}

int64_t requests_since(const model::delta &wqes)
{
    model::run_until_idle();
    return wqes();
}

} // namespace

UCT_TEST(lists, every_piece_arrives, ALL)
{
    for (const std::string &settings :
         std::vector<std::string>{"", "TX_BATCH=y", "TX_QUEUE_LEN=16",
                                  room_for(16), "TX_MAX_WR=1"}) {
        note context(settings);
        stream &traffic = open_stream(settings).warm_up();

        /* Enough to go round the ring */
        for (int i = 0; i < 5; ++i) {
            piece_list &list = longest_list(traffic);
            CHECK_OK(list.put().wait());
            flush(traffic.ep);
            list.verify();
        }
        release_owned();
    }
}

UCT_TEST(lists, one_doorbell_and_one_completion, MODEL | ONE_MODE)
{
    stream &traffic  = open_counted();
    piece_list &list = longest_list(traffic);
    model::delta doorbells("doorbells"), wqes("wqes"), cqes("cqes");
    completion &comp = list.put();

    CHECK_GE(list.lengths.size(), 32);
    CHECK_EQ(requests_since(wqes), list.lengths.size());
    CHECK_OK(comp.wait());
    CHECK_EQ(doorbells(), 1);
    CHECK_EQ(cqes(), completions_for(list.lengths.size()));
}

UCT_TEST(lists, empty_pieces_are_left_out, ONE_MODE)
{
    stream &traffic  = open_stream().warm_up();
    piece_list &list = make<piece_list>(traffic, 6);

    list.lengths = {0, 0, 0, 0, 0, 0};
    CHECK_OK(list.try_put(nullptr));

    list.lengths = {0, 5, 0, 64, 0, 0};
    CHECK_STATUS(list.try_put(nullptr), UCS_INPROGRESS);
    flush(traffic.ep);
    list.verify();
}

UCT_TEST(lists, refused_list_has_no_effect, ONE_MODE)
{
    stream &traffic    = open_stream().warm_up();
    entity &sender     = traffic.ep.owner;
    piece_list &list   = make<piece_list>(traffic, 2);
    piece_list &longer = make<piece_list>(traffic, max_pieces(sender) + 1);

    CHECK_STATUS(list.try_put(nullptr, list.lengths.data()),
                 UCS_ERR_UNSUPPORTED);
    list.lengths[1] = sender.attr.cap.put.max_zcopy + 1;
    CHECK_STATUS(list.try_put(nullptr), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(longer.try_put(nullptr), UCS_ERR_INVALID_PARAM);
    CHECK_EQ(take_log().size(), 2);

    flush(traffic.ep);
    for (const buffer *target : {&list.target, &longer.target}) {
        CHECK_BYTES(target->read(0, target->length), bytes(target->length));
    }
}

/* A single put would still fit, and BUSY would have UCP try again for ever */
UCT_TEST(lists, list_without_room_can_be_queued, ALL)
{
    for (const std::string &settings : {std::string(), room_for(64)}) {
        note context(settings);
        stream &traffic  = open_stream(settings).warm_up();
        piece_list &list = longest_list(traffic);
        completion &comp = make<completion>();

        traffic.post(small_put(traffic.ep.owner), 5);
        while (list.try_put(nullptr) == UCS_INPROGRESS) {
        }

        CHECK_STATUS(list.try_put(&comp), UCS_ERR_NO_RESOURCE);
        pending_request &request = make<pending_request>([&] {
            ucs_status_t status = list.try_put(&comp);
            return (status == UCS_INPROGRESS) ? UCS_OK : status;
        });
        CHECK_OK(request.add_to(traffic.ep));
        CHECK_OK(comp.wait());
        CHECK_EQ(request.calls, 1);
        traffic.finish();
        list.verify();
        release_owned();
    }
}

UCT_TEST(lists, first_request_takes_the_fence, MODEL | RC | ONE_MODE)
{
    stream &traffic  = open_counted();
    piece_list &list = make<piece_list>(traffic, 4);
    model::delta fenced("wqes_fenced");

    list.lengths[0] = 0;
    traffic.post(shape(GET_ZCOPY, 100));
    CHECK_OK(uct_ep_fence(traffic.ep.handle, 0));
    CHECK_OK(list.put().wait());
    CHECK_OK(list.put().wait());
    CHECK_EQ(fenced(), 1);
    traffic.finish();
}

UCT_TEST(lists, bad_piece_fails_the_list, ALL)
{
    stream &traffic  = open_fragile();
    piece_list &list = make<piece_list>(traffic, 5);

    list.rkeys[2] ^= 0x55;
    CHECK(UCS_STATUS_IS_ERR(list.put().wait()));
    CHECK(UCS_STATUS_IS_ERR(traffic.ep.wait_error()));
}

UCT_TEST(batches, operation_reaches_the_device_at_once, MODEL | ONE_MODE)
{
    /* With no SRQ the window is so small that a grant would be counted too */
    stream &traffic = open_counted(current().is(RC) ? "FC_ENABLE=n" : "");

    for (const shape &form : all_shapes(traffic.ep.owner)) {
        note context(form.name());
        model::delta wqes("wqes");

        traffic.post(form);
        CHECK_EQ(requests_since(wqes), 1);
        traffic.finish();
    }
}

UCT_TEST(batches, pending_requests_share_a_doorbell, MODEL | RC | ONE_MODE)
{
    stream &traffic  = open_counted();
    const shape form = small_put(traffic.ep.owner);

    traffic.fill(form);
    traffic.post_or_queue(form, 40);
    model::run_until_idle();

    model::delta doorbells("doorbells"), wqes("wqes");
    traffic.ep.owner.progress();
    CHECK_EQ(traffic.queued(), 0);
    CHECK_EQ(requests_since(wqes), 40);
    CHECK_EQ(doorbells(), 1);

    /* The next operation is on its own again */
    traffic.post(form);
    CHECK_EQ(requests_since(wqes), 41);
    traffic.finish();
}

UCT_TEST(batches, progress_flush_and_arm_end_a_batch, MODEL | ONE_MODE)
{
    stream &traffic                    = open_counted("TX_BATCH=y");
    entity &sender                     = traffic.ep.owner;
    const std::function<void()> ends[] = {
            [&] { sender.progress(); },
            [&] { uct_ep_flush(traffic.ep.handle, 0, nullptr); },
            [&] { uct_iface_flush(sender.iface, 0, nullptr); },
            [&] { uct_iface_event_arm(sender.iface, UCT_EVENT_SEND_COMP); }};

    /* Messages would bring grants, which have doorbells of their own */
    require(sender, PUT_ZCOPY);
    for (const auto &end : ends) {
        model::delta doorbells("doorbells"), wqes("wqes"), cqes("cqes_send");

        traffic.post(zero_copy(sender, 100), 20);
        CHECK_EQ(requests_since(wqes), 0);
        end();
        CHECK_EQ(requests_since(wqes), 20);
        WAIT_FOR(traffic.outstanding() == 0);
        CHECK_EQ(doorbells(), 1);
        CHECK_EQ(cqes(), completions_for(20));
        traffic.finish();
    }
}

UCT_TEST(batches, random_operations_on_several_endpoints, ALL)
{
    entity &sender = open_entity("TX_BATCH=y");
    entity &target = open_entity("TX_BATCH=y");
    std::vector<stream *> streams(3);
    random_source random;

    for (stream *&traffic : streams) {
        traffic = &open_stream(sender, target).warm_up();
    }

    model::reorder_if_present();
    make<sleeper>(target);
    for (size_t i = 0; i < scaled(100); ++i) {
        streams[random.below(streams.size())]->post(
                random_shape(sender, random, 300), random.between(1, 80));
    }
    for (stream *traffic : streams) {
        traffic->finish();
    }
}

UCT_TEST(batches, destroy_ends_a_batch, ALL)
{
    stream &traffic  = open_fragile("TX_BATCH=y");
    entity &sender   = traffic.ep.owner;
    stream &survivor = open_stream(sender, traffic.target).warm_up();

    traffic.post(zero_copy(sender, 100), 10);
    traffic.ep.destroy();
    CHECK_EQ(traffic.outstanding(), 0);
    exercise(survivor);
}
