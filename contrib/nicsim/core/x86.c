/* SPDX-License-Identifier: BSD-3-Clause */

#include "x86.h"

#include <string.h>

#ifdef __x86_64__

/* Places in the XSAVE area that the kernel gives a signal handler. */
#define XSAVE_USED_PARTS 512
#define XSAVE_YMM_HIGH   576
#define XSAVE_PART_YMM   0x4

typedef struct {
    uint8_t prefix; /* 0x66, 0xf2, 0xf3 or 0 */
    unsigned map;   /* 0, or 1 after 0x0f, or 2 after 0x0f 0x38 */
    unsigned opcode, source, length;
    bool is_wide, is_256_bits;
} instruction_t;

static const uint8_t *decode_vex(const uint8_t *code, instruction_t *op)
{
    static const uint8_t prefixes[] = {0, 0x66, 0xf3, 0xf2};
    bool is_long                    = (code[0] == 0xc4);
    uint8_t last                    = code[1 + is_long];

    op->source      = (code[1] & 0x80) ? 0 : 8;
    op->map         = is_long ? (code[1] & 0x1f) : 1;
    op->is_wide     = is_long && (last & 0x80);
    op->is_256_bits = last & 0x4;
    op->prefix      = prefixes[last & 0x3];
    return code + 2 + is_long;
}

static const uint8_t *decode_prefixes(const uint8_t *code, instruction_t *op)
{
    if ((*code == 0xc4) || (*code == 0xc5)) {
        return decode_vex(code, op);
    }

    if ((*code == 0x66) || (*code == 0xf2) || (*code == 0xf3)) {
        op->prefix = *code++;
    }
    if ((*code & 0xf0) == 0x40) {
        op->is_wide = *code & 0x8;
        op->source  = (*code++ & 0x4) ? 8 : 0;
    }
    if (*code == 0x0f) {
        op->map = (code[1] == 0x38) ? 2 : 1;
        code += op->map;
    }
    return code;
}

static instruction_t decode(const uint8_t *start)
{
    instruction_t op    = {0};
    const uint8_t *code = decode_prefixes(start, &op);
    unsigned mode = code[1] >> 6, base = code[1] & 0x7;

    op.opcode = code[0];
    op.source += (code[1] >> 3) & 0x7;
    code += 2;
    if (base == 4) {
        base = *code++ & 0x7;
    }

    if (mode == 1) {
        code += 1;
    } else if ((mode == 2) || (base == 5)) {
        code += 4;
    }
    op.length = code - start;
    return op;
}

static unsigned integer_store_size(const instruction_t *op)
{
    static const uint8_t opcodes[] = {0x89, 0xc3,
                                      0xf1}; /* mov, movnti, movbe */

    if ((op->map >= sizeof(opcodes)) || (op->opcode != opcodes[op->map])) {
        return 0;
    } else if (op->is_wide) {
        return 8;
    }
    return (op->prefix == 0x66) ? 2 : 4;
}

static unsigned vector_store_size(const instruction_t *op)
{
    unsigned whole = op->is_256_bits ? 32 : 16;

    switch ((op->map == 1) ? ((op->prefix << 8) | op->opcode) : 0) {
    case 0x0011: /* movups */
    case 0x6611: /* movupd */
    case 0x0029: /* movaps */
    case 0x6629: /* movapd */
    case 0x002b: /* movntps */
    case 0x667f: /* movdqa */
    case 0xf37f: /* movdqu */
    case 0x66e7: /* movntdq */
        return whole;
    case 0x0013: /* movlps */
    case 0xf211: /* movsd */
    case 0x66d6: /* movq */
        return 8;
    default:
        return 0;
    }
}

const void *x86_instruction(const ucontext_t *context)
{
    return POINTER(context->uc_mcontext.gregs[REG_RIP]);
}

bool x86_skip_store(ucontext_t *context, store_t *store)
{
    static const int registers[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX,
                                    REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                    REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15};
    mcontext_t *machine          = &context->uc_mcontext;
    const char *xsave            = (const char *)machine->fpregs;
    instruction_t op             = decode(x86_instruction(context));
    uint64_t value               = machine->gregs[registers[op.source]];

    memset(store->bytes, 0, sizeof(store->bytes));
    if ((store->size = integer_store_size(&op)) != 0) {
        value = (op.map == 2) ? __builtin_bswap64(value) : value;
        memcpy(store->bytes, &value, sizeof(value));
    } else if ((store->size = vector_store_size(&op)) != 0) {
        memcpy(store->bytes, &machine->fpregs->_xmm[op.source], 16);
        if (op.is_256_bits && (xsave[XSAVE_USED_PARTS] & XSAVE_PART_YMM)) {
            memcpy(store->bytes + 16, xsave + XSAVE_YMM_HIGH + (16 * op.source),
                   16);
        }
    } else {
        return false;
    }

    machine->gregs[REG_RIP] += op.length;
    return true;
}

#else

/* Options do not offer doorbell=trap here. */
const void *x86_instruction(const ucontext_t *context __attribute__((unused)))
{
    return NULL;
}

bool x86_skip_store(ucontext_t *context __attribute__((unused)),
                    store_t *store __attribute__((unused)))
{
    return false;
}

#endif
