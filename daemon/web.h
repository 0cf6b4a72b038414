/* The listening sockets, and the HTTP server's place in the event loop. */
#pragma once

#include <systemd/sd-event.h>

#include "core/base/arena.h"
#include "core/base/error.h"
#include "exporter/http.h"

typedef struct Web Web;

int web_new(Web **out, sd_event *loop, const HttpHandlers *handlers);
void web_free(Web *web);

/* Takes a socket that systemd has opened. From then on web_listen() has no say. */
int web_adopt(Web *web, int fd);

/* Listens on these addresses from now on, and on no others. After a failure, call it with the old ones. */
int web_listen(Web *web, const Strings *addresses, Error *error);

/* Says that /metrics has changed. */
void web_invalidate(Web *web);
