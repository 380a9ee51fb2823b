/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sequences of datagrams, into a real iface on a NIC model, which judges what
 * the plugin then asks of the device. Its answers are kept off the wire.
 *
 * An input describes each datagram by how it differs from a good one, so the
 * fuzzer has no cookie to guess and needs no corpus.
 */

#include "device/datagram.h"
#include "iface.h"
#include "nicsim.h"
#include "rc/conn/handshake.h"
#include "rc/queue/qp.h"

#define MAX_PASSIVE  3
#define MAX_QPS      8
#define MAX_DATAGRAM 216
#define PEER_QPN     0x654321
#define PEER_COOKIE  0x1122334455667788

typedef enum {
    STEP_DATAGRAM,
    STEP_CONNECT,
    STEP_TICK,
    STEP_CANCEL,
    STEP_LAST
} step_t;

/* All that a datagram could change. */
typedef struct {
    char iface[sizeof(uct_monarch_rc_iface_t)];
    char qps[MAX_QPS + 1][sizeof(uct_monarch_rc_qp_t)];
    size_t passives;
    size_t sends;
    size_t allocations;
} state_t;

/* From <sanitizer/allocator_interface.h>, which gcc lacks. */
int __sanitizer_install_malloc_and_free_hooks(
        void (*on_malloc)(const volatile void *, size_t),
        void (*on_free)(const volatile void *));

static uct_monarch_rc_iface_t *iface;
static uct_monarch_rc_peer_t self, peer;
static uct_monarch_rc_message_t last_sent;
static uint64_t next_id; /* of the iface's next connection */
static uint64_t
        first_id; /* of this input's first, so that it can be replayed */
static size_t sends;
static __thread size_t allocations;

/* The linker puts this in the place of uct_monarch_datagram_send. */
void __wrap_uct_monarch_datagram_send(uct_monarch_datagram_t *datagram,
                                      const uct_monarch_address_t *port,
                                      uint32_t qpn, const void *message,
                                      size_t length)
{
    uint64_t cookie =
            ((const uct_monarch_rc_message_t *)message)->target_cookie;

    REQUIRE(uct_monarch_rc_unpack_message(&last_sent, message, length,
                                          le64toh(cookie)));
    ++sends;
}

static void on_malloc(const volatile void *block, size_t size)
{
    ++allocations;
}

static void on_free(const volatile void *block)
{
}

static void observe(state_t *state)
{
    uct_monarch_rc_qp_t *qp;
    unsigned count = 0;

    memset(state, 0, sizeof(*state));
    memcpy(state->iface, iface, sizeof(state->iface));

    /* The async thread marks the lock when it has to wait. */
    memset(state->iface + offsetof(uct_monarch_rc_iface_t, super.lock), 0,
           sizeof(iface->super.lock));
    ucs_list_for_each(qp, &iface->qps, list) {
        REQUIRE(count <= MAX_QPS);
        memcpy(state->qps[count++], qp, sizeof(*qp));
    }

    state->passives    = uct_monarch_rc_handshake_passives(iface);
    state->sends       = sends;
    state->allocations = allocations;
}

static uint8_t *make_datagram(fuzz_input_t *input, size_t *length_p)
{
    unsigned choice = fuzz_byte(input);
    union {
        uint8_t bytes[MAX_DATAGRAM];
        uct_monarch_rc_message_t message;
    } good = {.bytes = {0}};

    good.message = (uct_monarch_rc_message_t){
            .version       = UCT_MONARCH_RC_VERSION,
            .type          = UCT_MONARCH_RC_REQUEST + (choice % 5),
            .target_cookie = htole64(self.cookie),
            .source_cookie = htole64(peer.cookie),
            .id            = htole64(first_id + ((choice / 4) % 4)),
            .source_port   = peer.port,
            .offer         = {.version_depth = (UCT_MONARCH_RC_VERSION
                                        << UCT_MONARCH_RC_DEPTH_BITS) |
                                               1,
                              .credits = 8,
                              .segment = UINT16_MAX}};
    uct_monarch_rc_pack_qpn(good.message.source_qpn, PEER_QPN);
    uct_monarch_rc_pack_qpn(good.message.offer.qpn, PEER_QPN);
    fuzz_spoil(input, &good.message, sizeof(good.message));
    *length_p = (choice >= 224) ? (fuzz_byte(input) % MAX_DATAGRAM) :
                                  sizeof(good.message);
    return fuzz_block(&(fuzz_input_t){good.bytes, *length_p}, *length_p);
}

static int is_for_us(const uct_monarch_rc_message_t *message, size_t length)
{
    return (length == sizeof(*message)) &&
           (message->version == UCT_MONARCH_RC_VERSION) &&
           (le64toh(message->target_cookie) == self.cookie);
}

