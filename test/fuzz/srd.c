/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Addresses, notes and packets, into a real monarch_e iface on the EFA model.
 * Packets come from a bare queue pair. The iface's notes are kept off the wire.
 *
 * An input describes each of them by how it differs from a good one, so the
 * fuzzer has no cookie to guess and needs no corpus.
 */

#include "iface.h"
#include "nicsim.h"
#include "srd/channel.h"
#include "srd/handshake.h"
#include "srd/iface.h"

#include <endian.h>
#include <sched.h>

#define MAX_CHANNELS 3
#define MAX_EPS      3
#define SEGMENT      256
#define WINDOW       12
#define PEER_COOKIE  0x1122334455667788

/* The peer names another key than this, so what the iface sends is dropped. */
#define PEER_QKEY 0x7654321

#define STRING(_value)       #_value
#define VALUE_STRING(_macro) STRING(_macro)

typedef enum {
    STEP_NOTE,
    STEP_MESSAGE,
    STEP_GRANT,
    STEP_CONNECT,
    STEP_SEND,
    STEP_DESTROY,
    STEP_LOSE,
    STEP_TICK,
    STEP_LAST
} step_t;

typedef struct {
    uct_ep_h handle;
    int has_failed;
} endpoint_t;

/* What a message begins with. */
typedef struct {
    uint32_t immediate;
    uint32_t length;
} header_t;

static uct_monarch_srd_iface_t *iface;
static uct_iface_h tl_iface;
static endpoint_t endpoints[MAX_EPS];
static uint32_t next_counts[UCT_MONARCH_SRD_NUM_CHANNELS];
static size_t deliveries;

/* Of this input's first objects, so that it can be replayed. */
static uint32_t first_ep_id;
static uint16_t first_channel;

/* Under the iface's lock. */
static uct_monarch_srd_note_t last_sent;
static size_t sends;

static struct {
    uct_monarch_srd_peer_t name;
    uct_monarch_efa_ah_t *ah;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint8_t bytes[2 * SEGMENT];
} peer;

/* The linker puts this in the place of uct_monarch_srd_control_send. */
int __wrap_uct_monarch_srd_control_send(uct_monarch_srd_control_t *control,
                                        const uct_monarch_srd_peer_t *to,
                                        const uct_monarch_srd_note_t *note)
{
    REQUIRE(note->target_cookie == to->iface.cookie);
    if (note->type == UCT_MONARCH_SRD_WELCOME) {
        next_counts[note->channel] = UCT_MONARCH_SRD_FIRST_COUNT;
    }

    last_sent = *note;
    ++sends;
    return 0;
}

static ucs_status_t
on_message(void *arg, void *message, size_t length, unsigned flags)
{
    const unsigned shift = UCT_MONARCH_SRD_SEQUENCE_SHIFT;
    header_t header;

    REQUIRE((length >= sizeof(header)) && (length <= SEGMENT));
    memcpy(&header, message, sizeof(header));
    REQUIRE(header.length == length);
    REQUIRE(*(const unsigned *)arg ==
            (header.immediate >> UCT_MONARCH_SRD_ID_SHIFT) % UCT_AM_ID_MAX);
    REQUIRE((header.immediate >> shift << shift) ==
            (next_counts[(uint16_t)header.immediate]++ << shift));
    ++deliveries;
    return UCS_OK;
}

static ucs_status_t on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    endpoint_t *known = endpoints;

    while (known->handle != ep) {
        REQUIRE(++known < endpoints + MAX_EPS);
    }

    REQUIRE(UCS_STATUS_IS_ERR(status) && !known->has_failed);
    known->has_failed = 1;
    return UCS_OK;
}

static void run_until_idle(void)
{
    while (NICSIM_HOOK(step)() + uct_iface_progress(tl_iface) +
           uct_monarch_iface_needs_attention(&iface->super)) {
    }
}

