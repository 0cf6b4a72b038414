/* The runs that 'stat -r N --json' has written. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/base/map.h"

/* One event or metric, at one place. */
typedef struct Quantity {
    const char *key;                       /* all of the next four, as one text */
    const char *kind, *name, *pmu, *where; /* "event" or "metric"; the last two may be empty */
    const char *unit;
    ARRAY(double) values; /* by run; NaN where it had none, or has failed */
} Quantity;

typedef struct Recording {
    Arena arena;
    const char *name;
    size_t n_runs, n_failed;
    size_t n_implausible; /* runs whose cycles or instructions were withheld */
    ARRAY(Quantity *) quantities;
    Map by_key;
    Buffer scratch;
    const char *command, *host;
    bool is_mixed; /* its runs differ in either of those */
} Recording;

int recording_read(Recording *recording, const char *path, Error *error);

/* Set the name first, for messages. */
int recording_parse(Recording *recording, const char *text, Error *error);
void recording_done(Recording *recording);
