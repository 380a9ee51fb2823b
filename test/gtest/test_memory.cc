/* SPDX-License-Identifier: BSD-3-Clause */

/* Registration and keys. */

#include "harness/keys.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"
#include "harness/uct_v2.h"

#include <sys/mman.h>

namespace
{

buffer &read_only_buffer(entity &side, unsigned access)
{
    buffer &memory = side.alloc(4096);

    memory.deregister();
    memory.write(0, pattern(memory.length, 1));
    CHECK_EQ(mprotect(memory.data, memory.length, PROT_READ), 0);
    CHECK_OK(memory.try_register(access));
    return memory;
}

} // namespace

UCT_TEST(memory, any_start_and_length, ONE_MODE)
{
    stream &traffic = open_stream();
    buffer &local   = traffic.ep.owner.alloc(10000);
    buffer &remote  = traffic.target.alloc(local.length + 4096);
    bytes key(traffic.target.md_attr.rkey_packed_size);

    require(traffic.ep.owner, GET_ZCOPY);
    remote.deregister();
    remote.write(0, pattern(remote.length, 1));
    for (size_t start : {0, 1, 4095}) {
        for (size_t length : {1, 4096, 10000}) {
            CHECK_OK(uct_md_mem_reg(traffic.target.md, remote.data + start,
                                    length, UCT_MD_MEM_ACCESS_ALL,
                                    &remote.memh));
            CHECK_OK(uct_md_mkey_pack(traffic.target.md, remote.memh,
                                      key.data()));
            perform(traffic.ep, operation(shape(GET_ZCOPY, length), local,
                                          {uintptr_t(remote.data + start),
                                           unpack_key(key)}));
            CHECK_BYTES(local.read(0, length), remote.read(start, length));
            remote.deregister();
        }
    }
}

UCT_TEST(memory, unmapped_range_is_refused, PER_DEVICE)
{
    buffer &memory = open_entity().alloc(8192);

    memory.deregister();
    CHECK_EQ(mprotect(memory.data + 4096, 4096, PROT_NONE), 0);
    CHECK(UCS_STATUS_IS_ERR(memory.try_register()));
    CHECK_HAS(take_log_line(), current().md_name);

    CHECK(UCS_STATUS_IS_ERR(memory.try_register(UCT_MD_MEM_ACCESS_ALL |
                                                UCT_MD_MEM_FLAG_HIDE_ERRORS)));
    CHECK_EQ(take_log().size(), 0);
}

/* UCP asks for all access even to a send buffer */
UCT_TEST(memory, read_only_source, ALL)
{
    stream &traffic = open_stream();

    for (unsigned access : {unsigned(UCT_MD_MEM_ACCESS_ALL),
                            unsigned(UCT_MD_MEM_ACCESS_LOCAL_READ)}) {
        buffer &source = read_only_buffer(traffic.ep.owner, access);
        buffer &remote = traffic.target.alloc(source.length);
        shape form     = zero_copy(source.owner, source.length);

        perform(traffic.ep, operation(form, source, remote.remote()));
        flush(traffic.ep);
        CHECK_BYTES(form.is_am() ? receive(traffic.target) :
                                   remote.read(0, remote.length),
                    pattern(source.length, 1));
    }
}

UCT_TEST(memory, read_only_target, ALL)
{
    stream &traffic = open_stream();
    entity &sender  = traffic.ep.owner;
    buffer &local   = sender.alloc(4096);
    buffer &remote  = read_only_buffer(traffic.target, UCT_MD_MEM_ACCESS_ALL);

    require(sender, PUT_ZCOPY);
    perform(traffic.ep,
            operation(shape(GET_ZCOPY, local.length), local, remote.remote()));
    CHECK_BYTES(local.read(0, local.length), pattern(local.length, 1));
    check_write_refused(sender, remote, remote.remote());
}

UCT_TEST(memory, no_more_access_than_was_asked, ONE_MODE)
{
    entity &sender = open_entity();
    buffer &remote = open_entity().alloc(64, UCT_MD_MEM_ACCESS_REMOTE_GET);

    require(sender, PUT_ZCOPY);
    check_write_refused(sender, remote, remote.remote());
}

UCT_TEST(keys, invalidation_is_advertised, PER_DEVICE)
{
    CHECK(open_entity().md_attr.cap.flags & UCT_MD_FLAG_INVALIDATE_RMA);
}

/*
 * The same memory is registered again, and a model gives it the same key value
 */
UCT_TEST(keys, stale_one_reaches_no_later_region, ALL)
{
    entity &sender = open_entity();
    entity &target = open_entity();
    endpoint &ep   = connect(sender, target);
    buffer &local  = sender.alloc(8);

    require(sender, PUT_ZCOPY);
    if (model::present()) {
        model::set("reuse_keys=1");
    }

    buffer &remote = target.alloc(4096);
    std::vector<remote_memory> stale;
    for (uint64_t turn = 1; turn <= 4; ++turn) {
        remote_memory place = {uintptr_t(remote.data),
                               unpack_key(remote.pack_key(
                                       UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA))};
        local.word(0)       = turn;
        perform(ep, operation(PUT_ZCOPY, local, place));
        flush(ep);
        CHECK_EQ(remote.word(0), turn);

        for (remote_memory old : stale) {
            check_write_refused(sender, remote, old);
        }
        stale.push_back(place);
        invalidate(remote);
        CHECK_OK(remote.try_register());
    }
}
