/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory that is no plain region: joined, a GPU's, or paged on demand. */

#include "config.h"
#include "harness/keys.h"
#include "harness/log.h"
#include "harness/model.h"
#include "harness/stream.h"
#include "harness/uct_v2.h"

#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace
{

constexpr size_t REGION     = UCS_MBYTE;
constexpr size_t JOINED     = (3 * REGION) + 1000;
constexpr unsigned NONBLOCK = UCT_MD_MEM_ACCESS_ALL | UCT_MD_MEM_FLAG_NONBLOCK;

constexpr uint64_t HOST = UCS_BIT(UCS_MEMORY_TYPE_HOST);
constexpr uint64_t CUDA = UCS_BIT(UCS_MEMORY_TYPE_CUDA);
constexpr uint64_t ROCM = UCS_BIT(UCS_MEMORY_TYPE_ROCM);

enum class kind {
    host,
    paged,
    dmabuf
};

/*
 * It starts within a page. A dma-buf's bytes are in a file, and its addresses
 * are ones that this process cannot touch.
 */
class range : public owned
{
public:
    static constexpr size_t START  = 104;
    static constexpr size_t OFFSET = (64 * UCS_KBYTE) + START;

    range(entity &side, kind type, size_t size)
        : memory(side.alloc(1)), length(size), m_kind(type)
    {
        memory.deregister();
        memory.data   = static_cast<uint8_t *>(mremap(
                  memory.data, memory.length, START + size, MREMAP_MAYMOVE));
        memory.length = START + size;
        if (type == kind::dmabuf) {
            m_fd = memfd_create("dmabuf", 0);
            CHECK_EQ(ftruncate(m_fd, OFFSET + size), 0);
            CHECK_EQ(mprotect(memory.data, memory.length, PROT_NONE), 0);
        }
    }

    ~range() override
    {
        close(m_fd);
    }

    ucs_status_t try_register(size_t offset = OFFSET)
    {
        uct_md_mem_reg_params_t params = {
                UCT_MD_MEM_REG_FIELD_FLAGS | UCT_MD_MEM_REG_FIELD_DMABUF_FD |
                        UCT_MD_MEM_REG_FIELD_DMABUF_OFFSET,
                (m_kind == kind::host) ? unsigned(UCT_MD_MEM_ACCESS_ALL) :
                                         NONBLOCK,
                m_fd, offset, UCS_MEMORY_TYPE_HOST};
        model::running unstepped;

        return uct_md_mem_reg_v2(memory.owner.md, memory.data + START, length,
                                 &params, &memory.memh);
    }

    bytes read(size_t offset, size_t count) const
    {
        if (m_fd < 0) {
            return memory.read(START + offset, count);
        }

        bytes content(count);
        CHECK_EQ(pread(m_fd, content.data(), count, OFFSET + offset), count);
        return content;
    }

    void write(size_t offset, const bytes &source)
    {
        if (m_fd < 0) {
            memory.write(START + offset, source);
        } else {
            CHECK_EQ(
                    pwrite(m_fd, source.data(), source.size(), OFFSET + offset),
                    source.size());
        }
    }

    remote_memory remote(size_t offset) const
    {
        return {uintptr_t(memory.data + START + offset),
                unpack_key(memory.pack_key())};
    }

    void advise(size_t offset, size_t count, uct_mem_advice_t advice) const
    {
        CHECK_OK(uct_md_mem_advise(memory.owner.md, memory.memh,
                                   memory.data + START + offset, count,
                                   advice));
    }

    buffer &memory;
    size_t length;

private:
    kind m_kind;
    int m_fd = -1;
};

range &open_range(entity &side, kind type, size_t length)
{
    if ((type == kind::dmabuf) &&
        !(side.md_attr.cap.flags & UCT_MD_FLAG_REG_DMABUF)) {
        skip("the device takes no dma-buf");
    }

    range &made = make<range>(side, type, length);
    CHECK_OK(made.try_register());
    return made;
}

/* Every zero-copy operation on `count` bytes, at the same place in both. */
void transfer(endpoint &ep, range &local, range &remote, size_t offset,
              size_t count)
{
    for (op_kind type : {PUT_ZCOPY, GET_ZCOPY, AM_ZCOPY}) {
        shape form(type, count);
        if (!supports(ep.owner, form) ||
            (count > limits(ep.owner, type).max_length)) {
            continue;
        }

        note context(format("%s at %zu", form.name().c_str(), offset));
        bytes data = pattern(count, offset + type);
        operation op(form);
        op.iov    = {local.memory.iov(range::START + offset, count)};
        op.remote = remote.remote(offset);
        ((type == GET_ZCOPY) ? remote : local).write(offset, data);
        perform(ep, op);
        flush(ep);
        CHECK_BYTES((type == AM_ZCOPY)  ? receive(remote.memory.owner) :
                    (type == GET_ZCOPY) ? local.read(offset, count) :
                                          remote.read(offset, count),
                    data);
    }
}

void try_atomics(endpoint &ep, range &remote, size_t offset)
{
    buffer &local = ep.owner.alloc(8);

    for (const shape &form : atomic_shapes(ep.owner)) {
        note context(format("%s at %zu", form.name().c_str(), offset));
        bytes before = pattern(form.length, offset);
        operation op(form, local, remote.remote(offset));

        remote.write(offset, before);
        op.compare = load_word(before.data(), form.length);
        op.operand = 0x1122334455667788;
        perform(ep, op);
        flush(ep);
        CHECK_EQ(
                load_word(remote.read(offset, form.length).data(), form.length),
                atomic_result(form, op.compare, op.operand, op.compare));
    }
}

/* In an epoch other than the first, where a NIC's addresses are not ours. */
entity &open_aged()
{
    entity &side = open_entity();

    invalidate(side.alloc(8));
    return side;
}

void cross_seams(kind type, size_t length, std::initializer_list<size_t> seams)
{
    model::set(format("max_mr=%zu", REGION));
    entity &sender = open_aged();
    entity &target = open_aged();
    endpoint &ep   = connect(sender, target);

    model::set_pace(model::pace::stepped);
    range &local  = open_range(sender, type, length);
    range &remote = open_range(target, type, length);

    transfer(ep, local, remote, 0, 8);
    transfer(ep, local, remote, length - 8, 8);
    for (size_t seam : seams) {
        size_t offset = (seam * REGION) - range::START;

        transfer(ep, local, remote, offset - 501, 1000);
        try_atomics(ep, remote, offset - 8);
        try_atomics(ep, remote, offset);
    }
    transfer(ep, local, remote, 1, JOINED - 1);
}

/* A file in the model's sysfs, until the test ends. */
class sysfs_file : public owned
{
public:
    explicit sysfs_file(const char *name)
        : m_path(std::filesystem::path(getenv("SYSFS_PATH")) / name)
    {
        std::filesystem::create_directories(m_path.parent_path());
        CHECK(std::ofstream(m_path) << "1.0\n");
    }

    ~sysfs_file() override
    {
        unlink(m_path.c_str());
    }

private:
    std::filesystem::path m_path;
};

} // namespace

