/* A snapshot, as perfstatctl stat prints it. */
#pragma once

#include "core/meter/usage.h"

typedef struct ReportedTask {
    bool is_thread; /* or a process */
    pid_t id, pid;  /* the second is a thread's process */
    const char *comm;
    bool user_only;
    bool partly_measured; /* what it did on CPUs that are left out is missing */
    const Plan *plan;
    const UsageReport *usage;
} ReportedTask;

typedef struct Report {
    const Snapshot *snapshot;
    ScopeMask scopes;
    const ReportedTask *task; /* NULL for the host */
    double time;              /* seconds since counting began */
    bool is_summary;
} Report;

int report_print_json(const Report *report);
int report_print_tables(const Report *report);

/* For a report that has a task in place of a snapshot and scopes. */
int report_print_task(const Report *report, bool json);
