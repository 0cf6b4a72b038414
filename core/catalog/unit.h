#pragma once

#include <math.h>

#include "core/base/macro.h"

/* A metric's ScaleUnit, such as "100%" or "1e3per_1k_instr". */
typedef struct Unit {
    double scale;      /* from the formula's value to what perf displays */
    const char *text;  /* what perf displays after it; may be empty */
    double base_scale; /* from the formula's value to the base unit */
    const char *base;  /* "ratio", "bytes", "bytes_per_second", "hertz" or "seconds"; NULL for any other */
} Unit;

/* A formula's value may be finite, and still overflow once it is scaled. */
static inline bool unit_can_express(const Unit *unit, double value)
{
    return isfinite(value * unit->base_scale) && isfinite(value * unit->scale);
}

/* The unit borrows the text, which may be NULL. -EINVAL if that does not start with a number. */
int unit_parse(Unit *unit, const char *scale_unit);
