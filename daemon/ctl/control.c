/* perfstatctl reload, reset, pause and resume. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/ctl/client.h"
#include "daemon/ctl/wait.h"
#include "daemon/log.h"
#include "daemon/setup.h"

#define DEFAULT_PAUSE (10 * MINUTE)

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

static int call_once(const Invocation *invocation, const char *method)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    int r = client_connect(&bus, invocation);
    return r < 0 ? r : client_call(bus, method, NULL, invocation->error, "");
}

int command_reload(Invocation *invocation)
{
    CLEANUP(setup_done) Setup setup = { 0 };
    uint64_t pid;

    int r = call_once(invocation, "Reload");
    if (r != -ENOTCONN || text_to_u64(getenv("MAINPID") ?: "", &pid) < 0 || pid == 0 || pid > INT_MAX)
        return r;

    /* This is the unit's ExecReload= on a host without a bus. A signal has no answer, so we find our own. */
    if (kill((pid_t)pid, SIGHUP) < 0)
        return error_set(invocation->error, -EIO, "cannot signal the daemon: %m");
    r = settings_load(&invocation->settings, &invocation->line.settings, invocation->error);
    return r < 0 ? r : setup_build_once(&setup, invocation->settings, false, invocation->error);
}

int command_reset(Invocation *invocation)
{
    return call_once(invocation, "Reset");
}

int command_resume(Invocation *invocation)
{
    return call_once(invocation, "Resume");
}

static int spawn(char **command, const sigset_t *mask, pid_t *child)
{
    posix_spawnattr_t attributes;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int r = posix_spawnp(child, command[0], NULL, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

/*
 * Runs the command and returns its exit status. The lease ends with our connection, so it cannot outlast us.
 * Ctrl-C is for the command, which may need a while to finish; we wait for that.
 */
static int run_paused(char **command, sd_bus **bus, uint64_t limit)
{
    uint64_t deadline = limit > 0 ? monotonic_now() + limit : UINT64_MAX;
    sigset_t awaited, original;
    pid_t child;
    int status = 0;

    sigemptyset(&awaited);
    for (const int *number = (const int[]){ SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0 }; *number; number++)
        sigaddset(&awaited, *number);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &original);

    int r = spawn(command, &original, &child);
    if (r < 0) {
        log_error("cannot run %s: %s", command[0], strerror(-r));
        return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t sent;

        if (!signal_wait(&awaited, *bus ? deadline : UINT64_MAX, &sent))
            *bus = sd_bus_flush_close_unref(*bus);
        else if (sent.si_signo != SIGCHLD && sent.si_code != SI_KERNEL)
            kill(child, sent.si_signo); /* a terminal has told the command already */
    }
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

int command_pause(Invocation *invocation)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    char **command = invocation->line.command && *invocation->line.command ? invocation->line.command : NULL;
    uint64_t length = command ? 0 : DEFAULT_PAUSE;
    char reason[128];

    if (invocation->length && (duration_parse(invocation->length, &length) < 0 || length < MILLISECOND))
        return error_set(invocation->error, -EINVAL,
                         "--for: expected a duration such as 30s or 10m, not '%s'", invocation->length);
    snprintf(reason, sizeof(reason), "for %s", command ? command[0] : duration_text(length).text);
    text_repair_utf8(reason);

    int r = client_connect(&bus, invocation);
    if (r == 0)
        r = client_call(bus, "Pause", NULL, invocation->error, "st", reason,
                        command ? 0 : length / MICROSECOND);
    if (r < 0)
        return r;
    if (command)
        return run_paused(command, &bus, length);
    if (!invocation->json)
        printf("Paused %s; 'perfstatctl resume' ends that sooner.\n", reason);
    return 0;
}
