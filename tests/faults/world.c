#include "tests/faults/world.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "core/base/duration.h"
#include "core/event/tracepoints.h"
#include "daemon/common/log.h"
#include "tests/scenarios/touch_pages.h"

enum { PAGES = 64 };

/* Inherited descriptors start at 3, so ours keep out of the way. */
static int move_up(int fd)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_OWN_DESCRIPTOR);

    if (moved < 0)
        fail("cannot move a descriptor: %m");
    close(fd);
    return moved;
}

/* It works for each byte that it is sent, and ends with the driver. */
static void start_worker(World *world)
{
    int pair[2];
    char byte;

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 || (world->worker = fork()) < 0)
        fail("cannot start the worker: %m");
    if (world->worker == 0) {
        close(pair[0]);
        while (read(pair[1], &byte, 1) == 1) {
            touch_pages(PAGES);
            send(pair[1], &byte, 1, MSG_NOSIGNAL);
        }
        _exit(EXIT_SUCCESS);
    }
    close(pair[1]);
    world->worker_line = move_up(pair[0]);
}

void world_work(const World *world)
{
    char byte = 0;

    touch_pages(PAGES);
    if (write(world->worker_line, &byte, 1) != 1 || read(world->worker_line, &byte, 1) != 1)
        fail("the worker is gone");
}

void world_finish(World *world)
{
    close(world->worker_line);
    waitpid(world->worker, NULL, 0);
}

void world_prepare(World *world)
{
    start_worker(world);

    /* The daemon keeps tracefs open for as long as the process lives, which here outlasts the daemon. */
    for (int fd = 3; fd < FIRST_OWN_DESCRIPTOR; fd++)
        dup2(STDIN_FILENO, fd);
    tracepoints_keep_access();
    for (int fd = 3; fd < FIRST_OWN_DESCRIPTOR; fd++)
        close(fd);
}

/* setenv() would keep each value for ever. */
#define SET_VARIABLE(...)                            \
    do {                                             \
        static char text_[2048];                     \
        snprintf(text_, sizeof(text_), __VA_ARGS__); \
        putenv(text_);                               \
    } while (0)

void world_open(World *world)
{
    struct sockaddr_un address = { AF_UNIX, "" };
    int length =
        snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "perfstatd-faults-%d", getpid());

    world->notifications = move_up(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
    if (bind(world->notifications, (struct sockaddr *)&address,
             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) < 0)
        fail("cannot listen for notifications: %m");
    SET_VARIABLE("NOTIFY_SOCKET=@%s", address.sun_path + 1);
}

static void forget_stored(World *world, bool is_state)
{
    for (size_t i = world->n_stored; i-- > 0;)
        if (world->stored[i].is_state == is_state) {
            close(world->stored[i].fd);
            world->stored[i] = world->stored[--world->n_stored];
        }
}

void world_close(World *world)
{
    world_stop(world);
    forget_stored(world, true);
    forget_stored(world, false);
    close(world->notifications);
}

static bool take_notification(World *world)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MOST_STORED * sizeof(int))];
    char text[4096] = "";
    struct msghdr message = { .msg_iov = &(struct iovec){ text, sizeof(text) - 1 },
                              .msg_iovlen = 1,
                              .msg_control = control,
                              .msg_controllen = sizeof(control) };

    if (recvmsg(world->notifications, &message, 0) < 0)
        return false;
    bool is_state = strstr(text, "FDNAME=state");
    world->told_ready = strstr(text, "READY=1") || (world->told_ready && !strstr(text, "RELOADING=1"));
    if (strstr(text, "FDSTOREREMOVE=1"))
        forget_stored(world, is_state);

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    for (size_t i = 0; rights && CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; i++) {
        if (world->n_stored == MOST_STORED)
            fail("the descriptor store overflows");
        world->stored[world->n_stored++] = (Stored){ move_up(((const int *)CMSG_DATA(rights))[i]), is_state };
    }
    return true;
}

