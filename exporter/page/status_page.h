#pragma once

#include "core/meter/snapshot.h"

typedef struct PageFacts {
    const char *version, *state, *last_error;
} PageFacts;

/* One self-contained HTML page. The snapshot must have the system and cpu scopes. */
void status_page_write(Buffer *out, const Snapshot *snapshot, const PageFacts *facts);
