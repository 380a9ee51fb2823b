/* SPDX-License-Identifier: BSD-3-Clause */

/* One process of the chaos test. */

#include "chaos.h"
#include "../gtest/harness/log.h"
#include "../gtest/harness/model.h"
#include "../gtest/harness/stream.h"
#include "../gtest/harness/uct_v2.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

namespace chaos
{

namespace
{

constexpr size_t MAX_QUEUED     = 8;
constexpr size_t MAX_LENGTH     = 3000;
constexpr double CHECK_INTERVAL = 0.01;

/* The sending end. */
class link
{
public:
    void open(entity &side, size_t sender, int fd)
    {
        void *shared = mmap(nullptr, SHARED_SIZE, PROT_READ | PROT_WRITE,
                            MAP_SHARED, fd, 0);

        CHECK(shared != MAP_FAILED);
        m_sender  = sender;
        m_landing = static_cast<landing *>(shared) + sender;
        m_local   = &side.alloc(LINK_CAPACITY);
    }

    void attach(endpoint &ep, remote_memory target)
    {
        /* This gives the stream the message id 1 + m_sender */
        m_mirror.streams = m_sender;
        m_remote         = target + (m_sender * sizeof(landing));
        m_traffic   = &make<stream>(ep, m_mirror, *m_local, m_landing->memory,
                                  m_remote);
        m_broken    = false;
        m_doomed    = false;
        m_taken     = 0;
        ep.may_fail = true;
        ep.on_error = [this](ucs_status_t status) {
            CHECK(!m_broken && UCS_STATUS_IS_ERR(status));
            give_up();
        };
    }

    void take_step(random_source &random)
    {
        size_t choice = random.below(100);
        shape form    = random_shape(m_local->owner, random, MAX_LENGTH);

        wait("the pending queue",
             [&] { return m_traffic->queued() < MAX_QUEUED; });
        if (m_broken) {
            return;
        }

        if (choice < 92) {
            m_traffic->post_or_queue(form);
        } else if (choice < 96) {
            CHECK_OK(uct_ep_fence(m_traffic->ep.handle, 0));
        } else if (uct_ep_flush(m_traffic->ep.handle, 0, nullptr) == UCS_OK) {
            CHECK_EQ(m_traffic->outstanding(), 0);
        }
    }

    void suffer(uint64_t kind)
    {
        if (m_broken) {
            return;
        }

        endpoint &ep = m_traffic->ep;
        m_doomed     = true;
        if ((kind == BAD_ADDRESS) && supports(ep.owner, GET_ZCOPY)) {
            operation op(GET_ZCOPY, *m_local, m_remote + SHARED_SIZE);
            wait("a send resource",
                 [&] { return try_post(ep, op) != UCS_ERR_NO_RESOURCE; });
        } else if (kind <= INVALIDATE) {
            CHECK_OK(uct_ep_invalidate(ep.handle, nullptr));
        } else if (kind == CANCEL) {
            give_up();
            ucs_status_t status = try_flush(ep, UCT_FLUSH_FLAG_CANCEL);
            CHECK((status == UCS_OK) || (status == UCS_ERR_CANCELED));
            CHECK_EQ(m_traffic->outstanding(), 0);
        } else {
            give_up();
            ep.destroy();
            CHECK_EQ(m_traffic->outstanding(), 0);
        }
    }

    void drain()
    {
        wait("the flush", [&] {
            return (m_traffic->queued() == 0) &&
                   (uct_ep_flush(m_traffic->ep.handle, UCT_FLUSH_FLAG_REMOTE,
                                 nullptr) == UCS_OK);
        });
    }

    /* Check all of this round, and return how many operations that was. */
    size_t verify()
    {
        /* The faults are over, so this tells for sure if the link survived */
        if (!m_broken) {
            m_traffic->post_or_queue(AM_BCOPY);
            drain();
        }

        size_t count = m_traffic->posted();
        m_verifying  = true;
        if (m_broken) {
            m_traffic->finish_broken();
            m_traffic->ep.destroy();
        } else {
            CHECK(!m_doomed);
            m_traffic->verify();
            CHECK_EQ(m_landing->message_bytes.exchange(0), m_taken);
        }
        m_verifying = false;
        m_taken     = 0;
        return count;
    }

    unsigned copy_messages()
    {
        unsigned count = 0;

        for (; m_verifying && (m_taken < m_landing->message_bytes); ++count) {
            uint64_t length = load_word(m_landing->messages + m_taken);
            const uint8_t *data =
                    m_landing->messages + m_taken + sizeof(length);

            m_mirror.inbox[1 + m_sender].emplace_back(data, data + length);
            m_taken += sizeof(length) + length;
        }
        return count;
    }

    bool is_broken() const
    {
        return m_broken;
    }

private:
    void give_up()
    {
        m_broken = true;
        m_traffic->purge();
    }

    /* With keepalives: a sender that awaits credits has nothing in flight. */
    void wait(const char *what, const std::function<bool()> &condition)
    {
        double next_check = now() + CHECK_INTERVAL;

        for (waiter waiting(what); !m_broken && !condition(); waiting.turn()) {
            if (now() > next_check) {
                CHECK_OK(uct_ep_check(m_traffic->ep.handle, 0, nullptr));
                next_check = now() + CHECK_INTERVAL;
            }
        }
    }

