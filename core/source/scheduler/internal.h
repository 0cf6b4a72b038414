/* What the files of the scheduler source share. scheduler.c says how they fit together. */
#pragma once

#include "core/kernel/cpu_times.h"
#include "core/meter/meter.h"
#include "core/source/scheduler/cpu_cgroups.h"
#include "core/source/scheduler/process_times.h"
#include "core/source/scheduler/waits.h"
#include "core/source/source.h"

/* What is remembered of a cgroup from one sample to the next. */
typedef struct CgroupReadings {
    double pressure;
    bool has_waited;  /* with BPF: since `pressure` was read */
    KernelTime usage; /* without BPF */
} CgroupReadings;

/* Likewise for the host. */
typedef struct HostReadings {
    CpuTimes cpu_times;
    bool has_baseline;     /* the next two are of the CPUs that are measured now */
    uint64_t stolen, busy; /* their sums */
    double stolen_share;   /* of those two together, in the last interval */
    double n_threads;
    Buffer schedstat;
} HostReadings;

typedef enum StealBooking { STEAL_NOT_LOOKED_UP, STEAL_APART, STEAL_AS_RUNNING } StealBooking;

typedef struct SchedulerSource {
    Source source;
    CpuSet cpus;
    bool names_processes;
    uint64_t next_warning_at;

    Waits *waits; /* NULL without BPF */
    Error bpf_refusal;
    CpuCgroups cpu_cgroups;
    StealBooking steal_booking;

    HostReadings host;
    CgroupReadings *cgroups; /* by the index of the registry's entry */
    size_t n_cgroups;

    RegistryEntry *process_entry; /* NULL unless a process is measured */
    Process process;              /* for procfs, without BPF */
    ProcessTimes process_times;
} SchedulerSource;

/* columns.c */
extern const Column running_column, steal_column, waiting_column, throttled_column, pressure_column,
    displaced_column, held_column;
extern const Column *const scheduler_columns[];

/* As meter_add() and meter_add_reading(), but they also warn of a time that cannot be true. */
void scheduler_add(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                   double seconds);
double scheduler_add_reading(SchedulerSource *scheduler, const RegistryEntry *entry, const Column *column,
                             double reading, double most_per_second);

/*
 * Adds to both `throttled` and `held`. `holder` is NULL if it has no name, and `cpus` 0 if it is not known.
 */
void scheduler_add_throttled(SchedulerSource *scheduler, const RegistryEntry *entry, const CpuCgroup *holder,
                             double cpus, double seconds);

/* with_bpf.c */
void with_bpf_read(SchedulerSource *scheduler, double n_threads);
void with_bpf_observe(SchedulerSource *scheduler, const RegistryEntry *entry);

/* without_bpf.c. `pressure` is the cgroup's in this interval. The first reading is a baseline. */
void without_bpf_read_cgroup(SchedulerSource *scheduler, const RegistryEntry *entry, double pressure);
void without_bpf_read_process(SchedulerSource *scheduler);