#define CONNECTX (MODEL | RC | ONE_MODE)

UCT_TEST(indirect, host_memory, CONNECTX)
{
    cross_seams(kind::host, JOINED, {1, 2, 3});
}

UCT_TEST(indirect, dmabuf, CONNECTX)
{
    cross_seams(kind::dmabuf, JOINED, {1, 2, 3});
}

UCT_TEST(indirect, paged_memory, CONNECTX)
{
    cross_seams(kind::paged, JOINED, {1, 3});
}

UCT_TEST(indirect, keys_behind_a_key, CONNECTX)
{
    cross_seams(kind::host, 100 * REGION, {1, 48, 49, 96, 99});
}

UCT_TEST(indirect, on_roce, CONNECTX)
{
    model::set("link=roce");
    cross_seams(kind::host, JOINED, {1});
}

/* No page is touched. A key's entry holds 2 GiB, whatever a region can */
UCT_TEST(indirect, regions_above_an_entry, CONNECTX)
{
    const size_t ENTRY = 2 * UCS_GBYTE;
    entity &sender     = open_entity("MAX_REGION_SIZE=3G");
    entity &target     = open_entity("MAX_REGION_SIZE=3G");
    endpoint &ep       = connect(sender, target);
    range &local       = open_range(sender, kind::dmabuf, 2 * ENTRY);
    range &remote      = open_range(target, kind::dmabuf, 2 * ENTRY);

    transfer(ep, local, remote, ENTRY - 500, 1000);
    transfer(ep, local, remote, (2 * ENTRY) - 500, 500);
}

UCT_TEST(indirect, largest_size_is_true, CONNECTX)
{
    /* Room for four entries in a key */
    model::set(format("max_mr=%zu,inline=64", REGION));
    entity &side = open_entity();
    size_t most  = side.md_attr.cap.max_reg;

    CHECK_EQ(most, (4 * 4 * REGION) - getpagesize());
    open_range(side, kind::host, most);
    CHECK_STATUS(make<range>(side, kind::host, most + 1).try_register(),
                 UCS_ERR_EXCEEDS_LIMIT);
    CHECK_HAS(take_log_line(), std::to_string(most));
}

