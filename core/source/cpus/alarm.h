/* Wakes the engine when a quiet CPU gets work, so that it can hand that CPU to the kernel's rotation. */
#pragma once

#include "core/source/cpus/engine.h"

/* The engine must outlive it. NULL if memory ran out. */
Source *alarm_source_new(Engine *engine);