static void check_ignored(const void *datagram, size_t length)
{
    static state_t before, after;

    observe(&before);
    uct_monarch_rc_handshake_receive(iface, datagram, length);
    observe(&after);
    REQUIRE(!memcmp(&before, &after, sizeof(before)));
}

static void check_served(const uct_monarch_rc_message_t *message)
{
    unsigned num_qps = iface->num_qps;
    size_t sent      = sends;
    uct_monarch_rc_message_t answer;

    uct_monarch_rc_handshake_receive(iface, message, sizeof(*message));
    REQUIRE(iface->num_qps <=
            num_qps + (message->type == UCT_MONARCH_RC_REQUEST));
    if (sends == sent) {
        return;
    }

    /* Two ifaces must not be able to keep each other talking. */
    answer = last_sent;
    REQUIRE(sends == sent + 1);
    REQUIRE(answer.type > message->type);
    REQUIRE(answer.target_cookie == message->source_cookie);
    REQUIRE(answer.id == message->id);

    if (answer.type == UCT_MONARCH_RC_REPLY) {
        num_qps = iface->num_qps;
        uct_monarch_rc_handshake_receive(iface, message, sizeof(*message));
        REQUIRE((iface->num_qps == num_qps) && (sends == sent + 2));
        REQUIRE(!memcmp(&answer, &last_sent, sizeof(answer)));
    }
}

static void deliver(fuzz_input_t *input)
{
    size_t length;
    void *datagram = make_datagram(input, &length);

    if (is_for_us(datagram, length)) {
        check_served(datagram);
    } else {
        check_ignored(datagram, length);
    }

    free(datagram);
}

static void connect_to_peer(void)
{
    uct_monarch_rc_qp_t *qp =
            uct_monarch_rc_qp_create(iface, UCT_MONARCH_RC_ACTIVE, 0);

    REQUIRE(qp != NULL);
    qp->peer = peer;
    uct_monarch_rc_handshake_begin(qp);
    next_id = qp->handshake.id + 1;
}

/* With the lock. The oldest `count` queue pairs begin to end. */
static void cancel(unsigned count)
{
    uct_monarch_rc_qp_t *qp;

    ucs_list_for_each(qp, &iface->qps, list) {
        if (count-- == 0) {
            break;
        }

        pthread_mutex_unlock(&iface->super.lock);
        uct_monarch_rc_qp_cancel(qp);
        pthread_mutex_lock(&iface->super.lock);
    }
}

static void check_passives(void)
{
    uct_monarch_rc_qp_t *qp;
    unsigned count = 0;

    ucs_list_for_each(qp, &iface->qps, list) {
        count += (qp->role == UCT_MONARCH_RC_PASSIVE) && qp->handshake.is_known;
    }

    REQUIRE(count == uct_monarch_rc_handshake_passives(iface));
    REQUIRE(count <= MAX_PASSIVE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input_t input = {data, size};
    double now         = uct_monarch_now();
    step_t step;

    first_id = next_id;
    pthread_mutex_lock(&iface->super.lock);
    while ((input.left > 0) && (iface->num_qps < MAX_QPS)) {
        step = fuzz_byte(&input) % (2 * STEP_LAST);
        if (step == STEP_CONNECT) {
            connect_to_peer();
        } else if (step == STEP_TICK) {
            now += fuzz_byte(&input) / 16.0;
            uct_monarch_rc_handshake_tick(iface, now);
        } else if (step == STEP_CANCEL) {
            cancel(fuzz_byte(&input) % MAX_QPS);
        } else {
            deliver(&input);
        }

        check_passives();
    }

    cancel(MAX_QPS);
    REQUIRE(uct_monarch_rc_handshake_passives(iface) == 0);
    pthread_mutex_unlock(&iface->super.lock);
    while (iface->num_qps > 0) {
        NICSIM_HOOK(step)();
        uct_iface_progress(&iface->super.super.super);
    }

    return 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    uct_iface_h tl_iface = fuzz_open_iface("mlx5_0", (uct_iface_params_t){0});
    uct_monarch_rc_device_addr_t device_addr;
    uct_monarch_rc_iface_addr_t iface_addr;

    iface                           = uct_monarch_rc_iface(tl_iface);
    iface->settings.max_passive_qps = MAX_PASSIVE;
    uct_iface_get_device_address(tl_iface, (void *)&device_addr);
    uct_iface_get_address(tl_iface, (void *)&iface_addr);
    REQUIRE(!uct_monarch_rc_unpack_peer(&self, NULL, (void *)&device_addr,
                                        (void *)&iface_addr));
    peer = (uct_monarch_rc_peer_t){self.port, PEER_QPN, PEER_COOKIE};
    REQUIRE(__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free));
    return 0;
}
