/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/config.h"
#include "srd/wire.h"

/* The rings' counters have 16 bits, and a CQ is twice as long as its queue. */
#define UCT_MONARCH_SRD_MAX_QUEUE 16384

#define UCT_MONARCH_SRD_FIELD(_name) \
    offsetof(uct_monarch_srd_config_t, srd._name)

/* clang-format off */
static ucs_config_field_t uct_monarch_srd_common_table[] = {
  {"", "", NULL,
   offsetof(uct_monarch_srd_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_monarch_iface_config_table)},

  {"SEG_SIZE", "auto",
   "Size of a send or receive buffer, and so of the longest active message. A\n"
   "message that is longer than the peer's fails its connection. 'auto' is the\n"
   "device's longest message, and so is any larger size.",
   UCT_MONARCH_SRD_FIELD(seg_size), UCS_CONFIG_TYPE_MEMUNITS},

  {"TX_QUEUE_LEN", "1024",
   "Length of the send queue that all endpoints share. A device that allows fewer\n"
   "requests gets as many as it allows.",
   UCT_MONARCH_SRD_FIELD(tx_queue_len), UCS_CONFIG_TYPE_UINT},

  {"TX_MAX_WR", "-1",
   "Most operations that an endpoint may have outstanding; -1 for a quarter of the\n"
   "send queue.",
   UCT_MONARCH_SRD_FIELD(tx_max_wr), UCS_CONFIG_TYPE_INT},

  {"TX_BATCH", "n",
   "Let operations share a doorbell. They then reach the NIC only with the next\n"
   "progress, flush or arm, and do not overlap with what the program does until then.",
   UCT_MONARCH_SRD_FIELD(tx_batch), UCS_CONFIG_TYPE_BOOL},

  {"TX_MAX_POLL", "16",
   "Most send completions that one progress call takes.",
   UCT_MONARCH_SRD_FIELD(tx_max_poll), UCS_CONFIG_TYPE_UINT},

  {"RX_QUEUE_LEN", "2048",
   "Most receives that an iface posts. It starts with 64 and adds more as it grants\n"
   "credits.",
   UCT_MONARCH_SRD_FIELD(rx_queue_len), UCS_CONFIG_TYPE_UINT},

  {"RX_MAX_POLL", "16",
   "Most packets that one progress call takes.",
   UCT_MONARCH_SRD_FIELD(rx_max_poll), UCS_CONFIG_TYPE_UINT},

  {"FC_WND_SIZE", "256",
   "Most credits that one sender is granted, and so the most of its messages that\n"
   "wait for an earlier one. It starts with up to 32, and each grant doubles that.",
   UCT_MONARCH_SRD_FIELD(fc_wnd_size), UCS_CONFIG_TYPE_UINT},

  {"RNR_RETRY_COUNT", "6",
   "How often the NIC tries again when the peer has no receive posted, before it\n"
   "leaves that to progress. With 7 it never does, and a cancel may wait for ever.",
   UCT_MONARCH_SRD_FIELD(rnr_retry_count), UCS_CONFIG_TYPE_UINT},

  {"CONNECT_TIMEOUT", "120s",
   "How long to repeat an unanswered handshake before the endpoint fails. The time\n"
   "for which this process is suspended does not count.",
   UCT_MONARCH_SRD_FIELD(connect_timeout), UCS_CONFIG_TYPE_TIME},

  {NULL}
};

ucs_config_field_t uct_monarch_srd_config_table[] = {
  {"MONARCH_", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(uct_monarch_srd_common_table)},

  {"DIRECT", "try",
   "Whether to write requests and read completions on the device's rings, and not\n"
   "through libefa. That needs a recent libefa, and no first-generation EFA.",
   offsetof(uct_monarch_srd_config_t, direct), UCS_CONFIG_TYPE_TERNARY},

  {"MAX_CHANNELS", "65535",
   "Most connections that an iface accepts. Further ones are rejected.",
   UCT_MONARCH_SRD_FIELD(max_channels), UCS_CONFIG_TYPE_UINT},

  {"PROBE_INTERVAL", "60s",
   "How often accepted connections are probed, to find peers that crashed or restarted.",
   UCT_MONARCH_SRD_FIELD(probe_interval), UCS_CONFIG_TYPE_TIME},

  {"PROBE_TIMEOUT", "150s",
   "How long a peer's host may leave probes unanswered. Then an endpoint that checks\n"
   "its peer fails, and an accepted connection is dropped if places are running out.",
   UCT_MONARCH_SRD_FIELD(probe_timeout), UCS_CONFIG_TYPE_TIME},

  {NULL}
};
/* clang-format on */

ucs_status_t uct_monarch_srd_settings_check(uct_monarch_srd_settings_t *s,
                                            const uct_monarch_port_t *port,
                                            const struct efadv_device_attr *efa)
{
    const struct ibv_device_attr *attr = &port->device->attr;
    size_t max_segment = ucs_min(port->attr.max_msg_sz, UINT16_MAX);
    unsigned max_queue = attr->max_cqe / 2;

    /* As on stock. 'auto' is larger than any size. */
    s->seg_size = ucs_min(s->seg_size, max_segment);
    if (uct_monarch_out_of_range("SEG_SIZE", s->seg_size, 256, max_segment) ||
        uct_monarch_out_of_range("TX_QUEUE_LEN", s->tx_queue_len, 4,
                                 UCT_MONARCH_SRD_MAX_QUEUE) ||
        uct_monarch_out_of_range("TX_MAX_WR",
                                 (s->tx_max_wr == -1) ? 1 : s->tx_max_wr, 1,
                                 UCT_MONARCH_SRD_MAX_QUEUE) ||
        uct_monarch_out_of_range("TX_MAX_POLL", s->tx_max_poll, 1, 1024) ||
        uct_monarch_out_of_range("RX_QUEUE_LEN", s->rx_queue_len, 4,
                                 UCT_MONARCH_SRD_MAX_QUEUE) ||
        uct_monarch_out_of_range("RX_MAX_POLL", s->rx_max_poll, 1, 1024) ||
        uct_monarch_out_of_range("FC_WND_SIZE", s->fc_wnd_size, 1,
                                 UCT_MONARCH_SRD_MAX_WINDOW) ||
        uct_monarch_out_of_range("RNR_RETRY_COUNT", s->rnr_retry_count, 0, 7) ||
        uct_monarch_out_of_range("MAX_CHANNELS", s->max_channels, 0,
                                 UCS_MASK(UCT_MONARCH_SRD_CHANNEL_BITS)) ||
        uct_monarch_bad_interval("CONNECT_TIMEOUT", s->connect_timeout,
                                 86400) ||
        uct_monarch_bad_interval("PROBE_INTERVAL", s->probe_interval, 86400) ||
        uct_monarch_bad_interval("PROBE_TIMEOUT", s->probe_timeout,
                                 365 * 86400)) {
        return UCS_ERR_INVALID_PARAM;
    }

    s->rx_queue_len = ucs_min(s->rx_queue_len, efa->max_rq_wr);
    s->rx_queue_len = ucs_min(s->rx_queue_len, max_queue);
    max_queue       = ucs_min(max_queue, (unsigned)attr->max_qp_wr);
    max_queue       = ucs_min(max_queue, efa->max_sq_wr);
    s->tx_queue_len = ucs_min(s->tx_queue_len, max_queue);
    s->tx_max_poll  = ucs_min(s->tx_max_poll, s->tx_queue_len);
    if (s->tx_max_wr == -1) {
        s->tx_max_wr = (int)s->tx_queue_len / 4;
    }

    return UCS_OK;
}
