#include "core/source/cpus/internal.h"

/* One sample without a counter may be a stall of the machine. */
enum { SAMPLES_TO_STARVE = 2 };
#define WAIT_FOR_OTHER_PROGRAMS (50 * MILLISECOND)

static void empty_bpf_reader(Engine *engine)
{
    if (engine->active)
        bpf_reader_empty(&engine->reader, &engine->active->groups);
    engine->bpf_reader_is_filled = false;
}

/* BPF is asked for once for each plan. Going without it is worth a note only if the settings require it. */
static void fill_bpf_reader(Engine *engine)
{
    const ActivePlan *active = engine->active;
    const ReaderChoice *choice = &active->plan->reader;
    Error note = { "" };

    /* One run of the program costs about as much as one read(). With cgroups, it saves their interrupt too.
     */
    size_t least_groups = choice->requires_bpf || plan_cgroups_use_bpf(active->plan) ? 1 : 2;

    if (!choice->may_use_bpf || !engine->kernel->is_linux)
        bpf_reader_done(&engine->reader);
    else if (!engine->bpf_reader_is_filled && engine->bpf_result == 0)
        engine->bpf_result =
            bpf_reader_fill(&engine->reader, &active->groups, least_groups, &engine->bpf_refusal);
    engine->bpf_reader_is_filled = true;

    if (choice->requires_bpf && engine->bpf_result < 0)
        error_format(&note, READER_FAULT "%s", engine->bpf_refusal.message);
    source_set_note(&engine->source, note.message, note.message[0] != '\0');
}

/* Someone else may hold the descriptors too, so closing alone would not free the counters. */
static void stop_groups(Engine *engine, const CounterGroups *groups, bool spares_overlapping)
{
    FOR_EACH(group, *groups) {
        if (spares_overlapping && group->may_overlap)
            continue;
        engine->statistics.descriptor_changes += group->open;
        counter_group_enable(group, engine->kernel, false);
        counter_group_close(group, engine->kernel);
    }
}

void engine_allow_overlap(Engine *engine)
{
    engine->overlaps = true;
}

void engine_retire(Engine *engine)
{
    if (engine->retiring)
        stop_groups(engine, &engine->retiring->groups, false);
    active_plan_free(STEAL(engine->retiring));
}

/* Groups go on counting for whoever else holds their descriptors. */
static void release_groups(Engine *engine, const CounterGroups *groups)
{
    FOR_EACH(group, *groups)
        counter_group_close(group, engine->kernel);
}

void engine_free(Engine *engine)
{
    if (!engine)
        return;
    engine_retire(engine);
    bpf_reader_done(&engine->reader);
    if (engine->active)
        release_groups(engine, &engine->active->groups);
    release_groups(engine, &engine->inherited);
    arena_done(&engine->inherited_memory);
    active_plan_free(engine->active);
    ledger_done(&engine->ledger);
    cpu_times_done(&engine->cpu_times);
    activity_done(&engine->activity);
    free(engine);
}

static Pass begin_pass(Engine *engine)
{
    Pass pass = { .kernel = engine->kernel, .cpu_times = &engine->cpu_times };

    if (engine->active->uses_cpu_times)
        cpu_times_refresh(&engine->cpu_times, "/proc/stat", engine->kernel->now(engine->kernel));
    pass.now = engine->kernel->now(engine->kernel);
    pass.slack = engine->pass_ended_at - engine->sampled_at;
    return pass;
}

static void take_baselines(Engine *engine)
{
    Pass pass = begin_pass(engine);

    FOR_EACH(group, engine->active->groups)
        if (!group->has_baseline)
            counter_group_read(group, &pass);
}

/* Opens whatever is not open. Counting starts from a baseline, taken once all groups are enabled. */
static void start_groups(Engine *engine)
{
    ActivePlan *active = engine->active;

    FOR_EACH(group, active->groups) {
        if (group->open)
            continue;
        counter_group_open(group, engine->kernel);
        engine->statistics.opens += group->open;
        engine->statistics.descriptor_changes += group->open;
        if (group->open && engine->bpf_reader_is_filled)
            empty_bpf_reader(engine);
        if (!group->open) {
            engine->statistics.open_errors++;
            engine->statistics.last_open_error = group->error;
            engine->statistics.last_open_error_cpu = group->cpu;
        }
    }
    turns_apply(engine);
    take_baselines(engine);
    fill_bpf_reader(engine);
}

