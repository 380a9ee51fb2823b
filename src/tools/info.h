/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The parts of monarch_info. Devices and ports are read with the plugin's own
 * code, which is linked in, so that they show even if UCX has no plugin. What a
 * transport can do is asked of the plugin that UCX loads.
 */

#ifndef MONARCH_INFO_INFO_H_
#define MONARCH_INFO_INFO_H_

#include "device/device.h"
#include "finding.h"
#include "ucx/offer.h"

#define INFO_NAME UCT_MONARCH_NAME

/* What makes UCX load the plugin, and what follows the directory in it. */
#ifdef NEED_PRELOAD
#define LOADER_VARIABLE "LD_PRELOAD"
#define LOADER_FILE     "/libmonarch_preload.so"
#else
#define LOADER_VARIABLE "UCX_PLUGIN_PATH"
#define LOADER_FILE     ""
#endif

/* A port that is usable. */
typedef struct {
    char name[UCT_DEVICE_NAME_MAX];
    char path[UCT_TL_NAME_MAX];
    uint16_t mtu;
} info_port_t;

typedef struct {
    const char *only; /* a device or a port, or NULL */
    int self_test;
    struct {
        int is_wanted;
        const char *host; /* NULL to listen */
        const char *bind; /* NULL for all addresses */
        const char *port;
        unsigned seconds;
    } peer;
    uct_component_h component; /* NULL if the plugin cannot be loaded at all */
    int is_loaded;             /* by UCX, unaided */
    int needs_aux;
    unsigned transports; /* that the ports have: bits of uct_monarch_stock_t */
    info_port_t *ports;
    unsigned usable_ports;
    unsigned failed_tests;
} info_t;

/* host.c */

void host_report(void);

/* Notes what UCX_TLS excludes, then has the plugin show every transport. */
void host_lift_exclusions(void);

void host_restore_exclusions(void);

/* Tells if UCX_TLS excludes the transport that `monarch` is on a port. */
void host_check_exclusion(const char *path);

/* Whether a device can reach the memory of those that the host has. */
void host_check_gpus(const char *device, const uct_md_attr_t *attr);

/* plugin.c. Returns 0 if this is not the UCX that the program was built for. */

int plugin_report(info_t *info);

/* The first call makes UCX load its modules. Returns NULL if there is none. */
uct_component_h plugin_find_component(const char *name);

/* Returns what the component's library exports by that name, or NULL. */
const void *plugin_symbol(uct_component_h component, const char *name);

/* peer.c. Returns the number of failures. */

unsigned peer_report(const info_t *info);

/* devices.c */

ucs_status_t
devices_open_md(uct_component_h component, const char *name, uct_md_h *md_p);

void devices_report(info_t *info);

/* port.c. `md` is NULL without a plugin. */

void port_report(info_t *info, uct_monarch_device_t *device, unsigned num,
                 uct_md_h md);

/* selection.c. Needs a usable port. Returns 0 if no job can work. */

int selection_check(const info_t *info);

/* settings.c. Needs the plugin, and comes after the devices. */

void settings_report(const info_t *info);

/* transport.c */

/* What a path stands in for; the memory domain if it is "". */
uct_monarch_stock_t transport_stock(const char *path);

/* The transport that `monarch` turns out to be on a port, or "". */
void transport_find_path(uct_md_h md, const char *port,
                         char path[UCT_TL_NAME_MAX]);

void transport_report_all(info_t *info, uct_md_h md, const char *port);

#endif
