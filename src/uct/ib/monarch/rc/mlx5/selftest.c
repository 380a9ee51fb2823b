/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What monarch_x believes of a device only after it has seen it: that the
 * direct path works, and that masked atomics do. A process tries each once.
 */

#include "rc/uct/iface.h"
#include "rc/mlx5/trial.h"
#include "device/connectx.h"

typedef enum {
    UCT_MONARCH_MLX5_UNTRIED,
    UCT_MONARCH_MLX5_WORKS,
    UCT_MONARCH_MLX5_FAILS
} uct_monarch_mlx5_verdict_t;

typedef struct {
    ucs_list_link_t list;
    char device[IBV_SYSFS_NAME_MAX];
    uct_monarch_mlx5_verdict_t path;
    uct_monarch_mlx5_verdict_t masked;
    uct_monarch_mlx5_atomics_t atomics;
} uct_monarch_mlx5_record_t;

/* They last as long as the process. */
static UCS_LIST_HEAD(uct_monarch_mlx5_records);
static pthread_mutex_t uct_monarch_mlx5_lock = PTHREAD_MUTEX_INITIALIZER;

static uct_monarch_mlx5_record_t *
uct_monarch_mlx5_record(const uct_monarch_device_t *device)
{
    uct_monarch_mlx5_record_t *record;

    ucs_list_for_each(record, &uct_monarch_mlx5_records, list) {
        if (!strcmp(record->device, device->name)) {
            return record;
        }
    }

    record = calloc(1, sizeof(*record));
    if (record != NULL) {
        memcpy(record->device, device->name, sizeof(record->device));
        ucs_list_add_tail(&uct_monarch_mlx5_records, &record->list);
    }

    return record;
}

static void uct_monarch_mlx5_judge_path(uct_monarch_mlx5_record_t *record,
                                        uct_monarch_mlx5_trial_t *trial)
{
    if (uct_monarch_mlx5_trial_basics(trial)) {
        record->path = UCT_MONARCH_MLX5_WORKS;
        return;
    }

    record->path = UCT_MONARCH_MLX5_FAILS;
    ucs_warn("%s: the direct path failed its self-test at %s: %s. The "
             "transport 'monarch' will use verbs, and 'monarch_x' nothing; "
             "UCX_MONARCH_X_SELF_TEST=n skips the test",
             record->device, trial->step, trial->fault);
}

static void uct_monarch_mlx5_judge_masked(uct_monarch_mlx5_record_t *record,
                                          uct_monarch_mlx5_trial_t *trial)
{
    if (uct_monarch_mlx5_trial_masked(trial, &record->atomics)) {
        record->masked = UCT_MONARCH_MLX5_WORKS;
        ucs_debug("%s: masked atomics work; 32-bit replies are %s-endian, "
                  "64-bit ones %s-endian",
                  record->device, record->atomics.swaps[0] ? "big" : "little",
                  record->atomics.swaps[1] ? "big" : "little");
        return;
    }

    record->masked = UCT_MONARCH_MLX5_FAILS;
    ucs_diag("%s: masked atomics failed their trial at %s: %s. Only the "
             "standard 64-bit atomics will be used",
             record->device, trial->step, trial->fault);
}

/* Where no trial can run, the firmware is believed, as stock always does. */
static void uct_monarch_mlx5_believe(uct_monarch_mlx5_record_t *record,
                                     const uct_monarch_device_t *device)
{
    int is_wide_be;

    ucs_diag(
            "%s: no self-test, since a limited member of a partition cannot reach itself",
            record->device);
    if (record->path == UCT_MONARCH_MLX5_UNTRIED) {
        record->path = UCT_MONARCH_MLX5_WORKS;
    }

    if ((record->masked == UCT_MONARCH_MLX5_UNTRIED) &&
        (device->attr.atomic_cap != IBV_ATOMIC_NONE) &&
        uct_monarch_connectx_has_masked(device, &is_wide_be)) {
        record->masked           = UCT_MONARCH_MLX5_WORKS;
        record->atomics.swaps[0] = 1;
        record->atomics.swaps[1] = is_wide_be;
    }
}

