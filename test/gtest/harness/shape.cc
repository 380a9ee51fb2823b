/* SPDX-License-Identifier: BSD-3-Clause */

#include "operation.h"

namespace
{

struct kind_info {
    const char *name;
    uint64_t flag;
};

const kind_info kinds[] = {{"am_short", UCT_IFACE_FLAG_AM_SHORT},
                           {"am_short_iov", UCT_IFACE_FLAG_AM_SHORT},
                           {"am_bcopy", UCT_IFACE_FLAG_AM_BCOPY},
                           {"am_zcopy", UCT_IFACE_FLAG_AM_ZCOPY},
                           {"put_short", UCT_IFACE_FLAG_PUT_SHORT},
                           {"put_bcopy", UCT_IFACE_FLAG_PUT_BCOPY},
                           {"put_zcopy", UCT_IFACE_FLAG_PUT_ZCOPY},
                           {"get_bcopy", UCT_IFACE_FLAG_GET_BCOPY},
                           {"get_zcopy", UCT_IFACE_FLAG_GET_ZCOPY},
                           {"posted", 0},
                           {"fetching", 0}};

const char *const opcode_names[] = {"add", "and", "or", "xor", "swap", "cswap"};

} // namespace

shape::shape(op_kind type, size_t size) : kind(type), length(size)
{
}

shape::shape(op_kind type, uct_atomic_op_t op, size_t width)
    : kind(type), length(width), opcode(op)
{
}

shape &shape::in_pieces(size_t count)
{
    pieces = count;
    return *this;
}

shape &shape::with_header(size_t size)
{
    header = size;
    return *this;
}

shape &shape::without_completion()
{
    wants_completion = false;
    return *this;
}

bool shape::is_am() const
{
    return kind <= AM_ZCOPY;
}

bool shape::is_put() const
{
    return (kind >= PUT_SHORT) && (kind <= PUT_ZCOPY);
}

bool shape::is_get() const
{
    return (kind == GET_BCOPY) || (kind == GET_ZCOPY);
}

bool shape::is_atomic() const
{
    return kind >= ATOMIC_POST;
}

bool shape::is_zcopy() const
{
    return (kind == AM_ZCOPY) || (kind == PUT_ZCOPY) || (kind == GET_ZCOPY);
}

std::string shape::name() const
{
    if (is_atomic()) {
        return format("%s %s%zu", kinds[kind].name, opcode_names[opcode],
                      length * 8);
    }
    return format("%s of %zu bytes (header %zu, pieces %zu)", kinds[kind].name,
                  length, header, pieces);
}

limits::limits(const entity &side, op_kind kind)
{
    const auto &cap = side.attr.cap;

    switch (kind) {
    case AM_SHORT:
        min_length = sizeof(uint64_t);
        max_length = cap.am.max_short;
        break;
    case AM_SHORT_IOV:
        max_length = cap.am.max_short;
        max_pieces = cap.am.max_iov;
        break;
    case AM_BCOPY:
        max_length = cap.am.max_bcopy;
        break;
    case AM_ZCOPY:
        min_length = cap.am.min_zcopy;
        max_length = cap.am.max_zcopy;
        max_pieces = cap.am.max_iov;
        break;
    case PUT_SHORT:
        max_length = cap.put.max_short;
        break;
    case PUT_BCOPY:
        max_length = cap.put.max_bcopy;
        break;
    case PUT_ZCOPY:
        min_length = cap.put.min_zcopy;
        max_length = cap.put.max_zcopy;
        max_pieces = cap.put.max_iov;
        break;
    case GET_BCOPY:
        max_length = cap.get.max_bcopy;
        break;
    case GET_ZCOPY:
        min_length = cap.get.min_zcopy;
        max_length = cap.get.max_zcopy;
        max_pieces = cap.get.max_iov;
        break;
    case ATOMIC_POST:
    case ATOMIC_FETCH:
        min_length = sizeof(uint32_t);
        max_length = sizeof(uint64_t);
        break;
    }
    max_pieces = std::max(max_pieces, size_t(1));
}

