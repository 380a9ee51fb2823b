/* SPDX-License-Identifier: BSD-3-Clause */

/* The RDMA devices: those that the kernel has, and what keeps one from use. */

#include "device/port.h"
#include "info.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

/* libibverbs exports these, but declares them only to its providers. */
const char *ibv_get_sysfs_path(void);
int ibv_read_sysfs_file(const char *directory, const char *file, char *text,
                        size_t size);

#define DEVICES_PASS_IN "in a container, add --device=" UCT_MONARCH_DEVICE_NODES

/* Whether the user's choice is this device, or one of its ports. */
static int devices_is_wanted(const info_t *info, const char *name)
{
    return (info->only == NULL) ||
           ((strcspn(info->only, ":") == strlen(name)) &&
            !strncmp(info->only, name, strlen(name)));
}

static void devices_report_position(const uct_monarch_device_t *device)
{
    char text[UCS_SYS_BDF_NAME_MAX];

    if (device->sys_dev != UCS_SYS_DEVICE_ID_UNKNOWN) {
        report_text("pci", "%s",
                    ucs_topo_sys_device_bdf_name(device->sys_dev, text,
                                                 sizeof(text)));
    }

    /* It is -1 on a machine with one node. */
    if ((ibv_read_sysfs_file(device->context->device->ibdev_path,
                             "device/numa_node", text, sizeof(text)) > 0) &&
        (text[0] != '-')) {
        report_number("numa_node", strtol(text, NULL, 10));
    }
}

static void devices_report_memory(const char *name, uct_md_h md)
{
    uct_md_attr_t attr;
    unsigned type;

    if (uct_md_query(md, &attr) != UCS_OK) {
        return;
    }

    report_open("registers", REPORT_WORDS);
    ucs_for_each_bit(type, attr.cap.reg_mem_types) {
        report_text(NULL, "%s", ucs_memory_type_names[type]);
    }

    if (attr.cap.flags & UCT_MD_FLAG_REG_DMABUF) {
        report_text(NULL, "dma-buf");
    }

    report_close();
    host_check_gpus(name, &attr);
}

static void devices_refuse(const char *name, ucs_status_t status)
{
    finding_add(FINDING_ERROR, "device-failed", "%s does not open: %s", name,
                log_cause(ucs_status_string(status)));
    finding_remedy("correct a setting that this names; else see "
                   "'ibv_devinfo -d %s' and dmesg",
                   name);
}

ucs_status_t
devices_open_md(uct_component_h component, const char *name, uct_md_h *md_p)
{
    uct_md_config_t *config;
    ucs_status_t status = uct_md_config_read(component, NULL, NULL, &config);

    if (status == UCS_OK) {
        status = uct_md_open(component, name, config, md_p);
        uct_config_release(config);
    }

    if (status != UCS_OK) {
        *md_p = NULL;
    }

    return status;
}

/* Returns the number of its ports that are wanted. */
static unsigned devices_report_open(info_t *info, uct_monarch_device_t *device)
{
    char port[UCT_DEVICE_NAME_MAX];
    unsigned num, count = 0;
    uct_md_h md = NULL;
    ucs_status_t status;

    report_text("id", "vendor 0x%x, part %u", device->attr.vendor_id,
                device->attr.vendor_part_id);
    report_text("firmware", "%s", device->attr.fw_ver);
    devices_report_position(device);
    if (info->component != NULL) {
        log_forget();
        status = devices_open_md(info->component, device->name, &md);
        if (status != UCS_OK) {
            devices_refuse(device->name, status);
        }
    }

    if (md != NULL) {
        devices_report_memory(device->name, md);
    }

    report_open("ports", REPORT_LIST);
    for (num = 1; num <= device->attr.phys_port_cnt; ++num) {
        uct_monarch_port_name(device, num, port);
        if ((info->only == NULL) || !strcmp(info->only, device->name) ||
            !strcmp(info->only, port)) {
            port_report(info, device, num, md);
            ++count;
        }
    }

    report_close();
    if (md != NULL) {
        uct_md_close(md);
    }

    return count;
}

/* Returns whether there is one. */
static int devices_check_obstacle(const struct ibv_device *verbs)
{
    switch (uct_monarch_device_obstacle(verbs)) {
    case UCT_MONARCH_OBSTACLE_NONE:
        return 0;
    case UCT_MONARCH_OBSTACLE_IWARP:
        finding_add(FINDING_ERROR, "iwarp",
                    "%s speaks iWARP, which monarch does not", verbs->name);
        finding_remedy("switch the NIC to RoCE, if it has that: devlink dev "
                       "param set pci/ADDRESS name enable_roce value true "
                       "cmode runtime");
        break;
    case UCT_MONARCH_OBSTACLE_SMI:
        report_text("use", "management only");
        break;
    case UCT_MONARCH_OBSTACLE_NAME:
        finding_add(FINDING_ERROR, "device-name",
                    "the name %s is longer than the %d characters that UCX "
                    "allows",
                    verbs->name, UCT_MD_NAME_MAX - 1);
        finding_remedy("rdma dev set %s name SHORTER", verbs->name);
        break;
    case UCT_MONARCH_OBSTACLE_ACCESS:
        finding_add(FINDING_ERROR, "device-access",
                    "this user may not read and write " UCT_MONARCH_DEVICE_NODES
                    "/%s, of %s",
                    verbs->dev_name, verbs->name);
        finding_remedy("chmod a+rw " UCT_MONARCH_DEVICE_NODES
                       "/%s; " DEVICES_PASS_IN,
                       verbs->dev_name);
        break;
    }

    return 1;
}

