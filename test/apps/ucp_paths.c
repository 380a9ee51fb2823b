/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: ucp_paths [NAME=VALUE...]
 *
 * Sends one message between two workers, whose settings it first changes with
 * ucp_config_modify. Prints the transports that UCP chose and, on a model, the
 * attributes of each connected RC queue pair.
 */

#include "config.h"

#include "check.h"
#include "nicsim.h"

#include <infiniband/verbs.h>
#include <ucp/api/ucp.h>

#define CHECK_OK(_call) CHECK_EQUAL(_call, UCS_OK)
#define MAX_ENTRIES     256
#define SIZE            100

static const ucp_request_param_t no_param;
static ucp_worker_h workers[2];

static void complete(ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            ucp_worker_progress(workers[0]);
            ucp_worker_progress(workers[1]);
        }
        ucp_request_free(request);
    }
    CHECK_OK(status);
}

static ucp_context_h open_context(char **settings)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_config_t *config;
    const char *name;

    CHECK_OK(ucp_config_read(NULL, NULL, &config));
    for (; *settings != NULL; ++settings) {
        name = strsep(settings, "=");
        CHECK(*settings != NULL, "%s has no value", name);
        CHECK_OK(ucp_config_modify(config, name, *settings));
    }
    CHECK_OK(ucp_init(&params, config, &context));
    ucp_config_release(config);
    return context;
}

static ucp_ep_h connect_workers(void)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_ep_h ep;

    CHECK_OK(ucp_worker_query(workers[1], &attr));
    params.address = attr.address;
    CHECK_OK(ucp_ep_create(workers[0], &params, &ep));
    ucp_worker_release_address(workers[1], attr.address);
    return ep;
}

static void exchange(ucp_ep_h ep)
{
    char out[SIZE], in[SIZE] = "";

    memset(out, 'm', SIZE);
    complete(ucp_tag_send_nbx(ep, out, SIZE, 0, &no_param));
    complete(ucp_tag_recv_nbx(workers[1], in, SIZE, 0, 0, &no_param));
    complete(ucp_ep_flush_nbx(ep, &no_param));
    CHECK_EQUAL(memcmp(in, out, SIZE), 0);
}

static void print_transports(ucp_ep_h ep)
{
    ucp_transport_entry_t entries[MAX_ENTRIES];
    ucp_ep_attr_t attr = {
            .field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
            .transports = {entries, MAX_ENTRIES, sizeof(*entries)}};

    CHECK_OK(ucp_ep_query(ep, &attr));
    for (unsigned i = 0; i < attr.transports.num_entries; ++i) {
        printf("transport %s\n", entries[i].transport_name);
    }
}

static void print_queue_pairs(void)
{
    static nicsim_qp_info_t qps[MAX_ENTRIES];
    nicsim_list_qps_t *list = NICSIM_HOOK(list_qps);
    size_t count            = (list != NULL) ? list(qps, MAX_ENTRIES) : 0;

    CHECK(count <= MAX_ENTRIES, "%zu queue pairs", count);
    for (const nicsim_qp_info_t *qp = qps; qp < qps + count; ++qp) {
        if ((qp->type == IBV_QPT_RC) && (qp->state == IBV_QPS_RTS)) {
            printf("qp gid=%u class=%u sl=%u hops=%u pkey=%u mtu=%u timeout=%u "
                   "retries=%u rnr=%u rnr_retries=%u reads=%u\n",
                   qp->sgid_index, qp->traffic_class, qp->sl, qp->hop_limit,
                   qp->pkey_index, qp->mtu, qp->timeout, qp->retry_count,
                   qp->min_rnr_timer, qp->rnr_retry, qp->max_rd_atomic);
        }
    }
}

int main(int argc __attribute__((unused)), char **argv)
{
    const ucp_worker_params_t params = {0};
    ucp_context_h context            = open_context(argv + 1);
    ucp_ep_h ep;

    CHECK_OK(ucp_worker_create(context, &params, &workers[0]));
    CHECK_OK(ucp_worker_create(context, &params, &workers[1]));
    ep = connect_workers();
    exchange(ep);
    print_transports(ep);
    print_queue_pairs();
    complete(ucp_ep_close_nbx(ep, &no_param));
    ucp_worker_destroy(workers[0]);
    ucp_worker_destroy(workers[1]);
    ucp_cleanup(context);
    return EXIT_SUCCESS;
}
