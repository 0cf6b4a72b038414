/* --fail-above. A check that cannot be made must not pass, and must not pass for a regression either. */
#include <math.h>

#include "daemon/common/log.h"
#include "daemon/ctl/diff/diff.h"

int gate_parse(Diff *diff, const Strings *texts, Error *error)
{
    FOR_EACH(text, *texts) {
        const char *equals = strrchr(*text, '=');
        char *end = NULL;
        double percent = equals ? strtod(equals + 1, &end) : NAN;

        if (!isfinite(percent) || equals == *text || end == equals + 1 || !text_equal(end, "%"))
            return error_set(
                error, -EINVAL,
                "--fail-above: expected a name and a percentage, such as instructions=2%%, not '%s'", *text);
        Check check = { arena_strndup(&diff->arena, *text, (size_t)(equals - *text)), percent / 100 };
        if (!check.name || array_push(&diff->arena, &diff->checks, check) < 0)
            return -ENOMEM;
    }
    return 0;
}

Bounds gate_bounds_of(const Diff *diff, const char *name)
{
    Bounds bounds = { .upper = INFINITY, .lower = -INFINITY };

    FOR_EACH(check, diff->checks) {
        if (!text_equal_nocase(check->name, name))
            continue;
        if (signbit(check->bound)) {
            bounds.has_lower = true;
            bounds.lower = fmax(bounds.lower, check->bound);
        } else {
            bounds.has_upper = true;
            bounds.upper = fmin(bounds.upper, check->bound);
        }
    }
    return bounds;
}

static int add_objection(Diff *diff, const char *text)
{
    return text ? array_push(&diff->arena, &diff->objections, text) : -ENOMEM;
}

#define OBJECT(diff, ...) add_objection(diff, arena_printf(&(diff)->arena, __VA_ARGS__))

static int judge_row(Diff *diff, const DiffRow *row)
{
    const Comparison *comparison = row->comparison;
    const Bounds *bounds = &comparison->bounds;
    ShortText change = percent_text(comparison->change);

    if (comparison->gate == GATE_REGRESSED) {
        diff->has_regressed = true;
        return OBJECT(diff, "%s has changed significantly (%s), and beyond %g%%", row->title, change.text,
                      100 * (comparison->change > 0 ? bounds->upper : bounds->lower));
    }
    if (comparison->gate != GATE_UNDECIDED)
        return 0;
    if (comparison->has_too_few_runs)
        return OBJECT(diff, "%s has too few runs to tell; it takes %d of each", row->title,
                      LEAST_RUNS_TO_COMPARE);
    return OBJECT(diff,
                  "%s varies too much to tell (%s; the interval is %s); take more runs, or a wider bound",
                  row->title, change.text, interval_text(comparison).text);
}

static size_t count_quantities(const Recording *recording, const char *name)
{
    size_t n = 0;

    FOR_EACH(quantity, recording->quantities)
        n += text_equal_nocase((*quantity)->name, name);
    return n;
}

/* A name may stand for a row at each place and on each PMU, and both recordings must have all of them. */
static int look_for_rows(Diff *diff, const char *name)
{
    size_t n_rows = 0;

    FOR_EACH(row, diff->rows)
        n_rows += text_equal_nocase(row->quantity->name, name);
    if (n_rows == 0)
        return OBJECT(diff, "'%s' is not among the rows", name);
    if (n_rows < count_quantities(&diff->a, name) || n_rows < count_quantities(&diff->b, name))
        return OBJECT(diff, "A and B do not have '%s' for the same places", name);
    return 0;
}

int gate_judge(Diff *diff)
{
    if (diff->checks.n == 0)
        return 0;
    if (diff_has_failed_runs(diff))
        return OBJECT(diff, "the command has failed in %zu of %zu runs", diff->a.n_failed + diff->b.n_failed,
                      diff->a.n_runs + diff->b.n_runs);

    FOR_EACH(row, diff->rows)
        if (judge_row(diff, row) < 0)
            return -ENOMEM;
    FOR_EACH(check, diff->checks)
        if (look_for_rows(diff, check->name) < 0)
            return -ENOMEM;
    return 0;
}

int gate_exit_status(const Diff *diff)
{
    FOR_EACH(objection, diff->objections)
        log_error("--fail-above: %s", *objection);
    if (diff->has_regressed)
        return EXIT_REGRESSED;
    return diff->objections.n > 0 ? EXIT_UNDECIDED : EXIT_SUCCESS;
}
