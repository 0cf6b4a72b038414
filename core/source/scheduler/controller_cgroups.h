/*
 * The cgroups of the hierarchy that has a certain controller, in which its limits are set. On a hybrid host
 * that is one of version 1, with paths and ids of its own, which the registry does not follow.
 */
#pragma once

#include "core/kernel/kernel_time.h"
#include "core/subject/registry.h"

/* How fast a running sum has grown in the last few seconds. It starts out zeroed. */
typedef struct RecentGrowth {
    double last, amount, seconds;
    uint64_t read_at;
} RecentGrowth;

typedef struct QuotaBooks {
    double cpus; /* when it last throttled; 0 if it had already been removed */
    KernelTime books;
    double throttled; /* in the last interval, summed over the CPUs. NaN if the figure cannot be true */
} QuotaBooks;

enum { MOST_IO_LIMITS = 8, LIMIT_TEXT_SIZE = 64 };

typedef struct IoBooks {
    RecentGrowth use[MOST_IO_LIMITS]; /* of each limit, in the order of its files */
    double backlog[MOST_IO_LIMITS];   /* what it has asked for, and the limit cannot have let through yet */
    double unseen_writes;             /* bytes that the source has told of before the first look */
    dev_t device;                     /* of the limit that it has reached */
    char reached[LIMIT_TEXT_SIZE];    /* that limit, or "" */
} IoBooks;

typedef struct MemoryBooks {
    RecentGrowth refaults, reads; /* both in bytes */
    double bytes_read;            /* so far, as far as the source has told */
    bool has_refaulted;
    double limit, fullness;         /* in bytes, and the share of that in use */
    double n_hits;                  /* how often the kernel has found it at a limit */
    uint64_t first_read_at, hit_at; /* the second is 0 unless that number has grown under the present limit */
    char limit_text[LIMIT_TEXT_SIZE];
} MemoryBooks;

typedef struct ControllerCgroup {
    uint32_t id; /* first, as the key */
    LIST_ENTRY(ControllerCgroup) link;
    uint64_t used_in, read_in; /* numbers of samples */

    /* For the functions of limits.h. */
    union {
        QuotaBooks quota;
        IoBooks io;
        MemoryBooks memory;
    };
    char path[];
} ControllerCgroup;

/* Those that were asked for of late, so that no file is read twice in a sample. */
typedef struct ControllerCgroups {
    const Registry *registry; /* set these two, and zero the rest */
    Controller controller;
    LIST_HEAD(, ControllerCgroup) all;
    void *by_id; /* for tsearch() */
    uint64_t sample, scanned_in;
} ControllerCgroups;

void controller_cgroups_clear(ControllerCgroups *cgroups);
void controller_cgroups_begin_sample(ControllerCgroups *cgroups);

/* NULL if it has been removed, or is out of our sight. */
ControllerCgroup *controller_cgroups_find_id(ControllerCgroups *cgroups, uint32_t id);
ControllerCgroup *controller_cgroups_find_path(ControllerCgroups *cgroups, const char *path);
