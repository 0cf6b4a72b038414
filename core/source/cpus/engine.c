#include "core/source/cpus/run.h"

Engine *engine_new(Kernel *kernel)
{
    Engine *engine = calloc(1, sizeof(*engine));
    if (engine)
        engine->kernel = kernel;
    return engine;
}

static void empty_bpf_reader(Engine *engine)
{
    if (engine->run)
        bpf_reader_empty(&engine->collector, &engine->run->groups);
    engine->bpf_reader_is_filled = false;
}

/* One run of the program costs about as much as one read(). With cgroups, it saves their interrupt too. */
static void fill_bpf_reader(Engine *engine)
{
    const Run *run = engine->run;
    Reader reader = run->options.reader;
    bool has_rider = run->plan->cgroups && !run->plan->cgroups->without_bpf;

    if (reader == READER_SYSCALL || !engine->kernel->is_linux)
        bpf_reader_done(&engine->collector);
    else if (!engine->bpf_reader_is_filled && !engine->bpf_refusal.message[0])
        bpf_reader_fill(&engine->collector, &run->groups, reader == READER_BPF || has_rider ? 1 : 2,
                        &engine->bpf_refusal);
    engine->bpf_reader_is_filled = true;
}

/* Someone else may hold the descriptors too, so closing alone would not free the counters. */
static void stop_groups(Engine *engine, const CounterGroups *groups)
{
    empty_bpf_reader(engine);
    FOR_EACH(group, *groups) {
        engine->statistics.descriptor_changes += group->open;
        counter_group_enable(group, engine->kernel, false);
        counter_group_close(group, engine->kernel);
    }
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
    bpf_reader_done(&engine->collector);
    if (engine->run)
        release_groups(engine, &engine->run->groups);
    release_groups(engine, &engine->inherited);
    arena_done(&engine->inherited_memory);
    run_free(engine->run);
    ledger_done(&engine->ledger);
    cpu_times_done(&engine->cpu_times);
    free(engine);
}

static Pass begin_pass(Engine *engine)
{
    Pass pass = { .kernel = engine->kernel, .cpu_times = &engine->cpu_times };

    if (engine->run->uses_cpu_times)
        cpu_times_refresh(&engine->cpu_times, "/proc/stat");
    pass.now = engine->kernel->now(engine->kernel);
    pass.slack = engine->pass_ended_at - engine->sampled_at;
    return pass;
}

/* Those whose turn is over make way first, so that the budget holds at every moment. */
static void enable_for_turn(Engine *engine)
{
    const Run *run = engine->run;
    const Plan *plan = run->plan;

    for (int enabling = 0; enabling <= 1; enabling++)
        for (size_t i = 0; i < plan->groups.n; i++) {
            const Bank *bank = &plan->banks.items[plan->groups.items[i].bank];
            if ((plan->groups.items[i].turn == run->turn % bank->n_turns) != enabling)
                continue;
            for (size_t site = 0; site < bank->sites.n; site++)
                counter_group_enable(&run->sites[i][site], engine->kernel, enabling);
        }
}

/* Opens whatever is not open. Counting starts from a baseline, taken once all groups are enabled. */
static void start_groups(Engine *engine)
{
    Run *run = engine->run;

    FOR_EACH(group, run->groups) {
        if (group->open)
            continue;
        counter_group_open(group, engine->kernel);
        engine->statistics.descriptor_changes += group->open;
        if (group->open && engine->bpf_reader_is_filled)
            empty_bpf_reader(engine);
        if (!group->open) {
            engine->statistics.open_errors++;
            engine->statistics.last_open_error = group->error;
            engine->statistics.last_open_error_cpu = group->cpu;
        }
    }
    enable_for_turn(engine);
    fill_bpf_reader(engine);

    Pass pass = begin_pass(engine);
    FOR_EACH(group, run->groups)
        if (!group->has_baseline)
            counter_group_read(group, &pass);
}

