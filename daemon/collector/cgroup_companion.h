#pragma once

#include "core/source/cgroups/cgroups.h"
#include "daemon/collector/companion.h"

extern const CompanionKind cgroup_companion;

Cgroups *cgroups_of(const struct Manager *manager);
