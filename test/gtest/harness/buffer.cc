/* SPDX-License-Identifier: BSD-3-Clause */

#include "entity.h"
#include "uct_v2.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

namespace
{

class unpacked_key : public owned
{
public:
    explicit unpacked_key(const bytes &packed)
    {
        CHECK_OK(uct_rkey_unpack(current().component, packed.data(), &bundle));
    }

    void tear_down(stage now) override
    {
        if (now == stage::ifaces) {
            CHECK_OK(uct_rkey_release(current().component, &bundle));
        }
    }

    uct_rkey_bundle_t bundle = {};
};

} // namespace

uct_rkey_t unpack_key(const bytes &packed)
{
    return make<unpacked_key>(packed).bundle.rkey;
}

remote_memory remote_memory::operator+(size_t offset) const
{
    return {address + offset, rkey};
}

buffer::buffer(entity &parent, size_t size, unsigned access, int fd)
    : owner(parent),
      data(static_cast<uint8_t *>(mmap(
              nullptr, size, PROT_READ | PROT_WRITE,
              (fd < 0) ? (MAP_PRIVATE | MAP_ANONYMOUS) : MAP_SHARED, fd, 0))),
      length(size)
{
    CHECK(data != MAP_FAILED);
    CHECK_OK(try_register(access));
}

ucs_status_t buffer::try_register(unsigned access)
{
    uct_mem_h registered;

    ucs_status_t status =
            uct_md_mem_reg(owner.md, data, length, access, &registered);
    if (status == UCS_OK) {
        memh   = registered;
        m_rkey = UCT_INVALID_RKEY;
    }
    return status;
}

buffer::~buffer()
{
    munmap(data, length);
}

bytes buffer::read(size_t offset, size_t count) const
{
    CHECK_LE(offset + count, length);
    return bytes(data + offset, data + offset + count);
}

void buffer::write(size_t offset, const bytes &source)
{
    CHECK_LE(offset + source.size(), length);
    if (!source.empty()) {
        memcpy(data + offset, source.data(), source.size());
    }
}

uint64_t &buffer::word(size_t index)
{
    CHECK_LE((index + 1) * sizeof(uint64_t), length);
    return reinterpret_cast<uint64_t *>(data)[index];
}

uct_iov_t buffer::iov(size_t offset, size_t count) const
{
    return {data + offset, count, memh, 0, 1};
}

bytes buffer::pack_key(unsigned flags) const
{
    uct_md_mkey_pack_params_t params = {UCT_MD_MKEY_PACK_FIELD_FLAGS, flags};
    bytes packed(owner.md_attr.rkey_packed_size);

    CHECK_OK(uct_md_mkey_pack_v2(owner.md, memh, data, length, &params,
                                 packed.data()));
    return packed;
}

remote_memory buffer::remote()
{
    if (m_rkey == UCT_INVALID_RKEY) {
        m_rkey = unpack_key(pack_key());
    }
    return {reinterpret_cast<uintptr_t>(data), m_rkey};
}

void buffer::deregister()
{
    if (memh != UCT_MEM_HANDLE_NULL) {
        CHECK_OK(uct_md_mem_dereg(owner.md, std::exchange(memh, nullptr)));
    }
}
