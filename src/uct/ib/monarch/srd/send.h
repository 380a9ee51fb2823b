/* SPDX-License-Identifier: BSD-3-Clause */

/* The data operations. */

#ifndef UCT_MONARCH_SRD_SEND_H_
#define UCT_MONARCH_SRD_SEND_H_

#include "srd/types.h"

/* The longest put or get. It goes in parts of what the device allows. */
#define UCT_MONARCH_SRD_MAX_ZCOPY UCS_TBYTE

/* Those that need a right which `access` lacks are unsupported. */
void uct_monarch_srd_set_data_ops(uct_iface_ops_t *ops, unsigned access);

ucs_status_t
uct_monarch_srd_put_sgl_zcopy(uct_ep_h ep, void *const *buffers,
                              const size_t *lengths, uct_mem_h const *memhs,
                              const uint64_t *remote_addrs,
                              uct_rkey_t const *rkeys, const size_t *counts,
                              const size_t *strides, size_t count,
                              uct_completion_t *comp);

static inline size_t
uct_monarch_srd_max_rdma_bcopy(const uct_monarch_srd_iface_t *iface)
{
    return ucs_min(iface->settings.seg_size, iface->tx.max_rdma);
}

#endif
