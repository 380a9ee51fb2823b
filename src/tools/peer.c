/* SPDX-License-Identifier: BSD-3-Clause */

/* The test between two hosts: each pair of ports, in both directions. */

#include "operations.h"
#include "pair.h"

#include <math.h>
#include <unistd.h>

/* Seconds between a soak test's lines of progress. */
#define PEER_PROGRESS_INTERVAL 10

typedef struct {
    link_t link;
    pair_t pair;
    link_hello_t mine;
    link_hello_t theirs;
    int joins;
    double seconds; /* for each pair */
    const info_port_t *local;
    const info_port_t *remote;
    unsigned passed; /* these two count pairs */
    unsigned failed;
} peer_t;

/* One direction's. */
typedef struct {
    uint64_t trials;
    const char *name; /* of the latest operation */
    ucs_string_buffer_t names;
    int is_listed; /* `names` has all of a round */
} peer_tally_t;

/* Returns whether all of its trials have passed. */
typedef int (*peer_stage_t)(peer_t *peer, peer_tally_t *tally);

static int peer_note(peer_tally_t *tally, const char *name, int is_passed)
{
    tally->name = name;
    if (is_passed && !tally->is_listed) {
        ucs_string_buffer_appendf(&tally->names, "%s ", name);
    }

    return is_passed;
}

static int
peer_try_all(peer_t *peer, const operation_t *operation, peer_tally_t *tally)
{
    const uct_iface_attr_t *attr = &peer->pair.loop.attr;
    const size_t limits[] = {64, attr->cap.am.max_short, attr->cap.am.max_bcopy,
                             ucs_min(peer->local->mtu, peer->remote->mtu), 0};

    for (; operation->name != NULL; ++operation) {
        if (operation_is_advertised(operation, attr) &&
            !peer_note(tally, operation->name,
                       operation_try(&peer->pair.trial, operation, limits))) {
            return 0;
        }
    }

    return 1;
}

/* Stops at the first failure, after which the connection is of no use. */
static int peer_try_operations(peer_t *peer, peer_tally_t *tally)
{
    const atomic_t *atomic;
    int is_good = peer_try_all(peer, operations, tally) &&
                  peer_try_all(peer, orderings, tally);

    for (atomic = atomics; is_good && (atomic->name != NULL); ++atomic) {
        if (atomic_is_advertised(atomic, &peer->pair.loop.attr)) {
            is_good = peer_note(tally, atomic->name,
                                atomic_try(&peer->pair.trial, atomic));
        }
    }

    return is_good;
}

static int peer_try_resume(peer_t *peer, peer_tally_t *tally)
{
    return peer_note(tally, "resume", resume_try(&peer->pair.trial));
}

static int peer_lead(peer_t *peer, peer_stage_t stage, peer_tally_t *tally)
{
    link_verdict_t *verdict = &peer->pair.verdict;
    trial_t *trial          = &peer->pair.trial;
    int is_good;

    log_forget();
    trial->passed = 0;
    is_good       = stage(peer, tally);
    *verdict =
            (link_verdict_t){.count = trial->passed, .length = trial->length};
    if (!is_good) {
        verdict->status =
                (trial->status != UCS_OK) ? trial->status : UCS_ERR_IO_ERROR;
        ucs_snprintf_safe(verdict->problem, sizeof(verdict->problem),
                          "%s of %zu bytes: %s", tally->name, trial->length,
                          trial->problem);
    }

    return pair_conclude(&peer->pair);
}

/* Each leads in turn. */
static int
peer_take_turns(peer_t *peer, peer_stage_t stage, peer_tally_t tallies[2])
{
    int turn, is_good = 1;

    for (turn = 0; is_good && (turn < 2); ++turn) {
        is_good = (turn != peer->joins) ? peer_lead(peer, stage, &tallies[0]) :
                                          pair_serve(&peer->pair);
        tallies[turn == peer->joins].trials += peer->pair.verdict.count;
    }

    return is_good;
}

static const char *peer_side(const peer_t *peer)
{
    return peer->pair.is_peers_verdict ? "at the peer" : "here";
}

/* Returns whether both ends would resume. If not, the report says why. */
static int peer_agree_on_resume(peer_t *peer)
{
    const char *why = resume_why_not(&peer->pair.trial);

    log_forget();
    if (why != NULL) {
        ucs_diag("%s", why);
    }

    if (pair_agree(&peer->pair, (why != NULL) ? UCS_ERR_UNSUPPORTED : UCS_OK,
                   "not tried")) {
        return 1;
    }

    report_text("no_resume", "%s, %s", peer_side(peer),
                peer->pair.verdict.problem);
    return 0;
}

/* Such a device does as on stock. The test goes on, with a new connection. */
static int peer_do_without_resume(peer_t *peer)
{
    pair_t *pair = &peer->pair;

    report_text("no_resume", "%s, %s", peer_side(peer), pair->verdict.problem);
    finding_add(FINDING_WARNING, "no-resume", "%s and %s of %s, %s: %s",
                peer->local->name, peer->remote->name, peer->theirs.host,
                peer_side(peer), pair->verdict.problem);
    finding_remedy(
            "a link flap will fail connections, as on stock; report a bug with all of this output");
    pair_close(pair);
    return pair_open(pair, &peer->link, INFO_NAME, INFO_NAME,
                     peer->local->name);
}

