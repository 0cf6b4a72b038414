#include "daemon/collector/bus/peers.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "daemon/common/log.h"
#include "daemon/common/runtime.h"

enum { PEER_LIMIT = 16 };

struct Peers {
    BusObject *object;
    struct sockaddr_un address;
    sd_event_source *listener; /* owns its socket */
    sd_bus *connections[PEER_LIMIT];
    unsigned long n_accepted;
};

DEFINE_CLEANUP(Peers *, peers_free)

static void drop(Peers *peers, sd_bus **connection)
{
    const char *name = NULL;

    if (*connection && sd_bus_get_description(*connection, &name) >= 0)
        leases_release_untimed_of(&peers->object->leases, name);
    *connection = sd_bus_close_unref(*connection);
}

static int on_disconnected(sd_bus_message *message, void *context, sd_bus_error *error)
{
    Peers *peers = context;

    for (size_t i = 0; i < PEER_LIMIT; i++)
        if (peers->connections[i] == sd_bus_message_get_bus(message))
            drop(peers, &peers->connections[i]);
    return 0;
}

/* Takes the descriptor. */
static int serve(Peers *peers, sd_bus **connection, int fd)
{
    char name[32];

    snprintf(name, sizeof(name), "peer-%lu", ++peers->n_accepted);
    int r = sd_bus_new(connection);
    if (r < 0 || (r = sd_bus_set_fd(*connection, fd, fd)) < 0) {
        close(fd);
        return r;
    }
    r = sd_bus_set_server(*connection, true, (sd_id128_t){ .qwords = { 1, peers->n_accepted } });
    if (r >= 0)
        r = sd_bus_set_description(*connection, name);
    if (r >= 0)
        r = bus_add_object(*connection, peers->object);
    if (r >= 0)
        r = sd_bus_match_signal_async(*connection, NULL, "org.freedesktop.DBus.Local", NULL,
                                      "org.freedesktop.DBus.Local", "Disconnected", on_disconnected, NULL,
                                      peers);
    if (r >= 0)
        r = sd_bus_start(*connection);
    return r < 0 ? r
                 : sd_bus_attach_event(*connection, sd_event_source_get_event(peers->listener),
                                       SD_EVENT_PRIORITY_NORMAL);
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *context)
{
    CLEANUP(closep) int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    Peers *peers = context;
    struct ucred peer;

    if (fd < 0 && is_shortage(-errno))
        usleep(100000); /* the connection stays queued, and would wake this thread without end */
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
        (peer.uid != 0 && peer.uid != geteuid()))
        return 0;
    for (size_t i = 0; fd >= 0 && i < PEER_LIMIT; i++)
        if (!peers->connections[i] && serve(peers, &peers->connections[i], steal_fd(&fd)) < 0)
            drop(peers, &peers->connections[i]);
    return 0;
}

/* A socket that nobody listens on is left from a crash. */
static int listen_at(const struct sockaddr_un *address)
{
    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return negative_errno();
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0)
        return -EADDRINUSE;
    if (errno == ECONNREFUSED)
        unlink(address->sun_path);
    if (fchmod(fd, 0600) < 0 || bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        listen(fd, PEER_LIMIT) < 0)
        return negative_errno();
    return steal_fd(&fd);
}

int peers_new(Peers **out, sd_event *loop, BusObject *object)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    if (!runtime_path(address.sun_path, sizeof(address.sun_path), NULL, CONTROL_SOCKET))
        return 0;
    CLEANUP(peers_freep) Peers *peers = calloc(1, sizeof(*peers));
    CLEANUP(closep) int fd = peers ? listen_at(&address) : -ENOMEM;
    if (fd < 0 && !is_shortage(fd))
        log_event(LOG_WARNING, "bus", "cannot listen on %s: %s", address.sun_path, strerror(-fd));
    if (fd < 0)
        return is_shortage(fd) ? fd : 0;

    *peers = (Peers){ .object = object, .address = address };
    int r = sd_event_add_io(loop, &peers->listener, fd, EPOLLIN, on_connection, peers);
    if (r < 0)
        return r;
    sd_event_source_set_io_fd_own(peers->listener, true);
    steal_fd(&fd);
    *out = STEAL(peers);
    return 0;
}

void peers_free(Peers *peers)
{
    if (!peers)
        return;
    for (size_t i = 0; i < PEER_LIMIT; i++)
        sd_bus_close_unref(peers->connections[i]);
    sd_event_source_disable_unref(peers->listener);
    if (peers->address.sun_path[0])
        unlink(peers->address.sun_path);
    free(peers);
}
