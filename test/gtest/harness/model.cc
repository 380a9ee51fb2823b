/* SPDX-License-Identifier: BSD-3-Clause */

#include "model.h"
#include "registry.h"

#include <infiniband/verbs.h>

namespace model
{

namespace
{

pace current_pace = pace::free;

template <typename Info>
std::vector<Info> list(size_t (*hook)(Info *info, size_t max))
{
    std::vector<Info> infos;
    size_t count;

    /* The async thread may add to them meanwhile */
    require();
    while ((count = hook(infos.data(), infos.size())) > infos.size()) {
        infos.resize(count);
    }
    infos.resize(count);
    return infos;
}

std::vector<nicsim_qp_info_t> qps_of_type(ibv_qp_type type)
{
    std::vector<nicsim_qp_info_t> found;

    for (const nicsim_qp_info_t &qp : list(NICSIM_HOOK(list_qps))) {
        if (qp.type == type) {
            found.push_back(qp);
        }
    }
    return found;
}

nicsim_step_t *step_hook()
{
    static nicsim_step_t *const hook = NICSIM_HOOK(step);
    return hook;
}

} // namespace

bool present()
{
    return step_hook() != nullptr;
}

void require()
{
    if (!present()) {
        skip("needs a NIC model");
    }
}

void set(const std::string &options)
{
    require();
    note context(options);
    CHECK_EQ(NICSIM_HOOK(set)(options.c_str()), 0);
}

void trap_doorbells()
{
#ifdef __x86_64__
    set("doorbell=trap");
#else
    skip("the model traps doorbells only on x86-64");
#endif
}

int64_t counter(const char *name)
{
    require();
    int64_t value = NICSIM_HOOK(counter)(name);
    if (value < 0) {
        fail(format("the model has no counter '%s'", name));
    }
    return value;
}

delta::delta(const char *name) : m_name(name), m_start(counter(name))
{
}

int64_t delta::operator()() const
{
    return counter(m_name) - m_start;
}

std::vector<nicsim_qp_info_t> rc_qps()
{
    return qps_of_type(IBV_QPT_RC);
}

std::vector<nicsim_qp_info_t> ud_qps()
{
    return qps_of_type(IBV_QPT_UD);
}

std::vector<nicsim_cq_info_t> cqs()
{
    return list(NICSIM_HOOK(list_cqs));
}

std::vector<nicsim_srq_info_t> srqs()
{
    return list(NICSIM_HOOK(list_srqs));
}

nicsim_qp_info_t sender_qp()
{
    CHECK_EQ(rc_qps().size(), 2);
    return rc_qps().front();
}

nicsim_qp_info_t target_qp()
{
    CHECK_EQ(rc_qps().size(), 2);
    return rc_qps().back();
}

nicsim_cq_info_t cq(uint32_t cqn)
{
    for (const nicsim_cq_info_t &found : cqs()) {
        if (found.cqn == cqn) {
            return found;
        }
    }
    fail(format("the model has no completion queue %#x", cqn));
}

uint32_t handshake_qpn()
{
    if (current().is(RC)) {
        return ud_qps().back().qpn;
    }

    /* Its data queue pair comes after it */
    return qps_of_type(IBV_QPT_DRIVER).rbegin()[1].qpn;
}

void fail_qp(uint32_t qpn)
{
    require();
    CHECK_EQ(NICSIM_HOOK(fail_qp)(qpn), 0);
}

void set_pace(pace next)
{
    if (!present() || (next == current_pace)) {
        return;
    }

    if (next == pace::free) {
        NICSIM_HOOK(resume)();
    } else if (current_pace == pace::free) {
        step_hook()();
    }
    current_pace = next;
}

void reorder_if_present()
{
    if (present() && current().is(RC)) {
        set("srq_shuffle=1,defer_reads=1,delay_writes=1");
    }
    set_pace(pace::stepped);
}

running::running() : m_saved(current_pace)
{
    set_pace(pace::free);
}

running::~running()
{
    set_pace(m_saved);
}

unsigned step_if_stepped()
{
    return (current_pace == pace::stepped) ? step_hook()() : 0;
}

void run_until_idle()
{
    while (step_if_stepped() > 0) {
    }
}

void end_test()
{
    nicsim_violation_t violation;

    if (!present()) {
        return;
    }

    set_pace(pace::free);
    NICSIM_HOOK(reset)();
    while (NICSIM_HOOK(take_violation)(&violation)) {
        add_failure(format("the model's rule '%s' was broken: %s",
                           violation.rule, violation.text));
    }
}

} // namespace model
