/* SPDX-License-Identifier: BSD-3-Clause */

/* Two sides that let the NIC match tags. */

#ifndef MONARCH_TEST_TAGS_H_
#define MONARCH_TEST_TAGS_H_

#include "operation.h"

/* What a callback was told of one message. */
struct tagged_message {
    ucs_status_t status = UCS_OK;
    uct_tag_t tag       = 0;
    uint64_t imm        = 0;
    bytes data; /* or the header of a rendezvous */
    bool is_rendezvous   = false;
    remote_memory source = {};
    size_t source_length = 0;
};

class tagged_receive : public owned
{
public:
    tagged_receive(entity &side, size_t length);

    ucs_status_t post(uct_tag_t tag, uct_tag_t mask);
    ucs_status_t cancel(bool force);
    const tagged_message &wait(where at = {});

    unsigned matches     = 0;
    unsigned completions = 0;
    buffer &memory; /* with a guard byte after `length` */
    /* Runs inside the callback, before that reads the message. */
    std::function<void()> on_completion;

private:
    struct handle_with_owner {
        uct_tag_context_t uct;
        tagged_receive *self;
    };

    static tagged_receive &of(uct_tag_context_t *context);
    static void on_match(uct_tag_context_t *context);
    static void on_data(uct_tag_context_t *context, uct_tag_t tag, uint64_t imm,
                        size_t length, void *inline_data, ucs_status_t status);
    static void on_request(uct_tag_context_t *context, uct_tag_t tag,
                           const void *header, unsigned length,
                           ucs_status_t status, unsigned flags);

    handle_with_owner m_handle = {};
    size_t m_length;
    tagged_message m_message;
};

class tag_pair : public owned
{
public:
    /* Skips the test on a device that cannot match tags. */
    explicit tag_pair(const std::string &settings = "");

    /* Once this returns, the NIC has it. */
    tagged_receive &
    expect(uct_tag_t tag, size_t length, uct_tag_t mask = UINT64_MAX);
    tagged_message take_unexpected(where at = {});

    void send_short(uct_tag_t tag, const bytes &data);
    void send_bcopy(uct_tag_t tag, const bytes &data, uint64_t imm = 0);
    void send_zcopy(uct_tag_t tag, const bytes &data, uint64_t imm = 0);
    void send_request(uct_tag_t tag, const bytes &header);
    /* Returns the operation's handle. */
    void *send_rendezvous(uct_tag_t tag, const bytes &header, const bytes &data,
                          completion &done);

    entity *sender;
    entity *target;
    endpoint *ep;
    std::vector<tagged_message> unexpected;
    /* Runs inside the callback; returning true keeps the descriptor. */
    std::function<bool(void *data, unsigned flags)> on_eager;

private:
    static ucs_status_t eager_arrived(void *arg, void *data, size_t length,
                                      unsigned flags, uct_tag_t tag,
                                      uint64_t imm, void **context);
    static ucs_status_t
    rendezvous_arrived(void *arg, unsigned flags, uint64_t tag,
                       const void *header, unsigned header_length,
                       uint64_t address, size_t length, const void *key);

    uct_iov_t registered(const bytes &data);
};

#endif