bool supports(const entity &side, const shape &form)
{
    if (!form.is_atomic()) {
        return side.has(kinds[form.kind].flag);
    }

    const auto &cap = (form.length == sizeof(uint64_t)) ?
                              side.attr.cap.atomic64 :
                              side.attr.cap.atomic32;
    return ((form.kind == ATOMIC_POST) ? cap.op_flags : cap.fop_flags) &
           UCS_BIT(form.opcode);
}

void require(const entity &side, const shape &form)
{
    if (!supports(side, form)) {
        skip("the iface has no " +
             (form.is_atomic() ? form.name() : kinds[form.kind].name));
    }
}

std::vector<shape> atomic_shapes(const entity &side)
{
    std::vector<shape> shapes;

    for (size_t width : {sizeof(uint64_t), sizeof(uint32_t)}) {
        for (op_kind kind : {ATOMIC_POST, ATOMIC_FETCH}) {
            for (int op = 0; op < UCT_ATOMIC_OP_LAST; ++op) {
                shape form(kind, uct_atomic_op_t(op), width);
                if (supports(side, form)) {
                    shapes.push_back(form);
                }
            }
        }
    }
    return shapes;
}

std::vector<shape> all_shapes(const entity &side)
{
    std::vector<shape> shapes;

    for (int kind = AM_SHORT; kind < ATOMIC_POST; ++kind) {
        shape form(
                op_kind(kind),
                std::max(limits(side, op_kind(kind)).min_length, size_t(16)));
        if (supports(side, form)) {
            shapes.push_back(form);
        }
    }
    for (const shape &form : atomic_shapes(side)) {
        shapes.push_back(form);
    }
    return shapes;
}

shape random_shape(const entity &side, random_source &random, size_t max_length)
{
    /* By kind first, so that the many atomics do not crowd out the rest */
    shape form(AM_BCOPY);
    do {
        form = shape(op_kind(random.below(ATOMIC_FETCH + 1)),
                     uct_atomic_op_t(random.below(UCT_ATOMIC_OP_LAST)),
                     random.below(2) ? sizeof(uint64_t) : sizeof(uint32_t));
    } while (!supports(side, form));

    if (form.is_atomic()) {
        return form;
    }

    limits range(side, form.kind);
    size_t top = std::min(range.max_length, max_length >> random.below(8));
    form.length =
            random.between(range.min_length, std::max(top, range.min_length));
    form.pieces           = random.between(1, range.max_pieces);
    form.wants_completion = random.below(4) != 0;
    if (form.kind == AM_ZCOPY) {
        form.header = random.between(
                0, std::min(side.attr.cap.am.max_hdr, form.length));
    }
    return form;
}

uint64_t atomic_result(const shape &form, uint64_t old, uint64_t operand,
                       uint64_t compare)
{
    uint64_t mask = (form.length == sizeof(uint64_t)) ? UINT64_MAX : UINT32_MAX;

    switch (form.opcode) {
    case UCT_ATOMIC_OP_ADD:
        return (old + operand) & mask;
    case UCT_ATOMIC_OP_AND:
        return old & operand & mask;
    case UCT_ATOMIC_OP_OR:
        return (old | operand) & mask;
    case UCT_ATOMIC_OP_XOR:
        return (old ^ operand) & mask;
    case UCT_ATOMIC_OP_SWAP:
        return operand & mask;
    default:
        return ((((old ^ compare) & mask) == 0) ? operand : old) & mask;
    }
}

uint64_t load_word(const void *place, size_t width)
{
    uint64_t wide;
    uint32_t narrow;

    if (width == sizeof(narrow)) {
        memcpy(&narrow, place, sizeof(narrow));
        return narrow;
    }
    memcpy(&wide, place, sizeof(wide));
    return wide;
}

void store_word(void *place, size_t width, uint64_t value)
{
    uint32_t narrow = value;

    if (width == sizeof(narrow)) {
        memcpy(place, &narrow, sizeof(narrow));
    } else {
        memcpy(place, &value, sizeof(value));
    }
}
