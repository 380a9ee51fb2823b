/* SPDX-License-Identifier: BSD-3-Clause */

#include "tags.h"
#include "recv.h"
#include "responder.h"
#include "../core/memory.h"
#include "../core/qp.h"

#include <infiniband/tm_types.h>
#include <string.h>
#include <sys/param.h>

#define APP_TAG_MATCHING 1

enum {
    LIST_NOP,
    LIST_APPEND,
    LIST_REMOVE
};
enum {
    LIST_HAS_COUNT = 1 << 6,
    LIST_WANTS_CQE = 1 << 7
};

/* What a CQE tells, in its app_op field. */
enum {
    TOLD_MATCH          = 0x1,
    TOLD_DATA           = 0x2,
    TOLD_UNEXPECTED     = 0x3,
    TOLD_NO_TAG         = 0x4,
    TOLD_APPEND         = 0x5,
    TOLD_REMOVE         = 0x6,
    TOLD_NOP            = 0x7,
    TOLD_MATCH_AND_DATA = 0xa,
    TOLD_MATCH_TO_FETCH = 0xb, /* a rendezvous that is left to software */
    TOLD_ABANDONED      = 0xc
};

typedef struct {
    struct mlx5_wqe_ctrl_seg ctrl;
    struct mlx5_wqe_tm_seg list;
    struct mlx5_wqe_data_seg buffer; /* only to append */
} list_wqe_t;

typedef struct {
    struct ibv_tmh tag;
    struct ibv_rvh rendezvous;
} header_t;

/* A message that has met its receive. */
typedef struct {
    qp_t *sender, *qp;
    cqe_t *cqe;
    uint8_t opcode;
    header_t header;
    uint32_t *link; /* to the entry */
    span_t buffer;
} match_t;

bool tags_are_supported(const config_t *config)
{
    return config->tm && config->srq && (config->link == LINK_IB);
}

static void unlink_tag(uint32_t *link)
{
    tag_t *tag = &fabric->tags[*link];

    *link = tag->next;
    object_free(&tag->object);
}

void tags_release(srq_t *srq)
{
    while (mlx5_srq(srq)->first_tag != 0) {
        unlink_tag(&mlx5_srq(srq)->first_tag);
    }
}

/* The link to that entry, or the last link, which is 0. */
static uint32_t *find_handle(srq_t *srq, uint32_t handle)
{
    uint32_t *link = &mlx5_srq(srq)->first_tag;

    while ((*link != 0) && (fabric->tags[*link].handle != handle)) {
        link = &fabric->tags[*link].next;
    }
    return link;
}

/* A WQE names the handle of the entry to come after its own. */
static outcome_t append(qp_t *qp, srq_t *srq, const wqe_t *wqe)
{
    const list_wqe_t *in = (const void *)wqe->bytes;
    mlx5_srq_t *state    = mlx5_srq(srq);
    uint32_t *link       = find_handle(srq, state->next_handle);
    tag_t *tag;

    if (wqe->size < sizeof(*in)) {
        return wqe_reject(qp, wqe, "wqe-size", "appends a tag with no buffer");
    } else if ((*link != 0) || (be16toh(in->list.index) > srq->max_tags) ||
               (be16toh(in->list.index) == state->next_handle)) {
        return wqe_reject(qp, wqe, "tag-list",
                          "uses an entry that is in the list, or past its end");
    }

    tag = object_create(KIND_TAG, &fabric->contexts[srq->object.context]);
    if (tag == NULL) {
        return SYNDROME(LOCAL_QP_OP);
    }

    tag->tag    = in->list.append_tag;
    tag->mask   = in->list.append_mask;
    tag->handle = state->next_handle;
    if (in->buffer.lkey != htobe32(MLX5_INVALID_LKEY)) {
        tag->buffer = (layout_entry_t){be64toh(in->buffer.addr),
                                       be32toh(in->buffer.byte_count),
                                       be32toh(in->buffer.lkey)};
    }

    *link              = tag->object.index;
    state->next_handle = be16toh(in->list.index);
    return SUCCESS;
}

/*
 * A new entry could take a message from under an earlier one that software has
 * not seen yet. So it waits until software has counted them all.
 */