/* The first `length` of the peer's bytes. */
static void transmit(uint32_t qpn, uint32_t qkey, enum ibv_wr_opcode opcode,
                     uint32_t immediate, uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)peer.bytes, length, peer.mr->lkey};
    struct ibv_send_wr *bad, wr = {.sg_list  = &sge,
                                   .num_sge  = (length > 0),
                                   .opcode   = opcode,
                                   .imm_data = htobe32(immediate),
                                   .wr.ud    = {peer.ah->verbs, qpn, qkey}};
    struct ibv_wc wc;

    REQUIRE(!ibv_post_send(peer.qp, &wr, &bad));
    run_until_idle();
    REQUIRE(ibv_poll_cq(peer.cq, 1, &wc) == 1);
    REQUIRE((wc.status == IBV_WC_SUCCESS) ||
            (wc.status == IBV_WC_REM_INV_REQ_ERR));
}

static uct_monarch_srd_note_t good_note(unsigned type, unsigned which)
{
    return (uct_monarch_srd_note_t){.version       = UCT_MONARCH_SRD_VERSION,
                                    .type          = type,
                                    .channel       = first_channel + which,
                                    .ep_id         = first_ep_id + which,
                                    .target_cookie = iface->self.iface.cookie,
                                    .source        = peer.name,
                                    .limit = UCT_MONARCH_SRD_FIRST_COUNT +
                                             WINDOW,
                                    .qkey    = ~PEER_QKEY,
                                    .qpn     = peer.qp->qp_num,
                                    .segment = SEGMENT};
}

/* Two ifaces must not be able to keep each other talking. */
static int may_answer(unsigned type, unsigned answer)
{
    switch (type) {
    case UCT_MONARCH_SRD_HELLO:
        return (answer == UCT_MONARCH_SRD_WELCOME) ||
               (answer == UCT_MONARCH_SRD_REFUSE) ||
               (answer == UCT_MONARCH_SRD_GONE);
    case UCT_MONARCH_SRD_PROBE:
        return (answer == UCT_MONARCH_SRD_ALIVE) ||
               (answer == UCT_MONARCH_SRD_GONE);
    case UCT_MONARCH_SRD_WELCOME:
        return answer == UCT_MONARCH_SRD_BYE;
    case UCT_MONARCH_SRD_QUERY:
        return (answer == UCT_MONARCH_SRD_PRESENT) ||
               (answer == UCT_MONARCH_SRD_BYE);
    default:
        return 0;
    }
}

static void deliver_note(fuzz_input_t *input)
{
    unsigned choice             = fuzz_byte(input);
    uct_monarch_srd_note_t note = good_note(choice % 10, (choice / 10) % 4);
    unsigned channels, promised;
    size_t sent;

    fuzz_spoil(input, &note, sizeof(note));
    pthread_mutex_lock(&iface->super.lock);
    sent     = sends;
    channels = iface->num_channels;
    promised = iface->rx.promised;
    uct_monarch_srd_handshake_ops.arrived(iface, &note);

    REQUIRE(iface->num_channels <= MAX_CHANNELS);
    REQUIRE(sends <= sent + (note.version == UCT_MONARCH_SRD_VERSION));
    if (sends > sent) {
        REQUIRE(may_answer(note.type, last_sent.type));
        REQUIRE(last_sent.target_cookie == note.source.iface.cookie);
        REQUIRE(last_sent.ep_id == note.ep_id);
    }

    /* Without the cookie it changes nothing, and learns no secret. */
    if (note.target_cookie != iface->self.iface.cookie) {
        REQUIRE((iface->num_channels == channels) &&
                (iface->rx.promised == promised));
        REQUIRE(ucs_list_is_empty(&iface->mailbox));
        REQUIRE((sends == sent) ||
                ((last_sent.qkey == 0) &&
                 (last_sent.source.iface.cookie == note.target_cookie)));
    }

    pthread_mutex_unlock(&iface->super.lock);
}

