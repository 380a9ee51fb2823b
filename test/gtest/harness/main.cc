/* SPDX-License-Identifier: BSD-3-Clause */

/* The runner: gives each test to googletest, once for each variant. */

#include "child.h"
#include "log.h"
#include "model.h"

#include <gtest/gtest.h>

#include <unistd.h>

namespace
{

class instance : public testing::Test
{
public:
    instance(const test_case &test, const variant &chosen)
        : m_test(test), m_variant(chosen)
    {
    }

    void TestBody() override
    {
        set_current(m_variant);
        restart_watchdog();
        outcome result = run_test([this] {
            if (m_test.traits & MODEL) {
                model::require();
            }
            m_test.body();
        });
        alarm(0);

        for (const outcome::failure &failure : result.failures) {
            ADD_FAILURE_AT(failure.at.file, failure.at.line) << failure.text;
        }
        if (result.failures.empty() && !result.skip_reason.empty()) {
            GTEST_SKIP() << result.skip_reason;
        }
    }

private:
    const test_case &m_test;
    const variant &m_variant;
};

void instantiate(const test_case &test, const variant &chosen)
{
    std::string name = test.name + ("/" + chosen.name());

    testing::RegisterTest(test.group, name.c_str(), nullptr, nullptr, test.file,
                          test.line, [&test, &chosen]() -> testing::Test * {
                              return new instance(test, chosen);
                          });
}

} // namespace

int main(int argc, char **argv)
{
    std::vector<variant> variants;

    capture_log();
    if (is_peer_command(argc, argv)) {
        return run_peer(argv);
    }

    /* Children start half a second sooner with no hooks on malloc and mmap */
    setenv("UCX_MEM_EVENTS", "no", 0);
    /* A test of a failure wants it at once; one of resume asks for that. */
    setenv("UCX_MONARCH_RESUME_TIMEOUT", "0", 0);

    testing::InitGoogleTest(&argc, argv);
    outcome search = run_unaudited([&] { variants = find_variants(); });
    for (const outcome::failure &failure : search.failures) {
        fprintf(stderr, "%s:%d: %s\n", failure.at.file, failure.at.line,
                failure.text.c_str());
    }
    if (variants.empty() || !search.failures.empty()) {
        fprintf(stderr,
                "no transport to test: run this under contrib/run-on\n");
        return 1;
    }

    for (const test_case &test : all_tests()) {
        for (const variant &chosen : variants) {
            if (chosen.is(test.traits & ~MODEL)) {
                instantiate(test, chosen);
            }
        }
    }

    int status = RUN_ALL_TESTS();
    if (testing::UnitTest::GetInstance()->test_to_run_count() == 0) {
        fprintf(stderr, "the filter selects no test\n");
        return 1;
    }
    return status;
}
