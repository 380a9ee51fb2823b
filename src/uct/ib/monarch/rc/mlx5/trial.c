/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/mlx5/trial.h"
#include "device/loopback.h"

#include <byteswap.h>
#include <sched.h>
#include <stdio.h>

/* Chosen so that each operation, and each byte order, gives another result. */
#define UCT_MONARCH_MLX5_TRIAL_OLD     0x8123456789abcdeful
#define UCT_MONARCH_MLX5_TRIAL_OPERAND 0xf0e1d2c3b4a59687ul

typedef ucs_status_t (*uct_monarch_mlx5_attempt_t)(
        uct_monarch_mlx5_trial_t *trial, unsigned opcode, size_t length);

static ucs_status_t
uct_monarch_mlx5_trial_on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ((uct_monarch_mlx5_trial_t *)arg)->status = status;
    return UCS_OK;
}

static ucs_status_t uct_monarch_mlx5_trial_on_message(void *arg, void *data,
                                                      size_t length,
                                                      unsigned flags)
{
    uct_monarch_mlx5_trial_t *trial = arg;

    memcpy(trial->memory.target, data,
           ucs_min(length, sizeof(trial->memory.target)));
    trial->has_message = 1;
    return UCS_OK;
}

/* The trial watches the completion's count. */
static void uct_monarch_mlx5_trial_on_completion(uct_completion_t *comp)
{
}

ucs_status_t
uct_monarch_mlx5_trial_open(uct_monarch_mlx5_trial_t *trial, uct_md_h md,
                            uct_worker_h worker,
                            const uct_iface_params_t *params,
                            const uct_monarch_mlx5_config_t *config)
{
    const uct_monarch_mlx5_atomics_t atomics = {.has_masked = 1};
    uct_monarch_mlx5_config_t own_config     = *config;
    uct_iface_params_t own_params            = {
                       .field_mask =
                               (params->field_mask & (UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                           UCT_IFACE_PARAM_FIELD_DEVICE)) |
                               UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                               UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
                       .open_mode       = params->open_mode,
                       .mode            = params->mode,
                       .err_handler     = uct_monarch_mlx5_trial_on_error,
                       .err_handler_arg = trial};

    memset(trial, 0, sizeof(*trial));
    own_config.super.rc.connect          = UCT_MONARCH_RC_CONNECT_EP;
    own_config.super.rc.ar_enable        = UCS_NO;
    own_config.super.rc.tm_enable        = 0;
    own_config.super.super.super.failure = UCS_LOG_LEVEL_DEBUG;
    return uct_monarch_mlx5_iface_make(md, worker, &own_params, &own_config,
                                       &atomics, &trial->iface);
}

ucs_status_t uct_monarch_mlx5_trial_connect(uct_monarch_mlx5_trial_t *trial)
{
    uct_md_h md            = uct_monarch_iface(trial->iface)->super.md;
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE,
                              .iface      = trial->iface};
    uct_monarch_rc_device_addr_t device;
    uct_monarch_rc_offer_t offer;
    ucs_status_t status;

    status = uct_md_mem_reg(md, &trial->memory, sizeof(trial->memory),
                            UCT_MD_MEM_ACCESS_ALL | UCT_MD_MEM_FLAG_HIDE_ERRORS,
                            &trial->memh);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ep_create(&params, &trial->ep);
    if (status != UCS_OK) {
        return status;
    }

    trial->rkey = uct_monarch_memh_rkey(trial->memh);
    uct_iface_set_am_handler(trial->iface, 0, uct_monarch_mlx5_trial_on_message,
                             trial, 0);
    uct_iface_get_device_address(trial->iface, (uct_device_addr_t *)&device);
    uct_ep_get_address(trial->ep, (uct_ep_addr_t *)&offer);
    return uct_ep_connect_to_ep(trial->ep, (uct_device_addr_t *)&device,
                                (uct_ep_addr_t *)&offer);
}

void uct_monarch_mlx5_trial_close(uct_monarch_mlx5_trial_t *trial)
{
    uct_md_h md = uct_monarch_iface(trial->iface)->super.md;

    if (trial->ep != NULL) {
        uct_ep_destroy(trial->ep);
    }

    uct_iface_close(trial->iface);
    if (trial->memh != NULL) {
        uct_md_mem_dereg(md, trial->memh);
    }
}

static int
uct_monarch_mlx5_trial_fail(uct_monarch_mlx5_trial_t *trial, const char *fault)
{
    trial->fault = fault;
    return 0;
}

/* Makes progress. Returns 0 if there is no use in waiting any longer. */
static int uct_monarch_mlx5_trial_turn(uct_monarch_mlx5_trial_t *trial)
{
    int is_late = uct_monarch_now() > trial->deadline;

    if (uct_iface_progress(trial->iface) == 0) {
        if (is_late) {
            return uct_monarch_mlx5_trial_fail(trial, "nothing came of it");
        }

        sched_yield();
    }

    return (trial->status == UCS_OK) ||
           uct_monarch_mlx5_trial_fail(trial, ucs_status_string(trial->status));
}

