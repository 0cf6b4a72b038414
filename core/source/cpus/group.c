#include "core/source/cpus/group.h"

int counter_group_init(CounterGroup *group, Arena *arena, const EventCode *codes, size_t n, int cpu,
                       size_t n_buckets)
{
    assert(n <= GROUP_LIMIT);
    *group = (CounterGroup){
        .cpu = cpu,
        .n = n,
        .codes = arena_copy(arena, codes, n, sizeof(*codes)),
        .fds = arena_new(arena, int, n),
        .ids = arena_new(arena, uint64_t, n),
        .last.values = arena_new(arena, uint64_t, n),
        .delta.values = arena_new(arena, uint64_t, n),
        .recent = arena_new(arena, RecentRate, n),
        .while_busy.values = arena_new(arena, uint64_t, n),
    };
    group->buckets = arena_alloc(arena, n_buckets, counter_group_counts_size(group));
    if (!group->codes || !group->fds || !group->ids || !group->last.values || !group->delta.values ||
        !group->while_busy.values || !group->recent || !group->buckets)
        return -ENOMEM;
    for (size_t i = 0; i < n; i++)
        group->fds[i] = -1;
    return 0;
}

void counter_group_open(CounterGroup *group, Kernel *kernel)
{
    assert(group->state == GROUP_CLOSED);
    if (!counter_group_is_cpu_time(group))
        group->error =
            kernel_open_group(kernel, group->codes, group->n, ON_CPU(group->cpu), false, group->fds);
    if (group->error == 0)
        group->state = GROUP_DISABLED;
    memset(group->ids, 0, group->n * sizeof(*group->ids));
}

void counter_group_close(CounterGroup *group, Kernel *kernel)
{
    if (counter_group_is_open(group))
        kernel_close_group(kernel, group->fds, group->n);
    group->state = GROUP_CLOSED;
    group->has_baseline = false;
    group->starvation = (Starvation){ 0 };
}

void counter_group_enable(CounterGroup *group, Kernel *kernel, bool enabled)
{
    GroupState wanted = enabled ? GROUP_ENABLED : GROUP_DISABLED;

    if (group->state == GROUP_CLOSED || group->state == wanted)
        return;
    if (counter_group_is_cpu_time(group) || kernel->set_enabled(kernel, group->fds[0], enabled) == 0)
        group->state = wanted;
}

void counter_group_set_turn(CounterGroup *group, Kernel *kernel, GroupTurn turn)
{
    counter_group_enable(group, kernel, turn == GROUP_HAS_TURN);
    group->turn = turn;
    if (turn != GROUP_HAS_TURN)
        group->has_waited = true;
}

/*
 * Busy stretches are summed as the readings at their ends, less those at their beginnings. Their time is by
 * our own clock, since the kernel's leaves out the turns that a group has sat out.
 */
typedef enum Border { STRETCH_BEGINS = -1, STRETCH_ENDS = 1 } Border;

static void add_border(CounterGroup *group, Border border, uint64_t now, uint64_t running,
                       const uint64_t *values)
{
    uint64_t sign = (uint64_t)border;

    group->while_busy.enabled += sign * now;
    group->while_busy.running += sign * running;
    for (size_t i = 0; i < group->n; i++)
        group->while_busy.values[i] += sign * values[i];
}

void counter_group_split(CounterGroup *group, Kernel *kernel)
{
    size_t size = group_reading_size(group->n);
    GroupReading reading;

    if (!group->has_baseline || group->split == SPLIT_FAILED)
        return;
    if (kernel->read(kernel, group->fds[0], &reading, size) != (ssize_t)size) {
        group->split = SPLIT_FAILED;
        return;
    }

    if (group->split != SPLIT_OPEN) {
        group->split = SPLIT_OPEN;
        group->while_busy.enabled = group->while_busy.running = 0;
        memset(group->while_busy.values, 0, group->n * sizeof(*group->while_busy.values));
        if (group->phase != CPU_QUIET)
            add_border(group, STRETCH_BEGINS, group->read_at, group->last.running, group->last.values);
    }
    add_border(group, group->phase == CPU_QUIET ? STRETCH_BEGINS : STRETCH_ENDS, kernel->now(kernel),
               reading.running, reading.values);
}

