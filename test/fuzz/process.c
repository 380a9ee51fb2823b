/* SPDX-License-Identifier: BSD-3-Clause */

/* What a process answers to monarch_info --pid, and the JSON that it becomes.
 */

#include "fuzz.h"
#include "process.h"
#include "report.h"

#include <string.h>

/* It is printable, each string ends on its line, and each bracket is closed. */
static void require_sound(const char *json)
{
    int depth = 0, is_quoted = 0;

    for (; *json != '\0'; ++json) {
        REQUIRE(((*json >= ' ') && (*json <= '~')) ||
                ((*json == '\n') && !is_quoted));
        if (is_quoted && (*json == '\\')) {
            ++json;
            REQUIRE((*json == '\\') || (*json == '"'));
        } else if (*json == '"') {
            is_quoted = !is_quoted;
        } else if (!is_quoted) {
            depth += !!strchr("[{", *json) - !!strchr("]}", *json);
            REQUIRE((depth >= 0) && (depth <= 4));
        }
    }

    REQUIRE((depth == 0) && !is_quoted);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    report_begin(1);
    return 0;
}

/* A null ends an answer, and the first bytes above ASCII stand for words. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const words[] = {"\niface\n", "\nconn\n", "\n\"port ",
                                        "\n#qp ", "\n?pending "};
    process_page_t page              = {.is_shown = 1};
    FILE *terminal                   = stdout, *stream;
    char *text, *json, *answer, *next;
    size_t i, length, json_length;

    REQUIRE((stream = open_memstream(&text, &length)) != NULL);
    for (i = 0; i < size; ++i) {
        if ((data[i] >= 0x80) && (data[i] < 0xc0)) {
            fputs(words[data[i] % (sizeof(words) / sizeof(*words))], stream);
        } else {
            fputc(data[i], stream);
        }
    }

    fclose(stream);
    REQUIRE((stdout = open_memstream(&json, &json_length)) != NULL);
    report_open("ifaces", REPORT_LIST);
    for (answer = text; answer <= text + length; answer = next) {
        next = answer + strlen(answer) + 1;
        process_page_add(&page, answer);
    }

    process_page_end(&page);
    report_close();
    fclose(stdout);
    stdout = terminal;
    require_sound(json);
    free(json);
    free(text);
    return 0;
}
