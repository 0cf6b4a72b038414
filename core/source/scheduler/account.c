/* Closes a subject's account of an interval: its threads' time by state, and its wall time. */
#include <math.h>

#include "core/frame/account_columns.h"
#include "core/source/scheduler/internal.h"
#include "core/source/scheduler/wall_time.h"

static double time_on_or_for_a_cpu(const IntervalSums *sums)
{
    const double *seconds = sums->seconds;

    return seconds[WAIT_RUNNING] + seconds[WAIT_STOLEN] + seconds[WAIT_DISPLACED] +
           seconds[WAIT_UNEXPLAINED] + seconds[WAIT_THROTTLED];
}

static void add_thread_time(SchedulerSource *scheduler, const RegistryEntry *entry, SubjectReadings *readings)
{
    const IntervalSums *sums = &readings->sums;
    const double *seconds = sums->seconds;
    double ticks = (double)(sums->counts[COUNT_USER] + sums->counts[COUNT_KERNEL]);

    if (ticks > 0)
        readings->kernel_share = (double)sums->counts[COUNT_KERNEL] / ticks;

    /* The kernel has these two as running, and in the kernel. */
    double interrupted = fmin(seconds[WAIT_INTERRUPTED], seconds[WAIT_RUNNING]);
    double reclaiming = fmin(seconds[WAIT_RECLAIMING], seconds[WAIT_RUNNING] - interrupted);
    double own_work = seconds[WAIT_RUNNING] - interrupted - reclaiming;
    double user = fmin(seconds[WAIT_RUNNING] * (1 - readings->kernel_share), own_work);

    const struct {
        const char *state;
        double seconds;
    } states[] = {
        { STATE_USER, user },
        { STATE_KERNEL, own_work - user },
        { STATE_INTERRUPTS, interrupted },
        { STATE_WAITING, seconds[WAIT_DISPLACED] + seconds[WAIT_UNEXPLAINED] },
        { STATE_THROTTLED, seconds[WAIT_THROTTLED] },
        { STATE_STOLEN, seconds[WAIT_STOLEN] },
        { STATE_DISK, seconds[WAIT_DISK] - sums->refaults },
        { STATE_MEMORY, seconds[WAIT_MEMORY] + sums->refaults + reclaiming },
        { STATE_LOCK, seconds[WAIT_LOCK] },
        { STATE_PEER, seconds[WAIT_PEER] },
        { STATE_ASLEEP, seconds[WAIT_ASLEEP] },
    };
    for (size_t i = 0; i < ELEMENTS(states); i++)
        scheduler_add_part(scheduler, entry, &thread_column, states[i].state, states[i].seconds);
}

static void move_share(double *from, double *to, double part, double whole)
{
    double moved = whole > 0 ? *from * fmin(part / whole, 1) : 0;

    *from -= moved;
    *to += moved;
}

static void add_wall_time(SchedulerSource *scheduler, const RegistryEntry *entry, SubjectReadings *readings,
                          const InstantSpan *span)
{
    static const char *const states[N_INSTANT_KINDS] = { STATE_CPU, STATE_DISK, STATE_MEMORY, STATE_LOCK,
                                                         STATE_PEER };
    const IntervalSums *sums = &readings->sums;
    const double *seconds = sums->seconds;
    const WallEvidence evidence = {
        .seconds = { time_on_or_for_a_cpu(sums), seconds[WAIT_DISK], seconds[WAIT_MEMORY], seconds[WAIT_LOCK],
                     seconds[WAIT_PEER] },
        .running = seconds[WAIT_RUNNING],
        .throttled = seconds[WAIT_THROTTLED],
        .lock_is_own = sums->own_lock > seconds[WAIT_LOCK] / 2,
        .peer_is_own = sums->own_peer > seconds[WAIT_PEER] / 2,
    };
    double wall[N_INSTANT_KINDS];

    /* A lock or a peer holds up a service. The host has any number of those at all times, and is none the
     * slower. */
    if (entry->subject.kind == SUBJECT_PLACE) {
        memset(readings->instants.words[INSTANT_LOCK], 0, sizeof(readings->instants.words[0]));
        memset(readings->instants.words[INSTANT_PEER], 0, sizeof(readings->instants.words[0]));
    }

    wall_time_take(&readings->instants, span, &evidence, wall);
    move_share(&wall[INSTANT_DISK], &wall[INSTANT_MEMORY], sums->refaults, seconds[WAIT_DISK]);
    move_share(&wall[INSTANT_CPU], &wall[INSTANT_MEMORY], seconds[WAIT_RECLAIMING],
               time_on_or_for_a_cpu(sums));
    for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++)
        scheduler_add_part(scheduler, entry, &wall_column, states[kind], wall[kind]);
}

static void add_activity(SchedulerSource *scheduler, const RegistryEntry *entry, const uint64_t *counts)
{
    scheduler_add_part(scheduler, entry, &activity_column, ACTIVITY_FAULTS, (double)counts[COUNT_FAULTS]);
    scheduler_add_part(scheduler, entry, &activity_column, ACTIVITY_CALLS, (double)counts[COUNT_CALLS]);
    scheduler_add_part(scheduler, entry, &activity_column, ACTIVITY_FORKS, (double)counts[COUNT_FORKS]);
    scheduler_add_part(scheduler, entry, &activity_column, ACTIVITY_HANDOFFS, (double)counts[COUNT_HANDOFFS]);
}

/* BPF sees every switch, so no news of a subject is a time of 0. */
static void observe(SchedulerSource *scheduler, const RegistryEntry *entry)
{
    Meter *meter = scheduler->source.meter;

    /* The host has these two from /proc/stat. */
    if (entry->subject.kind != SUBJECT_PLACE) {
        meter_add(meter, entry, &running_column, 0);
        meter_add(meter, entry, &steal_column, 0);
    }
    meter_add(meter, entry, &waiting_column, 0);
    meter_add(meter, entry, &throttled_column, 0);
    meter_add(meter, entry, &displaced_column, 0);
    meter_add(meter, entry, &thread_column, 0);
    meter_add(meter, entry, &wall_column, 0);
}

/* If the table of tallies was full, the subject has no instants, however busy it was. */
static bool lacks_instants(const IntervalSums *sums, const InstantSpan *span)
{
    enum { MANY = 4 };
    const double *seconds = sums->seconds;
    double stalled = seconds[WAIT_DISK] + seconds[WAIT_MEMORY] + seconds[WAIT_LOCK] + seconds[WAIT_PEER];

    return !sums->has_tally && span->n > MANY &&
           seconds[WAIT_RUNNING] + stalled > (double)span->n * span->seconds / MANY;
}

void account_close(SchedulerSource *scheduler, const RegistryEntry *entry, const InstantSpan *span)
{
    SubjectReadings *readings = &scheduler->subjects[entry->index];
    IntervalSums *sums = &readings->sums;

    observe(scheduler, entry);

    /* A time that cannot be true leaves a gap in its own column, and the other states are still known. */
    for (WaitKind kind = 0; kind < N_WAIT_KINDS; kind++)
        sums->seconds[kind] = fmax(sums->seconds[kind], 0);

    add_thread_time(scheduler, entry, readings);
    add_wall_time(scheduler, entry, readings, span);
    if (lacks_instants(sums, span))
        meter_add(scheduler->source.meter, entry, &wall_column, NAN);
    add_activity(scheduler, entry, sums->counts);
    *sums = (IntervalSums){ 0 };
}
