#include "exporter/http.h"

#include <microhttpd.h>

#include "core/base/duration.h"
#include "core/base/text.h"

/* Longer than the usual scrape intervals, so that a scraper keeps its connection. */
enum { IDLE_SECONDS = 120 };

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"

struct HttpServer {
    struct MHD_Daemon *daemon;
    HttpHandlers handlers;
    struct MHD_Response *metrics; /* counted by reference, so it outlives this for clients still reading */
    size_t last_size;
    bool stale;
};

static struct MHD_Response *with_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (!response || MHD_add_response_header(response, name, value) == MHD_YES)
        return response;
    MHD_destroy_response(response);
    return NULL;
}

static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);

    response = with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, PLAIN_TEXT);
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        response = with_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static void render_metrics(HttpServer *server)
{
    CLEANUP(buffer_done) Buffer page = { 0 };

    if (server->metrics)
        MHD_destroy_response(STEAL(server->metrics));
    buffer_reserve(&page, server->last_size + server->last_size / 16);
    server->handlers.write_metrics(server->handlers.context, &page);
    if (page.failed)
        return;

    struct MHD_Response *response =
        MHD_create_response_from_buffer(page.length, page.data, MHD_RESPMEM_MUST_FREE);
    if (response)
        page.data = NULL;
    server->metrics = with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, PROMETHEUS_TEXT);
    server->last_size = page.length;
    server->stale = false;
}

static enum MHD_Result send_metrics(HttpServer *server, struct MHD_Connection *connection)
{
    if (server->stale || !server->metrics)
        render_metrics(server);
    if (!server->metrics)
        return send_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, "The metrics could not be written.\n");
    return MHD_queue_response(connection, MHD_HTTP_OK, server->metrics);
}

static enum MHD_Result handle_request(void *context, struct MHD_Connection *connection, const char *path,
                                      const char *method, const char *version, const char *body,
                                      size_t *body_size, void **request)
{
    HttpServer *server = context;

    if (!text_equal(method, MHD_HTTP_METHOD_GET) && !text_equal(method, MHD_HTTP_METHOD_HEAD))
        return send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are allowed.\n");

    /* An answer before the request is complete would close the connection. */
    if (!*request || *body_size > 0) {
        *request = server;
        *body_size = 0;
        return MHD_YES;
    }

    if (text_equal(path, "/metrics"))
        return send_metrics(server, connection);
    if (text_equal(path, "/healthz"))
        return server->handlers.is_healthy(server->handlers.context)
                   ? send_text(connection, MHD_HTTP_OK, "ok\n")
                   : send_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "Sampling is late.\n");
    return send_text(connection, text_equal(path, "/") ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
                     "perfstatd serves /metrics and /healthz.\n");
}

int http_server_new(HttpServer **out, const HttpHandlers *handlers)
{
    CLEANUP(freep) HttpServer *server = calloc(1, sizeof(*server));
    if (!server)
        return -ENOMEM;

    server->handlers = *handlers;
    server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, handle_request,
                                      server, MHD_OPTION_CONNECTION_LIMIT, (unsigned)HTTP_CONNECTION_LIMIT,
                                      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (!server->daemon)
        return negative_errno();
    *out = STEAL(server);
    return 0;
}

void http_server_free(HttpServer *server)
{
    if (!server)
        return;
    MHD_stop_daemon(server->daemon);
    if (server->metrics)
        MHD_destroy_response(server->metrics);
    free(server);
}

void http_server_add(HttpServer *server, int fd, const struct sockaddr *peer, socklen_t length)
{
    MHD_add_connection(server->daemon, fd, peer, length);
}

int http_server_fd(const HttpServer *server)
{
    return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

uint64_t http_server_run(HttpServer *server)
{
    MHD_UNSIGNED_LONG_LONG milliseconds;

    MHD_run(server->daemon);
    return MHD_get_timeout(server->daemon, &milliseconds) == MHD_YES ? milliseconds * MILLISECOND
                                                                     : UINT64_MAX;
}

void http_server_invalidate(HttpServer *server)
{
    server->stale = true;
}
