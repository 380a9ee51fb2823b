/* SPDX-License-Identifier: BSD-3-Clause */

#include "self_test.h"
#include "finding.h"
#include "operations.h"

/* Bytes on either side of a target that must stay as they are. */
#define SELF_TEST_GUARD 64
#define SELF_TEST_AREA  (TRIAL_MAX_LENGTH + (2 * SELF_TEST_GUARD))

#define SELF_TEST_WORDS (2 * sizeof(uint64_t))

typedef struct {
    struct {
        uint8_t source[SELF_TEST_AREA];
        uint8_t target[SELF_TEST_AREA];
    } registered;
    uint8_t expected[SELF_TEST_AREA];
    trial_t trial;
    uct_rkey_bundle_t rkey;
    unsigned seed;
    const connect_mode_t *mode;
    const char *subject;
    char problem[1024];
    unsigned passed;
    unsigned failed;
    int is_stuck; /* the rest would only fail in the same way */
} self_test_t;

const connect_mode_t connect_modes[] = {
        {"connect_to_iface", UCT_IFACE_FLAG_CONNECT_TO_IFACE},
        {"connect_to_ep", UCT_IFACE_FLAG_CONNECT_TO_EP},
        {0}};

static void self_test_on_completion(uct_completion_t *comp)
{
}

static int self_test_check_status(self_test_t *test, ucs_status_t status)
{
    if (status != UCS_OK) {
        /* An endpoint to an iface connects with its first operation. */
        test->is_stuck = (status == UCS_ERR_TIMED_OUT) ||
                         (status == UCS_ERR_ENDPOINT_TIMEOUT) ||
                         (status == UCS_ERR_NO_MEMORY) ||
                         (status == UCS_ERR_UNREACHABLE) ||
                         (status == UCS_ERR_REJECTED);
        ucs_snprintf_safe(test->problem, sizeof(test->problem), "%s (%s)",
                          ucs_status_string(status),
                          log_cause("nothing was logged"));
    }

    return status == UCS_OK;
}

static void self_test_prepare(self_test_t *test, size_t length)
{
    size_t i;

    for (i = 0; i < length + (2 * SELF_TEST_GUARD); ++i) {
        test->registered.source[i] = rand_r(&test->seed) >> 8;
        test->registered.target[i] = rand_r(&test->seed) >> 8;
        test->expected[i]          = test->registered.target[i];
    }

    test->trial.length  = length;
    test->trial.awaited = 0;
    test->trial.comp = (uct_completion_t){self_test_on_completion, 1, UCS_OK};
}

static ucs_status_t self_test_complete(trial_t *trial, trial_post_t post)
{
    ucs_status_t status, posted;

    loopback_start_clock(trial->loop);
    posted = trial_post(trial, post);
    status = UCS_STATUS_IS_ERR(posted) ? posted : UCS_OK;
    while ((status == UCS_OK) &&
           ((trial->awaited > 0) ||
            ((posted == UCS_INPROGRESS) && (trial->comp.count > 0)))) {
        status = loopback_progress(trial->loop);
    }

    if (status == UCS_OK) {
        status = loopback_flush(trial->loop, UCT_FLUSH_FLAG_REMOTE);
    }

    return (status != UCS_OK) ? status : trial->comp.status;
}

/* Returns whether the target, with its guards, ends as expected. */
static int self_test_try(self_test_t *test, trial_post_t post)
{
    const uint8_t *target = test->registered.target;
    size_t i;

    if (!self_test_check_status(test, self_test_complete(&test->trial, post))) {
        return 0;
    }

    for (i = 0; i < test->trial.length + (2 * SELF_TEST_GUARD); ++i) {
        if (target[i] != test->expected[i]) {
            ucs_snprintf_safe(test->problem, sizeof(test->problem),
                              "byte %td of %zu is 0x%02x, not 0x%02x",
                              (ptrdiff_t)i - SELF_TEST_GUARD,
                              test->trial.length, target[i], test->expected[i]);
            return 0;
        }
    }

    return 1;
}

/* The shortest, the longest, and lengths around a NIC's inline limits. */
static int self_test_operation(self_test_t *test, const operation_t *operation)
{
    size_t most = operation->least, length = operation->least;

    if (operation->most_offset != 0) {
        memcpy(&most, (char *)&test->trial.loop->attr + operation->most_offset,
               sizeof(most));
        most = ucs_min(most, TRIAL_MAX_LENGTH);
    }

    for (;; length = ucs_min((3 * length) + 2, most)) {
        self_test_prepare(test, length);
        memcpy(test->expected + SELF_TEST_GUARD, test->trial.source, length);
        if (!self_test_try(test, operation->post)) {
            return 0;
        } else if (length >= most) {
            return 1;
        }
    }
}

