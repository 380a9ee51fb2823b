/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The NIC's list of tagged receives. A new entry matches nothing until the NIC
 * hears that the user has seen every unexpected message, since one of those may
 * be the one that it is meant for.
 */

#include "base/copy.h"
#include "device/error.h"
#include "rc/tag/types.h"

/* The NIC compares 16 bits of the count. */
#define UCT_MONARCH_RC_TAG_MAX_LAG 0x2000

static int uct_monarch_rc_tags_operate(uct_monarch_rc_iface_t *iface,
                                       struct ibv_ops_wr *wr)
{
    struct ibv_ops_wr *bad;
    int error;

    wr->flags             = IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC;
    wr->tm.unexpected_cnt = iface->tags->unexpected;
    error                 = ibv_post_srq_ops(iface->rx.srq, wr, &bad);
    if (error == 0) {
        iface->tags->reported = iface->tags->unexpected;
    }

    return error;
}

static void uct_monarch_rc_tags_sync(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_tags_t *tags = iface->tags;
    struct ibv_ops_wr wr        = {.opcode = IBV_WR_TAG_SYNC};

    if (!tags->is_syncing && (tags->reported != tags->unexpected)) {
        tags->is_syncing = !uct_monarch_rc_tags_operate(iface, &wr);
    }
}

void uct_monarch_rc_tags_count(uct_monarch_rc_iface_t *iface)
{
    if (++iface->tags->unexpected - iface->tags->reported >=
        UCT_MONARCH_RC_TAG_MAX_LAG) {
        uct_monarch_rc_tags_sync(iface);
    }
}

void uct_monarch_rc_tag_put_bounce(uct_monarch_rc_iface_t *iface, void *bounce)
{
    if (bounce != NULL) {
        uct_monarch_pool_put(
                uct_monarch_receiver_buffer(&iface->super.receiver, bounce));
    }
}

static void uct_monarch_rc_tag_free(uct_monarch_rc_iface_t *iface,
                                    uct_monarch_rc_tag_t *tag)
{
    uct_monarch_rc_tag_put_bounce(iface, tag->bounce);
    tag->next         = iface->tags->free;
    iface->tags->free = tag;
}

/* A buffer takes one receive at a time. */
static ucs_status_t uct_monarch_rc_tag_claim(uct_monarch_rc_tags_t *tags,
                                             const void *buffer, size_t length)
{
    int result;

    if (length == 0) {
        return UCS_OK;
    }

    kh_put(uct_monarch_rc_posted, &tags->buffers, (uintptr_t)buffer, &result);
    return (result == UCS_KH_PUT_KEY_PRESENT) ? UCS_ERR_ALREADY_EXISTS :
           (result == UCS_KH_PUT_FAILED)      ? UCS_ERR_NO_RESOURCE :
                                                UCS_OK;
}

uct_tag_context_t *uct_monarch_rc_tag_disown(uct_monarch_rc_tags_t *tags,
                                             uct_monarch_rc_tag_t *tag)
{
    uct_tag_context_t *context = tag->context;

    if ((context != NULL) && (tag->length > 0)) {
        kh_del(uct_monarch_rc_posted, &tags->buffers,
               kh_get(uct_monarch_rc_posted, &tags->buffers,
                      (uintptr_t)tag->buffer));
    }

    tag->context = NULL;
    return context;
}

void uct_monarch_rc_tag_retire(uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_tag_t *tag)
{
    uct_monarch_rc_tag_disown(iface->tags, tag);
    tag->is_over = 1;
    if (!tag->is_removing) {
        iface->tags->free_ops += !tag->was_canceled;
        uct_monarch_rc_tag_free(iface, tag);
    }
}

/* A message that overran its buffer would break the connection. */
static ucs_status_t
uct_monarch_rc_tag_aim(uct_monarch_rc_iface_t *iface, uct_monarch_rc_tag_t *tag,
                       const uct_iov_t *iov, struct ibv_sge *sge)
{
    uct_monarch_receiver_t *receiver = &iface->super.receiver;
    size_t eager = uct_monarch_rc_iface_receive_size(iface) -
                   UCT_MONARCH_RC_TAG_HEADER;
    const uct_monarch_memh_t *memh;

    if (tag->length >= eager) {
        memh = iov->memh;
        *sge = (struct ibv_sge){uct_monarch_local_address(memh, tag->buffer),
                                tag->length, memh->lkey};
        return UCS_OK;
    }

    memh         = (tag->length > 0) ? iov->memh : NULL;
    tag->is_host = (memh != NULL) && memh->is_host;
    tag->bounce  = uct_monarch_receiver_get(receiver);
    if (tag->bounce == NULL) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    *sge = (struct ibv_sge){
            (uintptr_t)tag->bounce, eager,
            uct_monarch_receiver_buffer(receiver, tag->bounce)->lkey};
    return UCS_OK;
}

