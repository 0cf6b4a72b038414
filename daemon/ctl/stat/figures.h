/* What stat prints for one interval or one run, as a flat list that all its formats share. */
#pragma once

#include <stdio.h>

#include "core/diagnose/compare.h"
#include "daemon/ctl/stat/request.h"

/* An event or a metric, for one subject. */
typedef struct Figure {
    const Subject *subject; /* the same pointer for all of one subject, which follow each other */
    const char *cgroup;     /* as typed, or NULL */
    const Metric *metric;   /* NULL for an event */
    size_t position;        /* the same for that event or metric in each subject */
    const char *name, *written, *pmu, *unit;
    bool has_namesake; /* on another PMU */

    bool is_unsupported;
    double value; /* as people see it; NaN if there is none */
    double count; /* of an event, before its unit is applied */
    double coverage, duration, running;
    unsigned n_cpus;
    Crossing crossing;
    Flaw flaw;           /* why it has no value, if that could not be true */
    const Summary *runs; /* NULL for a single run */
} Figure;

typedef enum TimeKind { TIME_ELAPSED, TIME_USER, TIME_SYSTEM, N_TIMES } TimeKind;

/* perf's names for them, as events. */
extern const char *const time_events[N_TIMES];

typedef struct Figures {
    Arena arena;
    Frame *frame;
    ARRAY(Figure) list;
    double time; /* seconds since counting began */
    bool is_interval, is_summary;
    bool is_implausible;   /* cycles or instructions are withheld, as far too few */
    double times[N_TIMES]; /* in seconds; only a command has the last two, and otherwise they are NaN */

    size_t run;                /* its number from 1, if it is one of several */
    size_t n_runs;             /* if it stands for several */
    Summary of_times[N_TIMES]; /* likewise */
    bool have_all_failed;      /* likewise */
} Figures;

/* Fills the list from the frame and the times. */
int figures_list(Figures *figures, const Request *request);
void figures_done(Figures *figures);

/* The first figure of the next subject. */
static inline const Figure *figures_next_subject(const Figures *figures, const Figure *first)
{
    const Figure *next = first;

    while (next < figures->list.items + figures->list.n && next->subject == first->subject)
        next++;
    return next;
}

/* The formats. */
int figures_print_table(const Figures *figures, FILE *out);
int figures_print_json(const Figures *figures, FILE *out);
int figures_print_as_perf(const Figures *figures, const Request *request, FILE *out);

/* The line that ends a run in JSON. */
int figures_print_json_run(const Figures *figures, const Plan *plan, const char *command, int status,
                           FILE *out);
