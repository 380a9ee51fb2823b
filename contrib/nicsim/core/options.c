/* SPDX-License-Identifier: BSD-3-Clause */

#include "options.h"
#include "model.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FABRIC_WIDE = 1 << 0, /* has no @N form */
    AT_LAUNCH   = 1 << 1,
    COUNTDOWN   = 1 << 2, /* without @N, all devices count together */
    LIST        = 1 << 3,
    LITERAL     = 1 << 4, /* a choice stands for its number, not its place */
    NUMBERED    = 1 << 5  /* a choice may be given by its place */
};

typedef struct {
    const char *name;
    size_t offset;
    const char *initial;
    const char *choices; /* NULL for a number from min to max */
    uint64_t min, max;
    unsigned flags;
} option_t;

#define FIELD(_name) #_name, offsetof(config_t, _name)
#define CHOICE(_name, _initial, _choices, _flags) \
    { \
        FIELD(_name), _initial, _choices, 0, 0, _flags \
    }
#define NUMBER(_name, _initial, _min, _max, _flags) \
    { \
        FIELD(_name), _initial, NULL, _min, _max, _flags \
    }
#define SWITCH(_name, _initial) CHOICE(_name, _initial, "0|1", 0)

/* In the order of enum ibv_wc_status. */
#define STATUSES \
    "|loc_len|loc_qp_op||loc_prot|wr_flush|mw_bind|bad_resp|loc_access|" \
    "rem_inv_req|rem_access|rem_op|retry_exc|rnr_retry_exc||bad_qp|" \
    "rem_abort|||||general"