    entity &m_mirror       = make<entity>(); /* never opened: only an inbox */
    size_t m_sender        = 0;
    landing *m_landing     = nullptr;
    buffer *m_local        = nullptr;
    remote_memory m_remote = {};
    stream *m_traffic      = nullptr;
    size_t m_taken         = 0;
    bool m_broken          = true;
    bool m_doomed          = false;
    bool m_verifying       = false;
};

class worker : public owned
{
public:
    explicit worker(channel &director) : m_director(director)
    {
        bytes settings = director.read();
        size_t index   = director.read_number();

        m_side = &open_entity(std::string(settings.begin(), settings.end()));
        for (size_t peer = 0; peer < WORKERS; ++peer) {
            int fd = int(director.read_number());

            if (peer == index) {
                m_shared =
                        &m_side->alloc(SHARED_SIZE, UCT_MD_MEM_ACCESS_ALL, fd);
            }
            m_links[peer].open(*m_side, index, fd);
            add_progress(
                    [this, peer] { return m_links[peer].copy_messages(); });
            m_side->set_handler(
                    1 + peer,
                    [this, peer](void *data, size_t length, unsigned) {
                        return record_message(landing_of(peer), data, length);
                    });
        }
    }

    void serve()
    {
        for (;;) {
            switch (m_director.read_number()) {
            case ACCEPT:
                accept(m_director.read_number());
                break;
            case CONNECT:
                connect(m_links[m_director.read_number()]);
                break;
            case COMPLETE:
                complete(*m_accepted[m_director.read_number()]);
                break;
            case RUN:
                run(random_source(m_director.read_number()));
                break;
            case VERIFY:
                verify();
                break;
            default:
                return;
            }
        }
    }

private:
    landing &landing_of(size_t sender) const
    {
        return reinterpret_cast<landing *>(m_shared->data)[sender];
    }

    static ucs_status_t
    record_message(landing &place, const void *data, uint64_t length)
    {
        size_t used = place.message_bytes;

        CHECK_LE(used + sizeof(length) + length, sizeof(place.messages));
        store_word(place.messages + used, sizeof(length), length);
        memcpy(place.messages + used + sizeof(length), data, length);
        place.message_bytes = used + sizeof(length) + length;
        return UCS_OK;
    }

    void accept(size_t sender)
    {
        endpoint *&ep = m_accepted[sender];

        /* The old link's last messages must not count for the new one */
        if (ep != nullptr) {
            ep->destroy();
        }
        settle();
        landing_of(sender).message_bytes = 0;

        if (current().is(TO_EP)) {
            ep           = &m_side->create_ep();
            ep->may_fail = true;
        }
        m_director.write_address((ep != nullptr) ? ep->get_address() :
                                                   m_side->get_address());
        m_director.write_memory(*m_shared);
    }

    void connect(link &to)
    {
        address peer = m_director.read_address();
        endpoint &ep = m_side->create_ep(current().is(TO_EP) ? nullptr : &peer);

        to.attach(ep, m_director.read_memory());
        if (current().is(TO_EP)) {
            CHECK_OK(ep.connect_to_ep(peer));
            m_director.write_address(ep.get_address());
        } else {
            m_director.write_address({});
        }
    }

    void complete(endpoint &ep)
    {
        CHECK_OK(ep.connect_to_ep(m_director.read_address()));
        m_director.write_number(0);
    }

    void cause(const fault &what, random_source &random)
    {
        switch (what.kind) {
        case DEATH:
            raise(SIGKILL);
            break;
        case QP_ERROR:
            /* The async thread may destroy it first, and then nothing breaks */
            if (auto qps = model::rc_qps(); !qps.empty()) {
                NICSIM_HOOK(fail_qp)(qps[random.below(qps.size())].qpn);
            }
            break;
        case REQUEST_ERROR:
            model::set(format("fail_wqe=%zu", random.between(1, 20)));
            break;
        case OUTAGE:
        case PORT_DOWN:
            model::set((what.kind == OUTAGE) ? "outage=1" : "port=down");
            usleep(random.between(100, 3000));
            model::set((what.kind == OUTAGE) ? "outage=0" : "port=up");
            break;
        default:
            m_links[what.link].suffer(what.kind);
        }
    }

    void run(random_source random)
    {
        std::vector<fault> faults(m_director.read_number());

        for (fault &next : faults) {
            next = {m_director.read_number(), m_director.read_number(),
                    m_director.read_number()};
        }

        for (size_t step = 0; step < STEPS; ++step) {
            for (const fault &next : faults) {
                if (next.step == step) {
                    cause(next, random);
                }
            }
            m_links[random.below(WORKERS)].take_step(random);
            if (random.below(8) == 0) {
                progress();
            }
        }

        for (link &to : m_links) {
            to.drain();
        }
        m_director.write_number(0);
    }

    void verify()
    {
        uint64_t operations = 0;
        uint64_t broken     = 0;

        for (size_t peer = 0; peer < WORKERS; ++peer) {
            note context(format("the link to worker %zu", peer));
            operations += m_links[peer].verify();
            broken |= uint64_t(m_links[peer].is_broken()) << peer;
        }

        std::string log = peek_log();
        for (const std::string &line : take_log()) {
            fail("unexpected log line: " + line);
        }
        m_director.write_number(operations);
        m_director.write_number(broken);
        m_director.write(bytes(log.begin(), log.end()));
    }

    channel &m_director;
    entity *m_side   = nullptr;
    buffer *m_shared = nullptr;
    link m_links[WORKERS];
    endpoint *m_accepted[WORKERS] = {};
};

} // namespace

UCT_PEER(chaos)
{
    make<worker>(parent).serve();
}

} // namespace chaos
