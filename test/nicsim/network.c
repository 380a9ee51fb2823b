/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses, reachability and datagrams. */

#include "fixture.h"

static bool is_reachable(const char *options)
{
    set(options);
    reconnect();
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    if (next_status(&a) == IBV_WC_SUCCESS) {
        return true;
    }

    CHECK_EQUAL(a.wc.status, IBV_WC_RETRY_EXC_ERR);
    return false;
}

TEST(infiniband_reachability)
{
    prepare("");
    CHECK(is_reachable("pkeys=0x8001,pkeys@1=0x0001"));
    CHECK(!is_reachable("pkeys=0x0001"));
    CHECK(!is_reachable("pkeys=0x8001,pkeys@1=0x8002"));
    CHECK(!is_reachable("pkeys=0xffff,subnet@1=2"));
    CHECK(is_reachable("subnet=2"));
}

TEST(roce_reachability)
{
    prepare("link=roce");
    CHECK(is_reachable("gids=ll1"));
    CHECK(!is_reachable("gids@1=ll2"));
    CHECK(!is_reachable("gids=ll2,subnet@1=1"));
    CHECK(is_reachable("gids=ip4v2"));
    CHECK(is_reachable("gids=ip6v2"));

    /* The address moves to another index, under a live QP. */
    set("gids@0=hole+ip6v2");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
    EXPECT_EVENT(&a, GID_CHANGE);
}

static int resolution_error(const char *options)
{
    set(options);
    create_qp(&a);
    aim(&a);
    CHECK_EQUAL(move_to(&a, IBV_QPS_INIT), 0);
    return move_to(&a, IBV_QPS_RTR);
}

TEST(roce_address_resolution)
{
    prepare("link=roce");
    CHECK_EQUAL(resolution_error("gids=ip4v2,arp=0"), ETIMEDOUT);
    CHECK_EQUAL(resolution_error("arp=1,gids@0=hole"), ENODATA);
    CHECK_EQUAL(resolution_error("gids@0=ip6v2"), EINVAL);
    CHECK_EQUAL(resolution_error("gids=ip4v1,subnet@1=1"), ETIMEDOUT);
    CHECK_EQUAL(resolution_error("subnet=0"), 0);
}

TEST(port_attributes)
{
    struct ibv_gid_entry entry;
    struct ibv_port_attr port;

    prepare("link@1=roce,gids=ll1+hole+ip4v2,mtu@1=1024,lmc=2,speed=100");
    CHECK_EQUAL(ibv_query_port(a.context, 1, &port), 0);
    CHECK((port.link_layer == IBV_LINK_LAYER_INFINIBAND) && (port.lmc == 2));
    CHECK((port.active_width == 2) && (port.active_speed == 32));
    CHECK_EQUAL(ibv_query_port(b.context, 1, &port), 0);
    CHECK((port.lid == 0) && (port.active_mtu == IBV_MTU_1024));

    CHECK_EQUAL(ibv_query_gid_ex(b.context, 1, 1, &entry, 0), ENODATA);
    CHECK_EQUAL(ibv_query_gid_ex(b.context, 1, 2, &entry, 0), 0);
    CHECK_EQUAL(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
    CHECK_EQUAL(be64toh(entry.gid.global.interface_id) >> 32, 0xffff);
}

static void connect_datagrams(const char *options)
{
    a.init.qp_type = b.init.qp_type = IBV_QPT_UD;
    connect_ends(options);
}

/* b learns a's address from a's datagram alone. */
static void answer_datagram(void)
{
    post_receive(&b, 0, GRH_SIZE + 8);
    post(&a, IBV_WR_SEND, GRH_SIZE, 8);
    EXPECT_STATUS(&a, SUCCESS);
    EXPECT_STATUS(&b, SUCCESS);
    CHECK_EQUAL(b.wc.byte_len, GRH_SIZE + 8);
    CHECK_EQUAL(b.wc.src_qp, a.qp->qp_num);
    CHECK(has_arrived(GRH_SIZE, 8));

    b.ah = ibv_create_ah_from_wc(b.pd, &b.wc, (struct ibv_grh *)b.buffer, 1);
    CHECK(b.ah != NULL);
    post_receive(&a, 1000, GRH_SIZE);
    post(&b, IBV_WR_SEND, 0, 0);
    EXPECT_STATUS(&b, SUCCESS);
    EXPECT_STATUS(&a, SUCCESS);
}

TEST(datagram_answer_on_infiniband)
{
    connect_datagrams("");
    answer_datagram();
    a.attr.ah_attr.is_global = 1;
    reconnect();
    answer_datagram();
}

TEST(datagram_answer_on_roce)
{
    connect_datagrams("link=roce,gids=ll1+ll2+ip4v1+ip4v2+ip6v1+ip6v2");
    for (unsigned index = 0; index < 6; ++index) {
        a.attr.ah_attr.grh.sgid_index = b.attr.ah_attr.grh.sgid_index = index;
        reconnect();
        answer_datagram();
    }
}

TEST(datagram_drops)
{
    struct ibv_send_wr *wr;

    connect_datagrams("mtu=256");
    post(&a, IBV_WR_SEND, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);

    post_receive(&b, 0, 1000);
    wr = request(&a, IBV_WR_SEND, 0, 8);
    ++wr->wr.ud.remote_qkey;
    post_request(&a, wr);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(counter("ud_dropped"), 2);

    post(&a, IBV_WR_SEND, 0, 257);
    EXPECT_STATUS(&a, LOC_LEN_ERR);
    EXPECT_NOTHING(&b);
}

/* Send lengths 1 to 4. Returns those that arrive, as decimal digits. */
static int arrivals(const char *options)
{
    int digits = 0;

    set(options);
    reconnect();
    for (unsigned i = 0; i < 8; ++i) {
        post_receive(&b, 0, 64);
    }
    for (unsigned i = 1; i <= 4; ++i) {
        post(&a, IBV_WR_SEND, 0, i);
    }

    step();
    while (next_status(&b) == IBV_WC_SUCCESS) {
        digits = (digits * 10) + (b.wc.byte_len - GRH_SIZE);
    }
    return digits;
}

TEST(datagram_loss_repeat_and_reorder)
{
    int first;

    connect_datagrams("");
    CHECK_EQUAL(arrivals(""), 1234);
    CHECK_EQUAL(arrivals("ud_loss=100"), 0);
    CHECK_EQUAL(arrivals("ud_loss=0,ud_repeat=100"), 11223344);
    CHECK_EQUAL(arrivals("ud_repeat=0,ud_reorder=100"), 2143);

    first = arrivals("ud_loss=30,ud_repeat=50,ud_reorder=50,seed=7");
    CHECK(arrivals("seed=8") != first);
    CHECK_EQUAL(arrivals("seed=7"), first);
}
