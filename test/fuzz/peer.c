/* SPDX-License-Identifier: BSD-3-Clause */

/* The messages of monarch_info --peer, as they come out of a socket. */

#include "fuzz.h"
#include "peer_link.h"

#include <sys/socket.h>
#include <unistd.h>

#define HEADER_SIZE 12

#define REQUIRE_PLAIN(_text) require_plain(_text, sizeof(_text))

static void require_plain(const char *text, size_t size)
{
    REQUIRE(strnlen(text, size) < size);
    for (; *text != '\0'; ++text) {
        REQUIRE((*text >= ' ') && (*text <= '~'));
    }
}

static void require_sound(const link_message_t *in)
{
    unsigned i;

    if (in->type == LINK_HELLO) {
        REQUIRE(in->hello.num_ports <= LINK_MAX_PORTS);
        REQUIRE_PLAIN(in->hello.host);
        REQUIRE_PLAIN(in->hello.version);
        for (i = 0; i < in->hello.num_ports; ++i) {
            REQUIRE_PLAIN(in->hello.ports[i].name);
            REQUIRE_PLAIN(in->hello.ports[i].path);
        }
    } else if (in->type == LINK_VERDICT) {
        REQUIRE(in->verdict.status <= UCS_OK);
        REQUIRE_PLAIN(in->verdict.problem);
    } else if (in->type == LINK_STEP) {
        REQUIRE(in->step.step < TRIAL_STEP_LAST);
        REQUIRE(in->step.length <= TRIAL_MAX_LENGTH);
    } else if (in->type == LINK_ANSWER) {
        REQUIRE(in->answer.status <= UCS_OK);
        REQUIRE(in->answer.length <= TRIAL_AREA);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    return 0;
}

/* A good message is sent, caught, spoilt, and sent again with a tail. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t bytes[2 * sizeof(link_message_t)];
    static link_t sender, receiver;
    static link_message_t good;
    fuzz_input_t input = {data, size};
    link_type_t type   = fuzz_byte(&input) % LINK_TYPE_LAST;
    unsigned types     = ~fuzz_byte(&input);
    ssize_t length;
    int fds[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    sender   = (link_t){.fd = fds[0]};
    receiver = (link_t){.fd = fds[1]};
    REQUIRE(link_send(&sender, type, &good.answer));
    length = read(fds[1], bytes, sizeof(bytes));
    REQUIRE(length > HEADER_SIZE);

    /* All but the leading numbers, so that texts fill their fields. */
    if (length > HEADER_SIZE + 12) {
        memset(bytes + HEADER_SIZE + 12, fuzz_byte(&input),
               length - HEADER_SIZE - 12);
    }

    fuzz_spoil(&input, bytes, ucs_min(length, HEADER_SIZE + 20));
    fuzz_spoil(&input, bytes, length);
    length = ucs_max(length + (300 * (int8_t)fuzz_byte(&input)), 0) +
             ((fuzz_byte(&input) & 1) * TRIAL_AREA);
    REQUIRE(write(fds[0], bytes, length) == length);
    link_close(&sender);

    while (link_receive(&receiver, types)) {
        REQUIRE(types & UCS_BIT(receiver.in.type));
        require_sound(&receiver.in);
    }

    REQUIRE(*receiver.problem != '\0');
    link_close(&receiver);
    memset(bytes, 0, sizeof(bytes));
    return 0;
}
