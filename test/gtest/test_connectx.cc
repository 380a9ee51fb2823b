/* SPDX-License-Identifier: BSD-3-Clause */

/* What a real card or its driver asks of a port and of a memory domain. */

#include "config.h"
#include "harness/keys.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"
#include "harness/tags.h"
#include "harness/uct_v2.h"

#include <sched.h>

namespace
{

constexpr unsigned ONCE = MODEL | RC_MLX5 | ONE_MODE;

void require_two_processors()
{
    cpu_set_t cpus;

    if ((sched_getaffinity(0, sizeof(cpus), &cpus) != 0) ||
        (CPU_COUNT(&cpus) < 2)) {
        skip("this thread may run on only one processor");
    }
}

int64_t
keys_for(entity &side, size_t length, unsigned access = UCT_MD_MEM_ACCESS_ALL)
{
    model::delta keys("live_mrs");

    side.alloc(length, access);
    return keys();
}

} // namespace

UCT_TEST(bond, has_a_path_and_the_bandwidth_of_each_link, MODEL | RC | ONE_MODE)
{
    model::set("link=roce,speed=100");
    const uct_iface_attr_t single = open_entity().attr;
    model::set("lag=2");
    const uct_iface_attr_t bond = open_entity().attr;

    CHECK_EQ(single.dev_num_paths, 1);
    CHECK_EQ(bond.dev_num_paths, 2);
    CHECK_EQ(bond.bandwidth.shared, 2 * single.bandwidth.shared);
}

UCT_TEST(bond, ties_both_ends_of_a_path_to_its_link, MODEL | RC)
{
    model::set("link=roce,lag=2");
    entity &sender = open_entity(), &target = open_entity();

    for (unsigned path : {1, 1, 0}) {
        size_t known = model::rc_qps().size();

        make<stream>(connect(sender, target, path), target).warm_up();
        std::vector<nicsim_qp_info_t> qps = model::rc_qps();
        CHECK_EQ(qps.size(), known + 2);
        CHECK_EQ(qps[known].lag_port, path + 1);
        CHECK_EQ(qps[known + 1].lag_port, path + 1);
    }
}

UCT_TEST(atomics, of_a_global_device_suit_the_processor,
         MODEL | RC_VERBS | ONE_MODE)
{
    CHECK(!open_entity().has(UCT_IFACE_FLAG_ATOMIC_CPU));
    model::set("atomics=global");
    CHECK(open_entity().has(UCT_IFACE_FLAG_ATOMIC_CPU));
}

UCT_TEST(iova, that_is_ignored_costs_invalidation, MODEL | RC_VERBS)
{
    model::set("vendor=other,driver=vmw_pvrdma");
    stream &traffic = open_stream();

    CHECK(!(traffic.target.md_attr.cap.flags & UCT_MD_FLAG_INVALIDATE));
    exercise(traffic);
}

#if UCT_API >= UCT_VERSION(1, 19)
UCT_TEST(path, bandwidth_is_less_for_gets_and_on_a_bond, MODEL | ONE_MODE)
{
    auto of_a_path = [](const entity &side, uct_ep_operation_t op) {
        uct_perf_attr_t perf = {};

        perf.field_mask = UCT_PERF_ATTR_FIELD_OPERATION |
                          UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH;
        perf.operation = op;
        CHECK_OK(uct_iface_estimate_perf(side.iface, &perf));
        return perf.path_bandwidth.shared;
    };

    model::set("speed=400");
    entity &ndr = open_entity();
    CHECK_EQ(ndr.attr.dev_num_paths, 2);
    CHECK_EQ(of_a_path(ndr, UCT_EP_OP_PUT_ZCOPY), ndr.attr.bandwidth.shared);
    CHECK_EQ(of_a_path(ndr, UCT_EP_OP_GET_ZCOPY), 38e9);
    if (current().is(RC)) {
        model::set("link=roce,speed=100,lag=2");
        entity &bond = open_entity();
        CHECK_EQ(of_a_path(bond, UCT_EP_OP_PUT_ZCOPY),
                 bond.attr.bandwidth.shared / 2);
    }
}
#endif

UCT_TEST(tags, with_large_completions_in_a_later_epoch, MODEL | RC | ONE_MODE)
{
    set_env("MLX5_CQE_SIZE", "128");
    tag_pair &pair = make<tag_pair>();
    bytes data     = pattern(40, 1);

    invalidate(pair.target->alloc(8));
    tagged_receive &posted = pair.expect(1, 100000);
    pair.send_bcopy(1, data);
    CHECK_BYTES(posted.wait().data, data);
}

