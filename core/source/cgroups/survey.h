/* From a random sample of a cgroup's slices to a delta for all of them. */
#pragma once

#include "core/kernel/bpf/switches.h"
#include "core/meter/usage.h"

/* Its running times are those of the sample, so scaling gives the estimate, and coverage tells the truth. */
void survey_estimate(const SwitchSurvey *survey, const UsageSet *usages, uint64_t *delta);
