/* SPDX-License-Identifier: BSD-3-Clause */

/* Registration and protection, dma-buf and on-demand paging. */

#include "fixture.h"

#include <sys/mman.h>
#include <sys/resource.h>

/* Both ends fail, and the target is left alone. */
static void expect_remote_refusal(struct ibv_send_wr *wr)
{
    post_request(&a, wr);
    EXPECT_STATUS(&a, REM_ACCESS_ERR);
    EXPECT_EVENT(&b, QP_ACCESS_ERR);
    CHECK_EQUAL(qp_state(&a), IBV_QPS_ERR);
    CHECK_EQUAL(qp_state(&b), IBV_QPS_ERR);
    CHECK(is_untouched(0, BUFFER_SIZE));
    reconnect();
}

static void reregister(end_t *end, struct ibv_pd *pd, int access)
{
    CHECK_EQUAL(ibv_dereg_mr(end->mr), 0);
    end->mr = ibv_reg_mr(pd, end->buffer, BUFFER_SIZE, access);
    CHECK(end->mr != NULL);
}

TEST(remote_range)
{
    struct ibv_send_wr *wr;

    connect_ends("");
    wr = request(&a, IBV_WR_RDMA_WRITE, BUFFER_SIZE - 8, 8);
    ++wr->wr.rdma.remote_addr;
    expect_remote_refusal(wr);
    wr = request(&a, IBV_WR_RDMA_WRITE, 0, 8);
    --wr->wr.rdma.remote_addr;
    expect_remote_refusal(wr);
}

