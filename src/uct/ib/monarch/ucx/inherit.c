/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucx/inherit.h"
#include "ucx/number.h"

#include <ucs/datastruct/string_set.h>

#include <pthread.h>

/* Follows the heir's own structure. */
typedef struct {
    uct_monarch_switches_t switches;
    char *texts[][UCT_MONARCH_LEVELS]; /* by stock's settings; "" if not set */
} uct_monarch_site_config_t;

/* A value that the site has given to one of stock's settings. */
typedef struct {
    const char *prefix;
    const char *name;
    const char *text;
    const ucs_config_field_t *field; /* ours, and where in the config it is */
    size_t offset;
    int is_taken;
    char refusal[UCT_MONARCH_REFUSAL_MAX];
} uct_monarch_value_t;

typedef struct {
    const uct_monarch_heir_t *heir;
    const void *config;
    const uct_monarch_opener_t *opener;
    unsigned count;
    uct_monarch_value_t values[];
} uct_monarch_attempt_t;

/* clang-format off */
ucs_config_field_t uct_monarch_switches_table[] = {
  {"ENABLE", "y",
   "With 'n' the plugin stays out of the process, and UCX works as without it.",
   offsetof(uct_monarch_switches_t, enable), UCS_CONFIG_TYPE_BOOL},

  {"INHERIT", "y",
   "Take the value of a setting from stock's UCX_IB_, UCX_RC_ or UCX_SRD_ variable\n"
   "of the same name, unless the plugin's own is set.",
   offsetof(uct_monarch_switches_t, inherit), UCS_CONFIG_TYPE_BOOL},

  {NULL}
};
/* clang-format on */

static size_t uct_monarch_stock_count(void)
{
    size_t count = 0;

    while (uct_monarch_stock_settings[count].name != NULL) {
        ++count;
    }

    return count;
}

static size_t uct_monarch_site_offset(const uct_monarch_heir_t *heir)
{
    return uct_monarch_align_up(heir->own.size, sizeof(void *));
}

/* Adds the field's place in the table's structure to *offset_p. */
static const ucs_config_field_t *
uct_monarch_find_field(const ucs_config_field_t *field, const char *name,
                       size_t *offset_p)
{
    const ucs_config_field_t *found;

    for (; field->name != NULL; ++field) {
        if (uct_monarch_is_nested(field)) {
            found = uct_monarch_find_field(field->parser.arg, name, offset_p);
        } else {
            found = strcmp(field->name, name) ? NULL : field;
        }

        if (found != NULL) {
            *offset_p += field->offset;
            return found;
        }
    }

    return NULL;
}

static int
uct_monarch_heir_has(const uct_monarch_heir_t *heir, const char *name)
{
    size_t offset = 0;

    return uct_monarch_find_field(heir->own.table, name, &offset) != NULL;
}

/* The domain opens in every job, so only a transport tells what is lacking. */
static int uct_monarch_heir_reads(const uct_monarch_heir_t *heir,
                                  const uct_monarch_stock_setting_t *setting)
{
    return (setting->owners & UCS_BIT(heir->stock)) &&
           (uct_monarch_heir_has(heir, setting->name) ||
            (setting->shapes_traffic && (heir->md != NULL) &&
             !uct_monarch_heir_has(heir->md, setting->name)));
}

/* The text at our own level only tells that our own name was set. */
static void uct_monarch_heir_list(const uct_monarch_heir_t *heir,
                                  uct_monarch_level_t level,
                                  ucs_config_field_t *field)
{
    const uct_monarch_stock_setting_t *setting = uct_monarch_stock_settings;
    size_t offset = offsetof(uct_monarch_site_config_t, texts) +
                    (level * sizeof(char *));

    for (; setting->name != NULL;
         ++setting, offset += UCT_MONARCH_LEVELS * sizeof(char *)) {
        if (uct_monarch_heir_reads(heir, setting) &&
            ((setting->levels | UCS_BIT(UCT_MONARCH_LEVEL_OWN)) &
             UCS_BIT(level))) {
            *field++ = (ucs_config_field_t){setting->name, "", "", offset,
                                            UCS_CONFIG_TYPE_STRING};
        }
    }
}

static ucs_config_field_t
uct_monarch_nest(const char *prefix, size_t offset, ucs_config_field_t *table)
{
    return (ucs_config_field_t){prefix, "", NULL, offset,
                                UCS_CONFIG_TYPE_TABLE(table)};
}

