#include "daemon/collector/web_child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "core/base/text.h"
#include "daemon/common/channel.h"
#include "daemon/common/log.h"

#define PROGRAM "perfstatd-web"

enum { CHECK_PATIENCE_MS = 10000 };

int web_program_open(Error *error)
{
    static const char *const places[] = { "/" PROGRAM, "/../libexec/perfstatd/" PROGRAM };
    char directory[PATH_MAX] = "", path[PATH_MAX + 64];

    if (readlink("/proc/self/exe", directory, sizeof(directory) - 1) < 0)
        return error_set(error, negative_errno(), "cannot find " PROGRAM ": /proc/self/exe: %m");
    *strrchr(directory, '/') = '\0';

    for (size_t i = 0; i < ELEMENTS(places); i++) {
        snprintf(path, sizeof(path), "%s%s", directory, places[i]);
        int fd = open(path, O_PATH | O_CLOEXEC);
        if (fd >= 0)
            return fd;
        if (errno != ENOENT)
            break;
    }
    return error_set(error, negative_errno(), "cannot find " PROGRAM ", which belongs in %s: %m", path);
}

/* Our environment may have secrets, so the child gets only what its libraries need. */
static void choose_environment(char **chosen, size_t room)
{
    size_t n = 0;

    for (char **entry = environ; *entry && n + 1 < room; entry++)
        if (text_after(*entry, "LD_LIBRARY_PATH=") || text_after(*entry, "GNUTLS_"))
            chosen[n++] = *entry;
    chosen[n] = NULL;
}

/* In a session of its own, it has no terminal to read from or to be signalled by. */
static int spawn(pid_t *pid, int program, const char *mode, int channel, int output)
{
    char *arguments[] = { PROGRAM, (char *)mode, NULL }, *environment[16], path[32];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    snprintf(path, sizeof(path), "/proc/self/fd/%d", program);
    choose_environment(environment, ELEMENTS(environment));
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);

    int failure = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; failure == 0 && fd <= STDERR_FILENO; fd++)
        failure = posix_spawn_file_actions_adddup2(&actions, output, fd);
    if (failure == 0)
        failure = posix_spawn(pid, path, &actions, &attributes, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -failure;
}

int web_child_start(WebChild *child, int program, const char *mode)
{
    int channel[2] = { -1, -1 }, output[2] = { -1, -1 }, r;

    /* If this were ignored, the pid could go to another process before we have killed ours. */
    signal(SIGCHLD, SIG_DFL);

    assert(child->pid == 0);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0 ||
        pipe2(output, O_CLOEXEC | O_NONBLOCK) < 0)
        r = negative_errno();
    else
        r = spawn(&child->pid, program, mode, channel[1], output[1]);
    closep(&channel[1]);
    closep(&output[1]);
    child->channel = channel[0];
    child->output = output[0];
    if (r < 0) {
        child->pid = 0;
        web_child_done(child);
    }
    return r;
}

int web_child_end(WebChild *child)
{
    int status = 0;

    if (child->pid == 0)
        return 0;
    closep(&child->channel);
    waitpid(child->pid, &status, kill(child->pid, SIGKILL) == 0 ? 0 : WNOHANG);
    child->pid = 0;
    return status;
}

void web_child_done(WebChild *child)
{
    web_child_end(child);
    closep(&child->channel);
    closep(&child->output);
}

static void read_lifetimes(Lifetimes *lifetimes, char *text)
{
    lifetimes->own.from = strtoll(text, &text, 10);
    lifetimes->own.until = strtoll(text, &text, 10);
    lifetimes->authorities.from = strtoll(text, &text, 10);
    lifetimes->authorities.until = strtoll(text, &text, 10);
}

int web_child_check(int program, int secrets, Lifetimes *lifetimes, Error *error)
{
    CLEANUP(web_child_done) WebChild child = NO_WEB_CHILD;
    char said[sizeof(Error)] = "";

    int r = web_child_start(&child, program, "--check");
    if (r >= 0)
        r = channel_send(child.channel, &(Message){ .type = MESSAGE_CONFIGURE }, &secrets, 1);
    if (r < 0)
        return error_set(error, r == -EINVAL ? -EIO : r, "cannot start " PROGRAM ": %s", strerror(-r));

    /* The channel ends when the child does. */
    poll(&(struct pollfd){ .fd = child.channel, .events = POLLIN }, 1, CHECK_PATIENCE_MS);
    int status = web_child_end(&child);
    const char *why = read(child.output, said, sizeof(said) - 1) > 0 ? text_trim(said) : "it gave no answer";
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0) {
        read_lifetimes(lifetimes, said);
        return 0;
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE)
        return error_set(error, -EINVAL, "%s", why);
    return error_set(error, -EIO, PROGRAM " could not check the certificate: %s", why);
}
