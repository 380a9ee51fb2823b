/* SPDX-License-Identifier: BSD-3-Clause */

/* Operations from an iface to itself, with every byte checked. */

#ifndef UCT_MONARCH_RC_MLX5_TRIAL_H_
#define UCT_MONARCH_RC_MLX5_TRIAL_H_

#include "rc/mlx5/mlx5.h"

#define UCT_MONARCH_MLX5_TRIAL_WORDS 32 /* the least SEG_SIZE */

typedef struct {
    uct_iface_h iface;
    uct_ep_h ep;
    uct_mem_h memh;
    uct_rkey_t rkey;
    double deadline;
    ucs_status_t status; /* of the endpoint */
    uct_completion_t comp;
    int has_message;
    uint64_t result; /* of an atomic */
    char step[32];   /* what is being tried */
    const char *fault;
    struct {
        uint64_t source[UCT_MONARCH_MLX5_TRIAL_WORDS];
        uint64_t target[UCT_MONARCH_MLX5_TRIAL_WORDS];
    } memory;
} uct_monarch_mlx5_trial_t;

/* Opens an iface for the trial alone. A failure is that of any iface. */
ucs_status_t
uct_monarch_mlx5_trial_open(uct_monarch_mlx5_trial_t *trial, uct_md_h md,
                            uct_worker_h worker,
                            const uct_iface_params_t *params,
                            const uct_monarch_mlx5_config_t *config);

/* Connects one queue pair to itself. A failure says nothing about the path. */
ucs_status_t uct_monarch_mlx5_trial_connect(uct_monarch_mlx5_trial_t *trial);

void uct_monarch_mlx5_trial_close(uct_monarch_mlx5_trial_t *trial);

/* These two return whether all went well. If not, see `step` and `fault`. */

int uct_monarch_mlx5_trial_basics(uct_monarch_mlx5_trial_t *trial);

/* Also learns the byte order of the replies. */
int uct_monarch_mlx5_trial_masked(uct_monarch_mlx5_trial_t *trial,
                                  uct_monarch_mlx5_atomics_t *atomics);

#endif
