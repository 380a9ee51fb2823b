/* SPDX-License-Identifier: BSD-3-Clause */

#include "fixture.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>

#define END(_device, _peer) \
    { \
        .device = _device, .peer = _peer, .cq_size = 255, .cqe_size = 64, \
        .init = {.qp_type   = IBV_QPT_RC, \
                 .comp_mask = IBV_QP_INIT_ATTR_PD, \
                 .cap       = {QUEUE_SIZE, QUEUE_SIZE, 1, 1, 0}}, \
        .attr = { \
            .path_mtu           = IBV_MTU_1024, \
            .qkey               = QKEY, \
            .qp_access_flags    = FULL_ACCESS, \
            .ah_attr.port_num   = 1, \
            .max_rd_atomic      = 4, \
            .max_dest_rd_atomic = 4, \
            .min_rnr_timer      = 1, \
            .port_num           = 1, \
            .timeout            = 20, \
            .retry_cnt          = 7, \
            .rnr_retry          = 7 \
        } \
    }

end_t a = END(0, &b), b = END(1, &a);

static uint8_t pattern(size_t offset)
{
    return 1 + (offset % 251);
}

bool has_arrived(size_t offset, size_t length)
{
    while ((length > 0) && (b.buffer[offset] == pattern(offset))) {
        ++offset;
        --length;
    }
    return length == 0;
}

bool is_untouched(size_t offset, size_t length)
{
    while ((length > 0) && (b.buffer[offset++] == 0)) {
        --length;
    }
    return length == 0;
}

void *map_memory(size_t length, int protection)
{
    void *memory = mmap(NULL, length, protection,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    CHECK(memory != MAP_FAILED);
    return memory;
}

struct ibv_context *open_device(unsigned index)
{
    struct ibv_device **list = ibv_get_device_list(NULL), **device = list;
    struct ibv_context *context;
    char name[16];

    CHECK(list != NULL);
    snprintf(name, sizeof(name), "mlx5_%u", index);
    while ((*device != NULL) &&
           (strcmp(ibv_get_device_name(*device), name) != 0)) {
        ++device;
    }

    CHECK(*device != NULL);
    context = ibv_open_device(*device);
    CHECK(context != NULL);
    ibv_free_device_list(list);
    return context;
}

static struct ibv_pd *add_thread_domain(struct ibv_pd *pd)
{
    struct ibv_td_init_attr td_attr         = {0};
    struct ibv_parent_domain_init_attr attr = {
            .pd = pd, .td = ibv_alloc_td(pd->context, &td_attr)};

    CHECK(attr.td != NULL);
    return ibv_alloc_parent_domain(pd->context, &attr);
}

void open_end(end_t *end)
{
    struct ibv_cq_init_attr_ex cq_attr = {.cqe      = end->cq_size,
                                          .wc_flags = IBV_WC_EX_WITH_BYTE_LEN |
                                                      IBV_WC_EX_WITH_TM_INFO};
    struct mlx5dv_cq_init_attr direct  = {
             .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
             .cqe_size  = end->cqe_size};
    struct ibv_srq_init_attr srq_attr = {.attr = {QUEUE_SIZE - 1, 1, 0}};

    end->context = open_device(end->device);
    end->channel = cq_attr.channel = ibv_create_comp_channel(end->context);
    end->pd = end->init.pd = ibv_alloc_pd(end->context);
    if (end->is_lock_free) {
        end->pd = end->init.pd = add_thread_domain(end->pd);
        cq_attr.comp_mask      = IBV_CQ_INIT_ATTR_MASK_FLAGS;
        cq_attr.flags          = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    }

    end->cq_ex = mlx5dv_create_cq(end->context, &cq_attr, &direct);
    CHECK((end->channel != NULL) && (end->pd != NULL) && (end->cq_ex != NULL));
    end->cq = ibv_cq_ex_to_cq(end->cq_ex);

    end->buffer = map_memory(BUFFER_SIZE, PROT_READ | PROT_WRITE);
    for (size_t i = 0; (end == &a) && (i < BUFFER_SIZE); ++i) {
        end->buffer[i] = pattern(i);
    }

    end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE, FULL_ACCESS);
    CHECK(end->mr != NULL);
    if (end->has_srq) {
        end->srq = ibv_create_srq(end->pd, &srq_attr);
        CHECK(end->srq != NULL);
    }
}

struct ibv_qp *try_create_qp(end_t *end)
{
    struct ibv_qp_init_attr_ex init = end->init;

    init.send_cq = init.recv_cq = end->cq;
    init.srq                    = end->srq;
    return end->direct_init.comp_mask ?
                   mlx5dv_create_qp(end->context, &init, &end->direct_init) :
                   ibv_create_qp_ex(end->context, &init);
}

void create_qp(end_t *end)
{
    end->qp = try_create_qp(end);
    CHECK(end->qp != NULL);
}

