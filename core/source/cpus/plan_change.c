/*
 * Goes from one plan to the next without losing a count.
 *
 * A group that both plans have on a CPU is never closed. The new plan's group takes over the descriptors and
 * the last reading of the old one, its predecessor. After a restart, the predecessors are the groups that the
 * last process left open.
 *
 * The other old groups give their last counts and are closed. If overlap is allowed, both plans count at once
 * for a moment: the new groups are opened first, and the old ones stay open until engine_retire().
 */
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/source/cpus/internal.h"

static int compare_groups(const void *a, const void *b)
{
    return counter_group_compare(*(CounterGroup *const *)a, *(CounterGroup *const *)b);
}

/* The groups in the order of counter_group_compare(); NULL if memory ran out. */
static CounterGroup **sort_groups(const CounterGroups *groups)
{
    CounterGroup **sorted = calloc(groups->n + 1, sizeof(CounterGroup *));
    if (!sorted)
        return NULL;

    for (size_t i = 0; i < groups->n; i++)
        sorted[i] = &groups->items[i];
    qsort(sorted, groups->n, sizeof(CounterGroup *), compare_groups);
    return sorted;
}

static int find_predecessors(ActivePlan *next, const CounterGroups *earlier)
{
    CLEANUP(freep) CounterGroup **old = sort_groups(earlier), **new = sort_groups(&next->groups);

    if (!old || !new)
        return -ENOMEM;
    for (size_t i = 0, j = 0; i < next->groups.n && j < earlier->n;) {
        int order = counter_group_compare(new[i], old[j]);

        if (order > 0 || !counter_group_is_open(old[j]))
            j++;
        else if (order < 0)
            i++;
        else
            new[i++]->predecessor = old[j++];
    }
    return 0;
}

/* Starts new groups beside the old ones, and returns whether the plans overlap. */
static bool begin_overlap(Engine *engine, ActivePlan *next)
{
    if (!engine->overlaps || !engine->active || engine->paused)
        return false;

    FOR_EACH(group, next->groups) {
        if (group->predecessor || !group->may_overlap || !next->awake[group->stage])
            continue;
        engine_open_group(engine, group);
        counter_group_enable(group, engine->kernel, true);

        /* Other failures are counted when the group is tried again. */
        if (group->error == -EMFILE) {
            log_debug("there are too few descriptors for both plans, so the old groups make way first");
            return false;
        }
    }
    return true;
}

/* A drilldown's path goes on, where the new plan has its nodes in the same places. */
static void take_over_stages(ActivePlan *next, const ActivePlan *old)
{
    for (size_t i = 0; i < MIN(next->plan->metrics.n, old->plan->metrics.n); i++)
        if (text_equal(next->plan->metrics.items[i].name, old->plan->metrics.items[i].name))
            next->measured_for[STAGE_BELOW(i)] = old->measured_for[STAGE_BELOW(i)];
}

/* The window goes on too, if its buckets stand for the same times as before. */
static void take_over_groups(ActivePlan *next, const ActivePlan *old)
{
    bool keeps_window =
        old && old->options.interval == next->options.interval && old->options.window == next->options.window;
    size_t n_kept = 0;

    if (keeps_window)
        next->window = old->window;
    if (keeps_window && next->plan->drills_down)
        take_over_stages(next, old);
    FOR_EACH(group, next->groups) {
        if (group->predecessor &&
            !counter_group_is_open(group->predecessor)) /* it has just been found dead */
            group->predecessor = NULL;
        if (!group->predecessor)
            continue;
        counter_group_take_over(group, group->predecessor);
        if (keeps_window)
            memcpy(group->buckets, group->predecessor->buckets,
                   next->window.n_buckets * counter_group_counts_size(group));
        n_kept++;
    }
    log_debug("the new plan has %zu groups over all CPUs, of which %zu were open already", next->groups.n,
              n_kept);
}

