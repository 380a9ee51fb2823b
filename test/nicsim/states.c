/* SPDX-License-Identifier: BSD-3-Clause */

/* The state machine of QPs, the life of objects, and the device's limits. */

#include "fixture.h"

TEST(qp_transition)
{
    prepare("");
    CHECK_EQUAL(move_to(&a, IBV_QPS_RTR), EINVAL);
    EXPECT_VIOLATION("qp-transition");
    CHECK_EQUAL(move_to(&a, IBV_QPS_ERR), EINVAL);
    EXPECT_VIOLATION("qp-transition");

    bring_up(&a);
    CHECK_EQUAL(move_to(&a, IBV_QPS_ERR), 0);
    CHECK_EQUAL(move_to(&a, IBV_QPS_RTS), EINVAL);
    EXPECT_VIOLATION("qp-transition");
}

TEST(qp_attribute_mask)
{
    prepare("");
    a.attr.qp_state = IBV_QPS_INIT;
    CHECK_EQUAL(ibv_modify_qp(a.qp, &a.attr, RC_INIT_MASK & ~IBV_QP_PORT),
                EINVAL);
    EXPECT_VIOLATION("qp-attribute-mask");
    CHECK_EQUAL(ibv_modify_qp(a.qp, &a.attr, RC_INIT_MASK | IBV_QP_QKEY),
                EINVAL);
    EXPECT_VIOLATION("qp-attribute-mask");
    CHECK_EQUAL(qp_state(&a), IBV_QPS_RESET);
}

TEST(qp_attribute)
{
    prepare("");
    CHECK_EQUAL(move_to(&a, IBV_QPS_INIT), 0);
    a.attr.max_dest_rd_atomic = 17;
    CHECK_EQUAL(move_to(&a, IBV_QPS_RTR), EINVAL);
    EXPECT_VIOLATION("qp-attribute");
}

TEST(qp_reset_and_reuse)
{
    connect_ends("");
    for (size_t offset = 0; offset < 16; offset += 8) {
        post(&a, IBV_WR_RDMA_WRITE, offset, 8);
        EXPECT_STATUS(&a, SUCCESS);
        CHECK_EQUAL(move_to(&a, IBV_QPS_RESET), 0);
        CHECK_EQUAL(move_to(&b, IBV_QPS_RESET), 0);
        EXPECT_NOTHING(&a);
        bring_up(&a);
        bring_up(&b);
    }
    CHECK(has_arrived(0, 16));
}

TEST(error_state_flushes)
{
    connect_ends("outage=1");
    post_receive(&a, 100, 8);
    for (size_t offset = 0; offset < 2; ++offset) {
        struct ibv_send_wr *wr = request(&a, IBV_WR_RDMA_WRITE, offset, 1);

        wr->send_flags = 0;
        post_request(&a, wr);
    }

    CHECK_EQUAL(move_to(&a, IBV_QPS_ERR), 0);
    CHECK_EQUAL(counter("cqes_error"), 3);
    post(&a, IBV_WR_SEND, 2, 1);
    post_receive(&a, 101, 8);
    for (unsigned i = 0; i < 5; ++i) {
        static const uint64_t order[] = {0, 1, 100, 2, 101};

        EXPECT_STATUS(&a, WR_FLUSH_ERR);
        CHECK_EQUAL(a.wc.wr_id, order[i]);
    }
    CHECK(is_untouched(0, 8));
}

TEST(object_busy)
{
    b.has_srq = true;
    connect_ends("");
    CHECK_EQUAL(ibv_destroy_cq(b.cq), EBUSY);
    EXPECT_VIOLATION("object-busy");
    CHECK_EQUAL(ibv_destroy_srq(b.srq), EBUSY);
    EXPECT_VIOLATION("object-busy");
    CHECK_EQUAL(ibv_dealloc_pd(b.pd), EBUSY);
    EXPECT_VIOLATION("object-busy");
}

TEST(objects_are_counted)
{
    static const char *const names[] = {
            "live_contexts", "live_channels",    "live_uars",      "live_pds",
            "live_mrs",      "live_cqs",         "live_srqs",      "live_qps",
            "queue_bytes",   "registered_bytes", "posted_receives"};

    a.has_srq = true;
    open_end(&a);
    create_qp(&a);
    post_receive(&a, 0, 8);
    for (unsigned i = 0; i < ARRAY_SIZE(names); ++i) {
        CHECK(counter(names[i]) > 0);
    }
    CHECK_EQUAL(counter("live_qps@1"), 0);
    CHECK_EQUAL(NICSIM_HOOK(counter)("live_qps@2"), -1);

    CHECK_EQUAL(ibv_destroy_qp(a.qp), 0);
    CHECK_EQUAL(ibv_destroy_srq(a.srq), 0);
    CHECK_EQUAL(ibv_destroy_cq(a.cq), 0);
    CHECK_EQUAL(ibv_destroy_comp_channel(a.channel), 0);
    CHECK_EQUAL(counter("live_channels"), 0);

    /* The domain and its region are left for the close to find. */
    CHECK_EQUAL(ibv_close_device(a.context), 0);
    CHECK_EQUAL(counter("leaked"), 2);
    for (unsigned i = 0; i < ARRAY_SIZE(names); ++i) {
        CHECK_EQUAL(counter(names[i]), 0);
    }
}

