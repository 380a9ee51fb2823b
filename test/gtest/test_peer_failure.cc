/* SPDX-License-Identifier: BSD-3-Clause */

/* A caller who asks hears of a dead peer, and gets back all that it posted. */

#include "harness/child.h"
#include "harness/model.h"
#include "harness/stream.h"

#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>

namespace
{

/* Sends until the peer, which takes nothing, has no credit left to give. */
void use_up_credits(endpoint &ep)
{
    for (size_t sent = 1; sent > 0; settle()) {
        for (sent = 0; try_send(ep, {}, 1) == UCS_OK;) {
            CHECK_LE(++sent, 100000);
        }
    }
}

/* What UCP sends as a keepalive; it tries again if there is no resource. */
ucs_status_t send_checks_until_error(endpoint &ep)
{
    operation op(AM_BCOPY, ep.owner.alloc(8), {});

    op.am_id    = 1;
    op.am_flags = UCT_SEND_FLAG_PEER_CHECK;
    for (waiter limit("a keepalive to fail"); ep.errors.empty();
         limit.remaining_ms()) {
        try_post(ep, op);
        progress_for(0.01);
    }
    return ep.wait_error();
}

/* The peer's process is killed, or its host falls silent. */
void check_dead_peer(const std::function<ucs_status_t(endpoint &)> &ask)
{
    for (bool is_starved : {false, true}) {
        for (bool is_silent : {false, true}) {
            note context(
                    format("starved: %d, silent: %d", is_starved, is_silent));
            echo_peer peer(open_entity());

            peer.ping(1);
            if (is_starved) {
                peer.stop_progress();
                use_up_credits(peer.ep);
            }
            settle();
            CHECK_EQ(peer.ep.errors.size(), 0);

            model::set(is_silent ? "outage=long" : "outage=0");
            peer.process.kill();
            CHECK(UCS_STATUS_IS_ERR(ask(peer.ep)));
            settle();
            CHECK_EQ(peer.ep.errors.size(), 0);
            model::set("outage=0");
            release_owned();
        }
    }
}

/* A UCP worker on the variant's transport, and one endpoint. */
class ucp_side : public owned
{
public:
    void connect(const channel &other)
    {
        ucp_worker_params_t worker_params = {};
        ucp_ep_params_t ep_params         = {};
        ucp_address_t *own;
        size_t length;

        open_context();
        CHECK_OK(ucp_worker_create(m_context, &worker_params, &m_worker));
        add_progress([this] {
            return progressing ? ucp_worker_progress(m_worker) : 0;
        });

        CHECK_OK(ucp_worker_get_address(m_worker, &own, &length));
        const auto *start = reinterpret_cast<const uint8_t *>(own);
        other.write(bytes(start, start + length));
        ucp_worker_release_address(m_worker, own);

        bytes peer           = other.read();
        ep_params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                               UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                               UCP_EP_PARAM_FIELD_ERR_HANDLER;
        ep_params.address     = reinterpret_cast<ucp_address_t *>(peer.data());
        ep_params.err_mode    = UCP_ERR_HANDLING_MODE_PEER;
        ep_params.err_handler = {on_error, this};
        CHECK_OK(ucp_ep_create(m_worker, &ep_params, &m_ep));

        send();
        receive();
        WAIT_FOR(outstanding == 0);
        other.barrier();
        settle();
        other.barrier();
    }

    void send()
    {
        ucp_request_param_t params = {};

        params.op_attr_mask =
                UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
        params.cb.send   = on_sent;
        params.user_data = this;
        ucs_status_ptr_t request =
                ucp_tag_send_nbx(m_ep, &m_word, sizeof(m_word), 0, &params);
        CHECK(!UCS_PTR_IS_ERR(request));
        outstanding += request != nullptr;
    }

    void tear_down(stage now) override
    {
        if ((now == stage::endpoints) && (m_worker != nullptr)) {
            ucp_worker_destroy(m_worker);
        } else if ((now == stage::ifaces) && (m_context != nullptr)) {
            ucp_cleanup(m_context);
        }
    }

