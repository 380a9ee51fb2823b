/* SPDX-License-Identifier: BSD-3-Clause */

#include "uverbs.h"
#include "events.h"
#include "faults.h"
#include "memory.h"
#include "port.h"
#include "process.h"
#include "qp.h"
#include "queues.h"

#include <endian.h>
#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_FILES        65536
#define DEVICE_FILE_SIZE (1ul << 32)

/* The descriptors that stand for a context or a completion channel. */
typedef struct {
    pid_t pid; /* 0 for any other descriptor */
    uint32_t index;
    uint64_t serial;
    uint8_t kind, device;
} file_t;

typedef struct {
    uint32_t id;
    int (*run)(const command_t *command);
    size_t in_size, out_size; /* of the core's part, in the first ABI */
    bool is_spared;           /* by faults, as whatever frees an object is */
} handler_t;

static file_t files[MAX_FILES];

static int track_file(int fd, const object_t *object)
{
    if (fd >= MAX_FILES) {
        close(fd);
        return EMFILE;
    }

    files[fd] = (file_t){self->pid, object->index, object->serial, object->kind,
                         object->device};
    return 0;
}

static bool is_tracked(int fd)
{
    return (fd >= 0) && (fd < MAX_FILES) && (files[fd].pid != 0);
}

int uverbs_device(int fd)
{
    return (is_tracked(fd) && (files[fd].kind == KIND_CONTEXT)) ?
                   files[fd].device :
                   NO_DEVICE;
}

int uverbs_finish(object_t *object, int error)
{
    if (error != 0) {
        object_destroy(object);
    }
    return error;
}

int uverbs_destroy(const context_t *context, kind_t kind, uint32_t handle)
{
    static const char *const names[KIND_COUNT] = {[KIND_UAR] = "a UAR",
                                                  [KIND_PD]  = "a PD",
                                                  [KIND_CQ]  = "a CQ",
                                                  [KIND_SRQ] = "an SRQ"};
    object_t *object = object_lookup(kind, handle, context);

    if (object == NULL) {
        return EINVAL;
    } else if (object->users > 0) {
        violation(object, "object-busy", "%s was destroyed before its %u users",
                  names[kind], object->users);
        return EBUSY;
    }

    object_destroy(object);
    return 0;
}

/* Only this ABI lets libibverbs pass optional access flags on. */
static int get_context(context_t *context, method_call_t *call)
{
    command_t command = {.context = context};
    size_t in_size;

    command.driver_in = attr_input(call, UVERBS_ATTR_UHW_IN, &in_size);
    command.driver_out =
            attr_output(call, UVERBS_ATTR_UHW_OUT, &command.driver_out_size);
    attr_set_value(call, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, 1);
    attr_set_value(call, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
                   IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS);
    return model->open_context(context, &command);
}

static int open_async_file(context_t *context, method_call_t *call)
{
    int error =
            context->is_ready ? EINVAL : event_file_open(&context->async_file);

    if (error == 0) {
        context->is_ready      = true;
        context->events.cookie = PORT_NUMBER;
        attr_set_handle(call, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
                        context->async_file.user_fd);
    }
    return error;
}

/* The extended reply begins with the plain one. */
static int query_device(const command_t *command)
{
    const config_t *config = CONFIG(command->context);
    uint64_t guid = htobe64(port_guid(command->context->object.device));
    struct ib_uverbs_ex_query_device_resp attr = {
            .base = {.node_guid      = guid,
                     .sys_image_guid = guid,
                     .vendor_part_id = model->pci_device,
                     .max_mr_size    = config->max_mr,
                     .page_size_cap  = ~0xffful,
                     .max_qp         = config->max_qp,
                     .max_sge        = config->sge,
                     .max_sge_rd     = config->sge,
                     .max_cq         = ARRAY_SIZE(fabric->cqs),
                     .max_mr         = ARRAY_SIZE(fabric->mrs),
                     .max_pd         = ARRAY_SIZE(fabric->pds),
                     .max_ah         = ARRAY_SIZE(fabric->ahs),
                     .max_pkeys      = MAX_LIST_LENGTH,
                     .phys_port_cnt  = 1}};

    model->query_device(config, &attr);
    if (config->vendor == VENDOR_OTHER) {
        attr.base.vendor_id = OTHER_VENDOR;
    }

    attr.response_length = MIN(command->out_size, sizeof(attr));
    memcpy(command->out, &attr, attr.response_length);
    if (model->amend_device != NULL) {
        model->amend_device(command);
    }
    return 0;
}

