/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/proto/resume.h"

void uct_monarch_rc_resume_pack_question(const uct_monarch_rc_resume_t *resume,
                                         uct_monarch_rc_resume_body_t *body)
{
    body->question = htole32((2 * resume->attempt) + resume->needs_cut);
    uct_monarch_rc_pack_qpn(body->cut, resume->cut);
}

void uct_monarch_rc_resume_pack_answer(const uct_monarch_rc_resume_t *resume,
                                       uct_monarch_rc_resume_body_t *body)
{
    body->question = htole32(resume->asked);
    if (!uct_monarch_rc_resume_is_asked(resume)) {
        body->attempt = htole32(resume->given.attempt);
        body->verdict = resume->given.kind;
        uct_monarch_rc_pack_qpn(body->cut, resume->given.cut);
    }
}

int uct_monarch_rc_resume_on_question(uct_monarch_rc_resume_t *resume,
                                      const uct_monarch_rc_resume_body_t *body,
                                      int survives)
{
    uint32_t question = le32toh(body->question);

    if (question < resume->asked) {
        return 0;
    }

    resume->asked = question;
    if (uct_monarch_rc_resume_is_asked(resume) && survives && !(question % 2)) {
        resume->answered = question;
        resume->given    = (uct_monarch_rc_verdict_t){
                   .attempt = resume->attempt,
                   .kind    = UCT_MONARCH_RC_VERDICT_SURVIVED};
    }

    return uct_monarch_rc_resume_is_asked(resume);
}

void uct_monarch_rc_resume_on_answer(uct_monarch_rc_resume_t *resume,
                                     const uct_monarch_rc_resume_body_t *body)
{
    if ((le32toh(body->question) / 2 == resume->attempt) &&
        (body->verdict > resume->received.kind)) {
        resume->received = (uct_monarch_rc_verdict_t){
                .attempt = le32toh(body->attempt),
                .cut     = uct_monarch_rc_unpack_qpn(body->cut),
                .kind    = body->verdict};
    }
}

/* One that listens stops again for a new question, whose cut must be fresh. */
int uct_monarch_rc_resume_begin(uct_monarch_rc_resume_t *resume)
{
    if (resume->phase == UCT_MONARCH_RC_RUNNING) {
        ++resume->attempt;
        resume->needs_cut     = 0;
        resume->received.kind = UCT_MONARCH_RC_VERDICT_NONE;
    } else if ((resume->phase != UCT_MONARCH_RC_LISTENING) ||
               !uct_monarch_rc_resume_is_asked(resume)) {
        return 0;
    }

    resume->phase = UCT_MONARCH_RC_DRAINING;
    return 1;
}

void uct_monarch_rc_resume_restart(uct_monarch_rc_resume_t *resume)
{
    resume->phase = UCT_MONARCH_RC_RUNNING;
    uct_monarch_rc_resume_begin(resume);
    resume->needs_cut = 1;
}

void uct_monarch_rc_resume_review(uct_monarch_rc_resume_t *resume)
{
    if ((resume->received.kind == UCT_MONARCH_RC_VERDICT_SURVIVED) &&
        (resume->needs_cut || (resume->received.attempt < resume->asked / 2))) {
        resume->received.kind = UCT_MONARCH_RC_VERDICT_NONE;
        resume->needs_cut     = 1;
    }
}

/* A peer that has given a cut has a question of its own, seen or not. */
int uct_monarch_rc_resume_listen_at(uct_monarch_rc_resume_t *resume,
                                    const uct_monarch_rc_resume_t *before)
{
    uint32_t question =
            uct_monarch_rc_resume_is_asked(before) ? (before->asked | 1) : 0;

    if (before->received.kind == UCT_MONARCH_RC_VERDICT_CUT) {
        question = ucs_max(question, (2 * before->received.attempt) | 1);
    }

    resume->phase = UCT_MONARCH_RC_LISTENING;
    if (question <= resume->answered) {
        return 0;
    }

    resume->asked    = ucs_max(resume->asked, question - 1);
    resume->answered = question;
    resume->given =
            (uct_monarch_rc_verdict_t){.attempt = resume->attempt,
                                       .cut     = resume->cut,
                                       .kind    = UCT_MONARCH_RC_VERDICT_CUT};
    return 1;
}
