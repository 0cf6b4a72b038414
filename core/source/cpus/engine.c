/* Opens the active plan's groups, reads them, and replaces those that fail. */
#include "core/base/log.h"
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

    /* The program costs about as much as one read(). With cgroups, it saves their interrupt too. */
    size_t least_groups = choice->requires_bpf || plan_cgroups_use_bpf(active->plan) ? 1 : 2;

    if (!choice->may_use_bpf || !engine->kernel->is_linux) {
        bpf_reader_done(&engine->reader);
    } else if (!engine->bpf_reader_is_filled && engine->bpf_result == 0) {
        engine->bpf_result =
            bpf_reader_fill(&engine->reader, &active->groups, least_groups, &engine->bpf_refusal);
        if (engine->bpf_result < 0)
            log_debug("counters are read with read(), because %s", engine->bpf_refusal.message);
        bpf_reader_set_tail_call(&engine->reader, engine->tail_call);
    }
    engine->bpf_reader_is_filled = true;

    if (choice->requires_bpf && engine->bpf_result < 0)
        error_format(&note, READER_FAULT "%s", engine->bpf_refusal.message);
    source_set_note(&engine->source, note.message, note.message[0] != '\0');
}

void engine_open_group(Engine *engine, CounterGroup *group)
{
    int last_error = group->error;

    counter_group_open(group, engine->kernel);
    if (counter_group_is_open(group)) {
        engine->statistics.opens += group->stage == BASE_STAGE;
        engine->statistics.descriptor_changes++;
    } else if (group->error != last_error) {
        log_debug("a group of %zu does not open on CPU %d, and is tried again after each sample: %s",
                  group->n, group->cpu, strerror(-group->error));
    }
}

/* systemd may hold the descriptors too, so closing alone would not free the counters. */
void engine_stop_group(Engine *engine, CounterGroup *group)
{
    if (!counter_group_is_open(group))
        return;
    counter_group_enable(group, engine->kernel, false);
    counter_group_close(group, engine->kernel);
    engine->statistics.descriptor_changes++;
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

void engine_take_baselines(Engine *engine)
{
    Pass pass = begin_pass(engine);

    FOR_EACH(group, engine->active->groups)
        if (!group->has_baseline)
            counter_group_read(group, &pass);
}

/* Opens whatever is not open. Counting starts from a baseline, taken once all groups are enabled. */
static void start_groups(Engine *engine)
{
    FOR_EACH(group, engine->active->groups) {
        if (counter_group_is_open(group) || !engine->active->awake[group->stage])
            continue;
        engine_open_group(engine, group);
        if (!counter_group_is_open(group)) {
            engine->statistics.open_errors++;
            engine->statistics.last_open_error = group->error;
            engine->statistics.last_open_error_cpu = group->cpu;
        } else if (engine->bpf_reader_is_filled) {
            empty_bpf_reader(engine);
        }
    }
    turns_apply(engine);
    engine_take_baselines(engine);
    fill_bpf_reader(engine);
}

void engine_open_awake_stages(Engine *engine)
{
    FOR_EACH(group, engine->active->groups) {
        if (engine->active->awake[group->stage])
            continue;
        if (counter_group_is_open(group) && engine->bpf_reader_is_filled)
            empty_bpf_reader(engine);
        engine_stop_group(engine, group);
        group->error = 0;
    }
    if (!engine->paused)
        start_groups(engine);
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
    for (size_t stage = 0; active->plan->drills_down && stage < STAGE_BELOW(active->plan->metrics.n); stage++)
        if (active->awake[stage])
            active->measured_for[stage] += elapsed;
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

        counter_group_read(group, &pass);
        if (!active->awake[group->stage])
            continue;
        if (group->state == GROUP_CLOSED)
            engine->statistics.failing_groups++;
        else if (group->health == GROUP_UNREADABLE)
            engine->statistics.read_errors++;
        if (group->state == GROUP_CLOSED || group->health == GROUP_DEAD || counter_group_is_stalled(group))
            healthy = false;
    }
    plausibility_sample(engine, pass.now);
    shares_weigh(engine);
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

            if (starvation->samples >= SAMPLES_TO_STARVE && starvation->time >= patience)
                n++;
        }
    }
    return n;
}

