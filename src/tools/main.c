/* SPDX-License-Identifier: BSD-3-Clause */

#include "assignments.h"
#include "info.h"

#include <getopt.h>
#include <stdio.h>

#define EXIT_USAGE 2

static const char usage[] =
        "Usage: monarch_info [OPTION]...\n"
        "Tells whether the monarch plugin for UCX will work here, and if not, "
        "why.\n"
        "\n"
        "  -d, --device=NAME  look only at this device or port: mlx5_0, "
        "mlx5_0:1\n"
        "  -j, --json         print the report as JSON\n"
        "  -t, --self-test    run every advertised operation over loopback\n"
        "  -h, --help         print this text\n"
        "  -V, --version      print the version\n"
        "\n"
        "Run it as the user of your jobs, with their environment and limits.\n"
        "Exit status: 0 if UCX loads the plugin, a port is usable and no "
        "self-test\n"
        "fails; 2 for a bad command line; else 1. See monarch_info(1).\n";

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
    report_end();
    if ((fflush(stdout) != 0) || ferror(stdout)) {
        fputs("monarch_info: cannot write the report\n", stderr);
        return EXIT_FAILURE;
    }

    return is_usable ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
            {"device", required_argument, NULL, 'd'},
            {"json", no_argument, NULL, 'j'},
            {"self-test", no_argument, NULL, 't'},
            {"help", no_argument, NULL, 'h'},
            {"version", no_argument, NULL, 'V'},
            {0}};
    info_t info = {0};
    int as_json = 0;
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

    if (optind < argc) {
        fprintf(stderr, "%s: unexpected argument '%s'\n%s", argv[0],
                argv[optind], usage);
        return EXIT_USAGE;
    }

    return run(&info, as_json);
}
