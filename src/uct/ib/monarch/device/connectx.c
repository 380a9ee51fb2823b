/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/connectx.h"

#ifdef HAVE_MLX5

#include <endian.h>
#include <infiniband/mlx5dv.h>

/* Queries of the firmware: an opcode in the high half, and its modifier. */
enum {
    UCT_MONARCH_CONNECTX_QUERY_CAPS        = 0x1000001,
    UCT_MONARCH_CONNECTX_QUERY_ATOMIC_CAPS = 0x1000007,
    UCT_MONARCH_CONNECTX_QUERY_BOND        = 0x8420000
};

/* Fields of the answers that libmlx5 does not pass on: first bit, and width. */
#define UCT_MONARCH_CONNECTX_RELAXED_WRITES 0x168, 1
#define UCT_MONARCH_CONNECTX_OOO_WRITES     0x24a, 1
#define UCT_MONARCH_CONNECTX_BOND_LINKS     0x2fc, 4
#define UCT_MONARCH_CONNECTX_OOO_ALL        0x3b4, 1
#define UCT_MONARCH_CONNECTX_ONLY_RELAXED   0x429, 1
#define UCT_MONARCH_CONNECTX_HOST_ORDER     0xc0, 2
#define UCT_MONARCH_CONNECTX_MASKED_OPS     0x11c, 2
#define UCT_MONARCH_CONNECTX_ATOMIC_SIZES   0x130, 16
#define UCT_MONARCH_CONNECTX_BOND_STATE     0x5d, 3

typedef struct {
    uint32_t words[4 + 1024];
} uct_monarch_connectx_answer_t;

/* Returns 0 if it does not answer, as without DEVX. */
static int uct_monarch_connectx_ask(const uct_monarch_device_t *device,
                                    uint32_t query,
                                    uct_monarch_connectx_answer_t *answer)
{
    uint32_t in[4] = {htobe32(query & 0xffff0000), htobe32(query & 0xffff)};

    memset(answer, 0, sizeof(*answer));
    return mlx5dv_devx_general_cmd(device->context, in, sizeof(in), answer,
                                   sizeof(*answer)) == 0;
}

static unsigned
uct_monarch_connectx_field(const uct_monarch_connectx_answer_t *answer,
                           unsigned bit, unsigned width)
{
    return (be32toh(answer->words[bit / 32]) << (bit % 32)) >> (32 - width);
}

static int uct_monarch_connectx_has_ooo(const uct_monarch_device_t *device)
{
#ifdef HAVE_MLX5_OOO
    struct mlx5dv_context attr = {.comp_mask =
                                          MLX5DV_CONTEXT_MASK_OOO_RECV_WRS};

    return (mlx5dv_query_device(device->context, &attr) == 0) &&
           (attr.ooo_recv_wrs_caps.max_rc > 0);
#else
    return 0;
#endif
}

int uct_monarch_device_is_connectx(const uct_monarch_device_t *device)
{
    return mlx5dv_is_supported(device->context->device);
}

void uct_monarch_connectx_query(uct_monarch_device_t *device)
{
    uct_monarch_device_features_t *features = &device->features;
    uct_monarch_connectx_answer_t answer;
    unsigned links;

    if (!mlx5dv_is_supported(device->context->device)) {
        return;
    }

    if (!uct_monarch_connectx_ask(device, UCT_MONARCH_CONNECTX_QUERY_CAPS,
                                  &answer)) {
        ucs_debug("%s: without DEVX, adaptive routing cannot be ruled out",
                  device->name);
        features->may_reorder = 1;
        return;
    }

    /* No query tells whether an administrator has forced it on. */
    features->reorders_messages =
            uct_monarch_connectx_field(&answer, UCT_MONARCH_CONNECTX_OOO_ALL);
    features->may_reorder = features->reorders_messages ||
                            uct_monarch_connectx_field(
                                    &answer, UCT_MONARCH_CONNECTX_OOO_WRITES);
    features->lacks_strict = uct_monarch_connectx_field(
            &answer, UCT_MONARCH_CONNECTX_ONLY_RELAXED);
    features->has_ooo     = uct_monarch_connectx_has_ooo(device);
    features->has_relaxed = uct_monarch_connectx_field(
            &answer, UCT_MONARCH_CONNECTX_RELAXED_WRITES);

    links = uct_monarch_connectx_field(&answer,
                                       UCT_MONARCH_CONNECTX_BOND_LINKS);
    if (uct_monarch_connectx_ask(device, UCT_MONARCH_CONNECTX_QUERY_BOND,
                                 &answer)) {
        features->num_links =
                uct_monarch_connectx_field(&answer,
                                           UCT_MONARCH_CONNECTX_BOND_STATE) ?
                        links :
                        1;
    }
}