ucs_status_t uct_monarch_rc_tag_recv(uct_iface_h tl_iface, uct_tag_t value,
                                     uct_tag_t mask, const uct_iov_t *iov,
                                     size_t iovcnt, uct_tag_context_t *context)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    uct_monarch_rc_tags_t *tags   = iface->tags;
    uct_monarch_rc_tag_t *tag     = tags->free;
    size_t length                 = uct_monarch_iov_length(iov, iovcnt);
    void *buffer                  = (iovcnt > 0) ? iov->buffer : NULL;
    ucs_status_t status;
    struct ibv_sge sge;
    struct ibv_ops_wr wr = {
            .opcode = IBV_WR_TAG_ADD,
            .tm.add = {(uintptr_t)tag, &sge, 1, value & mask, mask}};

    if (iovcnt > 1) {
        return uct_monarch_refuse("iov count", iovcnt, 1);
    } else if (length > iface->tx.max_zcopy) {
        return uct_monarch_refuse("length", length, iface->tx.max_zcopy);
    } else if (tag == NULL) {
        return UCS_ERR_EXCEEDS_LIMIT;
    } else if (tags->free_ops < 2) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = uct_monarch_rc_tag_claim(tags, buffer, length);
    if (status != UCS_OK) {
        return status;
    }

    tags->free = tag->next;
    *tag       = (uct_monarch_rc_tag_t){.context   = context,
                                        .buffer    = buffer,
                                        .length    = length,
                                        .match.tag = value};
    status     = uct_monarch_rc_tag_aim(iface, tag, iov, &sge);
    if ((status == UCS_OK) && (uct_monarch_rc_tags_operate(iface, &wr) != 0)) {
        status = UCS_ERR_NO_RESOURCE;
    }

    if (status != UCS_OK) {
        uct_monarch_rc_tag_disown(tags, tag);
        uct_monarch_rc_tag_free(iface, tag);
        return status;
    }

    tags->free_ops -= 2; /* this one, and its removal */
    tag->handle = wr.tm.handle;
    memcpy(context->priv, &tag, sizeof(uct_monarch_rc_tag_t *));
    return UCS_OK;
}

ucs_status_t uct_monarch_rc_tag_cancel(uct_iface_h tl_iface,
                                       uct_tag_context_t *context, int force)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    struct ibv_ops_wr wr          = {.opcode = IBV_WR_TAG_DEL};
    uct_monarch_rc_tag_t *tag;

    memcpy(&tag, context->priv, sizeof(uct_monarch_rc_tag_t *));
    if (force) {
        uct_monarch_rc_tag_disown(iface->tags, tag);
    }

    /* The handle of one that has matched may be another's by now. */
    if (tag->is_matched || tag->was_canceled) {
        return UCS_OK;
    }

    wr.wr_id     = (uintptr_t)tag;
    wr.tm.handle = tag->handle;
    if (uct_monarch_iface_is_broken(&iface->super)) {
        iface->tags->has_given_up = 0;
    } else if ((errno = uct_monarch_rc_tags_operate(iface, &wr)) != 0) {
        return uct_monarch_call_failed(iface->super.port.device,
                                       "ibv_post_srq_ops");
    }

    tag->was_canceled = 1;
    tag->is_removing  = 1;
    return UCS_OK;
}

static void uct_monarch_rc_tag_removed(uct_monarch_rc_iface_t *iface,
                                       uct_monarch_rc_tag_t *tag, int succeeded)
{
    uct_tag_context_t *context = tag->context;

    /* If it failed, a message came first, whose data may be yet to come. */
    tag->is_removing = 0;
    if (succeeded || tag->is_over) {
        uct_monarch_rc_tag_retire(iface, tag);
    }

    if (succeeded && (context != NULL)) {
        context->completed_cb(context, tag->match.tag, 0, tag->length, NULL,
                              UCS_ERR_CANCELED);
    }
}

void uct_monarch_rc_tags_answered(uct_monarch_rc_iface_t *iface,
                                  const uct_monarch_rc_tag_event_t *event)
{
    if (event->opcode == IBV_WC_TM_SYNC) {
        iface->tags->is_syncing = 0;
    } else {
        ++iface->tags->free_ops;
    }

    /* Unexpected messages that overtook the operation have been seen by now. */
    uct_monarch_rc_tags_sync(iface);
    if (event->opcode == IBV_WC_TM_DEL) {
        uct_monarch_rc_tag_removed(iface, event->owner,
                                   event->status == IBV_WC_SUCCESS);
    }
}

/* Until then the NIC could still write to a receive's buffer. */
static int uct_monarch_rc_all_have_failed(uct_monarch_iface_t *iface)
{
    const uct_monarch_conn_t *conn;
    int result = 1;

    uct_monarch_iface_lock(iface);
    ucs_list_for_each(conn, &iface->conns, list) {
        result &= (conn->state == UCT_MONARCH_CONN_FAILED) ||
                  (conn->state == UCT_MONARCH_CONN_IDLE);
    }

    uct_monarch_iface_unlock(iface);
    return result;
}

/* The others stay posted: the user may yet match them, and then cancel them. */
unsigned uct_monarch_rc_tags_give_up(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_tags_t *tags = iface->tags;
    unsigned count              = 0;
    uct_tag_context_t *context;
    uct_monarch_rc_tag_t *tag;

    if (!uct_monarch_rc_all_have_failed(&iface->super)) {
        return 0;
    }

    tags->has_given_up = 1;
    ucs_carray_for_each(tag, tags->list, tags->size)
    {
        context = tag->context;
        if ((context != NULL) && !tag->is_over &&
            (tag->was_canceled || tag->is_fetched) &&
            (iface->super.destroy == NULL)) {
            uct_monarch_rc_tag_disown(tags, tag);
            context->completed_cb(context, tag->match.tag, 0,
                                  tag->is_fetched ? 0 : tag->length, NULL,
                                  tag->is_fetched ? UCS_ERR_IO_ERROR :
                                                    UCS_ERR_CANCELED);
            ++count;
        }
    }

    return count;
}