static int query_port(const command_t *command)
{
    const struct ib_uverbs_query_port *in = command->in;

    if (in->port_num != PORT_NUMBER) {
        return EINVAL;
    }

    port_query(command->context->object.device, command->out);
    if (model->amend_port != NULL) {
        model->amend_port(command->out);
    }
    return 0;
}

static int alloc_pd(const command_t *command)
{
    struct ib_uverbs_alloc_pd_resp *out = command->out;
    object_t *pd = object_create(KIND_PD, command->context);

    if (pd == NULL) {
        return ENOMEM;
    }

    out->pd_handle = pd->index;
    return uverbs_finish(pd, model->alloc_pd(pd, command));
}

static int dealloc_pd(const command_t *command)
{
    const struct ib_uverbs_dealloc_pd *in = command->in;

    return uverbs_destroy(command->context, KIND_PD, in->pd_handle);
}

static int create_comp_channel(const command_t *command)
{
    struct ib_uverbs_create_comp_channel_resp *out = command->out;
    channel_t *channel = object_create(KIND_CHANNEL, command->context);
    int error;

    if (channel == NULL) {
        return ENOMEM;
    }

    error = event_file_open(&channel->file);
    if (error != 0) {
        object_free(&channel->object);
        return error;
    }

    out->fd = channel->file.user_fd;
    return uverbs_finish(&channel->object,
                         track_file(out->fd, &channel->object));
}

#define ID(_name) IB_USER_VERBS_CMD_##_name
#define EX(_name) \
    (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##_name)
#define IN(_name)   sizeof(struct ib_uverbs_##_name)
#define OUT(_name)  sizeof(struct ib_uverbs_##_name##_resp)
#define BOTH(_name) IN(_name), OUT(_name)

static const handler_t handlers[] = {

        {ID(QUERY_DEVICE), query_device, BOTH(query_device), false},
        {EX(QUERY_DEVICE), query_device, 0, 0, false},
        {ID(QUERY_PORT), query_port, BOTH(query_port), false},
        {ID(ALLOC_PD), alloc_pd, BOTH(alloc_pd), false},
        {ID(DEALLOC_PD), dealloc_pd, IN(dealloc_pd), 0, true},
        {ID(REG_MR), command_reg_mr, BOTH(reg_mr), false},
        {ID(DEREG_MR), command_dereg_mr, IN(dereg_mr), 0, true},
        {ID(CREATE_AH), command_create_ah, BOTH(create_ah), false},
        {ID(DESTROY_AH), command_destroy_ah, IN(destroy_ah), 0, true},
        {ID(CREATE_COMP_CHANNEL), create_comp_channel,
         BOTH(create_comp_channel), false},
        {ID(CREATE_CQ), command_create_cq, BOTH(create_cq), false},
        {EX(CREATE_CQ), command_create_cq_ex, 0, 0, false},
        {ID(DESTROY_CQ), command_destroy_cq, BOTH(destroy_cq), true},
        {ID(CREATE_SRQ), command_create_srq, BOTH(create_srq), false},
        {ID(CREATE_XSRQ), command_create_xsrq, IN(create_xsrq), OUT(create_srq),
         false},
        {ID(QUERY_SRQ), command_query_srq, BOTH(query_srq), false},
        {ID(DESTROY_SRQ), command_destroy_srq, BOTH(destroy_srq), true},
        {ID(CREATE_QP), command_create_qp, BOTH(create_qp), false},
        {EX(CREATE_QP), command_create_qp_ex, 0, 0, false},
        {ID(MODIFY_QP), command_modify_qp, IN(modify_qp), 0, false},
        {EX(MODIFY_QP), command_modify_qp, 0, 0, false},
        {ID(QUERY_QP), command_query_qp, BOTH(query_qp), false},
        {ID(DESTROY_QP), command_destroy_qp, BOTH(destroy_qp), true},
        {0}};

static const method_t core_methods[] = {
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, get_context, false},
        {UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC,
         open_async_file, false},
        {UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, method_reg_dmabuf_mr,
         false},
        {UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, method_advise_mr, false},
        {0}};

static void unpack(command_t *command, const handler_t *handler,
                   const struct ib_uverbs_cmd_hdr *header)
{
    const struct ib_uverbs_ex_cmd_hdr *extension = (const void *)(header + 1);
    size_t in_size                               = handler->in_size;

    if (header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
        in_size                  = header->in_words * 8;
        command->in              = extension + 1;
        command->out_size        = header->out_words * 8;
        command->driver_out_size = extension->provider_out_words * 8;
    } else {
        command->in              = header + 1;
        command->out_size        = handler->out_size;
        command->driver_out_size = (header->out_words * 4) - handler->out_size;
    }

    command->driver_in = (const char *)command->in + in_size;
    if (command->out_size > 0) {
        /* In both forms its address comes right after the header. */
        command->out        = POINTER(extension->response);
        command->driver_out = (char *)command->out + command->out_size;
        memset(command->out, 0, command->out_size + command->driver_out_size);
    }
}

