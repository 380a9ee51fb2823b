/* SPDX-License-Identifier: BSD-3-Clause */

#include "operations.h"

#define OPERATION_MAX_IOV 16

#define OPERATION_MOST(_field) offsetof(uct_iface_attr_t, cap._field)

/* For a call that sends a message, and returns a status or a length. */
static ucs_status_t operation_sent(trial_t *trial, ssize_t result)
{
    trial->awaited += (result >= 0);
    return (result >= 0) ? UCS_OK : result;
}

/* Cuts a buffer into as many pieces as are allowed, and returns how many. */
static size_t operation_cut(const trial_t *trial, uint8_t *buffer,
                            size_t length, size_t max_iov,
                            uct_iov_t iov[OPERATION_MAX_IOV])
{
    size_t count = ucs_min(ucs_min(max_iov, OPERATION_MAX_IOV), length);
    size_t i;

    for (i = 0; i < count; ++i) {
        iov[i] = (uct_iov_t){.buffer = buffer,
                             .length = length / (count - i),
                             .memh   = trial->memh,
                             .count  = 1};
        buffer += iov[i].length;
        length -= iov[i].length;
    }

    return count;
}

static ucs_status_t operation_am_short(trial_t *trial)
{
    uint64_t header;

    memcpy(&header, trial->source, sizeof(header));
    return operation_sent(trial,
                          uct_ep_am_short(trial->loop->ep, TRIAL_AM_ID, header,
                                          trial->source + sizeof(header),
                                          trial->length - sizeof(header)));
}

static ucs_status_t operation_am_short_iov(trial_t *trial)
{
    uct_iov_t iov[OPERATION_MAX_IOV];
    size_t count = operation_cut(trial, trial->source, trial->length,
                                 trial->loop->attr.cap.am.max_iov, iov);

    return operation_sent(trial, uct_ep_am_short_iov(trial->loop->ep,
                                                     TRIAL_AM_ID, iov, count));
}

static ucs_status_t operation_am_bcopy(trial_t *trial)
{
    return operation_sent(trial, uct_ep_am_bcopy(trial->loop->ep, TRIAL_AM_ID,
                                                 trial_pack, trial, 0));
}

static ucs_status_t operation_am_zcopy(trial_t *trial)
{
    const uct_iface_attr_t *attr = &trial->loop->attr;
    size_t header = ucs_min(trial->length / 2, attr->cap.am.max_hdr);
    uct_iov_t iov[OPERATION_MAX_IOV];
    size_t count =
            operation_cut(trial, trial->source + header, trial->length - header,
                          attr->cap.am.max_iov, iov);
    ucs_status_t status =
            uct_ep_am_zcopy(trial->loop->ep, TRIAL_AM_ID, trial->source, header,
                            iov, count, 0, &trial->comp);

    operation_sent(trial, status);
    return status;
}

static ucs_status_t operation_put_short(trial_t *trial)
{
    return uct_ep_put_short(trial->loop->ep, trial->source, trial->length,
                            trial_remote(trial, trial->target),
                            trial->rkey.rkey);
}

static ucs_status_t operation_put_bcopy(trial_t *trial)
{
    ssize_t result = uct_ep_put_bcopy(trial->loop->ep, trial_pack, trial,
                                      trial_remote(trial, trial->target),
                                      trial->rkey.rkey);

    return (result >= 0) ? UCS_OK : result;
}

static ucs_status_t operation_put_zcopy(trial_t *trial)
{
    uct_iov_t iov[OPERATION_MAX_IOV];
    size_t count = operation_cut(trial, trial->source, trial->length,
                                 trial->loop->attr.cap.put.max_iov, iov);

    return uct_ep_put_zcopy(trial->loop->ep, iov, count,
                            trial_remote(trial, trial->target),
                            trial->rkey.rkey, &trial->comp);
}

static ucs_status_t operation_put_sgl_zcopy(trial_t *trial)
{
    uct_iov_t iov[OPERATION_MAX_IOV];
    size_t i, count = operation_cut(trial, trial->source, trial->length,
                                    trial->loop->max_list, iov);
    void *buffers[OPERATION_MAX_IOV];
    size_t lengths[OPERATION_MAX_IOV];
    uct_mem_h memhs[OPERATION_MAX_IOV];
    uint64_t addresses[OPERATION_MAX_IOV];
    uct_rkey_t rkeys[OPERATION_MAX_IOV];

    for (i = 0; i < count; ++i) {
        buffers[i]   = iov[i].buffer;
        lengths[i]   = iov[i].length;
        memhs[i]     = trial->memh;
        addresses[i] = trial_remote(trial, trial->target) +
                       UCS_PTR_BYTE_DIFF(trial->source, buffers[i]);
        rkeys[i] = trial->rkey.rkey;
    }

    return loopback_internal_ops(trial->loop)
            ->ep_put_sgl_zcopy(trial->loop->ep, buffers, lengths, memhs,
                               addresses, rkeys, NULL, NULL, count,
                               &trial->comp);
}

