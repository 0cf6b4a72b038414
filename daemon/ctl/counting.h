/*
 * Plans and runs a session in the foreground, for the host, for cgroups or for tasks. For stat, diff and why.
 */
#pragma once

#include "core/kernel/task_kernel.h"
#include "core/session/session.h"
#include "daemon/common/machine.h"

/* What is counted. With neither tasks nor cgroups, the host is. */
typedef struct Targets {
    Indices tasks; /* processes, or threads; all are counted as one */
    bool are_threads;
    bool at_exec, with_descendants, per_thread; /* as in the TrackerOptions */
    ScopeMask task_scopes;                      /* likewise */
    Strings cgroups;                            /* paths below the mount */
} Targets;

/* It starts out zeroed, and must not move. */
typedef struct Counting {
    Arena arena;
    Targets targets;
    TaskKernel kernel;
    Machine machine;
    CgroupSettings selection;

    DescriptorBudget descriptors;
    Session *session; /* until the stop */
} Counting;

/* Reads the machine. The targets are borrowed, and may change but for their kind. */
int counting_prepare(Counting *counting, const Settings *settings, const Targets *targets, Error *error);
void counting_done(Counting *counting);

/* A plan for the settings' metrics and events. */
int counting_plan(Counting *counting, const Settings *settings, Plan **out, Error *error);

/* The part of such a plan that the tables are by. */
const Plan *counting_plan_of_tables(const Plan *plan);

/* Makes the session, unless there is one. It can be polled from then on. counting_start() does this too. */
int counting_open(Counting *counting, Error *error);

/* Once for each session. */
int counting_start(Counting *counting, const Plan *plan, const MeterOptions *options, Error *error);
void counting_stop(Counting *counting);

/* A frame with the columns, and with the tables of the targets alone. */
int counting_report(Counting *counting, uint64_t length, ScopeMask scopes, Frame **out);

/* From a path as users type it, with or without the mount and the first slash. -EINVAL if there is no such
 * cgroup. */
int cgroup_path_parse(Arena *arena, const Settings *settings, const char *typed, const char **path,
                      Error *error);
