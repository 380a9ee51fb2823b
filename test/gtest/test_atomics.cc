/* SPDX-License-Identifier: BSD-3-Clause */

/* Atomics, whether the device has them or they are built from compare-swap. */

#include "harness/model.h"
#include "harness/stream.h"

#include <algorithm>

namespace
{

/* Several initiators, each with a word for every result, and one target. */
struct contest {
    contest(uct_atomic_op_t opcode, size_t rounds_each)
        : target(open_entity()), memory(target.alloc(64)), rounds(rounds_each)
    {
        require(target, shape(ATOMIC_FETCH, opcode));
        for (endpoint *&ep : eps) {
            ep = &connect(open_entity(), target);
        }
        results = &target.alloc(SIDES * rounds * sizeof(uint64_t));

        /* All read the word before any writes it, so compare-swaps do fail */
        model::set_pace(model::pace::stepped);
    }

    void
    fetch(size_t side, size_t round, uct_atomic_op_t opcode, uint64_t operand)
    {
        operation op =
                atomic(opcode, memory.remote(), operand, &result(side, round));

        op.comp = &make<completion>();
        comps.push_back(op.comp);
        CHECK_STATUS(post(*eps[side], op), UCS_INPROGRESS);
    }

    uint64_t &result(size_t side, size_t round) const
    {
        return results->word((side * rounds) + round);
    }

    void finish()
    {
        for (endpoint *ep : eps) {
            flush(*ep);
        }
        for (const completion *comp : comps) {
            CHECK_EQ(comp->calls, 1);
            CHECK_OK(comp->status());
        }
    }

    /* The results and the word's last value are 0, 1, 2 and so on, once each */
    void check_all_values_seen() const
    {
        std::vector<uint64_t> values = {memory.word(0)};

        for (size_t i = 0; i < SIDES * rounds; ++i) {
            values.push_back(results->word(i));
        }
        std::sort(values.begin(), values.end());
        for (size_t i = 0; i < values.size(); ++i) {
            CHECK_EQ(values[i], i);
        }
    }

    static constexpr size_t SIDES = 4;
    entity &target;
    buffer &memory;
    size_t rounds;
    endpoint *eps[SIDES] = {};
    buffer *results      = nullptr;
    std::vector<completion *> comps;
};

} // namespace

UCT_TEST(atomics, edge_values, ALL)
{
    const uint64_t values[] = {0, 1, UINT32_MAX, 0x0123456789abcdef,
                               UINT64_MAX};
    entity &sender          = open_entity();
    entity &target          = open_entity();
    endpoint &ep            = connect(sender, target);
    buffer &local           = sender.alloc(8);
    buffer &remote          = target.alloc(8);

    require(sender, shape(ATOMIC_POST, UCT_ATOMIC_OP_ADD));
    model::set_pace(model::pace::stepped);
    for (const shape &form : atomic_shapes(sender)) {
        note context(form.name());
        for (size_t i = 0; i < scaled(25); ++i) {
            operation op(form, local, remote.remote());
            store_word(remote.data, form.length, values[i % 5]);
            uint64_t old = load_word(remote.data, form.length);
            op.operand   = values[i / 5];
            op.compare = (i % 2) ? old : (old ^ (uint64_t(1) << (i * 5 % 32)));
            perform(ep, op);
            flush(ep);

            CHECK_EQ(load_word(remote.data, form.length),
                     atomic_result(form, old, op.operand, op.compare));
            if (form.kind == ATOMIC_FETCH) {
                CHECK_EQ(load_word(local.data, form.length), old);
            }
        }
    }
}

