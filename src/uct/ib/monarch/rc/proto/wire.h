/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * All that two RC peers exchange; docs/wire.md describes it. Numbers are
 * little-endian.
 */

#ifndef UCT_MONARCH_RC_WIRE_H_
#define UCT_MONARCH_RC_WIRE_H_

#include "base/origin.h"
#include "base/conn.h"

#include <endian.h>

#define UCT_MONARCH_RC_VERSION 1

/*
 * Every send has 32 bits of immediate data: the message's id, a kind and a
 * value. A plain active message has only the id.
 */
enum {
    UCT_MONARCH_RC_WORD_ID_MASK     = UCT_AM_ID_MAX - 1,
    UCT_MONARCH_RC_WORD_KIND_SHIFT  = 5,
    UCT_MONARCH_RC_WORD_KIND_MASK   = 0x7ff,
    UCT_MONARCH_RC_WORD_VALUE_SHIFT = 16
};

typedef enum {
    UCT_MONARCH_RC_AM,
    UCT_MONARCH_RC_AM_WISH,  /* value: messages so far; grant with your next */
    UCT_MONARCH_RC_AM_ASK,   /* value: messages so far; grant now */
    UCT_MONARCH_RC_AM_GRANT, /* value: messages that you may have sent */
    UCT_MONARCH_RC_GRANT,    /* the same, with no message */
    UCT_MONARCH_RC_EMPTY     /* nothing; its completion flushes the sender */
} uct_monarch_rc_kind_t;

/* With tag matching, the id of a tagged message says what it is. */
enum {
    UCT_MONARCH_RC_TAG_RENDEZVOUS,
    UCT_MONARCH_RC_TAG_EAGER,
    UCT_MONARCH_RC_TAG_EAGER_WIDE, /* its immediate value has a high half */
    UCT_MONARCH_RC_TAG_REQUEST     /* for a rendezvous in software */
};

/*
 * UCP gives an iface address and an endpoint address 19 bytes together when it
 * connects through rdmacm. So all that is the same for a whole memory domain,
 * half of the cookie included, is in the device address.
 */
typedef struct {
    uct_monarch_address_t port;
    uint32_t cookie;
    uint8_t version;
} UCS_S_PACKED uct_monarch_rc_device_addr_t;

typedef struct {
    uint8_t handshake_qpn[3]; /* 0 if the iface connects only to endpoints */
    uint32_t cookie;
} UCS_S_PACKED uct_monarch_rc_iface_addr_t;

#define UCT_MONARCH_RC_DEPTH_BITS   5
#define UCT_MONARCH_RC_SEGMENT_UNIT 16

/* The high bits of an offer's `credits`. */
#define UCT_MONARCH_RC_OFFER_MASKED 0x40 /* it answers masked atomics */
#define UCT_MONARCH_RC_OFFER_TAGS   0x80

/* What one end of a connection tells the other: the endpoint address. */
typedef struct {
    uint8_t version_depth; /* low bits: reads and atomics that it can answer */
    uint8_t qpn[3];
    uint8_t psn;      /* the high byte of its first sequence number */
    uint8_t credits;  /* that the peer starts with; 0 for no flow control */
    uint16_t segment; /* the longest message that it takes, in units */
    uint32_t flush_key;
    uint8_t tm_qpn[3]; /* only with UCT_MONARCH_RC_OFFER_TAGS */
} UCS_S_PACKED uct_monarch_rc_offer_t;

typedef enum {
    UCT_MONARCH_RC_REQUEST = 1,
    UCT_MONARCH_RC_REPLY,
    UCT_MONARCH_RC_REJECT,
    UCT_MONARCH_RC_DISCONNECT,
    UCT_MONARCH_RC_GOODBYE, /* the target closes its iface, or a paired end */
    UCT_MONARCH_RC_RESUME,
    UCT_MONARCH_RC_RESUMED,

    /* Only to a peer that knows seats */
    UCT_MONARCH_RC_CLOSED,
    UCT_MONARCH_RC_BUSY,
    UCT_MONARCH_RC_EXHAUSTED,
    UCT_MONARCH_RC_LEAVE,
    UCT_MONARCH_RC_LEAVING,
    UCT_MONARCH_RC_PING,
    UCT_MONARCH_RC_PONG,
    UCT_MONARCH_RC_MESSAGE_LAST
} uct_monarch_rc_message_type_t;

typedef enum {
    UCT_MONARCH_RC_REJECT_LIMIT = 1,
    UCT_MONARCH_RC_REJECT_DEVICE,
    UCT_MONARCH_RC_REJECT_TAGS,
    UCT_MONARCH_RC_REJECT_PINNED
} uct_monarch_rc_reject_t;

/*
 * No connection has this bit in its id. So a reply that has it always gets a
 * disconnect in answer, which shows that the initiator's iface is alive.
 */
#define UCT_MONARCH_RC_ID_ECHO UCS_BIT(62)

/* A later kind overrules an earlier one. */
typedef enum {
    UCT_MONARCH_RC_VERDICT_NONE,     /* so far */
    UCT_MONARCH_RC_VERDICT_SURVIVED, /* repeat all, with the same numbers */
    UCT_MONARCH_RC_VERDICT_CUT,      /* what lies before it was executed */
    UCT_MONARCH_RC_VERDICT_GONE
} uct_monarch_rc_verdict_kind_t;

