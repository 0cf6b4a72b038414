/* What switches.bpf.c shares with the daemon. */
#pragma once

#include "core/kernel/bpf/collect.h"

enum {
    SWITCH_WORD_LIMIT = 512, /* in a delta */
    SWITCH_DEPTH_LIMIT = 32, /* from a task's cgroup up to the nearest one that is exported */
};

typedef struct SwitchConstants {
    __u32 width, n_indices;
    __u8 words[SWITCH_WORD_LIMIT];
} SwitchConstants;

typedef struct SwitchState {
    __u32 measured;
    __u32 side;     /* of the rows that are being written; the daemon has the other to itself */
    __u32 heads[2]; /* by side: the first link of the rows that have something in them */
    __u32 process;  /* the one that is running */
    __u32 depth;
    __u32 thread;
    __u32 busy;
    __u32 owners[SWITCH_DEPTH_LIMIT]; /* the id of its cgroup when it came on, then of each ancestor */
    __u64 settled_at;
    __u64 last[SWITCH_WORD_LIMIT];
} SwitchState;

/* A row is a delta and then a link: 0 while the row is unused, or LINK_FIRST_INDEX plus the next one's index.
 */
enum { LINK_END = 1, LINK_FIRST_INDEX };

/* Time that belongs to no exported cgroup goes here. */
enum { NOBODY_INDEX = 0 };

#define SWITCH_ROW(constants, cpu, side, index) (((cpu)*2 + (side)) * (constants).n_indices + (index))

/* The argument of the program `settle`. Sides change only once the daemon has emptied its own. */
enum { SETTLE_AND_CHANGE_SIDES, SETTLE_ONLY };
