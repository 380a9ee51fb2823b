/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The receives that an iface has promised, by giving credits or by asking for
 * them. A transport posts as many, as far as its queue is long. The ledger also
 * sizes the windows, which shrink as senders multiply.
 */

#ifndef UCT_MONARCH_BASE_LEDGER_H_
#define UCT_MONARCH_BASE_LEDGER_H_

#include <stdint.h>

/* Receives beyond all promises: for new senders, and those being reposted. */
#define UCT_MONARCH_LEDGER_SLACK 64u

/* The first window of the first few senders. */
#define UCT_MONARCH_LEDGER_FIRST_WINDOW 32u

typedef struct {
    unsigned promised; /* these three are atomic */
    unsigned unread;   /* of those, by senders that have left a sleeper */
    unsigned num_senders;

    /* The owner's estimate of how many peers are sending now */
    unsigned renewals; /* in this epoch */
    unsigned active;
    unsigned last_active;
    uint16_t epoch;
} uct_monarch_ledger_t;

/* One connection's entry. It belongs to the thread that has the connection. */
typedef struct {
    uint16_t receives;
    uint16_t window; /* 0 unless the peer sends messages */
    uint16_t epoch;  /* in which that was last renewed */
    uint8_t was_renewed;
} uct_monarch_promise_t;

/* Adds a sender, with a first window of at most `most`. It promises nothing. */
void uct_monarch_ledger_open(uct_monarch_ledger_t *ledger,
                             uct_monarch_promise_t *promise, unsigned most);

/* Sets the next window of a sender, who shares a queue of `size` receives. */
void uct_monarch_ledger_renew(uct_monarch_ledger_t *ledger,
                              uct_monarch_promise_t *promise, unsigned size,
                              unsigned most);

void uct_monarch_ledger_promise(uct_monarch_ledger_t *ledger,
                                uct_monarch_promise_t *promise,
                                unsigned receives);

/*
 * If the iface `is_asleep`, the sender's messages may still be in the queue, so
 * its receives count until uct_monarch_ledger_wake.
 */
void uct_monarch_ledger_close(uct_monarch_ledger_t *ledger,
                              uct_monarch_promise_t *promise, int is_asleep);

void uct_monarch_ledger_wake(uct_monarch_ledger_t *ledger);

static inline unsigned
uct_monarch_ledger_promised(const uct_monarch_ledger_t *ledger)
{
    return __atomic_load_n(&ledger->promised, __ATOMIC_RELAXED);
}

/* How many receives to have posted. */
static inline unsigned
uct_monarch_ledger_wanted(const uct_monarch_ledger_t *ledger)
{
    return uct_monarch_ledger_promised(ledger) + UCT_MONARCH_LEDGER_SLACK;
}

#endif
