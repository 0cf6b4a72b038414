#include "daemon/common/describe.h"

#include "core/base/text.h"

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

static void describe_counting(Buffer *out, const Metric *metric)
{
    begin_field(out, "Scopes");
    FOR_EACH_SCOPE(scope, metric->scopes)
        buffer_printf(out, "%s%s", scope == scope_next(metric->scopes, 0) ? "" : ", ", scope_name(scope));
    FOR_EACH(group, metric->counted_in)
        add_field(out, group == metric->counted_in.items ? "Counted in" : "", *group);
    add_field(out, "Cgroups", metric->for_cgroups);
}

void describe_metric(Buffer *out, const Metric *metric, const char *series, Availability availability)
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
    if (metric->availability.reason == REASON_OK)
        describe_counting(out, metric);
    if (series) {
        begin_field(out, "Series");
        buffer_printf(out, "perfstat_SCOPE_%s", series);
    }

    add_field(out, "Available", availability.reason == REASON_OK ? "yes" : "no");
    if (availability.reason != REASON_OK)
        buffer_printf(out, " (%s): %s", reason_name(availability.reason), availability.detail);
    buffer_add(out, "\n");
}