/* The joiner's clock says whether to go on. */
static int peer_soak(peer_t *peer, peer_tally_t tallies[2])
{
    double start = uct_monarch_now(), told = start, now;
    pair_t *pair = &peer->pair;
    int resumes  = 1, is_over;

    do {
        if (!peer_take_turns(peer, peer_try_operations, tallies)) {
            return 0;
        }

        resumes = resumes && peer_agree_on_resume(peer);
        if (resumes && !peer_take_turns(peer, peer_try_resume, tallies)) {
            resumes = 0;
            if (tallies[0].is_listed ||
                (pair->verdict.status != UCS_ERR_ENDPOINT_TIMEOUT) ||
                !peer_do_without_resume(peer)) {
                return 0;
            }
        }

        tallies[0].is_listed = 1;
        now                  = uct_monarch_now();
        if (now >= told + PEER_PROGRESS_INTERVAL) {
            told = now;
            report_progress("%.0f of %.0f s, %ju trials passed", now - start,
                            peer->seconds,
                            (uintmax_t)(tallies[0].trials + tallies[1].trials));
        }

        is_over = peer->joins && (now >= start + peer->seconds);
    } while (pair_agree(pair, is_over ? UCS_ERR_CANCELED : UCS_OK, "soaking"));

    return pair->verdict.status == UCS_ERR_CANCELED;
}

static void peer_fail(peer_t *peer)
{
    const link_verdict_t *verdict = &peer->pair.verdict;
    int is_silent = (verdict->status == UCS_ERR_ENDPOINT_TIMEOUT) ||
                    (verdict->status == UCS_ERR_TIMED_OUT);

    ++peer->failed;
    if (*peer->link.problem != '\0') {
        return;
    }

    finding_add(FINDING_ERROR, "peer-test", "%s and %s of %s, %s: %s",
                peer->local->name, peer->remote->name, peer->theirs.host,
                peer_side(peer), verdict->problem);
    if (is_silent && (verdict->count == 0)) {
        finding_remedy("if these ports are not meant to meet, pair the others "
                       "with --device on both hosts, and in UCX_NET_DEVICES; "
                       "else try ibv_ud_pingpong between them");
    } else if (is_silent && (verdict->length > 256)) {
        finding_remedy("shorter packets arrived: if a switch has a smaller MTU "
                       "than the ports, set UCX_MONARCH_PATH_MTU; else see the "
                       "links' error counters");
    } else {
        finding_remedy("see dmesg on both hosts; if the ports pass "
                       "ibv_rc_pingpong or fi_pingpong, report a bug with all "
                       "of this output");
    }
}

static double peer_round(double value)
{
    return round(value * 1000) / 1000;
}

static int peer_measure(peer_t *peer)
{
    link_figures_t figures = {0};

    if (!measure_run(&peer->pair, peer->joins, &figures)) {
        return 0;
    }

    report_number("latency_us", peer_round(figures.latency_ps * 1e-6));
    report_number("messages_per_s", figures.messages_per_s);
    report_number("bandwidth_gbps", peer_round(figures.bytes_per_s * 8e-9));
    report_text("bandwidth_by", "%s", measure_operation(&peer->pair));
    return 1;
}

/* Stock's two RC transports do not talk to each other. */
static void peer_measure_stock(peer_t *peer)
{
    static const char *const names[] = {[UCT_MONARCH_STOCK_MD] = "rc_verbs",
                                        [UCT_MONARCH_STOCK_RC_VERBS] =
                                                "rc_verbs",
                                        [UCT_MONARCH_STOCK_RC_MLX5] = "rc_mlx5",
                                        [UCT_MONARCH_STOCK_SRD]     = "srd"};
    const char *name = names[strcmp(peer->local->path, peer->remote->path) ?
                                     UCT_MONARCH_STOCK_RC_VERBS :
                                     transport_stock(peer->local->path)];

    report_open("stock", REPORT_OBJECT);
    report_text("transport", "%s", name);
    if (!pair_open(&peer->pair, &peer->link, "ib", name, peer->local->name) ||
        !peer_measure(peer)) {
        report_text("error", "%s, %s", peer_side(peer),
                    peer->pair.verdict.problem);
    }

    pair_close(&peer->pair);
    report_close();
}

/* A resume must not hide a bad link. */
static void peer_report_flaps(const peer_t *peer)
{
    unsigned count = resume_count_unplanned(&peer->pair.trial);

    report_number("flaps", count);
    if (count > 0) {
        finding_add(
                FINDING_WARNING, "link-flap",
                "requests from %s to %s of %s have timed out, and then resumed (flaps: %u)",
                peer->local->name, peer->remote->name, peer->theirs.host,
                count);
        finding_remedy(
                "see dmesg on both hosts, and the links' error counters");
    }
}