/* Runs the trials that are due. */
static ucs_status_t
uct_monarch_mlx5_examine(uct_md_h md, uct_worker_h worker,
                         const uct_iface_params_t *params,
                         const uct_monarch_mlx5_config_t *config,
                         uct_monarch_mlx5_record_t *record)
{
    int tries_path =
            config->self_test && (record->path == UCT_MONARCH_MLX5_UNTRIED);
    int tries_masked =
            config->masked_atomics &&
            (record->masked == UCT_MONARCH_MLX5_UNTRIED) &&
            (uct_monarch_md(md)->device.attr.atomic_cap != IBV_ATOMIC_NONE);
    uct_monarch_mlx5_trial_t trial;
    ucs_status_t status;

    if (!tries_path && !tries_masked) {
        return UCS_OK;
    }

    status = uct_monarch_mlx5_trial_open(&trial, md, worker, params, config);
    if (status != UCS_OK) {
        return status;
    }

    if (!uct_monarch_port_reaches_itself(
                &uct_monarch_iface(trial.iface)->port)) {
        uct_monarch_mlx5_believe(record, &uct_monarch_md(md)->device);
    } else if ((status = uct_monarch_mlx5_trial_connect(&trial)) != UCS_OK) {
        ucs_diag("%s: cannot connect to itself for a self-test: %s",
                 record->device, ucs_status_string(status));
    } else {
        if (tries_path) {
            uct_monarch_mlx5_judge_path(record, &trial);
        }

        if (tries_masked && (trial.fault == NULL)) {
            uct_monarch_mlx5_judge_masked(record, &trial);
        }
    }

    uct_monarch_mlx5_trial_close(&trial);
    return UCS_OK;
}

static int uct_monarch_mlx5_is_broken(const uct_monarch_mlx5_record_t *record,
                                      const uct_monarch_mlx5_config_t *config)
{
    return config->self_test && (record->path == UCT_MONARCH_MLX5_FAILS);
}

/* Gives a copy of the device's record, once no trial is due. */
static ucs_status_t
uct_monarch_mlx5_findings(uct_md_h md, uct_worker_h worker,
                          const uct_iface_params_t *params,
                          const uct_monarch_mlx5_config_t *config,
                          uct_monarch_mlx5_record_t *findings)
{
    const uct_monarch_device_t *device = &uct_monarch_md(md)->device;
    ucs_status_t status                = UCS_ERR_NO_MEMORY;
    uct_monarch_mlx5_record_t *record;

    if (!mlx5dv_is_supported(device->context->device)) {
        return UCS_ERR_UNSUPPORTED;
    }

    pthread_mutex_lock(&uct_monarch_mlx5_lock);
    record = uct_monarch_mlx5_record(device);
    if (record != NULL) {
        status    = uct_monarch_mlx5_is_broken(record, config) ?
                            UCS_OK :
                            uct_monarch_mlx5_examine(md, worker, params, config,
                                                     record);
        *findings = *record;
        findings->atomics.has_masked =
                config->masked_atomics &&
                (record->masked == UCT_MONARCH_MLX5_WORKS);
    }

    pthread_mutex_unlock(&uct_monarch_mlx5_lock);
    return status;
}

ucs_status_t uct_monarch_mlx5_iface_open(uct_md_h md, uct_worker_h worker,
                                         const uct_iface_params_t *params,
                                         const uct_iface_config_t *tl_config,
                                         uct_iface_h *iface_p)
{
    const uct_monarch_mlx5_config_t *config = (const void *)tl_config;
    uct_monarch_mlx5_record_t findings;
    ucs_status_t status;

    status = uct_monarch_mlx5_findings(md, worker, params, config, &findings);
    if (status != UCS_OK) {
        return status;
    }

    return uct_monarch_mlx5_is_broken(&findings, config) ?
                   UCS_ERR_UNSUPPORTED :
                   uct_monarch_mlx5_iface_make(md, worker, params, config,
                                               &findings.atomics, iface_p);
}
