/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/gid.h"
#include "device/error.h"

int uct_monarch_gid_is_global(const union ibv_gid *gid)
{
    return uct_monarch_gid_is_ipv4(gid) ?
                   !uct_monarch_ipv4_is_link_local(gid->raw + 12) :
                   !uct_monarch_gid_is_link_local(gid->raw);
}

/* Lower is better: global before link-local, then RoCE v2 before v1. */
static int uct_monarch_gid_rank(const struct ibv_gid_entry *entry)
{
    if (entry->gid_type == IBV_GID_TYPE_IB) {
        return 0;
    }

    return (2 * !uct_monarch_gid_is_global(&entry->gid)) +
           (entry->gid_type != IBV_GID_TYPE_ROCE_V2);
}

static int uct_monarch_gid_compare(const void *left, const void *right)
{
    const struct ibv_gid_entry *a = left, *b = right;
    int order = uct_monarch_gid_rank(a) - uct_monarch_gid_rank(b);

    return (order != 0) ? order : ((int)a->gid_index - (int)b->gid_index);
}

ucs_status_t uct_monarch_gid_table_read(uct_monarch_gid_table_t *table,
                                        uct_monarch_device_t *device,
                                        unsigned port_num, unsigned length)
{
    struct ibv_gid_entry *entry;
    unsigned index;

    table->count = 0;
    table->entries =
            ucs_calloc(length + 1, sizeof(*table->entries), "monarch_gids");
    if (table->entries == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    /* An entry that is empty, or another namespace's, fails in several ways. */
    for (index = 0; index < length; ++index) {
        entry = &table->entries[table->count];
        errno = 0;
        if (!ibv_query_gid_ex(device->context, port_num, index, entry, 0)) {
            table->count += (entry->gid.global.interface_id != 0);
        } else if (uct_monarch_errno_is_shortage(errno)) {
            uct_monarch_gid_table_free(table);
            *table = (uct_monarch_gid_table_t){0};
            return uct_monarch_errno_status(errno);
        }
    }

    qsort(table->entries, table->count, sizeof(*table->entries),
          uct_monarch_gid_compare);
    return UCS_OK;
}

void uct_monarch_gid_table_free(uct_monarch_gid_table_t *table)
{
    ucs_free(table->entries);
}

const char *uct_monarch_gid_type_name(const struct ibv_gid_entry *entry)
{
    static const char *const types[] = {[IBV_GID_TYPE_IB]      = "InfiniBand",
                                        [IBV_GID_TYPE_ROCE_V1] = "RoCE v1",
                                        [IBV_GID_TYPE_ROCE_V2] = "RoCE v2"};

    return types[entry->gid_type];
}

static ucs_status_t
uct_monarch_gid_table_refuse(const uct_monarch_gid_table_t *table,
                             const char *port_name, size_t index)
{
    const struct ibv_gid_entry *entry;
    char text[INET6_ADDRSTRLEN];
    UCS_STRING_BUFFER_ONSTACK(strb, 640);

    ucs_carray_for_each(entry, table->entries, table->count)
    {
        ucs_string_buffer_appendf(&strb, "%u (%s, %s), ", entry->gid_index,
                                  uct_monarch_gid_str(entry->gid.raw, text),
                                  uct_monarch_gid_type_name(entry));
    }

    return uct_monarch_bad_setting(
            "GID_INDEX", "=%zu is not a GID of %s; usable are %sauto", index,
            port_name, ucs_string_buffer_cstr(&strb));
}

ucs_status_t uct_monarch_gid_table_choose(const uct_monarch_gid_table_t *table,
                                          const char *port_name, size_t index,
                                          uct_monarch_address_t *address)
{
    const struct ibv_gid_entry *entry;

    if (table->count == 0) {
        ucs_error("%s has no GID; bring its network interface up and give it "
                  "an IP address",
                  port_name);
        return UCS_ERR_NO_DEVICE;
    }

    ucs_carray_for_each(entry, table->entries, table->count)
    {
        if ((index != UCS_ULUNITS_AUTO) && (index != entry->gid_index)) {
            continue;
        }

        if (entry->gid_type == IBV_GID_TYPE_IB) {
            memcpy(address->gid, entry->gid.raw, sizeof(address->gid));
            return UCS_OK;
        }

        uct_monarch_address_add_gid(address, &entry->gid,
                                    entry->gid_type == IBV_GID_TYPE_ROCE_V2);
    }

    return (address->flags & UCT_MONARCH_ADDRESS_ROCE) ?
                   UCS_OK :
                   uct_monarch_gid_table_refuse(table, port_name, index);
}

int uct_monarch_gid_is_source(const struct ibv_gid_entry *entry,
                              const uct_monarch_route_t *route)
{
    return (entry->gid_type == route->type) &&
           !memcmp(&entry->gid, &route->source, sizeof(entry->gid));
}

const struct ibv_gid_entry *
uct_monarch_gid_table_find(const uct_monarch_gid_table_t *table,
                           const uct_monarch_route_t *route)
{
    const struct ibv_gid_entry *entry;

    ucs_carray_for_each(entry, table->entries, table->count)
    {
        if (uct_monarch_gid_is_source(entry, route)) {
            return entry;
        }
    }

    return NULL;
}
