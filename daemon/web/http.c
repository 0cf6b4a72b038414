/*
 * A client is always in one phase, and is dismissed if it stays there for too long. One that asks for a page
 * which is out of date is suspended until the collector has sent a new one; the others are served meanwhile.
 * So is one whose password has yet to be hashed.
 */
#include "daemon/web/http.h"

#include <math.h>
#include <netinet/in.h>
#include <sys/queue.h>

#include "core/base/duration.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "daemon/web/negotiate.h"
#include "daemon/web/pages.h"

extern const char page_css[], page_js[];

typedef enum Phase {
    PHASE_FIRST_REQUEST,
    PHASE_HASHING,
    PHASE_WAITING,
    PHASE_ANSWER,
    PHASE_IDLE,
    N_PHASES
} Phase;

/* libmicrohttpd's own timeout starts anew with every byte, so a client that trickles would never meet it. */
static const uint64_t time_allowed[N_PHASES] = {
    [PHASE_FIRST_REQUEST] = 10 * SECOND, [PHASE_HASHING] = 10 * SECOND, [PHASE_WAITING] = 10 * SECOND,
    [PHASE_ANSWER] = 30 * SECOND,        [PHASE_IDLE] = 2 * MINUTE, /* longer than the usual scrape intervals
                                                                     */
};

/* The headers of a request have to fit in this. Connections on their way out need the spare places. */
enum { CONNECTION_MEMORY = 16 * 1024, SPARE_CONNECTIONS = 64 };

typedef struct Client {
    TAILQ_ENTRY(Client) queue;
    struct MHD_Connection *connection;
    int fd;
    uint64_t origin; /* a hash of its address */
    uint64_t deadline;
    Phase phase;
    bool dismissed;

    /* About the page that its present request is for. */
    bool has_passed_limit, has_waited, waited_in_vain;
    PageKind page;
    uint64_t generation; /* the least that will do */
    uint64_t serial;     /* of the copy that it is being sent, or 0 */
    size_t size;
} Client;

struct HttpServer {
    struct MHD_Daemon *daemon;
    HttpCollector collector;
    Access *access;
    Page pages[N_PAGES];
    uint64_t last_serial;
    /* Those that have not been dismissed. All in a phase get the same time, so each queue is by deadline. */
    TAILQ_HEAD(ClientQueue, Client) clients[N_PHASES];
    size_t n_in_phase[N_PHASES], n_clients, limit;
    bool has_resumed; /* a connection, since libmicrohttpd last ran */

    Attempt attempt;      /* that the hasher has */
    Access *attempt_for;  /* NULL while it is idle */
    double requests_left; /* under the rate limit */
    uint64_t refilled_at;
};

static bool is_suspended(const Client *client)
{
    return client->phase == PHASE_HASHING || client->phase == PHASE_WAITING;
}

/* Of IPv6, the network's part: a host can choose the rest. */
static uint64_t origin_of(struct MHD_Connection *connection)
{
    const void *address =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    const struct sockaddr_in *v4 = address;
    const struct sockaddr_in6 *v6 = address;

    if (!address || v4->sin_family != AF_INET6)
        return address && v4->sin_family == AF_INET ? hash_bytes(&v4->sin_addr, sizeof(v4->sin_addr)) : 0;
    return hash_bytes(&v6->sin6_addr, sizeof(v6->sin6_addr) / (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr) ? 1 : 2));
}

static void enqueue(HttpServer *server, Client *client, Phase phase)
{
    client->phase = phase;
    client->deadline = monotonic_now() + time_allowed[phase];
    TAILQ_INSERT_TAIL(&server->clients[phase], client, queue);
    server->n_in_phase[phase]++;
    server->n_clients++;
}

static void dequeue(HttpServer *server, Client *client)
{
    TAILQ_REMOVE(&server->clients[client->phase], client, queue);
    server->n_in_phase[client->phase]--;
    server->n_clients--;
}

