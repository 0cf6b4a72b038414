/* perfstatctl plan and explain: what would be opened, and why. */
#include <math.h>
#include <stdio.h>

#include "core/base/text.h"
#include "daemon/common/describe.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/output.h"

typedef struct Totals {
    size_t descriptors_per_cpu, series;
    double coverage;
} Totals;

static Totals add_up(const Plan *plan, ScopeMask scopes)
{
    Totals totals = { .series = series_count(plan, scopes), .coverage = 1 };

    FOR_EACH_CPU(cpu, &plan->layout.selected) {
        size_t n = 0;
        FOR_EACH(bank, plan->banks)
            if (bank->kind != PMU_UNCORE && cpu_set_has(&bank->cpus, cpu) && bank_descriptors(bank, 1) > 0)
                n += plan_descriptors_per_site(plan, (size_t)(bank - plan->banks.items));
        totals.descriptors_per_cpu = MAX(totals.descriptors_per_cpu, n);
    }
    FOR_EACH(group, plan->groups)
        totals.coverage = MIN(totals.coverage, group->expected_coverage);
    return totals;
}

static const char *print_cpus(Buffer *text, const Bank *bank)
{
    CpuSet cpus = { 0 };

    FOR_EACH(site, bank->sites)
        cpu_set_add(&cpus, site->cpu);
    buffer_clear(text);
    cpu_set_print(&cpus, text);
    return buffer_text(text) ?: "";
}

static int print_group_json(const Plan *plan, const Group *group)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };
    const Bank *bank = &plan->banks.items[group->bank];
    const char *names[GROUP_LIMIT];
    JsonLine line = { 0 };

    for (size_t i = 0; i < group->counters.n; i++)
        names[i] = plan->counters.items[group->counters.items[i]].name;
    json_line_number(&line, "group", (double)(group - plan->groups.items));
    json_line_text(&line, "pmu", bank->name);
    json_line_strings(&line, "events", &(Strings){ names, group->counters.n, 0 });
    json_line_text(&line, "cpus", print_cpus(&cpus, bank));
    json_line_number(&line, "instances", (double)bank->n_instances);
    json_line_number(&line, "descriptors", (double)bank_descriptors(bank, group->counters.n));
    json_line_number(&line, "coverage", group->expected_coverage);
    return json_line_print(&line);
}

static void add_metric_plan(JsonLine *line, const Plan *plan, const Metric *metric)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Indices groups = { 0 };

    json_line_text(line, "metric", metric->name);
    if (metric->pmu)
        json_line_text(line, "pmu", metric->pmu);
    json_line_availability(line, metric->availability);
    json_line_number(line, "coverage",
                     metric->availability.reason == REASON_OK ? plan_expected_coverage(plan, metric) : NAN);
    line->failed |= plan_list_groups(plan, metric, &scratch, &groups) < 0;
    json_line_indices(line, "groups", &groups);
}

static int print_plan_json(const Plan *plan, Totals totals)
{
    JsonLine line = { 0 };
    int r = 0;

    for (size_t i = 0; r == 0 && i < plan->groups.n; i++)
        r = print_group_json(plan, &plan->groups.items[i]);
    for (size_t i = 0; r == 0 && i < plan->metrics.n && !plan->metrics.items[i].hidden; i++) {
        add_metric_plan(&line, plan, &plan->metrics.items[i]);
        r = json_line_print(&line);
    }
    if (r < 0)
        return r;

    json_line_bool(&line, "summary", true);
    json_line_number(&line, "groups", (double)plan->groups.n);
    json_line_number(&line, "descriptors", (double)plan->n_descriptors);
    json_line_number(&line, "descriptors_per_cpu", (double)totals.descriptors_per_cpu);
    json_line_number(&line, "series", (double)totals.series);
    if (plan->cgroups)
        json_line_number(&line, "series_per_cgroup", (double)series_count_per_workload(plan->cgroups));
    json_line_number(&line, "coverage", totals.coverage);
    return json_line_print(&line);
}

static void print_capacity(const Bank *bank, unsigned budget)
{
    if (bank->capacity.general == 0)
        return;
    printf("PMU %s has %u general-purpose counters", bank->name, bank->capacity.general);
    if (bank->capacity.held > 0)
        printf("; others hold %u", bank->capacity.held);
    if (bank->capacity.cycles_held)
        printf("; its cycle counter is taken");
    if (bank->n_turns > 1 && bank->keeps_budget)
        printf("; to use at most %u, groups are enabled in %u turns", budget, bank->n_turns);
    puts(".");
}

