/*
 * Keeps the columns: for each subject of a registry, their totals and their window. A source adds what it has
 * measured, and the meter does the rest. Only the first value of a subject, or of a key, allocates.
 *
 * Time that was not observed is not zero. So in each sample, add 0 for a subject that did nothing, and set
 * each gauge again.
 */
#pragma once

#include "core/base/words.h"
#include "core/frame/frame.h"
#include "core/meter/window.h"
#include "core/subject/registry.h"

typedef struct Meter Meter;

/* The registry must outlive it, and have no other listener yet. NULL if memory ran out. */
Meter *meter_new(Registry *registry);
void meter_free(Meter *meter);

/* `columns` ends with NULL. They are left out of frames while `*is_off`. Both are borrowed. */
int meter_add_columns(Meter *meter, const Column *const *columns, const bool *is_off);

/*
 * After the sources have started. The windows go on, unless their length or the columns that are on differ.
 */
void meter_start(Meter *meter, const MeterOptions *options, uint64_t now);

/* After the sources have read: ends the interval. */
void meter_sample(Meter *meter, uint64_t now);

/* Sets all totals to zero, and empties the windows. */
void meter_reset(Meter *meter, uint64_t now);

/* Fills the frame's columns, if its request asks for them. */
int meter_report(const Meter *meter, bool is_paused, Frame *frame);

#define METER_SECTION "columns"
void meter_save(const Meter *meter, Buffer *out);

/* After all columns have been added, and before the first start. */
int meter_restore(Meter *meter, WordReader *section);

/* Adds to a counter, or sets a gauge. NaN is a figure that cannot be true, and leaves a gap in the window. */
void meter_add(Meter *meter, const RegistryEntry *entry, const Column *column, double amount);

/*
 * For a running sum, as the kernel's files have them: adds what it has grown by. The first reading after the
 * column was off, or after the subject has appeared, is the baseline. A step back, or one of more than
 * `most_per_second`, leaves a gap. NaN stands for a missing file, and does nothing. Returns what was added,
 * or NaN.
 */
double meter_add_reading(Meter *meter, const RegistryEntry *entry, const Column *column, double reading,
                         double most_per_second);

/*
 * A time that the kernel books late is true in the total, but may be more than the window has room for. Above
 * this rate, the window counts as having a gap.
 */
void meter_limit_rate(Meter *meter, const RegistryEntry *entry, const Column *column, double most_per_second);

/* Makes the next reading a baseline, as when it will be a sum over other CPUs. */
void meter_forget_reading(Meter *meter, const RegistryEntry *entry, const Column *column);

/* For a column with labels. The key is copied. NULL stands for OTHER_PARTS. */
void meter_add_part(Meter *meter, const RegistryEntry *entry, const Column *column, const PartKey *key,
                    double amount);

/* As meter_add_reading(), for one part of a column that has no `most_parts`. */
double meter_add_part_reading(Meter *meter, const RegistryEntry *entry, const Column *column,
                              const PartKey *key, double reading, double most_per_second);

/* `counts` has a number for each bucket, and then the sum of what they have counted. */
void meter_add_histogram(Meter *meter, const RegistryEntry *entry, const Column *column, const PartKey *key,
                         const double *counts);