/* Posts an operation, and waits for its completion or else for its message. */
static int uct_monarch_mlx5_trial_run(uct_monarch_mlx5_trial_t *trial,
                                      uct_monarch_mlx5_attempt_t attempt,
                                      unsigned opcode, size_t length)
{
    ucs_status_t status;

    trial->deadline    = uct_monarch_now() + UCT_MONARCH_LOOPBACK_TIMEOUT;
    trial->has_message = 0;
    trial->comp =
            (uct_completion_t){uct_monarch_mlx5_trial_on_completion, 1, UCS_OK};
    while ((status = attempt(trial, opcode, length)) == UCS_ERR_NO_RESOURCE) {
        if (!uct_monarch_mlx5_trial_turn(trial)) {
            return 0;
        }
    }

    while (!UCS_STATUS_IS_ERR(status) && (trial->comp.count > 0) &&
           !trial->has_message) {
        if (!uct_monarch_mlx5_trial_turn(trial)) {
            return 0;
        }
    }

    status = UCS_STATUS_IS_ERR(status) ? status : trial->comp.status;
    return (status == UCS_OK) ||
           uct_monarch_mlx5_trial_fail(trial, ucs_status_string(status));
}

/* Each moves bytes from the source to the target. */
static ucs_status_t
uct_monarch_mlx5_trial_transfer(uct_monarch_mlx5_trial_t *trial,
                                unsigned opcode, size_t length)
{
    uint64_t *source = trial->memory.source, *target = trial->memory.target;
    uct_iov_t iov = {source, length, trial->memh, 0, 1};

    switch (opcode) {
    case UCT_EP_OP_AM_SHORT:
        return uct_ep_am_short(trial->ep, 0, source[0], source + 1,
                               length - sizeof(*source));
    case UCT_EP_OP_PUT_ZCOPY:
        return uct_ep_put_zcopy(trial->ep, &iov, 1, (uintptr_t)target,
                                trial->rkey, &trial->comp);
    default:
        iov.buffer = target;
        return uct_ep_get_zcopy(trial->ep, &iov, 1, (uintptr_t)source,
                                trial->rkey, &trial->comp);
    }
}

static ucs_status_t
uct_monarch_mlx5_trial_atomic(uct_monarch_mlx5_trial_t *trial, unsigned opcode,
                              size_t width)
{
    const uint64_t old     = UCT_MONARCH_MLX5_TRIAL_OLD;
    const uint64_t operand = UCT_MONARCH_MLX5_TRIAL_OPERAND;
    uint64_t target        = (uintptr_t)trial->memory.target;
    void *result           = &trial->result;

    if (width == sizeof(uint64_t)) {
        return uct_ep_atomic64_fetch(trial->ep, opcode, operand, result, target,
                                     trial->rkey, &trial->comp);
    } else if (opcode == UCT_ATOMIC_OP_CSWAP) {
        return uct_ep_atomic_cswap32(trial->ep, (uint32_t)old,
                                     (uint32_t)operand, target, trial->rkey,
                                     result, &trial->comp);
    }

    return uct_ep_atomic32_fetch(trial->ep, opcode, (uint32_t)operand, result,
                                 target, trial->rkey, &trial->comp);
}

static ucs_status_t
uct_monarch_mlx5_trial_flush(uct_monarch_mlx5_trial_t *trial, unsigned flags,
                             size_t length)
{
    ucs_status_t status = uct_ep_flush(trial->ep, flags, &trial->comp);

    trial->comp.count -= (status == UCS_OK);
    return status;
}

/* A write can complete before it is visible. */
static int uct_monarch_mlx5_trial_settle(uct_monarch_mlx5_trial_t *trial)
{
    return uct_monarch_mlx5_trial_run(trial, uct_monarch_mlx5_trial_flush,
                                      UCT_FLUSH_FLAG_REMOTE, 0);
}

static int uct_monarch_mlx5_try_transfer(uct_monarch_mlx5_trial_t *trial,
                                         const char *name, unsigned opcode,
                                         size_t length)
{
    uint64_t expected[UCT_MONARCH_MLX5_TRIAL_WORDS] = {0};
    size_t i;

    snprintf(trial->step, sizeof(trial->step), "a %s of %zu bytes", name,
             length);
    for (i = 0; i < length / sizeof(*expected); ++i) {
        expected[i] = UCT_MONARCH_MLX5_TRIAL_OLD * (i + length + opcode);
    }

    memcpy(trial->memory.source, expected, sizeof(expected));
    memset(trial->memory.target, 0, sizeof(expected));
    return uct_monarch_mlx5_trial_run(trial, uct_monarch_mlx5_trial_transfer,
                                      opcode, length) &&
           uct_monarch_mlx5_trial_settle(trial) &&
           (!memcmp(trial->memory.target, expected, sizeof(expected)) ||
            uct_monarch_mlx5_trial_fail(trial, "the data is wrong"));
}

