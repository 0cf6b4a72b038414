#pragma once

#include "core/base/error.h"

/* Finds the valid names nearest to a misspelt one. Set `wanted`, zero the rest, and offer every name. */
typedef struct Suggestion {
    const char *wanted;
    const char *nearest[3];
    size_t distances[3];
} Suggestion;

/* Borrows the candidate. */
void suggestion_offer(Suggestion *suggestion, const char *candidate);

/* Whether the nearest name is so near that it may well have been meant. */
bool suggestion_is_close(const Suggestion *suggestion);

/* Appends "; did you mean ...?" if that is so. */
void suggestion_append(const Suggestion *suggestion, Error *error);
