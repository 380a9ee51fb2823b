/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A peer in a process of its own. It is this program again, freshly executed,
 * so it shares no UCX state with the test; it gets the same variant.
 */

#ifndef MONARCH_TEST_CHILD_H_
#define MONARCH_TEST_CHILD_H_

#include "entity.h"

/* One end of the socket between a test and its child. */
class channel : public owned
{
public:
    explicit channel(int fd = -1);
    ~channel() override;

    void write(const bytes &data) const;
    void write_number(uint64_t value) const;
    void write_address(const address &own) const;
    void write_memory(const buffer &own) const;

    /* These progress while they wait. */
    bytes read(where at = {}) const;
    uint64_t read_number(where at = {}) const;
    address read_address(where at = {}) const;
    remote_memory read_memory(where at = {}) const;

    /* Whether a read would return at once, with data or the channel's end. */
    bool is_readable() const;

    /* Returns once the other side has called it too. */
    void barrier(where at = {}) const;

    /* Both sides call it, and each gets an endpoint to the other. */
    endpoint &connect(entity &side, where at = {}) const;

protected:
    int m_fd;
};

class child : public channel
{
public:
    /* Run the function that UCT_PEER declared with this name. */
    explicit child(const char *peer_name);

    /* Wait for it to end, with all its checks passed. */
    void join(where at = {});
    /* Wait for it to kill itself. */
    void join_killed(where at = {});
    /* A crash: it gets no chance to say goodbye. */
    void kill();

    void tear_down(stage now) override;

    pid_t pid = -1;

private:
    void await_status(int expected, where at);
};

using peer_body = void (*)(channel &parent);

#define UCT_PEER(_name) \
    static void peer_##_name(channel &parent); \
    static const bool added_peer_##_name = add_peer(#_name, peer_##_name); \
    static void peer_##_name(channel &parent)

bool add_peer(const char *name, peer_body body) noexcept;

/* The child's main(): whether the arguments ask for it, and its exit status. */
bool is_peer_command(int argc, char **argv);
int run_peer(char **argv);

/*
 * A child that has connected to `side`, lends it MEMORY_SIZE bytes that start
 * as pattern(MEMORY_SIZE, 0), and sends each message with id 0 back.
 */
class echo_peer
{
public:
    static constexpr size_t MEMORY_SIZE = 64 * UCS_KBYTE;

    explicit echo_peer(entity &side, const std::string &settings = "");

    /* A message there and back. */
    void ping(uint64_t seed, where at = {});
    /* Its memory as its own processor sees it. */
    bytes read_memory();
    /* From now on it makes no call into UCT. */
    void stop_progress();
    /* It closes everything, and exits. */
    void quit();

    child &process;
    endpoint &ep;
    remote_memory memory;
};

#endif
