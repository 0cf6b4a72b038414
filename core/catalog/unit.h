#pragma once

#include "core/base/macro.h"

/* A metric's ScaleUnit, such as "100%" or "1e3per_1k_instr". */
typedef struct Unit {
    double scale;      /* from the formula's value to what perf displays */
    const char *text;  /* what perf displays after it; may be empty */
    double base_scale; /* from the formula's value to the base unit */
    const char *base;  /* "ratio", "bytes", "bytes_per_second", "hertz" or "seconds"; NULL for any other */
} Unit;

/* The unit borrows the text, which may be NULL. -EINVAL if that does not start with a number. */
int unit_parse(Unit *unit, const char *scale_unit);
