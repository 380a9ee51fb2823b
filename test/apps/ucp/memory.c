/* SPDX-License-Identifier: BSD-3-Clause */

/* One-sided cases: put, get, fence and atomic operations. */

#include "cases.h"

/* A region on each side, open to the other. */
typedef struct {
    peer_t *peer;
    void *local;
    ucp_mem_h memh;
    uint64_t remote;
    ucp_rkey_h rkey;
} window_t;

static void window_open(window_t *window, peer_t *peer, size_t size)
{
    void *local                       = check_alloc(size);
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = local,
            .length  = size + CHECK_GUARD};
    uint64_t address = (uintptr_t)local, *remote_address;
    void *key, *remote_key;
    size_t key_size;

    window->peer  = peer;
    window->local = local;
    CHECK_UCS(ucp_mem_map(peer->context, &params, &window->memh));
    CHECK_UCS(ucp_rkey_pack(peer->context, window->memh, &key, &key_size));
    remote_key     = peer_exchange(peer, key, key_size);
    remote_address = peer_exchange(peer, &address, sizeof(address));
    window->remote = *remote_address;
    CHECK_UCS(ucp_ep_rkey_unpack(peer->ep, remote_key, &window->rkey));
    free(remote_address);
    free(remote_key);
    ucp_rkey_buffer_release(key);
}

static void window_close(window_t *window)
{
    peer_barrier(window->peer);
    ucp_rkey_destroy(window->rkey);
    CHECK_UCS(ucp_mem_unmap(window->peer->context, window->memh));
    free(window->local);
}

static void window_flush(const window_t *window)
{
    CHECK_DONE(window->peer,
               ucp_ep_flush_nbx(window->peer->ep, &peer_no_param));
}

/* Writes the window and reads it back, with only a fence between the two. */
static void put_and_get(const window_t *window, size_t size, uint64_t seed)
{
    peer_t *peer = window->peer;
    ucs_status_ptr_t put;

    check_fill(peer->out, size, seed);
    check_clear(peer->in, size);
    put = ucp_put_nbx(peer->ep, peer->out, size, window->remote, window->rkey,
                      &peer_no_param);
    CHECK_UCS(ucp_worker_fence(peer->worker));
    CHECK_DONE(peer, ucp_get_nbx(peer->ep, peer->in, size, window->remote,
                                 window->rkey, &peer_no_param));
    CHECK_DONE(peer, put);
    CHECK_MESSAGE(peer->in, size, seed);
    window_flush(window);
}

void case_rma(peer_t *peer)
{
    window_t window;

    window_open(&window, peer, peer->options->max_size);
    check_for_each_size(size, peer->options->max_size) {
        put_and_get(&window, size, (size * 2) + peer->is_leader);
        peer_barrier(peer);
        CHECK_MESSAGE(window.local, size, (size * 2) + !peer->is_leader);
        peer_barrier(peer);
    }
    window_close(&window);
}

/* The leader puts data, a fence and a flag; the follower polls the two. */
void case_order(peer_t *peer)
{
    volatile uint64_t *words;
    ucs_status_ptr_t data, flag;
    window_t window;
    uint64_t seen;

    window_open(&window, peer, 2 * sizeof(*words));
    words    = window.local;
    words[0] = words[1] = 0;

    /* UCP's weak fence does not cover what waits for its own wire-up. */
    window_flush(&window);
    for (uint64_t round = 1; round <= peer->options->rounds; ++round) {
        peer_barrier(peer);
        if (peer->is_leader) {
            data = ucp_put_nbx(peer->ep, &round, sizeof(round), window.remote,
                               window.rkey, &peer_no_param);
            CHECK_UCS(ucp_worker_fence(peer->worker));
            flag = ucp_put_nbx(peer->ep, &round, sizeof(round),
                               window.remote + sizeof(round), window.rkey,
                               &peer_no_param);
            CHECK_DONE(peer, data);
            CHECK_DONE(peer, flag);
        } else {
            do {
                peer_progress(peer);
                seen = __atomic_load_n(&words[1], __ATOMIC_ACQUIRE);
            } while ((seen != round) && (words[0] != round));
            CHECK(words[0] == round, "the flag has overtaken the data");
        }

        peer_barrier(peer);
        window_flush(&window);
    }
    window_close(&window);
}

