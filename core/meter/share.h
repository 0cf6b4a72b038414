/* The shares of top-down level 1 are fractions of all slots, so some results show that the counts are wrong.
 */
#pragma once

#include "core/plan/plan.h"

/*
 * Gives the metric's value from the registers of its program, which has just run, or NaN if it cannot be
 * true. Register i is at registers[i * stride].
 */
double share_from_registers(const Metric *metric, const double *registers, size_t stride);
