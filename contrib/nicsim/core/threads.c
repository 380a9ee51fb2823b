/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * When a QP is destroyed or reset, the provider removes its entries from its
 * CQs and frees their receives in its SRQ. It takes the queues' locks for that,
 * which keeps nobody out of a single-threaded CQ or a thread domain's SRQ.
 *
 * A thread that uses such a queue and one that cleans it each leave a mark, and
 * then look for the other's. So whichever comes second sees the overlap.
 */

#include "threads.h"
#include "hold.h"
#include "interpose.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#define POOL_SIZE(_pool) ARRAY_SIZE(((fabric_t *)NULL)->_pool)

typedef struct {
    _Atomic(const void *) user; /* the thread that is inside the provider */
    atomic_uint cleaners;
} marks_t;

typedef struct {
    marks_t marks;
    int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
    void (*end_poll)(struct ibv_cq_ex *cq);
} watched_cq_t;

/* The asynchronous events of a QP that were read, and not yet acknowledged. */
typedef struct {
    _Atomic(const struct ibv_qp *) qp;
    _Atomic(const void *) reader; /* of the latest */
    atomic_uint count;
} held_events_t;

/* The handles of a QP's queues, which outlast the QP. 0 is none. */
typedef struct {
    uint32_t send_cq, recv_cq, srq;
} queues_t;

/* A parent domain that has a thread domain. */
typedef struct domain {
    const struct ibv_pd *pd;
    struct domain *next;
} domain_t;

/* Its address names a thread. */
static __thread char this_thread;

/* By the objects' handles. */
static watched_cq_t cqs[POOL_SIZE(cqs)];
static marks_t srqs[POOL_SIZE(srqs)];
static held_events_t held_events[POOL_SIZE(qps)];

static pthread_mutex_t domains_lock = PTHREAD_MUTEX_INITIALIZER;
static domain_t *domains;

/* The provider's functions; every context of a fabric has the same. */
static struct verbs_context provider;

/* Returns the link that points to it, or the last. Needs the lock. */
static domain_t **find_domain(const struct ibv_pd *pd)
{
    domain_t **link = &domains;

    while ((*link != NULL) && ((*link)->pd != pd)) {
        link = &(*link)->next;
    }
    return link;
}

static struct ibv_pd *
alloc_parent_domain(struct ibv_context *context,
                    struct ibv_parent_domain_init_attr *attr)
{
    struct ibv_pd *pd = provider.alloc_parent_domain(context, attr);
    domain_t *domain;

    if ((pd == NULL) || (attr->td == NULL)) {
        return pd;
    }

    domain = malloc(sizeof(*domain));
    if (domain == NULL) {
        die("no memory to note a thread domain");
    }

    pthread_mutex_lock(&domains_lock);
    *domain = (domain_t){pd, domains};
    domains = domain;
    pthread_mutex_unlock(&domains_lock);
    return pd;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
    domain_t **link, *domain;
    int error;

    /* Or another thread's new domain could get the address meanwhile. */
    pthread_mutex_lock(&domains_lock);
    link   = find_domain(pd);
    domain = *link;
    error  = VERBS(ibv_dealloc_pd)(pd);
    if ((error == 0) && (domain != NULL)) {
        *link = domain->next;
        free(domain);
    }
    pthread_mutex_unlock(&domains_lock);
    return error;
}

static void report_race(const object_t *queue, const char *what)
{
    fabric_lock();
    violation(
            queue, "cleanup-race",
            "one thread was %s %u while another destroyed or reset a QP of it",
            what, queue->index);
    fabric_unlock();
}

static void report_cq(const struct ibv_cq *cq)
{
    report_race(&fabric->cqs[cq->handle].object, "polling single-threaded CQ");
}

static void report_srq(const struct ibv_srq *srq)
{
    bool has_lock;

    pthread_mutex_lock(&domains_lock);
    has_lock = (*find_domain(srq->pd) == NULL);
    pthread_mutex_unlock(&domains_lock);
    if (!has_lock) {
        report_race(&fabric->srqs[srq->handle].object,
                    "posting to a thread domain's SRQ");
    }
}

/* These two return whether another thread does the opposite. */
static bool begin_use(marks_t *marks)
{
    marks->user = &this_thread;
    return marks->cleaners > 0;
}

static bool begin_cleaning(marks_t *marks)
{
    const void *user;

    ++marks->cleaners;
    user = marks->user;
    return (user != NULL) && (user != &this_thread);
}

/* A poll lasts until ibv_end_poll: its entry is read from the ring. */
static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    watched_cq_t *watched = &cqs[cq->handle];
    int error;

    if (begin_use(&watched->marks)) {
        report_cq(ibv_cq_ex_to_cq(cq));
    }

    error = watched->start_poll(cq, attr);
    if (error != 0) {
        watched->marks.user = NULL;
    }
    return error;
}

