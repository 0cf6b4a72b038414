#include "core/base/suggest.h"

#include <ctype.h>

enum { LONGEST = 96 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed or swapped with their neighbour. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t n = strnlen(a, LONGEST), m = strnlen(b, LONGEST);
    size_t rows[3][LONGEST + 1] = { 0 };

    for (size_t j = 0; j <= m; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= n; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

        row[0] = i;
        for (size_t j = 1; j <= m; j++) {
            size_t changed = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = MIN(changed, MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[n % 3][m];
}

/* Leaving out a prefix such as tma_ is one mistake, not four. */
static bool is_part_of(const char *wanted, const char *candidate)
{
    return strlen(wanted) >= 4 && strcasestr(candidate, wanted);
}

void suggestion_offer(Suggestion *suggestion, const char *candidate)
{
    size_t distance = edit_distance(suggestion->wanted, candidate);

    if (is_part_of(suggestion->wanted, candidate))
        distance = MIN(distance, 2);

    for (size_t i = 0; i < ELEMENTS(suggestion->nearest); i++) {
        const char *held = suggestion->nearest[i];
        size_t held_distance = suggestion->distances[i];

        if (held && strcasecmp(held, candidate) == 0)
            return;
        if (held && held_distance <= distance)
            continue;
        suggestion->nearest[i] = candidate;
        suggestion->distances[i] = distance;
        if (!held)
            return;
        candidate = held;
        distance = held_distance;
    }
}

bool suggestion_is_close(const Suggestion *suggestion)
{
    size_t most_mistakes = (strlen(suggestion->wanted) + 2) / 4;

    return suggestion->nearest[0] && (suggestion->distances[0] <= most_mistakes ||
                                      is_part_of(suggestion->wanted, suggestion->nearest[0]));
}

void suggestion_append(const Suggestion *suggestion, Error *error)
{
    if (!suggestion_is_close(suggestion))
        return;
    error_append(error, "; did you mean '%s'", suggestion->nearest[0]);
    for (size_t i = 1; i < ELEMENTS(suggestion->nearest) && suggestion->nearest[i]; i++)
        if (suggestion->distances[i] == suggestion->distances[0])
            error_append(error, " or '%s'", suggestion->nearest[i]);
    error_append(error, "?");
}
