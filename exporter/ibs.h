#pragma once

#include "core/source/ibs/sampler.h"
#include "exporter/prometheus.h"

/* The families perfstat_ibs_*, for the kinds of sample that are wanted. */
void ibs_write(Writer *writer, const IbsSampler *sampler);
