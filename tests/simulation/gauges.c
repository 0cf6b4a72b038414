/* The rules for metrics. */
#include <inttypes.h>

#include "core/base/text.h"
#include "tests/simulation/audit.h"

/* A lone event that dies in the last 128th of an interval is taken for one whose clock is a little off. */
#define SUM_TOLERANCE (1.0 / 127)

/* The spans that the window covers on one CPU, taken together. */
typedef struct Recent {
    CpuSpan all;
    size_t n_spans;
    bool is_of_one_plan;
} Recent;

static const Span *span_of_age(const Audit *audit, size_t age)
{
    return &audit->spans[(audit->n_spans - 1 - age) % MOST_SPANS];
}

/* A window is made of whole spans. It may be longer than asked by a step of a 32nd, and by one span. */
static size_t count_spans(const Audit *audit, uint64_t duration)
{
    uint64_t interval = audit->choices.interval, asked = roundup(audit->choices.window, interval);
    uint64_t sum = 0, longest = 0;
    size_t n = 0;

    for (; sum < duration && n < MIN(audit->n_spans, (size_t)MOST_SPANS); n++) {
        sum += span_of_age(audit, n)->length;
        longest = MAX(longest, span_of_age(audit, n)->length);
    }
    REQUIRE(sum == duration && duration + interval / 2 >= MIN(asked, audit->spanned) &&
                duration <= asked + asked / 32 + longest,
            "a window of %" PRIu64 " ns covers %" PRIu64 " of the last %" PRIu64, asked, duration,
            audit->spanned);

    /* The first span after a restart may be empty for the window, and yet hold counts. */
    while (n < MIN(audit->n_spans, (size_t)MOST_SPANS) && span_of_age(audit, n)->length == 0)
        n++;
    return n;
}

static Recent sum_spans(const Audit *audit, size_t n_spans, int cpu)
{
    Recent recent = { { .least_load = MOST_LOAD }, n_spans, n_spans <= audit->n_spans_of_plan };

    for (size_t age = 0; age < n_spans; age++) {
        const Span *span = span_of_age(audit, age);
        const CpuSpan *part = &span->cpus[cpu];

        recent.all.least_load = MIN(recent.all.least_load, part->least_load);
        recent.all.most_load = MAX(recent.all.most_load, part->most_load);
        recent.all.ran |= part->ran;
        recent.all.is_whole |= part->is_whole && span->length > 0 && age < audit->n_spans_of_plan;
        for (int event = 0; event < N_EVENTS; event++) {
            recent.all.gains[event].count += part->gains[event].count;
            recent.all.gains[event].observed_seconds += part->gains[event].observed_seconds;
        }
    }
    return recent;
}

static const MetricState *find_metric(const Snapshot *snapshot, const char *name, const char *suffix)
{
    size_t length = strlen(name);

    FOR_EACH(metric, snapshot->plan->metrics)
        if (strncmp(metric->name, name, length) == 0 && text_equal(metric->name + length, suffix))
            return snapshot_metric(snapshot, metric);
    return NULL;
}

/* A metric may use one of an event's groups, where the totals merge them all. */
static bool is_in_one_group(const Plan *plan, int event)
{
    FOR_EACH(planned, plan->events)
        if (text_equal(planned->name, event_name(event)))
            return plan->counters.items[planned->counter].memberships.n == 1;
    return false;
}

static void check_rate(Audit *audit, const Recent *recent, int event, int cpu, double rate,
                       bool follows_totals)
{
    double weight = (double)event_weight(event, cpu) * SECOND;
    double least = weight * recent->all.least_load, most = weight * recent->all.most_load;
    Total gain = recent->all.gains[event];
    const char *name = event_name(event);

    if (isnan(rate)) {
        REQUIRE(!recent->all.is_whole && !(follows_totals && gain.observed_seconds > 0),
                "%s ran on CPU %d, but its rate is absent", name, cpu);
        audit->absent_gauges++;
        return;
    }
    REQUIRE(HAS(recent->all.ran, event), "%s did not run on CPU %d, but its rate is %g", name, cpu, rate);
    REQUIRE(is_between(rate, least, most, 0), "%s on CPU %d has a rate of %g, not %g to %g", name, cpu, rate,
            least, most);
    REQUIRE(!follows_totals ||
                is_near(rate * gain.observed_seconds, gain.count, audit->noise * (double)recent->n_spans),
            "%s on CPU %d has a rate of %.12g, but its totals say %.12g", name, cpu, rate,
            gain.count / gain.observed_seconds);
    audit->exact_gauges += follows_totals || least == most;
}

