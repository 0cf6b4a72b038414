/* From the groups' rows to a snapshot: sum the counts at each place, and only then evaluate. */
#include "core/base/duration.h"
#include "core/meter/scale.h"
#include "core/meter/share.h"
#include "core/source/cpus/run.h"

/* A row is all doubles. Two columns at a time stay in registers while the buckets go by. */
static void sum_rows(const double *rows, const size_t *buckets, size_t n_buckets, size_t width, double *sum)
{
    for (size_t next = 0; next < width; next += 2) {
        size_t column = MIN(next, width - 2);
        double left = 0, right = 0;

        for (size_t age = 0; age < n_buckets; age++) {
            const double *cells = rows + buckets[age] * width + column;
            left += cells[0];
            right += cells[1];
        }
        sum[column] = left;
        sum[column + 1] = right;
    }
}

void run_sum_window(Run *run, uint64_t length, uint64_t *duration)
{
    size_t buckets[ELEMENTS(run->window.durations)],
        n_buckets = window_extent(&run->window, length, duration);

    for (size_t age = 0; age < n_buckets; age++)
        buckets[age] = window_bucket(&run->window, age);
    FOR_EACH(group, run->groups) {
        size_t width = counter_group_row_size(group) / sizeof(double);
        sum_rows(group->rows, buckets, n_buckets, width, group->rows + SUM_ROW(run) * width);
    }
}

/* Extrapolates over the intervals in which a group never ran, and weighs groups by their running time. */
static Estimate estimate_site(const Run *run, size_t row_index, const InputTerm *term, size_t site)
{
    const Counter *counter = &run->plan->counters.items[term->counter];
    size_t first = term->membership == NO_INDEX ? 0 : term->membership,
           end = term->membership == NO_INDEX ? counter->memberships.n : first + 1;
    Estimate estimate = { .count = NAN, .n_sites = 1 };
    double seen = 0;

    for (const Membership *slot = counter->memberships.items + first; slot < counter->memberships.items + end;
         slot++) {
        const CounterGroup *group = &run->sites[slot->group][site];
        const Row *row = counter_group_row(group, row_index);

        estimate.error = group->error ?: estimate.error;
        estimate.enabled = MAX(estimate.enabled, row->enabled);
        if (row->running == 0)
            continue;
        estimate.count = scale_count(row->counts[slot->position], row->enabled, row->observed);
        seen += row->counts[slot->position] * (row->running / row->observed);
        estimate.running += row->running;
        estimate.stepped_back |= isnan(row->counts[slot->position]);
    }
    if (end - first > 1 && estimate.running > 0)
        estimate.count = scale_count(seen, estimate.enabled, estimate.running);
    estimate.running = MIN(estimate.running, estimate.enabled);
    estimate.rate = estimate.count / estimate.enabled;
    return estimate;
}

static void estimate_input(const Run *run, size_t row, const Input *input, Estimate *estimates)
{
    const Plan *plan = run->plan;
    const Layout *layout = &plan->layout;

    FOR_EACH_SCOPE(scope, run->snapshot.scopes)
        memset(estimates + layout->first[scope], 0, layout_count_places(layout, scope) * sizeof(*estimates));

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
                sum->rate += part.rate;
                sum->enabled += part.enabled;
                sum->running += part.running;
                sum->n_sites++;
                sum->stepped_back |= part.stepped_back;
                sum->error = part.error ?: sum->error;
            }
        }
    }
}

/* Places that are next to each other and are evaluated together, one in each lane. */
typedef struct Block {
    size_t first, n;
} Block;

/* Moves on to the next block of the scopes in the snapshot. Starts from a zeroed one. */
static bool next_block(const Run *run, Block *block)
{
    const size_t *first = run->plan->layout.first;
    size_t place = block->first + block->n;

    FOR_EACH_SCOPE(scope, run->snapshot.scopes)
        if (place < first[scope + 1]) {
            block->first = MAX(place, first[scope]);
            block->n = MIN(first[scope + 1] - block->first, (size_t)N_LANES);
            return true;
        }
    return false;
}

/* What a metric's operands have in common, in each lane. */
typedef struct Basis {
    double duration[N_LANES]; /* 0 until an input has set it */
    float coverage[N_LANES];
    bool complete[N_LANES];
} Basis;

/*
 * Groups are read one after another, and some may be younger than the window, so no two cover quite the same
 * time. All inputs are brought to the duration of the first, site by site: a plain sum would give more weight
 * to the CPUs that were read after a stall.
 */
static void load_input(const Estimate *estimates, double factor, size_t n, Basis *basis, double *slot)
{
    for (size_t lane = 0; lane < n; lane++) {
        const Estimate *estimate = &estimates[lane];

        if (estimate->n_sites == 0 || isnan(estimate->count)) {
            basis->complete[lane] = false;
            slot[lane] = NAN;
            continue;
        }
        double own_duration = estimate_duration(estimate);
        double duration = basis->duration[lane] > 0 ? basis->duration[lane] : own_duration;
        float coverage = (float)estimate_coverage(estimate);

        /* A lone site needs no weighing, which keeps its whole numbers exact. */
        slot[lane] = factor * (estimate->n_sites > 1 ? estimate->rate * duration
                                                     : scale_count(estimate->count, duration, own_duration));
        basis->duration[lane] = duration;
        basis->coverage[lane] = MIN(basis->coverage[lane], coverage);
    }
}

