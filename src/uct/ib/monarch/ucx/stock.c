/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucx/stock.h"

#define UCT_MONARCH_V  UCS_BIT(UCT_MONARCH_STOCK_RC_VERBS)
#define UCT_MONARCH_X  UCS_BIT(UCT_MONARCH_STOCK_RC_MLX5)
#define UCT_MONARCH_RC (UCT_MONARCH_V | UCT_MONARCH_X)
#define UCT_MONARCH_TL (UCT_MONARCH_RC | UCS_BIT(UCT_MONARCH_STOCK_SRD))
#define UCT_MONARCH_MD UCS_BIT(UCT_MONARCH_STOCK_MD)

#define UCT_MONARCH_ONLY_IB UCS_BIT(UCT_MONARCH_LEVEL_IB)
#define UCT_MONARCH_ONLY_TL UCS_BIT(UCT_MONARCH_LEVEL_TRANSPORT)
#define UCT_MONARCH_FROM_RC \
    (UCT_MONARCH_ONLY_TL | UCS_BIT(UCT_MONARCH_LEVEL_RC))
#define UCT_MONARCH_FROM_IB (UCT_MONARCH_FROM_RC | UCT_MONARCH_ONLY_IB)

/*
 * One of these is inherited as soon as the plugin has a setting of its name.
 * Stock's default is neutral where ours differs on purpose, since a ucx.conf
 * that ucx_info has written names every default.
 */
const uct_monarch_stock_setting_t uct_monarch_stock_settings[] = {
        {"MEM_REG_OVERHEAD", UCT_MONARCH_MD, UCT_MONARCH_ONLY_IB},
        {"MEM_REG_GROWTH", UCT_MONARCH_MD, UCT_MONARCH_ONLY_IB},
        {"ODP_PREFETCH", UCT_MONARCH_MD, UCT_MONARCH_ONLY_IB},
        {"ODP_MEM_TYPES", UCT_MONARCH_MD, UCT_MONARCH_ONLY_IB},
        {"PCI_RELAXED_ORDERING", UCT_MONARCH_MD, UCT_MONARCH_ONLY_IB},
        {"REG_MT_THRESH", UCT_MONARCH_MD, UCT_MONARCH_ONLY_IB},
        {"REG_MT_CHUNK", UCT_MONARCH_MD, UCT_MONARCH_ONLY_IB},

        {"GID_INDEX", UCT_MONARCH_TL, UCT_MONARCH_ONLY_IB},
        {"SL", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"TRAFFIC_CLASS", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"HOP_LIMIT", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"PKEY", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"PATH_MTU", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"NUM_PATHS", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"IS_GLOBAL", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"ROCE_REACHABILITY_MODE", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"ALLOC", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"FAILURE", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"MAX_NUM_EPS", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB, "256"},
        {"SEG_SIZE", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"TX_QUEUE_LEN", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"TX_MAX_POLL", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"TX_MIN_INLINE", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB, "64"},
        {"TX_MIN_SGE", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"TX_MAX_BUFS", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"TX_BUFS_GROW", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB, "0 1024"},
        {"RX_QUEUE_LEN", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"RX_MAX_POLL", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"RX_MAX_BUFS", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB},
        {"RX_BUFS_GROW", UCT_MONARCH_TL, UCT_MONARCH_FROM_IB, "0"},

        {"TIMEOUT", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"RETRY_COUNT", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"RNR_TIMEOUT", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"RNR_RETRY_COUNT", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"MAX_RD_ATOMIC", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"FC_ENABLE", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"FC_WND_SIZE", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"FC_SOFT_THRESH", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"FC_HARD_THRESH", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"FENCE", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"TX_CQ_LEN", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"TX_CQ_MODERATION", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"ECE", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC},
        {"AR_ENABLE", UCT_MONARCH_X, UCT_MONARCH_FROM_IB},
        {"MAX_AM_HDR", UCT_MONARCH_V, UCT_MONARCH_ONLY_TL},
        {"TX_MAX_WR", UCT_MONARCH_V, UCT_MONARCH_ONLY_TL},
        {"FLUSH_MODE", UCT_MONARCH_V, UCT_MONARCH_ONLY_TL},
        {"MMIO_MODE", UCT_MONARCH_X, UCT_MONARCH_FROM_IB},
        {"TM_ENABLE", UCT_MONARCH_X, UCT_MONARCH_FROM_RC},
        {"TM_LIST_SIZE", UCT_MONARCH_X, UCT_MONARCH_FROM_RC},
        {"TM_SEG_SIZE", UCT_MONARCH_X, UCT_MONARCH_FROM_RC},

        {"SUBNET_PREFIX", UCT_MONARCH_RC, UCT_MONARCH_ONLY_IB, NULL, 1},
        {"ETH_PAUSE_ON", UCT_MONARCH_RC, UCT_MONARCH_ONLY_IB, "y", 1},
        {"GPU_DIRECT_RDMA", UCT_MONARCH_MD | UCT_MONARCH_TL,
         UCT_MONARCH_ONLY_IB, "try y", 1},
        {"ADDR_TYPE", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "auto", 1},
        {"REVERSE_SL", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "auto", 1},
        {"LID_PATH_BITS", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "0", 1},
        {"COUNTER_SET_ID", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "auto", 1},
        {"ROCE_PATH_FACTOR", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "1", 1},
        {"ROCE_LOCAL_SUBNET", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "n", 1},
        {"ROCE_SUBNET_PREFIX_LEN", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "auto",
         1},
        {"ROCE_SUBNETS", UCT_MONARCH_RC, UCT_MONARCH_FROM_IB, "all", 1},
        {"MAX_GET_ZCOPY", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC, "auto inf", 1},
        {"TX_NUM_GET_BYTES", UCT_MONARCH_RC, UCT_MONARCH_FROM_RC, "inf", 1},
        {"DDP_ENABLE", UCT_MONARCH_X, UCT_MONARCH_FROM_RC, "try n", 1},
        {"EXP_BACKOFF", UCT_MONARCH_X, UCT_MONARCH_FROM_RC, "0", 1},
        {"LOG_ACK_REQ_FREQ", UCT_MONARCH_X, UCT_MONARCH_FROM_RC, "8", 1},
        {NULL}};

