#pragma once

#include "core/workload/cgroups.h"
#include "daemon/companion.h"

extern const CompanionKind cgroup_companion;

Cgroups *cgroups_of(const struct Manager *manager);
