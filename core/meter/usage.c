#include "core/meter/usage.h"

#include "core/base/duration.h"

/* Gives it what depends on the plan. */
static int equip(Usage *usage, const UsageSet *set)
{
    if (usage->totals) {
        usage->tallies = calloc(set->plan->events.n + 1, sizeof(*usage->tallies));
        if (!usage->tallies)
            return -ENOMEM;
    }
    return usage_make_ring(usage, set);
}

Usage *usage_new(UsageSet *set, LedgerRow *totals, uint64_t now)
{
    Usage *usage = calloc(1, sizeof(*usage));
    if (!usage)
        return NULL;

    LIST_INSERT_HEAD(&set->all, usage, in_all);
    usage->totals = totals;
    usage->since = now;
    if (set->plan && equip(usage, set) < 0) {
        usage_free(usage);
        return NULL;
    }
    return usage;
}

void usage_free(Usage *usage)
{
    if (!usage)
        return;
    LIST_REMOVE(usage, in_all);
    if (usage->starved)
        LIST_REMOVE(usage, in_starved);
    free(usage->ring.cells);
    free(usage->tallies);
    free(usage);
}

void usage_post(Usage *usage, const UsageSet *set)
{
    if (!usage->tallies)
        return;

    uint64_t from = MAX(usage->since, usage->posted_at);
    uint64_t elapsed = set->sampled_at > from ? set->sampled_at - from : 0;

    for (size_t i = 0; i < set->plan->events.n; i++) {
        UsageTally *tally = &usage->tallies[i];

        if (set->accounts[i] == NO_INDEX)
            continue;
        uint64_t observed = elapsed - MIN(tally->missed, elapsed) + tally->regained;
        total_post(&usage->totals->totals[set->accounts[i]], tally->count, (double)observed / SECOND);
        tally->count = 0;
        tally->missed = tally->regained = 0;
    }
    usage->totals->cpu_seconds += (double)usage->cpu_time / SECOND;
    usage->cpu_time = 0;
    usage->posted_at = set->sampled_at;
}

void usage_set_post(UsageSet *set)
{
    Usage *usage;

    LIST_FOREACH(usage, &set->all, in_all)
        usage_post(usage, set);
}

static void drop_plan(UsageSet *set)
{
    Usage *usage;

    LIST_FOREACH(usage, &set->all, in_all) {
        free(STEAL(usage->tallies));
        free(STEAL(usage->ring.cells));
        usage->starved = false;
    }
    LIST_INIT(&set->starved);
    set->is_starved = false;
    plan_unref(STEAL(set->plan));
    arena_done(&set->arena);
    memset(&set->classes, 0, sizeof(set->classes));
}

void usage_set_stop(UsageSet *set)
{
    usage_set_post(set);
    drop_plan(set);
}

static int lay_out_delta(UsageSet *set, const Plan *plan)
{
    set->offsets = arena_new(&set->arena, size_t, plan->groups.n);
    if (!set->offsets)
        return -ENOMEM;

    set->width = DELTA_GROUPS;
    for (size_t i = 0; i < plan->groups.n; i++) {
        set->offsets[i] = set->width;
        set->width += DELTA_VALUES + plan->groups.items[i].counters.n;
    }
    set->spare_delta = arena_new(&set->arena, uint64_t, set->width);
    return set->spare_delta ? 0 : -ENOMEM;
}

/* A task that is followed anywhere, with a `cpu` of -1, is in every bank and view. */
static int classify(UsageSet *set, const Plan *plan, int cpu, uint16_t *index)
{
    size_t n = plan->banks.n + plan->views.n;
    CLEANUP(freep) bool *traits = calloc(n + 1, sizeof(*traits));
    if (!traits)
        return -ENOMEM;

    for (size_t i = 0; i < plan->banks.n; i++)
        traits[i] = cpu < 0 || cpu_set_has(&plan->banks.items[i].cpus, cpu);
    for (size_t i = 0; i < plan->views.n; i++)
        traits[plan->banks.n + i] = cpu < 0 || cpu_set_has(&plan->views.items[i].cpus, cpu);

    for (*index = 0; *index < set->classes.n; ++*index)
        if (memcmp(set->classes.items[*index].has_bank, traits, n) == 0)
            return 0;
    bool *kept = arena_copy(&set->arena, traits, n, sizeof(*traits));
    if (!kept)
        return -ENOMEM;
    return array_push(&set->arena, &set->classes, (CpuClass){ kept, kept + plan->banks.n });
}