static double basis_duration(const Run *run, const Basis *basis, size_t lane)
{
    return basis->duration[lane] > 0 ? basis->duration[lane] : (double)run->snapshot.duration;
}

static void load_duration(const Run *run, size_t n, Basis *basis, double *slot)
{
    for (size_t lane = 0; lane < n; lane++) {
        double duration = basis_duration(run, basis, lane);

        slot[lane] = duration / SECOND;
        basis->complete[lane] &= duration > 0;
    }
}

static void load_operands(const Run *run, const Metric *metric, Block block, Basis *basis)
{
    const Operand *operands = metric->recipe.operands;
    size_t n_operands = metric->recipe.program.n_operands;

    for (size_t i = 0; i < n_operands; i++)
        if (operands[i].kind == OPERAND_INPUT)
            load_input(run->estimates[operands[i].index] + block.first, operands[i].factor, block.n, basis,
                       run->registers[i]);

    for (size_t i = 0; i < n_operands; i++) {
        if (operands[i].kind == OPERAND_DURATION)
            load_duration(run, block.n, basis, run->registers[i]);
        for (size_t lane = 0; operands[i].kind == OPERAND_CENSUS && lane < block.n; lane++)
            run->registers[i][lane] = operands[i].census[block.first + lane];
    }
}

static void evaluate_block(const Run *run, const Metric *metric, Block block, MetricValue *values)
{
    Basis basis = { 0 };

    for (size_t lane = 0; lane < block.n; lane++) {
        basis.coverage[lane] = 1;
        basis.complete[lane] = true;
    }
    load_operands(run, metric, block, &basis);
    const double *results = program_run_lanes(&metric->recipe.program, run->registers, block.n);

    for (size_t lane = 0, place = block.first; lane < block.n; lane++, place++) {
        double value = results[lane];

        values[place] = (MetricValue){ .value = NAN };
        if (!metric->applies[place])
            continue;
        values[place].duration = basis_duration(run, &basis, lane);
        values[place].coverage = basis.coverage[lane];
        if (!basis.complete[lane])
            continue;
        if (metric->is_share) {
            value = share_from_registers(metric, (const double *)run->registers + lane, N_LANES);
            values[place].implausible = isnan(value);
        }
        if (unit_can_express(&metric->unit, value))
            values[place].value = value;
    }
}

static Availability judge_estimate(const Estimate *system)
{
    if (system->error < 0)
        return (Availability){ reason_of_refusal(system->error),
                               "an event could not be opened on every CPU" };
    if (system->stepped_back)
        return (Availability){ REASON_IMPLAUSIBLE, "a counter has stepped back within the window" };
    if (isnan(system->count) && system->enabled > 0)
        return (Availability){ REASON_STARVED,
                               "an event has had no counter for a whole window, on one CPU or more" };
    return (Availability){ REASON_OK, NULL };
}

static void judge_metric(const Run *run, const Metric *metric, MetricState *state)
{
    state->coverage = 1;
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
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

static void evaluate_metric(const Run *run, const Metric *metric, MetricValue *values, bool paused)
{
    for (Block block = { 0 }; next_block(run, &block);) {
        if (!paused && metric->scopes & SCOPE_BIT(run->plan->layout.places.items[block.first].scope))
            evaluate_block(run, metric, block, values);
        else
            for (size_t lane = 0; lane < block.n; lane++)
                values[block.first + lane] = (MetricValue){ .value = NAN };
    }
}

static const double *check_threshold(const Run *run, const Recipe *threshold, Block block)
{
    for (size_t i = 0; i < threshold->program.n_operands; i++) {
        const Operand *operand = &threshold->operands[i];
        const MetricValue *values =
            operand->kind == OPERAND_METRIC ? run->snapshot.metrics[operand->index].values : NULL;

        for (size_t lane = 0; lane < block.n; lane++)
            run->registers[i][lane] = values ? values[block.first + lane].value : NAN;
    }
    return program_run_lanes(&threshold->program, run->registers, block.n);
}

static void give_verdicts(const Run *run, const Metric *metric, MetricValue *values)
{
    for (Block block = { 0 }; next_block(run, &block);) {
        const double *crossed = check_threshold(run, &metric->threshold, block);

        for (size_t lane = 0, place = block.first; lane < block.n; lane++, place++)
            if (!isnan(values[place].value) && !isnan(crossed[lane]))
                values[place].verdict = crossed[lane] != 0 ? VERDICT_CROSSED : VERDICT_WITHIN;
    }
}

void run_evaluate(Run *run, size_t row, bool paused)
{
    const Availability on_hold = { REASON_PAUSED, "counting is paused" };
    const Availability impossible_share = { REASON_IMPLAUSIBLE,
                                            "its counters stay at 0, or give a share below 0 or above 100%" };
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
        if (state->values && state->values[SYSTEM_PLACE].implausible &&
            state->availability.reason == REASON_OK)
            state->availability = impossible_share;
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
