/* SPDX-License-Identifier: BSD-3-Clause */

#include "registry.h"
#include "entity.h"

#include <cstdlib>

namespace
{

variant current_variant;

std::vector<test_case> &tests()
{
    static std::vector<test_case> list;
    return list;
}

/* An empty list selects everything. */
bool is_selected(const char *option, const std::string &value)
{
    std::string list = suite_option(option, "");

    return list.empty() ||
           (("," + list + ",").find("," + value + ",") != std::string::npos);
}

/* The path that the transport is meant to take on this device. */
unsigned path_traits(const std::string &transport, const std::string &device)
{
    bool picks = transport == "monarch";

    if ((transport == "monarch_e") || (picks && !device.rfind("efa", 0))) {
        return SRD;
    }
    if ((transport == "monarch_x") || (picks && !device.rfind("mlx5", 0))) {
        return RC | RC_MLX5;
    }
    return RC | RC_VERBS;
}

void add_md_resources(uct_component_h component, const char *md_name,
                      std::vector<resource> &resources)
{
    uct_tl_resource_desc_t *descs;
    uct_md_config_t *config;
    unsigned count;
    uct_md_h md;

    CHECK_OK(uct_md_config_read(component, nullptr, nullptr, &config));
    ucs_status_t status = uct_md_open(component, md_name, config, &md);
    uct_config_release(config);
    CHECK_OK(status);

    CHECK_OK(uct_md_query_tl_resources(md, &descs, &count));
    for (unsigned i = 0; i < count; ++i) {
        resources.push_back({component, md_name, descs[i]});
    }
    uct_release_tl_resource_list(descs);
    uct_md_close(md);
}

void add_component_resources(uct_component_h component, const std::string &name,
                             std::vector<resource> &resources)
{
    uct_component_attr_t attr = {};

    attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                      UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    CHECK_OK(uct_component_query(component, &attr));
    if ((name != attr.name) || (attr.md_resource_count == 0)) {
        return;
    }

    std::vector<uct_md_resource_desc_t> mds(attr.md_resource_count);
    attr.field_mask   = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources = mds.data();
    CHECK_OK(uct_component_query(component, &attr));
    for (const uct_md_resource_desc_t &md : mds) {
        add_md_resources(component, md.md_name, resources);
    }
}

/* The connect modes that the iface offers, as traits. */
std::vector<unsigned> selected_modes(const variant &base)
{
    std::vector<unsigned> modes;

    set_current(base);
    entity &probe = open_entity();
    if (probe.has(UCT_IFACE_FLAG_CONNECT_TO_IFACE) &&
        is_selected("MODES", "iface")) {
        modes.push_back(TO_IFACE);
    }
    if (probe.has(UCT_IFACE_FLAG_CONNECT_TO_EP) && is_selected("MODES", "ep")) {
        modes.push_back(TO_EP);
    }
    release_owned();
    return modes;
}

} // namespace

bool variant::is(unsigned wanted) const
{
    return (traits & wanted) == wanted;
}

std::string variant::name() const
{
    /* A colon separates the patterns of --gtest_filter */
    std::string port = device;
    size_t colon     = port.find(':');

    if (colon != std::string::npos) {
        port[colon] = '.';
    }
    return transport + "/" + port + (is(TO_EP) ? "/ep" : "/iface");
}

std::string variant::path_name() const
{
    return is(SRD) ? "monarch_e" : is(RC_MLX5) ? "monarch_x" : "monarch_v";
}

bool add_test(const test_case &test) noexcept
{
    tests().push_back(test);
    return true;
}

const std::vector<test_case> &all_tests()
{
    return tests();
}

std::string suite_option(const char *name, const char *fallback)
{
    const char *value = getenv(format("MONARCH_GTEST_%s", name).c_str());

    return (value != nullptr) ? value : fallback;
}

std::string component_name()
{
    return suite_option("COMPONENT", "monarch");
}

std::vector<resource> list_resources()
{
    std::vector<resource> resources;
    uct_component_h *components;
    unsigned count;

    CHECK_OK(uct_query_components(&components, &count));
    std::vector<uct_component_h> list(components, components + count);
    uct_release_component_list(components);

    for (uct_component_h component : list) {
        add_component_resources(component, component_name(), resources);
    }
    return resources;
}

std::vector<variant> find_variants()
{
    std::vector<variant> variants;

    for (const resource &found : list_resources()) {
        variant next = {found.component, found.md_name, found.desc.tl_name,
                        found.desc.dev_name, 0};
        if (!is_selected("TLS", next.transport) ||
            !is_selected("DEVICES", next.device)) {
            continue;
        }

        unsigned first = ONE_MODE | PER_DEVICE;
        for (const variant &earlier : variants) {
            if (earlier.device == next.device) {
                first = ONE_MODE;
            }
        }

        for (unsigned mode : selected_modes(next)) {
            next.traits =
                    path_traits(next.transport, next.device) | mode | first;
            variants.push_back(next);
            first = 0;
        }
    }
    return variants;
}

const variant &current()
{
    return current_variant;
}

void set_current(const variant &chosen)
{
    current_variant = chosen;
}

bool has_transport(const std::string &name)
{
    for (const resource &found : list_resources()) {
        if ((name == found.desc.tl_name) &&
            (current().device == found.desc.dev_name)) {
            return true;
        }
    }
    return false;
}

resource other_device(const std::string &transport)
{
    for (const resource &found : list_resources()) {
        if ((transport == found.desc.tl_name) &&
            (current().device != found.desc.dev_name)) {
            return found;
        }
    }
    skip("needs a second device");
}
