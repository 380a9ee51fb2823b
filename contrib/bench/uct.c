/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations of UCT. */

#include "pair.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* libuct exports these for UCP, from 1.21 on, and installs no header. */
typedef struct {
    uint64_t field_mask; /* 1 asks for the next field */
    size_t max_pieces;
} cost_attr_v2_t;

typedef ucs_status_t cost_query_v2_t(uct_iface_h iface, cost_attr_v2_t *attr);

typedef ucs_status_t
cost_put_sgl_t(uct_ep_h ep, void *const *buffers, const size_t *lengths,
               uct_mem_h const *memhs, const uint64_t *remote_addrs,
               uct_rkey_t const *rkeys, const size_t *counts,
               const size_t *strides, size_t count, uct_completion_t *comp);

/* The arguments of a call, and its result. */
typedef struct {
    uct_ep_h ep;
    unsigned slot;
    unsigned pieces;
    uint64_t header;
    uct_iov_t iov;
    uint64_t remote_addr;
    ssize_t result;
} cost_call_t;

typedef struct {
    const char *name;
    void (*post)(cost_call_t *call);
    uint64_t flag;
    size_t max_offset; /* of its longest length, in the iface's attributes */
} cost_operation_t;

static struct {
    const cost_case_t *test;
    const cost_operation_t *operation;
    cost_pair_t pair;
    cost_data_t data;
    char *local, *remote;
    uct_completion_t *comps; /* one for each slot */
    unsigned outstanding;
    unsigned events; /* keeps a progress call from being a tail call */
    struct {
        cost_put_sgl_t *put;
        size_t max;
        void **buffers;
        size_t *lengths;
        uct_mem_h *memhs;
        uint64_t *addresses;
        uct_rkey_t *rkeys;
    } list;
} cost;

static COST_WHOLE ucs_status_t callback_message(void *arg, void *message,
                                                size_t length, unsigned flags)
{
    uint64_t number;

    if (length != cost.test->size) {
        cost_fail("%s: a message has %zu bytes", cost.test->name, length);
    }

    memcpy(&number, message, sizeof(number));
    memcpy(cost.data.target + ((number % cost.test->burst) * length), message,
           length);
    --cost.outstanding;
    return UCS_OK;
}

static COST_WHOLE size_t callback_pack(void *target, void *arg)
{
    memcpy(target, arg, cost.test->size);
    return cost.test->size;
}

static COST_WHOLE void callback_unpack(void *arg, const void *data, size_t size)
{
    memcpy(arg, data, size);
}

static COST_WHOLE void callback_completion(uct_completion_t *comp)
{
    COST_CHECK(comp->status);
    --cost.outstanding;
}

static COST_WHOLE void measured_post_am_short(cost_call_t *call)
{
    call->result = uct_ep_am_short(call->ep, COST_AM_ID, call->header,
                                   (uint64_t *)call->iov.buffer + 1,
                                   call->iov.length - sizeof(uint64_t));
}

static COST_WHOLE void measured_post_am_bcopy(cost_call_t *call)
{
    call->result = uct_ep_am_bcopy(call->ep, COST_AM_ID, callback_pack,
                                   call->iov.buffer, 0);
}

static COST_WHOLE void measured_post_am_zcopy(cost_call_t *call)
{
    call->result = uct_ep_am_zcopy(call->ep, COST_AM_ID, &call->header,
                                   sizeof(uint64_t), &call->iov, 1, 0,
                                   &cost.comps[call->slot]);
}

static COST_WHOLE void measured_post_put_short(cost_call_t *call)
{
    call->result =
            uct_ep_put_short(call->ep, call->iov.buffer, call->iov.length,
                             call->remote_addr, cost.pair.key.rkey);
}

static COST_WHOLE void measured_post_put_bcopy(cost_call_t *call)
{
    call->result = uct_ep_put_bcopy(call->ep, callback_pack, call->iov.buffer,
                                    call->remote_addr, cost.pair.key.rkey);
}

