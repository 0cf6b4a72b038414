/* The kernel's modules that decide what can be counted. They may load at any time, also after we start. */
#pragma once

#include "core/host/sysfs.h"

/* Whether KVM hands the core PMU to its guests (the mediated vPMU). */
bool drivers_lend_pmu_to_guests(Sysfs *sysfs);

/* Differs once a PMU has come or gone, or KVM has changed its ways; 0 if unknown. It allocates nothing. */
uint64_t drivers_fingerprint(Sysfs *sysfs);
