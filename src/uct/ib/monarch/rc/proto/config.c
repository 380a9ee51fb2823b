/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/proto/config.h"
#include "base/quota.h"
#include "rc/proto/wire.h"

#include <limits.h>
#include <math.h>

/* Counters of a queue and of credits have 16 bits, and are compared signed. */
#define UCT_MONARCH_RC_MAX_QUEUE 16384

#define UCT_MONARCH_RC_FIELD(_name) offsetof(uct_monarch_rc_config_t, rc._name)

static const char *uct_monarch_rc_connect_names[] = {"auto", "iface", "ep",
                                                     NULL};
static const char *uct_monarch_rc_flush_names[]   = {"write0", "fc", "auto",
                                                     NULL};
static const char *uct_monarch_rc_fence_names[]   = {"none", "weak", "auto",
                                                     NULL};

/* clang-format off */
ucs_config_field_t uct_monarch_rc_config_table[] = {
  {"", "MAX_NUM_EPS=auto", NULL,
   offsetof(uct_monarch_rc_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_monarch_iface_config_table)},

  {"CONNECT", "auto",
   "How endpoints connect. All peers must agree.\n"
   " iface - on first use, by a handshake over UD; also endpoint to endpoint.\n"
   " ep    - only endpoint to endpoint. UCP then needs 'tcp:aux' in UCX_TLS.\n"
   " auto  - 'iface' if the device has UD, else 'ep'.",
   UCT_MONARCH_RC_FIELD(connect), UCS_CONFIG_TYPE_ENUM(uct_monarch_rc_connect_names)},

  {"CONNECT_TIMEOUT", "120s",
   "How long to repeat an unanswered handshake before the endpoint fails. The time\n"
   "for which this process is suspended does not count.",
   UCT_MONARCH_RC_FIELD(connect_timeout), UCS_CONFIG_TYPE_TIME},

  {"MAX_QPS", "auto",
   "Most queue pairs for the connections of an iface, those it makes and those it\n"
   "accepts together. Beyond it, idle connections give theirs up and reconnect on\n"
   "their next use. 'auto' is an eighth of the device's limit, but at least 256, and\n"
   "never refuses a connection that cannot be evicted.",
   UCT_MONARCH_RC_FIELD(max_qps), UCS_CONFIG_TYPE_ULUNITS},

  {"MAX_PASSIVE_QPS", "65536",
   "Most connections that an iface accepts. Further ones are rejected.",
   UCT_MONARCH_RC_FIELD(max_passive_qps), UCS_CONFIG_TYPE_UINT},

  {"PASSIVE_PROBE_INTERVAL", "60s",
   "How often accepted connections are probed, to free those of peers that crashed.\n"
   "'inf' is never.",
   UCT_MONARCH_RC_FIELD(passive_probe_interval), UCS_CONFIG_TYPE_TIME},

  {"SEG_SIZE", "8256",
   "Size of a send or receive buffer, and so of the longest active message. A\n"
   "message that is longer than the peer's fails its connection.",
   UCT_MONARCH_RC_FIELD(seg_size), UCS_CONFIG_TYPE_MEMUNITS},

  {"MAX_AM_HDR", "128",
   "Longest header of a zero-copy active message.",
   UCT_MONARCH_RC_FIELD(max_am_hdr), UCS_CONFIG_TYPE_MEMUNITS},

  {"TX_MIN_INLINE", "64",
   "Bytes that a send request should hold by itself. A NIC that allows fewer gets\n"
   "as many as it allows.",
   UCT_MONARCH_RC_FIELD(tx_min_inline), UCS_CONFIG_TYPE_MEMUNITS},

  {"TX_MIN_SGE", "5",
   "Pieces that a send request should be able to gather. A NIC that allows fewer\n"
   "gets as many as it allows.",
   UCT_MONARCH_RC_FIELD(tx_min_sge), UCS_CONFIG_TYPE_UINT},

  {"TX_QUEUE_LEN", "128",
   "Length of an endpoint's send queue: in requests on monarch_v, and in blocks of\n"
   "64 bytes on monarch_x.",
   UCT_MONARCH_RC_FIELD(tx_queue_len), UCS_CONFIG_TYPE_UINT},

  {"TX_MAX_WR", "inf",
   "Most operations that an endpoint may have outstanding; 'inf' for as many as its\n"
   "queue holds.",
   UCT_MONARCH_RC_FIELD(tx_max_wr), UCS_CONFIG_TYPE_ULUNITS},

  {"TX_CQ_LEN", "8192",
   "Length of the send completion queue, which bounds what all endpoints of an iface\n"
   "may have outstanding together.",
   UCT_MONARCH_RC_FIELD(tx_cq_len), UCS_CONFIG_TYPE_UINT},

  {"TX_CQ_MODERATION", "64",
   "Of sends that need no completion, one in this many asks for one all the same.",
   UCT_MONARCH_RC_FIELD(tx_cq_moderation), UCS_CONFIG_TYPE_UINT},

  {"TX_BATCH", "n",
   "Let consecutive operations of an endpoint share a doorbell and a completion. They\n"
   "then reach the NIC only with the next progress, flush or arm, and do not overlap\n"
   "with what the program does until then.",
   UCT_MONARCH_RC_FIELD(tx_batch), UCS_CONFIG_TYPE_BOOL},

  {"TX_MAX_POLL", "32",
   "Most send completions that one progress call takes.",
   UCT_MONARCH_RC_FIELD(tx_max_poll), UCS_CONFIG_TYPE_UINT},

  {"RX_QUEUE_LEN", "4095",
   "Most receives that an iface posts. It starts with 48 and adds more as senders\n"
   "ask for credits.",
   UCT_MONARCH_RC_FIELD(rx_queue_len), UCS_CONFIG_TYPE_UINT},

  {"RX_MAX_POLL", "32",
   "Most messages that one progress call takes.",
   UCT_MONARCH_RC_FIELD(rx_max_poll), UCS_CONFIG_TYPE_UINT},

  {"SRQ_ENABLE", "try",
   "Whether all connections share one receive queue. Without it each has its own,\n"
   "which only monarch_v can do.",
   UCT_MONARCH_RC_FIELD(srq_enable), UCS_CONFIG_TYPE_TERNARY},

  {"FC_ENABLE", "y",
   "Hold active messages back until the receiver grants credits. Without credits, a\n"
   "slow receiver makes the NICs retry.",
   UCT_MONARCH_RC_FIELD(fc_enable), UCS_CONFIG_TYPE_BOOL},

  {"FC_WND_SIZE", "512",
   "Most credits that one sender is granted. It starts with up to 32, and each grant\n"
   "doubles that.",
   UCT_MONARCH_RC_FIELD(fc_wnd_size), UCS_CONFIG_TYPE_UINT},

  {"FC_SOFT_THRESH", "0.5",
   "With this part of its credits left, a sender asks that the peer's next message\n"
   "carry a grant. Only for connections between two endpoints.",
   UCT_MONARCH_RC_FIELD(fc_soft_thresh), UCS_CONFIG_TYPE_DOUBLE},

  {"FC_HARD_THRESH", "0.25",
   "With this part of its credits left, a sender asks for a grant at once.",
   UCT_MONARCH_RC_FIELD(fc_hard_thresh), UCS_CONFIG_TYPE_DOUBLE},

  {"FLUSH_MODE", "auto",
   "What a flush posts to learn that earlier sends have completed.\n"
   " write0 - a write of no bytes.\n"
   " fc     - a send of no bytes, which takes one of the peer's receives.\n"
   " auto   - a request that stays in the NIC on monarch_x, a read of 8 bytes on\n"
   "          Soft-RoCE, else 'write0'.",
   UCT_MONARCH_RC_FIELD(flush_mode), UCS_CONFIG_TYPE_ENUM(uct_monarch_rc_flush_names)},

  {"FENCE", "auto",
   "What a fence does.\n"
   " none       - nothing: an operation may overtake an earlier one.\n"
   " weak, auto - the next operation waits for earlier reads and atomics, and for\n"
   "              earlier writes where a NIC may place them out of order.",
   UCT_MONARCH_RC_FIELD(fence), UCS_CONFIG_TYPE_ENUM(uct_monarch_rc_fence_names)},

  {"TIMEOUT", "1s",
   "How long the NIC waits for an acknowledgement before it sends again, to the\n"
   "nearest power of 2 times 4.096 us. With 'inf' it waits for ever.",
   UCT_MONARCH_RC_FIELD(timeout), UCS_CONFIG_TYPE_TIME},

  {"RETRY_COUNT", "6",
   "How often it sends again before the endpoint fails. On Soft-RoCE, 7 is endless.",
   UCT_MONARCH_RC_FIELD(retry_count), UCS_CONFIG_TYPE_UINT},

  {"RNR_TIMEOUT", "1ms",
   "How long a sender is told to wait when no receive is posted. The NIC takes the\n"
   "nearest of its steps, from 10 us to 655 ms.",
   UCT_MONARCH_RC_FIELD(rnr_timeout), UCS_CONFIG_TYPE_TIME},

  {"RNR_RETRY_COUNT", "7",
   "How often it then tries again; 7 is endless.",
   UCT_MONARCH_RC_FIELD(rnr_retry_count), UCS_CONFIG_TYPE_UINT},

  {"MAX_RD_ATOMIC", "auto",
   "Most reads and atomics on the wire for one connection. 'auto' is the device's\n"
   "limit.",
   UCT_MONARCH_RC_FIELD(max_rd_atomic), UCS_CONFIG_TYPE_ULUNITS},

  {"AR_ENABLE", "auto",
   "Ask for adaptive routing, which places data out of order, if the peer does too.\n"
   "It needs the handshake and an SRQ, and no tag matching. 'auto' is 'n', since such\n"
   "a connection cannot tell what has arrived, and so cannot resume.",
   UCT_MONARCH_RC_FIELD(ar_enable), UCS_CONFIG_TYPE_TERNARY_AUTO},

  {"ECE", "auto",
   "Options of enhanced connection establishment to offer, as the vendor's 32 bits.\n"
   "'auto' and 'inf' are all that the device has; only 'auto' and 0 suit one with none.",
   UCT_MONARCH_RC_FIELD(ece), UCS_CONFIG_TYPE_ULUNITS},

  {"SPLIT_READS", "auto",
   "Post a get as reads of one packet each. 'auto' does so on Soft-RoCE, which can\n"
   "report a longer read as complete when it is not, if packets arrive out of order.",
   UCT_MONARCH_RC_FIELD(split_reads), UCS_CONFIG_TYPE_TERNARY_AUTO},

  {"TM_ENABLE", "n",
   "Let the NIC match tags, where it can: on ConnectX-5 and later, over InfiniBand.\n"
   "All peers must agree. Each connection then has two queue pairs.",
   UCT_MONARCH_RC_FIELD(tm_enable), UCS_CONFIG_TYPE_BOOL},

  {"TM_LIST_SIZE", "1024",
   "Most tagged receives that the NIC holds, if it can hold that many.",
   UCT_MONARCH_RC_FIELD(tm_list_size), UCS_CONFIG_TYPE_UINT},

  {"TM_SEG_SIZE", "auto",
   "Takes the place of SEG_SIZE with TM_ENABLE, and so bounds an eager message.\n"
   "'auto' is SEG_SIZE.",
   UCT_MONARCH_RC_FIELD(tm_seg_size), UCS_CONFIG_TYPE_MEMUNITS},

  {NULL}
};
/* clang-format on */

