/* SPDX-License-Identifier: BSD-3-Clause */

/* Tag matching, through libmlx5's own encoders and its reading of CQEs. */

#include "direct.h"

#include <infiniband/tm_types.h>

#define HEADERS_AT 60000
#define SPARE_AT   50000
#define ANY_BITS   UINT64_MAX

typedef struct {
    struct ibv_tmh tag;
    struct ibv_rvh rendezvous;
} headers_t;

static struct ibv_wc_tm_info tag_info;
static unsigned unexpected_count;

static struct ibv_srq *create_srq(const end_t *end)
{
    struct ibv_srq_init_attr_ex attr = {
            .attr      = {QUEUE_SIZE, 1, 0},
            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                         IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
            .srq_type = IBV_SRQT_TM,
            .pd       = end->pd,
            .cq       = end->cq,
            .tm_cap   = {.max_num_tags = 4, .max_ops = QUEUE_SIZE}};

    return ibv_create_srq_ex(end->context, &attr);
}

/* b receives on a QP with no send queue, as rendezvous needs. */
static void connect_tagged(void)
{
    a.init.cap.max_send_sge = 2;
    prepare("");
    b.srq = create_srq(&b);
    CHECK(b.srq != NULL);
    b.init.cap = (struct ibv_qp_cap){0};
    reconnect();
    for (unsigned i = 0; i < 4; ++i) {
        post_receive(&b, SPARE_AT, 1000);
        post_receive(&a, SPARE_AT, 1000);
    }
}

/* Like next_status(), by the calls that know of tags. */
static int next_opcode(void)
{
    step();
    if (ibv_start_poll(b.cq_ex, &(struct ibv_poll_cq_attr){0}) != 0) {
        return NONE;
    }

    b.wc = (struct ibv_wc){.wr_id    = b.cq_ex->wr_id,
                           .status   = b.cq_ex->status,
                           .opcode   = ibv_wc_read_opcode(b.cq_ex),
                           .byte_len = ibv_wc_read_byte_len(b.cq_ex),
                           .wc_flags = ibv_wc_read_wc_flags(b.cq_ex)};
    ibv_wc_read_tm_info(b.cq_ex, &tag_info);
    ibv_end_poll(b.cq_ex);
    return b.wc.opcode;
}

static uint32_t operate(struct ibv_ops_wr wr, enum ibv_wc_opcode answer)
{
    struct ibv_ops_wr *bad;

    wr.flags             = IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC;
    wr.tm.unexpected_cnt = unexpected_count;
    CHECK_EQUAL(ibv_post_srq_ops(b.srq, &wr, &bad), 0);
    CHECK_EQUAL(next_opcode(), answer);
    return wr.tm.handle;
}

static uint32_t
add_tag(uint64_t tag, uint64_t mask, size_t offset, size_t length)
{
    struct ibv_sge sge = {(uintptr_t)b.buffer + offset, length, b.mr->lkey};

    return operate((struct ibv_ops_wr){.opcode = IBV_WR_TAG_ADD,
                                       .tm.add = {offset, &sge, 1, tag, mask}},
                   IBV_WC_TM_ADD);
}

static void
send_tagged(uint8_t opcode, uint64_t tag, size_t offset, size_t length)
{
    struct ibv_send_wr *wr = request(&a, IBV_WR_SEND, offset, length);
    headers_t *headers     = (headers_t *)(a.buffer + HEADERS_AT);
    bool is_eager          = (opcode != IBV_TMH_RNDV);
    struct ibv_sge list[2] = {
            {(uintptr_t)headers,
             is_eager ? sizeof(headers->tag) : sizeof(*headers), a.mr->lkey},
            *wr->sg_list};

    *headers = (headers_t){
            {opcode, {0}, htobe32(42), htobe64(tag)},
            {htobe64(list[1].addr), htobe32(a.mr->rkey), htobe32(length)}};
    wr->sg_list = list;
    wr->num_sge = 1 + is_eager;
    post_request(&a, wr);
    step();
}

/* `flags` tell a match, the arrival of its data, both, or neither. */
static void expect_receive(uint64_t wr_id, unsigned flags)
{
    CHECK_EQUAL(next_opcode(), IBV_WC_TM_RECV);
    CHECK_EQUAL(b.wc.wr_id, wr_id);
    CHECK_EQUAL(b.wc.wc_flags & (IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID),
                flags);
}

#define MATCH_AND_DATA (IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID)

