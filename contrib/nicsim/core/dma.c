/* SPDX-License-Identifier: BSD-3-Clause */

#include "dma.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum {
    FROM_HOST,
    TO_HOST
} direction_t;

static process_t *process_of(const object_t *object)
{
    return (object != NULL) ? &fabric->processes[object->process] : self;
}

void span_init(span_t *span, const object_t *owner)
{
    memset(span, 0, offsetof(span_t, pieces));
    span->owner = owner;
}

bool span_append(span_t *span, const void *address, uint64_t length)
{
    if (span->count == MAX_PIECES) {
        return false;
    }

    if (length > 0) {
        span->pieces[span->count++] = (struct iovec){(void *)address, length};
        span->length += length;
    }
    return true;
}

void span_wrap(span_t *span, const void *buffer, uint64_t length)
{
    span_init(span, NULL);
    span_append(span, buffer, length);
}

void span_skip(span_t *span, uint64_t length)
{
    for (unsigned i = 0; (i < span->count) && (length > 0); ++i) {
        size_t part = MIN(length, span->pieces[i].iov_len);

        span->pieces[i].iov_base = (char *)span->pieces[i].iov_base + part;
        span->pieces[i].iov_len -= part;
        span->length -= part;
        length -= part;
    }
}

void span_truncate(span_t *span, uint64_t length)
{
    while (span->length > length) {
        struct iovec *last = &span->pieces[span->count - 1];
        size_t part        = MIN(span->length - length, last->iov_len);

        last->iov_len -= part;
        span->length -= part;
        span->count -= (last->iov_len == 0);
    }
}

void span_keep_packets(span_t *span, uint64_t first, uint64_t end, uint32_t mtu)
{
    span_truncate(span, end * mtu);
    span_skip(span, first * mtu);
}

/* Also within one process: a bad address then gives an error, not a crash. */
static bool transfer(process_t *process, direction_t direction,
                     const struct iovec *ours, unsigned our_count,
                     const struct iovec *theirs, unsigned their_count,
                     uint64_t length)
{
    long result;

    if (process->is_gone) {
        return false;
    }

    result = syscall((direction == TO_HOST) ? SYS_process_vm_writev :
                                              SYS_process_vm_readv,
                     process->pid, ours, (long)our_count, theirs,
                     (long)their_count, 0l);
    if ((result < 0) && (errno == ESRCH)) {
        process->is_gone = true;
    } else if ((result < 0) && (errno != EFAULT)) {
        die("cannot reach the memory of process %d: %m", process->pid);
    }
    return result == (long)length;
}

static bool transfer_range(process_t *process, direction_t direction,
                           void *buffer, void *address, size_t length)
{
    struct iovec ours = {buffer, length}, theirs = {address, length};

    return transfer(process, direction, &ours, 1, &theirs, 1, length);
}

/* A device reaches pinned pages whatever their protection has become. */
static bool force_range(const process_t *process, direction_t direction,
                        void *buffer, void *address, size_t length)
{
    char path[32];
    ssize_t result;
    int fd;

    sprintf(path, "/proc/%d/mem", process->pid);
    fd = openat(AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }

    result = (direction == TO_HOST) ?
                     pwrite(fd, buffer, length, (off_t)address) :
                     pread(fd, buffer, length, (off_t)address);
    close(fd);
    return result == (ssize_t)length;
}

static bool access_range(const span_t *span, direction_t direction,
                         void *buffer, void *address, size_t length)
{
    process_t *process = process_of(span->owner);

    if (transfer_range(process, direction, buffer, address, length)) {
        return true;
    } else if (span->is_on_demand || process->is_gone) {
        return false;
    }

    /* The second try finds out whether the process died in between. */
    if (force_range(process, direction, buffer, address, length) ||
        transfer_range(process, direction, buffer, address, length)) {
        return true;
    }

    violation(span->owner, "memory-unmapped",
              "%zu registered bytes at %p were unmapped while in use", length,
              address);
    return false;
}

static dma_status_t copy_piecewise(const span_t *target, const span_t *source)
{
    static char bounce[64 * 1024];
    const struct iovec *to = target->pieces, *from = source->pieces;
    size_t written = 0, read = 0;

    while ((to < target->pieces + target->count) &&
           (from < source->pieces + source->count)) {
        size_t length = MIN(to->iov_len - written, from->iov_len - read);
        char *output  = (char *)to->iov_base + written;
        char *input   = (char *)from->iov_base + read;

        length = MIN(length, sizeof(bounce));
        if (!target->is_registered && !source->is_registered) {
            memcpy(output, input, length);
        } else if (!access_range(source, FROM_HOST, bounce, input, length)) {
            return DMA_BAD_SOURCE;
        } else if (!access_range(target, TO_HOST, bounce, output, length)) {
            return DMA_BAD_TARGET;
        }

        if ((written += length) == to->iov_len) {
            written = 0;
            ++to;
        }
        if ((read += length) == from->iov_len) {
            read = 0;
            ++from;
        }
    }
    return DMA_OK;
}

dma_status_t dma_copy(const span_t *target, const span_t *source)
{
    uint64_t length      = MIN(target->length, source->length);
    bool is_push         = (process_of(source->owner) == self);
    const span_t *ours   = is_push ? source : target;
    const span_t *theirs = is_push ? target : source;

    if ((length == 0) ||
        ((target->is_registered || source->is_registered) &&
         (process_of(ours->owner) == self) &&
         transfer(process_of(theirs->owner), is_push ? TO_HOST : FROM_HOST,
                  ours->pieces, ours->count, theirs->pieces, theirs->count,
                  length))) {
        return DMA_OK;
    }
    return copy_piecewise(target, source);
}

bool dma_gather(void *buffer, uint64_t length, const span_t *source)
{
    span_t target;

    span_wrap(&target, buffer, length);
    return dma_copy(&target, source) == DMA_OK;
}

bool dma_scatter(const span_t *target, const void *buffer, uint64_t length)
{
    span_t source;

    span_wrap(&source, buffer, length);
    return dma_copy(target, &source) == DMA_OK;
}

void ring_read(const object_t *owner, uint64_t address, void *buffer,
               size_t length)
{
    uint32_t word;

    if (!object_is_local(owner)) {
        if (!transfer_range(process_of(owner), FROM_HOST, buffer,
                            POINTER(address), length)) {
            memset(buffer, 0, length);
        }
    } else if (length == sizeof(word)) {
        word = __atomic_load_n((uint32_t *)address, __ATOMIC_RELAXED);
        memcpy(buffer, &word, sizeof(word));
    } else {
        memcpy(buffer, POINTER(address), length);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

void ring_write(const object_t *owner, uint64_t address, const void *buffer,
                size_t length)
{
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (object_is_local(owner)) {
        memcpy(POINTER(address), buffer, length);
    } else {
        transfer_range(process_of(owner), TO_HOST, (void *)buffer,
                       POINTER(address), length);
    }
}
