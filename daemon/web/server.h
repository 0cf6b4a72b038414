/* The web process's event loop: it follows the collector's messages, accepts connections, and runs HTTP. */
#pragma once

#include <systemd/sd-event.h>

#include "core/base/macro.h"

typedef struct Server Server;

/* Borrows the channel. It calls `end` with 0 when that ends, and with a negative errno if it cannot go on. */
int server_new(Server **out, sd_event *loop, int channel, int hasher, size_t descriptor_limit,
               void (*end)(int result));
void server_free(Server *server);
DEFINE_CLEANUP(Server *, server_free)