static int make_classes(UsageSet *set, const Plan *plan)
{
    uint16_t anywhere;

    set->class_of = arena_new(&set->arena, uint16_t, cpu_set_end(&plan->layout.selected));
    if (!set->class_of || classify(set, plan, -1, &anywhere) < 0)
        return -ENOMEM;
    assert(anywhere == 0);
    FOR_EACH_CPU(cpu, &plan->layout.selected)
        if (classify(set, plan, cpu, &set->class_of[cpu]) < 0)
            return -ENOMEM;
    return 0;
}

static int take_plan(UsageSet *set, const Plan *plan, uint64_t now)
{
    Usage *usage;

    set->accounts = ledger_open_accounts(&set->ledger, plan, &set->arena);
    if (!set->accounts || lay_out_delta(set, plan) < 0 || make_classes(set, plan) < 0 ||
        usage_set_prepare_check(set) < 0)
        return -ENOMEM;
    LIST_FOREACH(usage, &set->all, in_all) {
        usage->since = now;
        if (equip(usage, set) < 0)
            return -ENOMEM;
    }
    ledger_show_accounts(&set->ledger, set->accounts, plan->events.n, false);
    return 0;
}

int usage_set_start(UsageSet *set, const Plan *plan, const MeterOptions *options, uint64_t now)
{
    assert(plan->for_tasks);
    plan_ref(plan); /* before the old one goes, which may be the same */
    usage_set_stop(set);
    set->plan = plan;
    set->options = *options;
    set->window = window_make(options->window, options->interval);
    set->sampled_at = now;

    int r = take_plan(set, plan, now);
    if (r < 0)
        drop_plan(set);
    return r;
}

bool usage_set_go_on(UsageSet *set, const Plan *plan, const MeterOptions *options)
{
    if (options->interval != set->options.interval || options->window != set->options.window)
        return false;
    plan_ref(plan);
    plan_unref(set->plan);
    set->plan = plan;
    return true;
}

void usage_set_zero(UsageSet *set)
{
    usage_set_post(set);
    ledger_zero(&set->ledger);
}

void usage_set_done(UsageSet *set)
{
    assert(LIST_EMPTY(&set->all));
    drop_plan(set);
    ledger_done(&set->ledger);
}

/* Time on a CPU without a counter stands for the same share of the interval. */
static void close_interval(Usage *usage, UsageSet *set, uint64_t elapsed)
{
    for (size_t i = 0; i < set->plan->events.n; i++) {
        UsageTally *tally = &usage->tallies[i];

        if (tally->observed >= tally->enabled)
            continue;
        set->is_starved |= tally->unserved >= STARVATION_TIME;
        double share = (double)(tally->enabled - tally->observed) / (double)tally->enabled;
        uint64_t missed = MIN(elapsed, (uint64_t)((double)elapsed * share));
        tally->missed += missed;
        if (tally->pending.enabled > 0)
            tally->pending_missed += missed;
    }
    usage->starved = false;
}

void usage_set_sample(UsageSet *set, uint64_t now)
{
    Usage *usage;

    if (!set->plan)
        return;
    set->is_starved = false;
    LIST_FOREACH(usage, &set->starved, in_starved) {
        uint64_t began = MAX(set->sampled_at, usage->since);

        close_interval(usage, set, now > began ? now - began : 0);
    }
    LIST_INIT(&set->starved);
    window_advance(&set->window, now - set->sampled_at);
    set->sampled_at = now;
    set->interval++;
}

/* The longer the work, the less may an earlier rate stand for it. */
static bool is_brief(uint64_t time)
{
    return time <= 100 * MILLISECOND;
}

/* Counts a sample of the pending work as that much of its time. */
static void close_pending(UsageTally *tally, const Merge *sample, double observed)
{
    if (sample->running > 0)
        tally->count += scale_count(sample->count, observed, sample->running);
    tally->observed = MIN(tally->observed + (uint64_t)observed, tally->enabled);
    tally->pending = (Merge){ 0 };
    tally->pending_missed = 0;
}