/* So a flood of silent connections does not push out a scraper's, and idle ones do not keep newcomers out. */
static Client *oldest_of_most(const HttpServer *server)
{
    Phase most = 0;

    for (Phase phase = 1; phase < N_PHASES; phase++)
        if (server->n_in_phase[phase] > server->n_in_phase[most])
            most = phase;
    return TAILQ_FIRST(&server->clients[most]);
}

static Client *most_overdue(const HttpServer *server)
{
    Client *first = NULL;

    for (Phase phase = 0; phase < N_PHASES; phase++) {
        Client *client = TAILQ_FIRST(&server->clients[phase]);
        if (client && (!first || client->deadline < first->deadline))
            first = client;
    }
    return first;
}

/* No descriptor becomes ready for this, so libmicrohttpd sees it only when it is run again. */
static void resume(HttpServer *server, const Client *client)
{
    MHD_resume_connection(client->connection);
    server->has_resumed = true;
}

static void dismiss(HttpServer *server, Client *client)
{
    if (is_suspended(client))
        resume(server, client);
    shutdown(client->fd, SHUT_RDWR); /* libmicrohttpd then finds it ended */
    client->dismissed = true;
    dequeue(server, client);
}

static void on_connection_change(void *context, struct MHD_Connection *connection, void **slot,
                                 enum MHD_ConnectionNotificationCode change)
{
    HttpServer *server = context;
    Client *client = *slot;

    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        if (!(client = *slot = calloc(1, sizeof(*client)))) {
            shutdown(fd, SHUT_RDWR);
            return;
        }
        client->connection = connection;
        client->fd = fd;
        client->origin = origin_of(connection);
        enqueue(server, client, PHASE_FIRST_REQUEST);
    } else if (client) {
        if (!client->dismissed)
            dequeue(server, client);
        free(client);
    }
}

/* NULL if there was no memory for it. */
static Client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void enter_phase(HttpServer *server, Client *client, Phase phase)
{
    if (!client || client->dismissed)
        return;
    dequeue(server, client);
    enqueue(server, client, phase);
}

/* libmicrohttpd then calls handle_request() for it again. */
static void stop_waiting(HttpServer *server, Client *client, bool in_vain)
{
    assert(is_suspended(client));
    client->waited_in_vain = in_vain;
    enter_phase(server, client, PHASE_ANSWER);
    resume(server, client);
}

static void on_request_done(void *context, struct MHD_Connection *connection, void **request,
                            enum MHD_RequestTerminationCode why)
{
    enter_phase(context, client_of(connection), PHASE_IDLE);
}

/* A page's response is sent many times, and must have each of the policy's headers once. */
static enum MHD_Result send_response(const HttpServer *server, struct MHD_Connection *connection,
                                     unsigned status, struct MHD_Response *response)
{
    FOR_EACH(header, server->access->policy.headers) {
        MHD_del_response_header(response, header->name, header->value);
        if (MHD_add_response_header(response, header->name, header->value) != MHD_YES)
            return MHD_NO;
    }
    return MHD_queue_response(connection, status, response);
}

