/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The journal: the requests of a stopped queue pair that have not completed.
 * They are still in its send ring, and their operations hold their buffers.
 */

#ifndef UCT_MONARCH_RC_CONN_JOURNAL_H_
#define UCT_MONARCH_RC_CONN_JOURNAL_H_

#include "rc/conn/types.h"

typedef struct {
    char *copy; /* of their units, oldest first */
    unsigned units;
    uint32_t psn; /* of the first packet */
    uint64_t packets;
    uint64_t safe; /* those before the first atomic whose result is awaited */
    int has_user_ops; /* and not only grants */
} uct_monarch_rc_journal_t;

/* Returns 0, and fails the connection, if memory is short. */
int uct_monarch_rc_journal_open(uct_monarch_rc_journal_t *journal,
                                uct_monarch_rc_conn_t *conn);
void uct_monarch_rc_journal_close(uct_monarch_rc_journal_t *journal);

/*
 * Posts it again to the queue pair, which has been reset and started at `psn`.
 * Of the requests that end in the first `executed` packets, only reads.
 */
void uct_monarch_rc_journal_replay(const uct_monarch_rc_journal_t *journal,
                                   uct_monarch_rc_conn_t *conn,
                                   uint64_t executed, uint32_t psn);

/* For a connection that has given up: ends the requests that were flushed. */
void uct_monarch_rc_journal_cancel(uct_monarch_rc_conn_t *conn);

#endif
