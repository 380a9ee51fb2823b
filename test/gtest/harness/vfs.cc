/* SPDX-License-Identifier: BSD-3-Clause */

#include "vfs.h"

#include <ucs/vfs/base/vfs_obj.h>

std::string vfs_path(const entity &side)
{
    std::string path =
            format("/uct/worker/%p/iface/%p", side.worker, side.iface);

    /* An iface makes its files when its directory is looked at */
    CHECK(vfs_exists(path));
    return path;
}

std::string vfs_path(const endpoint &ep)
{
    return vfs_path(ep.owner) + format("/ep/%p", ep.handle);
}

bool vfs_exists(const std::string &path)
{
    ucs_vfs_path_info_t info;

    return ucs_vfs_path_get_info(path.c_str(), &info) == UCS_OK;
}

std::string vfs_read(const std::string &path)
{
    note context(path);
    char text[256];
    ucs_string_buffer_t strb;

    ucs_string_buffer_init_fixed(&strb, text, sizeof(text));
    CHECK_OK(ucs_vfs_path_read_file(path.c_str(), &strb));
    return split(ucs_string_buffer_cstr(&strb), '\n').at(0);
}
