/* SPDX-License-Identifier: BSD-3-Clause */

/* Indirect keys, as libmlx5 makes and binds them. */

#include "fixture.h"

#define PART_SIZE 4096

static struct mlx5dv_mkey *key;
static struct ibv_mr *parts[2];
static struct ibv_sge layout[2];

static struct mlx5dv_mkey *create_key(void)
{
    return mlx5dv_create_mkey(&(struct mlx5dv_mkey_init_attr){
            b.pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, ARRAY_SIZE(layout)});
}

/* The key is to cover two parts of b's buffer, with a gap between them. */
static void prepare_key(void)
{
    b.init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    b.init.send_ops_flags      = IBV_QP_EX_WITH_LOCAL_INV;
    b.init.cap.max_inline_data = 128;
    b.direct_init.comp_mask    = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS;
    b.direct_init.send_ops_flags =
            MLX5DV_QP_EX_WITH_MR_LIST | MLX5DV_QP_EX_WITH_MKEY_CONFIGURE;
    connect_ends("");

    key = create_key();
    CHECK(key != NULL);
    for (unsigned i = 0; i < ARRAY_SIZE(parts); ++i) {
        uint8_t *start = b.buffer + (2 * i * PART_SIZE);

        parts[i] = ibv_reg_mr(b.pd, start, PART_SIZE, IBV_ACCESS_LOCAL_WRITE);
        CHECK(parts[i] != NULL);
        layout[i] =
                (struct ibv_sge){(uintptr_t)start, PART_SIZE, parts[i]->lkey};
    }
}

static struct mlx5dv_qp_ex *begin_request(void)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(b.qp);

    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
    return mlx5dv_qp_ex_from_ibv_qp_ex(qp);
}

static int end_request(void)
{
    CHECK_EQUAL(ibv_wr_complete(ibv_qp_to_qp_ex(b.qp)), 0);
    return next_status(&b);
}

static int bind_list(int access)
{
    mlx5dv_wr_mr_list(begin_request(), key, access, ARRAY_SIZE(layout), layout);
    return end_request();
}

/* An indirect key's addresses start at 0. */
static int write_through_key(size_t offset, size_t length)
{
    struct ibv_send_wr *wr = request(&a, IBV_WR_RDMA_WRITE, offset, length);

    wr->wr.rdma.remote_addr = offset;
    wr->wr.rdma.rkey        = key->rkey;
    post_request(&a, wr);
    return next_status(&a);
}

static void check_seam(void)
{
    struct ibv_send_wr *wr;

    CHECK_EQUAL(write_through_key(PART_SIZE - 10, 30), IBV_WC_SUCCESS);
    CHECK(has_arrived(PART_SIZE - 10, 10) &&
          is_untouched(PART_SIZE, PART_SIZE));
    CHECK(!memcmp(b.buffer + (2 * PART_SIZE), a.buffer + PART_SIZE, 20));

    /* Back again, with the key as the local one. */
    wr                = request(&b, IBV_WR_RDMA_WRITE, 0, 30);
    wr->sg_list->addr = PART_SIZE - 10;
    wr->sg_list->lkey = key->lkey;
    post_request(&b, wr);
    EXPECT_STATUS(&b, SUCCESS);
    CHECK(!memcmp(a.buffer, a.buffer + PART_SIZE - 10, 30));

    CHECK_EQUAL(write_through_key(2 * PART_SIZE - 1, 2), IBV_WC_REM_ACCESS_ERR);
}

TEST(indirect_key_by_list)
{
    prepare_key();
    CHECK_EQUAL(bind_list(FULL_ACCESS), IBV_WC_SUCCESS);
    check_seam();
    CHECK_EQUAL(mlx5dv_destroy_mkey(key), 0);
    CHECK_EQUAL(ibv_dereg_mr(parts[0]), 0);
    CHECK_EQUAL(counter("live_mrs@1"), 2);
}

TEST(indirect_key_by_configure)
{
    struct mlx5dv_qp_ex *qp;

    prepare_key();
    qp = begin_request();
    mlx5dv_wr_mkey_configure(qp, key, 2, &(struct mlx5dv_mkey_conf_attr){0});
    mlx5dv_wr_set_mkey_access_flags(qp, FULL_ACCESS);
    mlx5dv_wr_set_mkey_layout_list(qp, ARRAY_SIZE(layout), layout);
    CHECK_EQUAL(end_request(), IBV_WC_SUCCESS);
    check_seam();
}

TEST(indirect_key_states)
{
    prepare_key();
    CHECK_EQUAL(write_through_key(0, 8), IBV_WC_REM_ACCESS_ERR);
    reconnect();
    CHECK_EQUAL(bind_list(IBV_ACCESS_REMOTE_READ), IBV_WC_SUCCESS);
    CHECK_EQUAL(write_through_key(0, 8), IBV_WC_REM_ACCESS_ERR);

    reconnect();
    begin_request();
    ibv_wr_local_inv(ibv_qp_to_qp_ex(b.qp), key->lkey);
    CHECK_EQUAL(end_request(), IBV_WC_SUCCESS);
    CHECK_EQUAL(bind_list(FULL_ACCESS), IBV_WC_SUCCESS);
    CHECK_EQUAL(write_through_key(0, 8), IBV_WC_SUCCESS);

    begin_request();
    ibv_wr_local_inv(ibv_qp_to_qp_ex(b.qp), key->lkey);
    CHECK_EQUAL(end_request(), IBV_WC_SUCCESS);
    CHECK_EQUAL(write_through_key(0, 8), IBV_WC_REM_ACCESS_ERR);
}

TEST(key_order)
{
    prepare_key();
    CHECK_EQUAL(bind_list(FULL_ACCESS), IBV_WC_SUCCESS);
    CHECK_EQUAL(ibv_dereg_mr(parts[1]), 0);
    EXPECT_VIOLATION("key-order");
}

TEST(key_layout)
{
    prepare_key();
    layout[0].length = (1u << 31) + 1;
    CHECK_EQUAL(bind_list(FULL_ACCESS), IBV_WC_LOC_QP_OP_ERR);
    EXPECT_VIOLATION("key-layout");
}

TEST(indirect_key_needs_devx)
{
    prepare("devx=0");
    CHECK(create_key() == NULL);
}
