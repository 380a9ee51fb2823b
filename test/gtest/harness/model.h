/* SPDX-License-Identifier: BSD-3-Clause */

/* The NIC model's hooks. On any other device, each of them skips the test. */

#ifndef MONARCH_TEST_MODEL_H_
#define MONARCH_TEST_MODEL_H_

#include "check.h"

#include <nicsim.h>

namespace model
{

bool present();
void require();

/* Options, in the launcher's syntax. Changes last until the test ends. */
void set(const std::string &options);

/* Have every store to a doorbell register checked and counted. */
void trap_doorbells();

int64_t counter(const char *name);

/* How far a counter has moved since this was made. */
class delta
{
public:
    explicit delta(const char *name);
    int64_t operator()() const;

private:
    const char *m_name;
    int64_t m_start;
};

/* This process's objects, oldest first. */
std::vector<nicsim_qp_info_t> rc_qps();
std::vector<nicsim_qp_info_t> ud_qps();
std::vector<nicsim_cq_info_t> cqs();
std::vector<nicsim_srq_info_t> srqs();

nicsim_cq_info_t cq(uint32_t cqn);

/* Of the only connection that there is. */
nicsim_qp_info_t sender_qp();
nicsim_qp_info_t target_qp();

/* Of the newest iface. */
uint32_t handshake_qpn();

void fail_qp(uint32_t qpn);

enum class pace {
    free,    /* it runs by itself, as a NIC does */
    stepped, /* only inside progress(): the same every time, and faster */
    frozen   /* not at all */
};

/* These do nothing without a model. Each test starts with pace::free. */
void set_pace(pace next);
unsigned step_if_stepped();

/* With pace::stepped: let the device do all it can, with no progress. */
void run_until_idle();

/* Step it, and have it reorder all that a ConnectX may. */
void reorder_if_present();

/*
 * While it lives the model runs by itself, for a call that awaits the device.
 */
class running
{
public:
    running();
    running(const running &)            = delete;
    running &operator=(const running &) = delete;
    ~running();

private:
    pace m_saved;
};

/* Fail the test for each rule that it broke, and undo its options. */
void end_test();

} // namespace model

#endif
