/* SPDX-License-Identifier: BSD-3-Clause */

/* What is listed and advertised, on ordinary and on odd devices. */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"
#include "harness/uct_v2.h"

namespace
{

/* The transports of this device, as "monarch monarch_v ". */
std::string listed()
{
    std::string names;

    for (const char *name : {"monarch", "monarch_v", "monarch_x"}) {
        names += has_transport(name) ? format("%s ", name) : "";
    }
    return names;
}

void talk_both_ways(entity &first, entity &second)
{
    stream &forward = open_stream(first, second);

    for (stream *traffic : {&forward, &open_stream_back(forward)}) {
        exercise(*traffic);
        traffic->post(AM_BCOPY, scaled(600));
        traffic->finish();
    }
}

} // namespace

UCT_TEST(listing, transports_of_the_device, RC | PER_DEVICE)
{
    bool is_mlx5 = current().device.rfind("mlx5", 0) == 0;

    CHECK_HAS(listed(), "monarch monarch_v ");
    CHECK(is_mlx5 || (listed() == "monarch monarch_v "));
}

UCT_TEST(listing, direct_path_needs_mlx5_and_an_srq, MODEL | RC_MLX5 | ONE_MODE)
{
    CHECK_TEXT(listed(), "monarch monarch_v monarch_x ");
    for (const char *option : {"vendor=other", "srq=0"}) {
        note context(option);
        model::set(option);
        CHECK_TEXT(listed(), "monarch monarch_v ");
        exercise(open_stream(entity_params().with_transport("monarch")));
        release_owned();
        NICSIM_HOOK(reset)();
    }
}

/* UCP makes no worker if any listed transport fails to open */
UCT_TEST(listing, direct_path_that_cannot_work_opens_empty,
         MODEL | RC_MLX5 | ONE_MODE)
{
    auto check = [](const char *settings, const char *cause) {
        entity &side = open_entity(
                entity_params(settings).with_transport("monarch_x"));

        CHECK_EQ(side.attr.cap.flags, UCT_IFACE_FLAG_CB_SYNC);
        CHECK_HAS(take_log_line(UCS_LOG_LEVEL_DIAG), cause);
    };

    check("SRQ_ENABLE=no", "needs an SRQ");
    model::set("wr_api=0");
    check("", "needs a doorbell register");
}

UCT_TEST(listing, no_port_that_is_down_or_cannot_make_a_qp,
         MODEL | RC | PER_DEVICE)
{
    for (const char *option : {"port=down", "max_qp=0"}) {
        note context(option);
        model::set(option);
        CHECK_TEXT(listed(), "");
        NICSIM_HOOK(reset)();
        CHECK_HAS(listed(), "monarch_v");
    }
}

/* UCP opens every domain in each ucp_init, selected or not */
UCT_TEST(listing, leaves_nothing_and_says_nothing, MODEL | PER_DEVICE)
{
    model::delta requests("wqes");

    CHECK_GE(list_resources().size(), 2);
    CHECK_EQ(requests(), 0);
    CHECK_EQ(take_log(UCS_LOG_LEVEL_DIAG).size(), 0);
}

UCT_TEST(attributes, suit_ucp, ONE_MODE)
{
    const entity &side = open_entity();
    const auto &cap    = side.attr.cap;

    CHECK(side.has(UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_PENDING |
                   UCT_IFACE_FLAG_CB_SYNC));
    CHECK(!current().is(RC) ||
          side.has(UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                   UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY));
    CHECK(!side.has(UCT_IFACE_FLAG_AM_SHORT) ||
          (cap.am.max_short >= sizeof(uint64_t)));
    CHECK(!side.has(UCT_IFACE_FLAG_PUT_SHORT) || (cap.put.max_short >= 1));
    /* Its header takes a piece of its own */
    CHECK(side.has(UCT_IFACE_FLAG_AM_ZCOPY) || (cap.put.max_iov == 1));
    CHECK_LE(cap.am.max_short, cap.am.max_bcopy);
    CHECK_LE(cap.am.max_hdr, cap.am.max_zcopy);
    CHECK_GE(cap.am.max_iov, 1);
    CHECK_GE(side.attr.dev_num_paths, 1);
}

