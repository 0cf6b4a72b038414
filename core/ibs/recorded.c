#include "core/ibs/recorded.h"

#include "core/record/sample.h"

enum {
    CAPS_OF_ANY_IBS = 0x7, /* it exists, and samples both fetches and ops */
    SHORTEST_OP = 4 + 7 * 8,
    LONGEST_PAYLOAD = 4 + 16 * 8, /* with room for registers to come */
};

static uint32_t caps_of(const Sample *sample)
{
    return bytes_u32(&(Bytes){ .at = sample->raw, .left = sample->raw_size });
}

/* N_IBS_KINDS if it is no IBS. */
static IbsKind kind_by_number(const RecordedHost *host, uint32_t type)
{
    if (host->has_ibs_op && type == host->ibs_op_type)
        return IBS_OP;
    return host->has_ibs_fetch && type == host->ibs_fetch_type ? IBS_FETCH : N_IBS_KINDS;
}

static IbsKind kind_by_shape(const IbsModel *model, uint32_t type, const Sample *sample)
{
    IbsKind kind = sample->raw_size >= SHORTEST_OP ? IBS_OP : IBS_FETCH;
    IbsSample trial;

    if (type < PERF_TYPE_MAX || sample->raw_size > LONGEST_PAYLOAD ||
        (caps_of(sample) & CAPS_OF_ANY_IBS) != CAPS_OF_ANY_IBS)
        return N_IBS_KINDS;
    return ibs_decode(&trial, kind, model, sample->raw, sample->raw_size) == -EBADMSG ? N_IBS_KINDS : kind;
}

/*
 * Either the sample or the recording's PMU_CAPS may announce Zen 4's extensions. perf asks only the latter.
 */
static int decode(IbsSample *ibs, IbsKind kind, const IbsModel *model, bool zen4, const Sample *sample)
{
    uint32_t caps = caps_of(sample), copy[LONGEST_PAYLOAD / sizeof(caps)];

    if (!zen4 || (caps & IBS_CAP_ZEN4) || sample->raw_size > sizeof(copy))
        return ibs_decode(ibs, kind, model, sample->raw, sample->raw_size);
    memcpy(copy, sample->raw, sample->raw_size);
    copy[0] = caps | IBS_CAP_ZEN4;
    return ibs_decode(ibs, kind, model, copy, sample->raw_size);
}

static int decode_as(RecordedIbs *out, IbsKind kind, const IbsModel *model, const RecordedHost *host,
                     const Sample *sample)
{
    int r = decode(&out->ibs, kind, model, host->zen4_extensions, sample);

    out->is_load = ibs_load(&out->ibs, &out->load);
    return r;
}

static void keep_what_agrees(RecordedIbs *kept, const RecordedIbs *other)
{
    for (IbsFieldId field = 0; field < N_IBS_FIELDS; field++) {
        if (ibs_has(&other->ibs, field) && other->ibs.values[field] == kept->ibs.values[field])
            continue;
        kept->ibs.present[field] = false;
        kept->ibs.values[field] = 0;
    }
    if (!kept->is_load)
        return;
    if (other->load.source != kept->load.source)
        kept->load.source = LOAD_UNKNOWN;
    if (other->load.locality != kept->load.locality || kept->load.source == LOAD_UNKNOWN)
        kept->load.locality = LOCALITY_UNKNOWN;
}

/* Lost PMU_CAPS are no loss: the kernel derives them from the very word that it puts into each sample. */
static int decode_for_any_model(RecordedIbs *out, IbsKind kind, const RecordedHost *host,
                                const Sample *sample)
{
    IbsModel models[MOST_IBS_MODELS];
    size_t n = ibs_models_with_caps(caps_of(sample) | (host->zen4_extensions ? IBS_CAP_ZEN4 : 0), models);

    int r = decode_as(out, kind, &models[0], host, sample);
    for (size_t i = 1; r == 0 && i < n; i++) {
        RecordedIbs other;

        r = decode_as(&other, kind, &models[i], host, sample);
        keep_what_agrees(out, &other);
    }
    return r;
}

static int interpret(RecordedIbs *out, const RecordedHost *host, const RecordedSample *recorded, Error *error)
{
    const struct perf_event_attr *attr = recorded->attr;
    const SampleLayout layout = { attr->sample_type, attr->read_format };
    Sample sample;

    out->kind = RECORDED_OTHER;
    if (sample_parse(&sample, &layout, recorded->record + 1, recorded->record->size - sizeof(RecordHeader)) <
        0)
        return error_set(error, -EBADMSG, "a sample does not fit its event's layout");

    IbsModel model = ibs_model_from_id(host->cpuid);
    IbsKind kind = kind_by_number(host, attr->type);
    if (!host->knows_pmus && (model.is_amd || !*host->cpuid))
        kind = kind_by_shape(&model, attr->type, &sample);
    if (kind == N_IBS_KINDS)
        return 0;
    if (!sample.raw) {
        out->kind = RECORDED_WITHOUT_RAW;
        return 0;
    }

    int r = model.family != 0 ? decode_as(out, kind, &model, host, &sample)
                              : decode_for_any_model(out, kind, host, &sample);
    if (r == -EBADMSG)
        return error_set(error, r, "an %s sample of %u bytes does not fit its capability bits, %#x",
                         ibs_pmu_name(kind), sample.raw_size, caps_of(&sample));
    out->kind = r == 0 ? RECORDED_IBS : RECORDED_INVALID;
    out->has_cpu = attr->sample_type & PERF_SAMPLE_CPU;
    out->has_time = attr->sample_type & PERF_SAMPLE_TIME;
    out->cpu = sample.cpu;
    out->time = sample.time;
    return 0;
}

int recorded_ibs_next(Recording *recording, RecordedIbs *sample, Error *error)
{
    RecordedSample recorded;

    int r = recording_next(recording, &recorded, error);
    if (r <= 0)
        return r;
    r = interpret(sample, recording_host(recording), &recorded, error);
    return r < 0 ? damage_at(error, r, recording_offset(recording), "a sample") : 1;
}
