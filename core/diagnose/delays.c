/*
 * A thread that wants a CPU is running, stolen, throttled or waiting. Interrupts take a part of its running
 * time too. Each of these delays is a cause if it is large enough. The causes are ranked by their gain: how
 * much more the subject would run without them.
 *
 * The largest delay need not have the largest gain. What a quota holds back can run no more than it does,
 * however short its waits become; and once the quota is lifted, it still has to wait its turn.
 */
#include "core/diagnose/internal.h"

#define MUCH_STOLEN 0.1
#define MUCH_INTERRUPTED 0.1
#define MUCH_WAITING 0.15
#define SOME_GAIN 1e-9      /* of a delay that is large, though another would take its place */
#define LEAST_DURATION 0.02 /* in less, one time slice of any other task would decide the verdict */

/* In thread-seconds, and NaN where it is not known. No time is in two of them. */
typedef struct Times {
    double running, stolen, throttled, waiting;
} Times;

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

/* Its holder is NULL if the part stands for no one quota, or for one that has not bitten of late. */
static Quota quota_of(const Part *part)
{
    const char *holder = part->key.labels[HELD_HOLDER];

    if (!(part->amount.recent > 0) || !*holder || text_equal(holder, OTHER_PARTS))
        return (Quota){ .cpus = NAN };

    double cpus = strtod(part->key.labels[HELD_QUOTA], NULL);
    return (Quota){ .holder = holder, .cpus = cpus > 0 ? cpus : NAN };
}

Quota delays_find_quota(const Evidence *evidence)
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
    Quota quota = delays_find_quota(evidence);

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

bool serves_interrupts(const Part *displaced)
{
    const char *comm = displaced->key.labels[DISPLACED_COMM];

    return text_equal(comm, "ksoftirqd") || text_after(comm, "irq/");
}

static double waiting_behind_interrupts(const Evidence *evidence)
{
    double sum = 0;

    FOR_EACH(part, value_of(evidence, COLUMN_DISPLACED)->breakdown)
        if (serves_interrupts(part))
            sum += or_zero(part->amount.recent);
    return sum;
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
        .interrupted = recent_part(evidence, COLUMN_THREAD, STATE_INTERRUPTS) / wanted,
        .behind_interrupts = waiting_behind_interrupts(evidence) / wanted,
        .waiting_seconds = recent(evidence, COLUMN_WAITING),
    };
}

static BlindSpots find_blind_spots(const Evidence *evidence, const Evidence *host, const Times *times)
{
    static const char *const columns[] = { COLUMN_RUNNING,   COLUMN_STEAL,    COLUMN_WAITING,
                                           COLUMN_THROTTLED, COLUMN_PRESSURE, COLUMN_DISPLACED,
                                           COLUMN_WALL };
    BlindSpots spots = {
        .waiting = !is_measured(evidence, COLUMN_WAITING) && !is_measured(evidence, COLUMN_PRESSURE),
        .quotas = !is_measured(evidence, COLUMN_THROTTLED),
        .culprits = !is_measured(evidence, COLUMN_DISPLACED),
        .sleeps = !is_measured(evidence, COLUMN_THREAD),
        .stalls = !is_measured(evidence, COLUMN_WALL),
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
        ceiling.headroom = fmax(delays_find_quota(evidence).cpus * duration - times->running, 0);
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

static void weigh_delays(const Evidence *evidence, const Times *times, Gains *gains)
{
    double stolen = or_zero(times->stolen), waiting = or_zero(times->waiting);
    double interrupted = recent_part(evidence, COLUMN_THREAD, STATE_INTERRUPTS);
    double behind_interrupts = waiting_behind_interrupts(evidence);
    double more[N_VERDICTS] = { 0 }; /* the running time that it would gain */

    if (is_throttled(times))
        more[VERDICT_THROTTLED] = fmax(gain_without(times, times->throttled, stolen + waiting), SOME_GAIN);

    /* Stolen time is time on a CPU, so all of it would be running time. */
    if (is_much(stolen, times->running, MUCH_STOLEN))
        more[VERDICT_STOLEN] = fmax(gain_under_quotas(evidence, times, stolen), SOME_GAIN);
    if (is_much(interrupted + behind_interrupts, times->running - interrupted, MUCH_INTERRUPTED))
        more[VERDICT_INTERRUPTS] =
            fmax(interrupted + gain_under_quotas(evidence, times, behind_interrupts), SOME_GAIN);

    waiting -= behind_interrupts;
    if (waiting >= MUCH_WAITING * time_wanted(times) && waiting > 0)
        more[VERDICT_WAITING] =
            fmax(gain_under_quotas(evidence, times, gain_without(times, waiting, stolen)), SOME_GAIN);

    for (Verdict cause = 0; cause < N_VERDICTS; cause++)
        if (more[cause] > 0)
            gains->by_cause[cause] = more[cause] / (more[cause] + fmax(times->running, 0));
}

void delays_judge(Diagnosis *diagnosis, const Evidence *evidence, Gains *gains)
{
    Evidence host = evidence_of(evidence->table, &(Subject){ .kind = SUBJECT_PLACE });
    Times times = times_of(evidence, &host, &diagnosis->topdown);

    diagnosis->demand = demand_of(evidence, &times);
    diagnosis->blind_spots = find_blind_spots(evidence, &host, &times);
    weigh_delays(evidence, &times, gains);
}
