/* The HTTP server. It has no thread and no listener: its owner accepts connections and runs it. */
#pragma once

#include <sys/socket.h>

#include "daemon/web/access.h"
#include "exporter/writer.h"

typedef struct HttpServer HttpServer;

typedef struct HttpHandlers {
    /* Returns the format that it wrote, which may be plain text instead of the one asked for. */
    Format (*write_metrics)(void *context, Format format, Buffer *out);
    void (*write_status_page)(void *context, Buffer *out);
    bool (*is_healthy)(void *context);
    void *context;
} HttpHandlers;

typedef struct HttpErrors {
    uint64_t accept, tls, auth, timeout;
} HttpErrors;

enum { HTTP_CONNECTION_LIMIT = 512 };

/* It counts into `errors`, which it borrows. */
int http_server_new(HttpServer **out, const HttpHandlers *handlers, HttpErrors *errors);
void http_server_free(HttpServer *server);

/* Takes a reference. There must be a access before the first connection. */
void http_server_set_access(HttpServer *server, Access *access);

/* Ends all connections. */
void http_server_dismiss_all(HttpServer *server);

/* Takes the descriptor. At the limit, the connection that is nearest to its deadline makes room. */
void http_server_add(HttpServer *server, int fd, const struct sockaddr *peer, socklen_t length);

/* Call http_server_run() when this is readable, after adding a connection, and when the time it gave is up.
 */
int http_server_fd(const HttpServer *server);

/* Returns how long until it must run again at the latest; UINT64_MAX if there is no such time. */
uint64_t http_server_run(HttpServer *server);

/* Each page is written and compressed once, and sent to every client, until this says that it has changed. */
void http_server_invalidate(HttpServer *server);