TEST(remote_rights)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        int right;
    } needs[] = {{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
                 {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
                 {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC}};

    connect_ends("");
    for (unsigned i = 0; i < ARRAY_SIZE(needs); ++i) {
        reregister(&b, b.pd, FULL_ACCESS & ~needs[i].right);
        b.attr.qp_access_flags = FULL_ACCESS & ~needs[i].right;
        expect_remote_refusal(request(&a, needs[i].opcode, 0, 8));

        /* Now the region allows it, and the QP does not. */
        reregister(&b, b.pd, FULL_ACCESS);
        b.attr.qp_access_flags = FULL_ACCESS;
        expect_remote_refusal(request(&a, needs[i].opcode, 0, 8));
    }
}

TEST(protection_domains)
{
    connect_ends("");
    reregister(&b, ibv_alloc_pd(b.context), FULL_ACCESS);
    expect_remote_refusal(request(&a, IBV_WR_RDMA_WRITE, 0, 8));

    post_receive(&b, 0, 64);
    post(&a, IBV_WR_SEND, 0, 64);
    EXPECT_STATUS(&a, REM_OP_ERR);
    EXPECT_STATUS(&b, LOC_PROT_ERR);

    reconnect();
    post(&b, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&b, LOC_PROT_ERR);
}

TEST(local_rights)
{
    connect_ends("");
    reregister(&a, a.pd, 0);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
    post(&a, IBV_WR_RDMA_READ, 0, 8);
    EXPECT_STATUS(&a, LOC_PROT_ERR);
}

TEST(stale_keys)
{
    struct ibv_send_wr *wr;

    connect_ends("");
    wr = request(&a, IBV_WR_RDMA_WRITE, 0, 8);
    for (unsigned i = 0; i < 1000; ++i) {
        reregister(&b, b.pd, FULL_ACCESS);
        CHECK(b.mr->rkey != wr->wr.rdma.rkey);
    }
    expect_remote_refusal(wr);

    set("reuse_keys=1");
    wr = request(&a, IBV_WR_RDMA_WRITE, 0, 8);
    reregister(&b, b.pd, FULL_ACCESS);
    post_request(&a, wr);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(has_arrived(0, 8));
}

static int registration_error(void *address, size_t length, int access)
{
    return ibv_reg_mr(a.pd, address, length, access) ? 0 : errno;
}

TEST(page_protection)
{
    static const size_t sizes[] = {BUFFER_SIZE * 2, 64 << 20};

    open_end(&a);
    for (unsigned i = 0; i < ARRAY_SIZE(sizes); ++i) {
        char *memory = map_memory(sizes[i], PROT_READ);

        CHECK_EQUAL(
                registration_error(memory, sizes[i], IBV_ACCESS_REMOTE_READ),
                0);
        CHECK_EQUAL(
                registration_error(memory, sizes[i], IBV_ACCESS_LOCAL_WRITE),
                EFAULT);
        CHECK_EQUAL(mprotect(memory + sizes[i] - BUFFER_SIZE, BUFFER_SIZE,
                             PROT_NONE),
                    0);
        CHECK_EQUAL(registration_error(memory, sizes[i], 0), EFAULT);
    }
    CHECK_EQUAL(counter("live_mrs"), 3);
}

TEST(registration_arguments)
{
    open_end(&a);
    set("max_mr=4K");
    CHECK_EQUAL(registration_error(a.buffer, 4096, 0), 0);
    CHECK_EQUAL(registration_error(a.buffer, 4097, 0), EINVAL);
    CHECK_EQUAL(registration_error(a.buffer, 0, 0), EINVAL);
    CHECK_EQUAL(registration_error(a.buffer, 8, IBV_ACCESS_REMOTE_WRITE),
                EINVAL);
    CHECK(!ibv_reg_mr_iova2(a.pd, a.buffer, 8, 1, 0) && (errno == EINVAL));
}

TEST(iova)
{
    struct ibv_send_wr *wr;

    connect_ends("");
    b.mr = ibv_reg_mr_iova2(b.pd, b.buffer, BUFFER_SIZE, 1ul << 60,
                            FULL_ACCESS);
    expect_remote_refusal(request(&a, IBV_WR_RDMA_WRITE, 5, 8));
    wr                      = request(&a, IBV_WR_RDMA_WRITE, 5, 8);
    wr->wr.rdma.remote_addr = (1ul << 60) + 5;
    post_request(&a, wr);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(has_arrived(5, 8));
}

TEST(memlock)
{
    struct rlimit limit;
    struct ibv_mr *mr;

    open_end(&a);
    set("memlock=1");
    CHECK_EQUAL(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
    limit.rlim_cur = counter("queue_bytes") + BUFFER_SIZE + getpagesize();
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0) {
        skip("the hard limit on locked memory is too low");
    }

    CHECK_EQUAL(registration_error(a.buffer + getpagesize() - 1, 2, 0), ENOMEM);
    mr = ibv_reg_mr(a.pd, a.buffer, 1, 0);
    CHECK(mr != NULL);
    CHECK((ibv_create_cq(a.context, 1, NULL, NULL, 0) == NULL) &&
          (errno == ENOMEM));
    CHECK_EQUAL(ibv_dereg_mr(mr), 0);
    CHECK(ibv_create_cq(a.context, 1, NULL, NULL, 0) != NULL);
}

TEST(pinned_pages_ignore_protection)
{
    connect_ends("");
    CHECK_EQUAL(mprotect(a.buffer, BUFFER_SIZE, PROT_NONE), 0);
    CHECK_EQUAL(mprotect(b.buffer, BUFFER_SIZE, PROT_READ), 0);
    post(&a, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(has_arrived(0, BUFFER_SIZE));
}

TEST(memory_unmapped)
{
    connect_ends("");
    CHECK_EQUAL(munmap(a.buffer, BUFFER_SIZE), 0);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, LOC_PROT_ERR);
    EXPECT_VIOLATION("memory-unmapped");
}

TEST(dmabuf)
{
    size_t offset = getpagesize() + 100;
    int fd        = memfd_create("dmabuf", 0);
    uint8_t bytes[64];

    /* The address is that of memory which the process cannot touch. */
    connect_ends("");
    CHECK_EQUAL(ftruncate(fd, offset + 64), 0);
    b.buffer = (uint8_t *)map_memory(BUFFER_SIZE, PROT_NONE) + 100;
    b.mr     = ibv_reg_dmabuf_mr(b.pd, offset, 64, (uintptr_t)b.buffer, fd,
                                 FULL_ACCESS);
    CHECK(b.mr != NULL);

    post(&a, IBV_WR_RDMA_WRITE, 0, 64);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(pread(fd, bytes, 64, offset), 64);
    CHECK(!memcmp(bytes, a.buffer, 64));

    CHECK(!ibv_reg_dmabuf_mr(b.pd, offset, 65, 100, fd, 0) &&
          (errno == EINVAL));
    CHECK(!ibv_reg_dmabuf_mr(b.pd, offset, 64, 101, fd, 0) &&
          (errno == EINVAL));
    CHECK(!ibv_reg_dmabuf_mr(b.pd, 0, 64, 0, -1, 0) && (errno == EBADF));

    /* The region keeps the buffer. */
    close(fd);
    memset(a.buffer, 0, 64);
    post(&b, IBV_WR_RDMA_WRITE, 0, 64);
    EXPECT_STATUS(&b, SUCCESS);
    CHECK(!memcmp(bytes, a.buffer, 64));
    CHECK_EQUAL(ibv_dereg_mr(b.mr), 0);

    set("dmabuf=0");
    CHECK(!ibv_reg_dmabuf_mr(b.pd, 0, 64, 0, -1, 0) && (errno == EOPNOTSUPP));
}

static int prefetch(const end_t *end)
{
    struct ibv_sge sge = {(uintptr_t)end->buffer, BUFFER_SIZE, end->mr->lkey};

    return ibv_advise_mr(end->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                         IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1);
}

TEST(on_demand_paging)
{
    connect_ends("");
    CHECK_EQUAL(mprotect(b.buffer, BUFFER_SIZE, PROT_READ), 0);
    reregister(&b, b.pd, FULL_ACCESS | IBV_ACCESS_ON_DEMAND);
    CHECK_EQUAL(counter("registered_bytes@1"), 0);
    CHECK_EQUAL(prefetch(&b), EFAULT);
    expect_remote_refusal(request(&a, IBV_WR_RDMA_WRITE, 0, 8));

    CHECK_EQUAL(mprotect(b.buffer, BUFFER_SIZE, PROT_READ | PROT_WRITE), 0);
    CHECK_EQUAL(prefetch(&a), EINVAL);
    CHECK_EQUAL(prefetch(&b), 0);
    CHECK_EQUAL(counter("prefetched_bytes"), BUFFER_SIZE);

    /* One region for the whole address space. */
    a.mr = ibv_reg_mr(a.pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND);
    CHECK(a.mr != NULL);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(has_arrived(0, 8));

    set("odp=0");
    CHECK_EQUAL(registration_error(a.buffer, 8, IBV_ACCESS_ON_DEMAND),
                EOPNOTSUPP);
}
