/* SPDX-License-Identifier: BSD-3-Clause */

/* Doorbells that a burst shares by default, and the backstop behind them. */

#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"

#include <ucs/async/async_fwd.h>

#include <ctime>
#include <dirent.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace
{

const size_t LEAD  = 8;  /* requests that ring alone */
const size_t GROUP = 16; /* later ones that share a doorbell */
const size_t SOME  = LEAD + 5;

/* Several ticks of the backstop. */
const useconds_t A_WHILE = 3000;

/* While it lives, the async thread does nothing, and so nor does the backstop.
 */
class async_stall
{
public:
    async_stall() : m_fd(eventfd(1, EFD_NONBLOCK))
    {
        sem_init(&m_has_begun, 0, 0);
        sem_init(&m_may_end, 0, 0);
        CHECK_OK(ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                             m_fd, UCS_EVENT_SET_EVREAD, stall,
                                             this, nullptr));
        take(m_has_begun);
    }

    async_stall(const async_stall &)            = delete;
    async_stall &operator=(const async_stall &) = delete;

    ~async_stall()
    {
        sem_post(&m_may_end);
        ucs_async_remove_handler(m_fd, 1);
        close(m_fd);
    }

private:
    static void take(sem_t &semaphore)
    {
        while (sem_wait(&semaphore) != 0) {
        }
    }

    static void stall(int fd, ucs_event_set_types_t, void *arg)
    {
        auto *self = static_cast<async_stall *>(arg);
        eventfd_t count;

        if (eventfd_read(fd, &count) == 0) {
            sem_post(&self->m_has_begun);
            take(self->m_may_end);
        }
    }

    int m_fd;
    sem_t m_has_begun, m_may_end;
};

bool a_timer_has_expired()
{
    DIR *descriptors = opendir("/proc/self/fd");
    bool found       = false;

    CHECK(descriptors != nullptr);
    while (const dirent *entry = readdir(descriptors)) {
        pollfd timer  = {int(strtol(entry->d_name, nullptr, 10)), POLLIN, 0};
        char kind[64] = "";

        found |= (readlinkat(dirfd(descriptors), entry->d_name, kind,
                             sizeof(kind) - 1) > 0) &&
                 (strstr(kind, "[timerfd]") != nullptr) &&
                 (poll(&timer, 1, 0) == 1);
    }
    closedir(descriptors);
    return found;
}

/* Connections have deadlines too, which may spoil a try, but not all tries. */
bool always_leaves_a_timer(const std::function<void()> &code)
{
    for (int i = 0; i < 20; ++i) {
        usleep(A_WHILE);

        async_stall stall;
        code();
        usleep(A_WHILE);
        if (!a_timer_has_expired()) {
            return false;
        }
    }
    return true;
}

void require_bursts()
{
    if (current().is(RC_VERBS)) {
        skip("monarch_v has no bursts");
    } else if (current().is(SRD) &&
               (make<entity>().open("DIRECT=y") != UCS_OK)) {
        take_log();
        skip("libefa writes the rings of this device");
    }
}

/* Connected and idle, on a model that counts each doorbell. */
stream &open_counted(const char *settings = "")
{
    model::trap_doorbells();
    stream &traffic = open_stream(settings).warm_up();

    /* Messages would bring grants, which have doorbells of their own */
    require(traffic.ep.owner, PUT_SHORT);
    settle();
    model::set_pace(model::pace::stepped);
    return traffic;
}

/* Requests that doorbells have announced since it was made. */
class announced
{
public:
    int64_t operator()() const
    {
        model::run_until_idle();
        return m_wqes() - m_datagrams();
    }

private:
    model::delta m_wqes{"wqes"}, m_datagrams{"wqes_ud"};
};

void post_puts(stream &traffic, size_t count)
{
    for (size_t i = 0; i < count; ++i) {
        CHECK_OK(traffic.try_post(PUT_SHORT));
    }
}

/* Posts a burst that the backstop has no time for. Returns how many wait. */
size_t post_burst(stream &traffic)
{
    async_stall stall;
    announced requests;

    post_puts(traffic, SOME);
    return SOME - requests();
}