/* Each message is delivered, waits for an earlier one, or is dropped. */
static size_t count_messages(uint16_t number)
{
    const uct_monarch_srd_channel_t *channel =
            uct_monarch_srd_channel_find(iface, number);

    REQUIRE((channel == NULL) || (channel->num_held < WINDOW));
    return deliveries + iface->counters.dropped +
           ((channel != NULL) ? channel->num_held : 0);
}

static void deliver_message(fuzz_input_t *input)
{
    unsigned choice = fuzz_byte(input);
    uint16_t number = first_channel + (choice % 4);
    uint32_t count  = next_counts[number] + (fuzz_byte(input) % 16) - 1;
    header_t header = {(count << UCT_MONARCH_SRD_SEQUENCE_SHIFT) | number,
                       sizeof(header) + fuzz_byte(input)};
    size_t before;

    if (choice >= 192) {
        fuzz_spoil(input, &header.immediate, sizeof(header.immediate));
    }

    /* That would be a grant. */
    header.immediate += (header.immediate == 0);
    memcpy(peer.bytes, &header, sizeof(header));
    before = count_messages(header.immediate);
    transmit(iface->qpn, iface->qkey,
             (choice / 4 == 1) ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM,
             header.immediate, header.length);
    REQUIRE(count_messages(header.immediate) == before + 1);
}

static void deliver_grant(fuzz_input_t *input)
{
    unsigned choice               = fuzz_byte(input);
    uct_monarch_srd_grant_t grant = {first_ep_id + (choice % 4),
                                     UCT_MONARCH_SRD_FIRST_COUNT +
                                             fuzz_byte(input)};
    uint32_t length = (choice >= 224) ? (choice % 16) : sizeof(grant);
    size_t dropped  = iface->counters.dropped;
    size_t before   = deliveries;

    fuzz_spoil(input, &grant, sizeof(grant));
    memcpy(peer.bytes, &grant, sizeof(grant));
    transmit(iface->qpn, iface->qkey, IBV_WR_SEND_WITH_IMM, 0, length);
    REQUIRE(deliveries == before);
    REQUIRE((length == sizeof(grant)) ||
            (iface->counters.dropped == dropped + 1));
}

/* A copy of `good`, now and then cut short. */
static void *make_address(fuzz_input_t *input, void *good, size_t *length_p)
{
    unsigned choice = fuzz_byte(input);

    fuzz_spoil(input, good, *length_p);
    *length_p = (choice >= 224) ? (choice % *length_p) : *length_p;
    return fuzz_block(&(fuzz_input_t){good, *length_p}, *length_p);
}

static void connect_to_peer(fuzz_input_t *input, endpoint_t *ep)
{
    uct_monarch_srd_iface_addr_t iface_addr = peer.name.iface;
    uct_monarch_srd_device_addr_t device_addr;
    uct_iface_is_reachable_params_t query = {
            .field_mask = UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR |
                          UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR_LENGTH |
                          UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR |
                          UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH,
            .device_addr_length = sizeof(device_addr),
            .iface_addr_length  = sizeof(iface_addr)};
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface = tl_iface};

    uct_iface_get_device_address(tl_iface, (void *)&device_addr);
    params.dev_addr =
            make_address(input, &device_addr, &query.device_addr_length);
    params.iface_addr =
            make_address(input, &iface_addr, &query.iface_addr_length);
    query.device_addr = params.dev_addr;
    query.iface_addr  = params.iface_addr;
    if (uct_monarch_srd_iface_is_reachable(tl_iface, &query) &&
        (ep->handle == NULL)) {
        REQUIRE(device_addr.version == UCT_MONARCH_SRD_VERSION);
        REQUIRE(!uct_ep_create(&params, &ep->handle));
        REQUIRE(!uct_ep_check(ep->handle, 0, NULL));
    }

    free((void *)params.iface_addr);
    free((void *)params.dev_addr);
}

