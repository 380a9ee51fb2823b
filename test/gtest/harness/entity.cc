/* SPDX-License-Identifier: BSD-3-Clause */

#include "entity.h"
#include "log.h"
#include "model.h"
#include "uct_v2.h"

#include <cctype>
#include <utility>

namespace
{

/* `owner` is the component or the transport that gives the name its prefix. */
ucs_status_t
modify(void *config, const std::string &owner, const std::string &setting)
{
    size_t equals    = setting.find('=');
    std::string name = owner + "_" + setting.substr(0, equals);

    for (char &letter : name) {
        letter = char(toupper(letter));
    }
    return uct_config_modify(config, name.c_str(),
                             setting.substr(equals + 1).c_str());
}

/* Apply the settings that `config` knows, and return the others. */
std::vector<std::string> apply(void *config, const std::string &owner,
                               const std::vector<std::string> &settings)
{
    std::vector<std::string> unknown;

    for (const std::string &setting : settings) {
        note context(setting);
        ucs_status_t status = modify(config, owner, setting);
        if (status == UCS_ERR_NO_ELEM) {
            unknown.push_back(setting);
        } else {
            CHECK_OK(status);
        }
    }
    return unknown;
}

} // namespace

entity_params::entity_params(const char *list)
    : entity_params(std::string(list))
{
}

entity_params::entity_params(const std::string &list)
    : settings(list), md_name(current().md_name),
      transport(current().transport), device(current().device)
{
}

entity_params &entity_params::on(const resource &place)
{
    md_name = place.md_name;
    device  = place.desc.dev_name;
    return *this;
}

entity_params &entity_params::with_transport(const char *name)
{
    transport = name;
    return *this;
}

ucs_status_t
entity::open_md(const entity_params &params, std::vector<std::string> &settings)
{
    uct_component_h component = current().component;
    uct_md_config_t *config;
    uct_md_h opened;

    CHECK_OK(uct_md_config_read(component, nullptr, nullptr, &config));
    settings = apply(config, component_name(), settings);
    ucs_status_t status =
            uct_md_open(component, params.md_name.c_str(), config, &opened);
    uct_config_release(config);
    if (status != UCS_OK) {
        return status;
    }

    md = opened;
    return uct_md_query(md, &md_attr);
}

ucs_status_t entity::open_iface(const entity_params &params)
{
    uct_iface_params_t args = {};
    uct_iface_h opened;

    args.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                      UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_RX_HEADROOM |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
    if (params.am_alignment != 0) {
        args.field_mask |= UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT |
                           UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET;
    }
    args.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
    args.mode.device.tl_name  = params.transport.c_str();
    args.mode.device.dev_name = params.device.c_str();
    args.rx_headroom          = params.rx_headroom;
    args.am_alignment         = params.am_alignment;
    args.am_align_offset      = params.am_align_offset;
    args.err_handler          = on_ep_error;
    args.err_handler_arg      = this;

    if (params.adjust) {
        params.adjust(args);
    }

    ucs_status_t status = uct_iface_open(md, worker, &args, m_config, &opened);
    if (status == UCS_OK) {
        iface = opened;
    }
    return status;
}

ucs_status_t entity::open(const entity_params &params)
{
    std::vector<std::string> settings = split(params.settings, ' ');
    model::running unstepped;

    ucs_status_t status = open_md(params, settings);
    if (status != UCS_OK) {
        return status;
    }

    CHECK_OK(
            ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &m_async));
    CHECK_OK(uct_worker_create(m_async, UCS_THREAD_MODE_SINGLE, &worker));
    CHECK_OK(uct_md_iface_config_read(md, params.transport.c_str(), nullptr,
                                      nullptr, &m_config));
    settings = apply(m_config,
                     (params.transport == "monarch") ? current().path_name() :
                                                       params.transport,
                     settings);
    for (const std::string &setting :
         apply(m_config, component_name(), settings)) {
        fail("unknown setting " + setting);
    }

    status = open_iface(params);
    if (status != UCS_OK) {
        return status;
    }

    CHECK_OK(uct_iface_query(iface, &attr));
    for (uint8_t id = 0; id < UCT_AM_ID_MAX; ++id) {
        m_slots[id] = {this, id, nullptr};
        CHECK_OK(uct_iface_set_am_handler(iface, id, on_message, &m_slots[id],
                                          0));
    }
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    add_progress([this] { return progress(); });
    return UCS_OK;
}

void entity::close_iface()
{
    model::running unstepped;

    for (endpoint *ep : m_endpoints) {
        ep->destroy();
    }
    if (iface != nullptr) {
        uct_iface_close(iface);
        iface = nullptr;
    }
}

void entity::close()
{
    model::running unstepped;

    close_iface();
    for (buffer *memory : m_buffers) {
        memory->deregister();
    }
    if (m_config != nullptr) {
        uct_config_release(std::exchange(m_config, nullptr));
    }
    if (worker != nullptr) {
        uct_worker_destroy(std::exchange(worker, nullptr));
    }
    if (m_async != nullptr) {
        ucs_async_context_destroy(std::exchange(m_async, nullptr));
    }
    if (md != nullptr) {
        uct_md_close(std::exchange(md, nullptr));
    }
}

