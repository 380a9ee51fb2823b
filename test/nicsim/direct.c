/* SPDX-License-Identifier: BSD-3-Clause */

#include "direct.h"

direct_t direct;

void take_over(void)
{
    struct mlx5dv_obj objects = {.qp = {a.qp, &direct.qp},
                                 .cq = {a.cq, &direct.cq}};

    CHECK_EQUAL(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
    direct.produced = 0;
}

void connect_direct(const char *options)
{
    struct ibv_parent_domain_init_attr parent = {0};

    connect_ends(options);
    parent.pd = a.pd;
    parent.td = ibv_alloc_td(a.context, &(struct ibv_td_init_attr){0});
    CHECK(parent.td != NULL);
    a.init.pd = ibv_alloc_parent_domain(a.context, &parent);
    CHECK(a.init.pd != NULL);
    reconnect();
    take_over();
}

void connect_trapped(const char *options)
{
    if (NICSIM_HOOK(set)("doorbell=trap") != 0) {
        skip("doorbell=trap needs x86-64");
    }
    connect_direct(options);
}

void begin_wqe(uint8_t opcode, uint8_t opmod, unsigned segments)
{
    memset(&direct.wqe, 0, sizeof(direct.wqe));
    mlx5dv_set_ctrl_seg(&direct.wqe.ctrl, direct.produced, opcode, opmod,
                        a.qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, segments, 0, 0);
    direct.wqe.remote.raddr = htobe64((uintptr_t)b.buffer);
    direct.wqe.remote.rkey  = htobe32(b.mr->rkey);
}

void make_write(size_t length)
{
    begin_wqe(MLX5_OPCODE_RDMA_WRITE, 0, 3);
    mlx5dv_set_data_seg(direct.wqe.data, length, a.mr->lkey,
                        (uintptr_t)a.buffer);
}

void make_inline_write(size_t length)
{
    begin_wqe(MLX5_OPCODE_RDMA_WRITE, 0, 2 + ((4 + length + 15) / 16));
    direct.wqe.data->byte_count = htobe32(MLX5_INLINE_SEG | length);
    memcpy((char *)&direct.wqe + offsetof(wqe_t, data) + 4, a.buffer, length);
}

void put_in_ring(void)
{
    unsigned segments = be32toh(direct.wqe.ctrl.qpn_ds) & 0x3f, block = 0;

    do {
        memcpy((char *)direct.qp.sq.buf +
                       ((direct.produced++ % direct.qp.sq.wqe_cnt) * 64),
               &direct.wqe.words[block * 8], 64);
    } while (++block * 4 < segments);
}

void update_record(void)
{
    __atomic_store_n(&direct.qp.dbrec[MLX5_SND_DBR], htobe32(direct.produced),
                     __ATOMIC_RELEASE);
}

void write_register(size_t size)
{
    volatile uint64_t *words = (void *)((char *)direct.qp.bf.reg + direct.half);

    for (unsigned i = 0; i < size / 8; ++i) {
        words[i] = direct.wqe.words[i];
    }
    direct.half ^= direct.qp.bf.size;
}

void submit(void)
{
    put_in_ring();
    update_record();
    write_register(8);
}

int next_syndrome(struct mlx5_cqe64 *copy)
{
    char *entry = (char *)direct.cq.buf +
                  ((direct.consumed % direct.cq.cqe_cnt) * direct.cq.cqe_size);
    struct mlx5_cqe64 *cqe =
            (void *)(entry + direct.cq.cqe_size - sizeof(*cqe));

    step();
    if ((mlx5dv_get_cqe_opcode(cqe) == MLX5_CQE_INVALID) ||
        (mlx5dv_get_cqe_owner(cqe) !=
         !!(direct.consumed & direct.cq.cqe_cnt))) {
        return NONE;
    }

    if (copy != NULL) {
        *copy = *cqe;
    }
    direct.cq.dbrec[0] = htobe32(++direct.consumed & 0xffffff);
    return (mlx5dv_get_cqe_opcode(cqe) >= MLX5_CQE_REQ_ERR) ?
                   ((struct mlx5_err_cqe *)cqe)->syndrome :
                   0;
}
