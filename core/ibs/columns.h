/* The columns of AMD's Instruction-Based Sampling, and how a tally goes into them. */
#pragma once

#include "core/frame/column.h"
#include "core/ibs/tally.h"

/* Ends with NULL. All are for sockets, but for ibs_available_column, which is for the system. */
extern const Column *const ibs_columns[];
extern const Column ibs_available_column;

/* `counts` has a histogram's buckets, and then the amount. */
typedef void IbsVisitor(void *context, const Column *column, const PartKey *key, const double *counts);

/* Visits each part that has something in the tally, and each outcome of the kinds that are `sampled`. */
void ibs_tally_visit(const IbsTally *tally, const bool sampled[N_IBS_KINDS], IbsVisitor *visit,
                     void *context);
