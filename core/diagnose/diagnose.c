/*
 * A thread that wants a CPU is running, stolen, throttled or waiting. Each of the three delays is a cause if
 * it is large enough. The causes are ranked by their gain: how much more the subject would run without them.
 *
 * The largest delay need not have the largest gain. What a quota holds back can run no more than it does,
 * however short its waits become; and once the quota is lifted, it still has to wait its turn.
 */
#include "core/diagnose/diagnose.h"

#include "core/frame/cpu_columns.h"

#define IDLE_CPUS 0.02
#define IDLE_HOST_CPUS 0.1 /* a host has its housekeeping */
#define TICK 0.01          /* of /proc/stat, in seconds */
#define MUCH_THROTTLED 0.1
#define MUCH_STOLEN 0.1
#define MUCH_WAITING 0.15
#define SMALL_CULPRIT 0.03
#define LEAST_DURATION 0.02 /* in less, one time slice of any other task would decide the verdict */

/* One subject's columns. */
typedef struct Evidence {
    const ColumnTable *table;
    const ColumnRow *row; /* or NULL */
} Evidence;

/* In thread-seconds, and NaN where it is not known. No time is in two of them. */
typedef struct Times {
    double running, stolen, throttled, waiting;
} Times;

static Evidence evidence_of(const ColumnTable *table, const Subject *subject)
{
    return (Evidence){ .table = table, .row = column_table_find(table, subject) };
}

static const ColumnValue *value_of(const Evidence *evidence, const char *column)
{
    return column_table_value(evidence->table, evidence->row, column);
}

static double recent(const Evidence *evidence, const char *column)
{
    return value_of(evidence, column)->amount.recent;
}

static bool has_gap(const Evidence *evidence, const char *column)
{
    return value_of(evidence, column)->amount.has_gap;
}

static bool is_measured(const Evidence *evidence, const char *column)
{
    return !isnan(recent(evidence, column)) || has_gap(evidence, column);
}

static double or_zero(double time)
{
    return isnan(time) ? 0 : time;
}

static double time_wanted(const Times *times)
{
    return times->running + or_zero(times->stolen) + or_zero(times->throttled) + or_zero(times->waiting);
}

/* Set against the running time alone, so that long waits behind a neighbour do not make it look small. */
static bool is_much(double delay, double running, double threshold)
{
    return delay > 0 && delay >= threshold * (delay + running);
}

static bool is_throttled(const Times *times)
{
    return is_much(times->throttled, times->running, MUCH_THROTTLED);
}

/* Whether that cgroup is only a part of the subject. */
static bool lies_below(const char *path, const Subject *subject)
{
    if (subject->kind != SUBJECT_CGROUP)
        return subject->kind == SUBJECT_PLACE;
    if (text_equal(subject->name, "/"))
        return !text_equal(path, "/");

    const char *rest = text_after(path, subject->name);
    return rest && *rest == '/';
}

/* Its holder is NULL if the part stands for no one quota, or for one that has not bitten of late. */
static Quota quota_of(const Part *part)
{
    const char *holder = part->key.labels[HELD_HOLDER];

    if (!(part->amount.recent > 0) || !*holder || text_equal(holder, OTHER_PARTS))
        return (Quota){ .cpus = NAN };

    double cpus = strtod(part->key.labels[HELD_QUOTA], NULL);
    return (Quota){ .holder = holder, .cpus = cpus > 0 ? cpus : NAN };
}

static Quota find_main_quota(const Evidence *evidence)
{
    FOR_EACH(part, value_of(evidence, COLUMN_HELD)->breakdown) {
        Quota quota = quota_of(part);

        quota.share = part->amount.recent / recent(evidence, COLUMN_HELD);
        if (quota.holder)
            return quota;
    }
    return (Quota){ .cpus = NAN };
}

/* Whether all of the subject is under the quota that holds it most, as far as is known. */
static bool is_held_whole(const Evidence *evidence)
{
    const Subject *subject = &evidence->row->subject;
    Quota quota = find_main_quota(evidence);

    if (!quota.holder)
        return subject->kind != SUBJECT_PLACE;
    return !lies_below(quota.holder, subject);
}

