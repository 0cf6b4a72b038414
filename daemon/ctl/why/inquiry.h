/* One run of perfstatctl why. why.c watches for delays all the while, and descent.c walks the tree meanwhile.
 */
#pragma once

#include "core/source/scheduler/scheduler.h"
#include "daemon/ctl/child.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/counting.h"
#include "daemon/ctl/why/findings.h"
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
    double least_cpus; /* that the counted cycles prove it to have kept busy */
    Findings findings;
} Inquiry;

/* Starts the command, if that is still to do, and returns at the deadline or when it is over. */
void inquiry_wait(Inquiry *inquiry, uint64_t deadline);

int inquiry_note_blind_spot(Inquiry *inquiry, const char *what, const char *why);

/* descent.c */
int inquiry_descend(Inquiry *inquiry);
