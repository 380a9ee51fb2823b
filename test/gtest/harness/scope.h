/* SPDX-License-Identifier: BSD-3-Clause */

/* One test's lifetime: what it owns, how it waits, and what it may leave. */

#ifndef MONARCH_TEST_SCOPE_H_
#define MONARCH_TEST_SCOPE_H_

#include "check.h"

/*
 * Lives until the test ends, however it ends, so that UCX never holds a pointer
 * to something that is gone.
 */
class owned
{
public:
    /* Every object passes a stage before any starts the next. */
    enum class stage {
        processes,
        endpoints,
        ifaces
    };

    owned()                         = default;
    owned(const owned &)            = delete;
    owned &operator=(const owned &) = delete;
    virtual ~owned()                = default;

    virtual void tear_down(stage now);
};

void adopt(owned *object);

template <typename T, typename... Args> T &make(Args &&...args)
{
    T *object = new T(std::forward<Args>(args)...);
    adopt(object);
    return *object;
}

/* Have progress() call it, until the owned objects end. */
void add_progress(const std::function<unsigned()> &poll);

/* Run a test's own callback, unless its body, and so its locals, have ended. */
void call_back(const std::function<void()> &code);

/* End all owned objects now. */
void release_owned();

/* Progress every entity once, and the model if it is stepped. */
unsigned progress();

/*
 * Progress until nothing happens any more, ahead of a check that nothing did.
 */
void settle();

/* Progress for this long, where what is tested is a timer. */
void progress_for(double seconds);

/* Progress until the condition holds. */
#define WAIT_FOR(_condition) \
    for (waiter waiting(#_condition); waiting.turn_unless(_condition);) { \
    }

/* Bounds a hang. */
class waiter
{
public:
    explicit waiter(const char *text, where at = {});

    /* Progress, or give up the processor if there is nothing to do. */
    void turn();
    /* Whether it took a turn. */
    bool turn_unless(bool done);
    int remaining_ms() const;

private:
    const char *m_text;
    where m_at;
    double m_deadline;
    unsigned m_idle_turns = 0;
};

/* Seconds, from any start. */
double now();

/* How long one wait may take: MONARCH_GTEST_TIMEOUT. */
double timeout_seconds();

/* A test that hangs inside a call passes no waiter: SIGALRM ends it. */
void restart_watchdog();

/* A count of iterations, times MONARCH_GTEST_SCALE, and at least 1. */
size_t scaled(size_t count);

/* Reproducible numbers: `salt` mixed with MONARCH_GTEST_SEED. */
class random_source
{
public:
    explicit random_source(uint64_t salt = 0);
    uint64_t next();
    size_t below(size_t limit);
    size_t between(size_t low, size_t high);

private:
    uint64_t m_state;
};

/* Bytes that differ from one seed, and one position, to the next. */
bytes pattern(size_t length, uint64_t seed);

/* Bytes that malloc() has handed out. */
int64_t heap_bytes();

/* Set an environment variable until the test ends. */
void set_env(const std::string &name, const std::string &value);

/* What a test must give back: descriptors, and objects of the model. */
std::string holdings();

/*
 * Run a test and tear it down. It fails if it leaves a warning, an endpoint
 * error, a descriptor or an object of the model, or breaks a rule of the model.
 */
outcome run_test(const std::function<void()> &body);

/* The same without the checks of the model and of leaks, as a child needs. */
outcome run_unaudited(const std::function<void()> &body);

#endif
