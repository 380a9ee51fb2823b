/* SPDX-License-Identifier: BSD-3-Clause */

/* What belongs to an EFA's protection domain: address handles and SRD QPs. */

#ifndef UCT_MONARCH_MD_EFA_H_
#define UCT_MONARCH_MD_EFA_H_

#include "md/vendor.h"

#include <infiniband/efadv.h>

/*
 * The way to one device. A domain has one for each, since a completion names
 * its sender by the handle, and destroying one fails its requests.
 */
typedef struct {
    union ibv_gid gid;
    struct ibv_ah *verbs;
    unsigned refcount;
    uint16_t number;
} uct_monarch_efa_ah_t;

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

/* For any thread. Returns NULL and sets errno. */
uct_monarch_efa_ah_t *uct_monarch_efa_ah_get(uct_monarch_md_t *md,
                                             uint8_t port_num,
                                             const uint8_t *gid);
void uct_monarch_efa_ah_put(uct_monarch_md_t *md, uct_monarch_efa_ah_t *ah);

/* Makes an SRD queue pair that is ready to send, or logs why not. */
ucs_status_t
uct_monarch_efa_create_qp(uct_monarch_device_t *device,
                          const uct_monarch_efa_qp_params_t *params,
                          struct ibv_qp **qp_p);

#endif
