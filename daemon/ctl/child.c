#include "daemon/ctl/child.h"

#include <fcntl.h>
#include <math.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "core/kernel/kernel_time.h"
#include "daemon/common/log.h"
#include "daemon/ctl/wait.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

static struct {
    bool are_saved;
    sigset_t mask;
    struct sigaction on_broken_pipe;
    struct rlimit open_files;
} surroundings;

void child_save_surroundings(void)
{
    if (surroundings.are_saved)
        return;
    sigprocmask(SIG_BLOCK, NULL, &surroundings.mask);
    sigaction(SIGPIPE, NULL, &surroundings.on_broken_pipe);
    getrlimit(RLIMIT_NOFILE, &surroundings.open_files);
    surroundings.are_saved = true;
}

/* The gate closes on exec, and otherwise carries back the reason why there was none. */
static _Noreturn void run_child(char **command, int gate, bool is_quiet)
{
    char go;

    if (is_quiet) {
        int null = open("/dev/null", O_RDWR | O_CLOEXEC);

        dup2(null, STDIN_FILENO);
        dup2(null, STDOUT_FILENO);
    }
    setrlimit(RLIMIT_NOFILE, &surroundings.open_files);
    sigaction(SIGPIPE, &surroundings.on_broken_pipe, NULL);
    if (read(gate, &go, 1) != 1)
        _exit(EXIT_CANNOT_RUN);
    sigprocmask(SIG_SETMASK, &surroundings.mask, NULL);
    execvp(command[0], command);

    int reason = errno;
    send(gate, &reason, sizeof(reason), MSG_NOSIGNAL);
    _exit(reason == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int child_prepare(Child *child, char **command, Error *error)
{
    static const int passed_on[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2 };
    int gate[2];

    child_save_surroundings();
    sigemptyset(&child->awaited);
    sigaddset(&child->awaited, SIGCHLD);
    for (size_t i = 0; i < ELEMENTS(passed_on); i++)
        sigaddset(&child->awaited, passed_on[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child->awaited, NULL);

    if (child->adopts_orphans)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (group_witness_start(&child->witness) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set(error, -EIO, "cannot start %s: %m", command[0]);
    CLEANUP(closep) int far_end = gate[1];
    child->gate = gate[0];
    child->name = command[0];

    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, -EIO, "cannot start %s: %m", command[0]);
    if (pid == 0) {
        close(child->gate);
        run_child(command, far_end, child->is_quiet);
    }
    child->pid = pid;
    signal(SIGPIPE, SIG_IGN); /* the command is seen to its end even if nobody reads our output */
    return 0;
}

bool child_start(Child *child)
{
    CLEANUP(closep) int gate = steal_fd(&child->gate);
    int reason;

    child->started_at = monotonic_now();
    if (send(gate, "", 1, MSG_NOSIGNAL) != 1 || read(gate, &reason, sizeof(reason)) != sizeof(reason))
        return true;
    child->has_failed = true;
    log_error("cannot run %s: %s", child->name, strerror(reason));
    child_wait(child, UINT64_MAX);
    return false;
}

/* A command that is in our group has had what was sent to the group, as it has what a terminal sends. */
static void pass_on(Child *child, const siginfo_t *sent)
{
    sigset_t same;

    sigemptyset(&same);
    sigaddset(&same, sent->si_signo);
    child->was_interrupted |= sent->si_signo != SIGUSR1 && sent->si_signo != SIGUSR2;

    bool is_for_group = group_witness_has_had(&child->witness, sent->si_signo);
    if (is_for_group)
        signal_wait(&same, 0, NULL); /* we may have had it by ourselves as well */
    if (sent->si_code != SI_KERNEL && !(is_for_group && getpgid(child->pid) == getpgrp()))
        kill(child->pid, sent->si_signo);
}

/* As init would. The command may be waiting for one to be gone. */
static void reap_orphans(const Child *child)
{
    for (;;) {
        siginfo_t ended = { 0 };

        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 || ended.si_pid == 0)
            return;
        if (ended.si_pid == child->pid || ended.si_pid == child->witness.pid)
            return;
        waitpid(ended.si_pid, NULL, 0);
    }
}

bool child_wait_for_exit(Child *child, uint64_t deadline)
{
    siginfo_t ended = { 0 }, sent;

    if (child->pid == 0)
        return true;
    while (waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0) {
        if (child->adopts_orphans)
            reap_orphans(child);
        if (!signal_wait(&child->awaited, deadline, &sent))
            return false;
        if (sent.si_signo != SIGCHLD)
            pass_on(child, &sent);
    }
    return true;
}

bool child_wait(Child *child, uint64_t deadline)
{
    sigset_t ending = ending_signals();
    int status = 0;

    if (child->pid == 0)
        return true;
    if (!child_wait_for_exit(child, deadline))
        return false;
    wait4(child->pid, &status, WNOHANG, &child->usage);
    child->ended_at = monotonic_now();
    child->was_interrupted |= signal_wait(&ending, 0, NULL);
    child->pid = 0;
    child->status = WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    return true;
}

double child_cpu_time(const Child *child, struct timeval time)
{
    double seconds = (double)time.tv_sec + (double)time.tv_usec / 1e6;
    double elapsed = (double)(child->ended_at - MIN(child->ended_at, child->started_at)) / SECOND;

    return time_is_possible(seconds, elapsed, count_possible_cpus()) ? seconds : NAN;
}

void child_done(Child *child)
{
    closep(&child->gate);
    child_wait(child, UINT64_MAX);
    group_witness_stop(&child->witness);
}
