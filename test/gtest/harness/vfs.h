/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading UCX's virtual file system, which needs no mount for that. */

#ifndef MONARCH_TEST_VFS_H_
#define MONARCH_TEST_VFS_H_

#include "entity.h"

std::string vfs_path(const entity &side);
std::string vfs_path(const endpoint &ep);
bool vfs_exists(const std::string &path);

/* Without the newline. */
std::string vfs_read(const std::string &path);

template <typename Object>
std::string vfs_text(const Object &object, const char *file)
{
    return vfs_read(vfs_path(object) + "/" + file);
}

template <typename Object>
int64_t vfs_number(const Object &object, const char *file)
{
    return std::stoll(vfs_text(object, file));
}

#endif
