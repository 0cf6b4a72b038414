/* The one zstd stream that perf record -z cuts into pieces, without regard for the records in it. */
#pragma once

#include "core/base/error.h"
#include "core/record/format.h"

typedef struct Inflater Inflater;

/* -ENOTSUP in a build without libzstd. */
int inflater_new(Inflater **out, Error *error);
void inflater_free(Inflater *inflater);

/* Borrows the next piece, until inflater_next() has returned 0. */
void inflater_feed(Inflater *inflater, const void *piece, size_t size);

/* 1 and a record that is valid until the next call, 0 if that needs another piece, or -EBADMSG. */
int inflater_next(Inflater *inflater, const RecordHeader **record, Error *error);

bool inflater_is_inside_record(const Inflater *inflater);