static int peer_check(peer_t *peer)
{
    peer_tally_t tallies[2] = {{.names = UCS_STRING_BUFFER_INITIALIZER}};
    int is_good             = peer_soak(peer, tallies);
    char *name;

    report_open("checked", REPORT_WORDS);
    ucs_string_buffer_for_each_token(name, &tallies[0].names, " ")
    {
        if (*name != '\0') {
            report_text(NULL, "%s", name);
        }
    }

    report_close();
    ucs_string_buffer_cleanup(&tallies[0].names);
    report_number("trials_out", tallies[0].trials);
    report_number("trials_in", tallies[1].trials);
    if (is_good) {
        report_open(INFO_NAME, REPORT_OBJECT);
        report_text("transport", "%s", peer->local->path);
        is_good = peer_measure(peer);
        report_close();
    }

    if (is_good) {
        peer_report_flaps(peer);
    }

    return is_good;
}

static void peer_test_pair(peer_t *peer)
{
    pair_t *pair = &peer->pair;
    int is_open, is_good;

    report_open(NULL, REPORT_OBJECT);
    report_text("local", "%s", peer->local->name);
    report_text("remote", "%s", peer->remote->name);
    is_open = pair_open(pair, &peer->link, INFO_NAME, INFO_NAME,
                        peer->local->name);
    is_good = is_open && peer_check(peer);
    if (is_good) {
        ++peer->passed;
        report_text("result", "passed");
    } else if (!is_open && (pair->verdict.status == UCS_ERR_UNREACHABLE)) {
        report_text("result", "unreachable");
        report_text("reason", "%s, %s", peer_side(peer), pair->verdict.problem);
    } else {
        peer_fail(peer);
        report_text("result", "failed");
    }

    pair_close(pair);
    if (is_good) {
        peer_measure_stock(peer);
    }

    report_close();
}

/* Both hosts go through the pairs in the joiner's order. */
static void peer_test_all(peer_t *peer)
{
    const link_hello_t *joiner   = peer->joins ? &peer->mine : &peer->theirs;
    const link_hello_t *listener = peer->joins ? &peer->theirs : &peer->mine;
    unsigned i, total = joiner->num_ports * listener->num_ports;
    const info_port_t *ports[2];

    report_open("pairs", REPORT_LIST);
    for (i = 0; (i < total) && (*peer->link.problem == '\0'); ++i) {
        ports[0]      = &listener->ports[i % listener->num_ports];
        ports[1]      = &joiner->ports[i / listener->num_ports];
        peer->local   = ports[peer->joins];
        peer->remote  = ports[!peer->joins];
        peer->seconds = fmax(joiner->seconds, listener->seconds) / total;
        report_progress("pair %u of %u: %s and the peer's %s", i + 1, total,
                        peer->local->name, peer->remote->name);
        peer_test_pair(peer);
    }

    report_close();
}

static int peer_greet(peer_t *peer, const info_t *info)
{
    link_hello_t *mine = &peer->mine;
    unsigned i;

    mine->pid       = getpid();
    mine->seconds   = info->peer.seconds;
    mine->num_ports = ucs_min(info->usable_ports, LINK_MAX_PORTS);
    gethostname(mine->host, sizeof(mine->host) - 1);
    strcpy(mine->version, PACKAGE_VERSION ", for UCX " UCT_VERNO_STRING);
    for (i = 0; i < mine->num_ports; ++i) {
        mine->ports[i] = info->ports[i];
    }

    /* A listener tells nothing to a stranger. */
    if ((peer->joins && !link_send(&peer->link, LINK_HELLO, mine)) ||
        !link_receive(&peer->link, UCS_BIT(LINK_HELLO)) ||
        (!peer->joins && !link_send(&peer->link, LINK_HELLO, mine))) {
        return 0;
    }

    peer->theirs = peer->link.in.hello;
    report_text("address", "%s", peer->link.peer);
    report_text("host", "%s", peer->theirs.host);
    report_number("pid", peer->theirs.pid);
    report_text("version", "%s", peer->theirs.version);
    return 1;
}

unsigned peer_report(const info_t *info)
{
    static peer_t peer;

    peer.joins = (info->peer.host != NULL);
    report_open("peer", REPORT_OBJECT);
    if ((peer.joins ?
                 link_join(&peer.link, info->peer.host, info->peer.port) :
                 link_listen(&peer.link, info->peer.bind, info->peer.port)) &&
        peer_greet(&peer, info)) {
        peer_test_all(&peer);
    }

    report_close();
    link_close(&peer.link);
    if (*peer.link.problem != '\0') {
        finding_add(FINDING_ERROR, "peer-link", "%s", peer.link.problem);
        finding_remedy("start 'monarch_info --peer' on one host, then "
                       "'monarch_info --peer HOST' on the other, of the same "
                       "release; --port chooses another TCP port");
        return 1;
    } else if ((peer.passed + peer.failed) == 0) {
        finding_add(FINDING_ERROR, "peer-unreachable",
                    "no usable port here reaches one of %s", peer.theirs.host);
        finding_remedy("see each pair's reason, and both hosts' findings");
        return 1;
    }

    return peer.failed;
}
