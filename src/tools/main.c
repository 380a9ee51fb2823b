/* SPDX-License-Identifier: BSD-3-Clause */

#include "assignments.h"
#include "info.h"
#include "process.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define EXIT_USAGE 2

#define PEER_PORT "13338"

/* A year. */
#define PEER_MAX_SECONDS (365 * 24 * 3600)

/* clang-format off */
static const char usage[] =
    "Usage: monarch_info [OPTION]...\n"
    "       monarch_info [OPTION]... --peer [HOST]\n"
    "       monarch_info [--json] --pid PID\n"
    "Tells whether the monarch plugin for UCX will work here, and if not, why.\n"
    "\n"
    "  -d, --device=NAME    look only at this device or port: mlx5_0, mlx5_0:1\n"
    "  -j, --json           print the report as JSON\n"
    "  -t, --self-test      run every advertised operation over loopback\n"
    "      --peer           test and measure with another host: listen for it,\n"
    "                       or join HOST, which listens\n"
    "      --port=NUMBER    the listener's TCP port (" PEER_PORT ")\n"
    "      --bind=ADDRESS   listen only on this address\n"
    "      --duration=TIME  repeat the test for so long: 90s, 30m, 12h\n"
    "      --pid=PID        show the ifaces and connections of a running process\n"
    "  -h, --help           print this text\n"
    "  -V, --version        print the version\n"
    "\n"
    "Run it as the user of your jobs, with their environment and limits.\n"
    "Exit status: 0 if UCX loads the plugin, a port is usable and no test fails;\n"
    "2 for a bad command line; else 1. See monarch_info(1).\n";
/* clang-format on */

/*
 * Open MPI takes UCX only for the transports and devices on a list of its own.
 */
static void report_commands(const info_t *info)
{
    const char *tls = info->needs_aux ? INFO_NAME ",tcp:aux" : INFO_NAME;

    report_open("use", REPORT_OBJECT);
    report_text("ucx", "export UCX_TLS=%s", tls);
    report_text("open_mpi",
                "mpirun --mca pml ucx --mca osc ucx "
                "--mca pml_ucx_tls any --mca pml_ucx_devices any "
                "-x UCX_TLS=%s%s PROGRAM",
                tls,
                (getenv(LOADER_VARIABLE) != NULL) ? " -x " LOADER_VARIABLE :
                                                    "");
    report_close();
}

static UCS_F_PRINTF(1, 2) UCS_F_NORETURN void refuse(const char *format, ...)
{
    va_list args;

    fputs("monarch_info: ", stderr);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "\n%s", usage);
    exit(EXIT_USAGE);
}

static int finish(int is_good)
{
    report_end();
    if ((fflush(stdout) != 0) || ferror(stdout)) {
        fputs("monarch_info: cannot write the report\n", stderr);
        return EXIT_FAILURE;
    }

    return is_good ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int inspect(const info_t *info, pid_t pid, int as_json)
{
    int has_answered;

    if (info->only || info->self_test || info->peer.is_wanted) {
        refuse("--pid goes only with --json");
    }

    report_begin(as_json);
    report_text("version", PACKAGE_VERSION);
    has_answered = process_report(pid);
    finding_report_all();
    return finish(has_answered);
}

static int run(info_t *info, int as_json)
{
    int is_usable;

    log_capture();
    report_begin(as_json);
    report_text("version", PACKAGE_VERSION);
    host_report();
    if (plugin_report(info)) {
        assignments_read();
        host_lift_exclusions();
        devices_report(info);
        if (info->peer.is_wanted) {
            info->failed_tests += peer_report(info);
        }

        host_restore_exclusions();
    }

    if (info->component != NULL) {
        settings_report(info);
    }

    is_usable = info->is_loaded && (info->usable_ports > 0) &&
                selection_check(info) && (info->failed_tests == 0);
    finding_report_all();
    if (is_usable) {
        report_commands(info);
    }

    report_flag("usable", is_usable);
    return finish(is_usable);
}

static long
parse_number(const char *option, const char *text, long least, long most)
{
    char *end;
    long number = strtol(text, &end, 10);

    if ((end == text) || (*end != '\0') || (number < least) ||
        (number > most)) {
        refuse("%s takes a number from %ld to %ld, not '%s'", option, least,
               most, text);
    }

    return number;
}

static unsigned parse_duration(const char *text)
{
    char *unit;
    double seconds = strtod(text, &unit);

    seconds *= (!strcmp(unit, "") || !strcmp(unit, "s")) ? 1 :
               !strcmp(unit, "m")                        ? 60 :
               !strcmp(unit, "h")                        ? 3600 :
                                                           0;
    if (!(seconds > 0) || (seconds > PEER_MAX_SECONDS)) {
        refuse("--duration takes a time such as 90s, 30m or 12h, not '%s'",
               text);
    }

    return ceil(seconds);
}

/* Takes the arguments that are no options. */
static void parse_rest(info_t *info, char **rest)
{
    if (info->peer.is_wanted && (*rest != NULL) && (info->peer.host == NULL)) {
        info->peer.host = *rest++;
    }

    if (*rest != NULL) {
        refuse("unexpected argument '%s'", *rest);
    } else if (!info->peer.is_wanted &&
               (info->peer.bind || info->peer.port || info->peer.seconds)) {
        refuse("--bind, --port and --duration need --peer");
    } else if (info->peer.bind && info->peer.host) {
        refuse("--bind is for the listener, which names no host");
    }

    info->peer.port = info->peer.port ?: PEER_PORT;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
            {"device", required_argument, NULL, 'd'},
            {"json", no_argument, NULL, 'j'},
            {"self-test", no_argument, NULL, 't'},
            {"peer", optional_argument, NULL, 'P'},
            {"port", required_argument, NULL, 'N'},
            {"bind", required_argument, NULL, 'B'},
            {"duration", required_argument, NULL, 'D'},
            {"pid", required_argument, NULL, 'I'},
            {"help", no_argument, NULL, 'h'},
            {"version", no_argument, NULL, 'V'},
            {0}};
    static info_t info;
    int as_json = 0;
    pid_t pid   = 0;
    int option;

    while ((option = getopt_long(argc, argv, "d:jthV", options, NULL)) != -1) {
        switch (option) {
        case 'd':
            info.only = optarg;
            break;
        case 'j':
            as_json = 1;
            break;
        case 't':
            info.self_test = 1;
            break;
        case 'P':
            info.peer.is_wanted = 1;
            info.peer.host      = optarg;
            break;
        case 'N':
            parse_number("--port", optarg, 0, UINT16_MAX);
            info.peer.port = optarg;
            break;
        case 'B':
            info.peer.bind = optarg;
            break;
        case 'D':
            info.peer.seconds = parse_duration(optarg);
            break;
        case 'I':
            pid = parse_number("--pid", optarg, 1, INT_MAX);
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case 'V':
            puts("monarch_info " PACKAGE_VERSION ", for UCX " UCT_VERNO_STRING);
            return EXIT_SUCCESS;
        default:
            fputs(usage, stderr);
            return EXIT_USAGE;
        }
    }

    parse_rest(&info, argv + optind);
    return (pid != 0) ? inspect(&info, pid, as_json) : run(&info, as_json);
}
