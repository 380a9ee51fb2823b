/* SPDX-License-Identifier: BSD-3-Clause */

#include "fabric.h"
#include "model.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

fabric_t *fabric;
int fabric_fd = -1;
process_t *self;

/* ThreadSanitizer's, in a program that has it. */
typedef void annotation_t(const char *file, int line);
extern annotation_t AnnotateIgnoreReadsBegin __attribute__((weak));
extern annotation_t AnnotateIgnoreReadsEnd __attribute__((weak));
extern annotation_t AnnotateIgnoreSyncBegin __attribute__((weak));
extern annotation_t AnnotateIgnoreSyncEnd __attribute__((weak));

void *map_pages(size_t length, int protection, int fd, off_t offset)
{
    int flags = (fd < 0) ? (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) :
                           MAP_SHARED;
    long address =
            syscall(SYS_mmap, NULL, length, protection, flags, fd, offset);

    return (address == -1) ? NULL : POINTER(address);
}

void unmap_pages(void *address, size_t length)
{
    syscall(SYS_munmap, address, length);
}

static fabric_t *map_file(const char *directory, int flags)
{
    fabric_t *mapping = NULL;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/fabric", directory);
    fabric_fd = openat(AT_FDCWD, path, O_RDWR | O_CLOEXEC | flags, 0600);
    if ((fabric_fd >= 0) &&
        (!(flags & O_CREAT) || (ftruncate(fabric_fd, sizeof(*fabric)) == 0))) {
        mapping = map_pages(sizeof(*fabric), PROT_READ | PROT_WRITE, fabric_fd,
                            0);
    }

    if (mapping == NULL) {
        fprintf(stderr, "nicsim: cannot map %s: %m\n", path);
        return NULL;
    }

    syscall(SYS_madvise, mapping, sizeof(*fabric), MADV_DONTDUMP);
    return mapping;
}

bool fabric_create(const char *directory, const char *model_name,
                   const options_t *options)
{
    pthread_mutexattr_t attr;

    fabric = map_file(directory, O_CREAT | O_EXCL);
    if (fabric == NULL) {
        return false;
    }

    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&fabric->lock, &attr);
    pthread_mutexattr_destroy(&attr);

    snprintf(fabric->directory, sizeof(fabric->directory), "%s", directory);
    snprintf(fabric->model, sizeof(fabric->model), "%s", model_name);
    fabric->options = fabric->launch_options = *options;
    fabric->random                           = options->all.seed;
    return true;
}

static void open_once(void)
{
    const char *directory = getenv(FABRIC_VARIABLE);

    if (directory == NULL) {
        fputs("nicsim: no fabric; run this under nicsim-run\n", stderr);
    } else if ((fabric = map_file(directory, 0)) != NULL) {
        model = model_find(fabric->model);
    }
}

bool fabric_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_once);
    return fabric != NULL;
}

/*
 * A device neither races with threads nor orders them, so ThreadSanitizer is
 * told to see nothing of what the model does.
 */
void fabric_lock(void)
{
    if (AnnotateIgnoreSyncBegin != NULL) {
        AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
        AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    }

    __atomic_add_fetch(&fabric->waiters, 1, __ATOMIC_RELAXED);
    if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD) {
        pthread_mutex_consistent(&fabric->lock);
        journal_recover();
    }
    /* Not a decrement, which a waiter that is killed would never make. */
    __atomic_store_n(&fabric->waiters, 0, __ATOMIC_RELAXED);
}

void fabric_unlock(void)
{
    pthread_mutex_unlock(&fabric->lock);
    if (AnnotateIgnoreSyncBegin != NULL) {
        AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
        AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    }
}

uint32_t fabric_random(uint32_t limit)
{
    fabric->random =
            (fabric->random * 6364136223846793005ul) + 1442695040888963407ul;
    return ((fabric->random >> 32) * limit) >> 32;
}

uint64_t fabric_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * MILLISECONDS(1000)) + now.tv_nsec;
}

void violation(const object_t *object, const char *rule, const char *format,
               ...)
{
    const process_t *owner = &fabric->processes[object->process];
    nicsim_violation_t *entry;
    va_list arguments;
    int length;

    /* A dead process's rings read as zeroes, which is not its fault. */
    if (owner->is_gone) {
        return;
    }

    ++fabric->counters[object->device].violations;
    if (fabric->violation_count++ >= MAX_VIOLATIONS) {
        return;
    }

    entry = &fabric->violations[fabric->violation_count - 1];
    snprintf(entry->rule, sizeof(entry->rule), "%s", rule);
    length = snprintf(entry->text, sizeof(entry->text),
                      "%s_%u, process %d: ", model->name, object->device,
                      owner->pid);
    if (object->kind == KIND_QP) {
        length += snprintf(entry->text + length, sizeof(entry->text) - length,
                           "QP 0x%x: ", ((const qp_t *)object)->qpn);
    }

    va_start(arguments, format);
    vsnprintf(entry->text + length, sizeof(entry->text) - length, format,
              arguments);
    va_end(arguments);
    fprintf(stderr, "nicsim: %s: %s\n", entry->rule, entry->text);
}

void die(const char *format, ...)
{
    va_list arguments;

    fputs("nicsim: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}
