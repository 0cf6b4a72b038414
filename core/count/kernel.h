#pragma once

#include <sys/types.h>

#include "core/event/code.h"

/* The calls through which counters are used, so that a test can put a model in the kernel's place. */
typedef struct Kernel Kernel;
struct Kernel {
    /* Counts on one CPU. `leader` is -1 for the first of a group. */
    int (*open)(Kernel *kernel, const EventCode *code, int cpu, int leader, bool enabled);
    ssize_t (*read)(Kernel *kernel, int fd, void *buffer, size_t size);
    int (*set_enabled)(Kernel *kernel, int fd, bool enabled);
    /* A number that names the counter for as long as it is open, in any process. */
    int (*identify)(Kernel *kernel, int fd, uint64_t *id);
    void (*close)(Kernel *kernel, int fd);
    uint64_t (*now)(Kernel *kernel);
    void (*sleep)(Kernel *kernel, uint64_t duration);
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

/* Opens all the events as one group, or none of them. */
int kernel_open_group(Kernel *kernel, const EventCode *codes, size_t n, int cpu, bool enabled, int *fds);

/* Closes those that are open, and marks them as -1. */
void kernel_close_group(Kernel *kernel, int *fds, size_t n);
