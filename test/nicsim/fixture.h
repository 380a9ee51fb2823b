/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Tests of the model itself, over libibverbs and libmlx5 alone. Each case runs
 * in step mode, on a fabric of its own with two devices.
 */

#ifndef NICSIM_TEST_FIXTURE_H_
#define NICSIM_TEST_FIXTURE_H_

#include <nicsim.h>

#include <endian.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_SIZE (64 * 1024)
#define QUEUE_SIZE  16
#define QKEY        0x1111
#define GRH_SIZE    40
#define FULL_ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

#define RC_INIT_MASK \
    (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define RC_RTR_MASK \
    (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | \
     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)

#define ARRAY_SIZE(_array) (sizeof(_array) / sizeof((_array)[0]))

#define TEST(_name) \
    static void test_##_name(void); \
    static void __attribute__((constructor)) add_##_name(void) \
    { \
        add_case(#_name, test_##_name); \
    } \
    static void test_##_name(void)

#define CHECK(_condition) \
    ((_condition) ? (void)0 : fail(__FILE__, __LINE__, "%s", #_condition))

#define CHECK_EQUAL(_actual, _expected) \
    check_equal(__FILE__, __LINE__, #_actual, _actual, _expected)

/* These run the model first. */
#define EXPECT_STATUS(_end, _status) \
    CHECK_EQUAL(next_status(_end), IBV_WC_##_status)
#define EXPECT_NOTHING(_end) CHECK_EQUAL(next_status(_end), NONE)
#define EXPECT_EVENT(_end, _type) \
    CHECK_EQUAL(next_event(_end), IBV_EVENT_##_type)
#define EXPECT_VIOLATION(_rule) expect_violation(__FILE__, __LINE__, _rule)

#define NONE (-1)

/* One end of a connection. A case may change the first part before its use. */
typedef struct end {
    unsigned device;
    struct ibv_qp_init_attr_ex init;
    struct mlx5dv_qp_init_attr direct_init;
    struct ibv_qp_attr attr;
    unsigned cq_size, cqe_size;
    bool has_srq;
    bool is_lock_free; /* a single-threaded CQ, and a thread domain */

    struct end *peer;
    struct ibv_context *context;
    struct ibv_comp_channel *channel;
    struct ibv_pd *pd;
    struct ibv_cq_ex *cq_ex;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_qp *qp;
    struct ibv_ah *ah;
    struct ibv_mr *mr;
    uint8_t *buffer;  /* a's holds a pattern, b's zeroes */
    struct ibv_wc wc; /* the latest */
} end_t;

extern end_t a, b;

void add_case(const char *name, void (*run)(void));
void fail(const char *file, int line, const char *format, ...)
        __attribute__((format(printf, 3, 4), noreturn));
void check_equal(const char *file, int line, const char *what, int64_t actual,
                 int64_t expected);
void expect_violation(const char *file, int line, const char *rule);
void skip(const char *reason) __attribute__((noreturn));

int step(void);
void set(const char *options);

int64_t counter(const char *name);
uint64_t nanoseconds(void);

void *map_memory(size_t length, int protection);
struct ibv_context *open_device(unsigned index);

/* All but the QP. */
void open_end(end_t *end);
struct ibv_qp *try_create_qp(end_t *end);
void create_qp(end_t *end);

/* Aim `attr` at the peer's QP. */
void aim(end_t *end);

/* One transition, with the attributes that it needs. Returns its error. */
int move_to(end_t *end, enum ibv_qp_state state);
void bring_up(end_t *end);

/*
 * Set the options, open both ends, and make them QPs that are aimed but RESET.
 */
void prepare(const char *options);

/* The same, and bring both up. */
void connect_ends(const char *options);

/* New QPs for both, brought up. Old completions are dropped. */
void reconnect(void);

/* A signalled request for the same range of both buffers; see post_request. */
struct ibv_send_wr *
request(end_t *end, enum ibv_wr_opcode opcode, size_t offset, size_t length);
void post_request(end_t *end, struct ibv_send_wr *wr);
void post(end_t *end, enum ibv_wr_opcode opcode, size_t offset, size_t length);

/* Its wr_id is the offset. */
void post_receive(end_t *end, size_t offset, size_t length);

/* An enum's value, or NONE. */
int next_status(end_t *end);
int next_event(end_t *end);

enum ibv_qp_state qp_state(const end_t *end);
bool is_readable(int fd);

/* Of a range of b's buffer: it holds a's pattern, or still zeroes. */
bool has_arrived(size_t offset, size_t length);
bool is_untouched(size_t offset, size_t length);

#endif
