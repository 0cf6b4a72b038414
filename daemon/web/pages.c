#include "daemon/web/pages.h"

#define ZLIB_CONST
#include <zlib.h>

struct MHD_Response *response_with_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (!response || MHD_add_response_header(response, name, value) == MHD_YES)
        return response;
    MHD_destroy_response(response);
    return NULL;
}

void page_done(Page *page)
{
    if (page->plain)
        MHD_destroy_response(STEAL(page->plain));
    if (page->gzipped)
        MHD_destroy_response(STEAL(page->gzipped));
}

/* Takes the buffer's memory if it succeeds. */
static struct MHD_Response *make_response(Buffer *body, PageKind kind)
{
    static const char *const types[N_PAGES] = {
        [PAGE_TEXT] = "text/plain; version=0.0.4; charset=utf-8",
        [PAGE_OPENMETRICS] = "application/openmetrics-text; version=1.0.0; charset=utf-8",
        [PAGE_STATUS] = "text/html; charset=utf-8",
    };
    struct MHD_Response *response =
        body->failed ? NULL
                     : MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_FREE);

    if (response)
        body->data = NULL;
    if (kind == PAGE_STATUS)
        response = response_with_header(response, "Content-Security-Policy",
                                        "default-src 'none'; style-src 'unsafe-inline'");
    response = response_with_header(response, MHD_HTTP_HEADER_VARY, "Accept, Accept-Encoding");
    response = response_with_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return response_with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, types[kind]);
}

static void write_page(Page *page, PageKind kind, const HttpHandlers *handlers)
{
    CLEANUP(buffer_done) Buffer body = { 0 };

    page_done(page);
    buffer_reserve(&body, page->length + page->length / 16);
    if (kind == PAGE_STATUS)
        handlers->write_status_page(handlers->context, &body);
    else
        kind = (PageKind)handlers->write_metrics(handlers->context, (Format)kind, &body);
    *page = (Page){ .text = body.data, .length = body.length, .written_as = kind };
    page->plain = make_response(&body, kind);
}

static void compress_page(Page *page)
{
    enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };
    CLEANUP(buffer_done) Buffer body = { 0 };
    z_stream stream = { .next_in = (const Bytef *)page->text, .avail_in = (uInt)page->length };

    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return;
    stream.avail_out = (uInt)deflateBound(&stream, page->length);
    stream.next_out = (Bytef *)buffer_reserve(&body, stream.avail_out);
    body.failed |= deflate(&stream, Z_FINISH) != Z_STREAM_END;
    body.length = stream.total_out;
    deflateEnd(&stream);
    page->gzipped = response_with_header(make_response(&body, page->written_as),
                                         MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
}

struct MHD_Response *page_get(Page *page, PageKind kind, bool gzipped, const HttpHandlers *handlers)
{
    if (page->stale || !page->plain)
        write_page(page, kind, handlers);
    if (gzipped && page->plain && !page->gzipped)
        compress_page(page);
    return gzipped ? page->gzipped : page->plain;
}
