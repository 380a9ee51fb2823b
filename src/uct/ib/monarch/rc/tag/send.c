/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sending with tag matching on: each message gets its header, then goes plain.
 */

#include "base/copy.h"

#include "rc/tag/types.h"

/* A header, and then what a callback or a list of pieces has. */
typedef struct {
    struct ibv_tmh header;
    uct_pack_callback_t pack;
    void *arg;
    const uct_iov_t *iov;
    size_t count;
    unsigned flags;
} uct_monarch_rc_packet_t;

static struct ibv_tmh uct_monarch_rc_tag_header(enum ibv_tmh_op opcode,
                                                uct_tag_t tag, uint32_t context)
{
    return (struct ibv_tmh){
            .opcode = opcode, .app_ctx = htobe32(context), .tag = htobe64(tag)};
}

static uct_iov_t uct_monarch_rc_piece(const void *buffer, size_t length)
{
    return (uct_iov_t){.buffer = (void *)buffer, .length = length, .count = 1};
}

static const uct_iface_ops_t *uct_monarch_rc_plain(uct_ep_h ep)
{
    return &uct_monarch_rc_iface(ep->iface)->tags->plain;
}

static size_t uct_monarch_rc_pack_packet(void *target, void *arg)
{
    const uct_monarch_rc_packet_t *packet = arg;
    struct ibv_tmh *header                = target;

    *header = packet->header;
    return sizeof(*header) +
           ((packet->pack != NULL) ?
                    packet->pack(header + 1, packet->arg) :
                    uct_monarch_gather(header + 1, packet->iov, packet->count));
}

static ssize_t uct_monarch_rc_send_packed(uct_ep_h ep, uint8_t id,
                                          uct_monarch_rc_packet_t packet)
{
    ssize_t length = uct_monarch_rc_plain(ep)->ep_am_bcopy(
            ep, id, uct_monarch_rc_pack_packet, &packet, packet.flags);

    return (length < 0) ? length : (length - (ssize_t)sizeof(packet.header));
}

/* `max` counts the header. */
static ucs_status_t
uct_monarch_rc_send_pieces(uct_ep_h ep, uint8_t id, struct ibv_tmh header,
                           const uct_iov_t *iov, size_t count, size_t max)
{
    uct_monarch_rc_packet_t packet = {
            .header = header, .iov = iov, .count = count};
    size_t length = uct_monarch_iov_length(iov, count);
    uint64_t message[UCT_MONARCH_RC_MAX_INLINE / sizeof(uint64_t)];
    ssize_t result;

    if (length > max - sizeof(header)) {
        return uct_monarch_refuse("length", length, max - sizeof(header));
    }

    if (sizeof(header) + length >
        uct_monarch_rc_iface(ep->iface)->tx.max_inline) {
        result = uct_monarch_rc_send_packed(ep, id, packet);
        return (result < 0) ? (ucs_status_t)result : UCS_OK;
    }

    length = uct_monarch_rc_pack_packet(message, &packet);
    return uct_monarch_rc_plain(ep)->ep_am_short(
            ep, id, message[0], message + 1, length - sizeof(*message));
}

static ucs_status_t
uct_monarch_rc_send_short(uct_ep_h ep, uint8_t id, struct ibv_tmh header,
                          const uct_iov_t *iov, size_t count)
{
    return uct_monarch_rc_send_pieces(
            ep, id, header, iov, count,
            uct_monarch_rc_iface_max_short(uct_monarch_rc_iface(ep->iface)));
}

static ucs_status_t uct_monarch_rc_untagged_short_iov(uct_ep_h ep, uint8_t id,
                                                      const uct_iov_t *iov,
                                                      size_t iovcnt)
{
    return uct_monarch_rc_send_short(ep, id, (struct ibv_tmh){IBV_TMH_NO_TAG},
                                     iov, iovcnt);
}

static ucs_status_t
uct_monarch_rc_untagged_short(uct_ep_h ep, uint8_t id, uint64_t header,
                              const void *payload, unsigned length)
{
    const uct_iov_t iov[] = {uct_monarch_rc_piece(&header, sizeof(header)),
                             uct_monarch_rc_piece(payload, length)};

    return uct_monarch_rc_untagged_short_iov(ep, id, iov, 2);
}

