/*
 * perfstatd-web: the part of the daemon that faces the network. Only perfstatd starts it, with the channel as
 * its standard input, and with one of these arguments:
 *
 *   --serve         serve until the channel ends
 *   --serve-again   likewise, but what the first one has said about its sandbox is not said again
 *   --check         try the secrets of one message; print what is wrong, or the Lifetimes as four numbers
 */
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "core/base/text.h"
#include "daemon/common/channel.h"
#include "daemon/common/log.h"
#include "daemon/web/access.h"
#include "daemon/web/hasher.h"
#include "daemon/web/sandbox.h"
#include "daemon/web/server.h"

/* The hasher starts without privileges, but before the filter forbids new threads. */
static int enter_sandbox(bool tells, int *hasher)
{
    Error limitation = { "" };
    bool is_root = geteuid() == 0;

    int r = sandbox_drop_privileges(&limitation);
    if (r < 0)
        return -EPERM;
    if (hasher && (*hasher = hasher_start()) < 0)
        return *hasher;
    r = sandbox_filter_calls();
    if (is_shortage(r))
        return r;

    if (tells && r < 0)
        log_warning("the web process runs without a seccomp filter, which this kernel refuses: %s",
                    strerror(-r));
    if (tells && limitation.message[0])
        log_event(is_root ? LOG_WARNING : LOG_INFO, NULL, "%s", limitation.message);
    return 0;
}

static int check(Error *error)
{
    CLEANUP(access_unrefp) Access *access = NULL;
    CLEANUP(closep) int secrets = -1;
    Message message;

    poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, -1);
    int r = channel_receive(STDIN_FILENO, &message, &secrets, &(size_t){ 1 });
    if (r >= 0)
        r = access_new(&access, secrets, error);
    if (r >= 0)
        r = access_try_handshake(access, error);
    if (r < 0)
        return r;

    const Lifetimes *found = &access->lifetimes;
    fprintf(stderr, "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, found->own.from, found->own.until,
            found->authorities.from, found->authorities.until);
    return 0;
}

/* Libraries' exit handlers may need calls that the filter forbids. */
static _Noreturn void end(int result)
{
    if (result < 0)
        log_error("the web process cannot go on: %s", strerror(-result));
    _exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int serve(int hasher, size_t descriptor_limit)
{
    sd_event *loop;
    Server *server;

    int r = sd_event_new(&loop);
    if (r >= 0)
        r = server_new(&server, loop, STDIN_FILENO, hasher, descriptor_limit, end);
    malloc_trim(0); /* building the filter took more than serving does */
    return r < 0 ? r : sd_event_loop(loop);
}

int main(int argc, char **argv)
{
    const char *mode = argc == 2 ? argv[1] : "";
    bool checks = text_equal(mode, "--check"), is_first = text_equal(mode, "--serve");
    Error error = { "" };

    if (!checks && !is_first && !text_equal(mode, "--serve-again")) {
        fputs("perfstatd-web is a part of perfstatd, which starts it by itself.\n", stderr);
        return EXIT_USAGE;
    }
    prctl(PR_SET_NAME, "perfstatd-web", 0UL, 0UL, 0UL);
    closefrom(STDERR_FILENO + 1);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN); /* "pkill -HUP perfstatd" reaches us too */
    log_as_daemon();         /* or a flood of handshakes would become one for the collector */
    log_for_relay();

    size_t descriptor_limit = (size_t)sysconf(_SC_OPEN_MAX);
    int hasher = -1, r = enter_sandbox(is_first, checks ? NULL : &hasher);
    if (!checks)
        end(r < 0 ? r : serve(hasher, descriptor_limit));

    if (r >= 0)
        r = check(&error);
    if (r >= 0)
        _exit(EXIT_SUCCESS);
    fputs(error_message(&error, r), stderr);
    _exit(r == -EINVAL ? EXIT_USAGE : EXIT_FAILURE);
}
