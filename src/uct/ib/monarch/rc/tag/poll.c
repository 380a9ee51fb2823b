/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Receiving from a tag-matching SRQ, through the extended calls on both paths.
 */

#include "rc/conn/credits.h"
#include "rc/tag/types.h"
#include "rc/uct/progress.h"

#include <inttypes.h>

#define UCT_MONARCH_RC_TAG_FLAGS (IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID)

static struct ibv_tmh *uct_monarch_rc_header_of(void *message)
{
    return (struct ibv_tmh *)message - 1;
}

unsigned uct_monarch_rc_tags_post_receives(uct_monarch_rc_iface_t *iface,
                                           uct_monarch_rc_qp_t *qp,
                                           unsigned count)
{
    unsigned posted;
    void *message;

    for (posted = 0; posted < count; ++posted) {
        message = uct_monarch_receiver_get(&iface->super.receiver);
        if ((message == NULL) ||
            !uct_monarch_rc_post_receive(iface, NULL, message)) {
            break;
        }
    }

    return posted;
}

/*
 * One at a time: the provider frees a receive's handle as it reads its match.
 */
static int uct_monarch_rc_tags_collect(uct_monarch_rc_tags_t *tags)
{
    uct_monarch_rc_tag_event_t *event = &tags->event;
    struct ibv_poll_cq_attr attr      = {0};
    struct ibv_cq_ex *cq              = tags->cq;
    uct_monarch_rc_tag_t *tag;

    if (tags->has_event || (ibv_start_poll(cq, &attr) != 0)) {
        return tags->has_event;
    }

    *event = (uct_monarch_rc_tag_event_t){.owner = (void *)(uintptr_t)cq->wr_id,
                                          .status = cq->status,
                                          .opcode = IBV_WC_RECV,
                                          .qpn    = ibv_wc_read_qp_num(cq)};
    if ((cq->status == IBV_WC_SUCCESS) || (cq->status == IBV_WC_TM_ERR) ||
        (cq->status == IBV_WC_TM_RNDV_INCOMPLETE)) {
        event->opcode = ibv_wc_read_opcode(cq);
        event->flags  = ibv_wc_read_wc_flags(cq);
        event->length = ibv_wc_read_byte_len(cq);
        event->word   = (event->flags & IBV_WC_WITH_IMM) ?
                                le32toh(ibv_wc_read_imm_data(cq)) :
                                0;
    } else {
        event->vendor_code = ibv_wc_read_vendor_err(cq);
    }

    tag = event->owner;
    if ((event->flags & IBV_WC_TM_MATCH) && !tag->is_matched) {
        tag->is_matched = 1;
        ibv_wc_read_tm_info(cq, &tag->match);
    }

    ibv_end_poll(cq);
    tags->has_event = 1;
    return 1;
}

/* Sees to the credits that a word carries. Returns whether to go on. */
static int uct_monarch_rc_tags_heed(uct_monarch_rc_iface_t *iface,
                                    const uct_monarch_rc_tag_event_t *event,
                                    size_t length)
{
    return (event->word < UCT_AM_ID_MAX) ||
           uct_monarch_rc_credits_receive(iface, event->qpn, event->word,
                                          length);
}

static unsigned uct_monarch_rc_event_id(const uct_monarch_rc_tag_event_t *event)
{
    return event->word & UCT_MONARCH_RC_WORD_ID_MASK;
}

static uint64_t
uct_monarch_rc_event_imm(const uct_monarch_rc_tag_event_t *event,
                         const uct_monarch_rc_conn_t *conn, uint32_t low)
{
    int is_wide =
            (uct_monarch_rc_event_id(event) == UCT_MONARCH_RC_TAG_EAGER_WIDE);

    return low | ((is_wide && (conn != NULL)) ?
                          ((uint64_t)uct_monarch_rc_tag_conn(conn)->received_imm
                           << 32) :
                          0);
}

