/*
 * How long a process and its descendants have run and waited, by procfs. That needs no privilege.
 *
 * A descendant that has been seen once is followed even if it is orphaned. To catch those that are orphaned
 * sooner, the caller makes itself their subreaper: the children that it gains then count as descendants.
 */
#pragma once

#include "core/source/tasks/process.h"

/* In seconds. */
typedef struct ThreadTimes {
    pid_t pid, tid;
    double ran, waited; /* as its schedstat has them */
    double ran_before;  /* up to the first look */
    double unbooked;    /* a wait that is still going on, which schedstat will have when it ends */
    double counted;     /* the part of those two waits that lies after the first look */

    uint64_t stalled_since; /* runnable at each look from then on, with no news in its schedstat; or 0 */
} ThreadTimes;

/* It starts out zeroed. */
typedef struct ProcessTimes {
    uint64_t began_at; /* 0 before the first look */
    Arena arena;
    ARRAY(ThreadTimes) threads; /* in the order of their tids */
    bool is_subreaper;          /* the caller, at the first look */
    Indices unrelated;          /* a subreaper itself, and its other children at the first look */

    /* Two measures of the running time since the first look. The larger is the truer. */
    double ran_in_sight; /* exact, but only up to the last look at each thread */
    double ran_in_ticks; /* coarse, but with the threads and children that have ended */
    double ticks_before;
    bool ticks_have_fallen; /* at the last look */
} ProcessTimes;

/* Seconds since the last look. NaN is a time that cannot be true, or of which too much has gone unseen. */
typedef struct ProcessStep {
    double running, waiting;
    bool knows_waiting; /* some kernels have no schedstat */
} ProcessStep;

/* The first look is the baseline. A process that has exited can be looked at until it is reaped. */
int process_times_look(ProcessTimes *times, const Process *process, ProcessStep *step);
void process_times_done(ProcessTimes *times);
