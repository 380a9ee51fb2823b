/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Asks the kernel each time. UCS has a helper for this, but not in every
 * release, and it keeps for ever the routes that it saw first.
 */

#include "device/routing.h"

#include "device/gid.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    struct nlmsghdr header;
    union {
        struct rtmsg route;
        int error;
    };
    char attributes[3 * RTA_SPACE(sizeof(union ibv_gid))];
} uct_monarch_routing_message_t;

static void uct_monarch_routing_add(uct_monarch_routing_message_t *message,
                                    int type, const void *value, size_t size)
{
    const struct rtattr attr = {.rta_len = RTA_LENGTH(size), .rta_type = type};
    char *end                = (char *)message + message->header.nlmsg_len;

    memcpy(end, &attr, sizeof(attr));
    memcpy(end + RTA_LENGTH(0), value, size);
    message->header.nlmsg_len += RTA_SPACE(size);
}

/* Returns the RTN_ type of the route, or RTN_UNSPEC if there is no answer. */
static int uct_monarch_routing_ask(int fd, const struct ibv_gid_entry *source,
                                   const union ibv_gid *target)
{
    size_t size   = uct_monarch_gid_is_ipv4(target) ? 4 : sizeof(*target);
    size_t offset = sizeof(*target) - size;
    /* Without FIB_MATCH, any address is taken to be on the interface's link. */
    uct_monarch_routing_message_t message = {
            .header = {.nlmsg_len   = NLMSG_LENGTH(sizeof(struct rtmsg)),
                       .nlmsg_type  = RTM_GETROUTE,
                       .nlmsg_flags = NLM_F_REQUEST},
            .route  = {.rtm_family  = offset ? AF_INET : AF_INET6,
                       .rtm_dst_len = 8 * size,
                       .rtm_flags   = RTM_F_FIB_MATCH}};

    uct_monarch_routing_add(&message, RTA_DST, target->raw + offset, size);
    if (source != NULL) {
        message.route.rtm_src_len = 8 * size;
        uct_monarch_routing_add(&message, RTA_SRC, source->gid.raw + offset,
                                size);
        uct_monarch_routing_add(&message, RTA_OIF, &source->ndev_ifindex,
                                sizeof(source->ndev_ifindex));
    }

    /* The kernel has answered by the time that send returns. */
    if ((send(fd, &message, message.header.nlmsg_len, 0) < 0) ||
        (recv(fd, &message, sizeof(message), MSG_DONTWAIT) <
         (ssize_t)NLMSG_LENGTH(sizeof(struct rtmsg)))) {
        return RTN_UNSPEC;
    }

    if (message.header.nlmsg_type == RTM_NEWROUTE) {
        return message.route.rtm_type;
    }

    return ((message.error == -ENETUNREACH) ||
            (message.error == -EHOSTUNREACH)) ?
                   RTN_UNREACHABLE :
                   RTN_UNSPEC;
}

int uct_monarch_routing_reaches(const struct ibv_gid_entry *source,
                                const union ibv_gid *target)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    int reaches;

    if (fd < 0) {
        return 1;
    }

    /* A source that is not local belongs to another network namespace. */
    reaches =
            (uct_monarch_routing_ask(fd, NULL, &source->gid) != RTN_LOCAL) ||
            (uct_monarch_routing_ask(fd, source, target) != RTN_UNREACHABLE) ||
            (uct_monarch_routing_ask(fd, NULL, target) == RTN_LOCAL);
    close(fd);
    return reaches;
}
