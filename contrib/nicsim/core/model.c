/* SPDX-License-Identifier: BSD-3-Clause */

#include "model.h"

#include <string.h>

const model_t *model;

const model_t *model_find(const char *name)
{
    static const model_t *const models[] = {&mlx5_model, &efa_model, NULL};
    const model_t *const *entry          = models;

    while ((*entry != NULL) && (strcmp((*entry)->name, name) != 0)) {
        ++entry;
    }
    return *entry;
}