static const option_t table[] = {
        NUMBER(devices, "1", 1, MAX_DEVICES, FABRIC_WIDE | AT_LAUNCH),
        CHOICE(step, "1", "0|1", FABRIC_WIDE),
        NUMBER(seed, "1", 0, UINT64_MAX, FABRIC_WIDE),
        CHOICE(memlock, "auto", "0|1|auto", FABRIC_WIDE),
        CHOICE(link, "ib", "ib|roce", 0),
        CHOICE(mtu, "4096", "256|512|1024|2048|4096", LITERAL),
        CHOICE(speed, "200", "10|25|40|50|56|100|200|400", LITERAL),
        NUMBER(subnet, "0", 0, 255, 0),
        NUMBER(lmc, "0", 0, 7, 0),
        NUMBER(pkeys, "0xffff", 0, 0xffff, LIST),
        CHOICE(gids, "ll1+ll2+ip4v1+ip4v2",
               "hole|ll1|ll2|ip4v1|ip4v2|ip6v1|ip6v2", LIST),
        SWITCH(srq, "1"),
        SWITCH(ud, "1"),
        CHOICE(atomics, "1", "0|1|global", 0),
        SWITCH(masked_atomics, "1"),
        SWITCH(bf, "1"),
        {"inline", offsetof(config_t, max_inline), "1024", NULL, 0, 1024, 0},
        NUMBER(sge, "30", 1, 30, 0),
        NUMBER(max_qp, "131070", 0, 131070, 0),
        NUMBER(max_mr, "0xffffffffffffffff", 1, UINT64_MAX, 0),
        CHOICE(atomic_reply, "host", "host|be", 0),
        CHOICE(vendor, "native", "native|other", 0),
        SWITCH(wr_api, "1"),
        SWITCH(watch_threads, "1"),
        SWITCH(dmabuf, "1"),
        SWITCH(odp, "1"),
        SWITCH(devx, "1"),
        SWITCH(tm, "1"),
        CHOICE(ooo, "0", "0|rw|all", 0),
        CHOICE(relaxed, "0", "0|1|only", 0),
        SWITCH(ar_forced, "0"),
        NUMBER(lag, "1", 1, 2, 0),
        NUMBER(ece, "0", 0, UINT32_MAX, 0),
        CHOICE(read_depth, "16", "16|32", LITERAL),
        CHOICE(driver, "native", "native|hfi1|vmw_pvrdma", 0),
        NUMBER(tclass, "0", 0, 255, 0),
#ifdef __x86_64__
        CHOICE(doorbell, "sample", "sample|trap", 0),
#else
        CHOICE(doorbell, "sample", "sample", 0),
#endif
        SWITCH(srq_shuffle, "0"),
        CHOICE(defer_reads, "0", "0|1|hold", 0),
        CHOICE(delay_writes, "0", "0|1|hold", 0),
        CHOICE(late_events, "0", "0|1|hold", 0),
        SWITCH(reuse_qpn, "0"),
        SWITCH(reuse_keys, "0"),
        NUMBER(ud_loss, "0", 0, 100, 0),
        NUMBER(ud_repeat, "0", 0, 100, 0),
        NUMBER(ud_reorder, "0", 0, 100, 0),
        CHOICE(rdma, "write", "none|read|write", 0),
        NUMBER(max_rdma, "1G", 4096, 1 << 30, 0),
        NUMBER(generation, "2", 0, 2, 0),
        SWITCH(notify, "1"),
        NUMBER(tx_batch, "0", 0, 4096, 0),
        NUMBER(reorder, "1", 0, UINT64_MAX, 0),
        NUMBER(stragglers, "0", 0, 100, 0),
        CHOICE(port, "up", "up|down", 0),
        CHOICE(outage, "0", "0|1|long", 0),
        CHOICE(outage_loses, "all", "all|tx|rx|answers", 0),
        NUMBER(outage_after, "0", 0, UINT64_MAX, COUNTDOWN),
        SWITCH(timed_retries, "0"),
        NUMBER(srd_timeout, "500", 1, 3600000, 0),
        NUMBER(ack_window, "8M", 1, 1 << 23, 0),
        CHOICE(old_reads, "answer", "answer|drop", 0),
        CHOICE(error_psn, "exact", "exact|zero|initial|request", 0),
        SWITCH(gids_move, "0"),
        SWITCH(arp, "1"),
        NUMBER(qp_delay, "0", 0, 999, 0),
        CHOICE(hold_call, "none",
               "none|create_ah|create_qp|modify_qp|destroy_qp|query_gid", 0),
        SWITCH(fatal, "0"),
        NUMBER(fail_call, "0", 0, UINT64_MAX, COUNTDOWN),
        NUMBER(fail_wqe, "0", 0, UINT64_MAX, COUNTDOWN),
        NUMBER(skip_wqe, "0", 0, UINT64_MAX, COUNTDOWN),
        CHOICE(fail_status, "retry_exc", STATUSES, NUMBERED),
        {0}};

/* A number, with K, M or G after it if need be. */
static bool parse_number(const char *text, uint64_t *value_p)
{
    static const char units[] = "KMG";
    const char *unit;
    unsigned shift = 0;
    char *end;

    errno    = 0;
    *value_p = strtoull(text, &end, 0);
    if ((*text < '0') || (*text > '9') || (errno != 0)) {
        return false;
    }

    if ((*end != '\0') && ((unit = strchr(units, *end)) != NULL)) {
        shift = 10 * (unit - units + 1);
        ++end;
    }

    if ((*end != '\0') || (*value_p > (UINT64_MAX >> shift))) {
        return false;
    }

    *value_p <<= shift;
    return true;
}

static bool
parse_word(const option_t *option, const char *word, uint64_t *value_p)
{
    const char *choice = option->choices;
    uint64_t number;
    bool is_number = parse_number(word, &number);

    if (choice == NULL) {
        *value_p = number;
        return is_number && (number >= option->min) && (number <= option->max);
    }

    for (uint64_t place = 0; *choice != '\0'; ++place) {
        size_t length = strcspn(choice, "|");

        if ((length > 0) &&
            (((strlen(word) == length) && !strncmp(word, choice, length)) ||
             ((option->flags & NUMBERED) && is_number && (number == place)))) {
            *value_p = (option->flags & LITERAL) ? number : place;
            return true;
        }
        choice += length + (choice[length] == '|');
    }
    return false;
}

