#include "daemon/collector/bus/interface.h"

#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/collector/manager.h"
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

#define GETTER(name)                                                                            \
    static int name(sd_bus *bus, const char *path, const char *interface, const char *property, \
                    sd_bus_message *reply, void *context, sd_bus_error *error)

GETTER(get_text)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };
    const Manager *manager = context;
    const Plan *plan = engine_plan(manager->engine);

    cpu_set_print(&plan->layout.selected, &cpus);
    const char *const texts[][2] = {
        { "State", manager_state(manager) },
        { "Version", PERFSTATD_VERSION },
        { "LastError", manager->last_error.message },
        { "ConfigHash", manager->settings_hash },
        { "Cpus", buffer_text(&cpus) },
        { "CpuId", plan->identity.id },
        { "CpuModel", plan->identity.model_name },
        { "Catalog", plan->catalog_model },
    };
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (text_equal(texts[i][0], property))
            return bus_append_text(reply, texts[i][1]);
    return -ENOENT;
}

GETTER(get_number)
{
    const Manager *manager = context;
    const Plan *plan = engine_plan(manager->engine);
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        { "SamplesTaken", engine_statistics(manager->engine)->samples },
        { "IntervalUSec", manager->settings->interval / MICROSECOND },
        { "WindowUSec", manager->settings->window / MICROSECOND },
        { "Groups", plan->groups.n },
        { "Descriptors", engine_is_paused(manager->engine) ? 0 : plan->n_descriptors },
    };

    for (size_t i = 0; i < ELEMENTS(numbers); i++)
        if (text_equal(numbers[i].name, property))
            return sd_bus_message_append(reply, "t", numbers[i].value);
    return -ENOENT;
}

GETTER(get_texts)
{
    const Manager *manager = context;
    const Strings *list = text_equal(property, "Notes")         ? &engine_plan(manager->engine)->notes
                          : text_equal(property, "ConfigFiles") ? &manager->settings->files
                                                                : &manager->settings->listen;

    int r = sd_bus_message_open_container(reply, 'a', "s");
    for (size_t i = 0; r >= 0 && i < list->n; i++)
        r = bus_append_text(reply, list->items[i]);
    if (r >= 0 && text_equal(property, "Notes") && manager_reader_fault(manager)) {
        Error note;
        error_format(&note, READER_FAULT "%s", manager_reader_fault(manager));
        r = bus_append_text(reply, note.message);
    }
    FOR_EACH_COMPANION(companion, manager)
        if (r >= 0 && text_equal(property, "Notes") && companion->note.message[0])
            r = bus_append_text(reply, companion->note.message);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

GETTER(get_pauses)
{
    const Manager *manager = context;

    int r = sd_bus_message_open_container(reply, 'a', "(sst)");
    for (const Lease *lease = manager->leases.first; r >= 0 && lease; lease = lease->next)
        r = sd_bus_message_append(reply, "(sst)", lease->reason, lease->holder, lease->ends_usec);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

GETTER(get_watches)
{
    return bus_append_watches(reply, context);
}

static int method_reload(sd_bus_message *call, void *manager, sd_bus_error *error)
{
    Error why = { "" };

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    r = manager_reload(manager, &why);
    return r < 0 ? bus_fail(error, BUS_ERROR("BadSettings"), "%s", error_message(&why, r))
                 : sd_bus_reply_method_return(call, "");
}

static int method_reset(sd_bus_message *call, void *manager, sd_bus_error *error)
{
    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    manager_reset(manager);
    return sd_bus_reply_method_return(call, "");
}

static int method_pause(sd_bus_message *call, void *context, sd_bus_error *error)
{
    Manager *manager = context;
    uint64_t timeout_usec;
    const char *reason;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "st", &reason, &timeout_usec);
    if (r >= 0)
        r = leases_take(&manager->leases, call, reason, timeout_usec);
    if (r == -ENOSPC)
        return bus_fail(error, BUS_ERROR("Limit"), "there are %d pauses already", LEASE_LIMIT);
    return r < 0 ? r : sd_bus_reply_method_return(call, "");
}

static int method_resume(sd_bus_message *call, void *context, sd_bus_error *error)
{
    Manager *manager = context;

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    leases_release(&manager->leases, sd_bus_message_get_sender(call));
    return sd_bus_reply_method_return(call, "");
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
