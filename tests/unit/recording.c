/* Damage at every offset of small recordings, which are read from memory. */
#include <criterion/criterion.h>

#include "core/base/buffer.h"
#include "core/ibs/recorded.h"

enum { N_SAMPLES = 4, OP_PMU = 11, FETCH_PMU = 10, ATTR_SIZE = PERF_ATTR_SIZE_VER0 };
typedef enum Form { FILE_FORM, PIPE_FORM, COMPRESSED_FORM } Form;

typedef struct Made {
    Buffer bytes;
    size_t ends[N_SAMPLES]; /* of each sample's record */
} Made;

typedef struct Outcome {
    int result;
    size_t n_intact; /* leading samples that are as they were written */
    size_t n;
    Error error;
} Outcome;

#define ADD(buffer, type, ...) \
    buffer_append(buffer, (const type[]){ __VA_ARGS__ }, sizeof((const type[]){ __VA_ARGS__ }))

static void made_done(Made *made)
{
    buffer_done(&made->bytes);
}

static void add_header(Buffer *out, uint32_t type, size_t body)
{
    ADD(out, RecordHeader, { .type = type, .size = (uint16_t)(sizeof(RecordHeader) + body) });
}

static void add_string(Buffer *out, const char *text)
{
    char padded[28] = "";

    snprintf(padded, sizeof(padded), "%s", text);
    ADD(out, uint32_t, sizeof(padded));
    buffer_append(out, padded, sizeof(padded));
}

enum { CPUID_SIZE = 32, MAPPINGS_SIZE = 4 + 2 * 36, OP_SIZE = 96, FETCH_SIZE = 64 };

static void add_mappings(Buffer *out)
{
    ADD(out, uint32_t, 2, OP_PMU);
    add_string(out, "ibs_op");
    ADD(out, uint32_t, FETCH_PMU);
    add_string(out, "ibs_fetch");
}

static void add_attr(Buffer *out, uint32_t pmu)
{
    struct perf_event_attr attr = { .type = pmu, .size = ATTR_SIZE };

    attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
    buffer_append(out, &attr, ATTR_SIZE);
}

/* Ops and fetches take turns. An event's id is its PMU's number, and a sample's time is its index. */
static void add_samples(Made *made, Form form)
{
    Buffer *out = &made->bytes;

    for (size_t i = 0; i < N_SAMPLES; i++) {
        uint32_t size = i % 2 ? FETCH_SIZE : OP_SIZE;

        if (form == COMPRESSED_FORM) {
            static const uint8_t frame[] = { 0x28, 0xb5, 0x2f, 0xfd, 0, 0 };
            add_header(out, RECORD_COMPRESSED, (i == 0 ? sizeof(frame) : 0) + 3 + size);
            buffer_append(out, frame, i == 0 ? sizeof(frame) : 0);
            ADD(out, uint8_t, (uint8_t)(size << 3), (uint8_t)(size >> 5), 0); /* a stored block */
        }
        add_header(out, PERF_RECORD_SAMPLE, size - sizeof(RecordHeader));
        ADD(out, uint64_t, i % 2 ? FETCH_PMU : OP_PMU, i);
        ADD(out, uint32_t, size - 28, 0x3ff);
        if (i % 2)
            ADD(out, uint64_t, UINT64_C(3) << 48, 0x401000, 0, 0);
        else
            ADD(out, uint64_t, 3 << 17, 0x401000, 0, 3, 0x100081, 0, 0, 0);
        made->ends[i] = out->length;
    }
}

static void make_file(Made *made)
{
    enum { IDS = sizeof(FileHeader), ATTRS = IDS + 16, ENTRY = ATTR_SIZE + 16, DATA = ATTRS + 2 * ENTRY };
    enum { TABLE = DATA + 2 * (OP_SIZE + FETCH_SIZE), FEATURES = TABLE + 32 };
    Buffer *out = &made->bytes;

    ADD(out, uint64_t, sizeof(FileHeader), ENTRY, ATTRS, DATA - ATTRS, DATA, TABLE - DATA, 0, 0,
        1 << FEATURE_CPUID | 1 << FEATURE_PMU_MAPPINGS, 0, 0, 0, OP_PMU, FETCH_PMU);
    add_attr(out, OP_PMU);
    ADD(out, uint64_t, IDS, 8);
    add_attr(out, FETCH_PMU);
    ADD(out, uint64_t, IDS + 8, 8);
    add_samples(made, FILE_FORM);
    ADD(out, uint64_t, FEATURES, CPUID_SIZE, FEATURES + CPUID_SIZE, MAPPINGS_SIZE);
    add_string(out, "AuthenticAMD,23,49,0");
    add_mappings(out);
}

