/* SPDX-License-Identifier: BSD-3-Clause */

/* An Elastic Fabric Adapter as its kernel driver presents it. */

#include "cq.h"
#include "rings.h"
#include "sq.h"
#include "srd.h"
#include "../core/process.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define AMAZON        0x1d0f
#define FIRST_PART    0xefa0
#define MIN_SQ_SIZE   32
#define MAX_SQ_SIZE   4096
#define MAX_RQ_SIZE   32768
#define MAX_NUMBER    0xffff   /* of a QP, and of the index in a key */
#define CAN_WRITE_BIT (1 << 5) /* older kernel headers lack it */

static int open_context(context_t *context, const command_t *command)
{
    struct efa_ibv_alloc_ucontext_resp out = {
            .cmds_supp_udata_mask = EFA_USER_CMDS_SUPP_UDATA_QUERY_DEVICE |
                                    EFA_USER_CMDS_SUPP_UDATA_CREATE_AH,
            .sub_cqs_per_cq  = CONFIG(context)->generation ? 1 : MAX_SUB_CQS,
            .inline_buf_size = MAX_INLINE,
            .max_llq_size    = MAX_SQ_SIZE * sizeof(send_wqe_t),
            .max_tx_batch    = CONFIG(context)->tx_batch,
            .min_sq_wr       = MIN_SQ_SIZE};

    memcpy(command->driver_out, &out,
           MIN(sizeof(out), command->driver_out_size));
    return 0;
}

static void query_device(const config_t *config,
                         struct ib_uverbs_ex_query_device_resp *attr)
{
    struct ib_uverbs_query_device_resp *base = &attr->base;

    /* libefa has a table of max_qp entries, and all processes share numbers. */
    base->max_qp         = MAX_NUMBER;
    base->vendor_id      = AMAZON;
    base->vendor_part_id = FIRST_PART + config->generation;
    base->max_qp_wr      = MAX_SQ_SIZE;
    base->max_cqe        = MAX_CQ_SIZE;
    base->max_sge        = MAX_SEND_BUFFERS;
    base->max_sge_rd     = (config->rdma != RDMA_NONE);
    base->max_pkeys      = 1;
}

static void amend_device(const command_t *command)
{
    const config_t *config                  = CONFIG(command->context);
    struct efa_ibv_ex_query_device_resp out = {
            .max_sq_wr     = MAX_SQ_SIZE,
            .max_rq_wr     = MAX_RQ_SIZE,
            .max_sq_sge    = MAX_SEND_BUFFERS,
            .max_rq_sge    = MAX_RECV_BUFFERS,
            .max_rdma_size = (config->rdma != RDMA_NONE) ? config->max_rdma : 0,
            .device_caps   = EFA_QUERY_DEVICE_CAPS_RNR_RETRY};

    if (config->rdma >= RDMA_READ) {
        out.device_caps |= EFA_QUERY_DEVICE_CAPS_RDMA_READ;
    }
    if (config->rdma == RDMA_WRITE) {
        out.device_caps |= CAN_WRITE_BIT;
    }
    if (config->notify) {
        out.device_caps |= EFA_QUERY_DEVICE_CAPS_CQ_NOTIFICATIONS;
    }

    memcpy(command->driver_out, &out,
           MIN(sizeof(out), command->driver_out_size));
}

static void amend_port(struct ib_uverbs_query_port_resp *attr)
{
    attr->max_msg_sz  = MAX_SEND_LENGTH;
    attr->gid_tbl_len = attr->pkey_tbl_len = attr->max_vl_num = 1;
    attr->lid = attr->sm_lid = 0;
    attr->link_layer         = IBV_LINK_LAYER_UNSPECIFIED;
}

static int alloc_pd(object_t *pd, const command_t *command)
{
    ((struct efa_ibv_alloc_pd_resp *)command->driver_out)->pdn = pd->index;
    return 0;
}

