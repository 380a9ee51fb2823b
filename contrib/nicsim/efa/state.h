/* SPDX-License-Identifier: BSD-3-Clause */

/* What the EFA model keeps in the core's objects. */

#ifndef NICSIM_EFA_STATE_H_
#define NICSIM_EFA_STATE_H_

#include "formats.h"
#include "../core/model.h"

#include <rdma/efa-abi.h>

#define MAX_SUB_CQS     2
#define ENDLESS_RETRIES 7

/* Pages of a context's file: one for a doorbell, then rings. */
typedef struct {
    char *pages; /* the model's mapping, in the owner */
    uint64_t offset, size;
} rings_t;

typedef struct {
    uint64_t used; /* bytes of its file */
} efa_context_t;

typedef struct {
    uint8_t gid[16];
    uint16_t number;
} efa_ah_t;

typedef struct {
    rings_t rings;
    uint32_t produced[MAX_SUB_CQS];
    uint16_t sub_cqs;
    uint16_t consumed; /* as last read from the doorbell */
    uint16_t armed_at; /* the same, while is_armed */
    bool is_armed, has_overrun;
} efa_cq_t;

/* A request that the device has taken from the ring. */
typedef struct {
    send_wqe_t wqe;
    uint64_t put_off_at;   /* or 0 */
    uint64_t silent_since; /* or 0 */
    uint32_t moved;        /* packets of a read or write that was cut */
    uint8_t status;        /* if has_run or is_done */
    uint8_t retries;
    bool has_run;    /* but its answer was lost */
    bool is_dropped; /* for its queue key */
    bool is_done;
} request_t;

typedef struct {
    rings_t rings;
    uint64_t sq, rq; /* addresses of the rings */
    request_t *requests;
    uint64_t draws; /* of random numbers */
    uint32_t request_count;
    uint16_t fetched, rung;
    uint16_t rq_consumed, rq_posted;
} efa_qp_t;

DEFINE_MODEL_STATE(efa_context, efa_context_t, context_t)
DEFINE_MODEL_STATE(efa_ah, efa_ah_t, ah_t)
DEFINE_MODEL_STATE(efa_cq, efa_cq_t, cq_t)
DEFINE_MODEL_STATE(efa_qp, efa_qp_t, qp_t)

#endif