/* Twice, so that a compare-swap both fails and succeeds. */
static int self_test_atomic(self_test_t *test, const atomic_t *atomic)
{
    trial_t *trial = &test->trial;
    int is_equal;

    trial->variant = atomic - atomics;
    for (is_equal = 0; is_equal <= 1; ++is_equal) {
        self_test_prepare(test, SELF_TEST_WORDS);
        if (is_equal) {
            memcpy(trial->source + sizeof(uint64_t), trial->target,
                   sizeof(uint64_t));
        }

        atomic_emulate(trial, test->expected + SELF_TEST_GUARD);
        if (!self_test_try(test, atomic_post)) {
            return 0;
        }
    }

    return 1;
}

static void self_test_fail(self_test_t *test, const char *name)
{
    ++test->failed;
    finding_add(FINDING_ERROR, "self-test", "%s, %s, %s: %s", test->subject,
                test->mode->name, name, test->problem);
    finding_remedy("see dmesg; if the device passes ibv_rc_pingpong or "
                   "fi_pingpong, report a bug with all of this output");
}

/* Returns whether the next operation can be tried. */
static int self_test_connect(self_test_t *test)
{
    loopback_t *loop = test->trial.loop;

    log_forget();
    if (!test->is_stuck && (loop->ep == NULL) &&
        !self_test_check_status(test,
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
    const operation_t *operation;
    const atomic_t *atomic;

    test->is_stuck = 0;
    report_open(test->mode->name, REPORT_WORDS);
    for (operation = operations; operation->name != NULL; ++operation) {
        if (operation_is_advertised(operation, attr) &&
            self_test_connect(test)) {
            self_test_record(test, operation->name,
                             self_test_operation(test, operation));
        }
    }

    for (atomic = atomics; atomic->name != NULL; ++atomic) {
        if (atomic_is_advertised(atomic, attr) && self_test_connect(test)) {
            self_test_record(test, atomic->name,
                             self_test_atomic(test, atomic));
        }
    }

    report_close();
    loopback_disconnect(test->trial.loop);
}

static ucs_status_t self_test_set_up(self_test_t *test, loopback_t *loop)
{
    trial_t *trial = &test->trial;
    uct_md_attr_t attr;
    ucs_status_t status;
    void *packed;

    trial->loop   = loop;
    trial->source = test->registered.source + SELF_TEST_GUARD;
    trial->target = test->registered.target + SELF_TEST_GUARD;
    status        = uct_iface_set_am_handler(loop->iface, TRIAL_AM_ID,
                                             operation_receive, trial, 0);
    if (status == UCS_OK) {
        status = uct_md_query(loop->md, &attr);
    }

    if (status == UCS_OK) {
        status = uct_md_mem_reg(loop->md, &test->registered,
                                sizeof(test->registered), UCT_MD_MEM_ACCESS_ALL,
                                &trial->memh);
    }

    if (status != UCS_OK) {
        return status;
    }

    packed = alloca(attr.rkey_packed_size);
    status = uct_md_mkey_pack(loop->md, trial->memh, packed);
    if (status == UCS_OK) {
        status = uct_rkey_unpack(loop->md->component, packed, &test->rkey);
    }

    if (status != UCS_OK) {
        uct_md_mem_dereg(loop->md, trial->memh);
    }

    trial->rkey = test->rkey.rkey;
    return status;
}

unsigned self_test_run(loopback_t *loop, const char *subject)
{
    /* The iface keeps pointers into it until it is closed. */
    static self_test_t test UCS_V_ALIGNED(UCT_MONARCH_CACHE_LINE);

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
        finding_remedy("run ucx_perftest against a host that is a full member");
    } else if (self_test_check_status(&test, self_test_set_up(&test, loop))) {
        for (; test.mode->name != NULL; ++test.mode) {
            if (loop->attr.cap.flags & test.mode->flag) {
                self_test_mode(&test);
            }
        }

        uct_rkey_release(loop->md->component, &test.rkey);
        uct_md_mem_dereg(loop->md, test.trial.memh);
    } else {
        self_test_fail(&test, "registering memory");
    }

    report_number("passed", test.passed);
    report_number("failed", test.failed);
    report_close();
    return test.failed;
}
