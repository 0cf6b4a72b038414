#include "core/host/pattern.h"

#include <ctype.h>

#include "core/base/text.h"

enum { LONGEST_PATTERN = 512, MOST_REPEATS = 64 };

/* Each of these returns the last byte of what begins at `at`, or NULL if it has no proper end. */

static const char *skip_set(const char *at)
{
    at += 1 + (at[1] == '^');
    for (at += *at == ']'; at && *at && *at != ']';)
        if (*at == '[' && at[1] && strchr(":.=", at[1])) {
            const char *end = strstr(at + 2, (const char[]){ at[1], ']', '\0' });
            at = end ? end + 2 : NULL;
        } else {
            at++;
        }
    return at && *at ? at : NULL;
}

static const char *skip_counts(const char *at, unsigned long *repeats)
{
    char *end;
    unsigned long least = strtoul(at + 1, &end, 10), most = *end == ',' ? strtoul(end + 1, &end, 10) : 0;

    *repeats += MIN(MAX(least, most), MOST_REPEATS + 1UL);
    return *end == '}' ? end : NULL;
}

bool pattern_is_tame(const char *pattern)
{
    unsigned long repeats = 0;
    const char *at = pattern + (*pattern == '^');

    if (strlen(pattern) > LONGEST_PATTERN)
        return false;
    for (char last = '('; *at; at++) {
        bool after_character = !strchr("()|*+?{", last);

        if ((strchr("*+{", *at) && !after_character) || (*at == '?' && !after_character && last != ')'))
            return false;
        if (*at == '^' || (*at == '$' && at[1]) || (*at == '\\' && !ispunct((unsigned char)at[1])) ||
            (*at == '\\' && strchr("<>`'", at[1])))
            return false;

        repeats += strchr("*+?", *at) != NULL;
        last = *at;
        at = *at == '[' ? skip_set(at) : *at == '{' ? skip_counts(at, &repeats) : at + (*at == '\\');
        if (!at)
            return false;
    }
    return repeats <= MOST_REPEATS;
}

int pattern_match(const char *id, const char *pattern)
{
    return pattern_is_tame(pattern) ? text_match_regex(id, pattern) : 0;
}