static int create_mr(mr_t *mr)
{
    uint64_t rdma    = CONFIG(mr)->rdma;
    uint32_t allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_OPTIONAL_RANGE |
                       ((rdma >= RDMA_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
                       ((rdma == RDMA_WRITE) ? IBV_ACCESS_REMOTE_WRITE : 0);

    mr->key = (mr->object.index << 8) | (mr->object.generation & 0xff);
    if (mr->access & ~allowed) {
        return EOPNOTSUPP;
    }
    return (mr->object.index > MAX_NUMBER) ? ENOMEM : 0;
}

/* A domain's handles for one GID have one number. */
static int
create_ah(ah_t *ah, const address_t *address, const command_t *command)
{
    struct efa_ibv_create_ah_resp *out = command->driver_out;
    const ah_t *twin                   = srd_find_ah_to(ah->pd, address->dgid);
    uint16_t number                    = 0;

    if (!address->is_global) {
        return EINVAL;
    }

    efa_ah(ah)->number = UNKNOWN_AH;
    while (srd_find_ah(ah->pd, number) != NULL) {
        ++number;
    }

    out->efa_address_handle = twin ? efa_ah(twin)->number : number;
    efa_ah(ah)->number      = out->efa_address_handle;
    memcpy(efa_ah(ah)->gid, address->dgid, sizeof(address->dgid));
    return 0;
}

static int create_srq(srq_t *srq __attribute__((unused)),
                      const command_t *command __attribute__((unused)))
{
    return EOPNOTSUPP;
}

/* The send doorbell has a page of its own, so that it can be trapped. */
static int create_doorbell(qp_t *qp, const command_t *command)
{
    struct efa_ibv_create_qp_resp *out = command->driver_out;
    uar_t *uar = object_create(KIND_UAR, command->context);

    if (uar == NULL) {
        return ENOMEM;
    }

    qp->uar             = uar->object.index;
    out->sq_db_mmap_key = (uint64_t)qp->uar * getpagesize();
    uar->page           = map_pages(getpagesize(), PROT_READ | PROT_WRITE,
                                    command->context->fd, out->sq_db_mmap_key);
    if (uar->page == NULL) {
        return ENOMEM;
    }

    memset(uar->page, 0, getpagesize());
    return 0;
}

static size_t requests_size(const qp_t *qp)
{
    return qp->sq_size * sizeof(request_t);
}

static int create_qp(qp_t *qp, const command_t *command)
{
    const struct efa_ibv_create_qp *in = command->driver_in;
    struct efa_ibv_create_qp_resp *out = command->driver_out;
    efa_qp_t *state                    = efa_qp(qp);
    uint64_t rq_bytes                  = round_up_to_pages(in->rq_ring_size);

    qp->qpn     = qp->object.index;
    qp->sq_size = in->sq_ring_size / sizeof(send_wqe_t);
    qp->rq_size = in->rq_ring_size / sizeof(recv_wqe_t);
    qp->bytes   = in->sq_ring_size + in->rq_ring_size;
    if ((qp->sq_size > MAX_SQ_SIZE) || (qp->rq_size > MAX_RQ_SIZE)) {
        return EINVAL;
    }

    state->requests =
            map_pages(requests_size(qp), PROT_READ | PROT_WRITE, -1, 0);
    if ((qp->qpn >= MAX_NUMBER) || (state->requests == NULL) ||
        rings_create(&state->rings, &qp->object, rq_bytes + in->sq_ring_size)) {
        return ENOMEM;
    }

    state->rq              = (uintptr_t)state->rings.pages + getpagesize();
    state->sq              = state->rq + rq_bytes;
    out->rq_db_mmap_key    = state->rings.offset;
    out->rq_mmap_key       = out->rq_db_mmap_key + getpagesize();
    out->rq_mmap_size      = rq_bytes;
    out->llq_desc_mmap_key = out->rq_mmap_key + rq_bytes;
    out->send_sub_cq_idx   = efa_cq_ring_of(qp->send_cq, qp);
    out->recv_sub_cq_idx   = efa_cq_ring_of(qp->recv_cq, qp);
    return create_doorbell(qp, command);
}

/* libefa maps the doorbell only after the QP is made. */
static void settle_qp(qp_t *qp)
{
    efa_sq_read_doorbells();
    if (qp->state == IBV_QPS_RESET) {
        qp->attr.rnr_retry = ENDLESS_RETRIES;
    } else if ((qp->state == IBV_QPS_INIT) &&
               (CONFIG(qp)->doorbell == DOORBELL_TRAP)) {
        trap_page(&fabric->uars[qp->uar], efa_sq_store);
    }
}

static void reset_qp(qp_t *qp)
{
    efa_qp_t *state = efa_qp(qp);

    *state = (efa_qp_t){.rings    = state->rings,
                        .sq       = state->sq,
                        .rq       = state->rq,
                        .requests = state->requests};
    memset(state->rings.pages, 0, sizeof(uint32_t));
    memset(fabric->uars[qp->uar].page, 0, sizeof(uint32_t));
}

static void release(object_t *object)
{
    qp_t *qp = (qp_t *)object;

    if (!object_is_local(object)) {
        return;
    } else if (object->kind == KIND_CQ) {
        rings_destroy(&efa_cq((cq_t *)object)->rings, object);
    } else if (object->kind == KIND_QP) {
        rings_destroy(&efa_qp(qp)->rings, object);
        if (efa_qp(qp)->requests != NULL) {
            unmap_pages(efa_qp(qp)->requests, requests_size(qp));
        }
        if (qp->uar != 0) {
            object_destroy(&fabric->uars[qp->uar].object);
            qp->uar = 0;
        }
    }
}

static const method_t methods[] = {{0}};

static const char *const lacks[] = {"link",
                                    "mtu",
                                    "subnet",
                                    "lmc",
                                    "pkeys",
                                    "gids",
                                    "srq",
                                    "atomics",
                                    "masked_atomics",
                                    "bf",
                                    "inline",
                                    "sge",
                                    "atomic_reply",
                                    "vendor",
                                    "wr_api",
                                    "odp",
                                    "devx",
                                    "tm",
                                    "srq_shuffle",
                                    "defer_reads",
                                    "delay_writes",
                                    "ud_loss",
                                    "ud_repeat",
                                    "ud_reorder",
                                    "ack_window",
                                    "old_reads",
                                    "error_psn",
                                    "gids_move",
                                    "ooo",
                                    "relaxed",
                                    "ar_forced",
                                    "lag",
                                    "ece",
                                    "read_depth",
                                    "driver",
                                    "tclass",
                                    NULL};

const model_t efa_model = {.name              = "efa",
                           .pci_vendor        = AMAZON,
                           .pci_device        = FIRST_PART,
                           .abi_version       = EFA_UVERBS_ABI_VERSION,
                           .node_type         = "7: unspecified",
                           .lacks             = lacks,
                           .reliable_type     = IBV_QPT_DRIVER,
                           .methods           = methods,
                           .open_context      = open_context,
                           .query_device      = query_device,
                           .alloc_pd          = alloc_pd,
                           .create_ah         = create_ah,
                           .create_cq         = efa_cq_create,
                           .create_srq        = create_srq,
                           .create_qp         = create_qp,
                           .settle_qp         = settle_qp,
                           .reset_qp          = reset_qp,
                           .release           = release,
                           .read_doorbells    = efa_sq_read_doorbells,
                           .run_qp            = efa_sq_run,
                           .run_rest          = efa_cq_notify_all,
                           .posted_receives   = srd_posted_receives,
                           .amend_device      = amend_device,
                           .amend_port        = amend_port,
                           .create_mr         = create_mr,
                           .read_arm_requests = efa_cq_read_arm_requests};
