/* perfstatctl diff: whether two sets of runs really differ, and whether that fails a check. */
#include "daemon/ctl/diff/diff.h"

#include <math.h>
#include <stdio.h>

#include "daemon/common/log.h"

static void diff_done(Diff *diff)
{
    recording_done(&diff->a);
    recording_done(&diff->b);
    arena_done(&diff->arena);
}

static void warn_of_recording(const Recording *recording, const Recording *other)
{
    Error lone = { "" };

    if (recording->is_mixed)
        log_warning("%s has runs of different commands or hosts", recording->name);
    if (recording->n_failed > 0)
        log_warning("in %s, the command has failed in %zu of %zu runs, which are left out", recording->name,
                    recording->n_failed, recording->n_runs);
    FOR_EACH(quantity, recording->quantities)
        if (!map_get(&other->by_key, (*quantity)->key))
            error_append(&lone, "%s%s", *lone.message ? ", " : "", (*quantity)->name);
    if (*lone.message)
        log_warning("only %s has %s", recording->name, lone.message);
}

static int read_recordings(Diff *diff, const Invocation *invocation)
{
    int r = recording_read(&diff->a, invocation->arguments[0], invocation->error);
    if (r < 0)
        return r;
    r = recording_read(&diff->b, invocation->arguments[1], invocation->error);
    if (r < 0)
        return r;

    if (!text_equal(diff->a.host, diff->b.host))
        log_warning("the hosts differ: %s, and %s", diff->a.host, diff->b.host);
    if (!text_equal(diff->a.command, diff->b.command))
        log_warning("the commands differ: %s, and %s", diff->a.command, diff->b.command);
    return 0;
}

static const char *make_title(Diff *diff, const Quantity *quantity)
{
    bool needs_pmu =
        text_after(quantity->pmu, "cpu_") || (text_equal(quantity->kind, "metric") && *quantity->pmu);

    return arena_printf(&diff->arena, "%s%s%s%s%s", quantity->name, needs_pmu ? " on " : "",
                        needs_pmu ? quantity->pmu : "", *quantity->where ? ", " : "", quantity->where);
}

/* A rise from 0 has no size, and is as a rule a few stray events. */
static double size_of(const Comparison *comparison)
{
    return isfinite(comparison->change) ? fabs(comparison->change) : 0;
}

static int compare_rows(const void *a, const void *b)
{
    const Comparison *first = ((const DiffRow *)a)->comparison, *second = ((const DiffRow *)b)->comparison;

    if (first->is_significant != second->is_significant)
        return first->is_significant ? -1 : 1;
    if (first->is_significant && size_of(first) != size_of(second))
        return size_of(first) > size_of(second) ? -1 : 1;
    return (first > second) - (first < second);
}

static int compare(Diff *diff, Error *error)
{
    Comparison *comparisons = arena_new(&diff->arena, Comparison, diff->a.quantities.n);

    if (!comparisons)
        return -ENOMEM;
    FOR_EACH(quantity, diff->a.quantities) {
        const Quantity *other = map_get(&diff->b.by_key, (*quantity)->key);
        DiffRow row = { *quantity, &comparisons[diff->rows.n], make_title(diff, *quantity) };

        if (!other)
            continue;
        comparisons[diff->rows.n] = (Comparison){ .a = (*quantity)->values.items,
                                                  .b = other->values.items,
                                                  .bounds = gate_bounds_of(diff, *quantity) };
        if (!row.title || array_push(&diff->arena, &diff->rows, row) < 0)
            return -ENOMEM;
    }
    if (diff->rows.n == 0)
        return error_set(error, -EINVAL, "the two have no event or metric in common");

    int r = compare_runs(comparisons, diff->rows.n, diff->a.n_runs, diff->b.n_runs);
    if (r == 0)
        qsort(diff->rows.items, diff->rows.n, sizeof(DiffRow), compare_rows);
    return r;
}

/* May return the exit status of a command of --run. */
static int compare_and_print(Diff *diff, Invocation *invocation)
{
    int r = invocation_flag(invocation, "run") ? diff_run_commands(diff, invocation)
                                               : read_recordings(diff, invocation);
    if (r != 0)
        return r;
    warn_of_recording(&diff->a, &diff->b);
    warn_of_recording(&diff->b, &diff->a);

    r = compare(diff, invocation->error);
    if (r < 0)
        return r;
    r = gate_judge(diff);
    if (r < 0)
        return r;
    if (invocation->json)
        r = diff_print_json(diff);
    else
        r = diff_print_text(diff, invocation_flag(invocation, "markdown") != NULL);
    if (r < 0)
        return r;
    return fflush(stdout) != 0 ? negative_errno() : 0;
}

int command_diff(Invocation *invocation)
{
    CLEANUP(diff_done) Diff diff = { 0 };
    const Strings *bounds = invocation_flag_values(invocation, "fail-above");
    size_t n_commands = invocation_flag_values(invocation, "run")->n;

    if (invocation->n_arguments + n_commands != 2 || n_commands == 1)
        return error_set(invocation->error, -EINVAL, "diff takes two files, or --run twice");
    if (invocation->json && invocation_flag(invocation, "markdown"))
        return error_set(invocation->error, -EINVAL, "choose one of --json and --markdown");

    int r = gate_parse(&diff, bounds, invocation->error);
    if (r == 0)
        r = compare_and_print(&diff, invocation);
    if (bounds->n == 0)
        return r;
    if (r == 0)
        return gate_exit_status(&diff);

    /* Most failures have the status 1, which a check keeps for a regression. */
    log_exit_status(r, invocation->error);
    return EXIT_UNDECIDED;
}
