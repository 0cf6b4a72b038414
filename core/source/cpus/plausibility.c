#include "core/source/cpus/plausibility.h"

#include "core/base/duration.h"
#include "core/base/text.h"

/* Busy time is sampled at the tick, so a little of it proves nothing. */
#define LEAST_BUSY_TIME (200 * MILLISECOND)
#define LEAST_BUSY_SHARE 0.05

#define SHORTEST_PERIOD SECOND
#define LONGEST_PERIOD (15 * SECOND)

/* The rates are for a busy second, and far below those of a throttled CPU that waits for a device. */
static const struct {
    const char *names;
    double least_rate;
} checked_events[N_CHECKED_EVENTS] = {
    [CHECKED_CYCLES] = { "cycles,cpu_cycles,cpu_clk_unhalted.thread,cpu_clk_unhalted.core,ls_not_halted_"
                         "cyc",
                         1e7 },
    [CHECKED_INSTRUCTIONS] = { "instructions,inst_retired,inst_retired.any,ex_ret_instr", 1e5 },
};

static int add_counters(PlausibilityCheck *check, const Engine *engine, const Counter *counter,
                        CheckedEvent kind, CpuSet *watched)
{
    const Bank *bank = &engine_plan(engine)->banks.items[counter->bank];

    for (size_t i = 0; bank->kind == PMU_CORE && counter->memberships.n > 0 && i < bank->sites.n; i++) {
        Membership membership = counter->memberships.items[0];
        CheckedCounter checked = { &engine_sites(engine, membership.group)[i], membership.position,
                                   .kind = kind };

        /* A CPU that runs a guest is busy, and rightly counts little for the host. */
        if (cpu_set_has(watched, checked.group->cpu) || (counter->codes[0].flags & EVENT_EXCLUDE_GUEST))
            continue;
        cpu_set_add(watched, checked.group->cpu);
        if (array_push(&check->arena, &check->counters, checked) < 0)
            return -ENOMEM;
    }
    return 0;
}

int plausibility_watch(PlausibilityCheck *check, const Engine *engine, uint64_t period, uint64_t now)
{
    const Plan *plan = engine_plan(engine);

    arena_done(&check->arena);
    memset(&check->counters, 0, sizeof(check->counters));
    check->period = period;
    check->began_at = now;
    check->knows_busy_before = false;

    for (CheckedEvent kind = 0; kind < N_CHECKED_EVENTS; kind++) {
        CpuSet watched = { 0 };

        /* An event with a modifier, which may leave out all that the CPU does, has another name. */
        FOR_EACH(event, plan->events)
            if (event->availability.reason == REASON_OK &&
                text_list_has(checked_events[kind].names, ',', event->name) &&
                add_counters(check, engine, &plan->counters.items[event->counter], kind, &watched) < 0)
                return -ENOMEM;
        cpu_set_intersect(&check->implausible[kind], &watched);
    }
    return 0;
}

void plausibility_done(PlausibilityCheck *check)
{
    arena_done(&check->arena);
    cpu_times_done(&check->times);
}

static bool is_too_few(const CheckedCounter *checked, double busy)
{
    return (double)checked->count < checked_events[checked->kind].least_rate * busy / SECOND;
}

/* The kernel rotates groups too fast for work to hide in between, but our own turns are long. */
static double busy_while_running(const CheckedCounter *checked, double busy, double elapsed)
{
    double running = MIN((double)checked->running, elapsed);

    busy = MIN(busy, elapsed);
    return checked->has_waited ? busy - (elapsed - running) : busy * running / elapsed;
}

static void judge(PlausibilityCheck *check, const CheckedCounter *checked, double busy)
{
    CpuSet *implausible = &check->implausible[checked->kind];
    double running = (double)checked->running;
    bool was_busy = busy >= MAX((double)LEAST_BUSY_TIME, running * LEAST_BUSY_SHARE);

    if (was_busy && is_too_few(checked, busy))
        cpu_set_add(implausible, checked->group->cpu);
    else if (was_busy || (running > 0 && !is_too_few(checked, running)))
        cpu_set_remove(implausible, checked->group->cpu);
}

