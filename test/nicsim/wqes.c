/* SPDX-License-Identifier: BSD-3-Clause */

/* The form of WQEs and CQEs, and the size of the rings. */

#include "direct.h"

static void expect_rejection(const char *rule)
{
    submit();
    EXPECT_SYNDROME(LOCAL_QP_OP);
    EXPECT_VIOLATION(rule);
    CHECK(is_untouched(0, BUFFER_SIZE));
    reconnect();
    take_over();
}

TEST(ring_and_counter_wrap)
{
    struct mlx5_cqe64 cqe;

    /* Three blocks each, so that WQEs start everywhere in the ring. */
    connect_direct("");
    for (unsigned i = 0; i < 22000; ++i) {
        uint16_t first_block = direct.produced;

        memset(b.buffer, 0, 140);
        make_inline_write(140);
        submit();
        CHECK_EQUAL(next_syndrome(&cqe), 0);
        CHECK_EQUAL(be16toh(cqe.wqe_counter), first_block);
        CHECK(has_arrived(0, 140));
    }
    CHECK_EQUAL(next_syndrome(NULL), NONE);
    CHECK_EQUAL(counter("wqes_inline"), 22000);
}

TEST(wqe_index)
{
    connect_direct("");
    make_write(8);
    submit();
    EXPECT_SUCCESS();
    memset(b.buffer, 0, 8);

    /* The first of two, since a doorbell with a wrong index is another rule. */
    make_write(8);
    direct.wqe.ctrl.opmod_idx_opcode ^= htobe32(1 << 8);
    put_in_ring();
    make_write(8);
    expect_rejection("wqe-index");
}

TEST(wqe_qpn)
{
    connect_direct("");
    make_write(8);
    direct.wqe.ctrl.qpn_ds ^= htobe32(1 << 8);
    put_in_ring();
    make_write(8);
    expect_rejection("wqe-qpn");
}

TEST(wqe_opcode)
{
    connect_direct("");
    begin_wqe(0x77, 0, 1);
    expect_rejection("wqe-opcode");
    begin_wqe(MLX5_OPCODE_RDMA_WRITE, 8, 2);
    expect_rejection("wqe-opcode");
    begin_wqe(MLX5_OPCODE_ATOMIC_MASKED_FA, 0, 4);
    expect_rejection("wqe-opcode");
    begin_wqe(MLX5_OPCODE_TAG_MATCHING, 0, 3);
    expect_rejection("wqe-opcode");

    a.init.qp_type = b.init.qp_type = IBV_QPT_UD;
    reconnect();
    take_over();
    make_write(8);
    expect_rejection("wqe-opcode");
}

TEST(wqe_size)
{
    connect_direct("");
    begin_wqe(MLX5_OPCODE_NOP, 0, 0);
    expect_rejection("wqe-size");
    begin_wqe(MLX5_OPCODE_RDMA_WRITE, 0, 1);
    expect_rejection("wqe-size");
    begin_wqe(MLX5_OPCODE_UMR, 0, 4);
    expect_rejection("wqe-size");
}

TEST(wqe_inline)
{
    connect_direct("");
    make_inline_write(12);
    direct.wqe.data->byte_count = htobe32(MLX5_INLINE_SEG | 13);
    expect_rejection("wqe-inline");

    begin_wqe(MLX5_OPCODE_RDMA_READ, 0, 3);
    direct.wqe.data->byte_count = htobe32(MLX5_INLINE_SEG | 8);
    expect_rejection("wqe-inline");
}

TEST(wqe_limit)
{
    connect_direct("inline=96,sge=1");
    make_inline_write(97);
    expect_rejection("wqe-limit");

    begin_wqe(MLX5_OPCODE_RDMA_WRITE, 0, 4);
    for (unsigned i = 0; i < 2; ++i) {
        mlx5dv_set_data_seg(&direct.wqe.data[i], 8, a.mr->lkey,
                            (uintptr_t)a.buffer);
    }
    expect_rejection("wqe-limit");
}

TEST(atomic_size)
{
    connect_direct("");
    begin_wqe(MLX5_OPCODE_ATOMIC_FA, 0, 4);
    mlx5dv_set_data_seg(&direct.wqe.data[1], 4, a.mr->lkey,
                        (uintptr_t)a.buffer);
    expect_rejection("atomic-size");
}

TEST(zero_length_segment)
{
    connect_direct("");
    begin_wqe(MLX5_OPCODE_RDMA_WRITE, 0, 2);
    direct.wqe.remote.rkey = 0;
    submit();
    EXPECT_SUCCESS();

    make_write(0);
    submit();
    EXPECT_SYNDROME(LOCAL_PROT);
    EXPECT_VIOLATION("zero-length-segment");
}

