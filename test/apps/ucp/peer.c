/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "peer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define PEER_SOCKET_VARIABLE "UCP_CHECK_SOCKET"

const ucp_request_param_t peer_no_param;

void peer_check_status(const char *file, int line, const char *call,
                       ucs_status_t status)
{
    if (status != UCS_OK) {
        check_fail(file, line, "%s from %s", ucs_status_string(status), call);
    }
}

bool peer_adopt_socket(peer_t *peer)
{
    const char *socket = getenv(PEER_SOCKET_VARIABLE);

    if (socket == NULL) {
        return false;
    }

    /* A follower would poll for ever for a leader that has failed. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    peer->socket = (int)check_parse_number(socket);
    return true;
}

static void peer_on_child(int signal, siginfo_t *info, void *context)
{
    static const char message[] = "FAILED: a child process has failed\n";

    (void)signal;
    (void)context;
    /* Only a test sends SIGKILL. */
    if ((info->si_code == CLD_EXITED) ? (info->si_status != 0) :
                                        (info->si_status != SIGKILL)) {
        (void)!write(STDERR_FILENO, message, sizeof(message) - 1);
        _exit(EXIT_FAILURE);
    }
}

void peer_start_follower(peer_t *peer)
{
    const struct sigaction action = {.sa_sigaction = peer_on_child,
                                     .sa_flags     = SA_SIGINFO | SA_RESTART |
                                                 SA_NOCLDSTOP};
    char number[16];
    int sockets[2];

    CHECK_EQUAL(sigaction(SIGCHLD, &action, NULL), 0);
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    CHECK_EQUAL(fcntl(sockets[0], F_SETFD, FD_CLOEXEC), 0);
    snprintf(number, sizeof(number), "%d", sockets[1]);
    CHECK_EQUAL(setenv(PEER_SOCKET_VARIABLE, number, 1), 0);
    CHECK_EQUAL(posix_spawnp(&peer->follower, "env", NULL, NULL,
                             peer->options->follower_argv, environ),
                0);
    close(sockets[1]);
    peer->socket = sockets[0];
}

int peer_reap_follower(peer_t *peer)
{
    int status;

    CHECK_EQUAL(waitpid(peer->follower, &status, 0), peer->follower);
    close(peer->socket);
    return status;
}

void peer_open(peer_t *peer, uint64_t features, ucs_thread_mode_t thread_mode)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = features};
    const ucp_worker_params_t worker_params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = thread_mode};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};

    CHECK_UCS(ucp_init(&params, NULL, &peer->context));
    CHECK_UCS(ucp_worker_create(peer->context, &worker_params, &peer->worker));
    CHECK_UCS(ucp_worker_query(peer->worker, &attr));
    CHECK(attr.thread_mode >= thread_mode, "UCX has no support for threads");
    peer->out = check_alloc(peer->options->max_size);
    peer->in  = check_alloc(peer->options->max_size);
}

void peer_close(peer_t *peer)
{
    ucp_worker_destroy(peer->worker);
    ucp_cleanup(peer->context);
    free(peer->in);
    free(peer->out);
}

static void peer_on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    peer_t *peer = arg;

    CHECK(ep == peer->ep, "an error on a closed endpoint");
    CHECK(UCS_STATUS_IS_ERR(status), "an error handler without an error");
    ++peer->errors;
}

static void peer_create_ep(peer_t *peer, ucp_ep_params_t *params)
{
    if (peer->options->peer_failure) {
        params->field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                              UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params->err_mode        = UCP_ERR_HANDLING_MODE_PEER;
        params->err_handler.cb  = peer_on_error;
        params->err_handler.arg = peer;
    }
#if UCP_API_VERSION >= UCP_VERSION(1, 22)
    if (peer->options->failover) {
        params->err_mode = UCP_ERR_HANDLING_MODE_FAILOVER;
    }
#endif

    peer->errors = 0;
    CHECK_UCS(ucp_ep_create(peer->worker, params, &peer->ep));
}

static void peer_connect_by_address(peer_t *peer)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *remote;

    CHECK_UCS(ucp_worker_query(peer->worker, &attr));
    remote         = peer_exchange(peer, attr.address, attr.address_length);
    params.address = remote;
    peer_create_ep(peer, &params);
    free(remote);
    ucp_worker_release_address(peer->worker, attr.address);
}

static void peer_on_connection(ucp_conn_request_h request, void *arg)
{
    *(ucp_conn_request_h *)arg = request;
}

