/* The collector's side of HTTP: it keeps a web process running, and writes the pages that this asks for. */
#pragma once

#include <systemd/sd-event.h>

#include "config/settings.h"
#include "core/frame/health.h"
#include "daemon/collector/secrets.h"
#include "daemon/common/channel.h"

typedef struct WebHandlers {
    /* Appends the page. It may change the kind from OpenMetrics to plain text. */
    int (*write_page)(void *context, PageKind *kind, Buffer *out);
    void (*failed)(void *context, const char *why);
    void *context;
} WebHandlers;

typedef struct Web Web;

int web_new(Web **out, sd_event *loop, const WebHandlers *handlers, Error *error);
void web_free(Web *web);

/* Takes a socket that systemd has opened. From then on the setting `listen` has no say. */
int web_adopt(Web *web, int fd);

/* A descriptor of perfstatd-web, which lasts as long as the Web. */
int web_program(const Web *web);

/*
 * Has the certificate checked, and finds out when it is valid. It takes a while, and any thread may call it.
 */
int web_check_secrets(int program, Secrets *secrets, Error *error);

/* Those in force. */
const Secrets *web_secrets(const Web *web);

/* Takes them, for the same addresses. */
void web_renew(Web *web, Secrets *secrets);

/* Begins a change of settings by listening on new addresses. A commit, which takes the secrets, or a cancel
 * follows. */
int web_prepare(Web *web, const Strings *addresses, Error *error);
void web_cancel(Web *web);
void web_commit(Web *web, Secrets *secrets);

/*
 * Checks the secrets, for a program that has no Web. To this one, a certificate that has expired is an error.
 */
int web_check_settings(const Settings *settings, Error *error);

/* Starts the web process, after the first commit. Whenever that ends it is started again. */
int web_start(Web *web, Error *error);
bool web_is_running(const Web *web);

/* Says that the pages have changed. */
void web_invalidate(Web *web);

/* From that time on, /healthz says that sampling is late. */
void web_set_late_at(Web *web, uint64_t time);

/* Gives the web process the CPUs that the caller has now. */
void web_share_affinity(Web *web);

/* Adds the errors of HTTP and, if asked, what both processes use. */
int web_report(Web *web, Health *health, bool with_usage);
