/*
 * Keeps the columns: for each subject of a registry, their totals and their window. A source adds what it has
 * measured, and the meter does the rest. Only the first value of a subject, or of a key, allocates.
 *
 * Time that was not observed is not zero. So add 0 in each sample for a subject that did nothing.
 */
#pragma once

#include "core/base/words.h"
#include "core/frame/column.h"
#include "core/meter/window.h"
#include "core/subject/registry.h"

typedef struct Meter Meter;

/* Adds to a counter, or sets a gauge. NaN is a figure that cannot be true, and leaves a gap in the window. */
void meter_add(Meter *meter, const RegistryEntry *entry, const Column *column, double amount);

/*
 * For a running sum, as the kernel's files have them: adds what it has grown by. The first reading after a
 * start, or after the subject has appeared, is the baseline. A step back, or one of more than
 * `most_per_second`, leaves a gap. NaN stands for a missing file, and does nothing. Returns what was added,
 * or NaN.
 */
double meter_add_reading(Meter *meter, const RegistryEntry *entry, const Column *column, double reading,
                         double most_per_second);

/* For a column with labels. The key is copied. NULL stands for OTHER_PARTS. */
void meter_add_part(Meter *meter, const RegistryEntry *entry, const Column *column, const PartKey *key,
                    double amount);

/* `counts` has a number for each bucket, and then the sum of what they have counted. */
void meter_add_histogram(Meter *meter, const RegistryEntry *entry, const Column *column, const PartKey *key,
                         const double *counts);