/* UCP takes a lane for atomics only if it has every one of them */
UCT_TEST(atomics, all_of_64_bits_or_none, ONE_MODE)
{
    const uint64_t POSTED =
            UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) |
            UCS_BIT(UCT_ATOMIC_OP_OR) | UCS_BIT(UCT_ATOMIC_OP_XOR);
    const entity &side = open_entity();
    const auto &cap    = side.attr.cap;
    bool any           = side.has(UCT_IFACE_FLAG_ATOMIC_DEVICE) ||
               side.has(UCT_IFACE_FLAG_ATOMIC_CPU);

    CHECK_EQ(cap.atomic64.op_flags & POSTED, any ? POSTED : 0);
    CHECK_EQ(cap.atomic64.fop_flags, any ? UCS_MASK(UCT_ATOMIC_OP_LAST) : 0);
    CHECK(any || (cap.atomic32.fop_flags == 0));
}

/* On one word, with no wait between them, they act in the order of posting */
UCT_TEST(atomics, in_order_on_one_word, ALL)
{
    contest run(UCT_ATOMIC_OP_SWAP, scaled(300));
    std::vector<uint64_t> expected;
    random_source random;
    uint64_t value = 0;

    for (size_t i = 0; i < run.rounds; ++i) {
        auto opcode      = uct_atomic_op_t(random.below(UCT_ATOMIC_OP_CSWAP));
        uint64_t operand = random.next();

        if ((opcode == UCT_ATOMIC_OP_SWAP) || random.below(2)) {
            run.fetch(0, i, opcode, operand);
            expected.push_back(value);
        } else {
            post(*run.eps[0], atomic(opcode, run.memory.remote(), operand));
            expected.push_back(0);
        }
        value = atomic_result(shape(ATOMIC_POST, opcode), value, operand, 0);
    }

    run.finish();
    CHECK_EQ(run.memory.word(0), value);
    for (size_t i = 0; i < run.rounds; ++i) {
        CHECK_EQ(run.result(0, i), expected[i]);
    }
}

/* UCX's test of fences takes no refusal of the second. A cancel ends both */
UCT_TEST(atomics, two_are_accepted_at_once, RC)
{
    for (bool cancels : {false, true}) {
        stream &traffic = open_fragile().warm_up();
        require(traffic.ep.owner, shape(ATOMIC_FETCH, UCT_ATOMIC_OP_XOR));
        buffer &memory   = traffic.target.alloc(8);
        buffer &results  = traffic.ep.owner.alloc(16);
        completion &both = make<completion>(2);

        memory.word(0) = 0xf0;
        for (size_t i = 0; i < 2; ++i) {
            operation op = atomic(UCT_ATOMIC_OP_XOR, memory.remote(), i + 1,
                                  &results.word(i));
            op.comp      = &both;
            CHECK_STATUS(try_post(traffic.ep, op), UCS_INPROGRESS);
            CHECK_OK(uct_ep_fence(traffic.ep.handle, 0));
        }

        try_flush(traffic.ep, cancels ? UCT_FLUSH_FLAG_CANCEL : 0);
        CHECK_EQ(both.calls, 1);
        if (!cancels) {
            CHECK_OK(both.status());
            CHECK_EQ(results.word(0), 0xf0);
            CHECK_EQ(results.word(1), 0xf1);
            CHECK_EQ(memory.word(0), 0xf3);
        }
    }
}

UCT_TEST(contention, add, ALL)
{
    contest run(UCT_ATOMIC_OP_ADD, scaled(200));

    for (size_t i = 0; i < contest::SIDES * run.rounds; ++i) {
        run.fetch(i % contest::SIDES, i / contest::SIDES, UCT_ATOMIC_OP_ADD, 1);
    }
    run.finish();
    run.check_all_values_seen();
}

UCT_TEST(contention, swap, ALL)
{
    contest run(UCT_ATOMIC_OP_SWAP, scaled(100));

    for (size_t i = 0; i < contest::SIDES * run.rounds; ++i) {
        run.fetch(i % contest::SIDES, i / contest::SIDES, UCT_ATOMIC_OP_SWAP,
                  i + 1);
    }
    run.finish();
    run.check_all_values_seen();
}

