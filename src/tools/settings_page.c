/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Prints the tables of docs/settings.md, from the config tables of the plugin
 * that UCX loads. contrib/settings-page runs it.
 */

#include "ucx/util.h"

#include <stdio.h>

#define PREFIX       "MONARCH_"
#define MAX_OWNERS   8
#define MAX_SETTINGS 256
#define MAX_VALUE    64

/* An owner is a transport, the memory domain, or the plugin. */
typedef struct {
    const ucs_config_field_t *field;
    unsigned owners;
    char defaults[MAX_OWNERS][MAX_VALUE];
} setting_t;

static char owners[MAX_OWNERS][MAX_VALUE];
static unsigned num_owners;
static setting_t settings[MAX_SETTINGS];
static unsigned num_settings;

/* Each owner has a copy of a field, with the same help text. */
static int is_same(const ucs_config_field_t *a, const ucs_config_field_t *b)
{
    return !strcmp(a->name, b->name) && (a->doc != NULL) && (b->doc != NULL) &&
           !strcmp(a->doc, b->doc);
}

static setting_t *find_setting(const ucs_config_field_t *field)
{
    unsigned i;

    for (i = 0; i < num_settings; ++i) {
        if (is_same(settings[i].field, field)) {
            return &settings[i];
        }
    }

    if (num_settings == MAX_SETTINGS) {
        abort();
    }

    settings[num_settings].field = field;
    return &settings[num_settings++];
}

/* A nested table's default is a list of NAME=VALUE, joined by semicolons. */
static void override_defaults(const char *text, unsigned owner)
{
    char *list = strdupa(text), *value, *name;
    setting_t *setting;

    while ((value = strsep(&list, ";")) != NULL) {
        name = strsep(&value, "=");
        for (setting = settings; setting < settings + num_settings; ++setting) {
            if ((value != NULL) && !strcmp(setting->field->name, name)) {
                ucs_strncpy_safe(setting->defaults[owner], value, MAX_VALUE);
            }
        }
    }
}

static void collect(const ucs_config_field_t *field, unsigned owner)
{
    setting_t *setting;

    for (; field->name != NULL; ++field) {
        if (field->parser.read != ucs_config_sscanf_table) {
            setting = find_setting(field);
            setting->owners |= UCS_BIT(owner);
            ucs_strncpy_safe(setting->defaults[owner], field->dfl_value,
                             MAX_VALUE);
        } else if (!is_same(field->parser.arg, uct_iface_config_table)) {
            collect(field->parser.arg, owner);
            override_defaults(field->dfl_value, owner);
        }
    }
}

static void add_owner(const ucs_config_global_list_entry_t *entry)
{
    char *owner = owners[num_owners];

    if (num_owners == MAX_OWNERS) {
        abort();
    }

    /* "monarch_x transport" is monarch_x; "monarch plugin" is the plugin. */
    if (!strcmp(entry->prefix, PREFIX)) {
        ucs_snprintf_safe(owner, MAX_VALUE, "The%s", strchr(entry->name, ' '));
    } else {
        ucs_strncpy_safe(owner, entry->name, strcspn(entry->name, " ") + 1);
    }

    collect(entry->table, num_owners++);
}

static void print_heading(unsigned mask)
{
    const char *separator = "\n## ";
    unsigned owner;

    ucs_for_each_bit(owner, mask) {
        if (strchr(owners[owner], '_') != NULL) {
            printf("%s`%s`", separator, owners[owner]);
        } else {
            printf("%s%s", separator, owners[owner]);
        }

        separator = ", ";
    }

    puts("\n\n| Name | Default | Meaning |\n|---|---|---|");
}

static void print_defaults(const setting_t *setting)
{
    const char *first = setting->defaults[__builtin_ctz(setting->owners)];
    unsigned owner;

    printf("`%s`", first);
    ucs_for_each_bit(owner, setting->owners) {
        if (strcmp(setting->defaults[owner], first) != 0) {
            printf("; `%s` on `%s`", setting->defaults[owner], owners[owner]);
        }
    }
}

/* In a help text, a line that starts with one space is an item of a list. */
static void print_meaning(const ucs_config_field_t *field)
{
    const char *const *value = field->parser.arg;
    const char *c;

    for (c = field->doc; *c != '\0'; ++c) {
        if (*c == '\n') {
            fputs(((c[1] == ' ') && (c[2] != ' ')) ? "<br>" : " ", stdout);
        } else if ((*c != ' ') || ((c[-1] != ' ') && (c[-1] != '\n'))) {
            printf(strchr("|*<", *c) ? "\\%c" : "%c", *c);
        }
    }

    if ((field->parser.read == ucs_config_sscanf_enum) &&
        (strstr(field->doc, "\n ") == NULL)) {
        for (c = " One of "; *value != NULL; ++value, c = ", ") {
            printf("%s`%s`", c, *value);
        }

        putchar('.');
    }
}

/* One table for each set of owners, in the order of their first settings. */
static void print_tables(void)
{
    setting_t *end = settings + num_settings, *first, *setting;
    unsigned mask;

    for (first = settings; first < end; ++first) {
        mask = first->owners;
        if (mask == 0) {
            continue;
        }

        print_heading(mask);
        for (setting = first; setting < end; ++setting) {
            if (setting->owners == mask) {
                printf("| `%s` | ", setting->field->name);
                print_defaults(setting);
                fputs(" | ", stdout);
                print_meaning(setting->field);
                puts(" |");
                setting->owners = 0;
            }
        }
    }
}

int main(void)
{
    ucs_config_global_list_entry_t *entry;
    uct_component_h *components;
    unsigned count;

    if (uct_query_components(&components, &count) == UCS_OK) {
        uct_release_component_list(components);
    }

    ucs_list_for_each(entry, &ucs_config_global_list, list) {
        if ((entry->prefix != NULL) &&
            !strncmp(entry->prefix, PREFIX, strlen(PREFIX))) {
            add_owner(entry);
        }
    }

    if (num_owners == 0) {
        fputs("settings_page: UCX does not load the plugin\n", stderr);
        return EXIT_FAILURE;
    }

    print_tables();
    return EXIT_SUCCESS;
}
