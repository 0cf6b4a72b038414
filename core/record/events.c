#include "core/record/events.h"

#include <inttypes.h>

/* An event has an id for each CPU and thread. These bound the memory that a recording can ask for. */
enum { MOST_EVENTS = 1 << 14, MOST_IDS = 1 << 20 };

void recorded_events_done(RecordedEvents *events)
{
    arena_done(&events->arena);
}

static size_t id_word_of(uint64_t sample_type)
{
    const uint64_t before_id = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;

    if (sample_type & PERF_SAMPLE_IDENTIFIER)
        return 0;
    return sample_type & PERF_SAMPLE_ID ? (size_t)__builtin_popcountll(sample_type & before_id) : NO_INDEX;
}

static bool are_alike(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    return a->type == b->type && a->sample_type == b->sample_type && a->read_format == b->read_format;
}

int recorded_events_add(RecordedEvents *events, const void *attr, size_t size, Error *error)
{
    struct perf_event_attr added = { 0 };

    if (events->attrs.n == MOST_EVENTS)
        return error_set(error, -EBADMSG, "more than %d events", MOST_EVENTS);
    memcpy(&added, attr, MIN(size, sizeof(added)));

    size_t id_word = id_word_of(added.sample_type);
    bool first = events->attrs.n == 0;
    events->id_word = first || events->id_word == id_word ? id_word : NO_INDEX;
    events->all_alike = first || (events->all_alike && are_alike(events->attrs.items, &added));
    return array_push(&events->arena, &events->attrs, added);
}

int recorded_events_add_id(RecordedEvents *events, uint64_t id, Error *error)
{
    if (events->ids.n == MOST_IDS)
        return error_set(error, -EBADMSG, "more than %d event ids", MOST_IDS);
    events->ids_sorted = false;
    return array_push(&events->arena, &events->ids, (EventId){ id, events->attrs.n - 1 });
}

static int compare_ids(const void *a, const void *b)
{
    const EventId *x = a, *y = b;

    return (x->id > y->id) - (x->id < y->id);
}

static const EventId *find_id(RecordedEvents *events, uint64_t id)
{
    if (events->ids.n == 0)
        return NULL;
    if (!events->ids_sorted)
        qsort(events->ids.items, events->ids.n, sizeof(EventId), compare_ids);
    events->ids_sorted = true;
    return bsearch(&(EventId){ .id = id }, events->ids.items, events->ids.n, sizeof(EventId), compare_ids);
}

int recorded_events_find(RecordedEvents *events, const RecordHeader *sample,
                         const struct perf_event_attr **attr, Error *error)
{
    Bytes body = { .at = (const uint8_t *)(sample + 1), .left = sample->size - sizeof(*sample) };

    if (events->attrs.n == 0)
        return error_set(error, -EBADMSG, "a sample comes before any event");
    *attr = events->attrs.items;
    if (events->all_alike)
        return 0;
    if (events->id_word == NO_INDEX)
        return error_set(error, -EBADMSG, "the samples have no id that would tell their events apart");

    bytes_take(&body, events->id_word * sizeof(uint64_t));
    uint64_t id = bytes_u64(&body);
    if (body.overrun)
        return error_set(error, -EBADMSG, "a sample is too short for its id");

    /* The samples that perf makes up itself have id 0, and the layout of the first event. */
    const EventId *found = find_id(events, id);
    if (found)
        *attr += found->event;
    else if (id != 0)
        return error_set(error, -EBADMSG, "a sample has id %" PRIu64 ", which no event has", id);
    return 0;
}
