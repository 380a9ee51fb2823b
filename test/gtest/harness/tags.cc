/* SPDX-License-Identifier: BSD-3-Clause */

#include "tags.h"

#include <cstring>

namespace
{

bytes copy_of(const void *data, size_t length)
{
    const uint8_t *start = static_cast<const uint8_t *>(data);

    return bytes(start, start + length);
}

size_t pack_bytes(void *target, void *arg)
{
    const bytes &data = *static_cast<const bytes *>(arg);

    std::copy(data.begin(), data.end(), static_cast<uint8_t *>(target));
    return data.size();
}

ucs_status_t when_possible(const std::function<ucs_status_t()> &attempt)
{
    ucs_status_t status;

    WAIT_FOR((status = attempt()) != UCS_ERR_NO_RESOURCE);
    return status;
}

} // namespace

tagged_receive::tagged_receive(entity &side, size_t length)
    : memory(side.alloc(length + 1)), m_length(length)
{
    m_handle.uct.tag_consumed_cb = on_match;
    m_handle.uct.completed_cb    = on_data;
    m_handle.uct.rndv_cb         = on_request;
    m_handle.self                = this;
}

ucs_status_t tagged_receive::post(uct_tag_t tag, uct_tag_t mask)
{
    uct_iov_t iov = memory.iov(0, m_length);

    return uct_iface_tag_recv_zcopy(memory.owner.iface, tag, mask, &iov, 1,
                                    &m_handle.uct);
}

ucs_status_t tagged_receive::cancel(bool force)
{
    return uct_iface_tag_recv_cancel(memory.owner.iface, &m_handle.uct, force);
}

const tagged_message &tagged_receive::wait(where at)
{
    WAIT_FOR(completions > 0);
    check_true(completions == 1, "it completes once", at);
    check_true(matches == (m_message.status != UCS_ERR_CANCELED),
               "its match is announced once", at);
    check_true(memory.data[m_length] == 0, "the guard byte is untouched", at);
    return m_message;
}

tagged_receive &tagged_receive::of(uct_tag_context_t *context)
{
    return *reinterpret_cast<handle_with_owner *>(context)->self;
}

void tagged_receive::on_match(uct_tag_context_t *context)
{
    ++of(context).matches;
}

void tagged_receive::on_data(uct_tag_context_t *context, uct_tag_t tag,
                             uint64_t imm, size_t length, void *inline_data,
                             ucs_status_t status)
{
    tagged_receive &self = of(context);

    ++self.completions;
    if (self.on_completion) {
        call_back(self.on_completion);
    }

    self.m_message.status = status;
    self.m_message.tag    = tag;
    self.m_message.imm    = imm;
    if (status == UCS_OK) {
        self.m_message.data = copy_of(
                (inline_data != nullptr) ? inline_data : self.memory.data,
                length);
    }
}

void tagged_receive::on_request(uct_tag_context_t *context, uct_tag_t tag,
                                const void *header, unsigned length,
                                ucs_status_t status, unsigned)
{
    on_data(context, tag, 0, length, const_cast<void *>(header), status);
    of(context).m_message.is_rendezvous = true;
}

tag_pair::tag_pair(const std::string &settings)
{
    entity_params params("TM_ENABLE=y " + settings);

    params.rx_headroom = 3;
    params.adjust      = [this](uct_iface_params_t &args) {
        args.field_mask |= UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB |
                           UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG |
                           UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB |
                           UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG;
        args.eager_cb  = eager_arrived;
        args.eager_arg = this;
        args.rndv_cb   = rendezvous_arrived;
        args.rndv_arg  = this;
    };

    sender = &open_entity(params);
    sender->require(UCT_IFACE_FLAG_TAG_EAGER_ZCOPY, "tag matching");
    target = &open_entity(params);
    ep     = &connect(*sender, *target);
    send(*ep, {1});
    CHECK_BYTES(receive(*target), {1});
}

