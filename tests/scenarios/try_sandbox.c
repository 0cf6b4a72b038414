/*
 * Enters the web process's seccomp filter, tries some calls, and prints of each whether it was allowed. It
 * keeps its user and capabilities, so that only the filter can refuse. Its calls do no harm, and aim at a
 * child of its own.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "daemon/web/sandbox.h"

static void tell(const char *call, long result)
{
    char line[64];
    int length =
        snprintf(line, sizeof(line), "%s %s\n", call, result < 0 && errno == EPERM ? "refused" : "allowed");

    if (write(STDOUT_FILENO, line, (size_t)length) < 0)
        _exit(EXIT_FAILURE);
}

int main(void)
{
    int pair[2], other[2];
    struct rlimit limit;
    char byte;

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0)
        return EXIT_FAILURE;
    pid_t child = fork();
    if (child == 0) {
        close(pair[0]);
        _exit(read(pair[1], &byte, 1) != 0);
    }
    if (child < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) < 0 || sandbox_filter_calls() < 0)
        return EXIT_FAILURE;

    tell("getpid", syscall(SYS_getpid));
    tell("stream-pair", socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, other));
    tell("datagram-pair", socketpair(AF_UNIX, SOCK_DGRAM, 0, other));
    tell("socket", socket(AF_INET, SOCK_STREAM, 0));
    tell("fast-open", sendto(pair[0], "", 0, MSG_FASTOPEN, NULL, 0));
    tell("open", open("/dev/null", O_RDONLY));
    tell("exec", execl("/nonexistent", "nothing", NULL));
    tell("code",
         mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? -1 : 0);
    tell("kill", kill(child, 0));
    tell("tgkill", syscall(SYS_tgkill, child, child, 0));
    tell("pidfd", syscall(SYS_pidfd_open, child, 0));
    tell("owner", fcntl(pair[0], F_SETOWN, child));
    tell("owner-by-ioctl", ioctl(pair[0], FIOSETOWN, &child));
    tell("ptrace", ptrace(PTRACE_SEIZE, child, NULL, NULL));
    tell("memory",
         process_vm_readv(child, &(struct iovec){ &byte, 1 }, 1, &(struct iovec){ &byte, 1 }, 1, 0));
    tell("limits", prlimit(child, RLIMIT_NOFILE, NULL, &limit));
    tell("perf", syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0));
    tell("bpf", syscall(SYS_bpf, -1, NULL, 0));
    _exit(EXIT_SUCCESS);
}