UCT_TEST(attributes, estimates_are_plausible, ONE_MODE)
{
    const entity &side = open_entity();

    for (uct_ep_operation_t op : {UCT_EP_OP_AM_SHORT, UCT_EP_OP_AM_BCOPY,
                                  UCT_EP_OP_PUT_ZCOPY, UCT_EP_OP_GET_ZCOPY}) {
        uct_perf_attr_t perf = {};

        perf.operation  = op;
        perf.field_mask = UCT_PERF_ATTR_FIELD_OPERATION |
                          UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD |
                          UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD |
                          UCT_PERF_ATTR_FIELD_RECV_OVERHEAD |
                          UCT_PERF_ATTR_FIELD_BANDWIDTH |
                          UCT_PERF_ATTR_FIELD_LATENCY;
        CHECK_OK(uct_iface_estimate_perf(side.iface, &perf));

        double overhead = perf.send_pre_overhead + perf.send_post_overhead +
                          perf.recv_overhead;
        CHECK((overhead > 0) && (overhead < 10e-6));
        CHECK((perf.latency.c >= 100e-9) && (perf.latency.c < 100e-6));
        CHECK_EQ(perf.bandwidth.shared, side.attr.bandwidth.shared);
        CHECK_GE(perf.bandwidth.shared + perf.bandwidth.dedicated, 1e8);
    }
}

UCT_TEST(odd_device, inline_limit_is_probed, MODEL | RC_VERBS)
{
    for (size_t limit : {0, 96, 101}) {
        note context(format("an inline limit of %zu", limit));
        model::set(format("inline=%zu", limit));
        stream &traffic = open_stream("TX_MIN_INLINE=200");
        const auto &cap = traffic.target.attr.cap;

        exercise(traffic);
        CHECK_LE(model::sender_qp().max_inline, limit);
        CHECK_GE(model::sender_qp().max_inline + 32, limit);
        CHECK(!supports(traffic.target, PUT_SHORT) || (cap.put.max_short >= 8));
        release_owned();
    }
}

UCT_TEST(odd_device, one_sge, MODEL | RC_VERBS)
{
    model::set("sge=1");
    stream &traffic = open_stream();

    CHECK_EQ(traffic.target.attr.cap.put.max_iov, 1);
    CHECK_EQ(traffic.target.attr.cap.get.max_iov, 1);
    exercise(traffic);
}

UCT_TEST(odd_device, no_atomics, MODEL | RC)
{
    model::set("atomics=0");
    stream &traffic = open_stream();

    CHECK_EQ(atomic_shapes(traffic.target).size(), 0);
    CHECK(!traffic.target.has(UCT_IFACE_FLAG_ATOMIC_DEVICE));
    for (uct_atomic_op_t opcode : {UCT_ATOMIC_OP_ADD, UCT_ATOMIC_OP_XOR}) {
        CHECK_STATUS(traffic.try_post(shape(ATOMIC_FETCH, opcode)),
                     UCS_ERR_UNSUPPORTED);
    }
    CHECK_HAS(take_log_line(), "UCX_ATOMIC_MODE=cpu");
    exercise(traffic);
}

UCT_TEST(odd_device, no_srq_against_one_with, MODEL | RC_VERBS)
{
    model::set("srq=1,srq@1=0");
    entity &with    = open_entity();
    entity &without = open_entity(entity_params().on(other_device()));

    CHECK_EQ(model::srqs().size(), 1);
    talk_both_ways(with, without);
}

UCT_TEST(odd_device, no_srq_has_bounded_memory, MODEL | RC_VERBS)
{
    model::set("srq=0");
    entity &sender = open_entity();
    entity &target = open_entity();
    model::delta registered("registered_bytes");

    for (int round = 0; round < 2; ++round) {
        std::vector<endpoint *> eps(16);
        for (endpoint *&ep : eps) {
            ep = &connect(sender, target);
            for (size_t i = 0; i < scaled(300); ++i) {
                send(*ep, {});
            }
            flush(*ep);
        }
        CHECK_LE(registered(), (eps.size() + 2) * UCS_MBYTE);
        for (endpoint *ep : eps) {
            close_both_ends(*ep);
        }
        WAIT_FOR(model::rc_qps().empty());
    }
}

UCT_TEST(interop, direct_path_and_verbs_path, MODEL | RC_MLX5)
{
    model::set("vendor@1=other");
    entity_params params = entity_params().with_transport("monarch");
    entity &direct       = open_entity(params);

    talk_both_ways(direct, open_entity(params.on(other_device("monarch"))));
}

/* As on stock. UCP learns the peer's from an address of version 2 */
UCT_TEST(interop, segments_may_differ, TO_IFACE)
{
    entity &large = open_entity("SEG_SIZE=8k");
    entity &small = open_entity("SEG_SIZE=2k");

    exercise(open_stream(small, large));
    endpoint &ep = connect(large, small);
    send(ep, pattern(2048, 1));
    CHECK_BYTES(receive(small), pattern(2048, 1));

    model::require();
    send(ep, pattern(4096, 2));
    CHECK_STATUS(ep.wait_error(), UCS_ERR_CONNECTION_RESET);
    settle();
    CHECK_EQ(small.inbox[0].size(), 0);
    std::string lines;
    for (const std::string &line : take_log(UCS_LOG_LEVEL_DIAG)) {
        lines += line;
    }
    CHECK_HAS(lines, "the peer's UCX_MONARCH_SEG_SIZE");
}
