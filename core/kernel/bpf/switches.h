/* What switches.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

enum {
    SWITCH_WORD_LIMIT = 512, /* in a delta */
    SWITCH_DEPTH_LIMIT = 32, /* from a task's cgroup up to the nearest one that is exported */
    SWITCH_SHORTCUTS = 16,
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

/* The index that was found for a cgroup. No cgroup has the id 0. */
typedef struct SwitchShortcut {
    __u32 id, index;
} SwitchShortcut;

/* Of one CPU. */
typedef struct SwitchState {
    __u32 measured;
    __u32 table;    /* of the rows that are being written; the daemon has the other to itself */
    __u32 heads[2]; /* by table: the first link of the rows that have something in them */
    __u32 process;  /* the one that is running */
    __u32 thread;
    __u32 is_in_use;      /* by one of the programs */
    __u32 index;          /* of the cgroup that is credited for this slice */
    __u32 index_is_stale; /* the daemon has changed the indices since that was looked up */
    __u32 is_mixed;       /* another cgroup has had a part of this slice, and we do not know which part */
    __u32 depth;
    __u32 owners[SWITCH_DEPTH_LIMIT]; /* the id of its cgroup when it came on, then of each ancestor */
    SwitchShortcut shortcuts[SWITCH_SHORTCUTS]; /* by id, modulo their number */
    __u64 began_at;                             /* this slice */
    __u64 last[SWITCH_WORD_LIMIT];              /* the readings at that time */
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
    __u64 link;       /* 0 while the row is unused, LINK_END, or LINK_FIRST_INDEX plus the next one's index */
    __u64 unobserved; /* the time of its mixed slices, whose counts go to nobody */
    __u64 delta[];    /* of the others */
} SwitchRow;

enum { LINK_END = 1, LINK_FIRST_INDEX };

/* Time that belongs to no exported cgroup goes here. */
enum { NOBODY_INDEX = 0 };

#define SWITCH_ROW(constants, cpu, table, index) (((cpu)*2 + (table)) * (constants).n_indices + (index))
#define SWITCH_ROW_SIZE(width) (sizeof(SwitchRow) + (width) * sizeof(__u64))

/* The argument of the program `settle`. Tables change only once the daemon has emptied its own. */
enum { SETTLE_AND_CHANGE_TABLES, SETTLE_ONLY };

/* Its result. It is turned away if it has interrupted another program. */
enum { SETTLE_DONE, SETTLE_TURNED_AWAY };
