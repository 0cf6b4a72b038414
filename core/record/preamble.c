#include "core/record/preamble.h"

#include <inttypes.h>

enum { LARGEST_FEATURE = 4 << 20, LARGEST_ATTR = 4096 };

static int check_magic(const char magic[8], Error *error)
{
    static const struct {
        const char *start, *form;
    } refused[] = {
        { "PERFFILE", "version 1 of perf.data" },
        { "ELIFFREP", "version 1 of perf.data" },
        { "\x1f\x8b", "a gzip file; unpack it first" },
        { "\x28\xb5\x2f\xfd", "a zstd file; unpack it first" },
        { "\xfd\x37zXZ", "an xz file; unpack it first" },
    };
    bool big = memcmp(magic, "2ELIFREP", 8) == 0, little = memcmp(magic, "PERFILE2", 8) == 0;

    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? big : little)
        return 0;
    if (big || little)
        return error_set(error, -ENOTSUP, "not supported: a %s-endian recording", big ? "big" : "little");
    for (size_t i = 0; i < ELEMENTS(refused); i++)
        if (memcmp(magic, refused[i].start, strlen(refused[i].start)) == 0)
            return error_set(error, -ENOTSUP, "not supported: %s", refused[i].form);
    return error_set(error, -EBADMSG, "this is not a perf.data file");
}

static int read_header(Input *input, FileHeader *header, Error *error)
{
    int r = input_read(input, header->magic, sizeof(header->magic));
    if (r == 0)
        r = check_magic(header->magic, error);
    if (r == 0)
        r = input_read(input, &header->size, sizeof(header->size));
    if (r < 0 || header->size == PIPE_HEADER_SIZE)
        return r;
    if (header->size == offsetof(FileHeader, features))
        return error_set(error, -ENOTSUP, "not supported: the old header without features");
    if (header->size < sizeof(*header) || header->size > LARGEST_RECORD)
        return error_set(error, -EBADMSG, "the header has a size of %" PRIu64, header->size);

    r = input_make_seekable(input, header, error);
    if (r == 0)
        r = input_read(input, (char *)header + PIPE_HEADER_SIZE, sizeof(*header) - PIPE_HEADER_SIZE);
    if (r < 0)
        return r;
    if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(FileSection) || header->attr_size > LARGEST_ATTR ||
        header->attrs.size % header->attr_size != 0)
        return error_set(error, -EBADMSG, "the header's table of events has an impossible size");
    if (header->data.offset < header->size || header->data.size >= UINT64_MAX - header->data.offset)
        return error_set(error, -EBADMSG, "the header's data section has an impossible place");
    return 0;
}

static int read_at(Input *input, uint64_t offset, void *bytes, size_t size)
{
    int r = input_seek(input, offset);
    return r < 0 ? r : input_read(input, bytes, size);
}

static int read_event(RecordedEvents *events, Input *input, FileSection entry, Error *error)
{
    uint8_t bytes[LARGEST_ATTR];
    size_t attr_size = entry.size - sizeof(FileSection);
    FileSection ids;

    int r = read_at(input, entry.offset, bytes, entry.size);
    if (r < 0)
        return r;
    memcpy(&ids, bytes + attr_size, sizeof(ids));
    r = recorded_events_add(events, bytes, attr_size, error);
    if (r == 0)
        r = input_seek(input, ids.offset);
    for (uint64_t id, n = ids.size / sizeof(id); n > 0 && r == 0; n--) {
        r = input_read(input, &id, sizeof(id));
        if (r == 0)
            r = recorded_events_add_id(events, id, error);
    }
    return r;
}

static int read_events(RecordedEvents *events, Input *input, const FileHeader *header, Error *error)
{
    for (uint64_t at = 0; at < header->attrs.size; at += header->attr_size) {
        FileSection entry = { header->attrs.offset + at, header->attr_size };

        int r = read_event(events, input, entry, error);
        if (r < 0)
            return damage_at(error, r, MIN(entry.offset, input->size), "the table of events");
    }
    return 0;
}

static int read_feature(RecordedHost *host, Input *input, unsigned feature, FileSection section, Error *error)
{
    if (section.offset > input->size || section.size > input->size - section.offset)
        return -ENODATA;
    if (!feature_is_wanted(feature))
        return 0;
    if (section.size > LARGEST_FEATURE)
        return error_set(error, -EBADMSG, "feature %u has a size of %" PRIu64, feature, section.size);

    CLEANUP(freep) uint8_t *bytes = malloc(section.size + 1);
    if (!bytes)
        return -ENOMEM;
    int r = read_at(input, section.offset, bytes, section.size);
    return r < 0 ? r : feature_parse(host, feature, (Bytes){ .at = bytes, .left = section.size }, error);
}

/* As after `cat a b`, of which only the first would be seen. */
static void look_beyond(Preamble *preamble, Input *input, const FileHeader *header, uint64_t end)
{
    char magic[sizeof(header->magic)];

    if (!*preamble->late_damage.message && read_at(input, end, magic, sizeof(magic)) == 0 &&
        memcmp(magic, header->magic, sizeof(magic)) == 0)
        error_format(&preamble->late_damage, "corrupt at offset %" PRIu64 ": another recording begins here",
                     end);
}

/* Goes on after damage, since each feature that survives makes the decoding better. */
static int read_features(Preamble *preamble, Input *input, const FileHeader *header, Error *error)
{
    uint64_t entry = preamble->data_end, end = entry;

    for (unsigned feature = 0; feature < FEATURE_LIMIT; feature++) {
        FileSection section;
        Error why = { "" };

        if (!(header->features[feature / 64] >> (feature % 64) & 1))
            continue;
        int r = read_at(input, entry, &section, sizeof(section));
        uint64_t offset = r < 0 ? entry : section.offset;
        if (r == 0)
            r = read_feature(&preamble->host, input, feature, section, &why);
        r = damage_at(&why, r, MIN(offset, input->size), "a feature section");
        if (r < 0 && r != -EBADMSG) {
            *error = why;
            return r;
        }
        if (r < 0 && !*preamble->late_damage.message)
            preamble->late_damage = why;
        entry += sizeof(section);
        end = r == 0 ? MAX(end, section.offset + section.size) : end;
    }
    look_beyond(preamble, input, header, MAX(end, entry));
    return 0;
}

int preamble_read(Preamble *preamble, Input *input, Error *error)
{
    FileHeader header = { 0 };

    preamble->data_end = UINT64_MAX;
    int r = read_header(input, &header, error);
    if (r < 0 || header.size == PIPE_HEADER_SIZE)
        return damage_at(error, r, 0, "the header");

    r = read_events(&preamble->events, input, &header, error);
    if (r < 0)
        return r;
    preamble->unfinished = header.data.size == 0;
    if (!preamble->unfinished) {
        preamble->data_end = header.data.offset + header.data.size;
        r = read_features(preamble, input, &header, error);
    }
    return r < 0 ? r : damage_at(error, input_seek(input, header.data.offset), input->size, "the data");
}
