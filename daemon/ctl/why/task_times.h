/* How long a process and its descendants have run and waited, by procfs. That needs no privilege. */
#pragma once

#include "core/frame/delays.h"
#include "core/source/tasks/process.h"

typedef struct ThreadWait {
    pid_t tid;
    double seconds; /* as its file has it */
    double counted; /* the part of that since the first look */
} ThreadWait;

/* In seconds since the first look. It starts out zeroed. */
typedef struct TaskTimes {
    double running; /* NaN once the kernel has given a time that cannot be true */
    Delay waiting;  /* with a gap likewise. It misses what a thread waited after the last look at it */

    uint64_t began_at; /* 0 before the first look */
    double ran_before;
    bool has_fallen; /* the sum of the running times, at the last look */
    Arena arena;
    ARRAY(ThreadWait) threads; /* in the order of their tids */
} TaskTimes;

void task_times_look(TaskTimes *times, const Process *process);
void task_times_done(TaskTimes *times);
