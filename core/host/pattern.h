/* The regular expressions by which a catalog names CPUs and PMUs. */
#pragma once

#include "core/base/macro.h"

/*
 * libc can take gigabytes over a short pattern, or overflow its stack. A tame one has at most 512 bytes,
 * anchors only at its ends, and no back-reference. What it repeats is one character or one set, at most 64
 * times in all, where *, + and ? count once. A group may be optional.
 */
bool pattern_is_tame(const char *pattern);

/* 1 if it covers the whole id, 0 if not, or -ENOMEM. One that is not tame matches nothing. */
int pattern_match(const char *id, const char *pattern);
