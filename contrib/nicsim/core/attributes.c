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

void *attr_buffer(method_call_t *call, uint16_t id, size_t *size_p)
{
    const struct ib_uverbs_attr *attr = find(call, id);

    *size_p = attr->len;
    return POINTER(attr->data);
}

void attr_set_value(method_call_t *call, uint16_t id, uint64_t value)
{
    struct ib_uverbs_attr *attr = find(call, id);

    if (attr->len == sizeof(uint32_t)) {
        *(uint32_t *)POINTER(attr->data) = value;
    } else {
        *(uint64_t *)POINTER(attr->data) = value;
    }
    attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

void attr_set_handle(method_call_t *call, uint16_t id, const object_t *object)
{
    find(call, id)->data = object->index;
}
