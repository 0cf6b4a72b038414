/* Says so when the engine's counters run but count implausibly little. */
#pragma once

#include "daemon/collector/companion.h"

extern const CompanionKind plausibility_companion;
