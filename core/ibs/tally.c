#include "core/ibs/tally.h"

#include "core/base/words.h"
#include "core/record/sample.h"

const unsigned latency_bounds[N_LATENCY_BOUNDS] = { 4,   8,   16,  32,  64,   96,   128,  192,
                                                    256, 384, 512, 768, 1024, 2048, 4096, 16384 };

static void observe(Histogram *histogram, unsigned latency)
{
    size_t i = 0;

    while (i < N_LATENCY_BOUNDS && latency > latency_bounds[i])
        i++;
    histogram->buckets[i]++;
    histogram->sum += latency;
}

static Outcome take_sample(IbsTally *tally, IbsKind kind, const IbsModel *model, const void *body,
                           size_t size)
{
    FetchSource source;
    IbsSample decoded;
    Sample sample;
    Refill refill;
    Load load;

    if (sample_parse(&sample, &(SampleLayout){ IBS_SAMPLE_TYPE, 0 }, body, size) < 0 ||
        ibs_decode(&decoded, kind, model, sample.raw, sample.raw_size) < 0)
        return OUTCOME_INVALID;

    if (ibs_load(&decoded, &load)) {
        tally->loads[load.source][load.locality] += (double)sample.period;
        if (load.has_latency)
            observe(&tally->load_misses[load.source][load.locality], load.latency);
    }
    if (ibs_refill(&decoded, &refill))
        observe(&tally->refills[kind][refill.walked], refill.latency);
    if (ibs_completed_fetch(&decoded, &source))
        observe(&tally->fetches[source], (unsigned)decoded.values[FETCH_LAT]);
    return OUTCOME_VALID;
}

void ibs_tally_record(IbsTally *tally, IbsKind kind, const IbsModel *model,
                      const struct perf_event_header *header, const void *body)
{
    size_t size = header->size - sizeof(*header);
    WordReader reader = { body, (const char *)body + size, false };
    double *outcomes = tally->outcomes[kind];

    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        outcomes[take_sample(tally, kind, model, body, size)]++;
        break;
    case PERF_RECORD_LOST:
        words_take(&reader, UINT64_MAX); /* the event's id */
        __attribute__((fallthrough));
    case PERF_RECORD_LOST_SAMPLES:
        outcomes[OUTCOME_LOST] += (double)words_take(&reader, UINT64_MAX);
        break;
    case PERF_RECORD_THROTTLE:
        outcomes[OUTCOME_THROTTLED]++;
        break;
    default:
        break;
    }
}