/* Resolves 'inf'. */
static unsigned uct_monarch_rc_or_most(unsigned value, unsigned most)
{
    return (value == UINT_MAX) ? most : value;
}

ucs_status_t uct_monarch_rc_settings_check(uct_monarch_rc_settings_t *s,
                                           const uct_monarch_device_t *device)
{
    const struct ibv_device_attr *attr = &device->attr;
    int max_queue      = ucs_min(attr->max_qp_wr, UCT_MONARCH_RC_MAX_QUEUE);
    int has_tm_segment = s->tm_enable && (s->tm_seg_size != UCS_MEMUNITS_AUTO);
    int max_depth =
            ucs_min(ucs_min(attr->max_qp_rd_atom, attr->max_qp_init_rd_atom),
                    UINT8_MAX);

    if (has_tm_segment) {
        s->seg_size = s->tm_seg_size;
    }

    if ((s->split_reads == UCS_AUTO) || (s->split_reads == UCS_TRY)) {
        s->split_reads = !!(device->quirks & UCT_MONARCH_QUIRK_LONG_READ);
    }

    if (s->max_rd_atomic == UCS_ULUNITS_AUTO) {
        s->max_rd_atomic = max_depth;
    }

    s->tm_list_size    = uct_monarch_rc_or_most(s->tm_list_size, INT16_MAX);
    s->retry_count     = uct_monarch_rc_or_most(s->retry_count, 7);
    s->rnr_retry_count = uct_monarch_rc_or_most(s->rnr_retry_count, 7);

    const struct {
        const char *name;
        double value, min, max;
    } * range,
            ranges[] = {
                    {has_tm_segment ? "TM_SEG_SIZE" : "SEG_SIZE", s->seg_size,
                     256, UINT16_MAX * UCT_MONARCH_RC_SEGMENT_UNIT},
                    {"MAX_AM_HDR", s->max_am_hdr, 0,
                     ucs_min(s->seg_size - 16, UCT_MONARCH_RC_MAX_AM_HDR)},
                    {"TM_LIST_SIZE", s->tm_list_size, 1, INT16_MAX},
                    {"TX_MIN_INLINE", s->tx_min_inline, 0,
                     UCT_MONARCH_RC_MAX_INLINE},
                    {"TX_MIN_SGE", s->tx_min_sge, 1, UCT_MONARCH_RC_MAX_IOV},
                    {"TX_QUEUE_LEN", s->tx_queue_len, 4, max_queue},
                    {"TX_MAX_WR", ucs_min(s->tx_max_wr, INT_MAX), 1, INT_MAX},
                    {"MAX_QPS", ucs_min(s->max_qps, INT_MAX),
                     UCT_MONARCH_QUOTA_LEAST, INT_MAX},
                    {"TX_CQ_LEN", s->tx_cq_len, 16, attr->max_cqe},
                    {"TX_CQ_MODERATION", s->tx_cq_moderation, 0, INT_MAX},
                    {"TX_MAX_POLL", s->tx_max_poll, 1, UCT_MONARCH_RC_MAX_POLL},
                    {"RX_QUEUE_LEN", s->rx_queue_len, 4,
                     ucs_min(attr->max_cqe, INT16_MAX)},
                    {"RX_MAX_POLL", s->rx_max_poll, 1, UCT_MONARCH_RC_MAX_POLL},
                    {"FC_WND_SIZE", s->fc_wnd_size, 1,
                     UCT_MONARCH_RC_MAX_QUEUE},
                    {"FC_HARD_THRESH", s->fc_hard_thresh, 0.001, 0.999},
                    {"FC_SOFT_THRESH", s->fc_soft_thresh, s->fc_hard_thresh,
                     0.999},
                    {"TIMEOUT", s->timeout, 0, INFINITY},
                    {"RETRY_COUNT", s->retry_count, 0, 7},
                    {"RNR_TIMEOUT", s->rnr_timeout, 0, INFINITY},
                    {"RNR_RETRY_COUNT", s->rnr_retry_count, 0, 7},
                    {"MAX_RD_ATOMIC", s->max_rd_atomic, 1, max_depth},
                    {"ECE",
                     ((s->ece == UCS_ULUNITS_AUTO) ||
                      (s->ece == UCS_ULUNITS_INF)) ?
                             0 :
                             s->ece,
                     0, UINT32_MAX}};

    ucs_carray_for_each(range, ranges, ucs_static_array_size(ranges))
    {
        if (uct_monarch_out_of_range(range->name, range->value, range->min,
                                     range->max)) {
            return UCS_ERR_INVALID_PARAM;
        }
    }

    return (uct_monarch_bad_interval("CONNECT_TIMEOUT", s->connect_timeout,
                                     86400) ||
            uct_monarch_bad_interval("PASSIVE_PROBE_INTERVAL",
                                     s->passive_probe_interval, 86400)) ?
                   UCS_ERR_INVALID_PARAM :
                   UCS_OK;
}

/* Codes 1 to 31 stand for 4.096 us times that power of 2; 0 is endless. */
uint8_t uct_monarch_rc_ack_timeout(double seconds)
{
    double code = round(log2(seconds / 4.096e-6));

    return (code > 31) ? 0 : (uint8_t)ucs_max(code, 1);
}

/* Codes 1 to 31 stand for 1, 2, 3, 4, 6, 8, 12, 16... times 10 us; 0 is 32. */
static double uct_monarch_rc_rnr_seconds(unsigned code)
{
    return 10e-6 * ((code == 1) ? 1 : (2 + (code % 2)) << ((code / 2) - 1));
}

uint8_t uct_monarch_rc_rnr_timer(double seconds)
{
    unsigned code = 1;

    while ((code < 32) &&
           (2 * seconds > uct_monarch_rc_rnr_seconds(code) +
                                  uct_monarch_rc_rnr_seconds(code + 1))) {
        ++code;
    }

    return code % 32;
}
