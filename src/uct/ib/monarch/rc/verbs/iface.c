/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening a monarch_v iface, with the best calls that the provider has. */

#include "rc/uct/iface.h"
#include "device/error.h"
#include "rc/queue/probe.h"
#include "rc/tag/tag.h"
#include "rc/verbs/verbs.h"

static const char *uct_monarch_verbs_api_names[] = {"auto", "extended",
                                                    "classic", NULL};

/* clang-format off */
ucs_config_field_t uct_monarch_verbs_config_table[] = {
  {"MONARCH_", "", NULL,
   offsetof(uct_monarch_verbs_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_monarch_rc_config_table)},

  {"POST_API", "auto",
   "Which calls of libibverbs to use.\n"
   " extended - ibv_wr_* and ibv_start_poll.\n"
   " classic  - ibv_post_send and ibv_poll_cq.\n"
   " auto     - the extended ones where the provider has them.",
   offsetof(uct_monarch_verbs_config_t, post_api),
   UCS_CONFIG_TYPE_ENUM(uct_monarch_verbs_api_names)},

  {NULL}
};
/* clang-format on */

static const uct_monarch_costs_t uct_monarch_verbs_costs = {
        .post     = 310 * UCT_MONARCH_INSTRUCTION,
        .doorbell = UCT_MONARCH_DOORBELL,
        .buffer   = 25 * UCT_MONARCH_INSTRUCTION,
        .complete = 170 * UCT_MONARCH_INSTRUCTION,
        .receive  = 330 * UCT_MONARCH_INSTRUCTION};

static struct ibv_qp *
uct_monarch_verbs_qp_create(uct_monarch_rc_iface_t *iface,
                            struct ibv_qp_init_attr_ex *attr, unsigned flags)
{
    if (uct_monarch_verbs_iface(iface)->has_wr_api) {
        attr->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    }

    return flags ? uct_monarch_connectx_create_qp(attr, flags) :
                   ibv_create_qp_ex(iface->pd->context, attr);
}

static unsigned uct_monarch_verbs_txq_init(uct_monarch_rc_txq_t *rc_txq,
                                           const struct ibv_qp_cap *cap)
{
    uct_monarch_verbs_txq_t *txq =
            ucs_derived_of(rc_txq, uct_monarch_verbs_txq_t);

    txq->verbs    = rc_txq->qp->verbs;
    txq->extended = ibv_qp_to_qp_ex(txq->verbs);
    txq->id = (uint64_t)txq->verbs->qp_num << UCT_MONARCH_VERBS_ID_QPN_SHIFT;
    return uct_monarch_verbs_shadow_init(txq, cap->max_send_wr) ?
                   cap->max_send_wr :
                   0;
}

static void uct_monarch_verbs_cleanup(uct_monarch_rc_iface_t *iface)
{
    ucs_free(uct_monarch_verbs_iface(iface)->arrivals);
}

static const uct_monarch_rc_path_t uct_monarch_verbs_path = {
        .txq_size      = sizeof(uct_monarch_verbs_txq_t),
        .max_list      = UCT_MONARCH_VERBS_CHAIN,
        .fence_flag    = IBV_SEND_FENCE,
        .progress      = uct_monarch_verbs_progress_classic,
        .qp_create     = uct_monarch_verbs_qp_create,
        .txq_init      = uct_monarch_verbs_txq_init,
        .unit          = uct_monarch_verbs_unit,
        .describe      = uct_monarch_verbs_describe,
        .post_receives = uct_monarch_verbs_post_receives,
        .detach_rx     = uct_monarch_verbs_detach_rx,
        .save_rx       = uct_monarch_verbs_save_rx,
        .poll_tx       = uct_monarch_verbs_poll_tx,
        .arm           = uct_monarch_verbs_arm,
        .cleanup       = uct_monarch_verbs_cleanup};

