/* SPDX-License-Identifier: BSD-3-Clause */

/* A ConnectX-6 as its kernel driver presents it. */

#include "blueflame.h"
#include "doorbell.h"
#include "firmware.h"
#include "recv.h"
#include "sq.h"
#include "tags.h"
#include "ud.h"
#include "umr.h"
#include "writes.h"
#include "../core/memory.h"
#include "../core/port.h"
#include "../core/qp.h"

#include <errno.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>
#include <sys/param.h>

#define MAX_QUEUE_SIZE 32768

static int open_context(context_t *context, const command_t *command)
{
    const struct mlx5_ib_alloc_ucontext_req_v2 *in = command->driver_in;
    const config_t *config                         = CONFIG(context);
    bool wants_devx = in->flags & MLX5_IB_ALLOC_UCTX_DEVX;

    /* With no registers given out here, libmlx5 asks for each page itself. */
    struct mlx5_ib_alloc_ucontext_resp out = {
            .comp_mask = config->ece ? MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE : 0,
            .qp_tab_size     = 1 << 24,
            .bf_reg_size     = config->bf ? (2 * REGISTER_HALF_SIZE) : 0,
            .cache_line_size = 64,
            .max_sq_desc_sz  = MAX_WQE_SIZE,
            .max_rq_desc_sz  = MAX_RECV_SIZE,
            .max_send_wqebb  = MAX_QUEUE_SIZE,
            .max_recv_wr     = MAX_QUEUE_SIZE,
            .max_srq_recv_wr = MAX_QUEUE_SIZE,
            .num_ports       = 1,
            .response_length = MIN(sizeof(out), command->driver_out_size),
            .cqe_version     = 1,
            .cmds_supp_uhw   = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE |
                             MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
            .log_uar_size      = 12,
            .num_uars_per_page = 1};

    if (wants_devx && (!config->devx || (config->vendor != VENDOR_NATIVE))) {
        return EOPNOTSUPP;
    }

    mlx5_context(context)->has_devx = wants_devx;
    memcpy(command->driver_out, &out, out.response_length);
    return 0;
}

static void query_device(const config_t *config,
                         struct ib_uverbs_ex_query_device_resp *attr)
{
    struct ib_uverbs_query_device_resp *base = &attr->base;

    base->fw_ver           = (20ul << 32) | (39 << 16) | 1002;
    base->vendor_id        = 0x2c9;
    base->device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT |
                             IBV_DEVICE_SYS_IMAGE_GUID |
                             IBV_DEVICE_RC_RNR_NAK_GEN;
    base->max_qp_wr           = MAX_QUEUE_SIZE;
    base->max_cqe             = (1 << 22) - 1;
    base->max_qp_rd_atom      = config->read_depth;
    base->max_qp_init_rd_atom = config->read_depth;
    base->max_res_rd_atom     = config->read_depth * base->max_qp;
    base->atomic_cap          = config->atomics; /* in the same order */
    base->local_ca_ack_delay  = 16;
    attr->device_cap_flags_ex = base->device_cap_flags;

    if (config->srq) {
        base->max_srq     = ARRAY_SIZE(fabric->srqs);
        base->max_srq_wr  = MAX_QUEUE_SIZE - 1;
        base->max_srq_sge = config->sge;
    }

    if (config->odp) {
        attr->odp_caps.general_caps =
                IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT;
        attr->odp_caps.per_transport_caps.ud_odp_caps = IBV_ODP_SUPPORT_SEND;
        attr->odp_caps.per_transport_caps.rc_odp_caps =
                IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
                IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV;
    }

    if (tags_are_supported(config)) {
        attr->tm_caps = (struct ib_uverbs_tm_caps){
                .max_rndv_hdr_size = MAX_RENDEZVOUS_HEADER,
                .max_num_tags      = MAX_TAGS,
                .flags             = IBV_TM_CAP_RC,
                .max_ops           = MAX_QUEUE_SIZE,
                .max_sge           = 1};
    }
}

static int alloc_pd(object_t *pd, const command_t *command)
{
    ((struct mlx5_ib_alloc_pd_resp *)command->driver_out)->pdn = pd->index;
    return 0;
}

/* The model routes by GID, so any MAC address will do. */
static int create_ah(ah_t *ah __attribute__((unused)), const address_t *address,
                     const command_t *command)
{
    struct mlx5_ib_create_ah_resp *out = command->driver_out;

    out->response_length = sizeof(*out);
    out->dmac[0]         = 0x02;
    memcpy(out->dmac + 2, address->dgid + 12, 4);
    return 0;
}

