/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One side of a pair of UCP processes. The leader starts the follower, and a
 * socket pair between them carries addresses and barriers, never test data.
 */

#ifndef TEST_APPS_UCP_PEER_H_
#define TEST_APPS_UCP_PEER_H_

#include "check.h"

#include <stdbool.h>
#include <sys/types.h>
#include <ucp/api/ucp.h>

#define CHECK_UCS(_call) peer_check_status(__FILE__, __LINE__, #_call, _call)

/* Waits for an operation that must succeed. */
#define CHECK_DONE(_peer, _call) CHECK_UCS(peer_wait(_peer, _call))

typedef struct {
    char **follower_argv; /* env, the variables of --follower, this program */
    const char *library;  /* part of a name, for the paths to print */
    size_t max_size;
    size_t rounds;
    bool peer_failure;    /* endpoints report errors */
    bool failover;        /* and move to another rail first */
    const char *server;   /* IPv4 address for a client-server connection */
    const char *cut;      /* shell commands that break the network */
    const char *mend;     /* and mend it */
    unsigned outage;      /* seconds between the two */
    unsigned error_limit; /* seconds within which a failure must be reported */
} options_t;

typedef struct {
    const options_t *options;
    bool is_leader;
    pid_t follower;
    int socket;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    unsigned errors; /* calls of the endpoint's error handler */
    char *out;       /* two buffers of options->max_size */
    char *in;
} peer_t;

extern const ucp_request_param_t peer_no_param;

void peer_check_status(const char *file, int line, const char *call,
                       ucs_status_t status);

/* Returns whether this process is a follower, and if so takes its socket. */
bool peer_adopt_socket(peer_t *peer);

void peer_start_follower(peer_t *peer);

/* Waits for the follower to end, and returns its wait status. */
int peer_reap_follower(peer_t *peer);

void peer_open(peer_t *peer, uint64_t features, ucs_thread_mode_t thread_mode);

void peer_close(peer_t *peer);

void peer_connect(peer_t *peer);

/* Both sides flush and close. */
void peer_disconnect(peer_t *peer);

/* This side closes without a word to the other. */
void peer_abandon(peer_t *peer);

void peer_progress(peer_t *peer);

ucs_status_t peer_wait(peer_t *peer, ucs_status_ptr_t request);

/* Writes to the socket. */
void peer_tell(peer_t *peer, const void *data, size_t size);

/* Reads from the socket, with no progress. */
void peer_hear(peer_t *peer, void *data, size_t size);

/* Whether peer_hear would find something. */
bool peer_has_told(const peer_t *peer);

/* Trades a few bytes of any size. The caller frees the result. */
void *peer_exchange(peer_t *peer, const void *data, size_t size);

void peer_barrier(peer_t *peer);

#endif