static void send_messages(const endpoint_t *ep, unsigned count)
{
    ucs_status_t status;

    if (ep->handle == NULL) {
        return;
    }

    REQUIRE(uct_monarch_srd_ep(ep->handle)->credits <
            UCT_MONARCH_SRD_MAX_WINDOW);
    REQUIRE(!uct_ep_check(ep->handle, 0, NULL) == !ep->has_failed);
    while (count-- > 0) {
        status = uct_ep_am_short(ep->handle, 0, 0, NULL, 0);
        REQUIRE(((status == UCS_OK) || (status == UCS_ERR_NO_RESOURCE)) ==
                !ep->has_failed);
    }
}

static void destroy(endpoint_t *ep)
{
    if (ep->handle != NULL) {
        uct_ep_destroy(ep->handle);
        *ep = (endpoint_t){0};
    }
}

static void take_step(fuzz_input_t *input)
{
    unsigned choice = fuzz_byte(input);
    step_t step     = choice % STEP_LAST;
    endpoint_t *ep  = &endpoints[(choice / STEP_LAST) % MAX_EPS];

    if (step == STEP_NOTE) {
        deliver_note(input);
    } else if (step == STEP_MESSAGE) {
        deliver_message(input);
    } else if (step == STEP_GRANT) {
        deliver_grant(input);
    } else if (step == STEP_CONNECT) {
        connect_to_peer(input, ep);
    } else if (step == STEP_SEND) {
        send_messages(ep, fuzz_byte(input) % 16);
    } else if (step == STEP_DESTROY) {
        destroy(ep);
    } else {
        pthread_mutex_lock(&iface->super.lock);
        if (step == STEP_LOSE) {
            uct_monarch_srd_handshake_ops.lost(iface, &last_sent,
                                               1 + (fuzz_byte(input) % 20));
        } else {
            uct_monarch_srd_on_alarm(&iface->alarm,
                                     uct_monarch_now() + fuzz_byte(input));
        }

        pthread_mutex_unlock(&iface->super.lock);
    }
}

/* Closed channels stay while an input runs, and are due once it has ended. */
static void set_burial(double when)
{
    uct_monarch_srd_channel_t *channel;

    pthread_mutex_lock(&iface->super.lock);
    ucs_list_for_each(channel, &iface->closed_channels, list) {
        channel->deadline = when;
    }

    pthread_mutex_unlock(&iface->super.lock);
    uct_monarch_iface_attend(&iface->super);
    run_until_idle();
}

static void end_everything(void)
{
    uct_monarch_srd_channel_t *channel, *next;
    endpoint_t *ep;

    for (ep = endpoints; ep < endpoints + MAX_EPS; ++ep) {
        destroy(ep);
    }

    pthread_mutex_lock(&iface->super.lock);
    ucs_list_for_each_safe(channel, next, &iface->channels, list) {
        uct_monarch_srd_channel_close(iface, channel);
    }

    last_sent = (uct_monarch_srd_note_t){0};
    pthread_mutex_unlock(&iface->super.lock);
    set_burial(0);

    REQUIRE((iface->num_channels == 0) && (iface->rx.promised == 0));
    REQUIRE((iface->eps_by_id == NULL) && !iface->is_broken);
    REQUIRE(iface->tx.room == iface->tx.idle_room);
    REQUIRE((peer.ah->refcount == 1) &&
            (NICSIM_HOOK(counter)("live_ahs") == 1));
}

