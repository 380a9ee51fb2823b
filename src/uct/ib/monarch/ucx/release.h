/* SPDX-License-Identifier: BSD-3-Clause */

/* What differs between the supported releases of UCX, 1.18 to 1.22. */

#ifndef UCT_MONARCH_UCX_RELEASE_H_
#define UCT_MONARCH_UCX_RELEASE_H_

#include <ucs/config/parser.h>
#include <uct/api/version.h>

#if (UCT_API < UCT_VERSION(1, 18)) || (UCT_API > UCT_VERSION(1, 22))
#error "the private layouts of this UCX release are unknown"
#endif

/* Adds a parameter that 1.18 does not pass. */
#if UCT_API >= UCT_VERSION(1, 19)
#define UCT_MONARCH_AND_SINCE_1_19(_parameter) , _parameter
#else
#define UCT_MONARCH_AND_SINCE_1_19(_parameter)
#endif

#if UCT_API < UCT_VERSION(1, 22)
#define UCT_IFACE_FLAG_PUT_AM_ORDER 0
#endif

/* How UCP reads UCX_NET_DEVICES, and its default limit of domains. */
#ifdef UCS_CONFIG_TYPE_ALLOW_LIST_WITH_RANGES
/* Weak, so that the load check can speak where UCX lacks them. */
#pragma weak ucs_config_sscanf_allow_list_with_ranges
#pragma weak ucs_config_help_allow_list_with_ranges
#define UCT_MONARCH_CONFIG_TYPE_DEVICES UCS_CONFIG_TYPE_ALLOW_LIST_WITH_RANGES
#else
#define UCT_MONARCH_CONFIG_TYPE_DEVICES UCS_CONFIG_TYPE_ALLOW_LIST
#endif

#if UCT_API >= UCT_VERSION(1, 19)
#define UCT_MONARCH_MAX_COMPONENT_MDS "16"
#else
#define UCT_MONARCH_MAX_COMPONENT_MDS "inf"
#endif

/* The second parameter of ep_invalidate. */
#if UCT_API >= UCT_VERSION(1, 21)
typedef const void *uct_monarch_invalidate_arg_t;
#else
typedef unsigned uct_monarch_invalidate_arg_t;
#endif

#endif
