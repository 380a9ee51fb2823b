/* SPDX-License-Identifier: BSD-3-Clause */

#include "queues.h"
#include "events.h"
#include "port.h"
#include "uverbs.h"

#include <errno.h>
#include <string.h>

int command_create_ah(const command_t *command)
{
    const struct ib_uverbs_create_ah *in = command->in;
    struct ib_uverbs_create_ah_resp *out = command->out;
    unsigned device                      = command->context->object.device;
    address_t address                    = {.dlid       = in->attr.dlid,
                                            .sgid_index = in->attr.grh.sgid_index,
                                            .is_global  = in->attr.is_global,
                                            .port_num   = in->attr.port_num};
    int error;
    ah_t *ah;

    memcpy(address.dgid, in->attr.grh.dgid, sizeof(address.dgid));
    error = port_resolve(device, &address);
    if (error != 0) {
        return error;
    } else if (object_lookup(KIND_PD, in->pd_handle, command->context) ==
               NULL) {
        return EINVAL;
    }

    ah = object_create(KIND_AH, command->context);
    if (ah == NULL) {
        return ENOMEM;
    }

    ah->pd = in->pd_handle;
    object_use(KIND_PD, ah->pd, 1);
    out->ah_handle = ah->object.index;
    return uverbs_finish(&ah->object, model->create_ah(ah, &address, command));
}

int command_destroy_ah(const command_t *command)
{
    const struct ib_uverbs_destroy_ah *in = command->in;

    return uverbs_destroy(command->context, KIND_AH, in->ah_handle);
}

static uint32_t find_channel(const context_t *context, int fd)
{
    for_each_object(channel_t, channel, KIND_CHANNEL, self)
    {
        if ((channel->file.user_fd == fd) &&
            (channel->object.context == context->object.index)) {
            return channel->object.index;
        }
    }
    return 0;
}

static int
create_cq(const command_t *command, const struct ib_uverbs_ex_create_cq *in)
{
    struct ib_uverbs_create_cq_resp *out = command->out;
    uint32_t channel = find_channel(command->context, in->comp_channel);
    cq_t *cq;
    int error;

    if (((in->comp_channel >= 0) && (channel == 0)) || (in->comp_vector != 0)) {
        return EINVAL;
    }

    cq = object_create(KIND_CQ, command->context);
    if (cq == NULL) {
        return ENOMEM;
    }

    cq->size            = in->cqe;
    cq->channel         = channel;
    cq->ignores_overrun = in->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
    cq->events.cookie   = in->user_handle;
    object_use(KIND_CHANNEL, channel, 1);

    error          = model->create_cq(cq, command);
    out->cq_handle = cq->object.index;
    out->cqe       = cq->size - model->spare_cqes;
    return uverbs_finish(&cq->object, error);
}

int command_create_cq(const command_t *command)
{
    const struct ib_uverbs_create_cq *in = command->in;

    return create_cq(command, &(struct ib_uverbs_ex_create_cq){
                                      .user_handle  = in->user_handle,
                                      .cqe          = in->cqe,
                                      .comp_vector  = in->comp_vector,
                                      .comp_channel = in->comp_channel});
}

int command_create_cq_ex(const command_t *command)
{
    struct ib_uverbs_ex_create_cq_resp *out = command->out;

    out->response_length = sizeof(*out);
    return create_cq(command, command->in);
}

int command_destroy_cq(const command_t *command)
{
    const struct ib_uverbs_destroy_cq *in = command->in;
    struct ib_uverbs_destroy_cq_resp *out = command->out;
    cq_t *cq = object_lookup(KIND_CQ, in->cq_handle, command->context);

    if ((cq != NULL) && (cq->object.users == 0)) {
        out->comp_events_reported  = events_withdraw_notifications(cq);
        out->async_events_reported = events_withdraw(&cq->object, &cq->events);
    }
    return uverbs_destroy(command->context, KIND_CQ, in->cq_handle);
}

static int
create_srq(const command_t *command, const struct ib_uverbs_create_xsrq *in)
{
    struct ib_uverbs_create_srq_resp *out = command->out;
    const context_t *context              = command->context;
    bool matches_tags                     = (in->srq_type == IBV_SRQT_TM);
    srq_t *srq;

    if (!CONFIG(context)->srq ||
        (!matches_tags && (in->srq_type != IBV_SRQT_BASIC))) {
        return EOPNOTSUPP;
    } else if ((object_lookup(KIND_PD, in->pd_handle, context) == NULL) ||
               (matches_tags &&
                (object_lookup(KIND_CQ, in->cq_handle, context) == NULL))) {
        return EINVAL;
    }

    srq = object_create(KIND_SRQ, context);
    if (srq == NULL) {
        return ENOMEM;
    }

    srq->pd      = in->pd_handle;
    srq->size    = in->max_wr + 1;
    srq->max_sge = in->max_sge;
    if (matches_tags) {
        srq->tag_cq   = in->cq_handle;
        srq->max_tags = in->max_num_tags;
    }
    object_use(KIND_PD, srq->pd, 1);
    object_use(KIND_CQ, srq->tag_cq, 1);

    out->srq_handle = out->srqn = srq->object.index;
    out->max_wr                 = in->max_wr;
    out->max_sge                = in->max_sge;
    return uverbs_finish(&srq->object, model->create_srq(srq, command));
}

int command_create_srq(const command_t *command)
{
    const struct ib_uverbs_create_srq *in = command->in;

    return create_srq(
            command, &(struct ib_uverbs_create_xsrq){.srq_type = IBV_SRQT_BASIC,
                                                     .pd_handle = in->pd_handle,
                                                     .max_wr    = in->max_wr,
                                                     .max_sge   = in->max_sge});
}

int command_create_xsrq(const command_t *command)
{
    return create_srq(command, command->in);
}

int command_query_srq(const command_t *command)
{
    const struct ib_uverbs_query_srq *in = command->in;
    struct ib_uverbs_query_srq_resp *out = command->out;
    srq_t *srq = object_lookup(KIND_SRQ, in->srq_handle, command->context);

    if (srq == NULL) {
        return EINVAL;
    }

    out->max_wr  = srq->size - 1;
    out->max_sge = srq->max_sge;
    return 0;
}

int command_destroy_srq(const command_t *command)
{
    const struct ib_uverbs_destroy_srq *in = command->in;

    return uverbs_destroy(command->context, KIND_SRQ, in->srq_handle);
}
