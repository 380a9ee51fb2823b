/* SPDX-License-Identifier: BSD-3-Clause */

#include "process.h"
#include "base/inspect.h"
#include "finding.h"

#include <poll.h>
#include <signal.h>

/* Milliseconds: for an answer, and between the two looks at a process. */
#define PROCESS_TIME_LIMIT 5000
#define PROCESS_PAUSE      250

/* Bound the report, whatever answers. */
#define PROCESS_MAX_IFACES 65536
#define PROCESS_MAX_CONNS  (1 << 24)

static void process_explain(pid_t pid, int error)
{
    if ((kill(pid, 0) != 0) && (errno == ESRCH)) {
        finding_add(FINDING_ERROR, "no-process", "there is no process %d", pid);
        finding_remedy("run this on the process's host; 'ps -e' lists them");
    } else if (error == EACCES) {
        finding_add(FINDING_ERROR, "process-access",
                    "process %d belongs to another user", pid);
        finding_remedy("run this as that user, or as root");
    } else if (error == ECONNREFUSED) {
        finding_add(FINDING_ERROR, "no-iface",
                    "process %d has no iface of monarch open", pid);
        finding_remedy("name a rank, not its launcher; for a process in a "
                       "container, run this in that container");
    } else {
        finding_add(FINDING_ERROR, "no-answer",
                    "process %d does not answer: %s", pid, strerror(error));
        finding_remedy("if a signal or a debugger has stopped all its threads, "
                       "let it go on");
    }
}

/* Returns 0 or an errno. Anybody may have taken the name of a socket. */
static int process_ask(int fd, pid_t pid, uct_monarch_inspect_request_t request,
                       char answer[UCT_MONARCH_INSPECT_MAX_ANSWER])
{
    struct pollfd event = {.fd = fd, .events = POLLIN};
    struct sockaddr_un from;
    socklen_t from_length;
    struct ucred sender;
    ssize_t length;

    if (send(fd, &request, sizeof(request), 0) < 0) {
        return errno;
    } else if (poll(&event, 1, PROCESS_TIME_LIMIT) <= 0) {
        return ETIMEDOUT;
    }

    length = uct_monarch_inspect_receive(fd, answer,
                                         UCT_MONARCH_INSPECT_MAX_ANSWER - 1,
                                         &sender, &from, &from_length);
    if ((length < 0) || (sender.pid != pid)) {
        return EPROTO;
    }

    answer[length] = '\0';
    return strcmp(answer, UCT_MONARCH_INSPECT_DENIED) ? 0 : EACCES;
}

/* Returns 0 or an errno. */
static int process_look(int fd, pid_t pid, int is_shown)
{
    static char answer[UCT_MONARCH_INSPECT_MAX_ANSWER];
    uct_monarch_inspect_request_t request = {0};
    process_page_t page;
    int error;

    do {
        page = (process_page_t){.is_shown = is_shown};
        do {
            request.first_conn = page.conns;
            error              = process_ask(fd, pid, request, answer);
            if (error == 0) {
                process_page_add(&page, answer);
            }
        } while ((page.conns > request.first_conn) &&
                 (page.conns < PROCESS_MAX_CONNS));

        process_page_end(&page);
    } while ((error == 0) && page.has_iface &&
             (++request.iface < PROCESS_MAX_IFACES));

    return error;
}

int process_report(pid_t pid)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = uct_monarch_inspect_socket(&address, sizeof(address.sun_family));
    socklen_t length = uct_monarch_inspect_address(pid, &address);
    char host[256]   = "";
    int error;

    gethostname(host, sizeof(host) - 1);
    report_text("host", "%s", host);
    report_number("pid", pid);

    /* The first look starts the clocks of what is outstanding. */
    error = ((fd < 0) || connect(fd, (struct sockaddr *)&address, length)) ?
                    errno :
                    process_look(fd, pid, 0);
    report_open("ifaces", REPORT_LIST);
    if (error == 0) {
        poll(NULL, 0, PROCESS_PAUSE);
        error = process_look(fd, pid, 1);
    }

    report_close();
    if (error != 0) {
        process_explain(pid, error);
    }

    if (fd >= 0) {
        close(fd);
    }

    return error == 0;
}
