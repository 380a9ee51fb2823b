/* SPDX-License-Identifier: BSD-3-Clause */

#include "engine.h"
#include "events.h"
#include "model.h"
#include "process.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BRIEF_DELAY      MILLISECONDS(2)
#define SWEEP_INTERVAL   MILLISECONDS(100)
#define STEP_SWEEP_PAUSE MILLISECONDS(25)
#define MIN_SLEEP        MICROSECONDS(15)
#define DOZE             MICROSECONDS(100)
#define MAX_SLEEP        MILLISECONDS(2)

static bool is_stepped, is_exiting;
static uint64_t step_time;

void engine_wake_qp(qp_t *qp)
{
    process_t *owner = OWNER(qp);
    uint32_t *link   = owner->first_awake ?
                               &fabric->qps[owner->last_awake].next_awake :
                               &owner->first_awake;

    if (!qp->is_awake) {
        qp->next_awake = 0;
        STAGE(qp->is_awake, true);
        STAGE(*link, qp->object.index);
        STAGE(owner->last_awake, qp->object.index);
        journal_commit();
    }
}

void engine_forget_qp(qp_t *qp)
{
    process_t *owner  = OWNER(qp);
    uint32_t *link    = &owner->first_awake;
    uint32_t previous = 0;

    /* A process that was killed may have left its list in any state. */
    if (!qp->is_awake || owner->is_gone) {
        return;
    }

    while (*link != qp->object.index) {
        previous = *link;
        link     = &fabric->qps[previous].next_awake;
    }

    *link        = qp->next_awake;
    qp->is_awake = false;
    if (owner->last_awake == qp->object.index) {
        owner->last_awake = previous;
    }
}

bool engine_is_due(uint64_t delay, uint64_t since)
{
    if (delay != DELAY_BRIEF) {
        return delay == DELAY_NONE;
    }
    return is_stepped ? (since < step_time) :
                        (fabric_time() - since >= BRIEF_DELAY);
}

bool engine_run_qp(qp_t *qp, unsigned *work_p)
{
    bool waits = model->run_qp(qp, work_p);

    *work_p += events_deliver(&qp->object, &qp->events);
    return waits || (qp->events.pending != 0);
}

static bool sweep(void)
{
    return (model->sweep != NULL) && model->sweep();
}

static unsigned run_once(void)
{
    unsigned work = 0;
    uint32_t last, index;

    model->read_doorbells();

    last = self->first_awake ? self->last_awake : 0;
    for (index = 0; index != last;) {
        qp_t *qp = &fabric->qps[self->first_awake];

        index = qp->object.index;
        engine_forget_qp(qp);
        if (engine_run_qp(qp, &work)) {
            engine_wake_qp(qp);
        }
    }

    work += model->run_rest();
    for_each_object(cq_t, cq, KIND_CQ, self)
    {
        work += events_deliver(&cq->object, &cq->events);
    }
    for_each_object(context_t, context, KIND_CONTEXT, self)
    {
        work += events_deliver(&context->object, &context->events);
    }
    return work;
}

/* Sleep without the lock, until a kick or for `time` if that is not 0. */
static void rest(uint64_t time)
{
    struct timespec timeout = {.tv_nsec = time};
    uint32_t kicks          = self->kicks;

    self->is_asleep = (time != 0);
    self->is_dozing = (time >= DOZE);
    fabric_unlock();
    syscall(SYS_futex, &self->kicks, FUTEX_WAIT, kicks, time ? &timeout : NULL,
            NULL, 0);
    fabric_lock();
    self->is_asleep = self->is_dozing = false;
}

/*
 * The programs spin, often on fewer cores than there are of them. A short time
 * slice lets the engine preempt one when it wakes (Linux 6.12 and later).
 */
static void ask_for_prompt_wakeups(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attr = {0};

    prctl(PR_SET_TIMERSLACK, 1);
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) == 0) {
        attr.runtime = MICROSECONDS(100);
        syscall(SYS_sched_setattr, 0, &attr, 0);
    }
}

/*
 * No doorbell can wake the thread, so it looks less often the longer it idles.
 */
static uint64_t sleep_time(uint64_t idle_time)
{
    uint64_t time = MIN_SLEEP + (idle_time / 16);

    if (self->first[KIND_QP] == 0) {
        return SWEEP_INTERVAL;
    }
    return (time < MAX_SLEEP) ? time : MAX_SLEEP;
}

static void *engine_thread(void *unused)
{
    uint64_t busy_at = 0, swept_at = 0;
    uint32_t kicks = 0;

    prctl(PR_SET_NAME, "nicsim");
    ask_for_prompt_wakeups();

    fabric_lock();
    while (!is_exiting) {
        uint64_t now = fabric_time();

        if (is_stepped) {
            rest(0);
            continue;
        }

        if (now - swept_at >= SWEEP_INTERVAL) {
            swept_at = now;
            process_reap();
            sweep();
        }

        if ((run_once() == 0) && (kicks == self->kicks)) {
            rest(sleep_time(now - busy_at));
            continue;
        }

        busy_at = now;
        kicks   = self->kicks;
        if (__atomic_load_n(&fabric->waiters, __ATOMIC_RELAXED) != 0) {
            rest(MIN_SLEEP);
        }
    }
    fabric_unlock();
    return unused;
}

void engine_forget_parent(void)
{
    is_stepped = false;
}

int engine_start(void)
{
    sigset_t all, previous;
    pthread_t thread;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    error = pthread_create(&thread, NULL, engine_thread, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error == 0) {
        pthread_detach(thread);
    }
    return error;
}

/* Valgrind has no robust mutexes: the thread must not die with the lock. */
static void __attribute__((destructor)) engine_stop(void)
{
    if (self != NULL) {
        fabric_lock();
        is_exiting = true;
        fabric_unlock();
    }
}

unsigned engine_step(void)
{
    static const struct timespec pause = {.tv_nsec = STEP_SWEEP_PAUSE};
    unsigned total                     = 0, work;

    is_stepped = fabric->options.all.step;
    step_time  = fabric_time();
    if (self == NULL) {
        return 0;
    }

    /* Another thread may be between its doorbell record and its doorbell. */
    process_reap();
    while (sweep()) {
        fabric_unlock();
        nanosleep(&pause, NULL);
        fabric_lock();
    }

    while ((work = run_once()) != 0) {
        total += work;
    }
    return total;
}

void engine_resume(void)
{
    is_stepped = false;
    if (self != NULL) {
        self->is_asleep = true;
        process_kick(self);
    }
}

bool engine_is_stepped(void)
{
    return is_stepped;
}