    bool progressing   = true;
    size_t outstanding = 0;
    size_t errors      = 0;

private:
    void receive()
    {
        ucp_request_param_t params = {};
        uint64_t word              = 0;

        params.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        ucs_status_ptr_t request =
                ucp_tag_recv_nbx(m_worker, &word, sizeof(word), 0, 0, &params);
        CHECK(UCS_PTR_IS_PTR(request));
        WAIT_FOR(ucp_request_check_status(request) != UCS_INPROGRESS);
        ucp_request_free(request);
        CHECK_EQ(word, m_word);
    }

    void open_context()
    {
        ucp_params_t params    = {};
        std::string transports = current().transport;
        ucp_config_t *config;

        /* Stock's RC needs it to connect */
        if (transports.rfind("rc_", 0) == 0) {
            transports += ",ud_verbs:aux";
        }

        /* The runner sets one for UCM, which UCP then takes for unused */
        ucs_global_opts.warn_unused_env_vars = 0;

        params.field_mask = UCP_PARAM_FIELD_FEATURES;
        params.features   = UCP_FEATURE_TAG;
        CHECK_OK(ucp_config_read(nullptr, nullptr, &config));
        CHECK_OK(ucp_config_modify(config, "TLS", transports.c_str()));
        CHECK_OK(ucp_config_modify(config, "NET_DEVICES",
                                   current().device.c_str()));
        CHECK_OK(ucp_config_modify(config, "KEEPALIVE_INTERVAL", "100ms"));
        ucs_status_t status = ucp_init(&params, config, &m_context);
        ucp_config_release(config);
        CHECK_OK(status);
    }

    static void on_error(void *arg, ucp_ep_h, ucs_status_t)
    {
        ++static_cast<ucp_side *>(arg)->errors;
    }

    static void on_sent(void *request, ucs_status_t, void *arg)
    {
        --static_cast<ucp_side *>(arg)->outstanding;
        ucp_request_free(request);
    }

    ucp_context_h m_context = nullptr;
    ucp_worker_h m_worker   = nullptr;
    ucp_ep_h m_ep           = nullptr;
    uint64_t m_word         = 0x1122334455667788;
};

using action = std::function<ucs_status_t(endpoint &ep, completion &comp)>;

/* Repeats an action from its own completion, and from the error handler. */
class repeater : public owned
{
public:
    repeater(endpoint &ep, const action &what) : m_ep(ep), m_action(what)
    {
        ep.may_fail = true;
        ep.on_error = [this](ucs_status_t) { attempt(); };
    }

    /* A completion that tries the action, twice in case the first is special */
    completion &trigger()
    {
        completion &comp = make<completion>();

        comp.on_done = [this] {
            for (int i = 0; (i < 2) && (m_accepted.size() < 8); ++i) {
                attempt();
            }
        };
        return comp;
    }

    void finish()
    {
        /* The list grows meanwhile */
        for (size_t done = 0; done < m_accepted.size(); settle()) {
            m_accepted[done++]->wait();
        }
        CHECK_GE(m_attempts, 1);
    }

private:
    void attempt()
    {
        completion &comp = trigger();

        ++m_attempts;
        if (m_action(m_ep, comp) == UCS_INPROGRESS) {
            m_accepted.push_back(&comp);
        }
    }

