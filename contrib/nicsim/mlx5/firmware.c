/* SPDX-License-Identifier: BSD-3-Clause */

#include "firmware.h"
#include "../core/uverbs.h"

#include <errno.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>
#include <sys/param.h>

/* Of Linux 6.13's ABI, which the build's headers may lack. */
#define DEVICE_FLAG_OOO_DP (1 << 4)
#define MODIFY_QP_OOO_DP   (1 << 0)

enum {
    COMMAND_QUERY_HCA_CAP = 0x100,
    COMMAND_RTS2RTS_QP    = 0x505,
    COMMAND_QUERY_QP      = 0x50b,
    COMMAND_QUERY_LAG     = 0x842,
    CAPS_GENERAL          = 0,
    CAPS_ATOMIC           = 3
};

/* Fields, as their first bit and their width. None crosses a word. */
#define IN_CAPS_KIND         0x30, 15
#define IN_CHANGES_LAG_PORT  0x90, 1
#define CAP(_bit, _width)    (0x80 + (_bit)), _width
#define CAP_DATA_IN_ORDER    CAP(0x62, 1)
#define CAP_RELAXED_WRITES   CAP(0xe8, 1)
#define CAP_CHANGES_LAG_PORT CAP(0x152, 1)
#define CAP_OOO_RW_RC        CAP(0x1ca, 1)
#define CAP_LAG_PORTS        CAP(0x27c, 4)
#define CAP_OOO_ALL_RC       CAP(0x334, 1)
#define CAP_ONLY_RELAXED     CAP(0x3a9, 1)
#define CAP_REPLY_ORDER      CAP(0x40, 2)
#define CAP_ATOMIC_OPS       CAP(0x90, 16)
#define CAP_ATOMIC_SIZES     CAP(0xb0, 16)
#define LAG_STATE            0x5d, 3
#define LAG_REMAP_2          0x74, 4
#define LAG_REMAP_1          0x7c, 4
#define QP_LAG_PORT          (0xc0 + 0x4), 4
#define QP_DATA_IN_ORDER     (0xc0 + 0x5a), 1

typedef struct {
    uint32_t *words;
    size_t size;
} mailbox_t;

static uint32_t get(const mailbox_t *box, unsigned bit, unsigned width)
{
    return (bit / 32 < box->size / 4) ?
                   ((be32toh(box->words[bit / 32]) << (bit % 32)) >>
                    (32 - width)) :
                   0;
}

/* In a mailbox that starts out as zeroes. */
static void set(mailbox_t *box, unsigned bit, unsigned width, uint32_t value)
{
    if (bit / 32 < box->size / 4) {
        box->words[bit / 32] |= htobe32(value << (32 - width - (bit % 32)));
    }
}

static mailbox_t input(method_call_t *call, uint16_t id)
{
    mailbox_t box;

    box.words = (uint32_t *)attr_input(call, id, &box.size);
    return box;
}

static mailbox_t output(method_call_t *call, uint16_t id)
{
    mailbox_t box;

    box.words = attr_output(call, id, &box.size);
    return box;
}

bool firmware_is_command(const context_t *context, const uint32_t *in,
                         uint16_t opcode)
{
    return mlx5_context(context)->has_devx &&
           ((be32toh(in[0]) >> 16) == opcode);
}

static bool is_bond(const config_t *config)
{
    return (config->link == LINK_ROCE) && (config->lag > 1);
}

bool firmware_reorders(const qp_t *qp)
{
    return qp->is_ooo ||
           (CONFIG(qp)->ar_forced && (CONFIG(qp)->ooo != OOO_NONE));
}

/* Too few for stock UCX to make DEVX objects, so it keeps to verbs. */
static void put_caps(const config_t *config, unsigned kind, mailbox_t *out)
{
    if (kind == CAPS_GENERAL) {
        set(out, CAP_DATA_IN_ORDER, 1);
        set(out, CAP_CHANGES_LAG_PORT, 1);
        set(out, CAP_RELAXED_WRITES, config->relaxed != RELAXED_NONE);
        set(out, CAP_ONLY_RELAXED, config->relaxed == RELAXED_ONLY);
        set(out, CAP_LAG_PORTS, 2);
        set(out, CAP_OOO_RW_RC, config->ooo >= OOO_RW);
        set(out, CAP_OOO_ALL_RC, config->ooo == OOO_ALL);
    } else if ((kind == CAPS_ATOMIC) && config->atomics) {
        set(out, CAP_REPLY_ORDER, config->atomic_reply == REPLY_HOST);
        set(out, CAP_ATOMIC_OPS, config->masked_atomics ? 0xf : 0x3);
        set(out, CAP_ATOMIC_SIZES, config->masked_atomics ? (4 | 8) : 8);
    }
}

