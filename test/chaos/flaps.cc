/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The chaos test of resume: links between two devices carry random operations
 * while the fabric flaps in every way that the model has. No link may lose,
 * repeat or reorder one. A link may break only if it fetches atomics, and only
 * for the reason that their result was lost.
 */

#include "../gtest/harness/log.h"
#include "../gtest/harness/model.h"
#include "../gtest/harness/stream.h"
#include "../gtest/harness/vfs.h"

#include <algorithm>
#include <cstdio>
#include <utility>

namespace
{

constexpr size_t OPERATIONS = 250; /* of one link in one round */
constexpr size_t MAX_QUEUED = 8;
constexpr size_t MAX_LENGTH = 3000;
constexpr size_t SLOT       = 2560; /* three packets */

/*
 * Shows a repeat that the bytes alone would not: its target overwrites each put
 * as soon as it has arrived, and its atomics add to one counter.
 */
class tally
{
public:
    tally(entity &from, entity &to)
        : m_source(from.alloc(SLOT)),
          m_target(to.alloc((OPERATIONS * SLOT) + 8))
    {
        m_source.write(0, bytes(SLOT, 1));
    }

    bool post(endpoint &ep, random_source &random)
    {
        operation put(shape(PUT_ZCOPY, SLOT), m_source,
                      m_target.remote() + (8 + (m_puts * SLOT)));

        if (supports(ep.owner, ATOMIC_POST) && (random.below(2) == 0)) {
            bool is_posted =
                    try_post(ep, atomic(UCT_ATOMIC_OP_ADD, m_target.remote(),
                                        1)) == UCS_OK;
            m_adds += is_posted;
            return is_posted;
        } else if (!supports(ep.owner, PUT_ZCOPY) ||
                   UCS_STATUS_IS_ERR(try_post(ep, put))) {
            return false;
        }

        ++m_puts;
        return true;
    }

    void overwrite()
    {
        for (; (m_taken < m_puts) && (slot(m_taken) == bytes(SLOT, 1));
             ++m_taken) {
            m_target.write(8 + (m_taken * SLOT), bytes(SLOT, 2));
        }
    }

    /* After a flush; or after a failure, which may leave some undone. */
    void verify(bool is_whole)
    {
        overwrite();
        for (size_t i = 0; i < m_taken; ++i) {
            CHECK_BYTES(slot(i), bytes(SLOT, 2));
        }
        CHECK_LE(m_target.word(0), m_adds);
        CHECK(!is_whole ||
              ((m_taken == m_puts) && (m_target.word(0) == m_adds)));
        m_target.write(0, bytes(8 + (m_puts * SLOT), 0));
        m_puts = m_taken = m_adds = 0;
    }

private:
    bytes slot(size_t index) const
    {
        return m_target.read(8 + (index * SLOT), SLOT);
    }

    buffer &m_source;
    buffer &m_target;
    size_t m_puts   = 0;
    size_t m_taken  = 0;
    uint64_t m_adds = 0;
};

class flap_link
{
public:
    flap_link(entity &from, entity &to, bool fetches)
        : m_to(to), m_local(from.alloc(UCS_MBYTE)),
          m_remote(to.alloc(UCS_MBYTE)), m_tally(from, to), m_fetches(fetches),
          m_id(to.streams++)
    {
    }

    void attach(endpoint &ep)
    {
        m_to.streams = m_id;
        m_traffic    = &make<stream>(ep, m_to, m_local, m_remote.data,
                                  m_remote.remote());
        is_broken    = false;
        ep.may_fail  = m_fetches;
        ep.on_error  = [this](ucs_status_t) {
            is_broken = true;
            m_traffic->purge();
        };
    }

    endpoint &ep() const
    {
        return m_traffic->ep;
    }

    bool is_done() const
    {
        return is_broken || (m_posted == OPERATIONS);
    }

    void take_step(random_source &random)
    {
        size_t choice = random.below(100);
        shape form    = random_shape(ep().owner, random, MAX_LENGTH);

        /* On EFA a put that timed out is repeated; docs/failures.md says so */
        if (current().is(RC)) {
            m_tally.overwrite();
        }

        if (is_done() || (m_traffic->queued() >= MAX_QUEUED)) {
            return;
        } else if (choice < 3) {
            CHECK_OK(uct_ep_fence(ep().handle, 0));
        } else if (choice < 25) {
            m_posted += m_tally.post(ep(), random);
        } else if (m_fetches || !form.is_atomic()) {
            m_traffic->post_or_queue(form);
            ++m_posted;
        }
    }

    /* Returns how many operations it has checked. */
    size_t verify()
    {
        WAIT_FOR(is_broken || ((m_traffic->queued() == 0) &&
                               (uct_ep_flush(ep().handle, UCT_FLUSH_FLAG_REMOTE,
                                             nullptr) == UCS_OK)));
        if (is_broken) {
            m_traffic->finish_broken();
        } else {
            m_traffic->verify();
        }
        m_tally.verify(!is_broken);
        return std::exchange(m_posted, 0);
    }