static COST_WHOLE void measured_post_put_zcopy(cost_call_t *call)
{
    call->result =
            uct_ep_put_zcopy(call->ep, &call->iov, 1, call->remote_addr,
                             cost.pair.key.rkey, &cost.comps[call->slot]);
}

static COST_WHOLE void measured_post_get_bcopy(cost_call_t *call)
{
    call->result = uct_ep_get_bcopy(
            call->ep, callback_unpack, call->iov.buffer, call->iov.length,
            call->remote_addr, cost.pair.key.rkey, &cost.comps[call->slot]);
}

static COST_WHOLE void measured_post_get_zcopy(cost_call_t *call)
{
    call->result =
            uct_ep_get_zcopy(call->ep, &call->iov, 1, call->remote_addr,
                             cost.pair.key.rkey, &cost.comps[call->slot]);
}

static COST_WHOLE void measured_post_put_sgl(cost_call_t *call)
{
    unsigned i = call->slot;

    call->result = cost.list.put(call->ep, cost.list.buffers + i,
                                 cost.list.lengths + i, cost.list.memhs + i,
                                 cost.list.addresses + i, cost.list.rkeys + i,
                                 NULL, NULL, call->pieces, &cost.comps[i]);
}

#define COST_OPERATION(_name, _flag, _max) \
    { \
#_name, measured_post_##_name, UCT_IFACE_FLAG_##_flag, \
                offsetof(uct_iface_attr_t, cap._max) \
    }

static const cost_operation_t cost_operations[] = {
        COST_OPERATION(am_short, AM_SHORT, am.max_short),
        COST_OPERATION(am_bcopy, AM_BCOPY, am.max_bcopy),
        COST_OPERATION(am_zcopy, AM_ZCOPY, am.max_zcopy),
        COST_OPERATION(put_short, PUT_SHORT, put.max_short),
        COST_OPERATION(put_bcopy, PUT_BCOPY, put.max_bcopy),
        COST_OPERATION(put_zcopy, PUT_ZCOPY, put.max_zcopy),
        COST_OPERATION(put_sgl, PUT_ZCOPY, put.max_zcopy),
        COST_OPERATION(get_bcopy, GET_BCOPY, get.max_bcopy),
        COST_OPERATION(get_zcopy, GET_ZCOPY, get.max_zcopy),
        {0}};

static COST_WHOLE unsigned measured_receive(void)
{
    return cost.events = uct_worker_progress(cost.pair.target.worker);
}

static COST_WHOLE unsigned measured_complete(void)
{
    return cost.events = uct_worker_progress(cost.pair.initiator.worker);
}

static COST_WHOLE unsigned measured_receive_nothing(void)
{
    return cost.events = uct_worker_progress(cost.pair.target.worker);
}

static COST_WHOLE unsigned measured_complete_nothing(void)
{
    return cost.events = uct_worker_progress(cost.pair.initiator.worker);
}

static unsigned cost_uct_post(uint64_t number, unsigned max)
{
    const cost_case_t *test = cost.test;
    unsigned slot           = number % test->burst;
    size_t offset           = (size_t)slot * test->size;
    cost_call_t call        = {
                   .ep   = cost.pair.links[(number / test->run) % test->endpoints].ep,
                   .slot = slot,
                   .pieces = (max < cost.list.max) ? max : cost.list.max,
                   .header = number,
                   .iov    = {cost.local + offset, test->size, cost.pair.memh, 0, 1},
                   .remote_addr = (uintptr_t)cost.remote + offset};

    if (cost.operation->flag == UCT_IFACE_FLAG_AM_ZCOPY) {
        call.iov.buffer = cost.local + offset + sizeof(call.header);
        call.iov.length -= sizeof(call.header);
    }

    cost.comps[slot] = (uct_completion_t){callback_completion, 1, UCS_OK};
    cost.operation->post(&call);
    if (call.result == UCS_ERR_NO_RESOURCE) {
        return 0;
    } else if (call.result < 0) {
        cost_check((ucs_status_t)call.result, test->name);
    }

    /* No bcopy call returns 1, since no length is below 8. */
    cost.outstanding += (call.result == UCS_INPROGRESS);
    cost.outstanding += !strncmp(test->operation, "am_", 3);
    return call.pieces;
}

