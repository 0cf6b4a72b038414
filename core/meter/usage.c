#include "core/base/duration.h"
#include "core/base/text.h"
#include "core/meter/scale.h"
#include "core/meter/usage_rows.h"

static int make_totals(Usage *usage, size_t n)
{
    if (usage->n_totals >= n)
        return 0;
    UsageTotal *totals = reallocarray(usage->totals, n, sizeof(*totals));
    if (!totals)
        return -ENOMEM;
    memset(totals + usage->n_totals, 0, (n - usage->n_totals) * sizeof(*totals));
    usage->totals = totals;
    usage->n_totals = n;
    return 0;
}

static int make_rows(Usage *usage, const Meter *meter)
{
    free(usage->rows);
    usage->rows = calloc(meter_ring_length(meter) + meter->options.keeps_summary,
                         meter_row_width(meter) * sizeof(double));
    usage->bucket = meter->bucket;
    return usage->rows ? 0 : -ENOMEM;
}

Usage *usage_new(Meter *meter, uint64_t now)
{
    Usage *usage = calloc(1, sizeof(*usage));
    if (!usage)
        return NULL;

    LIST_INSERT_HEAD(&meter->all, usage, in_all);
    usage->since = now;
    if (make_totals(usage, meter->accounts.n) < 0 || (meter->plan && make_rows(usage, meter) < 0)) {
        usage_free(usage);
        return NULL;
    }
    return usage;
}

void usage_free(Usage *usage)
{
    if (!usage)
        return;
    LIST_REMOVE(usage, in_all);
    if (usage->starved)
        LIST_REMOVE(usage, in_starved);
    free(usage->rows);
    free(usage->totals);
    free(usage);
}

int meter_open_account(Meter *meter, const char *event, const char *pmu, size_t *index)
{
    UsageAccount account = { event, pmu, false };
    Usage *usage;

    for (*index = 0; *index < meter->accounts.n; ++*index)
        if (text_equal(meter->accounts.items[*index].event, event) &&
            text_equal(meter->accounts.items[*index].pmu, pmu))
            return 0;

    LIST_FOREACH(usage, &meter->all, in_all)
        if (make_totals(usage, meter->accounts.n + 1) < 0)
            return -ENOMEM;
    if (arena_adopt(&meter->lasting, &account.event) < 0 || arena_adopt(&meter->lasting, &account.pmu) < 0)
        return -ENOMEM;
    return array_push(&meter->lasting, &meter->accounts, account);
}

static int lay_out(Meter *meter, const Plan *plan)
{
    meter->offsets = arena_new(&meter->arena, size_t, plan->groups.n);
    meter->event_accounts = arena_new(&meter->arena, size_t, plan->events.n);
    meter->report.inputs = arena_new(&meter->arena, Estimate, plan->inputs.n);
    meter->report.metrics = arena_new(&meter->arena, MetricValue, plan->metrics.n);
    if (!meter->offsets || !meter->event_accounts || !meter->report.inputs || !meter->report.metrics)
        return -ENOMEM;

    meter->width = DELTA_GROUPS;
    for (size_t i = 0; i < plan->groups.n; i++) {
        meter->offsets[i] = meter->width;
        meter->width += DELTA_VALUES + plan->groups.items[i].counters.n;
    }
    for (size_t i = 0; i < plan->events.n; i++) {
        const PlannedEvent *event = &plan->events.items[i];

        meter->event_accounts[i] = NO_INDEX;
        if (event->availability.reason != REASON_OK)
            continue;
        if (meter_open_account(meter, event->name, event->pmu, &meter->event_accounts[i]) < 0)
            return -ENOMEM;
        meter->accounts.items[meter->event_accounts[i]].shown = true;
    }
    return 0;
}

