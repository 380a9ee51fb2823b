/* SPDX-License-Identifier: BSD-3-Clause */

/* A port: its link, its GIDs, and which of them the plugin sends from. */

#include "device/port.h"
#include "info.h"
#include "ucx/inherit.h"

#include <ctype.h>
#include <math.h>
#include <net/if.h>

/* The physical state of a port that has a link. */
#define PORT_LINK_UP 5

static const char *
port_interface(const struct ibv_gid_entry *entry, char name[IF_NAMESIZE])
{
    return (entry != NULL) ? if_indextoname(entry->ndev_ifindex, name) : NULL;
}

/* For a remedy: the port's network interface, or a word that stands for it. */
static const char *
port_interface_hint(const uct_monarch_gid_table_t *gids, char name[IF_NAMESIZE])
{
    return ((gids->count > 0) && port_interface(gids->entries, name)) ?
                   name :
                   "INTERFACE";
}

typedef struct {
    uct_monarch_port_t *port;
    uct_monarch_device_t *device;
    const char *name;
} port_args_t;

static ucs_status_t port_try(const void *config, void *arg)
{
    const port_args_t *args = arg;

    return uct_monarch_port_init(args->port, args->device, args->name, config);
}

static void port_undo(void *arg)
{
    uct_monarch_port_cleanup(((port_args_t *)arg)->port);
}

/* Reads the settings as the transport `path` does, and chooses as it would. */
static ucs_status_t port_init(uct_monarch_port_t *port,
                              uct_monarch_device_t *device, const char *name,
                              const char *path)
{
    static ucs_config_field_t table[] = {
            {"MONARCH_", "", NULL, 0,
             UCS_CONFIG_TYPE_TABLE(uct_monarch_port_config_table)},
            {0}};
    static struct {
        char prefix[UCT_TL_NAME_MAX + 1];
        uct_monarch_heir_t heir;
        ucs_config_global_list_entry_t entry;
    } readers[UCT_MONARCH_STOCK_SRD + 1], *reader;
    port_args_t args                  = {port, device, name};
    const uct_monarch_opener_t opener = {port_try, port_undo, &args};
    uct_monarch_stock_t stock         = transport_stock(path);
    ucs_status_t status;
    void *config;
    char *c;

    reader = &readers[stock];
    if (reader->entry.table == NULL) {
        ucs_snprintf_safe(reader->prefix, sizeof(reader->prefix), "%s_",
                          *path ? path : INFO_NAME);
        for (c = reader->prefix; *c != '\0'; ++c) {
            *c = toupper(*c);
        }

        reader->heir = (uct_monarch_heir_t){
                .stock = *path ? stock : UCT_MONARCH_STOCK_RC_VERBS,
                .own   = {.name   = "monarch port",
                          .prefix = reader->prefix,
                          .table  = table,
                          .size   = sizeof(uct_monarch_port_config_t)}};
        status = uct_monarch_heir_init(&reader->heir, &reader->entry);
        if (status != UCS_OK) {
            return status;
        }
    }

    config = memset(alloca(reader->entry.size), 0, reader->entry.size);
    status = ucs_config_parser_fill_opts(config, &reader->entry,
                                         UCS_DEFAULT_ENV_PREFIX, 0);
    if (status == UCS_OK) {
        status = uct_monarch_heir_open(&reader->heir, config, &opener);
        ucs_config_parser_release_opts(config, reader->entry.table);
    }

    return status;
}

/* Whether the port would send from this entry to a peer at `peer`. */
static int port_sends_from(const uct_monarch_port_t *port,
                           const uct_monarch_address_t *peer,
                           const struct ibv_gid_entry *entry)
{
    uct_monarch_route_t route;

    return (uct_monarch_address_route(&port->address, peer, &route) == NULL) &&
           uct_monarch_gid_is_source(entry, &route) &&
           ((port->gid_index == UCS_ULUNITS_AUTO) ?
                    (uct_monarch_gid_table_find(&port->gids, &route) == entry) :
                    (port->gid_index == entry->gid_index));
}