int uct_monarch_connectx_has_masked(const uct_monarch_device_t *device,
                                    int *is_wide_be_p)
{
    const unsigned sizes = sizeof(uint32_t) | sizeof(uint64_t);
    uct_monarch_connectx_answer_t answer;

    if (!uct_monarch_connectx_ask(
                device, UCT_MONARCH_CONNECTX_QUERY_ATOMIC_CAPS, &answer)) {
        return 0;
    }

    *is_wide_be_p = !uct_monarch_connectx_field(
            &answer, UCT_MONARCH_CONNECTX_HOST_ORDER);
    return (uct_monarch_connectx_field(
                    &answer, UCT_MONARCH_CONNECTX_MASKED_OPS) == UCS_MASK(2)) &&
           ((uct_monarch_connectx_field(&answer,
                                        UCT_MONARCH_CONNECTX_ATOMIC_SIZES) &
             sizes) == sizes);
}

int uct_monarch_connectx_set_link(struct ibv_qp *qp, unsigned link)
{
    return mlx5dv_is_supported(qp->context->device) ?
                   mlx5dv_modify_qp_lag_port(qp, link + 1) :
                   EOPNOTSUPP;
}

struct ibv_qp *
uct_monarch_connectx_create_qp(struct ibv_qp_init_attr_ex *attr, unsigned flags)
{
    struct mlx5dv_qp_init_attr dv_attr = {
            .comp_mask = flags ? MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS : 0};

    if (flags & UCT_MONARCH_QP_NO_SCATTER) {
        dv_attr.create_flags |= MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE;
    }

#ifdef HAVE_MLX5_OOO
    if (flags & UCT_MONARCH_QP_OOO) {
        dv_attr.create_flags |= MLX5DV_QP_CREATE_OOO_DP;
    }
#endif

    return mlx5dv_create_qp(attr->pd->context, attr, &dv_attr);
}

struct ibv_cq_ex *
uct_monarch_connectx_create_cq(struct ibv_context *context,
                               struct ibv_cq_init_attr_ex *attr)
{
    struct mlx5dv_cq_init_attr dv_attr = {
            .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE, .cqe_size = 64};

    return mlx5dv_is_supported(context->device) ?
                   mlx5dv_create_cq(context, attr, &dv_attr) :
                   ibv_create_cq_ex(context, attr);
}

#else

struct ibv_qp *
uct_monarch_connectx_create_qp(struct ibv_qp_init_attr_ex *attr, unsigned flags)
{
    errno = EOPNOTSUPP;
    return NULL;
}

struct ibv_cq_ex *
uct_monarch_connectx_create_cq(struct ibv_context *context,
                               struct ibv_cq_init_attr_ex *attr)
{
    return ibv_create_cq_ex(context, attr);
}

int uct_monarch_device_is_connectx(const uct_monarch_device_t *device)
{
    return 0;
}

void uct_monarch_connectx_query(uct_monarch_device_t *device)
{
}

int uct_monarch_connectx_set_link(struct ibv_qp *qp, unsigned link)
{
    return EOPNOTSUPP;
}

#endif
