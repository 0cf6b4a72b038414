#include "core/source/cpus/warnings.h"

#include "core/base/text.h"

typedef struct Warning {
    Source source;
    const Engine *engine;
    size_t n; /* of the counters or groups that the note is about */
} Warning;

/* The note follows every change, but the log hears only of the beginning and the end. */
static void log_change(Warning *warning, size_t n, const char *all_clear)
{
    Source *source = &warning->source;

    if (n > 0 && warning->n == 0)
        source_log(source, LOG_WARNING, "%s", source->note.message);
    if (n == 0 && warning->n > 0)
        source_log(source, LOG_INFO, "%s", all_clear);
    warning->n = n;
}

static void update_implausibility(Source *source)
{
    Warning *warning = (Warning *)source;
    const Distrust *distrust = engine_distrust(warning->engine);
    size_t cycles = cpu_set_count(&distrust->cpus[CHECKED_CYCLES]);
    size_t instructions = cpu_set_count(&distrust->cpus[CHECKED_INSTRUCTIONS]);

    source->note.message[0] = '\0';
    if (cycles + instructions > 0)
        error_format(&source->note,
                     "counters run but count implausibly little on busy CPUs (cycles on %zu, instructions on "
                     "%zu), so their metrics are withheld; run 'perfstatctl doctor'",
                     cycles, instructions);
    log_change(warning, cycles + instructions, "no counter is in doubt any more");
}

/* Nobody on this host can fix it, so the source is not lacking. It is a fault all the same. */
static int report_implausibility(Source *source, Frame *frame)
{
    frame->health.implausible_counters = ((Warning *)source)->n;
    if (frame->health.implausible_counters == 0)
        return 0;
    return strings_add(&frame->arena, &frame->health.faults, source->note.message);
}

static void update_starvation(Source *source)
{
    Warning *warning = (Warning *)source;
    size_t n = engine_statistics(warning->engine)->starved_groups;

    source->lacking = n > 0;
    source->note.message[0] = '\0';
    if (n > 0)
        error_format(&source->note,
                     "the counters are starved: %zu group%s cannot get on them, as when another program has "
                     "pinned them; 'perfstatctl doctor' looks for it",
                     n, text_plural(n));
    log_change(warning, n, "no group is starved any more");
}

static int report_starvation(Source *source, Frame *frame)
{
    frame->health.starved_groups = ((Warning *)source)->n;
    return 0;
}

/* A pause or a new plan may end the trouble. */
static int source_start(Source *source, const SourceSetup *setup)
{
    source->kind->read(source);
    return 0;
}

static void source_free(Source *source)
{
    free(source);
}

static Source *warning_new(const SourceKind *kind, const Engine *engine)
{
    Warning *warning = calloc(1, sizeof(*warning));

    if (warning)
        *warning = (Warning){ .source.kind = kind, .engine = engine };
    return (Source *)warning;
}

Source *implausibility_warning_new(const Engine *engine)
{
    static const SourceKind kind = {
        .topic = "implausible",
        .start = source_start,
        .read = update_implausibility,
        .report = report_implausibility,
        .free = source_free,
    };
    return warning_new(&kind, engine);
}

Source *starvation_warning_new(const Engine *engine)
{
    static const SourceKind kind = {
        .topic = "starved",
        .start = source_start,
        .read = update_starvation,
        .report = report_starvation,
        .free = source_free,
    };
    return warning_new(&kind, engine);
}
