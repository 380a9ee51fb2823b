/* SPDX-License-Identifier: BSD-3-Clause */

/* The options of core/libibverbs.c, and vendor=other, for the direct calls. */

#include "../core/interpose.h"
#include "../core/threads.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>

#define DIRECT(_name) FUNCTION_OF("libmlx5.so.1", _name)

static bool is_native(struct ibv_device *device)
{
    if (device_config(device)->vendor != VENDOR_NATIVE) {
        errno = EOPNOTSUPP;
        return false;
    }
    return true;
}

EXPORT bool mlx5dv_is_supported(struct ibv_device *device)
{
    return is_native(device) && DIRECT(mlx5dv_is_supported)(device);
}

EXPORT int
mlx5dv_query_device(struct ibv_context *context, struct mlx5dv_context *attr)
{
    return is_native(context->device) ?
                   DIRECT(mlx5dv_query_device)(context, attr) :
                   EOPNOTSUPP;
}

EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
                                       struct ibv_qp_init_attr_ex *attr,
                                       struct mlx5dv_qp_init_attr *direct_attr)
{
    if (!is_native(context->device) ||
        !limits_before_qp(context, &attr->cap,
                          attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) {
        return NULL;
    }

    return limits_after_qp(DIRECT(mlx5dv_create_qp)(context, attr, direct_attr),
                           &attr->cap);
}

EXPORT struct ibv_cq_ex *
mlx5dv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
                 struct mlx5dv_cq_init_attr *direct_attr)
{
    return threads_watch_cq(
            DIRECT(mlx5dv_create_cq)(context, attr, direct_attr), attr);
}
