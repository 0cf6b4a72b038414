#include "daemon/collector/listeners.h"

#include <fcntl.h>
#include <netdb.h>

#include "daemon/common/channel.h"
#include "daemon/common/log.h"

static void drop_unwanted(Listeners *listeners)
{
    for (Listener **link = &listeners->first, *listener; (listener = *link);) {
        if (listener->wanted) {
            link = &listener->next;
            continue;
        }
        *link = listener->next;

        /* The web process has the socket too, and the port is to be free at once. */
        if (!listeners->activated)
            shutdown(listener->fd, SHUT_RDWR);
        close(listener->fd);
        free(listener);
    }
}

void listeners_done(Listeners *listeners)
{
    for (Listener *listener = listeners->first; listener; listener = listener->next)
        listener->wanted = false;
    drop_unwanted(listeners);
}

static int share_port(int fd, bool shared)
{
    return setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ shared }, sizeof(int));
}

static int open_socket(const Address *address, bool shared)
{
    const int on = 1, v6_only = !address->everywhere;
    bool v6 = address->any.sa_family == AF_INET6;

    CLEANUP(closep) int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 && errno == EAFNOSUPPORT && address->everywhere)
        return open_socket(&(Address){ .v4 = { .sin_family = AF_INET, .sin_port = address->v6.sin6_port } },
                           shared);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        (v6 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, sizeof(v6_only)) < 0) ||
        (shared && share_port(fd, true) < 0) ||
        bind(fd, &address->any, v6 ? sizeof(address->v6) : sizeof(address->v4)) < 0 ||
        listen(fd, SOMAXCONN) < 0 || (shared && share_port(fd, false) < 0))
        return negative_errno();

    return steal_fd(&fd);
}

static void log_listener(int fd, bool tls)
{
    char host[NI_MAXHOST], port[NI_MAXSERV];
    struct sockaddr_storage bound = { 0 };
    socklen_t length = sizeof(bound);

    if (getsockname(fd, (struct sockaddr *)&bound, &length) == 0 &&
        getnameinfo((struct sockaddr *)&bound, length, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0)
        log_info(bound.ss_family == AF_INET6 ? "serving http%s://[%s]:%s/metrics"
                                             : "serving http%s://%s:%s/metrics",
                 tls ? "s" : "", host, port);
}

/* Takes the descriptor. */
static int add_listener(Listeners *listeners, int fd, const Address *address)
{
    size_t n = 0;

    for (const Listener *other = listeners->first; other; other = other->next)
        n += other->wanted;
    Listener *listener = n < LISTENER_LIMIT ? malloc(sizeof(*listener)) : NULL;
    if (!listener) {
        close(fd);
        return n < LISTENER_LIMIT ? -ENOMEM : -E2BIG;
    }
    *listener = (Listener){ .next = listeners->first, .address = *address, .fd = fd, .wanted = true };
    listeners->first = listener;
    return 0;
}

int listeners_adopt(Listeners *listeners, int fd)
{
    listeners->activated = true;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return add_listener(listeners, fd, &(Address){ .everywhere = false });
}

static Listener *find_listener(const Listeners *listeners, const Address *address)
{
    Listener *listener = listeners->first;

    while (listener && (listener->address.everywhere != address->everywhere ||
                        memcmp(&listener->address.v6, &address->v6, sizeof(address->v6)) != 0))
        listener = listener->next;
    return listener;
}

static bool has_unwanted(const Listeners *listeners)
{
    for (const Listener *listener = listeners->first; listener; listener = listener->next)
        if (!listener->wanted)
            return true;
    return false;
}

static void share_unwanted(const Listeners *listeners, bool shared)
{
    for (Listener *listener = listeners->first; listener; listener = listener->next)
        if (!listener->wanted)
            share_port(listener->fd, shared);
}

static int listen_on(Listeners *listeners, const char *text, Error *error)
{
    Address address;

    int r = address_parse(&address, text, error);
    if (r < 0 || find_listener(listeners, &address))
        return r;

    /* In going from one address to all of them, our own old socket is in the way. It has to stay open until
     * the change is certain, so the two share the port. */
    int fd = open_socket(&address, false);
    if (fd == -EADDRINUSE && has_unwanted(listeners)) {
        share_unwanted(listeners, true);
        fd = open_socket(&address, true);
        share_unwanted(listeners, false);
    }
    r = fd < 0 ? fd : add_listener(listeners, fd, &address);
    if (r == -E2BIG)
        return error_set(error, -EINVAL, "listen: there can be at most %d addresses", LISTENER_LIMIT);
    return r < 0 ? error_set(error, -EIO, "cannot listen on %s: %s", text, strerror(-r)) : 0;
}

int listeners_prepare(Listeners *listeners, const Strings *addresses, Error *error)
{
    Address address;

    if (listeners->activated)
        return 0;
    for (Listener *listener = listeners->first; listener; listener = listener->next)
        listener->wanted = false;
    FOR_EACH(text, *addresses) {
        Listener *kept =
            address_parse(&address, *text, error) == 0 ? find_listener(listeners, &address) : NULL;
        if (kept)
            kept->wanted = true;
    }

    FOR_EACH(text, *addresses) {
        int r = listen_on(listeners, *text, error);
        if (r < 0)
            return r;
    }
    return 0;
}

void listeners_cancel(Listeners *listeners)
{
    for (Listener *listener = listeners->first; listener; listener = listener->next)
        listener->wanted = listener->committed;
    drop_unwanted(listeners);
}

void listeners_commit(Listeners *listeners, bool tls)
{
    drop_unwanted(listeners);

    for (Listener *listener = listeners->first; listener; listener = listener->next) {
        if (!listener->committed)
            log_listener(listener->fd, tls);
        listener->committed = true;
    }
}
