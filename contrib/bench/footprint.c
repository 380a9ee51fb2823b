/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What ifaces and endpoints take. Of a case's ENDPOINTS, the first COUNT send
 * one message. Each stage prints how much it added.
 */

#include "pair.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/*
 * Anonymous mappings that can be written, which leaves out the heap. They count
 * whether or not they were touched: a device would pin what the model does not.
 */
static int64_t cost_mapped_bytes(void)
{
    FILE *maps    = fopen("/proc/self/maps", "re");
    int64_t total = 0;
    char line[1024], *rest;
    uint64_t start, end;

    if (maps == NULL) {
        cost_fail("cannot read /proc/self/maps");
    }

    while (fgets(line, sizeof(line), maps) != NULL) {
        start = strtoull(line, &rest, 16);
        end   = strtoull(rest + 1, &rest, 16);
        if ((rest[2] == 'w') && ((strpbrk(rest, "/[") == NULL) ||
                                 (strstr(rest, "/SYSV") != NULL))) {
            total += (int64_t)(end - start);
        }
    }

    fclose(maps);
    return total;
}

cost_usage_t cost_usage(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (cost_usage_t){
            .bytes  = cost_mapped_bytes() + (int64_t)mallinfo2().uordblks,
            .pinned = cost_counter("queue_bytes") +
                      cost_counter("registered_bytes"),
            .calls       = cost_counter("control_calls"),
            .qps         = cost_counter("live_qps"),
            .nanoseconds = (now.tv_sec * 1000000000) + now.tv_nsec};
}

void cost_print_stage(const char *stage, cost_usage_t *before)
{
    cost_usage_t now = cost_usage();

    printf(" %1$s_bytes=%2$" PRId64 " %1$s_pinned=%3$" PRId64
           " %1$s_calls=%4$" PRId64 " %1$s_qps=%5$" PRId64
           " %1$s_ns=%6$" PRId64,
           stage, now.bytes - before->bytes, now.pinned - before->pinned,
           now.calls - before->calls, now.qps - before->qps,
           now.nanoseconds - before->nanoseconds);
    *before = cost_usage();
}

static ucs_status_t
cost_count_message(void *arg, void *message, size_t length, unsigned flags)
{
    ++*(unsigned *)arg;
    return UCS_OK;
}

static void
cost_greet(uct_ep_h ep, const cost_side_t *from, const cost_side_t *to)
{
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    unsigned received   = 0;

    COST_CHECK(uct_iface_set_am_handler(to->iface, 0, cost_count_message,
                                        &received, 0));
    while (received == 0) {
        if (status == UCS_ERR_NO_RESOURCE) {
            status = uct_ep_am_short(ep, 0, 0, NULL, 0);
        } else {
            cost_check(status, "uct_ep_am_short");
        }

        uct_worker_progress(to->worker);
        uct_worker_progress(from->worker);
    }
}

void cost_footprint(const cost_case_t *test)
{
    cost_link_t *links   = cost_alloc(test->endpoints * sizeof(*links));
    cost_domain_t domain = cost_domain_open(test);
    cost_side_t initiator, target;
    cost_usage_t usage;
    cost_link_t first;
    unsigned i;

    /* The first iface and connection also start threads and load libraries. */
    cost_side_open(&initiator, &domain, test);
    first = cost_link_create(&initiator, &initiator);
    cost_greet(first.ep, &initiator, &initiator);
    fputs(test->name, stdout);

    /* Stock UCX posts its receives in the first progress call. */
    usage = cost_usage();
    cost_side_open(&target, &domain, test);
    uct_worker_progress(target.worker);
    cost_print_stage("iface", &usage);

    for (i = 0; i < test->endpoints; ++i) {
        links[i] = cost_link_create(&initiator, &target);
    }

    cost_print_stage("create", &usage);

    for (i = 0; (i < test->count) && (i < test->endpoints); ++i) {
        cost_greet(links[i].ep, &initiator, &target);
    }

    cost_print_stage("use", &usage);
    putchar('\n');

    cost_side_flush(&initiator, &target);
    cost_link_destroy(&first);
    for (i = 0; i < test->endpoints; ++i) {
        cost_link_destroy(&links[i]);
    }

    cost_side_close(&initiator);
    cost_side_close(&target);
    uct_md_close(domain.md);
    free(links);
}
