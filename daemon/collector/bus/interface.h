/* org.perfstatd.Daemon1. units/org.perfstatd.Daemon1.xml describes it. */
#pragma once

#include <systemd/sd-bus.h>

#include "core/base/duration.h"
#include "daemon/collector/bus/backlog.h"
#include "daemon/collector/bus/leases.h"
#include "daemon/collector/bus/service.h"
#include "exporter/series.h"

/* The context of every method and property. */
typedef struct BusObject {
    BusService service;
    Leases leases;
    SeriesCache series;
    Backlog backlog;
    LIST_HEAD(, PendingCall) pending;
    size_t n_pending;
} BusObject;

extern const sd_bus_vtable bus_interface[];

/* The properties that can change other than by a sample, ending in NULL. */
extern const char *const bus_changing_properties[];

static inline int bus_get_frame(const BusObject *object, FrameRequest request, Frame **out)
{
    return object->service.get_frame(object->service.context, &request, out);
}

/* D-Bus takes only valid UTF-8, so other bytes are replaced. Failures return a negative errno. */
int bus_append_text(sd_bus_message *message, const char *text);
int bus_fail(sd_bus_error *error, const char *name, const char *format, ...) PRINTF(3, 4);

/* In nanoseconds, for a length that a client gives in microseconds. */
static inline uint64_t bus_length_from_usec(uint64_t usec)
{
    return MIN(usec, WHOLE_WINDOW / MICROSECOND) * MICROSECOND;
}

/* For the methods in which 0 asks for the whole window. */
static inline uint64_t bus_length_or_window(uint64_t usec)
{
    return usec > 0 ? bus_length_from_usec(usec) : WHOLE_WINDOW;
}

/* Finds the first variant, or sets the error, which has `where` after the name. */
const Metric *bus_find_metric(const Schema *schema, const char *name, const char *where, sd_bus_error *error);

/* describe.c */
int method_list_metrics(sd_bus_message *call, void *object, sd_bus_error *error);
int method_explain(sd_bus_message *call, void *object, sd_bus_error *error);
int method_read_counters(sd_bus_message *call, void *object, sd_bus_error *error);

/* values.c */
int method_compute_metric(sd_bus_message *call, void *object, sd_bus_error *error);
int method_get_metrics(sd_bus_message *call, void *object, sd_bus_error *error);

/* cgroups.c */
int method_list_cgroups(sd_bus_message *call, void *object, sd_bus_error *error);
int method_list_cgroups_over(sd_bus_message *call, void *object, sd_bus_error *error);

/* columns.c */
int method_get_columns(sd_bus_message *call, void *object, sd_bus_error *error);

/* diagnosis.c */
int method_get_diagnosis(sd_bus_message *call, void *object, sd_bus_error *error);

/* control.c */
int method_reload(sd_bus_message *call, void *object, sd_bus_error *error);
int method_reset(sd_bus_message *call, void *context, sd_bus_error *error);
int method_pause(sd_bus_message *call, void *context, sd_bus_error *error);
int method_resume(sd_bus_message *call, void *context, sd_bus_error *error);
int method_watch(sd_bus_message *call, void *object, sd_bus_error *error);
int method_unwatch(sd_bus_message *call, void *context, sd_bus_error *error);

/* Frees the requests that have had no answer. The service must have no further use for them. */
void bus_drop_requests(BusObject *object);

/*
 * authorize.c. Whether the sender is root, our own user, or in the group perfstatd. Otherwise sets the error.
 */
int bus_authorize(sd_bus_message *call, sd_bus_error *error);

/* The same, from the bus's answer to GetConnectionCredentials. */
bool bus_credentials_allow(sd_bus_message *credentials, const char *group);

/* Puts the object on a connection. */
int bus_add_object(sd_bus *connection, BusObject *object);
