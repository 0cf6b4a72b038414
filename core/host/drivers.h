/* The kernel's modules that decide what can be counted. They may load at any time, also after we start. */
#pragma once

#include "core/base/macro.h"

/* Whether KVM hands the core PMU to its guests (the mediated vPMU). */
bool drivers_lend_pmu_to_guests(const char *root);

/* Differs once a PMU has come or gone, or KVM has changed its ways; 0 if unknown. It allocates nothing. */
uint64_t drivers_fingerprint(const char *root);
