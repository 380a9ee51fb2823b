/* SPDX-License-Identifier: BSD-3-Clause */

#include "child.h"
#include "operation.h"

namespace
{

enum command {
    READ_MEMORY,
    STOP_PROGRESS,
    QUIT
};

child &start(const std::string &settings)
{
    child &process = make<child>("echo");

    process.write(bytes(settings.begin(), settings.end()));
    return process;
}

} // namespace

UCT_PEER(echo)
{
    bytes settings = parent.read();
    entity &side   = open_entity(std::string(settings.begin(), settings.end()));
    endpoint &ep   = parent.connect(side);
    buffer &memory = side.alloc(echo_peer::MEMORY_SIZE);

    /* The test may close its end at any time */
    ep.may_fail = true;
    memory.write(0, pattern(memory.length, 0));
    parent.write_memory(memory);

    for (;;) {
        WAIT_FOR(parent.is_readable() || !side.inbox[0].empty());
        if (!side.inbox[0].empty()) {
            send(ep, receive(side));
            continue;
        }

        switch (parent.read_number()) {
        case READ_MEMORY:
            parent.write(memory.read(0, memory.length));
            break;
        case STOP_PROGRESS:
            side.progressing = false;
            parent.barrier();
            break;
        default:
            return;
        }
    }
}

echo_peer::echo_peer(entity &side, const std::string &settings)
    : process(start(settings)), ep(process.connect(side)),
      memory(process.read_memory())
{
}

void echo_peer::ping(uint64_t seed, where at)
{
    bytes message = pattern(100, seed);

    send(ep, message, 0, at);
    check_bytes(receive(ep.owner, 0, at), message, "the echo", at);
}

bytes echo_peer::read_memory()
{
    process.write_number(READ_MEMORY);
    return process.read();
}

void echo_peer::stop_progress()
{
    process.write_number(STOP_PROGRESS);
    process.barrier();
}

void echo_peer::quit()
{
    process.write_number(QUIT);
    process.join();
}
