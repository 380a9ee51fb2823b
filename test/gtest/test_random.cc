/* SPDX-License-Identifier: BSD-3-Clause */

/* Seeded mixes of operations. MONARCH_GTEST_SEED picks other ones. */

#include "harness/model.h"
#include "harness/stream.h"

namespace
{

void take_random_step(stream &traffic, random_source &random)
{
    entity &sender = traffic.ep.owner;
    size_t choice  = random.below(100);

    if (choice < 75) {
        if (traffic.posted() + traffic.queued() > 100) {
            traffic.finish();
        }
        traffic.post_or_queue(random_shape(sender, random, 9000));
    } else if (choice < 80) {
        CHECK_OK(uct_ep_fence(traffic.ep.handle, 0));
    } else if (choice < 82) {
        CHECK_OK(uct_ep_check(traffic.ep.handle, 0, nullptr));
    } else if (choice < 86) {
        ucs_status_t status = uct_ep_flush(traffic.ep.handle, 0, nullptr);
        CHECK((status != UCS_OK) || (traffic.outstanding() == 0));
    } else if (choice < 87) {
        traffic.finish();
    } else if (choice < 94) {
        sender.progress();
    } else {
        progress();
    }
}

/* Three ifaces, each with a stream to each, itself included. */
void run_mix(const entity_params &params, uint64_t salt)
{
    entity *sides[] = {&open_entity(params), &open_entity(params),
                       &open_entity(params)};
    std::vector<stream *> streams;
    random_source random(salt);

    for (entity *from : sides) {
        for (entity *to : sides) {
            streams.push_back(&open_stream(*from, *to, UCS_MBYTE));
        }
    }
    for (size_t i = 0; i < scaled(4000); ++i) {
        take_random_step(*streams[random.below(streams.size())], random);
    }
    for (stream *traffic : streams) {
        traffic->finish();
    }
}

} // namespace

UCT_TEST(random, default_settings, ALL)
{
    run_mix({}, 1);
}

UCT_TEST(random, scarce_resources, ALL)
{
    run_mix(short_queues() +
                    " FC_WND_SIZE=8 "
                    "TX_MAX_BUFS=32 TX_BUFS_GROW=16 TX_MAX_POLL=2 RX_MAX_POLL=2",
            2);
}

UCT_TEST(random, reordering_device, MODEL | RC)
{
    model::reorder_if_present();
    run_mix("RX_QUEUE_LEN=128", 3);
}

/* Operations overlap in one small region, and a plain array is the reference */
UCT_TEST(random, fenced_against_a_reference, ALL)
{
    const size_t SIZE  = 256;
    const size_t COUNT = scaled(1000);
    stream &traffic    = open_stream();
    entity &sender     = traffic.ep.owner;
    buffer &local      = sender.alloc(COUNT * SIZE);
    buffer &remote     = traffic.target.alloc(SIZE);
    bytes expected     = pattern(local.length, 4);
    bytes reference(SIZE);
    random_source random(4);

    require(sender, GET_ZCOPY);
    local.write(0, expected);
    model::reorder_if_present();

    for (size_t i = 0; i < COUNT; ++i) {
        shape form = random_shape(sender, random, SIZE);
        if (form.is_am()) {
            continue;
        }

        size_t offset   = random.below(SIZE - form.length + 1) & ~size_t(7);
        uint8_t *mine   = &expected[i * SIZE];
        uint8_t *theirs = reference.data() + offset;
        operation op(form, local, {}, i * SIZE);
        op.remote = remote.remote() + offset;
        op.comp   = &make<completion>();

        if (form.is_get() || (form.kind == ATOMIC_FETCH)) {
            memcpy(mine, theirs, form.length);
        }
        if (form.is_put()) {
            memcpy(theirs, mine, form.length);
        } else if (form.is_atomic()) {
            uint64_t old = load_word(theirs, form.length);
            op.operand   = random.next();
            op.compare   = old ^ random.below(2);
            store_word(theirs, form.length,
                       atomic_result(form, old, op.operand, op.compare));
        }

        post(traffic.ep, op);
        CHECK_OK(uct_ep_fence(traffic.ep.handle, 0));
    }

    flush(traffic.ep);
    CHECK_BYTES(remote.read(0, SIZE), reference);
    CHECK_BYTES(local.read(0, local.length), expected);
}
