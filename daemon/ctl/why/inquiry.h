/* One run of perfstatctl why. why.c watches for delays all the while, and descent.c walks the tree meanwhile.
 */
#pragma once

#include "core/source/scheduler/scheduler.h"
#include "daemon/ctl/child.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/counting.h"
#include "daemon/ctl/why/print.h"
#include "daemon/ctl/why/task_times.h"

typedef struct Inquiry {
    Arena arena;
    Settings *settings;
    Counting counting;
    Child child;
    bool has_command, child_has_started;
    Process process; /* the subject, if it is one */
    TaskTimes task_times;
    uint64_t next_look; /* at the process and the cgroups */
    Scheduler *scheduler;
    bool is_over; /* the subject has ended, or the user has had enough */

    Plan *tree;
    Topdown topdown;
    Subject subject;
    Wording wording;
    const char *cgroup; /* the subject, or the one that it is in; NULL for the host */
} Inquiry;

/* Starts the command, if that is still to do, and returns at the deadline or when it is over. */
void inquiry_wait(Inquiry *inquiry, uint64_t deadline);

/* descent.c */
int inquiry_descend(Inquiry *inquiry);
