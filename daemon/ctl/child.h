/* The COMMAND of perfstatctl pause, why, stat and diff. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "core/base/error.h"
#include "daemon/ctl/group_witness.h"

typedef struct Child {
    pid_t pid; /* 0 when there is none to wait for */
    int gate;  /* to the child, while it is held */
    const char *name;
    bool is_quiet;       /* set it first: the command gets no input, and its output is dropped */
    bool adopts_orphans; /* likewise: its descendants become our children when their parents end */
    GroupWitness witness;
    uint64_t started_at, ended_at;
    bool was_interrupted; /* someone has asked us to end */
    bool has_failed;      /* the command could not be run */
    int status;           /* once it has ended: as a shell would give it */
    struct rusage usage;  /* likewise */
    sigset_t awaited;     /* blocked from child_prepare() on */
} Child;

#define NO_CHILD ((Child){ .gate = -1, .witness = NO_WITNESS })

/* Commands get the signal mask and the limit on open files that hold at the first call. child_prepare() makes
 * one. */
void child_save_surroundings(void);

/* Forks. The child is held just before its exec, so that counters can be set on it. */
int child_prepare(Child *child, char **command, Error *error);

/* Lets it go. False if the command could not be run, which is logged; the status is then 126 or 127. */
bool child_start(Child *child);

/*
 * True once it has ended, and false if the deadline came first. Signals are passed on to it meanwhile: Ctrl-C
 * is for the command, which may need a while to finish.
 */
bool child_wait(Child *child, uint64_t deadline);

/* The same, but it stays a zombie until child_wait(), so that its files in /proc can still be read. */
bool child_wait_for_exit(Child *child, uint64_t deadline);

/* A child that is still held never runs its command. One that runs is waited for. */
void child_done(Child *child);

/* One of the times in `usage`, in seconds. NaN if the CPUs had less than that while the command ran. */
double child_cpu_time(const Child *child, struct timeval time);
