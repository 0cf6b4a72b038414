/* One run of perfstatctl diff. */
#pragma once

#include "core/diagnose/compare.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/diff/recording.h"

/* What both recordings have. */
typedef struct DiffRow {
    const Quantity *quantity;
    const Comparison *comparison;
    const char *title; /* its name, with the PMU and the place where those are needed */
} DiffRow;

typedef struct Diff {
    Arena arena;
    Recording a, b;
    ARRAY(DiffRow) rows; /* the significant ones first, and then the largest changes */
} Diff;

/* interleave.c. Runs the two commands of --run, and fills in the recordings. May return an exit status. */
int diff_run_commands(Diff *diff, Invocation *invocation);

/* report.c */
int diff_print_json(const Diff *diff);
int diff_print_text(const Diff *diff, bool as_markdown);
