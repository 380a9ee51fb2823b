/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory follows use: the limits that default settings keep to. */

#include "harness/model.h"
#include "harness/stream.h"

#include <filesystem>

namespace
{

/*
 * Endpoints with nothing of the harness around them, so that only they count.
 */
class bare_endpoints : public owned
{
public:
    bare_endpoints(entity &from, const entity &to, size_t most)
        : m_from(from), m_peer(to.get_address())
    {
        m_eps.reserve(most);
    }

    void add(size_t count)
    {
        uct_ep_params_t params = m_from.ep_params(&m_peer, 0);

        for (size_t i = 0; i < count; ++i) {
            uct_ep_h ep;
            CHECK_OK(uct_ep_create(&params, &ep));
            m_eps.push_back(ep);
        }
    }

    /* Send a message, with the id 0, on every `stride`th that is new. */
    void use(size_t stride)
    {
        auto pack_nothing = [](void *, void *) { return size_t(0); };

        for (; m_next < m_eps.size(); m_next += stride) {
            size_t i = m_next;

            WAIT_FOR(uct_ep_am_bcopy(m_eps[i], 0, pack_nothing, nullptr, 0) ==
                     0);
            WAIT_FOR(uct_ep_flush(m_eps[i], 0, nullptr) == UCS_OK);
        }
    }

    void tear_down(stage now) override
    {
        for (; (now == stage::endpoints) && !m_eps.empty(); m_eps.pop_back()) {
            uct_ep_destroy(m_eps.back());
        }
    }

private:
    entity &m_from;
    address m_peer;
    std::vector<uct_ep_h> m_eps;
    size_t m_next = 0;
};

bare_endpoints &open_bare(size_t most)
{
    entity &sender = open_entity();
    entity &target = open_entity();

    target.set_handler(0, [](void *, size_t, unsigned) { return UCS_OK; });
    return make<bare_endpoints>(sender, target, most);
}

/*
 * The heap, or if that is less, what is pinned: pools need not be on the heap.
 */
class growth
{
public:
    int64_t operator()() const
    {
        return std::max(heap_bytes() - m_heap, m_queues() + m_registered());
    }

private:
    int64_t m_heap = heap_bytes();
    model::delta m_queues{"queue_bytes"};
    model::delta m_registered{"registered_bytes"};
};

void check_no_rnr(size_t sender_count)
{
    entity &target = open_entity();
    std::vector<endpoint *> eps(sender_count);
    const bytes message(100);
    size_t in_flight = 0;

    for (endpoint *&ep : eps) {
        ep = &connect(open_entity(), target);
    }
    target.set_handler(0, [&](void *, size_t, unsigned) {
        --in_flight;
        return UCS_OK;
    });

    /* Each sends all that it may, and the device takes it before any is read */
    auto run = [&](size_t count) {
        size_t sent = 0;
        for (waiter waiting("the streams"); sent < count; waiting.turn()) {
            for (endpoint *ep : eps) {
                for (; try_send(*ep, message) == UCS_OK; ++sent) {
                    ++in_flight;
                }
            }
        }
        WAIT_FOR(in_flight == 0);
    };

    model::set_pace(model::pace::stepped);
    run(10000);
    model::delta rnr("rnr");
    run(scaled(20000));
    CHECK_EQ(rnr(), 0);
}

} // namespace

UCT_TEST(footprint, idle_iface, MODEL | RC | ONE_MODE)
{
    /* The first also pays for what UCX sets up once */
    open_entity();
    growth used;

    open_entity();
    settle();
    CHECK_LE(used(), 2 * UCS_MBYTE);
}

UCT_TEST(footprint, endpoint_that_has_not_sent, MODEL | TO_IFACE)
{
    const size_t COUNT  = 1000;
    bare_endpoints &eps = open_bare(COUNT);
    model::delta calls("control_calls");
    model::delta requests("wqes");
    growth used;

    eps.add(COUNT);
    settle();
    CHECK_LE(used(), COUNT * UCS_KBYTE);
    eps.tear_down(owned::stage::endpoints);
    settle();
    CHECK_EQ(calls(), 0);
    CHECK_EQ(requests(), 0);
}

/* Beyond the first few senders, whose windows are large */
UCT_TEST(footprint, connected_endpoint, MODEL | RC | TO_IFACE)
{
    const size_t COUNT  = 256; /* whole chunks of receive buffers */
    bare_endpoints &eps = open_bare(2 * COUNT);

    if (model::srqs().empty()) {
        skip("with no SRQ, each connection has receive buffers of its own");
    }

    eps.add(COUNT);
    eps.use(1);
    growth used;
    eps.add(COUNT);
    eps.use(1);
    CHECK_EQ(model::rc_qps().size(), 4 * COUNT);

    /* monarch_v keeps its requests for a resume in a shadow ring of 12 KiB */
    CHECK_LE(used(), COUNT * (current().is(RC_VERBS) ? 44 : 40) * UCS_KBYTE);
}

UCT_TEST(footprint, ten_thousand_endpoints, MODEL | RC | TO_IFACE)
{
    bare_endpoints &eps = open_bare(10000);
    growth used;

    eps.add(1000);
    int64_t for_a_thousand = used();
    eps.add(9000);
    CHECK_LE(used(), 11 * for_a_thousand);

    eps.use(100);
    CHECK_EQ(model::rc_qps().size(), 2 * 100);
}

UCT_TEST(footprint, evicted_endpoint, MODEL | RC | TO_IFACE)
{
    const size_t COUNT = 300;

    set_env("UCX_MONARCH_MAX_QPS", "4");
    bare_endpoints &eps = open_bare(2 * COUNT);
    model::set_pace(model::pace::stepped);
    eps.add(COUNT);
    eps.use(1);
    growth used;
    eps.add(COUNT);
    eps.use(1);
    CHECK_LE(used(), COUNT * 512);
}

UCT_TEST(footprint, ifaces_share_descriptors, MODEL | ONE_MODE)
{
    auto count = [] {
        return std::distance(
                std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    entity &side              = open_entity();
    uct_iface_params_t params = {};
    uct_iface_config_t *config;
    uct_iface_h second;

    params.field_mask =
            UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE;
    params.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device.tl_name  = current().transport.c_str();
    params.mode.device.dev_name = current().device.c_str();
    CHECK_OK(uct_md_iface_config_read(side.md, params.mode.device.tl_name,
                                      nullptr, nullptr, &config));
    auto before = count();
    CHECK_OK(uct_iface_open(side.md, side.worker, &params, config, &second));
    auto added = count() - before;
    uct_iface_close(second);
    uct_config_release(config);

    /* An epoll set, and a completion channel, for which the model needs three
     */
    CHECK_LE(added, 4);
}

UCT_TEST(footprint, steady_stream_finds_receives, MODEL | RC)
{
    check_no_rnr(1);
}

UCT_TEST(footprint, sixteen_senders_find_receives, MODEL | RC)
{
    check_no_rnr(16);
}

UCT_TEST(footprint, most_senders_that_find_receives, MODEL | RC_MLX5 | ONE_MODE)
{
    check_no_rnr(32);
}

UCT_TEST(footprint, data_path_makes_no_control_call, MODEL)
{
    stream &traffic = open_stream("RX_QUEUE_LEN=64 FC_WND_SIZE=16");
    auto run        = [&] {
        traffic.load(scaled(50));
        traffic.finish();
    };

    model::set_pace(model::pace::stepped);
    run();
    run();
    model::delta calls("control_calls");
    run();
    CHECK_EQ(calls(), 0);
}