/* A resume has the first two; its answer all, and names that question. */
typedef struct {
    uint32_t question;
    uint8_t cut[3];
    uint8_t verdict;
    uint32_t attempt;
} UCS_S_PACKED uct_monarch_rc_resume_body_t;

/* What a read with an iface's flush key gives. */
typedef struct {
    uint32_t control_qpn; /* 0 if it has none */
    uint32_t cookie;      /* the half that paired connections go by */
} uct_monarch_rc_card_t;

/* A datagram of the handshake. */
typedef struct {
    uint8_t version;
    uint8_t type;
    uint8_t detail; /* a request's path, a rejection's reason; from a goodbye
                       on, the role of the end that it is for */
    uint8_t source_qpn[3];
    uint64_t target_cookie;
    uint64_t source_cookie;
    uint64_t id; /* the initiator's, which never uses it again */
    uct_monarch_address_t source_port;
    union {
        uct_monarch_rc_offer_t offer;
        uct_monarch_rc_resume_body_t resume;
    };
} UCS_S_PACKED uct_monarch_rc_message_t;

/* The first release does not, and its addresses state no order either. */
static inline int uct_monarch_rc_knows_seats(const uct_monarch_peer_t *peer)
{
    return uct_monarch_address_order(&peer->port) != UCT_MONARCH_ORDER_UNSTATED;
}

/* Of a datagram of this type. */
static inline size_t uct_monarch_rc_message_length(unsigned type)
{
    return sizeof(uct_monarch_rc_message_t);
}

enum {
    UCT_MONARCH_RC_TARGET_REORDERS = UCS_BIT(0), /* its QP may, with packets */
    UCT_MONARCH_RC_TARGET_RELAXED  = UCS_BIT(1)  /* it hands out such keys */
};

/* Follow a request or a reply, unless the peer is of the first release. */
typedef struct {
    uint8_t is_adaptive; /* the initiator's queue pair places out of order */
    uint8_t target;      /* in a reply: the flags above */
    uint8_t ece_vendor[3];
    uint32_t ece;
} UCS_S_PACKED uct_monarch_rc_options_t;

typedef struct {
    uct_monarch_rc_message_t super;
    uct_monarch_rc_options_t options;
    uct_monarch_origin_t origin;
} UCS_S_PACKED uct_monarch_rc_long_message_t;

/* Of a datagram of this type with options, if it can have any. */
static inline size_t uct_monarch_rc_long_length(unsigned type)
{
    return (type <= UCT_MONARCH_RC_REPLY) ?
                   sizeof(uct_monarch_rc_long_message_t) :
                   uct_monarch_rc_message_length(type);
}

/*
 * An offer's depth. The last three values stand for 32, 64 and 128, unless the
 * offer is the first release's; that reads them as less, which does no harm.
 */
unsigned uct_monarch_rc_pack_depth(unsigned depth);
unsigned uct_monarch_rc_unpack_depth(const uct_monarch_rc_offer_t *offer,
                                     const uct_monarch_address_t *peer);

static inline uint32_t
uct_monarch_rc_word(uct_monarch_rc_kind_t kind, uint16_t value)
{
    return (kind << UCT_MONARCH_RC_WORD_KIND_SHIFT) |
           ((uint32_t)value << UCT_MONARCH_RC_WORD_VALUE_SHIFT);
}

static inline unsigned uct_monarch_rc_word_kind(uint32_t word)
{
    return (word >> UCT_MONARCH_RC_WORD_KIND_SHIFT) &
           UCT_MONARCH_RC_WORD_KIND_MASK;
}

static inline size_t uct_monarch_rc_offer_length(int has_tags)
{
    return has_tags ? sizeof(uct_monarch_rc_offer_t) :
                      offsetof(uct_monarch_rc_offer_t, tm_qpn);
}

static inline void uct_monarch_rc_pack_qpn(uint8_t packed[3], uint32_t qpn)
{
    packed[0] = qpn;
    packed[1] = qpn >> 8;
    packed[2] = qpn >> 16;
}

static inline uint32_t uct_monarch_rc_unpack_qpn(const uint8_t packed[3])
{
    return packed[0] | (packed[1] << 8) | (packed[2] << 16);
}

/*
 * Reads a device address and, unless it is NULL, an iface address. Returns
 * NULL, or what is wrong with them.
 */
const char *uct_monarch_rc_unpack_peer(uct_monarch_peer_t *peer,
                                       const uct_monarch_address_t *local,
                                       const uct_device_addr_t *device_addr,
                                       const uct_iface_addr_t *iface_addr);

/* Whether `length` bytes hold all that the first one announces. */
int uct_monarch_rc_device_addr_fits(const uct_device_addr_t *device_addr,
                                    size_t length);

/* Returns NULL, or what is wrong with it. */
const char *uct_monarch_rc_check_offer(const uct_monarch_rc_offer_t *offer);

/*
 * Whether a datagram is well formed. `*is_ours_p` is whether it is meant for
 * the iface with this cookie.
 */
int uct_monarch_rc_unpack_message(uct_monarch_rc_message_t *message,
                                  const void *data, size_t length,
                                  uint64_t cookie, int *is_ours_p);

#endif
