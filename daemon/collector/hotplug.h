/* Notices when CPUs have come or gone. sysfs sends no wake-up for that, so it is asked at each sample. */
#pragma once

#include "core/host/cpu_set.h"

typedef struct Hotplug {
    int fd;
    uint64_t agreed; /* a hash of the kernel's list, when that last matched the plan's */
} Hotplug;

Hotplug hotplug_open(void);
void hotplug_close(Hotplug *hotplug);

/* Whether the online CPUs differ from those that were planned for. */
bool hotplug_differs(Hotplug *hotplug, const CpuSet *planned);

/* Call it when the plan has changed. */
void hotplug_forget(Hotplug *hotplug);
