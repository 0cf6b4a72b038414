/*
 * diff --run. The two commands take turns, so that drift hits both alike. Events that do not fit on the
 * counters together are split into event sets. Each command then runs once for each set, and those passes
 * count as one run.
 */
#include "daemon/common/log.h"
#include "daemon/ctl/diff/diff.h"
#include "daemon/ctl/stat/run.h"

enum { USUAL_RUNS = 10, USUAL_WARMUPS = 1, N_VARIANTS = 2 };

/* Metrics and events that fit on the counters together. */
typedef struct EventSet {
    Strings metrics, events;
    Plan *plan;
} EventSet;

/* A or B: a command, and its runs as 'stat --json' would have written them. */
typedef struct Variant {
    const char *command;
    FILE *lines;
    char *text;
    size_t length;
    bool is_implausible; /* in any pass of the present run */
} Variant;

typedef struct Benchmark {
    Arena arena;
    Request request;
    Runner runner;
    Plan *whole; /* for all events at once */
    ARRAY(EventSet) sets;
    Variant variants[N_VARIANTS];
    size_t n_passes_done, n_passes;
} Benchmark;

static void benchmark_done(Benchmark *benchmark)
{
    for (size_t i = 0; i < N_VARIANTS; i++) {
        if (benchmark->variants[i].lines)
            fclose(benchmark->variants[i].lines);
        free(benchmark->variants[i].text);
    }
    runner_done(&benchmark->runner);
    FOR_EACH(set, benchmark->sets)
        plan_unref(set->plan);
    plan_unref(benchmark->whole);
    arena_done(&benchmark->arena);
}

static bool multiplexes(const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        if (group->expected_coverage < 0.999)
            return true;
    return false;
}

/* Returns 1 if the set has taken it. An empty one takes anything. */
static int offer_to_set(Benchmark *benchmark, EventSet *set, bool is_metric, const char *name)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    Settings settings = *benchmark->request.settings;
    Strings *list = is_metric ? &set->metrics : &set->events;

    if (array_push(&benchmark->arena, list, name) < 0)
        return -ENOMEM;
    settings.metrics = set->metrics;
    settings.events = set->events;
    settings.only_named = true;
    int r = counting_plan(&benchmark->runner.counting, &settings, &plan, benchmark->runner.error);
    if (r < 0)
        return r;

    if (set->plan && multiplexes(plan)) {
        list->n--;
        return 0;
    }
    SWAP(set->plan, plan);
    return 1;
}

/* To the first one that has room for it. */
static int add_to_some_set(Benchmark *benchmark, bool is_metric, const char *name)
{
    for (size_t i = 0;; i++) {
        if (i == benchmark->sets.n && array_push(&benchmark->arena, &benchmark->sets, (EventSet){ 0 }) < 0)
            return -ENOMEM;

        int r = offer_to_set(benchmark, &benchmark->sets.items[i], is_metric, name);
        if (r < 0)
            return r;
        if (r > 0)
            return 0;
    }
}

static int make_event_sets(Benchmark *benchmark)
{
    if (!multiplexes(benchmark->whole)) {
        if (array_push(&benchmark->arena, &benchmark->sets, (EventSet){ .plan = benchmark->whole }) < 0)
            return -ENOMEM;
        plan_ref(benchmark->whole);
        return 0;
    }

    FOR_EACH_METRIC_NAME(metric, benchmark->whole) {
        int r = add_to_some_set(benchmark, true, metric->name);
        if (r < 0)
            return r;
    }
    FOR_EACH(event, benchmark->request.settings->events) {
        int r = add_to_some_set(benchmark, false, *event);
        if (r < 0)
            return r;
    }
    if (benchmark->sets.n > 1)
        log_info("the events do not fit on the counters together, so each run takes %zu passes",
                 benchmark->sets.n);
    return 0;
}

/* May return an exit status, as may all that call it. */
static int run_pass(Benchmark *benchmark, const Variant *variant, const EventSet *set, Figures *figures)
{
    Runner *runner = &benchmark->runner;

    show_progress(benchmark->n_passes_done++, benchmark->n_passes);
    int r = runner_run(runner, set->plan, (char *[]){ "sh", "-c", (char *)variant->command, NULL }, figures);
    show_progress(0, 0);
    if (r < 0)
        return r;
    if (!run_has_failed(runner) && !runner->was_interrupted)
        return 0;

    if (!runner->has_failed && !runner->was_interrupted)
        log_error("'%s' has ended with status %d, so nothing is compared", variant->command, runner->status);
    return runner->status != 0 ? runner->status : EXIT_FAILURE;
}

