/* Keeps the daemon itself, and so its timers, off the CPUs that are left out. */
#pragma once

#include "core/host/layout.h"

/* A zeroed Affinity has not been narrowed. */
typedef struct Affinity {
    CpuSet given; /* what the daemon had before that */
    bool narrowed;
} Affinity;

/* It never gains a CPU that it was not given, and stays as it was given if none of those is measured. */
void affinity_follow(Affinity *affinity, const Layout *layout);
