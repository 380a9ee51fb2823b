/* SPDX-License-Identifier: BSD-3-Clause */

/* A pair of UCP processes that check what they send each other. */

#include "config.h"

#include "cases.h"

#include <getopt.h>
#include <link.h>

#define TAG UCP_FEATURE_TAG

typedef struct {
    const char *name;
    case_func_t *run;
    uint64_t features;
    bool is_fault; /* must be run alone, and implies --peer-failure */
    const char *help;
} case_t;

static const case_t cases[] = {
        {"tag", case_tag, TAG, false,
         "expected and unexpected messages, and a burst"},
        {"large", case_large, TAG, false,
         "one message of the largest size each way"},
        {"am", case_am, UCP_FEATURE_AM, false, "active messages"},
        {"stream", case_stream, UCP_FEATURE_STREAM, false, "a byte stream"},
        {"wakeup", case_wakeup, TAG | UCP_FEATURE_WAKEUP, false,
         "both sides sleep between events"},
        {"threads", case_threads, TAG, false,
         "threads share a worker and an endpoint"},
        {"rma", case_rma, UCP_FEATURE_RMA, false, "put, fence, get and flush"},
        {"order", case_order, UCP_FEATURE_RMA, false,
         "a flag that is put after a fence follows its data"},
#if UCP_API_VERSION >= UCP_VERSION(1, 22)
        {"list", case_list, UCP_FEATURE_RMA, false, "one put of 2,000 pieces"},
#endif
        {"passive", case_passive, UCP_FEATURE_RMA, false,
         "the same to a target that does not progress"},
        {"atomics32", case_atomics32, UCP_FEATURE_AMO32, false,
         "every atomic operation, 32 bits"},
        {"atomics64", case_atomics64, UCP_FEATURE_AMO64, false,
         "every atomic operation, 64 bits"},
#if UCP_API_VERSION >= UCP_VERSION(1, 22)
        {"failover", case_failover, UCP_FEATURE_RMA, true,
         "in UCP's failover mode, a rail is cut for good"},
#endif
        {"kill-busy", case_kill_busy, TAG, true,
         "in each round a peer is killed during sends"},
        {"kill-idle", case_kill_idle, TAG, true,
         "in each round an idle peer is killed"},
        {"outage", case_outage, TAG, true, "the network is cut for a while"},
        {"broken", case_broken, TAG, true,
         "it is cut until there is an error, then mended"},
        {NULL, NULL, 0, false, NULL}};

__attribute__((noreturn)) static void usage(void)
{
    fputs("Usage: ucp_check [OPTION...] CASE...\n"
          "  --max-size BYTES        the largest message (8 MiB)\n"
          "  --rounds COUNT          scales the cases that repeat (20)\n"
          "  --peer-failure          use UCP's peer-failure mode\n"
          "  --server ADDRESS        connect as client and server\n"
          "  --follower NAME=VALUE   a variable for the second process only\n"
          "  --library NAME          each process prints the paths of the\n"
          "                          libraries it has loaded that contain NAME\n"
          "  --cut, --mend COMMAND   what breaks and mends the network\n"
          "  --outage SECONDS        between the two (5)\n"
          "  --error-limit SECONDS   how soon a failure must be reported\n"
          "Cases, of which the last five run alone:\n",
          stderr);
    for (const case_t *entry = cases; entry->name != NULL; ++entry) {
        fprintf(stderr, "  %-10s %s\n", entry->name, entry->help);
    }
    exit(2);
}

static const case_t *find_case(const char *name)
{
    for (const case_t *entry = cases; entry->name != NULL; ++entry) {
        if (strcmp(entry->name, name) == 0) {
            return entry;
        }
    }
    usage();
}

