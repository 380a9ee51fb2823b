/* SPDX-License-Identifier: BSD-3-Clause */

/* The settings that are in effect, and the names that set nothing. */

#include "assignments.h"
#include "info.h"
#include "ucx/number.h"

#include <ucs/algorithm/string_distance.h>
#include <ucs/datastruct/string_set.h>

#include <ctype.h>

#define SETTINGS_PREFIX UCS_DEFAULT_ENV_PREFIX "MONARCH_"
#define SETTINGS_TEXT   256

/* Letters that a slip of the hand gets wrong. */
#define SETTINGS_SLIP 2

/* A nested table's settings go by its prefix, and by those around it. */
typedef struct settings_scope {
    const struct settings_scope *outer;
    const char *prefix;
} settings_scope_t;

/* UCP, the plugin, its memory domain, or one of its transports. */
typedef struct {
    const ucs_config_global_list_entry_t *entry;
    char name[UCT_TL_NAME_MAX];
    uct_monarch_stock_t stock;
    int is_here;
    int inherits;
    void *defaults;
} settings_owner_t;

typedef struct {
    ucs_list_link_t list;
    const assignment_t *assignment;
    char standard[SETTINGS_TEXT];
    ucs_string_buffer_t owners;
} settings_change_t;

static UCS_LIST_HEAD(settings_changes);
static ucs_string_set_t settings_names;

static const assignment_t *settings_find(const char *prefix, const char *name)
{
    char variable[SETTINGS_TEXT];

    ucs_snprintf_safe(variable, sizeof(variable), UCS_DEFAULT_ENV_PREFIX "%s%s",
                      prefix, name);
    return assignment_find(variable);
}

/* Learns the names of a setting, and returns the outermost that is set. */
static const assignment_t *
settings_find_own(const settings_scope_t *scope, const char *name)
{
    const assignment_t *found = NULL;

    for (; scope != NULL; scope = scope->outer) {
        ucs_string_set_addf(&settings_names, UCS_DEFAULT_ENV_PREFIX "%s%s",
                            scope->prefix, name);
        found = settings_find(scope->prefix, name) ?: found;
    }

    return found;
}

/* The plugin has judged stock's values, and has logged those it ignores. */
static const assignment_t *
settings_find_inherited(const settings_owner_t *owner, const char *name)
{
    const uct_monarch_stock_setting_t *setting = uct_monarch_stock_settings;
    const assignment_t *found                  = NULL;
    char refusal[SETTINGS_TEXT];
    uct_monarch_level_t level;
    const char *prefix;

    while ((setting->name != NULL) && (strcmp(setting->name, name) != 0)) {
        ++setting;
    }

    for (level = 0; level < UCT_MONARCH_LEVEL_OWN; ++level) {
        prefix = uct_monarch_stock_prefix(owner->stock, level);
        if ((prefix != NULL) && (setting->owners & UCS_BIT(owner->stock)) &&
            (setting->levels & UCS_BIT(level))) {
            found = settings_find(prefix, name) ?: found;
        }
    }

    if ((found == NULL) ||
        uct_monarch_stock_is_neutral(setting, found->value)) {
        return NULL;
    }

    ucs_snprintf_safe(refusal, sizeof(refusal),
                      "monarch ignores %s=", found->name);
    return (log_find(refusal) == NULL) ? found : NULL;
}

static void settings_note(const settings_owner_t *owner,
                          const assignment_t *assignment, const char *standard)
{
    settings_change_t *change;

    ucs_list_for_each(change, &settings_changes, list) {
        if (change->assignment == assignment) {
            if (!strstr(ucs_string_buffer_cstr(&change->owners), owner->name)) {
                ucs_string_buffer_appendf(&change->owners, " %s", owner->name);
            }

            return;
        }
    }

    change             = or_exit(malloc(sizeof(*change)));
    change->assignment = assignment;
    ucs_strncpy_safe(change->standard, standard, sizeof(change->standard));
    ucs_string_buffer_init(&change->owners);
    ucs_string_buffer_appendf(&change->owners, "%s", owner->name);
    ucs_list_add_tail(&settings_changes, &change->list);
}

/* A value has many spellings, so compare what UCS makes of it. */
static void settings_compare(const settings_owner_t *owner,
                             const ucs_config_field_t *field, size_t offset,
                             const assignment_t *assignment)
{
    const ucs_config_parser_t *parser = &field->parser;
    void *parsed                      = or_exit(calloc(1, owner->entry->size));
    char standard[SETTINGS_TEXT] = "", value[SETTINGS_TEXT] = "";

    if (parser->read(assignment->value, parsed, parser->arg) == 1) {
        parser->write(value, sizeof(value) - 1, parsed, parser->arg);
        parser->release(parsed, parser->arg);
        parser->write(standard, sizeof(standard) - 1,
                      UCS_PTR_BYTE_OFFSET(owner->defaults, offset),
                      parser->arg);
        if (strcmp(value, standard) != 0) {
            settings_note(owner, assignment, standard);
        }
    }

    free(parsed);
}

static void settings_walk(const settings_owner_t *owner,
                          const ucs_config_field_t *field,
                          const settings_scope_t *scope, size_t offset)
{
    const assignment_t *found;

    for (; field->name != NULL; ++field) {
        if (uct_monarch_is_nested(field)) {
            settings_walk(owner, field->parser.arg,
                          &(settings_scope_t){scope, field->name},
                          offset + field->offset);
            continue;
        }

        found = settings_find_own(scope, field->name);
        if (owner->inherits &&
            ((found == NULL) || !strstr(found->name, SETTINGS_PREFIX))) {
            found = settings_find_inherited(owner, field->name) ?: found;
        }

        if ((found != NULL) && owner->is_here &&
            (field->offset != UCS_CONFIG_DEPRECATED_FIELD_OFFSET)) {
            settings_compare(owner, field, offset + field->offset, found);
        }
    }
}

