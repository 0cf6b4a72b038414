#include "daemon/ctl/group_witness.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/ctl/wait.h"

/* timeout(1) signals first its child, and then the group. */
#define PATIENCE (100 * MILLISECOND)

static _Noreturn void answer(int line)
{
    int signal;

    prctl(PR_SET_NAME, "group-witness"); /* so that killall does not pass for a signal to the group */
    dup2(line, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    while (read(STDIN_FILENO, &signal, sizeof(signal)) == sizeof(signal)) {
        sigset_t asked;

        sigemptyset(&asked);
        sigaddset(&asked, signal);
        send(STDIN_FILENO, &(bool){ signal_wait(&asked, monotonic_now() + PATIENCE, NULL) }, sizeof(bool),
             MSG_NOSIGNAL);
    }
    _exit(0);
}

int group_witness_start(GroupWitness *witness)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return negative_errno();
    CLEANUP(closep) int far_end = ends[1];
    witness->line = ends[0];

    pid_t pid = fork();
    if (pid == 0)
        answer(far_end);
    witness->pid = MAX(pid, 0);
    return pid < 0 ? negative_errno() : 0;
}

bool group_witness_has_had(const GroupWitness *witness, int signal)
{
    bool has;

    return send(witness->line, &signal, sizeof(signal), MSG_NOSIGNAL) == sizeof(signal) &&
           read(witness->line, &has, sizeof(has)) == sizeof(has) && has;
}

void group_witness_stop(GroupWitness *witness)
{
    closep(&witness->line);
    if (witness->pid != 0) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    *witness = NO_WITNESS;
}
