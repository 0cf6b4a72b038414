/*
 * The cgroups of the hierarchy that has the cpu controller, in which quotas are set. On a hybrid host that is
 * one of version 1, with paths and ids of its own, which the registry does not follow.
 */
#pragma once

#include "core/kernel/kernel_time.h"
#include "core/subject/registry.h"

typedef struct CpuCgroup {
    uint32_t id; /* first, as the key */
    LIST_ENTRY(CpuCgroup) link;
    uint64_t used_in, read_in; /* numbers of samples */

    /* By cpu_cgroups_read(). */
    double cpus; /* its quota when it last throttled; 0 if that had already been removed */
    KernelTime books;
    double throttled; /* in the last interval, summed over the CPUs. NaN if the figure cannot be true */
    char path[];
} CpuCgroup;

/* Those that were asked for of late, so that no file is read twice in a sample. It starts out zeroed. */
typedef struct CpuCgroups {
    const Registry *registry; /* set it first */
    LIST_HEAD(, CpuCgroup) all;
    void *by_id; /* for tsearch() */
    uint64_t sample, scanned_in;
} CpuCgroups;

void cpu_cgroups_clear(CpuCgroups *cgroups);
void cpu_cgroups_begin_sample(CpuCgroups *cgroups);

/* NULL if it has been removed, or is out of our sight. */
const CpuCgroup *cpu_cgroups_find_id(CpuCgroups *cgroups, uint32_t id);

/* Finds it by its path and reads its files, or returns NULL. The first reading is a baseline. */
const CpuCgroup *cpu_cgroups_read(CpuCgroups *cgroups, const char *path);
