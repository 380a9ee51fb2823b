/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sequences of datagrams, into a real iface on a NIC model, which judges what
 * the plugin then asks of the device. Its answers are kept off the wire.
 *
 * An input describes each datagram by how it differs from a good one, so the
 * fuzzer has no cookie to guess and needs no corpus.
 */

#include "rc/conn/handshake.h"
#include "base/quota.h"
#include "clock.h"
#include "iface.h"

#define MAX_PASSIVE  3
#define MAX_QPS      4
#define MAX_EPS      4
#define MAX_CONNS    8
#define MAX_DATAGRAM 216
#define NUM_TYPES    (UCT_MONARCH_RC_MESSAGE_LAST - UCT_MONARCH_RC_REQUEST)
#define PEER_QPN     0x654321
#define PEER_COOKIE  0x1122334455667788

typedef enum {
    STEP_CONNECT,
    STEP_TICK,
    STEP_PROGRESS,
    STEP_DESTROY,
    STEP_FAIL,
    STEP_INTERRUPT,
    STEP_LAST /* from here on, a datagram */
} step_t;

typedef union {
    uint8_t bytes[MAX_DATAGRAM];
    uct_monarch_rc_message_t message;
} datagram_t;

/* All that a datagram could change. */
typedef struct {
    char iface[sizeof(uct_monarch_rc_iface_t)];
    char conns[MAX_CONNS][offsetof(uct_monarch_rc_conn_t, txq)];
    size_t accepted;
    size_t allocations;
} state_t;

/* From <sanitizer/allocator_interface.h>, which gcc lacks. */
int __sanitizer_install_malloc_and_free_hooks(
        void (*on_malloc)(const volatile void *, size_t),
        void (*on_free)(const volatile void *));

static uct_monarch_iface_t *iface;
static uct_monarch_peer_t self;
static uct_monarch_rc_device_addr_t peer_device_addr;
static uct_monarch_rc_iface_addr_t peer_iface_addr;
static uct_ep_h eps[MAX_EPS];
static datagram_t last_sent;
static size_t sends;
static __thread size_t allocations;

/* Of the next connection, and of this input's first, so that it can replay. */
static uint64_t next_id = 1, first_id;

/* For each type, those that have been its answer, or its answer's, and so on.
 */
static uint64_t consequences[UCT_MONARCH_RC_MESSAGE_LAST];

static int is_echo(const uct_monarch_rc_message_t *message, unsigned type)
{
    return (message->type == type) &&
           (le64toh(message->id) & UCT_MONARCH_RC_ID_ECHO);
}

/* The linker puts this in the place of uct_monarch_control_send. */
void __wrap_uct_monarch_control_send(uct_monarch_control_t *control,
                                     const uct_monarch_peer_t *peer,
                                     const void *message, size_t length)
{
    datagram_t sent = {.bytes = {0}};
    int is_ours;

    REQUIRE(uct_monarch_rc_unpack_message(&sent.message, message, length,
                                          peer->cookie, &is_ours));
    REQUIRE(le64toh(sent.message.target_cookie) == peer->cookie);

    /* A probe is the reply once more, and then its echo. */
    if (is_echo(&sent.message, UCT_MONARCH_RC_REPLY)) {
        last_sent.message.id ^= htole64(UCT_MONARCH_RC_ID_ECHO);
        REQUIRE(!memcmp(&sent, &last_sent, length));
    }

    if ((sent.message.type == UCT_MONARCH_RC_REQUEST) ||
        (sent.message.type == UCT_MONARCH_RC_PING)) {
        next_id = ucs_max(next_id, le64toh(sent.message.id) + 1);
    }

    last_sent = sent;
    ++sends;
}

static void on_malloc(const volatile void *block, size_t size)
{
    ++allocations;
}

static void on_free(const volatile void *block)
{
}

static ucs_status_t on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    REQUIRE(UCS_STATUS_IS_ERR(status));
    return UCS_OK;
}

static void observe(state_t *state)
{
    uct_monarch_conn_t *conn;
    unsigned count = 0;

    memset(state, 0, sizeof(*state));
    memcpy(state->iface, iface, sizeof(state->iface));
    ucs_list_for_each(conn, &iface->conns, list) {
        REQUIRE(count < MAX_CONNS);
        memcpy(state->conns[count++], conn, sizeof(state->conns[0]));
    }

    state->accepted    = uct_monarch_handshake_num_accepted(iface);
    state->allocations = allocations;
}

