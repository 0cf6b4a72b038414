#include "core/record/recording.h"

#include <inttypes.h>

#include "core/record/inflate.h"
#include "core/record/preamble.h"

struct Recording {
    Input input;
    Preamble preamble;
    Inflater *inflater; /* NULL until something is compressed */
    uint64_t offset;    /* of the record */
    union {
        RecordHeader header;
        uint64_t words[LARGEST_RECORD / sizeof(uint64_t) + 1];
    } record;
};

void recording_free(Recording *recording)
{
    if (!recording)
        return;
    inflater_free(recording->inflater);
    recorded_events_done(&recording->preamble.events);
    input_done(&recording->input);
    free(recording);
}

int recording_open(Recording **out, FILE *file, Error *error)
{
    CLEANUP(recording_freep) Recording *recording = calloc(1, sizeof(*recording));
    if (!recording)
        return -ENOMEM;

    input_init(&recording->input, file);
    int r = preamble_read(&recording->preamble, &recording->input, error);
    if (r < 0)
        return r;
    *out = STEAL(recording);
    return 0;
}

static int check_room(const Recording *recording, uint64_t size, Error *error)
{
    if (size > recording->preamble.data_end - recording->input.offset)
        return error_set(error, -EBADMSG, "a record runs past the end of the data");
    return 0;
}

/* 1, or 0 where the records end. */
static int read_record(Recording *recording, Error *error)
{
    RecordHeader *header = &recording->record.header;
    Input *input = &recording->input;

    recording->offset = input->offset;
    if (input->offset == recording->preamble.data_end)
        return 0;

    int r = check_room(recording, sizeof(*header), error);
    if (r == 0)
        r = input_read(input, header, sizeof(*header));
    if (r == -ENODATA && input->offset == recording->offset && recording->preamble.data_end == UINT64_MAX)
        return 0;
    if (r < 0)
        return r;
    if (header->size < sizeof(*header))
        return error_set(error, -EBADMSG, "a record has a size of %u", header->size);

    r = check_room(recording, header->size - sizeof(*header), error);
    if (r == 0)
        r = input_read(input, (char *)&recording->record + sizeof(*header), header->size - sizeof(*header));
    return r < 0 ? r : 1;
}

static int take_attr(RecordedEvents *events, Bytes *body, Error *error)
{
    Bytes start = *body;

    bytes_u32(&start); /* the type */
    uint32_t size = bytes_u32(&start) ?: PERF_ATTR_SIZE_VER0;
    const void *attr = bytes_take(body, size);
    if (!attr || size < PERF_ATTR_SIZE_VER0)
        return error_set(error, -EBADMSG, "an event's attributes have a size of %u", size);

    int r = recorded_events_add(events, attr, size, error);
    while (r == 0 && body->left >= sizeof(uint64_t))
        r = recorded_events_add_id(events, bytes_u64(body), error);
    return r;
}

static int take_feature(RecordedHost *host, Bytes *body, Error *error)
{
    uint64_t feature = bytes_u64(body);

    return feature_parse(host, feature, *body, error);
}

static int take_piece(Recording *recording, Bytes *body, uint64_t size, Error *error)
{
    const void *piece = bytes_take(body, size);

    int r = recording->inflater ? 0 : inflater_new(&recording->inflater, error);
    if (r == 0 && piece)
        inflater_feed(recording->inflater, piece, size);
    return r;
}

/* Two kinds of record are followed by bytes that their size does not include. */
static int skip_trailer(Recording *recording, uint64_t size, Error *error)
{
    int r = check_room(recording, size, error);
    return r < 0 ? r : input_skip(&recording->input, size);
}

/* Acts on one of the records that perf writes itself, and never compresses. */
static int take_perf_record(Recording *recording, Error *error)
{
    const RecordHeader *header = &recording->record.header;
    Bytes body = { .at = (const uint8_t *)&recording->record + sizeof(*header),
                   .left = header->size - sizeof(*header) };
    int r = 0;

    if (header->type == RECORD_ATTR)
        r = take_attr(&recording->preamble.events, &body, error);
    else if (header->type == RECORD_FEATURE)
        r = take_feature(&recording->preamble.host, &body, error);
    else if (header->type == RECORD_TRACING_DATA)
        r = skip_trailer(recording, bytes_u32(&body), error);
    else if (header->type == RECORD_AUXTRACE)
        r = skip_trailer(recording, bytes_u64(&body), error);
    else if (header->type == RECORD_COMPRESSED)
        r = take_piece(recording, &body, body.left, error);
    else if (header->type == RECORD_COMPRESSED2)
        r = take_piece(recording, &body, bytes_u64(&body), error);

    if (r == 0 && body.overrun)
        return error_set(error, -EBADMSG, "a record of type %u is too short", header->type);
    return r;
}

/* 1 and the next record, compressed or not, or 0 where they end. */
static int next_record(Recording *recording, const RecordHeader **record, Error *error)
{
    int r = recording->inflater ? inflater_next(recording->inflater, record, error) : 0;
    if (r != 0)
        return r;

    *record = &recording->record.header;
    r = read_record(recording, error);
    if (r <= 0)
        return r;
    r = take_perf_record(recording, error);
    return r < 0 ? r : 1;
}

static int check_end(const Recording *recording, Error *error)
{
    if (recording->preamble.unfinished)
        return error_set(error, -EBADMSG,
                         "truncated at offset %" PRIu64 ": perf record did not finish the file",
                         recording->offset);
    if (recording->inflater && inflater_is_inside_record(recording->inflater))
        return damage_at(error, -ENODATA, recording->offset, "a compressed record");
    if (*recording->preamble.late_damage.message) {
        *error = recording->preamble.late_damage;
        return -EBADMSG;
    }
    return 0;
}

int recording_next(Recording *recording, RecordedSample *sample, Error *error)
{
    int r;

    while ((r = next_record(recording, &sample->record, error)) > 0) {
        uint32_t type = sample->record->type;

        if (type == PERF_RECORD_SAMPLE) {
            r = recorded_events_find(&recording->preamble.events, sample->record, &sample->attr, error);
            if (r == 0)
                return 1;
        } else if (type == 0 || type >= RECORD_TYPE_LIMIT) {
            r = error_set(error, -EBADMSG, "a record has type %u", type);
        }
        if (r < 0)
            break;
    }
    return r < 0 ? damage_at(error, r, recording->offset, "the data") : check_end(recording, error);
}

const RecordedHost *recording_host(const Recording *recording)
{
    return &recording->preamble.host;
}

uint64_t recording_offset(const Recording *recording)
{
    return recording->offset;
}

uint64_t recording_size(const Recording *recording)
{
    return recording->input.size;
}