static void peer_connect_as_server(peer_t *peer)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST};
    const ucp_listener_params_t listener_params = {
            .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                          UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
            .sockaddr     = {(struct sockaddr *)&address, sizeof(address)},
            .conn_handler = {peer_on_connection, &params.conn_request}};
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_h listener;

    CHECK(inet_pton(AF_INET, peer->options->server, &address.sin_addr) == 1,
          "'%s' is not an IPv4 address", peer->options->server);
    CHECK_UCS(ucp_listener_create(peer->worker, &listener_params, &listener));
    CHECK_UCS(ucp_listener_query(listener, &attr));
    peer_tell(peer, &attr.sockaddr, sizeof(address));

    while (params.conn_request == NULL) {
        peer_progress(peer);
    }
    peer_create_ep(peer, &params);
    CHECK_DONE(peer, ucp_ep_flush_nbx(peer->ep, &peer_no_param));
    ucp_listener_destroy(listener);
}

static void peer_connect_as_client(peer_t *peer)
{
    struct sockaddr_in address;
    ucp_ep_params_t params = {
            .field_mask =
                    UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
            .sockaddr = {(struct sockaddr *)&address, sizeof(address)},
            .flags    = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER};

    peer_hear(peer, &address, sizeof(address));
    peer_create_ep(peer, &params);
    CHECK_DONE(peer, ucp_ep_flush_nbx(peer->ep, &peer_no_param));
}

void peer_connect(peer_t *peer)
{
    if (peer->options->server == NULL) {
        peer_connect_by_address(peer);
    } else if (peer->is_leader) {
        peer_connect_as_server(peer);
    } else {
        peer_connect_as_client(peer);
    }
}

void peer_disconnect(peer_t *peer)
{
    char ready = 0;
    ucs_status_t status;

    CHECK_DONE(peer, ucp_ep_flush_nbx(peer->ep, &peer_no_param));
    CHECK_EQUAL(peer->errors, 0);
    peer_barrier(peer);

    /* UCP fails an open endpoint if it progresses after the peer has closed. */
    peer_tell(peer, &ready, sizeof(ready));
    peer_hear(peer, &ready, sizeof(ready));

    /* A client or server is told when the other side has closed first. */
    status = peer_wait(peer, ucp_ep_close_nbx(peer->ep, &peer_no_param));
    if ((peer->options->server == NULL) ||
        (status != UCS_ERR_CONNECTION_RESET)) {
        CHECK_UCS(status);
    }
    peer->ep = NULL;
    peer_barrier(peer);
}

void peer_abandon(peer_t *peer)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_EP_CLOSE_FLAG_FORCE};

    /* Its status may be the endpoint's error; what matters is that it ends. */
    peer_wait(peer, ucp_ep_close_nbx(peer->ep, &param));
    peer->ep = NULL;
}

void peer_progress(peer_t *peer)
{
    /* The peer, and a model's thread, may be waiting for this core. */
    if (ucp_worker_progress(peer->worker) == 0) {
        sched_yield();
    }
}

ucs_status_t peer_wait(peer_t *peer, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        peer_progress(peer);
    }
    ucp_request_free(request);
    return status;
}

void peer_tell(peer_t *peer, const void *data, size_t size)
{
    CHECK(send(peer->socket, data, size, MSG_NOSIGNAL) == (ssize_t)size,
          "the peer is gone: %s", strerror(errno));
}

void peer_hear(peer_t *peer, void *data, size_t size)
{
    CHECK((size == 0) || (recv(peer->socket, data, size, MSG_WAITALL) ==
                          (ssize_t)size),
          "the peer is gone");
}

bool peer_has_told(const peer_t *peer)
{
    struct pollfd socket = {.fd = peer->socket, .events = POLLIN};

    return poll(&socket, 1, 0) > 0;
}

void *peer_exchange(peer_t *peer, const void *data, size_t size)
{
    void *result;

    peer_tell(peer, &size, sizeof(size));
    if (size > 0) {
        peer_tell(peer, data, size);
    }

    while (!peer_has_told(peer)) {
        peer_progress(peer);
    }
    peer_hear(peer, &size, sizeof(size));
    result = check_alloc(size);
    peer_hear(peer, result, size);
    return result;
}

void peer_barrier(peer_t *peer)
{
    free(peer_exchange(peer, NULL, 0));
}
