/* The HTTP server. It has no thread and no listener: its owner accepts connections and runs it. */
#pragma once

#include <sys/socket.h>

#include "core/base/buffer.h"

typedef struct HttpServer HttpServer;

typedef struct HttpHandlers {
    void (*write_metrics)(void *context, Buffer *out);
    bool (*is_healthy)(void *context);
    void *context;
} HttpHandlers;

enum { HTTP_CONNECTION_LIMIT = 512 };

int http_server_new(HttpServer **out, const HttpHandlers *handlers);
void http_server_free(HttpServer *server);

/* Takes the descriptor, also when the connection has to be refused. */
void http_server_add(HttpServer *server, int fd, const struct sockaddr *peer, socklen_t length);

/* Call http_server_run() when this is readable, after adding a connection, and when the time it gave is up.
 */
int http_server_fd(const HttpServer *server);

/* Returns how long until it must run again at the latest; UINT64_MAX if there is no such time. */
uint64_t http_server_run(HttpServer *server);

/* /metrics is written once and sent to every scraper, until this says that it has changed. */
void http_server_invalidate(HttpServer *server);
