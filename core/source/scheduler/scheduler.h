/*
 * The source for time spent not running: on a run queue, throttled by a quota, or stolen by the hypervisor.
 * It needs no PMU. BPF tells who waited for whom, and the kernel's files give the rest.
 *
 * Any cgroup may be a culprit, so it follows the whole tree. Those that the settings select are victims too.
 */
#pragma once

#include "core/kernel/cpu_times.h"
#include "core/source/scheduler/victim.h"
#include "core/source/scheduler/waits.h"
#include "core/source/source.h"
#include "core/subject/cgroup_tree.h"

/* A cgroup of the host. One that is removed stays until its last waits have been collected. */
typedef struct Member {
    uint32_t id;
    struct Member *parent;
    LIST_ENTRY(Member) link;
    Victim *victim; /* while it is selected */
    bool is_removed;
    char path[];
} Member;

typedef struct Scheduler {
    Source source;
    bool is_on;
    bool has_missed_cgroups; /* for lack of memory */
    const CgroupSettings *selection;
    CpuSet cpus;
    MeterOptions options;
    Window window;
    uint64_t sampled_at;
    uint64_t next_warning_at;

    Waits *waits; /* NULL without BPF */
    Error bpf_refusal;
    CgroupMount mount;
    CgroupTree tree;
    LIST_HEAD(, Member) members;
    void *members_by_id; /* for tsearch() */

    Victim *host;
    Victim **victims; /* in the order of their paths */
    size_t n_victims, n_selected;

    pid_t process; /* to be a victim too, with its descendants; set it before the first start */
    Victim *process_victim;
    const char *without_bpf; /* likewise: why it is not to be tried; or NULL */

    double n_possible_cpus;

    /* The host's files at the last read. */
    CpuTimes cpu_times;
    bool has_cpu_times;
    uint64_t stolen, busy;
    KernelTime waited;
    double n_threads;
    Buffer scratch;
} Scheduler;

/* NULL if memory ran out. */
Scheduler *scheduler_new(void);

/* members.c */
void members_init(Scheduler *scheduler);
int members_start(Scheduler *scheduler, Error *error);
void members_stop(Scheduler *scheduler);
const Member *members_find(const Scheduler *scheduler, uint32_t id);
/* After an interval: lets go of what has been removed, and takes in what was missed. */
void members_sweep(Scheduler *scheduler);
/* Takes it, even on failure. */
int victims_insert(Scheduler *scheduler, Victim *victim);

/* Adds what the victim's files have counted since the last call, or only takes a baseline. */
void scheduler_read_files(Scheduler *scheduler, Victim *victim, bool is_baseline);
