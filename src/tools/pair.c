/* SPDX-License-Identifier: BSD-3-Clause */

#include "pair.h"

#include <sched.h>

/* So many that a system call stays out of a round trip on a real NIC. */
#define PAIR_SPINS 512

int pair_spin(pair_t *pair)
{
    if (uct_worker_progress(pair->loop.worker) > 0) {
        pair->idle = 0;
    } else if (++pair->idle >= PAIR_SPINS) {
        pair->idle = 0;
        sched_yield();
        return 1;
    }

    return 0;
}

/* Makes progress, and answers pings, until there is a message. */
static int pair_receive(pair_t *pair, unsigned types)
{
    double deadline = uct_monarch_now() + LINK_TIME_LIMIT;

    while ((pair->loop.ep != NULL) &&
           !(pair_spin(pair) && link_has_news(pair->link, deadline))) {
        if ((pair->pings > 0) &&
            (uct_ep_am_short(pair->loop.ep, PAIR_PONG_AM_ID, 0, NULL, 0) ==
             UCS_OK)) {
            --pair->pings;
        }
    }

    return link_receive(pair->link, types);
}

static int pair_is_good(pair_t *pair)
{
    if (*pair->link->problem != '\0') {
        pair->verdict.status   = UCS_ERR_CONNECTION_RESET;
        pair->is_peers_verdict = 0;
        ucs_strncpy_safe(pair->verdict.problem, pair->link->problem,
                         sizeof(pair->verdict.problem));
    }

    return pair->verdict.status == UCS_OK;
}

static void pair_take_verdict(pair_t *pair)
{
    pair->verdict          = pair->link->in.verdict;
    pair->is_peers_verdict = 1;
}

int pair_conclude(pair_t *pair)
{
    pair->is_peers_verdict = 0;
    link_send(pair->link, LINK_VERDICT, &pair->verdict);
    return pair_is_good(pair);
}

int pair_agree(pair_t *pair, ucs_status_t status, const char *stage)
{
    pair->verdict = (link_verdict_t){.status = status};
    if (status != UCS_OK) {
        ucs_snprintf_safe(pair->verdict.problem, sizeof(pair->verdict.problem),
                          "%s: %s", stage,
                          log_cause(ucs_status_string(status)));
    }

    pair_conclude(pair);
    if (pair_receive(pair, UCS_BIT(LINK_VERDICT)) && (status == UCS_OK)) {
        pair_take_verdict(pair);
    }

    return pair_is_good(pair);
}

static ucs_status_t pair_ask(trial_t *trial, trial_step_t step)
{
    pair_t *pair                = ucs_container_of(trial, pair_t, trial);
    const link_answer_t *answer = &pair->link->in.answer;
    const link_step_t request   = {step, trial->seed, trial->length,
                                   trial->is_equal, trial->awaited};

    if (!link_send(pair->link, LINK_STEP, &request) ||
        !pair_receive(pair, UCS_BIT(LINK_ANSWER))) {
        return UCS_ERR_CONNECTION_RESET;
    }

    memcpy(trial->seen, answer->target, answer->length);
    return (pair->loop.failure != UCS_OK) ? pair->loop.failure :
                                            (ucs_status_t)answer->status;
}

static void pair_answer(pair_t *pair, const link_step_t *request)
{
    static link_answer_t answer;
    trial_t *trial = &pair->trial;

    if (request->step == TRIAL_STEP_FILL) {
        trial->seed     = request->seed;
        trial->length   = request->length;
        trial->is_equal = request->is_equal;
    }

    loopback_start_clock(&pair->loop);
    trial->awaited = request->awaited;
    answer.status  = trial_step(trial, request->step);
    answer.length  = (request->step == TRIAL_STEP_AWAIT) ?
                             (trial->length + (2 * TRIAL_GUARD)) :
                             0;
    memcpy(answer.target, trial->memory->target, answer.length);
    link_send(pair->link, LINK_ANSWER, &answer);
}

int pair_serve(pair_t *pair)
{
    const unsigned types     = UCS_BIT(LINK_STEP) | UCS_BIT(LINK_VERDICT);
    const link_message_t *in = &pair->link->in;
    int is_armed             = 0;

    /* Progress would take the message that is to end the sleep. */
    while (is_armed ? link_receive(pair->link, types) :
                      pair_receive(pair, types)) {
        if (in->type == LINK_VERDICT) {
            pair_take_verdict(pair);
            break;
        }

        is_armed = (in->step.step == TRIAL_STEP_ARM);
        pair_answer(pair, &in->step);
    }

    return pair_is_good(pair);
}

static ucs_status_t
pair_count(void *counter, void *data, size_t length, unsigned flags)
{
    if (counter != NULL) {
        ++*(unsigned *)counter;
    }

    return UCS_OK;
}

