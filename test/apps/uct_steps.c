/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * uct_steps TRANSPORT FROM TO ENDPOINTS STEP...
 *
 * Makes endpoints from one port to another, and takes these steps with them:
 *   send         each sends a message, and waits until it is done or has failed
 *   fill         each sends while it can, and the target makes no progress
 *   decline      from now on, the error handler returns the error
 *   close        the target closes its iface
 *   nofiles      the process may open no more descriptors
 *   set=OPTIONS  changes the model
 *   user=NUMBER  the process becomes that user's
 *   rest         gives the async thread 0.2 s
 *   spin         makes progress for as long
 *   hang         prints "pid NUMBER", and makes no more progress
 */

#include "config.h"

#include "check.h"

#include <nicsim.h>
#include <ucs/async/async_fwd.h>
#include <uct/api/uct.h>

#include <dlfcn.h>
#include <sched.h>
#include <sys/resource.h>

#define MAX_ENDPOINTS 256

#define CHECK_OK(_call) CHECK_EQUAL(_call, UCS_OK)

typedef struct {
    uct_md_h md;
    uct_worker_h worker;
    uct_iface_h iface;
} side_t;

static side_t sender, target;
static uct_ep_h eps[MAX_ENDPOINTS];
static long num_eps, num_failed, num_received;
static int declines;

static ucs_status_t on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ++num_failed;
    return declines ? status : UCS_OK;
}

static ucs_status_t
on_message(void *arg, void *data, size_t length, unsigned flags)
{
    ++num_received;
    return UCS_OK;
}

static uct_md_h open_md(const char *transport, const char *port)
{
    const char *name          = strstr(transport, "monarch") ? "monarch" : "ib";
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components;
    uct_md_config_t *config;
    unsigned count;
    uct_md_h md;

    CHECK_OK(uct_query_components(&components, &count));
    do {
        CHECK(count-- > 0, "there is no component %s", name);
        CHECK_OK(uct_component_query(components[count], &attr));
    } while (strcmp(attr.name, name) != 0);

    CHECK_OK(uct_md_config_read(components[count], NULL, NULL, &config));
    CHECK_OK(uct_md_open(components[count], strndupa(port, strcspn(port, ":")),
                         config, &md));
    uct_config_release(config);
    uct_release_component_list(components);
    return md;
}

static void open_side(side_t *side, const char *transport, const char *port)
{
    uct_iface_params_t params = {.field_mask =
                                         UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                         UCT_IFACE_PARAM_FIELD_DEVICE |
                                         UCT_IFACE_PARAM_FIELD_ERR_HANDLER,
                                 .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
                                 .mode.device = {transport, port},
                                 .err_handler = on_error};
    uct_iface_config_t *config;
    ucs_async_context_t *async;

    side->md = open_md(transport, port);
    CHECK_OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async));
    CHECK_OK(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &side->worker));
    CHECK_OK(
            uct_md_iface_config_read(side->md, transport, NULL, NULL, &config));
    CHECK_OK(uct_iface_open(side->md, side->worker, &params, config,
                            &side->iface));
    uct_config_release(config);
    CHECK_OK(uct_iface_set_am_handler(side->iface, 0, on_message, NULL, 0));
    uct_iface_progress_enable(side->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

static void connect_to(uct_ep_h ep, const side_t *side, uct_ep_h other)
{
    uint64_t device[32], address[32];

    CHECK_OK(uct_iface_get_device_address(side->iface, (void *)device));
    CHECK_OK(uct_ep_get_address(other, (void *)address));
    CHECK_OK(uct_ep_connect_to_ep(ep, (void *)device, (void *)address));
}

static uct_ep_h create_pair(void)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE,
                              .iface      = sender.iface};
    uct_ep_h ep, other;

    CHECK_OK(uct_ep_create(&params, &ep));
    params.iface = target.iface;
    CHECK_OK(uct_ep_create(&params, &other));
    connect_to(ep, &target, other);
    connect_to(other, &sender, ep);
    return ep;
}

static uct_ep_h create_ep(void)
{
    uint64_t device[32], iface[32];
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface      = sender.iface,
                              .dev_addr   = (void *)device,
                              .iface_addr = (void *)iface};
    uct_iface_attr_t attr;
    uct_ep_h ep;

    CHECK_OK(uct_iface_query(sender.iface, &attr));
    if (!(attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE)) {
        return create_pair();
    }

    CHECK_OK(uct_iface_get_device_address(target.iface, (void *)device));
    CHECK_OK(uct_iface_get_address(target.iface, (void *)iface));
    CHECK_OK(uct_ep_create(&params, &ep));
    return ep;
}

static int is_busy(ucs_status_t status)
{
    return (status == UCS_ERR_NO_RESOURCE) || (status == UCS_INPROGRESS);
}

static void progress(void)
{
    uct_worker_progress(sender.worker);
    uct_worker_progress(target.worker);
    sched_yield();
}

static void send_all(void)
{
    int is_sent[MAX_ENDPOINTS] = {0};
    long i, left;

    do {
        progress();
        for (i = 0, left = 0; i < num_eps; ++i) {
            is_sent[i] = is_sent[i] ||
                         !is_busy(uct_ep_am_short(eps[i], 0, 0, NULL, 0));
            left += !is_sent[i] || is_busy(uct_ep_flush(eps[i], 0, NULL));
        }
    } while (left > 0);

    progress();
}

static void fill_all(void)
{
    long i, count = 0;

    for (i = 0; i < num_eps; ++i) {
        while (uct_ep_am_short(eps[i], 0, 0, NULL, 0) == UCS_OK) {
            ++count;
        }
    }

    printf("filled with %ld\n", count);
}

static void take_step(const char *step)
{
    if (!strcmp(step, "send")) {
        send_all();
    } else if (!strcmp(step, "fill")) {
        fill_all();
    } else if (!strcmp(step, "decline")) {
        declines = 1;
    } else if (!strcmp(step, "close")) {
        uct_iface_close(target.iface);
    } else if (!strcmp(step, "nofiles")) {
        CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}), 0);
    } else if (!strncmp(step, "set=", 4)) {
        CHECK_EQUAL(NICSIM_HOOK(set)(step + 4), 0);
    } else if (!strncmp(step, "user=", 5)) {
        CHECK_EQUAL(setuid(strtol(step + 5, NULL, 10)), 0);
    } else if (!strcmp(step, "rest")) {
        usleep(200000);
    } else if (!strcmp(step, "spin")) {
        for (int i = 0; i < 200; ++i) {
            progress();
            usleep(1000);
        }
    } else {
        CHECK(!strcmp(step, "hang"), "there is no step '%s'", step);
        printf("pid %d\n", getpid());
        for (;;) {
            pause();
        }
    }
}

int main(int argc, char **argv)
{
    int i;

    CHECK(argc > 5, "usage: uct_steps TRANSPORT FROM TO ENDPOINTS STEP...");
    num_eps = strtol(argv[4], NULL, 10);
    CHECK(num_eps <= MAX_ENDPOINTS, "too many endpoints");
    setvbuf(stdout, NULL, _IOLBF, 0);
    open_side(&sender, argv[1], argv[2]);
    open_side(&target, argv[1], argv[3]);
    for (i = 0; i < num_eps; ++i) {
        eps[i] = create_ep();
    }

    for (i = 5; i < argc; ++i) {
        take_step(argv[i]);
    }

    printf("%ld failed, %ld received\n", num_failed, num_received);

    /* The steps may have left nothing that can be closed in order. */
    _exit(EXIT_SUCCESS);
}