TEST(tags_match_in_order)
{
    b.cqe_size = 128;
    connect_tagged();
    add_tag(0x21, ANY_BITS, 0, 100);
    add_tag(0x10, 0xf0, 100, 100);
    add_tag(0x11, ANY_BITS, 200, 2000);

    send_tagged(IBV_TMH_EAGER, 0x11, 100, 20);
    expect_receive(100, MATCH_AND_DATA);
    CHECK((tag_info.tag == 0x11) && (tag_info.priv == 42) &&
          (b.wc.byte_len == 20));

    /* More than one packet: first the match, then the data. */
    send_tagged(IBV_TMH_EAGER, 0x11, 200, 2000);
    expect_receive(200, IBV_WC_TM_MATCH);
    expect_receive(200, IBV_WC_TM_DATA_VALID);
    CHECK(is_untouched(0, 100) && has_arrived(100, 20) &&
          has_arrived(200, 2000));

    send_tagged(IBV_TMH_NO_TAG, 0x21, 0, 8);
    CHECK_EQUAL(next_opcode(), IBV_WC_TM_NO_TAG);
    CHECK_EQUAL(counter("live_tags"), 1);
    CHECK_EQUAL(counter("tags_matched"), 2);
}

TEST(tag_added_while_a_message_arrives)
{
    connect_tagged();
    send_tagged(IBV_TMH_EAGER, 1, 0, 100);
    expect_receive(SPARE_AT, 0);

    /* Software has not counted that message, so the new entry must wait. */
    add_tag(1, ANY_BITS, 0, 100);
    CHECK(b.wc.wc_flags & IBV_WC_TM_SYNC_REQ);
    send_tagged(IBV_TMH_EAGER, 1, 0, 100);
    expect_receive(SPARE_AT, 0);

    unexpected_count = 2;
    operate((struct ibv_ops_wr){.opcode = IBV_WR_TAG_SYNC}, IBV_WC_TM_SYNC);
    send_tagged(IBV_TMH_EAGER, 1, 0, 100);
    expect_receive(0, MATCH_AND_DATA);
    CHECK_EQUAL(counter("tags_unexpected"), 2);
}

TEST(tag_removal)
{
    struct ibv_ops_wr *bad, removal = {.opcode = IBV_WR_TAG_DEL};

    connect_tagged();
    for (unsigned i = 0; i < 10; ++i) {
        removal.tm.handle = add_tag(1, ANY_BITS, 0, 100);
        operate(removal, IBV_WC_TM_DEL);
        CHECK_EQUAL(b.wc.status, IBV_WC_SUCCESS);
    }

    /* Too late: a message has taken the entry. */
    removal.tm.handle = add_tag(1, ANY_BITS, 0, 100);
    removal.flags     = IBV_OPS_SIGNALED;
    send_tagged(IBV_TMH_EAGER, 1, 0, 100);
    CHECK_EQUAL(ibv_post_srq_ops(b.srq, &removal, &bad), 0);
    expect_receive(0, MATCH_AND_DATA);
    CHECK_EQUAL(next_opcode(), IBV_WC_TM_DEL);
    CHECK_EQUAL(b.wc.status, IBV_WC_TM_ERR);
}

TEST(tag_rendezvous)
{
    const struct ibv_tmh *answer;

    connect_tagged();
    answer = (void *)(a.buffer + SPARE_AT);
    add_tag(1, ANY_BITS, 0, 20000);
    send_tagged(IBV_TMH_RNDV, 1, 0, 20000);
    expect_receive(0, IBV_WC_TM_MATCH);
    expect_receive(0, IBV_WC_TM_DATA_VALID);
    CHECK((b.wc.byte_len == 20000) && has_arrived(0, 20000));

    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(a.wc.opcode, IBV_WC_RECV);
    CHECK((answer->opcode == IBV_TMH_FIN) && (be32toh(answer->app_ctx) == 42));
}

TEST(tag_truncation)
{
    connect_tagged();
    add_tag(1, ANY_BITS, 0, 100);
    send_tagged(IBV_TMH_RNDV, 1, 0, 101);
    CHECK_EQUAL(next_opcode(), IBV_WC_TM_RECV);
    CHECK_EQUAL(b.wc.status, IBV_WC_TM_RNDV_INCOMPLETE);
    CHECK(!memcmp(b.buffer, a.buffer + HEADERS_AT, sizeof(headers_t)));
    EXPECT_STATUS(&a, SUCCESS);

    add_tag(1, ANY_BITS, 0, 100);
    send_tagged(IBV_TMH_EAGER, 1, 0, 101);
    EXPECT_STATUS(&a, REM_INV_REQ_ERR);
    CHECK_EQUAL(qp_state(&b), IBV_QPS_ERR);
}

TEST(tag_list)
{
    struct mlx5_wqe_tm_seg *operation = (void *)&direct.wqe.remote;

    connect_direct("");
    a.srq = create_srq(&a);
    reconnect();
    take_over();
    begin_wqe(MLX5_OPCODE_TAG_MATCHING, 0, 4);
    *operation =
            (struct mlx5_wqe_tm_seg){.opcode = 1 << 4, .index = htobe16(5)};
    submit();
    EXPECT_VIOLATION("tag-list");
}

TEST(tags_absent)
{
    struct ibv_device_attr_ex attr;

    prepare("tm=0");
    CHECK_EQUAL(ibv_query_device_ex(b.context, NULL, &attr), 0);
    CHECK_EQUAL(attr.tm_caps.max_num_tags, 0);
    CHECK(create_srq(&b) == NULL);
}