/* Returns the data if the user has to copy it, as it does to a GPU's memory. */
static void *
uct_monarch_rc_tag_place(const uct_monarch_rc_tag_t *tag, size_t length)
{
    if ((tag->bounce == NULL) || !tag->is_host) {
        return tag->bounce;
    }

    memcpy(tag->buffer, tag->bounce, length);
    return NULL;
}

static void uct_monarch_rc_tag_complete(const uct_monarch_rc_tag_event_t *event,
                                        const uct_monarch_rc_conn_t *conn,
                                        const uct_monarch_rc_tag_t *tag)
{
    uct_tag_context_t *context = tag->context;
    unsigned id                = uct_monarch_rc_event_id(event);
    int is_eager               = (id == UCT_MONARCH_RC_TAG_EAGER) ||
                   (id == UCT_MONARCH_RC_TAG_EAGER_WIDE);

    if (event->status != IBV_WC_SUCCESS) {
        /* A rendezvous was too long to begin, or its sender has gone. */
        context->completed_cb(context, tag->match.tag, 0, 0, NULL,
                              tag->is_fetched ? UCS_ERR_CONNECTION_RESET :
                                                UCS_ERR_MESSAGE_TRUNCATED);
    } else if (id == UCT_MONARCH_RC_TAG_REQUEST) {
        context->rndv_cb(context, tag->match.tag,
                         tag->bounce ? tag->bounce : tag->buffer, event->length,
                         UCS_OK, tag->bounce ? UCT_TAG_RECV_CB_INLINE_DATA : 0);
    } else if (event->length > tag->length) {
        context->completed_cb(context, tag->match.tag, 0, event->length, NULL,
                              UCS_ERR_MESSAGE_TRUNCATED);
    } else {
        context->completed_cb(
                context, tag->match.tag,
                is_eager ?
                        uct_monarch_rc_event_imm(event, conn, tag->match.priv) :
                        0,
                event->length, uct_monarch_rc_tag_place(tag, event->length),
                UCS_OK);
    }
}

static void uct_monarch_rc_tags_matched(uct_monarch_rc_iface_t *iface,
                                        const uct_monarch_rc_tag_event_t *event,
                                        uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_tag_t *tag = event->owner;
    uct_monarch_rc_tag_t ended;

    if ((event->flags & IBV_WC_TM_MATCH) && !tag->is_fetched &&
        (tag->context != NULL)) {
        tag->context->tag_consumed_cb(tag->context);
    }

    if (!(event->flags & IBV_WC_TM_DATA_VALID)) {
        tag->is_fetched = 1;
        return;
    }

    if (event->status == IBV_WC_SUCCESS) {
        uct_monarch_rc_tags_heed(iface, event, event->length);
    } else if ((conn != NULL) && !uct_monarch_conn_has_stopped(&conn->super) &&
               !tag->is_fetched) {
        uct_monarch_rc_rndv_decline(conn, tag->match.priv);
    }

    /* The callback may post a receive in this one's place. */
    ended       = *tag;
    tag->bounce = NULL;
    uct_monarch_rc_tag_retire(iface, tag);
    if (ended.context != NULL) {
        uct_monarch_rc_tag_complete(event, conn, &ended);
    }

    uct_monarch_rc_tag_put_bounce(iface, ended.bounce);
}

static void
uct_monarch_rc_unexpected_rndv(uct_monarch_rc_tags_t *tags, uct_tag_t tag,
                               const struct ibv_rvh *source, size_t length)
{
    uint64_t address             = be64toh(source->va);
    uint64_t epoch               = address & UCT_MONARCH_EPOCH_MASK;
    uct_monarch_packed_key_t key = {htole64(epoch | be32toh(source->rkey))};

    tags->rndv_cb(tags->rndv_arg, 0, tag, source + 1, length - sizeof(*source),
                  address - epoch, be32toh(source->len), &key);
}