#if UCP_API_VERSION >= UCP_VERSION(1, 22)
void case_list(peer_t *peer)
{
    enum {
        COUNT = 2000,
        PIECE = 100,
        SIZE  = COUNT * PIECE
    };
    static void *buffers[COUNT];
    static size_t lengths[COUNT];
    static ucp_mem_h memhs[COUNT];
    static uint64_t addresses[COUNT];
    static ucp_rkey_h rkeys[COUNT];
    const ucp_dt_local_sgl_t local   = {.field_mask =
                                                UCP_DT_LOCAL_SGL_FIELD_BUFFERS |
                                                UCP_DT_LOCAL_SGL_FIELD_LENGTHS |
                                                UCP_DT_LOCAL_SGL_FIELD_MEMHS,
                                        .buffers = buffers,
                                        .lengths = lengths,
                                        .memhs   = memhs};
    const ucp_dt_remote_sgl_t remote = {
            .field_mask = UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                          UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                          UCP_DT_REMOTE_SGL_FIELD_RKEYS,
            .remote_addrs = addresses,
            .lengths      = lengths,
            .rkeys        = rkeys};
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                            UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                            UCP_OP_ATTR_FIELD_REMOTE |
                            UCP_OP_ATTR_FIELD_REMOTE_COUNT,
            .datatype        = ucp_dt_make_sgl(),
            .remote_datatype = ucp_dt_make_sgl(),
            .remote          = &remote,
            .remote_count    = COUNT};
    window_t source, target;
    size_t i, offset;

    window_open(&source, peer, SIZE);
    window_open(&target, peer, SIZE);
    check_fill(source.local, SIZE, peer->is_leader);
    check_clear(target.local, SIZE);
    for (i = 0; i < COUNT; ++i) {
        offset       = SIZE - ((i + 1) * PIECE);
        buffers[i]   = (char *)source.local + offset;
        lengths[i]   = PIECE;
        memhs[i]     = source.memh;
        addresses[i] = target.remote + offset;
        rkeys[i]     = target.rkey;
    }

    peer_barrier(peer);
    CHECK_DONE(peer,
               ucp_put_nbx(peer->ep, &local, COUNT, UCP_REMOTE_ADDR_INVALID,
                           UCP_RKEY_INVALID, &param));
    window_flush(&target);
    peer_barrier(peer);
    CHECK_MESSAGE(target.local, SIZE, !peer->is_leader);
    window_close(&target);
    window_close(&source);
}
#endif

/* The follower is blocked on the socket; run first, it has never progressed. */
void case_passive(peer_t *peer)
{
    const size_t max_size = peer->options->max_size;
    char token            = 0;
    window_t window;

    window_open(&window, peer, max_size);
    if (peer->is_leader) {
        peer_hear(peer, &token, 1);
        check_for_each_size(size, max_size) {
            put_and_get(&window, size, size);
        }
        peer_tell(peer, &token, 1);
    } else {
        peer_tell(peer, &token, 1);
        peer_hear(peer, &token, 1);
        CHECK_MESSAGE(window.local, max_size, max_size);
    }
    window_close(&window);
}

typedef union {
    uint32_t u32;
    uint64_t u64;
} operand_t;

static operand_t to_operand(size_t width, uint64_t value)
{
    return (width == sizeof(uint32_t)) ? (operand_t){.u32 = value} :
                                         (operand_t){.u64 = value};
}

static uint64_t from_operand(size_t width, const operand_t *operand)
{
    return (width == sizeof(uint32_t)) ? operand->u32 : operand->u64;
}

