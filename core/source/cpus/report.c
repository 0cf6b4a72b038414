/* From the groups' windows to the estimates of the host's table. A place sums the counts of its sites. */
#include "core/source/cpus/internal.h"

/* The host's table while it is being filled in. */
typedef struct Filling {
    const ActivePlan *active;
    Table *table;
    ScopeMask scopes;
    size_t first_row[N_SCOPES];
    size_t counts; /* which of each group's Counts has the time that is asked for */
} Filling;

/*
 * Leaves each group's sum in its SUM_INDEX. Every sample writes to the buckets of every group. A dormant
 * group adds nothing: what it has counted earlier was of another load.
 */
static void sum_groups(const ActivePlan *active, uint64_t length)
{
    FOR_EACH(group, active->groups) {
        const WindowRing ring = { .cells = group->buckets, .serial = active->window.serial };
        size_t size = counter_group_counts_size(group);
        Counts *sum = counter_group_counts(group, SUM_INDEX(active));

        if (!active->awake[group->stage])
            memset(sum, 0, size);
        else if (length == LAST_SAMPLE)
            counter_group_record(group, memset(sum, 0, size), active->options.unscaled);
        else
            window_ring_sum(&ring, &active->window, size / sizeof(double), length, (double *)sum);
    }
}

static Estimate estimate_site(const Filling *filling, const InputTerm *term, size_t site)
{
    const Counter *counter = &filling->active->plan->counters.items[term->counter];
    Merge merge = { 0 };
    int error = 0;

    for (size_t i = 0; i < counter->memberships.n; i++) {
        const Membership *member = &counter->memberships.items[i];
        if (!input_term_uses(term, i))
            continue;

        const CounterGroup *group = &filling->active->sites[member->group][site];
        counts_merge(counter_group_counts(group, filling->counts), member->position, &merge);
        if (group->error < 0)
            error = group->error;
    }

    double count = merge_scale(&merge);
    return (Estimate){
        .count = count,
        .rate = count / merge.enabled,
        .enabled = merge.enabled,
        .running = MIN(merge.running, merge.enabled),
        .n_sites = 1,
        .error = (int16_t)error,
        .flaw = isnan(merge.count) ? flaw_of_event(counter->name) : FLAW_NONE,
    };
}

static void add_estimate(Estimate *sum, const Estimate *part)
{
    sum->count += part->count;
    sum->rate += part->rate;
    sum->enabled += part->enabled;
    sum->running += part->running;
    sum->n_sites += part->n_sites;
    sum->flaw = MAX(sum->flaw, part->flaw);
    if (part->error < 0)
        sum->error = part->error;
}

static void estimate_input(const Filling *filling, const Input *input, Estimate *estimates)
{
    const Plan *plan = filling->active->plan;
    const Layout *layout = &plan->layout;

    FOR_EACH(term, input->terms) {
        const Bank *bank = &plan->banks.items[plan->counters.items[term->counter].bank];

        for (size_t site = 0; site < bank->sites.n; site++) {
            int cpu = bank->sites.items[site].cpu;
            if (bank->kind != PMU_UNCORE && !cpu_set_has(&plan->views.items[input->view].cpus, cpu))
                continue;

            Estimate part = estimate_site(filling, term, site);
            FOR_EACH_SCOPE(scope, filling->scopes & bank->scopes) {
                size_t within_scope = layout->place_of[cpu][scope] - layout->first[scope];

                add_estimate(&estimates[filling->first_row[scope] + within_scope], &part);
            }
        }
    }
}

/*
 * A stage's metrics may have operands from other stages, which have been counted for longer. All of them are
 * taken over the time for which the stage has been awake, or a change of load would distort their ratios.
 */
static void estimate_stage(const Filling *filling, size_t stage, uint64_t length)
{
    const ActivePlan *active = filling->active;
    const Plan *plan = active->plan;

    if (stage != BASE_STAGE && length != LAST_SAMPLE)
        length = MIN(length, active->measured_for[stage]);
    if (filling->counts == SUM_INDEX(active) && (stage == BASE_STAGE || length != LAST_SAMPLE))
        sum_groups(active, length);

    for (size_t i = 0; i < plan->inputs.n; i++)
        if (plan->inputs.items[i].stage == stage)
            estimate_input(filling, &plan->inputs.items[i], filling->table->estimates[i]);
}

static size_t count_rows(const ActivePlan *active, ScopeMask scopes)
{
    size_t n = 0;

    FOR_EACH_SCOPE(scope, scopes)
        n += layout_count_places(&active->plan->layout, scope);
    FOR_EACH(row, active->departed)
        n += (scopes & SCOPE_BIT((*row)->subject.place.scope)) != 0;
    return n;
}

