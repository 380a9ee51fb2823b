/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sequence of operations on one endpoint that checks itself. Each operation
 * gets fresh bytes, and its own place in a local and a remote buffer between
 * bytes that must not change. A source is overwritten as soon as UCT allows.
 */

#ifndef MONARCH_TEST_STREAM_H_
#define MONARCH_TEST_STREAM_H_

#include "operation.h"

class stream : public owned
{
public:
    static constexpr size_t DEFAULT_CAPACITY = 256 * UCS_KBYTE;

    /* Up to 31 streams at a time may send messages to one target. */
    stream(endpoint &sender, entity &receiver,
           size_t capacity = DEFAULT_CAPACITY);
    /*
     * To another process: `view` is its memory at `remote`, mapped here too,
     * and the caller copies what it receives to the inbox of `receiver`.
     */
    stream(endpoint &sender, entity &receiver, buffer &local, uint8_t *view,
           remote_memory remote);
    ~stream() override;

    /* One attempt. An operation that is refused must have no effect. */
    ucs_status_t try_post(const shape &form);

    /* Progress until it is accepted. Calls finish() if the buffers are full. */
    void post(const shape &form, size_t count = 1, where at = {});

    /* As UCP sends: now, or else from the pending queue. Does not progress. */
    void post_or_queue(const shape &form, size_t count = 1);

    /* Post with no progress until there is no resource; returns how many. */
    size_t fill(const shape &form);

    /* Offer `count` of each operation, with no progress. */
    void load(size_t count = 1);

    /* Carry one operation, so that the connection is made. */
    stream &warm_up();

    /* Flush, then check all since the last call: bytes, order, completions. */
    void finish(where at = {});

    /* The checks alone, for a test that has flushed in its own way. */
    void verify(where at = {});

    /*
     * After a failure or a cancel: each operation completes once, and what did
     * succeed is right and in order. Returns how many completed in error.
     */
    size_t finish_broken(where at = {});

    /* Take back all that post_or_queue() has queued. */
    void purge();

    size_t posted() const;
    size_t queued() const;
    /* Accepted with a completion that has not been called yet */
    size_t outstanding() const;
    /* Messages that wait in the target's inbox */
    size_t arrived() const;

    endpoint &ep;
    entity &target;

private:
    struct record;

    stream(endpoint &sender, entity &receiver, buffer &remote);

    bool has_room(const shape &form) const;
    record &prepare(const shape &form);
    void on_local_completion(record &entry);
    void verify_record(const record &entry, size_t &messages) const;
    void verify_untouched(const record &entry) const;
    void restart();

    buffer &m_local;
    uint8_t *m_view;
    remote_memory m_remote;
    uint8_t m_am_id;
    random_source m_random;
    std::vector<record *> m_records;
    size_t m_first  = 0; /* the first record that has not been checked */
    size_t m_used   = 0;
    size_t m_queued = 0;
    size_t m_issued = 0; /* tickets of the pending queue */
};

/* A stream on a new endpoint. */
stream &open_stream(entity &from, entity &to,
                    size_t capacity = stream::DEFAULT_CAPACITY);

/* The same between two new entities with the same settings. */
stream &open_stream(const entity_params &params = {},
                    size_t capacity             = stream::DEFAULT_CAPACITY);

/*
 * A connected stream that is meant to break: its error handler purges it, and
 * the far end of a pair may fail too.
 */
stream &open_fragile(entity &from, entity &to);
stream &open_fragile(const entity_params &params = {});

/* A stream in the opposite direction. */
stream &open_stream_back(stream &forward);

/* Carry each advertised operation at its smallest and at a large size. */
void exercise(stream &traffic, where at = {});

/* A small operation that takes a place in the send queue and no credit. */
shape small_put(const entity &side);

/* One that the device reads from the caller's buffer, and that completes. */
shape zero_copy(const entity &side, size_t length);

#endif
