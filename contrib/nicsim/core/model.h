/* SPDX-License-Identifier: BSD-3-Clause */

/* What a device model supplies to the core. */

#ifndef NICSIM_MODEL_H_
#define NICSIM_MODEL_H_

#include "fabric.h"

#include <rdma/rdma_user_ioctl_cmds.h>

/* A control call in the write() ABI. The replies start out as zeroes. */
typedef struct {
    context_t *context;
    const void *in, *driver_in;
    void *out, *driver_out;
    size_t out_size, driver_out_size;
} command_t;

/* A control call in the ioctl() ABI. */
typedef struct ib_uverbs_ioctl_hdr method_call_t;

typedef struct {
    uint16_t object_id, method_id;
    int (*run)(context_t *context, method_call_t *call);
    bool is_spared; /* by faults, as whatever frees an object is */
} method_t;

/*
 * All run under the fabric's lock. Those that return int give 0 or an errno
 * value; after a failure the core destroys the object.
 */
typedef struct {
    const char *name; /* devices are NAME_0, NAME_1... */
    uint16_t pci_vendor, pci_device;
    unsigned abi_version;
    const char *node_type;    /* as sysfs has it */
    const char *const *lacks; /* options of other models; ends with NULL */
    uint8_t reliable_type;    /* of QP; the other one is UD */
    unsigned spare_cqes;      /* entries that a CQ has beyond its stated size */
    const method_t *methods;  /* ends with a zeroed one */

    int (*open_context)(context_t *context, const command_t *command);
    void (*query_device)(const config_t *config,
                         struct ib_uverbs_ex_query_device_resp *attr);
    int (*alloc_pd)(object_t *pd, const command_t *command);
    int (*create_ah)(ah_t *ah, const address_t *address,
                     const command_t *command);
    int (*create_cq)(cq_t *cq, const command_t *command);
    int (*create_srq)(srq_t *srq, const command_t *command);
    int (*create_qp)(qp_t *qp, const command_t *command);

    /* Before the owner modifies or destroys a QP. */
    void (*settle_qp)(qp_t *qp);
    void (*reset_qp)(qp_t *qp);
    /* In any process. */
    void (*release)(object_t *object);

    /* Take note of this process's doorbells, and wake their QPs. */
    void (*read_doorbells)(void);
    /* Do what an awake QP can do now, and add it to *work_p. True if it is
       left waiting for something. */
    bool (*run_qp)(qp_t *qp, unsigned *work_p);
    /* Do this process's work that belongs to no QP, and return how much. */
    unsigned (*run_rest)(void);
    /* Of a QP or an SRQ. */
    uint32_t (*posted_receives)(const object_t *object);

    /* The rest may be NULL. The first two amend the core's reply. */
    void (*amend_device)(const command_t *command);
    void (*amend_port)(struct ib_uverbs_query_port_resp *attr);
    int (*create_mr)(mr_t *mr);
    /* Before a QP takes a valid change of its attributes. */
    int (*modify_qp)(qp_t *qp, uint32_t state, const command_t *command);
    /* In any process. */
    void (*fail_qp)(qp_t *qp);
    /* Look for what no doorbell announces. True while one seems overdue. */
    bool (*sweep)(void);
    /* In a new process, which may have inherited the state of its parent. */
    void (*attach)(void);
    /* After ibv_req_notify_cq, whose doorbell the next poll may overwrite. */
    void (*read_arm_requests)(void);
} model_t;

extern const model_t *model;
extern const model_t mlx5_model, efa_model;

const model_t *model_find(const char *name);

/* The model's own state in an object. */
#define DEFINE_MODEL_STATE(_function, _state_type, _object_type) \
    static inline _state_type *_function(const _object_type *object) \
    { \
        _Static_assert(sizeof(_state_type) <= sizeof(object->model), \
                       "no room for " #_state_type); \
        return (_state_type *)object->model; \
    }

#endif