static void activate_if_in_step(const mlx5_srq_t *state)
{
    for (uint32_t index = state->first_tag;
         (index != 0) && (state->software_count == state->unexpected_count);
         index = fabric->tags[index].next) {
        fabric->tags[index].is_active = true;
    }
}

outcome_t tags_execute(qp_t *qp, const wqe_t *wqe)
{
    const struct mlx5_wqe_tm_seg *list =
            &((const list_wqe_t *)wqe->bytes)->list;
    srq_t *srq = object_find(KIND_SRQ, qp->srq);
    cqe_t cqe  = {.fields = {.app = APP_TAG_MATCHING, .app_op = TOLD_NOP}};
    outcome_t outcome = SUCCESS;
    bool succeeded    = true;
    uint32_t *link;

    if ((srq == NULL) || (srq->tag_cq == 0) ||
        ((list->opcode >> 4) > LIST_REMOVE)) {
        return wqe_reject(qp, wqe, "wqe-opcode",
                          "is no operation on a tag list");
    } else if (wqe->size < offsetof(list_wqe_t, buffer)) {
        return wqe_reject(qp, wqe, "wqe-size", "is too short for its opcode");
    }

    if ((list->opcode >> 4) == LIST_APPEND) {
        cqe.fields.app_op = TOLD_APPEND;
        outcome           = append(qp, srq, wqe);
    } else if ((list->opcode >> 4) == LIST_REMOVE) {
        cqe.fields.app_op = TOLD_REMOVE;
        link              = find_handle(srq, be16toh(list->index));
        succeeded         = (*link != 0);
        if (succeeded) {
            unlink_tag(link);
        }
    }

    if (list->flags & LIST_HAS_COUNT) {
        mlx5_srq(srq)->software_count = be16toh(list->sw_cnt);
    }
    activate_if_in_step(mlx5_srq(srq));

    if ((outcome == SUCCESS) && (list->flags & LIST_WANTS_CQE)) {
        cqe.fields.tm_cqe.success = succeeded ? htobe32(MLX5_TMC_SUCCESS) : 0;
        cqe.fields.tm_cqe.hw_phase_cnt =
                htobe16(mlx5_srq(srq)->unexpected_count);
        cq_push(recv_cq(qp), qp, &cqe, MLX5_CQE_NO_PACKET);
    }
    return outcome;
}

static uint32_t *find_match(srq_t *srq, uint64_t value)
{
    uint32_t *link = &mlx5_srq(srq)->first_tag;

    for (; *link != 0; link = &fabric->tags[*link].next) {
        const tag_t *tag = &fabric->tags[*link];

        if (tag->is_active && !((tag->tag ^ value) & tag->mask)) {
            break;
        }
    }
    return link;
}

static void tell(const match_t *match, uint8_t what, uint64_t length)
{
    cqe_t cqe = *match->cqe;

    cqe.fields.app_op   = what;
    cqe.fields.app_info = htobe16(fabric->tags[*match->link].handle);
    cqe.fields.byte_cnt = htobe32(length);
    if (what == TOLD_DATA) {
        memset(&cqe.fields.tmh, 0, sizeof(cqe.fields.tmh));
    }

    cq_push(recv_cq(match->qp), match->qp, &cqe,
            (what == TOLD_MATCH) ? MLX5_CQE_NO_PACKET : match->opcode);
    if (what != TOLD_MATCH) {
        ++COUNTERS(match->qp)->tags_matched;
        unlink_tag(match->link);
    }
}

/* Place a message, or its end, in the entry's buffer or in the CQE. */
static outcome_t place(match_t *match, const span_t *data, uint8_t what)
{
    if (data->length > match->buffer.length) {
        return recv_refuse(match->qp, SYNDROME(LOCAL_LENGTH));
    }

    /* The header takes the place where 32 bytes or fewer would go. */
    if ((mlx5_qp(match->qp)->flags & MLX5_QP_FLAG_SCATTER_CQE) &&
        (recv_cq(match->qp)->entry_size == sizeof(cqe_t)) &&
        (data->length > 0) && (data->length <= sizeof(match->cqe->data))) {
        match->cqe->fields.op_own |= MLX5_INLINE_SCATTER_64;
        span_wrap(&match->buffer, match->cqe->data, data->length);
    }

    if (dma_copy(&match->buffer, data) != DMA_OK) {
        return recv_refuse(match->qp, SYNDROME(LOCAL_PROT));
    }

    if (what == TOLD_DATA) {
        tell(match, TOLD_MATCH, 0);
    }
    tell(match, what, data->length);
    return SUCCESS;
}

