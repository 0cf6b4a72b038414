#include "core/record/sample.h"

#include <linux/perf_event.h>

#include "core/base/words.h"

enum { FORMAT_LOST = 1 << 4 }; /* newer than some kernels' headers */

/* Those up to the raw data. All others come after it. */
#define PARSED_FIELDS ((2 * (uint64_t)PERF_SAMPLE_RAW - 1) | PERF_SAMPLE_IDENTIFIER)

static uint64_t take_if(WordReader *reader, uint64_t wanted)
{
    return wanted ? words_take(reader, UINT64_MAX) : 0;
}

static void skip(WordReader *reader, size_t n_words)
{
    reader->damaged |= n_words > (size_t)(reader->end - reader->at) / WORD;
    reader->at += reader->damaged ? 0 : n_words * WORD;
}

static void skip_counts(WordReader *reader, uint64_t format)
{
    size_t n = format & PERF_FORMAT_GROUP ? words_take_count(reader) : 1;

    skip(reader, !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) + !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING) +
                     n * (1 + !!(format & PERF_FORMAT_ID) + !!(format & FORMAT_LOST)));
}

static void take_raw(WordReader *reader, Sample *sample)
{
    size_t left = (size_t)(reader->end - reader->at);

    reader->damaged |= left < sizeof(sample->raw_size);
    if (reader->damaged)
        return;
    memcpy(&sample->raw_size, reader->at, sizeof(sample->raw_size));
    sample->raw = reader->at + sizeof(sample->raw_size);
    reader->damaged = sample->raw_size > left - sizeof(sample->raw_size);
    reader->at += reader->damaged ? 0 : sizeof(sample->raw_size) + sample->raw_size;
}

int sample_parse(Sample *sample, const SampleLayout *layout, const void *body, size_t size)
{
    WordReader reader = { body, (const char *)body + size, false };
    uint64_t type = layout->sample_type;

    *sample = (Sample){ .id = take_if(&reader, type & PERF_SAMPLE_IDENTIFIER) };
    skip(&reader, !!(type & PERF_SAMPLE_IP) + !!(type & PERF_SAMPLE_TID));
    sample->time = take_if(&reader, type & PERF_SAMPLE_TIME);
    skip(&reader, !!(type & PERF_SAMPLE_ADDR));
    sample->id = take_if(&reader, type & PERF_SAMPLE_ID) ?: sample->id;
    skip(&reader, !!(type & PERF_SAMPLE_STREAM_ID));

    uint64_t cpu_and_padding = take_if(&reader, type & PERF_SAMPLE_CPU);
    memcpy(&sample->cpu, &cpu_and_padding, sizeof(sample->cpu));
    sample->period = take_if(&reader, type & PERF_SAMPLE_PERIOD);
    if (type & PERF_SAMPLE_READ)
        skip_counts(&reader, layout->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        skip(&reader, words_take_count(&reader));
    if (type & PERF_SAMPLE_RAW)
        take_raw(&reader, sample);

    /* Room for another record means that the size is wrong, and has swallowed one. */
    if (!(type & ~PARSED_FIELDS))
        reader.damaged |= (size_t)(reader.end - reader.at) >= sizeof(struct perf_event_header);
    return reader.damaged ? -EBADMSG : 0;
}
