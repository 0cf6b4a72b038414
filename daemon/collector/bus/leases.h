/* The leases by which clients keep counting paused. */
#pragma once

#include <systemd/sd-bus.h>

#include "core/base/macro.h"

enum { LEASE_LIMIT = 64 };

typedef struct Lease {
    struct Leases *leases;
    struct Lease *next;
    char reason[128], holder[64];
    uint64_t ends_usec;     /* on CLOCK_MONOTONIC; 0 if it lasts while its holder is on the bus */
    sd_event_source *timer; /* one of these two ends it */
    sd_bus_track *track;
} Lease;

typedef struct Leases {
    sd_event *loop;
    void (*changed)(void *context);
    void *context;
    Lease *first;
} Leases;

/* For the sender of the call. -ENOSPC at the limit. */
int leases_take(Leases *leases, sd_bus_message *call, const char *reason, uint64_t timeout_usec);

/* Ends the holder's leases. If it has none, it is taken for an operator, and all of them end. */
void leases_release(Leases *leases, sd_bus_message *call);

/* Ends those that depend on their holder, because the bus is gone. */
void leases_release_untimed(Leases *leases);

/* When a peer has left our own socket. */
void leases_release_untimed_of(Leases *leases, const char *peer);

/* Whether one would end if that peer left. */
bool leases_depend_on(const Leases *leases, const char *peer);

/* When the last one runs out, or 0 if some lasts as long as its holder. */
uint64_t leases_end(const Leases *leases);

void leases_done(Leases *leases);