static void take_notifications(World *world)
{
    while (take_notification(world))
        ;
}

static void pass_stored(const World *world)
{
    Error names = { "" };

    for (size_t i = 0; i < world->n_stored; i++) {
        if (fcntl(3 + (int)i, F_GETFD) >= 0)
            fail("descriptor %zu has leaked", 3 + i);
        dup2(world->stored[i].fd, 3 + (int)i);
        error_append(&names, "%s%s", i > 0 ? ":" : "", world->stored[i].is_state ? "state" : "counters");
    }
    SET_VARIABLE("LISTEN_PID=%d", world->n_stored > 0 ? getpid() : 1);
    SET_VARIABLE("LISTEN_FDS=%zu", world->n_stored);
    SET_VARIABLE("LISTEN_FDNAMES=%s", names.message);
}

/* A start that failed may have left some switched off, which the next process would not find so. */
static void use_all_capabilities(void)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct data[2] = { { 0 } };

    syscall(SYS_capget, &header, data);
    for (size_t i = 0; i < ELEMENTS(data); i++)
        data[i].effective = data[i].permitted;
    syscall(SYS_capset, &header, data);
}

void world_start(World *world)
{
    Error error = { "" };
    int r;

    pass_stored(world);
    use_all_capabilities();
    log_as_daemon();
    world->source.file = world->files[world->version];
    world->told_ready = world->is_watched = false;
    AS_DAEMON(world, r = manager_new(&world->manager, &world->source, &error));

    /* Status 2 says that the settings are at fault, and keeps systemd from trying again. */
    if (log_exit_status(r, &error) == EXIT_USAGE)
        fail("a failed start blames the settings");
    if (r < 0 && !world->injecting)
        fail("the daemon does not start");
    if (r < 0) /* as the end of the process would */
        for (size_t i = 0; i < world->n_stored; i++)
            close(3 + (int)i);
    take_notifications(world);
    world_turn(world, 0);
}

void world_stop(World *world)
{
    if (!world->manager)
        return;
    sd_event_exit(world->manager->loop, 0);
    AS_DAEMON(world, manager_run(world->manager));
    AS_DAEMON(world, mailbox_empty(&world->manager->mailbox));
    AS_DAEMON(world, manager_stop(world->manager));
    AS_DAEMON(world, manager_free(STEAL(world->manager)));
    take_notifications(world);
}

static void on_reloaded(Letter *letter)
{
}

void world_reload(World *world)
{
    BusRequest request = { .kind = REQUEST_RELOAD, .result = 1, .answer.open = on_reloaded };
    Manager *manager = world->manager;

    world->source.file = world->files[!world->version];
    STAILQ_INSERT_TAIL(&manager->jobs.requests, &request, link);
    AS_DAEMON(world, manager_start_next_job(manager));
    while (request.result == 1)
        AS_DAEMON(world, mailbox_empty(&manager->mailbox));
    if (request.result < 0 && !world->injecting)
        fail("the daemon does not reload");
    if (request.result == -EINVAL)
        fail("a failed reload blames the settings");
    world->version ^= request.result >= 0;
    world->source.file = world->files[world->version];
    take_notifications(world);
}

void world_turn(World *world, uint64_t patience)
{
    enum { MOST_EVENTS = 1000, MOST_IN_VAIN = 20 };
    int r = 1;

    for (int n = 0; world->manager && r > 0; n++) {
        /* While every call fails, no call can make a descriptor any less ready. */
        if (n >= MOST_IN_VAIN && injector.lasting && injector.failed && world->injecting)
            return;
        if (n == MOST_EVENTS)
            fail("the event loop spins");
        AS_DAEMON(world, r = sd_event_run(world->manager->loop, n == 0 ? patience / MICROSECOND : 0));
        take_notifications(world);
    }
    if (r < 0) {
        log_error("the event loop has failed: %s", strerror(-r));
        world_stop(world);
    }
}

void world_pass_second(World *world)
{
    injector.skipped += SECOND;
    world_turn(world, 0);
}
