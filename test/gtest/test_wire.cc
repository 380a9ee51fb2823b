/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Malformed input, from a queue pair of the test's own on the model. The
 * offsets are the wire format's, and a change of them needs a new version.
 */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"
#include "harness/vfs.h"

#include <infiniband/verbs.h>

namespace
{

const size_t DEVICE_VERSION        = 30;
const size_t IFACE_QPN             = 0;
const size_t OFFER_VERSION         = 0;
const size_t OFFER_QPN             = 1;
const size_t OFFER_PSN             = 4;
const size_t MESSAGE_VERSION       = 0;
const size_t MESSAGE_TYPE          = 1;
const size_t MESSAGE_TARGET_COOKIE = 6;
const uint32_t WORD_GRANT          = 4 << 5;

const size_t ROUTE_HEADER = 40;

void store_qpn(bytes &data, size_t offset, uint32_t qpn)
{
    for (size_t i = 0; i < 3; ++i) {
        data.at(offset + i) = qpn >> (8 * i);
    }
}

/* A queue pair made with libibverbs, on an InfiniBand port. */
class raw_qp : public owned
{
public:
    explicit raw_qp(ibv_qp_type type) : m_memory(64 * UCS_KBYTE)
    {
        ibv_device **devices = ibv_get_device_list(nullptr);

        for (ibv_device **device = devices; *device != nullptr; ++device) {
            if (current().md_name == (*device)->name) {
                m_context = ibv_open_device(*device);
            }
        }
        ibv_free_device_list(devices);
        CHECK(m_context != nullptr);

        m_pd = ibv_alloc_pd(m_context);
        m_mr = ibv_reg_mr(m_pd, m_memory.data(), m_memory.size(),
                          IBV_ACCESS_LOCAL_WRITE);
        m_cq = ibv_create_cq(m_context, 16, nullptr, nullptr, 0);

        ibv_qp_init_attr attr = {nullptr,         m_cq, m_cq, nullptr,
                                 {4, 4, 1, 1, 0}, type, 1};
        ibv_port_attr port;
        m_qp = ibv_create_qp(m_pd, &attr);
        CHECK_EQ(ibv_query_port(m_context, 1, &port), 0);
        m_path.dlid     = port.lid;
        m_path.port_num = 1;
        m_ah            = ibv_create_ah(m_pd, &m_path);
    }

    ~raw_qp() override
    {
        ibv_destroy_qp(m_qp);
        ibv_destroy_ah(m_ah);
        ibv_destroy_cq(m_cq);
        ibv_dereg_mr(m_mr);
        ibv_dealloc_pd(m_pd);
        ibv_close_device(m_context);
    }

    uint32_t number() const
    {
        return m_qp->qp_num;
    }