ucs_status_t uct_monarch_heir_init(uct_monarch_heir_t *heir,
                                   ucs_config_global_list_entry_t *entry)
{
    /* ENABLE, the first, is not a transport's. */
    ucs_config_field_t *switches =
            uct_monarch_switches_table + (heir->stock != UCT_MONARCH_STOCK_MD);
    size_t site               = uct_monarch_site_offset(heir);
    size_t count              = uct_monarch_stock_count();
    ucs_config_field_t *field = heir->table, *texts;
    uct_monarch_level_t level;
    const char *prefix;

    heir->own.table = uct_monarch_strict_table(heir->own.table);
    if (heir->own.table == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *field++ = uct_monarch_nest(heir->own.prefix, 0, heir->own.table);
    *field++ = uct_monarch_nest("MONARCH_", site, switches);
    for (level = 0; level < UCT_MONARCH_LEVELS; ++level) {
        prefix = uct_monarch_stock_prefix(heir->stock, level);
        if (prefix == NULL) {
            continue;
        }

        texts = calloc(count + 1, sizeof(*texts));
        if (texts == NULL) {
            return UCS_ERR_NO_MEMORY;
        }

        uct_monarch_heir_list(heir, level, texts);
        *field++ = uct_monarch_nest(prefix, site, texts);
    }

    *entry       = heir->own;
    entry->table = heir->table;
    entry->size  = site + sizeof(uct_monarch_site_config_t) +
                  (count * UCT_MONARCH_LEVELS * sizeof(char *));
    return UCS_OK;
}

static const uct_monarch_site_config_t *
uct_monarch_site_config(const uct_monarch_heir_t *heir, const void *config)
{
    return UCS_PTR_BYTE_OFFSET(config, uct_monarch_site_offset(heir));
}

const uct_monarch_switches_t *
uct_monarch_heir_switches(const uct_monarch_heir_t *heir, const void *config)
{
    return &uct_monarch_site_config(heir, config)->switches;
}

/* Once for a process, and not for each of its ifaces. */
static void uct_monarch_value_warn(const uct_monarch_value_t *value)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static ucs_string_set_t said;
    char variable[128], *c;
    int is_new;

    ucs_snprintf_safe(variable, sizeof(variable), "%s%s%s=%s",
                      UCS_DEFAULT_ENV_PREFIX, value->prefix, value->name,
                      value->text);
    for (c = variable; *c != '\0'; ++c) {
        *c = ((unsigned char)*c < ' ') ? '?' : *c;
    }

    pthread_mutex_lock(&lock);
    is_new = !ucs_string_set_contains(&said, variable);
    if (is_new) {
        ucs_string_set_add(&said, variable);
    }

    pthread_mutex_unlock(&lock);
    if (is_new && (value->field == NULL)) {
        ucs_warn("monarch ignores %s: it has no such setting", variable);
    } else if (is_new) {
        ucs_warn("monarch ignores %s and uses its default: %s", variable,
                 value->refusal);
    }
}

static int uct_monarch_value_parses(uct_monarch_value_t *value,
                                    const uct_monarch_heir_t *heir)
{
    const ucs_config_parser_t *parser = &value->field->parser;
    void *parsed                      = alloca(heir->own.size);
    char syntax[256]                  = "";

    if (parser->read(value->text, parsed, parser->arg) == 1) {
        parser->release(parsed, parser->arg);
        return 1;
    }

    parser->help(syntax, sizeof(syntax) - 1, parser->arg);
    ucs_snprintf_safe(value->refusal, sizeof(value->refusal), "expected %s",
                      syntax);
    return 0;
}

/* Adds stock's setting of that index, if the site has a value for us in it. */
static void
uct_monarch_attempt_add(uct_monarch_attempt_t *attempt, size_t index)
{
    const uct_monarch_stock_setting_t *setting =
            &uct_monarch_stock_settings[index];
    const uct_monarch_heir_t *heir = attempt->heir;
    char *const *texts =
            uct_monarch_site_config(heir, attempt->config)->texts[index];
    uct_monarch_value_t *value = &attempt->values[attempt->count];
    int level                  = UCT_MONARCH_LEVEL_OWN;

    while ((texts[level] == NULL) || (*texts[level] == '\0')) {
        if (level-- == 0) {
            return;
        }
    }

    if (uct_monarch_stock_is_neutral(setting, texts[level])) {
        return;
    }

    value->prefix = uct_monarch_stock_prefix(heir->stock, level);
    value->name   = setting->name;
    value->text   = texts[level];
    value->offset = 0;
    value->field  = uct_monarch_find_field(heir->own.table, setting->name,
                                           &value->offset);
    if ((value->field != NULL) && (level == UCT_MONARCH_LEVEL_OWN)) {
        return;
    }

    if ((value->field != NULL) && uct_monarch_value_parses(value, heir)) {
        ++attempt->count;
    } else {
        uct_monarch_value_warn(value);
    }
}