static int create_qp(qp_t *qp, const command_t *command)
{
    const struct mlx5_ib_create_qp *in = command->driver_in;
    uar_t *uar = object_lookup(KIND_UAR, in->bfreg_index, command->context);
    mlx5_qp_t *state  = mlx5_qp(qp);
    uint32_t rq_bytes = in->rq_wqe_count << in->rq_wqe_shift;

    if (in->flags & MLX5_QP_FLAG_SIGNATURE) {
        return EOPNOTSUPP;
    } else if ((uar == NULL) || !(in->flags & MLX5_QP_FLAG_UAR_PAGE_INDEX)) {
        return EINVAL;
    }

    qp->uar           = uar->object.index;
    qp->sq_size       = in->sq_wqe_count;
    qp->rq_size       = in->rq_wqe_count;
    qp->bytes         = rq_bytes + (qp->sq_size * MLX5_SEND_WQE_BB);
    state->rq         = in->buf_addr;
    state->sq         = in->buf_addr + rq_bytes;
    state->record     = in->db_addr;
    state->rq_stride  = 1 << in->rq_wqe_shift;
    state->user_index = in->uidx;
    state->flags      = in->flags;

    if (in->ece_options != 0) {
        ((struct mlx5_ib_create_qp_resp *)command->driver_out)->ece_options =
                CONFIG(qp)->ece;
    }

    if (CONFIG(qp)->doorbell == DOORBELL_TRAP) {
        doorbell_read_all();
        trap_page(uar, blueflame_store);
    }
    return memory_pin_ring(&qp->object, in->buf_addr, qp->bytes);
}

static void settle_qp(qp_t *qp)
{
    blueflame_end_own_bursts(&fabric->uars[qp->uar]);
    doorbell_read_all();
}

static void reset_qp(qp_t *qp)
{
    mlx5_qp_t *state = mlx5_qp(qp);

    COUNTERS(qp)->srq_leaks += state->has_held_entry && (qp->srq != 0);
    *state = (mlx5_qp_t){.rq         = state->rq,
                         .sq         = state->sq,
                         .record     = state->record,
                         .rq_stride  = state->rq_stride,
                         .user_index = state->user_index,
                         .flags      = state->flags};
}

static void release(object_t *object)
{
    if (object->kind == KIND_SRQ) {
        tags_release((srq_t *)object);
    } else if (!object_is_local(object)) {
        return;
    } else if (object->kind == KIND_MR) {
        writes_push(object->device);
    } else if (object->kind == KIND_CONTEXT) {
        /* The process may be about to end, and its writes were acknowledged. */
        for (unsigned device = 0; device < MAX_DEVICES; ++device) {
            writes_push(device);
        }
    }
}

static bool run_qp(qp_t *qp, unsigned *work_p)
{
    bool waits = sq_run(qp, work_p);

    return ((qp->state == IBV_QPS_ERR) && recv_flush(qp, work_p)) || waits;
}

static unsigned run_rest(void)
{
    unsigned work = writes_run() + ud_run();

    for_each_object(cq_t, cq, KIND_CQ, self)
    {
        work += cq_notify(cq);
    }
    return work;
}

static void attach(void)
{
    writes_forget();
    ud_forget();
}

static const method_t methods[] = {
        {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, method_alloc_uar,
         true},
        {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, method_destroy_uar,
         true},
        {MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, method_devx_command,
         false},
        {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE,
         method_devx_create, false},
        {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY,
         method_devx_query, false},
        {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
         method_devx_modify, false},
        {MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY,
         method_devx_destroy, true},
        {0}};

static const char *const lacks[] = {"rdma",       "max_rdma",    "generation",
                                    "notify",     "tx_batch",    "reorder",
                                    "stragglers", "srd_timeout", NULL};

const model_t mlx5_model = {.name            = "mlx5",
                            .pci_vendor      = 0x15b3,
                            .pci_device      = 0x101b,
                            .abi_version     = MLX5_IB_UVERBS_ABI_VERSION,
                            .node_type       = "1: CA",
                            .lacks           = lacks,
                            .reliable_type   = IBV_QPT_RC,
                            .spare_cqes      = 1,
                            .methods         = methods,
                            .open_context    = open_context,
                            .query_device    = query_device,
                            .alloc_pd        = alloc_pd,
                            .create_ah       = create_ah,
                            .create_cq       = cq_create,
                            .create_srq      = srq_create,
                            .create_qp       = create_qp,
                            .settle_qp       = settle_qp,
                            .reset_qp        = reset_qp,
                            .amend_device    = firmware_amend_device,
                            .modify_qp       = firmware_modify_qp,
                            .fail_qp         = recv_hold_entry,
                            .release         = release,
                            .read_doorbells  = doorbell_read_all,
                            .sweep           = doorbell_sweep,
                            .run_qp          = run_qp,
                            .run_rest        = run_rest,
                            .posted_receives = recv_posted,
                            .attach          = attach};
