/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/origin.h"

#include <ctype.h>
#include <endian.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

uct_monarch_origin_t uct_monarch_origin_here(void)
{
    uct_monarch_origin_t origin = {.pid = htole32(getpid())};
    struct utsname system       = {0};

    uname(&system);
    system.nodename[sizeof(origin.host) - 1] = '\0';
    memcpy(origin.host, system.nodename, strcspn(system.nodename, "."));
    return origin;
}

void uct_monarch_origin_take(uct_monarch_origin_t *origin,
                             const uct_monarch_origin_t *sent)
{
    char *c;

    *origin                                = *sent;
    origin->host[sizeof(origin->host) - 1] = '\0';
    for (c = origin->host; *c != '\0'; ++c) {
        if (!(isascii(*c) && isalnum(*c)) && (*c != '-') && (*c != '_')) {
            *c = '?';
        }
    }
}
