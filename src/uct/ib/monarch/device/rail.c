/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/rail.h"

typedef struct {
    const uct_monarch_port_t *port;
    uct_monarch_route_t route;
    int has_others;
    unsigned nearness;
    char name[UCT_DEVICE_NAME_MAX]; /* "" while no port is nearer than ours */
    union ibv_gid gid;
} uct_monarch_rail_search_t;

/* In whole bytes, since hosts of one subnet share more bits by chance. */
static unsigned
uct_monarch_rail_nearness(const union ibv_gid *a, const union ibv_gid *b)
{
    unsigned count = 0;

    while ((count < sizeof(a->raw)) && (a->raw[count] == b->raw[count])) {
        ++count;
    }

    return count;
}

static void uct_monarch_rail_visit_port(uct_monarch_rail_search_t *search,
                                        struct ibv_context *context,
                                        unsigned num, unsigned num_gids)
{
    char name[UCT_DEVICE_NAME_MAX];
    struct ibv_gid_entry entry;
    unsigned index, nearness;

    ucs_snprintf_safe(name, sizeof(name), "%s:%u", context->device->name, num);
    if (!strcmp(name, search->port->name)) {
        return;
    }

    search->has_others = 1;
    for (index = 0; index < num_gids; ++index) {
        if (ibv_query_gid_ex(context, num, index, &entry, 0) != 0) {
            continue;
        }

        /* The peer's own port is no advice, nor is a MAC address's likeness. */
        nearness = uct_monarch_rail_nearness(&entry.gid, &search->route.target);
        if ((nearness > search->nearness) && (nearness < sizeof(entry.gid)) &&
            !uct_monarch_gid_is_link_local(entry.gid.raw)) {
            search->nearness = nearness;
            search->gid      = entry.gid;
            ucs_strncpy_safe(search->name, name, sizeof(search->name));
        }
    }
}

static void uct_monarch_rail_visit(uct_monarch_rail_search_t *search,
                                   struct ibv_device *device)
{
    struct ibv_context *context = ibv_open_device(device);
    struct ibv_port_attr attr;
    unsigned num;

    if (context == NULL) {
        return;
    }

    for (num = 1; (num <= UINT8_MAX) && !ibv_query_port(context, num, &attr);
         ++num) {
        if ((attr.link_layer == IBV_LINK_LAYER_ETHERNET) &&
            (attr.state == IBV_PORT_ACTIVE)) {
            uct_monarch_rail_visit_port(search, context, num, attr.gid_tbl_len);
        }
    }

    ibv_close_device(context);
}

void uct_monarch_rail_advise(const uct_monarch_port_t *port,
                             const uct_monarch_address_t *remote,
                             ucs_string_buffer_t *strb)
{
    uct_monarch_rail_search_t search = {.port = port};
    struct ibv_device **devices, **device;
    char text[INET6_ADDRSTRLEN];

    if (uct_monarch_address_is_same_port(&port->address, remote) ||
        (uct_monarch_address_route(&port->address, remote, &search.route) !=
         NULL) ||
        ((devices = ibv_get_device_list(NULL)) == NULL)) {
        return;
    }

    search.nearness = uct_monarch_rail_nearness(&search.route.source,
                                                &search.route.target);
    for (device = devices; *device != NULL; ++device) {
        uct_monarch_rail_visit(&search, *device);
    }

    ibv_free_device_list(devices);
    if (*search.name != '\0') {
        ucs_string_buffer_appendf(
                strb,
                ". If the rails are isolated, the peer's port pairs with %s "
                "(%s): choose it with UCX_NET_DEVICES",
                search.name, uct_monarch_gid_str(search.gid.raw, text));
    } else if (search.has_others) {
        ucs_string_buffer_appendf(
                strb, ". If the rails are isolated, choose ports of one rail "
                      "with UCX_NET_DEVICES; 'monarch_info --peer' finds them");
    }
}
