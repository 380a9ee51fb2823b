/* SPDX-License-Identifier: BSD-3-Clause */

#include "faults.h"
#include "events.h"
#include "port.h"
#include "process.h"
#include "qp.h"

#include <string.h>

#define CHANGED(_field) \
    (memcmp(&before->_field, &after->_field, sizeof(after->_field)) != 0)

static void announce(unsigned device, enum ibv_event_type type)
{
    for_each_process(process)
    {
        for_each_object(context_t, context, KIND_CONTEXT, process)
        {
            if (context->is_ready && (context->object.device == device)) {
                events_raise(&context->object, &context->events, type);
            }
        }
    }
}

static void fail_device(unsigned device)
{
    announce(device, IBV_EVENT_DEVICE_FATAL);
    for_each_process(process)
    {
        for_each_object(qp_t, qp, KIND_QP, process)
        {
            if (qp->object.device == device) {
                qp_fail(qp);
            }
        }
    }
}

/*
 * Linux keeps a removed GID's slot while a QP or an address handle uses it, so
 * an address that returns gets another. Here it is the next that was free.
 */
static void move_gids(uint64_t *gids)
{
    uint64_t old[MAX_LIST_LENGTH];

    memcpy(old, gids, sizeof(old));
    for (unsigned from = 0; from < MAX_LIST_LENGTH; ++from) {
        for (unsigned step = 1;
             gid_has_ip_address(old[from]) && (step < MAX_LIST_LENGTH);
             ++step) {
            unsigned to = (from + step) % MAX_LIST_LENGTH;

            if ((old[to] == GID_HOLE) && (gids[to] == GID_HOLE)) {
                gids[to]   = old[from];
                gids[from] = GID_HOLE;
                break;
            }
        }
    }
}

static bool hides_gids(const config_t *config)
{
    return config->gids_move && (config->port == PORT_DOWN) &&
           (config->link == LINK_ROCE);
}

static void change_device(unsigned device, const config_t *after)
{
    const config_t old = fabric->options.device[device], *before = &old;
    bool has_new_gids = CHANGED(gids) || CHANGED(link) || CHANGED(subnet) ||
                        (hides_gids(before) != hides_gids(after));

    fabric->options.device[device] = *after;
    if (hides_gids(before) && after->gids_move && CHANGED(port) &&
        !CHANGED(gids)) {
        move_gids(fabric->options.device[device].gids);
    }
    if (has_new_gids || CHANGED(pkeys) || CHANGED(vendor) || CHANGED(driver) ||
        CHANGED(tclass)) {
        sysfs_write(device);
    }

    if (has_new_gids) {
        announce(device, IBV_EVENT_GID_CHANGE);
    }
    if (CHANGED(pkeys)) {
        announce(device, IBV_EVENT_PKEY_CHANGE);
    }
    if (CHANGED(port)) {
        announce(device, (after->port == PORT_UP) ? IBV_EVENT_PORT_ACTIVE :
                                                    IBV_EVENT_PORT_ERR);
    }
    if (after->fatal > before->fatal) {
        fail_device(device);
    }

    fabric->counters[device].faults += (after->port > before->port) +
                                       (after->outage > before->outage) +
                                       (after->fatal > before->fatal);
}

void faults_apply(const options_t *options)
{
    if (options->all.seed != fabric->options.all.seed) {
        fabric->random = options->all.seed;
    }

    fabric->options.all = options->all;
    for (unsigned device = 0; device < options->all.devices; ++device) {
        change_device(device, &options->device[device]);
    }

    for_each_process(process)
    {
        process_kick(process);
    }
}

static bool count_down(uint64_t *shared, uint64_t *own, counters_t *counters)
{
    bool is_due = (*shared == 1) || (*own == 1);

    *shared -= (*shared > 0);
    *own -= (*own > 0);
    counters->faults += is_due;
    return is_due;
}

bool faults_fail_call(const context_t *context)
{
    return count_down(&fabric->options.all.fail_call,
                      &CONFIG(context)->fail_call, COUNTERS(context));
}

enum ibv_wc_status faults_fail_wqe(const qp_t *qp)
{
    return count_down(&fabric->options.all.fail_wqe, &CONFIG(qp)->fail_wqe,
                      COUNTERS(qp)) ?
                   CONFIG(qp)->fail_status :
                   IBV_WC_SUCCESS;
}

bool faults_skip_wqe(const qp_t *qp)
{
    return count_down(&fabric->options.all.skip_wqe, &CONFIG(qp)->skip_wqe,
                      COUNTERS(qp));
}

bool faults_happen(uint64_t percent)
{
    return (percent > 0) && (fabric_random(100) < percent);
}
