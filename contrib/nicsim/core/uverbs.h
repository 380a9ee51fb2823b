/* SPDX-License-Identifier: BSD-3-Clause */

/* The kernel's side of /dev/infiniband/uverbsN. */

#ifndef NICSIM_UVERBS_H_
#define NICSIM_UVERBS_H_

#include "model.h"

#define UVERBS_MAJOR       231
#define UVERBS_FIRST_MINOR 192
#define OTHER_VENDOR       0x1234

/* These take the lock themselves, and return 0 or an errno value. */
int uverbs_open(unsigned device, int *fd_p);
int uverbs_write(int fd, const void *buffer);
int uverbs_ioctl(int fd, unsigned long request, void *argument);

/* The device behind a descriptor, or NO_DEVICE. Takes no lock. */
int uverbs_device(int fd);

/* To be told of every descriptor that the program closes. */
void uverbs_close(int fd);

/* Destroy a new object if `error` is not 0. Returns `error`. */
int uverbs_finish(object_t *object, int error);

/* Destroy an object at its owner's request, unless it is in use. */
int uverbs_destroy(const context_t *context, kind_t kind, uint32_t handle);

/*
 * The attributes of a method call. The library always sends those we ask for.
 */
uint64_t attr_value(method_call_t *call, uint16_t id);
const void *attr_input(method_call_t *call, uint16_t id, size_t *size_p);
void *
attr_output(method_call_t *call, uint16_t id, size_t *size_p); /* zeroed */
void attr_set_value(method_call_t *call, uint16_t id, uint64_t value);
void attr_set_handle(method_call_t *call, uint16_t id, uint32_t handle);

#endif
