/* SPDX-License-Identifier: BSD-3-Clause */

#include "stream.h"

#include <cstring>

namespace
{

const size_t GUARD       = 8;
const uint8_t BACKGROUND = 0xa5;
const uint8_t SCRIBBLE   = 0xdd;

/* With guards, and room to start at any alignment. */
size_t slot_size(const shape &form)
{
    return ((form.length + 7) & ~size_t(7)) + (3 * GUARD);
}

uint64_t to_word(const bytes &data)
{
    return load_word(data.data(), data.size());
}

bytes gather(const std::vector<uct_iov_t> &iov)
{
    bytes data;

    for (const uct_iov_t &piece : iov) {
        const uint8_t *start = static_cast<uint8_t *>(piece.buffer);
        data.insert(data.end(), start, start + piece.length);
    }
    return data;
}

void scribble(const std::vector<uct_iov_t> &iov)
{
    for (const uct_iov_t &piece : iov) {
        memset(piece.buffer, SCRIBBLE, piece.length);
    }
}

bool is_background(const uint8_t *start, const uint8_t *end)
{
    while ((start < end) && (*start == BACKGROUND)) {
        ++start;
    }
    return start == end;
}

} // namespace

struct stream::record {
    explicit record(const shape &form) : op(form)
    {
    }

    bool awaits_callback() const
    {
        return (status == UCS_INPROGRESS) && (op.comp != nullptr);
    }

    operation op;
    completion comp;
    size_t slot         = 0;
    size_t offset       = 0;
    ucs_status_t status = UCS_OK;
    bytes data;    /* what it carries, or what an atomic finds */
    bytes fetched; /* what a get or an atomic had delivered when it completed */
};

stream::stream(endpoint &sender, entity &receiver, size_t capacity)
    : stream(sender, receiver, receiver.alloc(capacity))
{
}

stream::stream(endpoint &sender, entity &receiver, buffer &remote)
    : stream(sender, receiver, sender.owner.alloc(remote.length), remote.data,
             remote.remote())
{
}

stream::stream(endpoint &sender, entity &receiver, buffer &local, uint8_t *view,
               remote_memory remote)
    : ep(sender), target(receiver), m_local(local), m_view(view),
      m_remote(remote), m_am_id(1 + (receiver.streams++ % (UCT_AM_ID_MAX - 1))),
      m_random(receiver.streams)
{
}

stream::~stream()
{
    for (record *entry : m_records) {
        delete entry;
    }
}

bool stream::has_room(const shape &form) const
{
    return m_used + slot_size(form) <= m_local.length;
}

stream::record &stream::prepare(const shape &form)
{
    CHECK(has_room(form));
    m_records.push_back(new record(form));

    record &entry = *m_records.back();
    operation &op = entry.op;
    entry.slot    = m_used;
    entry.offset  = m_used + GUARD +
                   (m_random.below(8) & (form.is_atomic() ? -form.length : 7));
    entry.data = pattern(form.length, m_random.next());
    op.remote  = m_remote + entry.offset;
    op.am_id   = m_am_id;
    op.header.assign(entry.data.data(), entry.data.data() + form.header);
    memset(m_local.data + entry.slot, BACKGROUND, slot_size(form));
    memset(m_view + entry.slot, BACKGROUND, slot_size(form));

    /* The pieces lie backwards, so that reading across their ends shows */
    size_t payload = form.length - form.header;
    for (size_t i = 0; i < form.pieces; ++i) {
        size_t start = payload * i / form.pieces;
        size_t end   = payload * (i + 1) / form.pieces;
        op.iov.push_back(
                m_local.iov(entry.offset + payload - end, end - start));
        if ((form.is_am() || form.is_put()) && (end > start)) {
            memcpy(op.iov.back().buffer, &entry.data[form.header + start],
                   end - start);
        }
    }

    if (form.is_get() || form.is_atomic()) {
        std::copy(entry.data.begin(), entry.data.end(), m_view + entry.offset);
    }
    if (form.is_atomic()) {
        op.operand = m_random.next();
        op.compare = m_random.below(2) ? to_word(entry.data) : m_random.next();
        op.result  = m_local.data + entry.offset;
    }
    if (form.wants_completion || form.is_atomic()) {
        op.comp            = &entry.comp;
        entry.comp.on_done = [this, &entry] { on_local_completion(entry); };
    }
    return entry;
}

void stream::on_local_completion(record &entry)
{
    if (entry.op.form.is_get() || entry.op.form.is_atomic()) {
        entry.fetched = gather(entry.op.iov);
    }
    scribble(entry.op.iov);
}