    /* Make it ready to send to `peer`, a queue pair of the same port. */
    void aim(const nicsim_qp_info_t &peer)
    {
        bool is_rc       = m_qp->qp_type == IBV_QPT_RC;
        ibv_qp_attr attr = {};
        const struct {
            ibv_qp_state state;
            int rc_mask;
            int ud_mask;
        } steps[] = {{IBV_QPS_INIT,
                      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
                     {IBV_QPS_RTR,
                      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                              IBV_QP_MIN_RNR_TIMER,
                      0},
                     {IBV_QPS_RTS,
                      IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
                      IBV_QP_SQ_PSN}};

        m_peer                  = peer;
        attr.port_num           = 1;
        attr.qkey               = peer.qkey;
        attr.ah_attr            = m_path;
        attr.path_mtu           = IBV_MTU_4096;
        attr.dest_qp_num        = peer.qpn;
        attr.rq_psn             = peer.sq_psn;
        attr.sq_psn             = peer.rq_psn;
        attr.max_dest_rd_atomic = peer.max_rd_atomic;
        attr.rnr_retry          = 7;
        for (const auto &step : steps) {
            attr.qp_state = step.state;
            CHECK_EQ(ibv_modify_qp(m_qp, &attr,
                                   IBV_QP_STATE | (is_rc ? step.rc_mask :
                                                           step.ud_mask)),
                     0);
        }
    }

    /* With `word` as the immediate data, unless it is negative. */
    ibv_wc_status send(const bytes &data, int64_t word = -1)
    {
        ibv_sge sge    = {uintptr_t(m_memory.data()), uint32_t(data.size()),
                          m_mr->lkey};
        ibv_send_wr wr = {}, *bad;

        std::copy(data.begin(), data.end(), m_memory.begin());
        wr.sg_list  = &sge;
        wr.num_sge  = !data.empty();
        wr.opcode   = (word < 0) ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM;
        wr.imm_data = htole32(word);
        wr.wr.ud    = {m_ah, m_peer.qpn, m_peer.qkey};
        CHECK_EQ(ibv_post_send(m_qp, &wr, &bad), 0);
        return await().status;
    }

    /* The datagram that `cause` makes someone send here. */
    bytes capture(const std::function<void()> &cause)
    {
        ibv_sge sge    = {uintptr_t(m_memory.data()), 4096, m_mr->lkey};
        ibv_recv_wr wr = {0, nullptr, &sge, 1}, *bad;

        CHECK_EQ(ibv_post_recv(m_qp, &wr, &bad), 0);
        cause();
        size_t length = await().byte_len;
        return bytes(&m_memory[ROUTE_HEADER], &m_memory[length]);
    }

private:
    ibv_wc await()
    {
        ibv_wc wc;

        WAIT_FOR(ibv_poll_cq(m_cq, 1, &wc) == 1);
        return wc;
    }

    bytes m_memory;
    ibv_context *m_context  = nullptr;
    ibv_pd *m_pd            = nullptr;
    ibv_mr *m_mr            = nullptr;
    ibv_cq *m_cq            = nullptr;
    ibv_qp *m_qp            = nullptr;
    ibv_ah *m_ah            = nullptr;
    ibv_ah_attr m_path      = {};
    nicsim_qp_info_t m_peer = {};
};

/* An endpoint of `side`, and the raw queue pair at its other end. */
raw_qp &connect_raw(endpoint &ep)
{
    nicsim_qp_info_t own = model::rc_qps().back();
    address peer         = ep.get_address();
    raw_qp &raw          = make<raw_qp>(IBV_QPT_RC);

    store_qpn(peer.ep, OFFER_QPN, raw.number());
    peer.ep.at(OFFER_PSN) = 0;
    CHECK_OK(ep.connect_to_ep(peer));
    for (const nicsim_qp_info_t &qp : model::rc_qps()) {
        if (qp.qpn == own.qpn) {
            raw.aim(qp);
        }
    }
    return raw;
}

} // namespace

UCT_TEST(wire, bad_request_changes_nothing, MODEL | RC | TO_IFACE)
{
    model::set("link=ib,mtu=4096");
    entity &sender = open_entity();
    entity &target = open_entity();
    address detour = target.get_address();

    nicsim_qp_info_t handshake_qp = model::ud_qps().back();
    raw_qp &raw                   = make<raw_qp>(IBV_QPT_UD);
    raw.aim(handshake_qp);
    store_qpn(detour.iface, IFACE_QPN, raw.number());
    endpoint &ep        = sender.create_ep(&detour);
    const bytes request = raw.capture([&] { try_send(ep, {}); });
    ep.destroy();
    WAIT_FOR(model::rc_qps().empty());

    std::vector<bytes> bad = {
            {}, bytes(request.begin(), request.end() - 1), request};
    bad.back().push_back(0);
    for (size_t i = 0; i < MESSAGE_TARGET_COOKIE + sizeof(uint64_t); ++i) {
        if ((i == MESSAGE_VERSION) || (i == MESSAGE_TYPE) ||
            (i >= MESSAGE_TARGET_COOKIE)) {
            bad.push_back(request);
            bad.back()[i] ^= 0x40;
        }
    }

    settle();
    model::delta calls("control_calls");
    model::delta datagrams("wqes_ud");
    for (const bytes &datagram : bad) {
        CHECK_EQ(raw.send(datagram), IBV_WC_SUCCESS);
    }
    progress_for(0.05);
    CHECK_EQ(calls(), 0);
    CHECK_EQ(datagrams(), bad.size());

    /* As it was, it gets a queue pair */
    raw.send(request);
    WAIT_FOR(calls() > 0);
    exercise(open_stream(sender, target));
}

UCT_TEST(wire, address_of_another_version, RC)
{
    entity &side = open_entity();
    address peer = side.get_address();

    ++peer.device.at(DEVICE_VERSION);
    CHECK_HAS(side.why_unreachable(peer), "version");

    peer = side.create_ep().get_address();
    peer.ep.at(OFFER_VERSION) ^= 0x80;
    CHECK_STATUS(side.create_ep().connect_to_ep(peer), UCS_ERR_UNREACHABLE);
    CHECK_HAS(take_log_line(), "version");
}

UCT_TEST(wire, bad_message_is_dropped_with_a_warning, MODEL | RC | TO_EP)
{
    const struct {
        int64_t word;
        const char *cause;
    } cases[] = {{-1, "id"},
                 {0xffe0, "id"},
                 {0x10000, "id"},
                 {WORD_GRANT, "length"}};

    model::set("link=ib,mtu=4096");
    entity &target = open_entity();
    raw_qp &raw    = connect_raw(target.create_ep());

    for (const auto &next : cases) {
        note context(format("the word %#lx", next.word));
        raw.send(pattern(100, 1), next.word);
        raw.send(pattern(100, 2), 0);
        CHECK_BYTES(receive(target), pattern(100, 2));
        CHECK_HAS(take_log_line(), next.cause);
    }
    CHECK_EQ(vfs_number(target, "dropped"), std::size(cases));
}

/* The device ends the connection for it; the iface goes on */
UCT_TEST(wire, message_beyond_the_segment, MODEL | RC | TO_EP)
{
    model::set("link=ib,mtu=4096");
    entity &target = open_entity();
    endpoint &ep   = target.create_ep();

    CHECK_NE(connect_raw(ep).send(
                     pattern(target.attr.cap.am.max_bcopy + 1000, 1), 0),
             IBV_WC_SUCCESS);
    CHECK(UCS_STATUS_IS_ERR(ep.wait_error()));
    settle();
    CHECK_HAS(take_log_line(), "length");
    CHECK_EQ(target.inbox[0].size(), 0);
    exercise(open_stream(open_entity(), target));
}
