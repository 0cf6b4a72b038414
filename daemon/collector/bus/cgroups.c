#include "daemon/collector/bus/interface.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/collector/cgroup_companion.h"
#include "daemon/collector/manager.h"
#include "daemon/common/bus_names.h"

static void add_values(Rows *rows, const Plan *plan, const MetricValue *values)
{
    rows_count(rows, "values", sizeof("a(sssd)") + sizeof(uint64_t));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'e', "sv"));
    TRY(rows, sd_bus_message_append(rows->reply, "s", "values"));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'v', "a(sssd)"));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'a', "(sssd)"));
    for (size_t i = 0; i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        if (isnan(values[i].value))
            continue;
        rows_count(rows, metric->name, 0);
        rows_count(rows, metric->pmu ?: "", 0);
        rows_count(rows, metric->unit.text, sizeof(double));
        TRY(rows, sd_bus_message_open_container(rows->reply, 'r', "sssd"));
        TRY(rows, bus_append_text(rows->reply, metric->name));
        TRY(rows, bus_append_text(rows->reply, metric->pmu));
        TRY(rows, bus_append_text(rows->reply, metric->unit.text));
        TRY(rows, sd_bus_message_append(rows->reply, "d", values[i].value * metric->unit.scale));
        TRY(rows, sd_bus_message_close_container(rows->reply));
    }
    for (int open = 0; open < 3; open++)
        TRY(rows, sd_bus_message_close_container(rows->reply));
}

static void add_cgroup(Rows *rows, Meter *meter, const Cgroup *cgroup, uint64_t length)
{
    const UsageReport *report = usage_report_over(cgroup->usage, meter, SYSTEM_PLACE, length);
    CgroupNames names;

    cgroup_path_names(cgroup->path, &names);
    row_begin(rows, "cgroup", cgroup->path, NULL);
    row_add_text(rows, "unit", names.unit);
    row_add_text(rows, "pod_uid", names.pod_uid);
    row_add_text(rows, "container_id", names.container_id);
    row_add(rows, "nested", "b", cgroup->parent != NULL);
    row_add(rows, "removed", "b", cgroup->node == NULL);
    row_add(rows, "partly_measured", "b", cgroup->partly_measured);
    row_add(rows, "cpus", "d", report->cpu_time > 0 ? report->cpu_time / report->duration : 0.0);
    if (!isnan(report->coverage))
        row_add(rows, "coverage", "d", report->coverage);
    add_values(rows, meter->plan, report->metrics);
    row_end(rows);
}

static int list_cgroups(sd_bus_message *call, const Manager *manager, uint64_t length, sd_bus_error *error)
{
    Cgroups *cgroups = cgroups_of(manager);

    if (!engine_plan(manager->engine)->cgroups)
        return bus_fail(error, BUS_ERROR("NotCounted"),
                        "no cgroups are selected; see 'cgroups' in perfstatd.json(5)");
    if (!cgroups->method && cgroups->why.message[0])
        return bus_fail(error, BUS_ERROR("NotCounted"), "cgroups cannot be counted: %s",
                        cgroups->why.message);

    Rows rows = rows_begin(call);
    cgroups_link(cgroups);
    FOR_EACH_CGROUP(cgroup, cgroups)
        add_cgroup(&rows, &cgroups->meter, cgroup, length);
    return rows_send(&rows);
}

int method_list_cgroups(sd_bus_message *call, void *context, sd_bus_error *error)
{
    return list_cgroups(call, context, WHOLE_WINDOW, error);
}

int method_list_cgroups_over(sd_bus_message *call, void *context, sd_bus_error *error)
{
    uint64_t usec;

    int r = sd_bus_message_read(call, "t", &usec);
    return r < 0 ? r : list_cgroups(call, context, bus_length_from_usec(usec), error);
}
