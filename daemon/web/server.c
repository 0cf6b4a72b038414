/*
 * Connections are accepted here rather than by libmicrohttpd, which takes only one listener and can stop
 * accepting for good once it has been full.
 */
#include "daemon/web/server.h"

#include <sys/mman.h>

#include "core/base/duration.h"
#include "daemon/common/log.h"
#include "daemon/web/tunnel.h"

#define ACCEPT_BACKOFF SECOND

/* Suspending a connection costs about as much as a small page, so the collector is given this long first. */
#define BRIEF_WAIT (20 * MILLISECOND)

struct Server {
    sd_event *loop;
    int channel, hasher;
    int page_files[N_PAGES];
    void (*end)(int result);

    const CollectorStatus *status;
    HttpErrors *errors;
    Access *access;
    HttpServer *http;
    Tunnels tunnels;

    sd_event_source *channel_ready, *hasher_ready, *http_ready, *http_timer, *backoff_timer;
    sd_event_source *listeners[LISTENER_LIMIT]; /* each owns its socket */
    size_t n_listeners, descriptor_limit;
    uint64_t http_due_at; /* when its timer goes off */
};

/* Setting a timer is dear in a VM, so one that goes off too early is left as it is. */
static void run_http(Server *server)
{
    uint64_t patience = http_server_run(server->http);
    uint64_t now = monotonic_now();

    if (patience == UINT64_MAX || now + patience >= server->http_due_at)
        return;
    server->http_due_at = now + patience;
    sd_event_source_set_time(server->http_timer, howmany(server->http_due_at, MICROSECOND));
    sd_event_source_set_enabled(server->http_timer, SD_EVENT_ONESHOT);
}

static int on_http_ready(sd_event_source *source, int fd, uint32_t events, void *server)
{
    run_http(server);
    return 0;
}

static int on_hasher_ready(sd_event_source *source, int fd, uint32_t events, void *context)
{
    Server *server = context;

    http_server_take_verdict(server->http);
    run_http(server);
    return 0;
}

static int on_http_timer(sd_event_source *source, uint64_t time, void *context)
{
    Server *server = context;

    server->http_due_at = UINT64_MAX;
    run_http(server);
    return 0;
}

static void back_off(Server *server)
{
    for (size_t i = 0; i < server->n_listeners; i++)
        sd_event_source_set_enabled(server->listeners[i], SD_EVENT_OFF);
    sd_event_source_set_time_relative(server->backoff_timer, ACCEPT_BACKOFF / MICROSECOND);
    sd_event_source_set_enabled(server->backoff_timer, SD_EVENT_ONESHOT);
}

static int on_backoff_timer(sd_event_source *source, uint64_t time, void *context)
{
    Server *server = context;
    int r = 0;

    for (size_t i = 0; i < server->n_listeners && r >= 0; i++)
        r = sd_event_source_set_enabled(server->listeners[i], SD_EVENT_ON);
    if (r < 0)
        back_off(server);
    return 0;
}

static void serve(void *context, int fd, const struct sockaddr *peer, socklen_t length)
{
    Server *server = context;

    http_server_add(server->http, fd, peer, length);
    run_http(server);
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *context)
{
    Server *server = context;
    struct sockaddr_storage peer;
    socklen_t length = sizeof(peer);

    int fd = accept4(listener, (struct sockaddr *)&peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && access_uses_tls(server->access)) {
        tunnels_add(&server->tunnels, server->access, fd, &peer, length);
    } else if (fd >= 0) {
        serve(server, fd, (struct sockaddr *)&peer, length);
    } else if (is_shortage(-errno)) {
        /* The connection stays queued, and would wake us without end. */
        log_warning("cannot accept connections for now: %m");
        server->errors->accept++;
        back_off(server);
    } else if (errno == EINVAL) {
        /* The collector has stopped listening there, and is about to tell us. */
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    }
    return 0;
}

