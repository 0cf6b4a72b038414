#include "daemon/web/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { NOBODY = 65534 };

DEFINE_CLEANUP(cap_t, cap_free)
DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

/* We have what the collector has. Without CAP_KILL, it could not end a process of another user. */
static bool leave_root(void)
{
    CLEANUP(cap_freep) cap_t held = cap_get_proc();
    cap_flag_value_t may_kill = CAP_CLEAR;

    cap_get_flag(held, CAP_KILL, CAP_EFFECTIVE, &may_kill);
    return may_kill == CAP_SET && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
           setresuid(NOBODY, NOBODY, NOBODY) == 0;
}

int sandbox_drop_privileges(Error *limitation)
{
    CLEANUP(cap_freep) cap_t none = cap_init();

    if (geteuid() != 0 || !leave_root())
        error_format(limitation,
                     "the web process cannot change its user, so it shares uid %u with the collector",
                     geteuid());

    /* A change of user resets the last two, so they come after it. */
    if (!none || cap_set_proc(none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) < 0 ||
        prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL) < 0 ||
        prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) < 0)
        return negative_errno();
    return 0;
}

/* clang-format off */
static const char *const allowed_calls[] = {
    /* On the descriptors that it has, or accepts. */
    "accept4", "close", "getpeername", "getsockname", "getsockopt", "lseek", "_llseek", "pread64", "read", "readv",
    "recv", "recvfrom", "recvmsg", "setsockopt", "shutdown", "write", "writev",
    /* The event loop. */
    "epoll_create1", "epoll_ctl", "epoll_pwait", "epoll_pwait2", "epoll_wait", "eventfd2", "poll", "ppoll",
    "timerfd_create", "timerfd_settime", "timerfd_settime64",
    /* Memory, time and random numbers. */
    "brk", "madvise", "mremap", "munmap", "clock_gettime", "clock_gettime64", "gettimeofday", "time", "getrandom",
    /* Itself. */
    "exit", "exit_group", "futex", "futex_time64", "getpid", "getrusage", "gettid", "restart_syscall",
    "rt_sigprocmask", "rt_sigreturn", "sched_yield", "sigaltstack",
};
/* clang-format on */

/* A call that is allowed only if one argument, under a mask, has a certain value. */
typedef struct Condition {
    const char *call;
    unsigned argument;
    uint32_t mask, value;
} Condition;

static int allow(scmp_filter_ctx filter, const char *call, const Condition *condition)
{
    int number = seccomp_syscall_resolve_name(call);

    if (number == __NR_SCMP_ERROR) /* newer than this libseccomp, and libc does without */
        return 0;
    if (!condition)
        return seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    return seccomp_rule_add(
        filter, SCMP_ACT_ALLOW, number, 1,
        SCMP_CMP(condition->argument, SCMP_CMP_MASKED_EQ, condition->mask, condition->value));
}

int sandbox_filter_calls(void)
{
    const Condition conditions[] = {
        /* No new code. */
        { "mmap", 2, PROT_EXEC, 0 },
        { "mmap2", 2, PROT_EXEC, 0 },
        /* With TCP Fast Open, or from a datagram socket, sending would reach a new peer. */
        { "send", 3, MSG_FASTOPEN, 0 },
        { "sendto", 3, MSG_FASTOPEN, 0 },
        { "sendmsg", 2, MSG_FASTOPEN, 0 },
        { "socketpair", 1, ~(uint32_t)(SOCK_NONBLOCK | SOCK_CLOEXEC), SOCK_STREAM },
        /* The commands up to F_SETFL. F_SETOWN would have the kernel signal any process for us. */
        { "fcntl", 1, ~(uint32_t)F_GETFL, 0 },
        { "fcntl", 1, UINT32_MAX, F_SETFL },
        { "fcntl64", 1, ~(uint32_t)F_GETFL, 0 },
        { "fcntl64", 1, UINT32_MAX, F_SETFL },
        /* Only on itself; abort() needs the second. */
        { "sched_setaffinity", 0, UINT32_MAX, 0 },
        { "tgkill", 0, UINT32_MAX, (uint32_t)getpid() },
    };
    /* Libraries try things that they can do without, so a call that is not allowed fails rather than kills.
     */
    CLEANUP(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int r = filter ? seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, true) : -ENOMEM; /* for the hasher too */

    for (size_t i = 0; r >= 0 && i < ELEMENTS(allowed_calls); i++)
        r = allow(filter, allowed_calls[i], NULL);
    for (size_t i = 0; r >= 0 && i < ELEMENTS(conditions); i++)
        r = allow(filter, conditions[i].call, &conditions[i]);
    return r < 0 ? r : seccomp_load(filter);
}
