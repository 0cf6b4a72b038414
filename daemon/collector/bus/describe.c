/* The methods that say what is measured, and how. */
#include "daemon/common/describe.h"

#include "core/base/text.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/collector/bus/rows.h"

/* A frame with the host's table, and the names of its series. */
static int get_host(BusObject *object, Frame **frame, const SeriesNames **names)
{
    int r = bus_get_frame(object, (FrameRequest){ .length = WHOLE_WINDOW, .scopes = SCOPE_BIT(SCOPE_SYSTEM) },
                          frame);
    if (r < 0)
        return r;

    *names = series_cache_get(&object->series, (*frame)->schema);
    return *names ? 0 : -ENOMEM;
}

int method_list_metrics(sd_bus_message *call, void *object, sd_bus_error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    const SeriesNames *names;

    int r = get_host(object, &frame, &names);
    if (r < 0)
        return r;

    const Table *table = frame_table(frame, SUBJECT_PLACE);
    Rows rows = rows_begin(call, object);
    for (size_t i = 0; i < table->schema->metrics.n && !table->schema->metrics.items[i].hidden; i++) {
        const Metric *metric = &table->schema->metrics.items[i];
        const MetricState *state = &table->metrics[i];

        row_begin(&rows, "metric", metric->name, metric->pmu);
        row_add(&rows, "available", "b", state->availability.reason == REASON_OK);
        row_add_text(&rows, "reason", reason_name(state->availability.reason));
        row_add_text(&rows, "detail", state->availability.detail);
        if (!isnan(state->coverage))
            row_add(&rows, "coverage", "d", state->coverage);
        row_add_text(&rows, "unit", metric->unit.text);
        row_add_text(&rows, "series", names->by_metric[i]);
        row_add_text(&rows, "groups", metric->groups);
        row_add_text(&rows, "description", metric->description);
        row_end(&rows);
    }
    return rows_send(&rows);
}

int method_explain(sd_bus_message *call, void *object, sd_bus_error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    CLEANUP(buffer_done) Buffer text = { 0 };
    const SeriesNames *names;
    const char *name;

    int r = sd_bus_message_read(call, "s", &name);
    if (r >= 0)
        r = get_host(object, &frame, &names);
    if (r < 0)
        return r;

    const Table *table = frame_table(frame, SUBJECT_PLACE);
    const Schema *schema = table->schema;
    const Metric *first = bus_find_metric(schema, name, "", error);
    if (!first)
        return -ENOENT;

    for (const Metric *metric = first; metric < first + metrics_count_variants(&schema->metrics, first);
         metric++)
        describe_metric(&text, metric, names->by_metric[metric - schema->metrics.items],
                        table_metric(table, metric)->availability);
    if (!buffer_text(&text))
        return -ENOMEM;
    text_repair_utf8(text.data);
    return sd_bus_reply_method_return(call, "s", text.data);
}

int method_read_counters(sd_bus_message *call, void *object, sd_bus_error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = bus_get_frame(object, (FrameRequest){ .readings = true }, &frame);
    if (r < 0)
        return r;

    Rows rows = rows_begin(call, object);
    FOR_EACH(reading, frame->readings) {
        row_begin(&rows, "event", reading->event, reading->pmu);
        row_add(&rows, "instance", "u", reading->instance);
        row_add(&rows, "cpu", "i", reading->cpu);
        row_add(&rows, "group", "u", (uint32_t)reading->group);
        row_add(&rows, "value", "t", reading->value);
        row_add(&rows, "enabled", "t", reading->enabled);
        row_add(&rows, "running", "t", reading->running);
        row_end(&rows);
    }
    return rows_send(&rows);
}
