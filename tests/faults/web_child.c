/*
 * Takes the place of daemon/collector/web_child.c. The web process's code runs in this process and on the
 * daemon's loop, so that its calls fail in turn too. Where it would exit, its end of the channel closes.
 */
#include "daemon/collector/web_child.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "daemon/web/access.h"
#include "daemon/web/server.h"
#include "tests/faults/world.h"

static sd_event *loop;
static Server *server;
static int channel = -1, output = -1;

int our_event_new(sd_event **out) __asm__("__wrap_sd_event_new");
int real_event_new(sd_event **out) __asm__("__real_sd_event_new");

int our_event_new(sd_event **out)
{
    int r = real_event_new(out);

    loop = *out;
    return r;
}

int web_program_open(Error *error)
{
    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

    return fd < 0 ? negative_errno() : fd;
}

static void on_exit_of_server(int result)
{
    shutdown(channel, SHUT_RDWR);
}

int web_child_start(WebChild *child, int program, const char *mode)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return negative_errno();
    *child = (WebChild){ getpid(), pair[0], -1 };
    channel = pair[1];
    if (pipe2(pair, O_CLOEXEC | O_NONBLOCK) < 0)
        fail("cannot make a pipe: %m");
    child->output = pair[0];
    output = pair[1];

    /* On one thread the collector cannot answer while the server waits for it, so the wait fails at once. */
    fcntl(channel, F_SETFL, O_NONBLOCK);
    if (server_new(&server, loop, channel, -1, SIZE_MAX, on_exit_of_server) < 0)
        on_exit_of_server(-ENOMEM);
    return 0;
}

int web_child_end(WebChild *child)
{
    if (child->pid == 0)
        return 0;

    /* The end of a process cannot fail. */
    bool armed = injector.armed;
    injector.armed = false;
    server_free(STEAL(server));
    injector.armed = armed;

    closep(&channel);
    closep(&output);
    closep(&child->channel);
    child->pid = 0;
    return 0;
}

void web_child_done(WebChild *child)
{
    web_child_end(child);
    closep(&child->output);
}

int web_child_check(int program, int secrets, Lifetimes *lifetimes, Error *error)
{
    CLEANUP(access_unrefp) Access *access = NULL;

    int r = access_new(&access, secrets, error);
    if (r == 0)
        *lifetimes = access->lifetimes;
    return r;
}
