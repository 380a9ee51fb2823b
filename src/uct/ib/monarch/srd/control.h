/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A small second queue pair, for notes about connections. The async thread
 * serves it, so that an iface answers while its user does not call progress.
 */

#ifndef UCT_MONARCH_SRD_CONTROL_H_
#define UCT_MONARCH_SRD_CONTROL_H_

#include "srd/types.h"

/* Both run under the iface's lock. */
typedef struct {
    void (*arrived)(uct_monarch_srd_iface_t *iface,
                    const uct_monarch_srd_note_t *note);
    void (*lost)(uct_monarch_srd_iface_t *iface,
                 const uct_monarch_srd_note_t *note, unsigned code);
} uct_monarch_srd_control_ops_t;

/* Sets iface->control, also on failure, and the QP number in iface->self. */
ucs_status_t
uct_monarch_srd_control_open(uct_monarch_srd_iface_t *iface,
                             const uct_monarch_srd_control_ops_t *ops);

/* Hands it to the async thread, and takes it back after its last notes. */
ucs_status_t uct_monarch_srd_control_serve(uct_monarch_srd_control_t *control);
void uct_monarch_srd_control_stop(uct_monarch_srd_control_t *control);

void uct_monarch_srd_control_close(uct_monarch_srd_control_t *control);

/* With the lock. The note arrives once, or is lost. Returns 0 or an errno. */
int uct_monarch_srd_control_send(uct_monarch_srd_control_t *control,
                                 const uct_monarch_srd_peer_t *to,
                                 const uct_monarch_srd_note_t *note);

#endif
