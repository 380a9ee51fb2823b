/* SPDX-License-Identifier: BSD-3-Clause */

#include "ud.h"
#include "recv.h"
#include "../core/engine.h"
#include "../core/faults.h"
#include "../core/outage.h"
#include "../core/port.h"
#include "../core/qp.h"

#include <netinet/ip.h>
#include <string.h>

#define QKEY_USE_OWN     0x80000000u
#define AV_HAS_GRH       (1u << 30)
#define CQE_HAS_GRH      (1u << 28)
#define NEXT_HEADER_IB   0x1b
#define TRANSPORT_BYTES  24 /* BTH, DETH and ICRC */
#define UDP_HEADER_BYTES 8

typedef struct {
    qp_t sender; /* a copy, since a datagram can outlive its QP */
    address_t address;
    uint32_t qpn, qkey, length;
    uint32_t immediate;
    uint8_t opcode;
    bool is_solicited;
    struct ibv_grh grh;
    char data[MAX_MTU];
} datagram_t;

static datagram_t held;
static uint64_t held_since; /* 0 if there is none */

static address_t read_address(const qp_t *qp, const struct mlx5_wqe_av *av)
{
    address_t address = {.dlid          = be16toh(av->rlid),
                         .sl            = av->stat_rate_sl & 0xf,
                         .src_path_bits = av->fl_mlid & 0x7f};
    uint32_t word;

    if (av->dqp_dct & htobe32(MLX5_EXTENDED_UD_AV)) {
        word = be32toh(av->grh_gid_fl);
        address.is_global =
                (word & AV_HAS_GRH) || (CONFIG(qp)->link == LINK_ROCE);
        address.sgid_index    = word >> 20;
        address.flow_label    = word & FLOW_LABEL_MASK;
        address.traffic_class = av->tclass;
        address.hop_limit     = av->hop_limit;
        memcpy(address.dgid, av->rgid, sizeof(address.dgid));
    }
    return address;
}

/* An IPv4 header takes the second half of the room for a GRH. */
static void write_ip4_header(datagram_t *datagram, const union ibv_gid *source)
{
    const address_t *address = &datagram->address;
    struct iphdr header      = {.version = 4,
                                .ihl     = sizeof(header) / 4,
                                .tos     = address->traffic_class,
                                .tot_len =
                                        htobe16(sizeof(header) + UDP_HEADER_BYTES +
                                                TRANSPORT_BYTES + datagram->length),
                                .ttl      = address->hop_limit,
                                .protocol = IPPROTO_UDP};
    uint16_t words[sizeof(header) / 2];
    uint32_t sum = 0;

    memcpy(&header.saddr, source->raw + 12, sizeof(header.saddr));
    memcpy(&header.daddr, address->dgid + 12, sizeof(header.daddr));
    memcpy(words, &header, sizeof(header));
    for (unsigned i = 0; i < ARRAY_SIZE(words); ++i) {
        sum += words[i];
        sum = (sum & 0xffff) + (sum >> 16);
    }

    header.check = ~sum;
    memcpy((char *)&datagram->grh + sizeof(header), &header, sizeof(header));
}

static void write_grh(datagram_t *datagram)
{
    const address_t *address = &datagram->address;
    struct ibv_grh *grh      = &datagram->grh;
    union ibv_gid source;
    gid_kind_t kind = port_gid(datagram->sender.object.device,
                               address->sgid_index, &source);

    /* What a device leaves undefined must not look useful. */
    memset(grh, 0xa5, sizeof(*grh));
    if (!address->is_global) {
        return;
    } else if (kind == GID_IP4_V2) {
        write_ip4_header(datagram, &source);
        return;
    }

    grh->version_tclass_flow = htobe32(
            (6u << 28) | (address->traffic_class << 20) | address->flow_label);
    grh->paylen    = htobe16(TRANSPORT_BYTES + datagram->length);
    grh->next_hdr  = gid_is_v2(kind) ? IPPROTO_UDP : NEXT_HEADER_IB;
    grh->hop_limit = address->hop_limit;
    grh->sgid      = source;
    memcpy(&grh->dgid, address->dgid, sizeof(grh->dgid));
}