/* The rate at a place is the sum of those on its CPUs, and absent if one of them is. */
static void check_sums(const Audit *audit, const Layout *layout, int event, const MetricValue *values)
{
    for (size_t index = 0; index < layout->places.n; index++) {
        const Place *place = &layout->places.items[index];
        Mask cpus = machine_cpus_at(place) & audit->cpus;
        double sum = cpus ? 0 : NAN, rate = values[index].value;

        FOR_EACH_BIT(cpu, cpus)
            sum += values[layout->place_of[cpu][SCOPE_CPU]].value;
        REQUIRE(isnan(sum) ? isnan(rate) : is_near(rate, sum, sum * SUM_TOLERANCE),
                "%s at %s %d has a rate of %g, and its CPUs one of %g", event_name(event),
                scope_name(place->scope), place->id, rate, sum);
        REQUIRE(isnan(rate) || (values[index].coverage > 0 && values[index].coverage <= 1),
                "%s has a value at a coverage of %g", event_name(event), values[index].coverage);
    }
}

static void check_ratio(const Snapshot *snapshot)
{
    const MetricState *ratio = find_metric(snapshot, "ratio", "");
    const Plan *plan = snapshot->plan;

    if (!ratio || !is_in_one_group(plan, NUMERATOR) || !is_in_one_group(plan, DENOMINATOR))
        return;
    const MetricValue *above = find_metric(snapshot, event_name(NUMERATOR), RATE_SUFFIX)->values,
                      *below = find_metric(snapshot, event_name(DENOMINATOR), RATE_SUFFIX)->values;
    for (size_t place = 0; place < plan->layout.places.n; place++) {
        double wanted = above[place].value / below[place].value, actual = ratio->values[place].value;

        REQUIRE(isfinite(wanted) ? is_near(actual, wanted, 0) : isnan(actual),
                "the ratio at place %zu is %g, not %g", place, actual, wanted);
    }
}

static void check_all_absent(const Snapshot *snapshot)
{
    FOR_EACH(metric, snapshot->plan->metrics) {
        const MetricState *state = snapshot_metric(snapshot, metric);

        REQUIRE(state->availability.reason != REASON_OK, "%s is available, but nothing is counted",
                metric->name);
        for (size_t place = 0; state->values && place < snapshot->plan->layout.places.n; place++)
            REQUIRE(isnan(state->values[place].value), "%s has a value, but nothing is counted",
                    metric->name);
    }
}

void audit_gauges(Audit *audit, const Snapshot *snapshot, bool paused)
{
    const Layout *layout = &snapshot->plan->layout;
    Recent recent[N_CPUS];

    if (paused || audit->cpus == 0) {
        check_all_absent(snapshot);
        return;
    }
    size_t n_spans = count_spans(audit, snapshot->duration);
    for (int cpu = 0; cpu < N_CPUS; cpu++)
        recent[cpu] = sum_spans(audit, n_spans, cpu);

    FOR_EACH_BIT(event, audit->choices.events) {
        const MetricState *state = find_metric(snapshot, event_name(event), RATE_SUFFIX);
        bool in_one_group = is_in_one_group(snapshot->plan, event);

        REQUIRE(state && state->values, "the rate of %s is not planned", event_name(event));
        FOR_EACH_BIT(cpu, audit->cpus)
            check_rate(audit, &recent[cpu], event, cpu, state->values[layout->place_of[cpu][SCOPE_CPU]].value,
                       in_one_group && recent[cpu].is_of_one_plan);
        check_sums(audit, layout, event, state->values);
    }
    check_ratio(snapshot);
}
