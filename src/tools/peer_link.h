/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The TCP connection between two runs of monarch_info, and its messages. Each
 * is a type and a body of that type's size, in the hosts' common byte order.
 */

#ifndef MONARCH_INFO_PEER_LINK_H_
#define MONARCH_INFO_PEER_LINK_H_

#include "info.h"
#include "trial.h"

/* Its low byte is the version of these messages. */
#define LINK_MAGIC 0x6d6f6e01u

#define LINK_MAX_PORTS   64
#define LINK_MAX_ADDRESS 256
#define LINK_NAME        72

typedef enum {
    LINK_HELLO,
    LINK_ADDRESS,
    LINK_VERDICT,
    LINK_STEP,
    LINK_ANSWER,
    LINK_FIGURES,
    LINK_TYPE_LAST
} link_type_t;

typedef struct {
    uint32_t pid;
    uint32_t seconds; /* of a soak test */
    uint32_t num_ports;
    char host[LINK_NAME];
    char version[LINK_NAME];
    info_port_t ports[LINK_MAX_PORTS];
} link_hello_t;

typedef struct {
    uint64_t flags; /* these two as in uct_iface_attr_t */
    uint64_t atomics[4];
    uint64_t memory;
    uint8_t rkey[TRIAL_MAX_RKEY];
    uint8_t device[LINK_MAX_ADDRESS];
    uint8_t iface[LINK_MAX_ADDRESS];
    uint8_t ep[LINK_MAX_ADDRESS];
} link_address_t;

/* Ends a stage of the test. */
typedef struct {
    int32_t status;
    uint32_t count;  /* of trials that passed */
    uint32_t length; /* of the one that failed */
    char problem[TRIAL_TEXT];
} link_verdict_t;

typedef struct {
    uint32_t step;
    uint32_t seed;
    uint32_t length;
    uint32_t is_equal;
    uint32_t awaited;
} link_step_t;

typedef struct {
    int32_t status;
    uint32_t length; /* only that much of `target` is sent */
    uint8_t target[TRIAL_AREA];
} link_answer_t;

typedef struct {
    uint64_t latency_ps;
    uint64_t messages_per_s;
    uint64_t bytes_per_s;
} link_figures_t;

typedef struct {
    link_type_t type;
    union {
        link_hello_t hello;
        link_address_t address;
        link_verdict_t verdict;
        link_step_t step;
        link_answer_t answer;
        link_figures_t figures;
    };
} link_message_t;

typedef struct {
    int fd;
    char peer[LINK_NAME]; /* its address */
    char problem[256];    /* once there is one, every call fails */
    link_message_t in;    /* the latest */
} link_t;

/* All of these but link_close return whether they worked. */

/* Says where it listens, and takes one peer. `address` may be NULL. */
int link_listen(link_t *link, const char *address, const char *port);

int link_join(link_t *link, const char *host, const char *port);

void link_close(link_t *link);

int link_send(link_t *link, link_type_t type, const void *body);

/*
 * Reads a message of one of `types`, which are bits. Its numbers are then in
 * range, and its texts are printable ASCII.
 */
int link_receive(link_t *link, unsigned types);

/* Seconds without a message: more than any step of a trial may take. */
#define LINK_TIME_LIMIT 60

/* Whether link_receive would find a message or a problem, by `deadline`. */
int link_has_news(link_t *link, double deadline);

#endif
