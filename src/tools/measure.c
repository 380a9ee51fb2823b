/* SPDX-License-Identifier: BSD-3-Clause */

/* Latency, message rate and bandwidth between two ports, through UCT. */

#include "pair.h"

/* Of each figure, after a quarter as long to warm up. */
#define MEASURE_SECONDS 0.1

/* Operations between two looks at the clock. */
#define MEASURE_BURST 32

typedef ucs_status_t (*measure_post_t)(pair_t *pair);

static ucs_status_t measure_wait(pair_t *pair)
{
    return pair_spin(pair) ? loopback_progress(&pair->loop) : UCS_OK;
}

static ucs_status_t measure_post(pair_t *pair, measure_post_t post)
{
    ucs_status_t status;

    while (((status = post(pair)) == UCS_ERR_NO_RESOURCE) &&
           ((status = measure_wait(pair)) == UCS_OK)) {
    }

    return UCS_STATUS_IS_ERR(status) ? status : UCS_OK;
}

static ucs_status_t measure_round_trip(pair_t *pair)
{
    ucs_status_t status =
            uct_ep_am_short(pair->loop.ep, PAIR_PING_AM_ID, 0, NULL, 0);

    for (pair->pongs = 0; (status == UCS_OK) && (pair->pongs == 0);) {
        status = measure_wait(pair);
    }

    return status;
}

static ucs_status_t measure_message(pair_t *pair)
{
    return uct_ep_am_short(pair->loop.ep, PAIR_SINK_AM_ID, 0, NULL, 0);
}

static int measure_has_put(const pair_t *pair)
{
    return !!(pair->loop.attr.cap.flags & UCT_IFACE_FLAG_PUT_ZCOPY);
}

const char *measure_operation(const pair_t *pair)
{
    return measure_has_put(pair) ? "put_zcopy" : "am_bcopy";
}

static ucs_status_t measure_block(pair_t *pair)
{
    trial_t *trial      = &pair->trial;
    const uct_iov_t iov = {trial->source, trial->length, trial->memh, 0, 1};
    ssize_t result;

    if (measure_has_put(pair)) {
        return uct_ep_put_zcopy(pair->loop.ep, &iov, 1,
                                trial_remote(trial, trial->target),
                                trial->rkey.rkey, NULL);
    }

    result = uct_ep_am_bcopy(pair->loop.ep, PAIR_SINK_AM_ID, trial_pack, trial,
                             0);
    return (result >= 0) ? UCS_OK : result;
}

/* The time ends when the peer has answered a message behind them all. */
static ucs_status_t
measure_for(pair_t *pair, measure_post_t post, double seconds, double *rate_p)
{
    double start        = uct_monarch_now();
    ucs_status_t status = UCS_OK;
    uint64_t count      = 0;

    loopback_start_clock(&pair->loop);
    do {
        status = measure_post(pair, post);
    } while ((status == UCS_OK) && (((++count % MEASURE_BURST) != 0) ||
                                    (uct_monarch_now() < start + seconds)));

    if ((status == UCS_OK) && (post != measure_round_trip)) {
        status = loopback_flush(&pair->loop, 0);
        if (status == UCS_OK) {
            status = measure_post(pair, measure_round_trip);
        }
    }

    *rate_p = count / (uct_monarch_now() - start);
    return status;
}

static ucs_status_t measure_lead(pair_t *pair, link_figures_t *figures)
{
    const measure_post_t posts[] = {measure_round_trip, measure_message,
                                    measure_block};
    const uct_iface_attr_t *attr = &pair->loop.attr;
    double rates[ucs_static_array_size(posts)];
    ucs_status_t status;
    unsigned i;

    pair->trial.length =
            ucs_min(measure_has_put(pair) ? attr->cap.put.max_zcopy :
                                            attr->cap.am.max_bcopy,
                    TRIAL_MAX_LENGTH);
    for (i = 0; i < ucs_static_array_size(posts); ++i) {
        status = measure_for(pair, posts[i], MEASURE_SECONDS / 4, &rates[i]);
        if (status == UCS_OK) {
            status = measure_for(pair, posts[i], MEASURE_SECONDS, &rates[i]);
        }

        if (status != UCS_OK) {
            return status;
        }
    }

    *figures = (link_figures_t){0.5e12 / rates[0], rates[1],
                                rates[2] * pair->trial.length};
    return UCS_OK;
}

int measure_run(pair_t *pair, int leads, link_figures_t *figures)
{
    link_t *link = pair->link;

    log_forget();
    if (!pair_agree(pair, leads ? measure_lead(pair, figures) : UCS_OK,
                    "measuring")) {
        return 0;
    }

    if (leads) {
        link_send(link, LINK_FIGURES, figures);
    } else if (link_receive(link, UCS_BIT(LINK_FIGURES))) {
        *figures = link->in.figures;
    }

    /* Both have finished before either closes. */
    loopback_start_clock(&pair->loop);
    return pair_agree(pair, loopback_flush(&pair->loop, 0), "measuring");
}
