/* What an operator is told about the host's counters. Each is a source that is read after the engine. */
#pragma once

#include "core/source/cpus/engine.h"

/* NULL if memory ran out. */
Source *implausibility_warning_new(const Engine *engine);
Source *starvation_warning_new(const Engine *engine);
