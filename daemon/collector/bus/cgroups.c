/* The methods that list cgroups, with their values and their delays. */
#include "daemon/collector/bus/filter.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/common/bus_names.h"

/* `type` is that of an array. */
static void begin_list(Rows *rows, const char *key, const char *type)
{
    rows_count(rows, key, strlen(type) + 1 + sizeof(uint64_t));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'e', "sv"));
    TRY(rows, sd_bus_message_append(rows->reply, "s", key));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'v', type));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'a', type + 1));
}

static void end_list(Rows *rows)
{
    for (int open = 0; open < 3; open++)
        TRY(rows, sd_bus_message_close_container(rows->reply));
}

static void add_delays(Rows *rows, const DelayRow *row)
{
    static const char *const keys[N_DELAYS] = { "waiting", "throttled", "pressure", "steal" };

    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        if (!isnan(delay_rate(row, row->delays[kind])))
            row_add(rows, keys[kind], "d", delay_rate(row, row->delays[kind]));
    if (row->culprits.n == 0 || row->duration == 0)
        return;

    begin_list(rows, "culprits", "a(sd)");
    FOR_EACH(culprit, row->culprits) {
        if (culprit->waiting.recent == 0)
            continue;
        rows_count(rows, culprit->name, sizeof(double));
        TRY(rows, sd_bus_message_open_container(rows->reply, 'r', "sd"));
        TRY(rows, bus_append_text(rows->reply, culprit->name));
        TRY(rows, sd_bus_message_append(rows->reply, "d", delay_rate(row, culprit->waiting)));
        TRY(rows, sd_bus_message_close_container(rows->reply));
    }
    end_list(rows);
}

static void add_cgroup_values(Rows *rows, const Table *table, size_t row)
{
    begin_list(rows, "values", "a(sssd)");
    FOR_EACH(metric, table->plan->metrics) {
        const MetricValue *value = table_value(table, metric, row);
        if (!value)
            continue;
        rows_count(rows, metric->name, 0);
        rows_count(rows, metric->pmu ?: "", 0);
        rows_count(rows, metric->unit.text, sizeof(double));
        TRY(rows, sd_bus_message_open_container(rows->reply, 'r', "sssd"));
        TRY(rows, bus_append_text(rows->reply, metric->name));
        TRY(rows, bus_append_text(rows->reply, metric->pmu));
        TRY(rows, bus_append_text(rows->reply, metric->unit.text));
        TRY(rows, sd_bus_message_append(rows->reply, "d", value->value * metric->unit.scale));
        TRY(rows, sd_bus_message_close_container(rows->reply));
    }
    end_list(rows);
}

static void add_cgroup(Rows *rows, const Frame *frame, const Table *table, size_t index)
{
    const TableRow *row = &table->rows[index];
    const DelayRow *delays = frame_delays_of(frame, row->subject.name);

    row_begin(rows, "cgroup", row->subject.name, NULL);
    row_add_text(rows, "unit", row->subject.unit);
    row_add_text(rows, "pod_uid", row->subject.pod_uid);
    row_add_text(rows, "container_id", row->subject.container_id);
    row_add(rows, "nested", "b", row->subject.nested);
    row_add(rows, "removed", "b", row->subject.removed);
    row_add(rows, "partly_measured", "b", row->subject.partly_measured);
    row_add(rows, "cpus", "d", row->cpu_time > 0 ? row->cpu_time / row->duration : 0.0);
    if (!isnan(row->coverage))
        row_add(rows, "coverage", "d", row->coverage);
    if (delays)
        add_delays(rows, delays);
    add_cgroup_values(rows, table, index);
    row_end(rows);
}

static int list_cgroups(sd_bus_message *call, BusObject *object, uint64_t length, sd_bus_error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r =
        bus_get_frame(object, (FrameRequest){ .length = length, .cgroups = true, .delays = true }, &frame);
    if (r < 0)
        return r;

    const Table *table = frame_table(frame, SUBJECT_CGROUP);
    if (!table)
        return bus_fail(error, BUS_ERROR("NotCounted"),
                        "no cgroups are selected; see 'cgroups' in perfstatd.json(5)");
    if (frame->health.cgroups.failure)
        return bus_fail(error, BUS_ERROR("NotCounted"), "cgroups cannot be counted: %s",
                        frame->health.cgroups.failure);

    Rows rows = rows_begin(call, object);
    for (size_t row = 0; row < table->n_rows; row++)
        add_cgroup(&rows, frame, table, row);
    return rows_send(&rows);
}

int method_list_cgroups(sd_bus_message *call, void *object, sd_bus_error *error)
{
    return list_cgroups(call, object, WHOLE_WINDOW, error);
}

int method_list_cgroups_over(sd_bus_message *call, void *object, sd_bus_error *error)
{
    uint64_t usec;

    int r = sd_bus_message_read(call, "t", &usec);
    return r < 0 ? r : list_cgroups(call, object, bus_length_from_usec(usec), error);
}
