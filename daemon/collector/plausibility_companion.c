#include "daemon/collector/plausibility_companion.h"

#include "core/base/duration.h"
#include "core/source/cpus/plausibility.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

#define SHORTEST_PERIOD SECOND
#define LONGEST_PERIOD (15 * SECOND)

typedef struct Sceptic {
    Companion companion;
    PlausibilityCheck plausibility;
    bool watching;
    size_t n_implausible;
} Sceptic;

static void sceptic_done(Companion *companion)
{
    plausibility_done(&((Sceptic *)companion)->plausibility);
}

/* The note follows every change, but the log hears only of the first counter and of the last. */
static void update_note(Sceptic *sceptic)
{
    const CpuSet *implausible = sceptic->plausibility.implausible;
    size_t cycles = cpu_set_count(&implausible[CHECKED_CYCLES]),
           instructions = cpu_set_count(&implausible[CHECKED_INSTRUCTIONS]), n = cycles + instructions;
    Error *note = &sceptic->companion.note;

    note->message[0] = '\0';
    if (n > 0)
        error_format(note,
                     "counters run but count implausibly little on busy CPUs (cycles on %zu, instructions on "
                     "%zu), so hardware metrics cannot be trusted; run 'perfstatctl doctor'",
                     cycles, instructions);
    if (n > 0 && sceptic->n_implausible == 0)
        log_event(LOG_WARNING, "implausible", "%s", note->message);
    else if (n == 0 && sceptic->n_implausible > 0)
        log_event(LOG_INFO, "implausible", "no counter is in doubt any more");
    sceptic->n_implausible = n;
}

static void sceptic_start(Companion *companion)
{
    Sceptic *sceptic = (Sceptic *)companion;
    const Manager *manager = companion->manager;
    uint64_t period = MIN(MAX(manager->settings->window, SHORTEST_PERIOD), LONGEST_PERIOD);

    sceptic->watching =
        !engine_is_paused(manager->engine) &&
        plausibility_watch(&sceptic->plausibility, manager->engine, period, monotonic_now()) == 0;
    update_note(sceptic);
}

static void sceptic_stop(Companion *companion)
{
    ((Sceptic *)companion)->watching = false;
}

static void sceptic_sample(Companion *companion)
{
    Sceptic *sceptic = (Sceptic *)companion;

    if (sceptic->watching && plausibility_sample(&sceptic->plausibility, "/proc/stat", monotonic_now()))
        update_note(sceptic);
}

static void sceptic_write_metrics(Companion *companion, Writer *writer)
{
    writer_single(writer, FAMILY_GAUGE, "perfstatd_counters_implausible",
                  "Counters of cycles or instructions that were found to count far too little on a busy CPU.",
                  (double)((const Sceptic *)companion)->n_implausible);
}

const CompanionKind plausibility_companion = {
    .size = sizeof(Sceptic),
    .done = sceptic_done,
    .start = sceptic_start,
    .stop = sceptic_stop,
    .sample = sceptic_sample,
    .write_metrics = sceptic_write_metrics,
};
