/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Shows a process's ifaces and connections to `monarch_info --pid`. The async
 * thread answers on a datagram socket. Its name is abstract, so it leaves no
 * file, and an answer needs no other descriptor.
 *
 * An answer is text. The line "iface" or "conn" starts an object, and each
 * other line is a field of it: a letter for the type, the name, a space and the
 * value.
 */

#ifndef UCT_MONARCH_BASE_INSPECT_H_
#define UCT_MONARCH_BASE_INSPECT_H_

#include "base/conn.h"

#include <sys/socket.h>
#include <sys/un.h>

#define UCT_MONARCH_INSPECT_MAX_ANSWER 32768

/* The whole answer to another user. */
#define UCT_MONARCH_INSPECT_DENIED "denied\n"

enum {
    UCT_MONARCH_INSPECT_NUMBER = '#',
    UCT_MONARCH_INSPECT_FLAG   = '?',
    UCT_MONARCH_INSPECT_TEXT   = '"'
};

/*
 * Asks for as many connections of an iface as fit into an answer, and with the
 * first for the iface. Beyond the last of either, the answer is empty.
 */
typedef struct {
    uint32_t iface;
    uint32_t first_conn;
} uct_monarch_inspect_request_t;

/* Returns the length of the address at which that process answers. */
socklen_t uct_monarch_inspect_address(pid_t pid, struct sockaddr_un *address);

/* Returns a socket that learns who sends to it, or -1. */
int uct_monarch_inspect_socket(const struct sockaddr_un *address,
                               socklen_t length);

/* As recvfrom, but it does not wait, and gives the sender's credentials. */
ssize_t uct_monarch_inspect_receive(int fd, void *data, size_t size,
                                    struct ucred *sender,
                                    struct sockaddr_un *from,
                                    socklen_t *length_p);

/* An iface works the same if it cannot be shown. */
void uct_monarch_inspect_add(uct_monarch_iface_t *iface);

/* Also for an iface that was not added. */
void uct_monarch_inspect_remove(uct_monarch_iface_t *iface);

#endif
