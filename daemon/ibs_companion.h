#pragma once

#include "daemon/companion.h"

extern const CompanionKind ibs_companion;
