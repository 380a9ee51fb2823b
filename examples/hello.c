/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Two processes, and one tagged message between them. It is plain UCP: only
 * the environment says which transport carries it.
 *
 *     cc hello.c -o hello $(pkg-config --cflags --libs ucx)
 *     UCX_TLS=monarch ./hello
 */

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define TAG 1

static const ucp_request_param_t defaults;
static ucp_worker_h worker;

static void check(const char *what, ucs_status_t status)
{
    if (status != UCS_OK) {
        fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
        exit(EXIT_FAILURE);
    }
}

static void check_io(const char *what, int succeeded)
{
    check(what, succeeded ? UCS_OK : UCS_ERR_IO_ERROR);
}

static void complete(const char *what, ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            ucp_worker_progress(worker);
        }
        ucp_request_free(request);
    }
    check(what, status);
}

static void run_sender(int channel)
{
    static const char text[] = "Hello from the other process";
    static char address[65536];
    const ucp_ep_params_t params = {.field_mask =
                                            UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = (const ucp_address_t *)address};
    ucp_ep_h ep;

    check_io("read the address", read(channel, address, sizeof(address)) > 0);
    check("connect", ucp_ep_create(worker, &params, &ep));
    complete("send", ucp_tag_send_nbx(ep, text, sizeof(text), TAG, &defaults));
    complete("close", ucp_ep_close_nbx(ep, &defaults));
}

static void run_receiver(int channel)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    struct pollfd sender   = {.fd = channel, .events = POLLIN};
    char text[64]          = "";
    ucs_status_ptr_t request;
    int status;

    check("get the address", ucp_worker_query(worker, &attr));
    check_io("write the address",
             write(channel, attr.address, attr.address_length) > 0);
    ucp_worker_release_address(worker, attr.address);

    request = ucp_tag_recv_nbx(worker, text, sizeof(text) - 1, TAG, UINT64_MAX,
                               &defaults);

    /* Closing an endpoint may need the peer's help: serve it until it ends. */
    while (poll(&sender, 1, 0) == 0) {
        ucp_worker_progress(worker);
    }

    check_io("the sender", (wait(&status) > 0) && (status == 0));
    complete("receive", request);
    puts(text);
}

int main(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};
    ucp_context_h context;
    int channel[2], is_sender;
    pid_t child;

    /* Between hosts, a launcher or a TCP socket would carry the address. */
    check_io("socketpair", !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
    child = fork();
    check_io("fork", child >= 0);
    is_sender = (child == 0);
    close(channel[!is_sender]);

    check("ucp_init", ucp_init(&params, NULL, &context));
    check("create a worker",
          ucp_worker_create(context, &worker_params, &worker));
    if (is_sender) {
        run_sender(channel[is_sender]);
    } else {
        run_receiver(channel[is_sender]);
    }

    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return EXIT_SUCCESS;
}
