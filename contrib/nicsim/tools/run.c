/* SPDX-License-Identifier: BSD-3-Clause */

/* nicsim-run: runs a command on a fabric of its own. */

#include "../core/hooks.h"
#include "../core/model.h"
#include "../core/port.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_VIOLATION  = 1,
    EXIT_USAGE      = 2,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND  = 127,
    EXIT_SIGNAL     = 128
};

static pid_t child;

/* What the terminal sends has reached the command already. */
static void
pass_signal(int number, siginfo_t *info, void *context __attribute__((unused)))
{
    if (info->si_code != SI_KERNEL) {
        kill(child, number);
    }
}

static void extend_variable(const char *name, const char *item)
{
    const char *old = getenv(name);
    char *value;

    if (asprintf(&value, "%s%s%s", old ? old : "", (old && *old) ? ":" : "",
                 item) < 0) {
        die("out of memory");
    }
    setenv(name, value, 1);
    free(value);
}

static bool set_environment(const char *directory)
{
    char path[PATH_MAX], *program = realpath("/proc/self/exe", NULL);

    snprintf(path, sizeof(path), "%s/.libs/libnicsim.so",
             program ? dirname(program) : ".");
    free(program);
    if (access(path, R_OK) != 0) {
        fprintf(stderr, "nicsim-run: %s: %m\n", path);
        return false;
    }

    /* The model passes calls on, so the sanitizer need not come before it. */
    extend_variable("LD_PRELOAD", path);
    extend_variable("ASAN_OPTIONS", "verify_asan_link_order=0");

    snprintf(path, sizeof(path), "%s/sys", directory);
    setenv("SYSFS_PATH", path, 1);
    setenv(FABRIC_VARIABLE, directory, 1);
    return true;
}

static int run_command(char **command)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT,
                                  SIGTERM, SIGUSR1, SIGUSR2};
    struct sigaction action    = {.sa_sigaction = pass_signal,
                                  .sa_flags     = SA_SIGINFO | SA_RESTART};
    sigset_t all, previous;
    int status;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &previous);
    child = fork();
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &previous, NULL);
        execvp(command[0], command);
        status = (errno == ENOENT) ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
        fprintf(stderr, "nicsim-run: %s: %m\n", command[0]);
        _exit(status);
    }

    for (unsigned i = 0; (child > 0) && (i < ARRAY_SIZE(signals)); ++i) {
        sigaction(signals[i], &action, NULL);
    }
    sigprocmask(SIG_SETMASK, &previous, NULL);

    if ((child < 0) || (waitpid(child, &status, 0) < 0)) {
        perror("nicsim-run");
        return EXIT_CANNOT_RUN;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) :
                               (EXIT_SIGNAL + WTERMSIG(status));
}

static int
run_on_fabric(const char *directory, const options_t *options, char **command)
{
    int status;

    if (!fabric_create(directory, model->name, options) ||
        !set_environment(directory)) {
        return EXIT_CANNOT_RUN;
    }

    for (unsigned device = 0; device < options->all.devices; ++device) {
        if (!sysfs_write(device)) {
            return EXIT_CANNOT_RUN;
        }
    }

    status = run_command(command);
    if (fabric->violation_count == 0) {
        return status;
    }

    fprintf(stderr, "nicsim-run: %u violations; the first is %s: %s\n",
            fabric->violation_count, fabric->violations[0].rule,
            fabric->violations[0].text);
    return (status != 0) ? status : EXIT_VIOLATION;
}

static int remove_entry(const char *path,
                        const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)),
                        struct FTW *place __attribute__((unused)))
{
    return remove(path);
}

/* In memory if possible, since the fabric is written all the time. */
static bool make_directory(char *path, size_t size)
{
    const char *parents[] = {"/dev/shm", getenv("TMPDIR"), "/tmp"};

    for (unsigned i = 0; i < ARRAY_SIZE(parents); ++i) {
        if (parents[i] != NULL) {
            snprintf(path, size, "%s/nicsim-XXXXXX", parents[i]);
            if (mkdtemp(path) != NULL) {
                return true;
            }
        }
    }

    fprintf(stderr, "nicsim-run: cannot make %s: %m\n", path);
    return false;
}

int main(int argc, char **argv)
{
    char directory[sizeof(fabric->directory)], *text;
    static options_t options;
    const char *name;
    int status;

    if ((argc < 4) || (strcmp(argv[2], "--") != 0)) {
        fputs("Usage: nicsim-run DEVICE[,option=value...] -- COMMAND...\n",
              stderr);
        return EXIT_USAGE;
    }

    text  = strdupa(argv[1]);
    name  = strsep(&text, ",");
    model = model_find(name);
    if (model == NULL) {
        fprintf(stderr, "nicsim-run: there is no model of '%s'\n", name);
        return EXIT_USAGE;
    }

    options_init(&options);
    if ((text != NULL) && !options_parse(&options, text, true)) {
        return EXIT_USAGE;
    } else if (!make_directory(directory, sizeof(directory))) {
        return EXIT_CANNOT_RUN;
    }

    status = run_on_fabric(directory, &options, argv + 3);
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return status;
}