tagged_receive &tag_pair::expect(uct_tag_t tag, size_t length, uct_tag_t mask)
{
    tagged_receive &result = make<tagged_receive>(*target, length);

    CHECK_OK(when_possible([&] { return result.post(tag, mask); }));
    settle();
    return result;
}

tagged_message tag_pair::take_unexpected(where)
{
    WAIT_FOR(!unexpected.empty());

    tagged_message first = unexpected.front();
    unexpected.erase(unexpected.begin());
    return first;
}

uct_iov_t tag_pair::registered(const bytes &data)
{
    buffer &source = sender->alloc(data.size() + 1);

    source.write(0, data);
    return source.iov(0, data.size());
}

void tag_pair::send_short(uct_tag_t tag, const bytes &data)
{
    CHECK_OK(when_possible([&] {
        return uct_ep_tag_eager_short(ep->handle, tag, data.data(),
                                      data.size());
    }));
}

void tag_pair::send_bcopy(uct_tag_t tag, const bytes &data, uint64_t imm)
{
    ssize_t length;

    WAIT_FOR((length = uct_ep_tag_eager_bcopy(ep->handle, tag, imm, pack_bytes,
                                              const_cast<bytes *>(&data), 0)) !=
             UCS_ERR_NO_RESOURCE);
    CHECK_EQ(length, data.size());
}

void tag_pair::send_zcopy(uct_tag_t tag, const bytes &data, uint64_t imm)
{
    uct_iov_t iov    = registered(data);
    completion &done = make<completion>();

    CHECK_STATUS(when_possible([&] {
                     return uct_ep_tag_eager_zcopy(ep->handle, tag, imm, &iov,
                                                   1, 0, done.handle());
                 }),
                 UCS_INPROGRESS);
    CHECK_OK(done.wait());
}

void tag_pair::send_request(uct_tag_t tag, const bytes &header)
{
    CHECK_OK(when_possible([&] {
        return uct_ep_tag_rndv_request(ep->handle, tag, header.data(),
                                       header.size(), 0);
    }));
}

void *tag_pair::send_rendezvous(uct_tag_t tag, const bytes &header,
                                const bytes &data, completion &done)
{
    uct_iov_t iov = registered(data);
    void *handle;

    CHECK_STATUS(when_possible([&] {
                     handle = uct_ep_tag_rndv_zcopy(
                             ep->handle, tag, header.data(), header.size(),
                             &iov, 1, 0, done.handle());
                     return UCS_PTR_STATUS(handle);
                 }),
                 UCS_INPROGRESS);
    return handle;
}

ucs_status_t tag_pair::eager_arrived(void *arg, void *data, size_t length,
                                     unsigned flags, uct_tag_t tag,
                                     uint64_t imm, void **)
{
    tag_pair &self = *static_cast<tag_pair *>(arg);
    bool is_kept   = false;

    self.unexpected.push_back({UCS_OK, tag, imm, copy_of(data, length)});
    call_back([&] {
        CHECK(flags & UCT_CB_PARAM_FLAG_FIRST);
        is_kept = self.on_eager && self.on_eager(data, flags);
    });
    return is_kept ? UCS_INPROGRESS : UCS_OK;
}

ucs_status_t
tag_pair::rendezvous_arrived(void *arg, unsigned, uint64_t tag,
                             const void *header, unsigned header_length,
                             uint64_t address, size_t length, const void *key)
{
    tag_pair &self = *static_cast<tag_pair *>(arg);

    call_back([&] {
        remote_memory source = {address, UCT_INVALID_RKEY};

        if (key != nullptr) {
            source.rkey = unpack_key(
                    copy_of(key, self.sender->md_attr.rkey_packed_size));
        }
        self.unexpected.push_back({UCS_OK, tag, 0,
                                   copy_of(header, header_length), true, source,
                                   length});
    });
    return UCS_OK;
}
