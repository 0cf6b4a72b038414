/*
 * Reads the samples of perf.data, in file or pipe form, in the order in which they were written and in
 * memory that does not grow with their number. Nothing is taken from the machine that this runs on.
 *
 * Damage is -EBADMSG, with the offset in the message. A form that is not supported is -ENOTSUP.
 */
#pragma once

#include <stdio.h>

#include "core/record/features.h"

typedef struct Recording Recording;

/* The pointers are valid until the next call of recording_next(). */
typedef struct RecordedSample {
    const RecordHeader *record; /* whole, and aligned for 64-bit words */
    const struct perf_event_attr *attr;
} RecordedSample;

/* Borrows the file, which may be a pipe or come from fmemopen(). */
int recording_open(Recording **out, FILE *file, Error *error);
void recording_free(Recording *recording);
DEFINE_CLEANUP(Recording *, recording_free)

/* 1 and a sample, or 0 at the end. Do not call it again after that, or after a failure. */
int recording_next(Recording *recording, RecordedSample *sample, Error *error);

/* In pipe form, this is complete only once a sample has been read. */
const RecordedHost *recording_host(const Recording *recording);

/* Of the last record read; for one that was compressed, of the piece in which it ended. */
uint64_t recording_offset(const Recording *recording);

/* 0 if it is not known. */
uint64_t recording_size(const Recording *recording);