/*
 * Counts can be summed over CPUs only if they cover the same time. A group may go on at some sites and be
 * new at others. The new ones start with an empty window of the same length, so their coverage starts at 0.
 */
static void align_sites(const Window *window, CounterGroup *sites, size_t n, uint64_t now)
{
    const CounterGroup *oldest = NULL;

    for (const CounterGroup *group = sites; group < sites + n; group++)
        if (group->predecessor && (!oldest || group->read_at < oldest->read_at))
            oldest = group;
    if (!oldest)
        return;

    for (CounterGroup *group = sites; group < sites + n; group++) {
        if (!group->predecessor)
            for (size_t bucket = 0; bucket < window->n_buckets; bucket++)
                counter_group_counts(group, bucket)->enabled = counter_group_counts(oldest, bucket)->enabled;

        /*
         * After a restart, the oldest's next reading reaches back to the last one that was saved. The others
         * get that much enabled time added, so that all sites cover the same span.
         */
        uint64_t since = group->predecessor ? group->read_at : now;
        counter_group_counts(group, window->newest)->enabled += (double)(since - oldest->read_at);
    }
}

/* Those that overlap are left to engine_retire(). The BPF reader has to let go of them all first. */
static void stop_earlier_groups(Engine *engine, const CounterGroups *earlier, bool overlaps)
{
    bpf_reader_empty(&engine->reader, earlier);
    engine->bpf_reader_is_filled = false;
    engine->bpf_result = 0;

    FOR_EACH(group, *earlier)
        if (!overlaps || !group->may_overlap)
            engine_stop_group(engine, group);
    arena_done(&engine->inherited_memory);
    engine->inherited = (CounterGroups){ 0 };
}

int engine_apply(Engine *engine, const Plan *plan, const MeterOptions *options, bool keeps_series)
{
    ActivePlan *old = engine->active, *next;
    const CounterGroups *earlier = old ? &old->groups : &engine->inherited;

    assert(!old || engine->inherited.n == 0);
    if (!old)
        keeps_series = false;

    /* 1. Allocate. Only this step can fail, and no counter has been touched yet. */
    int r = active_plan_new(&next, plan, options, &engine->ledger, keeps_series);
    if (r < 0)
        return r;
    if (!engine->paused && find_predecessors(next, earlier) < 0) {
        active_plan_free(next);
        return -ENOMEM;
    }

    /* 2. Start the groups that have no predecessor. The plan before the old one must be gone by then. */
    engine_retire(engine);
    bool overlaps = begin_overlap(engine, next);

    /* 3. Read the old groups for the last time. Their plan must still be the active one. */
    if (old)
        engine_take_last_counts(engine);

    /* 4. Take over the predecessors. Their counts must be in the ledger, and the dead ones closed. */
    take_over_groups(next, old);
    uint64_t now = old ? engine->sampled_at : engine->kernel->now(engine->kernel);
    for (size_t i = 0; i < plan->groups.n; i++)
        align_sites(&next->window, next->sites[i], active_plan_bank(next, i)->sites.n, now);

    /* 5. Switch. What step 2 started is counted from its baseline, which cannot wait for the slow step 6. */
    engine->active = next;
    if (overlaps)
        engine_take_baselines(engine);

    /* 6. Stop the old groups. Those that go on must have given up their descriptors. */
    stop_earlier_groups(engine, earlier, overlaps);
    engine->retiring = old;
    if (!overlaps)
        engine_retire(engine);

    /* 7. Start the remaining groups. The counters and descriptors that they need must be free. */
    active_plan_begin(next, &engine->ledger, keeps_series);
    engine_begin_counting(engine);
    return 0;
}

void engine_allow_overlap(Engine *engine)
{
    engine->overlaps = true;
}

void engine_retire(Engine *engine)
{
    if (!engine->retiring)
        return;
    FOR_EACH(group, engine->retiring->groups)
        engine_stop_group(engine, group);
    active_plan_free(STEAL(engine->retiring));
}