TEST(sq_overrun)
{
    connect_direct("");
    for (unsigned i = 0; i <= direct.qp.sq.wqe_cnt; ++i) {
        /* Without a CQE, nothing tells the program that a block is free. */
        EXPECT_VIOLATION("none");
        make_write(8);
        direct.wqe.ctrl.fm_ce_se = 0;
        submit();
    }
    EXPECT_VIOLATION("sq-overrun");
}

TEST(rq_overrun)
{
    connect_direct("");
    direct.qp.dbrec[MLX5_RCV_DBR] = htobe32(direct.qp.rq.wqe_cnt + 1);
    post(&b, IBV_WR_SEND, 0, 8);
    EXPECT_VIOLATION("rq-overrun");
}

TEST(cq_overrun)
{
    a.cq_size = 3;
    connect_ends("");
    for (unsigned i = 0; i < 5; ++i) {
        EXPECT_VIOLATION("none");
        post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    }
    EXPECT_VIOLATION("cq-overrun");
    EXPECT_EVENT(&a, CQ_ERR);
}

static struct mlx5dv_srq take_over_srq(void)
{
    struct mlx5dv_srq srq     = {0};
    struct mlx5dv_obj objects = {0};

    b.has_srq = true;
    connect_ends("");
    objects.srq.in  = b.srq;
    objects.srq.out = &srq;
    CHECK_EQUAL(mlx5dv_init_obj(&objects, MLX5DV_OBJ_SRQ), 0);
    return srq;
}

TEST(srq_overrun)
{
    struct mlx5dv_srq srq = take_over_srq();
    nicsim_srq_info_t info;

    CHECK_EQUAL(NICSIM_HOOK(list_srqs)(&info, 1), 1);
    *srq.dbrec = htobe32(info.size);
    post(&a, IBV_WR_SEND, 0, 8);
    EXPECT_VIOLATION("srq-overrun");
}

TEST(srq_link)
{
    struct mlx5dv_srq srq = take_over_srq();

    post_receive(&b, 0, 8);
    ((struct mlx5_wqe_srq_next_seg *)srq.buf)->next_wqe_index = 0;
    post(&a, IBV_WR_SEND, 0, 8);
    EXPECT_VIOLATION("srq-link");
}

/* Returns how the CQE of a received message says that it holds the data. */
static int receive_directly(size_t length)
{
    struct mlx5_cqe64 cqe;

    memset(a.buffer, 0, length);
    memset(b.buffer, 7, length);
    post_receive(&a, 0, 128);
    post(&b, IBV_WR_SEND, 0, length);
    CHECK_EQUAL(next_syndrome(&cqe), 0);
    CHECK_EQUAL(be32toh(cqe.byte_cnt), length);
    CHECK_EQUAL(a.buffer[length - 1], mlx5dv_get_cqe_format(&cqe) ? 0 : 7);
    return cqe.op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64);
}

TEST(scatter_to_cqe)
{
    a.cqe_size = 128;
    connect_direct("");
    CHECK_EQUAL(receive_directly(32), MLX5_INLINE_SCATTER_32);
    CHECK(!memcmp((char *)direct.cq.buf + 64, b.buffer, 32));
    CHECK_EQUAL(receive_directly(64), MLX5_INLINE_SCATTER_64);
    CHECK(!memcmp((char *)direct.cq.buf + 128, b.buffer, 64));
    CHECK_EQUAL(receive_directly(65), 0);

    a.direct_init.comp_mask    = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
    a.direct_init.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE;
    reconnect();
    CHECK_EQUAL(receive_directly(8), 0);
}

TEST(scatter_of_reads)
{
    struct mlx5_cqe64 cqe;

    a.init.sq_sig_all = 1;
    connect_direct("");
    b.buffer[0] = 77;
    post(&a, IBV_WR_RDMA_READ, 0, 1);
    CHECK_EQUAL(next_syndrome(&cqe), 0);
    CHECK(cqe.op_own & MLX5_INLINE_SCATTER_32);
    CHECK_EQUAL(*(uint8_t *)&cqe, 77);
    CHECK(a.buffer[0] != 77);
}

TEST(stale_cqe_with_reused_qpn)
{
    struct mlx5_cqe64 cqe;
    uint32_t old_qpn;

    connect_direct("");
    old_qpn = a.qp->qp_num;
    reconnect();
    CHECK(a.qp->qp_num != old_qpn);

    old_qpn = a.qp->qp_num;
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    step();
    set("reuse_qpn=1");
    reconnect();
    CHECK_EQUAL(a.qp->qp_num, old_qpn);
    CHECK_EQUAL(next_syndrome(&cqe), 0);
    CHECK_EQUAL(be32toh(cqe.sop_drop_qpn) & 0xffffff, old_qpn);
}