/*
 * With `fetch`, returns what was there. A compare-swap compares with `value`.
 */
static uint64_t atomic(const window_t *window, ucp_atomic_op_t op, size_t width,
                       bool fetch, uint64_t value, uint64_t swap)
{
    operand_t operand               = to_operand(width, value);
    operand_t reply                 = to_operand(width, swap);
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                            (fetch ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0),
            .datatype     = ucp_dt_make_contig(width),
            .reply_buffer = &reply};

    CHECK_DONE(window->peer,
               ucp_atomic_op_nbx(window->peer->ep, op, &operand, 1,
                                 window->remote, window->rkey, &param));
    return from_operand(width, &reply);
}

static uint64_t
apply(ucp_atomic_op_t op, uint64_t old, uint64_t value, uint64_t swap)
{
    switch (op) {
    case UCP_ATOMIC_OP_ADD:
        return old + value;
    case UCP_ATOMIC_OP_AND:
        return old & value;
    case UCP_ATOMIC_OP_OR:
        return old | value;
    case UCP_ATOMIC_OP_XOR:
        return old ^ value;
    case UCP_ATOMIC_OP_SWAP:
        return value;
    default:
        return (old == value) ? swap : old;
    }
}

/*
 * Each side runs the same operations on the other's word, against a local one.
 */
static void check_atomics(peer_t *peer, size_t width)
{
    const uint64_t mask = UINT64_MAX >> (64 - (8 * width));
    uint64_t expected   = 0, value, swap, found;
    window_t window;
    bool fetch;

    window_open(&window, peer, sizeof(operand_t));
    for (size_t round = 0; round < peer->options->rounds; ++round) {
        for (ucp_atomic_op_t op = 0; op < UCP_ATOMIC_OP_LAST; ++op) {
            fetch = (round % 2) || (op == UCP_ATOMIC_OP_SWAP) ||
                    (op == UCP_ATOMIC_OP_CSWAP);
            swap  = check_word(round, op + 100) & mask;
            value = ((op == UCP_ATOMIC_OP_CSWAP) && (round % 2)) ?
                            expected :
                            (check_word(round, op) & mask);

            found = atomic(&window, op, width, fetch, value, swap);
            if (fetch) {
                CHECK_EQUAL(found, expected);
            }
            expected = apply(op, expected, value, swap) & mask;
            CHECK_UCS(ucp_worker_fence(peer->worker));
        }
    }

    window_flush(&window);
    peer_barrier(peer);
    CHECK_EQUAL(from_operand(width, window.local), expected);
    CHECK_MESSAGE((char *)window.local + width, 0, 0);
    window_close(&window);
}

void case_atomics32(peer_t *peer)
{
    check_atomics(peer, sizeof(uint32_t));
}

void case_atomics64(peer_t *peer)
{
    check_atomics(peer, sizeof(uint64_t));
}

/* Each round writes and reads the window, and the leader cuts after the first.
 */
void case_failover(peer_t *peer)
{
    const size_t size = peer->options->max_size;
    window_t window;

    window_open(&window, peer, size);
    for (size_t round = 0; peer->is_leader && (round < peer->options->rounds);
         ++round) {
        CHECK((round != 1) || (system(peer->options->cut) == 0),
              "--cut failed");
        check_fill(peer->out, size, round);
        check_clear(peer->in, size);
        CHECK_DONE(peer, ucp_put_nbx(peer->ep, peer->out, size, window.remote,
                                     window.rkey, &peer_no_param));
        window_flush(&window);
        CHECK_DONE(peer, ucp_get_nbx(peer->ep, peer->in, size, window.remote,
                                     window.rkey, &peer_no_param));
        CHECK_MESSAGE(peer->in, size, round);
    }

    peer_barrier(peer);
    CHECK_EQUAL(peer->errors, 0);
    window_close(&window);
}
