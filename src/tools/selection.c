/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a job would get the plugin. UCP is asked, with the job's settings. */

#include "assignments.h"
#include "info.h"

#include <ucp/api/ucp.h>
#include <ucs/algorithm/string_distance.h>

#include <stdio.h>

#define SELECTION_NARROW \
    "export UCX_TLS=" INFO_NAME ",sm,self, and list the ports to use in " \
    "UCX_NET_DEVICES"

/* UCP tells its resources only as text. */
static int selection_count_ports(ucp_context_h context)
{
    char previous[64] = "", name[64], port[64];
    char *text, *rest;
    int count = 0;
    FILE *stream;
    size_t size;

    stream = or_exit(open_memstream(&text, &size));
    ucp_context_print_info(context, stream);
    fclose(stream);
    for (rest = text; (rest = strstr(rest, " flags -")) != NULL; ++rest) {
        if ((sscanf(rest, "%*s %*s %63[^/]/%63s", name, port) == 2) &&
            (strstr(name, INFO_NAME) == name) &&
            (strcmp(port, previous) != 0)) {
            ucs_strncpy_safe(previous, port, sizeof(previous));
            ++count;
        }
    }

    free(text);
    return count;
}

/*
 * With one setting changed. Returns a number that grows with the ports on which
 * UCP takes the plugin, or -1 if UCP does not start.
 */
static int selection_try(const char *name, const char *value)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_config_t *config;
    int count = -1;

    if (ucp_config_read(NULL, NULL, &config) != UCS_OK) {
        return count;
    }

    if ((ucp_config_modify(config, name, value) == UCS_OK) &&
        (ucp_init(&params, config, &context) == UCS_OK)) {
        count = selection_count_ports(context);
        ucp_cleanup(context);
    }

    ucp_config_release(config);
    return count;
}

static const char *selection_guess_port(const info_t *info, const char *name)
{
    const char *best = info->ports[0].name;
    unsigned i;

    for (i = 1; i < info->usable_ports; ++i) {
        if (ucs_string_distance(name, info->ports[i].name) <
            ucs_string_distance(name, best)) {
            best = info->ports[i].name;
        }
    }

    return best;
}

/* UCP's warning quotes each such name. Returns whether there is one. */
static int selection_check_devices(const info_t *info, finding_level_t level)
{
    const char *warning = log_find("network device");
    char *rest, *name;

    if (warning == NULL) {
        return 0;
    }

    rest = strdupa(warning);
    while ((strsep(&rest, "'") != NULL) && (rest != NULL)) {
        name = strsep(&rest, "'");
        finding_add(
                level, "unknown-device",
                "UCX_NET_DEVICES names '%s', which is no active device here",
                name);
        finding_remedy("write %s, if that is meant",
                       selection_guess_port(info, name));
    }

    return 1;
}

static void selection_blame_tls(const info_t *info, finding_level_t level,
                                const assignment_t *tls)
{
    finding_add(level, "not-selected",
                "UCX_TLS=%s (%s) selects none of monarch's transports here; "
                "%s has %s",
                tls->value, tls->source, info->ports[0].name,
                info->ports[0].path);
    finding_remedy("export UCX_TLS=" INFO_NAME);
}

/* `count` is 0 or -1, and `cause` the gravest thing that UCP has logged. */
static void selection_explain(const info_t *info, int count, const char *cause)
{
    const assignment_t *devices = assignment_find("UCX_NET_DEVICES");
    const assignment_t *tls     = assignment_find("UCX_TLS");
    finding_level_t level       = (count < 0) ? FINDING_ERROR : FINDING_WARNING;

    if (log_find("transports/devices limit") || log_find("UCP has no room")) {
        finding_add(level, "resource-limit", "%s", cause);
        finding_remedy(SELECTION_NARROW);
    } else if ((count < 0) && !strstr(cause, "no usable transports")) {
        finding_add(level, "ucp-failed", "UCP does not start: %s", cause);
        finding_remedy("correct a setting that this names; else see "
                       "UCX_LOG_LEVEL=debug ucx_info -p -u t");
    } else if (selection_check_devices(info, FINDING_ERROR)) {
        return;
    } else if ((devices != NULL) &&
               ((tls == NULL) || (selection_try("NET_DEVICES", "all") > 0))) {
        finding_add(level, "not-selected",
                    "UCX_NET_DEVICES=%s (%s) leaves out all of monarch's ports",
                    devices->value, devices->source);
        finding_remedy("export UCX_NET_DEVICES=%s", info->ports[0].name);
    } else if ((tls != NULL) && ((count < 0) || !finding_has("not-selected"))) {
        selection_blame_tls(info, level, tls);
    }
}

int selection_check(const info_t *info)
{
    int count, unlimited;

    log_forget();
    count = selection_try("WARN_INVALID_CONFIG", "y");
    if (count <= 0) {
        selection_explain(info, count,
                          strdupa(log_cause("nothing was logged")));
        return (count == 0) && !finding_has("unknown-device");
    }

    selection_check_devices(info, FINDING_WARNING);
    if ((UCT_API >= UCT_VERSION(1, 19)) && (count < (int)info->usable_ports)) {
        unlimited = selection_try("MAX_COMPONENT_MDS", "inf");
        if ((unlimited < 0) || (unlimited > count)) {
            finding_add(FINDING_WARNING, "resource-limit",
                        "UCX_MAX_COMPONENT_MDS makes UCP leave out some of the "
                        "%u ports",
                        info->usable_ports);
            finding_remedy("raise it, and " SELECTION_NARROW);
        }
    }

    return 1;
}
