/* What switches.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

enum {
    SWITCH_WORD_LIMIT = 512, /* in a delta */
    SWITCH_DEPTH_LIMIT = 32, /* from a task's cgroup up to the nearest one that is exported */
    SWITCH_SURVEYS = 8,      /* how many cgroups one CPU may sample in an interval */
};

/* What fills a word of a delta. */
enum {
    SWITCH_WORD_NONE,
    SWITCH_WORD_TIMES, /* a group's running time. One call gives the words before and after it too */
    SWITCH_WORD_CLOCK, /* likewise, but from a member of the group that counts nanoseconds */
    SWITCH_WORD_COUNTER,
};

typedef struct SwitchConstants {
    __u32 width, n_indices;
    __u32 has_times; /* the kernel offers the call for SWITCH_WORD_TIMES */
    __u8 words[SWITCH_WORD_LIMIT];
} SwitchConstants;

/* What is done about a slice: the time from one switch between cgroups to the next. */
enum { SLICE_EXACT, SLICE_SAMPLED, SLICE_SKIPPED };

/* Of one CPU. */
typedef struct SwitchState {
    __u32 measured;
    __u32 table;        /* of the rows that are being written; the daemon has the other to itself */
    __u32 heads[2];     /* by table: the first link of the rows that have something in them */
    __u32 n_surveys[2]; /* by table */
    __u32 process;      /* the one that is running */
    __u32 thread;
    __u32 is_in_use;      /* by one of the programs */
    __u32 index;          /* of the cgroup that is credited for this slice */
    __u32 index_is_stale; /* the daemon has changed the indices since that was looked up */
    __u32 slice;          /* how it is measured */
    __u32 has_baseline;   /* `last` was read when this slice began */
    __u32 depth;
    __u32 owners[SWITCH_DEPTH_LIMIT]; /* the id of its cgroup when it came on, then of each ancestor */
    __u64 began_at;                   /* this slice */
    __u64 random;
    __u64 indebted_until; /* each switch adds to it; if it is in the future, the CPU switches too often */
    __u64 setup_time;     /* spent on the reads at the start of a sampled slice */
    __u64 shortest_pass, longest_pass; /* of the reads for a sampled slice */
    struct {
        __u64 last, change;
        __u64 overhead;         /* the change from one pass of reads to the next, with nothing in between */
    } words[SWITCH_WORD_LIMIT]; /* the first is the time, which only a sampled slice reads with them */
} SwitchState;

/*
 * Returns whether the caller may use the state, which it may not if it has interrupted another that does. The
 * daemon's interrupt can arrive during on_arrival(), and under PREEMPT_RT during on_move() too. All of them
 * run on the state's own CPU, so nothing has to be atomic.
 */
static inline int switch_state_enter(SwitchState *state)
{
    if (state->is_in_use)
        return 0;
    state->is_in_use = 1;
    __asm__ volatile("" ::: "memory");
    return 1;
}

static inline void switch_state_leave(SwitchState *state)
{
    __asm__ volatile("" ::: "memory");
    state->is_in_use = 0;
}

/* What one cgroup did on one CPU. */
typedef struct SwitchRow {
    __u32 link;   /* 0 while the row is unused, LINK_END, or LINK_FIRST_INDEX plus the next one's index */
    __u32 survey; /* 0, or 1 plus the number of its survey */
    __u64 n_slices, time;
    __u64 delta[]; /* of the slices that were measured exactly */
} SwitchRow;

/* The slices of a row of which only a random sample was measured. */
typedef struct SwitchSurvey {
    __u64 n_slices, time;
    __u64 n_sampled, sampled_time, sampled_time_squared;
    struct {
        __s64 sum, sum_by_time; /* of a counter's changes; for a running time, of 1 if its group ran */
    } words[];
} SwitchSurvey;

enum { LINK_END = 1, LINK_FIRST_INDEX };

/* Time that belongs to no exported cgroup goes here. */
enum { NOBODY_INDEX = 0 };

#define SWITCH_ROW(constants, cpu, table, index) (((cpu)*2 + (table)) * (constants).n_indices + (index))
#define SWITCH_ROW_SIZE(width) (sizeof(SwitchRow) + (width) * sizeof(__u64))
#define SWITCH_SURVEY(cpu, table, number) (((cpu)*2 + (table)) * SWITCH_SURVEYS + (number))
#define SWITCH_SURVEY_SIZE(width) (sizeof(SwitchSurvey) + 2 * sizeof(__s64) * (width))

/* The argument of the program `settle`. Tables change only once the daemon has emptied its own. */
enum { SETTLE_AND_CHANGE_TABLES, SETTLE_ONLY };
