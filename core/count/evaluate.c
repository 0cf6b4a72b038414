/* From the groups' rows to a snapshot: sum the counts at each place, and only then evaluate. */
#include "core/base/duration.h"
#include "core/count/run.h"
#include "core/count/scale.h"

void run_sum_window(Run *run, uint64_t *duration)
{
    size_t n_buckets = window_extent(&run->window, duration);

    FOR_EACH(group, run->groups) {
        Row *sum = memset(counter_group_row(group, SUM_ROW(run)), 0, counter_group_row_size(group));

        for (size_t age = 0; age < n_buckets; age++) {
            const Row *row = counter_group_row(group, window_bucket(&run->window, age));

            sum->enabled += row->enabled;
            sum->observed += row->observed;
            sum->running += row->running;
            for (size_t i = 0; i < group->n; i++)
                sum->counts[i] += row->counts[i];
        }
    }
}

/* Extrapolates over the intervals in which a group never ran, and weighs groups by their running time. */
static Estimate estimate_site(const Run *run, size_t row_index, const InputTerm *term, size_t site)
{
    const Counter *counter = &run->plan->counters.items[term->counter];
    size_t first = term->slot == NO_INDEX ? 0 : term->slot,
           end = term->slot == NO_INDEX ? counter->slots.n : first + 1;
    Estimate estimate = { .count = NAN, .n_sites = 1 };
    double seen = 0;

    for (const Slot *slot = counter->slots.items + first; slot < counter->slots.items + end; slot++) {
        const CounterGroup *group = &run->sites[slot->group][site];
        const Row *row = counter_group_row(group, row_index);

        estimate.error = group->error ?: estimate.error;
        estimate.enabled = MAX(estimate.enabled, row->enabled);
        if (row->running == 0)
            continue;
        estimate.count = scale_count(row->counts[slot->position], row->enabled, row->observed);
        seen += row->counts[slot->position] * (row->running / row->observed);
        estimate.running += row->running;
    }
    if (end - first > 1 && estimate.running > 0)
        estimate.count = scale_count(seen, estimate.enabled, estimate.running);
    estimate.running = MIN(estimate.running, estimate.enabled);
    return estimate;
}

static void estimate_input(const Run *run, size_t row, const Input *input, Estimate *estimates)
{
    const Plan *plan = run->plan;
    const Layout *layout = &plan->layout;

    FOR_EACH_SCOPE(scope, run->snapshot.scopes)
        memset(estimates + layout->first[scope], 0,
               (layout->first[scope + 1] - layout->first[scope]) * sizeof(*estimates));

    FOR_EACH(term, input->terms) {
        const Bank *bank = &plan->banks.items[plan->counters.items[term->counter].bank];

        for (size_t site = 0; site < bank->sites.n; site++) {
            int cpu = bank->sites.items[site].cpu;
            if (bank->kind != PMU_UNCORE && !cpu_set_has(&plan->views.items[input->view].cpus, cpu))
                continue;

            Estimate part = estimate_site(run, row, term, site);
            FOR_EACH_SCOPE(scope, run->snapshot.scopes & bank->scopes) {
                Estimate *sum = &estimates[layout->place_of[cpu][scope]];
                sum->count += part.count;
                sum->enabled += part.enabled;
                sum->running += part.running;
                sum->n_sites++;
                sum->error = part.error ?: sum->error;
            }
        }
    }
}

/*
 * Groups are read one after another, and some may be younger than the window, so no two cover quite the same
 * time. All inputs are brought to the duration of the first.
 */
static MetricValue evaluate_at(const Run *run, const Metric *metric, size_t place)
{
    const Recipe *recipe = &metric->recipe;
    double *slots = recipe->program.registers, duration = 0;
    MetricValue result = { .value = NAN, .coverage = 1 };
    bool complete = true;

    for (size_t i = 0; i < recipe->program.n_slots; i++) {
        const Operand *operand = &recipe->operands[i];
        if (operand->kind != OPERAND_INPUT)
            continue;

        const Estimate *estimate = &run->estimates[operand->index][place];
        if (estimate->n_sites == 0 || isnan(estimate->count)) {
            complete = false;
            continue;
        }
        double own_duration = estimate->enabled / estimate->n_sites;
        duration = duration > 0 ? duration : own_duration;
        slots[i] = operand->factor * scale_count(estimate->count, duration, own_duration);
        result.coverage = MIN(result.coverage, (float)estimate_coverage(estimate));
    }
    duration = duration > 0 ? duration : (double)run->snapshot.duration;

    for (size_t i = 0; i < recipe->program.n_slots; i++) {
        const Operand *operand = &recipe->operands[i];
        if (operand->kind == OPERAND_CENSUS)
            slots[i] =
                census_value(&run->plan->views.items[metric->view].census[place], (Literal)operand->index);
        if (operand->kind == OPERAND_DURATION) {
            slots[i] = duration / SECOND;
            complete &= duration > 0;
        }
    }

    double value = complete ? program_run(&recipe->program) : NAN;
    if (isfinite(value * metric->unit.base_scale) && isfinite(value * metric->unit.scale))
        result.value = value;
    return result;
}

