/*
 * From a table's estimates to its metrics. The counts have been summed by now, and only the sums are
 * evaluated.
 *
 * A formula runs for a block of up to 32 rows at once. Each register has a lane for each row, so an
 * instruction is decoded once and becomes a short loop.
 */
#include "core/meter/evaluate.h"

#include "core/base/duration.h"
#include "core/meter/scale.h"
#include "core/meter/share.h"

/* Rows that are evaluated together. */
typedef struct Block {
    const Table *table;
    size_t first, n;
    Lanes *registers;
} Block;

/* What the operands of a metric have in common, for one row. */
typedef struct Basis {
    double duration; /* 0 until an input has set it */
    float coverage;
    bool complete; /* every operand is known */
    bool has_inputs, ran;
    uint8_t flaw; /* a Flaw of some input */
} Basis;

/*
 * Groups are read one after another, and some may be younger than the window, so no two cover quite the same
 * time. All inputs are brought to the duration of the first, site by site: a plain sum would give more weight
 * to the CPUs that were read after a stall.
 */
static double load_input(const Estimate *estimate, const TableRow *row, Basis *basis)
{
    basis->has_inputs = true;
    if (estimate->n_sites == 0 || isnan(estimate->count)) {
        basis->complete = false;
        basis->flaw = MAX(basis->flaw, estimate->flaw);
        return NAN;
    }

    double own_duration = estimate_duration(estimate, row);
    if (basis->duration == 0)
        basis->duration = own_duration;
    if (estimate->enabled > 0) {
        basis->ran = true;
        basis->coverage = MIN(basis->coverage, (float)estimate_coverage(estimate));
    }

    /* A lone site needs no weighing, which keeps its whole numbers exact. */
    if (estimate->n_sites == 1)
        return scale_count(estimate->count, basis->duration, own_duration);
    return estimate->rate * basis->duration;
}

static void load_inputs(const Block *block, const Recipe *recipe, Basis *bases)
{
    const TableRow *rows = block->table->rows + block->first;

    for (size_t i = 0; i < recipe->program.n_operands; i++) {
        const Operand *operand = &recipe->operands[i];
        if (operand->kind != OPERAND_INPUT)
            continue;

        const Estimate *estimates = block->table->estimates[operand->index] + block->first;
        for (size_t lane = 0; lane < block->n; lane++)
            block->registers[i][lane] =
                operand->factor * load_input(&estimates[lane], &rows[lane], &bases[lane]);
    }
    for (size_t lane = 0; lane < block->n; lane++)
        if (bases[lane].duration == 0)
            bases[lane].duration = rows[lane].duration;
}

static void load_other_operands(const Block *block, const Recipe *recipe, Basis *bases)
{
    const TableRow *rows = block->table->rows + block->first;

    for (size_t i = 0; i < recipe->program.n_operands; i++) {
        const Operand *operand = &recipe->operands[i];
        double *lanes = block->registers[i];

        if (operand->kind == OPERAND_DURATION) {
            for (size_t lane = 0; lane < block->n; lane++) {
                lanes[lane] = bases[lane].duration / SECOND;
                bases[lane].complete &= bases[lane].duration > 0;
            }
        } else if (operand->kind == OPERAND_CENSUS) {
            for (size_t lane = 0; lane < block->n; lane++)
                lanes[lane] = rows[lane].place == NO_INDEX ? 0 : operand->census[rows[lane].place];
        }
    }
}

/* A cgroup or a task has no value unless it ran, and did so where the metric's events are counted. */
static bool has_value(const TableRow *row, const Basis *basis)
{
    if (row->subject.kind != SUBJECT_PLACE && row->cpu_time == 0)
        return false;
    return basis->complete && (basis->ran || !basis->has_inputs);
}

