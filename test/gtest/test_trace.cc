/* SPDX-License-Identifier: BSD-3-Clause */

/* The lines at the log level "data", and the user's tracer. */

#include "harness/model.h"
#include "harness/stream.h"
#include "harness/tags.h"

#include <ucs/debug/log_def.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace
{

/* Raises the level until the test ends, and keeps the lines of that level. */
class data_log : public owned
{
public:
    data_log() : m_level(std::exchange(level(), UCS_LOG_LEVEL_TRACE_DATA))
    {
        lines.clear();
        ucs_log_push_handler(on_line);
    }

    ~data_log() override
    {
        level() = m_level;
        ucs_log_pop_handler();
    }

    static ucs_log_level_t &level()
    {
        return ucs_global_opts.log_component.log_level;
    }

    static size_t count(const std::string &part)
    {
        return std::count_if(lines.begin(), lines.end(), [&](auto &line) {
            return line.find(part) != std::string::npos;
        });
    }

    static inline std::vector<std::string> lines;

private:
    static ucs_log_func_rc_t
    on_line(const char *, unsigned, const char *, ucs_log_level_t severity,
            const ucs_log_component_config_t *, const char *message, va_list ap)
    {
        char text[512];

        if (severity <= UCS_LOG_LEVEL_DIAG) {
            return UCS_LOG_FUNC_RC_CONTINUE;
        }

        /* Under a release build of UCX, they are marked as debug */
        vsnprintf(text, sizeof(text), message, ap);
        if (strstr(text, ": ep 0x") || strstr(text, ": iface 0x")) {
            lines.emplace_back(text);
        }
        return UCS_LOG_FUNC_RC_STOP;
    }

    ucs_log_level_t m_level;
};

struct tracer : owned {
    explicit tracer(entity &side)
    {
        CHECK_OK(uct_iface_set_am_tracer(side.iface, describe, this));
    }

    static void describe(void *arg, uct_am_trace_type_t type, uint8_t id,
                         const void *data, size_t length, char *text,
                         size_t max)
    {
        tracer &self = *static_cast<tracer *>(arg);
        auto *first  = static_cast<const uint8_t *>(data);

        (type == UCT_AM_TRACE_TYPE_SEND ? self.sent : self.received)
                .emplace_back(first, first + length);
        snprintf(text, max, "<100%%s of %u>", id);
    }

    std::vector<bytes> sent, received;
};

} // namespace

UCT_TEST(trace, tracer_sees_each_message_once, ALL)
{
    make<data_log>();
    entity &sender = open_entity();
    entity &target = open_entity();
    endpoint &ep   = connect(sender, target);
    tracer &out    = make<tracer>(sender);
    tracer &in     = make<tracer>(target);
    buffer &local  = sender.alloc(24);
    size_t count   = 0;

    for (op_kind kind : {AM_SHORT, AM_SHORT_IOV, AM_BCOPY, AM_ZCOPY}) {
        if (!supports(sender, kind)) {
            continue;
        }

        local.write(0, pattern(24, kind));
        operation op(shape(kind, 24), local, {});
        op.am_id = 5;
        if (kind == AM_ZCOPY) {
            op.header = pattern(8, 9);
        }

        perform(ep, op);
        bytes message = receive(target, 5);
        ++count;
        CHECK_EQ(out.sent.size(), count);
        CHECK_EQ(in.received.size(), count);
        CHECK_BYTES(out.sent.back(), (kind == AM_ZCOPY) ? op.header : message);
        CHECK_BYTES(in.received.back(), message);
        CHECK_HAS(data_log::lines.back(),
                  format("RX am_id 5 len %zu", message.size()));
        CHECK_EQ(data_log::count("<100%s of 5>"), 2 * count);
    }

    CHECK(count > 0);
    data_log::level() = UCS_LOG_LEVEL_DIAG;
    send(ep, {1});
    receive(target);
    CHECK_EQ(out.sent.size(), count);
    CHECK_EQ(in.received.size(), count);
}

UCT_TEST(trace, each_operation_has_one_line, ALL)
{
    make<data_log>();
    stream &traffic          = open_stream();
    std::vector<shape> forms = all_shapes(traffic.ep.owner);

    /* These may be too long to go inline, and then use another operation. */
    for (op_kind kind : {AM_SHORT, AM_SHORT_IOV, PUT_SHORT}) {
        if (supports(traffic.ep.owner, kind)) {
            forms.emplace_back(kind, limits(traffic.ep.owner, kind).max_length);
        }
    }

    for (const shape &form : forms) {
        note context(form.name());

        data_log::lines.clear();
        traffic.post(form);
        traffic.finish();
        CHECK_EQ(data_log::count(" TX "), 1);
        CHECK_EQ(data_log::count(" RX "), form.is_am());
        CHECK_HAS(data_log::lines.at(0), form.is_am()  ? "TX am_" :
                                         form.is_put() ? "TX put_" :
                                         form.is_get() ? "TX get_" :
                                                         "TX atomic");
    }
}

UCT_TEST(trace, goes_on_after_pending_requests, ALL)
{
    make<data_log>();
    entity &sender = open_entity(short_queues());
    entity &target = open_entity(short_queues());
    endpoint &ep   = connect(sender, target);
    size_t count   = 0;

    while (try_send(ep, {1}) == UCS_OK) {
        ++count;
    }

    auto &request = make<pending_request>([&] { return try_send(ep, {2}); });
    if (request.add_to(ep) == UCS_OK) {
        WAIT_FOR(request.done);
        ++count;
    }

    send(ep, {3});
    WAIT_FOR(target.inbox[0].size() == count + 1);
    CHECK_EQ(data_log::count("TX am_bcopy"), count + 1);
}

UCT_TEST(trace, tagged_operations, RC | MODEL)
{
    make<data_log>();
    tag_pair &pair         = make<tag_pair>();
    tagged_receive &posted = pair.expect(0x77, 8);

    pair.send_bcopy(0x77, {1, 2, 3});
    posted.wait();
    CHECK_EQ(data_log::count("tag_recv_zcopy tag 0x77"), 1);
    CHECK_EQ(data_log::count("TX tag_eager_bcopy tag 0x77 len 3"), 1);
    CHECK_EQ(data_log::count("RX expected tag 0x77 len 3"), 1);

    pair.send_short(0x78, {1, 2});
    pair.take_unexpected();
    CHECK_EQ(data_log::count("RX unexpected tag 0x78 len 2"), 1);
}
