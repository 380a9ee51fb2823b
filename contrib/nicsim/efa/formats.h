/* SPDX-License-Identifier: BSD-3-Clause */

/* The entries of EFA's rings, which no installed header describes. */

#ifndef NICSIM_EFA_FORMATS_H_
#define NICSIM_EFA_FORMATS_H_

#include <stdint.h>

#define MAX_INLINE       32
#define MAX_SEND_BUFFERS 2
#define MAX_RECV_BUFFERS 3
#define MAX_SEND_LENGTH  8928
#define KEY_MASK         0xffffff
#define UNKNOWN_AH       0xffff

enum {
    OP_SEND,
    OP_READ,
    OP_WRITE
};

enum {
    WQE_OP_MASK   = 0x000f,
    WQE_IMMEDIATE = 0x0010,
    WQE_INLINE    = 0x0020,
    WQE_META      = 0x0080,
    WQE_PHASE     = 0x0100,
    WQE_FIRST     = 0x0400,
    WQE_LAST      = 0x0800,
    WQE_SIGNAL    = 0x1000,
    WQE_RESERVED  = 0xe240
};

typedef struct {
    uint32_t length, key;
    uint64_t address;
} buffer_t;

typedef struct {
    uint16_t id, flags, qpn;
    uint16_t count; /* inline bytes, or buffers */
    uint32_t immediate;
    uint16_t ah, hints;
    uint32_t qkey;
    uint8_t unused[12];
    union {
        buffer_t buffers[MAX_SEND_BUFFERS];
        uint8_t bytes[MAX_INLINE];
        struct {
            buffer_t remote, local;
        };
    };
} send_wqe_t;

#define RECV_FIRST (1u << 30)
#define RECV_LAST  (1u << 31)

typedef struct {
    uint64_t address;
    uint16_t id, length;
    uint32_t key; /* with RECV_FIRST and RECV_LAST */
} recv_wqe_t;

typedef enum {
    STATUS_OK                = 0,
    STATUS_FLUSHED           = 1,
    STATUS_INTERNAL          = 2,
    STATUS_UNSUPPORTED       = 3,
    STATUS_BAD_AH            = 4,
    STATUS_BAD_LKEY          = 5,
    STATUS_TOO_LONG          = 6,
    STATUS_BAD_RKEY          = 7,
    STATUS_ABORTED           = 8,
    STATUS_BAD_QP            = 9,
    STATUS_NOT_READY         = 10,
    STATUS_RECEIVE_TOO_SHORT = 11,
    STATUS_BAD_RESPONSE      = 12,
    STATUS_UNRESPONSIVE      = 13,
    STATUS_UNKNOWN_PEER      = 14,
    STATUS_UNREACHABLE       = 15
} status_t;

enum {
    CQE_PHASE     = 0x01,
    CQE_SEND      = 0x02,
    CQE_RECV      = 0x04,
    CQE_IMMEDIATE = 0x08,
    CQE_OP_SHIFT  = 4
};

/* A CQ may have entries of half this size. */
typedef struct {
    uint16_t id;
    uint8_t status, flags;
    uint16_t qpn, length, ah, source_qpn;
    uint32_t immediate;
    uint16_t length_high;
    uint8_t unused[14];
} cqe_t;

/* The low half of a CQ's doorbell counts the entries that were read. */
#define CQ_SEQUENCE_SHIFT 29
#define CQ_ARM            (1u << 31)

#endif
