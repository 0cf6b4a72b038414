/*
 * A Usage's window, and the estimates that come from it.
 *
 * A bucket has a part for each class of CPUs: the time on them, and then Counts for each group.
 */
#include "core/base/text.h"
#include "core/meter/usage.h"

/* In doubles. Counts have one word more than a group's part of a delta. */
static size_t part_width(const UsageSet *set)
{
    return set->width + set->plan->groups.n;
}

static size_t bucket_width(const UsageSet *set)
{
    return set->classes.n * part_width(set);
}

static Counts *group_counts(const UsageSet *set, double *part, size_t group)
{
    return (Counts *)(part + set->offsets[group] + group);
}

int usage_make_ring(Usage *usage, const UsageSet *set)
{
    size_t n_buckets = set->window.n_buckets + set->options.keeps_summary;

    usage->ring = (WindowRing){ .cells = calloc(n_buckets, bucket_width(set) * sizeof(double)) };
    return usage->ring.cells ? 0 : -ENOMEM;
}

static void record(const UsageSet *set, size_t class, double *bucket, const uint64_t *delta)
{
    const Plan *plan = set->plan;
    double *part = bucket + class * part_width(set);

    part[DELTA_TIME] += (double)delta[DELTA_TIME];
    for (size_t i = 0; i < plan->groups.n; i++) {
        const Group *group = &plan->groups.items[i];
        const uint64_t *words = delta + set->offsets[i];

        if (set->classes.items[class].has_bank[group->bank])
            counts_record(group_counts(set, part, i), words[DELTA_ENABLED], words[DELTA_RUNNING],
                          words + DELTA_VALUES, group->counters.n, set->options.unscaled);
    }
}

void usage_record(Usage *usage, const UsageSet *set, size_t class, const uint64_t *delta)
{
    size_t width = bucket_width(set);

    record(set, class, window_ring_open(&usage->ring, &set->window, width), delta);
    if (set->options.keeps_summary)
        record(set, class, window_ring_whole_run(&usage->ring, &set->window, width), delta);
}

void usage_prefetch(const Usage *usage, const UsageSet *set)
{
    size_t width = bucket_width(set);

    if (usage->tallies)
        prefetch(usage->tallies, set->plan->events.n * sizeof(*usage->tallies));
    prefetch(window_ring_peek(&usage->ring, &set->window, width), width * sizeof(double));
}

/* Adds up the buckets of the last `length`, and returns the time that they cover. */
static uint64_t sum_buckets(const Usage *usage, const UsageSet *set, uint64_t length, double *sum)
{
    assert(length != WHOLE_RUN || set->options.keeps_summary);
    window_ring_sum(&usage->ring, &set->window, bucket_width(set), length, sum);
    return window_duration(&set->window, length, usage->since, set->sampled_at);
}

static void estimate_term(const UsageSet *set, double *part, const InputTerm *term, Estimate *sum)
{
    const Counter *counter = &set->plan->counters.items[term->counter];
    Merge merge = { 0 };

    for (size_t i = 0; i < counter->memberships.n; i++) {
        const Membership *member = &counter->memberships.items[i];

        if (input_term_uses(term, i))
            counts_merge(group_counts(set, part, member->group), member->position, &merge);
    }

    /* Where the subject did not run, it counted nothing. */
    if (merge.enabled == 0)
        return;
    if (isnan(merge.count))
        sum->flaw = flaw_of_event(counter->name);
    sum->count += merge_scale(&merge);
    sum->enabled += merge.enabled;
    sum->running += MIN(merge.running, merge.enabled);
}

static void estimate_row(const UsageSet *set, const Usage *usage, uint64_t length, double *sum, Table *table,
                         size_t index)
{
    const Plan *plan = set->plan;
    TableRow *row = &table->rows[index];

    row->coverage = NAN;
    row->duration = usage ? (double)sum_buckets(usage, set, length, sum) : 0;
    for (size_t i = 0; i < set->classes.n && row->duration > 0; i++)
        row->cpu_time += sum[i * part_width(set) + DELTA_TIME];

    for (size_t i = 0; i < plan->inputs.n; i++) {
        const Input *input = &plan->inputs.items[i];
        Estimate *estimate = &table->estimates[i][index];

        estimate->n_sites = 1;
        if (row->cpu_time == 0)
            continue;
        for (size_t part = 0; part < set->classes.n; part++)
            if (set->classes.items[part].in_view[input->view])
                FOR_EACH(term, input->terms)
                    estimate_term(set, sum + part * part_width(set), term, estimate);
        row->coverage = fmin(row->coverage, estimate_coverage(estimate));
    }
}

/*
 * A workload's time without work counts as observed. So even the totals of a counter that is refuted whenever
 * there is work would give a rate, of 0.
 */
static void withhold_totals(Table *table, const PlannedEvent *event)
{
    for (size_t row = 0; row < table->n_rows; row++) {
        if (table->estimates[event->input][row].flaw != FLAW_TOO_LITTLE)
            continue;
        FOR_EACH(account, table->totals)
            if (text_equal(account->event, event->name) && text_equal(account->pmu, event->pmu))
                account->totals[row] = (Total){ NAN, NAN };
    }
}

static int report_totals(UsageSet *set, Frame *frame, Table *table, const UsageRow *rows)
{
    LedgerRow **totals = arena_new(&frame->arena, LedgerRow *, table->n_rows);
    if (!totals)
        return -ENOMEM;

    usage_set_post(set);
    for (size_t i = 0; i < table->n_rows; i++)
        totals[i] = rows[i].usage ? rows[i].usage->totals : NULL;
    if (ledger_report(&set->ledger, table, &frame->arena, totals) < 0)
        return -ENOMEM;
    FOR_EACH(event, set->plan->events)
        if (event->availability.reason == REASON_OK)
            withhold_totals(table, event);
    return 0;
}

Table *usage_set_report(UsageSet *set, Frame *frame, SubjectKind kind, const UsageRow *rows, size_t n,
                        Availability obstacle)
{
    assert(set->plan);
    Table *table = frame_add_table(frame, set->plan->schema, kind, n);
    double *sum = arena_new(&frame->arena, double, bucket_width(set));
    if (!table || !sum)
        return NULL;

    table->sampled_at = set->sampled_at;
    table->obstacle = obstacle;
    for (size_t i = 0; i < n; i++) {
        if (table_set_subject(table, &frame->arena, i, &rows[i].subject) < 0)
            return NULL;
        table->rows[i].place = rows[i].place;
        estimate_row(set, rows[i].usage, frame->request.length, sum, table, i);
    }
    if (frame->request.totals && report_totals(set, frame, table, rows) < 0)
        return NULL;
    return table_evaluate(table, &frame->arena) < 0 ? NULL : table;
}