static ucs_status_t pair_open_iface(pair_t *pair, const char *name,
                                    const char *transport, const char *port)
{
    unsigned *counters[]      = {&pair->pings, &pair->pongs, NULL};
    uct_component_h component = plugin_find_component(name);
    ucs_status_t status       = UCS_ERR_NO_DEVICE;
    unsigned i;

    if (component != NULL) {
        status = devices_open_md(component, strndupa(port, strcspn(port, ":")),
                                 &pair->md);
    }

    if (status == UCS_OK) {
        status = loopback_open(&pair->loop, pair->md, transport, port);
    }

    if (status != UCS_OK) {
        pair->loop = (loopback_t){0};
        return status;
    }

    status          = trial_open(&pair->trial, &pair->loop);
    pair->trial.ask = pair_ask;
    for (i = 0; (i < ucs_static_array_size(counters)) && (status == UCS_OK);
         ++i) {
        status = uct_iface_set_am_handler(pair->loop.iface, PAIR_PING_AM_ID + i,
                                          pair_count, counters[i], 0);
    }

    return status;
}

static ucs_status_t pair_describe(pair_t *pair, link_address_t *address)
{
    const uct_iface_attr_t *attr = &pair->loop.attr;
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE,
                                    .iface      = pair->loop.iface};
    ucs_status_t status;

    if ((attr->device_addr_len > LINK_MAX_ADDRESS) ||
        (attr->iface_addr_len > LINK_MAX_ADDRESS) ||
        (attr->ep_addr_len > LINK_MAX_ADDRESS)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    *address = (link_address_t){.flags   = attr->cap.flags,
                                .atomics = {attr->cap.atomic32.op_flags,
                                            attr->cap.atomic32.fop_flags,
                                            attr->cap.atomic64.op_flags,
                                            attr->cap.atomic64.fop_flags},
                                .memory  = (uintptr_t)pair->trial.memory};
    memcpy(address->rkey, pair->trial.packed_rkey, sizeof(address->rkey));
    status =
            uct_iface_get_device_address(params.iface, (void *)address->device);
    if ((status == UCS_OK) && (attr->iface_addr_len > 0)) {
        status = uct_iface_get_address(params.iface, (void *)address->iface);
    }

    if ((status != UCS_OK) ||
        (attr->cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE)) {
        return status;
    }

    status = uct_ep_create(&params, &pair->loop.ep);
    return (status != UCS_OK) ?
                   status :
                   uct_ep_get_address(pair->loop.ep, (void *)address->ep);
}

static ucs_status_t pair_reach(pair_t *pair, const link_address_t *peer)
{
    char reason[TRIAL_TEXT]                      = "";
    const uct_iface_is_reachable_params_t params = {
            .field_mask = UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR |
                          UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR |
                          UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING |
                          UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH,
            .device_addr        = (const void *)peer->device,
            .iface_addr         = (const void *)peer->iface,
            .info_string        = reason,
            .info_string_length = sizeof(reason)};

    if (loopback_internal_ops(&pair->loop)
                ->iface_is_reachable_v2(pair->loop.iface, &params)) {
        return UCS_OK;
    }

    log_forget();
    ucs_diag("%s", (*reason != '\0') ? reason : "no reason is given");
    return UCS_ERR_UNREACHABLE;
}

static ucs_status_t pair_connect(pair_t *pair, const link_address_t *peer)
{
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                                  UCT_EP_PARAM_FIELD_DEV_ADDR |
                                                  UCT_EP_PARAM_FIELD_IFACE_ADDR,
                                    .iface      = pair->loop.iface,
                                    .dev_addr   = (const void *)peer->device,
                                    .iface_addr = (const void *)peer->iface};
    uct_iface_attr_t *attr       = &pair->loop.attr;
    ucs_status_t status = trial_aim(&pair->trial, peer->memory, peer->rkey);

    attr->cap.flags &= peer->flags;
    attr->cap.atomic32.op_flags &= peer->atomics[0];
    attr->cap.atomic32.fop_flags &= peer->atomics[1];
    attr->cap.atomic64.op_flags &= peer->atomics[2];
    attr->cap.atomic64.fop_flags &= peer->atomics[3];
    if (status != UCS_OK) {
        return status;
    }

    return (pair->loop.ep == NULL) ?
                   uct_ep_create(&params, &pair->loop.ep) :
                   uct_ep_connect_to_ep(pair->loop.ep, params.dev_addr,
                                        (const void *)peer->ep);
}

int pair_open(pair_t *pair, link_t *link, const char *component,
              const char *transport, const char *port)
{
    link_address_t address = {0};
    ucs_status_t status;

    memset(pair, 0, sizeof(*pair));
    pair->link = link;
    log_forget();
    status = pair_open_iface(pair, component, transport, port);
    if (status == UCS_OK) {
        status = pair_describe(pair, &address);
    }

    if (!pair_agree(pair, status, "opening") ||
        !link_send(link, LINK_ADDRESS, &address) ||
        !link_receive(link, UCS_BIT(LINK_ADDRESS))) {
        return pair_is_good(pair);
    }

    address = link->in.address;
    if (!pair_agree(pair, pair_reach(pair, &address), "routing")) {
        return 0;
    }

    log_forget();
    status = pair_connect(pair, &address);
    return pair_agree(pair,
                      (status == UCS_ERR_UNREACHABLE) ? UCS_ERR_NOT_CONNECTED :
                                                        status,
                      "connecting");
}

void pair_close(pair_t *pair)
{
    if (pair->loop.iface != NULL) {
        loopback_disconnect(&pair->loop);
        trial_close(&pair->trial);
        loopback_close(&pair->loop);
    }

    if (pair->md != NULL) {
        uct_md_close(pair->md);
    }
}
