/* The HTTP server. It has no thread and no listener: its owner accepts connections and runs it. */
#pragma once

#include <sys/socket.h>

#include "daemon/common/channel.h"
#include "daemon/web/access.h"

typedef struct HttpServer HttpServer;

/* What the server has of the collector and the hasher. All of it is borrowed. */
typedef struct HttpCollector {
    const CollectorStatus *status;
    HttpErrors *errors;

    /* The answer goes to http_server_take_page(). If `waits`, that has as a rule happened by the time this
     * returns. */
    int (*ask_for_page)(void *context, PageKind kind, bool waits);
    void *context;
    int hasher; /* as in hasher.h */
} HttpCollector;

enum { HTTP_CONNECTION_LIMIT = 512 };

int http_server_new(HttpServer **out, const HttpCollector *collector);
void http_server_free(HttpServer *server);

/* Takes a reference. There must be an Access before the first connection. */
void http_server_set_access(HttpServer *server, Access *access);

/* Ends all connections. */
void http_server_dismiss_all(HttpServer *server);

/* At most HTTP_CONNECTION_LIMIT, which is also the default. */
void http_server_set_limit(HttpServer *server, size_t n_connections);

/* Takes the descriptor. At the limit, the oldest connection in the most crowded phase makes room. */
void http_server_add(HttpServer *server, int fd, const struct sockaddr *peer, socklen_t length);

/*
 * Call http_server_run() when this is readable, after adding a connection, and when the time it gave is up.
 */
int http_server_fd(const HttpServer *server);

/* Returns how long until it must run again at the latest; UINT64_MAX if there is no such time. */
uint64_t http_server_run(HttpServer *server);

/* For a MESSAGE_PAGE. Run the server afterwards. */
void http_server_take_page(HttpServer *server, const Message *message, int file);

/* When the hasher's socket is readable. Likewise. */
void http_server_take_verdict(HttpServer *server);