/* Its cut is near where one of the iface's connections would send. */
static void add_resume(fuzz_input_t *input, uct_monarch_rc_message_t *message)
{
    unsigned choice = fuzz_byte(input), numbers = fuzz_byte(input);
    const uct_monarch_rc_conn_t *conn;
    uint32_t cut = 0;

    if (!ucs_list_is_empty(&iface->conns)) {
        conn = ucs_list_tail(&iface->conns, uct_monarch_rc_conn_t, super.list);
        cut  = conn->psn << 16;
    }

    message->detail = choice % 2;
    message->resume = (uct_monarch_rc_resume_body_t){
            .question = htole32(numbers % 8),
            .verdict  = (choice / 2) % 4,
            .attempt  = htole32((numbers / 8) % 4)};
    uct_monarch_rc_pack_qpn(message->resume.cut, cut + ((choice / 8) % 4));
}

static int is_paired(const uct_monarch_rc_message_t *message)
{
    return (message->type >= UCT_MONARCH_RC_GOODBYE) &&
           (message->detail == UCT_MONARCH_CONN_PAIRED);
}

static uint8_t *make_datagram(fuzz_input_t *input, size_t *length_p)
{
    unsigned type   = UCT_MONARCH_RC_REQUEST + (fuzz_byte(input) % NUM_TYPES);
    unsigned choice = fuzz_byte(input);
    uint64_t echo   = ((choice / 4) % 4 == 3) ? UCT_MONARCH_RC_ID_ECHO : 0;
    size_t length   = (choice & 16) ? uct_monarch_rc_long_length(type) :
                                      uct_monarch_rc_message_length(type);
    datagram_t good = {.bytes = {0}};

    good.message = (uct_monarch_rc_message_t){
            .version       = UCT_MONARCH_RC_VERSION,
            .type          = type,
            .target_cookie = htole64(self.cookie),
            .source_cookie = htole64(PEER_COOKIE),
            .id            = htole64((first_id + (choice % 4)) | echo),
            .source_port   = self.port,
            .offer         = {.version_depth = (UCT_MONARCH_RC_VERSION
                                        << UCT_MONARCH_RC_DEPTH_BITS) |
                                               1,
                              .credits = 8,
                              .segment = UINT16_MAX}};
    uct_monarch_rc_pack_qpn(good.message.source_qpn, PEER_QPN);
    uct_monarch_rc_pack_qpn(good.message.offer.qpn, PEER_QPN);
    if (type >= UCT_MONARCH_RC_RESUME) {
        add_resume(input, &good.message);
    }

    fuzz_spoil(input, &good, length);
    *length_p = (choice >= 224) ? (fuzz_byte(input) % MAX_DATAGRAM) : length;
    return fuzz_block(&(fuzz_input_t){good.bytes, *length_p}, *length_p);
}

static int is_for_us(const uct_monarch_rc_message_t *message, size_t length)
{
    uct_monarch_route_t route;

    return (length > offsetof(uct_monarch_rc_message_t, type)) &&
           (message->type >= UCT_MONARCH_RC_REQUEST) &&
           (message->type < UCT_MONARCH_RC_MESSAGE_LAST) &&
           ((length == uct_monarch_rc_message_length(message->type)) ||
            (length == uct_monarch_rc_long_length(message->type))) &&
           (message->version == UCT_MONARCH_RC_VERSION) &&
           ((message->type == UCT_MONARCH_RC_RESUME) ||
            (le64toh(message->target_cookie) ==
             (is_paired(message) ? (uint32_t)self.cookie : self.cookie))) &&
           !is_echo(message, UCT_MONARCH_RC_REQUEST) &&
           !uct_monarch_address_route(&self.port, &message->source_port,
                                      &route);
}

/* Returns how many datagrams the iface has sent in answer. */
static size_t arrive(const void *datagram, size_t length)
{
    size_t before = sends;

    uct_monarch_rc_handshake_ops.control.arrived(iface, datagram, length);
    return sends - before;
}

static size_t arrive_without_effect(const void *datagram, size_t length)
{
    static state_t before, after;
    size_t answers;

    observe(&before);
    answers = arrive(datagram, length);
    observe(&after);
    REQUIRE(!memcmp(&before, &after, sizeof(before)));
    return answers;
}

