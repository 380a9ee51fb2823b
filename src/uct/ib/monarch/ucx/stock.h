/* SPDX-License-Identifier: BSD-3-Clause */

/* The settings of UCX's own RDMA transports that the plugin looks at. */

#ifndef UCT_MONARCH_UCX_STOCK_H_
#define UCT_MONARCH_UCX_STOCK_H_

#include "ucx/util.h"

/* What the plugin takes the place of. */
typedef enum {
    UCT_MONARCH_STOCK_MD,
    UCT_MONARCH_STOCK_RC_VERBS,
    UCT_MONARCH_STOCK_RC_MLX5,
    UCT_MONARCH_STOCK_SRD
} uct_monarch_stock_t;

/* The prefixes of a name. Each overrides those before it. */
typedef enum {
    UCT_MONARCH_LEVEL_IB,
    UCT_MONARCH_LEVEL_RC,
    UCT_MONARCH_LEVEL_TRANSPORT, /* RC_VERBS_, RC_MLX5_ or SRD_ */
    UCT_MONARCH_LEVEL_OWN,       /* MONARCH_, or that of a transport */
    UCT_MONARCH_LEVELS
} uct_monarch_level_t;

typedef struct {
    const char *name;
    unsigned owners;     /* bits of uct_monarch_stock_t: those that have it */
    unsigned levels;     /* bits of the levels at which they read it */
    const char *neutral; /* values that ask for nothing, between spaces */
    int shapes_traffic;  /* so that to lack it is worth a warning */
} uct_monarch_stock_setting_t;

/* Ends with a NULL name. */
extern const uct_monarch_stock_setting_t uct_monarch_stock_settings[];

/* Returns NULL if `owner` has no such level. */
const char *
uct_monarch_stock_prefix(uct_monarch_stock_t owner, uct_monarch_level_t level);

int uct_monarch_stock_is_neutral(const uct_monarch_stock_setting_t *setting,
                                 const char *value);

#endif
