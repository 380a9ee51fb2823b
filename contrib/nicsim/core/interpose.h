/* SPDX-License-Identifier: BSD-3-Clause */

/* Standing in front of other libraries' functions. */

#ifndef NICSIM_INTERPOSE_H_
#define NICSIM_INTERPOSE_H_

#include "fabric.h"

/*
 * A library's own definition of a function. RTLD_NEXT would miss a library that
 * was loaded as part of a plugin.
 */
#define FUNCTION_OF(_library, _name) \
    ({ \
        static __typeof__(_name) *_function; \
        if (_function == NULL) { \
            _function = (__typeof__(_name) *)library_symbol(_library, #_name); \
        } \
        _function; \
    })

#define VERBS(_name) FUNCTION_OF("libibverbs.so.1", _name)

/* Keeps the library loaded. A NULL library is the next that has the symbol. */
void *library_symbol(const char *library, const char *name);

/* The options of a device of the model. */
const config_t *device_config(struct ibv_device *device);

/* Around a library call that makes a QP. The first is false if it must fail. */
bool limits_before_qp(struct ibv_context *context, const struct ibv_qp_cap *cap,
                      bool uses_wr_api);
struct ibv_qp *limits_after_qp(struct ibv_qp *qp, struct ibv_qp_cap *cap);

#endif