static struct ibv_cq_ex *
uct_monarch_verbs_create_cq_ex(uct_monarch_rc_iface_t *iface, unsigned size,
                               uint64_t fields)
{
    struct ibv_cq_init_attr_ex attr = {
            .cqe        = size,
            .cq_context = &iface->super.watcher.listener,
            .channel    = iface->super.channel,
            .wc_flags   = fields,
            .comp_mask  = IBV_CQ_INIT_ATTR_MASK_FLAGS,
            .flags      = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
    struct ibv_cq_ex *cq = ibv_create_cq_ex(iface->pd->context, &attr);

    if (cq == NULL) {
        attr.comp_mask = 0;
        attr.flags     = 0;
        cq             = ibv_create_cq_ex(iface->pd->context, &attr);
    }

    return cq;
}

/* Tries for an extended CQ if there is an `extended_p`. */
static ucs_status_t uct_monarch_verbs_add_cq(uct_monarch_rc_iface_t *iface,
                                             unsigned size, uint64_t fields,
                                             struct ibv_cq **cq_p,
                                             struct ibv_cq_ex **extended_p)
{
    if (extended_p != NULL) {
        *extended_p = uct_monarch_verbs_create_cq_ex(iface, size, fields);
        *cq_p       = ibv_cq_ex_to_cq(*extended_p);
    }

    if (*cq_p == NULL) {
        *cq_p = ibv_create_cq(iface->pd->context, size,
                              &iface->super.watcher.listener,
                              iface->super.channel, 0);
    }

    return (*cq_p != NULL) ?
                   UCS_OK :
                   uct_monarch_locking_failed(iface->super.port.device,
                                              "ibv_create_cq", 0);
}

static ucs_status_t
uct_monarch_verbs_add_cqs(uct_monarch_verbs_iface_t *iface, int try_extended)
{
    uct_monarch_rc_iface_t *rc = &iface->super;
    ucs_status_t status        = UCS_OK;

    if (rc->tags == NULL) {
        status = uct_monarch_verbs_add_cq(
                rc, rc->rx.cq_size,
                IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM |
                        IBV_WC_EX_WITH_QP_NUM,
                &rc->rx.cq, try_extended ? &iface->rx_cq : NULL);
    }

    if (status != UCS_OK) {
        return status;
    }

    status = uct_monarch_verbs_add_cq(
            rc, rc->settings.tx_cq_len - 1, 0, &rc->tx.cq,
            (iface->rx_cq != NULL) ? &iface->tx_cq : NULL);

    /* Progress takes both to be extended, or neither. */
    if (iface->tx_cq == NULL) {
        iface->rx_cq = NULL;
    }

    return status;
}

static ucs_status_t uct_monarch_verbs_probe(uct_monarch_verbs_iface_t *iface,
                                            uct_monarch_verbs_api_t api)
{
    uct_monarch_rc_iface_t *rc = &iface->super;
    struct ibv_qp *qp          = NULL;
    int has_wr_api;

    if (api != UCT_MONARCH_VERBS_API_CLASSIC) {
        iface->has_wr_api = 1;
        qp = uct_monarch_rc_probe_queue(rc, rc->settings.tx_queue_len);
    }

    if (qp == NULL) {
        iface->has_wr_api = 0;
        qp = uct_monarch_rc_probe_queue(rc, rc->settings.tx_queue_len);
    }

    if (qp == NULL) {
        return uct_monarch_locking_failed(rc->super.port.device,
                                          "ibv_create_qp", 0);
    }

    has_wr_api = iface->has_wr_api && (ibv_qp_to_qp_ex(qp) != NULL);
    ibv_destroy_qp(qp);
    if (!has_wr_api && (api == UCT_MONARCH_VERBS_API_EXTENDED)) {
        return uct_monarch_bad_setting("V_POST_API",
                                       "=extended, but %s lacks those calls; "
                                       "allowed are auto, classic",
                                       rc->super.port.name);
    }

    rc->sender         = has_wr_api ? &uct_monarch_verbs_extended_sender :
                                      &uct_monarch_verbs_classic_sender;
    rc->tx.max_units   = 1;
    rc->tx.queue_units = rc->settings.tx_queue_len;
    rc->tx.unit_size   = uct_monarch_verbs_shadow_size(rc);
    return UCS_OK;
}

ucs_status_t uct_monarch_verbs_iface_open(uct_md_h md, uct_worker_h worker,
                                          const uct_iface_params_t *params,
                                          const uct_iface_config_t *tl_config,
                                          uct_iface_h *iface_p)
{
    const uct_monarch_verbs_config_t *config = (const void *)tl_config;
    int try_extended = (config->post_api != UCT_MONARCH_VERBS_API_CLASSIC);
    uct_monarch_verbs_iface_t *iface =
            ucs_calloc(1, sizeof(*iface), "monarch_v_iface");
    uct_monarch_rc_iface_t *rc = &iface->super;
    ucs_status_t status;

    if (iface == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_monarch_rc_iface_init(rc, &uct_monarch_verbs_path, md, worker,
                                       params, &config->super);
    if (status != UCS_OK) {
        return status;
    }

    /* Without a thread domain the provider only takes locks. */
    uct_monarch_rc_iface_add_thread_domain(rc);
    rc->super.costs = &uct_monarch_verbs_costs;

    status = uct_monarch_rc_tags_open(rc, params);
    if (status == UCS_OK) {
        status = uct_monarch_rc_iface_add_srq(rc);
    }

    if (status == UCS_OK) {
        status = uct_monarch_verbs_add_cqs(iface, try_extended);
    }

    if (status == UCS_OK) {
        status = uct_monarch_verbs_probe(iface, config->post_api);
    }

    if (status == UCS_OK) {
        status = uct_monarch_verbs_poll_init(iface);
    }

    if (status == UCS_OK) {
        status = uct_monarch_rc_iface_start(rc, params, &config->super);
    }

    if (status != UCS_OK) {
        uct_monarch_rc_iface_destroy(&rc->super);
        return status;
    }

    *iface_p = &rc->super.super.super;
    return UCS_OK;
}
