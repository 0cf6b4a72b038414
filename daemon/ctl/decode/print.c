#include "daemon/ctl/decode/print.h"

#include <stdarg.h>

#include "core/base/duration.h"

enum {
    LONGEST_VALUE = 24,
    LONGEST_HEADING = 256,
    LONGEST_SAMPLE = LONGEST_HEADING + N_IBS_FIELDS * (sizeof(Label) + LONGEST_VALUE),
    NAME_WIDTH = 14,
};

static PRINTF(1, 2) Label label_of(const char *format, ...)
{
    Label label = { "", 0 };
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(label.text, sizeof(label.text), format, arguments);
    va_end(arguments);
    label.length = (uint8_t)strlen(label.text);
    return label;
}

void sample_printer_init(SamplePrinter *printer, bool json)
{
    printer->json = json;
    for (size_t i = 0; i < N_IBS_FIELDS; i++) {
        const char *name = ibs_fields[i].name, *dot = strchrnul(name, '.');
        FieldLabels *labels = &printer->labels[i];

        if (json) {
            *labels = (FieldLabels){ 0, label_of("\"%s\":", name), label_of(",\"%s\":", name) };
            continue;
        }
        labels->line = ibs_fields[i].reg;
        labels->later = *dot ? label_of(" %s=", dot + 1) : label_of(" ");
        labels->first = label_of("\n  %-*.*s%s", NAME_WIDTH, (int)(dot - name), name, labels->later.text);
    }
}

/* Each of these returns where it stopped writing. */
static char *put_label(char *at, const Label *label)
{
    memcpy(at, label, sizeof(*label));
    return at + label->length;
}

static char *put_digits(char *at, uint64_t number, size_t n)
{
    for (size_t i = n; i-- > 0; number /= 10)
        at[i] = (char)('0' + number % 10);
    return at + n;
}

static char *put_number(char *at, uint64_t number)
{
    size_t n = 1;

    for (uint64_t rest = number; rest >= 10; rest /= 10)
        n++;
    return put_digits(at, number, n);
}

static char *put_address(char *at, uint64_t address)
{
    at = stpcpy(at, "0x");
    for (int shift = 60; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[address >> shift & 0xf];
    return at;
}

static char *put_value(char *at, IbsFormat format, uint64_t value, bool quoted)
{
    if (format == IBS_NUMBER)
        return put_number(at, value);
    if (quoted)
        *at++ = '"';
    at = format == IBS_ADDRESS ? put_address(at, value) : stpcpy(at, ibs_page_size_name(value));
    if (quoted)
        *at++ = '"';
    return at;
}

static char *put_fields(char *at, const SamplePrinter *printer, const IbsSample *ibs)
{
    size_t line = NO_INDEX;

    for (IbsFieldId i = 0; i < N_IBS_FIELDS; i++) {
        const FieldLabels *labels = &printer->labels[i];

        if (!ibs_has(ibs, i))
            continue;
        at = put_label(at, labels->line == line ? &labels->later : &labels->first);
        at = put_value(at, ibs_fields[i].format, ibs->values[i], printer->json);
        line = labels->line;
    }
    return at;
}

static char *put_json(char *at, const SamplePrinter *printer, const RecordedIbs *sample)
{
    at = stpcpy(at, "{\"pmu\":\"");
    at = stpcpy(at, ibs_pmu_name(sample->ibs.kind));
    at = stpcpy(at, "\",\"cpu\":");
    at = sample->has_cpu ? put_number(at, sample->cpu) : stpcpy(at, "null");
    at = stpcpy(at, ",\"time\":");
    at = sample->has_time ? put_number(at, sample->time) : stpcpy(at, "null");
    at = stpcpy(at, ",\"fields\":{");
    return stpcpy(put_fields(at, printer, &sample->ibs), "}}\n");
}

static char *put_text(char *at, const SamplePrinter *printer, const RecordedIbs *sample)
{
    at = stpcpy(at, ibs_pmu_name(sample->ibs.kind));
    if (sample->has_cpu)
        at = put_number(stpcpy(at, " cpu="), sample->cpu);
    if (sample->has_time) {
        at = put_number(stpcpy(at, " time="), sample->time / SECOND);
        at = put_digits(stpcpy(at, "."), sample->time % SECOND, 9);
    }
    if (sample->kind == RECORDED_INVALID)
        at = stpcpy(at, " invalid");
    if (sample->is_load) {
        at = stpcpy(stpcpy(at, " source="), load_source_name(sample->load.source));
        at = stpcpy(stpcpy(at, " locality="), locality_name(sample->load.locality));
    }
    return stpcpy(put_fields(at, printer, &sample->ibs), "\n");
}

int sample_print(const SamplePrinter *printer, const RecordedIbs *sample)
{
    char text[LONGEST_SAMPLE];
    size_t length = (size_t)((printer->json ? put_json : put_text)(text, printer, sample) - text);

    return fwrite_unlocked(text, 1, length, stdout) == length ? 0 : negative_errno();
}
