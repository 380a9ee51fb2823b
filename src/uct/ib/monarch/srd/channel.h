/* SPDX-License-Identifier: BSD-3-Clause */

/* The receiving side: putting messages in order, credits and receives. */

#ifndef UCT_MONARCH_SRD_CHANNEL_H_
#define UCT_MONARCH_SRD_CHANNEL_H_

#include "srd/queues.h"

#define UCT_MONARCH_SRD_NUM_CHANNELS UCS_BIT(UCT_MONARCH_SRD_CHANNEL_BITS)

/* The fields of an immediate, as they lie in a label. */
#define UCT_MONARCH_SRD_LABEL_ID       (32 + UCT_MONARCH_SRD_ID_SHIFT)
#define UCT_MONARCH_SRD_LABEL_SEQUENCE (32 + UCT_MONARCH_SRD_SEQUENCE_SHIFT)

/* For the async thread. It takes `path`'s handle, unless it returns NULL. */
uct_monarch_srd_channel_t *
uct_monarch_srd_channel_open(uct_monarch_srd_iface_t *iface,
                             const uct_monarch_peer_t *peer,
                             const uct_monarch_srd_path_t *path,
                             int expects_messages);

/* Takes back the receives that the iface keeps for it. */
void uct_monarch_srd_channel_withdraw(uct_monarch_srd_channel_t *channel);

void uct_monarch_srd_channel_free(uct_monarch_srd_channel_t *channel);

/* When its countdown has run out. */
void uct_monarch_srd_channel_catch_up(uct_monarch_srd_iface_t *iface,
                                      uct_monarch_srd_channel_t *channel);

/* Any packet but the next message of a channel. Returns whether to repost. */
int uct_monarch_srd_receive_slow(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_efa_receive_t *receive,
                                 const uct_monarch_efa_cqe_t *cqe);

/* Gives a receive another buffer. */
void uct_monarch_srd_receive_set(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_efa_receive_t *receive,
                                 void *message);

/* Posts receives until the channels have theirs, if memory allows. */
void uct_monarch_srd_add_receives(uct_monarch_srd_iface_t *iface);

/* An endpoint's first messages will bring it a grant, which needs a receive. */
void uct_monarch_srd_expect_grant(uct_monarch_srd_ep_t *ep);

/* Sends the grants that are due, as far as there is room. */
void uct_monarch_srd_send_grants(uct_monarch_srd_iface_t *iface);
void uct_monarch_srd_grant_ended(uct_monarch_srd_iface_t *iface,
                                 uct_monarch_srd_channel_t *channel,
                                 unsigned code);

static UCS_F_ALWAYS_INLINE uct_monarch_srd_channel_t *
uct_monarch_srd_channel_find(const uct_monarch_srd_iface_t *iface,
                             uint16_t number)
{
    return __atomic_load_n(&iface->rx.channels[number], __ATOMIC_ACQUIRE);
}

static UCS_F_ALWAYS_INLINE unsigned uct_monarch_srd_label_id(uint64_t label)
{
    return (label >> UCT_MONARCH_SRD_LABEL_ID) % UCT_AM_ID_MAX;
}

/* The bits in which a label differs from the one that a channel expects. */
static UCS_F_ALWAYS_INLINE uint64_t uct_monarch_srd_mismatch(
        const uct_monarch_srd_channel_t *channel, uint64_t label)
{
    return (label ^ channel->expected) &
           ~((uint64_t)(UCT_AM_ID_MAX - 1) << UCT_MONARCH_SRD_LABEL_ID);
}

/* Whether a receive has ended well, with a send that has an immediate. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_srd_is_packet(const uct_monarch_efa_cqe_t *cqe)
{
    return (cqe->status == UCT_MONARCH_EFA_OK) &&
           ((cqe->flags &
             (UCT_MONARCH_EFA_CQE_IMMEDIATE | UCT_MONARCH_EFA_CQE_OPCODE)) ==
            UCT_MONARCH_EFA_CQE_IMMEDIATE);
}

#endif