/* A dead device still lets its QPs be put out of service. */
static bool stops_qp(const handler_t *handler, const command_t *command)
{
    const struct ib_uverbs_modify_qp *in = command->in;

    return (handler->run == command_modify_qp) &&
           (in->attr_mask & IBV_QP_STATE) &&
           ((in->qp_state == IBV_QPS_ERR) || (in->qp_state == IBV_QPS_RESET));
}

static int admit(context_t *context, bool is_spared, bool needs_device)
{
    ++COUNTERS(context)->control_calls;
    if (is_spared) {
        return 0;
    } else if (needs_device && CONFIG(context)->fatal) {
        return EIO;
    }
    return faults_fail_call(context) ? ENOMEM : 0;
}

int uverbs_write(int fd, const void *buffer)
{
    const struct ib_uverbs_cmd_hdr *header = buffer;
    const handler_t *handler               = handlers;
    command_t command = {.context = &fabric->contexts[files[fd].index]};
    unsigned delay    = 0;
    int error;

    while ((handler->run != NULL) && (handler->id != header->command)) {
        ++handler;
    }

    if (files[fd].pid != getpid()) {
        return EACCES; /* as the kernel tells a child */
    } else if (handler->run == NULL) {
        return EOPNOTSUPP;
    }

    fabric_lock();
    unpack(&command, handler, header);
    error = admit(command.context, handler->is_spared,
                  !stops_qp(handler, &command));
    if (error == 0) {
        error = handler->run(&command);
    }
    if (handler->run == command_create_qp) {
        delay = CONFIG(command.context)->qp_delay;
    }
    fabric_unlock();

    if (delay > 0) {
        usleep(1000 * delay);
    }
    return error;
}

static const method_t *
find_method(const method_t *method, const method_call_t *call)
{
    for (; method->run != NULL; ++method) {
        if ((method->object_id == call->object_id) &&
            (method->method_id == call->method_id)) {
            return method;
        }
    }
    return NULL;
}

int uverbs_ioctl(int fd, unsigned long request, void *argument)
{
    context_t *context = &fabric->contexts[files[fd].index];
    const method_t *method;
    int error;

    if (request != RDMA_VERBS_IOCTL) {
        return ENOTTY;
    }

    method = find_method(core_methods, argument);
    if (method == NULL) {
        method = find_method(model->methods, argument);
    }

    if (files[fd].pid != getpid()) {
        return EACCES;
    } else if (method == NULL) {
        return EPROTONOSUPPORT; /* libibverbs then tries write() */
    }

    fabric_lock();
    error = admit(context, method->is_spared, true);
    if (error == 0) {
        error = method->run(context, argument);
    }
    fabric_unlock();
    return error;
}

static int open_context(unsigned device, int *fd_p)
{
    context_t *context =
            object_create(KIND_CONTEXT, &(context_t){.object.device = device});

    if (context == NULL) {
        return ENOMEM;
    }

    *fd_p = context->fd = memfd_create("nicsim-uverbs", MFD_CLOEXEC);
    if (context->fd < 0) {
        return uverbs_finish(&context->object, errno);
    } else if (ftruncate(context->fd, DEVICE_FILE_SIZE) != 0) {
        close(context->fd);
        return uverbs_finish(&context->object, ENOMEM);
    }
    return uverbs_finish(&context->object,
                         track_file(context->fd, &context->object));
}

int uverbs_open(unsigned device, int *fd_p)
{
    int error;

    fabric_lock();
    error = process_attach();
    if (error == 0) {
        error = open_context(device, fd_p);
    }
    fabric_unlock();
    return error;
}

void uverbs_close(int fd)
{
    object_t *object;

    if (!is_tracked(fd)) {
        return;
    }

    if (files[fd].pid != getpid()) {
        /* A child of vfork shares the table, and `self`, with its parent. */
        if ((self == NULL) || (self->pid == getpid())) {
            files[fd].pid = 0;
        }
        return;
    }

    fabric_lock();
    files[fd].pid = 0;
    object        = object_find(files[fd].kind, files[fd].index);
    if ((object != NULL) && (object->serial == files[fd].serial)) {
        if (object->kind == KIND_CONTEXT) {
            context_destroy((context_t *)object);
        } else if (object->users == 0) {
            object_destroy(object);
        }
    }
    fabric_unlock();
}
