/* The listening sockets, and the HTTP server's place in the event loop. */
#pragma once

#include <systemd/sd-event.h>

#include "core/base/arena.h"
#include "core/base/error.h"
#include "daemon/web/http.h"
#include "exporter/process.h"

typedef struct Web Web;

int web_new(Web **out, sd_event *loop, const HttpHandlers *handlers);
void web_free(Web *web);

/* Takes a socket that systemd has opened. From then on web_listen() has no say. */
int web_adopt(Web *web, int fd);

/* Begins a change of settings by listening on these addresses too. web_commit() or web_cancel() follows. */
int web_listen(Web *web, const Strings *addresses, Error *error);

/* Closes the new listeners. The old ones have been open all along. */
void web_cancel(Web *web);

/*
 * Closes the listeners that are no longer wanted, and logs the new ones. Takes a reference. Open connections
 * end if TLS is turned on or off, or if clients are verified.
 */
void web_commit(Web *web, Access *access);

const HttpErrors *web_errors(const Web *web);
const ProcessFiles *web_process_files(const Web *web);

/* Says that the pages have changed. */
void web_invalidate(Web *web);