UCT_TEST(indirect, tiny_regions_are_refused, PER_DEVICE)
{
    CHECK_STATUS(make<entity>().open("MAX_REGION_SIZE=4k"),
                 UCS_ERR_INVALID_PARAM);
    CHECK_HAS(take_log_line(), "MAX_REGION_SIZE");
}

UCT_TEST(indirect, need_devx, CONNECTX)
{
    model::set(format("max_mr=%zu,devx=0", REGION));
    entity &side = open_entity();

    CHECK_EQ(side.md_attr.cap.max_reg, REGION);
    open_range(side, kind::host, REGION);
    CHECK_STATUS(make<range>(side, kind::host, REGION + 1).try_register(),
                 UCS_ERR_EXCEEDS_LIMIT);

    std::string line = take_log_line();
    CHECK_HAS(line, std::to_string(REGION));
    CHECK_HAS(line, "DEVX");
}

UCT_TEST(indirect, stale_key_and_bounds, CONNECTX)
{
    model::set(format("max_mr=%zu,reuse_keys=1", REGION));
    entity &sender = open_entity();
    range &remote  = open_range(open_entity(), kind::host, JOINED);

    check_write_refused(sender, remote.memory, remote.remote(JOINED - 7));
    check_write_refused(sender, remote.memory, remote.remote(-1));

    remote_memory stale = remote.remote(REGION);
    invalidate(remote.memory);
    CHECK_OK(remote.try_register());
    CHECK_EQ(uint32_t(remote.remote(0).rkey), uint32_t(stale.rkey));
    check_write_refused(sender, remote.memory, stale);
}

UCT_TEST(indirect, read_only_in_part, CONNECTX)
{
    model::set(format("max_mr=%zu", REGION));
    entity &sender = open_entity();
    entity &target = open_entity();
    buffer &local  = sender.alloc(64);
    range &remote  = make<range>(target, kind::host, JOINED);

    remote.write(0, pattern(64, 1));
    CHECK_EQ(mprotect(remote.memory.data + (2 * REGION), REGION, PROT_READ), 0);
    CHECK_OK(remote.try_register());
    perform(connect(sender, target),
            operation(shape(GET_ZCOPY, 64), local, remote.remote(0)));
    CHECK_BYTES(local.read(0, 64), pattern(64, 1));
    check_write_refused(sender, remote.memory, remote.remote(0));
}

UCT_TEST(indirect, failure_leaves_nothing, CONNECTX)
{
    model::set(format("max_mr=%zu", REGION));
    range &memory      = make<range>(open_entity(), kind::host, JOINED);
    std::string before = holdings();
    auto is_refused    = [&](const std::string &fault) {
        note context(fault);

        model::set(fault);
        if (memory.try_register() == UCS_OK) {
            return false;
        }
        CHECK_HAS(take_log().back(), "indirect key");
        CHECK_TEXT(holdings(), before);
        return true;
    };
    unsigned call = 1;

    CHECK(is_refused("fail_wqe=1"));
    while (is_refused(format("fail_call=%u", call))) {
        ++call;
    }
    CHECK_GE(call, 8);
}

UCT_TEST(gpu, dmabuf_is_never_touched, MODEL)
{
    entity &sender = open_aged();
    entity &target = open_aged();
    endpoint &ep   = connect(sender, target);
    range &local   = open_range(sender, kind::dmabuf, 100000);
    range &remote  = open_range(target, kind::dmabuf, 100000);

    /* The small ones are what a library may copy from a CQE or into a WQE */
    model::set_pace(model::pace::stepped);
    for (size_t count : {1, 8, 32, 64, 200, 4097, 99997}) {
        transfer(ep, local, remote, 3, count);
    }
    try_atomics(ep, remote, 4096);
}

UCT_TEST(gpu, dmabuf_beyond_its_end, MODEL | PER_DEVICE)
{
    range &memory = open_range(open_entity(), kind::dmabuf, 8192);

    memory.memory.deregister();
    CHECK(UCS_STATUS_IS_ERR(
            memory.try_register(2 * range::OFFSET - range::START)));
    CHECK_HAS(take_log_line(), "ibv_reg_dmabuf_mr");
}

