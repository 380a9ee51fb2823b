/* SPDX-License-Identifier: BSD-3-Clause */

/* The kernel, this process's limits and settings, and GPUs. */

#include "assignments.h"
#include "device/error.h"
#include "info.h"

#include <sys/utsname.h>

static const struct {
    const char *node;
    ucs_memory_type_t memory_type;
    const char *remedy;
} gpus[] = {{"/dev/nvidiactl", UCS_MEMORY_TYPE_CUDA, "modprobe nvidia-peermem"},
            {"/dev/kfd", UCS_MEMORY_TYPE_ROCM,
             "use a kernel and a NIC driver that register dma-buf (Linux 5.12 "
             "or later)"}};

static int host_has_gpu(unsigned index)
{
    return access(gpus[index].node, F_OK) == 0;
}

void host_check_gpus(const char *device, const uct_md_attr_t *attr)
{
    unsigned i;

    for (i = 0; i < ucs_static_array_size(gpus); ++i) {
        if (host_has_gpu(i) && !(attr->cap.flags & UCT_MD_FLAG_REG_DMABUF) &&
            !(attr->cap.reg_mem_types & UCS_BIT(gpus[i].memory_type))) {
            finding_add(FINDING_WARNING, "gpu-memory",
                        "%s cannot reach %s memory, so UCX copies it through "
                        "the host's",
                        device, ucs_memory_type_names[gpus[i].memory_type]);
            finding_remedy("%s", gpus[i].remedy);
        }
    }
}

static void host_report_memlock(void)
{
    size_t limit = uct_monarch_memlock_limit();

    if (limit == SIZE_MAX) {
        report_text("locked_memory", "unlimited");
        return;
    }

    report_text("locked_memory", "%zu KiB", limit >> 10);
    finding_add(FINDING_WARNING, "locked-memory",
                "a process may lock only %zu KiB, which must hold the "
                "plugin's buffers and all memory that the program registers",
                limit >> 10);
    finding_remedy("ulimit -l unlimited (allow it with '* - memlock unlimited' "
                   "in /etc/security/limits.conf, LimitMEMLOCK=infinity in "
                   "systemd, or --ulimit memlock=-1 in Docker)");
}

/* Bits of uct_monarch_stock_t. */
static unsigned host_excluded;

static void host_report_settings(void)
{
    char **variable;

    report_open("environment", REPORT_LIST);
    for (variable = environ; *variable != NULL; ++variable) {
        if (!strncmp(*variable, UCS_DEFAULT_ENV_PREFIX,
                     strlen(UCS_DEFAULT_ENV_PREFIX))) {
            report_text(NULL, "%s", *variable);
        }
    }

    report_close();
}

void host_lift_exclusions(void)
{
    uct_monarch_stock_t stock;

    for (stock = UCT_MONARCH_STOCK_RC_VERBS; stock <= UCT_MONARCH_STOCK_SRD;
         ++stock) {
        host_excluded |= uct_monarch_is_excluded(stock) << stock;
    }

    setenv("UCX_TLS", INFO_NAME, 1);
}

void host_restore_exclusions(void)
{
    const assignment_t *tls = assignment_find("UCX_TLS");

    setenv("UCX_TLS", (tls != NULL) ? tls->value : "all", 1);
}

void host_check_exclusion(const char *path)
{
    if (host_excluded & UCS_BIT(transport_stock(path))) {
        host_excluded &= ~UCS_BIT(transport_stock(path));
        finding_add(FINDING_WARNING, "not-selected",
                    "the list after the '^' in UCX_TLS keeps %s out", path);
        finding_remedy("export UCX_TLS=" INFO_NAME);
    }
}

void host_report(void)
{
    struct utsname system;
    unsigned i;

    report_open("host", REPORT_OBJECT);
    if (uname(&system) == 0) {
        report_text("kernel", "%s %s %s", system.sysname, system.release,
                    system.machine);
    }

    host_report_memlock();
    report_open("gpus", REPORT_WORDS);
    for (i = 0; i < ucs_static_array_size(gpus); ++i) {
        if (host_has_gpu(i)) {
            report_text(NULL, "%s", ucs_memory_type_names[gpus[i].memory_type]);
        }
    }

    report_close();
    host_report_settings();
    report_close();
}
