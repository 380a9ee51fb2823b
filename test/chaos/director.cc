/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The chaos test's director: deals the faults, and knows what they may break.
 */

#include "chaos.h"
#include "../gtest/harness/model.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

namespace chaos
{

namespace
{

const struct {
    const char *name;
    unsigned weight;
} fault_kinds[FAULT_KINDS] = {
        {"death", 6},          {"bad address", 14}, {"invalidate", 12},
        {"cancel", 12},        {"destroy", 12},     {"QP error", 16},
        {"request error", 16}, {"outage", 10},      {"port down", 2}};

class director : public owned
{
public:
    director()
    {
        for (seat &place : m_seats) {
            /* The workers inherit it */
            place.fd = memfd_create("chaos", 0);
            CHECK_EQ(ftruncate(place.fd, SHARED_SIZE), 0);
        }
    }

    ~director() override
    {
        for (const seat &place : m_seats) {
            close(place.fd);
        }
    }

    void play_round()
    {
        note context(format("round %zu", m_rounds++));

        restart_watchdog();
        if (model::present()) {
            m_stray_errors.emplace("stray_errors");
        }
        mend();
        deal();
        run();
        verify();
    }

    void finish()
    {
        for (const seat &place : m_seats) {
            if (place.process != nullptr) {
                place.process->write_number(QUIT);
                place.process->join();
            }
        }

        printf("%zu operations, %zu faults, %zu broken links, %zu rounds\n",
               operations, faults, m_breaks, m_rounds);
        for (size_t kind = 0; kind < FAULT_KINDS; ++kind) {
            printf("  %s: %zu\n", fault_kinds[kind].name, m_dealt[kind]);
        }
        CHECK_GE(m_breaks, 1);
    }

    size_t operations = 0;
    size_t faults     = 0;

private:
    /* The masks have a bit for the link to each worker. */
    struct seat {
        int fd             = -1;
        child *process     = nullptr;
        uint64_t broken    = UCS_MASK(WORKERS);
        uint64_t may_break = 0;
        bool dies          = false;
        std::vector<fault> faults;
    };

    void start(size_t index)
    {
        child &process = make<child>("chaos");
        std::string list;

        /* Every second worker is short of everything */
        if ((index % 2) == 1) {
            list = short_queues() + " FC_WND_SIZE=8";
        }

        /* Each would need eight queue pairs */
        if (current().is(RC | TO_IFACE) && (index >= 2)) {
            list += format(" MAX_QPS=%zu", (2 * index) - 1);
        }

        if (current().is(SRD)) {
            list += " PROBE_INTERVAL=1s CONNECT_TIMEOUT=2s";
            list += (index < 2) ? "" : " DIRECT=no";
        } else {
            list += model::present() ? "" : " TIMEOUT=250ms";
            list += " PASSIVE_PROBE_INTERVAL=1s CONNECT_TIMEOUT=2s";
        }
        process.write(bytes(list.begin(), list.end()));
        process.write_number(index);
        for (const seat &place : m_seats) {
            process.write_number(place.fd);
        }
        m_seats[index].process = &process;
    }

    void connect(size_t from, size_t to) const
    {
        child &sender = *m_seats[from].process;
        child &target = *m_seats[to].process;

        target.write_number(ACCEPT);
        target.write_number(from);
        address peer    = target.read_address();
        uint64_t memory = target.read_number();
        bytes key       = target.read();

        sender.write_number(CONNECT);
        sender.write_number(to);
        sender.write_address(peer);
        sender.write_number(memory);
        sender.write(key);
        peer = sender.read_address();

        if (current().is(TO_EP)) {
            target.write_number(COMPLETE);
            target.write_number(from);
            target.write_address(peer);
            target.read_number();
        }
    }

    void mend()
    {
        for (size_t index = 0; index < WORKERS; ++index) {
            if (m_seats[index].process == nullptr) {
                start(index);
            }
        }
        for (size_t link = 0; link < WORKERS * WORKERS; ++link) {
            if (m_seats[link / WORKERS].broken & UCS_BIT(link % WORKERS)) {
                connect(link / WORKERS, link % WORKERS);
            }
        }
    }