static ucs_status_t operation_get_bcopy(trial_t *trial)
{
    return uct_ep_get_bcopy(trial->loop->ep, trial_unpack, trial, trial->length,
                            trial_remote(trial, trial->source),
                            trial->rkey.rkey, &trial->comp);
}

static ucs_status_t operation_get_zcopy(trial_t *trial)
{
    uct_iov_t iov[OPERATION_MAX_IOV];
    size_t count = operation_cut(trial, trial->target, trial->length,
                                 trial->loop->attr.cap.get.max_iov, iov);

    return uct_ep_get_zcopy(trial->loop->ep, iov, count,
                            trial_remote(trial, trial->source),
                            trial->rkey.rkey, &trial->comp);
}

static ucs_status_t operation_fence(trial_t *trial)
{
    ucs_status_t status = uct_ep_fence(trial->loop->ep, 0);

    return (status != UCS_OK) ? status : operation_am_bcopy(trial);
}

static ucs_status_t operation_ep_check(trial_t *trial)
{
    return uct_ep_check(trial->loop->ep, 0, NULL);
}

static ucs_status_t operation_resume(uct_pending_req_t *request)
{
    trial_t *trial      = ucs_container_of(request, trial_t, pending);
    ucs_status_t status = operation_am_bcopy(trial);

    trial->awaited -= (status == UCS_OK);
    return status;
}

/* Sends until the endpoint is full, and leaves one more message waiting. */
static ucs_status_t operation_pending(trial_t *trial)
{
    ucs_status_t status;

    trial->pending.func = operation_resume;
    do {
        status = operation_am_bcopy(trial);
        if (status == UCS_ERR_NO_RESOURCE) {
            status = uct_ep_pending_add(trial->loop->ep, &trial->pending, 0);
            if (status != UCS_ERR_BUSY) {
                return operation_sent(trial, status);
            }

            status = UCS_OK;
        }
    } while ((status == UCS_OK) && (uct_monarch_now() < trial->loop->deadline));

    return (status != UCS_OK) ? status : UCS_ERR_TIMED_OUT;
}

/* The event descriptor must wake a receiver that does not poll. */
static ucs_status_t operation_wakeup(trial_t *trial)
{
    ucs_status_t status = trial_at_target(trial, TRIAL_STEP_ARM);

    if (status == UCS_OK) {
        status = operation_am_bcopy(trial);
    }

    if (status != UCS_OK) {
        return status;
    }

    /* With TX_BATCH, the message would wait for the next progress. */
    uct_ep_flush(trial->loop->ep, 0, NULL);
    return trial_at_target(trial, TRIAL_STEP_SLEEP);
}

static size_t operation_pack_wrong(void *destination, void *arg)
{
    const trial_t *trial = arg;

    memset(destination, 0xee, trial->length);
    return trial->length;
}

static ucs_status_t operation_spoil(trial_t *trial, const uint8_t *buffer)
{
    ssize_t result =
            uct_ep_put_bcopy(trial->loop->ep, operation_pack_wrong, trial,
                             trial_remote(trial, buffer), trial->rkey.rkey);

    return (result >= 0) ? UCS_OK : result;
}

static ucs_status_t operation_spoil_source(trial_t *trial)
{
    return operation_spoil(trial, trial->source);
}

static ucs_status_t operation_spoil_target(trial_t *trial)
{
    return operation_spoil(trial, trial->target);
}

/* Only `first` may have a completion. */
static ucs_status_t
operation_fenced(trial_t *trial, trial_post_t first, trial_post_t second)
{
    ucs_status_t status, posted = first(trial);

    if (UCS_STATUS_IS_ERR(posted)) {
        return posted;
    }

    status = uct_ep_fence(trial->loop->ep, 0);
    if (status == UCS_OK) {
        status = trial_post(trial, second);
    }

    return (status != UCS_OK) ? status : posted;
}

static ucs_status_t operation_get_fence_put(trial_t *trial)
{
    return operation_fenced(trial, operation_get_zcopy, operation_spoil_source);
}

static ucs_status_t operation_put_fence_put(trial_t *trial)
{
    return operation_fenced(trial, operation_spoil_target, operation_put_bcopy);
}

/* The n-th piece has n % 128 + 1 bytes, and `variant` of them have gone. */
static size_t operation_pack_piece(void *destination, void *arg)
{
    trial_t *trial = arg;
    size_t length =
            ucs_min((trial->awaited % 128) + 1, trial->length - trial->variant);

    memcpy(destination, trial->source + trial->variant, length);
    trial->variant += length;
    return length;
}

static ucs_status_t operation_send_piece(trial_t *trial)
{
    return operation_sent(trial,
                          uct_ep_am_bcopy(trial->loop->ep, TRIAL_STREAM_AM_ID,
                                          operation_pack_piece, trial, 0));
}

/* A thousand messages, as fast as they go. */
static ucs_status_t operation_stream(trial_t *trial)
{
    ucs_status_t status = UCS_OK;

    trial->variant = 0;
    while ((status == UCS_OK) && (trial->variant < trial->length)) {
        status = trial_post(trial, operation_send_piece);
    }

    return status;
}

