/* What the files of the scheduler source share. scheduler.c says how they fit together. */
#pragma once

#include "core/kernel/cpu_times.h"
#include "core/meter/meter.h"
#include "core/source/scheduler/disks.h"
#include "core/source/scheduler/limits.h"
#include "core/source/scheduler/process_times.h"
#include "core/source/scheduler/waits.h"
#include "core/source/source.h"

/* What a subject has had in the interval that is being read. */
typedef struct IntervalSums {
    double seconds[N_WAIT_KINDS];
    double own_lock, own_peer; /* of those, where the other party is within the subject */
    double refaults;           /* of the time in WAIT_DISK, which was for want of memory */
    uint64_t counts[N_WAIT_COUNTS];
    bool has_tally;
} IntervalSums;

/* What is remembered of a subject from one sample to the next. */
typedef struct SubjectReadings {
    bool has_begun;
    double pressure;

    /* With BPF. */
    bool has_waited; /* since `pressure` was read */
    IntervalSums sums;
    WaitInstants instants;
    double kernel_share; /* of its running time, when a tick last hit it */

    /* Without BPF. */
    KernelTime usage, io_pressure, memory_pressure;
    double disk_bytes;
} SubjectReadings;

/* What only the host has. */
typedef struct HostReadings {
    CpuTimes cpu_times;
    bool has_baseline;     /* the next two are of the CPUs that are measured now */
    uint64_t stolen, busy; /* their sums */
    double stolen_share;   /* of those two together, in the last interval */
    uint64_t read_at;
    double wanting; /* the wall time in which it wanted a CPU, likewise, and at the most */
    double n_threads;
    Buffer schedstat;
} HostReadings;

typedef enum StealBooking { STEAL_NOT_LOOKED_UP, STEAL_APART, STEAL_AS_RUNNING } StealBooking;

typedef struct SchedulerSource {
    Source source;
    CpuSet cpus;
    bool names_processes;
    bool has_hosts_pids;
    uint64_t next_warning_at;

    Waits *waits; /* NULL without BPF */
    Error bpf_refusal;
    Buffer deferred; /* the WaitSums on disks and memory, until all of a read have come */
    ControllerCgroups controllers[N_CONTROLLERS];
    Disks disks;
    StealBooking steal_booking;

    HostReadings host;
    SubjectReadings *subjects; /* by the index of the registry's entry */
    size_t n_subjects;

    RegistryEntry *process_entry; /* NULL unless a process is measured */
    Process process;              /* for procfs, without BPF */
    ProcessTimes process_times;
} SchedulerSource;

/* columns.c */
extern const Column running_column, steal_column, waiting_column, throttled_column, pressure_column,
    displaced_column, held_column, thread_column, wall_column, device_column, disk_use_column,
    io_limit_column, memory_limit_column, lock_column, lock_kind_column, peer_column, peer_kind_column,
    sleep_column, interrupt_column, saturated_column, busy_column, activity_column;
extern const Column *const scheduler_columns[];

/* As meter_add() and meter_add_reading(), but they also warn of a time that cannot be true. */
void scheduler_add(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                   double seconds);
double scheduler_add_reading(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                             double reading, double most_per_second);

/* For a column with one label. A part gets its series when it first has an amount. */
void scheduler_add_part(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                        const char *label, double amount);

/*
 * Adds to both `throttled` and `held`. `holder` is NULL if it has no name, and `cpus` 0 if it is not known.
 */
void scheduler_add_throttled(SchedulerSource *scheduler, const RegistryEntry *entry,
                             const ControllerCgroup *holder, double cpus, double seconds);

/* with_bpf.c. Reads all subjects at once. */
void with_bpf_read(SchedulerSource *scheduler, double n_threads);

/* The subjects that a victim's time counts for: the host, and a process or its cgroups from the inside out.
 */
typedef struct Subjects {
    const RegistryEntry *items[64];
    size_t n;
} Subjects;

void subjects_find(const SchedulerSource *scheduler, uint32_t victim, Subjects *subjects);

#define FOR_EACH_SUBJECT(entry, subjects)                             \
    for (const RegistryEntry *const *at_ = (subjects)->items, *entry; \
         at_ < (subjects)->items + (subjects)->n && ((entry) = *at_); at_++)

/* What another party goes by for that subject: a cgroup's path, OWN_THREADS, or NULL if it is not known. */
const char *name_party(const SchedulerSource *scheduler, const RegistryEntry *subject, uint32_t party);

/* sleeps.c: the sums of locks, peers and plain sleep. */
void sleeps_add(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum);

/* stalls.c: the sums of disks and memory, which are judged together at the end. */
void stalls_defer(SchedulerSource *scheduler, const WaitSum *sum);
void stalls_add_deferred(SchedulerSource *scheduler);

/* These name what a subject has waited for, given what limits.h has found. `device` may be 0. */
void stalls_add_memory(SchedulerSource *scheduler, const RegistryEntry *entry, const Shortage *shortage,
                       double seconds);
void stalls_add_disk(SchedulerSource *scheduler, const RegistryEntry *entry, const ControllerCgroup *holder,
                     dev_t device, double seconds);

/* account.c: turns a subject's IntervalSums and instants into its columns, and clears them. */
void account_close(SchedulerSource *scheduler, const RegistryEntry *entry, const InstantSpan *span);

/* pressures.c: the wall time of the host or a cgroup without BPF. `wanting` is that in which it wanted a CPU.
 */
void pressures_read(SchedulerSource *scheduler, const RegistryEntry *entry, double wanting);

/* without_bpf.c. `pressure` is the cgroup's in this interval. The first reading is a baseline. */
void without_bpf_read_cgroup(SchedulerSource *scheduler, const RegistryEntry *entry, double pressure);
void without_bpf_read_process(SchedulerSource *scheduler);