    fault_kind pick_kind()
    {
        size_t kinds = model::present() ? FAULT_KINDS : QP_ERROR;

        for (;;) {
            size_t kind = m_random.below(kinds);

            /* On EFA, all links of a worker share its queue pair */
            if ((kind == QP_ERROR) && current().is(SRD)) {
                continue;
            }
            if (m_random.below(16) < fault_kinds[kind].weight) {
                return fault_kind(kind);
            }
        }
    }

    void deal_one()
    {
        size_t victim = m_random.below(WORKERS);
        seat &place   = m_seats[victim];
        fault next    = {pick_kind(), m_random.below(STEPS),
                         m_random.below(WORKERS)};

        /* Every fault that is counted does happen: none follows a death */
        if (place.dies) {
            return;
        }

        if (next.kind == DEATH) {
            place.dies = true;
            for (const fault &earlier : place.faults) {
                next.step = std::max(next.step, earlier.step);
            }
            for (seat &other : m_seats) {
                other.may_break |= UCS_BIT(victim);
            }
        } else if (next.kind <= DESTROY) {
            place.may_break |= UCS_BIT(next.link);
        } else if (next.kind <= REQUEST_ERROR) {
            ++m_strays;
        } else if (next.kind == PORT_DOWN) {
            m_strays = WORKERS * WORKERS;
        }

        place.faults.push_back(next);
        ++m_dealt[next.kind];
        ++faults;
    }

    void deal()
    {
        m_strays = 0;
        for (seat &place : m_seats) {
            place = {place.fd, place.process, 0, 0, false, {}};
        }
        for (size_t count = m_random.below(5); count > 0; --count) {
            deal_one();
        }
    }

    void run()
    {
        for (const seat &place : m_seats) {
            place.process->write_number(RUN);
            place.process->write_number(m_random.next());
            place.process->write_number(place.faults.size());
            for (const fault &next : place.faults) {
                for (uint64_t field : {next.kind, next.step, next.link}) {
                    place.process->write_number(field);
                }
            }
        }

        for (seat &place : m_seats) {
            if (place.dies) {
                place.process->join_killed();
                place.process = nullptr;
                place.broken  = UCS_MASK(WORKERS);
            } else {
                place.process->read_number();
            }
        }
        if (model::present()) {
            model::set("fail_wqe=0");
        }
    }

    std::string describe(const seat &place, const bytes &log) const
    {
        std::string text = format("\n  worker %td, broken links %#lx",
                                  &place - m_seats, place.broken);

        for (const fault &next : place.faults) {
            text += format(", %s (link %lu)", fault_kinds[next.kind].name,
                           next.link);
        }
        return text.append(log.begin(), log.end());
    }

    void verify()
    {
        std::string account = "these faults and logs:";
        size_t strays       = 0;

        for (const seat &place : m_seats) {
            if (!place.dies) {
                place.process->write_number(VERIFY);
            }
        }
        for (seat &place : m_seats) {
            if (!place.dies) {
                operations += place.process->read_number();
                place.broken = place.process->read_number();
                m_breaks += __builtin_popcountll(place.broken);
                strays += __builtin_popcountll(place.broken & ~place.may_break);
            }
            account += describe(place,
                                place.dies ? bytes() : place.process->read());
        }

        /* A read that is meant for a dead queue pair can stop its heir */
        if (m_stray_errors) {
            m_strays += (*m_stray_errors)();
        }

        note context(account);
        check_range(int64_t(strays), int64_t(m_strays), relation::le,
                    "no link to break without a cause");
    }

    seat m_seats[WORKERS];
    random_source m_random;
    std::optional<model::delta> m_stray_errors; /* of this round */
    size_t m_strays             = 0; /* links that may break, whichever */
    size_t m_rounds             = 0;
    size_t m_breaks             = 0;
    size_t m_dealt[FAULT_KINDS] = {};
};

} // namespace

/* docs/failures.md has the long mode. */
UCT_TEST(chaos, processes_and_faults, ALL)
{
    director &game = make<director>();

    if (model::present() && current().is(RC)) {
        model::set("srq_shuffle=1,defer_reads=1,delay_writes=1,reuse_qpn=1,"
                   "ud_loss=5,ud_repeat=5,ud_reorder=5");
    }
    while ((game.operations < scaled(50000)) || (game.faults < scaled(50))) {
        game.play_round();
    }
    game.finish();
}

} // namespace chaos