UCT_TEST(gpu, dmabuf_is_unsupported, PER_DEVICE)
{
    if (model::present()) {
        model::set("dmabuf=0");
    }

    entity &side = open_entity();
    if (side.md_attr.cap.flags & UCT_MD_FLAG_REG_DMABUF) {
        CHECK(!model::present());
        skip("the device takes dma-bufs");
    }

    CHECK_STATUS(make<range>(side, kind::dmabuf, 8192).try_register(),
                 UCS_ERR_UNSUPPORTED);
    CHECK_HAS(take_log_line(), "dma-buf");
}

UCT_TEST(gpu, types_follow_the_peer_modules, CONNECTX)
{
    CHECK(open_entity().md_attr.cap.flags & UCT_MD_FLAG_REG_DMABUF);
    CHECK_EQ(open_entity().md_attr.cap.reg_mem_types, HOST);
    make<sysfs_file>("module/nvidia_peermem/version");
    CHECK_EQ(open_entity().md_attr.cap.reg_mem_types, HOST | CUDA);
    make<sysfs_file>("kernel/mm/memory_peers/amdkfd/version");

    const entity &side = open_entity();
    CHECK_EQ(side.md_attr.cap.reg_mem_types, HOST | CUDA | ROCM);
    CHECK_EQ(side.md_attr.cap.access_mem_types, HOST);
}

UCT_TEST(gpu, efa_has_a_peer_module_of_its_own, MODEL | SRD | ONE_MODE)
{
    make<sysfs_file>("module/nvidia_peermem/version");
    CHECK_EQ(open_entity().md_attr.cap.reg_mem_types, HOST);
    make<sysfs_file>("module/efa_nv_peermem/version");
    CHECK_EQ(open_entity().md_attr.cap.reg_mem_types, HOST | CUDA);
}

UCT_TEST(paging, pins_nothing, CONNECTX)
{
    entity &sender = open_aged();
    entity &target = open_aged();
    endpoint &ep   = connect(sender, target);
    model::delta pinned("registered_bytes"), fetched("prefetched_bytes");
    range &local  = open_range(sender, kind::paged, REGION);
    range &remote = open_range(target, kind::paged, REGION);

    CHECK(sender.md_attr.cap.flags & UCT_MD_FLAG_ADVISE);
    CHECK_EQ(pinned(), 0);
    CHECK_EQ(fetched(), 0);
    transfer(ep, local, remote, 5, 5000);
    try_atomics(ep, remote, 8192);
}

UCT_TEST(paging, prefetch, CONNECTX)
{
    model::set(format("max_mr=%zu", REGION));
    entity &side = open_aged();
    model::delta fetched("prefetched_bytes");

    open_range(side, kind::host, REGION).advise(0, 100, UCT_MADV_WILLNEED);
    range &memory = open_range(side, kind::paged, JOINED);
    memory.advise(0, 100, UCT_MADV_NORMAL);
    CHECK_EQ(fetched(), 0);
    memory.advise(REGION / 2, 2 * REGION, UCT_MADV_WILLNEED);
    CHECK_EQ(fetched(), 2 * REGION);

    open_range(open_entity("ODP_PREFETCH=y"), kind::paged, 5000);
    CHECK_EQ(fetched(), (2 * REGION) + 5000);
}

UCT_TEST(paging, pinned_without_it, CONNECTX)
{
    entity &unwilling = open_entity("ODP_ENABLE=n");
    model::set("odp=0");
    entity &unable = open_entity();

    for (entity *side : {&unwilling, &unable}) {
        model::delta pinned("registered_bytes");

        CHECK(!(side->md_attr.cap.flags & UCT_MD_FLAG_ADVISE));
        open_range(*side, kind::paged, 5000).advise(0, 8, UCT_MADV_WILLNEED);
        CHECK_EQ(pinned(), 5000);
    }
}

UCT_TEST(keys, invalidation_is_checked_as_ucx_was_built, PER_DEVICE)
{
    buffer &memory = open_entity().alloc(64);

    if (UCT_MONARCH_UCX_CHECKS_PARAMS) {
        uct_completion_t comp            = {};
        uct_md_mem_dereg_params_t params = {
                UCT_MD_MEM_DEREG_FIELD_MEMH | UCT_MD_MEM_DEREG_FIELD_FLAGS |
                        UCT_MD_MEM_DEREG_FIELD_COMPLETION,
                UCT_MD_MEM_DEREG_FLAG_INVALIDATE, memory.memh, &comp};

        CHECK_STATUS(uct_md_mem_dereg_v2(memory.owner.md, &params),
                     UCS_ERR_INVALID_PARAM);
        memory.pack_key(UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA);
    }

    invalidate(memory);
}
