#include "daemon/collector/bus/interface.h"

#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"
#include "daemon/common/bus_names.h"

int bus_append_text(sd_bus_message *message, const char *text)
{
    CLEANUP(freep) char *valid = strdup(text ?: "");
    if (!valid)
        return -ENOMEM;
    text_repair_utf8(valid);
    return sd_bus_message_append(message, "s", valid);
}

int bus_fail(sd_bus_error *error, const char *name, const char *format, ...)
{
    char message[sizeof(Error)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_repair_utf8(message);
    return sd_bus_error_set(error, name, message);
}

const Metric *bus_find_metric(const Schema *schema, const char *name, const char *where, sd_bus_error *error)
{
    Suggestion suggestion = { .wanted = name };
    Error message;

    FOR_EACH_METRIC_NAME(metric, schema)
        if (metric->formula && text_equal_nocase(metric->name, name))
            return metric;
    FOR_EACH_METRIC_NAME(metric, schema)
        if (metric->formula)
            suggestion_offer(&suggestion, metric->name);
    error_format(&message, "metric '%.100s'%s is not among those that the daemon measures", name, where);
    suggestion_append(&suggestion, &message);
    bus_fail(error, BUS_ERROR("UnknownMetric"), "%s", message.message);
    return NULL;
}

#define GETTER(name)                                                                            \
    static int name(sd_bus *bus, const char *path, const char *interface, const char *property, \
                    sd_bus_message *reply, void *context, sd_bus_error *error)

GETTER(get_text)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    CLEANUP(buffer_done) Buffer cpus = { 0 };

    int r = bus_get_frame(context, (FrameRequest){ 0 }, &frame);
    if (r < 0)
        return r;

    cpu_set_print(&frame->schema->layout.selected, &cpus);
    const char *const texts[][2] = {
        { "State", frame->health.state },
        { "Version", frame->health.version },
        { "LastError", frame->health.last_error },
        { "ConfigHash", frame->health.settings_hash },
        { "Cpus", buffer_text(&cpus) },
        { "CpuId", frame->schema->identity.id },
        { "CpuModel", frame->schema->identity.model_name },
        { "Catalog", frame->schema->catalog_model },
    };
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (text_equal(texts[i][0], property))
            return cpus.failed ? -ENOMEM : bus_append_text(reply, texts[i][1]);
    return -ENOENT;
}

GETTER(get_number)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = bus_get_frame(context, (FrameRequest){ 0 }, &frame);
    if (r < 0)
        return r;

    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        { "SamplesTaken", frame->health.samples },
        { "IntervalUSec", frame->health.interval / MICROSECOND },
        { "WindowUSec", frame->health.window / MICROSECOND },
        { "Groups", frame->health.groups },
        { "Descriptors", frame->health.descriptors },
    };
    for (size_t i = 0; i < ELEMENTS(numbers); i++)
        if (text_equal(numbers[i].name, property))
            return sd_bus_message_append(reply, "t", numbers[i].value);
    return -ENOENT;
}

GETTER(get_texts)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = bus_get_frame(context, (FrameRequest){ 0 }, &frame);
    if (r < 0)
        return r;

    const Strings *list = &frame->health.listen;
    if (text_equal(property, "Notes"))
        list = &frame->health.notes;
    if (text_equal(property, "ConfigFiles"))
        list = &frame->health.settings_files;

    r = sd_bus_message_open_container(reply, 'a', "s");
    for (size_t i = 0; r >= 0 && i < list->n; i++)
        r = bus_append_text(reply, list->items[i]);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

