/*
 * TLS in front of the HTTP server, which gets the plain text through a socket pair. libmicrohttpd's own TLS
 * spins on a half-sent handshake, does not verify clients, and cannot change its certificate while it runs.
 */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/web/http.h"

typedef struct Tunnels {
    sd_event *loop;
    HttpErrors *errors;
    /* Takes the server's end of a connection whose handshake has succeeded. */
    void (*established)(void *context, int fd, const struct sockaddr *peer, socklen_t length);
    void *context;
    struct Tunnel *first;
    size_t limit; /* of those that the server does not have */
} Tunnels;

/* Takes the descriptor. */
void tunnels_add(Tunnels *tunnels, Access *access, int fd, const struct sockaddr_storage *peer,
                 socklen_t length);
void tunnels_close_all(Tunnels *tunnels);
