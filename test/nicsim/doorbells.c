/* SPDX-License-Identifier: BSD-3-Clause */

/* Doorbell records, registers and BlueFlame. */

#include "direct.h"

typedef uint64_t vector_t __attribute__((vector_size(16), aligned(8)));

static void submit_by_blueflame(size_t size)
{
    put_in_ring();
    update_record();
    write_register(size);
}

static void break_missing(void)
{
    make_write(8);
    put_in_ring();
    update_record();
    EXPECT_VIOLATION("doorbell-missing");
}

TEST(doorbell_missing)
{
    connect_direct("");
    break_missing();
}

TEST(doorbell_missing_beside_another_qp)
{
    struct ibv_qp *first;
    direct_t first_state;

    /* Sampling would let the other QP's doorbell pass for this one's. */
    connect_trapped("");
    first       = a.qp;
    first_state = direct;
    create_qp(&a);
    bring_up(&a);
    take_over();
    begin_wqe(MLX5_OPCODE_NOP, 0, 1);
    submit();

    a.qp   = first;
    direct = first_state;
    break_missing();
}

TEST(doorbell_overwritten_by_another_qp)
{
    struct ibv_qp *first;

    connect_ends("bf=0");
    first = a.qp;
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    create_qp(&a);
    bring_up(&a);
    take_over();
    begin_wqe(MLX5_OPCODE_NOP, 0, 1);
    submit();

    EXPECT_SUCCESS();
    EXPECT_SUCCESS();
    CHECK((first != a.qp) && has_arrived(0, 8));
}

TEST(doorbell_before_record)
{
    connect_direct("");
    make_write(8);
    put_in_ring();
    write_register(8);
    EXPECT_VIOLATION("doorbell-record");
}

TEST(doorbell_just_before_record)
{
    connect_trapped("");
    make_write(8);
    put_in_ring();
    write_register(8);
    update_record();
    write_register(8);
    EXPECT_VIOLATION("doorbell-record");
}

TEST(doorbell_value)
{
    connect_direct("");
    make_write(8);
    put_in_ring();
    update_record();
    direct.wqe.ctrl.opmod_idx_opcode ^= htobe32(1);
    write_register(8);
    EXPECT_VIOLATION("doorbell-value");
}

TEST(doorbell_register)
{
    connect_direct("");
    make_write(8);
    direct.wqe.ctrl.qpn_ds = htobe32((b.qp->qp_num << 8) | 3);
    write_register(8);
    EXPECT_VIOLATION("doorbell-register");
}

TEST(doorbell_before_rts)
{
    prepare("");
    CHECK_EQUAL(move_to(&a, IBV_QPS_INIT), 0);
    CHECK_EQUAL(move_to(&a, IBV_QPS_RTR), 0);
    take_over();
    make_write(8);
    submit();
    EXPECT_VIOLATION("qp-state");
}

TEST(doorbell_counts)
{
    connect_trapped("");
    for (unsigned i = 0; i < 3; ++i) {
        make_inline_write(40);
        submit_by_blueflame(128);
    }

    /* Two WQEs for one doorbell. */
    make_write(8);
    put_in_ring();
    make_write(8);
    submit();

    step();
    CHECK_EQUAL(counter("wqes"), 5);
    CHECK_EQUAL(counter("doorbells"), 4);
    CHECK_EQUAL(counter("doorbells_bf"), 3);
    CHECK_EQUAL(counter("doorbells_plain"), 1);
    CHECK_EQUAL(counter("register_bytes"), (3 * 128) + 8);
}

TEST(blueflame_vector_stores)
{
    volatile vector_t *target;

    connect_trapped("");
    make_inline_write(220);
    put_in_ring();
    update_record();
    target = direct.qp.bf.reg;
    for (unsigned i = 0; i < 256 / sizeof(*target); ++i) {
        target[i] = *(vector_t *)&direct.wqe.words[2 * i];
    }

    EXPECT_SUCCESS();
    CHECK(has_arrived(0, 220));
    CHECK_EQUAL(counter("register_bytes"), 256);
}

TEST(blueflame_partial_block)
{
    connect_trapped("");
    make_write(8);
    submit_by_blueflame(48);
    EXPECT_VIOLATION("blueflame-size");
}

TEST(blueflame_too_large)
{
    connect_trapped("");
    make_inline_write(221);
    submit_by_blueflame(256);
    EXPECT_VIOLATION("blueflame-size");
}

TEST(blueflame_absent)
{
    connect_trapped("bf=0");
    CHECK_EQUAL(direct.qp.bf.size, 0);
    for (unsigned i = 0; i < 2; ++i) {
        make_write(8);
        submit();
        EXPECT_SUCCESS();
    }

    EXPECT_VIOLATION("none");
    make_write(8);
    submit_by_blueflame(64);
    EXPECT_VIOLATION("blueflame-size");
}

TEST(blueflame_content)
{
    connect_trapped("");
    make_inline_write(40);
    put_in_ring();
    update_record();
    direct.wqe.words[8] ^= 1;
    write_register(128);
    EXPECT_VIOLATION("blueflame-content");
}

TEST(blueflame_alternate)
{
    connect_trapped("");
    make_write(8);
    submit_by_blueflame(64);
    EXPECT_VIOLATION("none");

    /* As if each QP kept its own note of which half is next. */
    create_qp(&a);
    bring_up(&a);
    take_over();
    direct.half = 0;
    begin_wqe(MLX5_OPCODE_NOP, 0, 1);
    submit_by_blueflame(64);
    EXPECT_VIOLATION("blueflame-alternate");
}

TEST(blueflame_shared_with_library)
{
    connect_trapped("");
    make_write(8);
    submit_by_blueflame(64);
    create_qp(&a);
    bring_up(&a);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_VIOLATION("blueflame-shared");
}

TEST(register_stores_out_of_order)
{
    volatile uint64_t *words;

    connect_trapped("");
    words = direct.qp.bf.reg;
    make_write(8);
    submit();
    words[2] = direct.wqe.words[2];
    EXPECT_VIOLATION("register-store");
}

TEST(register_store_too_narrow)
{
    connect_trapped("");
    make_write(8);
    *(volatile uint32_t *)direct.qp.bf.reg = direct.wqe.ctrl.opmod_idx_opcode;
    EXPECT_VIOLATION("register-store");
}

TEST(register_read)
{
    connect_trapped("");
    CHECK_EQUAL(*(volatile uint64_t *)direct.qp.bf.reg, 0);
    EXPECT_VIOLATION("register-store");
}

TEST(cq_armed_without_doorbell)
{
    connect_direct("");
    direct.cq.dbrec[1] = 0;
    EXPECT_VIOLATION("doorbell-missing");
}