    bool is_broken = false;

private:
    entity &m_to;
    buffer &m_local;
    buffer &m_remote;
    tally m_tally;
    bool m_fetches;
    unsigned m_id;
    stream *m_traffic = nullptr;
    size_t m_posted   = 0;
};

class fabric : public owned
{
public:
    fabric(entity &near, entity &far)
        : m_near(near), m_far(far), m_links{{near, far, false},
                                            {far, near, false},
                                            {near, far, true},
                                            {far, near, true}}
    {
        join(0);
        join(2);
    }

    void play_round()
    {
        restart_watchdog();
        for (waiter limit("the round"); !is_round_over(); limit.turn()) {
            for (size_t steps = m_random.between(1, 16); steps > 0; --steps) {
                m_links[m_random.below(4)].take_step(m_random);
            }
            shake();
        }

        mend();
        for (flap_link &each : m_links) {
            operations += each.verify();
        }
        review_log();
    }

    int64_t evictions() const
    {
        return vfs_number(m_near, "evictions") + vfs_number(m_far, "evictions");
    }

    size_t operations = 0;
    size_t flaps      = 0;
    size_t breaks     = 0;

private:
    /* A paired connection can resume once its first request has completed */
    void join(size_t first)
    {
        endpoint &ep = connect(m_near, m_far);

        m_links[first].attach(ep);
        m_links[first + 1].attach(connect_back(ep, m_far));
        for (size_t i : {first, first + 1}) {
            send(m_links[i].ep(), {});
            flush(m_links[i].ep());
        }
        settle();
    }

    bool is_round_over() const
    {
        return std::all_of(
                std::begin(m_links), std::end(m_links),
                [](const flap_link &each) { return each.is_done(); });
    }

    void mend()
    {
        model::set("outage=0,outage_after=0,port=up");
        m_turns_left = 0;
    }

    void flap()
    {
        static const char *const losses[] = {"all", "tx", "rx", "answers"};
        size_t device = m_random.below(2), kind = m_random.below(6);

        if (kind < 4) {
            model::set(format(
                    "outage_loses@%zu=%s,outage_after@%zu=%zu,outage@%zu=long",
                    device, losses[kind], device, m_random.below(12), device));
        } else if ((kind == 4) || current().is(SRD)) {
            model::set(format("port@%zu=down", device));
        } else if (auto qps = model::rc_qps();
                   qps.size() == (current().is(TO_EP) ? 4 : 8)) {
            /* With more, the self-test is running */
            NICSIM_HOOK(fail_qp)(qps[m_random.below(qps.size())].qpn);
        } else {
            return;
        }

        m_turns_left = m_random.between(1, 30);
        ++flaps;
    }

    /* By the clock too, so that a flap also meets a resume in its middle */
    void shake()
    {
        if (m_turns_left == 1) {
            mend();
            m_next_flap =
                    now() + (1e-4 * double(m_random.below(
                                            m_random.below(4) ? 300 : 10)));
        } else if (m_turns_left > 0) {
            --m_turns_left;
        } else if ((now() >= m_next_flap) && (m_random.below(30) == 0)) {
            flap();
        }
    }

    void review_log()
    {
        for (const std::string &line : take_log(UCS_LOG_LEVEL_DIAG)) {
            m_has_cause |=
                    line.find("its result was lost") != std::string::npos;
            if ((line.find("connection from") != std::string::npos) &&
                (line.find(" failed: ") != std::string::npos) && !m_has_cause) {
                fail("a link broke for another reason: " + line);
            }
        }

        CHECK(!m_links[0].is_broken && !m_links[1].is_broken);
        if (m_links[2].is_broken || m_links[3].is_broken) {
            CHECK(std::exchange(m_has_cause, false));
            m_links[2].ep().destroy();
            m_links[3].ep().destroy();
            ++breaks;
            join(2);
        }
    }

    entity &m_near;
    entity &m_far;
    flap_link m_links[4];
    random_source m_random;
    size_t m_turns_left = 0;
    double m_next_flap  = 0;
    bool m_has_cause    = false;
};

fabric &play(const char *near_settings, const char *far_settings, size_t flaps)
{
    std::string settings = "RESUME_TIMEOUT=60s";

    if (current().is(RC)) {
        settings += " PATH_MTU=1024";
        model::set(
                "srq_shuffle=1,defer_reads=1,old_reads=drop,ud_loss=5,ud_repeat=5,ud_reorder=5");
    }

    entity &near = open_entity(settings + near_settings);
    entity &far  = open_entity(
             entity_params(settings + " " + short_queues() + far_settings)
                     .on(other_device()));
    fabric &game = make<fabric>(near, far);
    model::delta timeouts("timeouts");

    while ((game.operations < scaled(1000 * flaps)) ||
           (game.flaps < scaled(flaps))) {
        game.play_round();
    }

    printf("%zu operations, %zu flaps, %ld time-outs, %zu results lost\n",
           game.operations, game.flaps, timeouts(), game.breaks);
    CHECK_GE(timeouts(), 1);
    return game;
}

} // namespace

/* docs/failures.md has the long mode. */
UCT_TEST(chaos, flaps, MODEL)
{
    play("", "", 50);
}

/* Each side would need four queue pairs */
UCT_TEST(chaos, flaps_and_evictions, MODEL | RC | TO_IFACE)
{
    int64_t evictions = play(" MAX_QPS=2", " MAX_QPS=3", 10).evictions();

    printf("%ld evictions\n", evictions);
    CHECK_GE(evictions, 10);
}
