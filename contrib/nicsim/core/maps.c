/* SPDX-License-Identifier: BSD-3-Clause */

#include "maps.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* START-END PERMISSIONS OFFSET DEVICE INODE */
static mapping_t parse(char *line)
{
    mapping_t mapping;

    mapping.start       = strtoul(line, &line, 16);
    mapping.end         = strtoul(line + 1, &line, 16);
    mapping.is_readable = (line[1] == 'r');
    mapping.is_writable = (line[2] == 'w');
    mapping.is_shared   = (line[4] == 's');
    mapping.offset      = strtoul(line + 5, &line, 16);
    mapping.inode       = strtoul(strchrnul(line + 1, ' '), NULL, 10);
    return mapping;
}

void maps_visit(mapping_visitor_t *visit, void *argument)
{
    int fd = openat(AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    char buffer[4096], line[128] = "";
    bool goes_on = true;
    size_t used  = 0;
    ssize_t count;

    while (goes_on && ((count = read(fd, buffer, sizeof(buffer))) > 0)) {
        for (ssize_t i = 0; goes_on && (i < count); ++i) {
            mapping_t mapping;

            if (buffer[i] != '\n') {
                line[used] = buffer[i];
                used += (used < sizeof(line) - 1);
                continue;
            }

            line[used] = '\0';
            used       = 0;
            mapping    = parse(line);
            goes_on    = visit(&mapping, argument);
        }
    }
    close(fd);
}