static int cost_uct_is_done(void)
{
    return cost.outstanding == 0;
}

static const cost_driver_t cost_uct_driver = {
        .post             = cost_uct_post,
        .receive          = measured_receive,
        .complete         = measured_complete,
        .receive_nothing  = measured_receive_nothing,
        .complete_nothing = measured_complete_nothing,
        .is_done          = cost_uct_is_done};

/* Returns how many pieces one call takes, or 0 if the case cannot run. */
static size_t cost_uct_max_pieces(void)
{
    const uct_iface_attr_t *attr = &cost.pair.initiator.attr;
    cost_attr_v2_t attr_v2       = {.field_mask = 1};
    cost_query_v2_t *query;
    size_t max_length;

    memcpy(&max_length, (const char *)attr + cost.operation->max_offset,
           sizeof(max_length));
    if (!(attr->cap.flags & cost.operation->flag) ||
        (cost.test->size > max_length)) {
        return 0;
    } else if (cost.operation->post != measured_post_put_sgl) {
        return 1;
    }

    query = (cost_query_v2_t *)dlsym(RTLD_DEFAULT, "uct_iface_query_v2");
    cost.list.put =
            (cost_put_sgl_t *)dlsym(RTLD_DEFAULT, "uct_ep_put_sgl_zcopy");
    if ((query != NULL) && (cost.list.put != NULL)) {
        COST_CHECK(query(cost.pair.initiator.iface, &attr_v2));
    }

    return attr_v2.max_pieces;
}

static void cost_uct_measure_slots(void)
{
    const cost_case_t *test = cost.test;
    void *buffers[test->burst];
    size_t lengths[test->burst];
    uct_mem_h memhs[test->burst];
    uint64_t addresses[test->burst];
    uct_rkey_t rkeys[test->burst];
    uct_completion_t comps[test->burst];
    size_t i;

    for (i = 0; i < test->burst; ++i) {
        buffers[i]   = cost.local + (i * test->size);
        lengths[i]   = test->size;
        memhs[i]     = cost.pair.memh;
        addresses[i] = (uintptr_t)cost.remote + (i * test->size);
        rkeys[i]     = cost.pair.key.rkey;
    }

    cost.list.buffers   = buffers;
    cost.list.lengths   = lengths;
    cost.list.memhs     = memhs;
    cost.list.addresses = addresses;
    cost.list.rkeys     = rkeys;
    cost.comps          = comps;
    cost_measure(test, &cost_uct_driver, &cost.data);
    cost_pair_disconnect(&cost.pair);
    memset(&cost.list, 0, sizeof(cost.list));
    cost.comps = NULL;
}

static void cost_uct_measure(void)
{
    int is_get = !strncmp(cost.test->operation, "get_", 4);

    cost.data   = cost_data_create(cost.test);
    cost.local  = is_get ? cost.data.target : cost.data.source;
    cost.remote = is_get ? cost.data.source : cost.data.target;
    cost_pair_connect(&cost.pair, cost.local, cost.remote, cost.data.length);
    cost_uct_measure_slots();
    cost_data_destroy(&cost.data);
}

void cost_uct(const cost_case_t *test)
{
    cost.test      = test;
    cost.operation = cost_operations;
    while (strcmp(cost.operation->name, test->operation) != 0) {
        if ((++cost.operation)->name == NULL) {
            cost_fail("%s: no such operation", test->name);
        }
    }

    cost_pair_open(&cost.pair, test, callback_message);
    cost.list.max = cost_uct_max_pieces();
    if (cost.list.max > 0) {
        cost_uct_measure();
    } else {
        printf("%s unsupported=1\n", test->name);
    }

    cost_pair_close(&cost.pair);
}