/* Returns the names of the cases. */
static char **parse_options(int argc, char **argv, options_t *options)
{
    static const struct option known[] = {
            {"max-size", required_argument, NULL, 's'},
            {"rounds", required_argument, NULL, 'r'},
            {"peer-failure", no_argument, NULL, 'p'},
            {"server", required_argument, NULL, 'S'},
            {"follower", required_argument, NULL, 'f'},
            {"library", required_argument, NULL, 'l'},
            {"cut", required_argument, NULL, 'c'},
            {"mend", required_argument, NULL, 'm'},
            {"outage", required_argument, NULL, 'o'},
            {"error-limit", required_argument, NULL, 'e'},
            {NULL, 0, NULL, 0}};
    char **word = check_alloc(sizeof(*word) * ((2 * argc) + 1));
    int letter;

    /* UCX reads some variables as it is loaded, before main could set them. */
    *options = (options_t){.follower_argv = word,
                           .max_size      = CHECK_MAX_SIZE,
                           .rounds        = 20,
                           .outage        = 5};
    *word++  = "env";
    while ((letter = getopt_long(argc, argv, "", known, NULL)) != -1) {
        switch (letter) {
        case 's':
            options->max_size = check_parse_number(optarg);
            break;
        case 'r':
            options->rounds = check_parse_number(optarg);
            break;
        case 'p':
            options->peer_failure = true;
            break;
        case 'S':
            options->server = optarg;
            break;
        case 'f':
            CHECK(strchr(optarg, '=') != NULL, "%s is not NAME=VALUE", optarg);
            *word++ = optarg;
            break;
        case 'l':
            options->library = optarg;
            break;
        case 'c':
            options->cut = optarg;
            break;
        case 'm':
            options->mend = optarg;
            break;
        case 'o':
            options->outage = check_parse_number(optarg);
            break;
        case 'e':
            options->error_limit = check_parse_number(optarg);
            break;
        default:
            usage();
        }
    }

    if (optind == argc) {
        usage();
    }
    memcpy(word, argv, sizeof(*word) * argc);
    return &argv[optind];
}

static int print_library(struct dl_phdr_info *library, size_t size, void *arg)
{
    const peer_t *peer = arg;

    (void)size;
    if (strstr(library->dlpi_name, peer->options->library) != NULL) {
        printf("the %s loaded %s\n", peer->is_leader ? "leader" : "follower",
               library->dlpi_name);
    }
    return 0;
}

/* Asks UCP for no more than the cases need: features decide its lanes. */
static void open_for_cases(peer_t *peer, options_t *options, char **names)
{
    ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;
    uint64_t features             = 0;
    const case_t *entry;

    for (char **name = names; *name != NULL; ++name) {
        entry = find_case(*name);
        if (entry->is_fault && (names[1] != NULL)) {
            usage();
        }
        if (entry->run == case_threads) {
            thread_mode = UCS_THREAD_MODE_MULTI;
        }
        features |= entry->features;
        options->peer_failure |= entry->is_fault;
        options->failover |= (strcmp(entry->name, "failover") == 0);
    }
    peer_open(peer, features, thread_mode);
}

int main(int argc, char **argv)
{
    options_t options;
    peer_t peer = {.options = &options};
    char **names;

    setvbuf(stdout, NULL, _IOLBF, 0);
    peer.is_leader = !peer_adopt_socket(&peer);
    names          = parse_options(argc, argv, &options);
    open_for_cases(&peer, &options, names);
    if (options.library != NULL) {
        dl_iterate_phdr(print_library, &peer);
    }
    if (peer.is_leader) {
        peer_start_follower(&peer);
    }

    peer_connect(&peer);
    for (char **name = names; *name != NULL; ++name) {
        find_case(*name)->run(&peer);
        peer_barrier(&peer);
        if (peer.is_leader) {
            printf("%s: correct\n", *name);
        }
    }
    peer_disconnect(&peer);
    peer_close(&peer);

    if (peer.is_leader) {
        CHECK_EQUAL(peer_reap_follower(&peer), 0);
    }
    free(options.follower_argv);
    return EXIT_SUCCESS;
}