GETTER(get_pauses)
{
    const BusObject *object = context;

    int r = sd_bus_message_open_container(reply, 'a', "(sst)");
    for (const Lease *lease = object->leases.first; r >= 0 && lease; lease = lease->next)
        r = sd_bus_message_append(reply, "(sst)", lease->reason, lease->holder, lease->ends_usec);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

GETTER(get_watches)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = bus_get_frame(context, (FrameRequest){ .processes = true }, &frame);
    if (r < 0)
        return r;

    r = sd_bus_message_open_container(reply, 'a', "(isu)");
    FOR_EACH(table, frame->tables) {
        const TableRow *row = (*table)->rows;
        char comm[16];

        if (r < 0 || (*table)->n_rows == 0 || row->subject.removed)
            continue;
        snprintf(comm, sizeof(comm), "%s", row->subject.name);
        text_repair_utf8(comm);
        r = sd_bus_message_append(reply, "(isu)", row->subject.pid, comm,
                                  row->threads_counted + row->threads_left_out);
    }
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

const char *const bus_changing_properties[] = {
    "State",   "LastError",    "Pauses",     "ConfigHash", "ConfigFiles", "Listen", "Cpus",
    "Catalog", "IntervalUSec", "WindowUSec", "Groups",     "Descriptors", "Notes",  NULL,
};

#define CHANGING SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE
#define CONSTANT SD_BUS_VTABLE_PROPERTY_CONST

/* sd-bus knows only root and capabilities, so the methods that control call bus_authorize() themselves. */
#define OPEN SD_BUS_VTABLE_UNPRIVILEGED

const sd_bus_vtable bus_interface[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_PROPERTY("State", "s", get_text, 0, CHANGING),
    SD_BUS_PROPERTY("Version", "s", get_text, 0, CONSTANT),
    SD_BUS_PROPERTY("SamplesTaken", "t", get_number, 0, 0),
    SD_BUS_PROPERTY("LastError", "s", get_text, 0, CHANGING),
    SD_BUS_PROPERTY("Pauses", "a(sst)", get_pauses, 0, CHANGING),
    SD_BUS_PROPERTY("Watches", "a(isu)", get_watches, 0, 0),
    SD_BUS_PROPERTY("ConfigHash", "s", get_text, 0, CHANGING),
    SD_BUS_PROPERTY("ConfigFiles", "as", get_texts, 0, CHANGING),
    SD_BUS_PROPERTY("Listen", "as", get_texts, 0, CHANGING),
    SD_BUS_PROPERTY("IntervalUSec", "t", get_number, 0, CHANGING),
    SD_BUS_PROPERTY("WindowUSec", "t", get_number, 0, CHANGING),
    SD_BUS_PROPERTY("Cpus", "s", get_text, 0, CHANGING),
    SD_BUS_PROPERTY("CpuId", "s", get_text, 0, CONSTANT),
    SD_BUS_PROPERTY("CpuModel", "s", get_text, 0, CONSTANT),
    SD_BUS_PROPERTY("Catalog", "s", get_text, 0, CHANGING),
    SD_BUS_PROPERTY("Groups", "t", get_number, 0, CHANGING),
    SD_BUS_PROPERTY("Descriptors", "t", get_number, 0, CHANGING),
    SD_BUS_PROPERTY("Notes", "as", get_texts, 0, CHANGING),
    SD_BUS_METHOD_WITH_NAMES("ListMetrics", "", "", "aa{sv}", SD_BUS_PARAM(metrics), method_list_metrics,
                             OPEN),
    SD_BUS_METHOD_WITH_NAMES("ComputeMetric", "sii",
                             SD_BUS_PARAM(metric) SD_BUS_PARAM(cpu) SD_BUS_PARAM(thread), "d",
                             SD_BUS_PARAM(value), method_compute_metric, OPEN),
    SD_BUS_METHOD_WITH_NAMES("GetMetrics", "a{sv}", SD_BUS_PARAM(filter), "aa{sv}", SD_BUS_PARAM(values),
                             method_get_metrics, OPEN),
    SD_BUS_METHOD_WITH_NAMES("Explain", "s", SD_BUS_PARAM(metric), "s", SD_BUS_PARAM(text), method_explain,
                             OPEN),
    SD_BUS_METHOD_WITH_NAMES("ReadCounters", "", "", "aa{sv}", SD_BUS_PARAM(readings), method_read_counters,
                             OPEN),
    SD_BUS_METHOD_WITH_NAMES("ListCgroups", "", "", "aa{sv}", SD_BUS_PARAM(cgroups), method_list_cgroups,
                             OPEN),
    SD_BUS_METHOD_WITH_NAMES("ListCgroupsOver", "t", SD_BUS_PARAM(window_usec), "aa{sv}",
                             SD_BUS_PARAM(cgroups), method_list_cgroups_over, OPEN),
    SD_BUS_METHOD_WITH_NAMES("GetColumns", "st", SD_BUS_PARAM(scope) SD_BUS_PARAM(window_usec), "aa{sv}",
                             SD_BUS_PARAM(values), method_get_columns, OPEN),
    SD_BUS_METHOD_WITH_NAMES("GetDiagnosis", "st", SD_BUS_PARAM(cgroup) SD_BUS_PARAM(window_usec), "aa{sv}",
                             SD_BUS_PARAM(answers), method_get_diagnosis, OPEN),
    SD_BUS_METHOD("Reload", "", "", method_reload, OPEN),
    SD_BUS_METHOD("Reset", "", "", method_reset, OPEN),
    SD_BUS_METHOD_WITH_NAMES("Pause", "st", SD_BUS_PARAM(reason) SD_BUS_PARAM(timeout_usec), "", "",
                             method_pause, OPEN),
    SD_BUS_METHOD("Resume", "", "", method_resume, OPEN),
    SD_BUS_METHOD_WITH_NAMES("Watch", "ias", SD_BUS_PARAM(pid) SD_BUS_PARAM(metrics), "", "", method_watch,
                             OPEN),
    SD_BUS_METHOD_WITH_NAMES("Unwatch", "i", SD_BUS_PARAM(pid), "", "", method_unwatch, OPEN),
    SD_BUS_VTABLE_END,
};

static int ignore_call(sd_bus_message *call, void *context, sd_bus_error *error)
{
    return 0;
}

/*
 * If sd-bus runs out of memory halfway down a path, it forgets the nodes above and aborts when the connection
 * is freed. So each of those is made by itself, and held until the object hangs from them.
 */
int bus_add_object(sd_bus *connection, BusObject *object)
{
    static const char *const above[] = { "/", "/org", "/org/perfstatd" };
    sd_bus_slot *slots[ELEMENTS(above)] = { NULL };
    int r = 0;

    for (size_t i = 0; r >= 0 && i < ELEMENTS(above); i++)
        r = sd_bus_add_object(connection, &slots[i], above[i], ignore_call, NULL);
    if (r >= 0)
        r = sd_bus_add_object_vtable(connection, NULL, BUS_PATH, BUS_INTERFACE, bus_interface, object);
    for (size_t i = 0; i < ELEMENTS(above); i++)
        sd_bus_slot_unref(slots[i]);
    return r;
}
