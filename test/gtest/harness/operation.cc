/* SPDX-License-Identifier: BSD-3-Clause */

#include "operation.h"

#include <cstring>

namespace
{

struct pack_source {
    const void *data;
    size_t length;
    unsigned calls;
};

size_t pack(void *dest, void *arg)
{
    auto *source = static_cast<pack_source *>(arg);

    if (source->length > 0) {
        memcpy(dest, source->data, source->length);
    }
    ++source->calls;
    return source->length;
}

void unpack(void *arg, const void *data, size_t length)
{
    if (length > 0) {
        memcpy(arg, data, length);
    }
}

ucs_status_t bcopy_status(ssize_t packed, const pack_source &source)
{
    /* UCP's pack callbacks advance their request, so they may run only once */
    if (packed == UCS_ERR_NO_RESOURCE) {
        CHECK_EQ(source.calls, 0);
    }
    if (packed < 0) {
        return ucs_status_t(packed);
    }

    CHECK_EQ(source.calls, 1);
    CHECK_EQ(packed, source.length);
    return UCS_OK;
}

ucs_status_t post_am(uct_ep_h ep, const operation &op, uct_completion_t *comp)
{
    if (op.form.kind == AM_SHORT_IOV) {
        return uct_ep_am_short_iov(ep, op.am_id, op.iov.data(), op.iov.size());
    }
    if (op.form.kind == AM_ZCOPY) {
        return uct_ep_am_zcopy(ep, op.am_id, op.header.data(), op.header.size(),
                               op.iov.data(), op.iov.size(), op.am_flags, comp);
    }

    const uct_iov_t &data = op.iov.at(0);
    if (op.form.kind == AM_BCOPY) {
        pack_source source = {data.buffer, data.length, 0};
        return bcopy_status(
                uct_ep_am_bcopy(ep, op.am_id, pack, &source, op.am_flags),
                source);
    }

    uint64_t header;
    CHECK_GE(data.length, sizeof(header));
    memcpy(&header, data.buffer, sizeof(header));
    return uct_ep_am_short(ep, op.am_id, header,
                           static_cast<uint8_t *>(data.buffer) + sizeof(header),
                           data.length - sizeof(header));
}

ucs_status_t post_rma(uct_ep_h ep, const operation &op, uct_completion_t *comp)
{
    uint64_t target = op.remote.address;
    uct_rkey_t rkey = op.remote.rkey;

    if (op.form.kind == PUT_ZCOPY) {
        return uct_ep_put_zcopy(ep, op.iov.data(), op.iov.size(), target, rkey,
                                comp);
    }
    if (op.form.kind == GET_ZCOPY) {
        return uct_ep_get_zcopy(ep, op.iov.data(), op.iov.size(), target, rkey,
                                comp);
    }

    const uct_iov_t &data = op.iov.at(0);
    if (op.form.kind == PUT_SHORT) {
        return uct_ep_put_short(ep, data.buffer, data.length, target, rkey);
    }
    if (op.form.kind == GET_BCOPY) {
        return uct_ep_get_bcopy(ep, unpack, data.buffer, data.length, target,
                                rkey, comp);
    }

    pack_source source = {data.buffer, data.length, 0};
    return bcopy_status(uct_ep_put_bcopy(ep, pack, &source, target, rkey),
                        source);
}

ucs_status_t
post_atomic(uct_ep_h ep, const operation &op, uct_completion_t *comp)
{
    bool wide              = op.form.length == sizeof(uint64_t);
    auto *result64         = static_cast<uint64_t *>(op.result);
    auto *result32         = static_cast<uint32_t *>(op.result);
    uct_atomic_op_t opcode = op.form.opcode;
    uint64_t target        = op.remote.address;
    uct_rkey_t rkey        = op.remote.rkey;

    if (op.form.kind == ATOMIC_POST) {
        return wide ? uct_ep_atomic64_post(ep, opcode, op.operand, target,
                                           rkey) :
                      uct_ep_atomic32_post(ep, opcode, op.operand, target,
                                           rkey);
    }
    if (opcode == UCT_ATOMIC_OP_CSWAP) {
        return wide ? uct_ep_atomic_cswap64(ep, op.compare, op.operand, target,
                                            rkey, result64, comp) :
                      uct_ep_atomic_cswap32(ep, op.compare, op.operand, target,
                                            rkey, result32, comp);
    }
    return wide ? uct_ep_atomic64_fetch(ep, opcode, op.operand, result64,
                                        target, rkey, comp) :
                  uct_ep_atomic32_fetch(ep, opcode, op.operand, result32,
                                        target, rkey, comp);
}

ucs_status_t retry(const std::function<ucs_status_t()> &attempt, where at)
{
    ucs_status_t status;

    for (waiter waiting("a send resource", at);
         (status = attempt()) == UCS_ERR_NO_RESOURCE;) {
        waiting.turn();
    }
    return status;
}

} // namespace

completion::completion(int count) : m_handle{{callback, count, UCS_OK}, this}
{
}

uct_completion_t *completion::handle()
{
    return &m_handle.uct;
}

