/* SPDX-License-Identifier: BSD-3-Clause */

#include "entity.h"
#include "model.h"
#include "operation.h"
#include "uct_v2.h"

#include <optional>
#include <utility>

endpoint::endpoint(entity &parent, uct_ep_h ep) : owner(parent), handle(ep)
{
}

address endpoint::get_address() const
{
    address result = owner.get_address();

    result.ep.resize(owner.attr.ep_addr_len);
    CHECK_OK(uct_ep_get_address(
            handle, reinterpret_cast<uct_ep_addr_t *>(result.ep.data())));
    return result;
}

ucs_status_t endpoint::connect_to_ep(const address &peer)
{
    return uct_ep_connect_to_ep(
            handle,
            reinterpret_cast<const uct_device_addr_t *>(peer.device.data()),
            reinterpret_cast<const uct_ep_addr_t *>(peer.ep.data()));
}

bool endpoint::is_connected_to(const address &peer) const
{
    uct_ep_is_connected_params_t params = {
            UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR |
                    UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR,
            peer.device.data(), peer.iface.data(), peer.ep.data()};

    if (!peer.ep.empty()) {
        params.field_mask |= UCT_EP_IS_CONNECTED_FIELD_EP_ADDR;
    }
    return uct_ep_is_connected(handle, &params);
}

ucs_status_t endpoint::wait_error(where at)
{
    for (waiter waiting("the error handler", at); errors.empty();) {
        waiting.turn();
    }

    ucs_status_t status = errors.front();
    errors.erase(errors.begin());
    return status;
}

ucs_status_t endpoint::check_until_error(where at)
{
    double next = 0;

    for (waiter waiting("a keepalive to fail", at); errors.empty();
         waiting.turn()) {
        if (now() > next) {
            CHECK_OK(uct_ep_check(handle, 0, nullptr));
            next = now() + 0.01;
        }
    }
    return wait_error(at);
}

ucs_status_t endpoint::first_error(where at)
{
    ucs_status_t status = try_send(*this, {});

    return ((status == UCS_OK) || (status == UCS_ERR_NO_RESOURCE)) ?
                   wait_error(at) :
                   status;
}

void endpoint::destroy()
{
    if (handle != nullptr) {
        /* On EFA it waits for the device to be done with the user's memory */
        std::optional<model::running> device;
        if (current().is(SRD)) {
            device.emplace();
        }

        purge_pending(*this);
        uct_ep_destroy(std::exchange(handle, nullptr));
    }
}

void endpoint::tear_down(stage now)
{
    if (now != stage::endpoints) {
        return;
    }

    destroy();
    if (!may_fail && !errors.empty()) {
        fail(format("unexpected endpoint error '%s'",
                    ucs_status_string(errors.front())));
    }
}

endpoint &connect_pair(entity &from, entity &to, unsigned path)
{
    endpoint &near       = from.create_ep(nullptr, path);
    endpoint &far        = to.create_ep(nullptr, path);
    address near_address = near.get_address();

    CHECK_OK(near.connect_to_ep(far.get_address()));
    CHECK_OK(far.connect_to_ep(near_address));
    near.partner = &far;
    far.partner  = &near;
    return near;
}

endpoint &connect_to_iface(entity &from, const entity &to, unsigned path)
{
    address peer = to.get_address();

    return from.create_ep(&peer, path);
}

endpoint &connect(entity &from, entity &to, unsigned path)
{
    CHECK_TEXT(from.why_unreachable(to.get_address()), "");
    return current().is(TO_EP) ? connect_pair(from, to, path) :
                                 connect_to_iface(from, to, path);
}

endpoint &connect_back(endpoint &ep, entity &to)
{
    return (ep.partner != nullptr) ? *ep.partner : connect(to, ep.owner);
}

void close_both_ends(endpoint &ep)
{
    ep.destroy();
    if (ep.partner != nullptr) {
        ep.partner->destroy();
    }
}
