/* org.perfstatd.Daemon1. units/org.perfstatd.Daemon1.xml describes it. The context is the Manager. */
#pragma once

#include <systemd/sd-bus.h>

#include "core/base/duration.h"
#include "core/plan/plan.h"

extern const sd_bus_vtable bus_interface[];

/* The properties that can change other than by a sample, ending in NULL. */
extern const char *const bus_changing_properties[];

/* D-Bus takes only valid UTF-8, so other bytes are replaced. Failures return a negative errno. */
int bus_append_text(sd_bus_message *message, const char *text);
int bus_fail(sd_bus_error *error, const char *name, const char *format, ...) PRINTF(3, 4);

/* In nanoseconds, for a length that a client gives in microseconds. */
static inline uint64_t bus_length_from_usec(uint64_t usec)
{
    return MIN(usec, UINT64_MAX / MICROSECOND) * MICROSECOND;
}

/* bus_metrics.c */
int method_list_metrics(sd_bus_message *call, void *context, sd_bus_error *error);
int method_compute_metric(sd_bus_message *call, void *context, sd_bus_error *error);
int method_get_metrics(sd_bus_message *call, void *context, sd_bus_error *error);
int method_explain(sd_bus_message *call, void *context, sd_bus_error *error);
int method_read_counters(sd_bus_message *call, void *context, sd_bus_error *error);

/* Finds the first variant, or sets the error, which has `where` after the name. */
const Metric *bus_find_metric(const Plan *plan, const char *name, const char *where, sd_bus_error *error);

/* An empty list lets everything through. */
bool bus_lets_through(const Strings *wanted, const char *text);

/* bus_watch.c */
typedef struct TaskQuery {
    bool is_thread; /* or a process */
    int32_t id, cpu;
    uint64_t length; /* of the part of the window that is asked for */
} TaskQuery;

int method_watch(sd_bus_message *call, void *manager, sd_bus_error *error);
int method_unwatch(sd_bus_message *call, void *manager, sd_bus_error *error);
int bus_append_watches(sd_bus_message *reply, void *manager);
int bus_compute_for_thread(sd_bus_message *call, void *manager, const char *name, const TaskQuery *query,
                           sd_bus_error *error);
int bus_get_task_metrics(sd_bus_message *call, void *manager, const Strings *metrics, const Strings *pmus,
                         const TaskQuery *query, sd_bus_error *error);

/* bus_cgroups.c */
int method_list_cgroups(sd_bus_message *call, void *context, sd_bus_error *error);
int method_list_cgroups_over(sd_bus_message *call, void *context, sd_bus_error *error);
