/* SPDX-License-Identifier: BSD-3-Clause */

/* The ifaces and connections of a running process. */

#ifndef MONARCH_INFO_PROCESS_H_
#define MONARCH_INFO_PROCESS_H_

#include <stddef.h>
#include <sys/types.h>

/* Returns whether the process has answered all questions. */
int process_report(pid_t pid);

/* process_page.c */

/* Where the report of one iface stands, between two answers. */
typedef struct {
    int is_shown; /* else objects are only counted */
    int has_iface;
    unsigned conns;
} process_page_t;

/* `text` ends with a null. Lines that make no sense are passed over. */
void process_page_add(process_page_t *page, char *text);

void process_page_end(const process_page_t *page);

#endif
