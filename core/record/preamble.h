/* Everything of a recording that is read before its first record. */
#pragma once

#include "core/record/events.h"
#include "core/record/features.h"
#include "core/record/input.h"

typedef struct Preamble {
    RecordedEvents events; /* the pipe form leaves these two to its records */
    RecordedHost host;
    uint64_t data_end; /* UINT64_MAX if the records go on to the end of the input */
    bool unfinished;   /* perf did not come back to write the size of the data */
    Error late_damage; /* in the features, which follow the records and so are blamed after them */
} Preamble;

/* Fills a zeroed Preamble, and leaves the input at the first record. */
int preamble_read(Preamble *preamble, Input *input, Error *error);