static void drop_listeners(Server *server)
{
    while (server->n_listeners > 0)
        sd_event_source_disable_unref(server->listeners[--server->n_listeners]);
}

static int take_page(Server *server, const Message *message)
{
    if (message->type != MESSAGE_PAGE || message->page >= N_PAGES)
        return -EBADMSG;
    http_server_take_page(server->http, message, server->page_files[message->page]);
    return 0;
}

/* This runs within libmicrohttpd, so any other message is left for the loop. */
static int ask_for_page(void *context, PageKind kind, bool waits)
{
    Server *server = context;
    Message message = { .type = MESSAGE_WANT_PAGE, .page = kind };

    int r = channel_send(server->channel, &message, NULL, 0);
    if (r < 0 || !waits)
        return r;
    if (recv(server->channel, &message, sizeof(message), MSG_PEEK) == sizeof(message) &&
        message.type == MESSAGE_PAGE && channel_receive(server->channel, &message, NULL, &(size_t){ 0 }) == 0)
        take_page(server, &message);
    return 0;
}

/* A client that has made its handshake under the old policy must not stay in under a stricter one. */
static bool may_keep_out_more(const Policy *old, const Policy *policy)
{
    if (!old->certificate.name != !policy->certificate.name)
        return true;
    return policy->asks_clients || policy->suites.n > 0 || policy->curves.n > 0 ||
           policy->versions.oldest > old->versions.oldest || policy->versions.newest < old->versions.newest;
}

/* Sets the descriptors that it takes to -1. */
static int start(Server *server, int *fds)
{
    for (PageKind kind = 0; kind < N_PAGES; kind++)
        server->page_files[kind] = steal_fd(&fds[START_PAGES + kind]);
    if (setsockopt(server->channel, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0, BRIEF_WAIT / MICROSECOND },
                   sizeof(struct timeval)) < 0)
        return negative_errno();

    void *status = mmap(NULL, sizeof(CollectorStatus), PROT_READ, MAP_SHARED, fds[START_STATUS], 0);
    if (status == MAP_FAILED)
        return negative_errno();
    server->status = status;

    void *errors = mmap(NULL, sizeof(HttpErrors), PROT_READ | PROT_WRITE, MAP_SHARED, fds[START_ERRORS], 0);
    if (errors == MAP_FAILED)
        return negative_errno();
    server->errors = errors;
    server->tunnels = (Tunnels){ server->loop, server->errors, serve, server, NULL, 0 };

    int r = http_server_new(&server->http, &(HttpCollector){ server->status, server->errors, ask_for_page,
                                                             server, server->hasher });
    if (r < 0)
        return r;
    return sd_event_add_io(server->loop, &server->http_ready, http_server_fd(server->http), EPOLLIN,
                           on_http_ready, server);
}

/* Connections must leave descriptors for newcomers, and for the next settings. One with TLS takes three, and
 * a handshake one more. */
static void limit_connections(Server *server, size_t n_listeners)
{
    enum { OWN_DESCRIPTORS = 24 };
    size_t spare =
        server->descriptor_limit - MIN(server->descriptor_limit, OWN_DESCRIPTORS + 2 * n_listeners);
    size_t n = MIN(MAX(spare / (access_uses_tls(server->access) ? 6 : 1), 1), HTTP_CONNECTION_LIMIT);

    http_server_set_limit(server->http, n);
    server->tunnels.limit = n;
}

/* Sets the descriptors that it takes to -1. */
static int configure(Server *server, int *fds, size_t n_fds)
{
    Access *access;

    int r = access_new(&access, fds[0], &(Error){ "" });
    if (r < 0)
        return r;

    if (server->access && may_keep_out_more(&server->access->policy, &access->policy)) {
        tunnels_close_all(&server->tunnels);
        http_server_dismiss_all(server->http);
    }
    if (server->access)
        access_inherit(access, server->access);
    access_unref(server->access);
    server->access = access;
    http_server_set_access(server->http, access);
    limit_connections(server, n_fds - 1);

    drop_listeners(server);
    for (size_t i = 1; i < n_fds; i++) {
        sd_event_source **listener = &server->listeners[server->n_listeners];

        r = sd_event_add_io(server->loop, listener, fds[i], EPOLLIN, on_connection, server);
        if (r < 0)
            return r;
        sd_event_source_set_io_fd_own(*listener, true);
        fds[i] = -1;
        server->n_listeners++;
    }
    return 0;
}

