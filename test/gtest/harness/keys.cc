/* SPDX-License-Identifier: BSD-3-Clause */

#include "keys.h"
#include "operation.h"
#include "uct_v2.h"

#include <utility>

void check_write_refused(entity &sender, buffer &remote, remote_memory place)
{
    endpoint &ep  = connect(sender, remote.owner);
    buffer &local = sender.alloc(8);
    bytes before  = remote.read(0, remote.length);

    if (ep.partner != nullptr) {
        ep.partner->may_fail = true;
    }
    local.write(0, pattern(local.length, 9));
    post(ep, operation(PUT_ZCOPY, local, place));
    CHECK_STATUS(ep.wait_error(), UCS_ERR_CONNECTION_RESET);
    CHECK_BYTES(remote.read(0, remote.length), before);
    close_both_ends(ep);
}

void invalidate(buffer &memory)
{
    completion &comp                 = make<completion>();
    uct_md_mem_dereg_params_t params = {
            UCT_MD_MEM_DEREG_FIELD_MEMH | UCT_MD_MEM_DEREG_FIELD_FLAGS |
                    UCT_MD_MEM_DEREG_FIELD_COMPLETION,
            UCT_MD_MEM_DEREG_FLAG_INVALIDATE,
            std::exchange(memory.memh, nullptr), comp.handle()};

    CHECK_OK(uct_md_mem_dereg_v2(memory.owner.md, &params));
    CHECK_EQ(comp.calls, 1);
    CHECK_OK(comp.status());
}