static ssize_t uct_monarch_rc_untagged_bcopy(uct_ep_h ep, uint8_t id,
                                             uct_pack_callback_t pack,
                                             void *arg, unsigned flags)
{
    return uct_monarch_rc_send_packed(
            ep, id,
            (uct_monarch_rc_packet_t){
                    .pack = pack, .arg = arg, .flags = flags});
}

static ucs_status_t
uct_monarch_rc_untagged_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                              unsigned header_length, const uct_iov_t *iov,
                              size_t iovcnt, unsigned flags,
                              uct_completion_t *comp)
{
    size_t max = uct_monarch_rc_iface(ep->iface)->settings.max_am_hdr -
                 UCT_MONARCH_RC_TAG_HEADER;
    char joined[UCT_MONARCH_RC_TAG_HEADER + UCT_MONARCH_RC_MAX_AM_HDR];

    if (header_length > max) {
        return uct_monarch_refuse("header length", header_length, max);
    }

    memset(joined, IBV_TMH_NO_TAG, UCT_MONARCH_RC_TAG_HEADER);
    uct_monarch_copy(joined + UCT_MONARCH_RC_TAG_HEADER, header, header_length);
    return uct_monarch_rc_plain(ep)->ep_am_zcopy(
            ep, id, joined, UCT_MONARCH_RC_TAG_HEADER + header_length, iov,
            iovcnt, flags, comp);
}

/*
 * A header has room for half of the user's immediate value. The peer remembers
 * the other half, which seldom changes. Returns the message's id, or a status.
 */
static int uct_monarch_rc_share_imm(uct_ep_h tl_ep, uint64_t imm)
{
    const uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);
    uint32_t high                 = imm >> 32;
    ucs_status_t status;

    if (high == 0) {
        return UCT_MONARCH_RC_TAG_EAGER;
    }

    if ((uct_monarch_rc_ep_conn(ep) == NULL) ||
        (uct_monarch_rc_tag_conn(uct_monarch_rc_ep_conn(ep))->sent_imm !=
         high)) {
        status = uct_monarch_rc_send_short(
                tl_ep, 0, uct_monarch_rc_tag_header(IBV_TMH_NO_TAG, 0, high),
                NULL, 0);
        if (status != UCS_OK) {
            return status;
        }

        uct_monarch_rc_tag_conn(ep->tx)->sent_imm = high;
    }

    return UCT_MONARCH_RC_TAG_EAGER_WIDE;
}

static ucs_status_t uct_monarch_rc_eager_short(uct_ep_h ep, uct_tag_t tag,
                                               const void *data, size_t length)
{
    uct_iov_t iov = uct_monarch_rc_piece(data, length);

    return uct_monarch_rc_send_short(
            ep, UCT_MONARCH_RC_TAG_EAGER,
            uct_monarch_rc_tag_header(IBV_TMH_EAGER, tag, 0), &iov, 1);
}

static ssize_t
uct_monarch_rc_eager_bcopy(uct_ep_h ep, uct_tag_t tag, uint64_t imm,
                           uct_pack_callback_t pack, void *arg, unsigned flags)
{
    uct_monarch_rc_packet_t packet = {
            .header = uct_monarch_rc_tag_header(IBV_TMH_EAGER, tag, imm),
            .pack   = pack,
            .arg    = arg};
    int id = uct_monarch_rc_share_imm(ep, imm);

    return (id < 0) ? id : uct_monarch_rc_send_packed(ep, id, packet);
}

static ucs_status_t
uct_monarch_rc_eager_zcopy(uct_ep_h ep, uct_tag_t tag, uint64_t imm,
                           const uct_iov_t *iov, size_t iovcnt, unsigned flags,
                           uct_completion_t *comp)
{
    struct ibv_tmh header = uct_monarch_rc_tag_header(IBV_TMH_EAGER, tag, imm);
    int id                = uct_monarch_rc_share_imm(ep, imm);

    return (id < 0) ? (ucs_status_t)id :
                      uct_monarch_rc_plain(ep)->ep_am_zcopy(ep, id, &header,
                                                            sizeof(header), iov,
                                                            iovcnt, 0, comp);
}

