/* The argument of GetMetrics. */
#pragma once

#include <systemd/sd-bus.h>

#include "core/frame/frame.h"

/* An empty list lets everything through. The texts are the call's. */
typedef struct Filter {
    Arena arena;
    Strings metrics, scopes, pmus;
    Map has_metric, has_pmu;
    bool has_id;
    int32_t id, cpu;
    uint64_t length; /* of the part of the window that is asked for */
} Filter;

/* Reads a zeroed filter, and says what a frame has to have for it. Sets the error if it makes no sense. */
int filter_read(Filter *filter, sd_bus_message *call, FrameRequest *request, sd_bus_error *error);
void filter_done(Filter *filter);

bool filter_has_metric(const Filter *filter, const Metric *metric);
