/* What waits.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

/* A victim or a culprit is the low half of a cgroup's id, or one of these. */
#define WAIT_PROCESS 0xfffffffbU    /* the one that is named in the constants, with its descendants */
#define WAIT_NOBODY 0xfffffffcU     /* the CPU was idle */
#define WAIT_QUOTA 0xfffffffdU      /* the victim was throttled */
#define WAIT_HYPERVISOR 0xfffffffeU /* not a wait: the time was stolen while the victim ran */
#define WAIT_UNKNOWN 0xffffffffU

enum {
    WAIT_HISTORY = 16, /* both are powers of 2 */
    WAIT_CACHE = 16,
    WAIT_TASKS = 1 << 15,
};

typedef struct WaitConstants {
    __s32 process; /* or 0 */
} WaitConstants;

typedef struct WaitKey {
    __u32 victim, culprit, cpu;
} WaitKey;

typedef struct WaitState {
    __u32 measured;
    __u32 side; /* which of the two maps is being written; the daemon has the other to itself */
    __u32 newest;
    __u32 is_settling;
    __u64 stolen; /* as of the last switch */
    __u64 lost;   /* waiting for which the map had no room */
    struct {
        __u64 began_at;
        __u32 owner;
    } history[WAIT_HISTORY]; /* of who ran, as a ring */
    struct {
        __u32 victim, culprit;
        __u64 time;
    } cache[WAIT_CACHE]; /* not yet in the map */
} WaitState;