static ucs_status_t
uct_monarch_rc_rndv_request(uct_ep_h ep, uct_tag_t tag, const void *header,
                            unsigned header_length, unsigned flags)
{
    uct_iov_t iov = uct_monarch_rc_piece(header, header_length);

    return uct_monarch_rc_send_pieces(
            ep, UCT_MONARCH_RC_TAG_REQUEST,
            uct_monarch_rc_tag_header(IBV_TMH_EAGER, tag, 0), &iov, 1,
            uct_monarch_rc_iface(ep->iface)->settings.seg_size);
}

static uint64_t
uct_monarch_rc_rndv_key(const uct_monarch_rc_conn_t *conn, uint32_t id)
{
    return ((uint64_t)conn->super.qpn << 32) | id;
}

/* Returns NULL if it has ended already. */
static uct_monarch_rc_op_t *
uct_monarch_rc_rndv_take(uct_monarch_rc_conn_t *conn, uint32_t id)
{
    khash_t(uct_monarch_rc_rndv) *table =
            &uct_monarch_rc_conn_iface(conn)->tags->rendezvous;
    khiter_t iter = kh_get(uct_monarch_rc_rndv, table,
                           uct_monarch_rc_rndv_key(conn, id));

    if (iter == kh_end(table)) {
        return NULL;
    }

    kh_del(uct_monarch_rc_rndv, table, iter);
    return kh_value(table, iter);
}

static ucs_status_t
uct_monarch_rc_rndv_send(uct_monarch_rc_conn_t *conn, uint32_t id,
                         uct_tag_t tag, const void *header,
                         unsigned header_length, const uct_iov_t *iov,
                         size_t length)
{
    struct ibv_rvh source    = {.len = htobe32(length)};
    const uct_iov_t pieces[] = {uct_monarch_rc_piece(&source, sizeof(source)),
                                uct_monarch_rc_piece(header, header_length)};
    const uct_monarch_memh_t *memh;
    ucs_status_t status;

    if (length > 0) {
        memh        = iov->memh;
        source.va   = htobe64(uct_monarch_local_address(memh, iov->buffer));
        source.rkey = htobe32(memh->rkey);
    }

    /* It takes no credit: a NIC that matches it need not pass its word on. */
    ++conn->fc.available;
    status = uct_monarch_rc_send_short(
            &conn->super.ep->super, UCT_MONARCH_RC_TAG_RENDEZVOUS,
            uct_monarch_rc_tag_header(IBV_TMH_RNDV, tag, id), pieces, 2);
    conn->fc.available -= (status != UCS_OK);
    return status;
}

static ucs_status_ptr_t
uct_monarch_rc_rndv_zcopy(uct_ep_h tl_ep, uct_tag_t tag, const void *header,
                          unsigned header_length, const uct_iov_t *iov,
                          size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    size_t length                 = uct_monarch_iov_length(iov, iovcnt);
    uct_monarch_rc_op_t *op;
    ucs_status_t status;
    khiter_t iter;
    int result;

    if (iovcnt > 1) {
        status = uct_monarch_refuse("iov count", iovcnt, 1);
    } else if (length > iface->tx.max_zcopy) {
        status = uct_monarch_refuse("length", length, iface->tx.max_zcopy);
    } else if (header_length > iface->tags->max_rndv_header) {
        status = uct_monarch_refuse("header length", header_length,
                                    iface->tags->max_rndv_header);
    } else {
        status = uct_monarch_rc_ep_admit(ep, &iface->tx.ops);
    }

    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }

    iter = kh_put(uct_monarch_rc_rndv, &iface->tags->rendezvous,
                  uct_monarch_rc_rndv_key(
                          uct_monarch_rc_ep_conn(ep),
                          ++uct_monarch_rc_tag_conn(uct_monarch_rc_ep_conn(ep))
                                    ->rndv_id),
                  &result);
    if ((result == UCS_KH_PUT_FAILED) || (result == UCS_KH_PUT_KEY_PRESENT)) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }

    /* Its id is kept as its length. */
    op         = uct_monarch_rc_op_take(&iface->tx.ops);
    op->kind   = UCT_MONARCH_RC_OP_NOTIFY;
    op->conn   = uct_monarch_rc_ep_conn(ep);
    op->comp   = comp;
    op->length = uct_monarch_rc_tag_conn(uct_monarch_rc_ep_conn(ep))->rndv_id;
    kh_value(&iface->tags->rendezvous, iter) = op;

    status = uct_monarch_rc_rndv_send(uct_monarch_rc_ep_conn(ep), op->length,
                                      tag, header, header_length, iov, length);
    if (status != UCS_OK) {
        uct_monarch_pool_put(&uct_monarch_rc_rndv_take(
                                      uct_monarch_rc_ep_conn(ep), op->length)
                                      ->super);
        return UCS_STATUS_PTR(status);
    }

    return op;
}

