/* SPDX-License-Identifier: BSD-3-Clause */

#include "hooks.h"
#include "engine.h"
#include "faults.h"
#include "port.h"
#include "process.h"
#include "qp.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define COUNTER_NAME(_name) #_name,
const char *const counter_names[] = {FOR_EACH_COUNTER(COUNTER_NAME) NULL};

static void enter(void)
{
    if (!fabric_open()) {
        exit(EXIT_FAILURE);
    }
    fabric_lock();
}

int nicsim_step(void)
{
    unsigned work;

    enter();
    work = engine_step();
    fabric_unlock();
    return work;
}

void nicsim_resume(void)
{
    enter();
    engine_resume();
    fabric_unlock();
}

static void count_posted_receives(void)
{
    static const kind_t kinds[] = {KIND_QP, KIND_SRQ};

    for (unsigned device = 0; device < MAX_DEVICES; ++device) {
        fabric->counters[device].posted_receives = 0;
    }

    for_each_process(process)
    {
        for (unsigned i = 0; i < ARRAY_SIZE(kinds); ++i) {
            for_each_object(object_t, object, kinds[i], process)
            {
                fabric->counters[object->device].posted_receives +=
                        model->posted_receives(object);
            }
        }
    }
}

static int64_t read_counter(unsigned index, const char *suffix)
{
    unsigned long first = 0, last = fabric->options.all.devices - 1;
    int64_t sum = 0;
    char *end;

    if (*suffix == '@') {
        first = strtoul(suffix + 1, &end, 10);
        if ((end == suffix + 1) || (*end != '\0') || (first > last)) {
            return -1;
        }
        last = first;
    }

    process_reap();
    if (self != NULL) {
        model->read_doorbells();
    }
    if (index * sizeof(sum) == offsetof(counters_t, posted_receives)) {
        count_posted_receives();
    }

    for (unsigned long device = first; device <= last; ++device) {
        sum += ((const int64_t *)&fabric->counters[device])[index];
    }
    return sum;
}

int64_t nicsim_counter(const char *name)
{
    size_t length = strcspn(name, "@");
    int64_t value = -1;

    enter();
    for (unsigned i = 0; counter_names[i] != NULL; ++i) {
        if ((strlen(counter_names[i]) == length) &&
            !strncmp(counter_names[i], name, length)) {
            value = read_counter(i, name + length);
        }
    }
    fabric_unlock();
    return value;
}

int nicsim_take_violation(nicsim_violation_t *taken)
{
    uint32_t kept;

    enter();
    kept = MIN(fabric->violation_count, MAX_VIOLATIONS);
    if (kept > 0) {
        *taken = fabric->violations[0];
        memmove(fabric->violations, fabric->violations + 1,
                (kept - 1) * sizeof(*taken));
        fabric->violations[kept - 1] =
                (nicsim_violation_t){"more", "too many violations to keep"};
        --fabric->violation_count;
    }
    fabric_unlock();
    return kept > 0;
}

/* Without a flow label, the kernel makes one from the two QP numbers. */
static uint32_t udp_port(const qp_t *qp)
{
    const address_t *dest = &qp->attr.dest;
    uint64_t label        = (uint64_t)qp->qpn * qp->attr.dest_qp_num;
    union ibv_gid gid;

    if (!dest->is_global ||
        !gid_is_v2(port_gid(qp->object.device, dest->sgid_index, &gid))) {
        return 0;
    }

    label ^= label >> 20;
    label ^= label >> 40;
    return ibv_flow_label_to_udp_sport(
            dest->flow_label ? dest->flow_label : (label & FLOW_LABEL_MASK));
}

