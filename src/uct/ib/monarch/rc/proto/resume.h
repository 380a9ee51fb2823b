/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How the two ends of an RC connection agree on what has arrived; docs/wire.md
 * describes it. This is the bookkeeping, which the iface's lock protects.
 *
 * An end that is interrupted stops its queue pair, reads the sequence number
 * that its responder expects next, which is its cut, and asks the peer. The
 * peer gives one verdict for each question. Either its queue pair has survived,
 * and takes the old packets for retransmissions; or it stops too, and tells its
 * own cut. Neither end leads, and sequence numbers never jump, so a second flap
 * is handled like the first.
 */

#ifndef UCT_MONARCH_RC_PROTO_RESUME_H_
#define UCT_MONARCH_RC_PROTO_RESUME_H_

#include "rc/proto/wire.h"

/* Of an end's queue pair. */
typedef enum {
    UCT_MONARCH_RC_RUNNING,
    UCT_MONARCH_RC_DRAINING, /* in the error state; completions are to come */
    UCT_MONARCH_RC_STOPPED,  /* its cut is known, and it executes nothing */
    UCT_MONARCH_RC_LISTENING /* reset: it answers the peer, and sends nothing */
} uct_monarch_rc_phase_t;

typedef struct {
    uint32_t attempt; /* of the end that gave it */
    uint32_t cut : 24;
    uint32_t kind : 8; /* uct_monarch_rc_verdict_kind_t */
} uct_monarch_rc_verdict_t;

/* Questions are numbered: twice the attempt, and one more if it needs a cut. */
typedef struct {
    uint32_t attempt; /* times that this end has stopped running */
    uint32_t cut;
    uint32_t asked;    /* the peer's latest question */
    uint32_t answered; /* the latest that `given` is for */
    uct_monarch_rc_verdict_t given;
    uct_monarch_rc_verdict_t received; /* on this attempt */
    uint8_t phase;
    uint8_t needs_cut;
} uct_monarch_rc_resume_t;

void uct_monarch_rc_resume_pack_question(const uct_monarch_rc_resume_t *resume,
                                         uct_monarch_rc_resume_body_t *body);
void uct_monarch_rc_resume_pack_answer(const uct_monarch_rc_resume_t *resume,
                                       uct_monarch_rc_resume_body_t *body);

/*
 * Takes the peer's question. `survives` is whether this end could go on beside
 * a peer that is reset to the question's cut. Returns whether it has to stop.
 */
int uct_monarch_rc_resume_on_question(uct_monarch_rc_resume_t *resume,
                                      const uct_monarch_rc_resume_body_t *body,
                                      int survives);

void uct_monarch_rc_resume_on_answer(uct_monarch_rc_resume_t *resume,
                                     const uct_monarch_rc_resume_body_t *body);

/* For an interrupted end. Returns whether it has to stop its queue pair now. */
int uct_monarch_rc_resume_begin(uct_monarch_rc_resume_t *resume);

/* For one that listened, and has lost its queue pair before it could send. */
void uct_monarch_rc_resume_restart(uct_monarch_rc_resume_t *resume);

/* Forgets a verdict that the peer's own interruption has outdated. */
void uct_monarch_rc_resume_review(uct_monarch_rc_resume_t *resume);

/*
 * A stopped end listens now, because of what it knew `before`. Returns whether
 * it has a new verdict to give.
 */
int uct_monarch_rc_resume_listen_at(uct_monarch_rc_resume_t *resume,
                                    const uct_monarch_rc_resume_t *before);

/* Whether the peer has stopped, and waits for a verdict. */
static inline int
uct_monarch_rc_resume_is_asked(const uct_monarch_rc_resume_t *resume)
{
    return resume->asked > resume->answered;
}

#endif
