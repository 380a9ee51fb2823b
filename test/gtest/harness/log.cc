/* SPDX-License-Identifier: BSD-3-Clause */

#include "log.h"

#include <ucs/debug/log_def.h>

#include <cstdio>
#include <mutex>
#include <utility>

namespace
{

struct log_line {
    ucs_log_level_t level;
    std::string text;
};

std::mutex lines_lock;
std::vector<log_line> lines;
bool user_wants_log;
thread_local bool next_is_excused;

ucs_log_func_rc_t
on_log(const char *, unsigned, const char *, ucs_log_level_t level,
       const ucs_log_component_config_t *, const char *message, va_list ap)
{
    char text[2048];

    if ((level == UCS_LOG_LEVEL_FATAL) || (level > UCS_LOG_LEVEL_DIAG)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    if (std::exchange(next_is_excused, false) &&
        (level <= UCS_LOG_LEVEL_WARN)) {
        level = UCS_LOG_LEVEL_DIAG;
    }

    vsnprintf(text, sizeof(text), message, ap);
    std::lock_guard<std::mutex> lock(lines_lock);
    lines.push_back({level, text});
    return user_wants_log ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

} // namespace

void capture_log()
{
    ucs_log_level_t &level = ucs_global_opts.log_component.log_level;

    /* Endpoint failures that the user handles are logged as diagnostics */
    user_wants_log = level >= UCS_LOG_LEVEL_DIAG;
    if (!user_wants_log) {
        level = UCS_LOG_LEVEL_DIAG;
    }
    ucs_log_push_handler(on_log);
}

void excuse_next_line(bool is_excused)
{
    next_is_excused = is_excused;
}

std::vector<std::string> take_log(ucs_log_level_t level)
{
    std::lock_guard<std::mutex> lock(lines_lock);
    std::vector<std::string> taken;

    for (const log_line &line : lines) {
        if (line.level <= level) {
            taken.push_back(line.text);
        }
    }
    lines.clear();
    return taken;
}

std::string peek_log()
{
    std::lock_guard<std::mutex> lock(lines_lock);
    std::string text;

    for (const log_line &line : lines) {
        text += "\n    " + line.text;
    }
    return text;
}

std::string take_log_line(ucs_log_level_t level, where at)
{
    std::vector<std::string> taken = take_log(level);

    if (taken.size() != 1) {
        std::string text = format("expected 1 log line, got %zu", taken.size());
        for (const std::string &line : taken) {
            text += "\n  " + line;
        }
        fail(text, at);
    }
    return taken[0];
}
