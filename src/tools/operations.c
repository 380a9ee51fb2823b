/* SPDX-License-Identifier: BSD-3-Clause */

#include "operations.h"

#include <math.h>
#include <poll.h>

#define OPERATION_MAX_IOV 16

#define OPERATION_MOST(_field) offsetof(uct_iface_attr_t, cap._field)

ucs_status_t trial_post(trial_t *trial, trial_post_t post)
{
    ucs_status_t status;

    while ((status = post(trial)) == UCS_ERR_NO_RESOURCE) {
        status = loopback_progress(trial->loop);
        if (status != UCS_OK) {
            break;
        }
    }

    return status;
}

size_t trial_pack(void *destination, void *arg)
{
    const trial_t *trial = arg;

    memcpy(destination, trial->source, trial->length);
    return trial->length;
}

/* A wrong length shows as wrong bytes; the target has room to spare. */
static void operation_unpack(void *arg, const void *data, size_t length)
{
    const trial_t *trial = arg;

    memcpy(trial->target, data, ucs_min(length, trial->length + 1));
}

ucs_status_t
operation_receive(void *arg, void *data, size_t length, unsigned flags)
{
    operation_unpack(arg, data, length);
    --((trial_t *)arg)->awaited;
    return UCS_OK;
}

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
                            (uintptr_t)trial->target, trial->rkey);
}

static ucs_status_t operation_put_bcopy(trial_t *trial)
{
    ssize_t result = uct_ep_put_bcopy(trial->loop->ep, trial_pack, trial,
                                      (uintptr_t)trial->target, trial->rkey);

    return (result >= 0) ? UCS_OK : result;
}

static ucs_status_t operation_put_zcopy(trial_t *trial)
{
    uct_iov_t iov[OPERATION_MAX_IOV];
    size_t count = operation_cut(trial, trial->source, trial->length,
                                 trial->loop->attr.cap.put.max_iov, iov);

    return uct_ep_put_zcopy(trial->loop->ep, iov, count,
                            (uintptr_t)trial->target, trial->rkey,
                            &trial->comp);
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
        addresses[i] = (uintptr_t)trial->target +
                       UCS_PTR_BYTE_DIFF(trial->source, buffers[i]);
        rkeys[i] = trial->rkey;
    }

    return loopback_internal_ops(trial->loop)
            ->ep_put_sgl_zcopy(trial->loop->ep, buffers, lengths, memhs,
                               addresses, rkeys, NULL, NULL, count,
                               &trial->comp);
}

static ucs_status_t operation_get_bcopy(trial_t *trial)
{
    return uct_ep_get_bcopy(trial->loop->ep, operation_unpack, trial,
                            trial->length, (uintptr_t)trial->source,
                            trial->rkey, &trial->comp);
}

static ucs_status_t operation_get_zcopy(trial_t *trial)
{
    uct_iov_t iov[OPERATION_MAX_IOV];
    size_t count = operation_cut(trial, trial->target, trial->length,
                                 trial->loop->attr.cap.get.max_iov, iov);

    return uct_ep_get_zcopy(trial->loop->ep, iov, count,
                            (uintptr_t)trial->source, trial->rkey,
                            &trial->comp);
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
    loopback_t *loop     = trial->loop;
    struct pollfd wakeup = {.events = POLLIN};
    ucs_status_t status  = uct_iface_event_fd_get(loop->iface, &wakeup.fd);

    if (status == UCS_OK) {
        status = uct_iface_event_arm(loop->iface, UCT_EVENT_RECV);
    }

    if (status == UCS_OK) {
        status = operation_am_bcopy(trial);
    }

    if (status != UCS_OK) {
        return (status == UCS_ERR_BUSY) ? UCS_ERR_NO_RESOURCE : status;
    }

    /* With TX_BATCH, the message would wait for the next progress. */
    uct_ep_flush(loop->ep, 0, NULL);
    return (poll(&wakeup, 1, 1000 * fabs(loop->deadline - uct_monarch_now())) >
            0) ?
                   UCS_OK :
                   UCS_ERR_TIMED_OUT;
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

int operation_is_advertised(const operation_t *operation,
                            const uct_iface_attr_t *attr)
{
    return ucs_test_all_flags(attr->cap.flags, operation->flag);
}
