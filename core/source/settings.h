/* What the settings tell the sources, beside the plan. */
#pragma once

#include "core/subject/cgroup_settings.h"

/* Which of AMD's Instruction-Based Sampling PMUs are sampled, and how often. */
typedef struct IbsSettings {
    bool op, fetch;
    uint64_t period; /* ops or fetches between samples, a multiple of 16 */
} IbsSettings;
