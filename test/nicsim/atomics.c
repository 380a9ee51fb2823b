/* SPDX-License-Identifier: BSD-3-Clause */

/* Standard and masked atomics. */

#include "direct.h"

#define OPMOD_32_BITS 0x08
#define OPMOD_64_BITS 0x09

#define TARGET(_type) (*(_type *)b.buffer)
#define REPLY(_type)  (*(_type *)a.buffer)

static void standard(enum ibv_wr_opcode opcode, uint64_t first, uint64_t second)
{
    struct ibv_send_wr *wr = request(&a, opcode, 0, 8);

    wr->wr.atomic.compare_add = first;
    wr->wr.atomic.swap        = second;
    post_request(&a, wr);
    EXPECT_STATUS(&a, SUCCESS);
}

TEST(standard_atomics)
{
    connect_ends("");
    TARGET(uint64_t) = 0xff;
    standard(IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0);
    CHECK((REPLY(uint64_t) == 0xff) && (TARGET(uint64_t) == 0x101));
    standard(IBV_WR_ATOMIC_CMP_AND_SWP, 0x100, 5);
    CHECK((REPLY(uint64_t) == 0x101) && (TARGET(uint64_t) == 0x101));
    standard(IBV_WR_ATOMIC_CMP_AND_SWP, 0x101, 5);
    CHECK((REPLY(uint64_t) == 0x101) && (TARGET(uint64_t) == 5));
}

TEST(misaligned_atomic)
{
    connect_ends("");
    post(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 4, 8);
    EXPECT_STATUS(&a, REM_INV_REQ_ERR);
    EXPECT_EVENT(&b, QP_REQ_ERR);
}

/* Add takes a value and field boundaries; compare-swap takes four operands. */
static int masked(uint8_t opcode, size_t size, const uint64_t operands[4])
{
    unsigned segments =
            ((opcode == MLX5_OPCODE_ATOMIC_MASKED_CS) && (size == 8)) ? 2 : 1;
    char *output = (char *)direct.wqe.data;

    begin_wqe(opcode, (size == 4) ? OPMOD_32_BITS : OPMOD_64_BITS,
              3 + segments);
    for (unsigned i = 0; i < 4; ++i) {
        uint64_t value = htobe64(operands[i]);

        memcpy(output + (i * size), (char *)&value + 8 - size, size);
    }

    mlx5dv_set_data_seg(&direct.wqe.data[segments], size, a.mr->lkey,
                        (uintptr_t)a.buffer);
    submit();
    return next_syndrome(NULL);
}

#define ADD(_size, ...) \
    masked(MLX5_OPCODE_ATOMIC_MASKED_FA, _size, (uint64_t[4]){__VA_ARGS__})
#define SWAP(_size, ...) \
    masked(MLX5_OPCODE_ATOMIC_MASKED_CS, _size, (uint64_t[4]){__VA_ARGS__})

TEST(masked_atomics_32)
{
    connect_direct("");
    TARGET(uint32_t) = 0xffff00ff;
    CHECK_EQUAL(ADD(4, 0x00010001, 0), 0);
    CHECK_EQUAL(be32toh(REPLY(uint32_t)), 0xffff00ff);
    CHECK_EQUAL(TARGET(uint32_t), 0x100);
    CHECK(is_untouched(4, 4));

    /* With a boundary after every bit, an addition is an exclusive or. */
    CHECK_EQUAL(ADD(4, 0x110, UINT32_MAX), 0);
    CHECK_EQUAL(TARGET(uint32_t), 0x10);

    CHECK_EQUAL(SWAP(4, 0xabcd, 0x11, 0xff00, 0xff), 0);
    CHECK_EQUAL(TARGET(uint32_t), 0x10);
    CHECK_EQUAL(SWAP(4, 0xabcd, 0x11, 0xff00, 0xf0), 0);
    CHECK_EQUAL(TARGET(uint32_t), 0xab10);
}

TEST(masked_atomics_64)
{
    connect_direct("");
    TARGET(uint64_t) = 0x1ffffffff;
    CHECK_EQUAL(ADD(8, 0x100000001, 0x80000000), 0);
    CHECK_EQUAL(REPLY(uint64_t), 0x1ffffffff);
    CHECK_EQUAL(TARGET(uint64_t), 0x200000000);

    set("atomic_reply=be");
    CHECK_EQUAL(SWAP(8, 0x1122334455667788, 0, 0xff000000000000ff, 0), 0);
    CHECK_EQUAL(be64toh(REPLY(uint64_t)), 0x200000000);
    CHECK_EQUAL(TARGET(uint64_t), 0x1100000200000088);
}

TEST(masked_atomics_absent)
{
    connect_direct("masked_atomics@1=0");
    CHECK_EQUAL(ADD(4, 1, 0), MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
    set("masked_atomics=0");
    reconnect();
    take_over();
    CHECK_EQUAL(ADD(4, 1, 0), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
    CHECK(is_untouched(0, 8));
}
