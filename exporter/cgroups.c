#include "exporter/cgroups.h"

#include "exporter/exposition.h"
#include "exporter/workloads.h"

static const char *labels_of(Cgroup *cgroup, Buffer *labels)
{
    bool nested = cgroup->parent != NULL;
    CgroupNames names;

    if (cgroup->labels && cgroup->labelled_as_nested == nested)
        return cgroup->labels;
    cgroup_path_names(cgroup->path, &names);
    buffer_clear(labels);
    labels_add(labels, "cgroup", cgroup->path);
    labels_add(labels, "unit", names.unit);
    labels_add(labels, "pod_uid", names.pod_uid);
    labels_add(labels, "container_id", names.container_id);
    labels_add(labels, "nested", nested ? "true" : "false");

    free(cgroup->labels);
    cgroup->labels = buffer_text(labels) ? strdup(labels->data) : NULL;
    cgroup->labelled_as_nested = nested;
    return cgroup->labels;
}

static bool write_workloads(Writer *writer, Cgroups *cgroups, const SeriesNames *names)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    CLEANUP(buffer_done) Buffer text = { 0 };
    Workload *workloads = arena_new(&arena, Workload, cgroups->n);
    size_t n = 0;

    cgroups_link(cgroups);
    FOR_EACH_CGROUP(cgroup, cgroups) {
        const char *labels = labels_of(cgroup, &text);
        if (!workloads || !labels)
            return false;
        workloads[n++] = (Workload){ cgroup->usage, &cgroups->meter, names, labels, cgroup->partly_measured };
    }
    workloads_write(writer, "cgroup", workloads, n);
    return true;
}

/* What the plan allows may still go uncounted. */
static void end_availability(Writer *writer, const Cgroups *cgroups, Reason reason)
{
    if (reason == REASON_OK && !cgroups->method)
        reason = engine_is_paused(cgroups->engine) ? REASON_PAUSED : REASON_UNSUPPORTED;
    writer_label(writer, "reason", reason_name(reason));
    writer_end(writer, reason == REASON_OK);
}

static void write_availability(Writer *writer, const Cgroups *cgroups, const Plan *plan)
{
    writer_family(writer, FAMILY_GAUGE, "Whether the metric can be measured for cgroups, and if not, why.",
                  "perfstat_cgroup_metric_available");
    FOR_EACH_METRIC_NAME(metric, plan) {
        Reason reason = metric->availability.reason;

        for (size_t i = 1; i < plan_count_variants(plan, metric); i++)
            reason = metric[i].availability.reason == REASON_OK ? REASON_OK : reason;
        writer_begin(writer);
        writer_label(writer, "metric", metric->name);
        end_availability(writer, cgroups, reason);
    }

    writer_family(writer, FAMILY_GAUGE, "Whether the event can be counted for cgroups, and if not, why.",
                  "perfstat_cgroup_event_available");
    FOR_EACH(event, plan->events) {
        writer_begin(writer);
        writer_label(writer, "event", event->name);
        if (*event->pmu)
            writer_label(writer, "pmu", event->pmu);
        end_availability(writer, cgroups, event->availability.reason);
    }
}

void cgroups_write(Writer *writer, Cgroups *cgroups, const Plan *plan, const SeriesNames *names)
{
    if (cgroups->meter.plan && !write_workloads(writer, cgroups, names))
        writer->out->failed = true;
    write_availability(writer, cgroups, plan);
    exposition_write_formulas(writer, "perfstat_cgroup", plan, names);

    writer_family(writer, FAMILY_GAUGE, "Cgroups that match, by what has become of them.",
                  "perfstatd_cgroups");
    writer_labelled(writer, "state", "exported", (double)(cgroups->n - cgroups->n_removed));
    writer_labelled(writer, "state", "removed", (double)cgroups->n_removed);
    writer_labelled(writer, "state", "left_out", (double)cgroups_left_out(cgroups));
    writer_family(writer, FAMILY_GAUGE, "How counts are attributed to cgroups.",
                  "perfstatd_cgroup_method_info");
    writer_labelled(writer, "method", cgroups->method ? cgroups->method->name : "none", 1);
    writer_single(writer, FAMILY_COUNTER, "perfstatd_cgroup_read_errors_total",
                  "Reads for cgroups that failed.", (double)cgroups->read_errors);
}
