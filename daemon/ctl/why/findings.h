/* What perfstatctl why has found out. */
#pragma once

#include "core/diagnose/topdown.h"
#include "core/diagnose/verdict.h"
#include "core/source/scheduler/files.h"

typedef struct Findings {
    const char *title;       /* of the subject, as it begins a sentence */
    const char *cgroup;      /* the subject, or the one that it is in; NULL for the host */
    const char *perf_target; /* what follows the event in a perf record command */

    DelayRow delays;
    Demand demand;
    Quotas quotas;

    const Plan *tree;
    double *shares; /* by its metrics */
    Paths paths;    /* that of the core type which did most of the work is first */

    Strings blind_spots; /* what could not be looked at, and why */
} Findings;

Diagnosis findings_diagnose(const Findings *findings);
int findings_print(const Findings *findings);
int findings_print_json(const Findings *findings);