static const char *
port_gid_use(const uct_monarch_port_t *port, const struct ibv_gid_entry *entry)
{
    uct_monarch_address_t peer = port->address;

    if (port_sends_from(port, &peer, entry)) {
        return "chosen";
    }

    /* A peer that has only this kind of address. */
    peer.flags &= ~UCT_MONARCH_ADDRESS_ROCE;
    uct_monarch_address_add_gid(&peer, &entry->gid,
                                entry->gid_type == IBV_GID_TYPE_ROCE_V2);
    return port_sends_from(port, &peer, entry) ? "fallback" : "unused";
}

static const char *port_gid_reason(const uct_monarch_port_t *port,
                                   const struct ibv_gid_entry *entry)
{
    if (port->gid_index != UCS_ULUNITS_AUTO) {
        return "GID_INDEX names it";
    } else if (entry->gid_type == IBV_GID_TYPE_IB) {
        return "the port's first; only RoCE has a choice to make";
    } else if (!uct_monarch_gid_is_global(&entry->gid)) {
        return "the port has only link-local addresses";
    } else if (entry->gid_type == IBV_GID_TYPE_ROCE_V1) {
        return "a global address; none has RoCE v2";
    }

    return uct_monarch_gid_is_ipv4(&entry->gid) ?
                   "the first global IPv4 address with RoCE v2" :
                   "the first global IPv6 address with RoCE v2; there is no "
                   "such IPv4 one";
}

static void port_report_choice(const uct_monarch_port_t *port,
                               const struct ibv_gid_entry *entry)
{
    char name[IF_NAMESIZE];

    report_number("gid_index", entry->gid_index);
    report_text("gid_reason", "%s", port_gid_reason(port, entry));
    if (!uct_monarch_port_is_roce(port) ||
        (port->gid_index != UCS_ULUNITS_AUTO)) {
        return;
    }

    if (!uct_monarch_gid_is_global(&entry->gid)) {
        finding_add(FINDING_WARNING, "link-local",
                    "%s has no global IP address, so it reaches only peers on "
                    "its own Ethernet segment",
                    port->name);
        finding_remedy("ip address add ADDRESS/PREFIX dev %s",
                       port_interface_hint(&port->gids, name));
    } else if (entry->gid_type == IBV_GID_TYPE_ROCE_V1) {
        finding_add(FINDING_WARNING, "roce-v1",
                    "%s uses RoCE v1, which crosses no router", port->name);
        finding_remedy("update the NIC's firmware and driver to ones with "
                       "RoCE v2");
    }
}

/* `port` is NULL if no choice could be made. */
static void port_report_gids(const uct_monarch_gid_table_t *gids,
                             const uct_monarch_port_t *port)
{
    const struct ibv_gid_entry *entry, *chosen = NULL;
    char text[INET6_ADDRSTRLEN], name[IF_NAMESIZE];

    report_open("gids", REPORT_LIST);
    ucs_carray_for_each(entry, gids->entries, gids->count)
    {
        report_open(NULL, REPORT_ROW);
        report_number("index", entry->gid_index);
        report_text("gid", "%s", uct_monarch_gid_str(entry->gid.raw, text));
        report_text("type", "%s", uct_monarch_gid_type_name(entry));
        if (port_interface(entry, name) != NULL) {
            report_text("interface", "%s", name);
        }

        if (port != NULL) {
            report_text("use", "%s", port_gid_use(port, entry));
            if (port_sends_from(port, &port->address, entry)) {
                chosen = entry;
            }
        }

        report_close();
    }

    report_close();
    if (chosen != NULL) {
        port_report_choice(port, chosen);
    }
}

static void port_report_link(const uct_monarch_port_t *port)
{
    static const char *const layers[] = {
            [IBV_LINK_LAYER_UNSPECIFIED] = "unspecified",
            [IBV_LINK_LAYER_INFINIBAND]  = "InfiniBand",
            [IBV_LINK_LAYER_ETHERNET]    = "Ethernet"};
    const struct ibv_port_attr *attr = &port->attr;

    report_text("state", "%s", ibv_port_state_str(attr->state));
    report_text("link_layer", "%s",
                layers[attr->link_layer % ucs_static_array_size(layers)]);
    if (attr->state == IBV_PORT_ACTIVE) {
        report_number("speed_gbps", round(uct_monarch_port_rate(port) * 8e-9));
        report_number("mtu", uct_monarch_mtu_bytes(attr->active_mtu));
        if (attr->link_layer == IBV_LINK_LAYER_INFINIBAND) {
            report_number("lid", attr->lid);
        }
    }
}