/* Opens with those that are taken. A refusal is returned, not logged. */
static ucs_status_t
uct_monarch_attempt_open(const uct_monarch_attempt_t *attempt, char *refusal)
{
    ucs_config_field_t *table = attempt->heir->own.table;
    void *config              = alloca(attempt->heir->own.size);
    const uct_monarch_value_t *value;
    const ucs_config_parser_t *parser;
    ucs_status_t status;
    void *parsed;

    *refusal = '\0';
    memset(config, 0, attempt->heir->own.size);
    status = ucs_config_parser_clone_opts(attempt->config, config, table);
    if (status != UCS_OK) {
        return status;
    }

    ucs_carray_for_each(value, attempt->values, attempt->count)
    {
        if (value->is_taken) {
            parser = &value->field->parser;
            parsed = UCS_PTR_BYTE_OFFSET(config, value->offset);
            parser->release(parsed, parser->arg);
            parser->read(value->text, parsed, parser->arg);
            ucs_debug("%s inherits %s%s", attempt->heir->own.name,
                      value->prefix, value->name);
        }
    }

    uct_monarch_catch_refusals(refusal);
    status = attempt->opener->open(config, attempt->opener->arg);
    uct_monarch_catch_refusals(NULL);
    ucs_config_parser_release_opts(config, table);
    return status;
}

static void
uct_monarch_attempt_take_all(uct_monarch_attempt_t *attempt, int is_taken)
{
    unsigned i;

    for (i = 0; i < attempt->count; ++i) {
        attempt->values[i].is_taken = is_taken;
    }
}

/*
 * Takes one after another those that the device accepts. A value can depend on
 * a later one, as the two thresholds of credits do, so this goes on while it
 * gains any.
 */
static void uct_monarch_attempt_sift(uct_monarch_attempt_t *attempt)
{
    uct_monarch_value_t *value;
    ucs_status_t status;
    int has_gained;

    do {
        has_gained = 0;
        ucs_carray_for_each(value, attempt->values, attempt->count)
        {
            if (value->is_taken) {
                continue;
            }

            value->is_taken = 1;
            status          = uct_monarch_attempt_open(attempt, value->refusal);
            value->is_taken = (status == UCS_OK);
            if (status == UCS_OK) {
                attempt->opener->close(attempt->opener->arg);
                has_gained = 1;
            } else if (*value->refusal == '\0') {
                ucs_strncpy_safe(value->refusal, ucs_status_string(status),
                                 sizeof(value->refusal));
            }
        }
    } while (has_gained);

    ucs_carray_for_each(value, attempt->values, attempt->count)
    {
        if (!value->is_taken) {
            uct_monarch_value_warn(value);
        }
    }
}

static ucs_status_t
uct_monarch_attempt_run(uct_monarch_attempt_t *attempt, char *refusal)
{
    ucs_status_t status;

    uct_monarch_attempt_take_all(attempt, 1);
    status = uct_monarch_attempt_open(attempt, refusal);
    if ((status == UCS_OK) || (status == UCS_ERR_UNSUPPORTED) ||
        (attempt->count == 0)) {
        return status;
    }

    /* If it fails without any of them too, none is to blame. */
    uct_monarch_attempt_take_all(attempt, 0);
    status = uct_monarch_attempt_open(attempt, refusal);
    if (status != UCS_OK) {
        return status;
    }

    attempt->opener->close(attempt->opener->arg);
    uct_monarch_attempt_sift(attempt);
    return uct_monarch_attempt_open(attempt, refusal);
}

ucs_status_t uct_monarch_heir_open(const uct_monarch_heir_t *heir,
                                   const void *config,
                                   const uct_monarch_opener_t *opener)
{
    size_t index, count = uct_monarch_stock_count();
    char refusal[UCT_MONARCH_REFUSAL_MAX];
    uct_monarch_attempt_t *attempt;
    ucs_status_t status;

    if (!uct_monarch_heir_switches(heir, config)->inherit) {
        return opener->open(config, opener->arg);
    }

    attempt = calloc(1, sizeof(*attempt) + (count * sizeof(*attempt->values)));
    if (attempt == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    attempt->heir   = heir;
    attempt->config = config;
    attempt->opener = opener;
    for (index = 0; index < count; ++index) {
        uct_monarch_attempt_add(attempt, index);
    }

    status = uct_monarch_attempt_run(attempt, refusal);
    if (*refusal != '\0') {
        ucs_error("UCX_MONARCH_%s", refusal);
    }

    free(attempt);
    return status;
}