void entity::tear_down(stage now)
{
    if (now == stage::ifaces) {
        close();
    }
}

unsigned entity::progress()
{
    return (progressing && (iface != nullptr)) ? uct_worker_progress(worker) :
                                                 0;
}

bool entity::has(uint64_t flags) const
{
    return (attr.cap.flags & flags) == flags;
}

void entity::require(uint64_t flags, const char *what) const
{
    if (!has(flags)) {
        skip(format("the iface has no %s", what));
    }
}

address entity::get_address() const
{
    address result = {
            bytes(attr.device_addr_len), bytes(attr.iface_addr_len), {}};

    CHECK_OK(uct_iface_get_device_address(
            iface,
            reinterpret_cast<uct_device_addr_t *>(result.device.data())));
    CHECK_OK(uct_iface_get_address(
            iface, reinterpret_cast<uct_iface_addr_t *>(result.iface.data())));
    return result;
}

std::string entity::why_unreachable(const address &peer, bool same_device) const
{
    uct_iface_is_reachable_params_t params = {};
    char reason[512]                       = "";

    params.field_mask = UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR |
                        UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR |
                        UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING |
                        UCT_IFACE_IS_REACHABLE_FIELD_INFO_STRING_LENGTH |
                        UCT_IFACE_IS_REACHABLE_FIELD_SCOPE;

    params.device_addr        = peer.device.data();
    params.iface_addr         = peer.iface.data();
    params.info_string        = reason;
    params.info_string_length = sizeof(reason);
    params.scope = same_device ? UCT_IFACE_REACHABILITY_SCOPE_DEVICE :
                                 UCT_IFACE_REACHABILITY_SCOPE_NETWORK;
    if (uct_iface_is_reachable_v2(iface, &params)) {
        return "";
    }

    CHECK(reason[0] != '\0');
    return reason;
}

uct_ep_params_t entity::ep_params(const address *peer, unsigned path) const
{
    uct_ep_params_t params = {};

    params.field_mask =
            UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_PATH_INDEX;
    params.iface      = iface;
    params.path_index = path;
    if (peer != nullptr) {
        params.field_mask |=
                UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
        params.dev_addr = reinterpret_cast<const uct_device_addr_t *>(
                peer->device.data());
        params.iface_addr =
                reinterpret_cast<const uct_iface_addr_t *>(peer->iface.data());
    }
    return params;
}

ucs_status_t
entity::try_create_ep(const address *peer, unsigned path, endpoint **ep_p)
{
    uct_ep_params_t params = ep_params(peer, path);
    uct_ep_h ep;

    ucs_status_t status = uct_ep_create(&params, &ep);
    if (status == UCS_OK) {
        *ep_p = &make<endpoint>(*this, ep);
        m_endpoints.push_back(*ep_p);
    }
    return status;
}

endpoint &entity::create_ep(const address *peer, unsigned path)
{
    endpoint *ep;

    CHECK_OK(try_create_ep(peer, path, &ep));
    return *m_endpoints.back();
}

buffer &entity::alloc(size_t length, unsigned access, int fd)
{
    m_buffers.push_back(&make<buffer>(*this, length, access, fd));
    return *m_buffers.back();
}

void entity::set_handler(uint8_t id, const am_handler &handler)
{
    m_slots[id].handler = handler;
}

ucs_status_t
entity::on_message(void *arg, void *data, size_t length, unsigned flags)
{
    const am_slot *slot = static_cast<am_slot *>(arg);
    ucs_status_t status = UCS_OK;

    if (slot->handler) {
        call_back([&] { status = slot->handler(data, length, flags); });
    } else {
        const uint8_t *start = static_cast<uint8_t *>(data);
        slot->self->inbox[slot->id].emplace_back(start, start + length);
    }
    return status;
}

ucs_status_t entity::on_ep_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    for (endpoint *known : static_cast<entity *>(arg)->m_endpoints) {
        if ((ep != nullptr) && (known->handle == ep)) {
            bool is_excused = known->excuses_io_error;

            known->errors.push_back(status);
            if (known->on_error) {
                call_back([&] { known->on_error(status); });
            }
            excuse_next_line(is_excused);
            return UCS_OK;
        }
    }

    add_failure(format("error '%s' for an endpoint that the user does not have",
                       ucs_status_string(status)));
    return UCS_OK;
}

std::string short_queues()
{
    return std::string("TX_QUEUE_LEN=32 RX_QUEUE_LEN=64") +
           (current().is(RC) ? " TX_CQ_LEN=128" : "");
}

std::string impatient()
{
    if (current().is(SRD)) {
        return "CONNECT_TIMEOUT=1s";
    }

    /* The model does not wait out retries that cannot succeed */
    return model::present() ? "CONNECT_TIMEOUT=1s" :
                              "TIMEOUT=100ms RETRY_COUNT=3 CONNECT_TIMEOUT=2s";
}

entity &open_entity(const entity_params &params, where at)
{
    entity &opened = make<entity>();

    check_status(opened.open(params), UCS_OK, "opening the iface", at);
    return opened;
}