static void take_steps(fuzz_input_t input)
{
    while (input.left > 0) {
        take_step(&input);
        set_burial(INFINITY);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* clang-format off */
    static const uint8_t both_ways[] = {
            STEP_NOTE,    UCT_MONARCH_SRD_HELLO, 0,
            STEP_CONNECT, 0, 0, 0, 0,
            STEP_NOTE,    UCT_MONARCH_SRD_WELCOME, 0};
    /* clang-format on */
    fuzz_input_t input = {data, size};

    first_ep_id   = iface->last_ep_id + 1;
    first_channel = iface->last_channel + 1;
    if (fuzz_byte(&input) % 4 != 0) {
        take_steps((fuzz_input_t){both_ways, sizeof(both_ways)});
        REQUIRE(iface->num_channels == 1);
        REQUIRE(uct_monarch_srd_ep(endpoints[0].handle)->is_connected);
    }

    take_steps(input);
    end_everything();
    return 0;
}

/* Lengths are checked before the part that an input reaches. */
static void check_note_lengths(void)
{
    uct_monarch_srd_note_t note = good_note(UCT_MONARCH_SRD_PROBE, 0);
    unsigned length;
    size_t answers;

    memcpy(peer.bytes, &note, sizeof(note));
    for (length = 0; length <= 2 * sizeof(note); ++length) {
        if (length != sizeof(note)) {
            transmit(iface->self.iface.control_qpn,
                     UCT_MONARCH_SRD_CONTROL_QKEY, IBV_WR_SEND, 0, length);
        }
    }

    ++note.ep_id;
    memcpy(peer.bytes, &note, sizeof(note));
    transmit(iface->self.iface.control_qpn, UCT_MONARCH_SRD_CONTROL_QKEY,
             IBV_WR_SEND, 0, sizeof(note));
    do {
        sched_yield();
        run_until_idle();
        pthread_mutex_lock(&iface->super.lock);
        answers = sends;
        REQUIRE((answers == 0) || (last_sent.ep_id == note.ep_id));
        pthread_mutex_unlock(&iface->super.lock);
    } while (answers == 0);

    REQUIRE(answers == 1);
}

static void open_peer(uct_monarch_md_t *md)
{
    uct_monarch_efa_qp_params_t params = {.pd       = md->pd,
                                          .cap      = {.max_send_wr  = 4,
                                                       .max_recv_wr  = 4,
                                                       .max_send_sge = 1,
                                                       .max_recv_sge = 1},
                                          .qkey     = PEER_QKEY,
                                          .port_num = iface->super.port.num};

    peer.name              = iface->self;
    peer.name.iface.cookie = PEER_COOKIE;
    peer.ah = uct_monarch_efa_ah_get(md, params.port_num, iface->self.gid);
    peer.cq = ibv_create_cq(md->device.context, 8, NULL, NULL, 0);
    peer.mr = ibv_reg_mr(md->pd, peer.bytes, sizeof(peer.bytes), 0);
    REQUIRE((peer.ah != NULL) && (peer.cq != NULL) && (peer.mr != NULL));

    params.send_cq = peer.cq;
    params.recv_cq = peer.cq;
    REQUIRE(!uct_monarch_efa_create_qp(&md->device, &params, &peer.qp));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    uct_iface_params_t params = {.field_mask =
                                         UCT_IFACE_PARAM_FIELD_ERR_HANDLER,
                                 .err_handler = on_error};
    static unsigned ids[UCT_AM_ID_MAX];
    unsigned id;

    setenv("UCX_MONARCH_E_SEG_SIZE", VALUE_STRING(SEGMENT), 1);
    setenv("UCX_MONARCH_E_FC_WND_SIZE", VALUE_STRING(WINDOW), 1);
    setenv("UCX_MONARCH_E_MAX_CHANNELS", VALUE_STRING(MAX_CHANNELS), 1);

    /* So few that some early messages have to be copied. */
    setenv("UCX_MONARCH_E_RX_MAX_BUFS", "16", 1);
    tl_iface = fuzz_open_iface("efa_0", params);
    iface    = uct_monarch_srd_iface(tl_iface);
    for (id = 0; id < UCT_AM_ID_MAX; ++id) {
        ids[id] = id;
        REQUIRE(!uct_iface_set_am_handler(tl_iface, id, on_message, &ids[id],
                                          0));
    }

    open_peer(uct_monarch_srd_md(iface));
    check_note_lengths();
    return 0;
}
