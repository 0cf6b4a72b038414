/*
 * The sources that fill columns. Every session runs each of them, so a line here puts one into the daemon,
 * `why` and `stat`. A source that the settings leave off stays idle.
 *
 * SOURCE(x) stands for `Source *x_source_new(void)`, which returns NULL if memory ran out. This file declares
 * it, so a source needs no header of its own. tests/example/forks.c is one to copy from.
 */
#pragma once

#include "core/source/source.h"

// clang-format off
#define FOR_EACH_LISTED_SOURCE(SOURCE) \
    SOURCE(ibs) \
    SOURCE(scheduler)
// clang-format on

#define DECLARE_SOURCE(name) Source *name##_source_new(void);
FOR_EACH_LISTED_SOURCE(DECLARE_SOURCE)