/* A task that is followed anywhere is in every bank and view. */
static int classify(Meter *meter, const Plan *plan, int cpu, uint16_t *index)
{
    size_t n = plan->banks.n + plan->views.n;
    CLEANUP(freep) bool *traits = calloc(n + 1, sizeof(*traits));
    if (!traits)
        return -ENOMEM;

    for (size_t i = 0; i < plan->banks.n; i++)
        traits[i] = cpu < 0 || cpu_set_has(&plan->banks.items[i].cpus, cpu);
    for (size_t i = 0; i < plan->views.n; i++)
        traits[plan->banks.n + i] = cpu < 0 || cpu_set_has(&plan->views.items[i].cpus, cpu);

    for (*index = 0; *index < meter->classes.n; ++*index)
        if (memcmp(meter->classes.items[*index].has_bank, traits, n) == 0)
            return 0;
    bool *kept = arena_copy(&meter->arena, traits, n, sizeof(*traits));
    return kept ? array_push(&meter->arena, &meter->classes, (CpuClass){ kept, kept + plan->banks.n })
                : -ENOMEM;
}

static int make_classes(Meter *meter, const Plan *plan)
{
    uint16_t anywhere;

    meter->class_of = arena_new(&meter->arena, uint16_t, cpu_set_end(&plan->layout.selected));
    if (!meter->class_of || classify(meter, plan, -1, &anywhere) < 0)
        return -ENOMEM;
    FOR_EACH_CPU(cpu, &plan->layout.selected)
        if (classify(meter, plan, cpu, &meter->class_of[cpu]) < 0)
            return -ENOMEM;
    meter->sums = arena_new(&meter->arena, double, meter_row_width(meter));
    meter->spare_delta = arena_new(&meter->arena, uint64_t, meter->width);
    return meter->sums && meter->spare_delta ? 0 : -ENOMEM;
}

double usage_observed_seconds(const Usage *usage, const Meter *meter, size_t account)
{
    const UsageTotal *total = &usage->totals[account];
    uint64_t elapsed = meter->accounts.items[account].shown ? usage_age(usage, meter) : 0;

    return total->earlier_seconds + (double)(elapsed - MIN(total->missed, elapsed)) / SECOND;
}

static void close_stretch(Meter *meter, uint64_t now)
{
    Usage *usage;

    LIST_FOREACH(usage, &meter->all, in_all) {
        for (size_t i = 0; i < meter->accounts.n; i++)
            usage->totals[i] =
                (UsageTotal){ usage->totals[i].count, usage_observed_seconds(usage, meter, i), 0, 0, 0 };
        usage->since = now;
        usage->starved = false;
    }
    LIST_INIT(&meter->starved);
    FOR_EACH(account, meter->accounts)
        account->shown = false;
    meter->sampled_at = now;
}

int meter_start(Meter *meter, const Plan *plan, const EngineOptions *options, uint64_t now)
{
    Usage *usage;

    close_stretch(meter, now);
    arena_done(&meter->arena);
    memset(&meter->classes, 0, sizeof(meter->classes));
    meter->plan = plan;
    meter->options = *options;
    meter->window = window_make(options->window, options->interval);
    meter->bucket = 0;

    int r = lay_out(meter, plan) ?: make_classes(meter, plan);
    LIST_FOREACH(usage, &meter->all, in_all)
        r = r ?: make_rows(usage, meter);
    if (r < 0)
        meter->plan = NULL;
    return r;
}

void meter_zero(Meter *meter)
{
    Usage *usage;

    LIST_FOREACH(usage, &meter->all, in_all) {
        for (size_t i = 0; i < usage->n_totals; i++)
            usage->totals[i] = (UsageTotal){ 0 };
        usage->cpu_seconds = 0;
        usage->since = meter->sampled_at;
    }
}

void meter_done(Meter *meter)
{
    arena_done(&meter->arena);
    arena_done(&meter->lasting);
    *meter = (Meter){ 0 };
}

/* Time on a CPU without a counter stands for the same share of the interval. */
static void close_interval(Usage *usage, uint64_t elapsed)
{
    for (UsageTotal *total = usage->totals; total < usage->totals + usage->n_totals; total++) {
        if (total->observed < total->enabled)
            total->missed += MIN(elapsed, (uint64_t)scale_count((double)elapsed,
                                                                (double)(total->enabled - total->observed),
                                                                (double)total->enabled));
    }
    usage->starved = false;
}

