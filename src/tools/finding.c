/* SPDX-License-Identifier: BSD-3-Clause */

#include "finding.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#define FINDING_TEXT 1024

typedef struct {
    ucs_list_link_t list;
    finding_level_t level;
    const char *id;
    char text[FINDING_TEXT];
    char remedy[FINDING_TEXT];
} finding_t;

static UCS_LIST_HEAD(findings);

/* The async thread logs too. */
static pthread_mutex_t log_lock  = PTHREAD_MUTEX_INITIALIZER;
static ucs_log_level_t log_level = UCS_LOG_LEVEL_LAST;
static char log_text[FINDING_TEXT];
static ucs_string_buffer_t log_history = UCS_STRING_BUFFER_INITIALIZER;

void *or_exit(void *memory)
{
    if (memory == NULL) {
        perror("monarch_info");
        exit(EXIT_FAILURE);
    }

    return memory;
}

void finding_add(finding_level_t level, const char *id, const char *format, ...)
{
    finding_t *finding = or_exit(calloc(1, sizeof(*finding)));
    va_list args;

    finding->level = level;
    finding->id    = id;
    va_start(args, format);
    vsnprintf(finding->text, sizeof(finding->text), format, args);
    va_end(args);
    ucs_list_add_tail(&findings, &finding->list);
}

void finding_remedy(const char *format, ...)
{
    finding_t *finding = ucs_list_tail(&findings, finding_t, list);
    va_list args;

    va_start(args, format);
    vsnprintf(finding->remedy, sizeof(finding->remedy), format, args);
    va_end(args);
}

int finding_has(const char *id)
{
    const finding_t *finding;

    ucs_list_for_each(finding, &findings, list) {
        if (!strcmp(finding->id, id)) {
            return 1;
        }
    }

    return 0;
}

void finding_report_all(void)
{
    const finding_t *finding;

    report_open("findings", REPORT_LIST);
    ucs_list_for_each(finding, &findings, list) {
        report_open(NULL, REPORT_OBJECT);
        report_text("id", "%s", finding->id);
        report_text("level",
                    (finding->level == FINDING_ERROR) ? "error" : "warning");
        report_text("problem", "%s", finding->text);
        report_text("remedy", "%s", finding->remedy);
        report_close();
    }

    report_close();
}

static UCS_F_PRINTF(6, 0) ucs_log_func_rc_t
        log_handle(const char *file, unsigned line, const char *function,
                   ucs_log_level_t level,
                   const ucs_log_component_config_t *config, const char *format,
                   va_list args)
{
    char text[FINDING_TEXT];

    if ((level == UCS_LOG_LEVEL_FATAL) || (level > UCS_LOG_LEVEL_DIAG)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(text, sizeof(text), format, args);
    pthread_mutex_lock(&log_lock);
    ucs_string_buffer_appendf(&log_history, "%s\n", text);
    if (level < log_level) {
        log_level = level;
        ucs_strncpy_safe(log_text, text, sizeof(log_text));
    }

    pthread_mutex_unlock(&log_lock);
    return UCS_LOG_FUNC_RC_STOP;
}

void log_capture(void)
{
    ucs_log_component_config_t *config = &ucs_global_opts.log_component;

    config->log_level = ucs_max(config->log_level, UCS_LOG_LEVEL_DIAG);
    ucs_log_push_handler(log_handle);
}

void log_forget(void)
{
    pthread_mutex_lock(&log_lock);
    log_level = UCS_LOG_LEVEL_LAST;
    pthread_mutex_unlock(&log_lock);
}

const char *log_cause(const char *fallback)
{
    static char cause[FINDING_TEXT];

    pthread_mutex_lock(&log_lock);
    ucs_strncpy_safe(cause,
                     (log_level != UCS_LOG_LEVEL_LAST) ? log_text : fallback,
                     sizeof(cause));
    pthread_mutex_unlock(&log_lock);
    return cause;
}

const char *log_find(const char *text)
{
    static char line[FINDING_TEXT];
    const char *found;

    pthread_mutex_lock(&log_lock);
    found = strstr(ucs_string_buffer_cstr(&log_history), text);
    if (found != NULL) {
        ucs_snprintf_safe(line, sizeof(line), "%.*s", (int)strcspn(found, "\n"),
                          found);
    }

    pthread_mutex_unlock(&log_lock);
    return (found != NULL) ? line : NULL;
}

int log_has_warning(void)
{
    int has_warning;

    pthread_mutex_lock(&log_lock);
    has_warning = (log_level <= UCS_LOG_LEVEL_WARN);
    pthread_mutex_unlock(&log_lock);
    return has_warning;
}