/* Two ifaces must not be able to keep each other talking. */
static void check_answer(const uct_monarch_rc_message_t *message)
{
    const uct_monarch_rc_message_t *answer = &last_sent.message;
    unsigned type;

    REQUIRE(answer->target_cookie == message->source_cookie);
    REQUIRE((answer->id == message->id) || is_paired(message));
    for (type = 0; type < UCT_MONARCH_RC_MESSAGE_LAST; ++type) {
        if ((type == message->type) ||
            (consequences[type] & UCS_BIT(message->type))) {
            consequences[type] |=
                    UCS_BIT(answer->type) | consequences[answer->type];
            REQUIRE(!(consequences[type] & UCS_BIT(type)));
        }
    }
}

/* Whatever connections the iface has, it shows that it is alive. */
static void check_probe(const uct_monarch_rc_message_t *message, size_t length)
{
    int is_valid = (uct_monarch_rc_check_offer(&message->offer) == NULL);

    REQUIRE(arrive_without_effect(message, length) == (size_t)is_valid);
    if (is_valid) {
        REQUIRE(last_sent.message.type == UCT_MONARCH_RC_DISCONNECT);
        check_answer(message);
    }
}

/* It looks like a disconnect, but ends the question and not the connection. */
static void check_alive(const uct_monarch_rc_message_t *message, size_t length)
{
    unsigned accepted = uct_monarch_handshake_num_accepted(iface);
    uint64_t id       = le64toh(message->id) & ~UCT_MONARCH_RC_ID_ECHO;
    uct_monarch_conn_t *conn;

    REQUIRE(arrive(message, length) == 0);
    REQUIRE(uct_monarch_handshake_num_accepted(iface) == accepted);
    ucs_list_for_each(conn, &iface->conns, list) {
        if ((conn->role == UCT_MONARCH_CONN_PASSIVE) &&
            (conn->failure.status == UCS_OK) && (conn->handshake.id == id) &&
            (conn->peer.cookie == le64toh(message->source_cookie))) {
            REQUIRE(conn->handshake.question != UCT_MONARCH_MSG_PROBE);
        }
    }
}

static void check_served(const uct_monarch_rc_message_t *message, size_t length)
{
    size_t conns   = ucs_list_length(&iface->conns);
    size_t answers = arrive(message, length);
    datagram_t answer;

    REQUIRE(ucs_list_length(&iface->conns) <=
            conns + (message->type == UCT_MONARCH_RC_REQUEST));
    if (answers == 0) {
        return;
    }

    REQUIRE(answers == 1);
    check_answer(message);
    if (last_sent.message.type == UCT_MONARCH_RC_REPLY) {
        answer = last_sent;
        REQUIRE(arrive_without_effect(message, length) == 1);
        REQUIRE(!memcmp(answer.bytes, last_sent.bytes, sizeof(answer.bytes)));
    }
}

static void deliver(fuzz_input_t *input)
{
    size_t length;
    void *datagram = make_datagram(input, &length);

    if (!is_for_us(datagram, length)) {
        REQUIRE(arrive_without_effect(datagram, length) == 0);
    } else if (is_echo(datagram, UCT_MONARCH_RC_REPLY)) {
        check_probe(datagram, length);
    } else if (is_echo(datagram, UCT_MONARCH_RC_DISCONNECT)) {
        check_alive(datagram, length);
    } else {
        check_served(datagram, length);
    }

    free(datagram);
}

static void connect_to_peer(uct_ep_h *ep_p)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface      = &iface->super.super,
                              .dev_addr   = (void *)&peer_device_addr,
                              .iface_addr = (void *)&peer_iface_addr};

    if (*ep_p == NULL) {
        REQUIRE(!uct_ep_create(&params, ep_p));
        REQUIRE(!uct_ep_check(*ep_p, 0, NULL));
        REQUIRE((uct_monarch_ep(*ep_p)->conn->state ==
                 UCT_MONARCH_CONN_WAITING) ||
                (last_sent.message.type == UCT_MONARCH_RC_REQUEST));
    } else {
        uct_ep_check(*ep_p, 0, NULL);
    }
}

static void destroy(uct_ep_h *ep_p)
{
    if (*ep_p != NULL) {
        uct_ep_destroy(*ep_p);
        *ep_p = NULL;
    }
}