TEST(objects_are_listed)
{
    nicsim_qp_info_t qps[2];
    nicsim_cq_info_t cq;

    b.init.cap.max_inline_data       = 20;
    b.attr.ah_attr.grh.traffic_class = 106;
    a.attr.ah_attr.grh.sgid_index    = 3;
    b.attr.ah_attr.grh.sgid_index    = 3;
    connect_ends("link=roce");
    post_receive(&b, 0, 8);

    CHECK_EQUAL(NICSIM_HOOK(list_qps)(qps, 2), 2);
    CHECK_EQUAL(qps[1].qpn, b.qp->qp_num);
    CHECK_EQUAL(qps[1].dest_qpn, a.qp->qp_num);
    CHECK_EQUAL(qps[1].device, 1);
    CHECK_EQUAL(qps[1].state, IBV_QPS_RTS);
    CHECK_EQUAL(qps[1].max_inline, 20);
    CHECK_EQUAL(qps[1].mtu, 1024);
    CHECK_EQUAL(qps[1].traffic_class, 106);
    CHECK_EQUAL(qps[1].posted_receives, 1);
    CHECK(qps[1].udp_port >= 0xc000);

    CHECK_EQUAL(NICSIM_HOOK(list_cqs)(&cq, 1), 2);
    CHECK_EQUAL(cq.cqn, qps[0].send_cqn);
    CHECK_EQUAL(cq.size, 256);
}

TEST(many_objects)
{
    enum {
        COUNT = 65536
    };

    /* No rings, or this would take 256 MiB. */
    a.has_srq = true;
    connect_ends("");
    a.init.cap = (struct ibv_qp_cap){0};
    for (unsigned i = 0; i < COUNT; ++i) {
        CHECK(try_create_qp(&a) != NULL);
        CHECK(ibv_reg_mr(b.pd, b.buffer, 8, FULL_ACCESS) != NULL);
    }

    b.mr = ibv_reg_mr(b.pd, b.buffer, 8, FULL_ACCESS);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(counter("live_qps"), COUNT + 2);
    CHECK_EQUAL(counter("live_mrs"), COUNT + 3);
}

TEST(max_qp)
{
    prepare("max_qp=1");
    CHECK((try_create_qp(&a) == NULL) && (errno == ENOMEM));
    CHECK_EQUAL(ibv_destroy_qp(a.qp), 0);
    create_qp(&a);
}

TEST(inline_and_sge_limits)
{
    struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_RC,
                                    .cap     = {1, 1, 1, 1, 101}};

    prepare("inline=101,sge=1");
    init.send_cq = init.recv_cq = a.cq;
    CHECK(ibv_create_qp(a.pd, &init) != NULL);
    CHECK_EQUAL(init.cap.max_inline_data, 101);

    a.init.cap.max_inline_data = init.cap.max_inline_data = 102;
    CHECK((ibv_create_qp(a.pd, &init) == NULL) && (errno == EINVAL));
    CHECK((try_create_qp(&a) == NULL) && (errno == EINVAL));
    b.init.cap.max_send_sge = 2;
    CHECK((try_create_qp(&b) == NULL) && (errno == EINVAL));
}

TEST(missing_features)
{
    struct ibv_srq_init_attr srq = {.attr = {1, 1, 0}};
    struct ibv_device_attr attr;

    prepare("srq=0,ud=0,atomics=0");
    CHECK_EQUAL(ibv_query_device(a.context, &attr), 0);
    CHECK_EQUAL(attr.max_srq, 0);
    CHECK_EQUAL(attr.atomic_cap, IBV_ATOMIC_NONE);
    CHECK((ibv_create_srq(a.pd, &srq) == NULL) && (errno == EOPNOTSUPP));
    a.init.qp_type = IBV_QPT_UD;
    CHECK((try_create_qp(&a) == NULL) && (errno == EOPNOTSUPP));
}

TEST(other_vendor)
{
    struct mlx5dv_context attr = {0};

    prepare("vendor@1=other");
    CHECK(mlx5dv_is_supported(a.context->device));
    CHECK(!mlx5dv_is_supported(b.context->device));
    CHECK_EQUAL(mlx5dv_query_device(b.context, &attr), EOPNOTSUPP);
    b.direct_init.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
    CHECK((try_create_qp(&b) == NULL) && (errno == EOPNOTSUPP));
}

TEST(no_wr_api)
{
    a.init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    a.init.send_ops_flags = IBV_QP_EX_WITH_SEND;
    prepare("");
    set("wr_api=0");
    CHECK((try_create_qp(&a) == NULL) && (errno == EOPNOTSUPP));
    CHECK(!ibv_create_cq_ex(a.context,
                            &(struct ibv_cq_init_attr_ex){.cqe = 1}));
    CHECK(!ibv_alloc_td(a.context, &(struct ibv_td_init_attr){0}));
    create_qp(&b);
}

TEST(bad_options_change_nothing)
{
    static const char *const texts[] = {"ud=0,colour=red",  "ud=0,mtu=100",
                                        "ud=0,port@2=down", "ud=0,devices=3",
                                        "ud=0,seed@0=1",    "ud=0,ud_loss=101"};

    for (unsigned i = 0; i < ARRAY_SIZE(texts); ++i) {
        CHECK_EQUAL(NICSIM_HOOK(set)(texts[i]), -1);
    }

    a.init.qp_type = IBV_QPT_UD;
    prepare("");
    set("ud=0");
    NICSIM_HOOK(reset)();
    create_qp(&a);
}
