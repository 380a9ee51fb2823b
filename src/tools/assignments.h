/* SPDX-License-Identifier: BSD-3-Clause */

/* The variables that UCS sees, in the environment and in each ucx.conf. */

#ifndef MONARCH_INFO_ASSIGNMENTS_H_
#define MONARCH_INFO_ASSIGNMENTS_H_

#include "ucx/util.h"

typedef struct {
    ucs_list_link_t list;
    char *name;
    char *value;
    char *source; /* a file's path, or "environment" */
} assignment_t;

/* Those that nothing overrides. */
extern ucs_list_link_t assignments;

/* Later changes of the environment do not show. */
void assignments_read(void);

/* Returns NULL if the variable is not set. */
const assignment_t *assignment_find(const char *name);

#endif