static void end_poll(struct ibv_cq_ex *cq)
{
    cqs[cq->handle].end_poll(cq);
    cqs[cq->handle].marks.user = NULL;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **bad_wr)
{
    int error;

    if (begin_use(&srqs[srq->handle])) {
        report_srq(srq);
    }

    error = provider.context.ops.post_srq_recv(srq, wr, bad_wr);
    srqs[srq->handle].user = NULL;
    return error;
}

static int post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *wr,
                        struct ibv_ops_wr **bad_wr)
{
    int error;

    if (begin_use(&srqs[srq->handle])) {
        report_srq(srq);
    }

    error                  = provider.post_srq_ops(srq, wr, bad_wr);
    srqs[srq->handle].user = NULL;
    return error;
}

void threads_watch_context(struct verbs_context *verbs)
{
    struct ibv_context_ops *ops = &verbs->context.ops;

    if (device_config(verbs->context.device)->watch_threads) {
        provider.alloc_parent_domain       = verbs->alloc_parent_domain;
        provider.post_srq_ops              = verbs->post_srq_ops;
        provider.context.ops.post_srq_recv = ops->post_srq_recv;
        verbs->alloc_parent_domain         = alloc_parent_domain;
        verbs->post_srq_ops                = post_srq_ops;
        ops->post_srq_recv                 = post_srq_recv;
    }
}

/* ibv_poll_cq takes the lock even of a single-threaded CQ. */
struct ibv_cq_ex *
threads_watch_cq(struct ibv_cq_ex *cq, const struct ibv_cq_init_attr_ex *attr)
{
    if ((cq != NULL) && device_config(cq->context->device)->watch_threads &&
        (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) &&
        (attr->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED)) {
        cqs[cq->handle].start_poll = cq->start_poll;
        cqs[cq->handle].end_poll   = cq->end_poll;
        cq->start_poll             = start_poll;
        cq->end_poll               = end_poll;
    }
    return cq;
}

static queues_t begin_cleanup(const struct ibv_qp *qp)
{
    if (begin_cleaning(&cqs[qp->send_cq->handle].marks)) {
        report_cq(qp->send_cq);
    }
    if (begin_cleaning(&cqs[qp->recv_cq->handle].marks) &&
        (qp->recv_cq != qp->send_cq)) {
        report_cq(qp->recv_cq);
    }
    if ((qp->srq != NULL) && begin_cleaning(&srqs[qp->srq->handle])) {
        report_srq(qp->srq);
    }
    return (queues_t){qp->send_cq->handle, qp->recv_cq->handle,
                      (qp->srq != NULL) ? qp->srq->handle : 0};
}

static void end_cleanup(const queues_t *queues)
{
    --cqs[queues->send_cq].marks.cleaners;
    --cqs[queues->recv_cq].marks.cleaners;
    if (queues->srq != 0) {
        --srqs[queues->srq].cleaners;
    }
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    queues_t queues;
    int error;

    hold_call(qp->context, HOLD_MODIFY_QP);
    if (!(mask & IBV_QP_STATE) || (attr->qp_state != IBV_QPS_RESET)) {
        return VERBS(ibv_modify_qp)(qp, attr, mask);
    }

    queues = begin_cleanup(qp);
    error  = VERBS(ibv_modify_qp)(qp, attr, mask);
    end_cleanup(&queues);
    return error;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
    const held_events_t *held = &held_events[qp->handle];
    queues_t queues;
    int error;

    /* libibverbs would wait for the acknowledgement. */
    if ((held->count > 0) && (held->qp == qp) &&
        (held->reader == &this_thread)) {
        fabric_lock();
        violation(&fabric->qps[qp->handle].object, "event-unacknowledged",
                  "it was destroyed by the thread that holds an event of it");
        fabric_unlock();
        return EDEADLK;
    }

    queues = begin_cleanup(qp);
    hold_call(qp->context, HOLD_DESTROY_QP);
    error = VERBS(ibv_destroy_qp)(qp);
    end_cleanup(&queues);
    return error;
}

/* NULL if it is not the event of a QP. */
static held_events_t *held_events_of(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        return &held_events[event->element.qp->handle];
    default:
        return NULL;
    }
}

EXPORT int
ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    int error           = VERBS(ibv_get_async_event)(context, event);
    held_events_t *held = (error == 0) ? held_events_of(event) : NULL;

    if (held != NULL) {
        held->qp     = event->element.qp;
        held->reader = &this_thread;
        ++held->count;
    }
    return error;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
    held_events_t *held = held_events_of(event);

    if (held != NULL) {
        --held->count;
    }
    VERBS(ibv_ack_async_event)(event);
}
