/* One run of perfstatctl diff. */
#pragma once

#include "core/diagnose/compare.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/diff/recording.h"
#include "daemon/ctl/output.h"

/* With --fail-above. */
enum { EXIT_REGRESSED = 1, EXIT_UNDECIDED = 2 };

/* What both recordings have. */
typedef struct DiffRow {
    const Quantity *quantity;
    Comparison *comparison;
    const char *title; /* its name, with the PMU and the place where those are needed */
} DiffRow;

/* One --fail-above. A negative bound is for a fall. */
typedef struct Check {
    const char *name;        /* as typed */
    const char *label, *pmu; /* those that -e would give to its rows; each may be NULL */
    double bound;
} Check;

typedef struct Diff {
    Arena arena;
    Recording a, b;
    ARRAY(DiffRow) rows; /* the significant ones first, and then the largest changes */

    ARRAY(Check) checks;
    Strings objections; /* why they do not pass */
    bool has_regressed;
    bool has_still_hardware; /* all hardware events of A, or of B, are 0 */
} Diff;

static inline bool diff_has_failed_runs(const Diff *diff)
{
    return diff->a.n_failed + diff->b.n_failed > 0;
}

/* The runs that have not failed, and yet have no value in a row. */
static inline size_t count_missing(const Recording *recording, const Summary *summary)
{
    return recording->n_runs - recording->n_failed - summary->n;
}

/* gate.c, in the order of their use. The rows are compared between the second and the third. */
int gate_parse(Diff *diff, const Strings *texts, Error *error);
Bounds gate_bounds_of(const Diff *diff, const Quantity *quantity);
int gate_judge(Diff *diff);
int gate_exit_status(const Diff *diff); /* it logs the objections */

/* interleave.c. Runs the two commands of --run, and fills in the recordings. May return an exit status. */
int diff_run_commands(Diff *diff, Invocation *invocation);

/* report.c */
ShortText percent_text(double change);
ShortText interval_text(const Comparison *comparison);
ShortText missing_text(const Diff *diff, const Comparison *comparison); /* empty if no run lacks a value */
int diff_print_json(const Diff *diff);
int diff_print_text(const Diff *diff, bool as_markdown);
