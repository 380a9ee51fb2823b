/* SPDX-License-Identifier: BSD-3-Clause */

/* What the files of tag matching share. */

#ifndef UCT_MONARCH_RC_TAG_TYPES_H_
#define UCT_MONARCH_RC_TAG_TYPES_H_

#include "rc/conn/gate.h"

#include <infiniband/tm_types.h>
#include <ucs/datastruct/khash.h>

#define UCT_MONARCH_RC_TAG_HEADER sizeof(struct ibv_tmh)

/* A rendezvous that was sent, by its queue pair's number and its own id. */
KHASH_MAP_INIT_INT64(uct_monarch_rc_rndv, uct_monarch_rc_op_t *)

/* The addresses of the buffers that receives have been posted for. */
KHASH_SET_INIT_INT64(uct_monarch_rc_posted)

/* A receive in the NIC's list. */
typedef struct uct_monarch_rc_tag {
    struct uct_monarch_rc_tag *next; /* while it is free */
    uct_tag_context_t *context;      /* NULL once the user has no interest */
    void *buffer;
    size_t length;
    void *bounce; /* stands in for a buffer that a message could overrun */
    uint32_t handle;
    struct ibv_wc_tm_info match; /* until it matches, the tag that was posted */
    uint8_t is_host;             /* the CPU can write to `buffer` */
    uint8_t is_matched;
    uint8_t is_fetched; /* the match was announced before the data */
    uint8_t is_over;    /* completed, or removed */
    uint8_t was_canceled;
    uint8_t is_removing; /* the NIC has yet to answer */
} uct_monarch_rc_tag_t;

/* What a completion of the tag-matching SRQ says. */
typedef struct {
    void *owner; /* a message, or a uct_monarch_rc_tag_t */
    enum ibv_wc_status status;
    enum ibv_wc_opcode opcode;
    unsigned flags;
    uint32_t qpn;
    uint32_t word;
    uint32_t length;
    uint32_t vendor_code;
} uct_monarch_rc_tag_event_t;

/* A connection's part. It follows the path's send queue. */
typedef struct {
    uint32_t rndv_id;
    uint32_t sent_imm; /* the high half of the last immediate value */
    uint32_t received_imm;
} uct_monarch_rc_tag_conn_t;

struct uct_monarch_rc_tags {
    uct_iface_ops_t plain;
    const uct_monarch_rc_path_t *plain_path;
    uct_monarch_rc_path_t path;
    struct ibv_cq_ex *cq;
    khash_t(uct_monarch_rc_rndv) rendezvous;
    khash_t(uct_monarch_rc_posted) buffers;
    size_t max_rndv_header;
    int is_traced;

    uct_tag_unexp_eager_cb_t eager_cb;
    void *eager_arg;
    uct_tag_unexp_rndv_cb_t rndv_cb;
    void *rndv_arg;

    uint32_t
            unexpected; /* messages that the user has had the chance to match */
    uint32_t reported;  /* as the NIC last heard it */
    int is_syncing;
    unsigned free_ops; /* of the list's queue, less one for each removal */
    int has_event;     /* polled by an arm */
    uct_monarch_rc_tag_event_t event;
    int has_given_up; /* on a failed device, since the last cancel */

    unsigned size;
    uct_monarch_rc_tag_t *free;
    uct_monarch_rc_tag_t list[];
};

static inline uct_monarch_rc_tag_conn_t *
uct_monarch_rc_tag_conn(const uct_monarch_rc_conn_t *conn)
{
    return UCS_PTR_BYTE_OFFSET(
            &conn->txq,
            uct_monarch_rc_conn_iface(conn)->tags->plain_path->txq_size);
}

/* send.c */

void uct_monarch_rc_tags_set_send_ops(uct_iface_ops_t *ops);

/* The peer has fetched the data of a rendezvous, or never will. */
void uct_monarch_rc_rndv_finish(uct_monarch_rc_conn_t *conn, uint32_t id);

/* Ends the rendezvous of a connection that has stopped. */
void uct_monarch_rc_rndv_purge(uct_monarch_rc_conn_t *conn);

/* Tells the sender of a rendezvous that the NIC did not fetch it. */
void uct_monarch_rc_rndv_decline(uct_monarch_rc_conn_t *conn, uint32_t id);

/* list.c */

ucs_status_t uct_monarch_rc_tag_recv(uct_iface_h iface, uct_tag_t tag,
                                     uct_tag_t mask, const uct_iov_t *iov,
                                     size_t iovcnt, uct_tag_context_t *context);

ucs_status_t uct_monarch_rc_tag_cancel(uct_iface_h iface,
                                       uct_tag_context_t *context, int force);

/* The NIC has carried out an operation on the list. */
void uct_monarch_rc_tags_answered(uct_monarch_rc_iface_t *iface,
                                  const uct_monarch_rc_tag_event_t *event);

/* The user has seen another unexpected message. */
void uct_monarch_rc_tags_count(uct_monarch_rc_iface_t *iface);

/* The NIC has no more to say of a receive's message. */
void uct_monarch_rc_tag_retire(uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_tag_t *tag);

/* Ends the user's part in a receive. Returns its context, if it had one. */
uct_tag_context_t *uct_monarch_rc_tag_disown(uct_monarch_rc_tags_t *tags,
                                             uct_monarch_rc_tag_t *tag);

/* Takes back the buffer that stood in for a receive's, if any. */
void uct_monarch_rc_tag_put_bounce(uct_monarch_rc_iface_t *iface, void *bounce);

/* Ends the receives that await a failed device, once its CQ is empty. */
unsigned uct_monarch_rc_tags_give_up(uct_monarch_rc_iface_t *iface);

/* poll.c: these take the place of the path's. */

unsigned uct_monarch_rc_tags_post_receives(uct_monarch_rc_iface_t *iface,
                                           uct_monarch_rc_qp_t *qp,
                                           unsigned count);

int uct_monarch_rc_tags_detach_rx(uct_monarch_rc_iface_t *iface,
                                  uct_monarch_rc_qp_t *qp);
unsigned uct_monarch_rc_tags_progress(uct_iface_h iface);

ucs_status_t uct_monarch_rc_tags_arm(uct_monarch_rc_iface_t *iface,
                                     int all_sends, int receives);

#endif