static void evaluate_block(const Block *block, const Metric *metric, MetricValue *values)
{
    Basis bases[N_LANES];
    bool applies[N_LANES], applies_anywhere = false;

    for (size_t lane = 0; lane < block->n; lane++) {
        values[lane].value = NAN;
        bases[lane] = (Basis){ .coverage = 1, .complete = true };
        applies[lane] = table_applies(block->table, metric, block->first + lane);
        applies_anywhere |= applies[lane];
    }
    if (!applies_anywhere || block->table->obstacle.reason != REASON_OK)
        return;

    load_inputs(block, &metric->recipe, bases);
    load_other_operands(block, &metric->recipe, bases);
    const double *results = program_run_lanes(&metric->recipe.program, block->registers, block->n);
    bool is_share = metric_is_share(metric);

    for (size_t lane = 0; lane < block->n; lane++) {
        double value = results[lane];

        if (!applies[lane])
            continue;
        values[lane].duration = bases[lane].duration;
        values[lane].coverage = bases[lane].coverage;
        values[lane].flaw = bases[lane].flaw;
        if (!has_value(&block->table->rows[block->first + lane], &bases[lane]))
            continue;
        if (is_share && !share_check(metric, (const double *)block->registers + lane, N_LANES, &value)) {
            values[lane].flaw = FLAW_SHARE;
            continue;
        }
        if (unit_can_express(&metric->unit, value))
            values[lane].value = value;
    }
}

static void give_verdicts(const Block *block, const Recipe *threshold, MetricValue *values)
{
    for (size_t i = 0; i < threshold->program.n_operands; i++) {
        const Operand *operand = &threshold->operands[i];
        const MetricValue *compared =
            operand->kind == OPERAND_METRIC ? block->table->metrics[operand->index].values : NULL;

        for (size_t lane = 0; lane < block->n; lane++)
            block->registers[i][lane] = compared ? compared[block->first + lane].value : NAN;
    }

    const double *crossed = program_run_lanes(&threshold->program, block->registers, block->n);
    for (size_t lane = 0; lane < block->n; lane++)
        if (!isnan(values[lane].value) && !isnan(crossed[lane]))
            values[lane].crossing = crossed[lane] != 0 ? CROSSING_OVER : CROSSING_WITHIN;
}

static void evaluate_metrics(const Block *block)
{
    const Table *table = block->table;
    const Metric *metrics = table->schema->metrics.items;

    for (size_t i = 0; i < table->schema->metrics.n; i++)
        if (table->metrics[i].values)
            evaluate_block(block, &metrics[i], table->metrics[i].values + block->first);
    for (size_t i = 0; i < table->schema->metrics.n; i++)
        if (table->metrics[i].values && metrics[i].threshold_formula)
            give_verdicts(block, &metrics[i].threshold, table->metrics[i].values + block->first);
}

static Availability judge_estimate(const Estimate *system)
{
    if (system->error < 0)
        return (Availability){ reason_of_refusal(system->error),
                               "an event could not be opened on every CPU" };
    if (system->flaw != FLAW_NONE)
        return (Availability){ REASON_IMPLAUSIBLE, flaw_text(system->flaw) };
    if (isnan(system->count) && system->enabled > 0)
        return (Availability){ REASON_STARVED,
                               "an event has had no counter for a whole window, on one CPU or more" };
    return (Availability){ REASON_OK, NULL };
}

static void judge_metric(const Table *table, const Metric *metric, MetricState *state)
{
    state->coverage = 1;
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        const Operand *operand = &metric->recipe.operands[i];
        if (operand->kind != OPERAND_INPUT)
            continue;

        const Estimate *system = &table->estimates[operand->index][SYSTEM_PLACE];
        Availability availability = judge_estimate(system);
        double coverage = estimate_coverage(system);
        if (availability.reason > state->availability.reason)
            state->availability = availability;
        if (isnan(coverage) || coverage < state->coverage)
            state->coverage = coverage;
    }
    if (state->availability.reason == REASON_OK && state->values[SYSTEM_PLACE].flaw == FLAW_SHARE)
        state->availability = (Availability){ REASON_IMPLAUSIBLE, flaw_text(FLAW_SHARE) };
}

/* What goes wrong while the host counts shows in the sums for the system. */
static void judge_host(Table *table)
{
    const Schema *schema = table->schema;

    assert(table->n_rows > 0 && table->rows[0].place == SYSTEM_PLACE);
    for (size_t i = 0; i < schema->metrics.n; i++)
        if (table->metrics[i].values)
            judge_metric(table, &schema->metrics.items[i], &table->metrics[i]);
    for (size_t i = 0; i < schema->events.n; i++) {
        EventState *state = &table->events[i];

        if (!state->estimates)
            continue;
        state->availability = judge_estimate(&state->estimates[SYSTEM_PLACE]);
        state->coverage = estimate_coverage(&state->estimates[SYSTEM_PLACE]);
    }
}