void meter_sample(Meter *meter, uint64_t now)
{
    Usage *usage;

    if (!meter->plan)
        return;
    LIST_FOREACH(usage, &meter->starved, in_starved)
        close_interval(usage, now - MIN(MAX(meter->sampled_at, usage->since), now));
    LIST_INIT(&meter->starved);
    meter->bucket += window_advance(&meter->window, now - meter->sampled_at);
    meter->sampled_at = now;
    meter->interval++;
}

static uint64_t open_bucket(const Meter *meter)
{
    return meter->bucket + window_bucket_is_full(&meter->window);
}

/* Buckets in which it did not run are cleared only now. */
static double *open_row(Usage *usage, const Meter *meter)
{
    uint64_t open = open_bucket(meter);

    for (uint64_t n = MIN(open - usage->bucket, meter_ring_length(meter)); n > 0; n--)
        memset(usage_bucket_row(usage, meter, open - n + 1), 0, meter_row_width(meter) * sizeof(double));
    usage->bucket = open;
    return usage_bucket_row(usage, meter, open);
}

static void record(const Meter *meter, size_t class, double *row, const uint64_t *delta)
{
    const Plan *plan = meter->plan;
    double *part = row + class * meter_part_width(meter);

    part[DELTA_TIME] += (double)delta[DELTA_TIME];
    for (size_t i = 0; i < plan->groups.n; i++) {
        const uint64_t *words = delta + meter->offsets[i];

        if (meter->classes.items[class].has_bank[plan->groups.items[i].bank])
            row_record(meter_group_row(meter, part, i), words[DELTA_ENABLED], words[DELTA_RUNNING],
                       words + DELTA_VALUES, plan->groups.items[i].counters.n, meter->options.unscaled);
    }
}

/* A counter in several groups is merged by running time. Returns whether it went without a counter. */
static bool tally(const Meter *meter, const Counter *counter, const uint64_t *delta, UsageTotal *total)
{
    uint64_t enabled = 0;
    double count = 0, running = 0;

    FOR_EACH(membership, counter->memberships) {
        const uint64_t *words = delta + meter->offsets[membership->group];

        enabled = MAX(enabled, words[DELTA_ENABLED]);
        running += (double)words[DELTA_RUNNING];
        count += words[DELTA_RUNNING] > 0 ? count_from_change(words[DELTA_VALUES + membership->position]) : 0;
    }
    total->enabled += enabled;
    if (running == 0 || isnan(count))
        return enabled > 0;
    total->count += scale_count(count, (double)enabled, running);
    total->observed += enabled;
    return false;
}

void usage_add(Usage *usage, Meter *meter, int cpu, const uint64_t *delta)
{
    const Plan *plan = meter->plan;

    if (!plan || delta[DELTA_TIME] == 0)
        return;
    for (size_t i = 0; usage->interval != meter->interval && i < usage->n_totals; i++)
        usage->totals[i].enabled = usage->totals[i].observed = 0;
    usage->interval = meter->interval;
    usage->cpu_seconds += (double)delta[DELTA_TIME] / SECOND;

    size_t class = cpu < 0 ? 0 : meter->class_of[cpu];
    record(meter, class, open_row(usage, meter), delta);
    if (meter->options.keeps_summary)
        record(meter, class, usage_summary_row(usage, meter), delta);

    bool starved = false;
    for (size_t i = 0; i < plan->events.n; i++) {
        if (meter->event_accounts[i] == NO_INDEX)
            continue;
        const Counter *counter = &plan->counters.items[plan->events.items[i].counter];
        if (meter->classes.items[class].has_bank[counter->bank])
            starved |= tally(meter, counter, delta, &usage->totals[meter->event_accounts[i]]);
    }
    if (starved && !usage->starved)
        LIST_INSERT_HEAD(&meter->starved, usage, in_starved);
    usage->starved |= starved;
}

void usage_prefetch(const Usage *usage, const Meter *meter)
{
    prefetch(usage->totals, usage->n_totals * sizeof(*usage->totals));
    prefetch(usage_bucket_row(usage, meter, open_bucket(meter)), meter_row_width(meter) * sizeof(double));
}
