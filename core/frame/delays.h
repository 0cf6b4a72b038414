/* The time that the host and cgroups have spent not running, as a frame has it. */
#pragma once

#include "core/frame/cpu_columns.h"
#include "core/subject/subject.h"

typedef enum DelayKind {
    DELAY_WAITING, /* runnable, summed over the threads, as in the kernel's schedstat; throttled time is part
                      of it */
    DELAY_THROTTLED, /* by a CPU quota, summed over the CPUs */
    DELAY_PRESSURE,  /* in which at least one thread waited */
    DELAY_STOLEN,    /* by the hypervisor */
    N_DELAYS
} DelayKind;

/*
 * In seconds. Both are NaN where this host does not tell. Where the kernel has given a time that cannot be
 * true, the total leaves that out, and `recent` is NaN for as long as the window has the gap.
 */
typedef struct Delay {
    double total, recent;
} Delay;

/* A cgroup that ran while the subject waited. */
typedef struct Culprit {
    const char *name; /* its path, which may be the subject's own; or one of these two */
    Delay waiting;
} Culprit;

#define OTHER_CULPRITS "other"

typedef struct DelayRow {
    Subject subject;
    double duration; /* in seconds, of what is recent */
    double running;  /* seconds on a CPU in that time; only for the system, and NaN for the others */
    Delay delays[N_DELAYS];
    ARRAY(Culprit) culprits; /* the largest of late first, and the others last; none without BPF */
} DelayRow;

/* The system is first, and the others are in the order of their names. */
typedef ARRAY(DelayRow) DelayRows;

static inline bool delay_has_gap(Delay delay)
{
    return !__builtin_isnan(delay.total) && __builtin_isnan(delay.recent);
}

static inline bool delays_have_gap(const DelayRow *row)
{
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        if (delay_has_gap(row->delays[kind]))
            return true;
    return false;
}

/* How many threads were so delayed, on average. */
static inline double delay_rate(const DelayRow *row, Delay delay)
{
    return row->duration > 0 ? delay.recent / row->duration : __builtin_nan("");
}