ucs_status_t stream::try_post(const shape &form)
{
    random_source before = m_random;
    record &entry        = prepare(form);
    ucs_status_t status  = ::try_post(ep, entry.op);

    if (UCS_STATUS_IS_ERR(status)) {
        CHECK_EQ(entry.comp.calls, 0);
        delete m_records.back();
        m_records.pop_back();
        m_random = before;
        return status;
    }

    entry.status = status;
    m_used += slot_size(form);
    std::fill(entry.op.header.begin(), entry.op.header.end(), SCRIBBLE);
    if (status == UCS_OK) {
        on_local_completion(entry);
    } else {
        CHECK(form.is_zcopy() || form.is_get() || (form.kind == ATOMIC_FETCH));
    }
    return status;
}

void stream::post(const shape &form, size_t count, where at)
{
    ucs_status_t status;

    for (size_t i = 0; i < count; ++i) {
        if (!has_room(form)) {
            finish(at);
        }
        for (waiter waiting("a send resource", at);
             (status = try_post(form)) == UCS_ERR_NO_RESOURCE;) {
            waiting.turn();
        }
        if (UCS_STATUS_IS_ERR(status)) {
            check_accepted(status, form.name().c_str(), at);
        }
    }
}

void stream::post_or_queue(const shape &form, size_t count)
{
    for (size_t i = 0; i < count; ++i) {
        ucs_status_t status = try_post(form);
        if (status != UCS_ERR_NO_RESOURCE) {
            CHECK_ACCEPTED(status);
            check_true(m_queued == 0, "no send to overtake a pending request");
            continue;
        }

        size_t ticket = m_issued;
        status        = make<pending_request>([this, form, ticket] {
                     CHECK_EQ(ticket, m_issued - m_queued);
                     ucs_status_t result = try_post(form);
                     if (result == UCS_ERR_NO_RESOURCE) {
                         return result;
                     }
                     --m_queued;
                     CHECK_ACCEPTED(result);
                     return UCS_OK;
                 }).add_to(ep);
        if (status == UCS_ERR_BUSY) {
            /* It promises that any operation can go now */
            CHECK_EQ(m_queued, 0);
            CHECK_ACCEPTED(try_post(form));
        } else {
            CHECK_OK(status);
            ++m_issued;
            ++m_queued;
        }
    }
}

size_t stream::fill(const shape &form)
{
    ucs_status_t status;
    size_t count = 0;

    while ((status = try_post(form)) != UCS_ERR_NO_RESOURCE) {
        CHECK_ACCEPTED(status);
        ++count;
    }
    return count;
}

void stream::load(size_t count)
{
    for (size_t i = 0; i < count; ++i) {
        for (const shape &form : all_shapes(ep.owner)) {
            post_or_queue(form);
        }
    }
}

stream &stream::warm_up()
{
    post(small_put(ep.owner));
    finish();
    return *this;
}

void stream::finish(where at)
{
    for (waiter waiting("the pending queue to drain", at); m_queued > 0;) {
        waiting.turn();
    }
    flush(ep, UCT_FLUSH_FLAG_REMOTE, at);
    verify(at);
}

/* What holds whether the operation succeeded or not. */
void stream::verify_untouched(const record &entry) const
{
    const shape &form  = entry.op.form;
    const size_t end   = entry.offset + form.length;
    const size_t limit = entry.slot + slot_size(form);

    CHECK_EQ(entry.comp.calls, entry.awaits_callback());
    CHECK_EQ(entry.comp.count(), !entry.comp.calls);
    for (const uint8_t *base : {m_local.data, m_view}) {
        CHECK(is_background(base + entry.slot, base + entry.offset));
        CHECK(is_background(base + end, base + limit));
    }

    /* The device wrote nothing after the completion */
    if (entry.comp.calls > 0) {
        bytes local = gather(entry.op.iov);
        CHECK_BYTES(local, bytes(local.size(), SCRIBBLE));
    }
}

void stream::verify_record(const record &entry, size_t &messages) const
{
    const shape &form    = entry.op.form;
    const uint8_t *place = m_view + entry.offset;
    const bytes received(place, place + form.length);

    if (form.is_am()) {
        CHECK_BYTES(target.inbox[m_am_id].at(messages++), entry.data);
    } else if (form.is_atomic()) {
        CHECK_EQ(to_word(received),
                 atomic_result(form, to_word(entry.data), entry.op.operand,
                               entry.op.compare));
    } else {
        CHECK_BYTES(received, entry.data);
    }

    if (form.is_get() || (form.kind == ATOMIC_FETCH)) {
        bool seen = (entry.status == UCS_OK) || (entry.op.comp != nullptr);
        CHECK_BYTES(seen ? entry.fetched : gather(entry.op.iov), entry.data);
    }
}

