#pragma once

#include <stdbool.h>

/* Why a metric or an event is or is not available. Of two causes, the later one here is reported. */
typedef enum Reason {
    REASON_OK,
    REASON_UNKNOWN,
    REASON_UNSUPPORTED,
    REASON_NO_PMU,
    REASON_LIMIT,
    REASON_PERMISSION,
    REASON_IMPLAUSIBLE,
    REASON_STARVED,
    REASON_DORMANT, /* a node of the top-down tree that is off the path to the bottleneck */
    REASON_PAUSED,
    N_REASONS,
} Reason;

typedef struct Availability {
    Reason reason;
    const char *detail; /* for people; NULL with REASON_OK */
} Availability;

const char *reason_name(Reason reason);

/* Whether an operator could do something about it, short of getting other hardware. */
bool reason_is_fixable(Reason reason);

/* Whether it lies in the name or the host, so that no privilege and no limit would change it. */
static inline bool reason_is_final(Reason reason)
{
    return reason != REASON_OK && reason <= REASON_NO_PMU;
}

/* The reason for a negative errno from perf_event_open(). */
Reason reason_of_refusal(int code);

/* The reason for a negative errno from event_resolve(). */
Reason reason_of_unresolved(int code);

/* Why a count or a value cannot be true. */
typedef enum Flaw { FLAW_NONE, FLAW_SHARE, FLAW_STEPPED_BACK, FLAW_TOO_LITTLE } Flaw;

/* For people; NULL for FLAW_NONE. */
const char *flaw_text(Flaw flaw);