/* In each scope, the plan's places come before those that have only their totals left. */
static void name_rows(Filling *filling, uint64_t duration, LedgerRow **totals)
{
    const ActivePlan *active = filling->active;
    const Layout *layout = &active->plan->layout;
    TableRow *rows = filling->table->rows;
    size_t n = 0;

    FOR_EACH_SCOPE(scope, filling->scopes) {
        filling->first_row[scope] = n;
        for (size_t place = layout->first[scope]; place < layout->first[scope + 1]; place++) {
            totals[n] = active->ledger_rows[place];
            rows[n++] = (TableRow){ .subject.place = layout->places.items[place],
                                    .place = place,
                                    .duration = (double)duration };
        }
        FOR_EACH(row, active->departed) {
            if ((*row)->subject.place.scope != scope)
                continue;
            totals[n] = *row;
            rows[n++] = (TableRow){ .subject.place = (*row)->subject.place, .place = NO_INDEX };
        }
    }
    assert(n == filling->table->n_rows);
}

static int report_table(Engine *engine, Frame *frame)
{
    ActivePlan *active = engine->active;
    Filling filling = { .active = active, .scopes = frame->request.scopes | SCOPE_BIT(SCOPE_SYSTEM) };
    size_t n_rows = count_rows(active, filling.scopes);
    Table *table = filling.table = frame_add_table(frame, active->plan->schema, SUBJECT_PLACE, n_rows);
    LedgerRow **totals = arena_new(&frame->arena, LedgerRow *, n_rows);

    if (!table || !totals)
        return -ENOMEM;
    size_t n_stages = STAGE_BELOW(active->plan->metrics.n);
    bool *is_measured = arena_new(&frame->arena, bool, n_stages);
    if (!is_measured)
        return -ENOMEM;
    table->measured_stages = is_measured;
    table->sampled_at = engine->sampled_at;
    if (engine->paused)
        table->obstacle = (Availability){ REASON_PAUSED, "counting is paused" };

    if (frame->request.length == WHOLE_RUN) {
        assert(active->options.keeps_summary);
        filling.counts = SUMMARY_INDEX(active);
        name_rows(&filling, engine->sampled_at - engine->started_at, totals);
    } else {
        filling.counts = SUM_INDEX(active);
        name_rows(&filling, window_duration(&active->window, frame->request.length, 0, engine->sampled_at),
                  totals);
    }
    for (size_t stage = BASE_STAGE; stage < n_stages; stage++) {
        is_measured[stage] = stage == BASE_STAGE || active->measured_for[stage] > 0;
        if (is_measured[stage])
            estimate_stage(&filling, stage, frame->request.length);
    }

    if (frame->request.totals) {
        tallies_post(active);
        if (ledger_report(&engine->ledger, table, &frame->arena, totals) < 0)
            return -ENOMEM;
    }
    return table_evaluate(table, &frame->arena);
}

static int report_readings_at(const ActivePlan *active, size_t index, size_t site, Frame *frame)
{
    const Group *group = &active->plan->groups.items[index];
    const Bank *bank = &active->plan->banks.items[group->bank];
    const CounterGroup *open = &active->sites[index][site];

    for (size_t i = 0; open->has_baseline && i < open->n - open->n_references; i++) {
        RawReading reading = {
            .event = active->plan->counters.items[group->counters.items[i]].name,
            .pmu = bank->name,
            .cpu = bank->sites.items[site].cpu,
            .instance = bank->sites.items[site].instance,
            .group = index,
            .value = open->last.values[i],
            .enabled = open->last.enabled,
            .running = open->last.running,
        };
        if (arena_adopt(&frame->arena, &reading.event) < 0 || arena_adopt(&frame->arena, &reading.pmu) < 0 ||
            array_push(&frame->arena, &frame->readings, reading) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int report_readings(const ActivePlan *active, Frame *frame)
{
    const Plan *plan = active->plan;

    for (size_t i = 0; i < plan->groups.n; i++)
        for (size_t site = 0; site < plan->banks.items[plan->groups.items[i].bank].sites.n; site++)
            if (report_readings_at(active, i, site, frame) < 0)
                return -ENOMEM;
    return 0;
}

static size_t count_descriptors(const ActivePlan *active)
{
    size_t n = 0;

    FOR_EACH(group, active->plan->groups)
        if (active->awake[group->stage])
            n += bank_descriptors(&active->plan->banks.items[group->bank], group->counters.n);
    return n;
}

int engine_report(Engine *engine, Frame *frame)
{
    const Plan *plan = engine->active->plan;
    Health *health = &frame->health;

    assert(!frame->schema);
    frame->schema = schema_ref(plan->schema);
    health->groups = plan->groups.n;
    health->descriptors = engine->paused ? 0 : count_descriptors(engine->active);
    health->paused = engine->paused;
    health->leaves_room = engine->sharing.is_wanted;
    health->interval = engine->active->options.interval;
    health->window = engine->active->options.window;
    health->samples = engine->statistics.samples;
    health->reopens = engine->statistics.reopens;
    health->errors[CAUSE_OPEN] = engine->statistics.open_errors;
    health->errors[CAUSE_READ] = engine->statistics.read_errors;
    health->reads_with_bpf = engine->reader.n_groups > 0;

    if (strings_add_all(&frame->arena, &health->notes, &plan->notes) < 0)
        return -ENOMEM;
    if (frame->request.readings && report_readings(engine->active, frame) < 0)
        return -ENOMEM;
    return frame->request.scopes != 0 ? report_table(engine, frame) : 0;
}