static int take_message(Server *server, const Message *message, int *fds, size_t n_fds)
{
    if (message->type == MESSAGE_START && n_fds == N_START_DESCRIPTORS && !server->status)
        return start(server, fds);
    if (!server->http)
        return -EBADMSG;

    if (message->type == MESSAGE_CONFIGURE && n_fds >= 1)
        return configure(server, fds, n_fds);
    if (message->type == MESSAGE_AFFINITY) {
        cpu_set_confine_caller(&server->status->affinity);
        return 0;
    }
    return take_page(server, message);
}

/* If a message is lost, the process ends. The next one is told everything anew. */
static int on_message(sd_event_source *source, int channel, uint32_t events, void *context)
{
    Server *server = context;
    int fds[MESSAGE_DESCRIPTOR_LIMIT];
    size_t n_fds = ELEMENTS(fds);
    Message message = { 0 };

    int r = channel_receive(channel, &message, fds, &n_fds);
    if (r == 0)
        r = take_message(server, &message, fds, n_fds);
    for (size_t i = 0; i < n_fds; i++)
        closep(&fds[i]);

    if (r < 0 && r != -EAGAIN) {
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        server->end(r == -EPIPE || r == -ECONNRESET ? 0 : r);
    } else if (server->http) {
        run_http(server);
    }
    return 0;
}

int server_new(Server **out, sd_event *loop, int channel, int hasher, size_t descriptor_limit,
               void (*end)(int result))
{
    CLEANUP(server_freep) Server *server = calloc(1, sizeof(*server));
    if (!server)
        return -ENOMEM;

    server->loop = loop;
    server->channel = channel;
    server->hasher = hasher;
    server->http_due_at = UINT64_MAX;
    memset(server->page_files, -1, sizeof(server->page_files));
    server->end = end;
    server->descriptor_limit = descriptor_limit;
    int r = sd_event_add_io(loop, &server->channel_ready, channel, EPOLLIN, on_message, server);

    if (r >= 0 && hasher >= 0)
        r = sd_event_add_io(loop, &server->hasher_ready, hasher, EPOLLIN, on_hasher_ready, server);

    /* New settings apply before the next client is looked at. */
    if (r >= 0)
        r = sd_event_source_set_priority(server->channel_ready, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = sd_event_add_time(loop, &server->http_timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_http_timer,
                              server);
    if (r >= 0)
        r = sd_event_add_time(loop, &server->backoff_timer, CLOCK_MONOTONIC, UINT64_MAX, 0, on_backoff_timer,
                              server);
    if (r < 0)
        return r;
    *out = STEAL(server);
    return 0;
}

void server_free(Server *server)
{
    if (!server)
        return;
    drop_listeners(server);
    sd_event_source_disable_unref(server->channel_ready);
    sd_event_source_disable_unref(server->hasher_ready);
    sd_event_source_disable_unref(server->http_ready);
    sd_event_source_disable_unref(server->http_timer);
    sd_event_source_disable_unref(server->backoff_timer);
    tunnels_close_all(&server->tunnels);
    http_server_free(server->http);
    access_unref(server->access);
    if (server->status)
        munmap((void *)server->status, sizeof(*server->status));
    if (server->errors)
        munmap(server->errors, sizeof(*server->errors));
    for (PageKind kind = 0; kind < N_PAGES; kind++)
        closep(&server->page_files[kind]);
    free(server);
}
