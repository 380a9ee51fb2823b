/* SPDX-License-Identifier: BSD-3-Clause */

/* What belongs to an EFA's protection domain: SRD queue pairs. */

#ifndef UCT_MONARCH_MD_EFA_H_
#define UCT_MONARCH_MD_EFA_H_

#include "md/vendor.h"

#include <infiniband/efadv.h>

typedef struct {
    struct ibv_pd *pd;
    struct ibv_cq *send_cq;
    struct ibv_cq *recv_cq;
    struct ibv_qp_cap cap;
    unsigned access; /* the IBV_ACCESS_REMOTE_ rights that it will use */
    uint32_t qkey;
    uint8_t port_num;
    uint8_t rnr_retry;
} uct_monarch_efa_qp_params_t;

static inline int uct_monarch_md_is_efa(const uct_monarch_md_t *md)
{
    return md->vendor == &uct_monarch_md_efa;
}

/* Makes an SRD queue pair that is ready to send, or logs why not. */
ucs_status_t
uct_monarch_efa_create_qp(uct_monarch_device_t *device,
                          const uct_monarch_efa_qp_params_t *params,
                          struct ibv_qp **qp_p);

#endif
