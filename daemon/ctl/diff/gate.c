/* --fail-above. A check that cannot be made must not pass, and must not pass for a regression either. */
#include <math.h>

#include "core/event/resolve.h"
#include "daemon/common/log.h"
#include "daemon/ctl/diff/diff.h"

/* Rows do not keep the spelling of -e: faults is page-faults, and cpu/cycles/u is cycles:u on the PMU cpu. */
static int find_label(Check *check, Arena *arena)
{
    EventSyntax syntax;
    Error ignored;

    int r = event_syntax_parse_id(&syntax, arena, check->name, &ignored);
    if (r < 0)
        return r == -ENOMEM ? r : 0;
    FOR_EACH(term, syntax.terms)
        if (text_equal(term->name, "name")) {
            check->label = term->value;
            return 0;
        }
    if (syntax.terms.n == 1 && !syntax.terms.items->value) {
        check->pmu = syntax.head;
        syntax.text = syntax.terms.items->name;
    }
    check->label = event_label_as_written(arena, &syntax);
    return check->label ? 0 : -ENOMEM;
}

static bool is_about(const Check *check, const Quantity *quantity)
{
    if (text_equal_nocase(check->name, quantity->name))
        return true;
    if (check->pmu && !text_equal(check->pmu, quantity->pmu))
        return false;
    return check->label && text_equal_nocase(check->label, quantity->name);
}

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
        Check check = { arena_strndup(&diff->arena, *text, (size_t)(equals - *text)),
                        .bound = percent / 100 };
        if (!check.name || find_label(&check, &diff->arena) < 0 ||
            array_push(&diff->arena, &diff->checks, check) < 0)
            return -ENOMEM;
    }
    return 0;
}

Bounds gate_bounds_of(const Diff *diff, const Quantity *quantity)
{
    Bounds bounds = { .upper = INFINITY, .lower = -INFINITY };

    FOR_EACH(check, diff->checks) {
        if (!is_about(check, quantity))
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

#define TOO_LITTLE "the hardware counters have counted far too little"

/* A recording does not say what a metric rests on, so any metric may. */
static bool may_rest_on_hardware(const Quantity *quantity)
{
    if (text_equal(quantity->kind, "metric"))
        return true;
    return *quantity->pmu && !text_list_has("software tracepoint tool", ' ', quantity->pmu);
}

static bool has_implausible_runs(const Diff *diff)
{
    return diff->a.n_implausible + diff->b.n_implausible > 0;
}

/* Whether it has hardware events, and all are 0 in every run. */
static bool hardware_stood_still(const Recording *recording)
{
    bool has_hardware = false;

    FOR_EACH(quantity, recording->quantities) {
        if (!text_equal((*quantity)->kind, "event") || !may_rest_on_hardware(*quantity))
            continue;
        has_hardware = true;
        FOR_EACH(value, (*quantity)->values)
            if (*value > 0)
                return false;
    }
    return has_hardware;
}

/* Sets `out` if the row's values cannot be relied on, whatever they show. It is to follow the row's title. */
static void find_doubt(const Diff *diff, const DiffRow *row, Error *out)
{
    const Comparison *comparison = row->comparison;
    bool is_zero = comparison->summary_a.median == 0 || comparison->summary_b.median == 0;

    error_format(out, "%s", missing_text(diff, comparison).text);
    if (*out->message || !may_rest_on_hardware(row->quantity))
        return;
    if (has_implausible_runs(diff))
        error_format(out, "cannot be trusted: " TOO_LITTLE);
    else if (comparison->gate == GATE_PASSED && is_zero && diff->has_still_hardware)
        error_format(out, "is 0, and no hardware event shows that the counters work; count instructions too");
}

static int judge_row(Diff *diff, const DiffRow *row)
{
    Comparison *comparison = row->comparison;
    const Bounds *bounds = &comparison->bounds;
    ShortText change = percent_text(comparison->change);
    Error doubt;

    if (comparison->gate == GATE_NONE)
        return 0;
    find_doubt(diff, row, &doubt);
    if (*doubt.message) {
        comparison->gate = GATE_UNDECIDED;
        return OBJECT(diff, "%s %s", row->title, doubt.message);
    }
    if (comparison->gate == GATE_REGRESSED) {
        diff->has_regressed = true;
        return OBJECT(diff, "%s has changed significantly (%s), and beyond %g%%", row->title, change.text,
                      100 * (comparison->change > 0 ? bounds->upper : bounds->lower));
    }
    if (comparison->gate == GATE_PASSED)
        return 0;
    if (comparison->has_too_few_runs)
        return OBJECT(diff, "%s has too few runs to tell; it takes %d of each", row->title,
                      LEAST_RUNS_TO_COMPARE);

    const char *advice = "take more runs, or a wider bound";
    if (bounds->upper == 0 || bounds->lower == 0)
        advice = "a bound of 0% passes only counts that never vary, so take a wider one";
    return OBJECT(diff, "%s varies too much to tell (%s; the interval is %s); %s", row->title, change.text,
                  interval_text(comparison).text, advice);
}

static size_t count_quantities(const Recording *recording, const Check *check)
{
    size_t n = 0;

    FOR_EACH(quantity, recording->quantities)
        n += is_about(check, *quantity);
    return n;
}

/* A name may stand for a row at each place and on each PMU, and both recordings must have all of them. */
static int look_for_rows(Diff *diff, const Check *check)
{
    const char *name = check->name;
    size_t n_rows = 0;

    FOR_EACH(row, diff->rows)
        n_rows += is_about(check, row->quantity);
    if (n_rows == 0)
        return OBJECT(diff, "'%s' is not among the rows%s", name,
                      has_implausible_runs(diff) ? "; " TOO_LITTLE : "");
    if (n_rows < count_quantities(&diff->a, check) || n_rows < count_quantities(&diff->b, check))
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

    diff->has_still_hardware = hardware_stood_still(&diff->a) || hardware_stood_still(&diff->b);
    FOR_EACH(row, diff->rows)
        if (judge_row(diff, row) < 0)
            return -ENOMEM;
    FOR_EACH(check, diff->checks)
        if (look_for_rows(diff, check) < 0)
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