static GroupHealth read_cpu_times(const CounterGroup *group, const Pass *pass, GroupReading *reading)
{
    if (pass->cpu_times->result < 0)
        return GROUP_UNREADABLE;

    const CpuTime *time = &pass->cpu_times->by_cpu[group->cpu];
    if (group->has_baseline && time->work_leapt_at > group->read_at)
        return GROUP_UNREADABLE;

    reading->n = group->n;
    reading->enabled = reading->running = pass->now;
    for (size_t i = 0; i < group->n; i++)
        reading->values[i] = time->events[group->codes[i].config[0]];
    return GROUP_HEALTHY;
}

/* A CPU that goes offline dissolves its groups. Each member then still tells its own final count. */
static void read_remains(const CounterGroup *group, Kernel *kernel, GroupReading *reading)
{
    GroupReading member;

    for (size_t i = 1; i < group->n; i++) {
        if (kernel->read(kernel, group->fds[i], &member, sizeof(member)) != (ssize_t)group_reading_size(1))
            return;
        reading->values[i] = member.values[0];
    }
    reading->n = group->n;
}

/* Whether the kernel's enabled time has advanced less than that of a live group would have. */
static bool is_behind(const CounterGroup *group, const Pass *pass, uint64_t enabled)
{
    uint64_t elapsed = pass->now - group->read_at, clock_error = elapsed / 128;

    if (group->state != GROUP_ENABLED || !group->has_baseline)
        return false;

    /* We do not know for how long it was enabled, so any progress will do. */
    if (group->has_waited)
        return enabled == group->last.enabled;
    if (pass->vouched_type == group->codes[0].type && cpu_set_has(&pass->vouched, group->cpu))
        return false;
    return enabled - group->last.enabled + pass->slack + clock_error < elapsed;
}

static void vouch(const CounterGroup *group, Pass *pass)
{
    if (pass->vouched_type != group->codes[0].type)
        pass->vouched = (CpuSet){ 0 };
    pass->vouched_type = group->codes[0].type;
    cpu_set_add(&pass->vouched, group->cpu);
}

/* BPF reads a dead group as if nothing had happened, so one whose clock lags is left to read(). */
static bool take_collected(const CounterGroup *group, const Pass *pass, GroupReading *reading)
{
    uint64_t *words = group->collected;
    if (!words || words[COLLECTED_ENABLED] == 0)
        return false;

    uint64_t enabled = words[COLLECTED_ENABLED];
    words[COLLECTED_ENABLED] = 0;
    if (enabled < group->last.enabled || is_behind(group, pass, enabled))
        return false;
    reading->n = group->n;
    reading->enabled = enabled;
    reading->running = words[COLLECTED_RUNNING];
    memcpy(reading->values, words + COLLECTED_VALUES, group->n * sizeof(*words));
    return true;
}

/* The reading is usable if its `n` is the group's. */
static GroupHealth read_counters(CounterGroup *group, Pass *pass, GroupReading *reading)
{
    Kernel *kernel = pass->kernel;
    size_t size = group_reading_size(group->n);

    if (take_collected(group, pass, reading))
        return GROUP_HEALTHY;
    ssize_t got = kernel->read(kernel, group->fds[0], reading, size);
    if (got != (ssize_t)size) {
        bool dissolved = got == (ssize_t)group_reading_size(1) && reading->n == 1;
        reading->n = 0;
        if (dissolved)
            read_remains(group, kernel, reading);

        /* No bytes at all is how a pinned group says that it lost its place, and must be enabled again. */
        if (got == 0)
            group->state = GROUP_DISABLED;
        return dissolved ? GROUP_DEAD : GROUP_UNREADABLE;
    }

    /* A lone event shows its death only by a clock that lags. It is spared if a second read sees it move. */
    GroupReading again;
    if (!is_behind(group, pass, reading->enabled))
        return GROUP_HEALTHY;
    if (kernel->read(kernel, group->fds[0], &again, size) != got || again.enabled == reading->enabled)
        return GROUP_DEAD;
    vouch(group, pass);
    return GROUP_HEALTHY;
}

/*
 * Before Linux 6.16, nothing rewinds AMD's memory-controller counters, and they stick when they are full. A
 * new event starts from 0. Half of the range lasts even their clock for twelve hours.
 */
static bool is_half_full(const CounterGroup *group)
{
    for (size_t i = 0; group->saturates && i < group->n; i++)
        if (group->last.values[i] >= UINT64_C(1) << 47)
            return true;
    return false;
}