static void describe_qp(const object_t *object, void *output)
{
    const qp_t *qp                         = (const qp_t *)object;
    const struct ib_uverbs_modify_qp *attr = &qp->attr;
    nicsim_qp_info_t *info                 = output;

    *info = (nicsim_qp_info_t){.device       = object->device,
                               .qpn          = qp->qpn,
                               .type         = qp->type,
                               .state        = qp->state,
                               .send_cqn     = qp->send_cq,
                               .recv_cqn     = qp->recv_cq,
                               .srqn         = qp->srq,
                               .max_send_wr  = qp->cap.max_send_wr,
                               .max_send_sge = qp->cap.max_send_sge,
                               .max_recv_sge = qp->cap.max_recv_sge,
                               .max_inline   = qp->cap.max_inline_data,
                               .sq_size      = qp->sq_size,
                               .rq_size      = qp->rq_size,
                               .posted_receives =
                                       model->posted_receives(object),
                               .bytes              = qp->bytes,
                               .access             = attr->qp_access_flags,
                               .qkey               = attr->qkey,
                               .dest_qpn           = attr->dest_qp_num,
                               .sq_psn             = attr->sq_psn,
                               .rq_psn             = attr->rq_psn,
                               .timeout            = attr->timeout,
                               .retry_count        = attr->retry_cnt,
                               .rnr_retry          = attr->rnr_retry,
                               .min_rnr_timer      = attr->min_rnr_timer,
                               .max_rd_atomic      = attr->max_rd_atomic,
                               .max_dest_rd_atomic = attr->max_dest_rd_atomic,
                               .mtu                = qp_mtu(qp),
                               .pkey_index         = attr->pkey_index,
                               .sl                 = attr->dest.sl,
                               .dlid               = attr->dest.dlid,
                               .path_bits          = attr->dest.src_path_bits,
                               .is_global          = attr->dest.is_global,
                               .sgid_index         = attr->dest.sgid_index,
                               .traffic_class      = attr->dest.traffic_class,
                               .hop_limit          = attr->dest.hop_limit,
                               .flow_label         = attr->dest.flow_label,
                               .udp_port           = udp_port(qp),
                               .lag_port           = qp->lag_port,
                               .ece                = qp->ece,
                               .is_ooo             = qp->is_ooo};
    memcpy(info->dgid, attr->dest.dgid, sizeof(info->dgid));
}

static void describe_cq(const object_t *object, void *output)
{
    const cq_t *cq = (const cq_t *)object;

    *(nicsim_cq_info_t *)output =
            (nicsim_cq_info_t){.device      = object->device,
                               .cqn         = object->index,
                               .size        = cq->size,
                               .cqe_size    = cq->entry_size,
                               .produced    = cq->produced,
                               .has_channel = (cq->channel != 0)};
}

static void describe_srq(const object_t *object, void *output)
{
    const srq_t *srq = (const srq_t *)object;

    *(nicsim_srq_info_t *)output = (nicsim_srq_info_t){
            .device          = object->device,
            .srqn            = object->index,
            .size            = srq->size,
            .max_sge         = srq->max_sge,
            .posted_receives = model->posted_receives(object)};
}

static size_t list(kind_t kind, void (*describe)(const object_t *, void *),
                   void *output, size_t size, size_t max)
{
    size_t count = 0;

    enter();
    if (self != NULL) {
        for_each_object(object_t, object, kind, self)
        {
            if (count < max) {
                describe(object, (char *)output + (count * size));
            }
            ++count;
        }
    }
    fabric_unlock();
    return count;
}

size_t nicsim_list_qps(nicsim_qp_info_t *info, size_t max)
{
    return list(KIND_QP, describe_qp, info, sizeof(*info), max);
}

size_t nicsim_list_cqs(nicsim_cq_info_t *info, size_t max)
{
    return list(KIND_CQ, describe_cq, info, sizeof(*info), max);
}

size_t nicsim_list_srqs(nicsim_srq_info_t *info, size_t max)
{
    return list(KIND_SRQ, describe_srq, info, sizeof(*info), max);
}

int nicsim_set(const char *text)
{
    options_t options;
    bool is_valid;

    enter();
    options  = fabric->options;
    is_valid = options_parse(&options, text, false);
    if (is_valid) {
        faults_apply(&options);
    }
    fabric_unlock();
    return is_valid ? 0 : -1;
}

void nicsim_reset(void)
{
    enter();
    faults_apply(&fabric->launch_options);
    fabric->random = fabric->options.all.seed;
    fabric_unlock();
}

int nicsim_fail_qp(uint32_t qpn)
{
    qp_t *qp;

    enter();
    process_reap();
    qp = qp_find(qpn);
    if (qp != NULL) {
        ++COUNTERS(qp)->faults;
        qp_fail_with_event(qp, IBV_EVENT_QP_FATAL);
    }
    fabric_unlock();
    return (qp != NULL) ? 0 : -1;
}
