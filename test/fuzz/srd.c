/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Addresses, control messages and packets, into a real monarch_e iface on the
 * EFA model. Packets come from a bare queue pair. The iface's own control
 * messages are kept off the wire.
 *
 * An input describes each of them by how it differs from a good one, so the
 * fuzzer has no cookie to guess and needs no corpus.
 */

#include "clock.h"
#include "iface.h"
#include "nicsim.h"
#include "srd/channel.h"
#include "srd/handshake.h"
#include "srd/iface.h"

#include <endian.h>
#include <sched.h>

#define MAX_CHANNELS    3
#define MAX_EPS         3
#define SEGMENT         256
#define WINDOW          12
#define MAX_VENDOR_CODE 20
#define PEER_COOKIE     0x1122334455667788

/* The peer names another key than this, so what the iface sends is dropped. */
#define PEER_QKEY 0x7654321

#define STRING(_value)       #_value
#define VALUE_STRING(_macro) STRING(_macro)

typedef enum {
    STEP_CTL,
    STEP_MESSAGE,
    STEP_GRANT,
    STEP_CONNECT,
    STEP_SEND,
    STEP_DESTROY,
    STEP_COMPLETE,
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
static uint32_t next_ep_id = 1, first_ep_id;
static uint16_t first_channel;

/* Under the iface's lock. */
static uct_monarch_srd_ctl_t last_sent;
static uct_monarch_peer_t last_target;
static size_t sends;

static struct {
    uct_monarch_srd_iface_addr_t address;
    uct_monarch_ah_t *ah;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint8_t bytes[2 * SEGMENT];
} peer;

/* The linker puts this in the place of uct_monarch_control_send. */
void __wrap_uct_monarch_control_send(uct_monarch_control_t *control,
                                     const uct_monarch_peer_t *to,
                                     const void *message, size_t length)
{
    memcpy(&last_sent, message, sizeof(last_sent));
    REQUIRE((length == sizeof(last_sent)) ||
            ((length == sizeof(uct_monarch_srd_long_ctl_t)) &&
             ((last_sent.type == UCT_MONARCH_SRD_HELLO) ||
              (last_sent.type == UCT_MONARCH_SRD_WELCOME))));
    REQUIRE(last_sent.target_cookie == to->cookie);
    next_ep_id += (last_sent.type == UCT_MONARCH_SRD_HELLO) &&
                  (last_sent.ep_id == next_ep_id);
    last_target = *to;
    ++sends;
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
    fuzz_run_until_idle(&iface->super);
    REQUIRE(ibv_poll_cq(peer.cq, 1, &wc) == 1);
    REQUIRE((wc.status == IBV_WC_SUCCESS) ||
            (wc.status == IBV_WC_REM_INV_REQ_ERR));
}

static uct_monarch_srd_ctl_t good_ctl(unsigned type, unsigned which)
{
    uct_monarch_srd_ctl_t ctl = {.version       = UCT_MONARCH_SRD_VERSION,
                                 .type          = type,
                                 .channel       = first_channel + which,
                                 .ep_id         = first_ep_id + which,
                                 .target_cookie = iface->cookie,
                                 .source        = peer.address,
                                 .limit = UCT_MONARCH_SRD_FIRST_COUNT + WINDOW,
                                 .qkey  = ~PEER_QKEY,
                                 .qpn   = peer.qp->qp_num,
                                 .segment = SEGMENT};

    memcpy(ctl.source_gid, iface->super.port.address.gid,
           sizeof(ctl.source_gid));
    return ctl;
}

/* A copy of `good`, a little changed, and now and then cut short. */
static void *make_copy(fuzz_input_t *input, void *good, size_t *length_p)
{
    unsigned choice = fuzz_byte(input);

    fuzz_spoil(input, good, *length_p);
    *length_p = (choice >= 224) ? (choice % *length_p) : *length_p;
    return fuzz_block(&(fuzz_input_t){good, *length_p}, *length_p);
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

static void deliver_ctl(fuzz_input_t *input)
{
    unsigned choice                  = fuzz_byte(input);
    uct_monarch_srd_long_ctl_t whole = {
            good_ctl(choice % 11, (choice / 11) % 4), {7, "peer"}};
    unsigned channels = iface->num_channels;
    unsigned promised = iface->super.receiver.ledger.promised;
    size_t sent       = sends;
    size_t length     = (choice >= 132) ? sizeof(whole) : sizeof(whole.super);
    void *message     = make_copy(input, &whole, &length);
    const uct_monarch_srd_ctl_t ctl = whole.super;
    int is_valid = ((length == sizeof(ctl)) || (length == sizeof(whole))) &&
                   (ctl.version == UCT_MONARCH_SRD_VERSION);

    uct_monarch_srd_handshake_ops.control.arrived(&iface->super, message,
                                                  length);
    free(message);
    if (iface->num_channels > channels) {
        next_counts[iface->last_channel] = UCT_MONARCH_SRD_FIRST_COUNT;
    }

    REQUIRE(iface->num_channels <= MAX_CHANNELS);
    REQUIRE(sends <= sent + is_valid);
    if (sends > sent) {
        REQUIRE(may_answer(ctl.type, last_sent.type));
        REQUIRE(last_sent.target_cookie == ctl.source.cookie);
        REQUIRE(last_sent.ep_id == ctl.ep_id);
    }

    /* Without the cookie it changes nothing, and learns no secret. */
    if (!is_valid || (ctl.target_cookie != iface->cookie)) {
        REQUIRE((iface->num_channels == channels) &&
                (iface->super.receiver.ledger.promised == promised));
        REQUIRE(ucs_list_is_empty(&iface->super.mailbox));
        REQUIRE((sends == sent) ||
                ((last_sent.qkey == 0) &&
                 (last_sent.source.cookie == ctl.target_cookie)));
    }
}

/* The device tells what has become of the last control message. */
static void complete_ctl(unsigned code)
{
    const uct_monarch_control_ops_t *ops =
            &uct_monarch_srd_handshake_ops.control;
    struct ibv_wc wc = {.status     = (code == 0) ? IBV_WC_SUCCESS :
                                                    IBV_WC_GENERAL_ERR,
                        .vendor_err = code};

    if (code <= MAX_VENDOR_CODE) {
        ops->completed(&iface->super, &last_sent, &last_target, &wc);
    } else {
        ops->no_path(&iface->super, &last_sent, &last_target, ENOMEM);
    }
}

/* Each message is delivered, waits for an earlier one, or is dropped. */
static size_t count_messages(uint16_t number)
{
    const uct_monarch_srd_channel_t *channel =
            uct_monarch_srd_channel_find(iface, number);

    REQUIRE((channel == NULL) || (channel->num_held < WINDOW));
    return deliveries + iface->super.counters.dropped +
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
    size_t dropped  = iface->super.counters.dropped;
    size_t before   = deliveries;

    fuzz_spoil(input, &grant, sizeof(grant));
    memcpy(peer.bytes, &grant, sizeof(grant));
    transmit(iface->qpn, iface->qkey, IBV_WR_SEND_WITH_IMM, 0, length);
    REQUIRE(deliveries == before);
    REQUIRE((length == sizeof(grant)) ||
            (iface->super.counters.dropped == dropped + 1));
}

static void connect_to_peer(fuzz_input_t *input, endpoint_t *ep)
{
    uct_monarch_srd_iface_addr_t iface_addr = peer.address;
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
    params.dev_addr = make_copy(input, &device_addr, &query.device_addr_length);
    params.iface_addr = make_copy(input, &iface_addr, &query.iface_addr_length);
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

    if (step == STEP_CTL) {
        deliver_ctl(input);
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
    } else if (step == STEP_COMPLETE) {
        complete_ctl(fuzz_byte(input) % (MAX_VENDOR_CODE + 2));
    } else {
        for (choice /= STEP_LAST; choice > 0; --choice) {
            fuzz_tick(&iface->super);
        }
    }
}

static void end_everything(void)
{
    endpoint_t *ep;

    for (ep = endpoints; ep < endpoints + MAX_EPS; ++ep) {
        destroy(ep);
    }

    fuzz_end_connections(&iface->super);
    last_sent = (uct_monarch_srd_ctl_t){0};

    REQUIRE((iface->num_channels == 0) &&
            (iface->super.receiver.ledger.promised == 0));
    REQUIRE(uct_monarch_handshake_num_accepted(&iface->super) == 0);
    REQUIRE(iface->tx.available == iface->tx.idle_available);
    REQUIRE(iface->tx.num_internal == 0);
    REQUIRE((peer.ah->refcount == 1) &&
            (NICSIM_HOOK(counter)("live_ahs") == 1));
}

static void take_steps(fuzz_input_t input)
{
    while (input.left > 0) {
        take_step(&input);
        fuzz_run_until_idle(&iface->super);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* clang-format off */
    static const uint8_t both_ways[] = {
            STEP_CTL,     UCT_MONARCH_SRD_HELLO, 0, 0,
            STEP_CONNECT, 0, 0, 0, 0,
            STEP_CTL,     UCT_MONARCH_SRD_WELCOME, 0, 0};
    /* clang-format on */
    fuzz_input_t input = {data, size};

    first_ep_id   = next_ep_id;
    first_channel = iface->last_channel + 1;
    if (fuzz_byte(&input) % 4 != 0) {
        take_steps((fuzz_input_t){both_ways, sizeof(both_ways)});
        REQUIRE(iface->num_channels == 1);
        REQUIRE(uct_monarch_conn_is_ready(
                uct_monarch_ep(endpoints[0].handle)->conn));
    }

    take_steps(input);
    end_everything();
    return 0;
}

/* No length may fail the control queue pair, which an input goes around. */
static void check_ctl_lengths(void)
{
    uct_monarch_srd_ctl_t ctl = good_ctl(UCT_MONARCH_SRD_PROBE, 0);
    unsigned length;
    size_t answers;

    memcpy(peer.bytes, &ctl, sizeof(ctl));
    for (length = 0; length <= 2 * sizeof(ctl); ++length) {
        if (length != sizeof(ctl)) {
            transmit(peer.address.control_qpn, UCT_MONARCH_SRD_CONTROL_QKEY,
                     IBV_WR_SEND, 0, length);
        }
    }

    ++ctl.ep_id;
    memcpy(peer.bytes, &ctl, sizeof(ctl));
    transmit(peer.address.control_qpn, UCT_MONARCH_SRD_CONTROL_QKEY,
             IBV_WR_SEND, 0, sizeof(ctl));
    do {
        sched_yield();
        fuzz_run_until_idle(&iface->super);
        pthread_mutex_lock(&iface->super.lock);
        answers = sends;
        REQUIRE((answers == 0) || (last_sent.ep_id == ctl.ep_id));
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

    uct_iface_get_address(tl_iface, (void *)&peer.address);
    peer.address.cookie = PEER_COOKIE;
    peer.ah             = uct_monarch_control_get_ah(iface->super.control,
                                                     &iface->super.port.address);
    peer.cq             = ibv_create_cq(md->device.context, 8, NULL, NULL, 0);
    peer.mr             = ibv_reg_mr(md->pd, peer.bytes, sizeof(peer.bytes), 0);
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
    check_ctl_lengths();
    fuzz_dismiss_async_thread(&iface->super);
    return 0;
}
