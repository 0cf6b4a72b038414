#include "daemon/common/log_limit.h"

#include <stdio.h>

#include "core/base/hash.h"

int64_t log_limit_rate(LogLimit *limit, const char *function, const char *format, uint64_t now)
{
    LogSite *site = limit->sites;
    int64_t dropped = 0;

    /* Should there be more places than room, the last ones share an budget. */
    while (site < limit->sites + LOG_SITES - 1 && site->format &&
           (site->format != format || site->function != function))
        site++;
    if (!site->format || now - site->since >= LOG_BURST_PERIOD) {
        dropped = MAX((int64_t)site->wanted - LOG_BURST, 0);
        *site = (LogSite){ function, format, now, 0 };
    }
    return ++site->wanted > LOG_BURST ? -1 : dropped;
}

/* The message's own entry, or else the one that has been quiet for longest. */
static LogRepeat *find_repeat(LogLimit *limit, uint64_t hash)
{
    LogRepeat *stalest = limit->repeats;

    for (LogRepeat *repeat = limit->repeats; repeat < limit->repeats + LOG_REPEATS; repeat++) {
        if (repeat->hash == hash)
            return repeat;
        if (repeat->seen_at < stalest->seen_at)
            stalest = repeat;
    }
    return stalest;
}

int64_t log_limit_repeat(LogLimit *limit, int priority, const char *message, uint64_t now)
{
    uint64_t hash = hash_bytes(message, strlen(message));
    LogRepeat *repeat = find_repeat(limit, hash);
    bool known = repeat->hash == hash;

    if (known && now - repeat->logged_at < LOG_REPEAT_PERIOD) {
        repeat->seen_at = now;
        repeat->count++;
        return -1;
    }
    int64_t dropped = known ? (int64_t)repeat->count : 0;
    *repeat = (LogRepeat){ .hash = hash, .logged_at = now, .seen_at = now, .priority = priority };
    snprintf(repeat->start, sizeof(repeat->start), "%s", message);
    return dropped;
}
