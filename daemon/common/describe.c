#include "daemon/common/describe.h"

#include "core/base/text.h"

int list_metric_groups(const Plan *plan, const Metric *metric, Arena *arena, Indices *groups)
{
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        if (metric->recipe.operands[i].kind != OPERAND_INPUT)
            continue;
        FOR_EACH(term, plan->inputs.items[metric->recipe.operands[i].index].terms) {
            const Counter *counter = &plan->counters.items[term->counter];

            for (size_t membership = 0; membership < counter->memberships.n; membership++)
                if (input_term_uses(term, membership) &&
                    indices_add(arena, groups, counter->memberships.items[membership].group) < 0)
                    return -ENOMEM;
        }
    }
    return 0;
}

void describe_group(Buffer *out, const Plan *plan, const Group *group)
{
    FOR_EACH(counter, group->counters)
        buffer_printf(out, "%s%s", counter == group->counters.items ? "" : ", ",
                      plan->counters.items[*counter].name);
}

static void begin_field(Buffer *out, const char *name)
{
    buffer_printf(out, "\n  %-10s ", name);
}

static void add_field(Buffer *out, const char *name, const char *text)
{
    if (!text || !*text)
        return;
    begin_field(out, name);
    buffer_add(out, text);
}

static void describe_counting(Buffer *out, const Plan *plan, const Metric *metric)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Indices groups = { 0 };

    begin_field(out, "Scopes");
    FOR_EACH_SCOPE(scope, metric->scopes)
        buffer_printf(out, "%s%s", scope == scope_next(metric->scopes, 0) ? "" : ", ", scope_name(scope));

    out->failed |= list_metric_groups(plan, metric, &scratch, &groups) < 0;
    FOR_EACH(index, groups) {
        const Group *group = &plan->groups.items[*index];

        begin_field(out, index == groups.items ? "Counted in" : "");
        buffer_printf(out, "%s {", plan->banks.items[group->bank].name);
        describe_group(out, plan, group);
        buffer_printf(out, "}, expected to run %.0f%% of the time", 100 * group->expected_coverage);
    }
}

static void describe_attribution(Buffer *out, const Plan *plan, const Metric *metric)
{
    const Bank *bank = plan_find_unattributable(plan, metric);

    if (bank) {
        begin_field(out, "Cgroups");
        buffer_printf(out, "no: it cannot be attributed to a cgroup or a task, since %s counts for %s",
                      bank->name, bank->kind == PMU_UNCORE ? "several CPUs together (uncore)" : "whole CPUs");
    } else if (plan->cgroups) {
        FOR_EACH(twin, plan->cgroups->metrics)
            if (text_equal(twin->name, metric->name) && text_equal(twin->pmu, metric->pmu))
                add_field(out, "Cgroups", twin->availability.detail ?: twin->formula);
    }
}

void describe_metric(Buffer *out, const Plan *plan, const Metric *metric, const char *series,
                     Availability availability)
{
    buffer_printf(out, "%s%s%s", metric->name, metric->pmu ? " on " : "", metric->pmu ?: "");
    add_field(out, "About", metric->description);
    if (metric->formula)
        add_field(out, "Source", metric->origin == ORIGIN_USER ? metric->where : origin_name(metric->origin));
    add_field(out, "Formula", metric->formula);
    FOR_EACH(reference, metric->references)
        add_field(out, reference == metric->references.items ? "Where" : "", *reference);
    for (size_t i = 0; i < metric->originals.n; i++) {
        add_field(out, "Original", metric->originals.items[i]);
        add_field(out, "Corrected", metric->corrections.items[i]);
    }
    if (metric->unit.scale != 1 || *metric->unit.text) {
        begin_field(out, "Unit");
        buffer_printf(out, "times %g%s%s", metric->unit.scale, *metric->unit.text ? ", in " : "",
                      metric->unit.text);
    }
    add_field(out, "Level", metric->level);
    add_field(out, "Threshold", metric->threshold_formula);

    FOR_EACH(name, metric->event_names)
        if (name == metric->event_names.items)
            add_field(out, "Events", *name);
        else
            buffer_printf(out, ", %s", *name);
    if (metric->availability.reason == REASON_OK) {
        describe_counting(out, plan, metric);
        describe_attribution(out, plan, metric);
    }
    if (series) {
        begin_field(out, "Series");
        buffer_printf(out, "perfstat_SCOPE_%s", series);
    }

    add_field(out, "Available", availability.reason == REASON_OK ? "yes" : "no");
    if (availability.reason != REASON_OK)
        buffer_printf(out, " (%s): %s", reason_name(availability.reason), availability.detail);
    buffer_add(out, "\n");
}
