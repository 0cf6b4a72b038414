/*
 * Connections are accepted here rather than by libmicrohttpd, which takes only one listener and can stop
 * accepting for good once it has been full.
 */
#include "daemon/collector/web.h"

#include <fcntl.h>
#include <netdb.h>

#include "config/address.h"
#include "core/base/duration.h"
#include "core/base/shortage.h"
#include "daemon/common/log.h"
#include "daemon/web/tunnel.h"

#define ACCEPT_BACKOFF SECOND

typedef struct Listener {
    struct Listener *next;
    Address address;
    sd_event_source *source; /* owns the socket */
    bool wanted, announced;
} Listener;

struct Web {
    sd_event *loop;
    HttpServer *server;
    HttpErrors errors;
    ProcessFiles process_files;
    Access *access;
    Tunnels tunnels;
    sd_event_source *server_ready, *server_timer, *backoff_timer;
    Listener *listeners;
    bool activated;
};

DEFINE_CLEANUP(Web *, web_free)

static void run_server(Web *web)
{
    uint64_t patience = http_server_run(web->server);

    if (patience != UINT64_MAX)
        sd_event_source_set_time_relative(web->server_timer, patience / MICROSECOND);
    sd_event_source_set_enabled(web->server_timer, patience == UINT64_MAX ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static int on_server_ready(sd_event_source *source, int fd, uint32_t events, void *web)
{
    run_server(web);
    return 0;
}

static int on_server_timer(sd_event_source *source, uint64_t time, void *web)
{
    run_server(web);
    return 0;
}

static void back_off(Web *web)
{
    for (Listener *listener = web->listeners; listener; listener = listener->next)
        sd_event_source_set_enabled(listener->source, SD_EVENT_OFF);
    sd_event_source_set_time_relative(web->backoff_timer, ACCEPT_BACKOFF / MICROSECOND);
    sd_event_source_set_enabled(web->backoff_timer, SD_EVENT_ONESHOT);
}

static int on_backoff_timer(sd_event_source *source, uint64_t time, void *context)
{
    Web *web = context;
    int r = 0;

    for (Listener *listener = web->listeners; listener && r >= 0; listener = listener->next)
        r = sd_event_source_set_enabled(listener->source, SD_EVENT_ON);
    if (r < 0)
        back_off(web);
    return 0;
}

static void serve(void *context, int fd, const struct sockaddr *peer, socklen_t length)
{
    Web *web = context;

    http_server_add(web->server, fd, peer, length);
    run_server(web);
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *context)
{
    Web *web = context;
    struct sockaddr_storage peer;
    socklen_t length = sizeof(peer);

    int fd = accept4(listener, (struct sockaddr *)&peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        if (access_uses_tls(web->access))
            tunnels_add(&web->tunnels, web->access, fd, &peer, length);
        else
            serve(web, fd, (struct sockaddr *)&peer, length);
    } else if (is_shortage(-errno)) {
        /* The connection stays queued, and would wake us without end. */
        log_warning("cannot accept connections for now: %m");
        web->errors.accept++;
        back_off(web);
    }
    return 0;
}

int web_new(Web **out, sd_event *loop, const HttpHandlers *handlers)
{
    CLEANUP(web_freep) Web *web = calloc(1, sizeof(*web));
    if (!web)
        return -ENOMEM;
    web->loop = loop;
    web->tunnels = (Tunnels){ loop, &web->errors, serve, web, NULL };

    shortage_take();
    web->process_files = process_files_open();
    int r = shortage_take() ?: http_server_new(&web->server, handlers, &web->errors);
    if (r >= 0)
        r = sd_event_add_io(loop, &web->server_ready, http_server_fd(web->server), EPOLLIN, on_server_ready,
                            web);
    if (r >= 0)
        r = sd_event_add_time(loop, &web->server_timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_server_timer, web);
    if (r >= 0)
        r = sd_event_add_time(loop, &web->backoff_timer, CLOCK_MONOTONIC, UINT64_MAX, 0, on_backoff_timer,
                              web);
    if (r < 0)
        return r;
    *out = STEAL(web);
    return 0;
}

static void drop_unwanted(Web *web)
{
    for (Listener **link = &web->listeners, *listener; (listener = *link);) {
        if (listener->wanted) {
            link = &listener->next;
            continue;
        }
        *link = listener->next;
        sd_event_source_disable_unref(listener->source);
        free(listener);
    }
}

void web_free(Web *web)
{
    if (!web)
        return;
    for (Listener *listener = web->listeners; listener; listener = listener->next)
        listener->wanted = false;
    drop_unwanted(web);
    sd_event_source_disable_unref(web->server_ready);
    sd_event_source_disable_unref(web->server_timer);
    sd_event_source_disable_unref(web->backoff_timer);
    tunnels_close_all(&web->tunnels);
    http_server_free(web->server);
    access_unref(web->access);
    process_files_close(&web->process_files);
    free(web);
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
static int add_listener(Web *web, int fd, const Address *address)
{
    Listener *listener = calloc(1, sizeof(*listener));

    int r =
        listener ? sd_event_add_io(web->loop, &listener->source, fd, EPOLLIN, on_connection, web) : -ENOMEM;
    if (r < 0) {
        free(listener);
        close(fd);
        return r;
    }
    sd_event_source_set_io_fd_own(listener->source, true);
    listener->address = *address;
    listener->wanted = true;
    listener->next = web->listeners;
    web->listeners = listener;
    return 0;
}

int web_adopt(Web *web, int fd)
{
    web->activated = true;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return add_listener(web, fd, &(Address){ .everywhere = false });
}

static Listener *find_listener(const Web *web, const Address *address)
{
    Listener *listener = web->listeners;

    while (listener && (listener->address.everywhere != address->everywhere ||
                        memcmp(&listener->address.v6, &address->v6, sizeof(address->v6)) != 0))
        listener = listener->next;
    return listener;
}

static void share_unwanted(const Web *web, bool shared)
{
    for (Listener *listener = web->listeners; listener; listener = listener->next)
        if (!listener->wanted)
            share_port(sd_event_source_get_io_fd(listener->source), shared);
}

static int listen_on(Web *web, const char *text, Error *error)
{
    Address address;

    int r = address_parse(&address, text, error);
    if (r < 0 || find_listener(web, &address))
        return r;

    /* In going from one address to all of them, our own old socket is in the way. It has to stay open until
     * the change is certain, so the two share the port. */
    int fd = open_socket(&address, false);
    if (fd == -EADDRINUSE && web->access) {
        share_unwanted(web, true);
        fd = open_socket(&address, true);
        share_unwanted(web, false);
    }
    r = fd < 0 ? fd : add_listener(web, fd, &address);
    return r < 0 ? error_set(error, -EIO, "cannot listen on %s: %s", text, strerror(-r)) : 0;
}

int web_listen(Web *web, const Strings *addresses, Error *error)
{
    Address address;

    if (web->activated)
        return 0;
    for (Listener *listener = web->listeners; listener; listener = listener->next)
        listener->wanted = false;
    FOR_EACH(text, *addresses) {
        Listener *kept = address_parse(&address, *text, error) == 0 ? find_listener(web, &address) : NULL;
        if (kept)
            kept->wanted = true;
    }

    FOR_EACH(text, *addresses) {
        int r = listen_on(web, *text, error);
        if (r < 0)
            return r;
    }
    return 0;
}

void web_cancel(Web *web)
{
    for (Listener *listener = web->listeners; listener; listener = listener->next)
        listener->wanted = listener->announced;
    drop_unwanted(web);
}

void web_commit(Web *web, Access *access)
{
    drop_unwanted(web);

    /* A client that was let in under the old settings must not stay in under stricter ones. */
    if (web->access &&
        (access_uses_tls(access) != access_uses_tls(web->access) || access_verifies_clients(access))) {
        tunnels_close_all(&web->tunnels);
        http_server_dismiss_all(web->server);
    }
    for (Listener *listener = web->listeners; listener; listener = listener->next) {
        if (!listener->announced)
            log_listener(sd_event_source_get_io_fd(listener->source), access_uses_tls(access));
        listener->announced = true;
    }
    access_unref(web->access);
    web->access = access_ref(access);
    http_server_set_access(web->server, access);
}

const HttpErrors *web_errors(const Web *web)
{
    return &web->errors;
}

const ProcessFiles *web_process_files(const Web *web)
{
    return &web->process_files;
}

void web_invalidate(Web *web)
{
    http_server_invalidate(web->server);
}
