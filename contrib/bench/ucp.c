/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations of UCP, over whatever UCX_TLS names. */

#include "cost.h"

#include <ucp/api/ucp.h>

#include <stdlib.h>
#include <string.h>

static struct {
    const cost_case_t *test;
    int is_tag;
    ucp_worker_h initiator, target;
    ucp_ep_h ep;
    ucp_rkey_h rkey;
    cost_data_t data;
    ucp_request_param_t params;
    void **requests; /* of this burst */
    unsigned outstanding;
    /* Stored, so that no measured call is a tail call. */
    ucs_status_ptr_t request;
    unsigned events;
} cost;

static COST_WHOLE void measured_post_free(void *request)
{
    ucp_request_free(request);
    cost.request = NULL;
}

static COST_WHOLE void measured_post_tag_recv(size_t offset, ucp_tag_t tag)
{
    cost.request =
            ucp_tag_recv_nbx(cost.target, cost.data.target + offset,
                             cost.test->size, tag, UINT64_MAX, &cost.params);
}

static COST_WHOLE void measured_post_tag_send(size_t offset, ucp_tag_t tag)
{
    cost.request = ucp_tag_send_nbx(cost.ep, cost.data.source + offset,
                                    cost.test->size, tag, &cost.params);
}

static COST_WHOLE void measured_post_put(size_t offset)
{
    cost.request = ucp_put_nbx(
            cost.ep, cost.data.source + offset, cost.test->size,
            (uintptr_t)cost.data.target + offset, cost.rkey, &cost.params);
}

static COST_WHOLE void measured_post_flush(void)
{
    cost.request = ucp_ep_flush_nbx(cost.ep, &cost.params);
}

static COST_WHOLE unsigned measured_receive(void)
{
    return cost.events = ucp_worker_progress(cost.target);
}

static COST_WHOLE unsigned measured_complete(void)
{
    return cost.events = ucp_worker_progress(cost.initiator);
}

static COST_WHOLE unsigned measured_receive_nothing(void)
{
    return cost.events = ucp_worker_progress(cost.target);
}

static COST_WHOLE unsigned measured_complete_nothing(void)
{
    return cost.events = ucp_worker_progress(cost.initiator);
}

static void cost_ucp_keep(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        cost.requests[cost.outstanding++] = request;
    } else {
        COST_CHECK(UCS_PTR_STATUS(request));
    }
}

/* Receives are expected, and a burst of puts ends with a flush. */
static unsigned cost_ucp_post(uint64_t number, unsigned max)
{
    size_t offset = (number % cost.test->burst) * cost.test->size;

    if (cost.is_tag) {
        measured_post_tag_recv(offset, number);
        cost_ucp_keep(cost.request);
        measured_post_tag_send(offset, number);
    } else {
        measured_post_put(offset);
        if (max == 1) {
            cost_ucp_keep(cost.request);
            measured_post_flush();
        }
    }

    cost_ucp_keep(cost.request);
    return 1;
}

static int cost_ucp_is_done(void)
{
    ucs_status_t status;

    for (; cost.outstanding > 0; --cost.outstanding) {
        status = ucp_request_check_status(cost.requests[cost.outstanding - 1]);
        if (status == UCS_INPROGRESS) {
            return 0;
        }

        cost_check(status, cost.test->name);
        measured_post_free(cost.requests[cost.outstanding - 1]);
    }

    return 1;
}

static const cost_driver_t cost_ucp_tag_driver = {
        .post             = cost_ucp_post,
        .receive          = measured_receive,
        .complete         = measured_complete,
        .receive_nothing  = measured_receive_nothing,
        .complete_nothing = measured_complete_nothing,
        .is_done          = cost_ucp_is_done};

/* A put's target is not measured, but stock srd's must answer all the same. */
static unsigned cost_ucp_rest(void)
{
    ucp_worker_progress(cost.target);
    return 0;
}

static const cost_driver_t cost_ucp_put_driver = {
        .post             = cost_ucp_post,
        .receive          = cost_ucp_rest,
        .complete         = measured_complete,
        .receive_nothing  = cost_ucp_rest,
        .complete_nothing = measured_complete_nothing,
        .is_done          = cost_ucp_is_done};

static void cost_ucp_wait(ucs_status_ptr_t request)
{
    cost_ucp_keep(request);
    while (!cost_ucp_is_done()) {
        cost_step();
        ucp_worker_progress(cost.target);
        ucp_worker_progress(cost.initiator);
    }
}

static ucp_context_h cost_ucp_open(ucp_worker_h *worker_p)
{
    ucp_params_t params               = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features   = cost.is_tag ? UCP_FEATURE_TAG :
                                                                     UCP_FEATURE_RMA};
    ucp_worker_params_t worker_params = {0};
    ucp_context_h context;
    ucp_config_t *config;

    COST_CHECK(ucp_config_read(NULL, NULL, &config));
    COST_CHECK(ucp_config_modify(config, "NET_DEVICES", cost.test->device));
    COST_CHECK(ucp_init(&params, config, &context));
    ucp_config_release(config);
    COST_CHECK(ucp_worker_create(context, &worker_params, worker_p));
    return context;
}

static void cost_ucp_connect(void)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *address;
    size_t length;

    COST_CHECK(ucp_worker_get_address(cost.target, &address, &length));
    params.address = address;
    COST_CHECK(ucp_ep_create(cost.initiator, &params, &cost.ep));
    ucp_worker_release_address(cost.target, address);
    cost_ucp_wait(ucp_ep_flush_nbx(cost.ep, &cost.params));
}

static void cost_ucp_measure_puts(ucp_context_h context)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = cost.data.target,
                                   .length  = cost.data.length};
    ucp_mem_h memh;
    size_t length;
    void *packed;

    COST_CHECK(ucp_mem_map(context, &params, &memh));
    COST_CHECK(ucp_rkey_pack(context, memh, &packed, &length));
    COST_CHECK(ucp_ep_rkey_unpack(cost.ep, packed, &cost.rkey));
    ucp_rkey_buffer_release(packed);

    cost_measure(cost.test, &cost_ucp_put_driver, &cost.data);

    ucp_rkey_destroy(cost.rkey);
    COST_CHECK(ucp_mem_unmap(context, memh));
}

void cost_ucp(const cost_case_t *test)
{
    ucp_context_h initiator, target;

    cost.test   = test;
    cost.is_tag = !strcmp(test->operation, "ucp_tag_send");
    if ((!cost.is_tag && (strcmp(test->operation, "ucp_put") != 0)) ||
        (test->endpoints != 1)) {
        cost_fail("%s: no such case", test->name);
    }

    cost.data     = cost_data_create(test);
    cost.requests = cost_alloc(2 * sizeof(void *) * test->burst);
    initiator     = cost_ucp_open(&cost.initiator);
    target        = cost_ucp_open(&cost.target);
    cost_ucp_connect();

    if (cost.is_tag) {
        cost_measure(test, &cost_ucp_tag_driver, &cost.data);
    } else {
        cost_ucp_measure_puts(target);
    }

    cost_ucp_wait(ucp_ep_close_nbx(cost.ep, &cost.params));
    cost_ucp_wait(ucp_worker_flush_nbx(cost.target, &cost.params));
    ucp_worker_destroy(cost.initiator);
    ucp_worker_destroy(cost.target);
    ucp_cleanup(initiator);
    ucp_cleanup(target);
    free(cost.requests);
    cost_data_destroy(&cost.data);
}
