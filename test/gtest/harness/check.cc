/* SPDX-License-Identifier: BSD-3-Clause */

#include "check.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace
{

struct test_ended {
};

std::mutex outcome_lock;
outcome current_outcome;
thread_local std::vector<std::string> notes;

} // namespace

std::string format(const char *pattern, ...)
{
    char *text = nullptr;
    va_list ap;

    va_start(ap, pattern);
    int length = vasprintf(&text, pattern, ap);
    va_end(ap);
    if (length < 0) {
        throw std::bad_alloc();
    }

    std::string result(text);
    free(text);
    return result;
}

std::vector<std::string> split(const std::string &text, char separator)
{
    std::vector<std::string> pieces;

    for (size_t start = 0; start < text.size();) {
        size_t end = std::min(text.find(separator, start), text.size());
        if (end > start) {
            pieces.push_back(text.substr(start, end - start));
        }
        start = end + 1;
    }
    return pieces;
}

note::note(const std::string &text)
{
    notes.push_back(text);
}

note::~note()
{
    notes.pop_back();
}

void add_failure(const std::string &text, where at)
{
    std::string full = text;

    for (const std::string &context : notes) {
        full += "\n  with " + context;
    }

    std::lock_guard<std::mutex> lock(outcome_lock);
    current_outcome.failures.push_back({at, full});
}

void fail(const std::string &text, where at)
{
    add_failure(text, at);
    throw test_ended();
}

void skip(const std::string &reason)
{
    std::lock_guard<std::mutex> lock(outcome_lock);
    current_outcome.skip_reason = reason;
    throw test_ended();
}

bool guarded(const std::function<void()> &code)
{
    try {
        code();
        return true;
    } catch (const test_ended &) {
        return false;
    } catch (const std::exception &error) {
        add_failure(format("exception: %s", error.what()));
        return false;
    }
}

outcome take_outcome()
{
    std::lock_guard<std::mutex> lock(outcome_lock);
    outcome result;

    std::swap(result, current_outcome);
    return result;
}

bool has_failed()
{
    std::lock_guard<std::mutex> lock(outcome_lock);
    return !current_outcome.failures.empty();
}

void check_true(bool condition, const char *text, where at)
{
    if (!condition) {
        fail(format("expected %s", text), at);
    }
}

void check_range(int64_t a, int64_t b, relation wanted, const char *text,
                 where at)
{
    bool holds = ((wanted == relation::eq) && (a == b)) ||
                 ((wanted == relation::ne) && (a != b)) ||
                 ((wanted == relation::le) && (a <= b)) ||
                 ((wanted == relation::ge) && (a >= b));

    if (!holds) {
        fail(format("expected %s, got %" PRId64 " (%#" PRIx64 ") and %" PRId64
                    " (%#" PRIx64 ")",
                    text, a, uint64_t(a), b, uint64_t(b)),
             at);
    }
}

void check_status(ucs_status_t status, ucs_status_t expected, const char *text,
                  where at)
{
    if (status != expected) {
        fail(format("%s is '%s', expected '%s'", text,
                    ucs_status_string(status), ucs_status_string(expected)),
             at);
    }
}

void check_accepted(ucs_status_t status, const char *text, where at)
{
    if (status != UCS_INPROGRESS) {
        check_status(status, UCS_OK, text, at);
    }
}

void check_bytes(const bytes &data, const bytes &expected, const char *text,
                 where at)
{
    if (data == expected) {
        return;
    }

    if (data.size() != expected.size()) {
        fail(format("%s has %zu bytes, expected %zu", text, data.size(),
                    expected.size()),
             at);
    }

    size_t i = 0;
    while (data[i] == expected[i]) {
        ++i;
    }
    fail(format("%s has %#04x at byte %zu of %zu, expected %#04x", text,
                data[i], i, data.size(), expected[i]),
         at);
}

void check_text(const std::string &value, const std::string &expected,
                const char *text, where at)
{
    if (value != expected) {
        fail(format("%s is '%s', expected '%s'", text, value.c_str(),
                    expected.c_str()),
             at);
    }
}

void check_has(const std::string &text, const std::string &part, where at)
{
    if (text.find(part) == std::string::npos) {
        fail(format("expected '%s' in '%s'", part.c_str(), text.c_str()), at);
    }
}
