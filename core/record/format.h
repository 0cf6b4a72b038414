/* The parts of perf.data that perf adds to the kernel's records. */
#pragma once

#include <inttypes.h>
#include <linux/perf_event.h>

#include "core/base/error.h"

typedef struct perf_event_header RecordHeader;

typedef struct FileSection {
    uint64_t offset, size;
} FileSection;

/* The pipe form has only the first two members, and sends the rest as records. */
typedef struct FileHeader {
    char magic[8];
    uint64_t size;
    uint64_t attr_size; /* of a perf_event_attr and the FileSection of its ids */
    FileSection attrs, data, unused;
    uint64_t features[4]; /* for each bit, a FileSection follows the data */
} FileHeader;

enum {
    PIPE_HEADER_SIZE = offsetof(FileHeader, attr_size),
    LARGEST_RECORD = UINT16_MAX,
};

enum {
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_AUXTRACE = 71,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
    RECORD_TYPE_LIMIT = 256, /* far above the types in use, so what is beyond it is damage */
};

enum {
    FEATURE_CPUID = 9,
    FEATURE_PMU_MAPPINGS = 16,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_COMPRESSED = 27,
    FEATURE_PMU_CAPS = 31,
    FEATURE_LIMIT = 256,
};

/* Turns -ENODATA (`part` ends early) and -EBADMSG (with a message) into damage at an offset. */
static inline int damage_at(Error *error, int code, uint64_t offset, const char *part)
{
    if (code == -ENODATA)
        return error_set(error, -EBADMSG, "truncated at offset %" PRIu64 ": %s is cut short", offset, part);
    if (code == -EBADMSG)
        error_add_prefix(error, "corrupt at offset %" PRIu64, offset);
    return code;
}

/* Bytes that are yet to be parsed. Taking too many gives zeroes and is remembered, to be checked once. */
typedef struct Bytes {
    const uint8_t *at;
    size_t left;
    bool overrun;
} Bytes;

static inline const void *bytes_take(Bytes *bytes, uint64_t size)
{
    bytes->overrun |= size > bytes->left;
    if (bytes->overrun)
        return NULL;
    bytes->left -= size;
    bytes->at += size;
    return bytes->at - size;
}

static inline uint32_t bytes_u32(Bytes *bytes)
{
    uint32_t value = 0;
    const void *at = bytes_take(bytes, sizeof(value));

    if (at)
        memcpy(&value, at, sizeof(value));
    return value;
}

static inline uint64_t bytes_u64(Bytes *bytes)
{
    uint64_t value = 0;
    const void *at = bytes_take(bytes, sizeof(value));

    if (at)
        memcpy(&value, at, sizeof(value));
    return value;
}