static void
settings_visit(const info_t *info, const ucs_config_global_list_entry_t *entry)
{
    const settings_scope_t scope  = {NULL, entry->prefix ?: ""};
    const settings_scope_t plugin = {&scope, "MONARCH_"};
    settings_owner_t owner        = {.entry = entry};
    const assignment_t *inherit;

    /* "monarch_x transport" is monarch_x. */
    ucs_strncpy_safe(owner.name, entry->name, strcspn(entry->name, " ") + 1);
    owner.stock   = transport_stock(owner.name);
    owner.is_here = (owner.stock == UCT_MONARCH_STOCK_MD) ||
                    (info->transports & UCS_BIT(owner.stock));
    if (entry->prefix != NULL) {
        inherit        = settings_find_own(&plugin, "INHERIT");
        owner.inherits = 1;
        if (inherit != NULL) {
            ucs_config_sscanf_bool(inherit->value, &owner.inherits, NULL);
        }
    }

    owner.defaults = or_exit(calloc(1, entry->size));
    if (ucs_config_parser_set_default_values(owner.defaults, entry->table) ==
        UCS_OK) {
        settings_walk(&owner, entry->table, &scope, 0);
        ucs_config_parser_release_opts(owner.defaults, entry->table);
    }

    free(owner.defaults);
}

/* What follows the prefixes of UCX, the plugin and a transport. */
static const char *settings_suffix(const char *name)
{
    const char *plugin = strstr(name, "MONARCH_");

    if (plugin == NULL) {
        return name + strcspn(name, "_") + (strchr(name, '_') != NULL);
    }

    name = plugin + strlen("MONARCH_");
    return ((name[0] != '\0') && (name[1] == '_')) ? (name + 2) : name;
}

/* The right setting under a wrong prefix is likelier than a slip. */
static const char *settings_guess(const char *name)
{
    size_t distance, least   = SIZE_MAX;
    const char *known, *best = NULL;

    kh_foreach_key(&settings_names, known,
                   {
                       distance = ucs_string_distance(name, known);
                       if (strcmp(settings_suffix(name),
                                  settings_suffix(known)) != 0) {
                           distance = (distance <= 2 * SETTINGS_SLIP) ?
                                              (distance + SETTINGS_TEXT) :
                                              SIZE_MAX;
                       }

                       if (distance < least) {
                           least = distance;
                           best  = known;
                       }
                   })

            return best;
}

/* Other programs may have variables with "monarch" in their names. */
static int settings_is_meant_for_us(const char *name)
{
    char text[SETTINGS_TEXT];

    ucs_snprintf_safe(text, sizeof(text), UCS_DEFAULT_ENV_PREFIX "%s", name);
    if (!strncmp(name, "MONARCH_", strlen("MONARCH_"))) {
        return ucs_string_set_contains(&settings_names, text);
    }

    ucs_strncpy_safe(text, name, sizeof(SETTINGS_PREFIX));
    return (ucs_string_distance(text, SETTINGS_PREFIX) <= SETTINGS_SLIP) ||
           ((strstr(name, UCS_DEFAULT_ENV_PREFIX) == name) &&
            (strstr(name, "MONARCH") != NULL));
}

static void settings_check_name(const assignment_t *assignment)
{
    char name[SETTINGS_TEXT], *c;
    const char *meant;

    ucs_strncpy_safe(name, assignment->name, sizeof(name));
    for (c = name; *c != '\0'; ++c) {
        *c = toupper((unsigned char)*c);
    }

    if (ucs_string_set_contains(&settings_names, assignment->name) ||
        !settings_is_meant_for_us(name)) {
        return;
    }

    meant = settings_guess(name);
    finding_add(FINDING_WARNING, "unknown-setting",
                "%s (%s) is no setting, and has no effect", assignment->name,
                assignment->source);
    if (meant != NULL) {
        finding_remedy("rename it to %s, if that is meant", meant);
    } else {
        finding_remedy("unset it; 'ucx_info -c | grep MONARCH' lists the "
                       "settings");
    }
}

static void settings_report_change(settings_change_t *change)
{
    char *owners = strdupa(ucs_string_buffer_cstr(&change->owners));

    report_open(NULL, REPORT_OBJECT);
    report_text("name", "%s", change->assignment->name);
    report_text("value", "%s", change->assignment->value);
    report_text("default", "%s", change->standard);
    report_text("source", "%s", change->assignment->source);
    report_open("applies_to", REPORT_WORDS);
    while (owners != NULL) {
        report_text(NULL, "%s", strsep(&owners, " "));
    }

    report_close();
    report_close();
}

void settings_report(const info_t *info)
{
    const ucs_config_global_list_entry_t *entry;
    const assignment_t *assignment;
    settings_change_t *change;

    ucs_list_for_each(entry, &ucs_config_global_list, list) {
        if (!strcmp(entry->name, "UCP context") ||
            !strncmp(entry->name, INFO_NAME, strlen(INFO_NAME))) {
            settings_visit(info, entry);
        }
    }

    report_open("settings", REPORT_LIST);
    ucs_list_for_each(change, &settings_changes, list) {
        settings_report_change(change);
    }

    report_close();
    ucs_list_for_each(assignment, &assignments, list) {
        settings_check_name(assignment);
    }
}