static bool
set_field(const option_t *option, config_t *config, const char *value)
{
    uint64_t *field = (uint64_t *)((char *)config + option->offset);
    unsigned length = (option->flags & LIST) ? MAX_LIST_LENGTH : 1;
    char copy[256], *rest = copy;

    if (snprintf(copy, sizeof(copy), "%s", value) >= (int)sizeof(copy)) {
        return false;
    }

    memset(field, 0, length * sizeof(*field));
    for (unsigned i = 0; rest != NULL; ++i) {
        if ((i == length) ||
            !parse_word(option, strsep(&rest, "+"), &field[i])) {
            return false;
        }
    }
    return true;
}

static bool
set_everywhere(const option_t *option, options_t *options, const char *value)
{
    for (unsigned i = 0; i < MAX_DEVICES; ++i) {
        set_field(option, &options->device[i],
                  (option->flags & COUNTDOWN) ? "0" : value);
    }
    return set_field(option, &options->all, value);
}

static void explain_values(const option_t *option, const char *value)
{
    fprintf(stderr, "nicsim: option '%s' cannot be '%s': it takes ",
            option->name, value);
    if (option->choices == NULL) {
        fprintf(stderr, "%lu to %lu", option->min, option->max);
    } else {
        for (const char *c = option->choices; *c != '\0'; ++c) {
            if ((*c != '|') || ((c != option->choices) && (c[1] != '|'))) {
                fputc(*c, stderr);
            }
        }
    }
    fputs((option->flags & LIST) ? ", up to 16 joined by +\n" : "\n", stderr);
}

static bool model_lacks(const char *name)
{
    const char *const *lacked = model->lacks;

    while ((*lacked != NULL) && (strcmp(*lacked, name) != 0)) {
        ++lacked;
    }
    return *lacked != NULL;
}

static bool parse_item(options_t *options, char *item, bool at_launch)
{
    char *device           = strsep(&item, "=");
    const char *name       = strsep(&device, "@");
    const char *value      = (item != NULL) ? item : "";
    const option_t *option = table;
    uint64_t index         = 0;

    while ((option->name != NULL) && (strcmp(option->name, name) != 0)) {
        ++option;
    }

    if ((option->name == NULL) || model_lacks(name)) {
        fprintf(stderr, "nicsim: unknown option '%s'\n", name);
    } else if ((option->flags & AT_LAUNCH) && !at_launch) {
        fprintf(stderr, "nicsim: only the launcher sets '%s'\n", name);
    } else if ((device != NULL) && (option->flags & FABRIC_WIDE)) {
        fprintf(stderr, "nicsim: option '%s' is for the whole fabric\n", name);
    } else if ((device != NULL) && (!parse_number(device, &index) ||
                                    (index >= options->all.devices))) {
        fprintf(stderr, "nicsim: option '%s@%s': no such device among %lu\n",
                name, device, options->all.devices);
    } else if ((device != NULL) ?
                       set_field(option, &options->device[index], value) :
                       set_everywhere(option, options, value)) {
        return true;
    } else {
        explain_values(option, value);
    }
    return false;
}

void options_init(options_t *options)
{
    for (const option_t *option = table; option->name != NULL; ++option) {
        set_everywhere(option, options, option->initial);
    }
}

bool options_parse(options_t *options, const char *text, bool at_launch)
{
    char copy[4096], *rest = copy;

    if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy)) {
        fputs("nicsim: the list of options is too long\n", stderr);
        return false;
    }

    while ((rest != NULL) && (*rest != '\0')) {
        if (!parse_item(options, strsep(&rest, ","), at_launch)) {
            return false;
        }
    }
    return true;
}