/* Each side owns 16 bits of the word, so it knows what it must find in them */
UCT_TEST(contention, and_or_xor, ALL)
{
    contest run(UCT_ATOMIC_OP_XOR, scaled(100));
    std::vector<uint64_t> expected;
    random_source random;
    uint64_t value = 0;
    auto mask_of = [](size_t side) { return uint64_t(0xffff) << (16 * side); };

    for (size_t i = 0; i < contest::SIDES * run.rounds; ++i) {
        size_t side = i % contest::SIDES;
        auto opcode = uct_atomic_op_t(
                random.between(UCT_ATOMIC_OP_AND, UCT_ATOMIC_OP_XOR));
        uint64_t operand = random.next() & mask_of(side);

        if (opcode == UCT_ATOMIC_OP_AND) {
            operand |= ~mask_of(side);
        }
        run.fetch(side, i / contest::SIDES, opcode, operand);
        expected.push_back(value & mask_of(side));
        value = atomic_result(shape(ATOMIC_POST, opcode), value, operand, 0);
    }

    run.finish();
    CHECK_EQ(run.memory.word(0), value);
    for (size_t i = 0; i < expected.size(); ++i) {
        size_t side = i % contest::SIDES;
        CHECK_EQ(run.result(side, i / contest::SIDES) & mask_of(side),
                 expected[i]);
    }
}

/* No add may be lost between the two halves of an operation that is emulated */
UCT_TEST(contention, xor_against_add, ALL)
{
    const uint64_t TOP = uint64_t(1) << 63;
    contest run(UCT_ATOMIC_OP_XOR, scaled(100) | 1);

    for (size_t round = 0; round < run.rounds; ++round) {
        post(*run.eps[0], atomic(UCT_ATOMIC_OP_XOR, run.memory.remote(), TOP));
        for (size_t side = 1; side < contest::SIDES; ++side) {
            post(*run.eps[side],
                 atomic(UCT_ATOMIC_OP_ADD, run.memory.remote(), 1));
        }
    }
    run.finish();
    CHECK_EQ(run.memory.word(0), TOP + ((contest::SIDES - 1) * run.rounds));
}

/* UCP sends 32 bits if the peer advertises them, whatever this side does */
UCT_TEST(atomics, each_half_of_a_word, RC | ONE_MODE)
{
    entity &sender = open_entity(), &target = open_entity();
    endpoint &ep  = connect(sender, target);
    buffer &local = sender.alloc(8), &remote = target.alloc(8);
    random_source random;

    require(sender, shape(ATOMIC_POST, UCT_ATOMIC_OP_ADD));
    for (shape form : atomic_shapes(sender)) {
        form.length = sizeof(uint32_t);
        note context(form.name());
        for (size_t i = 0; i < 4; ++i) {
            size_t offset = (i % 2) * form.length;
            uint64_t word = remote.word(0) = random.next() | 0x8000000080000000;
            uint64_t old = load_word(remote.data + offset, form.length);
            operation op(form, local, remote.remote(), offset);

            op.operand = uint32_t(random.next()) | 0x80000000; /* it carries */
            op.compare = old ^ (i / 2);
            perform(ep, op);
            flush(ep);

            if (form.kind == ATOMIC_FETCH) {
                CHECK_EQ(load_word(local.data + offset, form.length), old);
            }
            store_word(reinterpret_cast<uint8_t *>(&word) + offset, form.length,
                       atomic_result(form, old, op.operand, op.compare));
            CHECK_EQ(remote.word(0), word);
        }
    }
}

UCT_TEST(contention, halves_of_one_word, RC | ONE_MODE)
{
    contest run(UCT_ATOMIC_OP_ADD, scaled(50));

    for (size_t i = 0; i < contest::SIDES * run.rounds; ++i) {
        operation add(shape(ATOMIC_POST, UCT_ATOMIC_OP_ADD, 4));

        add.remote = run.memory.remote();
        add.remote.address += (i % 2) * 4;
        add.operand = 1 + (i % 2);
        post(*run.eps[i % contest::SIDES], add);
    }
    run.finish();
    CHECK_EQ(load_word(run.memory.data, 4), 2 * run.rounds);
    CHECK_EQ(load_word(run.memory.data + 4, 4), 4 * run.rounds);
}