static void end_period(PlausibilityCheck *check, const char *stat_path, uint64_t elapsed)
{
    bool doubtful = false;

    /* Counts that would do for a CPU that never rests need no second opinion. */
    FOR_EACH(checked, check->counters)
        doubtful |= is_too_few(checked, (double)checked->running);
    bool knows_busy = doubtful && cpu_times_refresh(&check->times, stat_path, check->began_at + elapsed) == 0;

    FOR_EACH(checked, check->counters) {
        const uint64_t *times = knows_busy ? check->times.by_cpu[checked->group->cpu].events : NULL;
        uint64_t total = times ? times[CPU_TIME_USER] + times[CPU_TIME_SYSTEM] : 0;
        uint64_t busy = check->knows_busy_before ? total - MIN(total, checked->busy_before) : 0;

        judge(check, checked, busy_while_running(checked, (double)busy, (double)elapsed));
        checked->busy_before = total;
        checked->count = checked->running = 0;
        checked->has_waited = false;
    }
    check->knows_busy_before = knows_busy;
}

bool plausibility_sample(PlausibilityCheck *check, const char *stat_path, uint64_t now)
{
    FOR_EACH(checked, check->counters) {
        const Reading *delta = &checked->group->delta;

        checked->count += delta->running > 0 ? delta->values[checked->position] : 0;
        checked->running += delta->running;
        checked->has_waited |= checked->group->delta_has_wait;
    }
    if (now - check->began_at < check->period)
        return false;
    end_period(check, stat_path, now - check->began_at);
    check->began_at = now;
    return true;
}

/* The note follows every change, but the log hears only of the first counter and of the last. */
static void update_note(PlausibilityCheck *check)
{
    size_t cycles = cpu_set_count(&check->implausible[CHECKED_CYCLES]);
    size_t instructions = cpu_set_count(&check->implausible[CHECKED_INSTRUCTIONS]);
    size_t n = cycles + instructions;
    Error *note = &check->source.note;

    note->message[0] = '\0';
    if (n > 0)
        error_format(note,
                     "counters run but count implausibly little on busy CPUs (cycles on %zu, instructions on "
                     "%zu), so hardware metrics cannot be trusted; run 'perfstatctl doctor'",
                     cycles, instructions);
    if (n > 0 && check->n_implausible == 0)
        source_log(&check->source, LOG_WARNING, "%s", note->message);
    else if (n == 0 && check->n_implausible > 0)
        source_log(&check->source, LOG_INFO, "no counter is in doubt any more");
    check->n_implausible = n;
}

static int source_start(Source *source, const SourceSetup *setup)
{
    PlausibilityCheck *check = (PlausibilityCheck *)source;
    uint64_t period = MIN(MAX(setup->options.window, SHORTEST_PERIOD), LONGEST_PERIOD);

    check->counters.n = 0;
    int r = setup->paused ? 0 : plausibility_watch(check, check->engine, period, monotonic_now());
    update_note(check);
    return r;
}

static void source_read(Source *source)
{
    PlausibilityCheck *check = (PlausibilityCheck *)source;

    if (check->counters.n > 0 && plausibility_sample(check, "/proc/stat", monotonic_now()))
        update_note(check);
}

static int source_report(Source *source, Frame *frame)
{
    frame->health.implausible_counters = ((PlausibilityCheck *)source)->n_implausible;
    return source->note.message[0] ? strings_add(&frame->arena, &frame->health.faults, source->note.message)
                                   : 0;
}

static void source_free(Source *source)
{
    plausibility_done((PlausibilityCheck *)source);
    free(source);
}

Source *plausibility_source_new(const Engine *engine)
{
    static const SourceKind kind = {
        .topic = "implausible",
        .start = source_start,
        .read = source_read,
        .report = source_report,
        .free = source_free,
    };
    PlausibilityCheck *check = calloc(1, sizeof(*check));
    if (!check)
        return NULL;

    check->source.kind = &kind;
    check->engine = engine;
    return &check->source;
}
