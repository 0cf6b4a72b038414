/* The listening sockets. The web process accepts on them, but they are opened and kept here, so that they
 * outlive it. */
#pragma once

#include "config/address.h"
#include "core/base/arena.h"

typedef struct Listener {
    struct Listener *next;
    Address address;
    int fd;
    bool wanted;    /* by the settings that are being taken */
    bool committed; /* by those in force */
} Listener;

/* A zeroed one has none. */
typedef struct Listeners {
    Listener *first;
    bool activated; /* systemd has opened them, and the settings have no say */
} Listeners;

void listeners_done(Listeners *listeners);

/* Takes a socket that systemd has opened. */
int listeners_adopt(Listeners *listeners, int fd);

/* Begins a change of settings by listening on these addresses too. A commit or a cancel follows. */
int listeners_prepare(Listeners *listeners, const Strings *addresses, Error *error);

/* Closes the new ones. The old ones have been open all along. */
void listeners_cancel(Listeners *listeners);

/* Closes those that are no longer wanted, and logs the new ones. */
void listeners_commit(Listeners *listeners, bool tls);
