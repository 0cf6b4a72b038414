/* A CPU's id, a NUL, and the records of a ring. Each is taken in as an op and as a fetch. */
#include "core/ibs/tally.h"
#include "core/record/format.h"
#include "core/record/sample.h"
#include "tests/fuzz/fuzz.h"

static void check_fields(IbsKind kind, const IbsModel *model, const void *body, size_t size)
{
    IbsSample decoded;
    Sample sample;

    if (sample_parse(&sample, &(SampleLayout){ IBS_SAMPLE_TYPE, 0 }, body, size) < 0)
        return;
    int r = ibs_decode(&decoded, kind, model, sample.raw, sample.raw_size);
    for (IbsFieldId field = 0; field < N_IBS_FIELDS; field++) {
        bool may_be_present = r == 0 && (field < FETCH_MAX_CNT) == (kind == IBS_OP);

        require(ibs_has(&decoded, field) ? may_be_present : decoded.values[field] == 0);
        if (ibs_has(&decoded, field) && ibs_fields[field].format == IBS_PAGE_SIZE)
            require(*ibs_page_size_name(decoded.values[field]));
    }
}

static double count_in(const Histogram *histograms, size_t n)
{
    double count = 0;

    for (size_t i = 0; i < n; i++)
        for (size_t bucket = 0; bucket <= N_LATENCY_BOUNDS; bucket++)
            count += histograms[i].buckets[bucket];
    return count;
}

/* A sample has one outcome, and only a valid one is in a histogram. */
static void check_tally(IbsKind kind, const IbsModel *model, const RecordHeader *header, const void *body)
{
    IbsTally tally = { 0 };
    double misses = 0;

    ibs_tally_record(&tally, kind, model, header, body);
    double valid = tally.outcomes[kind][OUTCOME_VALID];
    require(valid + tally.outcomes[kind][OUTCOME_INVALID] == (header->type == PERF_RECORD_SAMPLE));

    for (LoadSource source = 0; source < N_LOAD_SOURCES; source++)
        misses += count_in(tally.load_misses[source], N_LOCALITIES);
    require(misses <= (kind == IBS_OP ? valid : 0));
    require(count_in(tally.fetches, N_FETCH_SOURCES) <= (kind == IBS_FETCH ? valid : 0));
    require(count_in(tally.refills[kind], 2) <= valid && count_in(tally.refills[!kind], 2) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(parts_done) Parts parts = parts_split(data, size, 1);
    IbsModel model = ibs_model_from_id(parts.texts[0]);
    Bytes bytes = { data, size, false };
    RecordHeader header;

    bytes_take(&bytes, strlen(parts.texts[0]) + 1);
    for (const void *at; (at = bytes_take(&bytes, sizeof(header)));) {
        memcpy(&header, at, sizeof(header));
        size_t length = header.size - sizeof(header);
        if (header.size < sizeof(header) || !(at = bytes_take(&bytes, length)))
            break;

        CLEANUP(freep) void *body = malloc(MAX(length, 1U));
        require(body);
        memcpy(body, at, length);
        for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
            check_fields(kind, &model, body, length);
            check_tally(kind, &model, &header, body);
        }
    }
    return 0;
}
