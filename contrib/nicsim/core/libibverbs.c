/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Options that stand for another vendor's provider library. The kernel is not
 * told enough to enforce them, so they are applied above the real provider.
 */

#include "hold.h"
#include "interpose.h"
#include "qp.h"
#include "threads.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The provider's functions; every context of a fabric has the same. */
static struct verbs_context provider;

const config_t *device_config(struct ibv_device *device)
{
    if (!fabric_open()) {
        exit(EXIT_FAILURE);
    }
    return &fabric->options.device[strtoul(device->dev_name + strlen("uverbs"),
                                           NULL, 10) %
                                   MAX_DEVICES];
}

static bool has_wr_api(struct ibv_context *context)
{
    if (!device_config(context->device)->wr_api) {
        errno = EOPNOTSUPP;
        return false;
    }
    return true;
}

bool limits_before_qp(struct ibv_context *context, const struct ibv_qp_cap *cap,
                      bool uses_wr_api)
{
    static __thread struct ibv_qp_cap requested;

    if (uses_wr_api && !has_wr_api(context)) {
        return false;
    } else if (cap->max_inline_data >
               device_config(context->device)->max_inline) {
        errno = EINVAL;
        return false;
    }

    hold_call(context, HOLD_CREATE_QP);
    requested        = *cap;
    qp_requested_cap = &requested;
    return true;
}

struct ibv_qp *limits_after_qp(struct ibv_qp *qp, struct ibv_qp_cap *cap)
{
    qp_requested_cap = NULL;
    if ((qp != NULL) && (cap->max_inline_data >
                         device_config(qp->context->device)->max_inline)) {
        cap->max_inline_data = device_config(qp->context->device)->max_inline;
    }
    return qp;
}

EXPORT struct ibv_qp *
ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    return limits_before_qp(pd->context, &attr->cap, false) ?
                   limits_after_qp(VERBS(ibv_create_qp)(pd, attr), &attr->cap) :
                   NULL;
}

static struct ibv_qp *
create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    return limits_before_qp(context, &attr->cap,
                            attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ?
                   limits_after_qp(provider.create_qp_ex(context, attr),
                                   &attr->cap) :
                   NULL;
}

static struct ibv_cq_ex *
create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    return has_wr_api(context) ?
                   threads_watch_cq(provider.create_cq_ex(context, attr),
                                    attr) :
                   NULL;
}

static struct ibv_td *
alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
    return has_wr_api(context) ? provider.alloc_td(context, attr) : NULL;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    int error = provider.context.ops.req_notify_cq(cq, solicited_only);

    fabric_lock();
    model->read_arm_requests();
    fabric_unlock();
    return error;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = VERBS(ibv_open_device)(device);
    struct verbs_context *verbs = context ? verbs_get_ctx(context) : NULL;

    if (verbs != NULL) {
        provider.create_qp_ex = verbs->create_qp_ex;
        provider.create_cq_ex = verbs->create_cq_ex;
        provider.alloc_td     = verbs->alloc_td;
        verbs->create_qp_ex   = create_qp_ex;
        verbs->create_cq_ex   = create_cq_ex;
        verbs->alloc_td       = alloc_td;
        threads_watch_context(verbs);
    }

    if ((verbs != NULL) && (model->read_arm_requests != NULL)) {
        provider.context.ops.req_notify_cq = context->ops.req_notify_cq;
        context->ops.req_notify_cq         = req_notify_cq;
    }
    return context;
}