/* /proc/stat is kept by ticks, and can miss what the counted cycles prove. */
static double running_time(const Evidence *evidence, const Topdown *topdown)
{
    double running = recent(evidence, COLUMN_RUNNING);

    if (isnan(running))
        return NAN;
    return fmax(running, topdown->least_cpus * evidence->row->duration);
}

/* Without BPF, steal is known only for the host, and is taken to hit all that runs alike. */
static double stolen_time(const Evidence *evidence, const Evidence *host, double running)
{
    if (is_measured(evidence, COLUMN_STEAL))
        return recent(evidence, COLUMN_STEAL);

    double host_stolen = recent(host, COLUMN_STEAL), host_running = recent(host, COLUMN_RUNNING);
    if (host_stolen == 0)
        return 0;
    return host_running > 0 ? running * host_stolen / host_running : NAN;
}

/*
 * Pressure is the time in which some thread waited, as a mean over the CPUs that the subject used. It used at
 * least one, and at least as many as it kept busy, so this is a lower bound.
 */
static double waiting_by_pressure(const Evidence *evidence, double running)
{
    return recent(evidence, COLUMN_PRESSURE) * fmax(running / evidence->row->duration, 1);
}

static double waiting_time(const Evidence *evidence, const Times *times)
{
    if (is_measured(evidence, COLUMN_DISPLACED))
        return recent(evidence, COLUMN_DISPLACED);

    /* Without BPF, throttled time is by CPU. Any number of threads may have waited behind each. */
    if (has_gap(evidence, COLUMN_THROTTLED) || (is_throttled(times) && is_held_whole(evidence)))
        return NAN;

    double waiting = recent(evidence, COLUMN_WAITING);
    if (!is_measured(evidence, COLUMN_WAITING))
        waiting = waiting_by_pressure(evidence, times->running);
    if (isnan(waiting))
        return NAN;
    return fmax(waiting - or_zero(times->throttled), 0);
}

static Times times_of(const Evidence *evidence, const Evidence *host, const Topdown *topdown)
{
    Times times = {
        .running = running_time(evidence, topdown),
        .throttled = recent(evidence, COLUMN_THROTTLED),
    };

    times.stolen = stolen_time(evidence, host, times.running);
    times.waiting = waiting_time(evidence, &times);
    return times;
}

static Demand demand_of(const Evidence *evidence, const Times *times)
{
    double wanted = time_wanted(times);

    return (Demand){
        .duration = evidence->row->duration,
        .cpus = wanted / evidence->row->duration,
        .running = times->running / wanted,
        .throttled = times->throttled / wanted,
        .stolen = times->stolen / wanted,
        .waiting = times->waiting / wanted,
        .waiting_seconds = recent(evidence, COLUMN_WAITING),
    };
}

static BlindSpots find_blind_spots(const Evidence *evidence, const Evidence *host, const Times *times)
{
    static const char *const columns[] = { COLUMN_RUNNING,   COLUMN_STEAL,    COLUMN_WAITING,
                                           COLUMN_THROTTLED, COLUMN_PRESSURE, COLUMN_DISPLACED };
    BlindSpots spots = {
        .waiting = !is_measured(evidence, COLUMN_WAITING) && !is_measured(evidence, COLUMN_PRESSURE),
        .quotas = !is_measured(evidence, COLUMN_THROTTLED),
        .culprits = !is_measured(evidence, COLUMN_DISPLACED),
        .gap = isnan(recent(evidence, COLUMN_RUNNING)),
        .too_brief = evidence->row->duration < LEAST_DURATION,
    };

    for (size_t i = 0; i < ELEMENTS(columns); i++)
        if (has_gap(evidence, columns[i]))
            spots.gap = true;
    if (!is_measured(evidence, COLUMN_STEAL) && has_gap(host, COLUMN_STEAL))
        spots.gap = true;
    if (spots.culprits && !spots.waiting && !spots.gap)
        spots.some_waiting = isnan(times->waiting) || !is_measured(evidence, COLUMN_WAITING);
    return spots;
}

/* How much of the running time lies under quotas that bite, and how much more those would allow. */
typedef struct Ceiling {
    double running, headroom;
} Ceiling;

