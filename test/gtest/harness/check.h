/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Checks. They report to googletest, but are plain calls that throw, so that
 * they also end a test from inside a helper, and so that only the runner pays
 * for compiling gtest.h.
 */

#ifndef MONARCH_TEST_CHECK_H_
#define MONARCH_TEST_CHECK_H_

#include <ucs/sys/math.h>
#include <ucs/type/status.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

using bytes = std::vector<uint8_t>;

/* As a default argument, the place of the caller. */
struct where {
    where(const char *file_name = __builtin_FILE(),
          int line_number       = __builtin_LINE())
        : file(file_name), line(line_number)
    {
    }

    const char *file;
    int line;
};

#define CHECK(_condition) check_true(bool(_condition), #_condition)
#define CHECK_EQ(_a, _b) \
    check_range(int64_t(_a), int64_t(_b), relation::eq, #_a " == " #_b)
#define CHECK_NE(_a, _b) \
    check_range(int64_t(_a), int64_t(_b), relation::ne, #_a " != " #_b)
#define CHECK_LE(_a, _b) \
    check_range(int64_t(_a), int64_t(_b), relation::le, #_a " <= " #_b)
#define CHECK_GE(_a, _b) \
    check_range(int64_t(_a), int64_t(_b), relation::ge, #_a " >= " #_b)
#define CHECK_STATUS(_status, _expected) \
    check_status(_status, _expected, #_status)
#define CHECK_OK(_status)             CHECK_STATUS(_status, UCS_OK)
#define CHECK_ACCEPTED(_status)       check_accepted(_status, #_status)
#define CHECK_BYTES(_data, _expected) check_bytes(_data, _expected, #_data)
#define CHECK_TEXT(_text, _expected)  check_text(_text, _expected, #_text)
#define CHECK_HAS(_text, _part)       check_has(_text, _part)

enum class relation {
    eq,
    ne,
    le,
    ge
};

void check_true(bool condition, const char *text, where at = {});
void check_range(int64_t a, int64_t b, relation wanted, const char *text,
                 where at = {});
void check_status(ucs_status_t status, ucs_status_t expected, const char *text,
                  where at = {});
/* UCS_OK or UCS_INPROGRESS */
void check_accepted(ucs_status_t status, const char *text, where at = {});
void check_bytes(const bytes &data, const bytes &expected, const char *text,
                 where at = {});
void check_text(const std::string &value, const std::string &expected,
                const char *text, where at = {});
void check_has(const std::string &text, const std::string &part, where at = {});

[[noreturn]] void fail(const std::string &text, where at = {});
[[noreturn]] void skip(const std::string &reason);

/* Fail the test, and go on. */
void add_failure(const std::string &text, where at = {});

/*
 * Run `code`, and return whether no check or skip ended it. Callbacks go
 * through this, since an exception must not unwind UCX's frames.
 */
bool guarded(const std::function<void()> &code);

struct outcome {
    struct failure {
        where at;
        std::string text;
    };

    std::vector<failure> failures;
    std::string skip_reason;
};

/* What has happened since the last call. */
outcome take_outcome();
bool has_failed();

/* While it lives, failures carry its text: which turn of a loop it was. */
class note
{
public:
    explicit note(const std::string &text);
    note(const note &)            = delete;
    note &operator=(const note &) = delete;
    ~note();
};

std::string format(const char *pattern, ...)
        __attribute__((format(printf, 1, 2)));

/* The non-empty pieces between separators. */
std::vector<std::string> split(const std::string &text, char separator);

#endif