/* Returns whether UCX is told of the port. */
static int port_check_link(const uct_monarch_port_t *port)
{
    char buffer[IF_NAMESIZE];
    const char *interface = port_interface_hint(&port->gids, buffer);
    int is_active         = (port->attr.state == IBV_PORT_ACTIVE);

    if (is_active && (port->gids.count > 0)) {
        return 1;
    }

    if (is_active) {
        finding_add(FINDING_ERROR, "no-gid", "%s has no GID", port->name);
        finding_remedy("ip address add ADDRESS/PREFIX dev INTERFACE ('rdma "
                       "link' names it); in a container, the interface must "
                       "be in its network namespace");
    } else if (uct_monarch_port_is_roce(port)) {
        finding_add(FINDING_ERROR, "port-down", "%s is down", port->name);
        finding_remedy("ip link set %s up, and check the cable", interface);
    } else if (port->attr.phys_state == PORT_LINK_UP) {
        finding_add(FINDING_ERROR, "port-down",
                    "%s has a link, but no subnet manager has set it up",
                    port->name);
        finding_remedy("systemctl start opensm, on one host of the subnet");
    } else {
        finding_add(FINDING_ERROR, "port-down", "%s is down", port->name);
        finding_remedy("check the cable and the switch's port; see 'ibstat %s'",
                       port->device->name);
    }

    return 0;
}

static void
port_remember(info_t *info, const uct_monarch_port_t *port, const char *path)
{
    info_port_t *entry;

    info->ports = or_exit(
            reallocarray(info->ports, info->usable_ports + 1, sizeof(*entry)));
    entry = memset(&info->ports[info->usable_ports++], 0, sizeof(*entry));
    ucs_strncpy_safe(entry->name, port->name, sizeof(entry->name));
    ucs_strncpy_safe(entry->path, path, sizeof(entry->path));
    entry->mtu = uct_monarch_mtu_bytes(port->attr.active_mtu);
}

static void
port_report_active(info_t *info, const uct_monarch_port_t *found, uct_md_h md)
{
    char path[UCT_TL_NAME_MAX] = "";
    uct_monarch_port_t port;

    if (md != NULL) {
        transport_find_path(md, found->name, path);
    }

    /* A transport that fails for the same reason gives the finding. */
    if (port_init(&port, found->device, found->name, path) == UCS_OK) {
        port_report_gids(&port.gids, &port);
        uct_monarch_port_cleanup(&port);
    } else {
        port_report_gids(&found->gids, NULL);
    }

    if (*path != '\0') {
        report_text("path", "%s", path);
        port_remember(info, found, path);
    }

    if (md != NULL) {
        transport_report_all(info, md, found->name);
    }
}

void port_report(info_t *info, uct_monarch_device_t *device, unsigned num,
                 uct_md_h md)
{
    uct_monarch_port_t port = {.device = device, .num = num};
    int error               = ibv_query_port(device->context, num, &port.attr);

    uct_monarch_port_name(device, num, port.name);
    report_open(NULL, REPORT_OBJECT);
    report_text("name", "%s", port.name);
    if ((error != 0) ||
        (uct_monarch_gid_table_read(&port.gids, device, num,
                                    port.attr.gid_tbl_len) != UCS_OK)) {
        finding_add(FINDING_ERROR, "device-failed", "%s cannot be queried: %s",
                    port.name, strerror(error ? error : errno));
        finding_remedy("see dmesg");
    } else {
        port_report_link(&port);
        if (port_check_link(&port)) {
            port_report_active(info, &port, md);
        } else {
            port_report_gids(&port.gids, NULL);
        }

        uct_monarch_gid_table_free(&port.gids);
    }

    report_close();
}
