/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Takes a site's UCX_IB_*, UCX_RC_* and UCX_SRD_* for the plugin's own. UCS
 * collects them as text, behind the plugin's settings in one config table, from
 * wherever they are set. They are judged when something opens on a device.
 */

#ifndef UCT_MONARCH_UCX_INHERIT_H_
#define UCT_MONARCH_UCX_INHERIT_H_

#include "ucx/stock.h"

typedef struct {
    int enable;
    int inherit;
} uct_monarch_switches_t;

extern ucs_config_field_t uct_monarch_switches_table[];

typedef struct uct_monarch_heir uct_monarch_heir_t;

/* A transport, or the memory domain. */
struct uct_monarch_heir {
    uct_monarch_stock_t stock;
    const uct_monarch_heir_t *md;       /* of a transport, or NULL */
    ucs_config_global_list_entry_t own; /* the settings to show */
    ucs_config_field_t table[UCT_MONARCH_LEVELS + 3]; /* those to read */
};

/* What to open with the settings. `close` undoes a trial. */
typedef struct {
    ucs_status_t (*open)(const void *config, void *arg);
    void (*close)(void *arg);
    void *arg;
} uct_monarch_opener_t;

/*
 * The caller has set `stock`, `md` and `own`. Gives the entry with which UCS
 * reads a config that starts with the heir's own structure.
 */
ucs_status_t uct_monarch_heir_init(uct_monarch_heir_t *heir,
                                   ucs_config_global_list_entry_t *entry);

const uct_monarch_switches_t *
uct_monarch_heir_switches(const uct_monarch_heir_t *heir, const void *config);

/* Opens with the inherited values that work, and warns once of each other. */
ucs_status_t uct_monarch_heir_open(const uct_monarch_heir_t *heir,
                                   const void *config,
                                   const uct_monarch_opener_t *opener);

#endif
