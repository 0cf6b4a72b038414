/* One run of stat: start counting and the command, print the intervals, and wait for the end. */
#pragma once

#include "daemon/ctl/stat/figures.h"

/* Set the first three, and zero the rest. It must not move. */
typedef struct Runner {
    Request *request;
    Error *error;
    bool is_quiet; /* as in the Child */
    Counting counting;
    int (*print_interval)(void *context, const Figures *figures);
    void *context;

    /* Of the last run. */
    int status;                       /* 0 if it has ended as --timeout asked, as with perf */
    bool has_timed_out;               /* its command was cut short by that */
    bool has_failed, was_interrupted; /* the command could not be run, or --pre or --post has failed; the user
                                         has had enough */
} Runner;

/* Reads the machine, and plans for the request's settings. It logs what is missing. */
int runner_prepare(Runner *runner, Plan **plan);
void runner_done(Runner *runner);

/* `command` may be NULL. Unless it has failed, `total` is for the whole run, if the request has no interval
 * or asks for a summary. */
int runner_run(Runner *runner, const Plan *plan, char **command, Figures *total);

/* A command that --timeout has cut short has not done its work, even if it has left in good order. */
static inline bool run_has_failed(const Runner *runner)
{
    return runner->status != 0 || runner->has_timed_out;
}

/* On a terminal, says how far a series of runs has come. With 0 of 0 it clears that. */
void show_progress(size_t done, size_t n);
