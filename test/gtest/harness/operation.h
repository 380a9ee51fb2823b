/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Every UCT operation behind one call, with completions and pending requests.
 */

#ifndef MONARCH_TEST_OPERATION_H_
#define MONARCH_TEST_OPERATION_H_

#include "entity.h"

#include <cstring>

enum op_kind {
    AM_SHORT,
    AM_SHORT_IOV,
    AM_BCOPY,
    AM_ZCOPY,
    PUT_SHORT,
    PUT_BCOPY,
    PUT_ZCOPY,
    GET_BCOPY,
    GET_ZCOPY,
    ATOMIC_POST,
    ATOMIC_FETCH
};

/* An operation apart from its data. */
struct shape {
    /* For an atomic, `size` is its width. */
    shape(op_kind type, size_t size = 8);
    shape(op_kind type, uct_atomic_op_t op, size_t width = 8);

    shape &in_pieces(size_t count);
    shape &with_header(size_t size);
    shape &without_completion();

    bool is_am() const;
    bool is_put() const;
    bool is_get() const;
    bool is_atomic() const;
    /* Whether the device uses the caller's buffer after the call. */
    bool is_zcopy() const;
    std::string name() const;

    op_kind kind;
    size_t length; /* an active message's includes its header */
    size_t pieces          = 1;
    size_t header          = 0; /* of AM_ZCOPY */
    bool wants_completion  = true;
    uct_atomic_op_t opcode = UCT_ATOMIC_OP_ADD;
};

/* What an iface advertises for one kind. */
struct limits {
    limits(const entity &side, op_kind kind);

    size_t min_length = 0;
    size_t max_length = 0;
    size_t max_pieces = 1;
};

bool supports(const entity &side, const shape &form);
void require(const entity &side, const shape &form);

/* One small shape for each operation that the iface advertises. */
std::vector<shape> all_shapes(const entity &side);
std::vector<shape> atomic_shapes(const entity &side);

/* A random one of them, with a random length and layout. */
shape random_shape(const entity &side, random_source &random,
                   size_t max_length);

/* What an atomic leaves in a word that held `old`. */
uint64_t atomic_result(const shape &form, uint64_t old, uint64_t operand,
                       uint64_t compare);

/* An integer of 4 or 8 bytes, at any alignment. */
uint64_t load_word(const void *place, size_t width = sizeof(uint64_t));
void store_word(void *place, size_t width, uint64_t value);

class completion : public owned
{
public:
    explicit completion(int count = 1);

    uct_completion_t *handle();
    ucs_status_t status() const;
    int count() const;
    /* Wait for the callback, which must have run once. */
    ucs_status_t wait(where at = {});
    void tear_down(stage now) override;

    unsigned calls = 0;
    std::function<void()> on_done;

private:
    struct handle_with_owner {
        uct_completion_t uct;
        completion *self;
    };

    static void callback(uct_completion_t *comp);

    handle_with_owner m_handle;
};

/* An operation with its data. Lengths are those of `iov`. */
struct operation {
    operation(const shape &outline);
    /* On `form.length` bytes at `offset` in both buffers. */
    operation(const shape &outline, const buffer &local, remote_memory target,
              size_t offset = 0);

    shape form;
    std::vector<uct_iov_t> iov;
    bytes header;
    uint8_t am_id        = 0;
    unsigned am_flags    = 0;
    remote_memory remote = {};
    uint64_t operand     = 0;
    uint64_t compare     = 0;
    void *result         = nullptr;
    completion *comp     = nullptr;
};

/* On the word at `target`; it fetches if there is a `result`. */
operation atomic(uct_atomic_op_t opcode, remote_memory target, uint64_t operand,
                 uint64_t *result = nullptr);

/* One attempt. A bcopy's length becomes UCS_OK. */
ucs_status_t try_post(endpoint &ep, const operation &op);

/* Progress for as long as there is no resource; it must then be accepted. */
ucs_status_t post(endpoint &ep, const operation &op, where at = {});

/* The same, and wait for its local completion, which must succeed. */
void perform(endpoint &ep, operation op, where at = {});

/* A copied active message. */
ucs_status_t try_send(endpoint &ep, const bytes &data, uint8_t id = 0);
void send(endpoint &ep, const bytes &data, uint8_t id = 0, where at = {});

/* Wait for the next message in the inbox, and take it. */
bytes receive(entity &side, uint8_t id = 0, where at = {});

/* Flush and wait; the first returns the status, the second requires UCS_OK. */
ucs_status_t try_flush(endpoint &ep, unsigned flags, where at = {});
void flush(endpoint &ep, unsigned flags = UCT_FLUSH_FLAG_REMOTE, where at = {});

class pending_request : public owned
{
public:
    explicit pending_request(const std::function<ucs_status_t()> &action);

    ucs_status_t add_to(endpoint &ep);

    unsigned calls = 0;
    bool done      = false;
    bool purged    = false;

private:
    struct handle_with_owner {
        uct_pending_req_t uct;
        pending_request *self;
    };

    friend std::vector<pending_request *> purge_pending(endpoint &ep);
    static ucs_status_t callback(uct_pending_req_t *req);
    static void on_purge(uct_pending_req_t *req, void *arg);

    handle_with_owner m_handle;
    std::function<ucs_status_t()> m_action;
};

/* The requests that were purged, in their order. */
std::vector<pending_request *> purge_pending(endpoint &ep);

#endif
