/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * UCP pairs the ports of two hosts by their order. On RoCE networks that are
 * isolated from each other, it may so pair two that cannot meet.
 */

#ifndef UCT_MONARCH_DEVICE_RAIL_H_
#define UCT_MONARCH_DEVICE_RAIL_H_

#include "device/port.h"

/*
 * Appends a sentence about the port to use for `remote`, if the host has other
 * RoCE ports. It opens every device, so it is slow.
 */
void uct_monarch_rail_advise(const uct_monarch_port_t *port,
                             const uct_monarch_address_t *remote,
                             ucs_string_buffer_t *strb);

#endif
