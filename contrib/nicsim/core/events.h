/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion events and asynchronous events. */

#ifndef NICSIM_EVENTS_H_
#define NICSIM_EVENTS_H_

#include "fabric.h"

int event_file_open(event_file_t *file);

/* Leaves the user's descriptor to the user. */
void event_file_close(event_file_t *file);

/* Any process may raise an event; the object's owner delivers it. */
void events_raise(object_t *object, event_source_t *source,
                  enum ibv_event_type type);

/* Returns how many were due. */
unsigned events_deliver(const object_t *object, event_source_t *source);

/* Send a completion event. False if the channel has no room for it yet. */
bool events_notify(cq_t *cq);

/* Take back what the user has not read, and return how many it has read. */
uint32_t events_withdraw(const object_t *object, const event_source_t *source);
uint32_t events_withdraw_notifications(const cq_t *cq);

#endif