static Ceiling find_ceiling(const Evidence *evidence, const Times *times)
{
    double duration = evidence->row->duration;
    Ceiling ceiling = { 0 };

    if (is_held_whole(evidence)) {
        ceiling.running = times->running;
        ceiling.headroom = fmax(find_main_quota(evidence).cpus * duration - times->running, 0);
        return ceiling;
    }

    FOR_EACH(part, value_of(evidence, COLUMN_HELD)->breakdown) {
        Quota quota = quota_of(part);
        if (!quota.holder || isnan(quota.cpus))
            continue;

        /* A holder without a row of its own is taken to use all of its quota. */
        Evidence holder =
            evidence_of(evidence->table, &(Subject){ .kind = SUBJECT_CGROUP, .name = quota.holder });
        double allowed = quota.cpus * duration;
        double used = fmin(fmin(recent(&holder, COLUMN_RUNNING), allowed), times->running - ceiling.running);

        ceiling.running += used;
        ceiling.headroom += allowed - used;
    }
    return ceiling;
}

/* The part of a delay that would become running time, given the quotas. */
static double gain_under_quotas(const Evidence *evidence, const Times *times, double delay)
{
    if (!is_throttled(times))
        return delay;

    Ceiling ceiling = find_ceiling(evidence, times);
    double under_quotas = times->running > 0 ? delay * ceiling.running / times->running : delay;

    /* Work that comes in bursts is held hard during each, and has no use for what it leaves in between. */
    if (times->throttled >= MUCH_THROTTLED * time_wanted(times))
        ceiling.headroom = 0;
    return delay - under_quotas + fmin(under_quotas, ceiling.headroom);
}

/* Time that one delay gives back is shared between running and the others, as the rest of the time is. */
static double gain_without(const Times *times, double delay, double other_delays)
{
    if (other_delays == 0)
        return delay;
    return delay * times->running / (times->running + other_delays);
}

/* Keeps the causes in the order of their gains. Of two equal ones, the one that was added first wins. */
static void add_cause(Diagnosis *diagnosis, double gains[N_VERDICTS], Verdict cause, double gain)
{
    size_t at = diagnosis->n_causes++;

    gains[cause] = gain;
    for (; at > 0 && gains[diagnosis->causes[at - 1]] < gain; at--)
        diagnosis->causes[at] = diagnosis->causes[at - 1];
    diagnosis->causes[at] = cause;
}

static void rank_delays(Diagnosis *diagnosis, const Evidence *evidence, const Times *times)
{
    double stolen = or_zero(times->stolen), waiting = or_zero(times->waiting);
    double gains[N_VERDICTS] = { 0 };

    if (is_throttled(times))
        add_cause(diagnosis, gains, VERDICT_THROTTLED,
                  gain_without(times, times->throttled, stolen + waiting));

    /* Stolen time is time on a CPU, so all of it would be running time. */
    if (is_much(stolen, times->running, MUCH_STOLEN))
        add_cause(diagnosis, gains, VERDICT_STOLEN, gain_under_quotas(evidence, times, stolen));

    if (diagnosis->demand.waiting >= MUCH_WAITING)
        add_cause(diagnosis, gains, VERDICT_WAITING,
                  gain_under_quotas(evidence, times, gain_without(times, waiting, stolen)));
}

static CulpritShare culprit_of(const Part *part, const Subject *subject, double all_waiting)
{
    const char *cgroup = part->key.labels[DISPLACED_CULPRIT], *comm = part->key.labels[DISPLACED_COMM];
    bool is_subject = subject->kind == SUBJECT_CGROUP && text_equal(cgroup, subject->name);
    bool has_comm = *comm && !text_equal(comm, OTHER_PARTS);

    return (CulpritShare){
        .cgroup = cgroup,
        .comm = has_comm ? comm : NULL,
        .is_self = text_equal(cgroup, OWN_THREADS) || (is_subject && !has_comm),
        .seconds = part->amount.recent,
        .share = part->amount.recent / all_waiting,
    };
}

