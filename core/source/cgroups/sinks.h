/*
 * Keeps Intel's top-down register precise for cgroups that have events of their own.
 *
 * The register has 8-bit shares of all the slots since it was last read, and the kernel saves and restores it
 * whenever the group leaves the counters. Only a read while the group runs resets it, and the daemon would
 * rarely catch a cgroup just then. So the group has a clock that samples it (core/plan/references.c). The
 * kernel takes a sample only if it has a ring to write it to. These are the rings; nobody reads them.
 */
#pragma once

#include "core/kernel/ring.h"
#include "core/source/counter_set.h"

/* Zeroed ones are closed. */
typedef struct Sinks {
    Ring *by_cpu; /* CPU_LIMIT of them, each opened when it is first needed */
} Sinks;

/* For a set that has just been opened on one CPU. Its groups are served until the sinks are closed. */
int sinks_connect(Sinks *sinks, const CounterSet *set, const UsageSet *layout);
void sinks_close(Sinks *sinks);