/* `header`, unless NULL, is added with its value. */
static enum MHD_Result send_constant(const HttpServer *server, struct MHD_Connection *connection,
                                     unsigned status, const char *type, const char *text, const char *header,
                                     const char *value)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);

    response = response_with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (header)
        response = response_with_header(response, header, value);
    if (!response)
        return MHD_NO;
    enum MHD_Result result = send_response(server, connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_text(const HttpServer *server, struct MHD_Connection *connection, unsigned status,
                                 const char *text, const char *header, const char *value)
{
    return send_constant(server, connection, status, "text/plain; charset=utf-8", text, header, value);
}

/* These say nothing about the host, and so need no password. */
static enum MHD_Result send_asset(const HttpServer *server, struct MHD_Connection *connection,
                                  const char *type, const char *text)
{
    return send_constant(server, connection, MHD_HTTP_OK, type, text, MHD_HTTP_HEADER_CACHE_CONTROL,
                         "no-cache");
}

static const char *header_of(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool is_late(const HttpServer *server)
{
    return monotonic_now() >= server->collector.status->late_at;
}

static bool will_do(const HttpServer *server, const Page *page, const Client *client)
{
    if (client->has_waited)
        return page->message.generation >= client->generation;

    /* When sampling stalls, the age of the page's sample has to show that. */
    return page->plain && page->message.generation == server->collector.status->generation &&
           !is_late(server);
}

static int ask_for_page(HttpServer *server, Client *client, PageKind kind)
{
    Page *page = &server->pages[kind];

    if (!client->has_waited)
        client->generation = server->collector.status->generation;
    client->has_waited = true;
    if (page->is_asked_for)
        return 0;

    page->is_asked_for = true;
    int r = server->collector.ask_for_page(server->collector.context, kind, !is_late(server));
    if (r < 0)
        page->is_asked_for = false;
    return r;
}

static enum MHD_Result wait_for_page(HttpServer *server, Client *client, PageKind kind)
{
    client->page = kind;
    enter_phase(server, client, PHASE_WAITING);
    MHD_suspend_connection(client->connection);
    return MHD_YES;
}

static Admission judge(const HttpServer *server, const Client *client, Attempt *attempt)
{
    return access_judge(server->access, header_of(client->connection, MHD_HTTP_HEADER_AUTHORIZATION),
                        attempt);
}

/* So a stranger's flood delays only those who share its address. */
static Client *oldest_of_least_crowded_origin(const HttpServer *server)
{
    Client *chosen = NULL, *client, *other;
    size_t fewest = SIZE_MAX;

    TAILQ_FOREACH(client, &server->clients[PHASE_HASHING], queue) {
        size_t n = 0;

        TAILQ_FOREACH(other, &server->clients[PHASE_HASHING], queue)
            n += other->origin == client->origin;
        if (n < fewest) {
            fewest = n;
            chosen = client;
        }
    }
    return chosen;
}

static void keep_hasher_busy(HttpServer *server)
{
    for (Client *client; !server->attempt_for && (client = oldest_of_least_crowded_origin(server));)
        if (judge(server, client, &server->attempt) != NEEDS_HASHING)
            stop_waiting(server, client, false);
        else if (send(server->collector.hasher, &server->attempt, sizeof(Attempt), MSG_NOSIGNAL) < 0)
            stop_waiting(server, client, true);
        else
            server->attempt_for = access_ref(server->access);
}

void http_server_take_verdict(HttpServer *server)
{
    bool matches;

    if (recv(server->collector.hasher, &matches, sizeof(matches), MSG_DONTWAIT) != sizeof(matches) ||
        !server->attempt_for)
        return;
    access_learn(server->attempt_for, &server->attempt, matches);
    access_unref(STEAL(server->attempt_for));
    for (Client *client = TAILQ_FIRST(&server->clients[PHASE_HASHING]), *next; client; client = next) {
        next = TAILQ_NEXT(client, queue);
        if (judge(server, client, &server->attempt) != NEEDS_HASHING)
            stop_waiting(server, client, false);
    }
    explicit_bzero(&server->attempt, sizeof(server->attempt));
}

/* Only those who are admitted draw on it, or a stranger could use it up. */
static bool passes_rate_limit(HttpServer *server, Client *client)
{
    const Policy *policy = &server->access->policy;
    uint64_t now = monotonic_now();

    if (policy->request_interval == 0 || client->has_passed_limit)
        return true;
    double earned = server->refilled_at > 0
                        ? (double)(now - server->refilled_at) / (double)policy->request_interval
                        : INFINITY;
    server->requests_left = fmin(server->requests_left + earned, (double)policy->request_burst);
    server->refilled_at = now;
    client->has_passed_limit = server->requests_left >= 1;
    server->requests_left -= client->has_passed_limit;
    return client->has_passed_limit;
}

static enum MHD_Result send_page(HttpServer *server, Client *client, PageKind kind)
{
    struct MHD_Connection *connection = client->connection;
    Admission admission = judge(server, client, &(Attempt){ .user = 0 });

    if (admission == NEEDS_HASHING && client->waited_in_vain)
        return send_text(server, connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                         "Too many passwords are waiting to be checked.\n", NULL, NULL);
    if (admission == NEEDS_HASHING) {
        enter_phase(server, client, PHASE_HASHING);
        MHD_suspend_connection(connection);
        return MHD_YES;
    }
    if (admission == REFUSED) {
        server->collector.errors->auth++;
        return send_text(server, connection, MHD_HTTP_UNAUTHORIZED, "This needs authentication.\n",
                         MHD_HTTP_HEADER_WWW_AUTHENTICATE, access_challenge(server->access));
    }

    if (!passes_rate_limit(server, client))
        return send_text(server, connection, MHD_HTTP_TOO_MANY_REQUESTS, "Too many requests.\n", NULL, NULL);
    if (client->waited_in_vain)
        return send_text(server, connection, MHD_HTTP_SERVICE_UNAVAILABLE, "The collector does not answer.\n",
                         NULL, NULL);
    if (!will_do(server, &server->pages[kind], client)) {
        if (ask_for_page(server, client, kind) < 0)
            return MHD_NO;
        if (server->pages[kind].is_asked_for)
            return wait_for_page(server, client, kind);
    }

    bool gzipped = negotiate_gzip(header_of(connection, MHD_HTTP_HEADER_ACCEPT_ENCODING));
    struct MHD_Response *response = page_response(&server->pages[kind], gzipped);
    if (!response)
        return send_text(server, connection, MHD_HTTP_INTERNAL_SERVER_ERROR,
                         "The page could not be written.\n", NULL, NULL);
    client->serial = server->pages[kind].serial;
    client->size = (size_t)server->pages[kind].message.length;
    return send_response(server, connection, MHD_HTTP_OK, response);
}

static enum MHD_Result handle_request(void *context, struct MHD_Connection *connection, const char *path,
                                      const char *method, const char *version, const char *body,
                                      size_t *body_size, void **request)
{
    HttpServer *server = context;
    Client *client = client_of(connection);

    if (!client || client->dismissed)
        return MHD_NO;
    if (!text_equal(method, MHD_HTTP_METHOD_GET) && !text_equal(method, MHD_HTTP_METHOD_HEAD))
        return send_text(server, connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are allowed.\n",
                         MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    /* An answer before the request is complete would close the connection. */
    if (!*request || *body_size > 0) {
        *request = server;
        *body_size = 0;
        client->has_passed_limit = client->has_waited = client->waited_in_vain = false;
        client->serial = 0;
        return MHD_YES;
    }
    enter_phase(server, client, PHASE_ANSWER);

    if (text_equal(path, "/metrics"))
        return send_page(server, client,
                         (PageKind)negotiate_format(header_of(connection, MHD_HTTP_HEADER_ACCEPT)));
    if (text_equal(path, "/"))
        return send_page(server, client, PAGE_STATUS);
    if (text_equal(path, "/page.css"))
        return send_asset(server, connection, "text/css; charset=utf-8", page_css);
    if (text_equal(path, "/page.js"))
        return send_asset(server, connection, "text/javascript; charset=utf-8", page_js);
    if (!text_equal(path, "/healthz"))
        return send_text(server, connection, MHD_HTTP_NOT_FOUND,
                         "perfstatd serves /, /metrics and /healthz.\n", NULL, NULL);
    if (is_late(server))
        return send_text(server, connection, MHD_HTTP_SERVICE_UNAVAILABLE, "Sampling is late.\n", NULL, NULL);
    return send_text(server, connection, MHD_HTTP_OK, "ok\n", NULL, NULL);
}

int http_server_new(HttpServer **out, const HttpCollector *collector)
{
    CLEANUP(freep) HttpServer *server = calloc(1, sizeof(*server));
    if (!server)
        return -ENOMEM;

    server->collector = *collector;
    server->limit = HTTP_CONNECTION_LIMIT;
    for (Phase phase = 0; phase < N_PHASES; phase++)
        TAILQ_INIT(&server->clients[phase]);
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, handle_request,
        server, MHD_OPTION_CONNECTION_LIMIT, (unsigned)(HTTP_CONNECTION_LIMIT + SPARE_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection_change, server, MHD_OPTION_NOTIFY_COMPLETED, on_request_done, server, MHD_OPTION_END);
    if (!server->daemon)
        return negative_errno();
    *out = STEAL(server);
    return 0;
}

void http_server_free(HttpServer *server)
{
    if (!server)
        return;
    http_server_dismiss_all(server); /* libmicrohttpd cannot stop while any is suspended */
    MHD_stop_daemon(server->daemon);
    for (PageKind kind = 0; kind < N_PAGES; kind++)
        page_done(&server->pages[kind]);
    access_unref(server->attempt_for);
    access_unref(server->access);
    free(server);
}

void http_server_set_access(HttpServer *server, Access *access)
{
    access_ref(access);
    access_unref(server->access);
    server->access = access;
}

void http_server_dismiss_all(HttpServer *server)
{
    for (Client *client; (client = most_overdue(server));)
        dismiss(server, client);
}

void http_server_set_limit(HttpServer *server, size_t n_connections)
{
    server->limit = n_connections;
}

void http_server_add(HttpServer *server, int fd, const struct sockaddr *peer, socklen_t length)
{
    Client *victim = server->n_clients >= server->limit ? oldest_of_most(server) : NULL;

    if (victim) {
        server->collector.errors->accept++;
        dismiss(server, victim);
    }
    server->collector.errors->accept += MHD_add_connection(server->daemon, fd, peer, length) != MHD_YES;
}

int http_server_fd(const HttpServer *server)
{
    return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

static void enforce_deadlines(HttpServer *server, uint64_t now)
{
    for (Client *client; (client = most_overdue(server)) && client->deadline <= now;) {
        server->collector.errors->timeout += client->phase != PHASE_IDLE;
        if (is_suspended(client))
            stop_waiting(server, client, true);
        else
            dismiss(server, client);
    }
}

uint64_t http_server_run(HttpServer *server)
{
    MHD_UNSIGNED_LONG_LONG milliseconds;
    uint64_t now, patience = UINT64_MAX;

    do {
        server->has_resumed = false;
        MHD_run(server->daemon);
        keep_hasher_busy(server);
        now = monotonic_now();
        enforce_deadlines(server, now);
    } while (server->has_resumed);

    if (MHD_get_timeout(server->daemon, &milliseconds) == MHD_YES)
        patience = milliseconds * MILLISECOND;
    const Client *next = most_overdue(server);
    return next ? MIN(patience, next->deadline - now) : patience;
}

/* A client that does not read keeps its copy of a page alive. Before a new one comes, those with the oldest
 * go. */
static void limit_copies(HttpServer *server, size_t new_size)
{
    enum { MOST_COPIES = 8, MOST_BYTES = 64 << 20 };
    uint64_t kept[MOST_COPIES];
    size_t n = 0, bytes = new_size;

    for (Client *client = TAILQ_LAST(&server->clients[PHASE_ANSWER], ClientQueue), *earlier; client;
         client = earlier) {
        bool is_counted = client->serial == 0;

        earlier = TAILQ_PREV(client, ClientQueue, queue);
        for (size_t i = 0; i < n; i++)
            is_counted |= kept[i] == client->serial;
        if (is_counted)
            continue;

        /* However large pages are, the last one may be read to its end. */
        if (n == 0 || (n + 1 < MOST_COPIES && bytes + client->size <= MOST_BYTES)) {
            kept[n++] = client->serial;
            bytes += client->size;
        } else {
            server->collector.errors->timeout++;
            dismiss(server, client);
        }
    }
}

void http_server_take_page(HttpServer *server, const Message *message, int file)
{
    PageKind kind = (PageKind)message->page;

    limit_copies(server, (size_t)message->length);
    page_take(&server->pages[kind], message, file);
    server->pages[kind].serial = ++server->last_serial;
    for (Client *client = TAILQ_FIRST(&server->clients[PHASE_WAITING]), *next; client; client = next) {
        next = TAILQ_NEXT(client, queue);
        if (client->page == kind)
            stop_waiting(server, client, false);
    }
}
