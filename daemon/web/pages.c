#include "daemon/web/pages.h"

#define ZLIB_CONST
#include <zlib.h>

#include "core/base/buffer.h"

struct MHD_Response *response_with_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (!response || MHD_add_response_header(response, name, value) == MHD_YES)
        return response;
    MHD_destroy_response(response);
    return NULL;
}

static void drop_text(Page *page)
{
    if (page->plain)
        MHD_destroy_response(STEAL(page->plain));
    if (page->gzipped)
        MHD_destroy_response(STEAL(page->gzipped));
}

void page_done(Page *page)
{
    drop_text(page);
    if (page->compressor)
        deflateEnd(page->compressor);
    free(STEAL(page->compressor));
}

/* Passes NULL on. */
static struct MHD_Response *add_headers(struct MHD_Response *response, PageKind kind)
{
    static const char *const types[N_PAGES] = {
        [PAGE_TEXT] = "text/plain; version=0.0.4; charset=utf-8",
        [PAGE_OPENMETRICS] = "application/openmetrics-text; version=1.0.0; charset=utf-8",
        [PAGE_STATUS] = "text/html; charset=utf-8",
    };

    if (kind == PAGE_STATUS)
        response = response_with_header(response, "Content-Security-Policy",
                                        "default-src 'none'; style-src 'self'; script-src 'self'; "
                                        "connect-src 'self'; base-uri 'none'; form-action 'none'");
    response = response_with_header(response, MHD_HTTP_HEADER_VARY, "Accept, Accept-Encoding");
    response = response_with_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return response_with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, types[kind]);
}

/* Takes the buffer's memory if it succeeds. */
static struct MHD_Response *make_response(Buffer *body, PageKind kind)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_FREE);

    if (response)
        body->data = NULL;
    return add_headers(response, kind);
}

void page_take(Page *page, const Message *message, int file)
{
    size_t length = (size_t)message->length;

    assert(message->written_as < N_PAGES);
    drop_text(page);
    page->message = *message;
    page->is_asked_for = false;

    CLEANUP(buffer_done) Buffer body = { .data = malloc(length + 1), .length = length };
    if (length == 0 || !body.data || pread(file, body.data, length, 0) != (ssize_t)length)
        return;
    page->text = body.data;
    page->plain = make_response(&body, (PageKind)message->written_as);
}

/* NULL if memory ran out. */
static z_stream *new_compressor(void)
{
    enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };
    CLEANUP(freep) z_stream *stream = calloc(1, sizeof(*stream));

    if (!stream || deflateInit2(stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                                Z_DEFAULT_STRATEGY) != Z_OK)
        return NULL;
    return STEAL(stream);
}

static void compress_page(Page *page)
{
    CLEANUP(buffer_done) Buffer body = { 0 };

    if (!page->compressor)
        page->compressor = new_compressor();
    z_stream *stream = page->compressor;
    if (!stream || deflateReset(stream) != Z_OK)
        return;

    stream->next_in = (const Bytef *)page->text;
    stream->avail_in = (uInt)page->message.length;
    stream->avail_out = (uInt)deflateBound(stream, stream->avail_in);
    stream->next_out = (Bytef *)buffer_reserve(&body, stream->avail_out);
    body.failed |= deflate(stream, Z_FINISH) != Z_STREAM_END;
    body.length = stream->total_out;
    if (body.failed)
        return;

    struct MHD_Response *response = make_response(&body, (PageKind)page->message.written_as);
    page->gzipped = response_with_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
}

struct MHD_Response *page_response(Page *page, bool gzipped)
{
    if (gzipped && page->plain && !page->gzipped)
        compress_page(page);
    return gzipped ? page->gzipped : page->plain;
}
