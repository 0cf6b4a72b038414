/* A stream that knows its offset, whether or not it can seek. */
#pragma once

#include <stdio.h>

#include "core/base/error.h"

typedef struct Input {
    FILE *file;
    FILE *copy;            /* owned; `file` is this once a pipe has been copied */
    int64_t base;          /* where in the file the recording begins, or -1 if it cannot seek */
    uint64_t offset, size; /* the size is 0 for a pipe */
} Input;

/* Borrows the file, which is read from its current position. */
void input_init(Input *input, FILE *file);
void input_done(Input *input);

/* These fail with -ENODATA if the input ends too soon. */
int input_read(Input *input, void *bytes, size_t size);
int input_skip(Input *input, uint64_t size);
int input_seek(Input *input, uint64_t offset);

/* Copies a pipe to an unnamed file in $TMPDIR. `head` is all that has been read so far. */
int input_make_seekable(Input *input, const void *head, Error *error);
