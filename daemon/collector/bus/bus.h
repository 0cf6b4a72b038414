/* The daemon's connection to D-Bus. It may be missing at any time, and is then sought again. */
#pragma once

#include <systemd/sd-bus.h>

#include "config/settings.h"
#include "daemon/collector/bus/service.h"

typedef struct Bus Bus;

int bus_new(Bus **out, sd_event *loop, const BusService *service);
void bus_free(Bus *bus);

/* Takes effect from the event loop, so that a call in progress still gets its answer. It also makes the
 * control socket again if that is gone. */
void bus_select(Bus *bus, BusKind kind);

/* Whether the first attempt has had its answer, good or bad. Any thread may ask. */
bool bus_has_tried(const Bus *bus);

/* Tells clients that the properties have changed. */
void bus_announce(Bus *bus);