/* Returns whether the user keeps the buffer. */
static int uct_monarch_rc_unexpected(uct_monarch_rc_iface_t *iface,
                                     const uct_monarch_rc_tag_event_t *event,
                                     const uct_monarch_rc_conn_t *conn,
                                     size_t length)
{
    const struct ibv_tmh *header = uct_monarch_rc_header_of(event->owner);
    uct_monarch_rc_tags_t *tags  = iface->tags;
    uct_tag_t tag                = be64toh(header->tag);
    void *context                = NULL;

    if (iface->super.destroy != NULL) {
        return 0;
    }

    if ((tags->eager_cb == NULL) || (tags->rndv_cb == NULL)) {
        uct_monarch_rc_drop(iface, event->qpn, "it has a tag, but no handler");
    } else if (header->opcode == IBV_TMH_RNDV) {
        if (length < sizeof(struct ibv_rvh)) {
            uct_monarch_rc_drop(iface, event->qpn, "its length is impossible");
        } else {
            uct_monarch_rc_unexpected_rndv(tags, tag, event->owner, length);
        }
    } else if (uct_monarch_rc_event_id(event) == UCT_MONARCH_RC_TAG_REQUEST) {
        tags->rndv_cb(tags->rndv_arg, 0, tag, event->owner, length, 0, 0, NULL);
    } else {
        return tags->eager_cb(
                       tags->eager_arg, event->owner, length,
                       iface->super.receiver.flags | UCT_CB_PARAM_FLAG_FIRST,
                       tag,
                       uct_monarch_rc_event_imm(event, conn,
                                                be32toh(header->app_ctx)),
                       &context) == UCS_INPROGRESS;
    }

    return 0;
}

/* Returns whether the user keeps the buffer. */
static int uct_monarch_rc_tags_buffered(uct_monarch_rc_iface_t *iface,
                                        const uct_monarch_rc_tag_event_t *event,
                                        uct_monarch_rc_conn_t *conn)
{
    const struct ibv_tmh *header = uct_monarch_rc_header_of(event->owner);
    size_t length = event->length - ucs_min(event->length, sizeof(*header));
    int is_kept   = 0;

    if (event->status != IBV_WC_SUCCESS) {
        uct_monarch_rc_receive_failed(iface, event->qpn, event->status,
                                      event->vendor_code);
    } else if (event->opcode == IBV_WC_TM_RECV) {
        is_kept = uct_monarch_rc_tags_heed(iface, event, length) &&
                  uct_monarch_rc_unexpected(iface, event, conn, length);
        uct_monarch_rc_tags_count(iface);
    } else if (event->length < offsetof(struct ibv_tmh, tag)) {
        uct_monarch_rc_drop(iface, event->qpn, "its length is impossible");
    } else if (header->opcode == IBV_TMH_FIN) {
        if (conn != NULL) {
            uct_monarch_rc_rndv_finish(conn, be32toh(header->app_ctx));
        }
    } else if (!uct_monarch_rc_tags_heed(iface, event, length)) {
        return 0;
    } else if (header->app_ctx == 0) {
        is_kept = uct_monarch_receiver_deliver(
                &iface->super.receiver,
                &iface->super.receiver.handlers[uct_monarch_rc_event_id(event)],
                event->owner, length);
    } else if (conn != NULL) {
        uct_monarch_rc_tag_conn(conn)->received_imm = be32toh(header->app_ctx);
    }

    return is_kept;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_tags_handle(uct_monarch_rc_iface_t *iface,
                           const uct_monarch_rc_tag_event_t *event)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_find(iface, event->qpn);
    void *message               = event->owner;

    if (event->flags & UCT_MONARCH_RC_TAG_FLAGS) {
        uct_monarch_rc_tags_matched(iface, event, conn);
    } else if ((event->opcode == IBV_WC_TM_ADD) ||
               (event->opcode == IBV_WC_TM_DEL) ||
               (event->opcode == IBV_WC_TM_SYNC)) {
        uct_monarch_rc_tags_answered(iface, event);
    } else if ((event->status == IBV_WC_SUCCESS) || (conn != NULL)) {
        if (uct_monarch_rc_tags_buffered(iface, event, conn)) {
            message = uct_monarch_receiver_replace(&iface->super.receiver,
                                                   message);
        }

        iface->rx.posted -= !uct_monarch_rc_post_receive(iface, NULL, message);
    } else {
        /* The provider's own queue pair, behind the list, has failed. */
        uct_monarch_iface_break(&iface->super);
    }
}