/* One round of a program that is never late. Returns whether it had a burst. */
bool holds_until_progress(stream &traffic)
{
    bool holds;

    usleep(A_WHILE);
    {
        async_stall stall;
        announced requests;

        post_puts(traffic, SOME);
        holds = (requests() < int64_t(SOME));
        traffic.ep.owner.progress();
    }
    traffic.finish();
    return holds;
}

void compute(useconds_t duration)
{
    const auto cpu_time = [] {
        timespec time;

        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return (time.tv_sec * 1000000) + (time.tv_nsec / 1000);
    };

    for (int64_t end = cpu_time() + duration; cpu_time() < end;) {
    }
}

/* With no call to UCX. */
void await(const std::function<bool()> &condition)
{
    for (double end = now() + timeout_seconds(); !condition(); usleep(50)) {
        CHECK(now() < end);
    }
}

} // namespace

UCT_TEST(bursts, later_requests_share_doorbells, MODEL | ONE_MODE)
{
    require_bursts();
    stream &traffic = open_counted();
    {
        async_stall stall;
        model::delta doorbells("doorbells");
        announced requests;

        for (size_t i = 1; i <= LEAD + (3 * GROUP) + 5; ++i) {
            post_puts(traffic, 1);
            CHECK_EQ(requests(), (i <= LEAD) ? i : (i - ((i - LEAD) % GROUP)));
        }

        CHECK_EQ(doorbells(), LEAD + 3);
        traffic.ep.owner.progress();
        CHECK_EQ(requests(), traffic.posted());
        CHECK_EQ(doorbells(), LEAD + 4);
    }
    traffic.finish();
}

UCT_TEST(bursts, user_who_is_about_to_wait_ends_one, MODEL | ONE_MODE)
{
    require_bursts();
    stream &traffic                    = open_counted();
    entity &sender                     = traffic.ep.owner;
    const std::function<void()> ends[] = {
            [&] { sender.progress(); },
            [&] { uct_ep_flush(traffic.ep.handle, 0, nullptr); },
            [&] { uct_iface_flush(sender.iface, 0, nullptr); },
            [&] { uct_iface_event_arm(sender.iface, UCT_EVENT_SEND_COMP); },
            [&] { CHECK_OK(uct_ep_fence(traffic.ep.handle, 0)); },
            [&] { CHECK_OK(uct_iface_fence(sender.iface, 0)); },
            [&] { CHECK_ACCEPTED(traffic.try_post(zero_copy(sender, 4096))); },
            [&] { traffic.fill(PUT_SHORT); }};
    async_stall stall;

    for (const auto &end : ends) {
        note context(format("end %td", &end - ends));
        size_t before = traffic.posted();
        announced requests;

        post_puts(traffic, SOME);
        CHECK_EQ(requests(), LEAD);
        end();

        /* A flush may add a request of its own */
        CHECK_GE(requests(), traffic.posted() - before);
        traffic.finish();
    }
}

UCT_TEST(bursts, follow_the_sender_to_another_queue_pair, MODEL | RC | ONE_MODE)
{
    require_bursts();
    model::trap_doorbells();
    stream &first  = open_stream().warm_up();
    stream &second = open_stream(first.ep.owner, first.target).warm_up();

    settle();
    model::set_pace(model::pace::stepped);

    async_stall stall;
    announced requests;

    post_puts(first, SOME);
    post_puts(second, 3);
    CHECK_EQ(requests(), SOME);

    /* Requests that take turns have nothing to share */
    post_puts(first, 1);
    for (size_t i = 1; i <= 100; ++i) {
        post_puts(second, 1);
        post_puts(first, 1);
        CHECK_EQ(requests(), SOME + 4 + (2 * i));
    }
    first.finish();
    second.finish();
}