static void record_deltas(ActivePlan *active, uint64_t elapsed)
{
    bool new_bucket = window_advance(&active->window, elapsed);

    FOR_EACH(group, active->groups) {
        Counts *counts = counter_group_counts(group, active->window.newest);

        if (new_bucket)
            memset(counts, 0, counter_group_counts_size(group));
        counter_group_record(group, counts, active->options.unscaled);
        if (active->options.keeps_summary)
            counter_group_record(group, counter_group_counts(group, SUMMARY_INDEX(active)),
                                 active->options.unscaled);
    }
    tallies_add_sample(active);
}

/* Returns whether every group is in working order. */
static bool read_groups(Engine *engine)
{
    ActivePlan *active = engine->active;
    Pass pass = begin_pass(engine);
    bool healthy = true;

    bpf_reader_run(&engine->reader);
    engine->statistics.failing_groups = 0;
    for (size_t i = 0; i < active->groups.n; i++) {
        CounterGroup *group = active->by_cpu[i];
        GroupHealth health = counter_group_read(group, &pass);

        engine->statistics.read_errors += health == GROUP_UNREADABLE && group->open;
        engine->statistics.failing_groups += !group->open;
        group->dead = health == GROUP_DEAD;
        healthy &= !group->dead && group->open && (group->enabled || group->is_waiting);
    }
    plausibility_sample(engine, pass.now);
    record_deltas(active, pass.now - engine->sampled_at);
    engine->sampled_at = pass.now;
    return healthy;
}

/* Those that have waited for longer than the kernel's rotation explains. */
static size_t count_starved_groups(const ActivePlan *active)
{
    size_t n = 0;

    for (size_t i = 0; i < active->plan->groups.n; i++) {
        size_t bank = active->plan->groups.items[i].bank;
        uint64_t patience = 2 * active->rotations[bank] + WAIT_FOR_OTHER_PROGRAMS;

        for (size_t site = 0; site < active->plan->banks.items[bank].sites.n; site++) {
            const Starvation *starvation = &active->sites[i][site].starvation;

            n += starvation->samples >= SAMPLES_TO_STARVE && starvation->time >= patience;
        }
    }
    return n;
}

static void close_dead_groups(Engine *engine)
{
    CpuSet affected = { 0 };

    FOR_EACH(group, engine->active->groups)
        if (group->dead)
            cpu_set_add(&affected, group->cpu);

    if (cpu_set_count(&affected) > 0)
        empty_bpf_reader(engine);

    /* A group that has had to wait for its turn cannot tell that it has died with the others. */
    FOR_EACH(group, engine->active->groups)
        if (group->dead ||
            ((group->is_waiting || group->delta_has_wait) && cpu_set_has(&affected, group->cpu))) {
            counter_group_enable(group, engine->kernel, false); /* systemd may hold it for a while */
            counter_group_close(group, engine->kernel);
            engine->statistics.reopens++;
            engine->statistics.descriptor_changes++;
        }
}

void engine_sample(Engine *engine)
{
    if (engine->paused)
        return;
    if (!read_groups(engine)) {
        close_dead_groups(engine);
        start_groups(engine);
    }
    engine->statistics.starved_groups = count_starved_groups(engine->active);
    turns_end_round(engine->active);
    if (engine->active->plan->drills_down)
        memcpy(engine->active->measured, engine->active->awake, STAGE_BELOW(engine->active->plan->metrics.n));
    engine->pass_ended_at = engine->kernel->now(engine->kernel);
    engine->statistics.samples++;
}

static void clear_windows(Engine *engine)
{
    ActivePlan *active = engine->active;

    engine->statistics.failing_groups = engine->statistics.starved_groups = 0;
    active->window = window_make(active->options.window, active->options.interval);
    FOR_EACH(group, active->groups)
        memset(group->buckets, 0, (SUMMARY_INDEX(active) + 1) * counter_group_counts_size(group));
}

