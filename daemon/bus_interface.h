/* org.perfstatd.Daemon1. units/org.perfstatd.Daemon1.xml describes it. The context is the Manager. */
#pragma once

#include <systemd/sd-bus.h>

#include "core/base/macro.h"

extern const sd_bus_vtable bus_interface[];

/* The properties that can change other than by a sample, ending in NULL. */
extern const char *const bus_changing_properties[];

/* D-Bus takes only valid UTF-8, so other bytes are replaced. Failures return a negative errno. */
int bus_append_text(sd_bus_message *message, const char *text);
int bus_fail(sd_bus_error *error, const char *name, const char *format, ...) PRINTF(3, 4);

/* bus_metrics.c */
int method_list_metrics(sd_bus_message *call, void *context, sd_bus_error *error);
int method_compute_metric(sd_bus_message *call, void *context, sd_bus_error *error);
int method_get_metrics(sd_bus_message *call, void *context, sd_bus_error *error);
int method_explain(sd_bus_message *call, void *context, sd_bus_error *error);
int method_read_counters(sd_bus_message *call, void *context, sd_bus_error *error);