const char *
uct_monarch_stock_prefix(uct_monarch_stock_t owner, uct_monarch_level_t level)
{
    static const char *const prefixes[][UCT_MONARCH_LEVELS] = {
            [UCT_MONARCH_STOCK_MD]       = {"IB_", NULL, NULL, "MONARCH_"},
            [UCT_MONARCH_STOCK_RC_VERBS] = {"IB_", "RC_", "RC_VERBS_",
                                            "MONARCH_"},
            [UCT_MONARCH_STOCK_RC_MLX5]  = {"IB_", "RC_", "RC_MLX5_",
                                            "MONARCH_"},
            [UCT_MONARCH_STOCK_SRD]      = {"IB_", NULL, "SRD_", "MONARCH_"}};

    return prefixes[owner][level];
}

/* Yes and no have several spellings. */
static int uct_monarch_stock_same(const char *left, const char *right)
{
    int a, b;

    return !strcasecmp(left, right) ||
           (ucs_config_sscanf_ternary_auto(left, &a, NULL) &&
            ucs_config_sscanf_ternary_auto(right, &b, NULL) && (a == b));
}

int uct_monarch_stock_is_neutral(const uct_monarch_stock_setting_t *setting,
                                 const char *value)
{
    char *rest = (setting->neutral != NULL) ? strdupa(setting->neutral) : NULL;

    while (rest != NULL) {
        if (uct_monarch_stock_same(strsep(&rest, " "), value)) {
            return 1;
        }
    }

    return 0;
}
