/* SPDX-License-Identifier: BSD-3-Clause */

/* The debug lines from which a user can follow one connection. */

#include "harness/model.h"
#include "harness/stream.h"

#include <ucs/debug/log_def.h>

#include <cstdio>
#include <map>
#include <mutex>

namespace
{

std::mutex paths_lock;

/* For each connection, as "IDLE -> CONNECTING, CONNECTING -> READY" */
std::map<std::string, std::string> paths;

ucs_log_func_rc_t
on_log(const char *, unsigned, const char *, ucs_log_level_t level,
       const ucs_log_component_config_t *, const char *message, va_list ap)
{
    char text[2048], name[32], from[32], to[32];

    if (level != UCS_LOG_LEVEL_DEBUG) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(text, sizeof(text), message, ap);
    const char *start = strstr(text, "conn 0x");
    if ((start != nullptr) &&
        (sscanf(start, "conn 0x%31[0-9a-f]: %31[A-Z] -> %31[A-Z]", name, from,
                to) == 3)) {
        std::lock_guard<std::mutex> lock(paths_lock);
        std::string &path = paths[name];
        path += format("%s%s -> %s", path.empty() ? "" : ", ", from, to);
    }
    return UCS_LOG_FUNC_RC_STOP;
}

/* Make it before any iface: the async thread must not log while it changes. */
class debug_log : public owned
{
public:
    debug_log() : m_level(ucs_global_opts.log_component.log_level)
    {
        paths.clear();
        ucs_log_push_handler(on_log);
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_DEBUG;
    }

    ~debug_log() override
    {
        ucs_global_opts.log_component.log_level = m_level;
        ucs_log_pop_handler();
    }

private:
    ucs_log_level_t m_level;
};

size_t count_connections(const std::string &path)
{
    std::lock_guard<std::mutex> lock(paths_lock);
    size_t count = 0;

    for (const auto &entry : paths) {
        count += entry.second == path;
    }
    return count;
}

} // namespace

UCT_TEST(transitions, are_in_the_debug_log, MODEL)
{
    const std::string UP   = "IDLE -> CONNECTING, CONNECTING -> READY";
    const std::string DOWN = UP + ", READY -> STOPPING, STOPPING -> FAILED";

    make<debug_log>();
    stream &traffic = open_fragile();
    settle();
    CHECK_GE(count_connections(UP), current().is(RC) ? 2 : 1);
    CHECK_EQ(count_connections(DOWN), 0);

    model::set("outage=long");
    traffic.post(zero_copy(traffic.ep.owner, 1000));
    traffic.ep.wait_error();
    traffic.finish_broken();
    CHECK_EQ(count_connections(DOWN), 1);
}
