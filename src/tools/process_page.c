/* SPDX-License-Identifier: BSD-3-Clause */

/* Turns a process's answers into the report. It knows no field by name. */

#include "base/inspect.h"
#include "process.h"
#include "report.h"

#include <math.h>

static void process_page_add_field(char type, char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz_");
    char *value   = name + length + 1;

    if ((length == 0) || (name[length] != ' ')) {
        return;
    }

    name[length] = '\0';
    if (type == UCT_MONARCH_INSPECT_TEXT) {
        report_make_plain(value, strlen(value) + 1);
        report_text(name, "%s", value);
    } else if (type == UCT_MONARCH_INSPECT_FLAG) {
        report_flag(name, *value == '1');
    } else if ((type == UCT_MONARCH_INSPECT_NUMBER) &&
               isfinite(strtod(value, NULL))) {
        report_number(name, strtod(value, NULL));
    }
}

static void process_page_add_conn(const process_page_t *page)
{
    if (page->conns == 0) {
        report_open("connections", REPORT_LIST);
    } else {
        report_close();
    }

    report_open(NULL, REPORT_OBJECT);
}

void process_page_add(process_page_t *page, char *text)
{
    char *line;

    while ((line = strsep(&text, "\n")) != NULL) {
        if (!page->has_iface) {
            page->has_iface = !strcmp(line, "iface");
            if (page->has_iface && page->is_shown) {
                report_open(NULL, REPORT_OBJECT);
            }
        } else if (!strcmp(line, "conn")) {
            if (page->is_shown) {
                process_page_add_conn(page);
            }

            ++page->conns;
        } else if (page->is_shown && (*line != '\0')) {
            process_page_add_field(*line, line + 1);
        }
    }
}

void process_page_end(const process_page_t *page)
{
    if (!page->has_iface || !page->is_shown) {
        return;
    }

    if (page->conns == 0) {
        report_open("connections", REPORT_LIST);
    } else {
        report_close();
    }

    report_close();
    report_close();
}
