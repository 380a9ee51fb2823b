/* SPDX-License-Identifier: BSD-3-Clause */

/* The settings that both RC transports have. */

#ifndef UCT_MONARCH_RC_CONFIG_H_
#define UCT_MONARCH_RC_CONFIG_H_

#include "base/iface.h"

#define UCT_MONARCH_RC_MAX_IOV    16
#define UCT_MONARCH_RC_MAX_INLINE 448
#define UCT_MONARCH_RC_MAX_AM_HDR 4096
#define UCT_MONARCH_RC_MAX_POLL   64

/* Short operations take this much on any NIC; through a buffer, if need be. */
#define UCT_MONARCH_RC_MIN_SHORT 128

typedef enum {
    UCT_MONARCH_RC_CONNECT_AUTO,
    UCT_MONARCH_RC_CONNECT_IFACE,
    UCT_MONARCH_RC_CONNECT_EP
} uct_monarch_rc_connect_t;

typedef enum {
    UCT_MONARCH_RC_FLUSH_WRITE0,
    UCT_MONARCH_RC_FLUSH_FC,
    UCT_MONARCH_RC_FLUSH_AUTO
} uct_monarch_rc_flush_mode_t;

typedef enum {
    UCT_MONARCH_RC_FENCE_NONE,
    UCT_MONARCH_RC_FENCE_WEAK,
    UCT_MONARCH_RC_FENCE_AUTO
} uct_monarch_rc_fence_mode_t;

typedef struct {
    size_t seg_size;
    size_t max_am_hdr;
    size_t tx_min_inline;
    unsigned tx_min_sge;
    unsigned tx_queue_len;
    size_t tx_max_wr;
    unsigned tx_cq_len;
    unsigned tx_cq_moderation;
    unsigned tx_max_poll;
    int tx_batch;
    unsigned rx_queue_len;
    unsigned rx_max_poll;
    int srq_enable;
    int fc_enable;
    unsigned fc_wnd_size;
    double fc_soft_thresh;
    double fc_hard_thresh;
    unsigned flush_mode;
    unsigned fence;
    double timeout;
    unsigned retry_count;
    double rnr_timeout;
    unsigned rnr_retry_count;
    size_t max_rd_atomic;
    int ar_enable;
    size_t ece;
    unsigned connect;
    double connect_timeout;
    size_t max_qps;
    unsigned max_passive_qps;
    double passive_probe_interval;
    int split_reads;
    int tm_enable;
    unsigned tm_list_size;
    size_t tm_seg_size;
} uct_monarch_rc_settings_t;

typedef struct {
    uct_monarch_iface_config_t super;
    uct_monarch_rc_settings_t rc;
} uct_monarch_rc_config_t;

extern ucs_config_field_t uct_monarch_rc_config_table[];

/* Refuses values that cannot work on a device, and resolves MAX_RD_ATOMIC. */
ucs_status_t uct_monarch_rc_settings_check(uct_monarch_rc_settings_t *settings,
                                           const uct_monarch_device_t *device);

/* Seconds in InfiniBand's encodings. */
uint8_t uct_monarch_rc_ack_timeout(double seconds);
uint8_t uct_monarch_rc_rnr_timer(double seconds);

#endif
