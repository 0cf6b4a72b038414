/*
 * A source that has the engine follow the bottleneck down the top-down tree, if the plan has stages for that.
 */
#pragma once

#include "core/source/cpus/engine.h"

/* Borrows the engine, which has to be read before it. NULL if memory ran out. */
Source *drilldown_source_new(Engine *engine);
