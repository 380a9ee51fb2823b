/* SPDX-License-Identifier: BSD-3-Clause */

/* An iface of the plugin that is linked into the target. */

#ifndef FUZZ_IFACE_H_
#define FUZZ_IFACE_H_

#include "fuzz.h"
#include "ucx/util.h"

static inline uct_component_h fuzz_find_component(void)
{
    uct_component_t *component;

    ucs_list_for_each(component, &uct_components_list, list) {
        if (!strcmp(component->name, "monarch")) {
            return component;
        }
    }

    abort();
}

/* On the device's first port, which this adds to `params`. It stays open. */
static inline uct_iface_h
fuzz_open_iface(const char *device, uct_iface_params_t params)
{
    static ucs_async_context_t *async;
    uct_component_h component = fuzz_find_component();
    char port[UCT_DEVICE_NAME_MAX];
    uct_iface_config_t *config;
    uct_md_config_t *md_config;
    uct_worker_h worker;
    uct_iface_h iface;
    uct_md_h md;

    snprintf(port, sizeof(port), "%s:1", device);
    params.field_mask |=
            UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE;
    params.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device.tl_name  = "monarch";
    params.mode.device.dev_name = port;

    REQUIRE(!uct_md_config_read(component, NULL, NULL, &md_config));
    REQUIRE(!uct_md_open(component, device, md_config, &md));
    REQUIRE(!ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async));
    REQUIRE(!uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
    REQUIRE(!uct_md_iface_config_read(md, "monarch", NULL, NULL, &config));
    REQUIRE(!uct_iface_open(md, worker, &params, config, &iface));
    uct_config_release(config);
    uct_config_release(md_config);
    return iface;
}

#endif
