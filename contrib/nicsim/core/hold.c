/* SPDX-License-Identifier: BSD-3-Clause */

#include "hold.h"
#include "interpose.h"

#include <unistd.h>

void hold_call(struct ibv_context *context, unsigned call)
{
    const config_t *config = device_config(context->device);
    int64_t *held_calls =
            &fabric->counters[config - fabric->options.device].held_calls;

    /* The first thread is the test's, which has to end the hold. */
    if ((config->hold_call != call) || (gettid() == getpid())) {
        return;
    }

    fabric_lock();
    ++*held_calls;
    while (config->hold_call == call) {
        fabric_unlock();
        usleep(500);
        fabric_lock();
    }
    --*held_calls;
    fabric_unlock();
}

/* libmlx5 tells the kernel only on RoCE, so this is held above it. */
EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    hold_call(pd->context, HOLD_CREATE_AH);
    return VERBS(ibv_create_ah)(pd, attr);
}

/* What ibv_query_gid_ex calls. It reads sysfs, which the model does not see. */
EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num,
                             uint32_t gid_index, struct ibv_gid_entry *entry,
                             uint32_t flags, size_t entry_size)
{
    hold_call(context, HOLD_QUERY_GID);
    return VERBS(_ibv_query_gid_ex)(context, port_num, gid_index, entry, flags,
                                    entry_size);
}
