/*
 * A verdict is right if removing that cause speeds the subject up most. delays.c weighs what keeps threads
 * from a CPU that they want, and wall.c sets that against the rest of their time. This file ranks the
 * results.
 */
#include "core/diagnose/internal.h"

#define IDLE_CPUS 0.02
#define IDLE_HOST_CPUS 0.1 /* a host has its housekeeping */
#define TICK 0.01          /* of /proc/stat, in seconds */

/* Of two equal gains, the cause that comes first among the verdicts wins. */
static void rank_causes(Diagnosis *diagnosis, const Gains *gains)
{
    for (Verdict cause = 0; cause < N_VERDICTS; cause++) {
        if (!(gains->by_cause[cause] > 0))
            continue;

        size_t at = diagnosis->n_causes++;
        for (; at > 0 && gains->by_cause[diagnosis->causes[at - 1]] < gains->by_cause[cause]; at--)
            diagnosis->causes[at] = diagnosis->causes[at - 1];
        diagnosis->causes[at] = cause;
    }
}

/* It may have wanted a CPU where or when nobody saw. */
static bool is_seen_whole(const BlindSpots *spots)
{
    return !spots->gap && !spots->some_cpus && !spots->too_brief;
}

static bool wants_no_cpu(const Diagnosis *diagnosis)
{
    const Demand *demand = &diagnosis->demand;

    if (!is_seen_whole(&diagnosis->blind_spots))
        return false;
    if (diagnosis->subject.kind != SUBJECT_PLACE)
        return demand->cpus < IDLE_CPUS;

    /* The host's running time comes in whole ticks, so a moment of a busy host may have none. */
    return demand->cpus < IDLE_HOST_CPUS && demand->duration * IDLE_HOST_CPUS >= TICK;
}

static bool is_idle(const Diagnosis *diagnosis)
{
    if (diagnosis->n_causes > 0 || diagnosis->wall.hands_over)
        return false;
    if (wants_no_cpu(diagnosis))
        return true;
    return diagnosis->wall.is_mostly_asleep && is_seen_whole(&diagnosis->blind_spots);
}

static void find_causes(Diagnosis *diagnosis, const Frame *frame)
{
    Evidence evidence = evidence_of(&frame->columns, &diagnosis->subject);
    Gains gains = { 0 };

    /* A row may be there for another source's columns. */
    if (!evidence.row || !(evidence.row->duration > 0) ||
        (!is_measured(&evidence, COLUMN_RUNNING) && !is_measured(&evidence, COLUMN_WAITING) &&
         !is_measured(&evidence, COLUMN_PRESSURE))) {
        diagnosis->blind_spots.delays = true;
        return;
    }

    delays_judge(diagnosis, &evidence, &gains);
    diagnosis->blind_spots.some_cpus = evidence.row->subject.partly_measured;
    diagnosis->blind_spots.why_no_culprits = frame->health.why_no_culprits;
    if (diagnosis->blind_spots.too_brief)
        return;

    if (wants_no_cpu(diagnosis))
        gains = (Gains){ 0 };
    wall_judge(diagnosis, &evidence, &gains);
    if (wants_no_cpu(diagnosis) || diagnosis->blind_spots.gap || diagnosis->blind_spots.waiting)
        gains.by_cause[VERDICT_RUNNING] = 0;

    rank_causes(diagnosis, &gains);
    findings_collect(diagnosis, &evidence);
}

static bool has_bottleneck(const Topdown *topdown)
{
    for (size_t i = 0; i < topdown->n_paths; i++)
        if (topdown->paths[i].n > 0)
            return true;
    return false;
}

static void put_busiest_first(Topdown *topdown)
{
    for (size_t i = 1; i < topdown->n_paths; i++)
        if (topdown->paths[i].cycles > topdown->paths[0].cycles)
            SWAP(topdown->paths[0], topdown->paths[i]);
}

/* It says more than "running" does, and so takes that place. Otherwise it comes last. */
static void add_bottleneck(Diagnosis *diagnosis)
{
    size_t at = 0;

    while (at < diagnosis->n_causes && diagnosis->causes[at] != VERDICT_RUNNING)
        at++;
    diagnosis->causes[at] = VERDICT_BOTTLENECK;
    diagnosis->n_causes = MAX(diagnosis->n_causes, at + 1);
}

Diagnosis diagnose_with_topdown(const Frame *frame, const Subject *subject, const Topdown *topdown)
{
    Diagnosis diagnosis = {
        .frame = frame,
        .subject = *subject,
        .demand = { .cpus = NAN,
                    .running = NAN,
                    .throttled = NAN,
                    .stolen = NAN,
                    .waiting = NAN,
                    .waiting_seconds = NAN },
        .quota = { .cpus = NAN },
        .work = { .kernel_share = NAN },
        .topdown = *topdown,
    };

    put_busiest_first(&diagnosis.topdown);
    find_causes(&diagnosis, frame);
    if (is_idle(&diagnosis)) {
        diagnosis.verdict = VERDICT_IDLE;
        return diagnosis;
    }

    if (has_bottleneck(topdown))
        add_bottleneck(&diagnosis);
    diagnosis.verdict = diagnosis.n_causes > 0 ? diagnosis.causes[0] : VERDICT_UNKNOWN;
    return diagnosis;
}

static Topdown find_topdown(const Frame *frame, const Subject *subject)
{
    FOR_EACH(entry, frame->tables) {
        const Table *table = *entry;
        if (table->kind != subject->kind)
            continue;

        size_t row = table_find_subject(table, subject);
        if (row != NO_INDEX)
            return topdown_of_row(table, row);
        if (table->obstacle.reason != REASON_OK)
            return (Topdown){ .absence = table->obstacle.detail };
    }
    return (Topdown){ .absence = "no events are counted for it" };
}

Diagnosis diagnose(const Frame *frame, const Subject *subject)
{
    Topdown topdown = find_topdown(frame, subject);

    /* The window may mix two loads. A drilldown knows which nodes have really been the bottleneck. */
    if (topdown.tree && topdown.tree->drills_down && subject->kind == SUBJECT_PLACE)
        topdown_confine(&topdown, &frame->bottlenecks);
    return diagnose_with_topdown(frame, subject, &topdown);
}

bool diagnosis_has_cause(const Diagnosis *diagnosis, Verdict cause)
{
    for (size_t i = 0; i < diagnosis->n_causes; i++)
        if (diagnosis->causes[i] == cause)
            return true;
    return false;
}

const char *verdict_name(Verdict verdict)
{
    static const char *const names[N_VERDICTS] = {
        [VERDICT_UNKNOWN] = "unknown",
        [VERDICT_IDLE] = "idle",
        [VERDICT_THROTTLED] = "throttled",
        [VERDICT_STOLEN] = "stolen",
        [VERDICT_WAITING] = "waiting",
        [VERDICT_BOTTLENECK] = "bottleneck",
        [VERDICT_INTERRUPTS] = "interrupts",
        [VERDICT_DISK] = "disk",
        [VERDICT_MEMORY] = "memory",
        [VERDICT_LOCK] = "lock",
        [VERDICT_PEER] = "peer",
        [VERDICT_RUNNING] = "running",
    };

    return names[verdict];
}
