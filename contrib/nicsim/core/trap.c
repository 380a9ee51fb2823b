/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The program's mapping of the page is made inaccessible, and the handler of
 * the fault decodes the store and steps over it.
 */

#include "trap.h"
#include "interpose.h"
#include "maps.h"
#include "x86.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_TRAPS 4096

typedef struct {
    uint64_t address; /* 0 in a free entry; read without the lock */
    uar_t *uar;
} trap_t;

typedef struct {
    uint64_t inode, offset, address;
} search_t;

static trap_t traps[MAX_TRAPS];
static trap_handler_t *store_handler;
static struct sigaction other_action;
static __typeof__(sigaction) *libc_sigaction;

/*
 * UCX and the sanitizers have a sigaction of their own, to keep their handlers.
 */
static void __attribute__((constructor)) find_sigaction(void)
{
    libc_sigaction = FUNCTION_OF("libc.so.6", sigaction);
}

static trap_t *find_trap(uint64_t address)
{
    for (trap_t *trap = traps; trap < traps + MAX_TRAPS; ++trap) {
        if (__atomic_load_n(&trap->address, __ATOMIC_ACQUIRE) == address) {
            return trap;
        }
    }
    return NULL;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    if ((other_action.sa_handler == SIG_DFL) ||
        (other_action.sa_handler == SIG_IGN)) {
        libc_sigaction(number, &other_action, NULL);
        raise(number);
    } else if (other_action.sa_flags & SA_SIGINFO) {
        other_action.sa_sigaction(number, info, context);
    } else {
        other_action.sa_handler(number);
    }
}

static const char *module_of(const void *instruction)
{
    static __thread struct {
        uintptr_t page;
        const char *name;
    } last __attribute__((tls_model("initial-exec")));
    Dl_info info;

    /* dladdr is slow, and a program rings its doorbells in few places. */
    if (last.page != (uintptr_t)instruction / getpagesize()) {
        last.page = (uintptr_t)instruction / getpagesize();
        last.name = dladdr(instruction, &info) ? info.dli_fname : "";
    }
    return last.name;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    store_t store   = {.offset = (uintptr_t)info->si_addr % getpagesize()};
    uint64_t page   = (uintptr_t)info->si_addr - store.offset;
    int saved_errno = errno;
    trap_t *trap    = ((info->si_code == SEGV_ACCERR) && (self != NULL)) ?
                              find_trap(page) :
                              NULL;

    if (trap == NULL) {
        pass_on(number, info, context);
        return;
    }

    store.module = module_of(x86_instruction(context));
    fabric_lock();
    if (x86_skip_store(context, &store)) {
        store_handler(trap->uar, &store);
    } else {
        violation(&trap->uar->object, "register-store",
                  "%s used a register in another way than a plain store, as "
                  "memcpy may",
                  store.module);
        syscall(SYS_mprotect, page, getpagesize(), PROT_READ | PROT_WRITE);
    }
    fabric_unlock();
    errno = saved_errno;
}

/* Again for every QP, since a library may have put its own handler first. */
static void install_handler(void)
{
    struct sigaction ours = {.sa_sigaction = on_fault,
                             .sa_flags     = SA_SIGINFO | SA_NODEFER};
    struct sigaction previous;

    libc_sigaction(SIGSEGV, &ours, &previous);
    if (previous.sa_sigaction != on_fault) {
        other_action = previous;
    }
}

/* The model's own mapping of the page differs in that it can be read. */
static bool find_page(const mapping_t *mapping, void *argument)
{
    search_t *search = argument;

    if ((mapping->inode == search->inode) && mapping->is_shared &&
        !mapping->is_readable &&
        (search->offset - mapping->offset < mapping->end - mapping->start)) {
        search->address = mapping->start + (search->offset - mapping->offset);
    }
    return search->address == 0;
}

void trap_page(uar_t *uar, trap_handler_t *handler)
{
    search_t search = {.offset = (uint64_t)uar->object.index * getpagesize()};
    trap_t *trap    = find_trap(0);
    struct stat status;

    store_handler = handler;
    install_handler();
    if (uar->is_trapped) {
        return;
    }

    syscall(SYS_fstat, fabric->contexts[uar->object.context].fd, &status);
    search.inode = status.st_ino;
    maps_visit(find_page, &search);
    if ((trap == NULL) || (search.address == 0) ||
        (syscall(SYS_mprotect, search.address, getpagesize(), PROT_NONE) !=
         0)) {
        die("cannot trap a page of doorbell registers");
    }

    uar->is_trapped = true;
    trap->uar       = uar;
    __atomic_store_n(&trap->address, search.address, __ATOMIC_RELEASE);
}

void trap_forget(const uar_t *uar)
{
    for (trap_t *trap = traps; trap < traps + MAX_TRAPS; ++trap) {
        if (trap->uar == uar) {
            __atomic_store_n(&trap->address, 0, __ATOMIC_RELEASE);
        }
    }
}
