#include "core/frame/reason.h"

#include <errno.h>

const char *reason_name(Reason reason)
{
    static const char *const names[N_REASONS] = {
        "ok",         "unknown",     "unsupported", "no_pmu",  "limit",
        "permission", "implausible", "starved",     "dormant", "paused",
    };
    return names[reason];
}

bool reason_is_fixable(Reason reason)
{
    return reason == REASON_UNKNOWN || reason == REASON_LIMIT || reason == REASON_PERMISSION ||
           reason == REASON_STARVED;
}

Reason reason_of_refusal(int code)
{
    switch (-code) {
    case EACCES:
    case EPERM:
        return REASON_PERMISSION;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC:
        return REASON_LIMIT;
    case EBUSY:
        return REASON_STARVED;
    default:
        return REASON_UNSUPPORTED;
    }
}

Reason reason_of_unresolved(int code)
{
    return code == -ENOENT ? REASON_UNKNOWN : code == -ENODEV ? REASON_NO_PMU : reason_of_refusal(code);
}

const char *flaw_text(Flaw flaw)
{
    static const char *const texts[] = {
        [FLAW_SHARE] = "its counters stay at 0, or give a share below 0 or above 100%",
        [FLAW_STEPPED_BACK] = "a counter has stepped back within the window",
        [FLAW_TOO_LITTLE] = "a counter has counted far too little on a busy CPU",
    };
    return texts[flaw];
}
