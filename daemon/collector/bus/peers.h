/*
 * The same D-Bus object on a socket of the daemon's own, for where there is no bus, as in a container. Only
 * root and the daemon's user can connect.
 */
#pragma once

#include "daemon/collector/bus/interface.h"

typedef struct Peers Peers;

/* Leaves *out NULL if there is no runtime directory to listen in. */
int peers_new(Peers **out, sd_event *loop, BusObject *object);
void peers_free(Peers *peers);

/* Makes the socket unless it is there. Clients of an earlier one stay connected. */
int peers_listen(Peers *peers);
