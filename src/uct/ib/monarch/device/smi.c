/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/smi.h"

#include <rdma/rdma_netlink.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Of Linux 6.11, which the build's headers may precede. */
#define UCT_MONARCH_NLDEV_ATTR_DEV_TYPE 99
#define UCT_MONARCH_DEVICE_TYPE_SMI     1

static int uct_monarch_smi_parse(const uint8_t *answer, ssize_t length)
{
    struct nlattr attr;
    ssize_t at;

    for (at = NLMSG_HDRLEN; at + NLA_HDRLEN < length;
         at += NLA_ALIGN(attr.nla_len)) {
        memcpy(&attr, answer + at, sizeof(attr));
        if (attr.nla_len < NLA_HDRLEN) {
            break;
        } else if (attr.nla_type == UCT_MONARCH_NLDEV_ATTR_DEV_TYPE) {
            return answer[at + NLA_HDRLEN] == UCT_MONARCH_DEVICE_TYPE_SMI;
        }
    }

    return 0;
}

int uct_monarch_device_is_smi(const struct ibv_device *device)
{
    struct {
        struct nlmsghdr header;
        struct nlattr attr;
        int32_t index;
    } request = {
            {.nlmsg_len   = sizeof(request),
             .nlmsg_type  = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
             .nlmsg_flags = NLM_F_REQUEST},
            {NLA_HDRLEN + sizeof(request.index), RDMA_NLDEV_ATTR_DEV_INDEX},
            ibv_get_device_index((struct ibv_device *)device)};
    union {
        struct nlmsghdr header;
        uint8_t bytes[1024];
    } answer;
    ssize_t length = 0;
    int fd;

    fd = (request.index < 0) ?
                 -1 :
                 socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
    if (fd < 0) {
        return 0;
    }

    /* The kernel has answered by the time that send returns. */
    if (send(fd, &request, sizeof(request), 0) >= 0) {
        length = recv(fd, &answer, sizeof(answer), MSG_DONTWAIT);
    }

    close(fd);
    return (length >= NLMSG_HDRLEN) &&
           (answer.header.nlmsg_type != NLMSG_ERROR) &&
           uct_monarch_smi_parse(answer.bytes, length);
}