static ucs_status_t uct_monarch_rc_rndv_cancel(uct_ep_h ep, void *handle)
{
    uct_monarch_rc_op_t *op = handle;

    /* Otherwise it was purged, and its callback is about to run. */
    op->comp = NULL;
    if (uct_monarch_rc_rndv_take(op->conn, op->length) != NULL) {
        uct_monarch_pool_put(&op->super);
    }

    return UCS_OK;
}

void uct_monarch_rc_rndv_finish(uct_monarch_rc_conn_t *conn, uint32_t id)
{
    uct_monarch_rc_op_t *op = uct_monarch_rc_rndv_take(conn, id);
    uct_completion_t *comp;

    if (op != NULL) {
        comp = op->comp;
        uct_monarch_pool_put(&op->super);
        if (comp != NULL) {
            uct_monarch_invoke_completion(comp, UCS_OK);
        }
    }
}

void uct_monarch_rc_rndv_purge(uct_monarch_rc_conn_t *conn)
{
    khash_t(uct_monarch_rc_rndv) *table =
            &uct_monarch_rc_conn_iface(conn)->tags->rendezvous;
    uct_monarch_rc_op_t *op;
    khiter_t iter;

    for (iter = kh_begin(table); iter != kh_end(table); ++iter) {
        if (kh_exist(table, iter) && (kh_value(table, iter)->conn == conn)) {
            op         = kh_value(table, iter);
            op->status = UCS_ERR_CANCELED;
            uct_monarch_rc_op_push(
                    &uct_monarch_rc_conn_iface(conn)->tx.completed, op);
            conn->super.failure.is_harmless = 0;
            kh_del(uct_monarch_rc_rndv, table, iter);
        }
    }
}

/* The first half of a header, which is all that is sent, ends with the id. */
static int uct_monarch_rc_rndv_post_fin(uct_monarch_rc_conn_t *conn,
                                        uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_SEND};

    uct_monarch_rc_conn_iface(conn)->sender->post(conn, &request, op);
    return 1;
}

void uct_monarch_rc_rndv_decline(uct_monarch_rc_conn_t *conn, uint32_t id)
{
    static const uct_monarch_rc_op_type_t fin = {
            .post = uct_monarch_rc_rndv_post_fin};
    uct_monarch_rc_op_t *op = uct_monarch_rc_op_of(
            uct_monarch_pool_get(&uct_monarch_rc_conn_iface(conn)->tx.ops));

    if (op == NULL) {
        uct_monarch_conn_fail(&conn->super, UCS_ERR_NO_MEMORY, "out of memory",
                              0);
        return;
    }

    *(struct ibv_tmh *)uct_monarch_rc_op_data(op) =
            uct_monarch_rc_tag_header(IBV_TMH_FIN, 0, id);
    uct_monarch_rc_ctrl_defer(conn, op, UCT_MONARCH_RC_OP_BUFFER, &fin);
}

void uct_monarch_rc_tags_set_send_ops(uct_iface_ops_t *ops)
{
    ops->ep_am_short         = uct_monarch_rc_untagged_short;
    ops->ep_am_short_iov     = uct_monarch_rc_untagged_short_iov;
    ops->ep_am_bcopy         = uct_monarch_rc_untagged_bcopy;
    ops->ep_am_zcopy         = uct_monarch_rc_untagged_zcopy;
    ops->ep_tag_eager_short  = uct_monarch_rc_eager_short;
    ops->ep_tag_eager_bcopy  = uct_monarch_rc_eager_bcopy;
    ops->ep_tag_eager_zcopy  = uct_monarch_rc_eager_zcopy;
    ops->ep_tag_rndv_request = uct_monarch_rc_rndv_request;
    ops->ep_tag_rndv_zcopy   = uct_monarch_rc_rndv_zcopy;
    ops->ep_tag_rndv_cancel  = uct_monarch_rc_rndv_cancel;
}