static bool try_to_deliver(const datagram_t *datagram)
{
    const address_t *address = &datagram->address;
    const qp_t *sender       = &datagram->sender;
    unsigned device          = sender->object.device;
    qp_t *peer               = qp_find(datagram->qpn);
    span_t payload;
    cqe_t cqe = {0};

    if ((peer == NULL) || (peer->type != IBV_QPT_UD) ||
        ((peer->state != IBV_QPS_RTR) && (peer->state != IBV_QPS_RTS)) ||
        (port_route(device, address) != peer->object.device) ||
        !outage_pass((path_t){device, peer->object.device}, WAY_OUT, 1) ||
        (peer->attr.qkey != datagram->qkey) ||
        !port_pkeys_match(sender, peer) || (datagram->length > qp_mtu(peer))) {
        return false;
    }

    cqe.fields.flags_rqpn     = htobe32((address->is_global ? CQE_HAS_GRH : 0) |
                                        (address->sl << 24) | sender->qpn);
    cqe.fields.imm_inval_pkey = (datagram->opcode == MLX5_CQE_RESP_SEND_IMM) ?
                                        datagram->immediate :
                                        htobe32(peer->attr.pkey_index);
    cqe.fields.op_own         = datagram->is_solicited ? CQE_SOLICITED : 0;
    if (CONFIG(peer)->link == LINK_IB) {
        cqe.fields.slid =
                htobe16(port_lid(device) | (address->src_path_bits &
                                            ((1 << CONFIG(sender)->lmc) - 1)));
        cqe.fields.ml_path = address->dlid - port_lid(peer->object.device);
    }

    span_wrap(&payload, &datagram->grh, sizeof(datagram->grh));
    span_append(&payload, datagram->data, datagram->length);
    return recv_deliver(peer, &cqe, datagram->opcode, &payload) == SUCCESS;
}

static void deliver(const datagram_t *datagram)
{
    COUNTERS(&datagram->sender)->ud_dropped += !try_to_deliver(datagram);
}

static void release_held(void)
{
    if (held_since != 0) {
        held_since = 0;
        deliver(&held);
    }
}

static void transmit(const datagram_t *datagram)
{
    const config_t *config = CONFIG(&datagram->sender);

    if (faults_happen(config->ud_loss)) {
        ++COUNTERS(&datagram->sender)->ud_dropped;
    } else if ((held_since == 0) && faults_happen(config->ud_reorder)) {
        held       = *datagram;
        held_since = fabric_time();
    } else {
        deliver(datagram);
        release_held();
    }
}

outcome_t ud_execute(qp_t *qp, const wqe_t *wqe)
{
    uint32_t qkey = be32toh(wqe->av->key.qkey.qkey);
    static datagram_t datagram;

    if (wqe->local.length > qp_mtu(qp)) {
        return SYNDROME(LOCAL_LENGTH);
    } else if (!dma_gather(datagram.data, wqe->local.length, &wqe->local)) {
        return SYNDROME(LOCAL_PROT);
    }

    datagram.sender       = *qp;
    datagram.address      = read_address(qp, wqe->av);
    datagram.qpn          = be32toh(wqe->av->dqp_dct) & QPN_MASK;
    datagram.qkey         = (qkey & QKEY_USE_OWN) ? qp->attr.qkey : qkey;
    datagram.length       = wqe->local.length;
    datagram.immediate    = wqe->ctrl.imm;
    datagram.is_solicited = wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_SOLICITED;
    datagram.opcode       = (wqe->opcode == MLX5_OPCODE_SEND) ?
                                    MLX5_CQE_RESP_SEND :
                                    MLX5_CQE_RESP_SEND_IMM;
    write_grh(&datagram);

    transmit(&datagram);
    if (faults_happen(CONFIG(qp)->ud_repeat)) {
        transmit(&datagram);
    }
    return SUCCESS;
}

unsigned ud_run(void)
{
    if ((held_since == 0) || !engine_is_due(DELAY_BRIEF, held_since)) {
        return 0;
    }

    release_held();
    return 1;
}

void ud_forget(void)
{
    held_since = 0;
}