void stream::verify(where at)
{
    size_t messages = 0;
    size_t sent     = 0;

    check_range(int64_t(outstanding()), 0, relation::eq,
                "no operation outstanding after the flush", at);

    /* One-sided results first: they must not need the progress below */
    for (bool am : {false, true}) {
        for (size_t i = m_first; i < m_records.size(); ++i) {
            record &entry = *m_records[i];
            if (entry.op.form.is_am() != am) {
                sent += !am;
                continue;
            }

            if (!guarded([&] {
                    verify_untouched(entry);
                    CHECK_OK(entry.comp.status());
                    verify_record(entry, messages);
                })) {
                fail(format("in operation %zu, %s", i,
                            entry.op.form.name().c_str()),
                     at);
            }
        }

        for (waiter waiting("the messages", at); !am && (arrived() < sent);) {
            waiting.turn();
        }
    }

    check_range(int64_t(arrived()), int64_t(sent), relation::eq,
                "messages received == messages sent", at);
    restart();
}

size_t stream::finish_broken(where at)
{
    size_t messages = 0;
    size_t errors   = 0;

    for (waiter waiting("all completions", at); outstanding() > 0;) {
        waiting.turn();
    }
    settle();

    for (size_t i = m_first; i < m_records.size(); ++i) {
        record &entry     = *m_records[i];
        const shape &form = entry.op.form;
        note context(format("operation %zu, %s", i, form.name().c_str()));

        verify_untouched(entry);
        errors += entry.comp.status() != UCS_OK;

        /* Nor did it read a source after the completion */
        for (size_t j = 0; form.is_put() && (j < form.length); ++j) {
            uint8_t byte = m_view[entry.offset + j];
            CHECK((byte == entry.data[j]) || (byte == BACKGROUND));
        }
        if (form.is_am() ? (messages < arrived()) :
                           ((entry.comp.calls > 0) && !form.is_put() &&
                            (entry.comp.status() == UCS_OK))) {
            verify_record(entry, messages);
        }
    }

    CHECK_EQ(arrived(), messages);
    restart();
    return errors;
}

void stream::restart()
{
    /* The records stay, so that a late completion finds its memory */
    for (; m_first < m_records.size(); ++m_first) {
        m_records[m_first]->data    = bytes();
        m_records[m_first]->fetched = bytes();
    }
    m_used = 0;
    target.inbox[m_am_id].clear();
}

void stream::purge()
{
    CHECK_EQ(purge_pending(ep).size(), m_queued);
    m_queued = 0;
}

size_t stream::posted() const
{
    return m_records.size() - m_first;
}

size_t stream::queued() const
{
    return m_queued;
}

size_t stream::outstanding() const
{
    size_t count = 0;

    for (size_t i = m_first; i < m_records.size(); ++i) {
        count += m_records[i]->awaits_callback() &&
                 (m_records[i]->comp.calls == 0);
    }
    return count;
}

size_t stream::arrived() const
{
    return target.inbox[m_am_id].size();
}

stream &open_stream(entity &from, entity &to, size_t capacity)
{
    return make<stream>(connect(from, to), to, capacity);
}

stream &open_stream(const entity_params &params, size_t capacity)
{
    entity &from = open_entity(params);

    return open_stream(from, open_entity(params), capacity);
}

stream &open_fragile(entity &from, entity &to)
{
    stream &traffic = open_stream(from, to).warm_up();

    if (traffic.ep.partner != nullptr) {
        traffic.ep.partner->may_fail = true;
    }
    traffic.ep.on_error = [&traffic](ucs_status_t) { traffic.purge(); };
    return traffic;
}

stream &open_fragile(const entity_params &params)
{
    entity &from = open_entity(params);

    return open_fragile(from, open_entity(params));
}

stream &open_stream_back(stream &forward)
{
    return make<stream>(connect_back(forward.ep, forward.target),
                        forward.ep.owner);
}

void exercise(stream &traffic, where at)
{
    for (shape form : all_shapes(traffic.ep.owner)) {
        if (!form.is_atomic()) {
            limits near(traffic.ep.owner, form.kind);
            form.length = near.min_length;
            traffic.post(form, 1, at);
            form.length = std::min(near.max_length, size_t(20000));
            form.pieces = near.max_pieces;
        } else if (!supports(traffic.target, form)) {
            continue; /* an atomic takes both devices */
        }
        traffic.post(form, 1, at);
    }
    traffic.finish(at);
}

shape small_put(const entity &side)
{
    for (op_kind kind : {PUT_SHORT, PUT_BCOPY}) {
        if (supports(side, kind)) {
            return kind;
        }
    }
    return AM_BCOPY;
}

shape zero_copy(const entity &side, size_t length)
{
    return {supports(side, PUT_ZCOPY) ? PUT_ZCOPY : AM_ZCOPY, length};
}