static int print_plan_tables(const Plan *plan, const Settings *settings, Totals totals)
{
    CLEANUP(text_table_done) TextTable groups = { .alignment = "rllrrl" }, metrics = { .alignment = "lrl" };
    CLEANUP(buffer_done) Buffer cpus = { 0 }, events = { 0 };

    text_table_add(&groups, "GROUP\tPMU\tCPUS\tFDS\tCOVERAGE\tEVENTS");
    FOR_EACH(group, plan->groups) {
        const Bank *bank = &plan->banks.items[group->bank];

        buffer_clear(&events);
        plan_describe_group(&events, plan, group);
        text_table_add(&groups, "%td\t%s\t%s\t%zu\t%.0f%%\t%s", group - plan->groups.items, bank->name,
                       print_cpus(&cpus, bank), bank_descriptors(bank, group->counters.n),
                       100 * group->expected_coverage, buffer_text(&events) ?: "");
    }

    text_table_add(&metrics, "%s", "");
    text_table_add(&metrics, "METRIC\tCOVERAGE");
    FOR_EACH(metric, plan->metrics)
        if (!metric->hidden && metric->availability.reason == REASON_OK)
            text_table_add(&metrics, "%s\t%.0f%%\t%s", metric->name,
                           100 * plan_expected_coverage(plan, metric), metric->pmu ?: "");
        else if (!metric->hidden)
            text_table_add(&metrics, "%s\t%s\t%s", metric->name, reason_name(metric->availability.reason),
                           metric->pmu ?: "");

    int r = text_table_print(&groups);
    if (r == 0 && plan->metrics.n > 0)
        r = text_table_print(&metrics);
    putchar('\n');
    FOR_EACH(bank, plan->banks)
        print_capacity(bank, settings->counter_budget);
    printf("%zu group%s, %zu descriptors (%zu for each CPU), %zu series; lowest expected coverage %.0f%%.\n",
           plan->groups.n, text_plural(plan->groups.n), plan->n_descriptors, totals.descriptors_per_cpu,
           totals.series, 100 * totals.coverage);
    if (plan->cgroups)
        printf("Each cgroup adds %zu series.\n", series_count_per_workload(plan->cgroups));
    return r;
}

static int command_plan(Invocation *invocation)
{
    CLEANUP(local_plan_done) LocalPlan local = { .capture = invocation_flag(invocation, "host") };

    int r = local_plan_make(&local, invocation, false);
    if (r < 0)
        return r;
    plan_log(local.plan);

    Totals totals = add_up(local.plan, invocation->settings->scopes);
    return invocation->json ? print_plan_json(local.plan, totals)
                            : print_plan_tables(local.plan, invocation->settings, totals);
}

/* For explain too. */
static const Flag flags[] = {
    HOST_FLAG,
    { 0 },
};

const Command plan_command = {
    .name = "plan",
    .usage = "[--host FILE]",
    .summary = "Show the groups that would be opened",
    .flags = flags,
    .settings = SETTINGS_LOADED,
    .run = command_plan,
};

static int print_explanation_json(const Plan *plan, const Metric *metric, const char *series)
{
    JsonLine line = { 0 };

    add_metric_plan(&line, plan, metric);
    json_line_text(&line, "description", metric->description);
    json_line_text(&line, "source", origin_name(metric->origin));
    json_line_text(&line, "formula", metric->formula);
    json_line_strings(&line, "references", &metric->references);
    json_line_strings(&line, "events", &metric->event_names);
    json_line_text(&line, "unit", metric->unit.text);
    json_line_text(&line, "threshold", metric->threshold_formula);
    json_line_text(&line, "series", series);
    json_line_text(&line, "level", metric->level);
    json_line_strings(&line, "originals", &metric->originals);
    json_line_strings(&line, "corrections", &metric->corrections);
    if (metric->availability.reason == REASON_OK)
        json_line_bool(&line, "attributable", !plan_find_unattributable(plan, metric));
    return json_line_print(&line);
}

static int command_explain(Invocation *invocation)
{
    CLEANUP(local_plan_done) LocalPlan local = { .capture = invocation_flag(invocation, "host") };
    CLEANUP(buffer_done) Buffer text = { 0 };
    const char *name = invocation->arguments[0];
    bool is_metric = false;

    invocation->settings->metrics = (Strings){ &name, 1, 1 };
    invocation->settings->events.n = 0;
    invocation->settings->cgroups.metrics.n = invocation->settings->cgroups.events.n = 0;
    int r = local_plan_make(&local, invocation, false);
    if (r < 0)
        return r;

    const Plan *plan = local.plan;
    FOR_EACH_METRIC_NAME(metric, plan) {
        if (!metric->formula)
            return local_refuse_unknown(plan, invocation->error);
        is_metric |= text_equal_nocase(metric->name, name);
    }

    /* The user's metrics are in every plan, whether they were asked for or not. */
    for (size_t i = 0; r == 0 && i < plan->metrics.n && !plan->metrics.items[i].hidden; i++) {
        const Metric *metric = &plan->metrics.items[i];

        if (is_metric ? !text_equal_nocase(metric->name, name)
                      : metric->origin == ORIGIN_USER && !text_list_has(metric->groups, ';', name))
            continue;
        if (invocation->json) {
            r = print_explanation_json(plan, metric, local.series->by_metric[i]);
            continue;
        }
        buffer_add(&text, text.length > 0 ? "\n" : "");
        describe_metric(&text, metric, local.series->by_metric[i], metric->availability);
    }
    if (!buffer_text(&text))
        return -ENOMEM;
    return fputs(text.data, stdout) < 0 ? negative_errno() : r;
}

const Command explain_command = {
    .name = "explain",
    .usage = "METRIC [--host FILE]",
    .summary = "Show a metric's formula and events, and whether it is available",
    .flags = flags,
    .settings = SETTINGS_LOADED,
    .least_arguments = 1,
    .most_arguments = 1,
    .run = command_explain,
};
