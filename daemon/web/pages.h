/* The answers that change with each sample. Each form of each is made when first asked for, and then shared.
 */
#pragma once

#include <microhttpd.h>

#include "daemon/web/http.h"

/* The first two are the Formats. */
typedef enum PageKind { PAGE_TEXT, PAGE_OPENMETRICS, PAGE_STATUS, N_PAGES } PageKind;

typedef struct Page {
    struct MHD_Response *plain,
        *gzipped;     /* counted by reference, so they outlive this for clients still reading */
    const char *text; /* owned by `plain` */
    size_t length;
    PageKind written_as;
    bool stale;
} Page;

/* NULL if memory ran out. */
struct MHD_Response *page_get(Page *page, PageKind kind, bool gzipped, const HttpHandlers *handlers);
void page_done(Page *page);

/* Passes NULL on, and destroys the response on failure. */
struct MHD_Response *response_with_header(struct MHD_Response *response, const char *name, const char *value);
