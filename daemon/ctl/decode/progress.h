/* A line on stderr that says how far a long read has come. */
#pragma once

#include "core/base/macro.h"

typedef struct Progress {
    uint64_t due;        /* on the monotonic clock; UINT64_MAX if nobody is watching */
    uint64_t checked_at; /* the offset at which the clock was last read */
    bool shown;
} Progress;

/* Nothing is shown unless stderr is a terminal, or while the results are scrolling past on one. */
void progress_init(Progress *progress, bool prints_meanwhile);

/* Cheap enough to call for every sample. The size is 0 if it is not known. */
void progress_update(Progress *progress, uint64_t offset, uint64_t size);

/* Erases the line. */
void progress_done(Progress *progress);
