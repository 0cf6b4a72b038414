#include "daemon/web/pages.h"

#include <sys/mman.h>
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
                                        "default-src 'none'; style-src 'unsafe-inline'");
    response = response_with_header(response, MHD_HTTP_HEADER_VARY, "Accept, Accept-Encoding");
    response = response_with_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return response_with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, types[kind]);
}

static void unmap_text(void *text)
{
    PageHeader *header = (PageHeader *)text - 1;

    munmap(header, sizeof(*header) + header->length);
}

void page_take(Page *page, int fd)
{
    size_t size = 0;

    page_done(page);
    const PageHeader *header = page->header = fd >= 0 ? sealed_file_map(fd, &size) : NULL;
    if (!header)
        return;
    assert(size == sizeof(*header) + header->length && header->written_as < N_PAGES);

    PageKind kind = (PageKind)header->written_as;
    void *text = (void *)(header + 1);
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback(header->length, text, unmap_text);
    if (!response)
        unmap_text(text);
    page->plain = add_headers(response, kind);
}

static void compress_page(Page *page)
{
    enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };
    CLEANUP(buffer_done) Buffer body = { 0 };
    z_stream stream = { .next_in = (const Bytef *)(page->header + 1), .avail_in = (uInt)page->header->length };

    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return;
    stream.avail_out = (uInt)deflateBound(&stream, page->header->length);
    stream.next_out = (Bytef *)buffer_reserve(&body, stream.avail_out);
    body.failed |= deflate(&stream, Z_FINISH) != Z_STREAM_END;
    body.length = stream.total_out;
    deflateEnd(&stream);
    if (body.failed)
        return;

    struct MHD_Response *response = MHD_create_response_from_buffer(body.length, body.data, MHD_RESPMEM_MUST_FREE);
    if (response)
        body.data = NULL;
    response = add_headers(response, (PageKind)page->header->written_as);
    page->gzipped = response_with_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
}

struct MHD_Response *page_response(Page *page, bool gzipped)
{
    if (gzipped && page->plain && !page->gzipped)
        compress_page(page);
    return gzipped ? page->gzipped : page->plain;
}
