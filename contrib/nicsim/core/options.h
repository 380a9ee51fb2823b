/* SPDX-License-Identifier: BSD-3-Clause */

/* What the devices of a fabric are like, and which faults they have. */

#ifndef NICSIM_OPTIONS_H_
#define NICSIM_OPTIONS_H_

#include <stdbool.h>
#include <stdint.h>

#define MAX_DEVICES     32
#define MAX_LIST_LENGTH 16

enum {
    LINK_IB,
    LINK_ROCE
};
enum {
    VENDOR_NATIVE,
    VENDOR_OTHER
};
enum {
    PORT_UP,
    PORT_DOWN
};
enum {
    OUTAGE_NONE,
    OUTAGE_SHORT,
    OUTAGE_LONG
};
enum {
    LOSES_ALL,
    LOSES_TX,
    LOSES_RX,
    LOSES_ANSWERS
};
enum {
    OLD_READS_ANSWER,
    OLD_READS_DROP
};
enum {
    ERROR_PSN_EXACT,
    ERROR_PSN_ZERO,
    ERROR_PSN_INITIAL,
    ERROR_PSN_REQUEST
};
enum {
    DELAY_NONE,
    DELAY_BRIEF,
    DELAY_HOLD
};
enum {
    HOLD_NONE,
    HOLD_CREATE_AH,
    HOLD_CREATE_QP,
    HOLD_MODIFY_QP,
    HOLD_DESTROY_QP,
    HOLD_QUERY_GID
};
enum {
    DOORBELL_SAMPLE,
    DOORBELL_TRAP
};
enum {
    REPLY_HOST,
    REPLY_BIG_ENDIAN
};
enum {
    MEMLOCK_NEVER,
    MEMLOCK_ALWAYS,
    MEMLOCK_AUTO
};
enum {
    RDMA_NONE,
    RDMA_READ,
    RDMA_WRITE
};
enum {
    ATOMICS_NONE,
    ATOMICS_DEVICE,
    ATOMICS_GLOBAL
};
enum {
    RELAXED_NONE,
    RELAXED_OPTIONAL,
    RELAXED_ONLY
};
enum {
    OOO_NONE,
    OOO_RW,
    OOO_ALL
};
enum {
    DRIVER_NATIVE,
    DRIVER_HFI1,
    DRIVER_PVRDMA
};

typedef enum {
    GID_HOLE,
    GID_LOCAL_V1,
    GID_LOCAL_V2,
    GID_IP4_V1,
    GID_IP4_V2,
    GID_IP6_V1,
    GID_IP6_V2
} gid_kind_t;

/* Each field is an option of the same name; see docs/nicsim.md. */
typedef struct {
    uint64_t devices, step, seed, memlock;
    uint64_t link, mtu, speed, subnet, lmc;
    uint64_t pkeys[MAX_LIST_LENGTH], gids[MAX_LIST_LENGTH];
    uint64_t srq, ud, atomics, masked_atomics, bf, max_inline, sge;
    uint64_t max_qp, max_mr, atomic_reply, vendor, wr_api, watch_threads;
    uint64_t dmabuf, odp, devx, tm;
    uint64_t ooo, relaxed, ar_forced, lag, ece, read_depth, driver, tclass;
    uint64_t doorbell, srq_shuffle, defer_reads, delay_writes, late_events;
    uint64_t reuse_qpn, reuse_keys, ud_loss, ud_repeat, ud_reorder;
    uint64_t rdma, max_rdma, generation, notify, tx_batch, reorder, stragglers;
    uint64_t port, outage, arp, qp_delay, hold_call, fatal;
    uint64_t outage_loses, outage_after, timed_retries, srd_timeout;
    uint64_t ack_window, old_reads, error_psn, gids_move;
    uint64_t fail_call, fail_wqe, fail_status, skip_wqe;
} config_t;

typedef struct {
    config_t all; /* what was set without naming a device */
    config_t device[MAX_DEVICES];
} options_t;

void options_init(options_t *options);

/* Apply "name[@N]=value,...". Prints why, if it returns false. */
bool options_parse(options_t *options, const char *text, bool at_launch);

#endif
