/* SPDX-License-Identifier: BSD-3-Clause */

/* What the ConnectX model keeps in the core's objects. */

#ifndef NICSIM_MLX5_STATE_H_
#define NICSIM_MLX5_STATE_H_

#include "../core/qp.h"

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <rdma/mlx5-abi.h>

/* A page has two BlueFlame registers, and each of them two halves. */
#define REGISTER_OFFSET    0x800
#define REGISTER_HALF_SIZE 256
#define REGISTERS_PER_PAGE 2
#define DOORBELL_SIZE      8

#define SEGMENT_SIZE  16
#define MAX_WQE_SIZE  1024
#define MAX_RECV_SIZE 512
#define SHUFFLE_DEPTH 8

typedef struct {
    bool has_devx;
} mlx5_context_t;

/* The stores that make one doorbell, as a trapped register sees them. */
typedef struct {
    uint64_t qp_serial;
    uint32_t qpn;
    pid_t thread;
    uint16_t half, index, wqe_size;
    uint16_t written; /* bytes */
    bool is_open, is_by_library, reuses_half;
} burst_t;

typedef struct {
    bool has_armed_cq;    /* these two: since the page was last read */
    uint32_t ringing_qpn; /* 0 for none, or SEVERAL_QPS */
    burst_t bursts[REGISTERS_PER_PAGE];
} mlx5_uar_t;

typedef struct {
    uint64_t ring, record;
    uint32_t uar;
    uint32_t consumed;      /* as last read from the record */
    uint32_t arm_request;   /* while is_armed */
    uint32_t solicited_end; /* just after the latest solicited CQE */
    uint8_t overdue_sweeps;
    bool is_armed, has_solicited, has_overrun;
} mlx5_cq_t;

typedef struct {
    uint64_t ring, record;
    uint32_t stride;
    uint16_t head, fetched, posted;
    uint16_t ready_count, ready[SHUFFLE_DEPTH]; /* fetched but not yet used */
    uint32_t first_tag;
    uint16_t next_handle;
    uint16_t unexpected_count, software_count;
} mlx5_srq_t;

/* A read or an atomic, as its responder remembers it. */
typedef struct {
    union {
        uint64_t address; /* of a read */
        uint64_t result;  /* of an atomic that has run */
    };
    uint32_t length, key, psn, packets;
    uint8_t class;
    bool has_run;
} fetch_t;

/*
 * The send queue's counters, in blocks, follow each other in this order:
 * reported <= completed <= started <= rung <= the doorbell record.
 */
typedef struct {
    uint64_t rq, sq, record;
    uint64_t stalled_at;
    uint32_t user_index, flags, rq_stride;
    uint32_t attempts;
    uint16_t reported, completed, started, rung;
    uint16_t rq_consumed, rq_posted;
    uint16_t held_entry; /* a receive, while has_held_entry */
    int16_t stall;       /* why the last attempt did not go, or 0 */
    uint8_t syndrome;    /* of the WQE at `started`, once it has failed */
    uint8_t overdue_sweeps;
    bool is_counted; /* the WQE at `started` */
    bool has_held_entry;

    /* Of the WQEs from `completed` to before `started`. */
    uint32_t open_psns;
    uint32_t acked_psns;      /* the first of those */
    uint8_t open_fetches;     /* reads and atomics */
    uint8_t deferred_fetches; /* the last of those */
    bool lacks_answer;

    uint64_t silent_since; /* or 0; these two are of the WQE at `completed` */
    uint32_t replied;      /* packets */
    uint16_t looked_ahead; /* `rung`, when psns_ahead was counted */

    /* The responder. */
    layout_entry_t write; /* the latest */
    fetch_t fetches[MAX_READ_DEPTH];
    uint8_t next_fetch;
    uint8_t cut_class; /* while it has cut_packets */
    bool has_dropped;  /* a request, since the last new one */
} mlx5_qp_t;

DEFINE_MODEL_STATE(mlx5_context, mlx5_context_t, context_t)
DEFINE_MODEL_STATE(mlx5_uar, mlx5_uar_t, uar_t)
DEFINE_MODEL_STATE(mlx5_cq, mlx5_cq_t, cq_t)
DEFINE_MODEL_STATE(mlx5_srq, mlx5_srq_t, srq_t)
DEFINE_MODEL_STATE(mlx5_qp, mlx5_qp_t, qp_t)

/* What came of a request: success, a CQE's syndrome, or a reason to wait. */
typedef int outcome_t;

enum {
    SUCCESS          = 0,
    WAIT_FOR_RECEIVE = -1,
    WAIT_FOR_PEER    = -2,
    WAIT_FOR_NETWORK = -3, /* as long as it takes */
    WAIT_FOR_ANSWER  = -4  /* until the retries are exhausted */
};

#define SYNDROME(_name) MLX5_CQE_SYNDROME_##_name##_ERR

#endif
