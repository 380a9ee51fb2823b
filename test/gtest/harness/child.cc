/* SPDX-License-Identifier: BSD-3-Clause */

#include "child.h"
#include "operation.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <utility>

namespace
{

const char PEER_FLAG[] = "--peer";

enum peer_argument {
    ARG_FLAG = 1,
    ARG_NAME,
    ARG_FD,
    ARG_MD,
    ARG_TRANSPORT,
    ARG_DEVICE,
    ARG_TRAITS,
    ARG_COUNT
};

struct peer_entry {
    const char *name;
    peer_body body;
};

std::vector<peer_entry> &peers()
{
    static std::vector<peer_entry> list;
    return list;
}

void write_all(int fd, const void *data, size_t length)
{
    CHECK_EQ(send(fd, data, length, MSG_NOSIGNAL), length);
}

void read_all(int fd, void *data, size_t length, where at)
{
    if ((length > 0) &&
        (recv(fd, data, length, MSG_WAITALL) != ssize_t(length))) {
        fail("the other process has ended", at);
    }
}

void become_peer(char **argv)
{
    for (const resource &found : list_resources()) {
        set_current({found.component, argv[ARG_MD], argv[ARG_TRANSPORT],
                     argv[ARG_DEVICE], unsigned(std::stoul(argv[ARG_TRAITS]))});
    }

    for (const peer_entry &peer : peers()) {
        if (strcmp(peer.name, argv[ARG_NAME]) == 0) {
            peer.body(make<channel>(std::stoi(argv[ARG_FD])));
            return;
        }
    }
    fail("there is no such peer");
}

} // namespace

channel::channel(int fd) : m_fd(fd)
{
}

channel::~channel()
{
    close(m_fd);
}

void channel::write(const bytes &data) const
{
    write_number(data.size());
    if (!data.empty()) {
        write_all(m_fd, data.data(), data.size());
    }
}

void channel::write_number(uint64_t value) const
{
    write_all(m_fd, &value, sizeof(value));
}

void channel::write_address(const address &own) const
{
    write(own.device);
    write(own.iface);
    write(own.ep);
}

void channel::write_memory(const buffer &own) const
{
    write_number(reinterpret_cast<uintptr_t>(own.data));
    write(own.pack_key());
}

bool channel::is_readable() const
{
    pollfd readable = {m_fd, POLLIN, 0};

    return poll(&readable, 1, 0) > 0;
}

bytes channel::read(where at) const
{
    bytes data(read_number(at));

    read_all(m_fd, data.data(), data.size(), at);
    return data;
}

uint64_t channel::read_number(where at) const
{
    uint64_t value = 0;

    for (waiter waiting("the other process", at); !is_readable();) {
        waiting.turn();
    }
    read_all(m_fd, &value, sizeof(value), at);
    return value;
}

address channel::read_address(where at) const
{
    return {read(at), read(at), read(at)};
}

remote_memory channel::read_memory(where at) const
{
    return {read_number(at), unpack_key(read(at))};
}

void channel::barrier(where at) const
{
    write_number(0);
    read_number(at);
}

endpoint &channel::connect(entity &side, where at) const
{
    if (!current().is(TO_EP)) {
        write_address(side.get_address());
        address peer = read_address(at);
        return side.create_ep(&peer);
    }

    endpoint &ep = side.create_ep();
    write_address(ep.get_address());
    CHECK_OK(ep.connect_to_ep(read_address(at)));
    barrier(at);
    return ep;
}

child::child(const char *peer_name)
{
    int fds[2];

    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds), 0);
    m_fd = fds[0];
    fcntl(fds[1], F_SETFD, 0);

    std::string words[ARG_COUNT] = {
            "monarch_gtest",   PEER_FLAG,
            peer_name,         std::to_string(fds[1]),
            current().md_name, current().transport,
            current().device,  std::to_string(current().traits)};
    char *argv[ARG_COUNT + 1] = {};
    for (int i = 0; i < ARG_COUNT; ++i) {
        argv[i] = words[i].data();
    }

    int error = posix_spawn(&pid, "/proc/self/exe", nullptr, nullptr, argv,
                            environ);
    close(fds[1]);
    CHECK_EQ(error, 0);
}

void child::join(where at)
{
    await_status(0, at);
}

void child::join_killed(where at)
{
    await_status(SIGKILL, at);
}

void child::await_status(int expected, where at)
{
    int status = -1;

    for (waiter waiting("the child to exit", at);
         waitpid(pid, &status, WNOHANG) == 0;) {
        waiting.turn();
    }
    pid = -1;
    close(std::exchange(m_fd, -1));
    check_range(status, expected, relation::eq, "that wait status of the child",
                at);
}

void child::kill()
{
    if (pid > 0) {
        ::kill(pid, SIGKILL);
        waitpid(pid, nullptr, 0);
        pid = -1;
    }
    close(std::exchange(m_fd, -1));
}

void child::tear_down(stage)
{
    kill();
}

bool add_peer(const char *name, peer_body body) noexcept
{
    peers().push_back({name, body});
    return true;
}

bool is_peer_command(int argc, char **argv)
{
    return (argc == ARG_COUNT) && (strcmp(argv[ARG_FLAG], PEER_FLAG) == 0);
}

int run_peer(char **argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    outcome result = run_unaudited([&] { become_peer(argv); });
    for (const outcome::failure &failure : result.failures) {
        fprintf(stderr, "peer %s: %s:%d: %s\n", argv[ARG_NAME], failure.at.file,
                failure.at.line, failure.text.c_str());
    }
    return !result.failures.empty() || !result.skip_reason.empty();
}