static void fail(unsigned index, int is_final)
{
    static const uct_monarch_failure_t failure = {.status = UCS_ERR_CANCELED,
                                                  .cause = "the input says so"};
    uct_monarch_conn_t *conn;

    uct_monarch_iface_lock(iface);
    ucs_list_for_each(conn, &iface->conns, list) {
        if (index-- != 0) {
            continue;
        } else if (is_final) {
            uct_monarch_conn_post_failure(conn, &failure);
        } else {
            uct_monarch_conn_post_interruption(conn, &failure);
        }
    }

    uct_monarch_iface_unlock(iface);
}

static void check_passives(void)
{
    uct_monarch_conn_t *conn;
    unsigned count = 0;

    ucs_list_for_each(conn, &iface->conns, list) {
        count += (conn->role == UCT_MONARCH_CONN_PASSIVE) &&
                 conn->handshake.is_known;
    }

    REQUIRE(count == uct_monarch_handshake_num_accepted(iface));
    REQUIRE(count <= MAX_PASSIVE);
}

/* Only what cannot be evicted, or whose initiator is away, is beyond it. */
static void check_bound(void)
{
    const uct_monarch_quota_t *quota = &iface->quota;

    REQUIRE(quota->num_pinned <= MAX_QPS - UCT_MONARCH_QUOTA_LEAST);
    REQUIRE(uct_monarch_rc_iface(&iface->super.super)->num_qps <=
            MAX_QPS + quota->num_pinned +
                    quota->places[UCT_MONARCH_CONN_PASSIVE]
                                 [UCT_MONARCH_SEAT_LOST]
                                         .count);
}

static void take_step(fuzz_input_t *input)
{
    unsigned choice = fuzz_byte(input);
    step_t step     = choice % (2 * STEP_LAST);
    unsigned number = choice / (2 * STEP_LAST);

    if (step == STEP_CONNECT) {
        connect_to_peer(&eps[number % MAX_EPS]);
    } else if (step == STEP_TICK) {
        do {
            fuzz_tick(iface);
        } while (number-- > 0);
    } else if (step == STEP_PROGRESS) {
        fuzz_run_until_idle(iface);
    } else if (step == STEP_DESTROY) {
        destroy(&eps[number % MAX_EPS]);
    } else if ((step == STEP_FAIL) || (step == STEP_INTERRUPT)) {
        fail(number % MAX_CONNS, step == STEP_FAIL);
    } else {
        deliver(input);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input_t input = {data, size};
    unsigned i;

    first_id = next_id;
    while ((input.left > 0) && (ucs_list_length(&iface->conns) < MAX_CONNS)) {
        take_step(&input);
        check_passives();
        check_bound();
    }

    for (i = 0; i < MAX_EPS; ++i) {
        destroy(&eps[i]);
    }

    fuzz_end_connections(iface);
    check_passives();
    return 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    uct_iface_h tl_iface = fuzz_open_iface(
            "mlx5_0", (uct_iface_params_t){
                              .field_mask  = UCT_IFACE_PARAM_FIELD_ERR_HANDLER,
                              .err_handler = on_error});

    iface = uct_monarch_iface(tl_iface);
    fuzz_dismiss_async_thread(iface);
    uct_monarch_rc_iface(tl_iface)->settings.max_passive_qps = MAX_PASSIVE;
    iface->quota.params.max_qps                              = MAX_QPS;
    iface->quota.params.is_strict                            = 1;

    /* The self-test would wait for a model that moves only in steps. */
    uct_monarch_rc_iface(tl_iface)->psn_test.result =
            UCT_MONARCH_RC_PSN_REPEATS;
    uct_iface_get_device_address(tl_iface, (void *)&peer_device_addr);
    uct_iface_get_address(tl_iface, (void *)&peer_iface_addr);
    REQUIRE(!uct_monarch_rc_unpack_peer(&self, NULL, (void *)&peer_device_addr,
                                        (void *)&peer_iface_addr));

    peer_device_addr.cookie = htole32(PEER_COOKIE >> 32);
    peer_iface_addr.cookie  = htole32((uint32_t)PEER_COOKIE);
    uct_monarch_rc_pack_qpn(peer_iface_addr.handshake_qpn, PEER_QPN);
    REQUIRE(__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free));
    return 0;
}