/* Returns whether every group is in working order. */
static bool read_groups(Engine *engine)
{
    Run *run = engine->run;
    Pass pass = begin_pass(engine);
    bool new_bucket = window_advance(&run->window, pass.now - engine->sampled_at), healthy = true;

    bpf_reader_run(&engine->collector);
    engine->statistics.failing_groups = 0;
    for (size_t i = 0; i < run->groups.n; i++) {
        CounterGroup *group = run->by_cpu[i];
        GroupHealth health = counter_group_read(group, &pass);
        Row *row = counter_group_row(group, run->window.newest);

        if (new_bucket)
            memset(row, 0, counter_group_row_size(group));
        counter_group_record(group, row, run->options.unscaled);
        if (run->options.keeps_summary)
            counter_group_record(group, counter_group_row(group, SUMMARY_ROW(run)), run->options.unscaled);

        engine->statistics.read_errors += health == GROUP_UNREADABLE && group->open;
        engine->statistics.failing_groups += !group->open || group->starved_for >= run->window.length;
        group->dead = health == GROUP_DEAD;
        healthy &= !group->dead && group->open && (group->enabled || group->takes_turns);
    }
    run_tally(run);
    engine->sampled_at = pass.now;
    engine->generation++;
    return healthy;
}

static void close_dead_groups(Engine *engine)
{
    CpuSet affected = { 0 };

    FOR_EACH(group, engine->run->groups)
        if (group->dead)
            cpu_set_add(&affected, group->cpu);

    if (cpu_set_count(&affected) > 0)
        empty_bpf_reader(engine);

    /* A group that is waiting for its turn cannot tell that it has died with the others. */
    FOR_EACH(group, engine->run->groups)
        if (group->dead || (group->takes_turns && cpu_set_has(&affected, group->cpu))) {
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
    engine->pass_ended_at = engine->kernel->now(engine->kernel);
    engine->statistics.samples++;
}

static void clear_windows(Engine *engine)
{
    Run *run = engine->run;

    engine->statistics.failing_groups = 0;
    run->window = window_make(run->options.window, run->options.interval);
    FOR_EACH(group, run->groups)
        memset(group->rows, 0, (SUMMARY_ROW(run) + 1) * counter_group_row_size(group));
    engine->generation++;
}

static void begin_counting(Engine *engine)
{
    if (!engine->paused)
        start_groups(engine);
    engine->started_at = engine->sampled_at = engine->pass_ended_at = engine->kernel->now(engine->kernel);
    engine->generation++;
}

static void settle(Engine *engine)
{
    if (!engine->paused && !read_groups(engine))
        close_dead_groups(engine);
    run_post_tallies(engine->run);
}

static void take_over_groups(Run *run, const CounterGroups *earlier, bool with_rows)
{
    size_t next = 0;

    FOR_EACH(group, run->groups)
        for (size_t i = 0; i < earlier->n; i++) {
            /* Two plans mostly agree, so the search goes on where the last one ended. */
            CounterGroup *candidate = &earlier->items[(next + i) % earlier->n];
            if (!candidate->open || !counter_group_same(group, candidate))
                continue;
            counter_group_take_over(group, candidate);
            if (with_rows)
                memcpy(group->rows, candidate->rows, run->window.n_buckets * counter_group_row_size(group));
            next += i + 1;
            break;
        }
}

/*
 * Counts can be summed over CPUs only if they cover the same time. So where a group goes on at some sites and
 * is new at others, the new ones begin with the same past, none of which they have observed.
 */
static void align_sites(const Run *run, CounterGroup *sites, size_t n, uint64_t now)
{
    const CounterGroup *elder = NULL;

    for (const CounterGroup *group = sites; group < sites + n; group++)
        if (group->open && (!elder || group->read_at < elder->read_at))
            elder = group;
    for (CounterGroup *group = sites; elder && group < sites + n; group++) {
        for (size_t bucket = 0; !group->open && bucket < run->window.n_buckets; bucket++)
            counter_group_row(group, bucket)->enabled = counter_group_row(elder, bucket)->enabled;

        /* After a restart, the elder's next reading reaches back to the last one that was saved. */
        uint64_t since = group->open ? group->read_at : now;
        counter_group_row(group, run->window.newest)->enabled += (double)(since - elder->read_at);
    }
}

int engine_apply(Engine *engine, Plan *plan, const EngineOptions *options)
{
    Run *old = engine->run, *run;

    int r = run_new(&run, plan, options, &engine->ledger, options->keeps_series ? old : NULL);
    if (r < 0) {
        plan_free(plan);
        return r;
    }

    bool same_window =
        old && old->options.interval == options->interval && old->options.window == options->window;
    const CounterGroups *earlier = old ? &old->groups : &engine->inherited;
    if (old)
        settle(engine);
    if (same_window)
        run->window = old->window;
    if (!engine->paused)
        take_over_groups(run, earlier, same_window);
    for (size_t i = 0; i < plan->groups.n; i++)
        align_sites(run, run->sites[i], plan->banks.items[plan->groups.items[i].bank].sites.n,
                    old ? engine->sampled_at : engine->kernel->now(engine->kernel));
    stop_groups(engine, earlier);

    run_free(old);
    arena_done(&engine->inherited_memory);
    engine->inherited = (CounterGroups){ 0 };
    engine->run = run;
    engine->bpf_refusal.message[0] = '\0';
    begin_counting(engine);
    return 0;
}

const Plan *engine_plan(const Engine *engine)
{
    return engine->run->plan;
}

unsigned engine_turns(const Engine *engine)
{
    return engine->run->n_turns;
}

void engine_next_turn(Engine *engine)
{
    engine->run->turn++;
    enable_for_turn(engine);
}

void engine_reset(Engine *engine)
{
    run_post_tallies(engine->run);
    ledger_zero(&engine->ledger);
    clear_windows(engine);
    FOR_EACH(group, engine->run->groups)
        group->has_baseline = false;
    begin_counting(engine);
}

void engine_set_paused(Engine *engine, bool paused)
{
    if (paused == engine->paused)
        return;
    if (paused && engine->run) {
        settle(engine);
        stop_groups(engine, &engine->run->groups);
        clear_windows(engine);
    }
    engine->paused = paused;
    if (!paused && engine->run)
        begin_counting(engine);
}

bool engine_is_paused(const Engine *engine)
{
    return engine->paused;
}

const Snapshot *engine_snapshot(Engine *engine, ScopeMask scopes)
{
    return engine_snapshot_over(engine, scopes, WHOLE_WINDOW);
}

const Snapshot *engine_snapshot_over(Engine *engine, ScopeMask scopes, uint64_t length)
{
    Run *run = engine->run;
    Snapshot *snapshot = &run->snapshot;
    bool is_current = snapshot->generation == engine->generation && run->snapshot_length == length;

    scopes |= SCOPE_BIT(SCOPE_SYSTEM); /* coverage and availability come from there */
    if (is_current && (scopes & ~snapshot->scopes) == 0)
        return snapshot;

    /* Two clients with different scopes would otherwise have it evaluated again and again. */
    if (is_current)
        scopes |= snapshot->scopes;

    run_post_tallies(run);
    run_sum_window(run, length, &snapshot->duration);
    run->snapshot_length = length;
    snapshot->scopes = scopes;
    snapshot->generation = engine->generation;
    snapshot->sampled_at = engine->sampled_at;
    run_evaluate(run, SUM_ROW(run), engine->paused);
    return snapshot;
}

const Snapshot *engine_summary(Engine *engine, ScopeMask scopes)
{
    Run *run = engine->run;

    run->snapshot.scopes = scopes | SCOPE_BIT(SCOPE_SYSTEM);
    run->snapshot.generation = engine->generation++;
    run->snapshot.duration = engine->sampled_at - engine->started_at;
    run_evaluate(run, SUMMARY_ROW(run), false);
    return &run->snapshot;
}

bool engine_reads_with_bpf(const Engine *engine)
{
    return engine->collector.n_groups > 0;
}

const char *engine_bpf_refusal(const Engine *engine)
{
    return engine->bpf_refusal.message[0] ? engine->bpf_refusal.message : NULL;
}

void engine_set_tail_call(const Engine *engine, int program)
{
    bpf_reader_set_tail_call(&engine->collector, program);
}

const EngineStatistics *engine_statistics(const Engine *engine)
{
    return &engine->statistics;
}

const CounterGroup *engine_sites(const Engine *engine, size_t group)
{
    return engine->run->sites[group];
}

const CounterGroup *engine_find_starved(const Engine *engine, uint64_t patience, ProbeSite *where)
{
    const Plan *plan = engine->run->plan;

    for (size_t i = 0; i < plan->groups.n; i++) {
        const Bank *bank = &plan->banks.items[plan->groups.items[i].bank];

        for (size_t site = 0; bank->kind != PMU_FREE && site < bank->sites.n; site++) {
            const CounterGroup *group = &engine->run->sites[i][site];
            if (group->n < 2 || group->starved_for < patience)
                continue;
            *where = bank->probe_site;
            where->cpu = group->cpu;
            return group;
        }
    }
    return NULL;
}
