/* SPDX-License-Identifier: BSD-3-Clause */

/* For the cases that lose packets and repeat them. */

#ifndef NICSIM_TEST_SEQUENCE_H_
#define NICSIM_TEST_SEQUENCE_H_

#include "fixture.h"

#define MTU ((size_t)1024)

#define LOSE_ANSWERS "outage=long,outage_loses=answers"

uint32_t rq_psn(const end_t *end);
uint32_t sq_psn(const end_t *end);

/* End the outage, reset a's QP alone, and bring it up with this PSN. */
void rewind_to(uint32_t psn);

/* Add 1 to b's first word, and fetch it into a's word at `offset`. */
void post_increment(size_t offset);
uint64_t word_at(const end_t *end, size_t offset);

/* Of a's next requests, the first times out and the others are flushed. */
void expect_timeout(unsigned requests);
void expect_successes(unsigned requests);

#endif
