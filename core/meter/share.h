/* The nodes of the top-down tree are shares of all slots or cycles, so some results cannot be true. */
#pragma once

#include "core/frame/schema.h"

/* Some formulas are differences of estimates, which may miss 0 or 1 by this much when all is well. */
#define SHARE_NOISE 0.01

/* Whether it can only lie between 0 and 1, in its base unit. */
bool metric_is_share(const Metric *metric);

/*
 * False if the value of a share cannot be true. Otherwise it is brought into its range, unless it is NaN. The
 * metric's program has just run, and its register i is at registers[i * stride].
 */
bool share_check(const Metric *metric, const double *registers, size_t stride, double *value);