static void list_culprits(Diagnosis *diagnosis, const Evidence *evidence)
{
    const ColumnValue *displaced = value_of(evidence, COLUMN_DISPLACED);

    FOR_EACH(part, displaced->breakdown) {
        CulpritShare culprit = culprit_of(part, &diagnosis->subject, displaced->amount.recent);

        if (culprit.share >= SMALL_CULPRIT && diagnosis->n_culprits < CULPRIT_LIMIT)
            diagnosis->culprits[diagnosis->n_culprits++] = culprit;
    }
}

static bool is_idle(const Diagnosis *diagnosis)
{
    const Demand *demand = &diagnosis->demand;
    const BlindSpots *spots = &diagnosis->blind_spots;

    /* It may have wanted a CPU where or when nobody saw. */
    if (spots->gap || spots->some_cpus || spots->too_brief)
        return false;
    if (diagnosis->subject.kind != SUBJECT_PLACE)
        return demand->cpus < IDLE_CPUS;

    /* The host's running time comes in whole ticks, so a moment of a busy host may have none. */
    return demand->cpus < IDLE_HOST_CPUS && demand->duration * IDLE_HOST_CPUS >= TICK;
}

static void judge_delays(Diagnosis *diagnosis, const Frame *frame)
{
    Evidence evidence = evidence_of(&frame->columns, &diagnosis->subject);
    Evidence host = evidence_of(&frame->columns, &(Subject){ .kind = SUBJECT_PLACE });

    /* A row may be there for another source's columns. */
    if (!evidence.row || !(evidence.row->duration > 0) ||
        (!is_measured(&evidence, COLUMN_RUNNING) && !is_measured(&evidence, COLUMN_WAITING) &&
         !is_measured(&evidence, COLUMN_PRESSURE))) {
        diagnosis->blind_spots.delays = true;
        return;
    }

    Times times = times_of(&evidence, &host, &diagnosis->topdown);
    diagnosis->demand = demand_of(&evidence, &times);
    diagnosis->blind_spots = find_blind_spots(&evidence, &host, &times);
    diagnosis->blind_spots.some_cpus = evidence.row->subject.partly_measured;
    diagnosis->blind_spots.why_no_culprits = frame->health.why_no_culprits;
    if (is_idle(diagnosis) || diagnosis->blind_spots.too_brief)
        return;

    rank_delays(diagnosis, &evidence, &times);
    if (diagnosis_has_cause(diagnosis, VERDICT_THROTTLED))
        diagnosis->quota = find_main_quota(&evidence);
    if (diagnosis_has_cause(diagnosis, VERDICT_WAITING))
        list_culprits(diagnosis, &evidence);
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

Diagnosis diagnose_with_topdown(const Frame *frame, const Subject *subject, const Topdown *topdown)
{
    Diagnosis diagnosis = {
        .subject = *subject,
        .demand = { .cpus = NAN,
                    .running = NAN,
                    .throttled = NAN,
                    .stolen = NAN,
                    .waiting = NAN,
                    .waiting_seconds = NAN },
        .quota = { .cpus = NAN },
        .topdown = *topdown,
    };

    put_busiest_first(&diagnosis.topdown);
    judge_delays(&diagnosis, frame);
    if (is_idle(&diagnosis)) {
        diagnosis.verdict = VERDICT_IDLE;
        return diagnosis;
    }

    if (has_bottleneck(topdown))
        diagnosis.causes[diagnosis.n_causes++] = VERDICT_BOTTLENECK;
    diagnosis.verdict = diagnosis.n_causes > 0 ? diagnosis.causes[0] : VERDICT_UNKNOWN;
    return diagnosis;
}

static Topdown find_topdown(const Frame *frame, const Subject *subject)
{
    FOR_EACH(entry, frame->tables) {
        const Table *table = *entry;
        if (table->kind != subject->kind)
            continue;

        for (size_t row = 0; row < table->n_rows; row++)
            if (subject_compare(&table->rows[row].subject, subject) == 0)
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
        [VERDICT_UNKNOWN] = "unknown", [VERDICT_IDLE] = "idle",       [VERDICT_THROTTLED] = "throttled",
        [VERDICT_STOLEN] = "stolen",   [VERDICT_WAITING] = "waiting", [VERDICT_BOTTLENECK] = "bottleneck",
    };

    return names[verdict];
}
