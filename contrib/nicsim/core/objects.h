/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The objects that a kernel driver and a device would keep. They live in memory
 * that all processes share, so they name each other by index (0 is none), and
 * an address in them is one of the owning process.
 */

#ifndef NICSIM_OBJECTS_H_
#define NICSIM_OBJECTS_H_

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <stdint.h>

/* An object may use those of earlier kinds. */
typedef enum {
    KIND_CONTEXT,
    KIND_CHANNEL,
    KIND_UAR,
    KIND_PD,
    KIND_LAYOUT,
    KIND_MR,
    KIND_AH,
    KIND_CQ,
    KIND_TAG,
    KIND_SRQ,
    KIND_QP,
    KIND_COUNT
} kind_t;

#define MR_INDEX_BITS      18
#define QP_INDEX_BITS      17
#define MAX_LAYOUT_ENTRIES 64

typedef struct {
    uint64_t serial;     /* unique in the fabric; 0 in a free slot */
    uint64_t pinned;     /* bytes, charged to RLIMIT_MEMLOCK */
    uint32_t generation; /* of the slot; outlives the object */
    uint32_t index, prev, next;
    uint32_t context;
    uint32_t users;
    uint16_t process;
    uint8_t kind, device;
} object_t;

/* Room for what only one model knows about an object. */
#define MODEL_STATE(_bytes) _Alignas(8) char model[_bytes]

typedef struct ib_uverbs_qp_dest address_t;

/* A descriptor that delivers events. */
typedef struct {
    int user_fd;
    int read_fd; /* ours, to withdraw events */
    int write_fd;
} event_file_t;

typedef struct {
    uint64_t cookie;  /* the library's name for the object */
    uint64_t since;   /* when `pending` last stopped being empty */
    uint32_t pending; /* a bit for each enum ibv_event_type */
    uint32_t sent;
} event_source_t;

typedef struct {
    object_t object;
    int fd; /* a memfd, whose pages stand for the device's registers */
    bool is_ready;
    event_file_t async_file;
    event_source_t events;
    MODEL_STATE(8);
} context_t;

typedef struct {
    object_t object;
    event_file_t file;
} channel_t;

/* A page of device registers. */
typedef struct {
    object_t object;
    char *page; /* the model's own mapping */
    bool is_trapped;
    MODEL_STATE(192);
} uar_t;

typedef struct {
    uint64_t address, length;
    uint32_t key;
} layout_entry_t;

/* The ranges of other regions that an indirect region is made of. */
typedef struct {
    object_t object;
    uint32_t capacity, count;
    layout_entry_t entries[MAX_LAYOUT_ENTRIES];
} layout_t;

typedef struct {
    object_t object;
    uint32_t pd, key, access, layout;
    uint64_t iova, address, length;
    bool is_dmabuf; /* then `address` is in a mapping of the model's */
    bool is_disabled;
} mr_t;

typedef struct {
    object_t object;
    uint32_t pd;
    MODEL_STATE(24);
} ah_t;

typedef struct {
    object_t object;
    uint32_t size, entry_size, produced;
    uint32_t channel, notifications;
    bool ignores_overrun;
    event_source_t events;
    MODEL_STATE(64);
} cq_t;

/* A receive in the list of a tag-matching SRQ. */
typedef struct {
    object_t object;
    uint64_t tag, mask;
    layout_entry_t buffer;
    uint32_t next, handle;
    bool is_active;
} tag_t;

typedef struct {
    object_t object;
    uint32_t pd, size, max_sge;
    uint32_t tag_cq, max_tags; /* only for tag matching */
    MODEL_STATE(80);
} srq_t;

typedef struct {
    object_t object;
    uint32_t qpn, type, state;
    uint32_t pd, send_cq, recv_cq, srq, uar;
    uint32_t sq_size, rq_size, bytes;
    uint32_t send_psn;     /* of the first request that has not arrived whole */
    uint32_t psns_ahead;   /* sent from there on, in part or in vain */
    uint32_t expected_psn; /* by the responder */
    uint32_t cut_packets;  /* that it has of an unfinished request */
    uint32_t next_awake;
    uint32_t ece;     /* the options that it connected with */
    uint8_t lag_port; /* from 1, on a bond */
    bool is_ooo;      /* its creator allowed placement out of order */
    bool is_awake, signals_all;
    bool owes_last_wqe; /* IBV_EVENT_QP_LAST_WQE_REACHED */
    uint64_t failed_at;
    struct ibv_qp_cap cap; /* as the creator asked */
    struct ib_uverbs_modify_qp attr;
    event_source_t events;
    MODEL_STATE(1168);
} qp_t;

/* Returns a zeroed object, or NULL. A new context is its own `context`. */
void *object_create(kind_t kind, const context_t *context);

/* Returns the live object of that index, or NULL. */
void *object_find(kind_t kind, uint32_t index);

/* The same, but only among the objects of one context. */
void *object_lookup(kind_t kind, uint32_t index, const context_t *context);

/* Note that an object, if `index` names one, gained or lost a user. */
void object_use(kind_t kind, uint32_t index, int change);

bool object_is_local(const object_t *object);

/* Give the slot back, once the object holds on to nothing else. */
void object_free(object_t *object);

/* Oldest first. The body must not free `_var`. */
#define for_each_object(_type, _var, _kind, _process) \
    for (_type *_var        = object_find(_kind, (_process)->first[_kind]); \
         _var != NULL; _var = object_find(_kind, ((object_t *)_var)->next))

#endif