static void add_starvation(CounterGroup *group, uint64_t time)
{
    group->starvation.time += time;
    group->starvation.samples++;
}

/* Takes a good reading. Without a baseline it gives no delta: that time has been written off already. */
static void advance_to(CounterGroup *group, const GroupReading *reading, uint64_t elapsed)
{
    Reading *last = &group->last, *delta = &group->delta;
    bool has_run = reading->running > last->running;

    if (has_run)
        group->starvation = (Starvation){ 0 };
    else if (group->has_baseline && reading->enabled > last->enabled)
        add_starvation(group, reading->enabled - last->enabled);

    if (group->has_baseline && has_run) {
        delta->running = reading->running - last->running;

        /* The counts must also stand for the turns that it sat out, which only our clock has seen. */
        if (!group->delta_has_wait)
            delta->enabled = reading->enabled - last->enabled;
        delta->enabled = MAX(delta->enabled, delta->running);
        if (group->health == GROUP_DEAD)
            group->unobserved = elapsed - MIN(elapsed, delta->enabled);
    }
    for (size_t i = 0; i < group->n; i++) {
        delta->values[i] = reading->values[i] - last->values[i]; /* right across a wrap, too */
        last->values[i] = reading->values[i];
    }
    last->enabled = reading->enabled;
    last->running = reading->running;
    group->has_baseline = true;
}

void counter_group_read(CounterGroup *group, Pass *pass)
{
    uint64_t elapsed = pass->now - group->read_at;
    GroupReading reading;

    memset(&reading, 0, group_reading_size(group->n));
    if (group->state == GROUP_CLOSED)
        group->health = GROUP_UNREADABLE;
    else if (counter_group_is_cpu_time(group))
        group->health = read_cpu_times(group, pass, &reading);
    else
        group->health = read_counters(group, pass, &reading);

    /* The interval ends here. It went unobserved, unless the reading shows otherwise. */
    group->read_at = pass->now;
    group->delta.enabled = elapsed;
    group->delta.running = group->unobserved = 0;
    group->delta_has_wait = group->has_waited;
    group->has_waited = group->turn != GROUP_HAS_TURN;
    if (counter_group_is_stalled(group))
        add_starvation(group, elapsed);

    bool was_split = group->split == SPLIT_OPEN && group->has_baseline;
    group->split = SPLIT_NONE;
    if (reading.n != group->n) {
        group->has_baseline = false;
        return;
    }
    advance_to(group, &reading, elapsed);
    if (was_split && group->phase != CPU_QUIET)
        add_border(group, STRETCH_ENDS, pass->now, reading.running, reading.values);
    if (was_split)
        group->split = SPLIT_ENDED;
    if (is_half_full(group))
        group->health = GROUP_DEAD;
}

void counter_group_record(const CounterGroup *group, Counts *counts, bool unscaled)
{
    counts_record(counts, group->delta.enabled, group->delta.running, group->delta.values, group->n,
                  unscaled);
    counts->enabled += (double)group->unobserved;
}

int counter_group_compare(const CounterGroup *a, const CounterGroup *b)
{
    if (a->cpu != b->cpu)
        return a->cpu - b->cpu;
    if (a->n != b->n)
        return (int)a->n - (int)b->n;
    return memcmp(a->codes, b->codes, a->n * sizeof(*a->codes));
}

void counter_group_take_over(CounterGroup *group, CounterGroup *from)
{
    assert(group->state == GROUP_CLOSED && from->state != GROUP_CLOSED);
    assert(counter_group_compare(group, from) == 0);
    memcpy(group->fds, from->fds, group->n * sizeof(*group->fds));
    memcpy(group->ids, from->ids, group->n * sizeof(*group->ids));
    memcpy(group->last.values, from->last.values, group->n * sizeof(*group->last.values));
    memcpy(group->recent, from->recent, group->n * sizeof(*group->recent));
    group->last.enabled = from->last.enabled;
    group->last.running = from->last.running;
    group->read_at = from->read_at;
    group->starvation = from->starvation;
    group->state = from->state;
    group->turn = from->turn;
    group->phase = from->phase;
    group->has_waited = from->has_waited;
    group->has_baseline = from->has_baseline;

    from->state = GROUP_CLOSED;
    for (size_t i = 0; i < from->n; i++)
        from->fds[i] = -1;
}