static int uct_monarch_mlx5_try_atomic(uct_monarch_mlx5_trial_t *trial,
                                       unsigned opcode, size_t width)
{
    const uint64_t old     = UCT_MONARCH_MLX5_TRIAL_OLD;
    const uint64_t operand = UCT_MONARCH_MLX5_TRIAL_OPERAND;
    const struct {
        const char *name;
        uint64_t value;
    } outcomes[] = {[UCT_ATOMIC_OP_ADD]   = {"add", old + operand},
                    [UCT_ATOMIC_OP_AND]   = {"and", old & operand},
                    [UCT_ATOMIC_OP_OR]    = {"or", old | operand},
                    [UCT_ATOMIC_OP_XOR]   = {"xor", old ^ operand},
                    [UCT_ATOMIC_OP_SWAP]  = {"swap", operand},
                    [UCT_ATOMIC_OP_CSWAP] = {"compare-swap", operand}};
    /* monarch_x runs on little-endian processors: the low half comes first. */
    uint64_t mask = UINT64_MAX >> (64 - (8 * width));

    snprintf(trial->step, sizeof(trial->step), "a %zu-bit %s", 8 * width,
             outcomes[opcode].name);
    trial->memory.target[0] = old;
    trial->result           = 0;
    return uct_monarch_mlx5_trial_run(trial, uct_monarch_mlx5_trial_atomic,
                                      opcode, width) &&
           uct_monarch_mlx5_trial_settle(trial) &&
           ((trial->memory.target[0] ==
             ((outcomes[opcode].value & mask) | (old & ~mask))) ||
            uct_monarch_mlx5_trial_fail(trial, "the word is wrong"));
}

/* Whether the last atomic has fetched the old value, in this byte order. */
static int uct_monarch_mlx5_trial_fetched(uct_monarch_mlx5_trial_t *trial,
                                          size_t width, int is_swapped)
{
    unsigned unused = 64 - (8 * width);
    uint64_t old    = UCT_MONARCH_MLX5_TRIAL_OLD << unused;

    return (trial->result == (is_swapped ? bswap_64(old) : (old >> unused))) ||
           uct_monarch_mlx5_trial_fail(trial, "the reply is wrong");
}

int uct_monarch_mlx5_trial_basics(uct_monarch_mlx5_trial_t *trial)
{
    /* Messages come in a CQE, in the half before it, and in a buffer. */
    static const struct {
        const char *name;
        unsigned opcode;
        size_t length;
    } steps[] = {{"send", UCT_EP_OP_AM_SHORT, 32},
                 {"send", UCT_EP_OP_AM_SHORT, 64},
                 {"send", UCT_EP_OP_AM_SHORT, UCT_MONARCH_RC_MIN_SHORT},
                 {"write", UCT_EP_OP_PUT_ZCOPY, sizeof(trial->memory.source)},
                 {"read", UCT_EP_OP_GET_ZCOPY, sizeof(trial->memory.source)}};
    size_t i;

    for (i = 0; i < ucs_static_array_size(steps); ++i) {
        if (!uct_monarch_mlx5_try_transfer(trial, steps[i].name,
                                           steps[i].opcode, steps[i].length)) {
            return 0;
        }
    }

    return !uct_monarch_rc_iface(trial->iface)->has_atomics ||
           (uct_monarch_mlx5_try_atomic(trial, UCT_ATOMIC_OP_ADD,
                                        sizeof(uint64_t)) &&
            uct_monarch_mlx5_trial_fetched(trial, sizeof(uint64_t), 0));
}

/* The first reply tells the byte order, and the others must have it too. */
static int uct_monarch_mlx5_try_width(uct_monarch_mlx5_trial_t *trial,
                                      size_t width, unsigned first,
                                      unsigned last, int *is_swapped_p)
{
    unsigned opcode;

    for (opcode = first; opcode <= last; ++opcode) {
        if (!uct_monarch_mlx5_try_atomic(trial, opcode, width)) {
            return 0;
        }

        if (opcode == first) {
            *is_swapped_p = uct_monarch_mlx5_trial_fetched(trial, width, 1);
        }

        if (!uct_monarch_mlx5_trial_fetched(trial, width, *is_swapped_p)) {
            return 0;
        }
    }

    return 1;
}

int uct_monarch_mlx5_trial_masked(uct_monarch_mlx5_trial_t *trial,
                                  uct_monarch_mlx5_atomics_t *atomics)
{
    /* Of 64 bits, add and compare-swap are the standard ones. */
    return uct_monarch_mlx5_try_width(trial, sizeof(uint32_t),
                                      UCT_ATOMIC_OP_ADD, UCT_ATOMIC_OP_CSWAP,
                                      &atomics->swaps[0]) &&
           uct_monarch_mlx5_try_width(trial, sizeof(uint64_t),
                                      UCT_ATOMIC_OP_AND, UCT_ATOMIC_OP_SWAP,
                                      &atomics->swaps[1]);
}
