/* SPDX-License-Identifier: BSD-3-Clause */

/* Each credit has its receive, however many send and whoever is asleep. */

#include "harness/model.h"
#include "harness/stream.h"
#include "harness/vfs.h"

namespace
{

/* Senders of one iface, which each use up all their credits. */
class crowd
{
public:
    crowd(size_t count, const std::string &settings = "")
        : sender(open_entity(settings)), target(open_entity(settings)),
          m_sent(count), m_received(count)
    {
        if (current().is(RC) && model::srqs().empty()) {
            skip("with no SRQ, each connection has receives of its own");
        }

        for (size_t i = 0; i < count; ++i) {
            m_eps.push_back(&connect(sender, target));
        }
    }

    /* Each has sent at least one when this returns. Returns the most of any. */
    size_t burst()
    {
        size_t most = 0;

        for (size_t i = 0; i < m_eps.size(); ++i) {
            size_t before = m_sent[i];

            WAIT_FOR(try_next(i));
            while (try_next(i)) {
            }
            most = std::max(most, m_sent[i] - before);
        }
        for (endpoint *ep : m_eps) {
            flush(*ep, UCT_FLUSH_FLAG_LOCAL);
        }
        return most;
    }

    void receive_all()
    {
        target.progressing = true;
        while (m_received != m_sent) {
            bytes message = receive(target);
            size_t i      = load_word(message.data());

            CHECK_EQ(load_word(message.data() + 8), m_received.at(i)++);
        }
        settle();
    }

    entity &sender;
    entity &target;

private:
    bool try_next(size_t i)
    {
        bytes message(200);

        store_word(message.data(), 8, i);
        store_word(message.data() + 8, 8, m_sent[i]);
        bool is_sent = try_send(*m_eps[i], message) == UCS_OK;
        m_sent[i] += is_sent;
        return is_sent;
    }

    std::vector<endpoint *> m_eps;
    std::vector<size_t> m_sent;
    std::vector<size_t> m_received;
};

} // namespace

UCT_TEST(credits, first_burst_to_a_target_that_never_ran, MODEL | TO_IFACE)
{
    crowd senders(100);
    model::delta rnr("rnr");

    senders.target.progressing = false;
    CHECK_EQ(senders.burst(), 32);
    CHECK_EQ(rnr(), 0);
    senders.receive_all();
}

UCT_TEST(credits, bursts_of_few_to_a_sleeper, MODEL)
{
    crowd senders(7);

    settle();
    model::delta rnr("rnr");
    for (int round = 0; round < 6; ++round) {
        senders.target.progressing = false;
        CHECK_GE(senders.burst(), 16);
        senders.receive_all();
    }
    CHECK_EQ(rnr(), 0);
}

UCT_TEST(credits, windows_shrink_to_share_the_queue, MODEL | TO_IFACE)
{
    const size_t COUNT = 100, QUEUE = 1024;
    crowd senders(COUNT, format("RX_QUEUE_LEN=%zu", QUEUE));
    size_t most = 0;

    for (int round = 0; round < 6; ++round) {
        senders.burst();
        senders.receive_all();
    }

    model::delta rnr("rnr");
    for (int round = 0; round < 2; ++round) {
        senders.target.progressing = false;
        most                       = senders.burst();
        senders.receive_all();
    }
    CHECK_EQ(rnr(), 0);
    CHECK_LE(most, QUEUE / COUNT);
    CHECK_GE(most, QUEUE / COUNT / 2);
}

UCT_TEST(credits, of_closed_connections_are_promised_again, MODEL | TO_IFACE)
{
    entity &sender = open_entity();
    entity &target = open_entity();

    for (int i = 0; i < 100; ++i) {
        endpoint &ep = connect(sender, target);

        send(ep, pattern(8, i));
        CHECK(receive(target) == pattern(8, i));
        ep.destroy();
        settle();
    }
    CHECK_LE(vfs_number(target, "posted_receives"), 600);
}