static outcome_t place_eager(match_t *match, const span_t *message)
{
    span_t data = *message;

    span_skip(&data, sizeof(match->header.tag));
    return place(match, &data,
                 (message->length > qp_mtu(match->qp)) ? TOLD_DATA :
                                                         TOLD_MATCH_AND_DATA);
}

/*
 * The device reads the data, and says so, on a QP that software cannot send on.
 */
static outcome_t fetch_rendezvous(match_t *match, const span_t *message)
{
    const struct ibv_rvh *from = &match->header.rendezvous;
    cqe_t cqe = {.fields = {.app = APP_TAG_MATCHING, .app_op = TOLD_NO_TAG}};
    span_t data;

    if ((match->qp->sq_size != 0) || (match->qp->state != IBV_QPS_RTS) ||
        (message->length < sizeof(match->header)) ||
        (message->length > MAX_RENDEZVOUS_HEADER) ||
        (be32toh(from->len) > match->buffer.length)) {
        return place(match, message, TOLD_MATCH_TO_FETCH);
    } else if (!recv_is_ready(match->sender)) {
        return WAIT_FOR_RECEIVE;
    }

    tell(match, TOLD_MATCH, 0);
    if (!responder_translate(match->sender, be32toh(from->rkey),
                             be64toh(from->va), be32toh(from->len),
                             IBV_ACCESS_REMOTE_READ, &data) ||
        (dma_copy(&match->buffer, &data) != DMA_OK)) {
        tell(match, TOLD_ABANDONED, 0);
        qp_fail_with_event(match->qp, IBV_EVENT_QP_FATAL);
        qp_fail_with_event(match->sender, IBV_EVENT_QP_ACCESS_ERR);
        return SUCCESS;
    }

    COUNTERS(match->qp)->bytes += data.length;
    tell(match, TOLD_DATA, data.length);

    match->header.tag.opcode = IBV_TMH_FIN;
    span_wrap(&data, &match->header, sizeof(match->header));
    recv_deliver(match->sender, &cqe, MLX5_CQE_RESP_SEND, &data);
    return SUCCESS;
}

outcome_t tags_deliver(qp_t *sender, qp_t *qp, cqe_t *cqe, uint8_t opcode,
                       const span_t *message)
{
    match_t match = {.sender = sender, .qp = qp, .cqe = cqe, .opcode = opcode};
    const struct ibv_tmh *header = &match.header.tag;
    srq_t *srq                   = &fabric->srqs[qp->srq];
    const layout_entry_t *buffer;
    outcome_t outcome;

    if (!dma_gather(&match.header, sizeof(match.header), message)) {
        return SYNDROME(LOCAL_PROT);
    }

    cqe->fields.app    = APP_TAG_MATCHING;
    cqe->fields.app_op = TOLD_NO_TAG;
    if ((message->length < sizeof(*header)) ||
        ((header->opcode != IBV_TMH_EAGER) &&
         (header->opcode != IBV_TMH_RNDV))) {
        return recv_deliver(qp, cqe, opcode, message);
    }

    cqe->fields.tmh = *header;
    match.link      = find_match(srq, header->tag);
    if (*match.link == 0) {
        cqe->fields.app_op = TOLD_UNEXPECTED;
        outcome            = recv_deliver(qp, cqe, opcode, message);
        mlx5_srq(srq)->unexpected_count += (outcome == SUCCESS);
        COUNTERS(qp)->tags_unexpected += (outcome == SUCCESS);
        return outcome;
    }

    buffer = &fabric->tags[*match.link].buffer;
    span_init(&match.buffer, &qp->object);
    if (!mr_translate(&match.buffer, srq->pd, buffer->key, buffer->address,
                      buffer->length, IBV_ACCESS_LOCAL_WRITE)) {
        return recv_refuse(qp, SYNDROME(LOCAL_PROT));
    }
    return (header->opcode == IBV_TMH_EAGER) ?
                   place_eager(&match, message) :
                   fetch_rendezvous(&match, message);
}
