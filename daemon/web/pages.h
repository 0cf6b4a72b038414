/* The collector's pages as HTTP responses. Each is compressed when first asked for, and shared by all
 * clients. */
#pragma once

#include <microhttpd.h>

#include "daemon/common/channel.h"

/* A zeroed Page has no text. The responses are counted by reference, so they outlive it for clients still
 * reading. */
typedef struct Page {
    struct MHD_Response *plain, *gzipped;
    const char *text; /* owned by `plain` */
    Message message;  /* that it came with */
    uint64_t serial;  /* tells this copy from all others */
    bool is_asked_for;
    struct z_stream_s *compressor; /* kept, because a new one costs more than compressing a small page */
} Page;

/* Replaces the text with a copy of the one in the file. On failure it has none. */
void page_take(Page *page, const Message *message, int file);

/* NULL if it has no text, or memory ran out. */
struct MHD_Response *page_response(Page *page, bool gzipped);
void page_done(Page *page);

/* Passes NULL on, and destroys the response on failure. */
struct MHD_Response *response_with_header(struct MHD_Response *response, const char *name, const char *value);
