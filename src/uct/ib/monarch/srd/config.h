/* SPDX-License-Identifier: BSD-3-Clause */

/* The settings of monarch_e. */

#ifndef UCT_MONARCH_SRD_CONFIG_H_
#define UCT_MONARCH_SRD_CONFIG_H_

#include "base/iface.h"
#include "md/efa.h"

/* The longest short operation, and the longest header. */
#define UCT_MONARCH_SRD_MAX_SHORT 128

typedef struct {
    size_t seg_size;
    unsigned tx_queue_len;
    int tx_max_wr;
    int tx_batch;
    unsigned tx_max_poll;
    unsigned rx_queue_len;
    unsigned rx_max_poll;
    unsigned fc_wnd_size;
    unsigned rnr_retry_count;
    unsigned max_channels;
    double connect_timeout;
    double probe_interval;
    double probe_timeout;
} uct_monarch_srd_settings_t;

typedef struct {
    uct_monarch_iface_config_t super;
    uct_monarch_srd_settings_t srd;
    int direct;
} uct_monarch_srd_config_t;

extern ucs_config_field_t uct_monarch_srd_config_table[];

/* Refuses what the device cannot do, and resolves automatic values. */
ucs_status_t
uct_monarch_srd_settings_check(uct_monarch_srd_settings_t *settings,
                               const uct_monarch_port_t *port,
                               const struct efadv_device_attr *efa);

#endif