UCT_TEST(port, takes_the_administrators_traffic_class, MODEL | RC | ONE_MODE)
{
    model::set("link=roce,tclass=162");
    for (unsigned expected : {162, 8}) {
        open_stream((expected == 8) ? "TRAFFIC_CLASS=8" : "").warm_up();
        CHECK_EQ(model::sender_qp().traffic_class, expected);
        release_owned();
    }
}

UCT_TEST(threaded, registration_joins_its_pieces, ONCE)
{
    const size_t length = (3 * UCS_MBYTE) + 100;

    require_two_processors();
    entity &side = open_entity("REG_MT_THRESH=3M REG_MT_CHUNK=1M");
    CHECK_EQ(keys_for(side, (3 * UCS_MBYTE) - 1), 1);
    CHECK_EQ(keys_for(side, length), 4 + 1);
    CHECK_EQ(keys_for(side, length,
                      UCT_MD_MEM_ACCESS_ALL | UCT_MD_MEM_FLAG_NONBLOCK),
             1);
    CHECK_EQ(keys_for(side, 100 * UCS_MBYTE), 48 + 1);

    stream &traffic = open_stream(side, side, length + UCS_MBYTE);
    traffic.post(shape(PUT_ZCOPY, length));
    traffic.post(shape(GET_ZCOPY, length));
    traffic.finish();
}

UCT_TEST(threaded, registration_falls_back_on_one_region, ONCE)
{
    require_two_processors();
    entity &side = open_entity("REG_MT_THRESH=2M REG_MT_CHUNK=1M");
    model::set("port=down");
    CHECK_EQ(keys_for(side, 3 * UCS_MBYTE), 1);

    model::set("port=up,devx=0");
    CHECK_EQ(keys_for(open_entity("REG_MT_THRESH=2M REG_MT_CHUNK=1M"),
                      3 * UCS_MBYTE),
             1);
}

UCT_TEST(iova, of_omni_path_is_only_for_peers, MODEL | RC_VERBS | ONE_MODE)
{
    model::set("vendor=other,driver=hfi1,reuse_keys=1");
    entity &sender = open_entity(), &target = open_entity();
    buffer &memory      = target.alloc(64);
    remote_memory stale = memory.remote();

    invalidate(memory);
    CHECK_OK(memory.try_register());
    invalidate(sender.alloc(8));
    exercise(open_stream(sender, target));
    check_write_refused(sender, memory, stale);
}

#if UCT_API >= UCT_VERSION(1, 22)
UCT_TEST(gpu, memory_must_be_registrable, PER_DEVICE)
{
    uct_md_attr_v2_t attr = {};

    attr.field_mask = UCT_MD_ATTR_FIELD_REQUIRED_MEM_FLAGS;
    CHECK_OK(uct_md_query_v2(open_entity().md, &attr));
    CHECK_EQ(attr.required_mem_flags, UCS_MEM_FLAG_REGISTRABLE);
}

UCT_TEST(paging, of_managed_memory, ONCE)
{
    for (bool is_paged : {false, true}) {
        entity &side =
                open_entity(is_paged ? "ODP_MEM_TYPES=host,cuda-managed" : "");
        uct_md_mem_reg_params_t params = {
                UCT_MD_MEM_REG_FIELD_FLAGS | UCT_MD_MEM_REG_FIELD_MEM_TYPE,
                UCT_MD_MEM_ACCESS_ALL | UCT_MD_MEM_FLAG_NONBLOCK, -1, 0,
                UCS_MEMORY_TYPE_CUDA_MANAGED};
        uct_md_attr_v2_t attr = {};
        buffer &memory        = side.alloc(4096);

        memory.deregister();
        model::delta pinned("registered_bytes");
        CHECK_OK(uct_md_mem_reg_v2(side.md, memory.data, memory.length, &params,
                                   &memory.memh));
        CHECK_EQ(pinned() == 0, is_paged);
        attr.field_mask = UCT_MD_ATTR_FIELD_REG_NONBLOCK_MEM_TYPES;
        CHECK_OK(uct_md_query_v2(side.md, &attr));
        CHECK_EQ(!!(attr.reg_nonblock_mem_types &
                    UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED)),
                 is_paged);
    }
}
#endif