/* Due right after read_groups(). */
static void close_dead_groups(Engine *engine)
{
    CpuSet affected = { 0 };

    FOR_EACH(group, engine->active->groups)
        if (group->health == GROUP_DEAD)
            cpu_set_add(&affected, group->cpu);
    if (cpu_set_count(&affected) == 0)
        return;

    empty_bpf_reader(engine);
    FOR_EACH(group, engine->active->groups) {
        /* A group that has had to wait for its turn cannot tell that it has died with the others. */
        bool has_waited = group->turn != GROUP_HAS_TURN || group->delta_has_wait;
        bool is_in_use = engine->active->awake[group->stage] || counter_group_is_open(group);

        if (is_in_use &&
            (group->health == GROUP_DEAD || (has_waited && cpu_set_has(&affected, group->cpu)))) {
            log_debug("closing a group of %zu on CPU %d, where counters have died", group->n, group->cpu);
            engine_stop_group(engine, group);
            engine->statistics.reopens++;
        }
    }
}

void engine_sample(Engine *engine)
{
    assert(engine->active);
    if (engine->paused)
        return;
    if (!read_groups(engine)) {
        close_dead_groups(engine);
        start_groups(engine);
    }
    engine->statistics.starved_groups = count_starved_groups(engine->active);
    turns_end_round(engine->active);
    engine->pass_ended_at = engine->kernel->now(engine->kernel);
    engine->statistics.samples++;
}

static void clear_windows(Engine *engine)
{
    ActivePlan *active = engine->active;

    engine->statistics.failing_groups = engine->statistics.starved_groups = 0;
    active->window = window_make(active->options.window, active->options.interval);
    memset(active->measured_for, 0, STAGE_BELOW(active->plan->metrics.n) * sizeof(*active->measured_for));
    FOR_EACH(group, active->groups)
        memset(group->buckets, 0, (SUMMARY_INDEX(active) + 1) * counter_group_counts_size(group));
}

void engine_begin_counting(Engine *engine)
{
    if (!engine->paused)
        start_groups(engine);
    engine->started_at = engine->sampled_at = engine->pass_ended_at = engine->kernel->now(engine->kernel);
    plausibility_begin(engine);
}

void engine_take_last_counts(Engine *engine)
{
    if (!engine->paused && !read_groups(engine))
        close_dead_groups(engine);
    tallies_post(engine->active);
}

const Plan *engine_plan(const Engine *engine)
{
    assert(engine->active);
    return engine->active->plan;
}

void engine_reset(Engine *engine)
{
    tallies_post(engine->active);
    ledger_zero(&engine->ledger);
    clear_windows(engine);
    FOR_EACH(group, engine->active->groups)
        group->has_baseline = false;
    engine_begin_counting(engine);
}

void engine_set_paused(Engine *engine, bool paused)
{
    if (paused == engine->paused)
        return;
    if (paused && engine->active) {
        engine_take_last_counts(engine);
        empty_bpf_reader(engine);
        FOR_EACH(group, engine->active->groups)
            engine_stop_group(engine, group);
        clear_windows(engine);
    }
    engine->paused = paused;
    if (!paused && engine->active)
        engine_begin_counting(engine);
}

bool engine_is_paused(const Engine *engine)
{
    return engine->paused;
}

void engine_set_tail_call(Engine *engine, int program)
{
    engine->tail_call = program;
    bpf_reader_set_tail_call(&engine->reader, program);
}

const EngineStatistics *engine_statistics(const Engine *engine)
{
    return &engine->statistics;
}

const CounterGroup *engine_sites(const Engine *engine, size_t group)
{
    assert(group < engine_plan(engine)->groups.n);
    return engine->active->sites[group];
}

const CounterGroup *engine_find_starved(const Engine *engine, uint64_t patience, ProbeSite *where)
{
    const Plan *plan = engine->active->plan;

    for (size_t i = 0; i < plan->groups.n; i++) {
        const Bank *bank = active_plan_bank(engine->active, i);

        for (size_t site = 0; bank->kind != PMU_FREE && site < bank->sites.n; site++) {
            const CounterGroup *group = &engine->active->sites[i][site];
            if (group->n - group->n_references < 2 || group->starvation.time < patience)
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
        engine->tail_call = -1;
        memcpy(engine->random, &(uint64_t){ kernel->now(kernel) }, sizeof(engine->random));
    }
    return engine;
}

Source *engine_source(Engine *engine)
{
    return (Source *)engine;
}
