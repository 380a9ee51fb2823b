/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Hooks of the NIC model, for tests and benchmarks. Nothing links to the model:
 * a program that runs under nicsim-run looks each hook up by name,
 *
 *     nicsim_step_t *step = NICSIM_HOOK(step);
 *
 * and gets NULL on any other device. docs/nicsim.md lists the names of options,
 * counters and rules.
 */

#ifndef NICSIM_H_
#define NICSIM_H_

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define NICSIM_HOOK(_name) \
    ((nicsim_##_name##_t *)dlsym(RTLD_DEFAULT, "nicsim_" #_name))

#ifdef __cplusplus
extern "C" {
#endif

/* A rule that some process of the fabric broke. */
typedef struct {
    char rule[32]; /* its name, such as "doorbell-missing" */
    char text[224];
} nicsim_violation_t;

/* Enumerations and attributes have the values that libibverbs gives them. */
typedef struct {
    uint32_t device; /* N of mlx5_N */
    uint32_t qpn;
    uint32_t type;  /* enum ibv_qp_type */
    uint32_t state; /* enum ibv_qp_state */
    uint32_t send_cqn;
    uint32_t recv_cqn;
    uint32_t srqn;        /* 0 without an SRQ */
    uint32_t max_send_wr; /* these four as the creator asked for them */
    uint32_t max_send_sge;
    uint32_t max_recv_sge;
    uint32_t max_inline;
    uint32_t sq_size; /* 64-byte blocks */
    uint32_t rq_size; /* entries */
    uint32_t posted_receives;
    uint32_t bytes; /* of both rings */
    uint32_t access;
    uint32_t qkey;
    uint32_t dest_qpn;
    uint32_t sq_psn;
    uint32_t rq_psn;
    uint32_t timeout;
    uint32_t retry_count;
    uint32_t rnr_retry;
    uint32_t min_rnr_timer;
    uint32_t max_rd_atomic;
    uint32_t max_dest_rd_atomic;
    uint32_t mtu; /* bytes */
    uint32_t pkey_index;
    uint32_t sl;
    uint32_t dlid;
    uint32_t path_bits;
    uint32_t is_global;
    uint32_t sgid_index;
    uint32_t traffic_class;
    uint32_t hop_limit;
    uint32_t flow_label;
    uint32_t udp_port; /* source port on RoCE v2, else 0 */
    uint8_t dgid[16];
    uint32_t lag_port; /* from 1 on a bond, else 0 */
    uint32_t ece;      /* the options that it connected with */
    uint32_t is_ooo;   /* made with MLX5DV_QP_CREATE_OOO_DP */
} nicsim_qp_info_t;

typedef struct {
    uint32_t device;
    uint32_t cqn;
    uint32_t size; /* entries */
    uint32_t cqe_size;
    uint32_t produced; /* CQEs so far */
    uint32_t has_channel;
} nicsim_cq_info_t;

typedef struct {
    uint32_t device;
    uint32_t srqn;
    uint32_t size; /* entries, with the spare one */
    uint32_t max_sge;
    uint32_t posted_receives;
} nicsim_srq_info_t;

/*
 * Run this process's queues until they are idle, and return how much work that
 * was. The model runs by itself until the first call, and from then on only
 * inside it. Other processes are not affected.
 */
typedef int nicsim_step_t(void);

/* Let the model run by itself again, until the next nicsim_step. */
typedef void nicsim_resume_t(void);

/*
 * Have `watcher` called, until this is called with NULL, for each block of a
 * send ring that a doorbell of this process announces. With doorbell=trap that
 * is during the store. It must not call the model.
 */
typedef void nicsim_watcher_t(const void *block, size_t size);
typedef void nicsim_watch_t(nicsim_watcher_t *watcher);

/* A counter of the whole fabric, or -1 if there is none of that name. */
typedef int64_t nicsim_counter_t(const char *name);

/*
 * Remove the oldest violation, so that it no longer fails the run. Returns 1,
 * or 0 if there is none.
 */
typedef int nicsim_take_violation_t(nicsim_violation_t *violation);

/*
 * Describe up to `max` live objects of this process, oldest first. Returns how
 * many there are, which may be more than `max`.
 */
typedef size_t nicsim_list_qps_t(nicsim_qp_info_t *info, size_t max);
typedef size_t nicsim_list_cqs_t(nicsim_cq_info_t *info, size_t max);
typedef size_t nicsim_list_srqs_t(nicsim_srq_info_t *info, size_t max);

/*
 * Change options of the whole fabric, in the launcher's syntax:
 * "ud_loss=30,seed=7", "port@1=down". Faults are options too: "fail_call=3".
 * Returns 0, or -1 with a message and no change.
 */
typedef int nicsim_set_t(const char *options);

/* Return every option to the value that the launcher gave it. */
typedef void nicsim_reset_t(void);

/*
 * Move a QP of any process to the error state, with IBV_EVENT_QP_FATAL.
 * Returns 0, or -1 if there is no such QP.
 */
typedef int nicsim_fail_qp_t(uint32_t qpn);

#ifdef __cplusplus
}
#endif

#endif
