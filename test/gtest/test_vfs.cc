/* SPDX-License-Identifier: BSD-3-Clause */

/* State and counters in UCX's virtual file system. */

#include "harness/model.h"
#include "harness/stream.h"
#include "harness/uct_v2.h"
#include "harness/vfs.h"

UCT_TEST(vfs, follows_an_endpoint_through_its_life, RC)
{
    stream &traffic = open_stream();
    endpoint &ep    = traffic.ep;

    CHECK_TEXT(vfs_text(ep, "state"),
               current().is(TO_EP) ? "connected" : "unused");
    traffic.warm_up();
    CHECK_TEXT(vfs_text(ep, "state"), "connected");
    CHECK_EQ(vfs_number(ep, "outstanding"), 0);
    if (model::present()) {
        CHECK_EQ(vfs_number(ep, "qp_num"), model::sender_qp().qpn);
        CHECK_EQ(vfs_number(ep, "peer_qp_num"), model::target_qp().qpn);
    }

    int64_t credits = vfs_number(ep, "credits");
    traffic.post(AM_BCOPY, 2);
    CHECK_EQ(vfs_number(ep, "outstanding"), 2);
    CHECK_EQ(vfs_number(ep, "credits"), credits - 2);
    traffic.finish();

    CHECK_OK(uct_ep_invalidate(ep.handle, nullptr));
    ep.wait_error();
    CHECK_TEXT(vfs_text(ep, "state"), "failed");
    CHECK_EQ(vfs_number(ep.owner, "failures"), 1);

    std::string path = vfs_path(ep);
    CHECK(vfs_exists(path));
    ep.destroy();
    CHECK(!vfs_exists(path));
}

UCT_TEST(vfs, counts_for_the_iface, RC)
{
    stream &traffic = open_stream().warm_up();
    entity &sender  = traffic.ep.owner;
    entity &target  = traffic.target;
    int64_t room    = vfs_number(sender, "cq_available");

    traffic.post_or_queue(AM_BCOPY, 100);
    CHECK_LE(vfs_number(sender, "cq_available"), room - 1);
    CHECK_EQ(vfs_number(sender, "waiting_eps"), 1);
    traffic.finish();

    CHECK_EQ(vfs_number(sender, "cq_available"), room);
    CHECK_EQ(vfs_number(sender, "waiting_eps"), 0);
    CHECK_EQ(vfs_number(sender, "num_qps"), 1);
    CHECK_EQ(vfs_number(sender, "connections"), 1);
    CHECK_EQ(vfs_number(target, "num_passive_qps"), current().is(TO_IFACE));
    CHECK_GE(vfs_number(target, "grants"), 1);
    CHECK_GE(vfs_number(target, "posted_receives"), 1);
    CHECK_TEXT(vfs_text(sender, "address"), vfs_text(target, "address"));
}