int method_devx_command(context_t *context, method_call_t *call)
{
    mailbox_t in  = input(call, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN);
    mailbox_t out = output(call, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT);

    if (firmware_is_command(context, in.words, COMMAND_QUERY_HCA_CAP)) {
        put_caps(CONFIG(context), get(&in, IN_CAPS_KIND), &out);
    } else if (firmware_is_command(context, in.words, COMMAND_QUERY_LAG)) {
        set(&out, LAG_STATE, is_bond(CONFIG(context)));
        set(&out, LAG_REMAP_1, 1);
        set(&out, LAG_REMAP_2, 2);
    } else {
        return EOPNOTSUPP;
    }
    return 0;
}

int method_devx_query(context_t *context, method_call_t *call)
{
    mailbox_t in   = input(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN);
    mailbox_t out  = output(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT);
    const qp_t *qp = object_lookup(
            KIND_QP, attr_value(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE),
            context);

    if ((qp == NULL) ||
        !firmware_is_command(context, in.words, COMMAND_QUERY_QP)) {
        return EINVAL;
    }

    set(&out, QP_LAG_PORT, qp->lag_port);
    set(&out, QP_DATA_IN_ORDER, !firmware_reorders(qp));
    return 0;
}

int method_devx_modify(context_t *context, method_call_t *call)
{
    mailbox_t in = input(call, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN);
    qp_t *qp     = object_lookup(
                KIND_QP, attr_value(call, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE),
                context);
    uint32_t port = get(&in, QP_LAG_PORT);

    output(call, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT);
    if ((qp == NULL) || (qp->state != IBV_QPS_RTS) ||
        !firmware_is_command(context, in.words, COMMAND_RTS2RTS_QP) ||
        !get(&in, IN_CHANGES_LAG_PORT) || (port == 0) ||
        (port > CONFIG(qp)->lag)) {
        return EINVAL;
    }

    qp->lag_port = port;
    return 0;
}

void firmware_amend_device(const command_t *command)
{
    struct mlx5_ib_query_device_resp out = {
            .response_length = MIN(sizeof(out), command->driver_out_size),
            .flags           = (CONFIG(command->context)->ooo == OOO_ALL) ?
                                       DEVICE_FLAG_OOO_DP :
                                       0};

    memcpy(command->driver_out, &out, out.response_length);
}

int firmware_modify_qp(qp_t *qp, uint32_t state, const command_t *command)
{
    /* Only the extended call has the driver's part, and a reply. */
    static const struct mlx5_ib_modify_qp plain = {0};
    const struct mlx5_ib_modify_qp *in =
            command->driver_out_size ? command->driver_in : &plain;
    struct mlx5_ib_modify_qp_resp *out = command->driver_out;
    const config_t *config             = CONFIG(qp);

    if ((in->comp_mask & MODIFY_QP_OOO_DP) && (config->ooo != OOO_ALL)) {
        return EOPNOTSUPP;
    }

    if (state == IBV_QPS_RESET) {
        qp->ece = qp->lag_port = qp->is_ooo = 0;
    } else if (qp->state == IBV_QPS_RESET) {
        qp->is_ooo = in->comp_mask & MODIFY_QP_OOO_DP;
        if (is_bond(config)) {
            qp->lag_port =
                    1 + (fabric->lag_turns[qp->object.device]++ % config->lag);
        }
    } else if ((qp->state == IBV_QPS_INIT) && (state == IBV_QPS_RTR)) {
        qp->ece = in->ece_options & config->ece;
    }

    if (in != &plain) {
        out->response_length = sizeof(*out);
        out->ece_options     = in->ece_options & config->ece;
    }
    return 0;
}
