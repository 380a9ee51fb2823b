/* SPDX-License-Identifier: BSD-3-Clause */

/* Tagged messages, which the NIC must match with a receive in its list. */

#include "operations.h"

#define TAG_VALUE 0x0123456789abcdef

static void tag_on_consumed(uct_tag_context_t *context)
{
}

static void tag_on_completed(uct_tag_context_t *context, uct_tag_t tag,
                             uint64_t imm, size_t length, void *inline_data,
                             ucs_status_t status)
{
    trial_t *trial = ucs_container_of(context, trial_t, tag.context);

    if ((status == UCS_OK) &&
        ((tag != TAG_VALUE) || (length != trial->length))) {
        status = UCS_ERR_OUT_OF_RANGE;
    }

    if ((status == UCS_OK) && (inline_data != NULL)) {
        memmove(trial->target, inline_data, length);
    }

    trial->tag.status = status;
}

static void tag_on_request(uct_tag_context_t *context, uct_tag_t tag,
                           const void *header, unsigned length,
                           ucs_status_t status, unsigned flags)
{
    tag_on_completed(context, tag, 0, length, (void *)header, status);
}

static uct_iov_t tag_iov(const trial_t *trial, uint8_t *buffer)
{
    return (uct_iov_t){buffer, trial->length, trial->memh, 0, 1};
}

void tag_cancel(trial_t *trial)
{
    if (trial->tag.status == UCS_INPROGRESS) {
        uct_iface_tag_recv_cancel(trial->loop->iface, &trial->tag.context, 1);
        trial->tag.status = UCS_ERR_CANCELED;
    }
}

ucs_status_t tag_expect(trial_t *trial)
{
    uct_iov_t iov = tag_iov(trial, trial->target);
    ucs_status_t status;

    if (!(trial->loop->attr.cap.flags & UCT_IFACE_FLAG_TAG_EAGER_BCOPY)) {
        return UCS_ERR_UNSUPPORTED;
    }

    tag_cancel(trial);
    trial->loop->unexpected = 0;
    trial->tag.context = (uct_tag_context_t){.tag_consumed_cb = tag_on_consumed,
                                             .completed_cb = tag_on_completed,
                                             .rndv_cb      = tag_on_request};
    status = uct_iface_tag_recv_zcopy(trial->loop->iface, TAG_VALUE, UINT64_MAX,
                                      &iov, 1, &trial->tag.context);
    trial->tag.status = (status == UCS_OK) ? UCS_INPROGRESS : status;
    return status;
}

ucs_status_t tag_await(trial_t *trial)
{
    ucs_status_t status = UCS_OK;

    while ((status == UCS_OK) && (trial->tag.status == UCS_INPROGRESS) &&
           (trial->loop->unexpected == 0)) {
        status = loopback_progress(trial->loop);
    }

    if (trial->tag.status != UCS_INPROGRESS) {
        return trial->tag.status;
    }

    tag_cancel(trial);
    return (status != UCS_OK) ? status : UCS_ERR_NO_RESOURCE;
}

/* Returns UCS_ERR_NO_RESOURCE if the message overtook the receive. */
static ucs_status_t tag_exchange(trial_t *trial, trial_post_t send)
{
    ucs_status_t status = trial_at_target(trial, TRIAL_STEP_EXPECT_TAG), sent;
    loopback_t *loop    = trial->loop;

    if (status != UCS_OK) {
        return status;
    }

    trial->comp.count     = 1;
    trial->tag.rendezvous = NULL;
    sent                  = trial_post(trial, send);
    if (UCS_STATUS_IS_ERR(sent)) {
        return sent;
    }

    status = trial_at_target(trial, TRIAL_STEP_AWAIT_TAG);
    if (status != UCS_ERR_NO_RESOURCE) {
        return (status != UCS_OK) ? status : sent;
    }

    status = UCS_OK;
    if (trial->tag.rendezvous != NULL) {
        status = uct_ep_tag_rndv_cancel(loop->ep, trial->tag.rendezvous);
    }

    if (status == UCS_OK) {
        status = loopback_flush(loop, 0);
    }

    return (status != UCS_OK) ? status : UCS_ERR_NO_RESOURCE;
}

static ucs_status_t tag_send_short(trial_t *trial)
{
    return uct_ep_tag_eager_short(trial->loop->ep, TAG_VALUE, trial->source,
                                  trial->length);
}

static ucs_status_t tag_send_bcopy(trial_t *trial)
{
    ssize_t result = uct_ep_tag_eager_bcopy(trial->loop->ep, TAG_VALUE, 0,
                                            trial_pack, trial, 0);

    return (result >= 0) ? UCS_OK : result;
}

static ucs_status_t tag_send_zcopy(trial_t *trial)
{
    uct_iov_t iov = tag_iov(trial, trial->source);

    return uct_ep_tag_eager_zcopy(trial->loop->ep, TAG_VALUE, 0, &iov, 1, 0,
                                  &trial->comp);
}

static ucs_status_t tag_send_rndv(trial_t *trial)
{
    uct_iov_t iov = tag_iov(trial, trial->source);
    void *result =
            uct_ep_tag_rndv_zcopy(trial->loop->ep, TAG_VALUE, trial->source, 1,
                                  &iov, 1, 0, &trial->comp);

    if (UCS_PTR_IS_ERR(result)) {
        return UCS_PTR_STATUS(result);
    }

    trial->tag.rendezvous = result;
    return UCS_INPROGRESS;
}

static ucs_status_t tag_send_request(trial_t *trial)
{
    return uct_ep_tag_rndv_request(trial->loop->ep, TAG_VALUE, trial->source,
                                   trial->length, 0);
}

ucs_status_t tag_eager_short(trial_t *trial)
{
    return tag_exchange(trial, tag_send_short);
}

ucs_status_t tag_eager_bcopy(trial_t *trial)
{
    return tag_exchange(trial, tag_send_bcopy);
}

ucs_status_t tag_eager_zcopy(trial_t *trial)
{
    return tag_exchange(trial, tag_send_zcopy);
}

ucs_status_t tag_rndv_zcopy(trial_t *trial)
{
    return tag_exchange(trial, tag_send_rndv);
}

ucs_status_t tag_rndv_request(trial_t *trial)
{
    return tag_exchange(trial, tag_send_request);
}
