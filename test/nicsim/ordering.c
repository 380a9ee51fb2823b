/* SPDX-License-Identifier: BSD-3-Clause */

/* Placement out of order, and what else the firmware keeps for a QP. */

#include "direct.h"

#define STRONG_ORDER (3 << 5)

static nicsim_qp_info_t describe(const end_t *end)
{
    nicsim_qp_info_t qps[8];
    size_t count = NICSIM_HOOK(list_qps)(qps, ARRAY_SIZE(qps)), i = 0;

    while ((i < count) && (qps[i].qpn != end->qp->qp_num)) {
        ++i;
    }
    CHECK(i < count);
    return qps[i];
}

static void write_twice(void)
{
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    post(&a, IBV_WR_RDMA_WRITE, 8, 8);
    step();
}

TEST(forced_adaptive_routing)
{
    connect_ends("delay_writes=hold,ooo=rw,ar_forced=1");
    write_twice();
    CHECK(is_untouched(0, 8) && has_arrived(8, 8));
    CHECK_EQUAL(counter("overtaking_writes"), 1);

    /* The first has completed, so a third does not overtake it. */
    post(&a, IBV_WR_RDMA_WRITE, 16, 8);
    step();
    CHECK(has_arrived(0, 16));
}

TEST(adaptive_routing_that_nobody_asked_for)
{
    connect_ends("delay_writes=hold,ooo=all");
    write_twice();
    CHECK(is_untouched(0, 16));
}

TEST(strong_order)
{
    connect_direct("delay_writes=hold,ooo=rw,ar_forced=1");
    make_write(8);
    submit();
    make_write(16);
    direct.wqe.ctrl.fm_ce_se |= STRONG_ORDER;
    submit();
    step();
    CHECK(is_untouched(8, 8));
    CHECK_EQUAL(counter("overtaking_writes"), 0);
}

TEST(relaxed_writes_overtake_completed_ones)
{
    connect_ends("delay_writes=hold");
    b.mr = ibv_reg_mr(b.pd, b.buffer, BUFFER_SIZE,
                      FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
    post(&a, IBV_WR_RDMA_WRITE, 8, 8);
    step();
    CHECK(is_untouched(0, 8) && has_arrived(8, 8));
    CHECK_EQUAL(counter("relaxed_mrs"), 1);
}

TEST(firmware_without_strict_regions)
{
    connect_ends("relaxed=1");
    set("relaxed=only");
    CHECK(ibv_reg_mr(b.pd, b.buffer, BUFFER_SIZE, FULL_ACCESS) == NULL);
    CHECK_EQUAL(errno, EOPNOTSUPP);
    CHECK(ibv_reg_mr(b.pd, b.buffer, BUFFER_SIZE,
                     FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING) != NULL);
}

static void allow_ooo(end_t *end)
{
#ifdef HAVE_MLX5_OOO
    end->direct_init.comp_mask    = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
    end->direct_init.create_flags = MLX5DV_QP_CREATE_OOO_DP;
#else
    (void)end;
    skip("this libmlx5 has no MLX5DV_QP_CREATE_OOO_DP");
#endif
}

TEST(out_of_order_on_both_ends)
{
    unsigned in_place = 0;

    allow_ooo(&a);
    allow_ooo(&b);
    b.has_srq = true;
    connect_ends("delay_writes=hold,ooo=all");
    write_twice();
    CHECK(is_untouched(0, 8) && has_arrived(8, 8));
    for (size_t i = 0; i < 12; ++i) {
        post_receive(&b, i * 64, 64);
    }
    for (size_t i = 0; i < 12; ++i) {
        post(&a, IBV_WR_SEND, 0, 64);
        EXPECT_STATUS(&b, SUCCESS);
        in_place += (b.wc.wr_id == i * 64);
    }
    CHECK(in_place < 12);
}

TEST(out_of_order_on_one_end)
{
    allow_ooo(&a);
    connect_ends("ooo=all");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_VIOLATION("ooo-mismatch");
}

TEST(out_of_order_is_refused)
{
    allow_ooo(&a);
    set("ooo=rw");
    open_end(&a);
    CHECK(try_create_qp(&a) == NULL);
}

TEST(bond_deals_out_ports)
{
    connect_ends("link=roce,lag=2");
    CHECK_EQUAL(describe(&a).lag_port, 1);
    reconnect();
    CHECK_EQUAL(describe(&a).lag_port, 2);
    CHECK_EQUAL(mlx5dv_modify_qp_lag_port(a.qp, 1), 0);
    CHECK_EQUAL(describe(&a).lag_port, 1);
    set("lag=1");
    CHECK_EQUAL(mlx5dv_modify_qp_lag_port(a.qp, 2), EOPNOTSUPP);
}

TEST(ece)
{
    struct ibv_ece ece = {0};

    prepare("ece=0x10000003");
    CHECK_EQUAL(ibv_query_ece(a.qp, &ece), 0);
    CHECK_EQUAL(ece.options, 0x10000003);
    CHECK_EQUAL(move_to(&a, IBV_QPS_INIT), 0);
    ece.options = 0x10000006;
    CHECK_EQUAL(ibv_set_ece(a.qp, &ece), 0);
    bring_up(&a);
    bring_up(&b);
    CHECK_EQUAL(ibv_query_ece(a.qp, &ece), 0);
    CHECK_EQUAL(ece.options, 0x10000002);
    CHECK_EQUAL(describe(&a).ece, 0x10000002);
    CHECK_EQUAL(describe(&b).ece, 0);
}

/* A write between two regions that were both registered at iova 0. */
static int write_by_iova(const char *options, bool is_local, bool is_remote)
{
    struct ibv_send_wr *wr;

    connect_ends(options);
    a.mr = ibv_reg_mr_iova2(a.pd, a.buffer, BUFFER_SIZE, 0, FULL_ACCESS);
    b.mr = ibv_reg_mr_iova2(b.pd, b.buffer, BUFFER_SIZE, 0, FULL_ACCESS);
    wr   = request(&a, IBV_WR_RDMA_WRITE, 0, 8);
    wr->sg_list->addr       = is_local ? 0 : (uintptr_t)a.buffer;
    wr->wr.rdma.remote_addr = is_remote ? 0 : (uintptr_t)b.buffer;
    post_request(&a, wr);
    return next_status(&a);
}

TEST(drivers_that_ignore_the_iova)
{
    CHECK_EQUAL(write_by_iova("driver=native", true, true), IBV_WC_SUCCESS);
    CHECK_EQUAL(write_by_iova("driver=hfi1", true, true), IBV_WC_LOC_PROT_ERR);
    CHECK_EQUAL(write_by_iova("driver=hfi1", false, true), IBV_WC_SUCCESS);
    CHECK_EQUAL(write_by_iova("driver=vmw_pvrdma", false, true),
                IBV_WC_REM_ACCESS_ERR);
    CHECK_EQUAL(write_by_iova("driver=vmw_pvrdma", false, false),
                IBV_WC_SUCCESS);
}
