#include "core/base/duration.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

/* Longest first; duration_text() takes the first name of a length. */
static const struct {
    const char *name;
    uint64_t length;
} units[] = {
    { "h", HOUR },        { "m", MINUTE },       { "min", MINUTE },       { "s", SECOND },
    { "sec", SECOND },    { "ms", MILLISECOND }, { "us", MICROSECOND },   { "ns", 1 },
    { "hour", HOUR },     { "hours", HOUR },     { "minute", MINUTE },    { "minutes", MINUTE },
    { "second", SECOND }, { "seconds", SECOND }, { "msec", MILLISECOND },
};

static uint64_t unit_length(const char *name, size_t n)
{
    for (size_t i = 0; i < ELEMENTS(units); i++)
        if (strlen(units[i].name) == n && strncasecmp(units[i].name, name, n) == 0)
            return units[i].length;
    return 0;
}

int duration_parse(const char *text, uint64_t *out)
{
    double total = 0;
    bool first = true;

    for (text += strspn(text, " "); first || *text; text += strspn(text, " "), first = false) {
        char *end;
        double amount = strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789."))
            return -EINVAL;

        const char *unit = end + strspn(end, " ");
        for (text = unit; isalpha((unsigned char)*text);)
            text++;
        uint64_t length = first && !*unit ? SECOND : unit_length(unit, (size_t)(text - unit));
        if (length == 0)
            return -EINVAL;
        total += amount * (double)length;
    }
    if (total >= 0x1p62)
        return -ERANGE;
    *out = (uint64_t)llround(total);
    return 0;
}

DurationText duration_text(uint64_t duration)
{
    DurationText result = { "0s" };

    for (size_t i = 0; duration > 0 && i < ELEMENTS(units); i++)
        if (duration % units[i].length == 0) {
            snprintf(result.text, sizeof(result.text), "%" PRIu64 "%s", duration / units[i].length,
                     units[i].name);
            break;
        }
    return result;
}

uint64_t monotonic_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}
