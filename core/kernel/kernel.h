#pragma once

#include <sys/types.h>

#include "core/kernel/cpu_times.h"

/* What an event counts: all that a CPU does, unless it says otherwise. */
typedef struct Target {
    int cpu; /* -1 follows a task anywhere */
    enum { TARGET_CPU, TARGET_TASK, TARGET_CGROUP } kind;
    int id;              /* a thread's id, 0 for the caller; or a descriptor of the cgroup's directory */
    bool inherits;       /* threads and children that the task starts are added in */
    bool threads_only;   /* but not the children */
    bool starts_at_exec; /* the task's next exec() enables the group */
} Target;

#define ON_CPU(number) ((Target){ .cpu = (number) })

/* The calls through which counters are used, so that a test can put a model in the kernel's place. */
typedef struct Kernel Kernel;
struct Kernel {
    /* `leader` is -1 for the first of a group. */
    int (*open)(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled);
    ssize_t (*read)(Kernel *kernel, int fd, void *buffer, size_t size);
    int (*set_enabled)(Kernel *kernel, int fd, bool enabled);
    /* A number that names the counter for as long as it is open, in any process. */
    int (*identify)(Kernel *kernel, int fd, uint64_t *id);
    void (*close)(Kernel *kernel, int fd);
    uint64_t (*now)(Kernel *kernel);
    void (*sleep)(Kernel *kernel, uint64_t duration);
    bool is_linux; /* so its descriptors can be handed to BPF */

    /* Optional: without it, every CPU counts as busy. */
    int (*read_cpu_times)(Kernel *kernel, CpuTimes *times);

    /* Optional: tells of an event that an earlier process has opened. */
    void (*adopt)(Kernel *kernel, int fd, const EventCode *code);
};

/* What reading a group gives: nothing in it is scaled. */
typedef struct GroupReading {
    uint64_t n, enabled, running;
    uint64_t values[GROUP_LIMIT];
} GroupReading;

static inline size_t group_reading_size(size_t n)
{
    return offsetof(GroupReading, values) + n * sizeof(uint64_t);
}

extern Kernel linux_kernel;

/* For events that do more than count: adds the code and the target to the attributes, and opens it. */
struct perf_event_attr;
int kernel_open_event(struct perf_event_attr *attr, const EventCode *code, Target target, int leader);

/* Like the kernel's own `open`, but counts only the host where the PMU refuses to count guests. */
int kernel_open(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled);

/* Opens all the events as one group, or none of them. */
int kernel_open_group(Kernel *kernel, const EventCode *codes, size_t n, Target target, bool enabled,
                      int *fds);

/* Opens and closes an event that counts nothing, to learn whether the kernel would refuse the target. */
int kernel_try_target(Target target, uint32_t flags);

/* Closes those that are open, and marks them as -1. */
void kernel_close_group(Kernel *kernel, int *fds, size_t n);
