/* SPDX-License-Identifier: BSD-3-Clause */

/* ConnectX: indirect keys, which a request on a queue pair binds. */

#include "device/loopback.h"
#include "md/vendor.h"

#include <infiniband/mlx5dv.h>

/* A key's list is inline in its request: these fit into 1024 bytes. */
#define UCT_MONARCH_MLX5_MAX_PARTS 48
#define UCT_MONARCH_MLX5_MAX_PART  (2 * UCS_GBYTE)

/* A list is a whole number of blocks. */
#define UCT_MONARCH_MLX5_BLOCK_PARTS \
    (MLX5_SEND_WQE_BB / sizeof(struct mlx5_wqe_umr_klm_seg))

/* How the request that binds a key begins. */
typedef struct {
    struct mlx5_wqe_ctrl_seg control;
    struct mlx5_wqe_umr_ctrl_seg umr;
    struct mlx5_wqe_mkey_context_seg key;
} uct_monarch_mlx5_bind_t;

static struct mlx5dv_mkey *
uct_monarch_mlx5_create_key(const uct_monarch_md_t *md, unsigned parts)
{
    struct mlx5dv_mkey_init_attr attr = {
            .pd           = md->pd,
            .create_flags = MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT,
            .max_entries  = parts};

    return mlx5dv_create_mkey(&attr);
}

/* For one request, with a list of `parts`. Returns NULL and sets errno. */
static struct ibv_qp *
uct_monarch_mlx5_create_binder(const uct_monarch_md_t *md, unsigned parts)
{
    struct ibv_cq *cq = ibv_create_cq(md->device.context, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr_ex attr = {
            .send_cq   = cq,
            .recv_cq   = cq,
            .cap       = {.max_send_wr  = 1,
                          .max_send_sge = 1,
                          .max_inline_data =
                                  parts * sizeof(struct mlx5_wqe_umr_klm_seg)},
            .qp_type   = IBV_QPT_RC,
            .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            .pd        = md->pd};
    struct mlx5dv_qp_init_attr dv_attr = {
            .comp_mask      = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
            .send_ops_flags = MLX5DV_QP_EX_WITH_MKEY_CONFIGURE};
    struct ibv_qp *qp;
    int error;

    if (cq == NULL) {
        return NULL;
    }

    qp = mlx5dv_create_qp(md->device.context, &attr, &dv_attr);
    if (qp == NULL) {
        error = errno;
        ibv_destroy_cq(cq);
        errno = error;
    }

    return qp;
}

static void uct_monarch_mlx5_destroy_binder(struct ibv_qp *qp)
{
    struct ibv_cq *cq = qp->send_cq;

    ibv_destroy_qp(qp);
    ibv_destroy_cq(cq);
}

/* Posts the first request of `qp`. Returns 0 or an errno. */
static int
uct_monarch_mlx5_post_bind(struct ibv_qp *qp, const uct_monarch_memh_t *memh)
{
    struct ibv_qp_ex *verbs     = ibv_qp_to_qp_ex(qp);
    struct mlx5dv_qp_ex *direct = mlx5dv_qp_ex_from_ibv_qp_ex(verbs);
    struct mlx5dv_qp rings      = {0};
    struct mlx5dv_obj object    = {.qp = {qp, &rings}};
    struct ibv_sge list[UCT_MONARCH_MLX5_MAX_PARTS];
    const uct_monarch_memh_t *part;
    uct_monarch_mlx5_bind_t *request;
    unsigned i;
    int error;

    error = mlx5dv_init_obj(&object, MLX5DV_OBJ_QP);
    if (error != 0) {
        return error;
    }

    for (i = 0; i < memh->num_parts; ++i) {
        part = &memh->parts[i];
        list[i] =
                (struct ibv_sge){uct_monarch_local_address(part, part->address),
                                 part->length, part->lkey};
    }

    ibv_wr_start(verbs);
    verbs->wr_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
    mlx5dv_wr_mkey_configure(direct, memh->indirect, 2,
                             &(struct mlx5dv_mkey_conf_attr){0});
    mlx5dv_wr_set_mkey_access_flags(
            direct, memh->access & ~(IBV_ACCESS_ON_DEMAND |
                                     IBV_ACCESS_RELAXED_ORDERING));
    mlx5dv_wr_set_mkey_layout_list(direct, memh->num_parts, list);

    /*
     * libmlx5 lets a key start at address 0, and has no call to move it. Like
     * any region it must have its memory's addresses, plus the epoch.
     */
    request                 = rings.sq.buf;
    request->key.start_addr = htobe64(list[0].addr);
    request->umr.mkey_mask |= htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR);
    return ibv_wr_complete(verbs);
}

/* Few keys are bound, so each gets a new queue pair and no lock is needed. */
static int uct_monarch_mlx5_join(uct_monarch_md_t *md, uct_monarch_memh_t *memh)
{
    struct mlx5dv_mkey *key = uct_monarch_mlx5_create_key(md, memh->num_parts);
    struct ibv_qp *qp;
    int error;

    if (key == NULL) {
        return errno;
    }

    memh->indirect = key;
    memh->lkey     = key->lkey;
    memh->rkey     = key->rkey;

    qp = uct_monarch_mlx5_create_binder(
            md, uct_monarch_align_up(memh->num_parts,
                                     UCT_MONARCH_MLX5_BLOCK_PARTS));
    if (qp == NULL) {
        return errno;
    }

    error = uct_monarch_loopback_connect(&md->device, qp);
    if (error == 0) {
        error = uct_monarch_mlx5_post_bind(qp, memh);
    }

    if (error == 0) {
        error = uct_monarch_loopback_wait(&md->device, qp);
    }

    uct_monarch_mlx5_destroy_binder(qp);
    return error;
}

static int uct_monarch_mlx5_unjoin(uct_monarch_memh_t *memh)
{
    return mlx5dv_destroy_mkey(memh->indirect);
}

static unsigned uct_monarch_mlx5_max_parts(const uct_monarch_md_t *md)
{
    struct mlx5dv_mkey *key = uct_monarch_mlx5_create_key(md, 1);
    struct ibv_qp *qp;
    unsigned parts;

    if (key == NULL) {
        ucs_debug("%s: no indirect keys, which need DEVX: %m", md->device.name);
        return 0;
    }

    mlx5dv_destroy_mkey(key);
    for (parts = UCT_MONARCH_MLX5_MAX_PARTS; parts > 0;
         parts -= UCT_MONARCH_MLX5_BLOCK_PARTS) {
        qp = uct_monarch_mlx5_create_binder(md, parts);
        if (qp != NULL) {
            uct_monarch_mlx5_destroy_binder(qp);
            break;
        }
    }

    return parts;
}

static int uct_monarch_mlx5_claim(uct_monarch_md_t *md)
{
    uct_monarch_md_caps_t *caps = &md->caps;

    if (!mlx5dv_is_supported(md->device.context->device)) {
        return 0;
    }

    caps->pages_any_iova = 1;
    caps->max_part       = UCT_MONARCH_MLX5_MAX_PART;

    /* Most devices have regions that are larger than any key. */
    if (caps->max_region < UCT_MONARCH_MLX5_MAX_PARTS * caps->max_part) {
        caps->max_parts = uct_monarch_mlx5_max_parts(md);
    }

    return 1;
}

const uct_monarch_md_vendor_t uct_monarch_md_mlx5 = {
        .claim     = uct_monarch_mlx5_claim,
        .max_parts = uct_monarch_mlx5_max_parts,
        .join      = uct_monarch_mlx5_join,
        .unjoin    = uct_monarch_mlx5_unjoin};
