#include "daemon/ctl/child.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/common/log.h"
#include "daemon/ctl/wait.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

/* The gate closes on exec, and otherwise carries back the reason why there was none. */
static _Noreturn void run_child(char **command, int gate, const sigset_t *mask)
{
    char go;

    if (read(gate, &go, 1) != 1)
        _exit(EXIT_CANNOT_RUN);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);

    int reason = errno;
    send(gate, &reason, sizeof(reason), MSG_NOSIGNAL);
    _exit(reason == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int child_prepare(Child *child, char **command, Error *error)
{
    static const int passed_on[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2 };
    sigset_t original;
    int gate[2];

    sigemptyset(&child->awaited);
    sigaddset(&child->awaited, SIGCHLD);
    for (size_t i = 0; i < ELEMENTS(passed_on); i++)
        sigaddset(&child->awaited, passed_on[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child->awaited, &original);

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set(error, -EIO, "cannot start %s: %m", command[0]);
    CLEANUP(closep) int far_end = gate[1];
    child->gate = gate[0];
    child->name = command[0];

    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, -EIO, "cannot start %s: %m", command[0]);
    if (pid == 0) {
        close(child->gate);
        run_child(command, far_end, &original);
    }
    child->pid = pid;
    signal(SIGPIPE, SIG_IGN); /* the command is seen to its end even if nobody reads our output */
    return 0;
}

bool child_start(Child *child)
{
    CLEANUP(closep) int gate = steal_fd(&child->gate);
    int reason;

    if (send(gate, "", 1, MSG_NOSIGNAL) != 1 || read(gate, &reason, sizeof(reason)) != sizeof(reason))
        return true;
    child->has_failed = true;
    log_error("cannot run %s: %s", child->name, strerror(reason));
    child_wait(child, UINT64_MAX);
    return false;
}

bool child_wait(Child *child, uint64_t deadline)
{
    siginfo_t sent;
    int status = 0;

    if (child->pid == 0)
        return true;
    while (wait4(child->pid, &status, WNOHANG, &child->usage) == 0) {
        if (!signal_wait(&child->awaited, deadline, &sent))
            return false;
        if (sent.si_signo != SIGCHLD && sent.si_code != SI_KERNEL)
            kill(child->pid, sent.si_signo); /* a terminal has told the command already */
    }
    child->pid = 0;
    child->status = WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    return true;
}

void child_done(Child *child)
{
    closep(&child->gate);
    child_wait(child, UINT64_MAX);
}