static int record_pass(Benchmark *benchmark, Variant *variant, const EventSet *set, size_t run)
{
    CLEANUP(figures_done) Figures figures = { .run = run };

    int r = run_pass(benchmark, variant, set, &figures);
    if (r != 0)
        return r;
    r = figures_print_json(&figures, variant->lines);
    if (r < 0)
        return r;
    if (figures.is_implausible)
        variant->is_implausible = true;

    /* The last set ends the run. */
    if (set != &benchmark->sets.items[benchmark->sets.n - 1])
        return 0;
    figures.is_implausible = variant->is_implausible;
    variant->is_implausible = false;
    return figures_print_json_run(&figures, benchmark->whole, variant->command, 0, variant->lines);
}

/* One run of each variant. Every other round begins with B. */
static int run_round(Benchmark *benchmark, size_t round)
{
    FOR_EACH(set, benchmark->sets)
        for (size_t i = 0; i < N_VARIANTS; i++) {
            int r = record_pass(benchmark, &benchmark->variants[(round + i) % N_VARIANTS], set, round + 1);
            if (r != 0)
                return r;
        }
    return 0;
}

static int run_rounds(Benchmark *benchmark, size_t n_warmups, size_t n_rounds)
{
    benchmark->n_passes = N_VARIANTS * (n_warmups + n_rounds * benchmark->sets.n);

    for (size_t i = 0; i < N_VARIANTS * n_warmups; i++) {
        CLEANUP(figures_done) Figures discarded = { 0 };

        int r = run_pass(benchmark, &benchmark->variants[i % N_VARIANTS], benchmark->sets.items, &discarded);
        if (r != 0)
            return r;
    }
    for (size_t round = 0; round < n_rounds; round++) {
        int r = run_round(benchmark, round);
        if (r != 0)
            return r;
    }
    return 0;
}

static int prepare(Benchmark *benchmark, Invocation *invocation)
{
    const Strings *commands = invocation_flag_values(invocation, "run");
    Request *request = &benchmark->request;

    assert(commands->n == N_VARIANTS);
    for (size_t i = 0; i < N_VARIANTS; i++) {
        Variant *variant = &benchmark->variants[i];

        variant->command = commands->items[i];
        variant->lines = open_memstream(&variant->text, &variant->length);
        if (!variant->lines)
            return -ENOMEM;
    }

    int r = request_parse(request, invocation, true);
    if (r < 0)
        return r;
    if (request->interval > 0)
        return error_set(invocation->error, -EINVAL, "diff compares whole runs, and takes no -I");
    if (!settings_given_by_flag(request->settings, "scopes"))
        request->scopes = SCOPE_BIT(SCOPE_SYSTEM);

    benchmark->runner = (Runner){ .request = request, .error = invocation->error, .is_quiet = true };
    r = runner_prepare(&benchmark->runner, &benchmark->whole);
    if (r < 0)
        return r;
    return make_event_sets(benchmark);
}

static int take_recording(Recording *recording, const char *name, Variant *variant, Error *error)
{
    if (fflush(variant->lines) != 0)
        return -ENOMEM;
    recording->name = name;
    return recording_parse(recording, variant->text, error);
}

int diff_run_commands(Diff *diff, Invocation *invocation)
{
    CLEANUP(benchmark_done) Benchmark benchmark = { 0 };

    int r = prepare(&benchmark, invocation);
    if (r < 0)
        return r;

    size_t n_warmups = invocation_flag(invocation, "warmup") ? benchmark.request.warmup : USUAL_WARMUPS;
    size_t n_rounds = invocation_flag(invocation, "repeat") ? benchmark.request.repeat : USUAL_RUNS;
    r = run_rounds(&benchmark, n_warmups, n_rounds);
    if (r != 0)
        return r;

    r = take_recording(&diff->a, "A", &benchmark.variants[0], invocation->error);
    if (r < 0)
        return r;
    return take_recording(&diff->b, "B", &benchmark.variants[1], invocation->error);
}