static void uct_monarch_rc_tags_log(const uct_monarch_rc_iface_t *iface,
                                    const uct_monarch_rc_tag_event_t *event)
{
    const uct_monarch_rc_tag_t *tag = event->owner;
    int is_expected                 = event->flags & IBV_WC_TM_DATA_VALID;

    if ((event->status == IBV_WC_SUCCESS) &&
        (is_expected || ((event->opcode == IBV_WC_TM_RECV) &&
                         !(event->flags & IBV_WC_TM_MATCH)))) {
        uct_monarch_trace_data(
                "%s: iface %p RX %s tag 0x%" PRIx64 " len %zu",
                iface->super.port.name, (const void *)iface,
                is_expected ? "expected" : "unexpected",
                is_expected ?
                        tag->match.tag :
                        be64toh(uct_monarch_rc_header_of(event->owner)->tag),
                event->length - (is_expected ? 0 : UCT_MONARCH_RC_TAG_HEADER));
    }
}

static unsigned uct_monarch_rc_tags_poll_rx(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_tags_t *tags = iface->tags;
    unsigned count              = 0;

    while ((count < iface->settings.rx_max_poll) &&
           (iface->super.destroy == NULL) &&
           uct_monarch_rc_tags_collect(tags)) {
        if (ucs_unlikely(tags->is_traced)) {
            uct_monarch_rc_tags_log(iface, &tags->event);
        }

        uct_monarch_rc_tags_handle(iface, &tags->event);
        tags->has_event = 0;
        ++count;
    }

    return count;
}

/* The provider would drop the completions of a queue pair as it destroys it. */
int uct_monarch_rc_tags_detach_rx(uct_monarch_rc_iface_t *iface,
                                  uct_monarch_rc_qp_t *qp)
{
    unsigned count, total = 0;

    if (uct_monarch_iface_is_borrowed(&iface->super) ||
        !uct_monarch_iface_may_receive(&iface->super)) {
        return !uct_monarch_rc_tags_collect(iface->tags);
    }

    do {
        count = uct_monarch_rc_tags_poll_rx(iface);
        total += count;
    } while ((count > 0) && (total < iface->rx.cq_size));

    return 1;
}

static int uct_monarch_rc_tags_are_stranded(const uct_monarch_rc_iface_t *iface)
{
    return uct_monarch_iface_is_broken(&iface->super) &&
           !iface->tags->has_given_up;
}

unsigned uct_monarch_rc_tags_progress(uct_iface_h tl_iface)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    unsigned count                = 0;

    uct_monarch_rc_end_burst(iface);
    if (!uct_monarch_iface_try_enter(&iface->super)) {
        return 0;
    }

    if (uct_monarch_iface_may_receive(&iface->super)) {
        count = uct_monarch_rc_tags_poll_rx(iface);
        if ((count == 0) && uct_monarch_rc_tags_are_stranded(iface)) {
            count = uct_monarch_rc_tags_give_up(iface);
        }
    }

    return uct_monarch_rc_progress_end(iface,
                                       count + iface->path->poll_tx(iface));
}

/* A rendezvous completes by a receive, so a sender sleeps on those too. */
ucs_status_t uct_monarch_rc_tags_arm(uct_monarch_rc_iface_t *iface,
                                     int all_sends, int receives)
{
    uct_monarch_rc_tags_t *tags = iface->tags;
    ucs_status_t status         = tags->plain_path->arm(iface, all_sends, 0);

    if ((status != UCS_OK) ||
        !(receives || (all_sends && (kh_size(&tags->rendezvous) > 0)))) {
        return status;
    }

    ibv_req_notify_cq(iface->rx.cq, 0);
    return (uct_monarch_rc_tags_collect(tags) ||
            uct_monarch_rc_tags_are_stranded(iface)) ?
                   UCS_ERR_BUSY :
                   UCS_OK;
}