/*
 * Too small a sample waits for the next: the edge of a burst is mostly the kernel waking the task, and says
 * nothing about the rest. If the group is starved, it stands for itself alone.
 */
static void scale_pending(UsageTally *tally, double due_share)
{
    uint64_t length = MAX(tally->unserved, (uint64_t)tally->pending.enabled);
    RecentRate recent = tally->recent;

    /* Long work borrows nothing, but brief work may borrow from it. */
    Merge topped_up = recent_rate_top_up(&recent, tally->pending, due_share);
    Merge sample = is_brief(length) ? topped_up : tally->pending;

    if (sample.running > 0 && sample.running >= MIN(sample.enabled * due_share, ENOUGH_TO_SCALE) / 2) {
        tally->recent = recent;
        tally->regained += tally->pending_missed;
        close_pending(tally, &sample, observed_time(sample.enabled, sample.running));
    } else if (length >= STARVATION_TIME) {
        close_pending(tally, &sample, sample.running);
    }
}

/* Returns whether some of the time was not observed, for want of a place on the PMU. */
static bool tally_counter(const UsageSet *set, const Counter *counter, const uint64_t *delta,
                          UsageTally *tally)
{
    Merge merge = { 0 };
    double due_share = 0;

    FOR_EACH(member, counter->memberships) {
        const uint64_t *words = delta + set->offsets[member->group];

        merge_add(&merge, count_from_change(words[DELTA_VALUES + member->position]),
                  (double)words[DELTA_ENABLED], (double)words[DELTA_RUNNING]);
        due_share += set->plan->groups.items[member->group].expected_coverage;
    }

    tally->enabled += (uint64_t)merge.enabled;
    if (isnan(merge.count)) {
        tally->recent = (RecentRate){ 0 };
        return merge.enabled > 0;
    }
    tally->unserved = merge.running > 0 ? 0 : tally->unserved + (uint64_t)merge.enabled;

    tally->pending.count += merge.count;
    tally->pending.enabled += merge.enabled;
    tally->pending.running += merge.running;
    scale_pending(tally, MIN(due_share, 1.0));
    return tally->observed < tally->enabled;
}

/* `delta` is NULL for time that was not observed. */
static void tally_events(Usage *usage, UsageSet *set, size_t class, uint64_t time, const uint64_t *delta)
{
    const Plan *plan = set->plan;
    bool starved = delta == NULL;

    for (size_t i = 0; i < plan->events.n; i++) {
        UsageTally *tally = &usage->tallies[i];

        if (set->accounts[i] == NO_INDEX)
            continue;
        if (usage->interval != set->interval)
            tally->enabled = tally->observed = 0;

        const Counter *counter = &plan->counters.items[plan->events.items[i].counter];
        if (!set->classes.items[class].has_bank[counter->bank])
            continue;
        if (delta)
            starved |= tally_counter(set, counter, delta, tally);
        else
            tally->enabled += time;
    }
    usage->interval = set->interval;
    usage->cpu_time += time;

    if (starved && !usage->starved) {
        LIST_INSERT_HEAD(&set->starved, usage, in_starved);
        usage->starved = true;
    }
}

static size_t class_of(const UsageSet *set, int cpu)
{
    assert(cpu < 0 || cpu_set_has(&set->plan->layout.selected, cpu));
    return cpu < 0 ? 0 : set->class_of[cpu];
}

void usage_add(Usage *usage, UsageSet *set, int cpu, const uint64_t *delta)
{
    if (!set->plan || delta[DELTA_TIME] == 0)
        return;

    size_t class = class_of(set, cpu);
    delta = usage_check(usage, set, cpu, delta);
    usage_record(usage, set, class, delta);
    if (usage->tallies)
        tally_events(usage, set, class, delta[DELTA_TIME], delta);
}

void usage_add_unobserved(Usage *usage, UsageSet *set, int cpu, uint64_t time)
{
    if (!set->plan || time == 0)
        return;

    uint64_t *delta = memset(set->spare_delta, 0, set->width * sizeof(*delta));
    delta[DELTA_TIME] = time;
    for (size_t i = 0; i < set->plan->groups.n; i++)
        delta[set->offsets[i] + DELTA_ENABLED] = time;

    usage_record(usage, set, class_of(set, cpu), delta);
    if (usage->tallies)
        tally_events(usage, set, class_of(set, cpu), time, NULL);
}
