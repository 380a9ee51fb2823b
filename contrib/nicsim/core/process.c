/* SPDX-License-Identifier: BSD-3-Clause */

#include "process.h"
#include "engine.h"
#include "events.h"
#include "memory.h"
#include "model.h"
#include "qp.h"
#include "trap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * A process holds a lock on one byte of the fabric's file. The kernel drops it
 * on any kind of death and on exec, and a child does not inherit it.
 */
static struct flock life_sign(const process_t *process)
{
    return (struct flock){.l_type   = F_WRLCK,
                          .l_whence = SEEK_SET,
                          .l_start  = process - fabric->processes,
                          .l_len    = 1};
}

static bool is_alive(const process_t *process)
{
    struct flock sign = life_sign(process);

    return (process == self) || (fcntl(fabric_fd, F_GETLK, &sign) != 0) ||
           (sign.l_type != F_UNLCK);
}

static void forget_parent(void)
{
    self = NULL;
    engine_forget_parent();
}

static void __attribute__((constructor)) watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

int process_attach(void)
{

    process_t *process = fabric->processes;
    struct flock sign;
    int error;

    if (self != NULL) {
        return 0;
    }

    process_reap();
    while (process->pid != 0) {
        if (++process == fabric->processes + MAX_PROCESSES) {
            return ENFILE;
        }
    }

    sign = life_sign(process);
    if (fcntl(fabric_fd, F_SETLK, &sign) != 0) {
        return errno;
    }

    /* Where Yama is on, peers could not reach our memory otherwise. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

    error = engine_start();
    if (error != 0) {
        return error;
    }

    if (process == fabric->processes + fabric->process_count) {
        ++fabric->process_count;
    }
    self  = process;
    *self = (process_t){.pid = getpid()};
    if (model->attach != NULL) {
        model->attach();
    }
    return 0;
}

void process_kick(process_t *process)
{
    ++process->kicks;
    if (process->is_asleep) {
        process->is_asleep = process->is_dozing = false;
        syscall(SYS_futex, &process->kicks, FUTEX_WAKE, 1, NULL, NULL, 0);
    }
}

void object_destroy(object_t *object)
{
    bool is_local = object_is_local(object);

    model->release(object);
    switch (object->kind) {
    case KIND_CONTEXT:
        if (is_local && ((context_t *)object)->is_ready) {
            event_file_close(&((context_t *)object)->async_file);
        }
        break;
    case KIND_CHANNEL:
        if (is_local) {
            event_file_close(&((channel_t *)object)->file);
        }
        break;
    case KIND_UAR:
        if (is_local && (((uar_t *)object)->page != NULL)) {
            trap_forget((uar_t *)object);
            unmap_pages(((uar_t *)object)->page, getpagesize());
        }
        break;
    case KIND_MR:
        mr_release((mr_t *)object);
        break;
    case KIND_AH:
        object_use(KIND_PD, ((ah_t *)object)->pd, -1);
        break;
    case KIND_CQ:
        object_use(KIND_CHANNEL, ((cq_t *)object)->channel, -1);
        break;
    case KIND_SRQ:
        object_use(KIND_PD, ((srq_t *)object)->pd, -1);
        object_use(KIND_CQ, ((srq_t *)object)->tag_cq, -1);
        break;
    case KIND_QP:
        qp_release((qp_t *)object);
        break;
    default:
        break;
    }

    if (object->kind != KIND_MR) {
        fabric->counters[object->device].queue_bytes -= object->pinned;
    }
    object_free(object);
}

void context_destroy(context_t *context)
{
    process_t *owner = OWNER(context);

    for (int kind = KIND_COUNT - 1; kind >= 0; --kind) {
        object_t *next = object_find(kind, owner->first[kind]);

        while (next != NULL) {
            object_t *object = next;

            next = object_find(kind, object->next);
            if (object->context == context->object.index) {
                COUNTERS(context)->leaked +=
                        (owner == self) && (kind >= KIND_PD);
                object_destroy(object);
            }
        }
    }
}

void process_reap(void)
{
    for_each_process(process)
    {
        context_t *context;

        if ((process->pid == 0) || is_alive(process)) {
            continue;
        }

        process->is_gone = true;
        while ((context = object_find(KIND_CONTEXT,
                                      process->first[KIND_CONTEXT])) != NULL) {
            context_destroy(context);
        }
        memset(process, 0, sizeof(*process));
    }
}
