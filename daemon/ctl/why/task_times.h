/* How long a process and its descendants have run and waited, by procfs. That needs no privilege. */
#pragma once

#include "core/source/tasks/process.h"

typedef struct ThreadWait {
    pid_t tid;
    double seconds;
} ThreadWait;

/* In seconds since the first look. It starts out zeroed. */
typedef struct TaskTimes {
    double running;
    double
        waiting; /* misses what a thread waited after the last look at it; NaN if the kernel does not tell */

    bool has_looked;
    double ran_before;
    Arena arena;
    ARRAY(ThreadWait) threads; /* in the order of their tids */
} TaskTimes;

void task_times_look(TaskTimes *times, const Process *process);
void task_times_done(TaskTimes *times);
