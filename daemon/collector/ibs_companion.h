#pragma once

#include "daemon/collector/companion.h"

extern const CompanionKind ibs_companion;