ucs_status_t completion::status() const
{
    return m_handle.uct.status;
}

int completion::count() const
{
    return m_handle.uct.count;
}

ucs_status_t completion::wait(where at)
{
    for (waiter waiting("a completion", at); calls == 0;) {
        waiting.turn();
    }

    check_true((calls == 1) && (m_handle.uct.count == 0), "one completion", at);
    return status();
}

void completion::callback(uct_completion_t *comp)
{
    completion *self = reinterpret_cast<handle_with_owner *>(comp)->self;

    ++self->calls;
    if (self->on_done) {
        call_back(self->on_done);
    }
}

void completion::tear_down(stage now)
{
    /* A second completion finds the count at zero, and calls nothing */
    if (now == stage::ifaces) {
        check_true(m_handle.uct.count >= 0, "no completion too many");
    }
}

operation::operation(const shape &outline) : form(outline)
{
}

operation::operation(const shape &outline, const buffer &local,
                     remote_memory target, size_t offset)
    : form(outline), iov{local.iov(offset, outline.length)},
      remote(target + offset), result(local.data + offset)
{
}

operation atomic(uct_atomic_op_t opcode, remote_memory target, uint64_t operand,
                 uint64_t *result)
{
    operation op(
            shape((result != nullptr) ? ATOMIC_FETCH : ATOMIC_POST, opcode));

    op.remote  = target;
    op.operand = operand;
    op.result  = result;
    return op;
}

ucs_status_t try_post(endpoint &ep, const operation &op)
{
    uct_completion_t *comp = (op.comp != nullptr) ? op.comp->handle() : nullptr;

    if (op.form.is_am()) {
        return post_am(ep.handle, op, comp);
    }
    return op.form.is_atomic() ? post_atomic(ep.handle, op, comp) :
                                 post_rma(ep.handle, op, comp);
}

ucs_status_t post(endpoint &ep, const operation &op, where at)
{
    ucs_status_t status = retry([&] { return try_post(ep, op); }, at);

    check_accepted(status, "the operation's status", at);
    return status;
}

void perform(endpoint &ep, operation op, where at)
{
    op.comp = &make<completion>();
    if (post(ep, op, at) == UCS_INPROGRESS) {
        check_status(op.comp->wait(at), UCS_OK, "the completion", at);
    }
}

ucs_status_t try_send(endpoint &ep, const bytes &data, uint8_t id)
{
    pack_source source = {data.data(), data.size(), 0};

    return bcopy_status(uct_ep_am_bcopy(ep.handle, id, pack, &source, 0),
                        source);
}

void send(endpoint &ep, const bytes &data, uint8_t id, where at)
{
    check_status(retry([&] { return try_send(ep, data, id); }, at), UCS_OK,
                 "the send's status", at);
}

bytes receive(entity &side, uint8_t id, where at)
{
    std::vector<bytes> &inbox = side.inbox[id];

    for (waiter waiting("a message", at); inbox.empty();) {
        waiting.turn();
    }

    bytes data = std::move(inbox.front());
    inbox.erase(inbox.begin());
    return data;
}

ucs_status_t try_flush(endpoint &ep, unsigned flags, where at)
{
    completion &comp    = make<completion>();
    ucs_status_t status = retry(
            [&] { return uct_ep_flush(ep.handle, flags, comp.handle()); }, at);

    return (status == UCS_INPROGRESS) ? comp.wait(at) : status;
}

void flush(endpoint &ep, unsigned flags, where at)
{
    check_status(try_flush(ep, flags, at), UCS_OK, "the flush", at);
}

pending_request::pending_request(const std::function<ucs_status_t()> &action)
    : m_handle{{callback, {}}, this}, m_action(action)
{
}

ucs_status_t pending_request::add_to(endpoint &ep)
{
    return uct_ep_pending_add(ep.handle, &m_handle.uct, 0);
}

ucs_status_t pending_request::callback(uct_pending_req_t *req)
{
    pending_request *self = reinterpret_cast<handle_with_owner *>(req)->self;
    ucs_status_t status   = UCS_OK;

    call_back([&] {
        CHECK(!self->done && !self->purged);
        ++self->calls;
        status = self->m_action();
    });

    /* UCP frees a request that is done, so the queue must not read it again */
    self->done = status == UCS_OK;
    if (self->done) {
        memset(req->priv, 0xfe, sizeof(req->priv));
    }
    return status;
}

void pending_request::on_purge(uct_pending_req_t *req, void *arg)
{
    pending_request *self = reinterpret_cast<handle_with_owner *>(req)->self;

    if (self->done || self->purged) {
        add_failure("a request that had left the queue was purged");
    }
    self->purged = true;
    memset(req->priv, 0xfe, sizeof(req->priv));
    static_cast<std::vector<pending_request *> *>(arg)->push_back(self);
}

std::vector<pending_request *> purge_pending(endpoint &ep)
{
    std::vector<pending_request *> purged;

    uct_ep_pending_purge(ep.handle, pending_request::on_purge, &purged);
    return purged;
}