UCT_TEST(bursts, one_from_a_callback_ends_with_progress, MODEL | ONE_MODE)
{
    require_bursts();
    stream &traffic  = open_counted();
    entity &sender   = traffic.ep.owner;
    buffer &local    = sender.alloc(100);
    completion &comp = make<completion>();
    operation op(zero_copy(sender, 100), local,
                 traffic.target.alloc(100).remote());
    {
        async_stall stall;
        announced requests;

        op.comp      = &comp;
        comp.on_done = [&] {
            post_puts(traffic, SOME);
            CHECK_EQ(requests(), 1 + LEAD);
        };
        CHECK_STATUS(try_post(traffic.ep, op), UCS_INPROGRESS);
        CHECK_EQ(requests(), 1);
        sender.progress();
        CHECK_EQ(comp.calls, 1);
        CHECK_EQ(requests(), 1 + SOME);
    }
    traffic.finish();
}

UCT_TEST(bursts, leave_a_sender_that_sleeps, MODEL | ONE_MODE)
{
    require_bursts();
    stream &traffic = open_counted();
    announced requests;

    CHECK_EQ(post_burst(traffic), SOME - LEAD);
    await([&] { return requests() == SOME; });

    /* It wakes up after the backstop's last look */
    usleep(A_WHILE);
    post_puts(traffic, 1);
    await([&] { return requests() == SOME + 1; });
    traffic.finish();
}

UCT_TEST(bursts, messages_reach_the_peer_of_a_sender_that_sleeps, ONE_MODE)
{
    stream &traffic = open_stream().warm_up();

    for (size_t count = 1; count <= LEAD + (2 * GROUP); ++count) {
        size_t expected = traffic.arrived();

        while ((traffic.arrived() + count > expected) &&
               (traffic.try_post(shape(AM_SHORT)) == UCS_OK)) {
            ++expected;
        }

        traffic.ep.owner.progressing = false;
        WAIT_FOR(traffic.arrived() == expected);
        traffic.ep.owner.progressing = true;
        traffic.finish();
    }
}

UCT_TEST(bursts, leave_senders_that_poll_memory, ONE_MODE)
{
    entity &left = open_entity(), &right = open_entity();
    endpoint &there       = connect(left, right);
    endpoint *const eps[] = {&there, &connect_back(there, right)};
    buffer *const flags[] = {&right.alloc(8), &left.alloc(8)};
    const auto put        = [&](int side, uint64_t value) {
        remote_memory flag = flags[side]->remote();

        return uct_ep_put_short(eps[side]->handle, &value, sizeof(value),
                                       flag.address, flag.rkey);
    };

    require(left, PUT_SHORT);
    for (int side : {0, 1}) {
        WAIT_FOR(put(side, 0) == UCS_OK);
        flush(*eps[side]);
    }

    for (uint64_t round = 1; round <= 100; ++round) {
        for (int side : {0, 1}) {
            CHECK_OK(put(side, round));
            await([&] {
                return __atomic_load_n(&flags[side]->word(0),
                                       __ATOMIC_ACQUIRE) == round;
            });
        }
    }
}

UCT_TEST(bursts, lone_operations_ring_at_once_with_no_timer, MODEL | ONE_MODE)
{
    stream &traffic = open_counted();

    /* Most of these progress calls find nothing */
    CHECK(!always_leaves_a_timer([&] {
        for (size_t i = 0; i < 3 * GROUP; ++i) {
            announced requests;

            post_puts(traffic, 1);
            CHECK_EQ(requests(), 1);
            traffic.ep.owner.progress();
        }
    }));
    traffic.finish();
}

UCT_TEST(bursts, ping_pong_rings_at_once_with_no_timer, MODEL | ONE_MODE)
{
    stream &forth = open_counted();
    stream &back  = open_stream_back(forth).warm_up();

    CHECK(!always_leaves_a_timer([&] {
        for (size_t i = 0; i < 6 * GROUP; ++i) {
            stream &turn    = (i % 2) ? back : forth;
            size_t expected = turn.arrived() + 1;

            model::run_until_idle();
            announced requests;

            CHECK_OK(turn.try_post(shape(AM_SHORT)));
            CHECK_EQ(requests(), 1);
            WAIT_FOR(turn.arrived() == expected);
        }
    }));
    forth.finish();
    back.finish();
}

