/* SPDX-License-Identifier: BSD-3-Clause */

#include "model.h"
#include "port.h"
#include "uverbs.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_SIZE 128

/* The first errno value of a run of the functions below. */
static int first_error;

static void check(bool succeeded)
{
    if (!succeeded && (first_error == 0)) {
        first_error = errno;
    }
}

/* Makes the directories above the path too. */
static void make_path(char *path, const char *directory, const char *name)
{
    snprintf(path, PATH_MAX, "%s/sys/%s/%s", fabric->directory, directory,
             name);
    for (char *slash = path + strlen(fabric->directory);
         (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        check((mkdir(path, 0755) == 0) || (errno == EEXIST));
        *slash = '/';
    }
}

/* A reader sees the old line or the new one, never a part. */
static void __attribute__((format(printf, 3, 4)))
put(const char *directory, const char *name, const char *format, ...)
{
    char path[PATH_MAX], draft[PATH_MAX], line[NAME_SIZE], old[NAME_SIZE];
    va_list arguments;
    ssize_t length;
    bool is_same;
    int fd;

    va_start(arguments, format);
    length = vsnprintf(line, sizeof(line) - 1, format, arguments);
    va_end(arguments);
    line[length++] = '\n';

    snprintf(path, sizeof(path), "%s/sys/%s/%s", fabric->directory, directory,
             name);
    fd = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        make_path(path, directory, name);
    } else {
        is_same = (read(fd, old, sizeof(old)) == length) &&
                  !memcmp(old, line, length);
        close(fd);
        if (is_same) {
            return;
        }
    }

    snprintf(draft, sizeof(draft), "%s/draft", fabric->directory);
    fd = openat(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                0644);
    check((fd >= 0) && (write(fd, line, length) == length) &&
          (rename(draft, path) == 0));
    if (fd >= 0) {
        close(fd);
    }
}

/* Groups of four digits, with colons between them. */
static void put_groups(const char *directory, const char *name,
                       const void *bytes, unsigned count)
{
    const uint8_t *byte = bytes;
    char line[NAME_SIZE], *end = line;

    for (unsigned i = 0; i < count; i += 2) {
        end += sprintf(end, ":%02x%02x", byte[i], byte[i + 1]);
    }
    put(directory, name, "%s", line + 1);
}

static void link_to(const char *directory, const char *name, const char *target)
{
    char path[PATH_MAX], full_target[PATH_MAX];

    make_path(path, directory, name);
    snprintf(full_target, sizeof(full_target), "%s/sys/%s", fabric->directory,
             target);
    check((symlink(full_target, path) == 0) || (errno == EEXIST));
}

/*
 * A GID names no network interface: the host's routes say nothing of the
 * fabric.
 */
static void put_port(unsigned device, const char *directory)
{
    const config_t *config = &fabric->options.device[device];
    char name[NAME_SIZE];
    union ibv_gid gid;

    /* As NVIDIA's own driver has it: empty unless an administrator sets it. */
    if (config->tclass != 0) {
        put(directory, "tc/1/traffic_class", "Global tclass=%lu",
            config->tclass);
    } else {
        put(directory, "tc/1/traffic_class", "%s", "");
    }

    for (unsigned i = 0; i < MAX_LIST_LENGTH; ++i) {
        gid_kind_t kind = port_gid(device, i, &gid);

        sprintf(name, "ports/1/gid_attrs/types/%u", i);
        put(directory, name, gid_is_v2(kind) ? "RoCE v2" : "IB/RoCE v1");
        sprintf(name, "ports/1/gids/%u", i);
        put_groups(directory, name, &gid, sizeof(gid));
        sprintf(name, "ports/1/pkeys/%u", i);
        put(directory, name, "0x%04lx", config->pkeys[i]);
    }
}

bool sysfs_write(unsigned device)
{
    bool is_native = (fabric->options.device[device].vendor == VENDOR_NATIVE);
    const char *const drivers[] = {model->name, "hfi1", "vmw_pvrdma"};
    uint64_t guid               = htobe64(port_guid(device));
    char name[32], pci[64], ib[NAME_SIZE], verbs[NAME_SIZE];

    snprintf(name, sizeof(name), "%s_%u", model->name, device);
    sprintf(pci, "devices/pci0000:%02x/0000:%02x:00.0", 0x10 + device,
            0x10 + device);
    sprintf(ib, "%s/infiniband/%s", pci, name);
    sprintf(verbs, "class/infiniband_verbs/uverbs%u", device);
    first_error = 0;

    /* The alias picks the provider, so it stays that of the real vendor. */
    put(pci, "modalias", "pci:v%08Xd%08Xsv%08Xsd00000001bc02sc07i00",
        model->pci_vendor, model->pci_device, model->pci_vendor);
    put(pci, "vendor", "0x%04x", is_native ? model->pci_vendor : OTHER_VENDOR);
    put(pci, "device", "0x%04x", model->pci_device);
    put(pci, "uevent", "DRIVER=%s",
        drivers[fabric->options.device[device].driver]);
    put(pci, "numa_node", "0");
    put(pci, "current_link_width", "16");
    put(pci, "current_link_speed", "32.0 GT/s PCIe");

    put(ib, "node_type", "%s", model->node_type);
    put_groups(ib, "node_guid", &guid, sizeof(guid));
    put_port(device, ib);
    link_to(ib, "device", pci);
    link_to("class/infiniband", name, ib);

    put("class/infiniband_verbs", "abi_version", "%d",
        IB_USER_VERBS_ABI_VERSION);
    put(verbs, "ibdev", "%s", name);
    put(verbs, "dev", "%d:%u", UVERBS_MAJOR, UVERBS_FIRST_MINOR + device);
    put(verbs, "abi_version", "%u", model->abi_version);
    link_to(verbs, "device", pci);

    if (first_error != 0) {
        fprintf(stderr, "nicsim: cannot write under %s: %s\n",
                fabric->directory, strerror(first_error));
    }
    return first_error == 0;
}
