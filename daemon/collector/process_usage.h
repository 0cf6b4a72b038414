/* What the service uses. CPU time and memory are those of both processes; descriptors are the collector's. */
#pragma once

#include <sys/types.h>

#include "core/frame/health.h"

/*
 * The files are kept open, because finding them in /proc costs more than reading them. Each may be missing.
 */
typedef struct ProcessUsage {
    int statm, descriptors, child_statm;
    pid_t child;
    clockid_t child_clock;
    double start_time_seconds, ended_children_seconds;
} ProcessUsage;

#define NO_PROCESS_USAGE ((ProcessUsage){ .statm = -1, .descriptors = -1, .child_statm = -1 })

int process_usage_open(ProcessUsage *usage);
void process_usage_close(ProcessUsage *usage);

/* With 0, after the child has been waited for. */
int process_usage_set_child(ProcessUsage *usage, pid_t child);

int process_usage_read(const ProcessUsage *usage, ProcessHealth *health);
