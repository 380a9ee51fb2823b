/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/ledger.h"
#include "ucx/util.h"

/* The first window halves with each so many senders. */
#define UCT_MONARCH_LEDGER_HALVING 8u

/* Senders are counted anew after this many renewals, or four for each. */
#define UCT_MONARCH_LEDGER_EPOCH 256u

void uct_monarch_ledger_open(uct_monarch_ledger_t *ledger,
                             uct_monarch_promise_t *promise, unsigned most)
{
    unsigned others =
            __atomic_fetch_add(&ledger->num_senders, 1, __ATOMIC_RELAXED);
    unsigned window = UCT_MONARCH_LEDGER_FIRST_WINDOW >>
                      ucs_min(others / UCT_MONARCH_LEDGER_HALVING, 31u);

    promise->window = ucs_max(ucs_min(window, most), 1u);
}

static unsigned uct_monarch_ledger_count_active(uct_monarch_ledger_t *ledger,
                                                uct_monarch_promise_t *promise)
{
    if (++ledger->renewals >
        ucs_max(UCT_MONARCH_LEDGER_EPOCH, 4 * ledger->active)) {
        ledger->renewals    = 1;
        ledger->last_active = ledger->active;
        ledger->active      = 0;
        ++ledger->epoch;
    }

    if (!promise->was_renewed || (promise->epoch != ledger->epoch)) {
        promise->epoch = ledger->epoch;
        ++ledger->active;
    }

    return ucs_max(ucs_max(ledger->active, ledger->last_active), 1u);
}

/*
 * Credits cannot be taken back. So the queue is divided among those who send
 * now: otherwise a few that have fallen silent would keep it all for ever.
 */
void uct_monarch_ledger_renew(uct_monarch_ledger_t *ledger,
                              uct_monarch_promise_t *promise, unsigned size,
                              unsigned most)
{
    unsigned usable = size - ucs_min(size / 2, UCT_MONARCH_LEDGER_SLACK);
    unsigned share  = usable / uct_monarch_ledger_count_active(ledger, promise);

    /* One message uses up a window of one, and shows no demand for more. */
    unsigned window = ((promise->window == 1) && !promise->was_renewed) ?
                              1u :
                              (2u * promise->window);

    promise->window      = ucs_max(ucs_min(ucs_min(window, share), most), 1u);
    promise->was_renewed = 1;
}

void uct_monarch_ledger_promise(uct_monarch_ledger_t *ledger,
                                uct_monarch_promise_t *promise,
                                unsigned receives)
{
    if (receives != promise->receives) {
        __atomic_add_fetch(&ledger->promised, receives - promise->receives,
                           __ATOMIC_RELAXED);
        promise->receives = receives;
    }
}

void uct_monarch_ledger_close(uct_monarch_ledger_t *ledger,
                              uct_monarch_promise_t *promise, int is_asleep)
{
    if (is_asleep) {
        __atomic_add_fetch(&ledger->unread, promise->receives,
                           __ATOMIC_RELAXED);
    } else {
        uct_monarch_ledger_promise(ledger, promise, 0);
    }

    __atomic_sub_fetch(&ledger->num_senders, promise->window != 0,
                       __ATOMIC_RELAXED);
    *promise = (uct_monarch_promise_t){0};
}

void uct_monarch_ledger_wake(uct_monarch_ledger_t *ledger)
{
    __atomic_sub_fetch(
            &ledger->promised,
            __atomic_exchange_n(&ledger->unread, 0, __ATOMIC_RELAXED),
            __ATOMIC_RELAXED);
}
