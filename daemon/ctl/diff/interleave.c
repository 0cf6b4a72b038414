/*
 * diff --run. The two commands take turns, so that drift hits both alike. Events that do not fit on the
 * counters together are spread over several passes of each command, and those count as one run.
 */
#include "daemon/common/log.h"
#include "daemon/ctl/diff/diff.h"
#include "daemon/ctl/stat/run.h"

enum { USUAL_RUNS = 10, USUAL_WARMUPS = 1 };

typedef struct Portion {
    Strings metrics, events;
    Plan *plan;
} Portion;

typedef struct Side {
    const char *command;
    FILE *lines;
    char *text;
    size_t length;
    bool is_implausible; /* in any pass of the present run */
} Side;

typedef struct Contest {
    Arena arena;
    Request request;
    Runner runner;
    Plan *whole;
    ARRAY(Portion) passes;
    Side sides[2];
    size_t n_done, n_to_do;
} Contest;

static void contest_done(Contest *contest)
{
    for (size_t i = 0; i < ELEMENTS(contest->sides); i++) {
        if (contest->sides[i].lines)
            fclose(contest->sides[i].lines);
        free(contest->sides[i].text);
    }
    runner_done(&contest->runner);
    FOR_EACH(pass, contest->passes)
        plan_unref(pass->plan);
    plan_unref(contest->whole);
    arena_done(&contest->arena);
}

static bool multiplexes(const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        if (group->expected_coverage < 0.999)
            return true;
    return false;
}

/* Returns 1 if the pass has taken it. An empty one takes anything. */
static int offer(Contest *contest, Portion *pass, bool is_metric, const char *name)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    Settings settings = *contest->request.settings;
    Strings *list = is_metric ? &pass->metrics : &pass->events;

    if (array_push(&contest->arena, list, name) < 0)
        return -ENOMEM;
    settings.metrics = pass->metrics;
    settings.events = pass->events;
    settings.only_named = true;
    int r = counting_plan(&contest->runner.counting, &settings, &plan, contest->runner.error);
    if (r < 0 || (pass->plan && multiplexes(plan))) {
        list->n--;
        return r;
    }
    SWAP(pass->plan, plan);
    return 1;
}

static int place(Contest *contest, bool is_metric, const char *name)
{
    int r = 0;

    for (size_t i = 0; r == 0; i++) {
        if (i == contest->passes.n && array_push(&contest->arena, &contest->passes, (Portion){ 0 }) < 0)
            return -ENOMEM;
        r = offer(contest, &contest->passes.items[i], is_metric, name);
    }
    return MIN(r, 0);
}

static int plan_passes(Contest *contest)
{
    int r = 0;

    if (!multiplexes(contest->whole))
        return array_push(&contest->arena, &contest->passes,
                          (Portion){ .plan = (Plan *)plan_ref(contest->whole) });
    FOR_EACH_METRIC_NAME(metric, contest->whole)
        r = r ?: place(contest, true, metric->name);
    FOR_EACH(event, contest->request.settings->events)
        r = r ?: place(contest, false, *event);
    if (r == 0 && contest->passes.n > 1)
        log_info("the events do not fit on the counters together, so each run takes %zu passes",
                 contest->passes.n);
    return r;
}

/* May return an exit status. */
static int run_pass(Contest *contest, const Side *side, const Plan *plan, Figures *figures)
{
    Runner *runner = &contest->runner;

    show_progress(contest->n_done++, contest->n_to_do);
    int r = runner_run(runner, plan, (char *[]){ "sh", "-c", (char *)side->command, NULL }, figures);
    show_progress(0, 0);
    if (r < 0 || (!run_has_failed(runner) && !runner->was_interrupted))
        return r;
    if (!runner->has_failed && !runner->was_interrupted)
        log_error("'%s' has ended with status %d, so nothing is compared", side->command, runner->status);
    return runner->status ?: EXIT_FAILURE;
}

/* Every other round begins with B. */
static int run_round(Contest *contest, size_t round)
{
    int r = 0;

    contest->sides[0].is_implausible = contest->sides[1].is_implausible = false;
    for (size_t i = 0; r == 0 && i < 2 * contest->passes.n; i++) {
        CLEANUP(figures_done) Figures figures = { .run = round + 1 };
        Side *side = &contest->sides[(i + round) % 2];

        r = run_pass(contest, side, contest->passes.items[i / 2].plan, &figures)
                ?: figures_print_json(&figures, side->lines);
        side->is_implausible |= figures.is_implausible;
        figures.is_implausible = side->is_implausible;
        if (r == 0 && i / 2 == contest->passes.n - 1)
            r = figures_print_json_run(&figures, contest->whole, side->command, 0, side->lines);
    }
    return r;
}

static int run_rounds(Contest *contest, size_t n_warmups, size_t n_rounds)
{
    int r = 0;

    contest->n_to_do = 2 * (n_warmups + n_rounds * contest->passes.n);
    for (size_t i = 0; r == 0 && i < 2 * n_warmups; i++) {
        CLEANUP(figures_done) Figures discarded = { 0 };

        r = run_pass(contest, &contest->sides[i % 2], contest->passes.items->plan, &discarded);
    }
    for (size_t round = 0; r == 0 && round < n_rounds; round++)
        r = run_round(contest, round);
    return r;
}

int diff_run_commands(Diff *diff, Invocation *invocation)
{
    CLEANUP(contest_done) Contest contest = { 0 };
    const StatFlags *flags = &invocation->stat;
    Request *request = &contest.request;

    for (size_t i = 0; i < ELEMENTS(contest.sides); i++) {
        Side *side = &contest.sides[i];

        side->command = flags->runs.items[i];
        side->lines = open_memstream(&side->text, &side->length);
        if (!side->lines)
            return -ENOMEM;
    }
    contest.runner = (Runner){ request, invocation->error, .is_quiet = true };
    int r = request_parse(request, invocation, true);
    if (r == 0 && request->interval > 0)
        return error_set(invocation->error, -EINVAL, "diff compares whole runs, and takes no -I");
    if (r == 0 && !settings_given_by_flag(request->settings, "scopes"))
        request->scopes = SCOPE_BIT(SCOPE_SYSTEM);
    r = r ?: runner_prepare(&contest.runner, &contest.whole) ?: plan_passes(&contest)
          ?: run_rounds(&contest, flags->warmup ? request->warmup : USUAL_WARMUPS, flags->repeat ? request->repeat : USUAL_RUNS);

    diff->a.name = "A";
    diff->b.name = "B";
    for (size_t i = 0; r == 0 && i < ELEMENTS(contest.sides); i++)
        r = fflush(contest.sides[i].lines) != 0
                ? -ENOMEM
                : recording_parse(i == 0 ? &diff->a : &diff->b, contest.sides[i].text, invocation->error);
    return r;
}
