/* SPDX-License-Identifier: BSD-3-Clause */

/* How a test is declared, and the variants that it is instantiated for. */

#ifndef MONARCH_TEST_REGISTRY_H_
#define MONARCH_TEST_REGISTRY_H_

#include "check.h"

#include <uct/api/uct.h>

/* Which variants get a test. They combine with `|`. */
enum : unsigned {
    ALL        = 0,
    TO_IFACE   = UCS_BIT(0), /* endpoints are made to an iface address */
    TO_EP      = UCS_BIT(1), /* endpoints are connected in pairs */
    RC         = UCS_BIT(2), /* either RC path */
    RC_MLX5    = UCS_BIT(3),
    RC_VERBS   = UCS_BIT(4),
    SRD        = UCS_BIT(5),
    ONE_MODE   = UCS_BIT(6), /* once for each transport and device */
    PER_DEVICE = UCS_BIT(7), /* once for each device */
    MODEL      = UCS_BIT(8)  /* skipped where there is no NIC model */
};

/* A transport on a device, in one connect mode. */
struct variant {
    bool is(unsigned wanted) const;
    std::string name() const;
    /* The transport that `monarch` stands for here. */
    std::string path_name() const;

    uct_component_h component;
    std::string md_name;
    std::string transport;
    std::string device;
    unsigned traits;
};

struct test_case {
    const char *group;
    const char *name;
    unsigned traits;
    void (*body)();
    const char *file;
    int line;
};

/* It runs as `_group._name/transport/device/mode`. */
#define UCT_TEST(_group, _name, _traits) \
    static void test_##_group##_##_name(); \
    static const bool added_##_group##_##_name = \
            add_test({#_group, #_name, _traits, test_##_group##_##_name, \
                      __FILE__, __LINE__}); \
    static void test_##_group##_##_name()

bool add_test(const test_case &test) noexcept;
const std::vector<test_case> &all_tests();

/* What a memory domain lists now. */
struct resource {
    uct_component_h component;
    std::string md_name;
    uct_tl_resource_desc_t desc;
};

/* "monarch", unless MONARCH_GTEST_COMPONENT names another to compare with. */
std::string component_name();

std::vector<resource> list_resources();

/* All variants of this machine that the environment selects. */
std::vector<variant> find_variants();

/* The variant of the running test. */
const variant &current();
void set_current(const variant &chosen);

/* Whether the variant's device has it. */
bool has_transport(const std::string &name);

/* The same transport on another device. Skips the test if there is none. */
resource other_device(const std::string &transport = current().transport);

/* The value of MONARCH_GTEST_<name>. */
std::string suite_option(const char *name, const char *fallback);

#endif