static void make_pipe(Made *made, Form form)
{
    Buffer *out = &made->bytes;

    ADD(out, uint64_t, PIPE_HEADER_SIZE);
    for (uint32_t pmu = FETCH_PMU; pmu <= OP_PMU; pmu++) {
        add_header(out, RECORD_ATTR, ATTR_SIZE + 8);
        add_attr(out, pmu);
        ADD(out, uint64_t, pmu);
    }
    add_header(out, RECORD_FEATURE, 8 + CPUID_SIZE);
    ADD(out, uint64_t, FEATURE_CPUID);
    add_string(out, "AuthenticAMD,23,49,0");
    add_header(out, RECORD_FEATURE, 8 + MAPPINGS_SIZE);
    ADD(out, uint64_t, FEATURE_PMU_MAPPINGS);
    add_mappings(out);
    add_samples(made, form);
}

static Outcome read_all(const Made *made, size_t size)
{
    FILE *file = fmemopen(made->bytes.data, size, "r");
    Recording *recording = NULL;
    Outcome outcome = { 0 };
    RecordedIbs sample;

    cr_assert(file);
    int r = recording_open(&recording, file, &outcome.error);
    for (; r >= 0 && (r = recorded_ibs_next(recording, &sample, &outcome.error)) > 0; outcome.n++)
        outcome.n_intact += outcome.n_intact == outcome.n && sample.kind == RECORDED_IBS &&
                            sample.time == outcome.n && sample.ibs.kind == outcome.n % 2;
    outcome.result = r;
    recording_free(recording);
    fclose(file);
    return outcome;
}

static void make(Made *made, Form form)
{
    buffer_add(&made->bytes, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? "2ELIFREP" : "PERFILE2");
    if (form == FILE_FORM)
        make_file(made);
    else
        make_pipe(made, form);

    Outcome whole = read_all(made, made->bytes.length);
    if (whole.result == -ENOTSUP && form == COMPRESSED_FORM)
        cr_skip_test("needs a build with libzstd");
    cr_assert(whole.result == 0 && whole.n_intact == N_SAMPLES, "%s", whole.error.message);
}

static size_t samples_before(const Made *made, size_t offset)
{
    size_t n = 0;

    while (n < N_SAMPLES && made->ends[n] <= offset)
        n++;
    return n;
}

static void cut_everywhere(Form form)
{
    CLEANUP(made_done) Made made = { 0 };
    size_t unnoticed = 0;

    make(&made, form);
    for (size_t size = 1; size < made.bytes.length; size++) {
        Outcome outcome = read_all(&made, size);
        static const char start[] = "truncated at offset ";

        cr_assert(outcome.n == samples_before(&made, size) && outcome.n_intact == outcome.n, "at %zu", size);
        unnoticed += outcome.result == 0;
        if (outcome.result == 0)
            continue;
        cr_assert(outcome.result == -EBADMSG && strncmp(outcome.error.message, start, strlen(start)) == 0,
                  "at %zu: %s", size, outcome.error.message);
        size_t blamed = strtoul(outcome.error.message + strlen(start), NULL, 10);
        cr_assert(blamed <= size && samples_before(&made, blamed) == outcome.n, "at %zu", size);
    }
    /* The pipe form has no length, so a cut before one of its records cannot be seen. */
    cr_expect_eq(unnoticed, form == FILE_FORM ? 0 : 4 + N_SAMPLES);
}

static void spoil_everywhere(Form form)
{
    static const uint8_t flips[] = { 0x01, 0x08, 0x80, 0xff };
    CLEANUP(made_done) Made made = { 0 };

    make(&made, form);
    for (size_t at = 0; at < made.bytes.length; at++)
        for (size_t i = 0; i < ELEMENTS(flips); i++) {
            ((uint8_t *)made.bytes.data)[at] ^= flips[i];
            Outcome outcome = read_all(&made, made.bytes.length);
            ((uint8_t *)made.bytes.data)[at] ^= flips[i];

            cr_assert(outcome.result == 0 || outcome.result == -ENOTSUP ||
                          (outcome.result == -EBADMSG && strstr(outcome.error.message, " at offset ")),
                      "at %zu: %d, %s", at, outcome.result, outcome.error.message);
            if (at < made.ends[N_SAMPLES - 1])
                cr_assert_geq(outcome.n_intact, samples_before(&made, at), "at %zu", at);
        }
}

Test(recording, file_form_damaged_at_every_offset)
{
    cut_everywhere(FILE_FORM);
    spoil_everywhere(FILE_FORM);
}

Test(recording, pipe_form_damaged_at_every_offset)
{
    cut_everywhere(PIPE_FORM);
    spoil_everywhere(PIPE_FORM);
}

Test(recording, compressed_damaged_at_every_offset)
{
    cut_everywhere(COMPRESSED_FORM);
    spoil_everywhere(COMPRESSED_FORM);
}
