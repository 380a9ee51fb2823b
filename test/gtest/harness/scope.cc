/* SPDX-License-Identifier: BSD-3-Clause */

#include "scope.h"
#include "log.h"
#include "model.h"
#include "registry.h"

#include <dirent.h>
#include <malloc.h>
#include <unistd.h>

#include <cstring>
#include <ctime>
#include <list>

namespace
{

const unsigned SPINS_BEFORE_SLEEP = 16;
const unsigned WAITS_PER_TEST     = 6;
const unsigned QUIET_TURNS        = 20;

std::vector<owned *> objects;
std::list<std::function<unsigned()>> pollers;
bool releasing;

class env_change : public owned
{
public:
    env_change(const std::string &name, const std::string &value) : m_name(name)
    {
        const char *old = getenv(name.c_str());

        m_was_set = old != nullptr;
        m_old     = m_was_set ? old : "";
        setenv(name.c_str(), value.c_str(), 1);
    }

    ~env_change() override
    {
        if (m_was_set) {
            setenv(m_name.c_str(), m_old.c_str(), 1);
        } else {
            unsetenv(m_name.c_str());
        }
    }

private:
    std::string m_name;
    std::string m_old;
    bool m_was_set;
};

double numeric_option(const char *name, const char *fallback)
{
    return std::stod(suite_option(name, fallback));
}

int64_t count_descriptors()
{
    DIR *dir      = opendir("/proc/self/fd");
    int64_t count = 0;

    if (dir == nullptr) {
        fail("cannot list this process's descriptors");
    }
    while (readdir(dir) != nullptr) {
        ++count;
    }
    closedir(dir);
    return count;
}

void run_and_release(const std::function<void()> &body)
{
    guarded(body);
    guarded(release_owned);

    /* After a failure, the diagnostics may say why */
    for (const std::string &line :
         take_log(has_failed() ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN)) {
        add_failure("unexpected log line: " + line);
    }
}

uint64_t split_mix(uint64_t &state)
{
    uint64_t value = (state += 0x9e3779b97f4a7c15);

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

} // namespace

void owned::tear_down(stage)
{
}

void adopt(owned *object)
{
    objects.push_back(object);
}

void add_progress(const std::function<unsigned()> &poll)
{
    pollers.push_back(poll);
}

void call_back(const std::function<void()> &code)
{
    if (!releasing) {
        guarded(code);
    }
}

void release_owned()
{
    releasing = true;
    pollers.clear();
    model::set_pace(model::pace::free);
    for (owned::stage now : {owned::stage::processes, owned::stage::endpoints,
                             owned::stage::ifaces}) {
        for (size_t i = objects.size(); i-- > 0;) {
            guarded([&] { objects[i]->tear_down(now); });
        }
    }

    while (!objects.empty()) {
        delete objects.back();
        objects.pop_back();
    }
    releasing = false;
}

unsigned progress()
{
    unsigned count = model::step_if_stepped();

    for (const std::function<unsigned()> &poll : pollers) {
        count += poll();
    }
    return count;
}

void settle()
{
    waiter limit("quiet");

    for (unsigned quiet = 0; quiet < QUIET_TURNS;) {
        limit.remaining_ms();
        if (progress() > 0) {
            quiet = 0;
        } else {
            ++quiet;
            usleep(model::present() ? 100 : 1000);
        }
    }
}

void progress_for(double seconds)
{
    for (double end = now() + seconds; now() < end;) {
        if (progress() == 0) {
            usleep(200);
        }
    }
}

double now()
{
    timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return double(time.tv_sec) + (double(time.tv_nsec) * 1e-9);
}

double timeout_seconds()
{
    static const double seconds = numeric_option("TIMEOUT", "30");
    return seconds;
}

void restart_watchdog()
{
    alarm(WAITS_PER_TEST * unsigned(timeout_seconds()));
}

waiter::waiter(const char *text, where at)
    : m_text(text), m_at(at), m_deadline(now() + timeout_seconds())
{
}

int waiter::remaining_ms() const
{
    double remaining = m_deadline - now();

    if (remaining <= 0) {
        fail(format("timed out waiting for %s", m_text), m_at);
    }
    return int(remaining * 1e3) + 1;
}

void waiter::turn()
{
    if (has_failed()) {
        fail(format("gave up waiting for %s", m_text), m_at);
    }

    remaining_ms();
    if (progress() > 0) {
        m_idle_turns = 0;
    } else if (++m_idle_turns > SPINS_BEFORE_SLEEP) {
        usleep(20);
    }
}

bool waiter::turn_unless(bool done)
{
    if (!done) {
        turn();
    }
    return !done;
}

size_t scaled(size_t count)
{
    static const double scale = numeric_option("SCALE", "1");

    return std::max(size_t(double(count) * scale), size_t(1));
}

random_source::random_source(uint64_t salt)
    : m_state(std::stoull(suite_option("SEED", "1")))
{
    m_state = split_mix(m_state) ^ salt;
}

uint64_t random_source::next()
{
    return split_mix(m_state);
}

size_t random_source::below(size_t limit)
{
    return next() % limit;
}

size_t random_source::between(size_t low, size_t high)
{
    return low + below(high - low + 1);
}

bytes pattern(size_t length, uint64_t seed)
{
    bytes data(length + sizeof(uint64_t));
    uint8_t *start = data.data();
    uint64_t state = split_mix(seed);

    for (size_t i = 0; i < length; i += sizeof(uint64_t)) {
        uint64_t word = split_mix(state);
        memcpy(start + i, &word, sizeof(word));
    }
    data.resize(length);
    return data;
}

int64_t heap_bytes()
{
    using counter_t = size_t();

    /* A sanitizer, linked or preloaded, has a heap of its own */
    if (void *counter = dlsym(RTLD_DEFAULT,
                              "__sanitizer_get_current_allocated_bytes")) {
        return int64_t(reinterpret_cast<counter_t *>(counter)());
    }

    struct mallinfo2 info = mallinfo2();
    return int64_t(info.uordblks + info.hblkhd);
}

void set_env(const std::string &name, const std::string &value)
{
    make<env_change>(name, value);
}

std::string holdings()
{
    std::string text = format("descriptors=%ld", count_descriptors());

    if (model::present()) {
        for (const char *name :
             {"live_contexts", "live_pds", "live_mrs", "live_cqs", "live_srqs",
              "live_qps", "live_ahs", "live_channels", "live_uars", "leaked"}) {
            text += format(" %s=%ld", name, model::counter(name));
        }
    }
    return text;
}

outcome run_test(const std::function<void()> &body)
{
    std::string before;

    run_and_release([&] {
        before = holdings();
        body();
    });
    model::end_test();
    if (!has_failed()) {
        guarded([&] { CHECK_TEXT(holdings(), before); });
    }
    return take_outcome();
}

outcome run_unaudited(const std::function<void()> &body)
{
    run_and_release(body);
    return take_outcome();
}
