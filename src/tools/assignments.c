/* SPDX-License-Identifier: BSD-3-Clause */

#include "assignments.h"
#include "finding.h"

#include <ucs/config/ini.h>

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

UCS_LIST_HEAD(assignments);

const assignment_t *assignment_find(const char *name)
{
    const assignment_t *assignment;

    ucs_list_for_each(assignment, &assignments, list) {
        if (!strcmp(assignment->name, name)) {
            return assignment;
        }
    }

    return NULL;
}

static void
assignment_add(const char *name, const char *value, const char *source)
{
    assignment_t *assignment;

    if (assignment_find(name) == NULL) {
        assignment         = or_exit(malloc(sizeof(*assignment)));
        assignment->name   = or_exit(strdup(name));
        assignment->value  = or_exit(strdup(value));
        assignment->source = or_exit(strdup(source));
        ucs_list_add_tail(&assignments, &assignment->list);
    }
}

/* UCS alone knows which sections of a file apply to this host, so ask it. */
static int assignments_on_line(void *path, const char *section,
                               const char *name, const char *value)
{
    const size_t prefix        = strlen(UCS_DEFAULT_ENV_PREFIX);
    ucs_config_field_t table[] = {{NULL, "\n", "", 0, UCS_CONFIG_TYPE_STRING},
                                  {0}};
    ucs_config_global_list_entry_t entry = {
            .name = name, .table = table, .size = sizeof(char *)};
    char *taken = NULL;

    if (strncmp(name, UCS_DEFAULT_ENV_PREFIX, prefix) != 0) {
        assignment_add(name, value, path);
        return 1;
    }

    table[0].name = name + prefix;
    if (ucs_config_parser_fill_opts(&taken, &entry, UCS_DEFAULT_ENV_PREFIX,
                                    1) == UCS_OK) {
        if (!strcmp(taken, value)) {
            assignment_add(name, value, path);
        }

        ucs_config_parser_release_opts(&taken, table);
    }

    return 1;
}

static void assignments_read_file(const char *directory, const char *below)
{
    char path[PATH_MAX], real[PATH_MAX];

    if (directory != NULL) {
        ucs_snprintf_safe(path, sizeof(path), "%s%s/ucx.conf", directory,
                          below);
        if (realpath(path, real) != NULL) {
            ini_parse(real, assignments_on_line, real);
        }
    }
}

/* Each place overrides those after it. */
void assignments_read(void)
{
    char **variable, *name, *value;
    Dl_info library;

    for (variable = environ; *variable != NULL; ++variable) {
        value = or_exit(strdup(*variable));
        name  = strsep(&value, "=");
        if (value != NULL) {
            assignment_add(name, value, "environment");
        }

        free(name);
    }

    assignments_read_file(".", "");
    assignments_read_file(getenv("UCX_CONFIG_DIR"), "");
    assignments_read_file(getenv("HOME"), "");
    if (dladdr(ucs_status_string(UCS_OK), &library)) {
        assignments_read_file(dirname(strdupa(library.dli_fname)),
                              "/../etc/ucx");
    }

    assignments_read_file("/etc/ucx", "");
}
