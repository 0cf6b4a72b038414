#pragma once

#include "core/base/macro.h"

/* Times are nanoseconds everywhere, except where a name says otherwise. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

typedef struct DurationText {
    char text[32];
} DurationText;

/* Reads "500ms", "2.5s" or "1m30s". A bare number is seconds. */
int duration_parse(const char *text, uint64_t *out);

/* The shortest exact spelling that duration_parse() reads. */
DurationText duration_text(uint64_t duration);

uint64_t monotonic_now(void);
