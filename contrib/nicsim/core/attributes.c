/* SPDX-License-Identifier: BSD-3-Clause */

/* The arguments of a call in the ioctl() ABI. */

#include "uverbs.h"

#include <string.h>

static struct ib_uverbs_attr *find(method_call_t *call, uint16_t id)
{
    for (unsigned i = 0; i < call->num_attrs; ++i) {
        if (call->attrs[i].attr_id == id) {
            return &call->attrs[i];
        }
    }
    die("method 0x%x of object 0x%x came without attribute 0x%x",
        call->method_id, call->object_id, id);
}

uint64_t attr_value(method_call_t *call, uint16_t id)
{
    const struct ib_uverbs_attr *attr = find(call, id);
    uint32_t narrow;

    memcpy(&narrow, &attr->data, sizeof(narrow));
    return (attr->len == sizeof(narrow)) ? narrow : attr->data;
}

/* An input of eight bytes or fewer takes the place of its address. */
const void *attr_input(method_call_t *call, uint16_t id, size_t *size_p)
{
    const struct ib_uverbs_attr *attr = find(call, id);

    *size_p = attr->len;
    return (attr->len <= sizeof(attr->data)) ? &attr->data :
                                               POINTER(attr->data);
}

void *attr_output(method_call_t *call, uint16_t id, size_t *size_p)
{
    struct ib_uverbs_attr *attr = find(call, id);

    *size_p = attr->len;
    attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
    return memset(POINTER(attr->data), 0, attr->len);
}

void attr_set_value(method_call_t *call, uint16_t id, uint64_t value)
{
    size_t size;
    void *output = attr_output(call, id, &size);

    if (size == sizeof(uint32_t)) {
        *(uint32_t *)output = value;
    } else {
        *(uint64_t *)output = value;
    }
}

void attr_set_handle(method_call_t *call, uint16_t id, uint32_t handle)
{
    find(call, id)->data = handle;
}
