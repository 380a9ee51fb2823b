/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The fabric is one file that every process under a launcher maps. One lock
 * guards all of it, and the model's private state in each process as well.
 * Nothing may call malloc or libc's mmap under that lock: UCX hooks them, and
 * its hooks can call back into the model.
 */

#ifndef NICSIM_FABRIC_H_
#define NICSIM_FABRIC_H_

#include "../nicsim.h"
#include "journal.h"
#include "options.h"

#include <limits.h>
#include <pthread.h>
#include <sys/types.h>

#define FABRIC_VARIABLE "NICSIM_FABRIC"
#define MAX_PROCESSES   1024
#define MAX_VIOLATIONS  64
#define MAX_POOL_SIZE   (1 << MR_INDEX_BITS)

#define EXPORT              __attribute__((visibility("default")))
#define ARRAY_SIZE(_array)  (sizeof(_array) / sizeof((_array)[0]))
#define POINTER(_address)   ((void *)(uintptr_t)(_address))
#define MICROSECONDS(_time) ((_time)*1000ul)
#define MILLISECONDS(_time) ((_time)*1000000ul)

/* clang-format off */
#define FOR_EACH_COUNTER(_) \
    _(doorbells) _(doorbells_bf) _(doorbells_plain) _(register_bytes) \
    _(wqes) _(wqes_send) _(wqes_write) _(wqes_read) _(wqes_atomic) _(wqes_nop) \
    _(wqes_ud) _(wqes_umr) _(wqes_tag) \
    _(wqes_fenced) _(wqes_signalled) _(wqes_inline) \
    _(cqes) _(cqes_send) _(cqes_recv) _(cqes_error) \
    _(bytes) _(rnr) _(early_sends) _(ud_dropped) \
    _(duplicates) _(replayed_reads) _(replayed_atomics) _(forgotten) \
    _(out_of_sequence) _(stray_errors) _(cuts) _(cuts_continued) _(lost_answers) \
    _(timeouts) _(delayed_outages) \
    _(tags_matched) _(tags_unexpected) _(prefetched_bytes) \
    _(relaxed_mrs) _(overtaking_writes) \
    _(comp_events) _(async_events) _(control_calls) _(held_calls) _(faults) \
    _(live_contexts) _(live_channels) _(live_uars) _(live_pds) _(live_mrs) \
    _(live_ahs) _(live_cqs) _(live_tags) _(live_srqs) _(live_qps) \
    _(leaked) _(srq_leaks) \
    _(queue_bytes) _(registered_bytes) _(posted_receives) _(violations)
/* clang-format on */

#define COUNTER_FIELD(_name) int64_t _name;
typedef struct {
    FOR_EACH_COUNTER(COUNTER_FIELD)
} counters_t;

typedef struct {
    pid_t pid;       /* 0 in a free slot */
    bool is_gone;    /* dead, but its objects are still there */
    bool is_asleep;  /* these two describe its engine */
    bool is_dozing;  /* asleep for long */
    uint32_t kicks;  /* a futex */
    uint64_t pinned; /* bytes */
    uint32_t first[KIND_COUNT], last[KIND_COUNT];
    uint32_t first_awake, last_awake; /* QPs that have something to do */
} process_t;

typedef struct {
    uint32_t lowest_free;
    uint64_t taken[MAX_POOL_SIZE / 64];
} pool_t;

typedef struct {
    pthread_mutex_t lock;
    uint32_t waiters;
    journal_t journal;
    char directory[PATH_MAX / 2];
    char model[16];
    options_t options, launch_options;
    uint64_t random, serial;
    counters_t counters[MAX_DEVICES];
    uint32_t lag_turns[MAX_DEVICES];
    uint32_t violation_count; /* not yet taken; may exceed what is kept */
    nicsim_violation_t violations[MAX_VIOLATIONS];
    uint32_t process_count;
    process_t processes[MAX_PROCESSES];
    pool_t pools[KIND_COUNT];
    context_t contexts[1 << 13];
    channel_t channels[1 << 14];
    uar_t uars[1 << 15];
    object_t pds[1 << 16];
    layout_t layouts[1 << 13];
    mr_t mrs[1 << MR_INDEX_BITS];
    ah_t ahs[1 << 17];
    cq_t cqs[1 << 17];
    tag_t tags[1 << 17];
    srq_t srqs[1 << 16];
    qp_t qps[1 << QP_INDEX_BITS];
} fabric_t;

extern fabric_t *fabric;
extern int fabric_fd;

/* NULL until this process opens a device. */
extern process_t *self;

/* Of any kind of object. */
#define CONFIG(_object)   (&fabric->options.device[(_object)->object.device])
#define COUNTERS(_object) (&fabric->counters[(_object)->object.device])
#define OWNER(_object)    (&fabric->processes[(_object)->object.process])

#define for_each_process(_var) \
    for (process_t *_var = fabric->processes; \
         _var < fabric->processes + fabric->process_count; ++_var)

bool fabric_create(const char *directory, const char *model_name,
                   const options_t *options);

/* Map the fabric that the environment names, if it is not mapped yet. */
bool fabric_open(void);

void fabric_lock(void);
void fabric_unlock(void);

/* Seeded; from 0 to limit - 1. */
uint32_t fabric_random(uint32_t limit);

/* Nanoseconds, on a clock that all processes share. */
uint64_t fabric_time(void);

/* Record that the owner of an object broke a rule. */
void violation(const object_t *object, const char *rule, const char *format,
               ...) __attribute__((format(printf, 3, 4)));

/* The model itself cannot go on. */
void die(const char *format, ...)
        __attribute__((format(printf, 1, 2), noreturn));

/* mmap and munmap, unseen by hooks. An `fd` of -1 gives private memory. */
void *map_pages(size_t length, int protection, int fd, off_t offset);
void unmap_pages(void *address, size_t length);

#endif