/* Sets the reason if one of the rows has a stronger one. The other rows keep their values. */
static void judge_rows(const Table *table, const Estimate *estimates, Availability *availability)
{
    for (size_t row = 0; row < table->n_rows; row++) {
        if (estimates[row].running == 0 && estimates[row].enabled >= STARVATION_TIME)
            *availability =
                (Availability){ REASON_STARVED, "an event has had no counter for a whole window" };
        else if (estimates[row].flaw != FLAW_NONE && availability->reason < REASON_IMPLAUSIBLE)
            *availability = (Availability){ REASON_IMPLAUSIBLE, flaw_text(estimates[row].flaw) };
    }
}

static void judge_workloads(Table *table)
{
    const Schema *schema = table->schema;

    for (size_t i = 0; i < schema->metrics.n; i++) {
        const Recipe *recipe = &schema->metrics.items[i].recipe;

        for (size_t j = 0; table->metrics[i].values && j < recipe->program.n_operands; j++)
            if (recipe->operands[j].kind == OPERAND_INPUT)
                judge_rows(table, table->estimates[recipe->operands[j].index],
                           &table->metrics[i].availability);
    }
    for (size_t i = 0; i < schema->events.n; i++)
        if (table->events[i].estimates)
            judge_rows(table, table->events[i].estimates, &table->events[i].availability);
}

static bool is_dormant(const Table *table, size_t stage)
{
    return table->measured_stages && !table->measured_stages[stage];
}

static bool has_only_dormant_groups(const Table *table, const PlannedEvent *event)
{
    FOR_EACH(stage, event->stages)
        if (!is_dormant(table, *stage))
            return false;
    return true;
}

/* Each starts out as available as the schema and the table's obstacle let it be. */
static int make_states(Table *table, Arena *arena)
{
    const Availability dormant = { REASON_DORMANT, "it is off the path that the drilldown follows" };
    const Schema *schema = table->schema;

    table->metrics = arena_new(arena, MetricState, schema->metrics.n);
    table->events = arena_new(arena, EventState, schema->events.n);
    if (!table->metrics || !table->events)
        return -ENOMEM;

    for (size_t i = 0; i < schema->events.n; i++) {
        const PlannedEvent *event = &schema->events.items[i];

        if (event->availability.reason != REASON_OK)
            table->events[i] = (EventState){ event->availability, NAN, NULL };
        else if (has_only_dormant_groups(table, event))
            table->events[i] = (EventState){ dormant, NAN, NULL };
        else
            table->events[i] = (EventState){ table->obstacle, NAN, table->estimates[event->input] };
    }
    for (size_t i = 0; i < schema->metrics.n; i++) {
        table->metrics[i] = (MetricState){ schema->metrics.items[i].availability, NAN, NULL };
        if (schema->metrics.items[i].availability.reason != REASON_OK)
            continue;
        if (is_dormant(table, schema->metrics.items[i].stage)) {
            table->metrics[i].availability = dormant;
            continue;
        }
        table->metrics[i].availability = table->obstacle;
        table->metrics[i].values = arena_new(arena, MetricValue, table->n_rows);
        if (!table->metrics[i].values)
            return -ENOMEM;
    }
    return 0;
}

static size_t count_registers(const Schema *schema)
{
    size_t most = 1;

    FOR_EACH(metric, schema->metrics) {
        most = MAX(most, program_n_registers(&metric->recipe.program));
        most = MAX(most, program_n_registers(&metric->threshold.program));
    }
    return most;
}

int table_evaluate(Table *table, Arena *arena)
{
    Lanes *registers = arena_new(arena, Lanes, count_registers(table->schema));

    if (!registers || arena_adopt(arena, &table->obstacle.detail) < 0 || make_states(table, arena) < 0)
        return -ENOMEM;
    for (size_t first = 0; first < table->n_rows; first += N_LANES)
        evaluate_metrics(&(Block){ table, first, MIN(table->n_rows - first, (size_t)N_LANES), registers });
    if (table->obstacle.reason != REASON_OK)
        return 0;
    if (table->kind == SUBJECT_PLACE)
        judge_host(table);
    else
        judge_workloads(table);
    return 0;
}

int frame_add_obstacle(Frame *frame, const Schema *schema, SubjectKind kind, Availability obstacle)
{
    Table *table = frame_add_table(frame, schema, kind, 0);
    if (!table)
        return -ENOMEM;

    assert(obstacle.reason != REASON_OK);
    table->obstacle = obstacle;
    return table_evaluate(table, &frame->arena);
}
