#include "daemon/collector/bus/peers.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "core/base/file.h"
#include "daemon/common/log.h"
#include "daemon/common/runtime.h"

/* Those who hold a pause cannot fill the table, so a newcomer always finds a connection to replace. */
enum { PEER_LIMIT = LEASE_LIMIT + 64 };

typedef struct Peer {
    Peers *peers;
    sd_bus *connection; /* NULL if this place is free */
    char name[32];
    uint64_t heard_at;
} Peer;

struct Peers {
    BusObject *object;
    struct sockaddr_un address;
    sd_event *loop;
    sd_event_source *listener; /* owns its socket; NULL while there is none */
    struct stat file;          /* the listener's */
    int last_result;           /* of making it */
    Peer table[PEER_LIMIT];
    unsigned long n_accepted;
};

DEFINE_CLEANUP(Peers *, peers_free)

static void drop(Peer *peer)
{
    leases_release_untimed_of(&peer->peers->object->leases, peer->name);
    peer->connection = sd_bus_close_unref(peer->connection);
}

static int on_disconnected(sd_bus_message *message, void *peer, sd_bus_error *error)
{
    drop(peer);
    return 0;
}

static int on_message(sd_bus_message *message, void *context, sd_bus_error *error)
{
    Peer *peer = context;

    peer->heard_at = monotonic_now();
    return 0;
}

/* Takes the descriptor. */
static int serve(Peers *peers, Peer *peer, int fd)
{
    *peer = (Peer){ .peers = peers, .heard_at = monotonic_now() };
    snprintf(peer->name, sizeof(peer->name), "peer-%lu", ++peers->n_accepted);

    int r = sd_bus_new(&peer->connection);
    if (r >= 0)
        r = sd_bus_set_fd(peer->connection, fd, fd);
    if (r < 0) {
        close(fd);
        return r;
    }

    sd_bus *bus = peer->connection;
    r = sd_bus_set_server(bus, true, (sd_id128_t){ .qwords = { 1, peers->n_accepted } });
    if (r >= 0)
        r = sd_bus_set_description(bus, peer->name);
    if (r >= 0)
        r = bus_add_object(bus, peers->object);
    if (r >= 0)
        r = sd_bus_add_filter(bus, NULL, on_message, peer);
    if (r >= 0)
        r = sd_bus_match_signal_async(bus, NULL, "org.freedesktop.DBus.Local", NULL,
                                      "org.freedesktop.DBus.Local", "Disconnected", on_disconnected, NULL,
                                      peer);
    if (r >= 0)
        r = sd_bus_start(bus);
    if (r < 0)
        return r;
    return sd_bus_attach_event(bus, peers->loop, SD_EVENT_PRIORITY_NORMAL);
}

/* Closes the connection that has been silent for longest, unless a pause depends on it. NULL if there is
 * none. */
static Peer *drop_quietest(Peers *peers)
{
    Peer *quietest = NULL;

    for (Peer *peer = peers->table; peer < peers->table + PEER_LIMIT; peer++) {
        if (!peer->connection || leases_depend_on(&peers->object->leases, peer->name))
            continue;
        if (!quietest || peer->heard_at < quietest->heard_at)
            quietest = peer;
    }
    if (quietest) {
        log_event(LOG_WARNING, "bus",
                  "no room for another client on %s; closing the one that is longest silent",
                  peers->address.sun_path);
        drop(quietest);
    }
    return quietest;
}

static Peer *make_room(Peers *peers)
{
    for (Peer *peer = peers->table; peer < peers->table + PEER_LIMIT; peer++)
        if (!peer->connection)
            return peer;
    return drop_quietest(peers);
}

static bool is_root_or_our_user(int fd)
{
    struct ucred client;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client, &(socklen_t){ sizeof(client) }) < 0)
        return false;
    return client.uid == 0 || client.uid == geteuid();
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *context)
{
    CLEANUP(closep) int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    Peers *peers = context;

    /* The connection stays queued. Unless we can free a descriptor, it would wake this thread without end. */
    if (fd < 0 && is_shortage(-errno) && !drop_quietest(peers))
        usleep(100000);
    if (fd < 0 || !is_root_or_our_user(fd))
        return 0;

    Peer *peer = make_room(peers);
    assert(peer);
    if (serve(peers, peer, steal_fd(&fd)) < 0)
        drop(peer);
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
        listen(fd, SOMAXCONN) < 0)
        return negative_errno();
    return steal_fd(&fd);
}

static bool is_reachable(const Peers *peers)
{
    return peers->listener && file_is_at(&peers->file, peers->address.sun_path);
}

static int make_listener(Peers *peers)
{
    CLEANUP(closep) int fd = listen_at(&peers->address);
    if (fd < 0)
        return fd;

    peers->listener = sd_event_source_disable_unref(peers->listener);
    int r = stat(peers->address.sun_path, &peers->file) < 0 ? negative_errno() : 0;
    if (r == 0)
        r = sd_event_add_io(peers->loop, &peers->listener, fd, EPOLLIN, on_connection, peers);
    if (r < 0) {
        unlink(peers->address.sun_path);
        return r;
    }
    sd_event_source_set_io_fd_own(peers->listener, true);
    steal_fd(&fd);
    return 0;
}

int peers_listen(Peers *peers)
{
    if (is_reachable(peers))
        return 0;

    int r = make_listener(peers);
    if (r < 0 && r != peers->last_result && !is_shortage(r))
        log_event(LOG_WARNING, "bus", "cannot listen on %s: %s", peers->address.sun_path, strerror(-r));
    peers->last_result = r;
    return r;
}

int peers_new(Peers **out, sd_event *loop, BusObject *object)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    if (!runtime_path(address.sun_path, sizeof(address.sun_path), NULL, CONTROL_SOCKET))
        return 0;
    CLEANUP(peers_freep) Peers *peers = calloc(1, sizeof(*peers));
    if (!peers)
        return -ENOMEM;

    *peers = (Peers){ .object = object, .address = address, .loop = loop };
    int r = peers_listen(peers);
    if (is_shortage(r))
        return r;
    *out = STEAL(peers);
    return 0;
}

void peers_free(Peers *peers)
{
    if (!peers)
        return;
    for (size_t i = 0; i < PEER_LIMIT; i++)
        sd_bus_close_unref(peers->table[i].connection);
    if (is_reachable(peers))
        unlink(peers->address.sun_path);
    sd_event_source_disable_unref(peers->listener);
    free(peers);
}
