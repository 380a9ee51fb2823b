/* SPDX-License-Identifier: BSD-3-Clause */

#include "outage.h"

#include <sys/param.h>

static bool is_cut_off(const config_t *config)
{
    return config->fatal || (config->port == PORT_DOWN);
}

/* The device's outage loses such packets, once it has begun. */
static bool concerns(unsigned device, path_t path, way_t way)
{
    const config_t *config = &fabric->options.device[device];

    if (config->outage == OUTAGE_NONE) {
        return false;
    }

    switch (config->outage_loses) {
    case LOSES_TX:
        return device == ((way == WAY_OUT) ? path.requester : path.responder);
    case LOSES_RX:
        return device == ((way == WAY_OUT) ? path.responder : path.requester);
    case LOSES_ANSWERS:
        return way == WAY_BACK;
    default:
        return true;
    }
}

/* How many such packets the device still lets through. */
static uint64_t allowance(unsigned device, path_t path, way_t way)
{
    const config_t *config = &fabric->options.device[device];

    if (is_cut_off(config)) {
        return 0;
    }
    return concerns(device, path, way) ?
                   MAX(config->outage_after, fabric->options.all.outage_after) :
                   UINT64_MAX;
}

static uint64_t outage_at(unsigned device, path_t path, way_t way)
{
    const config_t *config = &fabric->options.device[device];

    if (allowance(device, path, way) > 0) {
        return OUTAGE_NONE;
    }
    return is_cut_off(config) ? OUTAGE_LONG : config->outage;
}

uint64_t outage_now(path_t path, way_t way)
{
    uint64_t here  = outage_at(path.requester, path, way);
    uint64_t there = outage_at(path.responder, path, way);

    return MAX(here, there);
}

uint64_t outage_either_way(path_t path)
{
    uint64_t out = outage_now(path, WAY_OUT), back = outage_now(path, WAY_BACK);

    return MAX(out, back);
}

static void count_down(config_t *config, uint32_t packets, unsigned device)
{
    if (config->outage_after > 0) {
        config->outage_after -= MIN(config->outage_after, packets);
        fabric->counters[device].delayed_outages += (config->outage_after == 0);
    }
}

uint32_t outage_count_packets(path_t path, way_t way, uint32_t packets)
{
    const unsigned ends[] = {path.requester, path.responder};
    unsigned count        = (path.requester == path.responder) ? 1 : 2;
    config_t *shared      = &fabric->options.all;

    for (unsigned i = 0; i < count; ++i) {
        uint64_t allowed = allowance(ends[i], path, way);

        packets = MIN(packets, allowed);
    }

    for (unsigned i = 0; i < count; ++i) {
        if (concerns(ends[i], path, way)) {
            count_down(&fabric->options.device[ends[i]], packets, ends[i]);
            if (shared != NULL) {
                count_down(shared, packets, ends[i]);
                shared = NULL;
            }
        }
    }
    return packets;
}