void aim(end_t *end)
{
    struct ibv_ah_attr *address = &end->attr.ah_attr;
    const end_t *peer           = end->peer;
    struct ibv_port_attr port;

    CHECK_EQUAL(ibv_query_port(peer->context, 1, &port), 0);
    CHECK_EQUAL(ibv_query_gid(peer->context, 1,
                              peer->attr.ah_attr.grh.sgid_index,
                              &address->grh.dgid),
                0);
    address->dlid = port.lid;
    address->is_global |= (port.link_layer == IBV_LINK_LAYER_ETHERNET);
    end->attr.dest_qp_num = peer->qp->qp_num;
}

int move_to(end_t *end, enum ibv_qp_state state)
{
    static const int rc_masks[IBV_QPS_UNKNOWN] = {
            [IBV_QPS_INIT] = RC_INIT_MASK,
            [IBV_QPS_RTR]  = RC_RTR_MASK,
            [IBV_QPS_RTS]  = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                            IBV_QP_MAX_QP_RD_ATOMIC};
    static const int ud_masks[IBV_QPS_UNKNOWN] = {
            [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
            [IBV_QPS_RTS]  = IBV_QP_SQ_PSN};
    const int *masks = (end->init.qp_type == IBV_QPT_RC) ? rc_masks : ud_masks;

    end->attr.qp_state = state;
    return ibv_modify_qp(end->qp, &end->attr, IBV_QP_STATE | masks[state]);
}

void bring_up(end_t *end)
{
    for (int state = end->qp->state + 1; state <= IBV_QPS_RTS; ++state) {
        CHECK_EQUAL(move_to(end, state), 0);
    }

    if (end->init.qp_type == IBV_QPT_UD) {
        end->ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
        CHECK(end->ah != NULL);
    }
}

static void create_qps(void)
{
    create_qp(&a);
    create_qp(&b);
    aim(&a);
    aim(&b);
}

void prepare(const char *options)
{
    set(options);
    open_end(&a);
    open_end(&b);
    create_qps();
}

void connect_ends(const char *options)
{
    prepare(options);
    bring_up(&a);
    bring_up(&b);
}

void reconnect(void)
{
    CHECK_EQUAL(ibv_destroy_qp(a.qp), 0);
    CHECK_EQUAL(ibv_destroy_qp(b.qp), 0);
    create_qps();
    bring_up(&a);
    bring_up(&b);
}

struct ibv_send_wr *
request(end_t *end, enum ibv_wr_opcode opcode, size_t offset, size_t length)
{
    uint64_t remote = (uintptr_t)end->peer->buffer + offset;
    static struct ibv_send_wr wr;
    static struct ibv_sge sge;

    sge = (struct ibv_sge){(uintptr_t)end->buffer + offset, length,
                           end->mr->lkey};
    wr  = (struct ibv_send_wr){.wr_id      = offset,
                               .sg_list    = &sge,
                               .num_sge    = (length > 0),
                               .opcode     = opcode,
                               .send_flags = IBV_SEND_SIGNALED};

    if (end->init.qp_type == IBV_QPT_UD) {
        wr.wr.ud.ah          = end->ah;
        wr.wr.ud.remote_qpn  = end->attr.dest_qp_num;
        wr.wr.ud.remote_qkey = QKEY;
    } else if ((opcode == IBV_WR_ATOMIC_CMP_AND_SWP) ||
               (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)) {
        wr.wr.atomic.remote_addr = remote;
        wr.wr.atomic.rkey        = end->peer->mr->rkey;
    } else {
        wr.wr.rdma.remote_addr = remote;
        wr.wr.rdma.rkey        = end->peer->mr->rkey;
    }
    return &wr;
}

void post_request(end_t *end, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *bad;

    CHECK_EQUAL(ibv_post_send(end->qp, wr, &bad), 0);
}

void post(end_t *end, enum ibv_wr_opcode opcode, size_t offset, size_t length)
{
    post_request(end, request(end, opcode, offset, length));
}

void post_receive(end_t *end, size_t offset, size_t length)
{
    struct ibv_sge sge = {(uintptr_t)end->buffer + offset, length,
                          end->mr->lkey};
    struct ibv_recv_wr *bad,
            wr = {.wr_id = offset, .sg_list = &sge, .num_sge = 1};

    CHECK_EQUAL(end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) :
                           ibv_post_recv(end->qp, &wr, &bad),
                0);
}

int next_status(end_t *end)
{
    int count;

    step();
    count = ibv_poll_cq(end->cq, 1, &end->wc);
    CHECK(count >= 0);
    return count ? (int)end->wc.status : NONE;
}

bool is_readable(int fd)
{
    step();
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

int next_event(end_t *end)
{
    struct ibv_async_event event;

    if (!is_readable(end->context->async_fd)) {
        return NONE;
    }

    CHECK_EQUAL(ibv_get_async_event(end->context, &event), 0);
    ibv_ack_async_event(&event);
    return event.event_type;
}

enum ibv_qp_state qp_state(const end_t *end)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    CHECK_EQUAL(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), 0);
    return attr.qp_state;
}
