/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The entries of an EFA's rings. libefa hands out the rings, but installs no
 * header for what is in them. The device and its hosts are little-endian.
 */

#ifndef UCT_MONARCH_SRD_FORMATS_H_
#define UCT_MONARCH_SRD_FORMATS_H_

#include <stdint.h>

#define UCT_MONARCH_EFA_MAX_INLINE 32
#define UCT_MONARCH_EFA_LKEY_MASK  0xffffffu

enum {
    UCT_MONARCH_EFA_SEND      = 0x0000,
    UCT_MONARCH_EFA_READ      = 0x0001,
    UCT_MONARCH_EFA_WRITE     = 0x0002,
    UCT_MONARCH_EFA_OPCODE    = 0x000f,
    UCT_MONARCH_EFA_IMMEDIATE = 0x0010,
    UCT_MONARCH_EFA_INLINE    = 0x0020,
    UCT_MONARCH_EFA_PHASE     = 0x0100, /* on odd laps of the ring */
    UCT_MONARCH_EFA_WHOLE     = 0x1c80  /* one entry, with a completion */
};

typedef struct {
    uint32_t length;
    uint32_t key;
    uint64_t address;
} uct_monarch_efa_buffer_t;

typedef struct {
    uint16_t id;
    uint16_t flags;
    uint16_t qpn;
    uint16_t count; /* of inline bytes, or of local buffers */
    uint32_t immediate;
    uint16_t ah;
    uint16_t hints;
    uint32_t qkey;
    uint32_t zeroes[3];
    union {
        uint8_t bytes[UCT_MONARCH_EFA_MAX_INLINE];
        uct_monarch_efa_buffer_t buffers[2];
        struct {
            uct_monarch_efa_buffer_t remote;
            uct_monarch_efa_buffer_t local;
        };
    };
} __attribute__((aligned(16))) uct_monarch_efa_wqe_t;

/* With the key: the buffer is a receive's first and its last. */
#define UCT_MONARCH_EFA_ONLY_BUFFER 0xc0000000u

typedef struct {
    void *message;
    uint16_t id;
    uint16_t length;
    uint32_t key;
} uct_monarch_efa_receive_t;

/* libefa passes these on as vendor codes. */
typedef enum {
    UCT_MONARCH_EFA_OK           = 0,
    UCT_MONARCH_EFA_FLUSHED      = 1,
    UCT_MONARCH_EFA_BAD_LKEY     = 5,
    UCT_MONARCH_EFA_BAD_RKEY     = 7,
    UCT_MONARCH_EFA_ABORTED      = 8,
    UCT_MONARCH_EFA_BAD_QP       = 9,
    UCT_MONARCH_EFA_NOT_READY    = 10,
    UCT_MONARCH_EFA_TOO_LONG     = 11,
    UCT_MONARCH_EFA_BAD_RESPONSE = 12,
    UCT_MONARCH_EFA_UNRESPONSIVE = 13,
    UCT_MONARCH_EFA_UNKNOWN_PEER = 14,
    UCT_MONARCH_EFA_UNREACHABLE  = 15,
    UCT_MONARCH_EFA_NO_FEATURE   = 18
} uct_monarch_efa_status_t;

enum {
    UCT_MONARCH_EFA_CQE_PHASE     = 0x01, /* on even laps of the ring */
    UCT_MONARCH_EFA_CQE_IMMEDIATE = 0x08,
    UCT_MONARCH_EFA_CQE_OPCODE    = 0x70
};

typedef struct {
    uint16_t id;
    uint8_t status;
    uint8_t flags;
    uint16_t qpn;
    uint16_t length;
    uint64_t label; /* the sender's handle and QP number, and the immediate */
    uint8_t unused[16];
} uct_monarch_efa_cqe_t;

/* The low half of a CQ's doorbell counts the entries that were read. */
#define UCT_MONARCH_EFA_CQ_EVENTS_SHIFT 29
#define UCT_MONARCH_EFA_CQ_ARM          0x80000000u

static inline uint64_t
uct_monarch_efa_label(uint16_t ah, uint16_t qpn, uint32_t immediate)
{
    return ah | ((uint64_t)qpn << 16) | ((uint64_t)immediate << 32);
}

#endif
