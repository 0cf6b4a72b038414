/* The daemon's connection to D-Bus. It may be missing at any time, and is then sought again. */
#pragma once

#include <systemd/sd-bus.h>

#include "config/settings.h"

typedef struct BusHandlers {
    const sd_bus_vtable *vtable;
    void (*lost)(void *context);
    void *context;
} BusHandlers;

typedef struct Bus Bus;

int bus_new(Bus **out, sd_event *loop, const BusHandlers *handlers);
void bus_free(Bus *bus);

/* Takes effect from the event loop, so that a call in progress still gets its answer. */
void bus_select(Bus *bus, BusKind kind);

/* Whether the first attempt has had its answer, good or bad. */
bool bus_is_settled(const Bus *bus);

/* The list ends in NULL. */
void bus_announce(Bus *bus, const char *const *properties);

/* Whether the sender is root, our own user, or in the group perfstatd. Otherwise sets the error. */
int bus_authorize(sd_bus_message *call, sd_bus_error *error);