const operation_t operations[] = {
        {"am_short", UCT_IFACE_FLAG_AM_SHORT, OPERATION_MOST(am.max_short), 8,
         operation_am_short},
        {"am_short_iov", UCT_IFACE_FLAG_AM_SHORT, OPERATION_MOST(am.max_short),
         1, operation_am_short_iov},
        {"am_bcopy", UCT_IFACE_FLAG_AM_BCOPY, OPERATION_MOST(am.max_bcopy), 0,
         operation_am_bcopy},
        {"am_zcopy", UCT_IFACE_FLAG_AM_ZCOPY, OPERATION_MOST(am.max_zcopy), 1,
         operation_am_zcopy},
        {"put_short", UCT_IFACE_FLAG_PUT_SHORT, OPERATION_MOST(put.max_short),
         1, operation_put_short},
        {"put_bcopy", UCT_IFACE_FLAG_PUT_BCOPY, OPERATION_MOST(put.max_bcopy),
         1, operation_put_bcopy},
        {"put_zcopy", UCT_IFACE_FLAG_PUT_ZCOPY, OPERATION_MOST(put.max_zcopy),
         1, operation_put_zcopy},
        {"put_sgl_zcopy", LOOPBACK_FLAG_PUT_LIST, OPERATION_MOST(put.max_zcopy),
         1, operation_put_sgl_zcopy},
        {"get_bcopy", UCT_IFACE_FLAG_GET_BCOPY, OPERATION_MOST(get.max_bcopy),
         1, operation_get_bcopy},
        {"get_zcopy", UCT_IFACE_FLAG_GET_ZCOPY, OPERATION_MOST(get.max_zcopy),
         1, operation_get_zcopy},
        {"tag_eager_short", UCT_IFACE_FLAG_TAG_EAGER_SHORT,
         OPERATION_MOST(tag.eager.max_short), 1, tag_eager_short},
        {"tag_eager_bcopy", UCT_IFACE_FLAG_TAG_EAGER_BCOPY,
         OPERATION_MOST(tag.eager.max_bcopy), 1, tag_eager_bcopy},
        {"tag_eager_zcopy", UCT_IFACE_FLAG_TAG_EAGER_ZCOPY,
         OPERATION_MOST(tag.eager.max_zcopy), 1, tag_eager_zcopy},
        {"tag_rndv_zcopy", UCT_IFACE_FLAG_TAG_RNDV_ZCOPY,
         OPERATION_MOST(tag.rndv.max_zcopy), 1, tag_rndv_zcopy},
        {"tag_rndv_request", UCT_IFACE_FLAG_TAG_RNDV_ZCOPY,
         OPERATION_MOST(tag.rndv.max_hdr), 1, tag_rndv_request},
        {"fence", UCT_IFACE_FLAG_AM_BCOPY, 0, 8, operation_fence},
        {"pending", UCT_IFACE_FLAG_PENDING, 0, 8, operation_pending},
        {"ep_check", UCT_IFACE_FLAG_EP_CHECK, 0, 0, operation_ep_check},
        {"wakeup", UCT_IFACE_FLAG_AM_BCOPY, 0, 8, operation_wakeup},
        {0}};

const operation_t orderings[] = {
        {"get_fence_put", UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_PUT_BCOPY,
         OPERATION_MOST(put.max_bcopy), 1, operation_get_fence_put},
        {"put_fence_put", UCT_IFACE_FLAG_PUT_BCOPY,
         OPERATION_MOST(put.max_bcopy), 1, operation_put_fence_put},
        {"am_stream", UCT_IFACE_FLAG_AM_BCOPY, 0, TRIAL_MAX_LENGTH,
         operation_stream},
        {0}};

int operation_is_advertised(const operation_t *operation,
                            const uct_iface_attr_t *attr)
{
    return ucs_test_all_flags(attr->cap.flags, operation->flag);
}

static size_t operation_next_length(size_t length, const size_t *limits)
{
    size_t next = (3 * length) + 2;

    for (; *limits != 0; ++limits) {
        if (length <= *limits) {
            next = ucs_min(next, ucs_max(length + 1, *limits - 1));
        }
    }

    return next;
}

static size_t operation_most(const trial_t *trial, const operation_t *operation)
{
    size_t most = operation->least;

    if (operation->most_offset != 0) {
        memcpy(&most, (char *)&trial->loop->attr + operation->most_offset,
               sizeof(most));
    }

    return ucs_min(most, TRIAL_MAX_LENGTH);
}

static int operation_try_length(trial_t *trial, const operation_t *operation,
                                size_t length)
{
    trial_prepare(trial, length, 0);
    memcpy(trial->expected + TRIAL_GUARD, trial->source, length);
    return trial_run(trial, operation->post);
}

int operation_try(trial_t *trial, const operation_t *operation,
                  const size_t *limits)
{
    size_t most = operation_most(trial, operation), length = operation->least;

    for (;; length = ucs_min(operation_next_length(length, limits), most)) {
        if (!operation_try_length(trial, operation, length)) {
            return 0;
        } else if (length >= most) {
            return 1;
        }
    }
}

int operation_try_longest(trial_t *trial, const operation_t *operation)
{
    return operation_try_length(trial, operation,
                                operation_most(trial, operation));
}