static void begin_counting(Engine *engine)
{
    if (!engine->paused)
        start_groups(engine);
    engine->started_at = engine->sampled_at = engine->pass_ended_at = engine->kernel->now(engine->kernel);
    plausibility_begin(engine);
}

static void settle(Engine *engine)
{
    if (!engine->paused && !read_groups(engine))
        close_dead_groups(engine);
    tallies_post(engine->active);
}

static int compare_groups(const void *a, const void *b)
{
    return counter_group_compare(*(CounterGroup *const *)a, *(CounterGroup *const *)b);
}

/* The groups in the order of counter_group_compare(); NULL if memory ran out. */
static CounterGroup **sort_groups(const CounterGroups *groups)
{
    CounterGroup **sorted = calloc(groups->n + 1, sizeof(CounterGroup *));

    for (size_t i = 0; sorted && i < groups->n; i++)
        sorted[i] = &groups->items[i];
    if (sorted)
        qsort(sorted, groups->n, sizeof(CounterGroup *), compare_groups);
    return sorted;
}

static int find_predecessors(ActivePlan *active, const CounterGroups *earlier)
{
    CLEANUP(freep) CounterGroup **old = sort_groups(earlier), **new = sort_groups(&active->groups);

    if (!old || !new)
        return -ENOMEM;
    for (size_t i = 0, j = 0; i < active->groups.n && j < earlier->n;) {
        int order = old[j]->open ? counter_group_compare(new[i], old[j]) : 1;

        if (order == 0)
            new[i]->predecessor = old[j];
        i += order <= 0;
        j += order >= 0;
    }
    return 0;
}

/* False if descriptors have run out, so that the old groups have to make way. Other failures show later. */
static bool open_ahead(Engine *engine, ActivePlan *active)
{
    FOR_EACH(group, active->groups) {
        if (group->predecessor || !group->may_overlap)
            continue;
        counter_group_open(group, engine->kernel);
        engine->statistics.opens += group->open;
        counter_group_enable(group, engine->kernel, true);
        engine->statistics.descriptor_changes += group->open;
        if (group->error == -EMFILE)
            return false;
    }
    return true;
}

static void take_over_groups(ActivePlan *active, bool with_window)
{
    FOR_EACH(group, active->groups) {
        if (group->predecessor && !group->predecessor->open) /* it has just been found dead */
            group->predecessor = NULL;
        if (!group->predecessor)
            continue;
        counter_group_take_over(group, group->predecessor);
        if (with_window)
            memcpy(group->buckets, group->predecessor->buckets,
                   active->window.n_buckets * counter_group_counts_size(group));
    }
}

/*
 * Counts can be summed over CPUs only if they cover the same time. A group may go on at some sites and be
 * new at others. The new ones start with an empty window of the same length, so their coverage starts at 0.
 */
static void align_sites(const ActivePlan *active, CounterGroup *sites, size_t n, uint64_t now)
{
    const CounterGroup *oldest = NULL;

    for (const CounterGroup *group = sites; group < sites + n; group++)
        if (group->predecessor && (!oldest || group->read_at < oldest->read_at))
            oldest = group;
    for (CounterGroup *group = sites; oldest && group < sites + n; group++) {
        for (size_t bucket = 0; !group->predecessor && bucket < active->window.n_buckets; bucket++)
            counter_group_counts(group, bucket)->enabled = counter_group_counts(oldest, bucket)->enabled;

        /* After a restart, the oldest's next reading reaches back to the last one that was saved. */
        uint64_t since = group->predecessor ? group->read_at : now;
        counter_group_counts(group, active->window.newest)->enabled += (double)(since - oldest->read_at);
    }
}

