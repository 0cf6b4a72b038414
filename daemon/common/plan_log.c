#include "daemon/common/plan_log.h"

#include "core/base/text.h"
#include "daemon/common/describe.h"
#include "daemon/common/log.h"

typedef struct Gap {
    const char *name, *pmu;
    Availability availability;
} Gap;

/* Metrics come first, and then events. */
static Gap gap_at(const Plan *plan, size_t i)
{
    if (i >= plan->metrics.n) {
        const PlannedEvent *event = &plan->events.items[i - plan->metrics.n];
        return (Gap){ event->name, NULL, event->availability };
    }
    const Metric *metric = &plan->metrics.items[i];
    return metric->hidden ? (Gap){ 0 } : (Gap){ metric->name, metric->pmu, metric->availability };
}

/* One line for all that are missing for the same cause as the first. */
static void report_cause(const Plan *plan, size_t first)
{
    enum { MOST_NAMES = 16 };
    Availability cause = gap_at(plan, first).availability;
    Error names = { "" };
    size_t n = 0;

    for (size_t i = 0; i < plan->metrics.n + plan->events.n; i++) {
        Gap gap = gap_at(plan, i);
        if (!text_equal(gap.availability.detail, cause.detail))
            continue;
        if (i < first)
            return;
        if (n++ < MOST_NAMES)
            error_append(&names, "%s%.80s%s%s", n > 1 ? ", " : "", gap.name, gap.pmu ? " on " : "",
                         gap.pmu ?: "");
    }
    if (n > MOST_NAMES)
        error_append(&names, " and %zu more", n - MOST_NAMES);
    log_event(reason_is_fixable(cause.reason) ? LOG_WARNING : LOG_INFO, "unavailable",
              "%s %s unavailable%s (%s): %s", names.message, n == 1 ? "is" : "are",
              plan->for_tasks ? " for cgroups and tasks" : "", reason_name(cause.reason), cause.detail);
}

/* What the probes have found, and what has been made of it. */
static void log_groups(const Plan *plan)
{
    CLEANUP(buffer_done) Buffer text = { 0 };

    FOR_EACH(bank, plan->banks)
        if (bank->kind == PMU_CORE)
            log_debug(
                "probed %s: %u general-purpose counters, of which others hold %u; the cycle counter is %s",
                bank->name, bank->capacity.general, bank->capacity.held,
                bank->capacity.cycles_held ? "held" : "free");
    FOR_EACH(group, plan->groups) {
        const Bank *bank = &plan->banks.items[group->bank];

        buffer_clear(&text);
        plan_describe_group(&text, plan, group);
        log_debug("planned a group on %s, at %zu site%s: %s", bank->name, bank->sites.n,
                  text_plural(bank->sites.n), buffer_text(&text) ?: "");
    }
}

static double event_coverage(const Plan *plan, const PlannedEvent *event)
{
    double coverage = 0;

    FOR_EACH(member, plan->counters.items[event->counter].memberships)
        coverage += plan->groups.items[member->group].expected_coverage;
    return coverage;
}

/* One line for all that will be counted too rarely to be trusted. Events count only if no metric does. */
static void warn_of_low_coverage(const Plan *plan)
{
    const double least = 0.05;
    const char *name = NULL;
    double lowest = least;
    size_t n = 0;

    for (size_t i = 0; i < plan->metrics.n + plan->events.n && !(i == plan->metrics.n && n > 0); i++) {
        Gap item = gap_at(plan, i);
        if (!item.name || item.availability.reason != REASON_OK)
            continue;

        double coverage = i < plan->metrics.n
                              ? plan_expected_coverage(plan, &plan->metrics.items[i])
                              : event_coverage(plan, &plan->events.items[i - plan->metrics.n]);
        n += coverage < least;
        if (coverage < lowest) {
            lowest = coverage;
            name = item.name;
        }
    }
    if (n > 0)
        log_event(
            LOG_WARNING, "coverage",
            "%zu of the metrics or events will be counted under 5%% of the time, %s only %.1f%%; ask for "
            "fewer, and see 'perfstatctl plan'",
            n, name, 100 * lowest);
}

size_t plan_log(const Plan *plan)
{
    size_t n = 0;

    if (log_is_wanted(LOG_DEBUG))
        log_groups(plan);
    FOR_EACH(note, plan->notes)
        log_info("%s", *note);
    for (size_t i = 0; i < plan->metrics.n + plan->events.n; i++)
        if (gap_at(plan, i).availability.reason != REASON_OK) {
            report_cause(plan, i);
            n++;
        }
    FOR_EACH_METRIC_NAME(metric, plan)
        if (metric->threshold_fault) {
            log_event(LOG_WARNING, "unavailable", "the threshold of %s is never judged: %s", metric->name,
                      metric->threshold_fault);
            n++;
        }
    warn_of_low_coverage(plan);
    if (plan->cgroups && !plan->cgroups->mirrors_host)
        n += plan_log(plan->cgroups);
    return n;
}