UCT_TEST(bursts, idle_process_has_no_timer, MODEL | ONE_MODE)
{
    require_bursts();
    stream &traffic = open_counted();
    announced requests;

    /* Whether or not it has called progress since its last burst */
    {
        async_stall stall;

        post_puts(traffic, SOME);
        await(a_timer_has_expired);
        traffic.finish();
    }
    CHECK(!always_leaves_a_timer([] {}));
    CHECK_EQ(post_burst(traffic), SOME - LEAD);
    CHECK(!always_leaves_a_timer([] {}));
    traffic.finish();
}

UCT_TEST(bursts, pause_for_a_sender_that_leaves_them, MODEL | ONE_MODE)
{
    require_bursts();
    for (bool sleeps : {false, true}) {
        note context(sleeps ? "it sleeps" : "it computes");
        stream &traffic = open_counted();
        size_t late     = 0;

        for (int i = 0; i < 16; ++i) {
            double deadline = now() + timeout_seconds();
            announced requests;

            late += (post_burst(traffic) > 0);
            while (requests() < int64_t(SOME)) {
                CHECK(now() < deadline);
            }
            sleeps ? void(usleep(A_WHILE / 10)) : compute(A_WHILE / 10);
            traffic.finish();
        }

        /* Pauses grow eightfold, from a millisecond to a second; and they end
         */
        CHECK_GE(late, 1);
        CHECK_LE(late, 10);
        if (sleeps) {
            await([&] { return holds_until_progress(traffic); });
        }
        release_owned();
    }
}

UCT_TEST(bursts, pause_where_they_save_less_than_their_timer_costs,
         MODEL | ONE_MODE)
{
    require_bursts();
    stream &traffic = open_counted();
    size_t rounds   = 0;

    await([&] {
        ++rounds;
        return !holds_until_progress(traffic);
    });
    CHECK_GE(rounds, 10);
}

UCT_TEST(bursts, setting_turns_them_off, MODEL | ONE_MODE)
{
    stream &traffic = open_counted("TX_SHARE_DOORBELL=n");

    CHECK(!always_leaves_a_timer([&] {
        model::delta doorbells("doorbells");
        announced requests;

        for (size_t i = 1; i <= 100; ++i) {
            post_puts(traffic, 1);
            CHECK_EQ(requests(), i);
        }
        CHECK_GE(doorbells(), 100);
        traffic.finish();
    }));
}

UCT_TEST(bursts, tx_batch_waits_for_progress_alone, MODEL | ONE_MODE)
{
    stream &traffic = open_counted("TX_BATCH=y");
    announced requests;

    post_puts(traffic, LEAD + (2 * GROUP));
    usleep(A_WHILE);
    CHECK_EQ(requests(), 0);
    traffic.ep.owner.progress();
    CHECK_EQ(requests(), LEAD + (2 * GROUP));
    traffic.finish();
}

/* The model objects to a doorbell for a queue pair that is gone */
UCT_TEST(bursts, end_before_their_queue_pair, MODEL | ONE_MODE)
{
    require_bursts();
    model::trap_doorbells();
    for (bool closes_iface : {false, true}) {
        stream &traffic = open_fragile();
        entity &sender  = traffic.ep.owner;

        require(sender, PUT_SHORT);
        settle();
        model::delta doorbells("doorbells");
        {
            async_stall stall;

            post_puts(traffic, SOME);
            traffic.ep.destroy();
        }
        if (closes_iface) {
            sender.close_iface();
        } else {
            settle();
        }
        CHECK_GE(doorbells(), LEAD + 1);
        usleep(A_WHILE);
        release_owned();
    }
}

UCT_TEST(bursts, meet_the_backstop_at_any_moment, MODEL | ONE_MODE)
{
    random_source random;

    require_bursts();
    model::trap_doorbells();
    for (size_t i = 0; i < scaled(10); ++i) {
        stream &first       = open_stream().warm_up();
        stream *const all[] = {
                &first, &open_stream(first.ep.owner, first.target).warm_up()};

        for (int j = 0; j < 30; ++j) {
            stream &traffic = *all[random.below(2)];

            traffic.post(random_shape(first.ep.owner, random, 300),
                         random.between(1, 60));
            usleep(random.below(4) ? 0 : random.below(600));
        }
        for (stream *traffic : all) {
            traffic->finish();
        }
        release_owned();
    }
}