int engine_apply(Engine *engine, const Plan *plan, const MeterOptions *options, bool keeps_series)
{
    ActivePlan *old = engine->active, *active;
    const CounterGroups *earlier = old ? &old->groups : &engine->inherited;
    bool same_window =
        old && old->options.interval == options->interval && old->options.window == options->window;

    keeps_series = keeps_series && old;
    int r = active_plan_new(&active, plan, options, &engine->ledger, keeps_series);
    if (r < 0)
        return r;
    if (!engine->paused && find_predecessors(active, earlier) < 0) {
        active_plan_free(active);
        return -ENOMEM;
    }

    engine_retire(engine);
    bool overlaps = old && engine->overlaps && !engine->paused && open_ahead(engine, active);
    if (old)
        settle(engine);
    if (same_window)
        active->window = old->window;
    take_over_groups(active, same_window);
    for (size_t i = 0; i < plan->groups.n; i++)
        align_sites(active, active->sites[i], plan->banks.items[plan->groups.items[i].bank].sites.n,
                    old ? engine->sampled_at : engine->kernel->now(engine->kernel));

    engine->active = active;
    if (overlaps)
        take_baselines(engine);
    bpf_reader_empty(&engine->reader, earlier);
    engine->bpf_reader_is_filled = false;
    engine->bpf_result = 0;
    stop_groups(engine, earlier, overlaps);
    arena_done(&engine->inherited_memory);
    engine->inherited = (CounterGroups){ 0 };
    engine->retiring = old;
    if (!overlaps)
        engine_retire(engine);

    active_plan_begin(active, &engine->ledger, keeps_series);
    begin_counting(engine);
    return 0;
}

const Plan *engine_plan(const Engine *engine)
{
    return engine->active->plan;
}

void engine_reset(Engine *engine)
{
    tallies_post(engine->active);
    ledger_zero(&engine->ledger);
    clear_windows(engine);
    FOR_EACH(group, engine->active->groups)
        group->has_baseline = false;
    begin_counting(engine);
}

void engine_set_paused(Engine *engine, bool paused)
{
    if (paused == engine->paused)
        return;
    if (paused && engine->active) {
        settle(engine);
        empty_bpf_reader(engine);
        stop_groups(engine, &engine->active->groups, false);
        clear_windows(engine);
    }
    engine->paused = paused;
    if (!paused && engine->active)
        begin_counting(engine);
}

bool engine_is_paused(const Engine *engine)
{
    return engine->paused;
}

void engine_set_tail_call(const Engine *engine, int program)
{
    bpf_reader_set_tail_call(&engine->reader, program);
}

const EngineStatistics *engine_statistics(const Engine *engine)
{
    return &engine->statistics;
}

const CounterGroup *engine_sites(const Engine *engine, size_t group)
{
    return engine->active->sites[group];
}

const CounterGroup *engine_find_starved(const Engine *engine, uint64_t patience, ProbeSite *where)
{
    const Plan *plan = engine->active->plan;

    for (size_t i = 0; i < plan->groups.n; i++) {
        const Bank *bank = &plan->banks.items[plan->groups.items[i].bank];

        for (size_t site = 0; bank->kind != PMU_FREE && site < bank->sites.n; site++) {
            const CounterGroup *group = &engine->active->sites[i][site];
            if (group->n < 2 || group->starvation.time < patience)
                continue;
            *where = bank->probe_site;
            where->cpu = group->cpu;
            return group;
        }
    }
    return NULL;
}

static int source_start(Source *source, const SourceSetup *setup)
{
    Engine *engine = (Engine *)source;

    assert(setup->plan == engine_plan(engine));
    engine_set_paused(engine, setup->paused);
    return is_shortage(engine->bpf_result) ? engine->bpf_result : 0;
}

static void source_read(Source *source)
{
    engine_sample((Engine *)source);
}

static int source_report(Source *source, Frame *frame)
{
    return engine_report((Engine *)source, frame);
}

static void source_reset(Source *source)
{
    engine_reset((Engine *)source);
}

static void source_free(Source *source)
{
    engine_free((Engine *)source);
}

Engine *engine_new(Kernel *kernel)
{
    static const SourceKind kind = {
        .name = "cpus",
        .topic = "reader",
        .start = source_start,
        .read = source_read,
        .report = source_report,
        .reset = source_reset,
        .free = source_free,
        .save = engine_save,
        .restore = engine_restore,
    };
    Engine *engine = calloc(1, sizeof(*engine));

    if (engine) {
        engine->source.kind = &kind;
        engine->kernel = kernel;
        memcpy(engine->random, &(uint64_t){ kernel->now(kernel) }, sizeof(engine->random));
    }
    return engine;
}

Source *engine_source(Engine *engine)
{
    return (Source *)engine;
}
