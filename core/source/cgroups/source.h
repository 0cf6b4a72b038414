#pragma once

#include "core/source/cpus/engine.h"

/*
 * Counts events for the registry's cgroups. It borrows the engine, whose counters it may share, and is added
 * to a Sources after that. NULL if memory ran out.
 */
Source *cgroups_source_new(Kernel *kernel, Engine *engine);
