/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writing WQEs for a's QP by hand, one step at a time, so that any can be
 * wrong.
 */

#ifndef NICSIM_TEST_DIRECT_H_
#define NICSIM_TEST_DIRECT_H_

#include "fixture.h"

typedef union {
    struct {
        struct mlx5_wqe_ctrl_seg ctrl;
        struct mlx5_wqe_raddr_seg remote;
        struct mlx5_wqe_data_seg data[];
    };
    uint64_t words[128];
} wqe_t;

typedef struct {
    struct mlx5dv_qp qp;
    struct mlx5dv_cq cq;
    uint16_t produced; /* blocks */
    unsigned consumed; /* CQEs */
    unsigned half;     /* offset in the register */
    wqe_t wqe;         /* the one being made */
} direct_t;

extern direct_t direct;

/* Connect the ends, with a's QP on a thread domain, and take over that QP. */
void connect_direct(const char *options);

/* The same with doorbell=trap, or skip the case. */
void connect_trapped(const char *options);

/* Take over a's QP, once it is new. */
void take_over(void);

/* Begin a signalled WQE, aimed at the start of b's buffer. */
void begin_wqe(uint8_t opcode, uint8_t opmod, unsigned segments);

/* A write of the start of a's buffer, by pointer or inline. */
void make_write(size_t length);
void make_inline_write(size_t length);

void put_in_ring(void);
void update_record(void);

/* The WQE's first `size` bytes go to the next half of the register. */
void write_register(size_t size);

/* All three, with a plain doorbell. */
void submit(void);

/* Run the model and take a CQE. Returns its syndrome, 0, or NONE. */
int next_syndrome(struct mlx5_cqe64 *copy);

#define EXPECT_SUCCESS() CHECK_EQUAL(next_syndrome(NULL), 0)
#define EXPECT_SYNDROME(_name) \
    CHECK_EQUAL(next_syndrome(NULL), MLX5_CQE_SYNDROME_##_name##_ERR)

#endif