/* Returns 0 if it has no port that is wanted. */
static int devices_report_one(info_t *info, const struct ibv_device *verbs)
{
    uct_monarch_device_t device;
    ucs_status_t status;
    int is_found = 1;

    report_open(NULL, REPORT_OBJECT);
    report_text("name", "%s", verbs->name);
    if (!devices_check_obstacle(verbs)) {
        log_forget();
        status = uct_monarch_device_open(&device, verbs->name);
        if (status == UCS_OK) {
            is_found = (devices_report_open(info, &device) > 0);
            uct_monarch_device_close(&device);
        } else {
            devices_refuse(verbs->name, status);
        }
    }

    report_close();
    return is_found;
}

/* Returns whether `pattern`, which is relative to sysfs, matches anything. */
static int devices_glob(const char *pattern, glob_t *matches)
{
    char path[PATH_MAX];

    ucs_snprintf_safe(path, sizeof(path), "%s/%s", ibv_get_sysfs_path(),
                      pattern);
    return glob(path, 0, NULL, matches) == 0;
}

/* Returns whether the kernel has made a character device for it. */
static int devices_find_node(const char *name, char node[PATH_MAX])
{
    char owner[IBV_SYSFS_NAME_MAX];
    glob_t nodes;
    size_t i;

    *node = '\0';
    if (!devices_glob("class/infiniband_verbs/uverbs*", &nodes)) {
        return 0;
    }

    for (i = 0; i < nodes.gl_pathc; ++i) {
        if ((ibv_read_sysfs_file(nodes.gl_pathv[i], "ibdev", owner,
                                 sizeof(owner)) > 0) &&
            !strcmp(owner, name)) {
            ucs_snprintf_safe(node, PATH_MAX, UCT_MONARCH_DEVICE_NODES "%s",
                              strrchr(nodes.gl_pathv[i], '/'));
        }
    }

    globfree(&nodes);
    return *node != '\0';
}

static void devices_explain_hidden(const char *name)
{
    char node[PATH_MAX];

    if (!devices_find_node(name, node)) {
        finding_add(FINDING_ERROR, "no-uverbs",
                    "the kernel does not offer %s to programs", name);
        finding_remedy("modprobe ib_uverbs");
    } else if (access(node, F_OK) != 0) {
        finding_add(FINDING_ERROR, "no-device-node",
                    "%s, of %s, does not exist", node, name);
        finding_remedy("udevadm trigger; " DEVICES_PASS_IN);
    } else {
        finding_add(FINDING_ERROR, "no-provider",
                    "libibverbs has no provider for %s", name);
        finding_remedy("install it: ibverbs-providers on Debian, libibverbs "
                       "on Red Hat, or the vendor's own");
    }
}

/* Returns how many devices the kernel has and libibverbs does not list. */
static unsigned
devices_check_hidden(const info_t *info, struct ibv_device **listed, int total)
{
    unsigned count = 0;
    const char *name;
    glob_t known;
    size_t i;
    int j;

    if (!devices_glob("class/infiniband/*", &known)) {
        return 0;
    }

    for (i = 0; i < known.gl_pathc; ++i) {
        name = strrchr(known.gl_pathv[i], '/') + 1;
        for (j = 0; (j < total) && (strcmp(listed[j]->name, name) != 0); ++j) {
        }

        if ((j == total) && devices_is_wanted(info, name)) {
            devices_explain_hidden(name);
            ++count;
        }
    }

    globfree(&known);
    return count;
}

void devices_report(info_t *info)
{
    int i, total = 0;
    struct ibv_device **listed = ibv_get_device_list(&total);
    unsigned count             = devices_check_hidden(info, listed, total);

    report_open("devices", REPORT_LIST);
    for (i = 0; i < total; ++i) {
        if (devices_is_wanted(info, listed[i]->name)) {
            count += devices_report_one(info, listed[i]);
        }
    }

    report_close();
    if (listed != NULL) {
        ibv_free_device_list(listed);
    }

    if ((count == 0) && (info->only != NULL)) {
        finding_add(FINDING_ERROR, "no-device",
                    "no RDMA device or port is called '%s'", info->only);
        finding_remedy("monarch_info lists them all");
    } else if (count == 0) {
        finding_add(FINDING_ERROR, "no-device", "there is no RDMA device");
        finding_remedy("load the NIC's RDMA driver, as in 'modprobe mlx5_ib'; "
                       "or make a software device: rdma link add rxe0 type rxe "
                       "netdev INTERFACE");
    }
}
