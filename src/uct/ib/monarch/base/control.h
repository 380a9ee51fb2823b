/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The control queue pair: a small one, UD or SRD, for messages about
 * connections. The async thread makes every call to its driver, so an iface
 * answers while its user is away, and no send waits for an address handle.
 */

#ifndef UCT_MONARCH_BASE_CONTROL_H_
#define UCT_MONARCH_BASE_CONTROL_H_

#include "base/types.h"

#define UCT_MONARCH_CONTROL_MAX_MESSAGE 112

/* The async thread calls these, without the lock. */
typedef struct {
    unsigned num_sends;
    unsigned num_receives;
    size_t slot_size; /* of a receive, with its header */
    size_t header;    /* that the device writes in front of a message */
    uint32_t qkey;

    /* Makes a queue pair that is ready, or returns a status. */
    ucs_status_t (*create_qp)(uct_monarch_iface_t *iface,
                              struct ibv_qp_init_attr *attr,
                              struct ibv_qp **qp_p);

    /* After an error; returns an errno. NULL if that breaks the iface. */
    int (*restart_qp)(uct_monarch_iface_t *iface, struct ibv_qp *qp);

    /* Returns NULL, or why there is no path. */
    const char *(*get_path)(uct_monarch_iface_t *iface,
                            const uct_monarch_address_t *port,
                            struct ibv_ah_attr *attr);

    void (*arrived)(uct_monarch_iface_t *iface, const void *message,
                    size_t length);

    /* These two are NULL unless the device tells what became of a message. */
    void (*no_path)(uct_monarch_iface_t *iface, const void *message,
                    const uct_monarch_peer_t *peer, int error);

    void (*completed)(uct_monarch_iface_t *iface, const void *message,
                      const uct_monarch_peer_t *peer, const struct ibv_wc *wc);
} uct_monarch_control_ops_t;

/* Sets iface->control. No message arrives before uct_monarch_control_start. */
ucs_status_t uct_monarch_control_open(uct_monarch_iface_t *iface,
                                      const uct_monarch_control_ops_t *ops);

/* Hands it to the async thread, and takes it back. */
void uct_monarch_control_start(uct_monarch_control_t *control);
void uct_monarch_control_stop(uct_monarch_control_t *control);

/* Gives the last messages a moment to leave. */
void uct_monarch_control_close(uct_monarch_control_t *control);

uint32_t uct_monarch_control_qpn(const uct_monarch_control_t *control);

/* Whether the device has completion events. */
int uct_monarch_control_has_events(const uct_monarch_control_t *control);

/* With the lock. Like the network, this may lose the message without a word. */
void uct_monarch_control_send(uct_monarch_control_t *control,
                              const uct_monarch_peer_t *peer,
                              const void *message, size_t length);

/* With the lock: whether many messages to that peer have yet to leave. */
int uct_monarch_control_is_congested(uct_monarch_control_t *control,
                                     const uct_monarch_peer_t *peer);

/* For the async thread. Returns NULL, and sets errno, if there is no way. */
uct_monarch_ah_t *uct_monarch_control_get_ah(uct_monarch_control_t *control,
                                             const uct_monarch_address_t *port);

/* For the async thread, when the iface's alarm rings. */
void uct_monarch_control_progress(uct_monarch_control_t *control);

#endif
