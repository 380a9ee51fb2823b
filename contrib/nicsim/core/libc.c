/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The calls by which libibverbs reaches the kernel. A device is a memfd, so
 * mmap needs no hook.
 */

#undef _FORTIFY_SOURCE /* it defines some of these inline */

#include "interpose.h"
#include "port.h"
#include "uverbs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DEVICE_DIRECTORY "/dev/infiniband/"
#define DEVICE_PREFIX    DEVICE_DIRECTORY "uverbs"

#define NEXT(_name) FUNCTION_OF(NULL, _name)

static int fail_with(int error)
{
    errno = error;
    return -1;
}

static int device_at(const char *path)
{
    const char *volatile checked = path; /* libc declares it never NULL */
    unsigned long device;
    char *end;

    if ((checked == NULL) ||
        (strncmp(path, DEVICE_PREFIX, strlen(DEVICE_PREFIX)) != 0) ||
        !fabric_open()) {
        return NO_DEVICE;
    }

    device = strtoul(path + strlen(DEVICE_PREFIX), &end, 10);
    return ((*end == '\0') && (device < fabric->options.all.devices)) ?
                   (int)device :
                   NO_DEVICE;
}

static int describe(int device, struct stat *status)
{
    *status = (struct stat){
            .st_mode = S_IFCHR | 0666,
            .st_rdev = makedev(UVERBS_MAJOR, UVERBS_FIRST_MINOR + device)};
    return 0;
}

EXPORT int open(const char *path, int flags, ...)
{
    int device  = device_at(path), fd, error;
    mode_t mode = 0;
    va_list arguments;

    if (device != NO_DEVICE) {
        error = uverbs_open(device, &fd);
        return (error == 0) ? fd : fail_with(error);
    }

    if ((flags & O_CREAT) || ((flags & O_TMPFILE) == O_TMPFILE)) {
        va_start(arguments, flags);
        mode = va_arg(arguments, mode_t);
        va_end(arguments);
    }
    return NEXT(open)(path, flags, mode);
}

EXPORT int close(int fd)
{
    uverbs_close(fd);
    return NEXT(close)(fd);
}

EXPORT ssize_t write(int fd, const void *buffer, size_t size)
{
    int error;

    if (uverbs_device(fd) == NO_DEVICE) {
        return NEXT(write)(fd, buffer, size);
    }

    error = uverbs_write(fd, buffer);
    return (error == 0) ? (ssize_t)size : fail_with(error);
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    void *argument;
    int error;

    va_start(arguments, request);
    argument = va_arg(arguments, void *);
    va_end(arguments);
    if (uverbs_device(fd) == NO_DEVICE) {
        return NEXT(ioctl)(fd, request, argument);
    }

    error = uverbs_ioctl(fd, request, argument);
    return (error == 0) ? 0 : fail_with(error);
}

EXPORT int access(const char *path, int mode)
{
    return (device_at(path) == NO_DEVICE) ? NEXT(access)(path, mode) : 0;
}

EXPORT int stat(const char *path, struct stat *status)
{
    int device = device_at(path);

    return (device == NO_DEVICE) ? fstatat(AT_FDCWD, path, status, 0) :
                                   describe(device, status);
}

EXPORT int fstat(int fd, struct stat *status)
{
    int device = uverbs_device(fd);

    if (device != NO_DEVICE) {
        return describe(device, status);
    }
    return (fd < 0) ? fail_with(EBADF) : fstatat(fd, "", status, AT_EMPTY_PATH);
}

/* Libraries built for glibc before 2.33 call these two instead. */
EXPORT int __xstat(int version __attribute__((unused)), const char *path,
                   struct stat *status)
{
    return stat(path, status);
}

EXPORT int
__fxstat(int version __attribute__((unused)), int fd, struct stat *status)
{
    return fstat(fd, status);
}

/* Where the kernel answers RDMA netlink, libibverbs ignores SYSFS_PATH. */
EXPORT int socket(int domain, int type, int protocol)
{
    return ((domain == AF_NETLINK) && (protocol == NETLINK_RDMA)) ?
                   fail_with(EPROTONOSUPPORT) :
                   NEXT(socket)(domain, type, protocol);
}

/* The same functions on the 64-bit systems that the model runs on. */
EXPORT int open64(const char *path, int flags, ...)
        __attribute__((alias("open")));

EXPORT int stat64(const char *path, struct stat64 *status)
{
    return stat(path, (struct stat *)status);
}

EXPORT int fstat64(int fd, struct stat64 *status)
{
    return fstat(fd, (struct stat *)status);
}
