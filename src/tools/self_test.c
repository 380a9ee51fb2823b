/* SPDX-License-Identifier: BSD-3-Clause */

#include "self_test.h"
#include "finding.h"
#include "operations.h"

typedef struct {
    trial_t trial;
    const connect_mode_t *mode;
    const char *subject;
    unsigned passed;
    unsigned failed;
    int is_stuck; /* the rest would only fail in the same way */
} self_test_t;

const connect_mode_t connect_modes[] = {
        {"connect_to_iface", UCT_IFACE_FLAG_CONNECT_TO_IFACE},
        {"connect_to_ep", UCT_IFACE_FLAG_CONNECT_TO_EP},
        {0}};

static void self_test_fail(self_test_t *test, const char *name)
{
    ucs_status_t status = test->trial.status;

    /* An endpoint to an iface connects with its first operation. */
    test->is_stuck = (status == UCS_ERR_TIMED_OUT) ||
                     (status == UCS_ERR_ENDPOINT_TIMEOUT) ||
                     (status == UCS_ERR_NO_MEMORY) ||
                     (status == UCS_ERR_UNREACHABLE) ||
                     (status == UCS_ERR_REJECTED);
    ++test->failed;
    finding_add(FINDING_ERROR, "self-test", "%s, %s, %s: %s", test->subject,
                test->mode->name, name, test->trial.problem);
    finding_remedy("see dmesg; if the device passes ibv_rc_pingpong or "
                   "fi_pingpong, report a bug with all of this output");
}

/* Returns whether the next operation can be tried. */
static int self_test_connect(self_test_t *test)
{
    loopback_t *loop = test->trial.loop;

    log_forget();
    if (!test->is_stuck && (loop->ep == NULL) &&
        !trial_check_status(&test->trial,
                            loopback_connect(loop, test->mode->flag))) {
        self_test_fail(test, "connecting");
        test->is_stuck = 1;
    }

    return !test->is_stuck;
}

/* After a failure, the next operation gets a new connection. */
static void self_test_record(self_test_t *test, const char *name, int is_passed)
{
    if (is_passed) {
        ++test->passed;
        report_text(NULL, "%s", name);
    } else {
        self_test_fail(test, name);
        loopback_disconnect(test->trial.loop);
    }
}

static void self_test_mode(self_test_t *test)
{
    const uct_iface_attr_t *attr = &test->trial.loop->attr;
    const size_t no_limits       = 0;
    const operation_t *operation;
    const atomic_t *atomic;

    test->is_stuck = 0;
    report_open(test->mode->name, REPORT_WORDS);
    for (operation = operations; operation->name != NULL; ++operation) {
        if (operation_is_advertised(operation, attr) &&
            self_test_connect(test)) {
            self_test_record(
                    test, operation->name,
                    operation_try(&test->trial, operation, &no_limits));
        }
    }

    for (atomic = atomics; atomic->name != NULL; ++atomic) {
        if (atomic_is_advertised(atomic, attr) && self_test_connect(test)) {
            self_test_record(test, atomic->name,
                             atomic_try(&test->trial, atomic));
        }
    }

    report_close();
    loopback_disconnect(test->trial.loop);
}

static ucs_status_t self_test_set_up(trial_t *trial, loopback_t *loop)
{
    ucs_status_t status = trial_open(trial, loop);

    return (status != UCS_OK) ? status :
                                trial_aim(trial, (uintptr_t)trial->memory,
                                          trial->packed_rkey);
}

unsigned self_test_run(loopback_t *loop, const char *subject)
{
    /* The iface keeps pointers into it until it is closed. */
    static self_test_t test;

    memset(&test, 0, sizeof(test));
    test.subject = subject;
    test.mode    = connect_modes;
    log_forget();
    report_open("self_test", REPORT_OBJECT);
    if (loopback_is_limited_member(loop)) {
        finding_add(
                FINDING_WARNING, "not-tested",
                "%s cannot be tested here: as a limited member of its partition, the port reaches only full members, and not itself",
                subject);
        finding_remedy(
                "run monarch_info --peer against a host that is a full member");
    } else if (trial_check_status(&test.trial,
                                  self_test_set_up(&test.trial, loop))) {
        for (; test.mode->name != NULL; ++test.mode) {
            if (loop->attr.cap.flags & test.mode->flag) {
                self_test_mode(&test);
            }
        }
    } else {
        self_test_fail(&test, "registering memory");
    }

    trial_close(&test.trial);
    report_number("passed", test.passed);
    report_number("failed", test.failed);
    report_close();
    return test.failed;
}
