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

/*
 * Completes a change of settings, and logs the new listeners. Takes a reference. Open connections end if TLS
 * is turned on or off, or if clients are verified.
 */
void web_set_guard(Web *web, Guard *guard);

const HttpErrors *web_errors(const Web *web);

/* Says that the pages have changed. */
void web_invalidate(Web *web);