    endpoint &m_ep;
    action m_action;
    std::vector<completion *> m_accepted;
    size_t m_attempts = 0;
};

ucs_status_t check(endpoint &ep, completion &comp)
{
    return uct_ep_check(ep.handle, 0, comp.handle());
}

/* Each call that takes a completion. */
std::vector<std::pair<std::string, action>>
all_actions(entity &sender, entity &target)
{
    std::vector<std::pair<std::string, action>> actions;
    buffer &local        = sender.alloc(4096);
    remote_memory remote = target.alloc(local.length).remote();

    /* Stock's takes no completion */
    if (component_name() == "monarch") {
        actions.emplace_back("check", check);
    }
    for (unsigned flags :
         {UCT_FLUSH_FLAG_LOCAL, UCT_FLUSH_FLAG_REMOTE, UCT_FLUSH_FLAG_CANCEL}) {
        actions.emplace_back(format("flush %u", flags),
                             [flags](endpoint &ep, completion &comp) {
                                 return uct_ep_flush(ep.handle, flags,
                                                     comp.handle());
                             });
    }

    for (const shape &form : all_shapes(sender)) {
        if (form.is_zcopy() || form.is_get() ||
            ((form.kind == ATOMIC_FETCH) &&
             (form.opcode == UCT_ATOMIC_OP_ADD))) {
            operation op(form, local, remote);

            op.result = local.data;
            actions.emplace_back(form.name(),
                                 [op](endpoint &ep, completion &comp) mutable {
                                     op.comp = &comp;
                                     return try_post(ep, op);
                                 });
        }
    }
    return actions;
}

/* Nothing is left for a cancel, or for a flush of the iface, to wait for. */
void check_drained(endpoint &ep)
{
    ucs_status_t status = try_flush(ep, UCT_FLUSH_FLAG_CANCEL);

    CHECK((status == UCS_OK) || (status == UCS_ERR_CANCELED));
    CHECK_LE(ep.errors.size(), 1);
    close_both_ends(ep);
    WAIT_FOR(uct_iface_flush(ep.owner.iface, 0, nullptr) == UCS_OK);
}

} // namespace

UCT_PEER(ucp_victim)
{
    ucp_side &side = make<ucp_side>();

    side.connect(parent);
    side.progressing = parent.read_number() != 0;
    parent.barrier();
    parent.read_number();
}

UCT_TEST(dead_peer, fails_a_check, MODEL)
{
    open_entity().require(UCT_IFACE_FLAG_EP_CHECK, "keepalive");
    check_dead_peer([](endpoint &ep) { return ep.check_until_error(); });
}

UCT_TEST(dead_peer, fails_a_message_that_checks, MODEL)
{
    check_dead_peer(send_checks_until_error);
}

UCT_TEST(dead_peer, reaches_the_handler_of_ucp, MODEL | TO_IFACE)
{
    for (bool is_starved : {false, true}) {
        note context(format("starved: %d", is_starved));
        child &victim  = make<child>("ucp_victim");
        ucp_side &side = make<ucp_side>();

        side.connect(victim);
        victim.write_number(!is_starved);
        victim.barrier();
        for (size_t i = 0; is_starved && (i < 2000); ++i) {
            side.send();
        }
        settle();
        CHECK_EQ(side.outstanding > 0, is_starved);
        CHECK_EQ(side.errors, 0);

        victim.kill();
        WAIT_FOR((side.errors > 0) && (side.outstanding == 0));
        CHECK_EQ(side.errors, 1);
        release_owned();
    }
}

UCT_TEST(failing_callback, of_a_connection_that_was_up, MODEL)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    operation op(zero_copy(sender, 1000), sender.alloc(1000),
                 target.alloc(1000).remote());

    for (const auto &[name, what] : all_actions(sender, target)) {
        note context(name);
        endpoint &ep  = connect(sender, target);
        auto &repeats = make<repeater>(ep, what);

        send(ep, {});
        receive(target);
        flush(ep, UCT_FLUSH_FLAG_LOCAL);
        settle();
        model::set("outage=long");
        op.comp = &repeats.trigger();
        CHECK_STATUS(try_post(ep, op), UCS_INPROGRESS);
        CHECK(UCS_STATUS_IS_ERR(op.comp->wait()));
        repeats.finish();
        model::set("outage=0");
        check_drained(ep);
    }
}

UCT_TEST(failing_callback, of_a_handshake, MODEL | TO_IFACE)
{
    set_env("UCX_MONARCH_CONNECT_TIMEOUT", "50ms");
    entity &sender = open_entity();
    entity &target = open_entity();

    sender.require(UCT_IFACE_FLAG_EP_CHECK, "keepalive");
    model::set("outage=long");
    for (const auto &[name, what] : all_actions(sender, target)) {
        note context(name);
        endpoint &ep     = connect(sender, target);
        auto &repeats    = make<repeater>(ep, what);
        completion &comp = repeats.trigger();

        CHECK_STATUS(check(ep, comp), UCS_INPROGRESS);
        CHECK(UCS_STATUS_IS_ERR(comp.wait()));
        repeats.finish();
        check_drained(ep);
    }
}
