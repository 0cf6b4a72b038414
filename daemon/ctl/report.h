/* A snapshot, as perfstatctl stat prints it. */
#pragma once

#include "core/count/snapshot.h"

typedef struct Report {
    const Snapshot *snapshot;
    ScopeMask scopes;
    double time; /* seconds since counting began */
    bool is_summary;
} Report;

int report_print_json(const Report *report);
int report_print_tables(const Report *report);
