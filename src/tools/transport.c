/* SPDX-License-Identifier: BSD-3-Clause */

/* The transports that the loaded plugin has on a port, and what each can do. */

#include "info.h"
#include "operations.h"
#include "self_test.h"

/* An iface does not tell its transport, but these do. */
typedef struct {
    uct_iface_ops_t ops;
    double overhead;
} transport_traits_t;

/* Those on the port but `monarch`, which is one of them. Returns how many. */
static unsigned
transport_list(uct_md_h md, const char *port, uct_tl_resource_desc_t **list_p)
{
    uct_tl_resource_desc_t *list = NULL;
    unsigned i, total, count = 0;

    if (uct_md_query_tl_resources(md, &list, &total) == UCS_OK) {
        for (i = 0; i < total; ++i) {
            if (!strcmp(list[i].dev_name, port) &&
                (strcmp(list[i].tl_name, INFO_NAME) != 0)) {
                list[count++] = list[i];
            }
        }
    }

    *list_p = list;
    return count;
}

/* Closes the iface again, since locked memory may suffice for only one. */
static ucs_status_t transport_identify(uct_md_h md, const char *name,
                                       const char *port,
                                       transport_traits_t *traits)
{
    loopback_t loop;
    ucs_status_t status = loopback_open(&loop, md, name, port);

    if (status == UCS_OK) {
        *traits = (transport_traits_t){loop.iface->ops, loop.attr.overhead};
        loopback_close(&loop);
    }

    return status;
}

static void transport_refuse(const char *port, ucs_status_t status)
{
    const char *cause = log_cause(ucs_status_string(status));

    finding_add(FINDING_ERROR, "iface-failed",
                "monarch does not open on %s: %s", port, cause);
    if (status == UCS_ERR_INVALID_PARAM) {
        finding_remedy("correct or unset that variable; 'ucx_info -cf' "
                       "describes it");
    } else if (strstr(cause, "ulimit -l") != NULL) {
        finding_remedy("ulimit -l unlimited");
    } else {
        finding_remedy("see dmesg, and UCX_LOG_LEVEL=debug monarch_info");
    }
}

uct_monarch_stock_t transport_stock(const char *path)
{
    return !strcmp(path, "monarch_v") ? UCT_MONARCH_STOCK_RC_VERBS :
           !strcmp(path, "monarch_x") ? UCT_MONARCH_STOCK_RC_MLX5 :
           !strcmp(path, "monarch_e") ? UCT_MONARCH_STOCK_SRD :
                                        UCT_MONARCH_STOCK_MD;
}

void transport_find_path(uct_md_h md, const char *port,
                         char path[UCT_TL_NAME_MAX])
{
    transport_traits_t chosen, other;
    uct_tl_resource_desc_t *list;
    unsigned count = transport_list(md, port, &list);
    ucs_status_t status;

    log_forget();
    status = transport_identify(md, INFO_NAME, port, &chosen);
    if (status != UCS_OK) {
        transport_refuse(port, status);
    } else if (strstr(log_cause(""), "monarch ignores ") != NULL) {
        finding_add(FINDING_WARNING, "setting-ignored", "%s", log_cause(""));
        finding_remedy("correct or unset that variable, or set the plugin's "
                       "own of the same name");
    } else if (log_has_warning()) {
        finding_add(FINDING_WARNING, "iface-warning", "%s", log_cause(""));
        finding_remedy(
                "see dmesg, and report a bug with the output of monarch_info --self-test");
    }

    while ((status == UCS_OK) && (count-- > 0) && (*path == '\0')) {
        if ((transport_identify(md, list[count].tl_name, port, &other) ==
             UCS_OK) &&
            !memcmp(&chosen.ops, &other.ops, sizeof(chosen.ops)) &&
            (chosen.overhead == other.overhead)) {
            ucs_strncpy_safe(path, list[count].tl_name, UCT_TL_NAME_MAX);
        }
    }

    if ((status == UCS_OK) && (*path == '\0')) {
        finding_add(FINDING_ERROR, "iface-failed",
                    "monarch opens on %s, but none of its paths does", port);
        finding_remedy("see UCX_LOG_LEVEL=debug monarch_info");
    }

    host_check_exclusion(path);
    uct_release_tl_resource_list(list);
}

static void transport_report_features(const char *key,
                                      const uct_iface_attr_t *attr, int has)
{
    const operation_t *operation;
    const connect_mode_t *mode;
    const atomic_t *atomic;

    report_open(key, REPORT_WORDS);
    for (mode = connect_modes; mode->name != NULL; ++mode) {
        if (!!(attr->cap.flags & mode->flag) == has) {
            report_text(NULL, "%s", mode->name);
        }
    }

    for (operation = operations; operation->name != NULL; ++operation) {
        if (operation_is_advertised(operation, attr) == has) {
            report_text(NULL, "%s", operation->name);
        }
    }

    for (atomic = atomics; atomic->name != NULL; ++atomic) {
        if (atomic_is_advertised(atomic, attr) == has) {
            report_text(NULL, "%s", atomic->name);
        }
    }

    report_close();
}

static void
transport_report(info_t *info, uct_md_h md, const char *name, const char *port)
{
    char subject[UCT_TL_NAME_MAX + UCT_DEVICE_NAME_MAX + 8];
    ucs_status_t status;
    loopback_t loop;

    report_text("name", "%s", name);
    log_forget();
    status = loopback_open(&loop, md, name, port);
    if (status != UCS_OK) {
        report_text("error", "%s", log_cause(ucs_status_string(status)));
        return;
    }

    info->transports |= UCS_BIT(transport_stock(name));
    report_number("max_short", loop.attr.cap.am.max_short);
    report_number("max_bcopy", loop.attr.cap.am.max_bcopy);
    transport_report_features("has", &loop.attr, 1);
    transport_report_features("lacks", &loop.attr, 0);
    if ((loop.attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP) &&
        !(loop.attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE)) {
        finding_add(FINDING_WARNING, "needs-aux",
                    "%s on %s connects only endpoint to endpoint, so UCP needs "
                    "another transport to set connections up",
                    name, port);
        finding_remedy("export UCX_TLS=" INFO_NAME ",tcp:aux");
        info->needs_aux = 1;
    }

    if (info->self_test) {
        ucs_snprintf_safe(subject, sizeof(subject), "%s on %s", name, port);
        info->failed_tests += self_test_run(&loop, subject);
    }

    loopback_close(&loop);
}

void transport_report_all(info_t *info, uct_md_h md, const char *port)
{
    uct_tl_resource_desc_t *list;
    unsigned i, count = transport_list(md, port, &list);

    report_open("transports", REPORT_LIST);
    for (i = 0; i < count; ++i) {
        report_open(NULL, REPORT_OBJECT);
        transport_report(info, md, list[i].tl_name, port);
        report_close();
    }

    report_close();
    uct_release_tl_resource_list(list);
}
