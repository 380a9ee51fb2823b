/* SPDX-License-Identifier: BSD-3-Clause */

/* monarch_v: RC through libibverbs alone. */

#ifndef UCT_MONARCH_RC_VERBS_VERBS_H_
#define UCT_MONARCH_RC_VERBS_VERBS_H_

#include "base/copy.h"
#include "rc/conn/types.h"

#define UCT_MONARCH_VERBS_BATCH 16

/* The send requests of one batch. */
#define UCT_MONARCH_VERBS_CHAIN 64

/* Stands for missing immediate data. It has no valid kind. */
#define UCT_MONARCH_VERBS_NO_WORD UINT32_MAX

typedef enum {
    UCT_MONARCH_VERBS_API_AUTO,
    UCT_MONARCH_VERBS_API_EXTENDED,
    UCT_MONARCH_VERBS_API_CLASSIC
} uct_monarch_verbs_api_t;

typedef struct {
    uct_monarch_rc_config_t super;
    unsigned post_api;
} uct_monarch_verbs_config_t;

/* What a receive completion says. */
typedef struct {
    void *message;
    uint32_t length;
    uint32_t word;
    uint32_t qpn; /* the rest unless it is a plain message from the SRQ */
    uint8_t status;
    uint16_t vendor_code;
} uct_monarch_verbs_arrival_t;

typedef struct {
    struct ibv_recv_wr wr;
    struct ibv_sge sge;
} uct_monarch_verbs_receive_t;

typedef struct {
    uct_monarch_rc_iface_t super;
    struct ibv_cq_ex *tx_cq; /* both NULL with the classic calls */
    struct ibv_cq_ex *rx_cq;
    int has_wr_api;

    /* Polled, and not yet delivered. The array grows only between deliveries.
     */
    uint32_t plain_words; /* below this, a word needs no queue pair */
    unsigned num_arrivals;
    unsigned max_arrivals;
    uct_monarch_verbs_arrival_t *arrivals;

    /* Buffers on their way back to the SRQ; each request links to the next. */
    uct_monarch_verbs_receive_t *vacant; /* the next one to fill */
    uct_monarch_verbs_receive_t batch[UCT_MONARCH_VERBS_BATCH];

    /* Not on the stack, where guarding them would cost each call. */
    struct ibv_poll_cq_attr
            tx_poll_attr; /* one for both would take a register */
    struct ibv_poll_cq_attr rx_poll_attr;
    struct ibv_send_wr wr;
    struct ibv_send_wr *bad_wr;
    struct ibv_wc wc[UCT_MONARCH_RC_MAX_POLL];
    struct ibv_sge sge; /* of `wr`, if that is inline */

    struct {
        unsigned num_wrs;
        struct ibv_send_wr wrs[UCT_MONARCH_VERBS_CHAIN];
        struct ibv_sge sges[UCT_MONARCH_VERBS_CHAIN]; /* of the inline ones */
    } chain;
} uct_monarch_verbs_iface_t;

/*
 * A request in the shadow ring, where it is built. The provider's own ring is
 * hidden, and a resume has to post the request again.
 */
typedef struct {
    uint64_t remote_addr;
    uint32_t key; /* the remote one, or the word of a send */
    uint8_t opcode;
    uint8_t flags;           /* IBV_SEND_ */
    uint16_t count;          /* of pieces, or with IBV_SEND_INLINE of bytes */
    struct ibv_sge pieces[]; /* or inline data; or a piece and two operands */
} uct_monarch_verbs_shadow_t;

typedef struct {
    uct_monarch_rc_txq_t super;
    struct ibv_qp *verbs;
    struct ibv_qp_ex *extended;
    uint64_t id; /* its number, in the high half of each request's id */
    char *shadow;
    unsigned mask;
} uct_monarch_verbs_txq_t;

/* A request's id also has its opcode, whether it is a grant, and the queue's
 * counter after it. */
#define UCT_MONARCH_VERBS_ID_OPCODE_SHIFT 16
#define UCT_MONARCH_VERBS_ID_GRANT_SHIFT  24
#define UCT_MONARCH_VERBS_ID_QPN_SHIFT    32

extern ucs_config_field_t uct_monarch_verbs_config_table[];
extern const uct_monarch_rc_sender_t uct_monarch_verbs_classic_sender;
extern const uct_monarch_rc_sender_t uct_monarch_verbs_extended_sender;

ucs_status_t uct_monarch_verbs_iface_open(uct_md_h md, uct_worker_h worker,
                                          const uct_iface_params_t *params,
                                          const uct_iface_config_t *config,
                                          uct_iface_h *iface_p);

/* shadow.c */

/* Bytes of a request in the ring, once the iface knows its limits. */
size_t uct_monarch_verbs_shadow_size(const uct_monarch_rc_iface_t *iface);

/* For at least `length` requests. Returns 0 if memory is short. */
int uct_monarch_verbs_shadow_init(uct_monarch_verbs_txq_t *txq,
                                  unsigned length);

const void *
uct_monarch_verbs_unit(const uct_monarch_rc_txq_t *txq, uint16_t index);

uct_monarch_rc_entry_t uct_monarch_verbs_describe(const void *copy);

/* poll.c */

unsigned uct_monarch_verbs_progress_classic(uct_iface_h iface);

/*
 * Prepares the batch, and switches progress to the extended CQs if it has them.
 */
ucs_status_t uct_monarch_verbs_poll_init(uct_monarch_verbs_iface_t *iface);

unsigned uct_monarch_verbs_post_receives(uct_monarch_rc_iface_t *iface,
                                         uct_monarch_rc_qp_t *qp,
                                         unsigned count);

int uct_monarch_verbs_detach_rx(uct_monarch_rc_iface_t *iface,
                                uct_monarch_rc_qp_t *qp);
void uct_monarch_verbs_save_rx(uct_monarch_rc_iface_t *iface);
unsigned uct_monarch_verbs_poll_tx(uct_monarch_rc_iface_t *iface);

ucs_status_t uct_monarch_verbs_arm(uct_monarch_rc_iface_t *iface, int all_sends,
                                   int receives);

static UCS_F_ALWAYS_INLINE uct_monarch_verbs_iface_t *
uct_monarch_verbs_iface(uct_monarch_rc_iface_t *iface)
{
    return ucs_derived_of(iface, uct_monarch_verbs_iface_t);
}

static UCS_F_ALWAYS_INLINE uct_monarch_verbs_shadow_t *
uct_monarch_verbs_shadow(const uct_monarch_rc_iface_t *iface,
                         const uct_monarch_verbs_txq_t *txq, unsigned index)
{
    unsigned offset = (index & txq->mask) * iface->tx.unit_size;

    return (void *)(txq->shadow + offset);
}

#endif
