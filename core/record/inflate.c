#include "core/record/inflate.h"

#include <zstd.h>

struct Inflater {
    ZSTD_DStream *stream;
    ZSTD_inBuffer piece;
    size_t filled; /* of the record */
    union {
        RecordHeader header;
        uint64_t words[LARGEST_RECORD / sizeof(uint64_t) + 1];
    } record;
};

int inflater_new(Inflater **out, Error *error)
{
    CLEANUP(freep) Inflater *inflater = calloc(1, sizeof(*inflater));
    if (!inflater)
        return -ENOMEM;

    inflater->stream = ZSTD_createDStream();
    if (!inflater->stream)
        return -ENOMEM;
    *out = STEAL(inflater);
    return 0;
}

void inflater_free(Inflater *inflater)
{
    if (inflater)
        ZSTD_freeDStream(inflater->stream);
    free(inflater);
}

void inflater_feed(Inflater *inflater, const void *piece, size_t size)
{
    inflater->piece = (ZSTD_inBuffer){ .src = piece, .size = size };
}

/* Returns whether the record now has that many bytes. */
static int fill_to(Inflater *inflater, size_t size, Error *error)
{
    while (inflater->filled < size) {
        ZSTD_outBuffer out = { .dst = &inflater->record, .size = size, .pos = inflater->filled };

        size_t result = ZSTD_decompressStream(inflater->stream, &out, &inflater->piece);
        if (ZSTD_isError(result))
            return error_set(error, -EBADMSG, "zstd: %s", ZSTD_getErrorName(result));
        inflater->filled = out.pos;
        if (out.pos < size && inflater->piece.pos == inflater->piece.size) {
            inflater->piece = (ZSTD_inBuffer){ 0 };
            return 0;
        }
    }
    return 1;
}

int inflater_next(Inflater *inflater, const RecordHeader **record, Error *error)
{
    const RecordHeader *header = &inflater->record.header;

    if (!inflater->piece.src)
        return 0;

    int r = fill_to(inflater, sizeof(*header), error);
    if (r <= 0)
        return r;
    if (header->size < sizeof(*header))
        return error_set(error, -EBADMSG, "a compressed record has a size of %u", header->size);
    r = fill_to(inflater, header->size, error);
    if (r <= 0)
        return r;

    inflater->filled = 0;
    *record = header;
    return 1;
}

bool inflater_is_inside_record(const Inflater *inflater)
{
    return inflater->filled > 0;
}