static Availability judge_estimate(const Estimate *system)
{
    if (system->error < 0)
        return (Availability){ reason_of_refusal(system->error),
                               "an event could not be opened on every CPU" };
    if (isnan(system->count) && system->enabled > 0)
        return (Availability){ REASON_STARVED,
                               "an event has had no counter for a whole window, on one CPU or more" };
    return (Availability){ REASON_OK, NULL };
}

static void judge_metric(const Run *run, const Metric *metric, MetricState *state)
{
    state->coverage = 1;
    for (size_t i = 0; i < metric->recipe.program.n_slots; i++) {
        const Operand *operand = &metric->recipe.operands[i];
        if (operand->kind != OPERAND_INPUT)
            continue;

        const Estimate *system = &run->estimates[operand->index][SYSTEM_PLACE];
        Availability availability = judge_estimate(system);
        double coverage = estimate_coverage(system);
        if (availability.reason > state->availability.reason)
            state->availability = availability;
        if (isnan(coverage) || coverage < state->coverage)
            state->coverage = coverage;
    }
}

static Verdict check_threshold(const Run *run, const Recipe *threshold, size_t place)
{
    for (size_t i = 0; i < threshold->program.n_slots; i++) {
        const Operand *operand = &threshold->operands[i];
        const MetricValue *values =
            operand->kind == OPERAND_METRIC ? run->snapshot.metrics[operand->index].values : NULL;
        threshold->program.registers[i] = values ? values[place].value : NAN;
    }

    double crossed = program_run(&threshold->program);
    return isnan(crossed) ? VERDICT_NONE : crossed != 0 ? VERDICT_CROSSED : VERDICT_WITHIN;
}

static void evaluate_metric(const Run *run, const Metric *metric, MetricValue *values, bool paused)
{
    const Layout *layout = &run->plan->layout;

    FOR_EACH_SCOPE(scope, run->snapshot.scopes)
        for (size_t place = layout->first[scope]; place < layout->first[scope + 1]; place++)
            values[place] = metric->applies[place] && !paused ? evaluate_at(run, metric, place)
                                                              : (MetricValue){ .value = NAN };
}

static void give_verdicts(const Run *run, const Metric *metric, MetricValue *values)
{
    const Layout *layout = &run->plan->layout;

    FOR_EACH_SCOPE(scope, run->snapshot.scopes)
        for (size_t place = layout->first[scope]; place < layout->first[scope + 1]; place++)
            if (!isnan(values[place].value))
                values[place].verdict = check_threshold(run, &metric->threshold, place);
}

void run_evaluate(Run *run, size_t row, bool paused)
{
    const Availability on_hold = { REASON_PAUSED, "counting is paused" };
    const Plan *plan = run->plan;
    Snapshot *snapshot = &run->snapshot;

    for (size_t i = 0; i < plan->inputs.n; i++)
        estimate_input(run, row, &plan->inputs.items[i], run->estimates[i]);

    for (size_t i = 0; i < plan->events.n; i++) {
        EventState *state = &snapshot->events[i];
        state->availability = !state->estimates ? plan->events.items[i].availability
                              : paused          ? on_hold
                                                : judge_estimate(&state->estimates[SYSTEM_PLACE]);
    }

    for (size_t i = 0; i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        MetricState *state = &snapshot->metrics[i];

        state->availability = state->values && paused ? on_hold : metric->availability;
        state->coverage = NAN;
        if (state->values && !paused)
            judge_metric(run, metric, state);
        if (state->values)
            evaluate_metric(run, metric, state->values, paused);
    }
    for (size_t i = 0; i < plan->metrics.n; i++)
        if (plan->metrics.items[i].threshold_formula && snapshot->metrics[i].values)
            give_verdicts(run, &plan->metrics.items[i], snapshot->metrics[i].values);
}

MetricState snapshot_metric_summary(const Snapshot *snapshot, const Metric *first)
{
    MetricState summary = *snapshot_metric(snapshot, first);

    for (size_t i = 1, n = plan_count_variants(snapshot->plan, first); i < n; i++) {
        const MetricState *other = snapshot_metric(snapshot, first + i);
        Reason reason = other->availability.reason;

        if (summary.availability.reason != REASON_OK &&
            (reason == REASON_OK || reason > summary.availability.reason))
            summary.availability = other->availability;
        summary.coverage = fmin(summary.coverage, other->coverage);
    }
    return summary;
}
